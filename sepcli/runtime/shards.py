"""Dividing work between jobs, and checking that every job's output is there."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sepcli.errors import SepcliError
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.reporting import format_names


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`, counting from 1."""

    MAX_COUNT: ClassVar[int] = 100_000
    index: int
    count: int
    whole: str = ""
    """Identifies the work that was divided, so that the shards of two corpora can be told apart."""

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def of(self, ids: Iterable[str]) -> Shard:
        """This shard, marked as a part of the work on all of `ids`."""
        return Shard(self.index, self.count, compute_fingerprint(sorted(ids)))


def assign_shards(durations: Sequence[float], shard_count: int) -> list[int]:
    """Each item's shard index. Longest first, an item goes to the shard with the least duration so far."""
    loads = [(0.0, 0, index) for index in range(1, shard_count + 1)]
    shard_indices = [0] * len(durations)
    for position in sorted(range(len(durations)), key=lambda position: -durations[position]):
        load, item_count, shard_indices[position] = loads[0]
        heapq.heapreplace(loads, (load + durations[position], item_count + 1, shard_indices[position]))
    return shard_indices


def select[Item](items: Sequence[Item], shard: Shard | None, duration: Callable[[Item], float]) -> list[Item]:
    """The items that `assign_shards` gives to `shard`, in their order."""
    if shard is None:
        return list(items)
    shard_indices = assign_shards([duration(item) for item in items], shard.count)
    return [item for item, index in zip(items, shard_indices, strict=True) if index == shard.index]


def rotate_items[Item](items: Sequence[Item], shard: Shard | None) -> list[Item]:
    """All `items`, from a different start for each shard. Shards that hash them at once then share the work."""
    start = len(items) * (shard.index - 1) // shard.count if shard else 0
    return [*items[start:], *items[:start]]


def check_complete(parts: Iterable[tuple[object, Shard | None]]) -> None:
    """Refuse a missing or repeated shard among `parts`, each a file's name and its shard, if it is one."""
    jobs: dict[tuple[str, int], dict[int, object]] = defaultdict(dict)
    for name, shard in parts:
        if shard is not None:
            names = jobs[shard.whole, shard.count]
            if shard.index in names:
                raise SepcliError(
                    f"{name}: shard {shard} is repeated (also {names[shard.index]}); give it once"
                )
            names[shard.index] = name
    for (_, count), names in jobs.items():
        if missing := [index for index in range(1, count + 1) if index not in names]:
            others = [
                other[missing[0]] for (_, n), other in jobs.items() if n == count and missing[0] in other
            ]
            cause = f" ({others[0]} was made from other inputs or options)" if others else ""
            raise SepcliError(
                f"{next(iter(names.values()))}: missing shard "
                f"{format_names([f'{index}/{count}' for index in missing], 5)} of the same run{cause}; "
                f"all {count} are needed, made from the same inputs"
            )
