"""`separate` and `algonquin` with enrolled speakers, on the demo's speech."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from scipy import signal

from sepcli.api import enrol, load
from sepcli.errors import SepcliError

ROOT = Path(__file__).parents[2]
RATE = 16_000


@pytest.fixture(scope="module")
def made(tmp_path_factory, demo):
    """A folder with ann's and bob's sd.h5, and the demo's mixtures in ref/."""
    folder = tmp_path_factory.mktemp("made")
    for arguments in (
        ["featurize", demo / "enrol", "-o", "feats.h5"],
        ["train-sd", "feats.h5", "--states", "256", "-o", "sd.h5"],
        ["mix", demo / "recipe.csv", "--root", demo, "-o", "ref"],
    ):
        subprocess.run([sys.executable, "-m", "sepcli", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def separator(made):
    return load(made / "sd.h5")


@pytest.fixture(scope="module")
def sources(made):
    """[2, samples] ann and bob, at one level."""
    return np.array(
        [soundfile.read(made / "ref" / part / "demo-1.wav", dtype="float32")[0] for part in ("s1", "s2")]
    )


def snr(tracks, sources):
    return 10 * np.log10(sources.var() / (tracks - sources).var())


def reports(folder):
    return [json.loads(line) for line in (folder / "report.jsonl").read_text().splitlines()]


def test_files_pipes_and_python_give_the_same_good_tracks(sepcli, made, separator, sources, tmp_path):
    options = "--model", made / "sd.h5", "--speakers", "ann,bob"
    sepcli("separate", made / "ref/mix", *options, "-o", "out")
    piped = sepcli(
        "separate", "-", *options, "-j", 1, stdin=sepcli("featurize", made / "ref/mix").stdout
    ).stdout
    scoring = "-r", made / "ref", "--json", "--keep-order"
    means = [json.loads(sepcli("score", name, *scoring, stdin=piped).stdout)["mean"] for name in ("out", "-")]
    assert means[0] == means[1]
    assert means[0]["si_sdr_improvement"] > 10
    mixture = soundfile.read(made / "ref/mix/demo-1.wav")[0]
    tracks, report = separator(mixture, RATE, ("ann", "bob"))
    np.testing.assert_allclose(tracks[0], soundfile.read(tmp_path / "out/s1/demo-1.wav")[0], atol=1e-4)
    np.testing.assert_allclose(tracks.sum(axis=0), mixture, atol=1e-6)
    assert {"id": "demo-1", **report} == reports(tmp_path / "out")[0]


def test_tracks_follow_the_names_or_name_themselves(separator, sources):
    assert snr(separator(sources.sum(axis=0), RATE, ("bob", "ann"))[0], sources[::-1]) > 9
    tracks, report = separator(sources.sum(axis=0), RATE)
    assert snr(tracks[np.argsort(report["speakers"])], sources) > 9
    assert report["confidence"] > 0.9


def test_gains_are_estimated_at_any_level(separator, sources):
    usual, changed = (
        separator(np.float32(gains) @ sources, RATE, ("ann", "bob"))[1]["gains_db"]
        for gains in ((1, 1), (2e-3, 1e-3))
    )
    np.testing.assert_allclose(np.subtract(changed, usual), [-54, -60], atol=1.5)


def test_a_thin_microphone_costs_little(separator, sources):
    thin = signal.sosfilt(signal.butter(2, (250, 5000), "bandpass", fs=RATE, output="sos"), sources)
    assert snr(separator(thin.sum(axis=0), RATE, ("ann", "bob"))[0], thin) > 9


def test_more_effort_separates_better(made, sources):
    found = [
        snr(load(made / "sd.h5", effort=effort)(sources.sum(axis=0), RATE, ("ann", "bob"))[0], sources)
        for effort in ("low", "high")
    ]
    assert 7 < found[0] < found[1] - 0.5


@pytest.mark.parametrize(("names", "least"), [(("ann", "other"), 7), (("other", "other"), 4)])
def test_strangers_are_separated_too(separator, sources, names, least):
    tracks, report = separator(sources.sum(axis=0), RATE, names)
    assert max(snr(tracks, sources), snr(tracks[::-1], sources) if names[0] == "other" else 0) > least
    assert len(report["rounds"]) > 1


@pytest.mark.parametrize("names", [("ann", "bob"), ("other", "other"), ("other", "bob")])
def test_one_talker_comes_back_intact(separator, sources, names):
    tracks, _ = separator(sources[1], RATE, names)
    spoken = names.index("bob") if "bob" in names else 0
    np.testing.assert_allclose(tracks[spoken], sources[1], atol=1e-6)
    assert not tracks[1 - spoken].any()


@pytest.mark.parametrize("level", [0, 1e-3])
@pytest.mark.parametrize("names", [("ann", "bob"), ("other", "other")])
def test_silence_and_hiss_stay_on_one_track(separator, level, names):
    hiss = np.random.default_rng(0).normal(0, level, 3 * RATE)
    np.testing.assert_allclose(separator(hiss, RATE, names)[0], [hiss, 0 * hiss], atol=1e-8)


def test_one_model_for_both_at_one_level_says_that_it_cannot_tell(made, sources):
    tracks, report = load(made / "sd.h5", equal_gains=True)(sources.sum(axis=0), RATE, ("ann", "ann"))
    assert "too weak" in report["warnings"][0]
    assert max(snr(tracks, sources), snr(tracks[::-1], sources)) > 3  # what halving the mixture gives


def test_a_long_overlap_is_streamed_and_follows_a_drifting_level(made, separator, sources):
    long = np.tile(sources, 14)
    long[1] *= np.geomspace(0.4, 2.5, long.shape[1], dtype=np.float32)
    tracks, _ = separator(long.sum(axis=0), RATE, ("ann", "bob"), jobs=2)
    assert long.shape[1] > 35 * RATE
    assert min(snr(*parts) for parts in zip(np.split(tracks, 14, 1), np.split(long, 14, 1), strict=True)) > 8


def test_noise_is_estimated_from_the_recording(sources):
    noise = np.random.default_rng(0).normal(0, sources[0].std(), sources.shape[1])
    tracks, report = load(algonquin=True)(sources[0] + noise, RATE, ("other", "noise"))
    assert report["speakers"] == ["other", "noise"]
    assert snr(tracks[0], sources[0]) > 7


def test_an_enrolled_noise_is_taken_out_of_a_long_recording(sources):
    speech, random = np.tile(sources[0], 4), np.random.default_rng(0)
    separator = enrol({"hiss": [(random.normal(0, 0.1, 5 * RATE), RATE)]}, algonquin=True)
    tracks, _ = separator(speech + random.normal(0, speech.std(), len(speech)), RATE, ("other", "hiss"))
    assert snr(tracks[0], speech) > 7


def test_speakers_come_from_a_list_and_a_missing_row_is_named(sepcli, made, tmp_path):
    (tmp_path / "who.csv").write_text("mixture_ID;speaker_1_ID;speaker_2_ID\r\ndemo-1;bob;ann\r\n")
    mixtures = sorted((made / "ref/mix").iterdir())[:2]
    options = "--model", made / "sd.h5", "--speakers-from", "who.csv", "--gains-db=1,-2"
    assert "has no row in who.csv" in sepcli("separate", *mixtures, *options, "-o", "out", status=1).stderr
    route = {"route": "mixture", "route_reason": "the options include fixed gains"}
    assert reports(tmp_path / "out") == [
        {"id": "demo-1", "speakers": ["bob", "ann"], "gains_db": [1, -2], **route}
    ]


def test_algonquin_keeps_its_posterior(sepcli, made, sources, tmp_path):
    sepcli(
        "algonquin",
        made / "ref/mix/demo-1.wav",
        "--model",
        made / "sd.h5",
        "--speakers",
        "ann,bob",
        "-o",
        "r.h5",
    )
    with h5py.File(tmp_path / "r.h5") as file:
        result = file["recordings/demo-1"]
        assert snr(result["tracks"][:], sources) > 9
        assert result["frames/posterior_mean"].shape == (2, sources.shape[1] // 256 + 1, 160)
        assert result["frames/posterior_variance"][:].min() > 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--model sd.h5 --speakers ann,cy", 1, "sd.h5: the model has no speaker 'cy'; it has ann, bob"),
        ("--speakers ann,bob", 1, "train-sd"),
        ("--model feats.h5", 1, "feats.h5: is a feature file"),
        ("--speakers ann,", 2, "names with commas"),
        ("--gains-db 1", 2, "two values"),
        ("--gains-db 1,nan", 2, "not a finite number"),
        ("--model sd.h5 --save-models sd.h5", 1, "sd.h5"),
    ],
)
def test_wrong_calls_get_one_line(sepcli, made, tmp_path, options, status, message):
    error = sepcli(
        "separate", "ref/mix", *options.split(), "-o", tmp_path / "out", cwd=made, status=status
    ).stderr
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("samples", "rate"), [(np.ones((9, 2)), RATE), ([np.nan], RATE), ([], RATE), ([0.0], 16)]
)
def test_python_refuses_what_is_not_audio(separator, samples, rate):
    with pytest.raises(SepcliError):
        separator(samples, rate)


@pytest.fixture
def as_in_the_manual(made, demo, tmp_path, monkeypatch):
    """The files that the manual's examples name, in the working folder."""
    links = {"mix.wav": made / "ref/mix/demo-1.wav", "ann": demo / "enrol/ann", "bob": demo / "enrol/bob"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    soundfile.write(tmp_path / "call.mp3", *soundfile.read(tmp_path / "mix.wav"))
    monkeypatch.chdir(tmp_path)


def test_the_commands_of_the_readme_run(sepcli, as_in_the_manual, tmp_path):
    commands = re.findall(r"^sepcli ([^#\n]*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    for command in commands:
        sepcli(*shlex.split(command))
    assert [report["id"] for name in ("out", "named") for report in reports(tmp_path / name)] == [
        "call",
        "mix",
    ]
