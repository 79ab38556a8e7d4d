"""The runner, under a stand-in for separation that splits a recording in a fixed ratio."""

import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from sepcli.errors import SepcliError
from sepcli.files.audio import read_audio
from sepcli.models.labels import Span
from sepcli.storage.results import read_results

PROGRAM = """
import os, click, numpy as np
from sepcli.cli import batch as runner, main
from sepcli.models.labels import Span
from sepcli.separation.outcome import Block, Separation
from sepcli.storage.provenance import System
from sepcli.workflows.batch import BatchRun
from sepcli.features.analysis import FeatureConfig

@click.command()
@runner.batch_options
@click.option("--share", default=0.25)
@click.option("--extras", is_flag=True)
def split(batch, share, extras):
    def work(id, recording, jobs):
        def blocks():
            for start in range(0, recording.length, 3000):
                if start and id == os.environ.get("DIE_IN"):
                    os.kill(os.getpid(), int(os.environ["SIGNAL"]))
                samples = recording.read(start, min(start + 3000, recording.length))
                frames = {"posterior_mean": np.full((2, 2, 160), start, np.float32)} if extras else {}
                yield Block(np.outer(np.float32([share, 1 - share]), samples), frames)
        click.echo(f"working on {id}", err=True)
        return Separation(blocks(), {"speakers": ["ann", "bob"]}, [Span(0, 0.25, "ann")] if extras else [])
    BatchRun(batch, FeatureConfig()).separate_all(System.describe(None, {"share": share}), work)

main.group = split
main.main()
"""


def command(*arguments):
    return [sys.executable, "-c", PROGRAM, *map(str, arguments)]


@pytest.fixture
def split(tmp_path, sound):
    for name in "abc":
        sound(f"mix/{name}.wav")

    def run(*arguments, status=0, **options):
        done = subprocess.run(command(*arguments), cwd=tmp_path, capture_output=True, **options)
        done.stderr = done.stderr.decode()
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        done.ids = sorted(line.split()[-1] for line in done.stderr.splitlines() if line.startswith("working"))
        return done

    return run


def contents(*paths):
    return [
        (
            result.report,
            [(track.rate, track.read(0, track.length).tobytes()) for track in result.tracks()],
            result.turns(),
            (frames := result.frames(slice(None))) and frames.values["posterior_mean"][0, :, 0].tolist(),
        )
        for result in read_results(paths)
    ]


def test_folders_files_pipes_and_shards_hold_the_same(split, sepcli, tmp_path):
    split("mix", "--extras", "-o", "out")
    expected = contents(tmp_path / "out")
    assert expected[0][2:] == ([Span(0, 0.25, "ann")], [0, 0, 3000, 3000, 6000, 6000])
    np.testing.assert_array_equal(
        read_audio(tmp_path / "out/s1/b.wav")[0], read_audio(tmp_path / "mix/b.wav")[0] / 4
    )
    (tmp_path / "piped.h5").write_bytes(
        split("-", "--extras", input=sepcli("featurize", "mix").stdout).stdout
    )
    for index in (1, 2):
        split("mix", "--extras", "--shard", f"{index}/2", "-o", f"{index}.h5")
    assert contents(tmp_path / "piped.h5") == contents(tmp_path / "1.h5", tmp_path / "2.h5") == expected
    with pytest.raises(SepcliError, match="missing shard 1/2"):
        read_results([tmp_path / "2.h5"])
    for result in ("out", "piped.h5"):
        assert json.loads(sepcli("inspect", "--json", result).stdout)["seconds"] == 1.5


def test_shards_write_into_one_folder_at_once(split, sound, tmp_path):
    for number in range(57):
        sound(f"mix/{number}.wav", 100)
    jobs = [
        subprocess.Popen(command("mix", "--shard", f"{i}/4", "-o", "out"), cwd=tmp_path) for i in (1, 2, 3)
    ]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    with pytest.raises(SepcliError, match="missing shard 4/4"):
        read_results([tmp_path / "out"])
    split("mix", "--shard", "4/4", "-o", "out")
    assert (
        len(read_results([tmp_path / "out"])) == (tmp_path / "out/report.jsonl").read_text().count("\n") == 60
    )


