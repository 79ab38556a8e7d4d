"""The signal measures against their definitions, mir_eval and pystoi."""

import tracemalloc
from itertools import permutations

import numpy as np
import pytest

from sepcli.features.recording import Samples
from sepcli.metrics.measures import DEFAULT_SIGNAL_MEASURES
from sepcli.metrics.ratios import CEILING_DB, FLOOR_DB
from sepcli.metrics.segments import BLOCK_SAMPLES
from sepcli.metrics.signals import score_signals
from sepcli.metrics.stoi import compute_stoi

RATE = 8000


def generate_speech_like_noise(seed, length=2 * RATE, rate=RATE):
    """Coloured noise in bursts, with pauses."""
    rng = np.random.default_rng(seed)
    bursts = np.maximum(np.sin(np.arange(length) / rate * rng.uniform(12, 25)) + 0.5, 1e-3)
    return (0.05 * bursts * np.convolve(rng.normal(size=length), rng.normal(size=6), "same")).astype(
        np.float32
    )


def score_arrays(references, tracks, **options):
    return score_signals(
        [Samples(x, RATE) for x in references], [Samples(x, RATE) for x in tracks], **options
    )


def compute_reference_si_sdr(reference, estimate):
    reference, estimate = (x.astype(float) - x.mean(dtype=float) for x in (reference, estimate))
    target = reference * (reference @ estimate) / (reference @ reference)
    return 10 * np.log10(np.sum(target**2) / np.sum((estimate - target) ** 2))


def test_si_sdr_and_snr_follow_their_definitions_under_the_best_order():
    a, b = generate_speech_like_noise(1) + 0.01, generate_speech_like_noise(2)
    tracks = [0.5 * b + 0.1 * a, 2 * a + 0.3 * b - 0.2]
    first, second = score_arrays([a, b], tracks)
    assert (first.track, second.track) == (1, 0)
    assert first.values["si_sdr"] == pytest.approx(compute_reference_si_sdr(a, tracks[1]))
    assert first.values["si_sdr_improvement"] == pytest.approx(
        first.values["si_sdr"] - compute_reference_si_sdr(a, a + b)
    )
    assert second.values["snr"] == pytest.approx(
        10 * np.log10(b @ b / np.sum((b - tracks[0]) ** 2)), abs=1e-4
    )
    assert second.values["snr_gain"] == pytest.approx(
        second.values["snr"] - 10 * np.log10(b @ b / (a @ a)), abs=1e-4
    )
    assert [s.track for s in score_arrays([a, b], tracks, keep_order=True)] == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_the_order_is_the_best_of_all_permutations(seed):
    references = np.array([generate_speech_like_noise(n, 900) for n in range(3)])
    tracks = np.random.default_rng(seed).uniform(size=(5, 3)).astype(np.float32) @ references
    best = max(
        permutations(range(5), 3),
        key=lambda order: sum(map(compute_reference_si_sdr, references, tracks[list(order)], strict=True)),
    )
    assert tuple(s.track for s in score_arrays(references, tracks, measures=["si_sdr"])) == best


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("count", "length"), [(2, 5000), (3, 4000), (2, BLOCK_SAMPLES + 777)])
def test_bss_eval_matches_mir_eval(count, length):
    from mir_eval.separation import bss_eval_sources

    references = np.array([generate_speech_like_noise(n, length) for n in range(count)])
    mixture = references.sum(axis=0) + 0.1 * generate_speech_like_noise(9, length)
    tracks = np.tanh(4 * references) + np.roll(mixture, 5)
    expected = np.array(bss_eval_sources(references.astype(float), tracks.astype(float), False)[:3])
    before = np.array(bss_eval_sources(references.astype(float), np.tile(mixture, (count, 1)), False)[:3])
    scores = score_arrays(references, tracks, mixture=Samples(mixture, RATE), keep_order=True)
    for row, name in enumerate(["sdr", "sir", "sar"]):
        np.testing.assert_allclose([s.values[name] for s in scores], expected[row], atol=1e-4)
    for row, name in enumerate(["sdr_improvement", "sir_improvement"]):
        np.testing.assert_allclose([s.values[name] for s in scores], (expected - before)[row], atol=1e-3)
    assert "sar_improvement" not in scores[0].values


