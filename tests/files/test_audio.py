import shlex
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.files import audio, decoding
from sepcli.files.audio import AudioOptions, open_audio, read_audio, write_wav
from sepcli.files.decoding import RawFormat
from sepcli.files.headers import HeaderSize, check_header_size
from sepcli.runtime.parallel import ordered_map

TONE = (0.4 * np.sin(np.arange(24_000) * 0.11) * np.hanning(24_000)).astype(np.float32)
FORMS = [
    ("wav", "WAV", "PCM_U8", 0.02),
    ("WAV", "WAV", "PCM_16", 1e-4),
    ("wav", "WAVEX", "PCM_24", 1e-6),
    ("wav", "RF64", "PCM_32", 1e-6),
    ("wav", "WAV", "FLOAT", 0),
    ("wav", "WAV", "DOUBLE", 0),
    ("wav", "WAV", "ULAW", 0.02),
    ("wav", "WAV", "GSM610", 0.2),
    ("sph", "NIST", "PCM_16", 1e-4),
    ("aiff", "AIFF", "PCM_16", 1e-4),
    ("flac", "FLAC", "PCM_16", 1e-4),
    ("mp3", "MP3", "MPEG_LAYER_III", 0.05),
    ("ogg", "OGG", "VORBIS", 0.05),
    ("opus", "OGG", "OPUS", 0.05),
]


@pytest.mark.parametrize(("suffix", "form", "subtype", "tolerance"), FORMS)
def test_every_form_reads_the_same_whole_and_in_stretches(
    sound, monkeypatch, suffix, form, subtype, tolerance
):
    path = sound(f"é a.{suffix}", TONE, format=form, subtype=subtype)
    whole, rate = read_audio(path)
    assert rate == 16_000
    assert np.abs(whole[: len(TONE)] - TONE).max() <= tolerance
    monkeypatch.setattr(decoding, "MAX_IN_MEMORY_SAMPLES", 5000)
    long = open_audio(path)
    spans = list(audio.iterate_block_ranges(long.length, 1777))[::-1]
    parts = list(ordered_map(lambda span: long.read(*span), spans, 3))
    np.testing.assert_array_equal(np.concatenate(parts[::-1]), whole)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (1, 1e-3)])
def test_a_dead_or_inverted_channel_costs_nothing(sound, gains):
    samples, _ = read_audio(sound("a.wav", np.outer(TONE, gains), subtype="FLOAT"))
    np.testing.assert_allclose(samples, TONE, atol=1e-6)


def test_split_channels_average_to_the_recording(sound):
    other = np.random.default_rng(0).uniform(-0.1, 0.1, len(TONE)).astype(np.float32)
    path = sound("a.wav", np.stack([TONE, 0 * TONE, other, -TONE / 2], axis=1), subtype="FLOAT")
    recording = audio.select_excerpt(open_audio(path), 0.5, 1, "a")
    channels = [channel.read(0, channel.length) for channel in recording.split_channels()]
    np.testing.assert_array_equal(channels, np.stack([TONE, other, TONE / 2])[:, 8000:16_000])
    np.testing.assert_allclose(np.mean(channels, axis=0), recording.read(0, 8000), atol=1e-7)
    assert open_audio(path, AudioOptions(channel=3)).split_channels() == ()
    assert open_audio(sound("mono.wav")).split_channels() == ()
    assert open_audio(sound("dead.wav", np.outer(TONE, [0, 1]))).split_channels() == ()


def test_a_channel_can_be_chosen(sound):
    path = sound("a.wav", np.stack([TONE, TONE[::-1] / 2], axis=1), subtype="FLOAT")
    np.testing.assert_array_equal(read_audio(path, AudioOptions(channel=2))[0], TONE[::-1] / 2)
    with pytest.raises(SepcliError, match="no channel 3"):
        open_audio(path, AudioOptions(channel=3))


@pytest.mark.parametrize(("order", "dtype"), [("little", "<i2"), ("big", ">i2")])
def test_headerless_pcm(tmp_path, order, dtype):
    path = tmp_path / "FAK_1A.08"
    np.array([1, -300, 20_000], dtype).tofile(path)
    samples, rate = read_audio(path, AudioOptions(raw=RawFormat(8000, order)))
    assert (rate, (samples * 32768).tolist()) == (8000, [1, -300, 20_000])
    with pytest.raises(SepcliError, match="--raw-rate"):
        open_audio(path)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("channels", [1, 2])
def test_nans_are_refused(sound, bad, channels):
    with pytest.raises(SepcliError, match="NaN"):
        read_audio(sound("a.wav", np.tile([[0.1], [bad]], channels), subtype="FLOAT"))


@pytest.mark.parametrize("channel_count", [1, 2])
@pytest.mark.parametrize("form", ["WAV", "RF64", "W64", "FLAC", "NIST", "AIFF", "AU", "MP3"])
def test_a_truncated_file_is_refused(sound, form, channel_count):
    path = sound("a.wav", np.random.default_rng(0).uniform(-0.3, 0.3, (48_000, channel_count)), format=form)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SepcliError, match="truncated"):
        read_audio(path)