@pytest.mark.parametrize(
    ("output", "number"), [("out", signal.SIGKILL), ("out", signal.SIGTERM), ("out.h5", signal.SIGKILL)]
)
def test_a_killed_job_loses_only_the_file_in_hand(split, tmp_path, output, number):
    split(
        "mix",
        "-j",
        1,
        "-o",
        output,
        status=-number,
        env=os.environ | {"DIE_IN": "b", "SIGNAL": str(int(number))},
    )
    assert bool(list(tmp_path.rglob("*.partial"))) == (number == signal.SIGKILL)
    assert split("mix", "-o", output).ids == ["b", "c"]
    assert len(contents(tmp_path / output)) == 3
    assert not list(tmp_path.rglob("*.partial")) + list(tmp_path.glob("*.unfinished"))
    assert split("mix", "-o", output).ids == []


def test_only_what_is_stale_is_redone(split, sound, tmp_path):
    split("mix", "--extras", "-o", "out")
    sound("mix/a.wav", 500)
    (tmp_path / "out/s2/c.wav").unlink()
    assert split("mix", "-o", "out").ids == ["a", "c"]
    assert split("mix/b.wav", "--end", 0.25, "-o", "out").ids == ["b"]
    assert split("mix/a.wav", "--force", "-o", "out").ids == ["a"]
    assert [(row[0]["id"], *row[2:]) for row in contents(tmp_path / "out")] == [
        (id, [], None) for id in "abc"
    ]


def test_a_bad_file_or_id_is_named_and_the_rest_are_done(split, tmp_path):
    (tmp_path / "wav.scp").write_text("good mix/a.wav\n../../escaped mix/b.wav\ngone mix/z.wav\n")
    done = split("wav.scp", "-o", "out", status=1)
    assert "../../escaped" in done.stderr and "z.wav" in done.stderr
    assert [result.id for result in read_results([tmp_path / "out"])] == ["good"]
    assert not (tmp_path / "escaped.wav").exists()


def test_inputs_and_references_are_never_replaced(split, sound):
    sound("ref/s1/a.wav")
    assert "replace an input" in split("ref/s1", "-o", "ref", status=1).stderr
    assert "ref/s1/a.wav: exists and was not written" in split("mix", "-o", "ref", status=1).stderr
    split("mix", "-o", "mix/out")
    assert split("mix", "-o", "mix/out").ids == []


def test_other_analysis_settings_are_refused(split, sepcli):
    sepcli("featurize", "mix", "--preset", "weiss", "-o", "f.h5")
    assert "other analysis settings" in split("f.h5", "-o", "out", status=1).stderr


def test_an_excerpt_as_a_kaldi_directory(split, sepcli, tmp_path):
    split("mix", "--start", 0.1, "--end", "0:00.3", "--kaldi", "-o", "out")
    info = soundfile.info(tmp_path / "out/s1/a.wav")
    assert (info.frames, info.subtype) == (3200, "PCM_16")
    assert (tmp_path / "out/spk2utt").read_text().splitlines()[1] == "bob bob-a-s2 bob-b-s2 bob-c-s2"
    assert "utterances: 6" in sepcli("featurize", "out", "-o", "f.h5").stderr


def test_a_full_disk_gets_one_line_and_leaves_no_half_track(split, tmp_path):
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    done = split("mix/a.wav", "-o", "out", status=1, preexec_fn=limit)
    assert done.stderr.endswith("a.wav: File too large\n") and done.stderr.count("error") == 1
    assert not list((tmp_path / "out").glob("s?/*"))


def test_a_truncated_report_is_refused_and_then_mended(split, tmp_path):
    split("mix", "-o", "out")
    report = tmp_path / "out/report.jsonl"
    report.write_text(report.read_text()[:-9])
    with pytest.raises(SepcliError, match="line 3: is truncated"):
        read_results([tmp_path / "out"])
    assert split("mix", "-o", "out").ids == []
    assert len(read_results([tmp_path / "out"])) == 3
