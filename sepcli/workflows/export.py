"""`sepcli export`: a result as named tracks, clips, labels or a Kaldi data directory."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from sepcli.errors import SepcliError
from sepcli.files.audio import select_excerpt
from sepcli.files.encoding import write_recording
from sepcli.formats import audacity, kaldi, textgrid
from sepcli.formats.rttm import format_rttm
from sepcli.formats.tables import format_table, read_table
from sepcli.metrics.segments import find_overlaps
from sepcli.models.labels import Span
from sepcli.runtime import atomic
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, log, track_progress
from sepcli.storage.guard import OutputDirectory, OutputGuard
from sepcli.storage.results import read_results
from sepcli.workflows import speaker_tracks
from sepcli.workflows.export_choices import ENCODINGS, FORMATS
from sepcli.workflows.speaker_tracks import SpeakerTracks

CLIP_MANIFEST = "clips.csv"
_CLIP_COLUMNS = ("path", "recording", "speaker", "start", "end", "duration", "overlap")
_LABEL_SUFFIXES = {"textgrid": ".TextGrid", "audacity": ".txt", "rttm": ".rttm"}
_UNSAFE_IN_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]')


@dataclass(frozen=True)
class _AudioFile:
    """`speaker`'s track, or the part of it in `turn`."""

    path: Path
    recording: SpeakerTracks
    speaker: str
    encoding: str
    turn: Span | None = None


def export_results(
    results: Sequence[str | PathLike[str]],
    output: str | PathLike[str],
    *,
    formats: Collection[str] = ("tracks",),
    rename: Mapping[str, str] | None = None,
    only: Collection[str] = (),
    encoding: str = "wav",
    overwrite: bool = False,
    jobs: int = 1,
) -> list[Path]:
    """Write `results` (directories, HDF5 files or `-`) into the directory `output`. Returns the files written.

    `rename` maps speakers, or the tracks `s1`, `s2`, ..., to new names; tracks with one name are summed. `only`
    selects speakers by their new names. A recording that cannot be read is skipped, and `SepcliError` is raised
    once the others are written.
    """
    _check_choices(formats, encoding)
    result_paths, failures = list(map(Path, results)), FailureCollector()
    directory = OutputGuard(result_paths, overwrite=overwrite).open_directory(Path(output), "export")
    recordings, result_count = _load_recordings(result_paths, rename or {}, only, failures)

    audio_files: list[_AudioFile] = []
    texts: dict[Path, str] = {}
    stale_paths: list[Path] = []
    if "tracks" in formats:
        audio_files += _plan_tracks(directory.path, recordings, only, encoding)
    if "clips" in formats:
        clips = list(_plan_clips(directory.path, recordings, only, encoding))
        texts[directory.path / CLIP_MANIFEST], stale_paths = _update_clip_manifest(
            directory, recordings, clips
        )
        audio_files += clips
    if "kaldi" in formats:
        tracks = [
            replace(track, encoding="pcm16")
            for track in _plan_tracks(directory.path / "wav", recordings, only, "wav")
            if any(turn.label == track.speaker for turn in track.recording.turns)
        ]
        texts |= {directory.path / name: text for name, text in _format_kaldi_tables(tracks).items()}
        audio_files += tracks
    for format in _LABEL_SUFFIXES.keys() & formats:
        for recording in recordings:
            path = atomic.join_id(directory.path, recording.result.id, _LABEL_SUFFIXES[format])
            texts[path] = _format_labels(recording, only, format)

    paths = [*(file.path for file in audio_files), *texts]
    _check_distinct(paths)
    directory.check_files([*paths, *stale_paths])
    _write_audio_files(directory, audio_files, jobs)
    for path, text in texts.items():
        directory.write_text(path, text)
    directory.delete_files(set(stale_paths).difference(paths))
    directory.compact_manifest()
    log.info(f"recordings exported: {len(recordings)}, files: {len(paths)}")
    failures.finish(result_count)
    return paths


def _check_choices(formats: Collection[str], encoding: str) -> None:
    if not formats or not set(formats) <= set(FORMATS):
        raise SepcliError(f"formats={formats!r} must be a list of some of {', '.join(FORMATS)}")
    if encoding not in ENCODINGS:
        raise SepcliError(f"encoding={encoding!r} must be one of {', '.join(ENCODINGS)}")


def _normalize_name(name: str) -> str:
    normalized = " ".join(unicodedata.normalize("NFC", name).split())
    if not normalized or any(unicodedata.category(character) in ("Cc", "Cs") for character in normalized):
        raise SepcliError(f"the speaker name {name!r} must be text without control characters")
    return normalized


def _load_recordings(
    paths: Sequence[Path], rename: Mapping[str, str], only: Collection[str], failures: FailureCollector
) -> tuple[list[SpeakerTracks], int]:
    """The readable recordings that have any of the speakers `only`, and the count of all recordings."""
    results = read_results(paths, include_stale=True)
    old_names = [name for result in results for name in speaker_tracks.list_track_names(result)]
    track_count = max((len(speaker_tracks.list_track_names(result)) for result in results), default=0)
    speaker_tracks.check_names(rename, [*old_names, *(f"s{n + 1}" for n in range(track_count))], "--rename")
    rename = {old: _normalize_name(new) for old, new in rename.items()}
    names = {result: speaker_tracks.rename_tracks(result, rename) for result in results}
    speaker_tracks.check_names(only, (name for row in names.values() for name in row), "--only")
    recordings = (
        failures.attempt(result.id, partial(speaker_tracks.load_speaker_tracks, result, names[result]))
        for result in results
        if any(_is_selected(name, only) for name in names[result])
    )
    return list(filter(None, recordings)), len(results)


