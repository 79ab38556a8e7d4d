"""Write a recording as WAV, FLAC, MP3 or Opus."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from sepcli.features.recording import Recording
from sepcli.files import audio
from sepcli.numeric.arrays import Array

MAX_BIT_RATE = 96_000
BITS_PER_SAMPLE = 3
"""Of the lossy codecs: generous for speech."""


@dataclass(frozen=True)
class _Codec:
    muxer: str
    encoder: str
    sample_format: str
    rates: tuple[int, ...] = ()
    """The sample rates to choose from; empty for a lossless codec, which takes any."""
    options: dict[str, str] = field(default_factory=dict)


# These compression levels are several times faster than the defaults.
_CODECS = {
    "flac": _Codec("flac", "flac", "s32"),  # FFmpeg stores 24 of the 32 bits
    # Below 32 kHz, FFmpeg 9 records a wrong encoder delay, which would shift the track by 529 samples.
    "mp3": _Codec("mp3", "libmp3lame", "fltp", (32_000, 44_100, 48_000), {"compression_level": "7"}),
    "opus": _Codec(
        "ogg", "libopus", "flt", (8000, 12_000, 16_000, 24_000, 48_000), {"compression_level": "0"}
    ),
}


def write_recording(path: Path, recording: Recording, encoding: str) -> float:
    """Write `recording` as `flac`, `mp3`, `opus` or one of `audio.ENCODINGS`. Returns its peak amplitude."""
    peaks = [0.0]

    def read_blocks() -> Iterator[Array]:
        for start, stop in audio.iterate_block_ranges(recording.length):
            block = recording.read(start, stop)
            peaks.append(float(np.abs(block).max()))
            yield block

    if encoding in _CODECS:
        _write_compressed(path, read_blocks(), recording.rate, _CODECS[encoding])
    else:
        with audio.open_wav_writer(path, recording.rate, recording.length, encoding) as write:
            for block in read_blocks():
                write(block)
    return max(peaks)


def _write_compressed(path: Path, blocks: Iterable[Array], rate: int, codec: _Codec) -> None:
    """PyAV converts the sample format and, to the next rate that `codec` supports, the sample rate."""
    import av

    output_rate = next((r for r in codec.rates if r >= rate), max(codec.rates, default=rate))
    # Without `bitexact`, Ogg gets a random serial number, and equal audio gives different files.
    with av.open(path, "w", format=codec.muxer, container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream(
            codec.encoder, output_rate, codec.options, layout="mono", format=codec.sample_format
        )
        assert isinstance(stream, av.AudioStream)
        if codec.rates:
            stream.codec_context.bit_rate = min(BITS_PER_SAMPLE * output_rate, MAX_BIT_RATE)
        sample_count = 0
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], "flt", "mono")
            frame.rate, frame.pts, frame.time_base = rate, sample_count, Fraction(1, rate)
            sample_count += len(block)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
