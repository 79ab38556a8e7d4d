"""Reading results from directories and HDF5 files. docs/formats.md gives the layout."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from sepcli.corpus.discovery import find_audio_files
from sepcli.corpus.entry import check_unique
from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import MAX_RATE, MIN_RATE, Recording
from sepcli.files import decoding
from sepcli.files.audio import open_audio
from sepcli.files.stored import StoredRecording
from sepcli.formats.rttm import read_rttm
from sepcli.metrics.segments import SummedRecording
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic, journal
from sepcli.runtime.manifest import STATE_DIRECTORY
from sepcli.runtime.reporting import format_names, log
from sepcli.runtime.shards import Shard, check_complete
from sepcli.storage.provenance import System, parse_record, reopen_mixture
from sepcli.storage.result_directory import state as result_state
from sepcli.storage.result_directory.state import DONE, OUTDATED, PENDING, STATUS_DESCRIPTIONS, RecordingState

if TYPE_CHECKING:
    import h5py

REPORT = "report.jsonl"
SAMPLE_TYPE = np.dtype("<f4")
LEGACY_SHARD_DIRECTORY = f"{STATE_DIRECTORY}/shards"
_LEGACY_SHARD_MARKER = re.compile(r"(\d{1,6})-of-(\d{1,6})-(\w+)")


@dataclass(frozen=True)
class Frames:
    """Per-frame values, such as `posterior_mean` and `posterior_variance` [2, T, D]."""

    analysis: FeatureConfig
    values: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Result:
    """One recording's result. Everything but the report and provenance is read on demand."""

    id: str
    report: dict[str, Any]
    """Has only `id` for a directory of tracks from another program."""
    source: Path
    """The directory or file that holds it."""
    tracks: Callable[[], list[Recording]]
    seconds: Callable[[], float]
    """0 if the audio is unreadable."""
    turns: Callable[[], list[Span]]
    frames: Callable[[slice], Frames | None]
    """`frames(slice(start, stop))` returns those frames, or None if none were stored."""
    system: System | None = None
    """None if it is unknown: for a result of release 0.1.0 or of another program."""
    state: RecordingState | None = None
    """Has the recording's input, and `job`, which is equal for all recordings of one sharded run."""

    def open_input(self) -> Recording | None:
        """The mixture from its input file, or None if that is unknown, missing or has changed."""
        if self.state is None or (record := self.state.get_input()) is None:
            return None
        base_directory = self.source if self.source.is_dir() else self.source.parent
        return reopen_mixture(base_directory, record, self.report, self.state.mixture)

    def open_mixture(self) -> Recording:
        """The mixture, with the tracks' rate and length: from its input file, or else the sum of the tracks."""
        return self.open_input() or SummedRecording(self.tracks())


def is_directory_output(output: Path | None) -> bool:
    """Whether `-o output` asks for a directory rather than HDF5."""
    return (
        output is not None and not atomic.is_stream(output) and output.suffix.lower() not in (".h5", ".hdf5")
    )


def get_track_path(directory: Path, id: str, number: int) -> Path:
    """`number` counts from 1."""
    return atomic.join_id(directory / f"s{number}", id, ".wav")


def get_turns_path(directory: Path, id: str) -> Path:
    return atomic.join_id(directory / "turns", id, ".rttm")


def get_frames_path(directory: Path, id: str) -> Path:
    return atomic.join_id(directory / "frames", id, ".h5")


def get_group_name(id: str) -> str:
    """The recording's group in an HDF5 result. Percent-encoding keeps a slash from nesting groups."""
    return "recordings/" + quote(id, safe=" ", errors="surrogateescape")


def _check_report(report: object, name: object) -> dict[str, Any]:
    if not (isinstance(report, dict) and isinstance(report.get("id"), str)):
        raise SepcliError(f"{name}: has a report without an id; separate the inputs again")
    for key in ("speakers", "transcripts", "warnings"):
        values = report.get(key, [""])
        is_valid = isinstance(values, list) and all(isinstance(value, str) for value in values)
        if not is_valid or (key == "speakers" and not values):
            raise SepcliError(f"{name}: the {key} of {report['id']} are not a list of strings")
    return report


