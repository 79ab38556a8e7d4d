"""The `compare` workflow: paired differences between the score files of several systems."""

from collections.abc import Iterable, Mapping

from sepcli.errors import SepcliError, UsageError
from sepcli.metrics.comparison import Systems, compare_systems
from sepcli.metrics.measures import TITLES
from sepcli.metrics.summary import compute_means, group_scores, list_conditions, select_main_keys
from sepcli.runtime import atomic
from sepcli.runtime.reporting import format_names, log
from sepcli.storage.comparisons import Comparison
from sepcli.storage.guard import OutputGuard
from sepcli.storage.scores import ScoreReport
from sepcli.workflows.scoring import loading
from sepcli.workflows.scoring.loading import PathArgument
from sepcli.workflows.scoring.score import select_conditions

_COMPARED_SETTINGS = ("keep_order", "recogniser", "grammar")
"""Options that change the scores without changing the reference."""


def compare_scores(
    systems: Iterable[PathArgument] | Mapping[str, ScoreReport],
    *,
    measures: str | Iterable[str] = (),
    by: str | Iterable[str] = (),
    partial: bool = False,
    output: PathArgument | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare each system with the first. `systems` are score files, or reports of `score_results` by name.

    The keyword arguments are the options of `sepcli compare`; `format` is "table", "json" or "csv". Nothing
    is written without `output`.
    """
    keys, by = loading.convert_names("measures", measures, TITLES), loading.convert_names("by", by)
    output_path = loading.convert_optional_path("output", output)
    format = loading.select_format(format, output_path, "table")
    paths = [] if isinstance(systems, Mapping) else loading.convert_paths("systems", systems)
    if len(systems if isinstance(systems, Mapping) else paths) < 2:
        raise UsageError("give two or more score files; the first is the baseline")
    loading.check_table_output(OutputGuard(paths, overwrite=overwrite), output_path)
    reports = systems if isinstance(systems, Mapping) else loading.load_score_reports(paths, partial=partial)
    if wrong_names := [name for name, report in reports.items() if not isinstance(report, ScoreReport)]:
        raise UsageError(f"systems[{wrong_names[0]!r}] must be a ScoreReport from score_results")
    paired = _pair_mixtures(reports, partial)
    _warn_about_settings(reports)
    all_scores = [mixture for scores in paired.values() for mixture in scores]
    conditions = (
        select_conditions(all_scores, by)
        if by
        else [name for name in list_conditions(all_scores) if len(group_scores(all_scores, name)) > 1]
    )
    rows = compare_systems(paired, _select_keys(paired, keys), conditions)
    if not rows:
        raise SepcliError(f"{', '.join(reports)}: no mixture has a value of the same measure in every system")
    comparison = Comparison({name: report.system for name, report in reports.items()}, rows)
    if output_path:
        formatters = {
            "table": comparison.format_table,
            "json": comparison.format_json,
            "csv": comparison.format_csv,
        }
        atomic.write_text(output_path, formatters[format]())
    return comparison


def _pair_mixtures(reports: Mapping[str, ScoreReport], partial: bool) -> Systems:
    indexes = {name: {mixture.id: mixture for mixture in report.mixtures} for name, report in reports.items()}
    all_ids = sorted(set().union(*indexes.values()))
    for name, index in indexes.items():
        if missing := [id for id in all_ids if id not in index]:
            message = f"{name}: has no scores for {format_names(missing)}"
            if not partial:
                raise SepcliError(f"{message}; score every system on the same mixtures, or give --partial")
            log.warning(f"{message}, so no system is compared on them")
    if not (ids := [id for id in all_ids if all(id in index for index in indexes.values())]):
        raise SepcliError(f"{', '.join(reports)}: have no mixture in common")
    return {name: [index[id] for id in ids] for name, index in indexes.items()}


def _warn_about_settings(reports: Mapping[str, ScoreReport]) -> None:
    for option in _COMPARED_SETTINGS:
        if (
            len({repr(report.settings[option]) for report in reports.values() if option in report.settings})
            > 1
        ):
            log.warning(f"the systems were scored with different values of --{option.replace('_', '-')}")


def _select_keys(systems: Systems, requested: list[str]) -> list[str]:
    """`requested`, or else the main measures among those that every system has."""
    shared = list(TITLES)
    for name, scores in systems.items():
        available = [key for key, mean in compute_means(scores).items() if mean is not None]
        if missing := [key for key in requested if key not in available]:
            raise SepcliError(f"{name}: has no {missing[0]}; it has {', '.join(available) or 'no scores'}")
        shared = [key for key in shared if key in available]
    return requested or select_main_keys(shared) or shared
