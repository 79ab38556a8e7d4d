import tracemalloc
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pytest

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.channel import get_channel_basis
from sepcli.models.source import SourceModel
from sepcli.models.voices import Speakers
from sepcli.training import eigenvoices
from sepcli.training.eigenvoices import find_eigenvoices
from sepcli.training.enrolment import project_onto_eigenvoices
from sepcli.training.utterance import Utterance

DEFAULT = FeatureConfig(rate=4000, window_ms=16, hop_ms=8)
WEISS = replace(DEFAULT, preset="weiss")


class Drawn(Mapping):
    """Speakers that differ along three directions, and a little in all. Each is made when it is looked up."""

    def __init__(self, count, gaussians=10, channels=0.0):
        random, shape = np.random.default_rng(0), (gaussians, DEFAULT.bands)
        self.base = SourceModel.from_mixture(random.normal(0, 4, shape), np.ones(shape), np.ones(gaussians))
        self.count, self.directions = count, random.normal(size=(3, *shape)) * [[[0.6]], [[0.3]], [[0.15]]]
        self.channels = channels * get_channel_basis(DEFAULT)

    def __getitem__(self, name):
        random = np.random.default_rng(int(name))
        change = np.tensordot(random.normal(size=3), self.directions, 1)
        change += random.normal(0, 0.02, change.shape)
        return self.base.shift_means(change + random.normal(size=len(self.channels)) @ self.channels)

    def __iter__(self):
        return map(str, range(self.count))

    def __len__(self):
        return self.count

    def space(self, analysis, **options):
        return find_eigenvoices(Speakers(self.base, self, self), analysis, **options)


@pytest.mark.parametrize("held", [1 << 20, 6000], ids=["at once", "in blocks"])
def test_the_paper_s_space_is_that_of_a_plain_svd(monkeypatch, held):
    monkeypatch.setattr(eigenvoices, "_MAX_BLOCK_BYTES", held)
    monkeypatch.setattr(eigenvoices, "_DIRECTION_BATCH_SIZE", 5)
    speakers = Drawn(12)
    space, rows = speakers.space(WEISS), np.array([model.means.ravel() for model in speakers.values()], float)
    _, lengths, directions = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(space.mean.means.ravel(), rows.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(space.variances, lengths[:11] ** 2 / 11, rtol=2e-3)
    assert space.total_variance == pytest.approx(rows.var(axis=0, ddof=1).sum(), rel=1e-4)
    np.testing.assert_allclose(
        np.abs(space.directions.reshape(11, -1) @ directions[:11].T), np.eye(11), atol=0.03
    )
    for row, weights in zip(rows, space.weights, strict=True):
        np.testing.assert_allclose(space.build_model(weights).means.ravel(), row, atol=1e-3)


def test_a_number_or_a_share_is_kept():
    speakers = Drawn(20)
    whole = speakers.space(WEISS)
    two = whole.variances[:2].sum() / whole.total_variance
    choices = [
        {},
        {"dimensions": 2},
        {"dimensions": 99},
        {"share": two - 1e-3},
        {"share": two + 1e-3},
        {"share": 1},
    ]
    assert [len(speakers.space(WEISS, **choice).variances) for choice in choices] == [19, 2, 19, 2, 3, 19]
    assert len(speakers.space(DEFAULT).variances) == 16


def test_by_default_channels_take_no_dimension():
    np.testing.assert_allclose(
        Drawn(8, channels=3).space(DEFAULT).variances, Drawn(8).space(DEFAULT).variances, rtol=1e-2
    )


def test_too_few_too_many_or_equal_speakers_are_refused():
    for count, cause in ((1, "two speakers"), (10_001, "at most 10,000")):
        with pytest.raises(SepcliError, match=cause):
            Drawn(count).space(DEFAULT)
    speakers = Drawn(1)
    equal = dict.fromkeys("abcdefg", speakers["0"])
    for analysis in (DEFAULT, WEISS):
        with pytest.raises(SepcliError, match="all the same"):
            find_eigenvoices(Speakers(speakers.base, equal, equal), analysis)


def test_the_speakers_are_never_all_held(monkeypatch):
    speakers = Drawn(120, gaussians=256)
    monkeypatch.setattr(eigenvoices, "_MAX_BLOCK_BYTES", 20 * speakers.base.means.nbytes)
    tracemalloc.start()
    speakers.space(DEFAULT, dimensions=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 70 * speakers.base.means.nbytes


@pytest.mark.parametrize("analysis", [DEFAULT, WEISS], ids=["default", "weiss"])
def test_placing_recovers_the_weights_and_the_gain(analysis):
    space, random = Drawn(30).space(analysis, dimensions=3), np.random.default_rng(5)
    weights = np.sqrt(space.variances) * [1.0, -1.0, 0.5]
    voice = space.build_model(weights).shift_means(2.0)
    frames = random.normal(voice.flat_means[random.integers(10, size=1000)]).astype(np.float32)
    actual, actual_weights = project_onto_eigenvoices(
        space, [Utterance.from_log_power("a", "ann", frames)], analysis
    )
    np.testing.assert_allclose(actual_weights, weights, rtol=0.2)
    assert np.abs(actual.means - voice.means).mean() < 0.1
