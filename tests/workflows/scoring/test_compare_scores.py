import csv
import json

import numpy as np
import pytest
from result_fixtures import write_reference, write_result
from scipy import stats

from sepcli.errors import SepcliError
from sepcli.metrics.summary import MixtureScores
from sepcli.storage.scores import ScoreReport
from sepcli.workflows.scoring.compare import compare_scores
from sepcli.workflows.scoring.score import score_results


def build_report(values, mixture_snr=0.0):
    return ScoreReport(
        [
            MixtureScores(
                f"m{index:03}",
                [
                    {
                        "source": "s1",
                        "snr": value,
                        "snr_gain": value and value - mixture_snr,
                        "speaker": "abc"[index % 3],
                    }
                ],
                {"room": ("big", "small")[index % 2]},
            )
            for index, value in enumerate(values)
        ],
        {},
    )


def test_independent_mixtures_agree_with_the_paired_t_test():
    rng = np.random.default_rng(0)
    baseline = rng.normal(10, 5, 200)
    system = baseline + rng.normal(0.15, 1, 200)
    rows = compare_scores({"old": build_report(baseline.tolist()), "new": build_report(system.tolist())}).rows
    assert [(row.label, row.system) for row in rows] == [
        (label, name) for label in (None, "big", "small") for name in ("old", "new")
    ]
    for row, selection in zip(rows[1::2], (slice(None), slice(0, None, 2), slice(1, None, 2)), strict=True):
        expected = stats.ttest_rel(system[selection], baseline[selection])
        assert row.mean.value == pytest.approx(system[selection].mean())
        assert row.difference.interval == pytest.approx(expected.confidence_interval(), abs=0.015)
        assert row.difference.p_value == pytest.approx(expected.pvalue, abs=0.025)


def test_a_value_that_one_system_lacks_is_left_out_for_all():
    rows = compare_scores(
        {"a": build_report([1, 100, 3]), "b": build_report([2, None, 4])}, by="speaker"
    ).rows
    assert [(row.mixture_count, row.mean.value) for row in rows[:2]] == [(2, 2), (2, 3)]
    assert [row.label for row in rows[2::2]] == ["a", "c"]
    assert (rows[1].difference.value, rows[1].difference.interval) == (1, None)


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        (build_report([1, 2]), {}, "b: has no scores for m002"),
        (build_report([1, 2, 3], mixture_snr=3), {}, "the references differ"),
        (build_report([1, 2, 3]), {"measures": "stoi"}, "a: has no stoi"),
        (build_report([1, 2, 3]), {"by": "colour"}, "only: room, speaker"),
        ("b.json", {}, "must be a ScoreReport"),
    ],
)
def test_systems_that_cannot_be_paired_are_refused(other, options, cause):
    with pytest.raises(SepcliError, match=cause):
        compare_scores({"a": build_report([1, 2, 3]), "b": other}, **options)


def test_partial_compares_the_shared_mixtures():
    rows = compare_scores({"a": build_report([1, 2, 90]), "b": build_report([2, 3])}, partial=True).rows
    assert rows[1].difference.value == 1


def test_the_command_reads_json_and_csv_and_writes_every_format(sepcli, tmp_path):
    write_reference(tmp_path / "ref", "abcdef")
    for name, leak_db in (("base.json", 10), ("good.csv", 13), ("bad.json", 8)):
        write_result(
            tmp_path / name[:3], tmp_path / "ref", {id: leak_db + n for n, id in enumerate("abcdef")}
        )
        score_results(tmp_path / name[:3], tmp_path / "ref", measures="snr", output=tmp_path / name)
    inputs = ("base.json", "good.csv", "bad.json")
    header, overall, *_ = sepcli("compare", *inputs).stdout.decode().splitlines()
    assert (
        header.split()[3:5] == ["base", "good"]
        and "[+3.00, +3.00]" in overall
        and "[-2.00, -2.00]" in overall
    )
    for name in ("c.json", "c.csv"):
        sepcli("compare", *inputs, "--by", "Sex Pair", "-o", name)
    rows = json.loads((tmp_path / "c.json").read_text())["rows"]
    assert [row["difference"] for row in rows[3:6]] == [None, pytest.approx(3), pytest.approx(-2)]
    csv_rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert csv_rows == [
        {key: "" if value is None else str(value) for key, value in row.items()} for row in rows
    ]
    assert "replace an input" in sepcli("compare", *inputs, "-o", "bad.json", status=1).stderr
    assert "two or more" in sepcli("compare", "base.json", status=2).stderr


def test_scores_identify_shared_utterances_without_their_paths(tmp_path):
    write_reference(tmp_path / "ref", "ab")
    (tmp_path / "ref/recipe.csv").write_text(
        "mixture_ID,source_1_path,source_2_path\na,/home/x.wav,y.wav\nb,z.wav,/home/x.wav\n"
    )
    report = score_results(reference=tmp_path / "ref", unseparated=True, measures="snr")
    first, second = (mixture.utterances for mixture in report.mixtures)
    assert first[0] == second[1] and len({*first, *second}) == 3 and "home" not in report.format_json()
