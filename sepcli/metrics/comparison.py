"""Paired comparison of systems that were scored on the same mixtures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepcli.errors import SepcliError
from sepcli.metrics.bootstrap import Estimate, bootstrap_ratios
from sepcli.metrics.measures import AVERAGED_KEYS, IMPROVEMENTS
from sepcli.metrics.summary import MixtureScores, group_scores, stack_terms

REFERENCE_TOLERANCE = 0.01
"""In each measure's unit. It allows for scores that a spreadsheet has rounded."""

type Systems = Mapping[str, Sequence[MixtureScores]]
"""The scores of each system, by name. The first is the baseline."""


@dataclass(frozen=True)
class ComparisonRow:
    """One system's result for one measure, on all mixtures or on one group."""

    measure: str
    condition: str | None
    """None for all mixtures, as is `label`."""
    label: str | None
    mixture_count: int
    system: str
    mean: Estimate
    difference: Estimate | None
    """This system minus the baseline; None in the baseline's own row."""


def compare_systems(systems: Systems, keys: Sequence[str], conditions: Sequence[str]) -> list[ComparisonRow]:
    """Rows by measure, group and system. Every system must list the same ids in the same order.

    A value that is undefined for one system is left out for all, so that every mean has the same mixtures.
    """
    names, paired = list(systems), []
    for versions in zip(*systems.values(), strict=True):
        for name, version in zip(names[1:], versions[1:], strict=True):
            if quantity := _find_reference_mismatch(versions[0], version):
                raise SepcliError(
                    f"{name}: {quantity} of {version.id} differs from that in {names[0]}, so the references "
                    "differ; score both with the same --reference, --mixtures, --overlaps and --collar"
                )
        paired.append(_align_versions(versions))
    aligned = list(zip(*paired, strict=True))
    rows = _compare_group(names, aligned, keys, None, None)
    for condition in conditions:
        groups = [group_scores(scores, condition) for scores in aligned]
        for labels in groups[0]:
            rows += _compare_group(names, [group[labels] for group in groups], keys, condition, labels[0])
    return sorted(rows, key=lambda row: keys.index(row.measure))


def _describe_reference(mixture: MixtureScores) -> dict[str, float]:
    """The quantities in the scores that depend on the reference only."""
    quantities = {"the reference speech time": mixture.diarization["speech_s"]} if mixture.diarization else {}
    if mixture.sources:
        quantities["the source count"] = len(mixture.sources)
    for number, source in enumerate(mixture.sources, 1):
        for key, improvement in IMPROVEMENTS.items():
            if source.get(key) is not None and source.get(improvement) is not None:
                quantities[f"the unseparated {key} for s{number}"] = source[key] - source[improvement]
        if source.get("words"):
            quantities[f"the word count for s{number}"] = source["words"]
    return quantities


def _find_reference_mismatch(baseline: MixtureScores, other: MixtureScores) -> str | None:
    expected, actual = _describe_reference(baseline), _describe_reference(other)
    return next(
        (
            name
            for name, value in actual.items()
            if abs(value - expected.get(name, value)) > REFERENCE_TOLERANCE
        ),
        None,
    )


def _align_versions(versions: Sequence[MixtureScores]) -> list[MixtureScores]:
    """Give one mixture's versions the same conditions and source labels, and only the shared measures."""
    conditions = {name: label for version in reversed(versions) for name, label in version.conditions.items()}
    aligned = [replace(version, sources=[], conditions=conditions) for version in versions]
    for sources in zip(*(version.sources for version in versions), strict=False):
        labels = {
            key: s[key] for s in reversed(sources) for key in ("speaker", "sex", "utterance") if s.get(key)
        }
        keys = [
            key
            for key in (*AVERAGED_KEYS, "words", "word_errors")
            if all(s.get(key) is not None for s in sources)
        ]
        for version, source in zip(aligned, sources, strict=True):
            version.sources.append(labels | {key: source[key] for key in keys})
    return (
        aligned if all(v.diarization for v in versions) else [replace(v, diarization=None) for v in aligned]
    )


def _compare_group(
    names: Sequence[str],
    systems: Sequence[Sequence[MixtureScores]],
    keys: Sequence[str],
    condition: str | None,
    label: str | None,
) -> list[ComparisonRow]:
    terms = [stack_terms(scores, keys) for scores in systems]
    numerators, denominators = [term[0] for term in terms], terms[0][1]
    columns = [*numerators, *(numerator - numerators[0] for numerator in numerators[1:])]
    estimates = bootstrap_ratios(
        np.hstack(columns),
        np.tile(denominators, len(columns)),
        [mixture.utterances for mixture in systems[0]],
    )
    rows = []
    for index, key in enumerate(keys):
        means, differences = (
            estimates[index :: len(keys)][: len(names)],
            estimates[index :: len(keys)][len(names) :],
        )
        mixture_count = int(np.count_nonzero(denominators[:, index]))
        rows += [
            ComparisonRow(key, condition, label, mixture_count, name, mean, difference)
            for name, mean, difference in zip(names, means, [None, *differences], strict=True)
            if mean
        ]
    return rows
