"""EM for one model, as an initialization and then steps of accumulate and update, which separate jobs may run."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.presets import Normalization
from sepcli.models.channel import fit_channel
from sepcli.models.likelihood import compute_band_weights
from sepcli.models.source import Lexicon, SourceModel
from sepcli.numeric.arrays import Array
from sepcli.runtime.parallel import ordered_map
from sepcli.training import alignment, updates
from sepcli.training.perturbation import PERTURBATIONS, apply_perturbation
from sepcli.training.statistics import Accumulator, Statistics
from sepcli.training.utterance import Utterance

STATES = 512
FRAMES_PER_STATE = 25
"""With less audio than this, copies included, a model gets fewer states."""
MIN_DURATION_S = 0.5

_CHUNK_FRAMES = 2048  # frames read at a time
_BATCH_FRAMES = 32_768  # frames that one thread accumulates
_FLAT_STEPS = 6
"""Phones and words keep one Gaussian a state for this many steps; then they split every other step."""

Offset = Callable[[Utterance], Any]
"""What is subtracted from an utterance's frames: a number, or one for each band."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EMTrainer:
    """`model = start()`, then `model = update(model, accumulate(model, step), step)` for each step."""

    analysis: FeatureConfig
    utterances: Sequence[Utterance]
    steps: int
    start: Callable[[], SourceModel]
    update: Callable[[SourceModel, Statistics, int], SourceModel]
    copies: int = 1
    """How many of `PERTURBATIONS` each utterance is seen under."""
    offset: Offset = lambda _: np.float32(0)
    flat_start: bool = False

    def accumulate(
        self, model: SourceModel, step: int, jobs: int = 1, only: set[str] | None = None
    ) -> Statistics:
        """The statistics of all utterances, or of those whose ids are in `only`."""
        weights = compute_training_weights(self.analysis)

        def accumulate_batch(batch: list[tuple[Utterance, int, int]]) -> Statistics:
            accumulator = Accumulator(model, weights)
            for utterance, start, stop in batch:
                frames = utterance.read(start, stop) - self.offset(utterance)
                for change in PERTURBATIONS[: self.copies]:
                    self._add(
                        accumulator, model, step, utterance, apply_perturbation(frames, self.analysis, change)
                    )
            return accumulator.statistics

        total = Statistics.zeros(model)
        for statistics in ordered_map(accumulate_batch, self._iter_batches(model, only), jobs):
            total += statistics
        return total

    def train(self, jobs: int = 1) -> SourceModel:
        """Every step, in this process."""
        model = self.start()
        for step in range(self.steps):
            model = self.advance(model, self.accumulate(model, step, jobs), step)
        return model

    def advance(self, model: SourceModel, statistics: Statistics, step: int) -> SourceModel:
        """`update`, unless there is nothing to update from."""
        if not statistics.totals[0]:
            raise SepcliError("no utterance is long enough for its transcript; check the transcripts")
        if not (np.isfinite(statistics.totals).all() and np.isfinite(statistics.squares).all()):
            raise SepcliError("the features or statistics are damaged; make them again with --force")
        return self.update(model, statistics, step)

    def _iter_batches(
        self, model: SourceModel, only: set[str] | None
    ) -> Iterator[list[tuple[Utterance, int, int]]]:
        batch, frames = [], 0
        for utterance in self.utterances:
            if only is not None and utterance.id not in only:
                continue
            size = max(1, utterance.frames) if model.units and utterance.transcript else _CHUNK_FRAMES
            for start in range(0, utterance.frames, size):
                stop = min(start + size, utterance.frames)
                batch.append((utterance, start, stop))
                frames += (stop - start) * self.copies
                if frames >= _BATCH_FRAMES:
                    yield batch
                    batch, frames = [], 0
        if batch:
            yield batch

    def _add(
        self, accumulator: Accumulator, model: SourceModel, step: int, utterance: Utterance, frames: Array
    ) -> None:
        scores = accumulator.score_frames(frames)
        if not (model.units and utterance.transcript):
            return accumulator.add_free(frames, scores)
        if self.flat_start and step == 0:
            states: Array | None = alignment.align_uniformly(model, utterance, frames, self.analysis)
        else:
            states = alignment.align_transcript(model, utterance, scores[1], self.analysis)
        if states is not None:
            accumulator.add_aligned(frames, scores, states)
        elif step == self.steps - 1:
            log.warning(f"{utterance.id}: too short for its transcript, so it was left out")


def compute_training_weights(analysis: FeatureConfig) -> Array:
    """[D] The exponents on the bands' likelihoods for clean speech."""
    return compute_band_weights(analysis) * np.float32(analysis.preset_spec.training_exponent)


