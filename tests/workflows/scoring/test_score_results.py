import json
import shutil
from itertools import product

import numpy as np
import pytest
import soxr
from result_fixtures import RATE, write_reference, write_result

from sepcli.errors import SepcliError
from sepcli.files.audio import read_audio, write_wav
from sepcli.formats.rttm import format_rttm
from sepcli.models.labels import Span
from sepcli.runtime.shards import Shard
from sepcli.storage.scores import read_csv
from sepcli.workflows.scoring.score import score_results

LEAKS_DB = {"a": 10, "b": 20, "c": 30, "d": 40}
RESULT_TURNS = [Span(0, 0.5, "voice1"), Span(0.5, 1, "voice2")]
REFERENCE_TURNS = {id: [Span(0, 0.5, "ann"), Span(0.5, 1, "kim")] for id in "abc"} | {
    "d": [Span(0, 2, "ann")]
}
EXPECTED_DER = {
    "der": 1.5 / 5,
    "der_miss": 1 / 5,
    "der_false_alarm": 0,
    "der_confusion": 0.5 / 5,
    "speaker_count_accuracy": 0.75,
}


@pytest.fixture(autouse=True)
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_reference(tmp_path / "ref")
    return write_result(tmp_path / "out", tmp_path / "ref", LEAKS_DB, turns=RESULT_TURNS)


def write_turns(path_template, tmp_path, turns=REFERENCE_TURNS):
    for id, spans in turns.items():
        path = tmp_path / path_template.format(id)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(format_rttm(id, spans))


@pytest.mark.parametrize(
    ("template", "reference"),
    [("all.rttm", "all.rttm"), ("truth/{}.RTTM", "truth"), ("truth/turns/{}.rttm", "truth")],
)
def test_der_is_pooled_over_reference_speech(tmp_path, template, reference):
    write_turns(template, tmp_path)
    assert score_results("out", reference).compute_means() == pytest.approx(EXPECTED_DER)
    with pytest.raises(SepcliError, match="only the der"):
        score_results("out", reference, measures="snr")


@pytest.mark.parametrize("template", ["ref/turns.rttm", "ref/turns/{}.rttm"])
def test_tracks_and_turns_give_both_kinds_of_measure_in_every_format(tmp_path, template):
    write_turns(template, tmp_path)
    report = score_results("out", "ref", measures=["snr", "der"], by="room", output="s.json")
    assert report.compute_means() == pytest.approx(EXPECTED_DER | {"snr": 25, "snr_gain": 25})
    assert score_results("s.json", output="s.csv").mixtures == report.mixtures
    assert read_csv(tmp_path / "s.csv").mixtures == report.mixtures


def test_another_diarizers_rttm_is_a_result(tmp_path):
    write_turns("truth.rttm", tmp_path)
    write_turns("peer.rttm", tmp_path, dict.fromkeys("abcd", RESULT_TURNS))
    assert score_results("peer.rttm", "truth.rttm").compute_means() == pytest.approx(EXPECTED_DER)


def test_der_of_an_excerpt_covers_that_excerpt(tmp_path):
    write_result(tmp_path / "part", tmp_path / "ref", {"a": 10}, {"start": 10, "end": 11}, turns=RESULT_TURNS)
    write_turns(
        "truth.rttm", tmp_path, {"a": [Span(0, 5, "zed"), Span(5, 10.5, "ann"), Span(10.5, 30, "kim")]}
    )
    means = score_results("part", "truth.rttm").compute_means()
    assert (means["der"], means["speaker_count_accuracy"]) == (0, 1)


def test_missing_turns_are_misses_unless_the_result_is_another_separators(tmp_path):
    write_turns("ref/turns.rttm", tmp_path)
    write_result(tmp_path / "plain", tmp_path / "ref", LEAKS_DB)
    assert score_results("plain", "ref", measures="der").compute_means()["der_miss"] == 1
    for track in ("s1", "s2"):
        shutil.copytree(f"plain/{track}", f"peer/{track}")
    assert list(score_results("peer", "ref", measures=["snr", "der"]).compute_means()) == ["snr", "snr_gain"]


def test_rttm_ids_without_spaces_match_their_recordings(tmp_path):
    write_reference(tmp_path / "ref2", ["my call"])
    write_result(tmp_path / "out2", tmp_path / "ref2", {"my call": 10}, turns=RESULT_TURNS)
    write_turns("truth.rttm", tmp_path, {"my call": RESULT_TURNS})
    assert score_results("out2", "truth.rttm").compute_means()["der"] == 0


