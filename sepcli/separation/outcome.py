"""What separating one recording gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sepcli.models.labels import Span
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array


class LazyModels(Mapping[str, SourceModel]):
    """Models that are trained when first read, since most callers need only the tracks."""

    def __init__(self, train_models: Callable[[], Mapping[str, SourceModel]]) -> None:
        self._get_models = cache(train_models)

    def __getitem__(self, name: str) -> SourceModel:
        return self._get_models()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._get_models())

    def __len__(self) -> int:
        return len(self._get_models())


@dataclass(frozen=True)
class Block:
    """The next segment of every track. Blocks follow each other with no gap or overlap."""

    tracks: Array
    """[tracks, samples] float32, at the recording's rate and scale."""
    frames: dict[str, Array] = field(default_factory=dict)
    """Values [2, T, D] for the segment's frames; Algonquin gives `posterior_mean` and `posterior_variance`."""


@dataclass(frozen=True)
class Separation:
    """`blocks` does the work as it is read; the other fields are complete once it is exhausted."""

    blocks: Iterator[Block]
    report: dict[str, Any]
    """JSON values: `speakers` (one name a track, there from the start), `gains_db`, and what else applies.

    `warnings` lists sentences for the log. `rounds` has each adaptation round's `weights`, `gains_db` and
    `log_likelihood`. `transcripts` has a string of words for each track.
    """
    turns: list[Span] = field(default_factory=list)
    """Who speaks when, for a conversation."""
    models: Mapping[str, SourceModel] = field(default_factory=dict)
    """The models that were adapted to, or learned from, this recording, by track name."""
    is_diarized: bool = False
    """Whether `turns` lists all the speech, even if it is empty."""
