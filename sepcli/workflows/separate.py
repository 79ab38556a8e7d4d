"""`separate` and `algonquin`: from files and options to a stored result."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from sepcli.errors import SepcliError, UsageError
from sepcli.features.recording import Recording
from sepcli.formats.recipes import read_speaker_pairs
from sepcli.formats.turns import list_turn_files, read_turns, select_turns
from sepcli.models.labels import Span
from sepcli.runtime import atomic
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.outcome import Separation
from sepcli.storage.provenance import System
from sepcli.workflows.adapted import AdaptedModels
from sepcli.workflows.batch import Batch, BatchRun
from sepcli.workflows.separators import load_separator


@dataclass(frozen=True)
class RecordingOptions:
    """The options that describe recordings rather than the system."""

    speakers: tuple[str, ...] | None = None
    speakers_from: Path | None = None
    turns: Path | None = None
    keep_turns: bool = False
    num_speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None

    def __post_init__(self) -> None:
        if self.speakers and self.speakers_from:
            raise UsageError("give --speakers or --speakers-from, not both")
        if self.keep_turns and not self.turns:
            raise UsageError("--keep-turns needs --turns")
        if self.num_speakers and (self.min_speakers or self.max_speakers):
            raise UsageError("give --num-speakers, or --min-speakers and --max-speakers, not both")
        if self.min_speakers and self.max_speakers and self.min_speakers > self.max_speakers:
            raise UsageError(f"--min-speakers {self.min_speakers} exceeds --max-speakers {self.max_speakers}")


def separate_files(
    batch: Batch,
    options: RecordingOptions,
    *,
    model: Path | None = None,
    save_models: Path | None = None,
    grammar_path: Path | None = None,
    **settings: Any,
) -> None:
    """Separate the batch's recordings. `settings` are those of `sepcli.api.load`."""
    separator = load_separator(model, **settings)
    _check_names(separator.inventory, options.speakers or (), model)
    listed_speakers = _read_listed_speakers(options.speakers_from, separator.inventory)
    all_turns, turn_files = (
        (read_turns(options.turns), list_turn_files(options.turns)) if options.turns else ({}, [])
    )
    batch = replace(batch, force=batch.force or bool(save_models))
    input_paths = [model, options.speakers_from, grammar_path, settings.get("diarizer"), *turn_files]
    batch_run = BatchRun(batch, separator.inventory.analysis, input_paths)
    saved_models = (
        AdaptedModels(save_models, separator.inventory, batch, batch_run.guard) if save_models else None
    )

    def get_stream_arguments(id: str) -> dict[str, Any]:
        speakers = listed_speakers.get(id) or listed_speakers.get(PurePosixPath(id).name) or options.speakers
        if options.speakers_from and not speakers:
            raise SepcliError(f"has no row in {options.speakers_from}; add one whose mixture_ID is {id}")
        turns = _select_turns(all_turns, id, options.turns, batch_run, batch.start) if options.turns else None
        arguments = vars(options) | {"speakers": speakers, "turns": turns}
        return {name: value for name, value in arguments.items() if name != "speakers_from"}

    def separate_recording(id: str, recording: Recording, jobs: int) -> Separation:
        separation = separator.stream(recording, **get_stream_arguments(id), jobs=jobs)
        return saved_models.keeping(id, separation) if saved_models else separation

    excluded_names = ("refiner", "grammar", "gains_db")
    system_options = {
        name: value for name, value in vars(separator.settings).items() if name not in excluded_names
    }
    system_options["effort"] = settings.get("effort", "high")
    system_options["segmentation"] = separator.segmentation and separator.segmentation.digest
    system = System.describe(
        model, system_options, {"grammar": grammar_path, "diarizer": settings.get("diarizer")}
    )
    try:
        batch_run.separate_all(
            system, separate_recording, lambda id: (get_stream_arguments(id), separator.settings.gains_db)
        )
    finally:
        if saved_models:
            saved_models.write()


def _check_names(inventory: SpeakerInventory, names: tuple[str, ...], source: Path | None) -> None:
    try:
        for name in names:
            inventory.check_name(name)
    except SepcliError as error:
        raise SepcliError(f"{atomic.get_display_name(source)}: {error}" if source else str(error)) from None


def _read_listed_speakers(path: Path | None, inventory: SpeakerInventory) -> dict[str, tuple[str, str]]:
    listed = read_speaker_pairs(path) if path else {}
    if listed and not any(inventory.is_enrolled(name) for pair in listed.values() for name in pair):
        _check_names(inventory, next(iter(listed.values()))[:1], path)
    return listed


def _select_turns(
    all_turns: dict[str, list[Span]], id: str, path: Path, batch_run: BatchRun, start_s: float
) -> list[Span]:
    """The recording's turns, counted from `start_s`."""
    turns = select_turns(all_turns, path, id, len(batch_run.entries))
    return [replace(turn, start=turn.start - start_s, end=turn.end - start_s) for turn in turns]
