import csv
import json
import shutil

import numpy as np
import pytest
from result_fixtures import RATE, generate_noise, write_reference, write_result

from sepcli.files.audio import read_audio, write_wav
from sepcli.metrics.summary import MixtureScores
from sepcli.models.labels import Span
from sepcli.runtime.shards import Shard
from sepcli.storage.scores import ScoreCheckpoint

LEAKS_DB = {"a": 10, "b": 20, "c": 30, "d": 40}
FAST_OPTIONS = ("--reference", "ref", "--measures", "si-sdr,snr")


@pytest.fixture
def result(tmp_path):
    write_reference(tmp_path / "ref")
    return write_result(tmp_path / "out", tmp_path / "ref", LEAKS_DB)


@pytest.fixture
def scores(sepcli, result):
    return lambda *arguments, **options: json.loads(sepcli("score", *arguments, "--json", **options).stdout)


def test_json_has_each_mixture_the_mean_and_the_groups(scores):
    content = scores("out", "--reference", "ref", "--by", "room")
    assert {m["id"]: m["snr_gain"] for m in content["mixtures"]} == pytest.approx(LEAKS_DB)
    assert [source["track"] for source in content["mixtures"][0]["sources"]] == ["s2", "s1"]
    assert content["mean"]["si_sdr_improvement"] == pytest.approx(25, abs=0.3)
    assert {"sdr", "sir", "sar", "stoi", "stoi_improvement"} < set(content["mean"])
    gains = {
        (kind, label): row["snr_gain"]
        for kind, rows in content["groups"].items()
        for label, row in rows.items()
    }
    expected = {
        ("ratio_db", "6"): 20,
        ("sex_pair", "FM"): 35,
        ("talkers", "same-sex"): 15,
        ("room", "big"): 30,
    }
    expected |= {
        ("source_sex", "M"): 35,
        ("source_sex", "F"): 130 / 6,
        ("talkers,ratio_db", "same-sex,-3"): 20,
    }
    assert {key: gains[key] for key in expected} == pytest.approx(expected)


def test_the_table_and_the_csv(sepcli, result):
    lines = sepcli("score", "out", *FAST_OPTIONS, "--each").stdout.decode().splitlines()
    assert (lines[1].split()[::5], lines[-1].split()[::5]) == (["a", "10.00"], ["mean", "25.00"])
    rows = list(csv.DictReader(sepcli("score", "out", *FAST_OPTIONS, "--csv").stdout.decode().splitlines()))
    assert [(row["id"], row["source"], row["ratio_db"]) for row in rows[2:4]] == [
        ("b", "s1", "-3"),
        ("b", "s2", "-3"),
    ]
    assert float(rows[2]["snr"]) == pytest.approx(20)


def test_directories_files_pipes_and_result_shards_score_alike(sepcli, scores, result, tmp_path):
    result.pack_hdf5(tmp_path / "all.h5", list(LEAKS_DB), None, "")
    for index, ids in enumerate(["ad", "bc"], 1):
        result.pack_hdf5(tmp_path / f"{index}.h5", ids, Shard(index, 2, "run"), "")
    expected = scores("out", *FAST_OPTIONS)
    assert scores("-", *FAST_OPTIONS, stdin=(tmp_path / "all.h5").read_bytes()) == expected
    assert scores("1.h5", "2.h5", *FAST_OPTIONS, "-j", 2) == expected
    assert "missing shard 2/2" in sepcli("score", "1.h5", *FAST_OPTIONS, status=1).stderr


def test_shards_merge_to_the_whole_and_only_to_the_whole(sepcli, scores, tmp_path):
    for index in (1, 2):
        sepcli("score", "out", *FAST_OPTIONS, "--shard", f"{index}/2", "-o", f"{index}.json")
    assert scores("2.json", "1.json") == scores("out", *FAST_OPTIONS)
    assert "missing shard 2/2" in sepcli("score", "1.json", status=1).stderr
    assert "repeated" in sepcli("score", "1.json", "2.json", "1.json", status=1).stderr
    sepcli("score", "out", *FAST_OPTIONS, "--shard", "2/2", "--keep-order", "-o", "2.json")
    assert "other options" in sepcli("score", "1.json", "2.json", status=1).stderr
    (tmp_path / "2.json").write_text((tmp_path / "1.json").read_text()[:300])
    assert "2.json: is not a whole score file" in sepcli("score", "1.json", "2.json", status=1).stderr


