"""A conversation through `separate`, in the forms that recordings come in."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from conversation_fixtures import RATE, TURNS, compute_overlap_gain, extract_intervals, render_sources

from sepcli.formats.rttm import format_rttm, read_rttm

VOICES = render_sources()
MIX = VOICES.sum(axis=0)
FORMS = {
    "clean.wav": (RATE, "FLOAT", lambda x: x),
    "phone call.WAV": (8000, "ULAW", lambda x: x),
    "entrevue é.mp3": (44_100, "MPEG_LAYER_III", lambda x: np.column_stack([x, x])),
    "vorbis.ogg": (22_050, "VORBIS", lambda x: x),
    "opus.ogg": (48_000, "OPUS", lambda x: x),
    "inverted.flac": (96_000, "PCM_24", lambda x: np.column_stack([x, -x])),
    "quiet.wav": (RATE, "FLOAT", lambda x: x * 1e-4),
    "clipped.wav": (RATE, "PCM_16", lambda x: (x * 6).clip(-1, 1)),
    "offset.wav": (RATE, "PCM_16", lambda x: x + 0.3),
}
ODD = {
    "silence": np.zeros(13 * RATE),
    "short silence": np.zeros(RATE),
    "one": MIX[9000:9001],
    "few": MIX[9000:9040],
}


def tracks_of(folder, id):
    (first, rate), (second, _) = (soundfile.read(folder / name / f"{id}.wav") for name in ("s1", "s2"))
    return np.stack([first, second]), rate


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """A folder with in/ and out/, after one run with nothing given."""
    folder = tmp_path_factory.mktemp("recordings")
    (folder / "in").mkdir()
    for name, (rate, subtype, change) in FORMS.items():
        samples = change(soxr.resample(MIX, RATE, rate))
        with soundfile.SoundFile(folder / "in" / name, "w", rate, samples.ndim, subtype) as file:
            for start in range(0, len(samples), rate):  # libsndfile's Vorbis encoder takes little at a time
                file.write(samples[start : start + rate])
    for name, samples in ODD.items():
        soundfile.write(folder / "in" / f"{name}.wav", samples, RATE, "FLOAT")
    (folder / "in" / "notes.txt").write_text("not audio")
    done = subprocess.run(
        [sys.executable, "-m", "sepcli", "separate", "in", "-o", "out"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return folder


@pytest.mark.parametrize("name", FORMS)
def test_every_form_scores_near_the_clean_one(batch, name):
    tracks, rate = tracks_of(batch / "out", name.rpartition(".")[0])
    assert (rate, tracks.shape[1]) == (FORMS[name][0], len(soundfile.read(batch / "in" / name)[0]))
    clean = compute_overlap_gain(tracks_of(batch / "out", "clean")[0], VOICES)
    gain = compute_overlap_gain(tracks, soxr.resample(VOICES.T, RATE, rate).T, rate=rate)
    assert gain > max(clean - (4 if "clipped" in name else 2.5), 5.5)  # the references are not clipped
    assert np.ptp(extract_intervals(tracks[1], (0, 4), rate=rate)) < 1e-6


@pytest.mark.parametrize("id", ODD)
def test_silence_and_a_few_samples_come_back(batch, id):
    np.testing.assert_allclose(tracks_of(batch / "out", id)[0].sum(axis=0), ODD[id], atol=1e-6)


def test_an_offset_makes_no_steps_in_the_tracks(batch):
    tracks, clean = (tracks_of(batch / "out", id)[0] for id in ("offset", "clean"))
    assert np.abs((tracks - clean).reshape(2, -1, RATE // 4).mean(axis=2)).std(axis=1).max() < 0.003


def test_found_turns_are_written(batch):
    turns = read_rttm(batch / "out/turns/clean.rttm")["clean"]
    assert [turn.label for turn in turns] == ["voice1", "voice2"] * 2


def test_an_excerpt_follows_turns_counted_from_the_files_start(sepcli, batch, tmp_path):
    (tmp_path / "t.rttm").write_text(format_rttm("any name", TURNS))
    options = "--turns", "t.rttm", "--start", 7.5, "--end", 21, "--save-models", "voices.h5"
    sepcli("separate", batch / "in/clean.wav", *options, "-o", "out")
    tracks, _ = tracks_of(tmp_path / "out", "clean")
    assert json.loads((tmp_path / "out/report.jsonl").read_text())["speakers"] == ["bob", "ann"]
    assert compute_overlap_gain(tracks, extract_intervals(VOICES[::-1], (7.5, 21)), [(3.5, 5), (8, 9.5)]) > 5
    assert b"ann" in sepcli("inspect", "voices.h5").stdout


@pytest.mark.parametrize("command", ["ffmpeg -v error -i clean.wav -f wav -", "sox clean.wav -t wav -"])
def test_audio_can_be_piped_in(sepcli, batch, tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("the converter is not installed")
    piped = subprocess.run(command.split(), cwd=batch / "in", capture_output=True, check=True).stdout
    sepcli("separate", "-", "-o", "out", stdin=piped)
    (path,) = (tmp_path / "out/s1").iterdir()
    assert compute_overlap_gain(tracks_of(tmp_path / "out", path.stem)[0], VOICES) > 6
