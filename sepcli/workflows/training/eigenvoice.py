"""`sepcli eigenvoice`: the eigenvoices of speaker sets, and the projection of speakers onto them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from sepcli.errors import UsageError
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, log
from sepcli.storage import hdf5, models
from sepcli.storage.features import read_features
from sepcli.storage.guard import OutputGuard
from sepcli.training.eigenvoices import find_eigenvoices


def train_eigenvoices(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    dimensions: int | None = None,
    share: float | None = None,
    overwrite: bool = False,
    jobs: int = 1,
) -> None:
    """Write the eigenvoices of the speaker sets `inputs`: `dimensions` of them, or a `share` of the variance."""
    if dimensions and share:
        raise UsageError("give --dimensions or --share, not both")
    OutputGuard(inputs, overwrite=overwrite).check_hdf5_file(output, "eigenvoices")
    analysis, speakers = models.read_speakers(inputs)
    with threadpool_limits(jobs):
        space = find_eigenvoices(speakers, analysis, dimensions=dimensions, share=share)
    with hdf5.create(output, "eigenvoices", analysis) as file:
        models.write_eigenvoices(file, space)
    shares = space.variances / space.total_variance
    for number, (variance, own, cumulative) in enumerate(
        zip(space.variances, shares, shares.cumsum(), strict=True), 1
    ):
        log.info(
            f"dimension {number}: variance {variance:.4g}, {own:.1%} of the total, {cumulative:.1%} so far"
        )


def project_speakers(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    model: Path | None = None,
    overwrite: bool = False,
    jobs: int = 1,
) -> None:
    """Write a speaker set with the speakers of the feature files `inputs`, projected onto the eigenvoices `model`.

    Raises `SkippedInputsError` if any speaker failed.
    """
    from sepcli.training.enrolment import (
        project_onto_eigenvoices,  # these import numba, which `train_eigenvoices` does not need
    )
    from sepcli.training.trainers import check_length, group_by_speaker

    OutputGuard([*inputs, model], overwrite=overwrite).check_hdf5_file(output, "speakers")
    analysis, space = models.read_voices(model, "eigenvoices")
    assert isinstance(space, Eigenvoices)
    utterances = group_by_speaker(read_features(inputs, analysis).list_utterances())

    def project_speaker(name: str) -> tuple[str, dict[str, SourceModel]]:
        voice, weights = project_onto_eigenvoices(space, utterances[name], analysis)
        log.info(f"{name}: weights {', '.join(f'{weight:.3g}' for weight in weights)}")
        return name, {"aligned": voice}

    failures = FailureCollector()
    for name in utterances:
        failures.attempt(name, partial(check_length, utterances[name], analysis))
    if names := [name for name in utterances if name not in failures.names]:
        with hdf5.create(output, "speakers", analysis) as file:
            models.write_speakers(file, space.mean, ordered_map(project_speaker, names, jobs))
    failures.finish(len(utterances))
