"""The engine's entry point."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from sepcli.features.recording import Recording, Samples
from sepcli.models.labels import Span
from sepcli.models.network import Network
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.inventory import OTHER, SpeakerInventory
from sepcli.separation.diarization.channels import are_channels_isolated
from sepcli.separation.diarization.embeddings import get_model_embedding
from sepcli.separation.diarization.naming import SpeakerMatcher
from sepcli.separation.diarization.pipeline import ConversationPipeline
from sepcli.separation.diarization.pyannote import replace_count_posteriors
from sepcli.separation.diarization.segmentation import SINGLE_SPEAKER, Segmentation, run_segmentation
from sepcli.separation.outcome import Separation
from sepcli.separation.pair import separate_pair
from sepcli.separation.request import Request
from sepcli.separation.routing import Route, select_route
from sepcli.separation.settings import Settings

MIN_CHANNEL_SPEECH_S = 0.3  # a channel with less holds no speaker


@dataclass(frozen=True)
class Separator:
    """Speaker models, networks and settings. One separator serves any number of recordings and threads."""

    inventory: SpeakerInventory
    settings: Settings
    diarizer: Network
    segmentation: Network | None = None
    """If set, it detects speech and overlap in place of `diarizer`."""
    _embeddings: dict[str, Array] = field(default_factory=dict, repr=False)

    def __call__(
        self, samples: Array, rate: int, speakers: str | Sequence[str] | None = None, **options: Any
    ) -> tuple[Array, dict[str, Any]]:
        """The float32 tracks [tracks, samples] of mono `samples` at `rate` Hz, and the report. See `stream`."""
        separation = self.stream(Samples.from_array(samples, rate), speakers, **options)
        return np.concatenate([block.tracks for block in separation.blocks], axis=1), separation.report

    def stream(
        self,
        recording: Recording,
        speakers: str | Sequence[str] | None = None,
        *,
        turns: Sequence[Span] | None = None,
        keep_turns: bool = False,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        jobs: int = 1,
    ) -> Separation:
        """Separate a recording of any length, block by block, on `jobs` threads.

        The other arguments are the command's options of the same names. `turns` are in seconds from the start.
        """
        counts = {"num_speakers": num_speakers, "min_speakers": min_speakers, "max_speakers": max_speakers}
        request = Request.from_arguments(speakers, turns=turns, keep_turns=keep_turns, **counts)
        for name in request.speakers:
            self.inventory.check_name(name)
        channels = recording.split_channels()

        @cache
        def get_segmentation(channel: int | None = None) -> Segmentation:
            audio = recording if channel is None else channels[channel]
            segmentation = run_segmentation(audio, self.diarizer, jobs)
            if self.segmentation:
                return replace_count_posteriors(segmentation, audio, self.segmentation, jobs)
            return segmentation

        def has_speaker_channels() -> bool:
            if not (channels and request.allows_count(len(channels)) and are_channels_isolated(channels)):
                return False
            return all(
                each.count_posteriors[:, SINGLE_SPEAKER].sum() * each.frame_s > MIN_CHANNEL_SPEECH_S
                for each in map(get_segmentation, range(len(channels)))
            )

        route, reason = select_route(
            request, self.inventory, self.settings, has_speaker_channels, get_segmentation
        )
        if route == Route.MIXTURE:
            names = (request.speakers[0], (*request.speakers, OTHER)[1]) if request.speakers else None
            separation = separate_pair(recording, self.inventory, names, self.settings, jobs)
        else:
            matcher = SpeakerMatcher(self.inventory, request.speakers, self._get_embedding)
            pipeline = ConversationPipeline(
                recording, request, self.inventory, self.settings, self.diarizer, matcher, jobs
            )
            if route == Route.CHANNELS:
                separation = pipeline.separate_channels(
                    channels, list(map(get_segmentation, range(len(channels))))
                )
            else:
                separation = pipeline.separate_conversation(get_segmentation())
        separation.report.update(route=str(route), route_reason=reason)
        return separation

    def _get_embedding(self, name: str) -> Array:
        if name not in self._embeddings:
            self._embeddings[name] = get_model_embedding(
                self.inventory.get_speaker(name).model, self.inventory.analysis, self.diarizer
            )
        return self._embeddings[name]
