import h5py
import pytest

from sepcli.errors import SepcliError
from sepcli.features.analysis import PRESETS
from sepcli.runtime.shards import Shard
from sepcli.storage import hdf5


@pytest.fixture
def path(tmp_path):
    with hdf5.create(tmp_path / "a.h5", "features", PRESETS["weiss"], Shard(2, 3, "x")) as file:
        file["names"] = hdf5.encode_strings(["é", "b"])
    return tmp_path / "a.h5"


def refusal(path, *kinds, **options):
    with pytest.raises(SepcliError) as caught, hdf5.read(path, *kinds, **options) as file:
        file["absent"]
    assert str(caught.value).startswith(str(path)) and "\n" not in str(caught.value)
    return str(caught.value)


def test_what_is_written_is_read(path):
    with hdf5.read(path, "model", "features", analysis=PRESETS["weiss"]) as file:
        assert (hdf5.read_analysis(file), hdf5.read_shard(file)) == (PRESETS["weiss"], Shard(2, 3, "x"))
        assert hdf5.read_strings(file["names"]) == ["é", "b"]


def test_refusals_name_the_cause_and_the_remedy(path):
    assert "is a feature file, not a speaker set; make one with sepcli train-sd" in refusal(path, "speakers")
    assert "featurize --like" in refusal(path, "features", analysis=PRESETS["default"])
    assert "damaged" in refusal(path, "features")
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    assert "newer" in refusal(path, "features")
    for data, cause in ((path.read_bytes()[:900], "truncated"), (b"", "empty"), (b"RIFF", "not HDF5")):
        path.write_bytes(data)
        assert cause in refusal(path, "features")
