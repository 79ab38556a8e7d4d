"""Speaker identification, in the manner of IBM's Iroquois system.

Frames that one voice explains far better than the rest vote for a short list. Pairs from that list are then
compared by their joint likelihood, each at its own best gains. The cost is linear in the number of voices.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sepcli.models.likelihood import softmax
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, find_max, kernel
from sepcli.separation.adaptation.estimation import GAIN_STEP_COUNT, SourcePair, fit_gains, initialize_sources
from sepcli.separation.adaptation.shared_channel import fit_shared_channel
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.inference.inference import Inference, infer_pairs
from sepcli.separation.inference.interactions import LOG_ADD, score_pairs
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings

VOTING_FRAME_COUNT = 160  # frames sampled to rank single speakers
PAIR_FRAME_COUNT = 110  # frames sampled to compare pairs
SECOND_SPEAKER_FRAME_COUNT = 64  # frames sampled to rank second speakers
SHORT_LIST = 6
"""Up to this many voices are each tried beside the best."""
_RANKED_SPEAKER_COUNT = 16  # speakers kept after voting
_SECOND_SPEAKER_COUNT = 4  # second speakers that `_rank_second_speakers` keeps
_GAINS = np.array([-2.3, -1.15, 0.0], np.float32)
"""In nats, against a voice that is as loud as the whole mixture."""
_MIN_VOTE_POSTERIOR = 0.5  # a frame whose best posterior is lower gets a tenth of a vote
_CONFIDENCE_SCALE = 0.25  # tempers log-likelihoods, since frames are correlated


class Identification(NamedTuple):
    sources: SourcePair
    confidence: float
    """The pair's posterior probability among those compared."""


def identify_speakers(
    observation: MixtureObservation,
    candidates: tuple[Sequence[SpeakerModel], Sequence[SpeakerModel]],
    settings: Settings,
) -> Identification:
    """The likeliest pair of one voice from each of `candidates`, with their gains and any filter that they share.

    Such a filter favours the voices that were enrolled through one like it, so identification is repeated without it.
    """
    identification = _select_best_pair(observation, candidates, settings)
    sources = fit_shared_channel(observation, identification.sources, settings)
    if sources is None:
        return identification
    if len(candidates[0]) * len(candidates[1]) > 1:
        shared_channel = sources[0].shared_channel
        identification = _select_best_pair(observation.remove_channel(shared_channel), candidates, settings)
        first, second = (replace(source, shared_channel=shared_channel) for source in identification.sources)
        sources = fit_shared_channel(observation, (first, second), settings) or (first, second)
    return identification._replace(sources=sources)


def _select_best_pair(
    observation: MixtureObservation,
    candidates: tuple[Sequence[SpeakerModel], Sequence[SpeakerModel]],
    settings: Settings,
) -> Identification:
    @cache
    def fit_pair(pair: tuple[SpeakerModel, SpeakerModel], steps: int = GAIN_STEP_COUNT) -> SourcePair:
        return fit_gains(observation, initialize_sources(observation, pair, settings), settings, steps)

    if len(candidates[0]) == len(candidates[1]) == 1:
        return Identification(fit_pair((candidates[0][0], candidates[1][0])), 1.0)
    first = _rank_speakers(observation, candidates[0])
    second = first if candidates[0] is candidates[1] else _rank_speakers(observation, candidates[1])
    sample = observation.sample_frames(PAIR_FRAME_COUNT)
    if second is not first:
        pairs = [(first[0], v) for v in second[:SHORT_LIST]] + [(v, second[0]) for v in first[1:SHORT_LIST]]
    elif len(first) <= SHORT_LIST:
        pairs = [(first[0], speaker) for speaker in first] + [(first[1], speaker) for speaker in first[2:3]]
    else:
        second_speakers = _rank_second_speakers(
            observation.sample_frames(SECOND_SPEAKER_FRAME_COUNT), fit_pair((first[0], first[1]), 3), first
        )
        pairs = [(first[0], speaker) for speaker in second_speakers]
    trials = [fit_pair(pair, 3) for pair in pairs]
    scores = np.array([_decode_jointly(sample, sources).log_likelihood for sources in trials])
    best_index = int(scores.argmax())
    scale = _CONFIDENCE_SCALE * min(1.0, 10 / float(observation.weights.sum()))
    return Identification(
        fit_gains(observation, trials[best_index], settings, 2), float(softmax(scale * scores)[best_index])
    )


