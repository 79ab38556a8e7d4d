"""Find a recording's transcript: in label files beside it, or in a corpus's table or directory."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from sepcli.corpus.entry import Entry
from sepcli.errors import SepcliError
from sepcli.formats import audacity, htk, labels, spelling, textgrid
from sepcli.formats.text import read_lines
from sepcli.models.labels import Transcript

LABEL_SUFFIXES = (".textgrid", ".phn", ".wrd", ".align", ".lab", ".ctm", ".txt")
"""Files that describe one recording, in order of precedence."""
_TABLE_SUFFIX = ".trans.txt"
_EXTENSION = re.compile(r"\.(lab|rec|wrd|phn|wav|flac|sph|ogg|opus|mp3|m4a|\*)$")
_SPHINX_ID = re.compile(r"(?<!\S)\(([^()\s]+)(?: -?\d+)?\)$")
_TIMIT_TIMES = re.compile(r"([0-9]{1,18}) ([0-9]{1,18}) (?=\S)")

type Channels = Mapping[str, Transcript]
"""A recording's transcripts by channel. Only CTM has more than one."""


class TranscriptFinder:
    """Call it with a recording's path, id and sample rate. It is thread-safe.

    `source` is a table of transcripts or a directory of label files, and an error in it raises `SepcliError`.
    Without one, files beside the audio are used. Those may be unrelated, so after an error the recording has no
    transcript and the message is appended to `problems`.
    """

    def __init__(self, source: Path | None = None) -> None:
        self.problems: list[str] = []
        self._source: _Table | _LabelDirectory | None = None
        if source:
            self._source = _LabelDirectory(source, source.rglob("*")) if source.is_dir() else _Table(source)
        self._index_directory = lru_cache(maxsize=64)(_index_directory)

    def __call__(self, path: Path, id: str, rate: int) -> Transcript | None:
        if self._source:
            return self._source.find(_list_keys(path, id), rate)
        try:
            return self._index_directory(path.parent).find([path.stem.lower()], rate)
        except (SepcliError, OSError) as error:
            if str(error) not in self.problems[-1:]:
                self.problems.append(str(error))
            return None

    def find_transcript(self, entry: Entry, rate: int) -> Transcript | None:
        """The labels for `entry`, or else its own transcript. A segment never takes its whole file's labels."""
        if entry.container is None and entry.id.rpartition("/")[2] == entry.path.stem:
            transcript = self(entry.path, entry.id, rate)
        else:
            transcript = self(Path(f"{entry.id}.wav"), entry.id, rate) if self._source else None
        return transcript or entry.transcript


def _list_keys(path: Path, id: str) -> list[str]:
    """What a table may call a recording, the most specific first."""
    keys: list[str] = []
    for full_name in (id, (path.absolute().parent / path.stem).as_posix()):
        parts = full_name.lower().split("/")
        keys += [separator.join(parts[first:]) for first in range(len(parts) - 1) for separator in "/-_"]
    return [*keys, id.lower().rpartition("/")[2], path.stem.lower()]


def _get_only_channel(path: Path, name: str, channels: Channels) -> Transcript:
    if len(channels) > 1:
        first, second, *_ = channels
        raise SepcliError(
            f"{path}: {name} has labels for the channels {first} and {second}; give it with --transcripts, and "
            f"name each channel's audio {name}-{first} or {name}-{second}"
        )
    return next(iter(channels.values()))


