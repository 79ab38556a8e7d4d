"""The `score` workflow: measure results against references, or merge score files."""

import functools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

from sepcli.errors import SepcliError, UsageError
from sepcli.files.audio import iterate_block_ranges
from sepcli.formats.recipes import Mixture, build_recipe_row
from sepcli.formats.tables import normalize_column_name
from sepcli.metrics import summary
from sepcli.metrics.measures import DEFAULT_MEASURES, MEASURES
from sepcli.metrics.pesq import import_pesq
from sepcli.metrics.summary import MixtureScores
from sepcli.models.labels import Span
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, format_names, log, track_progress
from sepcli.runtime.shards import Shard, select
from sepcli.storage.guard import OutputGuard
from sepcli.storage.references import TURNS, Reference, read_turn_files
from sepcli.storage.results import Result
from sepcli.storage.scores import ScoreCheckpoint, ScoreReport, is_json, merge_score_files
from sepcli.workflows.scoring import loading
from sepcli.workflows.scoring.evaluation import EvaluationConfig, TrackRecognizer, evaluate_mixture
from sepcli.workflows.scoring.loading import PathArgument

SPHINX = Path("pocketsphinx")
PROBE_COUNT = 3
"""How many of the job's first mixtures every shard fingerprints."""


def score_results(
    inputs: PathArgument | Iterable[PathArgument] = (),
    reference: PathArgument | None = None,
    *,
    mixtures: str | None = None,
    recipe: PathArgument | None = None,
    measures: str | Iterable[str] = DEFAULT_MEASURES,
    by: str | Iterable[str] = (),
    collar: float = 0.0,
    keep_order: bool = False,
    overlaps: bool = False,
    turns: PathArgument | None = None,
    unseparated: bool = False,
    recogniser: PathArgument | None = None,
    grammar: PathArgument | None = None,
    partial: bool = False,
    output: PathArgument | None = None,
    format: str | None = None,
    each: bool = False,
    shard: Shard | None = None,
    force: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
) -> ScoreReport:
    """Score the results `inputs` against `reference`, or merge `inputs` if they are JSON score files.

    The keyword arguments are the options of `sepcli score`; `format` is "table", "json" or "csv". Nothing is
    written without `output`. If a mixture cannot be scored, the scores of the others are written and
    `SkippedInputsError` is raised.
    """
    input_paths, by = loading.convert_paths("inputs", inputs), loading.convert_names("by", by)
    measures = sorted(loading.convert_names("measures", measures, MEASURES), key=MEASURES.index)
    arguments = {"turns": turns, "recogniser": recogniser, "grammar": grammar}
    option_paths = {name: loading.convert_optional_path(name, value) for name, value in arguments.items()}
    reference_path = loading.convert_optional_path("reference", reference)
    recipe_path = loading.convert_optional_path("recipe", recipe)
    output_path = loading.convert_optional_path("output", output)
    format = loading.select_format(format, output_path, "json" if shard else "table")
    if bool(input_paths) == unseparated:
        raise UsageError("give either results to score, or --unseparated")
    if grammar and not recogniser:
        raise UsageError("--grammar needs --recogniser")
    if not (isinstance(collar, int | float) and 0 <= collar < inf):
        raise UsageError(f"collar={collar!r} must be a finite number of seconds, 0 or more")
    input_files = [
        *loading.list_input_files(input_paths, reference_path, recipe_path),
        *option_paths.values(),
    ]
    guard = OutputGuard(input_files, overwrite=overwrite)
    loading.check_table_output(guard, output_path)

    if input_paths and all(map(is_json, input_paths)):
        if shard or recogniser or overlaps or turns or keep_order or collar:
            raise UsageError("score files can only be merged; give the results to score them again")
        report = merge_score_files(input_paths, partial=partial)
        if by:
            by = select_conditions(report.mixtures, by)
            report = replace(
                report,
                settings=report.settings | {"by": [*dict.fromkeys([*report.settings.get("by", ()), *by])]},
            )
        _write_report(report, output_path, format, each)
        return report

    if reference_path is None:
        raise UsageError("give --reference, the directory of true sources or the RTTM turns")
    references = loading.load_references(reference_path, mixtures, recipe_path, partial=partial)
    if (
        references
        and not any(reference.source_paths for reference in references.values())
        and (unseparated or "der" not in measures)
    ):
        raise SepcliError(
            f"{reference_path}: has turns but no sources in s1/, so only the der of a result can be scored"
        )
    results = loading.load_results(input_paths, references, whole=not (shard or partial))
    guard.add_inputs(path for r in references.values() for path in (*r.source_paths, r.mixture_path))
    loading.check_table_output(guard, output_path)
    ids = select(list(references), shard, lambda id: references[id].read_duration())
    if input_paths:
        ids = _match_ids(ids, references, results, reference_path, input_paths[0], partial)
    if not (ids or shard):
        raise SepcliError(
            f"{reference_path}: has no id in common with the results; is it the right reference?"
        )
    recipes = [reference.recipe for reference in references.values()]
    by, conditions = _read_recipe_conditions(recipes, by)
    config = EvaluationConfig(
        measures,
        keep_order,
        _read_overlap_turns(option_paths["turns"], reference_path) if overlaps or turns else None,
        collar,
        _load_recognizer(option_paths["recogniser"], option_paths["grammar"], recipes, reference_path),
    )
    if "pesq" in measures:
        import_pesq()
    settings: dict[str, Any] = {"keep_order": keep_order, "unseparated": unseparated, "mixtures": mixtures}
    settings |= {"measures": measures, "by": by, "collar": collar}
    settings["turns"] = config.overlap_turns and compute_fingerprint(config.overlap_turns)
    for name in ("recogniser", "grammar"):
        path = option_paths[name]
        settings[name] = path and (str(path) if path == SPHINX else hash_file(atomic.get_seekable_path(path)))

    checkpoint, failures = None, FailureCollector()
    if output_path and not atomic.is_stream(output_path) and not output_path.is_dir():
        checkpoint = ScoreCheckpoint(output_path, compute_fingerprint(settings), resume=not force)
    pairs = [(results.get(id), references[id]) for id in ids]
    scores = [
        replace(mixture, conditions=mixture.conditions | conditions.get(mixture.id, {}))
        for mixture in evaluate_mixtures(pairs, config, failures, jobs, checkpoint)
    ]
    system = next((result.system for result in results.values()), None)
    report = ScoreReport(scores, settings, sorted(failures.names), system=system)
    if shard:
        report = replace(report, shard=shard.of(references), probes=_compute_probes(results, references))
    _write_report(report, output_path, format, each)
    if checkpoint:
        checkpoint.discard()
    failures.finish(len(ids))
    return report


