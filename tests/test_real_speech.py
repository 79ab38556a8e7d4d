"""Separation quality on real speech. Each floor is 0.3 dB below release 0.1.0's score on the same mixtures."""

import csv
import json

import pytest

MIXTURE_COUNT = 4
TOLERANCE_DB = 0.3
DER_CEILING = 0.339  # a point above the figure in docs/benchmarks.md
AN4_SPEAKERS = ("fash", "fbbh", "fclc", "fejs", "ffmm", "mblb", "mblw", "mbmg", "mcel", "mcen")


@pytest.fixture
def measure(sepcli, speech, tmp_path):
    """Returns the mean SI-SDR improvement of a command on the first mixtures of a recipe."""

    def measure_improvement(recipe, *command, rate=16_000):
        lines = (speech / "mixtures" / f"{recipe}.csv").read_text().splitlines(keepends=True)
        (tmp_path / "recipe.csv").write_text("".join(lines[: 1 + MIXTURE_COUNT]))
        sepcli("mix", "recipe.csv", "--root", speech, "--rate", rate, "-o", "reference")
        sepcli(*command, "reference/mix", "-o", "result")
        scores = sepcli("score", "result", "-r", "reference", "--measures", "si_sdr", "--json").stdout
        return json.loads(scores)["mean"]["si_sdr_improvement"]

    return measure_improvement


def list_an4_directories(speech):
    return [speech / "an4/wav/an4_clstk" / name for name in AN4_SPEAKERS]


def test_enrolled_speakers(sepcli, speech, measure):
    with (speech / "mixtures/known.csv").open() as file:
        rows = list(csv.DictReader(file))[:MIXTURE_COUNT]
    names = sorted({row[f"speaker_{number}_ID"] for row in rows for number in (1, 2)})
    sepcli("featurize", *(speech / "libri/enrol" / name for name in names), "-o", "features.h5")
    sepcli("train-sd", "features.h5", "-o", "sd.h5")
    assert measure("known", "separate", "--model", "sd.h5") > 13.77 - TOLERANCE_DB


def test_unknown_speakers(measure):
    assert measure("unseen", "separate") > 6.56 - TOLERANCE_DB


def test_algonquin_preset(sepcli, speech, measure):
    options = "--preset", "algonquin", "--group-by", "sex"
    sepcli("featurize", *list_an4_directories(speech), *options, "-o", "features.h5")
    sepcli("train-si", "features.h5", "--gaussians", 32, "-o", "si.h5")
    sepcli("train-sd", "features.h5", "--model", "si.h5", "--states", 128, "-o", "sd.h5")
    command = "algonquin", "--model", "sd.h5", "--speakers", "f,m"
    assert measure("digits", *command, rate=8000) > 3.74 - TOLERANCE_DB


def test_weiss_preset(sepcli, speech, measure):
    options = "--preset", "weiss", "--transcripts", speech / "an4/etc/an4_train.transcription"
    sepcli("featurize", *list_an4_directories(speech), *options, "-o", "features.h5")
    sepcli(
        "train-si", "features.h5", "--lexicon", speech / "an4/etc/an4.dic", "--gaussians", 2, "-o", "si.h5"
    )
    sepcli("train-sd", "features.h5", "--model", "si.h5", "-o", "sd.h5")
    sepcli("eigenvoice", "sd.h5", "-o", "eigenvoices.h5")
    assert measure("digits", "separate", "--model", "eigenvoices.h5") > 1.07 - TOLERANCE_DB


def test_meetings_and_a_call(sepcli, speech, tmp_path):
    sepcli("separate", *sorted(speech.glob("meeting/*.flac")), "--effort", "low", "-o", "result")
    scores = json.loads(sepcli("score", "result", "-r", speech / "meeting", "--json").stdout)
    assert scores["mean"]["der"] < DER_CEILING
    reports = {
        line["id"]: line
        for line in map(json.loads, (tmp_path / "result/report.jsonl").read_text().splitlines())
    }
    assert reports["sample"]["speaker_count"] == reports["dev00"]["speaker_count"] == 2