def test_by_takes_any_recipe_column_and_the_speaker():
    report = score_results(
        "out", "ref", measures="snr", by=["Speaker 2 sex", "speaker", "ratio_dB", "mixture_id"]
    )
    groups = json.loads(report.format_json())["groups"]
    assert {label: row["snr"] for label, row in groups["Speaker 2 sex"].items()} == pytest.approx(
        {"F": 15, "M": 35}
    )
    assert {label: row["count"] for label, row in groups["speaker"].items()} == {"ann": 4, "kim": 4}
    assert list(groups["mixture_id"]) == list("abcd") and "ratio_dB" not in groups
    assert "speaker kim" in report.format_table()


@pytest.mark.parametrize(
    ("track_template", "mixture_template", "first_number"),
    [
        ("{id}_est{number}.wav", "{id}.wav", 1),
        ("examples/ex_{row}/s{number}_estimate.wav", "examples/ex_{row}/mixture.wav", 0),
        ("audio_results/item{row}_source{number}hat.wav", "audio_results/item{row}_mix.wav", 1),
    ],
)
def test_asteroid_and_speechbrain_outputs_at_another_rate(
    tmp_path, track_template, mixture_template, first_number
):
    def write_copy(source, name):
        samples = soxr.resample(read_audio(tmp_path / source)[0], RATE, 2 * RATE, "VHQ")
        write_wav(tmp_path / "peer" / name, samples / np.abs(samples).max(), 2 * RATE)

    for row, id in enumerate("cadb"):
        write_copy(f"ref/mix/{id}.wav", mixture_template.format(id=id, row=row))
        for index in (0, 1):
            write_copy(
                f"out/s{index + 1}/{id}.wav",
                track_template.format(id=id, row=row, number=first_number + index),
            )
    report = score_results("peer", "ref", measures="si_sdr")
    values = [mixture.sources[0]["si_sdr"] for mixture in report.mixtures]
    assert values == sorted(values) and values[0] > 7  # resampling removes the top 5% of the white noise
    assert report.mixtures[0].notes[0] == "tracks at 16000 Hz were resampled to the references' 8000 Hz"
    if "row" in mixture_template:
        write_copy("ref/s1/a.wav", mixture_template.format(row=1))
        with pytest.raises(SepcliError, match="matches no mixture"):
            score_results("peer", "ref")


@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_an_earlier_table_is_replaced_under_any_name(tmp_path, format):
    for measure in ("si_sdr", "snr"):
        score_results("out", "ref", measures=measure, output="scores.txt", format=format)
    assert "snr" in (tmp_path / "scores.txt").read_text().lower()


@pytest.mark.parametrize("name", ["out/s1/a.wav", "ref/s1/a.wav", "out/report.jsonl", "notes.txt"])
def test_other_files_are_not_replaced(tmp_path, name):
    (tmp_path / "notes.txt").write_text("my notes")
    expected = (tmp_path / name).read_bytes()
    with pytest.raises(SepcliError, match=name):
        score_results("out", "ref", output=name)
    assert (tmp_path / name).read_bytes() == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"measures": "sisdr"}, "measures='sisdr'"),
        ({"collar": -1}, "collar=-1"),
        ({"output": 3}, "output=3"),
        ({"format": "xml"}, "format='xml'"),
    ],
)
def test_invalid_arguments_are_named(arguments, cause):
    with pytest.raises(SepcliError, match=cause):
        score_results("out", "ref", **arguments)


def test_meaningless_values_are_left_out():
    report = score_results("out", "ref", measures="sar")
    assert "sar_improvement" not in report.format_json() + report.format_csv()
    assert "sar" not in score_results(reference="ref", unseparated=True).compute_means()


def score_shards(*jobs):
    for index, (result, reference) in enumerate(jobs, 1):
        score_results(
            result, reference, measures="snr", shard=Shard(index, len(jobs)), output=f"{index}.json"
        )
    return score_results([f"{index + 1}.json" for index in range(len(jobs))])


def test_shards_of_two_other_tools_or_two_references_are_not_merged(tmp_path):
    write_result(tmp_path / "worse", tmp_path / "ref", dict.fromkeys(LEAKS_DB, 5))
    for name, track in product(("out", "worse"), ("s1", "s2")):
        shutil.copytree(f"{name}/{track}", f"bare-{name}/{track}")
    assert score_shards(*[("bare-out", "ref")] * 5).compute_means()["snr"] == pytest.approx(25)
    with pytest.raises(SepcliError, match="the result of a differs"):
        score_shards(("bare-out", "ref"), ("bare-worse", "ref"))
    with pytest.raises(SepcliError, match="one has no record of its system"):
        score_shards(("bare-out", "ref"), ("out", "ref"))
    shutil.copytree("ref", "ref2")
    shutil.copy("out/s1/b.wav", "ref2/s1/b.wav")
    with pytest.raises(SepcliError, match="the reference of b differs"):
        score_shards(("out", "ref"), ("out", "ref2"))
