"""Decide which directory level of a corpus names the speakers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sepcli.errors import SepcliError

_KNOWN_CORPUS = re.compile(
    r"(?i:(?:(?:timit|data|train|test)/)*dr[1-8]/([fm]\w{3}\d))/[^/]+"  # TIMIT
    r"|(?:an4/)?(?:wav/)?an4(?:test)?_clstk/(\w+)/[^/]+"  # AN4
    r"|(?:LibriSpeech/)?(?:train|dev|test)-(?:clean|other)[-\d]*/(\d+)/\d+/[^/]+"  # LibriSpeech
)
_SESSION_NAME = re.compile(
    r"(199\d|20[0-3]\d)([-_. ]?[01]\d([-_. ]?[0-3]\d)?([-_ T].*)?)?"
    r"|(session|sess|day|week|take|episode|chapter|rec|recording|call|interview|meeting)[-_ ]?\d+"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)
_COLLECTION_NAME = re.compile(
    r"(train(ing)?|dev|test|valid(ation)?|val|eval|tune|enroll?(ment)?|corpus|speech|speakers|voices|data(set)?"
    r"|audio|wavs?|part|set|subset|batch|dis[ck]|dr[1-8]|si_[a-z]{2}|an4(test)?)([-_. \d].*)?",
    re.IGNORECASE,
)
"""A corpus or a part of one, rather than a person."""


@dataclass(frozen=True)
class Layout:
    """How the files below one input directory map to speakers."""

    speaker_depth: int | None
    """0 if the directory is one speaker, 1 if each subdirectory is, and so on. None for a known corpus."""
    ambiguity: str = ""
    """The error for commands that depend on the speakers, if `speaker_depth` is only a guess."""


def get_directory_name(directory: Path) -> str:
    """Its own name, also where it is a link, `.` or `..`."""
    return Path(os.path.normpath(directory.absolute())).name or "speaker"


def name_speaker_directories(directories: Iterable[Path]) -> dict[Path, str]:
    """Each directory's name. `ann/2025` and `bob/2025` keep their parents, to remain two speakers."""
    absolute = {directory: Path(os.path.normpath(directory.absolute())) for directory in set(directories)}
    by_name = defaultdict(set)
    for path in absolute.values():
        by_name[path.name].add(path)
    return {
        directory: f"{get_directory_name(path.parent)}/{path.name}"
        if len(by_name[path.name]) > 1 and _SESSION_NAME.fullmatch(path.name)
        else get_directory_name(path)
        for directory, path in absolute.items()
    }


def detect_layouts(names: Mapping[Path, Sequence[str]]) -> dict[Path, Layout]:
    """The layout of each input directory, given the relative paths of its files without their extensions."""
    has_collection = any(_is_collection(directory) for directory in names)
    return {
        directory: _detect_layout(directory, file_names, len(names) > 1, has_collection)
        for directory, file_names in names.items()
    }


def _is_collection(directory: Path) -> bool:
    name = get_directory_name(directory)
    return bool(_COLLECTION_NAME.fullmatch(name) or _SESSION_NAME.fullmatch(name))


def _detect_layout(directory: Path, names: Sequence[str], has_siblings: bool, has_collection: bool) -> Layout:
    subdirectories = sorted({name.partition("/")[0] for name in names if "/" in name})
    candidates = [name for name in subdirectories if not _SESSION_NAME.fullmatch(name)]
    own_name = get_directory_name(directory)
    librispeech_chapter = re.compile(rf"(\d+)/{re.escape(own_name)}-\1-\d+")
    if not subdirectories or all(map(librispeech_chapter.fullmatch, names)):
        return Layout(0)
    ambiguity = (
        f"{directory}: may be one speaker or hold several ({', '.join(candidates[:3])}); give "
        "--speaker-depth 0 if each input directory is a speaker, or --speaker-depth 1 if its subdirectories are"
    )
    if any("/" not in name for name in names):
        return Layout(0, ambiguity if len(candidates) > 1 else "")
    if any(map(_KNOWN_CORPUS.fullmatch, names)):
        return Layout(None)
    if not candidates:
        return Layout(1 if _is_collection(directory) and not has_siblings else 0)
    if _is_collection(directory) or not has_siblings:
        return Layout(1)
    return Layout(1, ambiguity) if len(candidates) > 1 or has_collection else Layout(0)


def identify_file(name: str, directory_name: str, speaker_depth: int | None) -> tuple[str, str]:
    """The utterance id and speaker of the file `name`, a path relative to the directory."""
    if speaker_depth is None:
        match = _KNOWN_CORPUS.fullmatch(name)
        return name, next(filter(None, match.groups())) if match else name.partition("/")[0]
    if speaker_depth == 0:
        return f"{directory_name}/{name}", directory_name.partition("/")[0]
    if speaker_depth > name.count("/"):
        raise SepcliError(
            f"{directory_name}/{name}: is in no speaker's directory at --speaker-depth {speaker_depth}; "
            "move it, or give the speakers' directories as inputs with --speaker-depth 0"
        )
    return name, name.split("/")[speaker_depth - 1]
