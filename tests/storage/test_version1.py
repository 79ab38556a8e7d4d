"""Files of format version 1 must open, and mean the same, in every later release."""

import json
from pathlib import Path

import numpy as np
import pytest

from sepcli.features.bands import compute_log_power
from sepcli.storage import hdf5, models, refiner
from sepcli.storage.features import read_features
from sepcli.storage.results import read_results
from sepcli.storage.statistics import StatisticsFiles
from sepcli.workflows.inspect import summarise_file

FOLDER = Path(__file__).with_name("version1")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.h5")), ids=lambda path: path.stem)
def test_each_kind_is_recognised(path):
    summary = json.loads(json.dumps(summarise_file(path, datasets=True)))
    assert (summary["kind"], summary["format_version"]) == (path.stem.replace("words", "model"), 1)


def test_features_are_those_of_their_audio():
    features = read_features([FOLDER / "features.h5"])
    utterance, recording = features.list_utterances()[1], features.list_entries()[1].open()
    assert (utterance.id, utterance.speaker, utterance.transcript.words) == ("bob/1", "bob", ("oh",))
    expected = compute_log_power(recording.read(0, 2000), recording.rate, features.analysis)
    np.testing.assert_allclose(utterance.read(0, utterance.frames), expected, atol=1e-3)


def test_statistics():
    statistics = StatisticsFiles([FOLDER / "statistics.h5"]).read_sum("all speakers")
    assert statistics.likelihood_per_frame == pytest.approx(-10.3205, abs=1e-4)
    assert statistics.counts.sum() == pytest.approx(252, abs=0.1)
    assert statistics.transitions.sum() == pytest.approx(250, abs=0.5)


def test_models_speakers_and_eigenvoices():
    model, words, speakers, space = (
        models.read_voices(FOLDER / f"{name}.h5")[1] for name in ("model", "words", "speakers", "eigenvoices")
    )
    assert model.means.shape == (3, 1, 7) and model.means[1, 0, 0] == pytest.approx(-12.194531)
    assert (words.topology, set(words.units)) == ("words", {"sil", "oh"})
    np.testing.assert_allclose(words.transitions.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(speakers.base.transitions, model.transitions)
    assert speakers.models["bob"].means[1, 0, 6] == pytest.approx(-14.220616)
    assert (speakers.models["ann"].gaussians, speakers.aligned["ann"].gaussians) == (2, 3)
    assert space.names == ("ann", "bob") and space.directions.shape == (1, 3, 1, 7)
    assert space.weights.var(ddof=1) == pytest.approx(0.05288986, rel=1e-4)


def test_a_result_and_its_frames():
    (result,) = read_results([FOLDER / "result.h5"])
    assert (result.id, result.report["speakers"], result.report["gains_db"]) == (
        "mix",
        ["ann", "bob"],
        [-0.39, -2.21],
    )
    assert [(track.length, track.rate) for track in result.tracks()] == [(200, 4000)] * 2
    with hdf5.read(FOLDER / "frames.h5", "frames") as file:
        for name in ("posterior_mean", "posterior_variance"):
            np.testing.assert_allclose(file[name], result.frames(slice(None)).values[name], atol=1e-4)


def test_a_refiner(monkeypatch):
    monkeypatch.setattr(refiner, "WEIGHTS", FOLDER / "refiner.h5")
    network = refiner.read_refiner.__wrapped__()
    local, across = network.layers
    assert (local.dilation, across.mix.shape, network.last.dtype) == (2, (32, 32), np.float32)
