"""The loop of search, estimate and update that adapts two speakers to a recording."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.estimation import (
    SourcePair,
    accumulate_mixture_statistics,
    project_source,
    update_source,
)
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.inference.inference import Inference, infer_pairs
from sepcli.separation.masking.estimates import compute_hard_estimates
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings

CHANNEL_ROUNDS = 3  # at most, for two enrolled speakers
MIN_LOG_LIKELIHOOD_GAIN = 0.15
"""Enrolled speakers get another round only if its predicted gain per frame is at least this many nats."""


class DecodingPass(NamedTuple):
    """One search of an observation."""

    observation: MixtureObservation
    sources: SourcePair
    hmms: tuple[GaussianHMM, GaussianHMM]
    inference: Inference

    @classmethod
    def run(
        cls,
        observation: MixtureObservation,
        sources: SourcePair,
        settings: Settings,
        pitches: tuple[float, float] = (1, 1),
    ) -> DecodingPass:
        if all(source.speaker.space for source in sources):
            preset = sources[0].speaker.analysis.preset_spec
            settings = replace(settings, scale=settings.scale * preset.unknown_speaker_scale)
        hmms = (
            sources[0].apply_channel(observation.noise, pitch=pitches[0]),
            sources[1].apply_channel(observation.noise, pitch=pitches[1]),
        )
        return cls(
            observation,
            sources,
            hmms,
            infer_pairs(observation.log_power, observation.weights, hmms, settings),
        )

    @property
    def has_only_unknown_speakers(self) -> bool:
        """Whether neither speaker is enrolled."""
        return all(source.speaker.space for source in self.sources)

    def compute_hard_estimates(self) -> Array:
        """[2, T, D]"""
        return compute_hard_estimates(
            self.observation.log_power, self.inference.pairs, *(hmm.gaussians for hmm in self.hmms)
        )

    def to_report(self) -> dict[str, Any]:
        """The pass as an entry of a report's `rounds`."""
        weights = (source.speaker.weights for source in self.sources)
        return {
            "weights": [[] if each is None else np.round(each.astype(float), 5).tolist() for each in weights],
            "gains_db": [round(source.gain_db, 2) for source in self.sources],
            "log_likelihood": round(
                float(self.inference.log_likelihood) / len(self.observation.log_power), 4
            ),
        }


def adapt_sources(
    observation: MixtureObservation, sources: SourcePair, settings: Settings
) -> list[DecodingPass]:
    """Every decoding pass. The last has the adapted sources, which may have been updated after its search."""
    preset = sources[0].speaker.analysis.preset_spec
    has_unknown_source = any(source.speaker.space or source.speaker.is_adaptive_noise for source in sources)
    rounds = settings.rounds
    if rounds is None:
        rounds = (
            preset.unknown_speaker_rounds if has_unknown_source else CHANNEL_ROUNDS * settings.adapt_channel
        )
    passes = [DecodingPass.run(observation, sources, settings)]
    for _ in range(rounds):
        last_pass = passes[-1]
        if preset.adapts_to_hard_estimates:
            one, two = (
                project_source(t, x, observation.weights, settings)
                for t, x in zip(last_pass.sources, last_pass.compute_hard_estimates(), strict=True)
            )
        else:
            (one, two), predicted_gain = _update_sources(last_pass, settings)
            if (
                predicted_gain < MIN_LOG_LIKELIHOOD_GAIN
                and not has_unknown_source
                and settings.rounds is None
            ):
                passes[-1] = last_pass._replace(sources=(one, two))
                break
        passes.append(DecodingPass.run(observation, (one, two), settings))
    return passes


def _update_sources(last_pass: DecodingPass, settings: Settings) -> tuple[SourcePair, float]:
    """The speakers after a pass, and the predicted log-likelihood gain per frame of their new channels."""
    pairs = last_pass.inference.pairs
    statistics = accumulate_mixture_statistics(
        last_pass.observation, pairs, *(hmm.gaussians for hmm in last_pass.hmms)
    )
    sources, predicted_gain = [], 0.0
    for source, source_statistics, indices in zip(
        last_pass.sources, statistics, (pairs.first, pairs.second), strict=True
    ):
        sources.append(
            update_source(
                source,
                source_statistics,
                np.bincount(indices, pairs.posteriors, len(source_statistics.errors)),
                settings,
            )
        )
        predicted_gain += 0.5 * float(
            source_statistics.errors.sum(axis=0) @ (sources[-1].offset - source.offset)
        )
    return (sources[0], sources[1]), predicted_gain / len(last_pass.observation.log_power)