def test_what_is_missing_is_an_error_and_not_a_smaller_result(sepcli, scores, tmp_path):
    write_result(tmp_path / "few", tmp_path / "ref", {"a": 10})
    process = sepcli("score", "few", *FAST_OPTIONS, status=1)
    assert "no result for b, c, d" in process.stderr and not process.stdout
    assert scores("few", *FAST_OPTIONS, "--partial")["mean"]["snr"] == pytest.approx(10)
    (tmp_path / "ref/s2/c.wav").unlink()
    assert "s2: has no audio for c" in sepcli("score", "out", *FAST_OPTIONS, status=1).stderr


def test_a_bad_track_is_named_and_its_scores_cannot_be_merged(sepcli, result, tmp_path):
    (tmp_path / "out/s1/b.wav").write_bytes(b"rubbish")
    assert "b.wav" in sepcli("score", "out", *FAST_OPTIONS, "-o", "s.json", status=1).stderr
    assert len(json.loads((tmp_path / "s.json").read_text())["mixtures"]) == 3
    assert "lacks the scores of b" in sepcli("score", "s.json", status=1).stderr


def test_librimix_directories_and_another_programs_tracks(sepcli, scores, tmp_path):
    (tmp_path / "ref/recipe.csv").unlink()
    (tmp_path / "out/report.jsonl").unlink()
    (tmp_path / "ref/mix").rename(tmp_path / "ref/mix_clean")
    shutil.copytree(tmp_path / "out/s1", tmp_path / "ref/mix_both")
    assert "over ref/mix_clean" in sepcli("score", "out", *FAST_OPTIONS).stderr
    assert scores("out", *FAST_OPTIONS)["mean"]["snr_gain"] == pytest.approx(25)
    assert scores("out", *FAST_OPTIONS, "--mixtures", "mix_both")["mixtures"][0]["sources"][1][
        "snr_gain"
    ] == pytest.approx(0)


def test_the_unseparated_baseline_improves_nothing(scores):
    mean = scores("--unseparated", *FAST_OPTIONS)["mean"]
    assert [mean["si_sdr_improvement"], mean["snr_gain"], mean["snr"]] == pytest.approx([0, 0, 0], abs=1e-5)


def test_silence_is_noted_and_kept_out_of_the_means(sepcli, result, tmp_path):
    write_wav(tmp_path / "ref/s2/a.wav", np.zeros(RATE), RATE)
    process = sepcli("score", "out", "--reference", "ref", "--json")
    content = json.loads(process.stdout)
    assert "a: measures that a silent" in process.stderr
    assert content["mixtures"][0]["sources"][1]["si_sdr"] is None
    assert content["mean"]["snr"] == pytest.approx(190 / 7)


def test_overlaps_and_excerpts(scores, tmp_path):
    write_result(tmp_path / "part", tmp_path / "ref", {"a": 10}, {"start": 0.25, "end": 0.75})
    for track in ("s1", "s2"):
        samples = read_audio(tmp_path / "ref" / track / "a.wav")[0][2000:6000].copy()
        samples[2000:] += generate_noise(99, 0.25) / 10
        write_wav(tmp_path / "part" / track / "a.wav", samples, RATE)
    (tmp_path / "ref/turns.rttm").write_text(
        "SPEAKER a 1 0 0.75 <NA> <NA> ann\nSPEAKER a 1 0.5 0.5 <NA> <NA> kim\n"
    )
    assert scores("part", *FAST_OPTIONS, "--partial")["mean"]["snr"] == pytest.approx(23, abs=0.3)
    assert scores("part", *FAST_OPTIONS, "--partial", "--overlaps")["mean"]["snr"] == pytest.approx(
        20, abs=0.3
    )


def test_keywords_and_word_errors_from_the_report(sepcli, scores, tmp_path):
    hypotheses = ["lay white by k two soon", "bin red at f two now"]
    write_result(tmp_path / "out", tmp_path / "ref", LEAKS_DB, {"transcripts": hypotheses})
    mean = scores("out", *FAST_OPTIONS)["mean"]
    assert (mean["keyword_accuracy"], mean["keyword_accuracy_best"], mean["word_error_rate"]) == (
        0.5,
        1,
        3 / 12,
    )
    rows = [line.split() for line in sepcli("score", "out", *FAST_OPTIONS).stdout.decode().splitlines()]
    assert ["different-sex", "50.0", "50.0", "50.0"] in rows


