"""Decode compressed audio, and the audio of video files, with PyAV."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

from sepcli.errors import SepcliError
from sepcli.files.headers import TruncatedError
from sepcli.numeric.arrays import Array
from sepcli.runtime.reporting import log

DEMUXERS = "aac,ac3,aiff,amr,ape,asf,avi,caf,dss,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"
"""Self-contained formats only. Playlists such as HLS, DASH and ffconcat would open other files and URLs."""
DURATION_TOLERANCE_S = 0.25
_BLOCK_SAMPLES = 1 << 16
MIN_GAP_S = 0.1
"""A longer jump between timestamps, as call recorders leave in pauses, is filled with silence."""
_TIMESTAMPED_DEMUXERS = {"asf", "flv", "matroska", "mov"}
_DEMUXERS_WITH_DURATION = _TIMESTAMPED_DEMUXERS | {"ape", "caf", "flac", "nistsphere", "ogg", "wv"}
"""FFmpeg estimates the duration of the others from the bit rate."""
_BROADCAST_DEMUXERS = {"aac", "ac3", "amr", "eac3", "mp3", "mpeg", "mpegts", "wav"}
"""These may start or end inside a frame, and hold tags between frames, so undecodable packets are normal."""
_XING_FRAME_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](.{4})", re.DOTALL)
_MAX_MP3_FRAME_BYTES = 1441
_OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)


class Decoder:
    """The default audio stream of the local file `path`, which messages call `name`.

    FFmpeg trims the encoder delay and padding that the file records. `ignore_wav_size` reads a WAV file to
    its end, whatever its header states.
    """

    def __init__(self, path: Path, name: str, *, ignore_wav_size: bool = False) -> None:
        self._path, self._name, self._ignore_wav_size = path, name, ignore_wav_size
        self._last_timestamp_s, self._first_packet_offset = 0.0, 0
        options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
        self._resources = ExitStack()
        source: Any = path  # a Path is never taken for a URL
        if ignore_wav_size:  # if it could seek, FFmpeg would parse the samples past the stated size as chunks
            options["ignore_length"] = "1"
            source = SimpleNamespace(read=self._resources.enter_context(path.open("rb")).read)
        try:
            self._container = self._resources.enter_context(av.open(source, "r", container_options=options))
        except av.FFmpegError as error:
            self.close()
            with path.open("rb") as file:
                if file.read(8)[4:] == b"ftyp":  # an MP4 file that lost the index at its end
                    raise TruncatedError from error
            raise SepcliError(f"{name}: is not audio or video in a supported format") from error
        stream = self._container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
            self.close()
            raise SepcliError(f"{name}: has no audio stream that can be decoded")
        self._stream = stream
        self._demuxer = self._container.format.name.partition(",")[0]
        self.channel_count: int = stream.codec_context.layout.nb_channels
        self.rate: int = stream.codec_context.sample_rate
        if stream.codec_context.codec.canonical_name == "opus":  # decodes at 48 kHz, whatever was encoded
            original_rate = int.from_bytes((stream.codec_context.extradata or b"")[12:16], "little")
            self.rate = next((rate for rate in _OPUS_RATES if 0 < original_rate <= rate), self.rate)

    def close(self) -> None:
        self._resources.close()

    def estimate_duration(self) -> float:
        """Seconds, without decoding. A live recording that states none is taken to have 64 kbit/s."""
        if self._ignore_wav_size:
            return 8 * self._path.stat().st_size / (self._stream.codec_context.bit_rate or 64_000)
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return (self._container.duration or 0) / av.time_base or self._path.stat().st_size / 8000

    def decode_blocks(self) -> Iterator[Array]:
        """float32 [samples, channel_count] at `rate`, even if a concatenated file changes either."""
        if (stream_count := len(self._container.streams.audio)) > 1:
            log.warning(
                f"{self._name}: has {stream_count} audio streams; only stream {self._stream.index} is read"
            )
        try:
            for _, frames in groupby(self._decode_frames(), lambda f: (f.rate, f.layout.name, f.format.name)):
                resampler = av.AudioResampler("flt", rate=self.rate, frame_size=_BLOCK_SAMPLES)
                for frame in frames:
                    frame.pts = None
                    yield from map(self._convert_frame, resampler.resample(frame))
                yield from map(self._convert_frame, resampler.resample(None))
        except av.error.PatchWelcomeError as error:
            raise SepcliError(
                f"{self._name}: changes its codec, rate or channels midway, or uses an unsupported codec "
                "feature; convert its parts to WAV"
            ) from error
        except av.FFmpegError as error:
            raise TruncatedError from error

    def _convert_frame(self, frame: av.AudioFrame) -> Array:
        samples = frame.to_ndarray().reshape(frame.samples, -1)
        if samples.shape[1] == self.channel_count:
            return samples
        return np.repeat(samples.mean(axis=1, keepdims=True), self.channel_count, axis=1)

    def _decode_frames(self) -> Iterator[av.AudioFrame]:
        """Frames without gaps in time. Raises `TruncatedError` if they end before the stated duration."""
        decoded_s = gap_total_s = 0.0
        next_time_s = None
        for frame in self._decode_packets():
            if frame.time is not None and self._demuxer in _TIMESTAMPED_DEMUXERS:
                if next_time_s is not None and (gap_s := frame.time - next_time_s) > MIN_GAP_S:
                    gap_total_s += gap_s
                    yield from _generate_silence(round(gap_s * frame.rate), frame.rate)
                next_time_s = frame.time + frame.samples / frame.rate
            decoded_s += frame.samples / frame.rate
            yield frame
        end_s = max(decoded_s, self._last_timestamp_s if self._demuxer in _TIMESTAMPED_DEMUXERS else 0)
        if end_s + DURATION_TOLERANCE_S < self._read_stated_duration():
            raise TruncatedError
        if gap_total_s:
            log.warning(f"{self._name}: has no audio packets for {gap_total_s:.1f} s, read as silence")

    def _decode_packets(self) -> Iterator[av.AudioFrame]:
        # Matroska and FLV state only the duration of their longest stream.
        indices = (
            [self._stream.index] if self._stream.duration else [s.index for s in self._container.streams]
        )
        for packet in self._container.demux(tuple(indices)):
            if packet.pts is not None and packet.time_base:
                end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._last_timestamp_s = max(self._last_timestamp_s, end_s)
            if packet.stream_index != self._stream.index:
                continue
            self._first_packet_offset = self._first_packet_offset or packet.pos or 0
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                if self._demuxer not in _BROADCAST_DEMUXERS:
                    raise

    def _read_stated_duration(self) -> float:
        """Seconds according to the header, or 0 if it states none."""
        if self._demuxer == "mp3":  # FFmpeg does not say whether its duration is stated or estimated
            with self._path.open("rb") as file:
                start = file.seek(max(0, self._first_packet_offset - _MAX_MP3_FRAME_BYTES))
                xing = _XING_FRAME_COUNT.search(file.read(self._first_packet_offset - start))
            frame_samples = 1152 if self.rate >= 32_000 else 576
            return int.from_bytes(xing[1]) * frame_samples / self.rate if xing else 0.0
        is_stated = self._demuxer in _DEMUXERS_WITH_DURATION and self._container.duration
        return self.estimate_duration() if is_stated else 0.0


def _generate_silence(sample_count: int, rate: int) -> Iterator[av.AudioFrame]:
    for start in range(0, sample_count, _BLOCK_SAMPLES):
        samples = np.zeros((1, min(_BLOCK_SAMPLES, sample_count - start)), np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.rate = rate
        yield frame
