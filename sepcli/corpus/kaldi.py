"""Read a Kaldi data directory as a corpus."""

import subprocess
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

from sepcli.corpus.entry import Entry
from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files import audio, decoding
from sepcli.formats import spelling
from sepcli.formats.kaldi import read_table
from sepcli.formats.tables import parse_number
from sepcli.models.labels import Transcript
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.reporting import log

MAX_OVERSHOOT_S = 0.5
"""How far a segment may end after its recording without a warning; the default of Kaldi's extract-segments."""
_OPEN_RECORDING_COUNT = 16


@dataclass(frozen=True)
class _Segment:
    recording_id: str
    start: float
    end: float | None
    channel: int | None
    """Counts from 1."""


def _parse_segment(line: str, location: str) -> _Segment:
    """`recording start end [channel]`, where an end of -1 is the recording's and channels count from 0."""
    fields = line.split()
    if len(fields) not in (3, 4) or not all(field.isdecimal() and len(field) < 4 for field in fields[3:]):
        raise SepcliError(
            f"{location}: expected a recording, a start and an end in seconds, and optionally a channel from 0"
        )
    start, end = (parse_number(field, f"{location}: a time") for field in fields[1:3])
    if start < 0 or (end != -1 and end < start):
        raise SepcliError(f"{location}: start={start:g} must be between 0 and end={end:g}")
    return _Segment(fields[0], start, None if end == -1 else end, int(fields[3]) + 1 if fields[3:] else None)


class _RecordingTable:
    """The recordings of a `wav.scp`. The most recent stay open, since many segments share one."""

    def __init__(self, table: Path, options: audio.AudioOptions, allow_commands: bool) -> None:
        self.table, self.options = table, options
        self.sources = read_table(table)
        self._durations = read_table(table.with_name("reco2dur")) or read_table(table.with_name("utt2dur"))
        self._locks = {key: Lock() for key in self.sources}
        self._open_cached = lru_cache(_OPEN_RECORDING_COUNT)(self.open_recording)
        for key, source in self.sources.items():
            if not source:
                raise SepcliError(f"{table}: {key} has no file; a line holds an id and then a path")
            if source.endswith("|") and not allow_commands:
                raise SepcliError(f"{table}: {key} is a shell command; if you trust it, add --allow-commands")

    def resolve_path(self, key: str) -> Path:
        """Relative to the working directory, as in Kaldi, or else to the table's directory."""
        source = self.sources[key]
        if source.endswith("|"):
            return self.table
        return Path(source).absolute() if Path(source).exists() else self.table.parent / source

    def open_recording(self, key: str, channel: int | None = None) -> Recording:
        source, name = self.sources[key], f"{self.table}: {key}"
        options = replace(self.options, channel=channel or self.options.channel)
        if not source.endswith("|"):
            return audio.open_audio(self.resolve_path(key), options)
        spool = atomic.create_temporary()
        try:
            with spool.open("wb") as sink:
                process = subprocess.run(
                    source[:-1], shell=True, stdin=subprocess.DEVNULL, stdout=sink, stderr=subprocess.PIPE
                )
            if process.returncode:
                last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise SepcliError(f"{name}: its command ended with status {process.returncode}: {last_line}")
            return audio.open_audio(spool, options, name)
        finally:
            atomic.remove_path(spool)

    def open_segment(self, segment: _Segment, location: str) -> Recording:
        with self._locks[segment.recording_id]:
            recording = self._open_cached(segment.recording_id, segment.channel)
        excerpt = audio.select_excerpt(recording, segment.start, segment.end, location)
        overshoot_s = (segment.end or 0) - recording.length / recording.rate
        if overshoot_s > MAX_OVERSHOOT_S:
            log.warning(f"{location}: ends {overshoot_s:.1f} s after its recording, and is cut there")
        return excerpt

    def read_duration(self, key: str) -> float:
        """A command is not run for this: without a table of durations, each counts as one second."""
        if key in self._durations:
            return parse_number(self._durations[key], f"{self.table.parent}: the duration of {key}")
        if self.sources[key].endswith("|"):
            return 1.0
        return decoding.read_duration(self.resolve_path(key), key, self.options.raw)

    def compute_fingerprint(self, key: str, segment: _Segment | None = None) -> str:
        paths = self.sources[key].split() if self.sources[key].endswith("|") else [self.resolve_path(key)]
        hashes = [hash_file(Path(path)) for path in paths]
        return compute_fingerprint(self.sources[key], hashes, self.options, segment)

    def create_recording_entry(self, key: str) -> Entry:
        return Entry(
            key,
            key,
            key,
            self.resolve_path(key),
            partial(self.open_recording, key),
            partial(self.read_duration, key),
            partial(self.compute_fingerprint, key),
            container=self.table if self.sources[key].endswith("|") else None,
        )

    def create_segment_entry(self, id: str, line: str) -> Entry:
        location = f"{self.table.with_name('segments')}: {id}"
        segment = _parse_segment(line, location)
        if (key := segment.recording_id) not in self.sources:
            raise SepcliError(f"{location}: its recording {key[:80]} is not in wav.scp")
        return Entry(
            id,
            id,
            id,
            self.resolve_path(key),
            partial(self.open_segment, segment, location),
            lambda: max(
                0.0, (self.read_duration(key) if segment.end is None else segment.end) - segment.start
            ),
            partial(self.compute_fingerprint, key, segment),
            container=self.table,
        )


def read_directory(table: Path, options: audio.AudioOptions, allow_commands: bool) -> list[Entry]:
    """The utterances of the `wav.scp` at `table`. Without `utt2spk`, each is its own speaker, as in Kaldi."""
    recordings = _RecordingTable(table, options, allow_commands)
    segments, speakers, texts = (
        read_table(table.with_name(name)) if table.name == "wav.scp" else {}
        for name in ("segments", "utt2spk", "text")
    )
    if segments:
        entries = [recordings.create_segment_entry(id, line) for id, line in segments.items()]
    else:
        entries = [recordings.create_recording_entry(key) for key in recordings.sources]
    if speakers and (unknown := next((entry.id for entry in entries if not speakers.get(entry.id)), None)):
        raise SepcliError(f"{table.with_name('utt2spk')}: gives no speaker for {unknown}; add its line")
    return [
        replace(
            entry,
            speaker=speakers.get(entry.id, entry.id),
            transcript=Transcript(spelling.split_words(texts[entry.id])) if entry.id in texts else None,
        )
        for entry in entries
    ]
