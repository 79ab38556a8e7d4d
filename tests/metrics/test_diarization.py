from itertools import batched

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from sepcli.errors import SepcliError
from sepcli.metrics.diarization import DiarizationErrors, compute_diarization_errors
from sepcli.models.labels import Span


def draw_turns(rng, speaker_count):
    return [
        Span(start, end, f"speaker{speaker}")
        for speaker in rng.permutation(speaker_count)
        for start, end in batched(
            np.sort(rng.choice(300, 2 * rng.integers(1, 6), False)) / 10, 2, strict=True
        )
    ]


def build_annotation(turns):
    annotation = Annotation()
    for index, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), index] = turn.label
    return annotation


@pytest.mark.parametrize(("collar_s", "region"), [(0, (0, 30)), (0.5, (0, 30)), (0.25, (7.33, 21))])
def test_components_and_pooled_rate_match_pyannote(collar_s, region):
    rng = np.random.default_rng(0)
    oracle, total = DiarizationErrorRate(collar=collar_s), DiarizationErrors()
    for speaker_counts in [(0, 0), (0, 2), (2, 0), (8, 9), *rng.integers(1, 6, (20, 2))]:
        reference, hypothesis = (draw_turns(rng, count) for count in speaker_counts)
        errors = compute_diarization_errors(reference, hypothesis, collar_s=collar_s, region=region)
        expected = oracle(
            build_annotation(reference),
            build_annotation(hypothesis),
            uem=Timeline([Segment(*region)]),
            detailed=True,
        )
        keys = ("total", "missed detection", "false alarm", "confusion")
        assert list(vars(errors).values()) == pytest.approx([expected[key] for key in keys], abs=1e-6)
        total += errors
    assert total.error_rate == pytest.approx(abs(oracle))


def test_overlapping_turns_of_one_speaker_count_once():
    errors = compute_diarization_errors([Span(0, 3, "a"), Span(2, 4, "a")], [Span(0, 4, "x")])
    assert errors == DiarizationErrors(speech_s=4)


def test_nan_collar_is_refused():
    with pytest.raises(SepcliError, match="collar=nan"):
        compute_diarization_errors([], [], collar_s=float("nan"))
