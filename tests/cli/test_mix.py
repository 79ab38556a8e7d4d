from itertools import pairwise

import numpy as np
import pytest
from result_fixtures import RATE, generate_noise

from sepcli.files.audio import read_audio, write_wav
from sepcli.formats.recipes import read_recipe
from sepcli.formats.rttm import read_rttm

HEADER = "mixture_ID,source_1_path,source_1_gain,source_2_path,source_2_gain"


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    """Three speakers with utterances of 1, 2 and 3 s, and 0.3 s of a tone at another rate."""
    for n, speaker in enumerate(["ann", "bob", "cat"]):
        for seconds in (1, 2, 3):
            write_wav(
                tmp_path / "speech" / speaker / f"{seconds}.wav",
                generate_noise(10 * n + seconds, seconds),
                RATE,
            )
    write_wav(tmp_path / "hum/tone.wav", np.sin(2 * np.pi * 500 * np.arange(13_230) / 44_100), 44_100)
    (tmp_path / "speech/ann/1.txt").write_text("Hello there\n")
    (tmp_path / "sexes.csv").write_text("ann,female\nbob,male\ncat,female\n")
    (tmp_path / "r.csv").write_text(f"{HEADER}\nx,ann/1.wav,0.5,bob\\2.wav,30\n")


def signals(folder, id, names=("s1", "s2", "mix")):
    return [read_audio(folder / name / f"{id}.wav")[0] for name in names]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*.*")
        if path.suffix in (".wav", ".csv", ".rttm")
    }


@pytest.mark.parametrize(("options", "length"), [((), RATE), (("--pad",), 2 * RATE)])
def test_a_recipe_is_cut_or_padded_and_never_clips(sepcli, tmp_path, options, length):
    sepcli("mix", "r.csv", "--root", "speech", "-o", "ref", *options)
    first, second, mixture = signals(tmp_path / "ref", "x")
    np.testing.assert_array_equal(first, np.pad(0.5 * generate_noise(1), (0, length - RATE)))
    np.testing.assert_array_equal(second, 30 * generate_noise(12, 2)[:length])
    np.testing.assert_array_equal(mixture, first + second)
    assert [s.transcript for s in read_recipe(tmp_path / "ref/recipe.csv")[0].sources] == ["hello there", ""]


def test_a_recipes_noise_is_resampled_and_repeated(sepcli, tmp_path):
    (tmp_path / "speech/r.csv").write_text(
        f"{HEADER},noise_path,noise_gain\nx,ann/1.wav,1,bob/2.wav,1,tone.wav,0.1\n"
    )
    sepcli("mix", "speech/r.csv", "--noise-root", "hum", "--rate", 16_000, "-o", "ref")
    first, second, hum, mixture = signals(tmp_path / "ref", "x", ("s1", "s2", "noise", "mix"))
    tone = 0.1 * np.sin(2 * np.pi * 500 * np.arange(16_000) / 16_000)
    np.testing.assert_allclose(hum[10_000:14_000], tone[10_000:14_000], atol=1e-4)
    np.testing.assert_allclose(mixture, first + second + hum, atol=1e-6)
    sepcli("mix", "speech/r.csv", "--clean", "-o", "clean")
    assert not (tmp_path / "clean/noise").exists()


def test_random_pairs_have_their_conditions_and_their_recipe_remakes_them(sepcli, tmp_path):
    options = (
        "-n",
        6,
        "--ratios",
        "-6,3",
        "--pairs",
        "same-sex,different-sex,same-talker",
        "--sexes",
        "sexes.csv",
    )
    sepcli("mix", "speech", *options, "-o", "ref")
    recipe = read_recipe(tmp_path / "ref/recipe.csv")
    assert [(len({s.speaker for s in m.sources}), len({s.sex for s in m.sources})) for m in recipe[::2]] == [
        (2, 1),
        (2, 2),
        (1, 1),
    ]
    for mixture, ratio_db in zip(recipe, [-6, 3] * 3, strict=True):
        first, second, _ = signals(tmp_path / "ref", mixture.id)
        assert (
            mixture.ratio_db
            == ratio_db
            == pytest.approx(10 * np.log10(first @ first / (second @ second)), abs=1e-3)
        )
        assert mixture.sources[0].path != mixture.sources[1].path
    sepcli("mix", "ref/recipe.csv", "-o", "again")
    sepcli("mix", "speech", *options, "--seed", 1, "-o", "other")
    assert contents(tmp_path / "again") == contents(tmp_path / "ref") != contents(tmp_path / "other")


