from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.files.audio import open_audio, read_audio

RATE = 16_000
TIMES = np.arange(3 * RATE) / RATE
CHIRP = (0.3 * np.sin(2 * np.pi * (200 + 300 * TIMES) * TIMES)).astype(np.float32)


def encode(path, codec, samples=CHIRP, rate=RATE, *, gap_s=0, video_s=0, **options):
    """Write mono `samples`, with a timestamp gap after the first second and optionally a video stream."""
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, rate, layout="mono", bit_rate=48_000)
        if video_s:
            video = container.add_stream("mpeg4", 2, width=16, height=16)
            for _ in range(2 * video_s):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            container.mux(video.encode())
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        for packet in [*stream.encode(frame), *stream.encode()]:
            if gap_s and packet.pts * packet.time_base >= 1:
                packet.pts = packet.dts = packet.pts + int(gap_s / packet.time_base)
            container.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "codec", "video_s"),
    [
        ("a.m4a", "aac", 0),
        ("100%d.m4a", "alac", 0),
        ("a.mp4", "aac", 5),
        ("a.mov", "aac", 5),
        ("a.mkv", "libopus", 5),
        ("a.webm", "libopus", 0),
        ("a.opus", "libopus", 0),
    ],
)
def test_a_compressed_copy_aligns_with_its_original(tmp_path, name, codec, video_s):
    samples, rate = read_audio(encode(tmp_path / name, codec, video_s=video_s))
    assert rate == RATE
    assert len(samples) == pytest.approx(len(CHIRP), abs=1)
    assert np.std(samples[: len(CHIRP) - 1] - CHIRP[:-1]) < 0.1 * np.std(CHIRP)


@pytest.mark.parametrize(("name", "codec"), [("a.wma", "wmav2"), ("a.aac", "aac"), ("a.wav", "libmp3lame")])
def test_formats_without_a_recorded_delay_are_read_in_full(tmp_path, name, codec):
    samples, rate = read_audio(encode(tmp_path / name, codec))
    assert len(samples) / rate == pytest.approx(3, abs=0.15)
    assert np.std(samples) == pytest.approx(np.std(CHIRP), rel=0.1)


def test_an_mp3_loses_its_encoder_delay_and_padding(sound):
    np.testing.assert_allclose(read_audio(sound("a.mp3", CHIRP))[0][:-200], CHIRP[:-200], atol=0.06)


def test_amr(tmp_path):
    frame = b"\x3c" + bytes(range(31))  # 20 ms at 12.2 kbit/s
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 100 * frame)
    recording = open_audio(tmp_path / "a.amr")
    assert (recording.rate, recording.length) == (8000, 16_000)


@pytest.mark.parametrize(
    ("suffix", "codec", "second_rate"),
    [("mp3", "libmp3lame", RATE), ("mp3", "libmp3lame", 48_000), ("ogg", "libopus", RATE)],
)
def test_concatenated_files_are_read_to_the_end(tmp_path, suffix, codec, second_rate):
    first = encode(tmp_path / f"1.{suffix}", codec)
    second = encode(tmp_path / f"2.{suffix}", codec, rate=second_rate)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert open_audio(first).length / RATE == pytest.approx(3 + 3 * RATE / second_rate, abs=0.2)


@pytest.mark.parametrize("prefix", [b"", bytes(300), 2 * (b"ID3\3\0\0\0\0\0\x14" + bytes(20))])
def test_a_variable_rate_mp3_without_a_xing_header_is_read_to_the_end(sound, prefix):
    noise_then_silence = np.pad(np.random.default_rng(0).uniform(-0.5, 0.5, RATE), (0, 4 * RATE))
    path = sound("a.mp3", noise_then_silence, bitrate_mode="VARIABLE", compression_level=0.2)
    with av.open(path) as container:
        frames = b"".join(map(bytes, container.demux()))
    path.write_bytes(prefix + frames)
    assert open_audio(path).length / RATE == pytest.approx(5.1, abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "aac", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
        ("a.webm", "libopus", {}),
        ("a.wma", "wmav2", {}),
        ("a.avi", "libmp3lame", {}),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SepcliError, match=f"{name}: is truncated"):
        open_audio(path)


def test_a_timestamp_gap_becomes_silence(tmp_path, caplog):
    samples, _ = read_audio(encode(tmp_path / "a.webm", "libopus", gap_s=2))
    assert len(samples) / RATE == pytest.approx(5, abs=0.01)
    assert not samples[int(1.1 * RATE) : int(2.9 * RATE)].any()
    assert "2.0 s, read as silence" in caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile private.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nprivate.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    encode(tmp_path / "private.mp3", "libmp3lame")
    (tmp_path / name).write_text(text)
    with pytest.raises(SepcliError, match="not audio or video"):
        open_audio(tmp_path / name)


def test_a_protocol_prefix_is_part_of_the_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "a.m4a", "aac")
    encode(tmp_path / "concat:a.m4a", "aac", CHIRP[:RATE])
    assert open_audio("concat:a.m4a").length == RATE


@pytest.fixture(scope="module")
def short_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compressed")
    codecs = {
        "a.m4a": "aac",
        "a.mp3": "libmp3lame",
        "a.ogg": "libopus",
        "a.webm": "libopus",
        "a.wma": "wmav2",
    }
    return [encode(directory / name, codec, CHIRP[:4000]) for name, codec in codecs.items()]


@given(st.integers(0, 4), st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_a_corrupted_file_is_read_or_refused(short_files, index, position, replacement):
    data = short_files[index].read_bytes()
    offset = int(position * len(data))
    path = short_files[index].with_stem("corrupted")
    path.write_bytes(data[:offset] + replacement + data[offset + len(replacement) :])
    with suppress(SepcliError):
        assert np.isfinite(read_audio(path)[0]).all()