def test_pocketsphinx_recognises_clean_grid_sentences(sepcli, speech):
    sepcli("mix", speech / "grid/test", "--challenge", "-n", 3, "-o", "ref")
    process = sepcli(
        "score",
        "ref",
        *FAST_OPTIONS,
        "--json",
        "--recogniser",
        "pocketsphinx",
        "--grammar",
        speech / "grid/grid.jsgf",
    )
    assert json.loads(process.stdout)["mean"]["word_error_rate"] < 0.3


def test_a_word_model_recognises_clean_grid_sentences(sepcli, speech):
    sepcli("mix", speech / "grid/test", "--challenge", "-n", 3, "-o", "ref")
    sepcli("featurize", *sorted(speech.glob("grid/train/s1/*.flac"))[::2], "-o", "feats.h5")
    sepcli("train-si", "feats.h5", "--topology", "words", "--steps", 2, "-o", "words.h5")
    grammar = speech / "grid/grid.jsgf"
    process = sepcli(
        "score", "ref", *FAST_OPTIONS, "--json", "--recogniser", "words.h5", "--grammar", grammar
    )
    assert json.loads(process.stdout)["mean"]["word_error_rate"] < 0.3


def test_a_killed_job_redoes_only_what_has_changed(tmp_path):
    first, second = (MixtureScores("a", [{"snr": value}]) for value in (1.0, 2.0))
    ScoreCheckpoint(tmp_path / "s.json", "settings", resume=True).get_or_compute("a", "old", lambda: first)
    cache = ScoreCheckpoint(tmp_path / "s.json", "settings", resume=True)
    assert (
        cache.get_or_compute("a", "old", lambda: second),
        cache.get_or_compute("a", "new", lambda: second),
    ) == (first, second)
    cache.discard()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("out", 2, "--reference"),
        ("-r ref", 2, "--unseparated"),
        ("out -r ref --measures mos", 2, "mos"),
        ("out -r nowhere", 1, "not a reference"),
        ("out -r ref --overlaps", 1, "no turns.rttm"),
        ("out -r ref --by colour", 1, "Room"),
        ("out -r ref -o ref/recipe.csv", 1, "replace an input"),
    ],
)
def test_invalid_input_is_refused(sepcli, result, arguments, status, cause):
    assert cause in sepcli("score", *arguments.split(), status=status).stderr


def test_der_needs_only_an_rttm_file(sepcli, tmp_path):
    write_reference(tmp_path / "ref", ["a"])
    write_result(tmp_path / "out", tmp_path / "ref", {"a": 10}, turns=[Span(0, 0.6, "voice1")])
    (tmp_path / "truth.rttm").write_text("SPEAKER a 1 0 1 <NA> <NA> ann\n")
    for collar, expected in ((0, "40.0"), (0.4, "33.3")):
        table = sepcli("score", "out", "-r", "truth.rttm", "--collar", collar).stdout.decode()
        assert table.splitlines()[-1].split() == ["mean", "1", expected, expected, "0.0", "0.0", "100.0"]


def test_scores_name_their_system_and_never_mix_runs(sepcli, demo, tmp_path):
    def run_score(*arguments):
        return json.loads(sepcli("score", *arguments, "--json").stdout)

    sepcli("mix", demo / "recipe.csv", "-o", "ref")
    shutil.copytree(tmp_path / "ref/mix", tmp_path / "audio")
    for index, estimate in enumerate(("soft", "hard"), 1):
        sepcli("separate", "audio", "--end", 1, "--effort", "low", "--estimate", estimate, "-o", estimate)
        sepcli("score", estimate, *FAST_OPTIONS, "--shard", f"{index}/2", "-o", f"{index}.json")
    assert (
        "another system than 1.json (estimate hard, not soft)"
        in sepcli("score", "1.json", "2.json", status=1).stderr
    )
    sepcli("score", "soft", *FAST_OPTIONS, "--shard", "2/2", "-o", "2.json")
    assert run_score("1.json", "2.json")["system"]["options"]["estimate"] == "soft"

    corrupted, removed, *others = sorted((tmp_path / "audio").glob("*.wav"))
    corrupted.write_bytes(b"not audio")
    removed.unlink()
    sepcli("separate", "audio", "--end", 1, "--effort", "low", "--estimate", "soft", "-o", "soft", status=1)
    assert (
        f"no result for {corrupted.stem}, {removed.stem}"
        in sepcli("score", "soft", *FAST_OPTIONS, status=1).stderr
    )
    ids = [mixture["id"] for mixture in run_score("soft", *FAST_OPTIONS, "--partial")["mixtures"]]
    assert ids == [path.stem for path in others]
