"""A recording in which two speakers may both speak at any time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.separation.adaptation import fitting
from sepcli.separation.adaptation.estimation import SourcePair, fit_gains
from sepcli.separation.adaptation.fitting import DecodingPass
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.adaptation.ratio import fit_ratio
from sepcli.separation.masking import postprocessing
from sepcli.separation.masking.reconstruction import reconstruct_tracks
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.outcome import Block, Separation
from sepcli.separation.settings import Settings
from sepcli.separation.streaming import (
    BLOCK_FRAMES,
    MARGIN_FRAMES,
    AudioSegment,
    sample_log_power,
    stream_blocks,
)

GRAMMAR_S = 60.0
"""A grammar's search cannot be cut into blocks, so it takes recordings up to this long."""
_MAX_BUFFERED_PAIRS = 1 << 25
"""Blocks are shortened so that forward-backward holds at most about this many pairs."""
_GAIN_PRIOR_PRECISION = 20.0
"""The precision, in nats, of a recording's gains as the prior for those of each block."""


def separate_pair(
    recording: Recording,
    inventory: SpeakerInventory,
    names: tuple[str, str] | None,
    settings: Settings,
    jobs: int,
) -> Separation:
    """Choose and adapt the speakers on the whole recording, or on excerpts of a long one, and separate them."""
    analysis, size = inventory.analysis, _get_block_frame_count(settings)
    if settings.grammar and recording.length > GRAMMAR_S * recording.rate:
        raise SepcliError(
            f"is too long for --grammar, which takes {GRAMMAR_S:g} s; cut it, or use --start and --end"
        )
    whole_segment = None
    if settings.grammar or analysis.get_framing(recording.rate).count_frames(recording.length) <= size * 1.25:
        whole_segment = AudioSegment.read(recording, analysis, 0, recording.length)
    frames = whole_segment.log_power if whole_segment else sample_log_power(recording, analysis)
    observation = MixtureObservation.from_log_power(
        frames, recording.rate, analysis, noise=settings.models_noise_floor
    )
    identification = inventory.select_sources(
        observation.restrict_bands(inventory.get_band_mask(names)), names, settings
    )
    observation = observation.restrict_bands(
        inventory.get_band_mask(
            [source.speaker.name for source in identification.sources]
            if inventory.speakers and not names
            else names
        )
    )
    adaptation_settings = settings.to_adaptation_settings()
    passes = fitting.adapt_sources(
        observation, fit_ratio(observation, identification.sources, settings), adaptation_settings
    )
    last_pass = passes[-1]
    report: dict[str, Any] = {"speakers": [source.speaker.name for source in last_pass.sources]}
    report["gains_db"] = last_pass.to_report()["gains_db"]
    if inventory.speakers and names is None:
        report["confidence"] = round(identification.confidence, 4)
    if len(passes) > 1:
        report["rounds"] = [each.to_report() for each in passes]
    models = {
        source.speaker.name: source.speaker.model.shift_means(source.offset) for source in last_pass.sources
    }
    if whole_segment is None:
        blocks = stream_blocks(
            recording,
            analysis,
            lambda part: separate_segment(part, observation, last_pass.sources, settings),
            jobs,
            size,
        )
        return Separation(_warn_if_unseparated(blocks, report), report, models=models)
    if adaptation_settings != settings:
        last_pass = DecodingPass.run(observation, last_pass.sources, settings)
    if settings.grammar:
        report["transcripts"] = list(last_pass.inference.transcripts)
    block = reconstruct_tracks(whole_segment, last_pass, settings)
    if settings.keep_rounds:
        rounds = np.concatenate([each.compute_hard_estimates() for each in passes])
        block = replace(block, frames={**block.frames, "round_estimates": rounds})
    return Separation(_warn_if_unseparated([block], report), report, models=models)


def separate_segment(
    audio_segment: AudioSegment, observation: MixtureObservation, sources: SourcePair, settings: Settings
) -> Block:
    """Separate part of the recording that `observation` describes, re-estimating the gains."""
    observation = observation.replace_frames(audio_segment.log_power)
    if settings.tracks_gain_drift:
        sources = fit_gains(observation, sources, settings, prior_precision=_GAIN_PRIOR_PRECISION)
    return reconstruct_tracks(audio_segment, DecodingPass.run(observation, sources, settings), settings)


def _warn_if_unseparated(blocks: Iterable[Block], report: dict[str, Any]) -> Iterator[Block]:
    """The `blocks`, after which the report warns if most of their energy was not separated."""
    unseparated_energy = 0.0
    for block in blocks:
        unseparated_energy += (
            (1 if postprocessing.is_unseparated(block.tracks) else -1)
            * block.tracks.var()
            * block.tracks.size
        )
        yield block
    if unseparated_energy > 0:
        report["warnings"] = [postprocessing.UNSEPARATED_WARNING]


def _get_block_frame_count(settings: Settings) -> int:
    if settings.search != "forward-backward":
        return BLOCK_FRAMES
    return max(2 * MARGIN_FRAMES, min(BLOCK_FRAMES, _MAX_BUFFERED_PAIRS // (settings.candidates or 512) ** 2))
