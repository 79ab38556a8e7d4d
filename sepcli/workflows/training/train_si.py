"""`sepcli train-si`: one speaker-independent model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sepcli.errors import UsageError
from sepcli.formats.lexicon import read_lexicon
from sepcli.storage import models
from sepcli.storage.features import read_features
from sepcli.training import trainers
from sepcli.workflows.training.em import EMRun, TrainingJob, group_by_kind, sum_statistics

_KEY = "all speakers"


def train_speaker_independent(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    topology: str | None = None,
    states: int | None = None,
    gaussians: int | None = None,
    lexicon: Path | None = None,
    steps: int | None = None,
    seed: int = 0,
    job: TrainingJob | None = None,
) -> None:
    """Train on the feature files among `inputs`. With statistics files among them, do one step."""
    job = job or TrainingJob()
    job.check_output(output, "model", [*inputs, lexicon])
    if job.only_sum:
        return sum_statistics(inputs, output)
    if job.shard and not job.accumulate:
        raise UsageError("one model needs all the audio, so --shard goes with --accumulate")
    feature_paths, statistics_paths = group_by_kind(inputs, "features", "statistics")
    features = read_features(feature_paths)
    topology = topology or features.analysis.preset_spec.topology
    settings: dict[str, Any] = {
        "topology": topology,
        "states": states,
        "gaussians": gaussians,
        "steps": steps,
        "seed": seed,
    }
    unused = "gaussians" if topology == "learned" else "states"
    if settings[unused] or (lexicon and topology != "phones"):
        raise UsageError(
            f"--{unused if settings[unused] else 'lexicon'} does not apply to --topology {topology}"
        )
    pronunciations = read_lexicon(lexicon) if topology == "phones" else None
    schedule = trainers.create_si_trainer(
        features.list_utterances(), features.analysis, lexicon=pronunciations, **settings
    )
    EMRun(
        features.analysis,
        {_KEY: lambda: schedule},
        (settings, lexicon and pronunciations),
        output,
        job,
        lambda path: lambda _: models.base_model(models.read_voices(path, "model")[1]),
    ).run(
        statistics_paths,
        "model",
        lambda file, get_trained: models.write_model(file.create_group("model"), get_trained(_KEY)),
    )
