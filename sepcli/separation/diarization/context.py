"""A diarized recording, as self-enrolment and rendering read it. Shape letters: T STFT frames, N speakers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import Recording
from sepcli.numeric.arrays import Array
from sepcli.separation.diarization.diarizer import Diarization
from sepcli.separation.diarization.timeline import split_runs
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings
from sepcli.separation.streaming import AudioSegment, sample_log_power

EXCERPT_S = 3.0
CONTEXT_FRAMES = 3  # read on each side, so that no window is truncated


@dataclass(frozen=True, eq=False)
class ConversationContext:
    recording: Recording
    analysis: FeatureConfig
    settings: Settings
    diarization: Diarization
    frame_s: float
    """The duration of the diarization's frames."""
    jobs: int

    @property
    def hop(self) -> int:
        return self.analysis.get_framing(self.recording.rate).hop

    @property
    def hop_s(self) -> float:
        return self.hop / self.recording.rate

    def count_frames(self, seconds: float) -> int:
        return round(seconds / self.hop_s)

    @cached_property
    def assignment(self) -> Array:
        """[T, N] The one or two tracks that receive each frame."""
        return self._resample_mask(self.diarization.assignment)

    @cached_property
    def single_speaker(self) -> Array:
        """[T, N] Where each speaker is active and no other is."""
        return self._resample_mask(self.diarization.find_single_speaker_frames())

    @cached_property
    def observation(self) -> MixtureObservation:
        frames = sample_log_power(self.recording, self.analysis)
        return MixtureObservation.from_log_power(
            frames, self.recording.rate, self.analysis, noise=self.settings.models_noise_floor
        )

    def read_excerpts(self, mask: Array, max_duration_s: float) -> Array:
        """[frames, D] The log power where `mask` [T] is true, or in evenly spread excerpts of that."""
        runs = split_runs(mask, self.count_frames(EXCERPT_S))
        count = int(np.ceil(len(runs) * min(1, self.count_frames(max_duration_s) / max(1, mask.sum()))))
        indices = np.linspace(0, len(runs) - 1, count).round().astype(int)
        return np.concatenate([self._read_log_power(*runs[index]) for index in indices])

    def _read_log_power(self, start: int, stop: int) -> Array:
        first, last = (start - CONTEXT_FRAMES) * self.hop, (stop + CONTEXT_FRAMES) * self.hop
        audio_segment = AudioSegment.read(self.recording, self.analysis, first, last)
        return self.observation.replace_frames(
            audio_segment.log_power[start - audio_segment.start // self.hop :][: stop - start]
        ).log_power

    def _resample_mask(self, mask: Array) -> Array:
        frame_count = self.analysis.get_framing(self.recording.rate).count_frames(self.recording.length)
        return mask[
            (np.arange(frame_count) * self.hop_s / self.frame_s + 0.501).astype(int).clip(max=len(mask) - 1)
        ]
