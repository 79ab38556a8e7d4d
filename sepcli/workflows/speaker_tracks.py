"""A result as one named track per speaker, with that speaker's turns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files.audio import iterate_block_ranges
from sepcli.metrics.segments import SummedRecording
from sepcli.models.labels import Span, merge_turns
from sepcli.storage.results import Result


@dataclass(frozen=True)
class SpeakerTracks:
    """The speakers of one result, after renaming. The audio is opened on demand."""

    result: Result
    track_indices: dict[str, list[int]]
    """Each speaker's tracks in the result. Renaming two speakers to one name gives several."""
    turns: list[Span]
    """In order of time, from the start of the tracks. One speaker's turns do not overlap."""
    duration_s: float

    @property
    def offset_s(self) -> float:
        """Where the tracks start in the original recording."""
        return float(self.result.report.get("start", 0))

    def open_track(self, speaker: str) -> Recording:
        tracks = self.result.tracks()
        parts = [tracks[index] for index in self.track_indices[speaker]]
        return parts[0] if len(parts) == 1 else SummedRecording(parts)

    def list_original_turns(self) -> list[Span]:
        """The turns in the original recording's time, which `separate --turns` expects."""
        offset_s = self.offset_s
        return [Span(round(t.start + offset_s, 3), round(t.end + offset_s, 3), t.label) for t in self.turns]


def list_track_names(result: Result) -> list[str]:
    """A distinct name for each track: the report's, numbered where one repeats, or else `s1`, `s2`, ..."""
    speakers = result.report.get("speakers") or [f"s{n}" for n in range(1, len(result.tracks()) + 1)]
    counts = Counter(speakers)
    return [f"{name}{n}" if counts[name] > 1 else str(name) for n, name in enumerate(speakers, 1)]


def rename_tracks(result: Result, new_names: Mapping[str, str]) -> list[str]:
    """Each track's name after renaming. A key of `new_names` is a name, or `s1`, `s2`, ... for a track."""
    names = list_track_names(result)
    by_number = {f"s{n}": new_names.get(f"s{n}") for n in range(1, len(names) + 1) if f"s{n}" not in names}
    return [new_names.get(name) or by_number.get(f"s{n}") or name for n, name in enumerate(names, 1)]


def check_names(requested: Iterable[str], known: Iterable[str], option: str) -> None:
    """Raise if `option` names a speaker who is in no result."""
    known = dict.fromkeys(known)
    for name in requested:
        if name not in known:
            raise SepcliError(
                f"{option}: no speaker is named {name!r}; choose from {', '.join(list(known)[:12])}"
            )


def load_speaker_tracks(result: Result, names: Sequence[str]) -> SpeakerTracks:
    """`names` has one entry per track. Without stored turns, each track that has a signal is one turn."""
    tracks = result.tracks()
    duration_s = max(track.length / track.rate for track in tracks)
    track_indices = defaultdict(list)
    for index, name in enumerate(names):
        track_indices[name].append(index)
    new_names = dict(zip(list_track_names(result), names, strict=True))
    new_names = {
        "_".join(old.split()): new for old, new in new_names.items()
    } | new_names  # as RTTM spells them
    turns = []
    for turn in result.turns():
        if turn.label not in new_names:
            raise SepcliError(
                f"its turns name {turn.label!r}, who has no track; give edited turns to separate --turns first"
            )
        turns.append(Span(round(turn.start, 3), round(turn.end, 3), new_names[turn.label]))
    if not turns:
        turns = [Span(0, duration_s, n) for n, track in zip(names, tracks, strict=True) if _has_signal(track)]
    last_s = (
        int(duration_s * 1000) / 1000
    )  # label formats keep milliseconds, which must not round past the end
    turns = [Span(turn.start, min(turn.end, last_s), turn.label) for turn in turns if turn.start < last_s]
    return SpeakerTracks(result, dict(track_indices), merge_turns(turns), duration_s)


def _has_signal(track: Recording) -> bool:
    return any(track.read(start, stop).any() for start, stop in iterate_block_ranges(track.length))
