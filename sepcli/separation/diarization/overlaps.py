"""Separation of the segments of a conversation in which two speakers are active."""

import threading
from collections.abc import Sequence
from functools import cached_property

from sepcli.models.source import SourceModel
from sepcli.separation.adaptation.fitting import DecodingPass
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.adaptation.sources import AdaptedSource
from sepcli.separation.diarization.context import ConversationContext
from sepcli.separation.diarization.self_enrolment import enrol_speakers
from sepcli.separation.masking.reconstruction import reconstruct_tracks
from sepcli.separation.outcome import Block
from sepcli.separation.streaming import AudioSegment


class OverlapSeparator:
    """Trains the speakers' models at the first overlap. Threads may share it."""

    context_frames = 16
    """On each side of an overlap."""

    def __init__(
        self, context: ConversationContext, inventory: SpeakerInventory, names: Sequence[str]
    ) -> None:
        self._context, self._inventory, self._names, self._lock = context, inventory, names, threading.Lock()

    @cached_property
    def _sources(self) -> dict[str, AdaptedSource]:
        return enrol_speakers(self._context, self._inventory, self._names)

    def get_models(self) -> dict[str, SourceModel]:
        return {
            name: source.speaker.model.shift_means(source.offset) for name, source in self._sources.items()
        }

    def separate_segment(self, segment: AudioSegment, speakers: tuple[int, int]) -> Block:
        """The tracks of the `speakers`, which are indices into the names."""
        with self._lock:
            first, second = (self._sources[self._names[index]] for index in speakers)
        observation, settings = (
            self._context.observation.replace_frames(segment.log_power),
            self._context.settings,
        )
        return reconstruct_tracks(segment, DecodingPass.run(observation, (first, second), settings), settings)
