"""A damaged HDF5 file gives an error that names it, from the reader of its kind."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.storage import models
from sepcli.storage.features import read_features
from sepcli.storage.results import read_results
from sepcli.storage.statistics import StatisticsFiles
from sepcli.workflows.inspect import summarise_file

FIXTURES = Path(__file__).with_name("version1")
KINDS = ("features", "statistics", "model", "words", "speakers", "eigenvoices", "result")
INVALID_ARRAYS = {
    "NaN": lambda values: np.where(np.arange(values.size).reshape(values.shape), values, np.nan).astype("f4"),
    "infinite": lambda values: np.full(values.shape, np.inf, "f4"),
    "extra axis": lambda values: values[..., None],
    "scalar": lambda values: np.float32(1),
    "text": lambda values: np.full(values.shape, b"x", h5py.string_dtype()),
    "complex": lambda values: values.astype(complex),
    "missing": lambda values: None,
}
OTHER_ARRAYS = {
    "transposed": lambda values: values.T,
    "shorter": lambda values: values[:-1],
    "empty": lambda values: values[:0],
    "zero": np.zeros_like,
    "negative": lambda values: -values,
    "huge": lambda values: np.full(values.shape, 2**62),
    "no value": lambda values: h5py.Empty("f4"),
    "link": lambda values: h5py.SoftLink("/"),
}
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "mix", "oh"]),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(
            st.sampled_from(["id", "speakers", "words", "word_spans", "start", "oh"]), values, max_size=3
        )
    ),
    max_leaves=5,
)


def read_arrays(kind, path):
    """Every number that a command can get from the file."""
    if kind == "features":
        features = read_features([path])
        arrays = [utterance.read(0, utterance.frames) for utterance in features.list_utterances()]
        assert all(array.shape[1] == features.analysis.bands for array in arrays)
        recordings = [entry.open() for entry in features.list_entries()]
        return arrays + [recording.read(0, recording.length) for recording in recordings]
    if kind == "statistics":
        files = StatisticsFiles([path])
        return [array for key in files.keys for array in vars(files.read_sum(key)).values()]
    if kind == "result":
        arrays = []
        for result in read_results([path]):
            frames, _ = result.frames(slice(None)), result.turns()
            arrays += [track.read(0, track.length) for track in result.tracks()]
            arrays += frames.values.values() if frames else []
        return arrays
    voices = models.read_voices(path)[1]
    sources = [models.base_model(voices)]
    if isinstance(voices, Speakers):
        sources += [*voices.models.values(), *voices.aligned.values()]
    arrays = [
        array
        for model in sources
        for array in (model.means, np.log(model.variances), model.get_full_transitions())
    ]
    return arrays + ([voices.directions, np.log(voices.variances)] if isinstance(voices, Eigenvoices) else [])


def list_datasets(kind, type_kinds):
    names = []
    with h5py.File(FIXTURES / f"{kind}.h5") as file:
        file.visit(names.append)
        datasets = (file[name] for name in names if isinstance(file[name], h5py.Dataset))
        return [dataset.name for dataset in datasets if dataset.dtype.kind in type_kinds and dataset.size]


def replace_dataset(kind, directory, name, change):
    path = Path(shutil.copyfile(FIXTURES / f"{kind}.h5", directory / "damaged.h5"))
    with h5py.File(path, "r+") as file:
        values, attributes = change(file[name][()]), dict(file[name].attrs)
        del file[name]
        if values is not None:
            file[name] = values
            file[name].attrs.update(attributes)
    return path


def assert_valid_or_refused(kind, path):
    for read in (
        lambda: read_arrays(kind, path),
        lambda: [len(json.dumps(summarise_file(path, datasets=True)))],
    ):
        try:
            assert all(np.isfinite(array).all() for array in read())
        except SepcliError as error:
            assert str(error).count(str(path)) >= 1 and "\n" not in str(error)


@pytest.mark.parametrize("change", INVALID_ARRAYS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_invalid_array_is_refused(kind, change, tmp_path):
    for name in list_datasets(kind, "fiu"):
        if not (change == "missing" and "/frames/" in name):
            path = replace_dataset(kind, tmp_path, name, INVALID_ARRAYS[change])
            with pytest.raises(SepcliError, match=r"damaged\.h5: is damaged"):
                read_arrays(kind, path)


@pytest.mark.parametrize(("kind", "name"), [("features", "log_power"), ("result", "recordings/mix/tracks")])
def test_a_transposed_array_is_refused(kind, name, tmp_path):
    with pytest.raises(SepcliError, match=f"{name} has the shape"):
        read_arrays(kind, replace_dataset(kind, tmp_path, name, np.transpose))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kind=st.sampled_from(KINDS),
    target=st.sampled_from(["array", "string", "attribute", "length"]),
    data=st.data(),
)
def test_fuzzed_files_are_valid_or_refused(kind, target, data, tmp_path):
    path = Path(shutil.copyfile(FIXTURES / f"{kind}.h5", tmp_path / "damaged.h5"))
    if target == "array":
        name = data.draw(st.sampled_from(list_datasets(kind, "fiu")))
        replace_dataset(kind, tmp_path, name, OTHER_ARRAYS[data.draw(st.sampled_from(list(OTHER_ARRAYS)))])
    elif target == "string" and (names := list_datasets(kind, "O")):
        text, extra_count = json.dumps(data.draw(JSON_VALUES)), data.draw(st.sampled_from([0, 0, 1]))
        change = lambda old: np.full([n + extra_count for n in np.shape(old)], text, h5py.string_dtype())  # noqa: E731
        replace_dataset(kind, tmp_path, data.draw(st.sampled_from(names)), change)
    elif target == "attribute":
        with h5py.File(path, "r+") as file:
            name = data.draw(st.sampled_from([*file.attrs, "shard", "system"]))
            numbers = st.integers(-(2**62), 2**62) | st.floats()
            file.attrs[name] = data.draw(
                numbers | st.lists(numbers, max_size=3) | JSON_VALUES.map(json.dumps)
            )
    else:
        path.write_bytes(path.read_bytes()[: data.draw(st.integers(0, path.stat().st_size))])
    assert_valid_or_refused(kind, path)


def test_names_that_are_not_utf8_can_be_inspected(tmp_path):
    path = Path(shutil.copyfile(FIXTURES / "model.h5", tmp_path / "model.h5"))
    with h5py.File(path, "r+") as file:
        file.attrs[b"\xff"], file[b"\xff"] = 1, 2
    summary = json.loads(json.dumps(summarise_file(path, datasets=True)))
    assert (summary["\ufffd"], summary["datasets"]["\ufffd"]["values"]) == (1, 2)
