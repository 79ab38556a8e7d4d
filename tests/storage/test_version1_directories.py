"""Directories of release 0.1.0 still open, and an unchanged script can write into them again."""

import json
import os
import shutil
from pathlib import Path

import pytest
from stand_in import read_ratios, read_tree, split

from sepcli.errors import SepcliError
from sepcli.runtime.manifest import list_output_files
from sepcli.storage.references import read_references
from sepcli.storage.results import read_results
from sepcli.workflows.featurize import extract_features
from sepcli.workflows.mix import make_mixtures

FIXTURES = Path(__file__).with_name("version1")
COPY_TIME_NS = 10**18


@pytest.fixture(autouse=True, params=["in place", "copied"])
def directories(request, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "directories", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    times_ns = dict.fromkeys(Path().rglob("*"), COPY_TIME_NS)
    for line in (
        Path("out/.sepcli/stamps.jsonl").read_text().splitlines() if request.param == "in place" else ()
    ):
        files = json.loads(line)["files"]
        times_ns |= {Path("out", name): int(stamp.split(":")[1]) for name, stamp in files.items()}
    for path, time_ns in times_ns.items():
        os.utime(path, ns=(time_ns, time_ns))


def test_they_open():
    first, second = read_results([Path("out")])
    assert (first.id, second.id, first.system, first.report["speakers"]) == ("a", "b", None, ["ann", "bob"])
    assert first.open_mixture().length == 2000 and {turn.label for turn in first.turns()} == {"ann", "bob"}
    assert list(read_references(Path("ref"))) == ["a", "b"]
    assert {Path("out/s2/b.wav"), Path("out/turns/a.rttm")} <= list_output_files(Path("out"))


@pytest.mark.parametrize("kaldi", [False, True])
def test_the_script_runs_again(kaldi):
    expected = Path("ref/mix/a.wav").read_bytes()
    make_mixtures([Path("recipe.csv")], Path("ref"))
    assert Path("ref/mix/a.wav").read_bytes() == expected
    assert split("ref/mix", kaldi=kaldi) == ["a", "b"] and split("ref/mix", kaldi=kaldi) == []
    assert read_ratios("out") == {"a": 0.25, "b": 0.25} and Path("out/wav.scp").exists() == kaldi


def test_a_loop_over_files_runs_again_and_is_not_scored_halfway():
    split("ref/mix/a.wav")
    with pytest.raises(SepcliError, match="earlier model or version: b"):
        read_results([Path("out")])
    assert [result.id for result in read_results([Path("out")], include_stale=True)] == ["a", "b"]
    split("ref/mix/b.wav")
    assert read_ratios("out") == {"a": 0.25, "b": 0.25}


@pytest.mark.parametrize("name", ["out/turns/a.rttm", "out/text", "ref/recipe.csv"])
def test_the_users_edits_are_kept(name):
    path = Path(name)
    path.write_text(path.read_text().replace("ann", "amy") if path.exists() else "ann-a-s1 hello\n")
    os.utime(path, ns=(4 * COPY_TIME_NS, 4 * COPY_TIME_NS))
    before = read_tree()
    with pytest.raises(SepcliError, match=name):
        split("ref/mix", kaldi=True) if name.startswith("out") else make_mixtures(
            [Path("recipe.csv")], Path("ref")
        )
    assert read_tree() == before


def test_a_missing_shard_is_still_detected():
    Path("out/.sepcli/shards").mkdir()
    Path("out/.sepcli/shards/1-of-2-abc").touch()
    with pytest.raises(SepcliError, match="missing shard 2/2"):
        read_results([Path("out")])


def test_hdf5_files_are_replaced():
    for name in ("features.h5", "result.h5"):
        shutil.copy(FIXTURES / name, name)
    extract_features([Path("ref/mix")], Path("features.h5"))
    assert split("features.h5", output="result.h5") == ["a", "b"]
