"""Self-enrolment: each speaker's HMM, trained on the frames in which no one else speaks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation import fitting
from sepcli.separation.adaptation.estimation import SourcePair
from sepcli.separation.adaptation.identification import identify_speakers
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.diarization.context import ConversationContext
from sepcli.training.enrolment import MIN_FROM_SCRATCH_S, create_speaker_trainer
from sepcli.training.utterance import Utterance

MIN_TRAINING_S = 1.0  # with less single-speaker speech, a model is adapted on the overlaps
MAX_TRAINING_S = 300.0
MAX_ADAPTATION_S = 20.0
EDGE_BAND_COUNT = 8


def enrol_speakers(
    context: ConversationContext, inventory: SpeakerInventory, names: Sequence[str]
) -> dict[str, AdaptedSource]:
    """A model for each of the speakers with `names`. A lone speaker with too little speech gets none."""
    sources = {}
    for name, mask in zip(names, context.single_speaker.T, strict=True):
        base, min_duration_s = inventory.space or inventory.base, MIN_TRAINING_S
        if inventory.is_enrolled(name):
            base = inventory.get_speaker(name).model
            if (
                not context.analysis.preset_spec.augments_enrolment or base.topology != "learned"
            ):  # it cannot be adapted by MAP
                min_duration_s = MIN_FROM_SCRATCH_S
        if mask.sum() >= context.count_frames(min_duration_s):
            sources[name] = _train_source(context, name, mask, base)

    def list_candidates(name: str) -> Sequence[SpeakerModel]:
        if name in sources:
            return [sources[name].speaker]
        return [inventory.get_speaker(name)] if inventory.is_enrolled(name) else inventory.prototype_speakers

    for index, (name, mask) in enumerate(zip(names, context.assignment.T, strict=True)):
        if name not in sources and len(names) > 1 and mask.any():
            shared_frames = context.assignment[mask].sum(axis=0)
            shared_frames[index] = -1
            pair = name, names[int(shared_frames.argmax())]
            adapted = _adapt_pair(context, mask, (list_candidates(pair[0]), list_candidates(pair[1])))
            for member, source in zip(pair if shared_frames.max() else pair[:1], adapted, strict=False):
                sources.setdefault(member, source.rename(member))
    return sources


def _train_source(
    context: ConversationContext, name: str, mask: Array, base: SourceModel | Eigenvoices
) -> AdaptedSource:
    mean, passband_mask = (
        base.mean if isinstance(base, Eigenvoices) else base,
        context.observation.weights > 0,
    )
    frames = _extrapolate_bands(context.read_excerpts(mask, MAX_TRAINING_S), passband_mask, mean)
    model = create_speaker_trainer(
        [Utterance.from_log_power(name, name, frames)], context.analysis, base
    ).train(context.jobs)
    model = replace(model, means=np.where(passband_mask, model.means, np.float32(context.observation.floor)))
    return AdaptedSource.from_gain(SpeakerModel(name, model, context.analysis), 0.0)


def _extrapolate_bands(frames: Array, passband_mask: Array, model: SourceModel) -> Array:
    """`frames` [T, D] whose bands outside `passband_mask` [D] continue from the nearest as the model's mean does.

    Training weights every band, and an empty one would decide which states the frames go to.
    """
    if passband_mask.all():
        return frames
    average, bands = model.priors @ model.flat_means, np.flatnonzero(passband_mask)
    low, high = (
        (frames - average)[:, edge].mean(axis=1, keepdims=True)
        for edge in (bands[:EDGE_BAND_COUNT], bands[-EDGE_BAND_COUNT:])
    )
    return np.where(passband_mask, frames, average + np.where(np.arange(len(average)) < bands[0], low, high))


def _adapt_pair(
    context: ConversationContext,
    mask: Array,
    candidates: tuple[Sequence[SpeakerModel], Sequence[SpeakerModel]],
) -> SourcePair:
    """One of each of `candidates`, adapted together to the frames in `mask` [T]."""
    observation = context.observation.replace_frames(context.read_excerpts(mask, MAX_ADAPTATION_S))
    settings = context.settings.to_adaptation_settings()
    return fitting.adapt_sources(
        observation, identify_speakers(observation, candidates, settings).sources, settings
    )[-1].sources