def test_drawn_mixtures_are_distinct(sepcli, tmp_path):
    sepcli("mix", "speech", "--ratios", "-3,3", "-o", "ref")
    recipe = read_recipe(tmp_path / "ref/recipe.csv")
    louder_first = {tuple(s.path for s in m.sources[:: 1 if m.ratio_db > 0 else -1]) for m in recipe}
    assert len(recipe) == len(louder_first) == 9 * 6
    assert "only 27 distinct" in sepcli("mix", "speech", "-n", 28, "-o", "more", status=1).stderr


@pytest.mark.parametrize("working_directory", [".", "hum"])
def test_a_recipe_holds_no_absolute_path_and_remakes_its_mixtures(sepcli, tmp_path, working_directory):
    cwd = tmp_path / working_directory
    sepcli("mix", tmp_path / "speech", "-n", 2, "-o", tmp_path / "ref", cwd=cwd)
    assert tmp_path.name not in (tmp_path / "ref/recipe.csv").read_text()
    sepcli("mix", tmp_path / "ref/recipe.csv", "-o", tmp_path / "again", cwd=cwd)
    assert contents(tmp_path / "again") == contents(tmp_path / "ref")


def test_a_recipe_remakes_a_mixture_of_kaldi_segments(sepcli, tmp_path):
    tables = {
        "wav.scp": "talk 3.wav",
        "segments": "ann-1 talk 0 1\nbob-1 talk 1 2",
        "text": "ann-1 hello\nbob-1 goodbye",
        "3.txt": "hello goodbye",
    }
    for name, text in tables.items():
        (tmp_path / "speech/cat" / name).write_text(text)
    sepcli("mix", "speech/cat", "-n", 1, "-o", "ref")
    sepcli("mix", "ref/recipe.csv", "-o", "again")
    (mixture,) = read_recipe(tmp_path / "again/recipe.csv")
    assert {source.transcript for source in mixture.sources} == {"hello", "goodbye"}
    assert len(signals(tmp_path / "again", mixture.id)[2]) == RATE
    assert contents(tmp_path / "again") == contents(tmp_path / "ref")


def test_a_stereo_noise_gives_its_first_channel(sepcli, sound, tmp_path):
    sound("n.wav", np.stack([generate_noise(50), generate_noise(51)], axis=1), RATE, subtype="FLOAT")
    (tmp_path / "r.csv").write_text(f"{HEADER},noise_path\nx,speech/ann/1.wav,1,speech/bob/1.wav,1,n.wav\n")
    sepcli("mix", "r.csv", "-o", "ref")
    np.testing.assert_array_equal(signals(tmp_path / "ref", "x", ["noise"])[0], generate_noise(50))


def test_a_wsj0_2mix_list_is_a_recipe(sepcli, tmp_path):
    (tmp_path / "mix_2_spk_tt.txt").write_text("ann/1.wav 1.7413 bob/2.wav -1.7413\n")
    sepcli("mix", "mix_2_spk_tt.txt", "--root", "speech", "-o", "ref")
    first, second, _ = signals(tmp_path / "ref", "1_1.7413_2_-1.7413")
    assert 10 * np.log10(first @ first / (second @ second)) == pytest.approx(3.4826, abs=1e-3)
    assert [s.speaker for s in read_recipe(tmp_path / "ref/recipe.csv")[0].sources] == ["ann", "bob"]


def test_a_second_corpus_at_another_rate(sepcli, tmp_path):
    sepcli("mix", "speech", "--with", "hum", "-n", 2, "-o", "ref")
    assert {m.sources[1].speaker for m in read_recipe(tmp_path / "ref/recipe.csv")} == {"hum"}
    samples, rate = read_audio(tmp_path / "ref/mix/mix-001.wav")
    assert (len(samples), rate) == (0.3 * RATE, RATE)


def test_shards_together_make_what_one_job_does(sepcli, tmp_path):
    sepcli("mix", "speech", "-n", 5, "-o", "whole")
    sepcli("mix", "speech", "-n", 5, "-o", "ref", "--shard", "2/2")
    assert "every shard" in sepcli("score", "--unseparated", "-r", "ref", status=1).stderr
    sepcli("mix", "speech", "-n", 5, "-o", "ref", "--shard", "1/2")
    assert contents(tmp_path / "ref") == contents(tmp_path / "whole")


def test_a_second_run_redoes_what_is_stale_and_names_what_is_bad(sepcli, tmp_path):
    rows = [f"{n},speech/ann/{n}.wav,1,speech/bob/{n}.wav,1" for n in (1, 2, 3)]
    (tmp_path / "r.csv").write_text("\n".join([HEADER, *rows, "4,speech/ann/1.wav,1,speech/cat/9.wav,1"]))
    assert "cat/9.wav" in sepcli("mix", "r.csv", "-o", "ref", status=1).stderr
    write_wav(tmp_path / "speech/cat/9.wav", generate_noise(7), RATE)
    write_wav(tmp_path / "speech/bob/1.wav", generate_noise(8), RATE)
    (tmp_path / "ref/s1/2.wav").unlink()
    assert "made: 3, up to date: 1" in sepcli("mix", "r.csv", "-o", "ref").stderr
    np.testing.assert_array_equal(signals(tmp_path / "ref", "1")[1], generate_noise(8))