def _decode_jointly(observation: MixtureObservation, sources: SourcePair) -> Inference:
    hmms = sources[0].apply_channel(observation.noise), sources[1].apply_channel(observation.noise)
    return infer_pairs(
        observation.log_power, observation.weights, hmms, Settings(search="frames", candidates=12, parity=0)
    )


def _rank_second_speakers(
    observation: MixtureObservation, sources: SourcePair, speakers: Sequence[SpeakerModel]
) -> list[SpeakerModel]:
    """The few `speakers` that best explain what the first of the `sources` leaves, at the level of the second.

    A quieter speaker dominates few frames, and so gets few votes.
    """
    pairs, lead = (
        _decode_jointly(observation, sources).pairs,
        sources[0].apply_channel(observation.noise).gaussians,
    )
    first_indices = pairs.first[pairs.find_best()][:, None]
    level = sources[1].channel[0] + np.log(sources[1].speaker.power @ observation.weights)

    def score_speaker(speaker: SpeakerModel) -> float:
        hmm = AdaptedSource.from_gain(
            speaker, level - np.log(speaker.power @ observation.weights)
        ).apply_channel(observation.noise)
        all_indices = np.tile(np.arange(len(hmm.priors), dtype=np.int32), (len(first_indices), 1))
        scores = score_pairs(
            LOG_ADD,
            observation.log_power,
            observation.weights,
            lead,
            first_indices,
            hmm.gaussians,
            all_indices,
        )
        return (scores[:, 0] + np.log(hmm.priors)).max(axis=1).sum()

    return sorted(speakers, key=score_speaker, reverse=True)[:_SECOND_SPEAKER_COUNT]


def _rank_speakers(
    observation: MixtureObservation, speakers: Sequence[SpeakerModel]
) -> Sequence[SpeakerModel]:
    """The voices with the most votes, in order."""
    if len(speakers) == 1:
        return speakers
    sample = observation.sample_frames(VOTING_FRAME_COUNT)
    scores = np.stack(
        [
            _score_single_speaker(sample, speaker, observation.compute_relative_level(speaker.power))
            for speaker in speakers
        ],
        axis=1,
    )
    posteriors = softmax(scores * min(1.0, 10 / float(observation.weights.sum())))
    loudness = np.exp(sample.log_power) @ observation.weights
    audible = loudness > 0.01 * loudness.mean()
    votes = (audible * np.where(posteriors.max(axis=1) > _MIN_VOTE_POSTERIOR, 1, 0.1)) @ posteriors
    return [speakers[index] for index in np.argsort(-votes, kind="stable")[:_RANKED_SPEAKER_COUNT]]


def _score_single_speaker(observation: MixtureObservation, speaker: SpeakerModel, level: float) -> Array:
    """[T] Each frame's log-likelihood under the voice's best Gaussian at the best of `_GAINS`."""
    table, centre = speaker.hmm.gaussians, np.log(speaker.power)
    y = observation.log_power - (centre + np.float32(level))
    means, precisions = table.means - centre, table.precisions * observation.weights
    scaled_means = means * precisions
    linear = np.concatenate([y, y * y], axis=1) @ np.concatenate([scaled_means, -0.5 * precisions], axis=1).T
    constant = np.log(speaker.hmm.priors) - 0.5 * (
        np.einsum("gd,gd->g", means, scaled_means) + table.log_variances @ observation.weights
    )
    return _maximize_over_gains(
        linear + constant, y @ precisions.T - scaled_means.sum(axis=1), precisions.sum(axis=1)
    )


@kernel
def _maximize_over_gains(scores: Array, slopes: Array, curvatures: Array) -> Array:
    """[T] The maximum over Gaussians and `_GAINS`, in which a log-likelihood is quadratic."""
    best = np.full(len(scores), -np.inf, np.float32)
    row = np.empty(len(curvatures), np.float32)
    for t in range(len(scores)):
        for gain in _GAINS:
            for g in range(len(row)):
                row[g] = scores[t, g] + gain * (slopes[t, g] - f32(0.5) * gain * curvatures[g])
            best[t] = max(best[t], find_max(row))
    return best
