import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sepcli.corpus.corpus import CorpusOptions, assign_result_ids, check_utterance_ids, find_entries
from sepcli.corpus.groups import group_entries
from sepcli.errors import SepcliError
from sepcli.files.audio import AudioOptions, read_audio
from sepcli.files.decoding import RawFormat
from sepcli.storage.guard import OutputGuard


def describe_entries(*inputs):
    return [(entry.id, entry.name, entry.speaker) for entry in find_entries(inputs)]


def test_speakers_are_the_first_directories(sound, tmp_path):
    for name in ("ann/01.wav", "bob/day 1/01.FLAC", "bob/._01.wav"):
        sound(f"speech/{name}")
    (tmp_path / "speech/notes.txt").write_text("a stray")
    (tmp_path / "speech/bob/loop").symlink_to(tmp_path / "speech")
    (tmp_path / "speech/cat").symlink_to(tmp_path / "speech/ann")
    assert describe_entries(tmp_path / "speech") == [
        ("ann/01", "ann/01", "ann"),
        ("bob/day 1/01", "bob/day 1/01", "bob"),
        ("cat/01", "cat/01", "cat"),
    ]


def test_a_directory_that_holds_audio_is_one_speaker(sound):
    directories = [sound("ann/01.wav").parent, sound("bob/01.wav").parent]
    assert describe_entries(*directories) == [("ann/01", "01", "ann"), ("bob/01", "01", "bob")]
    assert describe_entries(directories[0] / "01.wav") == [("ann/01", "01", "ann")]
    assert len(check_utterance_ids(find_entries(directories))) == 2
    with pytest.raises(SepcliError, match="both have the id 01"):
        assign_result_ids(find_entries(directories))


def find_speakers(sound, tmp_path, files, inputs, **options):
    for name in files.split():
        sound(f"{name}.wav", 10)
    paths = [tmp_path / name for name in inputs.split()]
    entries = group_entries(
        check_utterance_ids(find_entries(paths, CorpusOptions(**options))), "speaker", paths
    )
    return " ".join(entry.speaker for entry in entries)


@pytest.mark.parametrize(
    ("files", "inputs", "expected"),
    [
        ("ann/2025/a bob/2025/a", "ann bob", "ann bob"),
        ("ann/2025/a bob/2025/a", "ann/2025 bob/2025", "ann bob"),
        ("ann/2025/a bob/2025/a", "ann/2025/a.wav bob/2025/a.wav", "ann bob"),
        ("ann/2025/a ann/2026-01-05/a", "ann", "ann ann"),
        ("ann/day1/a ann/day2/a val/session_3/a", "ann val", "ann ann val"),
        ("ann/zoom/a bob/b bob/phone/a", "ann bob", "ann bob bob"),
        ("train/ann/a train/bob/a test/ann/b", "train test", "ann bob ann"),
        ("monday/ann/a tuesday/ann/b", "monday tuesday", "ann ann"),
        ("train/ann/a test/ann/b", "train/ann test/ann", "ann ann"),
        ("speech/ann/a speech/bob/a cal/a", "speech cal", "ann bob cal"),
        ("84/12/84-12-0001 84/13/84-13-0001", "84", "84 84"),
    ],
)
def test_speaker_level_is_detected(sound, tmp_path, files, inputs, expected):
    assert find_speakers(sound, tmp_path, files, inputs) == expected


def test_an_ambiguous_layout_needs_speaker_depth(sound, tmp_path):
    arguments = sound, tmp_path, "a/x/1 a/y/1 b/z/1", "a b"
    with pytest.raises(SepcliError, match=r"a: may be one speaker or hold several \(x, y\).*--speaker-depth"):
        find_speakers(*arguments)
    assert find_speakers(*arguments, speaker_depth=0) == "a a b"
    assert find_speakers(*arguments, speaker_depth=1) == "x y z"
    assert [entry.id for entry in assign_result_ids(find_entries([tmp_path / "a", tmp_path / "b"]))] == [
        "x/1",
        "y/1",
        "z/1",
    ]


def test_a_file_beside_speaker_directories_does_not_pool_them(sound, tmp_path):
    arguments = sound, tmp_path, "speech/ann/1 speech/bob/1 speech/mix", "speech"
    with pytest.raises(SepcliError, match="--speaker-depth 0"):
        find_speakers(*arguments)
    with pytest.raises(SepcliError, match="speech/mix: is in no speaker's directory"):
        find_speakers(*arguments, speaker_depth=1)


