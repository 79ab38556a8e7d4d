"""Scoring one result against its reference."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.formats import spelling
from sepcli.formats.recipes import Mixture, Source
from sepcli.formats.rttm import get_by_recording_id
from sepcli.metrics import summary, words
from sepcli.metrics.diarization import compute_diarization_errors
from sepcli.metrics.measures import DEFAULT_MEASURES, SIGNAL_MEASURES
from sepcli.metrics.segments import ConcatenatedSegments, SummedRecording, find_overlaps
from sepcli.metrics.signals import AlignedSignals, SourceScore, score_signals
from sepcli.metrics.summary import MixtureScores
from sepcli.models.labels import Span
from sepcli.storage.references import Reference
from sepcli.storage.results import Result

MAX_RECOGNITION_S = 600
_UTTERANCES_IN_ID = re.compile(r"(\d+-\d+-\d+)_(\d+-\d+-\d+)|(\w{8})_-?[\d.e-]+_(\w{8})_-?[\d.e-]+")
"""The mixture ids of Libri2Mix and wsj0-2mix."""

type TrackRecognizer = Callable[[Recording, str], Sequence[str]]
"""Returns the words in a track, which the result attributes to the named speaker."""


@dataclass(frozen=True)
class EvaluationConfig:
    """What to measure."""

    measures: Sequence[str] = DEFAULT_MEASURES
    keep_order: bool = False
    overlap_turns: Mapping[str, list[Span]] | None = None
    """If given, the signal measures cover only the overlaps of these turns."""
    collar_s: float = 0.0
    recognizer: TrackRecognizer | None = None


def load_signals(result: Result | None, reference: Reference | None) -> AlignedSignals:
    """Without a result, every track is the mixture. Without reference audio, the result supplies the mixture."""
    report = result.report if result else {}
    start, end = report.get("start", 0.0), report.get("end")

    def select_excerpt(recording: Recording) -> Recording:
        if end is None:
            return recording
        return ConcatenatedSegments(recording, [(round(start * recording.rate), round(end * recording.rate))])

    sources = list(map(select_excerpt, reference.open_sources() if reference else ()))
    tracks = result.tracks() if result else []
    whole_mixture = reference.open_mixture() if reference else None
    if whole_mixture:
        mixture = select_excerpt(whole_mixture)
    else:
        mixture = result.open_mixture() if result else SummedRecording(tracks)
    return AlignedSignals(start, sources, mixture, tracks if result else [mixture] * len(sources))


def read_absolute_turns(result: Result) -> list[Span]:
    """The result's turns in the time of the whole recording; an excerpt stores them from its own start."""
    offset = result.report.get("start", 0.0)
    return [Span(turn.start + offset, turn.end + offset, turn.label) for turn in result.turns()]


def evaluate_mixture(result: Result | None, reference: Reference, config: EvaluationConfig) -> MixtureScores:
    """The scores of a result or, without one, of the unseparated mixture."""
    if result is None:  # a mixture has no artefacts, so its SAR would only report the ceiling
        config = replace(config, measures=[name for name in config.measures if name != "sar"])
    scores = MixtureScores(reference.recipe.id, [], _build_conditions(reference.recipe))
    if reference.source_paths and set(SIGNAL_MEASURES) & set(config.measures):
        signals = load_signals(result, reference)
        if signals.tracks:
            sources = _score_sources(signals, result.report if result else {}, reference.recipe, config)
            scores = replace(scores, sources=sources, notes=_list_signal_notes(signals, sources))
    if result and reference.turns is not None and "der" in config.measures:
        scores = _add_diarization(scores, result, reference.turns, config.collar_s)
    if not (scores.sources or scores.diarization):
        raise SepcliError(
            f"{scores.id}: none of {','.join(config.measures)} can be computed; der needs turns, and the other "
            "measures need tracks, in both the result and the reference"
        )
    return scores


def _add_diarization(
    scores: MixtureScores, result: Result, reference: list[Span], collar_s: float
) -> MixtureScores:
    hypothesis, notes = read_absolute_turns(result), scores.notes
    if not hypothesis and reference:
        if "speakers" not in result.report and result.tracks():  # another program's separator, not a diarizer
            return scores
        notes = [*notes, "the result has no turns, so DER counts all its speech as missed"]
    start, end = result.report.get("start", 0.0), result.report.get("end") or inf
    errors = compute_diarization_errors(reference, hypothesis, collar_s=collar_s, region=(start, end))
    speaker_counts = {
        "reference_speaker_count": len(
            {turn.label for turn in reference if turn.end > start and turn.start < end}
        ),
        "speaker_count": len({turn.label for turn in hypothesis}),
    }
    durations = {name: round(seconds, 9) for name, seconds in asdict(errors).items()}
    return replace(scores, notes=notes, diarization=durations | speaker_counts)


