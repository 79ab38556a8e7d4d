"""Small random voices, and mixtures drawn from them."""

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.source import SourceModel
from sepcli.separation.adaptation.sources import SpeakerModel
from sepcli.separation.observation import MixtureObservation

ANALYSIS = FeatureConfig(rate=4000, window_ms=32, hop_ms=16)
WEIGHTS = np.full(ANALYSIS.bands, 0.5, np.float32)


def create_random_model(seed, states=12):
    random = np.random.default_rng(seed)
    means = random.normal(0, 2.5, (states, 1, ANALYSIS.bands)).astype(np.float32)
    variances = random.uniform(0.2, 0.5, means.shape).astype(np.float32)
    transitions = (0.6 * np.eye(states) + 0.3 * random.dirichlet(np.ones(states), states)).astype(np.float32)
    occupancy = np.full(states, 1 / states, np.float32)
    return SourceModel("learned", means, variances, np.ones((states, 1), np.float32), occupancy, transitions)


def create_random_speaker(seed, states=12):
    return SpeakerModel(f"v{seed}", create_random_model(seed, states), ANALYSIS)


def sample_speech(model, frames, seed):
    """Log power [T, D] and its states."""
    random, transitions = np.random.default_rng(seed), model.get_full_transitions().astype(float)
    states = [random.integers(len(transitions))]
    while len(states) < frames:
        states.append(
            random.choice(len(transitions), p=transitions[states[-1]] / transitions[states[-1]].sum())
        )
    return random.normal(model.means[states, 0], np.sqrt(model.variances[states, 0])), np.array(states)


def sample_mixture(models, offsets=(0, 0), frames=150):
    """The observation of both models, each with an offset in nats, and their states [2, T]."""
    (one, first), (two, second) = (sample_speech(model, frames, 100 + k) for k, model in enumerate(models))
    y = np.logaddexp(one + offsets[0], two + offsets[1]).astype(np.float32)
    return MixtureObservation(y, WEIGHTS, np.zeros_like(WEIGHTS), -100.0), np.stack([first, second])