def _read_frames(path: Path, kind: str, group_name: str, span: slice) -> Frames | None:
    from sepcli.storage import hdf5

    with hdf5.read(path, kind) as file:
        if group_name not in file:
            return None
        analysis, group = hdf5.read_analysis(file), file[group_name]
        shape = (None, None, analysis.bands)
        values = {name: hdf5.read_array(group, name, shape, selection=np.s_[:, span]) for name in group}
        return Frames(analysis, values)


def open_in_directory(directory: Path, report: dict[str, Any], track_paths: Sequence[Path] = ()) -> Result:
    """The result that one line of the directory's report describes, or whose tracks are `track_paths`."""
    id = _check_report(report, directory / REPORT)["id"]
    track_count = len(report.get("speakers", "12"))

    def list_tracks() -> Sequence[Path]:
        return track_paths or [get_track_path(directory, id, index + 1) for index in range(track_count)]

    def open_tracks() -> list[Recording]:
        return list(map(open_audio, list_tracks()))

    def read_seconds() -> float:
        try:
            return decoding.read_duration(list_tracks()[0], id, None)
        except SepcliError:
            return 0.0

    def read_turns() -> list[Span]:
        path = get_turns_path(directory, id)
        return [turn for spans in read_rttm(path).values() for turn in spans] if path.exists() else []

    def read_frames(span: slice) -> Frames | None:
        path = get_frames_path(directory, id)
        return _read_frames(path, "frames", "/", span) if path.exists() else None

    return Result(id, report, directory, open_tracks, read_seconds, read_turns, read_frames)


def _read_bare_tracks(directory: Path) -> list[Result]:
    paths_by_id: dict[str, list[Path]] = defaultdict(list)
    number = 1
    while (parent := directory / f"s{number}").is_dir():
        for path in find_audio_files(parent):
            paths_by_id[path.relative_to(parent).with_suffix("").as_posix()].append(path)
        number += 1
    if not paths_by_id:
        raise SepcliError(
            f"{directory}: has no {REPORT} or s1/, so is not a result; make one with sepcli separate"
        )
    return [open_in_directory(directory, {"id": id}, paths) for id, paths in paths_by_id.items()]


def _read_legacy_shards(directory: Path) -> list[Shard]:
    """The finished shards of the last sharded run of release 0.1.0 in `directory`."""
    markers = sorted((directory / LEGACY_SHARD_DIRECTORY).glob("*"), key=lambda path: path.stat().st_mtime_ns)
    matches = filter(None, (_LEGACY_SHARD_MARKER.fullmatch(marker.name) for marker in markers))
    shards = [Shard(int(match[1]), int(match[2]), match[3]) for match in matches]
    return [shard for shard in shards if (shard.whole, shard.count) == (shards[-1].whole, shards[-1].count)]


def _read_directory(directory: Path, whole: bool, include_stale: bool) -> list[Result]:
    if not (directory / REPORT).exists():
        return _read_bare_tracks(directory)
    states = result_state.read_states(directory)
    reports = journal.read(directory / REPORT, strict=True)
    if not result_state.get_states_path(directory).exists():
        if whole:
            check_complete((directory, shard) for shard in _read_legacy_shards(directory))
        return [open_in_directory(directory, report) for report in reports.values()]
    system = result_state.read_system(directory)
    results, omitted = [], defaultdict(list)
    for id in sorted(states.keys() | reports.keys()):
        state = states.get(id) or result_state.convert_report(reports[id], ())
        is_current = system is not None and state.system == system.fingerprint
        status = OUTDATED if state.status == DONE and not is_current else state.status
        if status == DONE and id not in reports:
            if not any((directory / name).exists() for name in state.files):
                continue  # the user deleted the recording
            status = PENDING
        if status == DONE or (include_stale and status != PENDING and state.files):
            result = open_in_directory(directory, reports.get(id, state.report))
            results.append(replace(result, system=system if is_current else None, state=state))
        else:
            omitted[status].append(state)
    _report_omissions(directory, omitted, whole)
    return results


