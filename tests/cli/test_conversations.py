"""Diarization through the command: channels, saved voices, counts and unusual input."""

import json

import numpy as np
import pytest
import soundfile
from conversation_fixtures import RATE, TURNS, concatenate_speech, render_sources

from sepcli.formats.rttm import format_rttm, read_rttm

VOICES = render_sources()


def read_report(directory):
    return json.loads((directory / "report.jsonl").read_text())


def test_one_speaker_on_each_channel_keeps_the_channels(sepcli, sound, tmp_path):
    sepcli("separate", sound("call.wav", VOICES.T, subtype="FLOAT"), "-o", "out")
    assert read_report(tmp_path / "out")["route"] == "channels"
    for number, expected in enumerate(VOICES, 1):
        np.testing.assert_array_equal(soundfile.read(tmp_path / f"out/s{number}/call.wav")[0], expected)
    assert {turn.label for turn in read_rttm(tmp_path / "out/turns/call.rttm")["call"]} == {
        "voice1",
        "voice2",
    }


@pytest.mark.parametrize("kind", ["panned", "noise on one channel"])
def test_other_stereo_is_mixed_down(sepcli, sound, tmp_path, kind):
    noise = np.random.default_rng(0).normal(0, 0.002, VOICES.shape[1])
    channels = (
        VOICES.T @ [[1, 0.5], [0.5, 1]] if kind == "panned" else np.column_stack([VOICES.sum(axis=0), noise])
    )
    sepcli("separate", sound("call.wav", channels), "--effort", "low", "-o", "out")
    assert read_report(tmp_path / "out")["route"] == "conversation"


def test_silence_has_an_empty_rttm(sepcli, sound, tmp_path):
    sepcli("separate", sound("zeros.wav", np.zeros(15 * RATE)), "-o", "out")
    assert (tmp_path / "out/turns/zeros.rttm").read_text() == ""
    assert read_report(tmp_path / "out")["speaker_count"] == 0


def test_saved_voices_are_recognised_and_a_new_voice_gets_a_new_name(sepcli, sound, tmp_path):
    (tmp_path / "first.rttm").write_text(format_rttm("first", TURNS))
    options = "--turns", "first.rttm", "--save-models", "voices.h5", "--effort", "low"
    sepcli("separate", sound("first.wav", VOICES.sum(axis=0)), *options, "-o", "first")
    second = np.concatenate(
        [concatenate_speech(name)[40 * RATE : 48 * RATE] for name in ("bob", "cal", "ann")]
    )
    sepcli("separate", sound("second.wav", second), "--model", "voices.h5", "--effort", "low", "-o", "second")
    assert read_report(tmp_path / "second")["speakers"] == ["bob", "voice1", "ann"]


def test_a_model_with_a_long_hop_separates_a_conversation(sepcli, sound, demo, tmp_path):
    sepcli("featurize", demo / "test", "--hop-ms", 64, "--window-ms", 128, "-o", "features.h5")
    sepcli("train-si", "features.h5", "--states", 8, "-o", "model.h5")
    sepcli("separate", sound("call.wav", VOICES.sum(axis=0)), "--model", "model.h5", "-o", "out")
    assert read_report(tmp_path / "out")["speaker_count"] == 2


@pytest.mark.parametrize(
    "options",
    [
        ("--keep-turns",),
        ("--num-speakers", 2, "--max-speakers", 3),
        ("--min-speakers", 3, "--max-speakers", 2),
    ],
)
def test_conflicting_options_are_a_usage_error(sepcli, sound, options):
    assert options[0] in sepcli("separate", sound("a.wav"), *options, "-o", "out", status=2).stderr


def test_a_diarizer_file_of_another_kind_is_named(sepcli, sound):
    sepcli("featurize", sound("a.wav"), "-o", "features.h5")
    error = sepcli("separate", "a.wav", "--diarizer", "features.h5", "-o", "out", status=1).stderr
    assert "features.h5: is a feature file, not a network file" in error
