"""The one model of a source: an HMM whose states emit diagonal Gaussian mixtures over log power."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sepcli.numeric.arrays import Array

TOPOLOGIES = ("learned", "mixture", "phones", "words")
SILENCE = "sil"
"""The name of the unit that phone and word models use for silence."""

Lexicon = Mapping[str, tuple[tuple[str, ...], ...]]
"""Each lower-case word's pronunciations."""


@dataclass(frozen=True, eq=False)
class SpeakerEmbedding:
    vector: Array
    """Of unit length."""
    network_digest: str
    """Identifies the diarization network that computed it; other networks' embeddings do not compare."""


@dataclass(frozen=True, eq=False)
class SourceModel:
    """Arrays are float32. A plain mixture has one state; learned states have one Gaussian each."""

    topology: str
    means: Array
    """[S, K, D]"""
    variances: Array
    """[S, K, D]"""
    weights: Array
    """[S, K] Each row sums to one."""
    occupancy: Array
    """[S] The share of frames spent in each state, which is also where a recording may start."""
    transitions: Array
    """[S, S] From row to column; mostly zeros. What a row lacks of one is spread by `occupancy`."""
    units: tuple[str, ...] = ()
    """Phones and words: the unit of each state. A unit's states are adjacent and run forward."""
    lexicon: Lexicon = field(default_factory=dict)
    """Phones: the words that a grammar or transcript may use."""
    embedding: SpeakerEmbedding | None = None
    """Of an enrolled speaker's training audio."""

    @classmethod
    def from_mixture(cls, means: Array, variances: Array, weights: Array) -> SourceModel:
        """A plain mixture, from `means` and `variances` [K, D] and `weights` [K] of any sum."""
        parts = means, variances, weights / weights.sum()
        means, variances, weights = (np.asarray(part, np.float32)[None] for part in parts)
        return cls("mixture", means, variances, weights, np.ones(1, np.float32), np.zeros((1, 1), np.float32))

    @property
    def gaussians(self) -> int:
        """G."""
        return self.weights.size

    @property
    def bands(self) -> int:
        """D."""
        return self.means.shape[2]

    @property
    def flat_means(self) -> Array:
        """[G, D]"""
        return self.means.reshape(-1, self.bands)

    @property
    def flat_variances(self) -> Array:
        """[G, D]"""
        return self.variances.reshape(-1, self.bands)

    @property
    def priors(self) -> Array:
        """[G] The weight of each Gaussian in the model without its dynamics."""
        return (self.occupancy[:, None] * self.weights).ravel()

    def get_full_transitions(self) -> Array:
        """[S, S] Transition probabilities whose rows sum to one."""
        rest = np.maximum(1 - self.transitions.sum(axis=1, keepdims=True), 0)
        return self.transitions + rest * self.occupancy

    def shift_means(self, offset: Array | float) -> SourceModel:
        """The model with `offset` (a gain, a channel [D] or a change [S, K, D]) added to its means."""
        return replace(self, means=(self.means + offset).astype(np.float32))

    def sample_frames(self, frame_count: int, generator: np.random.Generator) -> Array:
        """[frame_count, D] The means of the Gaussians along a random path through the states."""
        transitions, weights = self.get_full_transitions().cumsum(axis=1), self.weights.cumsum(axis=1)
        state, frames = int(self.occupancy.argmax()), np.empty((frame_count, self.bands), np.float32)
        for frame, (state_draw, gaussian_draw) in zip(
            frames, generator.random((frame_count, 2)), strict=True
        ):
            state = int(transitions[state].searchsorted(state_draw * transitions[state, -1]))
            frame[:] = self.means[state, weights[state].searchsorted(gaussian_draw * weights[state, -1])]
        return frames