def test_a_fifo_and_an_unreadable_subdirectory_fail_alone(sound, tmp_path, monkeypatch):
    sound("speech/ann/1.wav"), sound("speech/locked/1.wav")
    os.mkfifo(tmp_path / "speech/ann/pipe.wav")
    scandir = os.scandir

    def scandir_without_permission(path):  # root ignores file modes
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_without_permission)
    readable, fifo, locked = find_entries([tmp_path / "speech"])
    assert (readable.speaker, readable.open().length) == ("ann", 8000)
    for entry, cause in ((fifo, "pipe.wav: is a pipe"), (locked, "locked: Permission denied")):
        assert (entry.estimate_duration(), entry.compute_fingerprint()) == (0, "")
        with pytest.raises(SepcliError, match=cause):
            entry.open()


def test_outputs_are_not_inputs_and_user_files_among_them_are(sound, tmp_path):
    audio_bytes = sound("grid/s2/user.wav").read_bytes()
    for path in (tmp_path / "grid", tmp_path / "grid/ref", tmp_path / "tracks"):
        with OutputGuard().open_directory(path, "export").write_file(path / "s2/track.wav") as staged:
            staged.write_bytes(audio_bytes)
    assert describe_entries(tmp_path / "grid") == [("s2/user", "s2/user", "s2")]
    assert [entry.name for entry in find_entries([tmp_path])] == ["grid/s2/user"]
    assert [entry.name for entry in find_entries([tmp_path / "tracks"])] == ["s2/track"]
    assert [entry.name for entry in find_entries([tmp_path / "grid/ref/s2"])] == ["track"]


def test_id_names_piped_audio(sepcli, sound, tmp_path):
    from sepcli.storage.features import read_features

    path = sound("a.wav")
    sepcli("featurize", "-", "--id", "ann/01", "-o", "f.h5", stdin=path.read_bytes())
    assert [(u.id, u.speaker) for u in read_features([tmp_path / "f.h5"]).list_utterances()] == [
        ("ann/01", "ann")
    ]
    assert "exactly one input" in sepcli("featurize", path, "--id", "x", "-o", "g.h5", status=2).stderr
    error = sepcli("featurize", "-", "-o", "g.h5", stdin=b"not audio", status=1).stderr
    assert "error: stdin: is not audio" in error


def test_a_directory_without_audio_is_refused(tmp_path):
    with pytest.raises(SepcliError, match="no audio"):
        find_entries([tmp_path])


def test_timit_and_librispeech(sound, tmp_path):
    sound("timit/TRAIN/DR1/FCJF0/SA1.WAV", format="NIST")
    sound("timit/TRAIN/DR1/FCJF0/SA1.WAV.wav")
    sound("libri/train-clean-100/19/198/19-198-0000.flac")
    (tmp_path / "libri/SPEAKERS.TXT").write_text(
        "; a note\n;ID |SEX| SUBSET\n19   | M | train | 2.5 | A, |B|\n"
    )
    for corpus, speaker, sex in (("timit", "FCJF0", "f"), ("libri", "19", "m")):
        entries = find_entries([tmp_path / corpus])
        assert [entry.speaker for entry in entries] == [speaker]
        assert [entry.speaker for entry in group_entries(entries, "sex", [tmp_path / corpus])] == [sex]


@pytest.mark.parametrize(
    "table",
    [
        "ann f\nbob m",
        '\ufeffOur speakers\r\n\r\nSpeaker;Sex\r\n"Ann";Female\r\nBOB; M\r\n;\r\n',
        "ann,F,31\nbob,M,40",
        "age,sex,speaker\n31,F,ann\n40,M,bob",
    ],
)
def test_grouping_by_a_table(sound, tmp_path, table):
    entries = find_entries([sound("ann/1.wav"), sound("bob/1.wav"), sound("cat/1.wav")])
    (tmp_path / "t.csv").write_text(table)
    assert [entry.speaker for entry in group_entries(entries[:2], str(tmp_path / "t.csv"), [])] == ["f", "m"]
    with pytest.raises(SepcliError, match="no label for cat"):
        group_entries(entries, str(tmp_path / "t.csv"), [])