def _report_omissions(directory: Path, omitted: dict[str, list[RecordingState]], whole: bool) -> None:
    if whole and (shards := list(dict.fromkeys(state.shard for state in omitted[PENDING] if state.shard))):
        raise SepcliError(
            f"{directory}: missing shard {format_names(sorted(shards), 5)} of the last run; "
            "all shards must finish, with the same inputs and options"
        )
    for status, description in STATUS_DESCRIPTIONS.items():
        if not (names := format_names([state.id for state in omitted[status]])):
            continue
        if whole and status in (PENDING, OUTDATED):
            raise SepcliError(
                f"{directory}: is incomplete ({description}: {names}); run separate on those inputs again"
            )
        log.warning(f"{directory}: left out ({description}): {names}")


def _open_in_file(path: Path, file: h5py.File, report: dict[str, Any]) -> Result:
    from sepcli.storage import hdf5

    group_name = get_group_name(report["id"])
    track_count = len(report["speakers"]) if "speakers" in report else None
    dataset = hdf5.get_dataset(file[group_name], "tracks", (track_count, None))
    (track_count, length), rate = dataset.shape, int(dataset.attrs["rate"])
    if not (dataset.size and MIN_RATE <= rate <= MAX_RATE):
        raise ValueError(f"{dataset.name} has shape={dataset.shape} and rate={rate}")
    stored = hdf5.locate_dataset(dataset, SAMPLE_TYPE, 1, dataset.size, path)

    def open_tracks() -> list[Recording]:
        return [StoredRecording(stored, index * length, length, rate) for index in range(track_count)]

    def read_turns() -> list[Span]:
        with hdf5.read(path, "result") as file:
            if "turn_times" not in (group := file[group_name]):
                return []
            labels = hdf5.read_strings(group["turn_speakers"])
            times = hdf5.read_array(group, "turn_times", (len(labels), 2), np.float64).tolist()
        return [Span(start, end, label) for (start, end), label in zip(times, labels, strict=True)]

    read_frames = partial(_read_frames, path, "result", f"{group_name}/frames")
    return Result(report["id"], report, path, open_tracks, lambda: length / rate, read_turns, read_frames)


def read_file_states(file: h5py.File) -> dict[str, RecordingState]:
    """The recordings' states in an open HDF5 result. Empty for release 0.1.0's."""
    from sepcli.storage import hdf5

    lines = hdf5.read_strings(file["recording_states"]) if "recording_states" in file else []
    return {state.id: state for state in map(result_state.parse_state, map(json.loads, lines))}


def _read_file(path: Path) -> tuple[list[Result], Shard | None]:
    from sepcli.storage import hdf5

    name = atomic.get_display_name(path)
    with hdf5.read(path, "result") as file:
        reports = [_check_report(json.loads(line), name) for line in hdf5.read_strings(file["report"])]
        system = parse_record(System, json.loads(file.attrs["system"])) if "system" in file.attrs else None
        states = read_file_states(file)
        results = [
            replace(_open_in_file(path, file, report), system=system, state=states.get(report["id"]))
            for report in reports
        ]
        return results, hdf5.read_shard(file)


def _check_one_system(results: Sequence[Result]) -> None:
    by_system = {result.system and result.system.fingerprint: result for result in results}
    if len(by_system) > 1:
        first, second, *_ = by_system.values()
        differences = first.system.list_differences(second.system) if first.system and second.system else []
        raise SepcliError(
            f"{first.source} and {second.source} were made by different systems "
            f"({'; '.join(differences[:3]) or 'one has no record of its system'}); give one system's results"
        )


def read_results(paths: Sequence[Path], *, whole: bool = True, include_stale: bool = False) -> list[Result]:
    """The results of one system in directories, HDF5 files or `-`, sorted by id.

    If `whole`, an unfinished run or a missing shard is an error; otherwise the affected recordings are left out.
    `include_stale` adds the recordings whose tracks exist although they no longer belong to the result: those of
    another system, and those whose input failed or was removed. Never measure these.
    """
    results: list[Result] = []
    shards: list[tuple[object, Shard | None]] = []
    for path in paths:
        if path != atomic.STREAM and path.is_dir():
            results += _read_directory(path, whole, include_stale)
        else:
            file_results, shard = _read_file(path)
            results += file_results
            shards.append((atomic.get_display_name(path), shard))
    if whole:
        check_complete(shards)
    check_unique((result.id, result.source) for result in results)
    if not include_stale:
        _check_one_system(results)
    return sorted(results, key=lambda result: result.id)