def evaluate_mixtures(
    pairs: Sequence[tuple[Result | None, Reference]],
    config: EvaluationConfig,
    failures: FailureCollector,
    jobs: int,
    checkpoint: ScoreCheckpoint | None = None,
) -> list[MixtureScores]:
    """The scores of each (result, reference) pair, except those that fail and are added to `failures`."""

    def evaluate_pair(result: Result | None, reference: Reference) -> MixtureScores:
        evaluate = functools.partial(evaluate_mixture, result, reference, config)
        if checkpoint is None:
            return evaluate()
        fingerprint = compute_fingerprint(
            reference.compute_fingerprint(), result and _fingerprint_result(result)
        )
        return checkpoint.get_or_compute(reference.recipe.id, fingerprint, evaluate)

    def attempt_pair(pair: tuple[Result | None, Reference]) -> MixtureScores | None:
        return failures.attempt(pair[1].recipe.id, functools.partial(evaluate_pair, *pair))

    scores = []
    with track_progress(len(pairs), "mixtures") as advance:
        for mixture in ordered_map(attempt_pair, pairs, jobs):
            scores += [mixture] if mixture else []
            advance(1)
    return scores


def select_conditions(scores: Sequence[MixtureScores], names: Sequence[str]) -> list[str]:
    """The stored spelling of each of the conditions `names`."""
    conditions = summary.list_conditions(scores, [summary.SPEAKER])
    available = {
        normalize_column_name(name): name for name in conditions if summary.group_scores(scores, name)
    }
    if unknown := [name for name in names if normalize_column_name(name) not in available]:
        raise SepcliError(
            f"--by {unknown[0]}: the scores have no such condition, only: {', '.join(available.values()) or 'none'}; "
            "score the results with the same --by"
        )
    return [available[normalize_column_name(name)] for name in names]


