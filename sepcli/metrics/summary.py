"""Scores of many mixtures: means and confidence intervals, overall and by condition."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import fsum, inf, isfinite
from typing import Any

import numpy as np

from sepcli.metrics.bootstrap import Estimate, bootstrap_ratios
from sepcli.metrics.measures import AVERAGED_KEYS, DER_COMPONENTS, IMPROVEMENTS, TITLES
from sepcli.numeric.arrays import Array

RATIO, TALKERS, SEX_PAIR, SOURCE_SEX, SPEAKER = "ratio_db", "talkers", "sex_pair", "source_sex", "speaker"
SOURCE_CONDITIONS = {SOURCE_SEX: "sex", SPEAKER: "speaker"}
"""The conditions that group sources instead of mixtures, and the key of each in a source's record."""
TALKER_CONDITIONS = ("same-talker", "same-sex", "different-sex")
MAX_RATIOS = 15
"""More distinct ratios than this were drawn from a range, and are rounded to `RATIO_STEP_DB`."""
RATIO_STEP_DB = 3
DIARIZATION_FIELDS = ("speech_s", *DER_COMPONENTS.values(), "reference_speaker_count", "speaker_count")

type Means = dict[str, float | None]


@dataclass(frozen=True)
class MixtureScores:
    """The scores of one mixture or conversation."""

    id: str
    sources: list[dict[str, Any]]
    """For each reference source: its name (`source`), its `track`, its labels and its measures."""
    conditions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Warnings about its signals."""
    diarization: dict[str, float] | None = None
    """The values of `DIARIZATION_FIELDS`, if the turns were scored."""

    @property
    def utterances(self) -> list[str]:
        """The identifiers of the source utterances that are known."""
        return [source["utterance"] for source in self.sources if source.get("utterance")]

    def compute_terms(self) -> dict[str, tuple[float, float]]:
        """The (numerator, denominator) that this mixture adds to each mean; (0, 0) if it is undefined."""
        terms: dict[str, tuple[float, float]] = {}
        for key in set(AVERAGED_KEYS).intersection(key for source in self.sources for key in source):
            values = [source[key] for source in self.sources if source.get(key) is not None]
            terms[key] = fsum(values), len(values)
        if word_count := sum(source.get("words", 0) for source in self.sources):
            terms["word_error_rate"] = (
                sum(source.get("word_errors", 0) for source in self.sources),
                word_count,
            )
        if totals := self.diarization:
            terms |= {key: (totals[name], totals["speech_s"]) for key, name in DER_COMPONENTS.items()}
            terms["der"] = fsum(totals[name] for name in DER_COMPONENTS.values()), totals["speech_s"]
            terms["speaker_count_accuracy"] = totals["speaker_count"] == totals["reference_speaker_count"], 1
        return terms


def classify_speaker_pair(speakers: Sequence[str], sexes: Sequence[str]) -> str:
    """One of `TALKER_CONDITIONS`, or "" if the speakers and sexes do not determine it."""
    if all(speakers) and len(set(speakers)) == 1:
        return "same-talker"
    if sexes and all(sexes):
        return "same-sex" if len(set(sexes)) == 1 else "different-sex"
    return ""


def compute_means(scores: Iterable[MixtureScores]) -> Means:
    """Signal measures averaged over the sources that define them; word and diarization errors pooled."""
    terms = defaultdict(list)
    for mixture in scores:
        for key, term in mixture.compute_terms().items():
            terms[key].append(term)
    totals = {key: [*map(fsum, zip(*terms[key], strict=True))] for key in TITLES if key in terms}
    return {key: total / weight if weight else None for key, (total, weight) in totals.items()}


def stack_terms(scores: Sequence[MixtureScores], keys: Sequence[str]) -> Array:
    """[2, mixtures, keys] The numerators and denominators of the means."""
    rows = [[terms.get(key, (0, 0)) for key in keys] for terms in map(MixtureScores.compute_terms, scores)]
    return np.array(rows, float).reshape(len(scores), len(keys), 2).transpose(2, 0, 1)


def estimate_means(scores: Sequence[MixtureScores], keys: Sequence[str]) -> dict[str, Estimate]:
    """The means of those `keys` that are defined, with bootstrap confidence intervals."""
    numerators, denominators = stack_terms(scores, keys)
    estimates = bootstrap_ratios(numerators, denominators, [mixture.utterances for mixture in scores])
    return {key: estimate for key, estimate in zip(keys, estimates, strict=True) if estimate}


def select_main_keys(keys: Iterable[str]) -> list[str]:
    """Of `keys`, the first signal improvement, and the main measures of words and of diarization."""
    available = set(keys)
    improvements = [key for key in IMPROVEMENTS.values() if key in available]
    others = ("keyword_accuracy", "keyword_accuracy_best", "word_error_rate", "der")
    return improvements[:1] + [key for key in others if key in available]


def group_scores(
    scores: Sequence[MixtureScores], *conditions: str
) -> dict[tuple[str, ...], list[MixtureScores]]:
    """The mixtures of each combination of labels of `conditions`, in display order.

    Under a source condition, a mixture is reduced to the sources that have the label.
    """
    round_ratios = len({mixture.conditions.get(RATIO) for mixture in scores}) > MAX_RATIOS
    groups = defaultdict(list)
    for mixture in scores:
        labels = dict(mixture.conditions)
        if round_ratios and RATIO in labels:
            labels[RATIO] = str(RATIO_STEP_DB * round(float(labels[RATIO]) / RATIO_STEP_DB))
        if all(name in labels for name in conditions):
            groups[tuple(labels[name] for name in conditions)].append(mixture)
        elif all(name in labels or name in SOURCE_CONDITIONS for name in conditions):
            sources = defaultdict(list)
            for source in mixture.sources:
                key = tuple(
                    labels.get(name) or source.get(SOURCE_CONDITIONS[name], "") for name in conditions
                )
                sources[key].append(source)
            for key in filter(all, sources):
                groups[key].append(replace(mixture, sources=sources[key], diarization=None))
    return {key: groups[key] for key in sorted(groups, key=lambda key: [*map(_rank_label, key)])}


def _rank_label(label: str) -> tuple[float, str]:
    """Numbers descend, as the challenge's ratios do; talker conditions go from hard to easy."""
    try:
        return -float(label) if isfinite(float(label)) else inf, label
    except ValueError:
        return TALKER_CONDITIONS.index(label) if label in TALKER_CONDITIONS else inf, label


def list_conditions(scores: Sequence[MixtureScores], by: Iterable[str] = ()) -> list[str]:
    """The conditions that `scores` store, the sex of the source, and the speaker if `by` has it."""
    stored = (name for mixture in scores for name in mixture.conditions)
    return list(dict.fromkeys([*stored, SOURCE_SEX, *({SPEAKER} & set(by))]))
