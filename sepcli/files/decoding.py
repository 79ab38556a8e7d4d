"""Open any audio file as samples with exact, thread-safe random access.

libsndfile reads PCM and FLAC, which it can seek in. PyAV decodes the rest, and is imported only for them.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Protocol

import numpy as np
import soundfile

from sepcli.errors import SepcliError
from sepcli.features.recording import MAX_RATE, MIN_RATE
from sepcli.files.headers import HeaderSize, TruncatedError, check_header_size, is_truncated
from sepcli.files.stored import read_rows
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic

if TYPE_CHECKING:
    from sepcli.files.compressed import Decoder

MAX_CHANNELS = 64
MAX_HOURS = 48
MAX_IN_MEMORY_SAMPLES = 1 << 21
"""A file with at most this many samples, over all channels, is decoded once and cached."""
_RAW_SUFFIX = re.compile(r"\.(raw|pcm|sw|08|16)", re.IGNORECASE)
_CONTAINER_SUFFIX = re.compile(
    r"\.(wave?|flac|mp[234]|og[gav]|opus|sph|nist|wv1|aif[fc]?|au|snd|caf|w64|rf64|voc"
    r"|m4[abv]|aac|wm[av]|amr|3gp|mov|mk[av]|web[ma]|avi)",
    re.IGNORECASE,
)
_MP3_OR_OGG_SIGNATURES = (b"ID3", b"\xff", b"OggS")
_UNKNOWN_LENGTH = 1 << 62
_SEEKABLE_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")


@dataclass(frozen=True)
class RawFormat:
    """Headerless 16-bit mono PCM."""

    rate: int
    byte_order: str = "little"


class Channels(Protocol):
    """`read(start, stop)` returns float32 [samples, channel_count]."""

    rate: int
    length: int
    channel_count: int

    def read(self, start: int, stop: int) -> Array: ...


def is_audio_suffix(suffix: str) -> bool:
    """Whether a file with this extension, such as `.wav`, is expected to hold audio."""
    return bool(_CONTAINER_SUFFIX.fullmatch(suffix) or _RAW_SUFFIX.fullmatch(suffix))


class _SequentialSoundFile(soundfile.SoundFile):
    """Stops soundfile from seeking after every read, which is slow in FLAC."""

    def seekable(self) -> bool:
        return False


def _format_salvage_command(name: str, path: Path) -> str:
    if name != str(path):
        return "ffmpeg -i INPUT -vn OUTPUT.wav"
    # A path that starts with a dash or holds a colon would be an option or a protocol to ffmpeg.
    source = f"./{path}" if re.match(r"-|[^/]*:", name) else name
    target = f"{source.removesuffix(path.name)}{path.stem}-converted.wav"
    return f"ffmpeg -i {shlex.quote(source)} -vn {shlex.quote(target)}"


@contextmanager
def _report_truncation(name: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (TruncatedError, soundfile.LibsndfileError) as error:
        raise SepcliError(
            f"{name}: is truncated or damaged; copy it again, or keep what is readable with: "
            + _format_salvage_command(name, path)
        ) from error


def _inspect_header(path: Path, name: str) -> tuple[bytes, HeaderSize]:
    """The file's first bytes, and how the size in its header relates to it."""
    try:
        with path.open("rb") as file:
            if not (signature := file.read(4)):
                raise SepcliError(f"{name}: is empty")
            return signature, check_header_size(file)
    except OSError as error:
        raise SepcliError(f"{name}: {error.strerror}") from error


def _open_decoder(path: Path, name: str, raw: RawFormat | None) -> _SequentialSoundFile | Decoder:
    """`raw` applies only to a file whose extension and header name no format."""
    signature, header_size = _inspect_header(path, name)
    has_header = _CONTAINER_SUFFIX.fullmatch(path.suffix) or signature in (b"RIFF", b"fLaC", b"NIST", b"OggS")
    if raw and not has_header:
        return _SequentialSoundFile(
            os.fsencode(path), "r", raw.rate, 1, "PCM_16", raw.byte_order.upper(), "RAW"
        )
    if _RAW_SUFFIX.fullmatch(path.suffix) and not has_header:
        raise SepcliError(f"{name}: is headerless; give its --raw-rate and --raw-byte-order")
    if header_size is HeaderSize.TOO_LARGE:
        raise TruncatedError
    if header_size is HeaderSize.CONCATENATED:
        raise SepcliError(
            f"{name}: holds several WAV files end to end; join them with sox or ffmpeg, not cat"
        )
    if header_size is HeaderSize.CONSISTENT and not signature.startswith(_MP3_OR_OGG_SIGNATURES):
        try:
            sound = _SequentialSoundFile(os.fsencode(path))
        except soundfile.LibsndfileError, TypeError:  # soundfile takes any `.raw` file for headerless
            pass
        else:
            if not sound.subtype.startswith("MPEG"):
                return sound
            sound.close()
    from sepcli.files.compressed import Decoder

    return Decoder(path, name, ignore_wav_size=header_size is HeaderSize.TOO_SMALL)


