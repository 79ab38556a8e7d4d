"""What is known about a recording: who speaks when, and what they say."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A segment in seconds, labelled with a speaker (a turn), a word or a phone."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Transcript:
    """Any of: the words, their times, and the phones' times. Labels are lower-case."""

    words: tuple[str, ...] = ()
    """Without silences."""
    word_spans: tuple[Span, ...] = ()
    """Silence is labelled `source.SILENCE`, here and in `phone_spans`."""
    phone_spans: tuple[Span, ...] = ()


def merge_turns(turns: Iterable[Span]) -> list[Span]:
    """The non-empty `turns` in order of time, with each speaker's overlapping or touching turns joined."""
    merged: list[Span] = []
    for turn in sorted(turns, key=lambda turn: (turn.label, turn.start)):
        if merged and merged[-1].label == turn.label and turn.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, turn.end), turn.label)
        elif turn.end > turn.start:
            merged.append(turn)
    return sorted(merged, key=lambda turn: (turn.start, turn.end))