def group_by_speaker(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    """The utterances of each speaker, in order of name."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(sorted(groups.items()))


def sum_duration(utterances: Sequence[Utterance], analysis: FeatureConfig) -> float:
    return sum(utterance.frames for utterance in utterances) * analysis.hop_ms / 1000


def estimate_speaker_channel(utterances: Sequence[Utterance], analysis: FeatureConfig) -> Array:
    """[D] The smooth long-term log spectrum of one speaker's utterances."""
    power = sum(utterance.frames * utterance.mean_power.astype(np.float64) for utterance in utterances)
    return fit_channel(np.divide(power, sum(utterance.frames for utterance in utterances)), analysis)


def build_channel_normalizer(utterances: Sequence[Utterance], analysis: FeatureConfig) -> Offset:
    """By default, speakers are brought to one channel. Algonquin's paper takes utterances to have one level."""
    if analysis.preset_spec.normalization is Normalization.NONE:
        return lambda _: np.float32(0)
    if analysis.preset_spec.normalization is Normalization.UTTERANCE_LEVEL:
        median_power = np.median([utterance.mean_power.sum() for utterance in utterances])
        return lambda utterance: np.log((utterance.mean_power.sum() + median_power / 100) / median_power)
    channels = {
        name: estimate_speaker_channel(group, analysis)
        for name, group in group_by_speaker(utterances).items()
    }
    average = np.mean(list(channels.values()), axis=0)
    return lambda utterance: channels[utterance.speaker] - average


def create_si_trainer(
    utterances: Sequence[Utterance],
    analysis: FeatureConfig,
    *,
    topology: str | None = None,
    states: int | None = None,
    gaussians: int | None = None,
    steps: int | None = None,
    lexicon: Lexicon | None = None,
    seed: int = 0,
) -> EMTrainer:
    """One model of all `utterances`. Arguments that are None follow the preset."""
    check_length(utterances, analysis)
    topology = topology or analysis.preset_spec.topology
    offset = build_channel_normalizer(utterances, analysis)
    if topology in ("learned", "mixture"):
        size = (states if topology == "learned" else gaussians) or limit_gaussian_count(utterances, 1, STATES)
        return create_random_start_trainer(utterances, analysis, topology, size, steps or 8, seed, 1, offset)

    limit = gaussians or (8 if topology == "phones" else 2)
    total = steps or _FLAT_STEPS + 2 * (limit - 1).bit_length() + 2 * (limit > 1)
    first_split = max(0, min(_FLAT_STEPS - 1, total - 2 * (limit - 1).bit_length() - 1))

    def update(model: SourceModel, statistics: Statistics, step: int) -> SourceModel:
        model = alignment.smooth_variances(updates.update_ml(model, statistics))
        return (
            updates.split_gaussians(model, limit)
            if step >= first_split and (step - first_split) % 2 == 0
            else model
        )

    def start() -> SourceModel:
        return alignment.create_flat_start_model(topology, utterances, lexicon, analysis)

    return EMTrainer(analysis, utterances, total, start, update, offset=offset, flat_start=True)


def check_length(utterances: Sequence[Utterance], analysis: FeatureConfig) -> None:
    """Raise `SepcliError` if the audio is too short or silent."""
    name = (
        utterances[0].speaker if len({utterance.speaker for utterance in utterances}) == 1 else "the corpus"
    )
    if (length := sum_duration(utterances, analysis)) < MIN_DURATION_S:
        raise SepcliError(
            f"{name} has {length:.2f} s of audio; a model needs {MIN_DURATION_S} s, and a good one minutes"
        )
    if max(float(utterance.mean_power.max()) for utterance in utterances) < 1e-16:
        raise SepcliError(f"the audio of {name} is silent; check the recordings and their channel")


def limit_gaussian_count(utterances: Sequence[Utterance], copies: int, size: int) -> int:
    """The Gaussian count, up to `size`, that leaves `FRAMES_PER_STATE` frames for each."""
    return max(2, min(size, sum(utterance.frames for utterance in utterances) * copies // FRAMES_PER_STATE))


def create_random_start_trainer(
    utterances: Sequence[Utterance],
    analysis: FeatureConfig,
    topology: str,
    size: int,
    steps: int,
    seed: int,
    copies: int,
    offset: Offset,
) -> EMTrainer:
    """EM from Gaussians at random frames. By default loud frames are favoured: errors there cost most."""

    def start() -> SourceModel:
        random = np.random.default_rng(seed)
        lengths = np.array([utterance.frames for utterance in utterances])
        snippets = []
        for n, index in enumerate(random.choice(len(lengths), size, p=lengths / lengths.sum())):
            utterance, first = utterances[index], int(random.integers(max(1, lengths[index] - 23)))
            frames = utterance.read(first, min(first + 24, utterance.frames))[::3]
            frames = frames - offset(utterance)
            snippets.append(apply_perturbation(frames, analysis, PERTURBATIONS[n % copies]))
        pool = np.concatenate(snippets)
        probabilities = np.exp(pool, dtype=np.float64).sum(axis=1) ** analysis.preset_spec.seed_power_exponent
        means = pool[random.choice(len(pool), size, replace=False, p=probabilities / probabilities.sum())]
        variances, uniform = np.full_like(means, 2.5), np.full(size, 1 / size, np.float32)
        if topology == "mixture":
            return SourceModel.from_mixture(means, variances, uniform)
        ones, transitions = np.ones((size, 1), np.float32), np.zeros((size, size), np.float32)
        return SourceModel(topology, means[:, None], variances[:, None], ones, uniform, transitions)

    def update(model: SourceModel, statistics: Statistics, _step: int) -> SourceModel:
        return updates.update_ml(model, statistics)

    return EMTrainer(analysis, utterances, steps, start, update, copies, offset)
