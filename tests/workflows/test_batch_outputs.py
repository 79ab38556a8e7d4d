"""A result directory loses no file of the user's, and holds one system."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from stand_in import read_ratios, read_tree, split, write_noise

from sepcli.corpus.corpus import CorpusOptions
from sepcli.errors import SepcliError, SkippedInputsError
from sepcli.files.audio import AudioOptions, read_audio
from sepcli.runtime.shards import Shard
from sepcli.storage import provenance
from sepcli.storage.results import read_results
from sepcli.workflows.featurize import extract_features
from sepcli.workflows.inspect import summarise_file

FIRST, SECOND = Shard(1, 2), Shard(2, 2)


@pytest.fixture(autouse=True)
def mixtures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_noise(f"mix/{name}.wav", seed, channel_count=2)


def write_text(name, text="the user's"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def replace_text(name, old, new):
    """Edits in place, and restores the mtime."""
    status, text = os.stat(name), Path(name).read_text()  # noqa: PTH116
    assert old in text
    Path(name).write_text(text.replace(old, new))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


def assert_refused(message, *inputs, **options):
    before = read_tree()
    with pytest.raises(SepcliError, match=message):
        split(*inputs, **options)
    assert read_tree() == before


@pytest.mark.parametrize("has_result", [False, True])
@pytest.mark.parametrize(
    "name", ["turns/a.rttm", "s2/a.wav", "s3/a.wav", "frames/a.h5", "wav.scp", "utt2spk", "text"]
)
def test_a_foreign_file_is_refused_unless_overwrite(name, has_result):
    if has_result:
        split("mix/b.wav", encoding="pcm16")
    write_text(f"out/{name}")
    write_text("out/notes.txt")
    assert_refused(f"out/{name}: exists and was not written", "mix", kaldi=True)
    split("mix", kaldi=True, overwrite=True)
    assert [name for name, data in read_tree("out").items() if data == b"the user's"] == ["notes.txt"]


@pytest.mark.parametrize("name", ["report.jsonl", "s2/other.flac"])
def test_a_directory_with_a_foreign_report_or_tracks_is_refused(name):
    write_text(f"out/{name}")
    assert_refused(f"out/{name}: exists", "mix")


def test_overwrite_replaces_no_input_or_directory():
    write_text("data/wav.scp", "a mix/a.wav\n")
    assert_refused(
        "data/wav.scp: writing it would replace an input", "data", output="data", kaldi=True, overwrite=True
    )
    write_text("out/text/chapter.txt")
    assert_refused("out/text: is a directory", "mix", kaldi=True, overwrite=True)


def test_the_users_speaker_directories_are_not_taken_for_tracks():
    write_noise("grid/s2/a.wav"), write_noise("grid/s10/b.wav")
    assert_refused("grid/s2/a.wav", "grid", output="grid")


def test_edited_turns_are_kept_and_can_be_given_in_place():
    split("mix")
    replace_text("out/turns/a.rttm", "ann", "amy")
    corrected = Path("out/turns/a.rttm").read_bytes()
    assert_refused("out/turns/a.rttm: was modified", "mix")
    assert split("mix/a.wav", turns="out/turns/a.rttm") == ["a"]
    assert split("mix/a.wav", turns="out/turns/a.rttm") == []
    assert split("mix", turns="out/turns") == ["b", "c"]
    assert_refused("out/turns/a.rttm: was modified", "mix")
    assert Path("out/turns/a.rttm").read_bytes() == corrected
    assert [turn.label for turn in read_results([Path("out")])[0].turns()] == ["amy", "bob"]


def test_a_file_that_appears_during_the_run_is_kept(monkeypatch):
    monkeypatch.setattr(
        "sepcli.workflows.batch.fingerprint_mixture", lambda *_: write_text("out/turns/a.rttm") or ""
    )
    with pytest.raises(SkippedInputsError):
        split("mix/a.wav")
    assert Path("out/turns/a.rttm").read_text() == "the user's" and not list(Path("out").glob("s?/*.wav"))


def test_an_edited_report_line_is_kept():
    split("mix")
    replace_text("out/report.jsonl", '"id": "a", "speakers": ["ann"', '"id": "a", "speakers": ["amy"')
    assert split("mix/b.wav", force=True) == ["b"] and split("mix") == []
    assert_refused("report.jsonl: the line of a was modified", "mix", force=True)


@pytest.mark.parametrize("output", ["out", "out.h5"])
def test_one_id_from_two_inputs_is_refused(output):
    write_noise("monday/call.wav", 1), write_noise("tuesday/call.wav", 2)
    split("monday/call.wav", output=output)
    assert_refused(
        r"already holds call from another input \(.*monday/call.wav", "tuesday/call.wav", output=output
    )
    write_noise("monday/call.wav", 3)
    assert split("monday/call.wav", output=output) == ["call"]
    assert split(shutil.move("monday", "archive"), output=output) == []
    assert split("tuesday/call.wav", output=output, overwrite=True) == ["call"]


def test_recordings_own_options_fill_one_result():
    split("mix/a.wav", speakers=("ann", "bob", "cat"))
    split("mix/b.wav", start=0.01)
    assert read_ratios("out") == {"a": 0.25, "b": 0.25}
    assert split("mix/a.wav") == ["a"] and not Path("out/s3/a.wav").exists()


def test_other_options_replace_the_whole_result_or_are_refused():
    split("mix")
    assert_refused(r"holds a, c from another system \(share 0.25, not 0.5\)", "mix/b.wav", share=0.5)
    split("mix", share=0.5)
    assert read_ratios("out") == dict.fromkeys("abc", 0.5)
    split("mix/b.wav", overwrite=True)
    assert read_ratios("out") == {"b": 0.25} and not Path("out/s1/a.wav").exists()


def test_a_loop_over_files_can_be_run_again_with_a_retrained_model():
    for content in ("1", "2"):
        write_text("model", content)
        split("mix/a.wav", model="model")
        if content == "2":
            with pytest.raises(SepcliError, match="made by an earlier model or version: b"):
                read_ratios("out")
            assert read_ratios("out", whole=False) == {"a": 0.5}
            assert read_ratios("out", include_stale=True, whole=False) == {"a": 0.5, "b": 0.25}
        split("mix/b.wav", model="model")
    assert read_ratios("out") == {"a": 0.5, "b": 0.5}


def test_a_retrained_built_in_network_is_another_system(monkeypatch):
    monkeypatch.setattr(provenance, "DATA_DIRECTORY", Path("data"))
    write_text("data/network.h5", "old")
    assert split("mix") == ["a", "b", "c"] and split("mix") == []
    replace_text("data/network.h5", "old", "new")
    assert split("mix") == ["a", "b", "c"]


@pytest.mark.parametrize("output", ["out", "out.h5"])
def test_content_decides_what_is_up_to_date(output, tmp_path_factory):
    split("mix", output=output)
    os.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "tree", copy_function=shutil.copyfile))
    assert split("mix", output=output) == []
    status = Path("mix/a.wav").stat()
    write_noise("mix/a.wav", 9, channel_count=2)
    os.utime("mix/a.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Path("mix/a.wav").stat().st_size == status.st_size and "a" in split("mix", output=output)


@pytest.mark.parametrize("outputs", [("out", "out"), ("1.h5", "2.h5")])
@pytest.mark.parametrize("change", ["audio", "channel", "system"])
def test_shards_of_different_jobs_are_refused(outputs, change):
    split("mix", output=outputs[0], shard=FIRST)
    options = {"channel": {"reading": CorpusOptions(AudioOptions(1))}, "system": {"share": 0.5}}.get(
        change, {}
    )
    if change == "audio":
        write_noise("mix/a.wav", 9, channel_count=2)
    split("mix", output=outputs[1], shard=SECOND, **options)
    with pytest.raises(SepcliError, match="missing shard"):
        read_ratios(*set(outputs))
    split("mix", output=outputs[0], shard=FIRST, **options)
    assert read_ratios(*set(outputs)) == dict.fromkeys("abc", options.get("share", 0.25))


def test_two_systems_are_never_read_together():
    split("mix/a.wav", output="a.h5"), split("mix/b.wav", share=0.5)
    with pytest.raises(SepcliError, match=r"different systems \(share 0.25, not 0.5\)"):
        read_ratios("a.h5", "out", whole=False)


def test_shards_cannot_share_an_hdf5_file():
    split("mix", output="out.h5", shard=FIRST)
    assert_refused("out.h5: is the output of shard 1/2", "mix", output="out.h5", shard=SECOND)


@pytest.mark.parametrize(
    "list_inputs", [lambda: ["mix"], lambda: sorted(Path("mix").iterdir())], ids=["directory", "glob"]
)
def test_a_failed_or_removed_input_leaves_the_result_but_keeps_its_tracks(list_inputs):
    split(*list_inputs())
    shutil.move("mix/a.wav", "a.wav")
    write_text("mix/b.wav")
    with pytest.raises(SkippedInputsError):
        split(*list_inputs())
    assert list(read_ratios("out")) == ["c"] and Path("out/report.jsonl").read_text().count("\n") == 1
    assert list(read_ratios("out", include_stale=True)) == ["a", "b", "c"]
    shutil.move("a.wav", "mix/a.wav")
    assert split("mix/a.wav") == [] and list(read_ratios("out")) == ["a", "c"]


def test_temporary_inputs_of_separate_calls_stay_in_the_result():
    for name in "ab":
        split(f"mix/{name}.wav")
        Path(f"mix/{name}.wav").unlink()
    assert list(read_ratios("out")) == ["a", "b"]


def test_a_directory_that_was_emptied_takes_another_system():
    split("mix")
    for path in Path("out").glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    split("mix/a.wav", share=0.5)
    assert read_ratios("out") == {"a": 0.5}


def test_kaldi_tables_do_not_outlive_their_run():
    split("mix", kaldi=True)
    split("mix", kaldi=True, speakers=("cat", "dan"))
    assert Path("out/utt2spk").read_text().split()[1] == "cat"
    split("mix", encoding="pcm16")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["report.jsonl", "s1", "s2", "turns"]


@pytest.mark.parametrize("output", ["out", "results/out.h5"])
def test_a_result_finds_or_rebuilds_its_mixture_and_holds_no_absolute_path(output, tmp_path):
    write_text("model", "1")
    options = AudioOptions(2)
    split(
        tmp_path / "mix/a.wav",
        output=output,
        model=tmp_path / "model",
        start=0.05,
        reading=CorpusOptions(options),
    )
    expected = read_audio("mix/a.wav", options)[0][400:]
    (result,) = read_results([Path(output)])
    np.testing.assert_array_equal(result.open_input().read(0, 400), expected)
    write_noise("mix/a.wav", 9, channel_count=2)
    assert result.open_input() is None
    np.testing.assert_allclose(result.open_mixture().read(0, 400), expected, atol=1e-7)
    assert not any(tmp_path.name.encode() in data for data in read_tree(Path(output).parts[0]).values())
    summary = json.loads(json.dumps(summarise_file(Path(output))))
    assert summary["inputs"] == {"a": "../mix/a.wav"}
    assert (summary["system"]["model"], summary["system"]["options"]["share"]) == ("model", 0.25)


def test_an_utterance_removed_from_a_feature_file_leaves_the_result():
    extract_features([Path("mix")], Path("f.h5"))
    split("f.h5")
    Path("mix/a.wav").unlink()
    extract_features([Path("mix")], Path("f.h5"))
    assert split("f.h5") == [] and list(read_ratios("out")) == ["b", "c"]


def test_a_replaced_track_keeps_its_mode():
    split("mix/a.wav")
    Path("out/s1/a.wav").chmod(0o600)
    split("mix/a.wav", force=True)
    assert Path("out/s1/a.wav").stat().st_mode & 0o777 == 0o600
