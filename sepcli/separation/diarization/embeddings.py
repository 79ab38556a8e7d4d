"""Embeddings of enrolled speakers, by which they are recognised in a conversation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.likelihood import softmax
from sepcli.models.network import BIN_COUNT, Network
from sepcli.models.source import SourceModel, SpeakerEmbedding
from sepcli.numeric.arrays import Array
from sepcli.separation.diarization.segmentation import SINGLE_SPEAKER, normalize_rows
from sepcli.training.utterance import Utterance

EXCERPT_FRAMES = 256
MAX_EXCERPTS = 10
MIN_FRAMES = 16  # a shorter excerpt is padded
SAMPLED_SCALE = 1.35  # a sampled embedding's cosines with its own speaker are lower by about this factor


def attach_embedding(
    model: SourceModel, utterances: Sequence[Utterance], analysis: FeatureConfig, network: Network
) -> SourceModel:
    """`model` with the embedding of evenly spread excerpts of one speaker's `utterances`."""
    starts = [(each, start) for each in utterances for start in range(0, each.frames, EXCERPT_FRAMES)]
    excerpts = [
        each.read(start, min(start + EXCERPT_FRAMES, each.frames))
        for each, start in starts[:: (len(starts) - 1) // MAX_EXCERPTS + 1]
    ]
    return replace(
        model, embedding=SpeakerEmbedding(_embed_excerpts(excerpts, analysis, network), network.digest)
    )


def get_model_embedding(model: SourceModel, analysis: FeatureConfig, network: Network) -> Array:
    """The stored embedding or, if there is none from `network`, a less accurate one of frames sampled from `model`."""
    if model.embedding and model.embedding.network_digest == network.digest:
        return model.embedding.vector
    frames = model.sample_frames(4 * EXCERPT_FRAMES, np.random.default_rng(0))
    return SAMPLED_SCALE * _embed_excerpts(np.split(frames, 4), analysis, network)


def _embed_excerpts(excerpts: Sequence[Array], analysis: FeatureConfig, network: Network) -> Array:
    """The unit-length embedding of `excerpts`, each the log power [T, D] under `analysis`."""
    bin_hz = np.arange(BIN_COUNT) * FeatureConfig().bin_hz
    bands = (np.searchsorted(analysis.edges * analysis.bin_hz, bin_hz, "right") - 1).clip(
        0, analysis.bands - 1
    )
    sums = []
    for log_power in excerpts:
        power = np.pad(np.exp(log_power)[:, bands], ((0, max(0, MIN_FRAMES - len(log_power))), (0, 0)))
        count_logits, _, speaker_vectors = network.run(power=power)
        sums.append((softmax(count_logits)[:, SINGLE_SPEAKER] + np.float32(0.01)) @ speaker_vectors)
    return normalize_rows(np.sum(sums, axis=0))
