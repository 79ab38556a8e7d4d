"""Statistics files: one shard's part of an EM step, for every model that a command trains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.runtime import atomic
from sepcli.runtime.shards import Shard, check_complete
from sepcli.storage import hdf5
from sepcli.storage.models import read_sparse, write_sparse
from sepcli.training.statistics import Statistics

_DENSE_ARRAYS = ("counts", "sums", "squares", "totals")


def write_statistics(
    path: Path | None,
    analysis: FeatureConfig,
    shard: Shard | None,
    step: str,
    parts: Iterable[tuple[str, Statistics]],
) -> None:
    """Store each model's statistics under its key. `step` identifies the data, settings and current models."""
    with hdf5.create(path, "statistics", analysis, shard) as file:
        file.attrs.update(step_of=step, stamp=f"{step} {shard}")
        keys: list[str] = []
        for key, statistics in parts:
            group = file.create_group(f"statistics/{len(keys)}")
            for name in _DENSE_ARRAYS:
                group[name] = getattr(statistics, name)
            write_sparse(group, "transitions", statistics.transitions)
            keys.append(key)
        file["keys"] = hdf5.encode_strings(keys)


def read_statistics(file: h5py.File, index: int, shape: hdf5.Shape | None = None) -> Statistics:
    """The validated statistics of the file's key `index`. `shape` is the expected [S, K, D]."""
    group, band_count = file[f"statistics/{index}"], hdf5.read_analysis(file).bands
    sums = hdf5.read_array(group, "sums", shape or (None, None, band_count), np.float64)
    return Statistics(
        hdf5.read_array(group, "counts", sums.shape[:2], np.float64, minimum=0),
        sums,
        hdf5.read_array(group, "squares", sums.shape, np.float64, minimum=0),
        read_sparse(group, "transitions", len(sums), np.float64),
        hdf5.read_array(group, "totals", (2,), np.float64),
    )


class StatisticsFiles:
    """All the shards of one step. A model's statistics are read and summed on demand."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._first_name = atomic.get_display_name(paths[0])
        self._locations: dict[str, list[tuple[int, Path, int]]] = defaultdict(list)
        shards, steps = [], set()
        for path in paths:
            if path.is_dir():
                raise SepcliError(f"{path}: is a directory; give the statistics files in it")
            with hdf5.read(path, "statistics") as file:
                self.analysis, self.step = hdf5.read_analysis(file), str(file.attrs["step_of"])
                shard = hdf5.read_shard(file) or Shard(1, 1)
                for index, key in enumerate(hdf5.read_strings(file["keys"])):
                    self._locations[key].append((shard.index, path, index))
            shards.append((path, shard))
            steps.add((self.step, shard.count))
            if len(steps) > 1:
                raise SepcliError(
                    f"{path}: is from another step or run than {paths[0]}; give one step's shards"
                )
        check_complete(shards)
        self.keys = list(self._locations)

    def read_sum(self, key: str, shape: hdf5.Shape | None = None) -> Statistics:
        """The sum over shards, added in shard order so that the rounding is repeatable."""
        total = None
        for _, path, index in sorted(self._locations[key]):
            with hdf5.read(path) as file:
                part = read_statistics(file, index, total.sums.shape if total else shape)
            if total is None:
                total = part
            else:
                total += part
        if total is None:
            raise SepcliError(f"{self._first_name}: has no statistics for {key}; accumulate them again")
        return total
