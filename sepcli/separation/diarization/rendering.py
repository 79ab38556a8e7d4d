"""From the assignment of frames to tracks: single-speaker audio is copied, and overlaps are separated."""

from collections.abc import Iterator, Sequence

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.separation.diarization.context import ConversationContext
from sepcli.separation.diarization.overlaps import OverlapSeparator
from sepcli.separation.diarization.timeline import dilate_mask, find_runs, smooth_frames
from sepcli.separation.outcome import Block
from sepcli.separation.streaming import AudioSegment, stream_blocks

FADE_FRAMES = 2  # on each side of a change of speakers
MIN_DC_OFFSET = 0.02  # relative to the standard deviation


def render_tracks(
    context: ConversationContext,
    track_indices: Sequence[int],
    track_count: int,
    overlaps: OverlapSeparator,
) -> Iterator[Block]:
    """Speaker n goes to the track `track_indices[n]`."""
    hop, has_posteriors = context.hop, context.settings.has_posteriors
    main_track = track_indices[int(context.assignment.sum(axis=0).argmax())]

    def render_block(audio_segment: AudioSegment) -> Block:
        first, length = audio_segment.start // hop, len(audio_segment.samples)
        groups, group_indices = np.unique(
            context.assignment[first:][: length // hop + 1], axis=0, return_inverse=True
        )
        block, offset = (
            _create_silent_block(context, track_count, length),
            _measure_dc_offset(audio_segment.samples),
        )
        block.tracks[main_track] += offset  # it would click if it moved between tracks
        for index, group in enumerate(groups):
            speakers, mask = np.flatnonzero(group).tolist(), group_indices.ravel() == index
            rows, gains = np.take(track_indices, speakers), smooth_frames(mask, FADE_FRAMES)
            for start, stop in find_runs(
                dilate_mask(mask, overlaps.context_frames if len(speakers) > 1 else FADE_FRAMES + 2)
            ):
                span = slice(start * hop, stop * hop)
                segment = AudioSegment(
                    audio_segment.samples[span] - offset,
                    audio_segment.rate,
                    audio_segment.analysis,
                    (first + start) * hop,
                )
                if len(speakers) > 1:
                    part = overlaps.separate_segment(segment, (speakers[0], speakers[1]))
                else:
                    part = Block(
                        segment.samples[None],
                        _build_posteriors(segment.log_power[None]) if has_posteriors else {},
                    )
                fade = np.interp(
                    np.arange(len(segment.samples)) / hop, np.arange(stop - start), gains[start:stop]
                )
                block.tracks[rows, span] += part.tracks * fade.astype(np.float32)
                frames = np.flatnonzero(mask[start:stop])
                for name, values in part.frames.items():
                    block.frames[name][np.ix_(rows, start + frames)] = values[:, frames]
        return block

    return stream_blocks(context.recording, context.analysis, render_block, context.jobs)


def _measure_dc_offset(samples: Array) -> float:
    return float(samples.mean()) if abs(samples.mean()) > MIN_DC_OFFSET * samples.std() else 0.0


def _create_silent_block(context: ConversationContext, track_count: int, length: int) -> Block:
    frames = {}
    if context.settings.has_posteriors:
        shape = (track_count, length // context.hop + 1, context.analysis.bands)
        frames = _build_posteriors(np.full(shape, context.observation.floor, np.float32))
    return Block(np.zeros((track_count, length), np.float32), frames)


def _build_posteriors(log_power: Array) -> dict[str, Array]:
    return {"posterior_mean": log_power, "posterior_variance": np.zeros_like(log_power)}
