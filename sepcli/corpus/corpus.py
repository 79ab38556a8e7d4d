"""Resolve the inputs that a user names to a list of recordings."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NoReturn

from sepcli.corpus import kaldi, layout
from sepcli.corpus.discovery import find_input_files
from sepcli.corpus.entry import Entry, check_unique
from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.files import decoding
from sepcli.files.audio import AudioOptions, open_audio
from sepcli.formats.text import read_lines
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file

LIST_SUFFIXES = (".txt", ".list", ".lst", ".flist")


@dataclass(frozen=True)
class CorpusOptions:
    """How to read the inputs."""

    audio: AudioOptions = field(default_factory=AudioOptions)
    allow_commands: bool = False
    """Run the entries of a `wav.scp` that are shell commands."""
    stream_id: str = "stdin"
    """The id of piped audio. Its first path component is the speaker."""
    speaker_depth: int | None = None
    """The directory level that names the speakers, where 0 is each input directory. None detects it."""


@dataclass(frozen=True)
class _FileTree:
    """The audio files of one input directory or list."""

    directory: Path
    paths: list[Path]
    errors: dict[Path, str] = field(default_factory=dict)
    """Why each unreadable subdirectory or special file was not read."""

    @cached_property
    def names(self) -> list[str]:
        """The paths relative to `directory`, without their extensions."""
        depth = len(self.directory.parts)
        return ["/".join((*path.parts[depth:-1], path.stem)) for path in self.paths]


def find_entries(
    inputs: Sequence[Path], options: CorpusOptions | None = None, analysis: FeatureConfig | None = None
) -> list[Entry]:
    """The recordings in directories, audio files, `-`, lists, Kaldi data directories and feature files.

    Feature files must have all their shards and, if it is given, `analysis`. Ids are not checked here: see
    `check_utterance_ids` and `assign_result_ids`.
    """
    options = options or CorpusOptions()
    feature_files = [p for p in inputs if p.suffix.lower() in (".h5", ".hdf5") or atomic.is_hdf5(p)]
    feature_file_set = set(feature_files)
    sources = [_read_input(path, options) for path in inputs if path not in feature_file_set]
    trees = [source for source in sources if isinstance(source, _FileTree)]
    directory_names = layout.name_speaker_directories(
        [tree.directory for tree in trees] + [source.parent for source in sources if isinstance(source, Path)]
    )
    layouts = layout.detect_layouts({tree.directory: tree.names for tree in trees})
    if options.speaker_depth is not None:
        layouts = dict.fromkeys(layouts, layout.Layout(options.speaker_depth))
    entries: list[Entry] = []
    for source in sources:
        if isinstance(source, _FileTree):
            entries += _create_tree_entries(
                source, directory_names[source.directory], layouts[source.directory], options.audio
            )
        elif isinstance(source, Path):
            id, speaker = layout.identify_file(source.stem, directory_names[source.parent], 0)
            entries.append(create_file_entry(source, id, source.stem, speaker, options.audio))
        else:
            entries += source
    if feature_files:
        from sepcli.storage.features import read_features  # audio alone does not need h5py

        entries += (
            replace(e, container=e.path) for e in read_features(feature_files, analysis).list_entries()
        )
    return entries


def check_utterance_ids(entries: list[Entry]) -> list[Entry]:
    """`entries`, if their ids all differ."""
    check_unique((entry.id, entry.path) for entry in entries)
    return entries


def assign_result_ids(entries: list[Entry]) -> list[Entry]:
    """`entries` with the ids that their results take, if those all differ."""
    return check_utterance_ids([replace(entry, id=entry.name) for entry in entries])


def _read_input(path: Path, options: CorpusOptions) -> list[Entry] | _FileTree | Path:
    """Entries where their speakers are known already; otherwise the files, or one audio file's `path`."""
    if atomic.is_stream(path):
        id = options.stream_id
        entry = create_file_entry(path, id, id, id.partition("/")[0], options.audio)
        return [replace(entry, open=partial(open_audio, path, options.audio, id))]
    if (path / "wav.scp").is_file() or path.suffix.lower() == ".scp":
        table = path / "wav.scp" if path.is_dir() else path
        if entries := kaldi.read_directory(table, options.audio, options.allow_commands):
            return entries
    elif path.is_dir():
        errors: dict[Path, str] = {}
        if (paths := find_input_files(path, errors.__setitem__)) or errors:
            return _FileTree(path, paths, errors)
    elif path.suffix.lower() not in LIST_SUFFIXES:
        return path
    elif paths := _read_file_list(path):
        return _FileTree(Path(os.path.commonpath([listed.parent for listed in paths])), paths)
    raise SepcliError(f"{path}: holds no audio files, such as .wav, .flac or .mp3")


def create_file_entry(path: Path, id: str, name: str, speaker: str, options: AudioOptions) -> Entry:
    """The entry for a whole audio file or stream."""
    return Entry(
        id,
        name,
        speaker,
        path,
        partial(open_audio, path, options),
        lambda: decoding.read_duration(atomic.get_seekable_path(path), name, options.raw),
        lambda: compute_fingerprint(hash_file(atomic.get_seekable_path(path)), options),
    )


def _create_tree_entries(
    tree: _FileTree, directory_name: str, tree_layout: layout.Layout, options: AudioOptions
) -> Iterator[Entry]:
    for path, name in zip(tree.paths, tree.names, strict=True):
        id, speaker = layout.identify_file(name, directory_name, tree_layout.speaker_depth)
        entry = create_file_entry(path, id, name, speaker, options)
        yield replace(entry, speaker_ambiguity=tree_layout.ambiguity) if tree_layout.ambiguity else entry
    for path, cause in tree.errors.items():  # each fails when opened, as a bad audio file does
        name = path.relative_to(tree.directory).as_posix()
        fail = partial(_raise_error, f"{path}: {cause}")
        yield Entry(
            f"{directory_name}/{name}", name, directory_name, path, fail, fail, str, is_unreadable=True
        )


def _raise_error(message: str) -> NoReturn:
    raise SepcliError(message)


def _read_file_list(list_path: Path) -> list[Path]:
    """Absolute paths. A relative one starts at the list's directory, or else the working directory."""
    paths = []
    for line in map(str.strip, read_lines(list_path)):
        if line and not line.startswith("#"):
            path = Path(line[1:-1] if line[0] == line[-1] == '"' else line)
            existing = next(filter(Path.is_file, (list_path.parent / path, path)), None)
            if not (existing or decoding.is_audio_suffix(path.suffix)):
                raise SepcliError(
                    f"{list_path}: {line[:80]!r} is not an audio file; a list has one path a line"
                )
            paths.append(Path(os.path.normpath((existing or list_path.parent / path).absolute())))
    return paths
