"""Choose diarization's hyperparameters by coordinate search on recordings with reference turns."""

from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np

from sepcli.files.audio import open_audio
from sepcli.formats.rttm import read_rttm
from sepcli.metrics.diarization import DiarizationErrors, compute_diarization_errors
from sepcli.models.network import NetworkRole
from sepcli.runtime.parallel import ordered_map
from sepcli.separation.diarization.diarizer import diarize_speech
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.segmentation import run_segmentation
from sepcli.separation.diarization.timeline import convert_to_turns
from sepcli.storage.networks import read_network

GRIDS = {
    "merge_threshold": np.arange(0.6, 0.91, 0.03),
    "small_cluster_bonus": (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.9),
    "max_segment_s": (1, 1.5, 2.5, 4),
    "embedding_weight": (0, 0.2, 0.4, 0.6, 0.8, 1),
    "crowd_bonus": (0, 0.05, 0.1, 0.15, 0.2),
    "speech_threshold": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
    "overlap_threshold": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    "max_pause_s": (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8),
    "embedding_scale": (0, 2, 4, 8, 16),
    "switch_cost": (0, 4, 8, 16, 32),
    "hidden_speaker_s": (0.75, 1.5, 3, 6),
}
COUNT_ERROR_WEIGHT = 0.15  # a wrong speaker count costs as much as this DER
CONFUSION_WEIGHT = 2.0  # confusion puts speech on a wrong track, whereas a miss or a false alarm does not
MIN_IMPROVEMENT = 2e-4
AUDIO_SUFFIXES = (".wav", ".flac")


def load_development_set(directory, network):
    """(segmentation, duration, reference turns) of each recording that an RTTM below `directory` names."""
    references = {
        id: turns for path in sorted(directory.rglob("*.rttm")) for id, turns in read_rttm(path).items()
    }
    audio_directory = directory / "mix" if (directory / "mix").is_dir() else directory
    paths = [
        path
        for path in sorted(audio_directory.iterdir())
        if path.suffix in AUDIO_SUFFIXES and path.stem in references
    ]
    if not paths:
        raise click.ClickException(f"{directory}: has no WAV or FLAC file with turns in an RTTM")

    def load_recording(path):
        recording = open_audio(path)
        return run_segmentation(recording, network), recording.length / recording.rate, references[path.stem]

    return list(ordered_map(load_recording, paths, 2))


def evaluate_set(recordings, parameters):
    """The pooled errors, and the fraction of recordings with a wrong speaker count."""
    errors, wrong_count = DiarizationErrors(), 0
    for segmentation, duration_s, reference in recordings:
        activity = diarize_speech(segmentation, parameters).activity
        turns = convert_to_turns(
            activity, list(map(str, range(activity.shape[1]))), segmentation.frame_s, duration_s
        )
        errors += compute_diarization_errors(reference, turns)
        wrong_count += activity.shape[1] != len({turn.label for turn in reference})
    return errors, wrong_count / len(recordings)


def compute_objective(sets, parameters):
    costs = [
        errors.error_rate
        + (CONFUSION_WEIGHT - 1) * errors.confusion_s / errors.speech_s
        + COUNT_ERROR_WEIGHT * wrong
        for errors, wrong in (evaluate_set(recordings, parameters) for recordings in sets)
    ]
    return np.mean(costs)


def search_parameters(sets, round_count):
    best = Hyperparameters()
    lowest = compute_objective(sets, best)
    for _ in range(round_count):
        for name, grid in GRIDS.items():
            for value in grid:
                candidate = replace(best, **{name: round(float(value), 3)})
                if (objective := compute_objective(sets, candidate)) < lowest - MIN_IMPROVEMENT:
                    best, lowest = candidate, objective
            click.echo(f"{name}={getattr(best, name)}: objective {lowest:.4f}", err=True)
    return best


@click.command()
@click.argument(
    "directories", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--diarizer", type=click.Path(path_type=Path), help="A network file. [default: the built-in one]"
)
@click.option(
    "--rounds", default=2, type=click.IntRange(0), show_default=True, help="Passes over the parameters."
)
def main(directories, diarizer, rounds):
    """Print the best hyperparameters for DIRECTORIES, which count equally.

    Each holds recordings, in mix/ or directly, and RTTM files that name them.
    """
    network = read_network(NetworkRole.DIARIZER, diarizer)
    sets = [load_development_set(directory, network) for directory in directories]
    best = search_parameters(sets, rounds)
    for directory, recordings in zip(directories, sets, strict=True):
        errors, wrong = evaluate_set(recordings, best)
        parts = ", ".join(
            f"{name} {value / errors.speech_s:.1%}" for name, value in list(asdict(errors).items())[1:]
        )
        click.echo(f"{directory}: DER {errors.error_rate:.1%} ({parts}); wrong speaker count {wrong:.0%}")
    click.echo(best)


if __name__ == "__main__":
    main()