class _Table:
    """Many recordings: MLF, CTM, Sphinx's `words (id)`, or Kaldi's and LibriSpeech's `id words`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, Channels] = {}
        for name, channels in _read_table(path):
            key = _EXTENSION.sub("", name.lower().replace("\\", "/")).removeprefix("*/").removeprefix("./")
            if self._entries.setdefault(key, channels) != channels:
                raise SepcliError(f"{path}: has two different transcripts for {name}")
        self._patterns = [key for key in self._entries if "*" in key or "?" in key]
        # An absolute name is where the labels once were, which need not be where the audio is.
        stems = {key: key.rpartition("/")[2] for key in self._entries if key.startswith("/")}
        stem_counts = Counter(stems.values())
        aliases = {stem: self._entries[key] for key, stem in stems.items() if stem_counts[stem] == 1}
        for key, channels in self._entries.items():
            for channel in filter(None, channels):
                aliases |= {f"{key}{sep}{channel.lower()}": {channel: channels[channel]} for sep in "-_"}
        self._entries = aliases | self._entries

    def list_keys(self) -> list[str]:
        return list(self._entries)

    def find(self, keys: list[str], rate: int) -> Transcript | None:
        key = next((key for key in keys if key in self._entries), None)
        key = key or next((p for p in self._patterns if any(fnmatchcase(key, p) for key in keys)), None)
        return _get_only_channel(self._path, key, self._entries[key]) if key else None


def _read_table(path: Path) -> Iterable[tuple[str, Channels]]:
    lines = labels.split_lines(read_lines(path))
    if not lines:
        raise SepcliError(f"{path}: holds no transcripts")
    if lines[0][1][0].upper() == "#!MLF!#":
        return [(pattern, {"": transcript}) for pattern, transcript in htk.parse_mlf(path, lines)]
    if path.suffix.lower() == ".ctm" or path.name.lower() == "ctm":
        return labels.parse_ctm(path, lines).items()
    sphinx_ids = [_SPHINX_ID.search(" ".join(f)) if f[-1].endswith(")") else None for _, f in lines]
    if 2 * sum(map(bool, sphinx_ids)) <= len(lines):
        texts = [(fields[0], " ".join(fields[1:])) for _, fields in lines]
    elif all(sphinx_ids):
        texts = [(match[1], match.string[: match.start()]) for match in sphinx_ids if match]
    else:
        line_number = lines[sphinx_ids.index(None)][0]
        raise SepcliError(f"{path}, line {line_number}: does not end with its id in brackets")
    return [(name, {"": Transcript(spelling.split_words(text))}) for name, text in texts]


class _LabelDirectory:
    """The label files and LibriSpeech tables among `paths`, all below `root`, read on demand."""

    def __init__(self, root: Path, paths: Iterable[Path]) -> None:
        self._files: dict[str, list[Path]] = {}
        self._table_paths: list[Path] = []
        self._table_entries: dict[str, Transcript | None] | None = None
        for path in paths:
            if path.name.lower().endswith(_TABLE_SUFFIX) and path.is_file():
                self._table_paths.append(path)
            elif path.suffix.lower() in LABEL_SUFFIXES and path.is_file():
                key = path.relative_to(root).with_suffix("").as_posix().lower()
                self._files.setdefault(key, []).append(path)

    def find(self, keys: list[str], rate: int) -> Transcript | None:
        if files := next((self._files[key] for key in keys if key in self._files), None):
            return _merge_label_files(files, rate)
        if self._table_entries is None:
            tables = map(_Table, self._table_paths)
            self._table_entries = {
                key: table.find([key], rate) for table in tables for key in table.list_keys()
            }
        return next((self._table_entries[key] for key in keys if key in self._table_entries), None)


def _index_directory(directory: Path) -> _LabelDirectory:
    def list_label_files() -> Iterator[Path]:
        with os.scandir(directory) as items:
            yield from (directory / item.name for item in items if item.name.lower().endswith(LABEL_SUFFIXES))

    return _LabelDirectory(directory, list_label_files())


def _merge_label_files(files: list[Path], rate: int) -> Transcript | None:
    """The words of the first file that has any, and likewise the phones."""
    words = phones = Transcript()
    for path in sorted(files, key=lambda path: LABEL_SUFFIXES.index(path.suffix.lower())):
        if words.words and path.suffix.lower() == ".txt":
            continue
        transcript = _read_label_file(path, rate)
        words = words if words.words else transcript
        phones = phones if phones.phone_spans else transcript
    return Transcript(words.words, words.word_spans, phones.phone_spans)


def _read_label_file(path: Path, rate: int) -> Transcript:
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return textgrid.read_transcript(path)
    text_lines = read_lines(path)
    lines = labels.split_lines(text_lines)
    if suffix == ".phn":
        return labels.create_transcript(phones=labels.parse_spans(path, lines, rate))
    if suffix in (".wrd", ".align"):
        spans = labels.parse_spans(path, lines, rate if suffix == ".wrd" else labels.GRID_RATE)
        return labels.create_transcript(words=spans)
    if suffix == ".lab":
        return htk.parse_labels(path, lines)
    if suffix == ".ctm":
        recordings = labels.parse_ctm(path, lines)
        if len(recordings) > 1:
            raise SepcliError(f"{path}: labels several recordings; give it with --transcripts")
        return _get_only_channel(path, *recordings.popitem()) if recordings else Transcript()
    text = " ".join(field for _, fields in lines for field in fields)
    if (times := _TIMIT_TIMES.match(text)) and int(times[2]) - int(times[1]) > rate / 10:
        return Transcript(spelling.split_words(text[times.end() :]))
    if audacity.find_first_label(text_lines) is not None:
        return labels.classify_spans(audacity.parse_labels(path, text_lines))
    return Transcript(spelling.split_words(text))