def _score_sources(
    signals: AlignedSignals, report: Mapping[str, Any], recipe: Mixture, config: EvaluationConfig
) -> list[dict[str, Any]]:
    intervals = None
    if config.overlap_turns is not None:
        if (turns := get_by_recording_id(config.overlap_turns, recipe.id)) is None:
            raise SepcliError(f"{recipe.id}: has no turns in the RTTM file, so no overlaps to score")
        offset = signals.start
        intervals = [
            (max(start - offset, 0), end - offset) for start, end in find_overlaps(turns) if end > offset
        ]
    scores = score_signals(
        signals.references,
        signals.tracks,
        signals.mixture,
        measures=config.measures,
        keep_order=config.keep_order,
        intervals=intervals,
    )
    sources = [*recipe.sources, *[Source()] * len(scores)][: len(scores)]
    track_speakers: dict[int | None, str] = dict(enumerate(report.get("speakers", ())))
    records = []
    for number, (score, source) in enumerate(zip(scores, sources, strict=True), 1):
        track = None if score.track is None else f"s{score.track + 1}"
        labels = {
            "speaker": source.speaker,
            "sex": source.sex,
            "track_speaker": track_speakers.get(score.track),
        }
        labels = {name: label for name, label in labels.items() if label}
        records.append({"source": f"s{number}", "track": track, **labels, **score.values})
    reference_words = [spelling.split_words(source.transcript) for source in sources]
    if any(reference_words) and (hypotheses := _recognize_tracks(signals.tracks, report, config.recognizer)):
        _add_word_scores(records, scores, reference_words, hypotheses, config.keep_order)
    for record, utterance in zip(records, _identify_utterances(recipe), strict=False):
        record["utterance"] = utterance
    return records


def _identify_utterances(recipe: Mixture) -> list[str]:
    """An identifier for each source's utterance, if known. It is a hash, so that scores hold no paths."""
    if recipe.sources and all(source.path for source in recipe.sources):
        names = [repr(replace(source, gain=None)) for source in recipe.sources]
    else:
        match = _UTTERANCES_IN_ID.fullmatch(recipe.id)
        names = [name for name in match.groups() if name] if match else []
    return [hashlib.blake2b(name.encode(), digest_size=6).hexdigest() for name in names]


def _build_conditions(recipe: Mixture) -> dict[str, str]:
    speakers, sexes = [source.speaker for source in recipe.sources], [source.sex for source in recipe.sources]
    conditions = {
        summary.SEX_PAIR: "".join(sorted(sexes)) if all(sexes) else "",
        summary.TALKERS: summary.classify_speaker_pair(speakers, sexes),
        summary.RATIO: "" if recipe.ratio_db is None else f"{recipe.ratio_db:zg}",
    }
    return {name: label for name, label in conditions.items() if label}


def _recognize_tracks(
    tracks: Sequence[Recording], report: Mapping[str, Any], recognizer: TrackRecognizer | None
) -> list[Sequence[str]]:
    if recognizer is None:
        return [spelling.split_words(text) for text in report.get("transcripts", ())]
    if any(track.length > MAX_RECOGNITION_S * track.rate for track in tracks):
        raise SepcliError(f"a track is longer than the {MAX_RECOGNITION_S} s that --recogniser accepts")
    speakers = dict(enumerate(report.get("speakers", ())))
    hypotheses: dict[int, Sequence[str]] = {}  # the unseparated mixture is every track, and is decoded once
    for index, track in enumerate(tracks):
        if id(track) not in hypotheses:
            hypotheses[id(track)] = spelling.split_words(" ".join(recognizer(track, speakers.get(index, ""))))
    return [hypotheses[id(track)] for track in tracks]


def _add_word_scores(
    records: Sequence[dict[str, Any]],
    scores: Sequence[SourceScore],
    references: Sequence[Sequence[str]],
    hypotheses: Sequence[Sequence[str]],
    keep_order: bool,
) -> None:
    """Add word errors to each source that has a transcript, and keywords to the challenge's target."""
    by_track: dict[int | None, Sequence[str]] = dict(enumerate(hypotheses))
    assigned = [by_track.get(score.track, ()) for score in scores]
    transcribed = [index for index, sentence in enumerate(references) if sentence]
    if keep_order:
        error_counts = [words.count_word_errors(references[index], assigned[index]) for index in transcribed]
    else:
        error_counts = words.count_permuted_word_errors(
            [references[index] for index in transcribed], hypotheses
        )
    for index, error_count in zip(transcribed, error_counts, strict=True):
        records[index].update(
            transcript=" ".join(references[index]),
            heard=" ".join(assigned[index]),
            words=len(references[index]),
            word_errors=error_count,
        )
    if target := words.find_challenge_target(references):
        records[references.index(target)].update(
            keyword_accuracy=words.compute_keyword_accuracy(target, hypotheses),
            keyword_accuracy_best=words.compute_best_keyword_accuracy(target, hypotheses),
        )


def _list_signal_notes(signals: AlignedSignals, records: Sequence[Mapping[str, Any]]) -> list[str]:
    rate, length = signals.references[0].rate, max(reference.length for reference in signals.references)
    notes = {
        f"tracks at {track.rate} Hz were resampled to the references' {rate} Hz": track.rate != rate
        for track in signals.tracks
    }
    notes |= {
        "tracks were cut or padded to the references' length": any(
            abs(track.length * rate - length * track.rate) >= rate for track in signals.tracks
        ),
        "extra tracks were left out": len(signals.tracks) > len(records),
        "missing tracks were scored as silence": len(signals.tracks) < len(records),
        "measures that a silent or short reference leaves undefined are not in the means": any(
            value is None for record in records for key, value in record.items() if key != "track"
        ),
    }
    return [note for note, applies in notes.items() if applies]
