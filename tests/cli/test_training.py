import json
import logging
import resource
import shutil
import signal
import subprocess
import sys

import click
import h5py
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from sepcli.cli.commands import train_sd, train_si
from sepcli.cli.main import group
from sepcli.errors import SepcliError, SkippedInputsError
from sepcli.storage import models

SMALL = "--states 16 --steps 3"
DYING = """
import os, sys, threadpoolctl
from sepcli.cli import main
from sepcli.training.trainers import EMTrainer

threadpoolctl.threadpool_limits(1)  # numpy has loaded before main could say so
accumulate, number, calls = EMTrainer.accumulate, int(sys.argv.pop()), iter(range(int(sys.argv.pop())))
EMTrainer.accumulate = lambda *args: os.kill(os.getpid(), number) if next(calls, None) is None else accumulate(*args)
main.main()
"""


def run(line):
    """Runs a command in this process, which spares its start-up, and gives its exit status."""
    with threadpool_limits(1):  # as the command does; BLAS rounds differently on more threads
        return group.main(line.split(), standalone_mode=False) or 0


@pytest.fixture(scope="module")
def made(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("made")
    for speaker, voice, first in (("ann", "ann", 1), ("bob", "bob", 1), ("cat", "ann", 4), ("dan", "bob", 4)):
        (folder / "speech" / speaker).mkdir(parents=True)
        for path in (demo / "enrol" / voice).glob(f"0[{first}-{first + 2}].*"):
            shutil.copy(path, folder / "speech" / speaker)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run("featurize speech -o f.h5")
        run(f"train-si f.h5 {SMALL} -o si.h5")
        run("train-sd f.h5 --model si.h5 -o sd.h5")
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch, caplog):
    """The working directory, with speech/ of four speakers, f.h5, si.h5 and sd.h5."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "sepcli")


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]} if hasattr(item, "shape") else {}))
    return found


def assert_same(first, second, tolerance=0.0):
    first, second = datasets(first), datasets(second)
    assert first.keys() == second.keys()
    for name, values in first.items():
        if getattr(values, "dtype", None) == np.float32:
            np.testing.assert_allclose(values, second[name], tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(values, second[name], name)


@pytest.mark.parametrize(
    ("command", "shards"),
    [
        (f"train-si f.h5 {SMALL}", 3),
        ("train-si f.h5 --topology mixture --gaussians 8 --steps 2", 14),
        ("train-si f.h5 --topology words --gaussians 2 --steps 3", 2),
        ("train-sd f.h5 --model si.h5 --states 12 --steps 3", 2),
        ("train-sd f.h5 --model si.h5 --update means", 3),
    ],
)
def test_steps_over_shards_equal_a_single_run(command, shards):
    run(f"{command} -o single.h5")
    with h5py.File("single.h5") as file:
        steps = file.attrs["steps"]
    parts, previous = [f"stats.{n}.h5" for n in range(1, shards + 1)], ""
    for step in range(1, steps + 1):
        for number, part in enumerate(parts, 1):
            run(f"{command} {previous} --accumulate --shard {number}/{shards} -o {part}")
        if step == 2:
            run(f"{command.split()[0]} --sum {' '.join(parts)} -o sum.h5")
        run(f"{command} {previous} {'sum.h5' if step == 2 else ' '.join(parts[::-1])} -o {step}.h5")
        previous = f"--from {step}.h5"
    assert_same("single.h5", f"{steps}.h5", 1e-5)
    with pytest.raises(SepcliError, match="finished model"):
        run(f"{command} {previous} --accumulate -o more.h5")


def test_statistics_that_do_not_make_one_step_are_refused(caplog):
    command = f"train-si f.h5 {SMALL}"
    for number in (1, 2):
        run(f"{command} --accumulate --shard {number}/2 -o a{number}.h5")
    run(f"{command} a1.h5 a2.h5 -o 1.h5")
    run(f"{command} --from 1.h5 --accumulate --shard 2/2 -o b2.h5")
    for rest, cause in {
        "a1.h5": "missing shard 2/2",
        "a1.h5 a1.h5 a2.h5": "shard 1/2 is repeated",
        "a1.h5 b2.h5": "another step",
        "a1.h5 a2.h5 --from 1.h5": "other features, options or --from",
        "a1.h5 a2.h5 --seed 1": "other features, options or --from",
        "--accumulate --from 1.h5 --seed 1": "other features or options",
    }.items():
        with pytest.raises(SepcliError, match=cause):
            run(f"{command} {rest} -o out.h5")
    for line in ("a1.h5 a2.h5", "f.h5 --shard 1/2", "f.h5 --from 1.h5", "--sum a1.h5 a2.h5 --accumulate"):
        with pytest.raises(click.UsageError):
            run(f"train-si {line} -o out.h5")
    assert "up to date" not in caplog.text
    run(f"{command} --accumulate --shard 1/2 -o a1.h5")
    assert "a1.h5 is up to date" in caplog.text


def test_shards_of_speakers_merge_into_the_set_of_a_single_run():
    parts = " ".join(f"{number}.h5" for number in range(1, 6))
    for number in range(1, 6):
        run(f"train-sd f.h5 --model si.h5 --shard {number}/5 -o {number}.h5")
    run(f"train-sd {parts} -o merged.h5")
    assert_same("sd.h5", "merged.h5")
    run(f"eigenvoice {parts} -o a.h5")
    run("eigenvoice sd.h5 -o b.h5")
    assert_same("a.h5", "b.h5")
    run("train-sd f.h5 --model si.h5 --update map --shard 2/5 -o 2.h5")
    with pytest.raises(SepcliError, match="missing shard 2/5"):
        run(f"train-sd {parts} -o merged.h5")


def test_threads_and_the_division_of_features_do_not_matter():
    for number in (1, 2):
        run(f"featurize speech --shard {number}/2 -o f{number}.h5")
    for jobs in (1, 5):
        run(f"train-si f2.h5 f1.h5 {SMALL} -j {jobs} -o si2.h5 --force")
        run(f"train-sd f2.h5 f1.h5 --model si2.h5 -j {jobs} -o sd2.h5 --force")
        assert_same("sd.h5", "sd2.h5")


def test_pipes_equal_files(sepcli, tmp_path):
    features = (tmp_path / "f.h5").read_bytes()
    model = sepcli("train-si", "-", *SMALL.split(), stdin=features).stdout
    speakers = sepcli("train-sd", "f.h5", "--model", "-", stdin=model).stdout
    (tmp_path / "piped.h5").write_bytes(sepcli("eigenvoice", "-", stdin=speakers).stdout)
    run("eigenvoice sd.h5 -o ev.h5")
    assert_same("ev.h5", "piped.h5", 1e-4)


@pytest.mark.parametrize("model", ["--model si.h5", ""], ids=["own base", "built-in base"])
def test_a_speaker_is_added_without_retraining_the_rest(model, caplog):
    for name, speakers in (("both", "speech/ann speech/bob"), ("old", "speech/bob"), ("new", "speech/ann")):
        run(f"featurize {speakers} -o {name}.h5")
    for name in ("both", "old"):
        run(f"train-sd {name}.h5 {model} --steps 1 -o {name}-sd.h5")
    caplog.clear()
    run("train-sd new.h5 old-sd.h5 --steps 1 -o more.h5")
    assert "ann (own): step" in caplog.text and "bob" not in caplog.text
    assert_same("both-sd.h5", "more.h5")


def test_sets_from_different_models_do_not_mix():
    run(f"train-si f.h5 {SMALL} --seed 1 -o other.h5")
    with pytest.raises(SepcliError, match="another model"):
        run("train-sd f.h5 sd.h5 --model other.h5 -o more.h5")
    with pytest.raises(SepcliError, match="repeats the speaker ann"):
        run("eigenvoice sd.h5 sd.h5 -o ev.h5")


@pytest.mark.parametrize("command", ["train-sd --model si.h5", "eigenvoice --place --model ev.h5"])
def test_a_speaker_with_no_usable_audio_is_named_and_the_rest_are_done(command, sound, tmp_path, caplog):
    sound("speech/brief/1.wav", 1600)
    sound("speech/mute/1.wav", np.zeros(16_000))
    run("featurize speech -o f.h5")
    run("eigenvoice sd.h5 -o ev.h5")
    with pytest.raises(SkippedInputsError, match="skipped 2 of 6"):
        run(f"{command} f.h5 -o out.h5")
    assert "brief has 0.11 s" in caplog.text and "mute is silent" in caplog.text
    assert list(models.read_speakers([tmp_path / "out.h5"])[1].models) == ["ann", "bob", "cat", "dan"]


def test_little_enrolment_is_pointed_out(caplog, monkeypatch):
    run("train-sd f.h5 --model si.h5 --update map -o out.h5")
    assert "little enrolment for ann (11 s), bob (" in caplog.text
    caplog.clear()
    monkeypatch.setattr("sepcli.workflows.training.train_sd.SHORT_ENROLMENT_S", 5)
    run("train-sd f.h5 --model si.h5 --update means -o out.h5")
    assert "little" not in caplog.text


def test_a_placed_speaker_lies_nearest_to_their_own_model(tmp_path, caplog):
    run("eigenvoice sd.h5 --dimensions 2 -o ev.h5")
    assert "dimension 2: variance" in caplog.text and "dimension 3" not in caplog.text
    run("featurize speech/bob/01.flac -o bob.h5")
    run("eigenvoice --place bob.h5 --model ev.h5 -o placed.h5")
    placed, known = (models.read_speakers([tmp_path / name])[1] for name in ("placed.h5", "sd.h5"))
    distances = {
        name: np.var(model.means - placed.models["bob"].means) for name, model in known.aligned.items()
    }
    assert min(distances, key=distances.get) == "bob"


@pytest.mark.parametrize(
    ("command", "expected", "calls", "number", "resumed"),
    [
        (f"train-si f.h5 {SMALL}", "si.h5", 2, signal.SIGKILL, "all speakers: resuming after step 2"),
        ("train-sd f.h5 --model si.h5", "sd.h5", 5, signal.SIGTERM, "bob (own): resuming after step 1"),
    ],
)
def test_a_killed_job_loses_only_the_step_in_hand(
    command, expected, calls, number, resumed, tmp_path, caplog
):
    line = f"{command} -j 1 -o out.h5"
    assert (
        subprocess.run([sys.executable, "-c", DYING, *f"{line} {calls} {number}".split()]).returncode
        == -number
    )
    assert not (tmp_path / "out.h5").exists()
    run(line)
    assert resumed in caplog.text and not list(tmp_path.glob(".*"))
    assert_same(expected, "out.h5")


def test_only_a_changed_input_model_or_option_retrains(caplog, tmp_path):
    def retrains(options=""):
        caplog.clear()
        run(f"train-sd f.h5 --model si.h5 {options} -o sd.h5")
        return "up to date" not in caplog.text

    run("featurize speech --force -o f.h5")
    assert not retrains("-j 3") and retrains("--force") and retrains("--states 8") and retrains()
    with h5py.File("si.h5", "r+") as file:
        file["model/variances"][0] *= 2
    assert retrains()
    (tmp_path / "speech/dan/04.flac").unlink()
    run("featurize speech -o f.h5")
    assert retrains() and not retrains()


def test_a_full_disk_gets_one_line_and_keeps_the_steps(sepcli, tmp_path, caplog):
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    done = sepcli("train-sd", "f.h5", "--model", "si.h5", "-q", "-o", "out.h5", status=1, preexec_fn=limit)
    assert done.stderr == "sepcli: error: out.h5: File too large\n" and not (tmp_path / "out.h5").exists()
    run("train-sd f.h5 --model si.h5 -o out.h5")
    assert "log-likelihood" not in caplog.text
    assert_same("sd.h5", "out.h5")


@pytest.mark.parametrize("module", [train_si, train_sd])
def test_the_examples_in_the_help_run(module, tmp_path):
    run("featurize speech/ann/01.flac speech/bob/01.flac -o feats.h5")
    run("featurize speech/cat/04.flac -o newcomer.h5")
    lines = [line.strip() for line in module.command.help.splitlines() if line.strip().startswith("sepcli ")]
    assert len(lines) >= 4
    for line in lines:
        assert run(line.removeprefix("sepcli ")) == 0 and (tmp_path / line.split()[-1]).exists()


def test_inspect_sums_up_a_set(capsys):
    run("inspect sd.h5")
    shown = capsys.readouterr().out
    assert "speakers (4)" in shown and "ann  role own  topology learned  states 16" in shown
    assert "means" not in shown
    run("eigenvoice sd.h5 -o ev.h5")
    run("train-si f.h5 --accumulate --states 4 -o stats.h5")
    run("inspect --json ev.h5 stats.h5 f.h5")
    space, statistics, features = map(json.loads, capsys.readouterr().out.splitlines())
    assert (space["dimensions"], space["share_of_variance"], space["training_speakers"]) == (3, 1, 4)
    assert statistics["models"]["all speakers"]["frames"] == features["datasets"]["log_power"]["shape"][0]