def _is_selected(speaker: str, only: Collection[str]) -> bool:
    return not only or speaker in only


def _plan_audio_file(
    directory: Path,
    stem: str,
    recording: SpeakerTracks,
    speaker: str,
    encoding: str,
    turn: Span | None = None,
) -> _AudioFile:
    path = atomic.join_id(directory, f"{stem}.{_UNSAFE_IN_FILE_NAME.sub('_', speaker)}", f".{encoding}")
    return _AudioFile(path, recording, speaker, "float" if encoding == "wav" else encoding, turn)


def _plan_tracks(
    directory: Path, recordings: Sequence[SpeakerTracks], only: Collection[str], encoding: str
) -> Iterator[_AudioFile]:
    for recording in recordings:
        for speaker in recording.track_indices:
            if _is_selected(speaker, only):
                yield _plan_audio_file(directory, recording.result.id, recording, speaker, encoding)


def _plan_clips(
    directory: Path, recordings: Sequence[SpeakerTracks], only: Collection[str], encoding: str
) -> Iterator[_AudioFile]:
    for recording in recordings:
        digit_count = max(4, len(str(len(recording.turns))))
        for number, turn in enumerate(recording.turns, 1):
            if _is_selected(turn.label, only):
                stem = f"{recording.result.id}/{number:0{digit_count}d}"
                yield _plan_audio_file(directory, stem, recording, turn.label, encoding, turn)


def _update_clip_manifest(
    directory: OutputDirectory, recordings: Sequence[SpeakerTracks], clips: Sequence[_AudioFile]
) -> tuple[str, list[Path]]:
    """The manifest, which keeps other recordings' rows, and the earlier clips of `recordings`."""
    path = directory.path / CLIP_MANIFEST
    overlaps = {r.result.id: np.reshape(find_overlaps(r.turns), (-1, 2)) for r in recordings}
    earlier_rows = read_table(path, _CLIP_COLUMNS).rows if directory.is_unmodified(path) else []
    rows = [list(row.values) for row in earlier_rows if row.get("recording") not in overlaps]
    for clip in clips:
        assert clip.turn
        id, start, end = clip.recording.result.id, clip.turn.start, clip.turn.end
        overlap_s = np.diff(overlaps[id].clip(start, end)).sum()
        times = (start + clip.recording.offset_s, end + clip.recording.offset_s, end - start, overlap_s)
        rows.append([directory.get_name(clip.path), id, clip.speaker, *(f"{time:.3f}" for time in times)])
    rows.sort(key=lambda row: row[1])
    text = format_table((dict(zip(_CLIP_COLUMNS, row, strict=True)) for row in rows), _CLIP_COLUMNS)
    earlier_paths = [row.get("path") for row in earlier_rows if row.get("recording") in overlaps]
    return text, [atomic.join_id(directory.path, name) for name in earlier_paths]


def _format_kaldi_tables(tracks: Sequence[_AudioFile]) -> dict[str, str]:
    if not tracks:
        raise SepcliError("the result has no speech, and a Kaldi data directory cannot be empty")
    kaldi_tracks = []
    for track in tracks:
        recording, index = track.recording, track.recording.track_indices[track.speaker][0]
        segments = [(turn.start, turn.end) for turn in recording.turns if turn.label == track.speaker]
        transcripts = recording.result.report.get("transcripts") if len(segments) == 1 else None
        text = transcripts[index] if transcripts else ""  # lhotse requires the table, even without words
        kaldi_tracks.append(
            kaldi.KaldiTrack(
                recording.result.id,
                index + 1,
                track.speaker,
                track.path.absolute(),
                text,
                recording.duration_s,
                segments,
            )
        )
    return kaldi.format_tables(kaldi_tracks)


def _format_labels(recording: SpeakerTracks, only: Collection[str], format: str) -> str:
    turns = [turn for turn in recording.list_original_turns() if _is_selected(turn.label, only)]
    if format == "rttm":
        return format_rttm(recording.result.id, turns)
    if format == "audacity":
        return audacity.format_labels(turns)
    speakers = [speaker for speaker in recording.track_indices if _is_selected(speaker, only)]
    end_s = max([recording.offset_s + recording.duration_s, *(turn.end for turn in turns)])
    return textgrid.format_turns(turns, speakers, end_s)


def _check_distinct(paths: Sequence[Path]) -> None:
    """File systems may ignore letter case, and characters that file names cannot hold were replaced."""
    seen: set[str] = set()
    for path in paths:
        if (key := str(path).casefold()) in seen:
            raise SepcliError(f"{path}: two outputs would have this name; tell them apart with --rename")
        seen.add(key)


def _write_audio_files(directory: OutputDirectory, files: Sequence[_AudioFile], jobs: int) -> None:
    def write_file(file: _AudioFile, advance: Callable[[float], object]) -> bool:
        """Returns whether the audio was clipped."""
        track = file.recording.open_track(file.speaker)
        if file.turn:
            track = select_excerpt(track, file.turn.start, file.turn.end, file.recording.result.id)
        with directory.write_file(file.path) as staged:
            peak = write_recording(staged, track, file.encoding)
        advance(1)
        return peak > 1 and file.encoding != "float"

    with track_progress(len(files), "files") as advance:
        is_clipped = list(ordered_map(partial(write_file, advance=advance), files, jobs))
    if any(is_clipped):
        log.warning(
            f"files clipped at full scale: {sum(is_clipped)}, such as {files[is_clipped.index(True)].path}; "
            "tracks and clips with --encoding wav never clip"
        )
