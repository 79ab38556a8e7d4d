"""Cut labelled conversations into single-speaker utterances, for enrolment."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

from sepcli.corpus.entry import Entry
from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files.audio import select_excerpt
from sepcli.formats.turns import read_turns, select_turns
from sepcli.metrics.segments import find_overlaps
from sepcli.models.labels import Span, merge_turns
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.reporting import format_names, log

COLLAR_S = 0.1
"""The margin around another speaker's turn, since turn boundaries are inexact."""
MIN_REGION_S = 0.5
_OPEN_RECORDING_COUNT = 4


def find_single_speaker_regions(turns: Sequence[Span]) -> list[Span]:
    """The parts of `turns`, of at least `MIN_REGION_S`, that are `COLLAR_S` away from any other speaker."""
    overlaps = find_overlaps([Span(turn.start - COLLAR_S, turn.end + COLLAR_S, turn.label) for turn in turns])
    regions, first_index = [], 0
    for turn in merge_turns(turns):
        while first_index < len(overlaps) and overlaps[first_index][1] <= turn.start:
            first_index += 1
        start, index = turn.start, first_index
        while index < len(overlaps) and overlaps[index][0] < turn.end:
            regions.append(Span(start, overlaps[index][0], turn.label))
            start, index = overlaps[index][1], index + 1
        regions.append(Span(start, turn.end, turn.label))
    return [region for region in regions if region.end - region.start >= MIN_REGION_S]


def split_conversations(entries: Sequence[Entry], turns_path: Path) -> list[Entry]:
    """An entry for each single-speaker region of `entries`."""
    all_turns = read_turns(turns_path)
    open_cached, lock = lru_cache(_OPEN_RECORDING_COUNT)(lambda entry: entry.open()), Lock()

    def open_region(entry: Entry, region: Span) -> Recording:
        with lock:  # so that threads decode a compressed file once
            recording = open_cached(entry)
        return select_excerpt(recording, region.start, region.end, str(entry.path))

    utterances: list[Entry] = []
    speakers: set[str] = set()
    for entry in entries:
        turns = select_turns(all_turns, turns_path, entry.name, len(entries))
        speakers.update(turn.label for turn in turns)
        utterances += _create_entries(entry, find_single_speaker_regions(turns), open_region)
    if not utterances:
        raise SepcliError(f"{turns_path}: nobody speaks alone for {MIN_REGION_S} s; label longer turns")
    if missing := sorted(speakers - {utterance.speaker for utterance in utterances}):
        log.warning(f"left out, since they never speak alone for {MIN_REGION_S} s: {format_names(missing)}")
    return utterances


def _create_entries(
    entry: Entry, regions: Sequence[Span], open_region: Callable[[Entry, Span], Recording]
) -> Iterator[Entry]:
    fingerprint = entry.compute_fingerprint()
    for region in regions:
        id = f"{region.label}/{entry.name}/{round(region.start * 1000):09d}"
        yield Entry(
            id,
            id,
            region.label,
            entry.path,
            partial(open_region, entry, region),
            partial(float, region.end - region.start),
            partial(compute_fingerprint, fingerprint, region),
            container=entry.path,
        )