def test_another_recipe_keeps_the_earlier_mixtures(sepcli, tmp_path):
    sepcli("mix", "speech", "-n", 1, "-o", "ref")
    assert "keeps 1 earlier" in sepcli("mix", "r.csv", "--root", "speech", "-o", "ref").stderr
    assert [mixture.id for mixture in read_recipe(tmp_path / "ref/recipe.csv")] == ["mix-000", "x"]


def test_the_challenge_has_three_conditions_six_ratios_and_one_white(sepcli, tmp_path):
    for n, speaker in enumerate(["s1", "s2", "s4"]):
        for k, code in enumerate(["bwaf2n", "lwbk9s", "prif3a", "sgwk2p", "bbaazs"]):
            write_wav(
                tmp_path / "grid" / speaker / f"{code}.wav", generate_noise(10 * n + k, 0.1 + k / 100), RATE
            )
    sepcli("mix", "grid", "--challenge", "-n", 18, "-o", "ref")
    cells = set()
    for mixture in read_recipe(tmp_path / "ref/recipe.csv"):
        target, masker = mixture.sources
        said, other = target.transcript.split(), masker.transcript.split()
        assert target.transcript in ("bin white at f two now", "lay white by k nine soon")
        assert all(said[n] != other[n] for n in (1, 3, 4))
        assert len(signals(tmp_path / "ref", mixture.id)[2]) == len(read_audio(tmp_path / masker.path)[0])
        cells.add((target.speaker == masker.speaker, target.sex == masker.sex, mixture.ratio_db))
    assert len(cells) == 18 and {cell[2] for cell in cells} == {6, 3, 0, -3, -6, -9}


def test_a_conversations_audio_follows_its_turns(sepcli, tmp_path):
    sepcli(
        "mix", "speech", "--conversation", "--length", 7, "--turn", "1,2", "--overlap", "0.2,0.5", "-o", "ref"
    )
    (mixture,) = read_recipe(tmp_path / "ref/recipe.csv", need_paths=False)
    turns = read_rttm(tmp_path / "ref/turns.rttm")[mixture.id]
    assert (turns[0].start, turns[-1].end) == pytest.approx((0, 7))
    for turn, following in pairwise(turns):
        assert turn.label != following.label
        assert 1 <= turn.end - turn.start <= 2 and 0.199 < turn.end - following.start < 0.501
    for source, samples in zip(mixture.sources, signals(tmp_path / "ref", mixture.id), strict=False):
        speaking = np.zeros(7 * RATE, bool)
        for turn in turns:
            speaking[round(turn.start * RATE) : round(turn.end * RATE)] |= turn.label == source.speaker
        np.testing.assert_array_equal(samples != 0, speaking)
        assert len(np.unique(samples[speaking])) > 0.99 * speaking.sum()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("r.csv", 1, "--root"),
        ("r.csv -n 3", 2, "--count is only for a corpus"),
        ("speech --length 9", 2, "only for --conversation"),
        ("speech --ratios nan", 2, "not a finite number"),
        ("speech --conversation", 1, "shorter --length"),
        ("speech --pairs same-sex", 1, "--sexes"),
        ("speech --challenge", 1, "GRID"),
        ("speech/ann", 1, "only one speaker"),
    ],
)
def test_refusals_write_nothing(sepcli, tmp_path, arguments, status, cause):
    assert cause in sepcli("mix", *arguments.split(), "-o", "ref", status=status).stderr
    assert not (tmp_path / "ref").exists()


def test_nothing_is_written_outside_the_folder_or_over_an_input(sepcli, tmp_path):
    (tmp_path / "r.csv").write_text(f"{HEADER}\n../../x,ann/1.wav,1,bob/2.wav,1\n")
    assert "cannot name a file" in sepcli("mix", "r.csv", "--root", "speech", "-o", "ref", status=1).stderr
    (tmp_path / "r.csv").write_text(f"{HEADER}\n1,s1/1.wav,2,bob/2.wav,1\n")
    (tmp_path / "speech/ann").rename(tmp_path / "speech/s1")
    arguments = ("mix", "r.csv", "--root", "speech", "-o", "speech")
    assert "speech/s1/" in sepcli(*arguments, status=1).stderr
    assert "replace an input" in sepcli(*arguments, "--overwrite", status=1).stderr
