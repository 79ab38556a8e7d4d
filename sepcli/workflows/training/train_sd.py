"""`sepcli train-sd`: a model for each speaker."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sepcli.errors import SepcliError, UsageError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.network import NetworkRole
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.reporting import FailureCollector, format_names, log
from sepcli.runtime.shards import select
from sepcli.separation.diarization.embeddings import attach_embedding
from sepcli.storage import models
from sepcli.storage.features import read_features
from sepcli.storage.networks import read_network
from sepcli.training import enrolment, trainers
from sepcli.training.trainers import EMTrainer
from sepcli.workflows.training.em import (
    EMRun,
    ModelGetter,
    TrainingJob,
    fingerprint_utterances,
    group_by_kind,
    sum_statistics,
)

SHORT_ENROLMENT_S = 30.0


def train_speaker_dependent(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    model: Path | None = None,
    update: str | None = None,
    states: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    job: TrainingJob | None = None,
) -> None:
    """Train the speakers of the feature files among `inputs`, and keep those of any speaker sets.

    With statistics files among `inputs`, do one step. Raises `SkippedInputsError` if any speaker failed.
    """
    job = job or TrainingJob()
    job.check_output(output, "speakers", [*inputs, model])
    if job.only_sum:
        return sum_statistics(inputs, output)
    feature_paths, statistics_paths, set_paths = group_by_kind(inputs, "features", "statistics", "speakers")
    if job.shard and (set_paths or statistics_paths):
        raise UsageError("--shard takes feature files only")
    analysis, initial, existing = _read_initial_models(model, set_paths)
    settings: dict[str, Any] = {"update": update, "states": states, "steps": steps, "seed": seed}
    base, dependencies = models.base_model(initial), (settings, models.fingerprint_voices(initial))
    utterances = trainers.group_by_speaker(
        read_features(feature_paths, analysis).list_utterances() if feature_paths else ()
    )
    seconds = {name: trainers.sum_duration(utterances[name], analysis) for name in utterances}
    if job.shard and not job.accumulate:
        whole = [compute_fingerprint(dependencies), *map(fingerprint_utterances, utterances.values())]
        job = replace(job, shard=job.shard.of(whole))
        utterances = {
            name: utterances[name] for name in select(list(utterances), job.shard, seconds.__getitem__)
        }

    def create_schedules(name: str) -> dict[str, EMTrainer]:
        return enrolment.create_sd_trainers(utterances[name], analysis, initial, **settings)

    def create_schedule(name: str, role: str) -> EMTrainer:
        return create_schedules(name)[role]

    failures = FailureCollector()
    roles = {
        name: list(by_role)
        for name in utterances
        if (by_role := failures.attempt(name, partial(create_schedules, name)))
    }
    short = [f"{name} ({seconds[name]:.0f} s)" for name in roles if seconds[name] < SHORT_ENROLMENT_S]
    if short and not (job.accumulate or job.previous):
        log.warning(
            f"little enrolment for {format_names(short, 6)}; a minute or more each separates much better"
        )
    keys = {f"{name} ({role})": (name, role) for name in roles for role in roles[name]}

    def open_previous(path: Path) -> ModelGetter:
        previous = models.read_speakers([path])[1]
        return lambda key: (previous.models if keys[key][1] == "own" else previous.aligned)[keys[key][0]]

    def collect_models(name: str, get_trained: ModelGetter) -> dict[str, SourceModel]:
        if name in roles:
            by_role = {role: get_trained(f"{name} ({role})") for role in roles[name]}
            if analysis.preset_spec.stores_embeddings:
                role, network = roles[name][0], read_network(NetworkRole.DIARIZER)
                by_role[role] = attach_embedding(by_role[role], utterances[name], analysis, network)
            return by_role
        assert existing is not None
        return models.get_models_by_role(existing, name)

    names = sorted({*roles, *(existing.models if existing else ())})
    if names or job.shard:
        EMRun(
            analysis,
            {key: partial(create_schedule, *keys[key]) for key in keys},
            dependencies,
            output,
            job,
            open_previous,
            [hash_file(atomic.get_seekable_path(path)) for path in set_paths],
        ).run(
            statistics_paths,
            "speakers",
            lambda file, get_trained: models.write_speakers(
                file, base, ((name, collect_models(name, get_trained)) for name in names)
            ),
        )
    failures.finish(len(utterances))


def _read_initial_models(
    model: Path | None, set_paths: list[Path]
) -> tuple[FeatureConfig, SourceModel | Eigenvoices, Speakers | None]:
    """The model that new speakers are trained from, and the speakers of `set_paths`, which must share it."""
    analysis, voices = models.read_voices(model)
    initial = voices.base if isinstance(voices, Speakers) else voices
    if not set_paths:
        return analysis, initial, None
    analysis, existing = models.read_speakers(set_paths, analysis if model else None)
    if existing.base.means.tobytes() == models.base_model(initial).means.tobytes():
        return analysis, initial, existing
    if model:
        raise SepcliError(f"{set_paths[0]}: was trained from another model than {model}; leave out --model")
    return analysis, existing.base, existing
