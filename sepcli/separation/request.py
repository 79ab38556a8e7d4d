"""What the user says about one recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Integral

from sepcli.errors import SepcliError
from sepcli.models.labels import Span

MAX_SPEAKERS = 32
DEFAULT_MAX_SPEAKERS = 8


@dataclass(frozen=True)
class Request:
    speakers: tuple[str, ...] = ()
    """Names for the first tracks. Two or more are everyone who may speak, unless a count says otherwise."""
    turns: tuple[Span, ...] | None = None
    keep_turns: bool = False
    min_speakers: int | None = None
    max_speakers: int | None = None

    @classmethod
    def from_arguments(
        cls,
        speakers: str | Sequence[str] | None = None,
        *,
        turns: Sequence[Span] | None = None,
        keep_turns: bool = False,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
    ) -> Request:
        """Validate the arguments that `Separator.stream` documents."""
        names = (speakers,) if isinstance(speakers, str) else tuple(speakers or ())
        if len(names) > MAX_SPEAKERS or not all(isinstance(name, str) and name for name in names):
            raise SepcliError(f"speakers={speakers!r} must be at most {MAX_SPEAKERS} names")
        counts = {"num_speakers": num_speakers, "min_speakers": min_speakers, "max_speakers": max_speakers}
        for name, count in counts.items():
            if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_SPEAKERS):
                raise SepcliError(f"{name}={count!r} must be an integer from 1 to {MAX_SPEAKERS}")
        if num_speakers and (min_speakers or max_speakers):
            raise SepcliError(f"num_speakers={num_speakers} excludes min_speakers and max_speakers")
        if min_speakers and max_speakers and min_speakers > max_speakers:
            raise SepcliError(f"min_speakers={min_speakers} exceeds max_speakers={max_speakers}")
        if keep_turns and turns is None:
            raise SepcliError("keep_turns=True needs turns")
        for turn in turns or ():
            if not (isinstance(turn, Span) and isfinite(turn.start) and isfinite(turn.end)):
                raise SepcliError(f"turns holds {turn!r}; each turn must be a Span with finite times")
        if (count := len({turn.label for turn in turns or ()})) > MAX_SPEAKERS:
            raise SepcliError(f"the turns have {count} speakers, and the limit is {MAX_SPEAKERS}")
        spans = None if turns is None else tuple(turns)
        return cls(names, spans, keep_turns, num_speakers or min_speakers, num_speakers or max_speakers)

    @property
    def count_range(self) -> tuple[int, int]:
        """The least and the most speakers to find."""
        min_count = self.min_speakers or 1
        default_max = len(self.speakers) if len(self.speakers) > 1 else DEFAULT_MAX_SPEAKERS
        return min_count, self.max_speakers or max(min_count, default_max)

    def allows_count(self, speaker_count: int) -> bool:
        return self.count_range[0] <= speaker_count <= self.count_range[1]
