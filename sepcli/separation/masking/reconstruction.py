"""From a search of a segment to its two tracks. Every estimate keeps the mixture's phase but the refiner's."""

import numpy as np

from sepcli.features.bands import to_bins
from sepcli.features.stft import istft
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.fitting import DecodingPass
from sepcli.separation.adaptation.inventory import NOISE
from sepcli.separation.inference import algonquin
from sepcli.separation.inference.inference import build_linearisation
from sepcli.separation.masking import postprocessing, refiner, refiner_features
from sepcli.separation.masking.ensemble import average_ensemble_masks
from sepcli.separation.outcome import Block
from sepcli.separation.settings import Settings
from sepcli.separation.streaming import AudioSegment


def reconstruct_tracks(audio_segment: AudioSegment, last_pass: DecodingPass, settings: Settings) -> Block:
    """The tracks of `audio_segment`, whose frames `last_pass` has searched, and any posteriors."""
    y, frames = last_pass.observation.log_power, {}
    if settings.has_posteriors:
        linearisation, gaussians = (
            build_linearisation(settings, y.shape[1]),
            (hmm.gaussians for hmm in last_pass.hmms),
        )
        means, variances = algonquin.compute_posterior_moments(
            y, last_pass.observation.weights, linearisation, last_pass.inference.pairs, *gaussians
        )
        frames = {"posterior_mean": means, "posterior_variance": variances}
    if settings.estimate == "soft":
        tracks = build_complementary_tracks(
            audio_segment, _estimate_soft_track(audio_segment, last_pass, settings)
        )
        return Block(
            _postprocess_tracks(tracks, audio_segment.rate, last_pass)
            if settings.postprocesses_tracks
            else tracks,
            frames,
        )
    estimates = (
        last_pass.compute_hard_estimates() if settings.estimate == "hard" else frames["posterior_mean"]
    )
    spectra = (_apply_gains(audio_segment, last_pass, np.exp((x - y) / 2)) for x in estimates)
    return Block(np.stack([_synthesize(audio_segment, spectrum) for spectrum in spectra]), frames)


def build_complementary_tracks(audio_segment: AudioSegment, first: Array) -> Array:
    """[2, samples] The `first` track and the rest of the mixture. They share its DC offset by their power."""
    share = min(1.0, float(first.var() / (audio_segment.samples.var() + 1e-30)))
    first = first + np.float32(share) * audio_segment.samples.mean()
    return np.stack([first, audio_segment.samples - first])


def _postprocess_tracks(tracks: Array, rate: int, last_pass: DecodingPass) -> Array:
    if NOISE in (source.speaker.name for source in last_pass.sources):
        return tracks
    if last_pass.observation.is_steady:
        return postprocessing.merge_into_track(tracks)
    tracks = postprocessing.zero_inactive_track(tracks, rate)
    one, two = (source.speaker.model for source in last_pass.sources)
    return (
        postprocessing.blend_with_mixture(tracks)
        if last_pass.has_only_unknown_speakers or (one is two and not last_pass.inference.transcripts)
        else tracks
    )


def _estimate_soft_track(audio_segment: AudioSegment, last_pass: DecodingPass, settings: Settings) -> Array:
    statistics = average_ensemble_masks(last_pass, settings)
    if settings.refiner is None:
        return _synthesize(audio_segment, _apply_gains(audio_segment, last_pass, statistics.mask))
    features = refiner_features.compute_refiner_features(
        audio_segment.spectrum, last_pass.observation.log_power, statistics, audio_segment.framing
    )
    outputs = settings.refiner.predict(features, last_pass.has_only_unknown_speakers)
    if settings.views > 1:  # what it would add to the second source, it takes from the first
        outputs = (
            outputs
            - settings.refiner.predict(
                (features.reshape(-1, refiner_features.FEATURE_COUNT) @ refiner_features.SWAP).reshape(
                    features.shape
                ),
                last_pass.has_only_unknown_speakers,
            )
        ) / 2
    first = _apply_gains(audio_segment, last_pass, refiner.correct_mask(statistics.mask, outputs))
    refiner.add_filtered(
        first, audio_segment.spectrum, outputs, refiner_features.compute_phase_advances(audio_segment.framing)
    )
    return _synthesize(audio_segment, first)


def _apply_gains(audio_segment: AudioSegment, last_pass: DecodingPass, gains: Array) -> Array:
    """[T, F] The spectrum times `gains` [T, D]. Bins outside the passband take the nearest band's gain."""
    passband_indices = np.flatnonzero(last_pass.observation.weights)
    bands = to_bins(np.arange(gains.shape[1]), audio_segment.analysis, audio_segment.spectrum.shape[1])
    return audio_segment.spectrum * np.take(
        gains, bands.clip(passband_indices[0], passband_indices[-1]), axis=1
    )


def _synthesize(audio_segment: AudioSegment, spectrum: Array) -> Array:
    return istft(spectrum, audio_segment.framing, len(audio_segment.samples))
