import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.metrics.summary import DIARIZATION_FIELDS, MixtureScores
from sepcli.runtime.shards import Shard
from sepcli.storage.provenance import System
from sepcli.storage.scores import ScoreReport, merge_score_files
from sepcli.workflows.scoring.compare import compare_scores

SOURCE = {
    "source": "s1",
    "track": "s2",
    "sex": "F",
    "snr": 3.0,
    "snr_gain": 1.0,
    "words": 2,
    "word_errors": 1,
}
MIXTURE = MixtureScores("a", [SOURCE], {"ratio_db": "3"}, ["note"], dict.fromkeys(DIARIZATION_FIELDS, 1))
REPORT = ScoreReport(
    [MIXTURE],
    {"by": ["speaker"]},
    [],
    Shard(1, 1, "job"),
    System("1", "m.h5", {"effort": "low"}, {}),
    {"result of a": "0"},
)
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "nan", "x", 10**400, 1e308, 5e-324]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.sampled_from(["id", "snr"]), values),
    max_leaves=3,
)


def list_slots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from list_slots(node[key])


def read_and_use(path):
    with suppress(SepcliError):
        report = merge_score_files([path])
        assert report.format_table() and report.format_json() and report.format_csv()
        assert compare_scores({"a": REPORT, "b": report}).format_json()


@settings(max_examples=400)
@given(st.data(), JSON_VALUES)
def test_any_json_value_is_usable_or_refused(tmp_path_factory, data, value):
    content = json.loads(REPORT.format_json())
    content = {key: content[key] for key in ("mixtures", "settings", "skipped", "shard", "system", "probes")}
    node, key = data.draw(st.sampled_from(list(list_slots(content))))
    node[key] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps(content))
    read_and_use(path)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(["", "nan", "-1", "0", "1e300", "0.5", "x", '"', "id"]))
def test_any_csv_cell_is_usable_or_refused(tmp_path_factory, data, value):
    rows = [line.split(",") for line in REPORT.format_csv().splitlines()]
    rows[data.draw(st.integers(0, 1))][data.draw(st.integers(0, len(rows[0]) - 1))] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("\n".join(map(",".join, rows)))
    read_and_use(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"words": 2', '"words": null', "mixture a: words=None"),
        ('"snr": 3.0', '"snr": NaN', "NaN is not a finite"),
        ('"sex": "F"', '"sex": 1', "sex=1 must be of type str"),
        ('"index": 1', '"index": 2', "shard=2/1"),
        ('"skipped"', '"omitted"', "'skipped' is missing"),
    ],
)
def test_the_error_names_the_invalid_value(tmp_path, old, new, cause):
    (tmp_path / "s.json").write_text(REPORT.format_json().replace(old, new))
    with pytest.raises(SepcliError, match=f"s.json: .*{cause}"):
        merge_score_files([tmp_path / "s.json"])


def test_repeated_and_total_rows_in_csv_are_refused(tmp_path):
    (tmp_path / "s.csv").write_text("id,source,snr\na,s1,3\nTotal,,3\n")
    with pytest.raises(SepcliError, match="line 3: source is empty"):
        merge_score_files([tmp_path / "s.csv"])
    (tmp_path / "s.csv").write_text(2 * REPORT.format_csv())
    with pytest.raises(SepcliError, match=r"line 2 and .*line 4"):
        merge_score_files([tmp_path / "s.csv"])


@pytest.mark.parametrize("name", ["scores.json", "scores.csv"])
def test_score_files_of_release_0_1_0_open(name):
    """Written by `score out -r ref --by room --measures snr,sar`, for tracks with the other source 20 dB down."""
    report = merge_score_files([Path(__file__).with_name("version1") / name])
    assert [mixture.conditions for mixture in report.mixtures] == [
        {"ratio_db": "0", "room": room} for room in ("big", "small")
    ]
    assert list(report.compute_means()) == ["snr", "snr_gain", "sar"]
    assert report.compute_means()["snr"] == pytest.approx(20, abs=0.01)
