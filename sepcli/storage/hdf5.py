"""What all our HDF5 files share: the root's attributes, refusals, pipes and atomic writes."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

from sepcli import __version__
from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.files.stored import Stored
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic
from sepcli.runtime.command_line import get_command_line
from sepcli.runtime.shards import Shard

type Shape = tuple[int | None, ...]
"""The expected size of each axis; None is any size."""
FORMAT_VERSION = 1
MAX_LOG_POWER = 200.0
"""Exceeds the magnitude of the logarithm of any float32."""
_MAX_COMPRESSION_RATIO = 1000
KINDS = {
    "features": ("a feature file", "sepcli featurize"),
    "statistics": ("a statistics file", "sepcli train-si or train-sd with --accumulate"),
    "model": ("a speaker-independent model", "sepcli train-si"),
    "speakers": ("a speaker set", "sepcli train-sd"),
    "eigenvoices": ("an eigenvoice file", "sepcli eigenvoice"),
    "result": ("a result", "sepcli separate"),
    "frames": ("one recording's posteriors", "sepcli algonquin"),
    "network": ("a network file", "python -m recipes.train"),
    "refiner": ("a refiner of release 0.1.0", "that release"),
    "detector": ("a detector of release 0.1.0", "that release"),
}
"""Each kind's name in messages, and the command that makes it."""
WRITER_SHARD = "written_by_shard"
_TRAILER = b"sepcli\x00\n"
"""Follows the last byte that HDF5 uses. The HDF5 library truncates it when it closes the file after writing."""


class _Sink(io.FileIO):
    """Keeps a failed write from the HDF5 library, which can crash when it closes a file after one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and not self.failure:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
        return size or 0


class NewFile(h5py.File):
    """A file that is being written."""

    def __init__(self, sink: _Sink) -> None:
        super().__init__(sink, "w")
        self.descriptor = sink.fileno()
        """For filling an allocated dataset without h5py's lock."""


@contextmanager
def create(
    path: Path | None, kind: str, analysis: FeatureConfig, shard: Shard | None = None
) -> Iterator[NewFile]:
    """A new file that replaces `path`, or goes to standard output, if the block succeeds."""
    with atomic.write_file(path) as staged, _Sink(staged, "r+") as sink:
        try:
            with NewFile(sink) as file:
                file.attrs.update(kind=kind, format_version=FORMAT_VERSION, **asdict(analysis))
                file.attrs.update(sepcli_version=__version__, command=get_command_line(), has_trailer=1)
                if shard is not None:
                    file.attrs.update(shard=[shard.index, shard.count], shard_of=shard.whole)
                yield file
            sink.seek(0, io.SEEK_END)
            sink.write(_TRAILER)
        finally:
            if sink.failure:
                raise sink.failure


def is_modified(file: h5py.File) -> bool:
    """Whether another program has opened the file for writing. Unknown, so False, for release 0.1.0's files."""
    with Path(file.filename).open("rb") as raw:
        raw.seek(-len(_TRAILER), io.SEEK_END)
        return "has_trailer" in file.attrs and raw.read() != _TRAILER


@contextmanager
def read(path: Path, *kinds: str, analysis: FeatureConfig | None = None) -> Iterator[h5py.File]:
    """Open, without locking, a file of one of `kinds` (by default, of any) that has the given `analysis`.

    Missing or unreadable parts that the block meets are reported as damage to the file.
    """
    name, source = atomic.get_public_name(atomic.get_display_name(path)), atomic.get_seekable_path(path)
    expected = " or ".join(KINDS[kind][0] for kind in kinds) or "a sepcli file"
    remedy = f"make one with {' or '.join(KINDS[kind][1] for kind in kinds) or 'any sepcli stage'}"
    with source.open("rb") as raw:
        start = raw.read(len(atomic.HDF5_SIGNATURE))
    if not start:
        cause = "did the command before it fail?" if source != path else remedy
        raise SepcliError(f"{name}: is empty, not {expected}; {cause}")
    if not atomic.HDF5_SIGNATURE.startswith(start):
        raise SepcliError(f"{name}: is not HDF5, so not {expected}; {remedy}")
    try:
        file = h5py.File(source, "r", locking=False)
    except OSError as error:
        raise SepcliError(f"{name}: is truncated or damaged; copy it again, or {remedy}") from error
    with file:
        try:
            kind = str(file.attrs.get("kind"))
            if (version := file.attrs.get("format_version", 0)) > FORMAT_VERSION:
                raise SepcliError(f"{name}: has the newer format version {version}; upgrade sepcli")
            if kind not in (kinds or KINDS):
                actual = KINDS[kind][0] if kind in KINDS else "another program's HDF5"
                raise SepcliError(f"{name}: is {actual}, not {expected}; {remedy}")
            if analysis is not None:
                _check_analysis(name, read_analysis(file), analysis)
            yield file
        except (
            LookupError,
            ValueError,
            TypeError,
            AttributeError,
            OverflowError,
            RuntimeError,
            OSError,
        ) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise SepcliError(f"{name}: is damaged ({error}); copy it again, or {remedy}") from error