@pytest.mark.parametrize(("rate", "seconds"), [(8000, 1.3), (10_000, 2), (16_000, 15), (44_100, 1)])
def test_stoi_matches_pystoi(rate, seconds):
    import pystoi

    clean = generate_speech_like_noise(1, int(rate * seconds), rate)
    clean[rate * 6 : rate * 14] = 0  # a whole block without speech
    estimates = [clean + gain * generate_speech_like_noise(2, len(clean), rate) for gain in (0.2, 3)]
    found = compute_stoi(Samples(clean, rate), [Samples(x, rate) for x in estimates])
    np.testing.assert_allclose(found, [pystoi.stoi(clean, x, rate) for x in estimates], atol=1e-5)


def test_perfect_silent_and_missing_tracks_get_the_bounds():
    a, b = generate_speech_like_noise(1), generate_speech_like_noise(2)
    for tracks in ([b], [b, 0 * a]):
        lost, perfect = score_arrays([a, b], tracks)
        assert lost.track == (1 if len(tracks) == 2 else None)
        assert [lost.values[name] for name in DEFAULT_SIGNAL_MEASURES] == [
            FLOOR_DB,
            0,
            FLOOR_DB,
            FLOOR_DB,
            FLOOR_DB,
            0,
        ]
        assert [perfect.values[name] for name in DEFAULT_SIGNAL_MEASURES] == pytest.approx(
            [CEILING_DB] * 5 + [1]
        )


def test_a_silent_reference_has_only_its_tracks_level():
    a = generate_speech_like_noise(1)
    heard, silent = score_arrays([a, 0 * a], [0.01 * generate_speech_like_noise(2), a])
    assert (heard.values["si_sdr"], heard.values["sir"]) == (CEILING_DB, None)
    assert {name for name, value in silent.values.items() if value is not None} == {"level_db"}
    assert silent.values["level_db"] == pytest.approx(-40, abs=6)


@pytest.mark.parametrize("length", [0, 1, 300, 2000])
def test_short_signals_lack_the_measures_that_need_more(length):
    a, b = generate_speech_like_noise(1)[:length], generate_speech_like_noise(2)[:length]
    values = score_arrays([a, b], [a + 0.1 * b, b])[0].values
    assert values["stoi"] is None
    assert (values["sdr"] is None, values["si_sdr"] is None) == (length <= 1024, length < 2)


def test_tracks_are_cut_or_padded_to_the_references():
    a, b = generate_speech_like_noise(1), generate_speech_like_noise(2)
    padded = np.append(b[:9000], np.zeros(len(b) - 9000, np.float32))
    assert score_arrays([a, b], [np.append(a, b), b[:9000]]) == score_arrays([a, b], [a, padded])


def test_pure_tones_and_identical_references_stay_finite():
    tone = np.sin(np.arange(RATE) * 0.3).astype(np.float32)
    for source in score_arrays([tone, tone], [tone, generate_speech_like_noise(1, RATE)]):
        assert np.isfinite(list(source.values.values())).all()


def test_tracks_are_resampled_to_the_reference_rate():
    def generate_tone(rate):
        return Samples(np.sin(2 * np.pi * 440 * np.arange(rate) / rate, dtype=np.float32), rate)

    (source,) = score_signals([generate_tone(16_000)], [generate_tone(8000)], measures=["snr"])
    assert source.values["snr"] > 45


def test_intervals_use_the_permutation_of_the_whole_recording():
    a, b = generate_speech_like_noise(1), generate_speech_like_noise(2)
    first, second = a.copy(), b.copy()
    first[800:2400], second[800:2400] = (b + 0.3 * a)[800:2400], a[800:2400]
    source = score_arrays([a, b], [first, second], intervals=[(0.1, 0.15), (0.2, 0.3), (5, 6)])[0]
    kept = np.r_[800:1200, 1600:2400]
    assert source.track == 0
    assert source.values["si_sdr"] == pytest.approx(compute_reference_si_sdr(a[kept], first[kept]))


def test_memory_does_not_grow_with_length():
    class Loop:
        def __init__(self, seed, length):
            self.period, self.rate, self.length = generate_speech_like_noise(seed), RATE, length

        def read(self, start, stop):
            return self.period[np.arange(start, stop) % len(self.period)]

    def peak(length):
        tracemalloc.start()
        score_signals([Loop(1, length)], [Loop(2, length)])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(15 * BLOCK_SAMPLES) < 1.1 * peak(5 * BLOCK_SAMPLES)
