import fcntl
import shutil
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest
from word_models import ANALYSIS, create_word_model

from sepcli.errors import SepcliError
from sepcli.storage import hdf5, models

STORED = Path(__file__).with_name("version1")


@pytest.mark.parametrize("topology", ["phones", "words"])
def test_a_model_comes_back_as_it_was(tmp_path, topology):
    model = create_word_model(topology)
    with hdf5.create(tmp_path / "a.h5", "model", ANALYSIS) as file:
        models.write_model(file.create_group("model"), model)
    analysis, found = models.read_voices(tmp_path / "a.h5")
    assert analysis == ANALYSIS
    np.testing.assert_equal(asdict(found), asdict(model))


def test_speakers_come_back_under_any_name(tmp_path):
    base, own, aligned = (create_word_model(seed=seed) for seed in range(3))
    voices = {"a/../b": {"own": own, "aligned": aligned}, "Zoë (own)": {"aligned": aligned}}
    with hdf5.create(tmp_path / "a.h5", "speakers", ANALYSIS) as file:
        models.write_speakers(file, base, voices.items())
    speakers = models.read_voices(tmp_path / "a.h5")[1]
    assert set(speakers.models) == set(voices)
    for name, roles in voices.items():
        found = {role: asdict(model) for role, model in models.get_models_by_role(speakers, name).items()}
        np.testing.assert_equal(found, {role: asdict(model) for role, model in roles.items()})


@pytest.mark.parametrize("compact", [False, True])
def test_eigenvoices_come_back_as_they_were(tmp_path, compact):
    analysis, space = models.read_voices(STORED / "eigenvoices.h5")
    with hdf5.create(tmp_path / "a.h5", "eigenvoices", analysis) as file:
        models.write_eigenvoices(file, space, compact=compact)
    found, expected = asdict(models.read_voices(tmp_path / "a.h5")[1]), asdict(space)
    for name in ("directions", "occupancies"):
        np.testing.assert_allclose(found.pop(name), expected.pop(name), rtol=1e-3 * compact)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "dataset", "damage"),
    [
        ("model", "model/means", lambda values: values * np.nan),
        ("model", "model/means", lambda values: values[:, :, 1:]),
        ("model", "model/variances", lambda values: 0 * values),
        ("model", "model/weights", None),
        ("model", "model/occupancy", np.negative),
        ("model", "model/transitions", lambda values: values * np.inf),
        ("model", "model/transitions_places", lambda values: values + 3),
        ("words", "model/units", lambda values: values[1:]),
        ("speakers", "speakers/1", None),
        ("speakers", "speakers/1/own/variances", np.negative),
        ("eigenvoices", "directions", lambda values: values[:, 1:]),
        ("eigenvoices", "directions", lambda values: values * np.nan),
        ("eigenvoices", "variances", np.negative),
    ],
)
def test_damage_is_refused_in_one_line_that_names_the_file(tmp_path, name, dataset, damage):
    path = Path(shutil.copy(STORED / f"{name}.h5", tmp_path))
    with h5py.File(path, "r+") as file:
        values = damage and damage(file[dataset][:])
        del file[dataset]
        if damage:
            file[dataset] = values
    with pytest.raises(SepcliError, match=rf"^{path}: is damaged .*$"):
        voices = models.read_voices(path)[1]
        voices.models["bob"]


def test_reading_needs_no_lock(tmp_path):
    path = Path(shutil.copy(STORED / "speakers.h5", tmp_path))
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="lock"):
            h5py.File(path, locking=True)
        assert models.read_voices(path)[1].models["ann"].gaussians == 2
