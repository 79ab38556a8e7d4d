"""The tables of a Kaldi data directory."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats.text import read_lines

RESULT_TABLES = ("wav.scp", "utt2spk", "spk2utt", "text")
"""The tables for tracks without `duration_s` and `segments`."""
_ANONYMOUS_SPEAKER = re.compile(r"voice\d+|other|SPEAKER_\d\d")
"""Labels that sepcli and pyannote number anew in each recording."""


@dataclass(frozen=True)
class KaldiTrack:
    """One speaker's audio file from one recording."""

    recording_id: str
    number: int
    """Counts from 1 within the recording."""
    speaker: str
    path: Path
    text: str | None = None
    duration_s: float | None = None
    segments: Sequence[tuple[float, float]] | None = None
    """(start, end) of each utterance in seconds. With None, the whole file is one utterance."""


def read_table(path: Path) -> dict[str, str]:
    """Each line's first field and the rest of it. A missing table is empty."""
    table: dict[str, str] = {}
    for line_number, line in enumerate(read_lines(path) if path.exists() else [], 1):
        if fields := line.strip().split(maxsplit=1):
            if fields[0] in table:
                raise SepcliError(f"{path}, line {line_number}: {fields[0]} is listed twice; remove one")
            table[fields[0]] = "".join(fields[1:])
    return table


def _assign_speaker_ids(tracks: Sequence[KaldiTrack]) -> list[str]:
    """An id for each track that differs wherever the speakers may differ.

    Kaldi needs utterances to sort as their speakers do, so ids hold no character up to the separator `-`.
    """
    has_several_recordings = len({track.recording_id for track in tracks}) > 1
    speaker_ids: dict[Hashable, str] = {}
    used_ids: set[str] = set()
    track_ids = []
    for track in tracks:
        is_anonymous = _ANONYMOUS_SPEAKER.fullmatch(track.speaker)
        key = (track.recording_id, track.number) if is_anonymous else track.speaker
        if key not in speaker_ids:
            name = f"{track.recording_id}_" * bool(is_anonymous and has_several_recordings) + track.speaker
            name = re.sub(r"[\x00-\x2c\s/]", "_", name).replace("-", ".")
            candidates = chain([name], (f"{name}_{number}" for number in count(2)))
            speaker_ids[key] = next(candidate for candidate in candidates if candidate not in used_ids)
            used_ids.add(speaker_ids[key])
        track_ids.append(speaker_ids[key])
    return track_ids


def format_tables(tracks: Sequence[KaldiTrack]) -> dict[str, str]:
    """The text of each table that has any lines, by file name."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    utterance_ids = defaultdict(list)
    for track, speaker_id in zip(tracks, _assign_speaker_ids(tracks), strict=True):
        escaped_id = re.sub(r"[\s%/]", lambda match: f"%{ord(match[0]):02X}", track.recording_id)
        track_id = f"{speaker_id}-{escaped_id}-s{track.number}"
        tables["wav.scp"][track_id] = str(track.path)
        if track.duration_s is not None:
            tables["reco2dur"][track_id] = repr(track.duration_s)
        segments = {
            f"{track_id}-{round(start * 1000):09d}": f"{track_id} {start:.3f} {end:.3f}"
            for start, end in track.segments or ()
        }
        tables["segments"] |= segments
        for utterance_id in [track_id] if track.segments is None else segments:
            tables["utt2spk"][utterance_id] = speaker_id
            utterance_ids[speaker_id].append(utterance_id)
            if track.text is not None:
                tables["text"][utterance_id] = track.text
    tables["spk2utt"] = {speaker_id: " ".join(sorted(ids)) for speaker_id, ids in utterance_ids.items()}
    return {
        name: "".join(f"{key} {table[key]}\n" for key in sorted(table))
        for name, table in tables.items()
        if table
    }
