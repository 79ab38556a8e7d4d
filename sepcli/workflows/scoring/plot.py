"""The `plot` workflow: figures of results, scores, models and turns, and the listening page."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from math import inf
from pathlib import Path

from sepcli.errors import SepcliError, UsageError
from sepcli.formats.rttm import get_by_recording_id, read_rttm
from sepcli.metrics.measures import ERROR_RATE_KEYS, IMPROVEMENTS, SIGNAL_MEASURES, TITLES
from sepcli.metrics.summary import MixtureScores, compute_means
from sepcli.models.labels import Span
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.plotting import models, separation, views
from sepcli.plotting.gallery import Gallery
from sepcli.plotting.page import ListeningPage, PageEntry
from sepcli.plotting.scores import plot_systems
from sepcli.plotting.style import FORMATS, NamedFigures
from sepcli.plotting.views import Window
from sepcli.runtime import atomic
from sepcli.runtime.reporting import FailureCollector, format_names, log, track_progress
from sepcli.storage.guard import OutputGuard
from sepcli.storage.references import Reference, is_rttm
from sepcli.storage.results import Result
from sepcli.storage.scores import is_json
from sepcli.workflows.scoring import loading
from sepcli.workflows.scoring.evaluation import EvaluationConfig, load_signals, read_absolute_turns
from sepcli.workflows.scoring.loading import PathArgument
from sepcli.workflows.scoring.score import evaluate_mixtures

MAX_TIME_S = 48 * 3600
MAX_LENGTH_S = 120


def plot_files(
    inputs: PathArgument | Iterable[PathArgument],
    output: PathArgument,
    *,
    reference: PathArgument | None = None,
    mixtures: str | None = None,
    recipe: PathArgument | None = None,
    ids: str | Iterable[str] = (),
    worst: int = 12,
    measure: str | None = None,
    start: float | None = None,
    length: float | None = None,
    frame: float | None = None,
    format: str = "png",
    overwrite: bool = False,
    jobs: int = 1,
) -> list[Path]:
    """Plot `inputs` into `output`, and return the paths written. The arguments are those of `sepcli plot`."""
    input_paths, output_path = loading.convert_paths("inputs", inputs), loading.convert_path("output", output)
    reference_path = loading.convert_optional_path("reference", reference)
    recipe_path, ids = loading.convert_optional_path("recipe", recipe), loading.convert_names("ids", ids)
    loading.convert_names("format", format, FORMATS)
    loading.convert_names("measure", measure or (), TITLES)
    limits = {
        "start": (start, 0, MAX_TIME_S),
        "frame": (frame, 0, MAX_TIME_S),
        "length": (length, 0.1, MAX_LENGTH_S),
        "worst": (worst, 1, 1000),
    }
    for name, (value, low, high) in limits.items():
        if value is not None and not low <= value <= high:
            raise UsageError(f"{name}={value} must be between {low} and {high}")
    if output_path == atomic.STREAM:
        raise UsageError("give -o a directory or a file name, not standard output")
    paths_by_kind = defaultdict(list)
    for path in input_paths:
        paths_by_kind[_classify_input(path)].append(path)
    input_files = loading.list_input_files(input_paths, reference_path, recipe_path)
    gallery = Gallery(output_path, format, OutputGuard(input_files, overwrite=overwrite))
    if gallery.is_page_only and set(paths_by_kind) != {"result"}:
        raise UsageError("only results have a listening page; give -o a directory")
    window, failures, references = Window(start, length, frame), FailureCollector(), {}
    if reference_path and {"result", "turns"} & set(paths_by_kind):
        references = loading.load_references(reference_path, mixtures, recipe_path, partial=True)

    with gallery.stage_files():
        if result_paths := paths_by_kind["result"]:
            gallery.check_page()
            results = loading.load_results(
                result_paths, references, whole=True, include_stale=not reference_path
            )
            ids_by_name = {result.id: id for id, result in results.items()}
            _check_ids(ids, ids_by_name, result_paths[0])
            results = {ids_by_name[id]: results[ids_by_name[id]] for id in ids} or results
            scores = (
                _score_results(results, references, reference_path, measure, failures, jobs)
                if reference_path
                else {}
            )
            _plot_results(
                results, references, scores, measure, len(ids) or worst, window, gallery, failures, jobs
            )
            if scores:
                gallery.add_figures(
                    plot_systems({atomic.get_display_name(result_paths[0]): list(scores.values())}, measure)
                )
        if paths_by_kind["scores"]:
            reports = loading.load_score_reports(paths_by_kind["scores"])
            gallery.add_figures(
                plot_systems({name: report.mixtures for name, report in reports.items()}, measure)
            )
        for path in paths_by_kind["model"]:
            gallery.add_figures(_plot_model_file(path, ids))
        if paths_by_kind["turns"]:
            gallery.add_figures(_plot_turn_files(paths_by_kind["turns"], references, ids, worst, window))
    log.info(f"files written: {len(gallery.written_paths)}, at {output_path}")
    failures.finish(len(results) if result_paths else 0)
    return gallery.written_paths


def _classify_input(path: Path) -> str:
    """`result`, `scores`, `model` or `turns`."""
    if path != atomic.STREAM and path.is_dir():
        return "result"
    if is_rttm(path):
        return "turns"
    if path.suffix.lower() in (".csv", ".tsv") or is_json(path):
        return "scores"
    from sepcli.storage import hdf5

    with hdf5.read(path, "result", "model", "speakers", "eigenvoices") as file:
        return "result" if file.attrs["kind"] == "result" else "model"


def _check_ids(ids: Iterable[str], available: Collection[str], path: Path) -> None:
    for id in ids:
        if id not in available:
            raise SepcliError(
                f"{atomic.get_display_name(path)}: has no {id!r}; it has {format_names(list(available))}"
            )


def _score_results(
    results: Mapping[str, Result],
    references: Mapping[str, Reference],
    reference_path: Path,
    measure: str | None,
    failures: FailureCollector,
    jobs: int,
) -> dict[str, MixtureScores]:
    if missing := [id for id in results if id not in references]:
        raise SepcliError(
            f"{reference_path}: has no reference for {format_names(missing)}; is it the right reference?"
        )
    requested = [name for name in SIGNAL_MEASURES if measure and measure in (name, IMPROVEMENTS.get(name))]
    pairs = [(result, references[id]) for id, result in results.items()]
    scores = evaluate_mixtures(pairs, EvaluationConfig(["si_sdr", "der", *requested]), failures, jobs)
    return {mixture.id: mixture for mixture in scores}


def _plot_results(
    results: Mapping[str, Result],
    references: Mapping[str, Reference],
    scores: Mapping[str, MixtureScores],
    measure: str | None,
    count: int,
    window: Window,
    gallery: Gallery,
    failures: FailureCollector,
    jobs: int,
) -> None:
    """Plot the `count` worst results. Those without `measure` rank last, and of those, warnings first."""
    measure = measure or (
        "si_sdr_improvement" if any(mixture.sources for mixture in scores.values()) else "der"
    )

    def rank_result(id: str) -> tuple[float, bool]:
        value = compute_means([scores[id]]).get(measure) if id in scores else None
        return inf if value is None else -value if measure in ERROR_RATE_KEYS else value, not results[
            id
        ].report.get("warnings")

    ranking = sorted((id for id in results if id not in failures.names), key=rank_result)
    page = ListeningPage(ranking, scores, measure)

    def plot_result(id: str) -> None:
        result, reference = results[id], references.get(id)
        signals, turns = load_signals(result, reference), read_absolute_turns(result)
        if not signals.tracks:
            raise SepcliError(f"{result.source}: has no tracks for {id}; to plot turns, give the RTTM files")
        reference_turns = (reference.turns if reference else None) or []
        view = views.build_view(result, signals, scores.get(id), turns or reference_turns, window)
        spectrograms = separation.plot_spectrograms(view)
        gallery.add_figures([(f"spectra/{result.id}", spectrograms)])
        entry = PageEntry(id, result.report, signals, turns, reference_turns, spectrograms, window.start)
        if gallery.has_page and not page.add_entry(entry, jobs):
            log.warning(
                f"{id}: would exceed the size limit of the page, so is only listed; select fewer with --id"
            )
        gallery.add_figures(views.plot_diagnostics(view, result, window))
        if versions := {
            name: spans for name, spans in (("result", turns), ("reference", reference_turns)) if spans
        }:
            limits = window.select_time_limits(signals.start, signals.start + entry.duration)
            gallery.add_figures(_plot_turn_versions(result.id, versions, limits))

    selected = ranking[: count if gallery.has_page else 1]
    with track_progress(len(selected), "results") as advance:
        for id in selected:
            failures.attempt(id, functools.partial(plot_result, id))
            advance(1)
    if gallery.has_page:
        gallery.add_page(page.render_html())


def _plot_turn_versions(
    id: str, versions: Mapping[str, Sequence[Span]], limits: tuple[float, float]
) -> NamedFigures:
    if limits[0] >= limits[1]:
        raise SepcliError(f"{id}: its turns end at {limits[1]:.2f} s; give a --start before that")
    yield f"turns/{id}", separation.plot_turns(id, versions, limits)


def _plot_turn_files(
    paths: Sequence[Path], references: Mapping[str, Reference], ids: Sequence[str], count: int, window: Window
) -> NamedFigures:
    """For the recordings `ids`, or else the first `count`, one figure with a panel for each file that has it."""
    versions: dict[str, dict[str, list[Span]]] = defaultdict(dict)
    for path in paths:
        for id, turns in read_rttm(path).items():
            versions[id][str(path)] = turns
    if not versions:
        raise SepcliError(f"{paths[0]}: has no turns to plot")
    _check_ids(ids, versions, paths[0])
    for id in ids or islice(versions, count):
        if (reference := get_by_recording_id(references, id)) and reference.turns is not None:
            versions[id]["reference"] = reference.turns
        end = max((turn.end for turns in versions[id].values() for turn in turns), default=1.0)
        yield from _plot_turn_versions(id, versions[id], window.select_time_limits(0, end))


def _plot_model_file(path: Path, names: Sequence[str]) -> NamedFigures:
    """A model's states; those of the speakers `names`, or the first few, of a set; or an eigenvoice space."""
    from sepcli.storage.models import read_voices

    analysis, voices = read_voices(path)
    title, stem = atomic.get_display_name(path), "model" if atomic.is_stream(path) else path.stem
    if isinstance(voices, Eigenvoices):
        yield f"speakers/{stem}", models.plot_speaker_space(title, voices)
        yield f"eigenvoices/{stem}", models.plot_eigenvoices(title, voices, analysis)
    elif isinstance(voices, Speakers):
        _check_ids(names, voices.models, path)
        selected = {
            name: voices.models[name] for name in islice(names or voices.models, models.MAX_MODELS_SHOWN)
        }
        title += f": {len(selected)} of {len(voices.models)} speakers"
        yield f"states/{stem}", models.plot_states(title, selected or {"any speaker": voices.base}, analysis)
    else:
        yield f"states/{stem}", models.plot_states(title, {"any speaker": voices}, analysis)
