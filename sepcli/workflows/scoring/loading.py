"""Loading the references, results and score files that a scoring workflow is given."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from sepcli.corpus.entry import check_unique
from sepcli.errors import SepcliError, UsageError
from sepcli.formats.rttm import get_by_recording_id
from sepcli.runtime import atomic
from sepcli.runtime.reporting import log
from sepcli.storage.foreign_results import is_foreign_result, read_foreign_results
from sepcli.storage.guard import OutputGuard
from sepcli.storage.references import (
    RECIPE,
    Reference,
    list_mixture_directories,
    list_turn_files,
    read_references,
)
from sepcli.storage.results import REPORT, Result, read_results
from sepcli.storage.scores import ScoreReport, merge_score_files
from sepcli.workflows.arguments import PathArgument

_OUTPUT_HEADER = re.compile(
    rb' +mixtures  \S|\S[^\n]*  mixtures  \S|\{\n "(mixtures|baseline)": |id,([^\n]*,)?source,|measure,condition,label,'
)
"""The start of a table, JSON or CSV output of `score` or `compare`."""


def convert_path(name: str, value: PathArgument) -> Path:
    """The argument `name` as a `Path`."""
    if not isinstance(value, str | PathLike) or value == "":
        raise UsageError(f"{name}={value!r:.60} must be a path")
    return Path(value)


def convert_optional_path(name: str, value: PathArgument | None) -> Path | None:
    return None if value is None else convert_path(name, value)


def convert_paths(name: str, values: PathArgument | Iterable[PathArgument]) -> list[Path]:
    """One path or several, as a list."""
    if isinstance(values, str | PathLike) or not isinstance(values, Iterable):
        return [convert_path(name, values)]
    return [convert_path(name, value) for value in values]


def convert_names(name: str, values: str | Iterable[str], choices: Iterable[str] | None = None) -> list[str]:
    """One string or several, as a list without duplicates. Each must be one of `choices`, if given."""
    names = list(dict.fromkeys([values] if isinstance(values, str) else values))
    if choices is not None and (unknown := [value for value in names if value not in choices]):
        raise UsageError(f"{name}={unknown[0]!r} must be one of {', '.join(choices)}")
    return names


def select_format(format: str | None, output: Path | None, default: str) -> str:
    """`format` if given, or else the extension of `output` if it is .json or .csv, or else `default`."""
    extension = output.suffix.lower()[1:] if output else ""
    selected = format or (extension if extension in ("json", "csv") else default)
    return convert_names("format", selected, ("table", "json", "csv"))[0]


def check_table_output(guard: OutputGuard, output: Path | None) -> None:
    """Raise unless `output` may be replaced: it is named .json or .csv, or holds an earlier table."""
    if output and guard.needs_ownership(output):
        with output.open("rb") as file:
            if not _OUTPUT_HEADER.match(file.readline(4096) + file.read(64)):
                guard.check_named_file(output, (".json", ".csv"))


def load_references(
    path: Path, mixtures: str | None, recipe: Path | None, *, partial: bool
) -> dict[str, Reference]:
    if not mixtures and len(choices := list_mixture_directories(path)) > 1:
        log.warning(f"improvements are over {path / choices[0]}; choose another with --mixtures")
    return read_references(path, mixtures, recipe, partial=partial)


def load_results(
    paths: Sequence[Path], references: Mapping[str, Reference], *, whole: bool, include_stale: bool = False
) -> dict[str, Result]:
    """The results of sepcli or of other programs, keyed by the id of their reference where they have one."""
    foreign_paths = list(filter(is_foreign_result, paths))
    results = read_results(
        [path for path in paths if path not in foreign_paths], whole=whole, include_stale=include_stale
    )
    if foreign_paths and any(result.system for result in results):
        raise SepcliError(
            f"{foreign_paths[0]} and {results[0].source} were made by different systems; give one system's results"
        )
    results += [result for path in foreign_paths for result in read_foreign_results(path, references)]
    # RTTM ids lose spaces and directories, so a reference that has only turns is matched as `--turns` is.
    rttm_ids = {id: id for id, reference in references.items() if not reference.source_paths}
    ids = [get_by_recording_id(rttm_ids, result.id) or result.id for result in results]
    check_unique((id, f"{result.source} ({result.id})") for id, result in zip(ids, results, strict=True))
    return dict(sorted(zip(ids, results, strict=True)))


def load_score_reports(paths: Sequence[Path], *, partial: bool = False) -> dict[str, ScoreReport]:
    """Each score file as one system, named by its stem, or by its path if stems repeat."""
    if len(set(paths)) < len(paths):
        raise UsageError(f"{max(paths, key=paths.count)}: is given twice")
    stems = [path.stem for path in paths]
    return {
        path.stem
        if stems.count(path.stem) == 1 and path != atomic.STREAM
        else atomic.get_display_name(path): (merge_score_files([path], partial=partial))
        for path in paths
    }


def list_input_files(
    inputs: Sequence[Path], reference: Path | None, recipe: Path | None
) -> list[Path | None]:
    """The files other than audio that loading results and references opens."""
    reference_files = [reference, reference / RECIPE, *list_turn_files(reference)] if reference else []
    return [*inputs, *(path / REPORT for path in inputs), *reference_files, recipe]
