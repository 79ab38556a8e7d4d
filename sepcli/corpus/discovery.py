"""Find the audio files below a directory."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from sepcli.files.decoding import is_audio_suffix
from sepcli.runtime import manifest
from sepcli.runtime.reporting import log

_SUFFIXES_WITH_WAV_COPY = {
    ".m4a",
    ".m4b",
    ".aac",
    ".wma",
    ".amr",
    ".3gp",
    ".mp4",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
}
"""People keep these beside a WAV conversion of the same name, which would otherwise be a duplicate id."""

type ErrorHandler = Callable[[Path, str], object]


def find_input_files(directory: Path, on_error: ErrorHandler) -> list[Path]:
    """The audio files below `directory`, without those that sepcli wrote.

    A `directory` that is itself an output and holds no other audio was named for its outputs, and keeps them.
    """
    output_files: set[Path] = set()
    paths = list(_walk_directory(directory, on_error, output_files))
    if output_files:
        paths = [path for path in paths if path not in output_files]
    if not manifest.is_output_directory(directory):
        return paths
    own_files = manifest.list_output_files(directory)
    return [path for path in paths if path not in own_files] or paths


def find_audio_files(directory: Path) -> Iterator[Path]:
    """The audio files at any depth, in order of name. An unreadable directory raises `OSError`."""
    return _walk_directory(directory, None, set())


def _walk_directory(
    directory: Path,
    on_error: ErrorHandler | None,
    output_files: set[Path],
    ancestors: frozenset[tuple[int, int]] = frozenset(),
) -> Iterator[Path]:
    """Follows symbolic links, except in a cycle. Adds the files of nested outputs to `output_files` first."""
    try:
        status = directory.stat()
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            return
        with os.scandir(directory) as listing:
            items = {item.name: item for item in listing}
    except OSError as error:
        if not (on_error and ancestors):
            raise
        on_error(directory, error.strerror or str(error))
        return
    if ancestors and manifest.is_output_directory(directory):
        output_files |= manifest.list_output_files(directory)
    for name, item in sorted(items.items()):
        if name.startswith(".") or name == "lost+found":
            continue
        path = directory / name
        stem, suffix = os.path.splitext(name)  # noqa: PTH122  (faster than Path's, for large corpora)
        target = path if item.is_symlink() else item  # Path does not raise for a looping link
        if target.is_dir():
            yield from _walk_directory(path, on_error, output_files, ancestors | {identity})
        elif not is_audio_suffix(suffix) or (stem.endswith(".WAV") and stem in items):  # TIMIT's SA1.WAV.wav
            continue
        elif suffix.lower() in _SUFFIXES_WITH_WAV_COPY and f"{stem}.wav" in items:
            log.info(f"{path}: {stem}.wav is read in its place")
        elif target.is_file() or not path.exists():
            yield path  # a broken link is reported when it is opened
        elif on_error:
            on_error(path, "is a pipe, socket or device, which is read only when named as an input")
