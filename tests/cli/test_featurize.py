import json
import os
import resource
import signal

import h5py
import numpy as np
import pytest

from sepcli.corpus.corpus import find_entries
from sepcli.errors import SepcliError
from sepcli.features.analysis import PRESETS
from sepcli.features.bands import compute_log_power
from sepcli.files.audio import read_audio
from sepcli.storage import featurizing
from sepcli.storage.features import read_features


def contents(*paths):
    utterances = read_features(paths).list_utterances()
    return [
        (u.id, u.speaker, u.transcript, u.mean_power.tobytes(), u.read(0, u.frames).tobytes())
        for u in utterances
    ]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_file_holds_the_audio_and_its_features(sepcli, sound, tmp_path, preset):
    paths = [sound("speech/ann/1.flac"), sound("speech/bob/1.wav", rate=44_100, subtype="FLOAT")]
    paths[1].with_suffix(".phn").write_text("0 4410 aa\n")
    sepcli("featurize", "speech", "--preset", preset, "-o", "f.h5")
    features = read_features([tmp_path / "f.h5"], PRESETS[preset])
    for path, entry, utterance in zip(
        paths, features.list_entries(), features.list_utterances(), strict=True
    ):
        samples, rate = read_audio(path)
        expected = compute_log_power(samples, rate, PRESETS[preset])
        np.testing.assert_array_equal(entry.open().read(0, len(samples)), samples)
        np.testing.assert_allclose(utterance.read(0, utterance.frames), expected, atol=1e-4)
        np.testing.assert_allclose(utterance.mean_power, np.exp(expected).mean(axis=0), rtol=1e-3)
    assert utterance.transcript.phone_spans[0].end == pytest.approx(0.1)
    with h5py.File(tmp_path / "f.h5") as file:
        assert file["sample_bits"][:].tolist() == [16, 32]
        np.testing.assert_allclose(file["log_power"][file["frame_starts"][1] :], expected, atol=1e-4)


def test_blocks_leave_no_seams(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(featurizing, "_BLOCK_SAMPLES", 5000)
    path, analysis = sound("a.wav", 40_000), PRESETS["default"]
    entries, writer = find_entries([path]), featurizing.FeatureWriter(tmp_path / "f.h5", analysis)
    writer.add_entry(entries[0], "", jobs=2)
    writer.finish(entries, None, "")
    (utterance,) = read_features([tmp_path / "f.h5"]).list_utterances()
    expected = compute_log_power(*read_audio(path), analysis)
    np.testing.assert_allclose(utterance.read(0, utterance.frames)[2:-3], expected[2:-3], atol=1e-2)


def test_pipes_shards_and_like_give_the_same_file(sepcli, demo, tmp_path):
    sepcli("featurize", demo / "test", "--hop-ms", 20, "-o", "whole.h5")
    (tmp_path / "piped.h5").write_bytes(sepcli("featurize", demo / "test", "--like", "whole.h5").stdout)
    for index in (1, 2):
        sepcli("featurize", demo / "test", "--hop-ms", 20, "--shard", f"{index}/2", "-o", f"{index}.h5")
    whole = contents(tmp_path / "whole.h5")
    assert whole == contents(tmp_path / "piped.h5") == contents(tmp_path / "2.h5", tmp_path / "1.h5")
    with pytest.raises(SepcliError, match="missing shard 2/2"):
        read_features([tmp_path / "1.h5"])
    summary = json.loads(sepcli("inspect", "--json", "-", stdin=(tmp_path / "piped.h5").read_bytes()).stdout)
    assert (summary["kind"], summary["with_transcripts"], list(summary["speakers"])) == (
        "features",
        8,
        ["ann", "bob"],
    )
    assert b"sepcli featurize" in sepcli("inspect", "1.h5").stdout


def test_audio_comes_through_a_pipe(sepcli, sound, tmp_path):
    path = sound("a.flac")
    sepcli("featurize", "-", "-o", "f.h5", stdin=path.read_bytes())
    (entry,) = read_features([tmp_path / "f.h5"]).list_entries()
    np.testing.assert_array_equal(entry.open().read(0, 8000), read_audio(path)[0])


def test_a_bad_file_is_named_and_the_rest_are_done(sepcli, sound, tmp_path):
    sound("ann/1.wav").with_name("2.wav").write_text("not audio")
    assert "2.wav" in sepcli("featurize", "ann", "-o", "f.h5", status=1).stderr
    assert [row[0] for row in contents(tmp_path / "f.h5")] == ["ann/1"]
    sound("ann/2.wav")
    assert "up to date" not in sepcli("featurize", "ann", "-o", "f.h5").stderr
    assert "up to date" in sepcli("featurize", "ann", "-o", "f.h5").stderr


def test_an_input_is_never_replaced(sepcli, sound):
    before = (path := sound("ann/1.wav")).read_bytes()
    assert "replace an input" in sepcli("featurize", "ann", "-o", path, status=1).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_job_resumes(sepcli, sound, tmp_path, number):
    sound("a.wav")
    (tmp_path / "wav.scp").write_text(
        "a echo >> runs; cat a.wav |\n"
        f"b test -d spared || {{ mkdir spared; kill -{int(number)} $PPID; }}; cat a.wav |\n"
    )
    call = "featurize", "wav.scp", "--allow-commands", "-j", 1, "-o"
    (tmp_path / "tmp").mkdir()
    assert (
        sepcli(*call, "out/f.h5", status=-number, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")}).stderr
        == ""
    )
    assert not (tmp_path / "out/f.h5").exists()
    sepcli(*call, "out/f.h5")
    assert (tmp_path / "runs").read_text() == "\n"
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["f.h5"]
    sepcli(*call, "clean.h5")
    assert contents(tmp_path / "out/f.h5") == contents(tmp_path / "clean.h5")


@pytest.mark.parametrize("spare", [-30_000, -3000, -1])
def test_a_full_disk_gets_one_line_and_keeps_the_earlier_file(sepcli, sound, tmp_path, spare):
    sound("ann/1.wav")
    sepcli("featurize", "ann", "-o", "f.h5")
    before = (tmp_path / "f.h5").read_bytes()
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + spare,) * 2)  # noqa: E731
    done = sepcli("featurize", "ann", "-o", "f.h5", "--force", status=1, preexec_fn=limit)
    assert done.stderr == "sepcli: error: f.h5: File too large\n"
    assert (tmp_path / "f.h5").read_bytes() == before