def read_analysis(file: h5py.File) -> FeatureConfig:
    """The settings in the root's attributes."""
    try:
        return FeatureConfig(
            **{name: type(value)(file.attrs[name]) for name, value in asdict(FeatureConfig()).items()}
        )
    except SepcliError as error:
        raise ValueError(error) from None


def read_shard(file: h5py.File) -> Shard | None:
    """Which part of a divided run the file holds, if it is not the whole."""
    if "shard" not in file.attrs:
        return None
    index, count = map(int, file.attrs["shard"])
    if not 1 <= index <= count <= Shard.MAX_COUNT:
        raise ValueError(f"its shard is {index}/{count}")
    return Shard(index, count, str(file.attrs["shard_of"]))


def read_writer_shard(file: h5py.File) -> Shard | None:
    """The shard that wrote the file. Models from `--save-models` have one, but are complete by themselves."""
    if WRITER_SHARD not in file.attrs:
        return read_shard(file)
    index, count = map(int, file.attrs[WRITER_SHARD])
    return Shard(index, count)


def _check_analysis(name: object, actual: FeatureConfig, expected: FeatureConfig) -> None:
    """Refuse the file `name` if its settings are not those of the model or files that it is used with."""
    has, needs = asdict(actual), asdict(expected)
    if differences := [f"{key} {has[key]}, not {needs[key]}" for key in has if has[key] != needs[key]]:
        raise SepcliError(
            f"{name}: has other analysis settings ({'; '.join(differences)}); "
            "make matching features with sepcli featurize --like MODEL"
        )


def encode_strings(values: Iterable[str]) -> Array:
    """`values` as an array that HDF5 stores as UTF-8 strings."""
    return np.array([value.encode(errors="surrogateescape") for value in values], h5py.string_dtype())


def read_strings(dataset: h5py.Dataset, count: int | None = None) -> list[str]:
    """The strings of a one-dimensional dataset, which must have `count` of them if that is given."""
    _check_dataset(dataset, (count,), "OS")
    return dataset.asstr(errors="surrogateescape")[:].tolist()


def _check_dataset(dataset: object, shape: Shape, type_kinds: str) -> None:
    if not isinstance(dataset, h5py.Dataset):
        raise ValueError(f"{getattr(dataset, 'name', dataset)} is not a dataset")
    actual = dataset.shape or ()
    if len(actual) != len(shape) or any(size not in (None, n) for size, n in zip(shape, actual, strict=True)):
        expected = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{dataset.name} has the shape {list(actual)}, not [{expected}]")
    if dataset.dtype.kind not in type_kinds:
        raise ValueError(f"{dataset.name} has the type {dataset.dtype}")
    if dataset.external or dataset.is_virtual:
        raise ValueError(f"{dataset.name} is stored in another file")
    # A dataset that was never written takes no space in the file, whatever its shape.
    if dataset.nbytes > _MAX_COMPRESSION_RATIO * dataset.file.id.get_filesize():
        raise ValueError(f"{dataset.name} is larger than the file")


def get_dataset(group: h5py.Group, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> h5py.Dataset:
    """The dataset `name`, if it has `shape` and can be read as `dtype`. Otherwise raises `ValueError`."""
    _check_dataset(dataset := group[name], shape, "f" if np.dtype(dtype).kind == "f" else "iu")
    return dataset


def read_array(
    group: h5py.Group,
    name: str,
    shape: Shape,
    dtype: DTypeLike = np.float32,
    *,
    minimum: float = -np.inf,
    maximum: float = np.inf,
    selection: Any = (),
) -> Array:
    """The values of `get_dataset` as `dtype`, if they are finite and within the bounds."""
    dataset = get_dataset(group, name, shape, dtype)
    with np.errstate(over="ignore"):
        values = dataset[selection].astype(dtype, copy=False)
    if not np.isfinite(values).all():
        raise ValueError(f"{dataset.name} holds NaN or infinite values")
    if values.size and not (values.min() >= minimum and values.max() <= maximum):
        raise ValueError(f"{dataset.name} holds values outside {minimum:g} to {maximum:g}")
    return values


def locate_dataset(dataset: h5py.Dataset, dtype: np.dtype, width: int, row_count: int, path: Path) -> Stored:
    """The location of `dataset` in the input `path`. It must hold at least `row_count` rows of `width`."""
    offset = dataset.id.get_offset() if dataset.size else 0
    if offset is None or dataset.dtype != dtype or dataset.size < width * int(row_count):
        raise ValueError(f"{dataset.name} was truncated, compressed or converted")
    return Stored(Path(dataset.file.filename), offset, dtype, width, atomic.get_display_name(path))


def is_current(path: Path | None, fingerprint: str) -> bool:
    """Whether an earlier output has this `fingerprint`. If so it is touched, so that Make agrees."""
    if path is None or atomic.is_stream(path):
        return False
    with suppress(SepcliError, OSError), read(path) as file:
        if file.attrs.get("stamp") == fingerprint:
            path.touch()
            return True
    return False
