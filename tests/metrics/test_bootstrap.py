import numpy as np
import pytest

from sepcli.metrics.bootstrap import Estimate, bootstrap_ratios

TRIAL_COUNT = 500
RANDOM_PAIRS = np.random.default_rng(0).permuted(np.tile(np.arange(20), (100, 1)), axis=1)[:, :2]


@pytest.mark.parametrize(
    ("pairs", "is_shared"),
    [
        pytest.param(np.arange(80).reshape(-1, 2), False, id="independent"),
        pytest.param(np.arange(40).reshape(-1, 2).repeat(6, axis=0), True, id="each pair at six ratios"),
        pytest.param(RANDOM_PAIRS, True, id="100 pairs of 20 utterances"),
    ],
)
def test_intervals_cover_the_true_mean_in_95_percent_of_trials(pairs, is_shared):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(pairs.max() + 1, TRIAL_COUNT))[pairs].sum(axis=1)
    values += rng.normal(size=values.shape)

    def measure_coverage(utterances):
        estimates = bootstrap_ratios(values, np.ones_like(values), utterances)
        assert all((abs(e.value) > e.margin) == (e.p_value <= 0.05) for e in estimates)
        return np.mean([abs(e.value) <= e.margin for e in estimates])

    assert 0.92 <= measure_coverage(pairs.astype(str).tolist()) <= 0.98
    assert (measure_coverage([[]] * len(pairs)) < 0.7) == is_shared


def test_pooled_ratios_weight_mixtures_by_their_denominators():
    denominators = np.array([[1, 0], [1, 0], [2, 0], [6, 0], [10, 0], [0, 0]], float)
    assert bootstrap_ratios(0.25 * denominators, denominators, [[]] * 6) == [
        Estimate(0.25, 0.0, 0.0005),
        None,
    ]


def test_too_few_independent_units_give_no_interval():
    values = np.arange(12.0)[:, None]
    assert bootstrap_ratios(values, np.ones_like(values), [["x", "y"], ["u", "v"]] * 6) == [Estimate(5.5)]
    assert bootstrap_ratios(1.0 * (values > 0), np.ones_like(values), [[]] * 12)[0].interval is None
    assert bootstrap_ratios(values[:0], values[:0], []) == [None]