def test_an4_gives_its_speakers_and_their_sexes(sound, tmp_path):
    sound("an4/wav/an4_clstk/fash/an251-fash-b.wav"), sound("an4/wav/an4test_clstk/mmxg/cen1-mmxg-b.wav")
    entries = find_entries([tmp_path / "an4"])
    assert [entry.speaker for entry in entries] == ["fash", "mmxg"]
    assert [entry.speaker for entry in group_entries(entries, "sex", [])] == ["f", "m"]


@pytest.mark.parametrize("name", ["mary", "fred", "mary1"])
def test_a_name_is_not_taken_for_a_sex(sound, name):
    entries = find_entries([sound(f"{name}/1.wav")])
    with pytest.raises(SepcliError, match="table"):
        group_entries(entries, "sex", [])


def test_a_list_counts_as_its_common_directory(sound, tmp_path):
    sound("speech/ann/a b.wav")
    listing = tmp_path / "files.txt"
    listing.write_text(f'\ufeffspeech/ann/a b.wav\r\n\r\n"{sound("speech/bob/1.wav")}"\r\n')
    assert describe_entries(listing) == describe_entries(tmp_path / "speech")


@pytest.fixture
def data(sound, tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    (directory / "wav.scp").write_text(f"rec {sound('a call.wav', 32_000)}\n")
    (directory / "segments").write_text("u1 rec 0.5 1.0\nu2 rec 1.0 -1\n")
    (directory / "utt2spk").write_text("u1 ann\nu2 bob\n")
    (directory / "text").write_text("u1 HELLO THERE\n")
    (directory / "spk2gender").write_text("ann f\nbob m\n")
    return directory


def test_a_kaldi_directory(data, tmp_path):
    first, second = entries = find_entries([data])
    assert [(e.id, e.speaker, e.estimate_duration()) for e in entries] == [
        ("u1", "ann", 0.5),
        ("u2", "bob", 1.0),
    ]
    assert (first.transcript.words, second.transcript) == (("hello", "there"), None)
    np.testing.assert_array_equal(
        first.open().read(0, 8000), read_audio(tmp_path / "a call.wav")[0][8000:16_000]
    )
    assert [entry.speaker for entry in group_entries(entries, "sex", [data])] == ["f", "m"]


def test_a_segment_selects_its_channel(data, sound):
    sound("a call.wav", np.tile([0.25, 0.5], (16_000, 1)))
    (data / "segments").write_text("u1 rec 0 0.5 0\nu2 rec 0.5 1 1\n")
    assert [entry.open().read(0, 1)[0] for entry in find_entries([data])] == [0.25, 0.5]


def test_a_segment_past_its_recording_is_cut_with_a_warning(data, caplog):
    (data / "segments").write_text("u1 rec 0 2.2\nu2 rec 1 31\n")
    assert [entry.open().length for entry in find_entries([data])] == [32_000, 16_000]
    assert [message.partition("segments: ")[2] for message in caplog.messages] == [
        "u2: ends 29.0 s after its recording, and is cut there"
    ]


def test_raw_rate_leaves_a_flac_in_wav_scp_alone(data, sound):
    (data / "wav.scp").write_text(f"rec {sound('a.flac', 32_000)}\n")
    options = CorpusOptions(AudioOptions(raw=RawFormat(8000)))
    assert [entry.open().rate for entry in find_entries([data], options)] == [16_000, 16_000]


def test_a_command_runs_only_when_allowed(data, tmp_path):
    ran, source = (shlex.quote(str(tmp_path / name)) for name in ("ran", "a call.wav"))
    (data / "wav.scp").write_text(f"rec touch {ran}; cat {source} |\n")
    with pytest.raises(SepcliError, match="--allow-commands"):
        find_entries([data])
    assert not (tmp_path / "ran").exists()
    assert find_entries([data], CorpusOptions(allow_commands=True))[1].open().length == 16_000


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["u1", "u2", "rec", "0", "1.5", "-1", "1e308", "nan", "\n", "é"]), max_size=9)
)
def test_any_segments_give_entries_or_a_message(data, fields):
    (data / "segments").write_text(" ".join(["u1", "rec", *fields]))
    try:
        assert all(entry.open().length > 0 for entry in find_entries([Path(data)]))
    except SepcliError as error:
        assert str(data) in str(error)
