"""What a result records about its origin: the system that made it, and each recording's input.

The records hold no absolute path, since users share results.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

from sepcli import __version__
from sepcli.corpus.entry import Entry
from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files.audio import AudioOptions, open_audio, select_excerpt
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import hash_bytes, hash_file
from sepcli.storage import DATA_DIRECTORY

BUILT_IN_MODEL = "built-in"
_PROBE_SAMPLES = 4096
_PIPE = "pipe"


def _hash_json(value: object) -> str:
    return hash_bytes(json.dumps(value, sort_keys=True).encode())[:24]


def parse_record[Record](cls: type[Record], values: object) -> Record:
    """The dataclass `cls` from a JSON object. Unknown keys are ignored; a wrong type raises `TypeError`."""
    if not isinstance(values, dict):
        raise TypeError(f"{cls.__name__} is not a JSON object")
    types = _get_field_types(cast(type, cls))
    known = {name: value for name, value in values.items() if name in types}
    for name, value in known.items():
        if not isinstance(value, types[name]):
            raise TypeError(f"{cls.__name__}.{name} has the type {type(value).__name__}")
    return cls(**known)


@cache
def _get_field_types(cls: Any) -> dict[str, Any]:
    return {f.name: dict if getattr(f.type, "__origin__", None) is dict else f.type for f in fields(cls)}


@dataclass(frozen=True)
class System:
    """Everything that determines a result's tracks, except what describes one recording."""

    version: str
    model: str
    """The model file's name, for people. `hashes` identifies its content."""
    options: dict[str, Any]
    hashes: dict[str, str]
    """Content hashes: of the `model`, of other files by their role, and of every built-in model and network."""

    @classmethod
    def describe(
        cls, model: Path | None, options: Mapping[str, Any], files: Mapping[str, Path | None] | None = None
    ) -> System:
        """The running sepcli with this `model`, these JSON `options`, and other `files` such as a grammar."""
        paths = {"model": model, **(files or {})}
        paths |= {f"{BUILT_IN_MODEL} {path.name}": path for path in sorted(DATA_DIRECTORY.glob("*.h5"))}
        hashes = {role: hash_file(atomic.get_seekable_path(path)) for role, path in paths.items() if path}
        name = BUILT_IN_MODEL if model is None else _PIPE if atomic.is_stream(model) else model.name
        return cls(__version__, name, json.loads(json.dumps(dict(options))), hashes)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two systems exactly when their version, options and file contents are."""
        return _hash_json([self.version, self.options, self.hashes])

    @cached_property
    def configuration(self) -> str:
        """Equal for two runs of the same command line, even if the model was retrained in between."""
        return _hash_json([self.model, self.options, sorted(self.hashes)])

    def to_json(self) -> dict[str, Any]:
        """The fields and the `fingerprint`, as results, score files and `inspect` show them."""
        return {"fingerprint": self.fingerprint, **asdict(self)}

    def list_differences(self, other: System) -> list[str]:
        """What differs, as phrases that give this system's value and then `other`'s."""
        ours, theirs = ({"version": s.version, "model": s.model, **s.options} for s in (self, other))
        differences = [
            f"{name} {str(ours.get(name))[:40]}, not {str(theirs.get(name))[:40]}"
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        ]
        roles = [
            role for role in self.hashes | other.hashes if self.hashes.get(role) != other.hashes.get(role)
        ]
        return differences or [f"another {role}" for role in roles]


@dataclass(frozen=True)
class InputRecord:
    """Where one recording came from."""

    name: str
    """The file's name, or "pipe"."""
    path: str | None
    """Relative to the result. None for a pipe, or if the path would lead through the root directory."""
    location: str | None
    """A hash of the absolute path, or of a piped recording's id. None for unnamed piped audio."""
    content: str
    """The fingerprint of the audio and of the options that it was read with."""
    channel: int | None = None

    @property
    def is_piped(self) -> bool:
        return self.name == _PIPE and self.path is None

    def is_same_input(self, other: InputRecord) -> bool:
        """Whether `other` is this input: at the same path, or moved with its content unchanged."""
        pairs = (self.content, other.content), (self.location, other.location), (self.path, other.path)
        return any(ours is not None and ours == theirs for ours, theirs in pairs)


class InputLocator:
    """Makes the `InputRecord` of each entry, for a result in `base_directory`."""

    def __init__(self, base_directory: Path | None, channel: int | None) -> None:
        self._base_directory = base_directory and base_directory.resolve()
        self._channel = channel
        self._parents: dict[str, tuple[str, str | None]] = {}

    def locate_entry(self, entry: Entry, utterance_id: str) -> InputRecord:
        """`utterance_id` tells apart recordings that arrive in piped feature files under one name."""
        if atomic.is_stream(entry.path):
            location = None if entry.id == "stdin" else _hash_json([_PIPE, utterance_id])
            return InputRecord(_PIPE, None, location, entry.compute_fingerprint(), self._channel)
        parent, name = os.path.split(entry.path)
        if parent not in self._parents:
            self._parents[parent] = self._locate_directory(Path(parent).resolve())
        absolute, relative = self._parents[parent]
        location = hash_bytes(os.fsencode(f"{absolute}/{name}"))[:24]
        return InputRecord(
            name, relative and f"{relative}/{name}", location, entry.compute_fingerprint(), self._channel
        )

    def _locate_directory(self, directory: Path) -> tuple[str, str | None]:
        base = self._base_directory
        if base is None or base.parts[:2] != directory.parts[:2]:
            return str(directory), None
        return str(directory), str(directory.relative_to(base, walk_up=True))


def fingerprint_mixture(path: Path, mixture: Recording) -> str:
    """Identifies `mixture`, read from the file `path`: by the file's content, and by some decoded samples."""
    middle = mixture.length // 2
    probe = mixture.read(middle, min(mixture.length, middle + _PROBE_SAMPLES)).tobytes()
    return _hash_json([hash_file(path), mixture.rate, mixture.length, hash_bytes(probe)])


def reopen_mixture(
    base_directory: Path, source: InputRecord, report: Mapping[str, Any], fingerprint: str
) -> Recording | None:
    """The mixture from its input file, or None if that is missing, has changed or is not plain audio."""
    if not (source.path and fingerprint and hash_file(path := base_directory / source.path)):
        return None
    try:
        recording = open_audio(path, AudioOptions(source.channel))
        mixture = select_excerpt(recording, report.get("start", 0.0), report.get("end"), source.name)
        return mixture if fingerprint_mixture(path, mixture) == fingerprint else None
    except SepcliError, OSError, TypeError, ValueError:
        return None
