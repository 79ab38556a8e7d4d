"""A conversation from its segmentation to named tracks, turns and a report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.models.labels import Span
from sepcli.models.network import Network
from sepcli.models.source import SourceModel, SpeakerEmbedding
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.diarization import diarizer, resegmentation
from sepcli.separation.diarization.channels import copy_channels
from sepcli.separation.diarization.context import ConversationContext
from sepcli.separation.diarization.diarizer import Diarization
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.naming import SpeakerMatcher
from sepcli.separation.diarization.overlaps import OverlapSeparator
from sepcli.separation.diarization.rendering import render_tracks
from sepcli.separation.diarization.segmentation import NO_SPEECH, Segmentation
from sepcli.separation.diarization.timeline import convert_to_activity, convert_to_turns
from sepcli.separation.outcome import Block, LazyModels, Separation
from sepcli.separation.request import Request
from sepcli.separation.settings import Settings

MIN_COUNT_CONFIDENCE = 0.6  # below which the report warns
MIN_CROWDED_S = 0.5  # of three or more simultaneous speakers, from which the report warns
MIN_SINGLE_SPEAKER_S = 1.0  # below which the report warns that a speaker's overlaps may stay mixed


@dataclass(frozen=True, eq=False)
class ConversationPipeline:
    recording: Recording
    request: Request
    inventory: SpeakerInventory
    settings: Settings
    network: Network
    matcher: SpeakerMatcher
    jobs: int
    parameters: Hyperparameters = field(default_factory=Hyperparameters)

    def separate_conversation(self, segmentation: Segmentation) -> Separation:
        labels, anchored = self._convert_user_turns(segmentation)
        if self.request.keep_turns:
            diarization = diarizer.keep_turns(segmentation, self.parameters, anchored)
        else:
            min_count, max_count = (max(count, len(labels)) for count in self.request.count_range)
            count_enrolled = self.matcher.count_enrolled if self.matcher.candidates else None
            diarization = diarizer.diarize_speech(
                segmentation, self.parameters, min_count, max_count, anchored, count_enrolled
            )
        single_speaker = diarization.find_single_speaker_frames()
        embeddings = segmentation.compute_embeddings(
            np.where(single_speaker.any(axis=0), single_speaker, diarization.activity)
        )
        names = self.matcher.name_speakers(embeddings, labels)
        tracks = self.matcher.order_tracks(names, max(2, self.request.count_range[0]))
        context = self._create_context(diarization, segmentation.frame_s)
        overlaps = OverlapSeparator(context, self.inventory, names)
        blocks = render_tracks(context, list(map(tracks.index, names)), len(tracks), overlaps)
        separation = self._describe(context, blocks, names, tracks, labels, anchored)
        return replace(separation, models=self._collect_models(overlaps.get_models, names, embeddings))

    def separate_channels(
        self, channels: Sequence[Recording], segmentations: Sequence[Segmentation]
    ) -> Separation:
        speech = np.column_stack(
            [resegmentation.detect_speech(each, self.parameters) for each in segmentations]
        )
        activity = resegmentation.join_turns(
            speech, segmentations[0].count_frames(self.parameters.max_pause_s)
        )
        posteriors = np.column_stack([1 - each.count_posteriors[:, NO_SPEECH] for each in segmentations])
        diarization = Diarization(activity, activity, posteriors, 1.0)
        embeddings = np.vstack(
            [
                each.compute_embeddings(mask[:, None])
                for each, mask in zip(segmentations, speech.T, strict=True)
            ]
        )
        names = self.matcher.name_speakers(embeddings, [])
        tracks = self.matcher.order_tracks(names, len(channels))
        context = self._create_context(diarization, segmentations[0].frame_s)
        blocks = copy_channels(channels, list(map(tracks.index, names)), len(tracks))
        separation = self._describe(context, blocks, names, tracks, [], activity[:, :0])
        separation.report.pop("warnings", None)  # they concern overlaps, which the channels keep apart
        models = self._collect_models(
            OverlapSeparator(context, self.inventory, names).get_models, names, embeddings
        )
        return replace(separation, models=models)

    @cached_property
    def _duration_s(self) -> float:
        return self.recording.length / self.recording.rate

    @cached_property
    def _user_turns(self) -> list[Span]:
        """The parts of the user's turns that lie within the recording."""
        turns = (
            replace(t, start=max(t.start, 0.0), end=min(t.end, self._duration_s))
            for t in self.request.turns or ()
        )
        return [turn for turn in turns if turn.start < turn.end]

    def _create_context(self, diarization: Diarization, frame_s: float) -> ConversationContext:
        return ConversationContext(
            self.recording, self.inventory.analysis, self.settings, diarization, frame_s, self.jobs
        )

    def _convert_user_turns(self, segmentation: Segmentation) -> tuple[list[str], Array]:
        labels, anchored = convert_to_activity(self._user_turns, len(segmentation), segmentation.frame_s)
        if self.request.turns is not None and not labels:
            raise SepcliError(
                f"has none of its turns within the {self._duration_s:.1f} s to be separated; "
                "check their times, which are in seconds, or leave out --turns"
            )
        if len(labels) > (max_count := self.request.max_speakers or len(labels)):
            raise SepcliError(f"has turns of {len(labels)} speakers, but at most {max_count} are allowed")
        return labels, anchored

    def _describe(
        self,
        context: ConversationContext,
        blocks: Iterator[Block],
        names: list[str],
        tracks: list[str],
        labels: Sequence[str],
        anchored: Array,
    ) -> Separation:
        """The user's turns, whose `labels` have the activity `anchored` [T, N], keep their exact times."""
        diarization, frame_s = context.diarization, context.frame_s
        added = diarization.activity & ~np.pad(anchored, ((0, 0), (0, len(names) - len(labels))))
        turns = [
            replace(turn, label=names[labels.index(turn.label)])
            for turn in self._user_turns
            if turn.label in labels
        ]
        turns += convert_to_turns(added, names, frame_s, self._duration_s)
        turns.sort(key=lambda turn: (round(turn.start, 3), round(turn.end, 3)))  # as an RTTM is read
        durations_s = dict(
            zip(names, diarization.find_single_speaker_frames().sum(axis=0) * frame_s, strict=True)
        )
        report: dict[str, Any] = {
            "speakers": tracks,
            "gains_db": [None] * len(tracks),
            "alone_s": [round(float(durations_s.get(name, 0)), 1) for name in tracks],
            "speaker_count": len({turn.label for turn in turns}),
            "speaker_count_confidence": round(diarization.count_confidence, 3),
            "turn_confidences": [
                _measure_confidence(diarization.posteriors[:, names.index(turn.label)], turn, frame_s)
                for turn in turns
            ],
        }
        if warnings := list(_generate_warnings(diarization, durations_s, frame_s)):
            report["warnings"] = warnings
        return Separation(blocks, report, turns, is_diarized=True)

    def _collect_models(
        self, train_models: Callable[[], Mapping[str, SourceModel]], names: Sequence[str], embeddings: Array
    ) -> Mapping[str, SourceModel]:
        vectors = dict(zip(names, embeddings, strict=True))
        return LazyModels(
            lambda: {
                name: replace(model, embedding=SpeakerEmbedding(vectors[name], self.network.digest))
                for name, model in train_models().items()
            }
        )


def _measure_confidence(posteriors: Array, turn: Span, frame_s: float) -> float:
    start = min(round(turn.start / frame_s), len(posteriors) - 1)
    return round(float(posteriors[start : max(start + 1, round(turn.end / frame_s))].mean()), 3)


def _generate_warnings(
    diarization: Diarization, durations_s: Mapping[str, float], frame_s: float
) -> Iterator[str]:
    if diarization.count_confidence < MIN_COUNT_CONFIDENCE and diarization.activity.any():
        yield f"the speaker count, {diarization.speaker_count}, is uncertain; give --num-speakers if you know it"
    if (crowded_s := (diarization.activity.sum(axis=1) > 2).sum() * frame_s) >= MIN_CROWDED_S:
        yield f"three or more people speak at once for {crowded_s:.1f} s, where only the clearest two are separated"
    for name, duration_s in durations_s.items():
        if duration_s < MIN_SINGLE_SPEAKER_S and len(durations_s) > 1:
            yield f"{name} speaks alone for only {duration_s:.1f} s, so their overlaps may stay mixed"
