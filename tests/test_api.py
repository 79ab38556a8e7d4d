import multiprocessing
import re
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sepcli import api
from sepcli.errors import SepcliError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("search", "vitrebi"),
        ("estimate", "Soft"),
        ("scale", float("nan")),
        ("psi", (0.1, float("inf"))),
        ("gains_db", 3),
        ("rounds", 1.5),
        ("grammar", "task.jsgf"),
        ("serach", "viterbi"),
        ("diarizer", 7),
    ],
)
def test_an_invalid_setting_is_named(name, value):
    with pytest.raises(SepcliError, match=f"{name}=|for a {name}"):
        api.load(**{name: value})


def test_enrol_rejects_paths():
    with pytest.raises(SepcliError, match=r"speakers\['ann'\] must be a list of \(samples, rate\)"):
        api.enrol({"ann": ["ann.wav"]})


def test_one_name_is_not_split_into_letters():
    with pytest.raises(SepcliError, match="no speaker 'ann'"):
        api.load()(np.zeros(100), 16_000, "ann")


def test_a_missing_segmentation_model_is_named(tmp_path):
    with pytest.raises(SepcliError, match=r"model\.onnx: does not exist"):
        api.load(segmentation=tmp_path)


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (api.featurize, "preset", "wiess"),
        (api.featurize, "window_ms", "64"),
        (api.featurize, "channel", 0),
        (api.train_si, "states", -1),
        (api.train_si, "shard", (3, 2)),
        (api.train_sd, "update", "all"),
        (api.train_sd, "model", 7),
        (api.train_eigenvoices, "share", 2),
        (api.project_speakers, "modle", "ev.h5"),
        (api.separate, "jobs", 0),
        (api.separate, "encoding", "mp3"),
        (api.separate, "grammar", 3),
        (api.mix, "ratios", float("nan")),
        (api.score, "collar", -1),
        (api.plot, "overwrite", "yes"),
        (api.export, "rename", "a=b"),
    ],
)
def test_an_invalid_option_is_named_with_its_value(function, name, value, tmp_path):
    with pytest.raises(SepcliError, match=re.escape(f"{name}={value!r}")):
        function(tmp_path / "input", tmp_path / "output", **{name: value})
    assert not list(tmp_path.iterdir())


def test_importing_the_api_loads_no_numerical_library():
    script = "import sys, sepcli.api; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_save_needs_enrolled_speakers(tmp_path):
    with pytest.raises(SepcliError, match="must have enrolled speakers"):
        api.save(api.load(), tmp_path / "speakers.h5")


@pytest.fixture(scope="module")
def workspace(demo, tmp_path_factory):
    """The files that docs/python.md reads, with eight enrolment sentences for each speaker."""
    directory = tmp_path_factory.mktemp("api")
    shutil.copytree(demo, directory / "speech", ignore=shutil.ignore_patterns("09.*", "[123]?.*"))
    sources = []
    for name in ("ann", "bob"):
        paths = sorted((directory / "speech/enrol" / name).glob("*.flac"))
        samples = np.concatenate([soundfile.read(path)[0] for path in paths])
        soundfile.write(directory / f"{name}-alone.wav", samples, 16_000)
        sources.append(soundfile.read(demo / "test" / name / "01.flac", frames=32_000, fill_value=0)[0])
    soundfile.write(directory / "mix.wav", sum(sources), 16_000, "FLOAT")
    api.featurize(directory / "speech/enrol", directory / "enrol.h5")
    api.train_sd(str(directory / "enrol.h5"), str(directory / "sd.h5"))
    return directory


def test_the_documented_scripts_run(workspace, monkeypatch):
    page = (Path(__file__).parent.parent / "docs/python.md").read_text()
    monkeypatch.chdir(workspace)
    variables = {}
    for script in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(script, variables)
    assert variables["scores"].compute_means()["si_sdr_improvement"] > 5
    assert len(list(Path("labels").glob("*.flac"))) == 8

    arguments = variables["samples"], variables["rate"], ("ann", "bob")
    expected = variables["separator"](*arguments)[0]
    np.testing.assert_allclose(api.load("ann-and-bob.h5")(*arguments)[0], expected, atol=1e-4)

    baseline = api.score(reference="reference", unseparated=True, measures="si_sdr")
    comparison = api.compare({"mixture": baseline, "sepcli": variables["scores"]})
    assert {row.system for row in comparison.rows} == {"mixture", "sepcli"}
    assert "sepcli" in comparison.format_table()


def test_training_functions_write_their_kinds(workspace, tmp_path):
    features = workspace / "enrol.h5"
    api.train_si(features, tmp_path / "model.h5", states=8, steps=2)
    api.train_sd([features], tmp_path / "sd.h5", model=tmp_path / "model.h5", update="map")
    api.train_eigenvoices(tmp_path / "sd.h5", tmp_path / "eigenvoices.h5", dimensions=1)
    api.project_speakers(features, tmp_path / "speakers.h5", model=tmp_path / "eigenvoices.h5")
    for kind in ("model", "eigenvoices", "speakers"):
        assert api.inspect(tmp_path / f"{kind}.h5")["kind"] == kind
    paths = api.plot(tmp_path / "model.h5", tmp_path / "plots")
    assert paths and all(path.is_file() for path in paths)


def test_a_separator_runs_in_a_worker_process(workspace):
    separator, audio = api.load(workspace / "sd.h5"), soundfile.read(workspace / "mix.wav")
    expected = separator(*audio, ("ann", "other"))[0]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        tracks = pool.submit(separator, *audio, ("ann", "other")).result()[0]
    np.testing.assert_allclose(tracks, expected, atol=1e-4)