def _fingerprint_result(result: Result) -> str:
    """Depends on the report, the turns and the samples, but not on the storage format."""
    checksum, tracks = 0, result.tracks()
    for track in tracks:
        for start, stop in iterate_block_ranges(track.length):
            checksum = zlib.crc32(track.read(start, stop).tobytes(), checksum)
    return compute_fingerprint(result.report, result.turns(), checksum, [(t.rate, t.length) for t in tracks])


def _compute_probes(results: Mapping[str, Result], references: Mapping[str, Reference]) -> dict[str, str]:
    probes = {}
    for id in islice(references, PROBE_COUNT):
        probes[f"reference of {id}"] = references[id].compute_fingerprint()
        if id in results:
            with suppress(SepcliError, FileNotFoundError):  # the shard that scores it reports the error
                probes[f"result of {id}"] = _fingerprint_result(results[id])
    return probes


def _match_ids(
    ids: Sequence[str],
    references: Mapping[str, Reference],
    results: Mapping[str, Result],
    reference_path: Path,
    result_path: Path,
    partial: bool,
) -> list[str]:
    """Those of this job's `ids` that have a result. Unless `partial`, an unmatched id is an error."""
    without_result = [id for id in ids if id not in results]
    without_reference = [id for id in results if id not in references]
    for path, kind, missing in (
        (reference_path, "reference", without_reference),
        (result_path, "result", without_result),
    ):
        if missing and not partial:
            raise SepcliError(
                f"{atomic.get_display_name(path)}: has no {kind} for {format_names(missing)}; "
                "give every shard and the matching reference, or --partial to score only what is in both"
            )
    if without_result:
        log.warning(f"{len(without_result)} of {len(ids)} references have no result, and are left out")
    return [id for id in ids if id in results]


def _read_recipe_conditions(
    recipes: Sequence[Mixture], by: Sequence[str]
) -> tuple[list[str], dict[str, dict[str, str]]]:
    """The conditions that `by` adds to the standard ones, and each mixture's labels for its recipe columns."""
    rows = {recipe.id: build_recipe_row(recipe) for recipe in recipes if by}
    columns = {normalize_column_name(column): column for row in rows.values() for column in row}
    standard_keys = set(
        map(normalize_column_name, (summary.RATIO, summary.TALKERS, summary.SEX_PAIR, summary.SOURCE_SEX))
    )
    has_speakers = any(source.speaker for recipe in recipes for source in recipe.sources)
    names = []
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for name in by:
        key = normalize_column_name(name)
        if key == summary.SPEAKER and key not in columns and has_speakers:
            names.append(summary.SPEAKER)
        elif key in columns and key != normalize_column_name(summary.RATIO):
            names.append(name)
            for id, row in rows.items():
                if columns[key] in row:
                    labels[id][name] = str(row[columns[key]])
        elif key not in standard_keys:
            choices = ", ".join([*columns.values(), *[summary.SPEAKER] * has_speakers])
            raise SepcliError(f"--by {name}: the recipe has no such column; choose from {choices}")
    return names, labels


def _read_overlap_turns(path: Path | None, reference: Path) -> dict[str, list[Span]]:
    if path:
        atomic.get_seekable_path(path).stat()  # names a missing file
    if not (turns := read_turn_files(path or reference)) and not path:
        raise SepcliError(f"{reference}: has no {TURNS} or turns/; give the true turns with --turns")
    return turns


def _load_recognizer(
    model: Path | None, grammar: Path | None, recipes: Sequence[Mixture], reference: Path
) -> TrackRecognizer | None:
    if model is None:
        return None
    from sepcli.workflows.scoring.recognition import load_model_recognizer, load_sphinx_recognizer

    if not any(source.transcript for recipe in recipes for source in recipe.sources):
        raise SepcliError(f"{reference}: its recipe has no transcripts; run mix with --transcripts")
    return load_sphinx_recognizer(grammar) if model == SPHINX else load_model_recognizer(model, grammar)


def _write_report(report: ScoreReport, output: Path | None, format: str, each: bool) -> None:
    ids_by_note = defaultdict(list)
    for mixture in report.mixtures:
        for note in mixture.notes:
            ids_by_note[note].append(mixture.id)
    for note, ids in ids_by_note.items():
        log.warning(f"{format_names(ids, 1)}: {note}")
    if output and (report.mixtures or report.shard):
        formatters = {"json": report.format_json, "csv": report.format_csv}
        atomic.write_text(
            output, formatters[format]() if format in formatters else report.format_table(each=each)
        )