def test_empty_files_and_absurd_rates_are_refused(sound, tmp_path):
    (tmp_path / "a.wav").touch()
    for path, cause in (
        (tmp_path / "a.wav", "empty"),
        (sound("b.wav", 0), "no samples"),
        (sound("c.wav", rate=10), "limits"),
    ):
        with pytest.raises(SepcliError, match=cause):
            open_audio(path)


def test_the_ffmpeg_command_quotes_the_file_name(tmp_path):
    path = tmp_path / "it's $(a) b.m4a"
    path.write_bytes(b"\0\0\0\x18ftypM4A " + bytes(100))
    with pytest.raises(SepcliError, match="truncated") as caught:
        open_audio(path)
    command = shlex.split(str(caught.value).partition("with: ")[2])
    assert command == ["ffmpeg", "-i", str(path), "-vn", str(tmp_path / "it's $(a) b-converted.wav")]


def test_open_audio_accepts_a_string(sound):
    assert open_audio(str(sound("a.wav", 100))).length == 100


def test_raw_rate_does_not_apply_to_a_file_with_a_header(sound):
    for name in ("a.flac", "no-extension"):
        recording = open_audio(sound(name, 100, format="FLAC"), AudioOptions(raw=RawFormat(8000)))
        assert (recording.rate, recording.length) == (16_000, 100)


def set_data_size(path, size):
    data = path.read_bytes()
    path.write_bytes(data[:40] + size.to_bytes(4, "little") + data[44:])


@pytest.mark.parametrize("size", [0, 2000, 96_044, 0x7FFF_F000, 0xFFFF_FFFF])
def test_a_wav_with_a_wrong_data_size_is_read_to_its_end(sound, size):
    path = sound("a.wav", 48_000)
    expected, _ = read_audio(path)
    set_data_size(path, size)
    np.testing.assert_array_equal(read_audio(path)[0], expected)
    assert decoding.read_duration(path, "a.wav", None) == pytest.approx(3, abs=0.01)


def test_a_wav_that_states_3_gb_is_truncated(sound):
    set_data_size(path := sound("a.wav"), 3 * 10**9)
    with pytest.raises(SepcliError, match="truncated"):
        open_audio(path)


@pytest.mark.parametrize(
    ("stated_size", "actual_size"), [(1000, 2**32 + 1000), (0xFFFF_FFFF, 5 * 10**9), (0x7FFF_F000, 3 * 10**9)]
)
def test_samples_past_a_32_bit_size_are_detected(sound, stated_size, actual_size):
    set_data_size(path := sound("a.wav", 500), stated_size)
    with path.open("r+b") as sparse_file:
        sparse_file.truncate(44 + actual_size)
        assert check_header_size(sparse_file) is HeaderSize.TOO_SMALL


def test_chunks_after_the_samples_are_not_audio(sound):
    path = sound("a.wav", 500)
    original = path.read_bytes()
    path.write_bytes(original + b"id3 " + (100_000).to_bytes(4, "little") + bytes(100_000))
    assert open_audio(path).length == 500
    path.write_bytes(original * 2)
    with pytest.raises(SepcliError, match="several WAV files"):
        open_audio(path)


def test_pcm_and_flac_do_not_import_pyav(sound):
    code = "import sys, sepcli.files.audio as a; [*map(a.open_audio, sys.argv[1:])]; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, sound("a.wav"), sound("a.flac")]).returncode == 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["WAV", "FLAC", "NIST"]), st.integers(0, 60), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_audio_or_a_message(sound, form, place, damage):
    path = sound("a.wav", 500, format=form)
    data = path.read_bytes()
    path.write_bytes(data[:place] + damage + data[place + len(damage) :])
    try:
        assert np.isfinite(read_audio(path)[0]).all()
    except SepcliError as error:
        assert "a.wav" in str(error)


@pytest.mark.parametrize(
    ("encoding", "subtype"),
    [("float", "FLOAT"), ("pcm16", "PCM_16"), ("pcm24", "PCM_24"), ("pcm32", "PCM_32")],
)
def test_libsndfile_reads_what_we_write(tmp_path, encoding, subtype):
    samples = np.array([0.25, -0.5, 3, -3, 0], np.float32)
    write_wav(tmp_path / "a.wav", samples, 22_050, encoding)
    info = soundfile.info(tmp_path / "a.wav")
    assert (info.subtype, info.samplerate) == (subtype, 22_050)
    expected = samples if encoding == "float" else samples.clip(-1, 1)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], expected, atol=1e-4)


def test_a_track_past_4_gb_is_rf64(tmp_path):
    length = 2**30 + 5
    with (tmp_path / "a.wav").open("wb") as sparse:
        sparse.truncate(sparse.write(audio._build_wav_header(96_000, length, "float")) + 4 * length)
    info = soundfile.info(tmp_path / "a.wav")
    assert (info.format, info.frames) == ("RF64", length)
