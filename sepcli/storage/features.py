"""Reading feature files. `featurizing` writes them, and docs/formats.md gives the layout."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sepcli.corpus.entry import Entry, check_unique
from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import MAX_RATE, MIN_RATE
from sepcli.files.stored import StoredRecording
from sepcli.models.labels import Span, Transcript
from sepcli.runtime import atomic
from sepcli.runtime.shards import check_complete
from sepcli.storage import hdf5
from sepcli.training.utterance import Utterance

AUDIO_DATASETS: dict[int, tuple[str, np.dtype]] = {
    16: ("audio_int16", np.dtype("<i2")),
    32: ("audio_float32", np.dtype("<f4")),
}
"""The dataset and type for each sample size in bits."""
FEATURE_TYPE = np.dtype("<f4")
_TEXT_COLUMNS = ("ids", "names", "speakers", "transcripts", "stamps")
_COLUMN_MINIMA = {
    "frames": 1,
    "frame_starts": 0,
    "rates": MIN_RATE,
    "samples": 1,
    "sample_starts": 0,
    "sample_bits": 16,
}
_MAX_INDEX = 2**60
"""Keeps the sum of a start and a length from overflowing."""


def format_transcript(transcript: Transcript | None) -> str:
    """JSON, or the empty string for None."""
    return (
        json.dumps({key: value for key, value in asdict(transcript).items() if value}) if transcript else ""
    )


def _parse_span(values: dict) -> Span:
    span = Span(**values)
    if not (math.isfinite(span.start) and math.isfinite(span.end) and isinstance(span.label, str)):
        raise ValueError(f"a transcript has the span {values}")
    return span


def _parse_transcript(text: str) -> Transcript | None:
    if not text:
        return None
    parts = json.loads(text)
    spans = (tuple(map(_parse_span, parts.get(key, ()))) for key in ("word_spans", "phone_spans"))
    # Interning halves the memory that a large corpus's index takes.
    return Transcript(tuple(map(sys.intern, parts.get("words", ()))), *spans)


class FeatureIndex:
    """The validated index of one feature file. Frames and samples are validated as they are read."""

    def __init__(self, path: Path, analysis: FeatureConfig | None = None) -> None:
        self.path = path
        with hdf5.read(path, "features", analysis=analysis) as file:
            self.analysis, self.shard = hdf5.read_analysis(file), hdf5.read_shard(file)
            row_count, band_count = len(file["ids"]), self.analysis.bands
            self.text = {name: hdf5.read_strings(file[name], row_count) for name in _TEXT_COLUMNS}
            self.numbers = numbers = {
                name: hdf5.read_array(file, name, (row_count,), np.int64, minimum=minimum, maximum=_MAX_INDEX)
                for name, minimum in _COLUMN_MINIMA.items()
            }
            if (numbers["rates"] > MAX_RATE).any() or not np.isin(
                numbers["sample_bits"], list(AUDIO_DATASETS)
            ).all():
                raise ValueError("/rates or /sample_bits has a value that is out of range")
            self.transcripts = list(map(_parse_transcript, self.text.pop("transcripts")))
            self.mean_power = hdf5.read_array(file, "mean_power", (row_count, band_count), minimum=0)
            frame_count = (numbers["frame_starts"] + numbers["frames"]).max(initial=0)
            dataset = hdf5.get_dataset(file, "log_power", (None, band_count))
            log_power = hdf5.locate_dataset(dataset, FEATURE_TYPE, band_count, frame_count, path)
            self.log_power = replace(log_power, max_magnitude=hdf5.MAX_LOG_POWER)
            sample_ends = numbers["sample_starts"] + numbers["samples"]
            self.audio = {}
            for bits, (name, dtype) in AUDIO_DATASETS.items():
                sample_count = sample_ends[numbers["sample_bits"] == bits].max(initial=0)
                dataset = hdf5.get_dataset(file, name, (None,), dtype)
                self.audio[bits] = hdf5.locate_dataset(dataset, dtype, 1, sample_count, path)

    def list_utterances(self) -> list[Utterance]:
        spans = zip(self.numbers["frame_starts"].tolist(), self.numbers["frames"].tolist(), strict=True)
        rows = zip(
            self.text["ids"], self.text["speakers"], spans, self.mean_power, self.transcripts, strict=True
        )
        return [
            Utterance(
                id, speaker, frames, mean_power, partial(self.log_power.read_rows, first, frames), transcript
            )
            for id, speaker, (first, frames), mean_power, transcript in rows
        ]

    def create_entry(self, row: int, name_column: str) -> Entry:
        bits, first, length, rate = (
            int(self.numbers[name][row]) for name in ("sample_bits", "sample_starts", "samples", "rates")
        )
        id, name, speaker, fingerprint = (
            self.text[name][row] for name in ("ids", name_column, "speakers", "stamps")
        )
        open_recording = partial(StoredRecording, self.audio[bits], first, length, rate)
        return Entry(
            id,
            name,
            speaker,
            self.path,
            open_recording,
            lambda: length / rate,
            lambda: fingerprint,
            self.transcripts[row],
        )


@dataclass(frozen=True)
class Features:
    """One or more feature files. Utterances are sorted by id, however they were divided between files."""

    analysis: FeatureConfig
    _indexes: list[FeatureIndex]

    def list_utterances(self) -> list[Utterance]:
        """For training."""
        utterances = (utterance for index in self._indexes for utterance in index.list_utterances())
        return sorted(utterances, key=lambda utterance: utterance.id)

    def list_entries(self) -> list[Entry]:
        """For separating. Where two speakers' files share a name, results take the utterances' ids."""
        names = [name for index in self._indexes for name in index.text["names"]]
        column = "names" if len(set(names)) == len(names) else "ids"
        entries = (
            index.create_entry(row, column)
            for index in self._indexes
            for row in range(len(index.transcripts))
        )
        return sorted(entries, key=lambda entry: entry.id)


def read_features(paths: Sequence[Path], analysis: FeatureConfig | None = None) -> Features:
    """Files or `-`, with all their shards, no utterance twice, and one analysis (`analysis`, if given)."""
    indexes = []
    for path in paths:
        if path.is_dir():
            raise SepcliError(f"{path}: is a directory, not a feature file; make one with sepcli featurize")
        indexes.append(FeatureIndex(path, analysis))
        analysis = indexes[0].analysis
    check_complete((atomic.get_display_name(index.path), index.shard) for index in indexes)
    check_unique((id, index.path) for index in indexes for id in index.text["ids"])
    if not any(index.text["ids"] for index in indexes):
        raise SepcliError(
            f"{atomic.get_display_name(paths[0])}: holds no utterances; run sepcli featurize again"
        )
    return Features(indexes[0].analysis, indexes)