def _check_limits(name: str, rate: int, channel_count: int, length: int = 0) -> None:
    if not (MIN_RATE <= rate <= MAX_RATE and 1 <= channel_count <= MAX_CHANNELS):
        raise SepcliError(
            f"{name}: has {channel_count} channels at {rate} Hz; "
            f"the limits are {MAX_CHANNELS} channels and {MIN_RATE} to {MAX_RATE} Hz"
        )
    if length > MAX_HOURS * 3600 * rate:
        raise SepcliError(f"{name}: is longer than the limit of {MAX_HOURS} hours; cut it into parts")


def _is_sound_file_truncated(sound: _SequentialSoundFile, path: Path) -> bool:
    """For SPHERE, AIFF and AU. libsndfile mentions the missing samples only in its log."""
    if sound.format == "NIST":
        with path.open("rb") as file:
            sample_count = re.search(rb"sample_count -i (\d+)", file.read(1024))  # per channel
        return bool(sample_count and int(sample_count[1]) > sound.frames)
    sizes = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    return bool(sizes and is_truncated(int(sizes[1]), int(sizes[2])))


def read_duration(path: Path, name: str, raw: RawFormat | None) -> float:
    """Seconds according to the header, or an estimate from the file's size where the header has none."""
    with _report_truncation(name, path), closing(_open_decoder(path, name, raw)) as decoder:
        if not isinstance(decoder, _SequentialSoundFile):
            return decoder.estimate_duration()
        _check_limits(name, decoder.samplerate, decoder.channels)
        length = decoder.frames if decoder.frames < _UNKNOWN_LENGTH else path.stat().st_size
        return length / decoder.samplerate


class _SeekableChannels:
    """A long file whose format can seek to a sample."""

    def __init__(self, sound: _SequentialSoundFile, name: str, path: Path) -> None:
        self.rate, self.length, self.channel_count = sound.samplerate, sound.frames, sound.channels
        self._sound, self._name, self._path = sound, name, path
        self._lock = Lock()

    def read(self, start: int, stop: int) -> Array:
        if stop <= start:
            return np.zeros((0, self.channel_count), np.float32)
        with self._lock, _report_truncation(self._name, self._path):
            self._sound.seek(start)
            samples = self._sound.read(stop - start, "float32", always_2d=True)
            if len(samples) < stop - start:
                raise TruncatedError
        return samples


class _DecodedChannels:
    """A file decoded from start to end: into memory if it is short, else into an unlinked temporary file."""

    def __init__(self, blocks: Iterator[Array], rate: int, channel_count: int, name: str) -> None:
        self.rate, self.length, self.channel_count = rate, 0, channel_count
        self._spool = None
        _check_limits(name, rate, channel_count)
        buffered: list[Array] = []
        with atomic.attach_filename_to_errors(tempfile.gettempdir()):
            for block in blocks:
                buffered.append(block)
                self.length += len(block)
                _check_limits(name, rate, channel_count, self.length)
                if self.length * channel_count > MAX_IN_MEMORY_SAMPLES:
                    self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
                    self._spool.writelines(part.data for part in buffered)
                    self._spool.flush()
                    buffered.clear()
        empty = np.zeros((0, channel_count), np.float32)
        self._samples = buffered[0] if len(buffered) == 1 else np.concatenate([empty, *buffered])
        self._samples.flags.writeable = False

    def read(self, start: int, stop: int) -> Array:
        if self._spool is None:
            return self._samples[start:stop]
        return read_rows(self._spool.fileno(), 0, np.dtype(np.float32), self.channel_count, start, stop)

    def __del__(self) -> None:
        if self._spool:
            self._spool.close()


def _read_blocks(sound: _SequentialSoundFile) -> Iterator[Array]:
    block_size = max(1, min(sound.frames, MAX_IN_MEMORY_SAMPLES // sound.channels))
    while len(block := sound.read(block_size, "float32", always_2d=True)):
        yield block


def _open_sound_file(sound: _SequentialSoundFile, name: str, path: Path) -> Channels:
    stated_length = sound.frames if sound.frames < _UNKNOWN_LENGTH else 0
    _check_limits(name, sound.samplerate, sound.channels, stated_length)
    if _is_sound_file_truncated(sound, path):
        raise TruncatedError
    if stated_length * sound.channels > MAX_IN_MEMORY_SAMPLES and sound.subtype.startswith(
        _SEEKABLE_SUBTYPES
    ):
        return _SeekableChannels(sound, name, path)
    with sound:
        channels = _DecodedChannels(_read_blocks(sound), sound.samplerate, sound.channels, name)
    if channels.length < stated_length:
        raise TruncatedError
    return channels


def open_channels(path: Path, name: str, raw: RawFormat | None = None) -> Channels:
    """The samples of the regular file `path`, which messages call `name`."""
    with _report_truncation(name, path):
        decoder = _open_decoder(path, name, raw)
        if isinstance(decoder, _SequentialSoundFile):
            return _open_sound_file(decoder, name, path)
        with closing(decoder):
            return _DecodedChannels(decoder.decode_blocks(), decoder.rate, decoder.channel_count, name)
