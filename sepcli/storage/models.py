"""Model files: one model, a speaker set, or eigenvoices. docs/formats.md gives the layouts."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import DTypeLike

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.network import SPEAKER_DIMENSION
from sepcli.models.source import TOPOLOGIES, SourceModel, SpeakerEmbedding
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.shards import check_complete
from sepcli.storage import DATA_DIRECTORY, hdf5

BUILT_IN = DATA_DIRECTORY / "voices.h5"
KINDS = ("model", "speakers", "eigenvoices")
ROLES = ("own", "aligned")
"""A speaker's groups: the model with states of its own, if there is one, and the adaptation of the base."""
_MAX_STATES = 2**14
_MIN_VARIANCE = 1e-12
_MAX_PROBABILITY = 1.001
_ARRAYS = ("means", "variances", "weights", "occupancy")


def write_sparse(group: h5py.Group, name: str, matrix: Array) -> None:
    """Store a square matrix as the indices and values of its non-zero entries."""
    indices = np.argwhere(matrix)
    group[f"{name}_places"], group[name] = indices.astype(np.uint16), matrix[tuple(indices.T)]


def read_sparse(group: h5py.Group, name: str, size: int, dtype: DTypeLike = np.float32) -> Array:
    """[size, size] The non-negative matrix that `write_sparse` stored."""
    if size > _MAX_STATES:
        raise ValueError(f"{group.name} has {size} states, more than {_MAX_STATES}")
    values = hdf5.read_array(group, name, (None,), dtype, minimum=0)
    indices = hdf5.read_array(
        group, f"{name}_places", (len(values), 2), np.int64, minimum=0, maximum=size - 1
    )
    matrix = np.zeros((size, size), dtype)
    matrix[tuple(indices.T)] = values
    return matrix


def write_model(group: h5py.Group, model: SourceModel) -> None:
    group.attrs["topology"] = model.topology
    for name in _ARRAYS:
        group[name] = getattr(model, name)
    write_sparse(group, "transitions", model.transitions)
    if model.units:
        group["units"] = hdf5.encode_strings(model.units)
        group["lexicon"] = json.dumps(dict(model.lexicon))
    if model.embedding:
        group["embedding"] = model.embedding.vector
        group["embedding"].attrs["network"] = model.embedding.network_digest


def read_model(group: h5py.Group, shape: hdf5.Shape | None = None) -> SourceModel:
    """The validated model in `group`. `shape` is the expected [S, K, D]."""
    shape, limit = shape or (None, None, hdf5.read_analysis(group.file).bands), hdf5.MAX_LOG_POWER
    means = hdf5.read_array(group, "means", shape, minimum=-limit, maximum=limit)
    variances = hdf5.read_array(group, "variances", means.shape, minimum=_MIN_VARIANCE, maximum=limit**2)
    weights = hdf5.read_array(group, "weights", means.shape[:2], minimum=0, maximum=_MAX_PROBABILITY)
    occupancy = hdf5.read_array(group, "occupancy", means.shape[:1], minimum=0, maximum=_MAX_PROBABILITY)
    transitions = read_sparse(group, "transitions", len(means))
    if not ((occupancy @ weights).any() and transitions.max() <= _MAX_PROBABILITY):
        raise ValueError(f"{group.name} has invalid probabilities")
    if (topology := str(group.attrs["topology"])) not in TOPOLOGIES:
        raise ValueError(f"{group.name} has the unknown topology {topology!r}")
    units: tuple[str, ...] = ()
    lexicon = {}
    if "units" in group or topology in ("phones", "words"):
        units = tuple(hdf5.read_strings(group["units"], len(means)))
        for word, pronunciations in json.loads(group["lexicon"][()]).items():
            lexicon[word] = tuple(tuple(map(sys.intern, phones)) for phones in pronunciations)
    embedding = None
    if "embedding" in group:
        vector = hdf5.read_array(group, "embedding", (SPEAKER_DIMENSION,))
        embedding = SpeakerEmbedding(vector, str(group["embedding"].attrs["network"]))
    return SourceModel(topology, means, variances, weights, occupancy, transitions, units, lexicon, embedding)


@dataclass(frozen=True)
class StoredSpeakers(Mapping[str, SourceModel]):
    """Reads a speaker's model at each look-up, so that a set of any size takes no memory."""

    locations: dict[str, tuple[Path, str]]
    """Each speaker's file and group."""
    roles: tuple[str, ...]
    """The first of these that a speaker has is read."""

    def __getitem__(self, name: str) -> SourceModel:
        path, group = self.locations[name]
        with hdf5.read(path) as file:
            role = next((role for role in self.roles if role in file[group]), "aligned")
            return read_model(file[group][role], file["model/means"].shape if role == "aligned" else None)

    def __contains__(self, name: object) -> bool:
        return name in self.locations

    def __iter__(self) -> Iterator[str]:
        return iter(self.locations)

    def __len__(self) -> int:
        return len(self.locations)


