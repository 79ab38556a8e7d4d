"""Audio for the listening page: FLAC for short clips, and Opus in WebM for longer recordings."""

import io
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import soundfile

from sepcli.features.recording import Recording
from sepcli.metrics.segments import BLOCK_SAMPLES, read_block, resample_recording
from sepcli.numeric.arrays import Array

MAX_LOSSLESS_S = 20
"""Test mixtures stay lossless, so that a codec's artefacts are not taken for the separator's."""
OPUS_BIT_RATES = {8000: 20_000, 16_000: 28_000, 24_000: 32_000}
"""Bits per second at each sample rate that is used."""
OPUS_FRAME_MS = 60
FRAMES_PER_BLOCK = 8
"""The resolution at which digital silence bypasses the encoder."""
_OPUS_OPTIONS = {"application": "lowdelay", "compression_level": "0", "frame_duration": str(OPUS_FRAME_MS)}
"""`lowdelay` selects CELT, which encodes twice as fast as SILK."""


def measure_peak(recording: Recording) -> float:
    """The largest absolute sample."""
    starts = range(0, recording.length, BLOCK_SAMPLES)
    blocks = (recording.read(start, min(start + BLOCK_SAMPLES, recording.length)) for start in starts)
    return max((float(np.abs(block).max()) for block in blocks), default=0.0)


def encode_audio(recording: Recording, gain: float) -> tuple[str, bytes]:
    """The media type and the bytes of `recording` multiplied by `gain`."""
    if recording.length > MAX_LOSSLESS_S * recording.rate:
        return "audio/webm", _encode_opus(recording, gain)
    file = io.BytesIO()
    soundfile.write(file, gain * recording.read(0, recording.length), recording.rate, "PCM_16", format="FLAC")
    return "audio/flac", file.getvalue()


def _iterate_blocks(recording: Recording, block_size: int) -> Iterator[Array]:
    """Blocks [1, block_size]; the last is padded with zeros."""
    read_size = BLOCK_SAMPLES // block_size * block_size
    for start in range(0, recording.length, read_size):
        block_count = -(-min(read_size, recording.length - start) // block_size)
        yield from read_block([recording], start, start + block_count * block_size).reshape(-1, 1, block_size)


def _encode_opus(recording: Recording, gain: float) -> bytes:
    """Most of a conversation's track is digital silence, and encoding it costs as much as encoding speech.

    After a silent block the encoder's output is constant, so its last packet is repeated instead.
    """
    import av

    rate = min((rate for rate in OPUS_BIT_RATES if rate >= recording.rate), default=max(OPUS_BIT_RATES))
    frame_size, file = rate * OPUS_FRAME_MS // 1000, io.BytesIO()
    with av.open(file, "w", format="webm") as container:
        stream = container.add_stream(
            "libopus", rate, _OPUS_OPTIONS, layout="mono", format="flt", bit_rate=OPUS_BIT_RATES[rate]
        )
        time_base = Fraction(1, rate)
        encoded_samples = skipped_samples = silent_block_count = 0
        last_payload, last_pts = b"", 0

        def mux_packet(packet: av.Packet, pts: int) -> None:
            nonlocal last_pts
            packet.pts = packet.dts = last_pts = pts
            container.mux(packet)

        for block in _iterate_blocks(resample_recording(recording, rate), FRAMES_PER_BLOCK * frame_size):
            silent_block_count = 0 if block.any() else silent_block_count + 1
            if silent_block_count > 1:
                for _ in range(FRAMES_PER_BLOCK):
                    repeated = av.Packet(last_payload)
                    repeated.stream, repeated.time_base = stream, time_base
                    repeated.duration, repeated.is_keyframe = frame_size, True
                    mux_packet(repeated, last_pts + frame_size)
                skipped_samples += block.size
                continue
            frame = av.AudioFrame.from_ndarray(block * np.float32(gain), format="flt", layout="mono")
            frame.sample_rate, frame.pts = rate, encoded_samples
            encoded_samples += block.size
            for packet in stream.encode(frame):
                last_payload = bytes(packet)
                mux_packet(packet, (packet.pts or 0) + skipped_samples)
        for packet in stream.encode(None):
            mux_packet(packet, (packet.pts or 0) + skipped_samples)
    return file.getvalue()
