"""Audio files as mono recordings, and tracks as WAV files."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import MAX_AMPLITUDE, Excerpt, Recording
from sepcli.files import decoding
from sepcli.files.decoding import Channels, RawFormat
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic

ENCODINGS = {"float": 4, "pcm16": 2, "pcm24": 3, "pcm32": 4}
"""Bytes per sample."""
BLOCK_SIZE = 1 << 19
"""Samples per block in a pass over a whole recording."""
_MIN_LIVE_POWER_RATIO = 1e-4
"""A channel with less than this fraction of the loudest one's power is dropped."""
_INVERTED_CORRELATION = -0.3
"""A channel whose correlation with the loudest one is below this has inverted polarity."""
_MAX_RIFF_SIZE = 0xFFFF_FFFF


@dataclass(frozen=True)
class AudioOptions:
    """How to read audio files."""

    channel: int | None = None
    """Counts from 1. By default the live channels are averaged."""
    raw: RawFormat | None = None


@dataclass(frozen=True, eq=False)
class _Downmix:
    channels: Channels
    weights: Array
    name: str

    @property
    def rate(self) -> int:
        return self.channels.rate

    @property
    def length(self) -> int:
        return self.channels.length

    def read(self, start: int, stop: int) -> Array:
        samples = self.channels.read(start, stop)
        indices = np.flatnonzero(self.weights)
        if len(indices) == 1 and self.weights[indices[0]] == 1:
            return _check_finite(np.ascontiguousarray(samples[:, indices[0]]), self.name)
        return _check_finite(samples, self.name) @ self.weights

    def split_channels(self) -> tuple[Recording, ...]:
        rows = np.diag(np.sign(self.weights))[self.weights != 0]
        return tuple(_Downmix(self.channels, row, self.name) for row in rows) if len(rows) > 1 else ()


def _check_finite(samples: Array, name: str) -> Array:
    if samples.size and not (samples.min() >= -MAX_AMPLITUDE and samples.max() <= MAX_AMPLITUDE):
        raise SepcliError(f"{name}: holds NaN, infinite or huge samples; export it again from its source")
    return samples


def iterate_block_ranges(length: int, size: int = BLOCK_SIZE) -> Iterator[tuple[int, int]]:
    """(start, stop) of each block of `size` in `length`."""
    return ((start, min(start + size, length)) for start in range(0, length, size))


def _compute_downmix_weights(channels: Channels, name: str) -> Array:
    """[channels] Weights that average the live channels and correct inverted polarity."""
    covariance = np.zeros((channels.channel_count, channels.channel_count))
    for start, stop in iterate_block_ranges(channels.length, BLOCK_SIZE // channels.channel_count):
        samples = _check_finite(channels.read(start, stop), name).T.astype(np.float64, order="C")
        samples -= samples.mean(axis=1, keepdims=True)
        covariance += samples @ samples.T
    power = np.diag(covariance)
    loudest = power.argmax()
    is_live = power >= _MIN_LIVE_POWER_RATIO * power[loudest]
    signs = np.where(covariance[loudest] < _INVERTED_CORRELATION * np.sqrt(power * power[loudest]), -1, 1)
    return (is_live * signs * signs[is_live.argmax()] / is_live.sum()).astype(np.float32)


def open_audio(
    path: str | PathLike[str], options: AudioOptions | None = None, name: str | None = None
) -> Recording:
    """Open a local audio or video file, or `-`, which messages call `name`. Memory use is bounded."""
    path = Path(path)
    options, name = options or AudioOptions(), name or atomic.get_display_name(path)
    channels = decoding.open_channels(atomic.get_seekable_path(path), name, options.raw)
    channel_count = channels.channel_count
    if not channels.length:
        raise SepcliError(f"{name}: holds no samples")
    if options.channel is None and channel_count > 1:
        return _Downmix(channels, _compute_downmix_weights(channels, name), name)
    channel = 1 if options.channel is None else options.channel
    if not 1 <= channel <= channel_count:
        raise SepcliError(f"{name}: has no channel {channel}; it has {channel_count}, counted from 1")
    return _Downmix(channels, np.eye(channel_count, dtype=np.float32)[channel - 1], name)


def read_audio(path: Path, options: AudioOptions | None = None) -> tuple[Array, int]:
    """All the float32 mono samples of a file, which may be read-only, and their rate."""
    recording = open_audio(path, options)
    return recording.read(0, recording.length), recording.rate


def select_excerpt(recording: Recording, start: float, end: float | None, name: str) -> Recording:
    """From `start` to `end` seconds, or to the recording's end if that comes first."""
    duration = recording.length / recording.rate
    first, last = (
        round(min(time, duration) * recording.rate) for time in (start, duration if end is None else end)
    )
    if last <= first:
        raise SepcliError(
            f"{name}: lasts {duration:.2f} s, so has no samples in the excerpt from {start:g} s"
        )
    return recording if last - first == recording.length else Excerpt(recording, first, last - first)


def _build_wav_header(rate: int, length: int, encoding: str) -> bytes:
    """libsndfile's would hold the time of writing, and it could not say that the disk is full."""
    width, is_float = ENCODINGS[encoding], encoding == "float"
    size = length * width
    layout = struct.pack("<HHIIHH", 3 if is_float else 1, 1, rate, rate * width, width, 8 * width)
    if is_float:
        chunks = struct.pack("<4sI16sH4sII", b"fmt ", 18, layout, 0, b"fact", 4, min(length, _MAX_RIFF_SIZE))
    else:
        chunks = struct.pack("<4sI16s", b"fmt ", 16, layout)
    total = 12 + len(chunks) + size + size % 2
    if total < _MAX_RIFF_SIZE:
        return struct.pack("<4sI4s", b"RIFF", total, b"WAVE") + chunks + struct.pack("<4sI", b"data", size)
    sizes = struct.pack(
        "<4sI4s4sIQQQI", b"RF64", _MAX_RIFF_SIZE, b"WAVE", b"ds64", 28, total + 36, size, length, 0
    )
    return sizes + chunks + struct.pack("<4sI", b"data", _MAX_RIFF_SIZE)


def _encode_samples(samples: Array, encoding: str) -> Array:
    if encoding == "float":
        return np.ascontiguousarray(samples, "<f4")
    width = ENCODINGS[encoding]
    scale = 2.0 ** (8 * width - 1)
    integers = np.rint(np.multiply(samples, scale, dtype=np.float64)).clip(-scale, scale - 1).astype("<i4")
    return np.ascontiguousarray(integers.view(np.uint8).reshape(-1, 4)[:, :width])


@contextmanager
def open_wav_writer(
    path: Path | None, rate: int, length: int, encoding: str = "float"
) -> Iterator[Callable[[Array], object]]:
    """Gives `write(samples)`, for `length` mono samples in all. The file appears only when whole."""
    with atomic.write_file(path) as partial, partial.open("r+b") as file:
        start, size = file.write(_build_wav_header(rate, length, encoding)), length * ENCODINGS[encoding]
        yield lambda samples: file.write(_encode_samples(samples, encoding).data)
        if file.tell() - start != size:
            raise ValueError(f"{path}: got {file.tell() - start} bytes of samples, not {size}")
        file.write(bytes(size % 2))


def write_wav(path: Path | None, samples: Array, rate: int, encoding: str = "float") -> None:
    """Write mono `samples`, atomically."""
    with open_wav_writer(path, rate, len(samples), encoding) as write:
        write(samples)