def locate_speakers(path: Path, file: h5py.File) -> dict[str, tuple[Path, str]]:
    """Where each speaker of an open set is. Groups are numbered, since a name may hold any character."""
    names = hdf5.read_strings(file["names"])
    if len(set(names)) < len(names):
        raise ValueError("/names repeats a speaker")
    return {name: (path, f"speakers/{index}") for index, name in enumerate(names)}


def write_speakers(
    file: h5py.File, base: SourceModel, speakers: Iterable[tuple[str, dict[str, SourceModel]]]
) -> None:
    """Fill a new file with each speaker's name and models by role, one speaker at a time."""
    write_model(file.create_group("model"), base)
    names: list[str] = []
    for name, models in speakers:
        for role, model in models.items():
            write_model(file.create_group(f"speakers/{len(names)}/{role}"), model)
        names.append(name)
    file["names"] = hdf5.encode_strings(names)


def read_speakers(
    paths: Iterable[Path], analysis: FeatureConfig | None = None
) -> tuple[FeatureConfig, Speakers]:
    """One or more sets, with all their shards, as one. They must share their base model and no speaker."""
    locations: dict[str, tuple[Path, str]] = {}
    base, shards = None, []
    for path in paths:
        with hdf5.read(path, "speakers", analysis=analysis) as file:
            analysis = hdf5.read_analysis(file)
            own_base = read_model(file["model"])
            shards.append((name := atomic.get_display_name(path), hdf5.read_shard(file)))
            file_locations = locate_speakers(path, file)
        base = base or own_base
        if not np.array_equal(base.means, own_base.means):
            raise SepcliError(
                f"{name}: was trained from another --model than {shards[0][0]}; train both from one"
            )
        repeated = file_locations.keys() & locations.keys()
        if repeated:
            raise SepcliError(
                f"{name}: repeats the speaker {min(repeated)} of an earlier set; give each once"
            )
        locations |= file_locations
    check_complete(shards)
    assert analysis and base
    locations = dict(sorted(locations.items()))
    return analysis, Speakers(base, StoredSpeakers(locations, ROLES), StoredSpeakers(locations, ROLES[1:]))


def get_models_by_role(speakers: Speakers, name: str) -> dict[str, SourceModel]:
    """A speaker's models as `write_speakers` takes them."""
    own, aligned = speakers.models[name], speakers.aligned[name]
    return (
        {"aligned": aligned} if np.array_equal(own.means, aligned.means) else {"own": own, "aligned": aligned}
    )


def write_eigenvoices(file: h5py.File, space: Eigenvoices, *, compact: bool = False) -> None:
    """`compact` stores the largest arrays in half precision."""
    write_model(file.create_group("model"), space.mean)
    precision = np.float16 if compact else np.float32
    file["directions"], file["occupancies"] = (
        space.directions.astype(precision, copy=False),
        space.occupancies.astype(precision),
    )
    file["variances"], file["weights"] = space.variances, space.weights
    file["names"] = hdf5.encode_strings(space.names)
    file.attrs["total_variance"] = space.total_variance


def _read_eigenvoices(file: h5py.File) -> Eigenvoices:
    mean, names = read_model(file["model"]), tuple(hdf5.read_strings(file["names"]))
    variances = hdf5.read_array(file, "variances", (None,), minimum=float(np.finfo(np.float32).tiny))
    if not (
        len(variances) and names and 0 < (total_variance := float(file.attrs["total_variance"])) < np.inf
    ):
        raise ValueError("it has no eigenvoices, no speakers or an invalid total_variance")
    return Eigenvoices(
        mean,
        hdf5.read_array(file, "directions", (len(variances), *mean.means.shape)),
        variances,
        total_variance,
        names,
        hdf5.read_array(file, "weights", (len(names), len(variances))),
        hdf5.read_array(file, "occupancies", (len(names), len(mean.occupancy)), minimum=0),
    )


def read_voices(
    path: Path | None, *kinds: str, analysis: FeatureConfig | None = None
) -> tuple[FeatureConfig, SourceModel | Speakers | Eigenvoices]:
    """A file of one of `kinds` (by default, any of `KINDS`), or the built-in model."""
    path = path or BUILT_IN
    with hdf5.read(path, *(kinds or KINDS), analysis=analysis) as file:
        analysis, kind = hdf5.read_analysis(file), file.attrs["kind"]
        if kind == "model":
            return analysis, read_model(file["model"])
        if kind == "eigenvoices":
            return analysis, _read_eigenvoices(file)
    return read_speakers([path], analysis)


def fingerprint_voices(voices: SourceModel | Eigenvoices) -> str:
    """Changes when the parameters do, whatever file holds them."""
    model = base_model(voices)
    arrays = [getattr(model, name) for name in (*_ARRAYS, "transitions")]
    if isinstance(voices, Eigenvoices):
        arrays += [voices.directions, voices.variances, voices.occupancies]
    hashes = [hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays]
    return compute_fingerprint(hashes, model.topology, model.units, dict(model.lexicon))


def base_model(voices: SourceModel | Speakers | Eigenvoices) -> SourceModel:
    """The speaker-independent model of any model file."""
    if isinstance(voices, SourceModel):
        return voices
    return voices.base if isinstance(voices, Speakers) else voices.mean
