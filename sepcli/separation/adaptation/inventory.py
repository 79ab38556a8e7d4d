"""Selects the two speaker models for a recording, from a model file and the user's names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.graph import format_names
from sepcli.models.reduction import cluster_kmeans
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.estimation import project_source
from sepcli.separation.adaptation.identification import Identification, identify_speakers
from sepcli.separation.adaptation.noise import initialize_noise_model
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings

OTHER = "other"  # an unknown speaker, unless the set has a speaker of this name
NOISE = "noise"  # likewise, a noise estimated from the recording
PROTOTYPE_COUNT = 6  # starting points for an unknown speaker
_QUANTIZED_WEIGHT_COUNT = 3  # leading eigenvoice weights that the quantized start searches
_QUANTIZATION_LEVEL_COUNT = 3  # values tried for each of them
_CACHE_SIZE = 64  # enrolled models kept in memory


class _EnrolledSpeakers(Sequence[SpeakerModel]):
    """A speaker set behind an LRU cache."""

    def __init__(self, speakers: Speakers, analysis: FeatureConfig) -> None:
        self._names = list(speakers.models)
        self.named = lru_cache(_CACHE_SIZE)(lambda name: SpeakerModel(name, speakers.models[name], analysis))

    def __getitem__(self, index: int) -> SpeakerModel:  # type: ignore[override]
        return self.named(self._names[index])

    def __len__(self) -> int:
        return len(self._names)


class SpeakerInventory:
    """The speakers that recordings may contain. One inventory serves any number of recordings and threads."""

    def __init__(
        self,
        voices: SourceModel | Speakers | Eigenvoices,
        analysis: FeatureConfig,
        load_space: Callable[[], Eigenvoices] | None = None,
    ) -> None:
        """`load_space` returns the space of unknown speakers for a speaker set; the default is its base model."""
        self._arguments = voices, analysis, load_space
        self.analysis = analysis
        self.speakers = voices if isinstance(voices, Speakers) else None
        self._space = (lambda: voices) if isinstance(voices, Eigenvoices) else load_space
        self.base = (
            voices
            if isinstance(voices, SourceModel)
            else voices.base
            if isinstance(voices, Speakers)
            else voices.mean
        )
        self._enrolled = _EnrolledSpeakers(self.speakers, analysis) if self.speakers else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the caches, which each process rebuilds."""
        return SpeakerInventory, self._arguments

    @cached_property
    def space(self) -> Eigenvoices | None:
        """The space of unknown speakers."""
        return self._space() if self._space else None

    def get_band_mask(self, names: Sequence[str] | None) -> Array:
        """[D] Whether all the voices named, or all that may be chosen, have each band."""
        if names is None and self._enrolled:
            return self._common_bands
        voices = [
            self.get_speaker(name) for name in names or [OTHER] if name != NOISE or self.is_enrolled(name)
        ]
        return np.all([np.ones(self.analysis.bands), *(speaker.bands for speaker in voices)], axis=0)

    @cached_property
    def _common_bands(self) -> Array:
        return np.all([speaker.bands for speaker in self._enrolled or ()], axis=0)

    def get_speaker(self, name: str) -> SpeakerModel:
        """An enrolled speaker's model, or the first prototype."""
        self.check_name(name)
        return (
            self._enrolled.named(name)
            if self._enrolled and self.is_enrolled(name)
            else self.prototype_speakers[0]
        )

    def check_name(self, name: str) -> None:
        """Raise `SepcliError` unless `name` is enrolled, `OTHER` or `NOISE`."""
        if name in (OTHER, NOISE) or self.is_enrolled(name):
            return
        if self.speakers is None:
            raise SepcliError(
                f"the model has no speaker {name!r}, nor any other; enrol speakers with sepcli train-sd"
            )
        raise SepcliError(f"the model has no speaker {name!r}; it has {format_names(self.speakers.models)}")

    def is_enrolled(self, name: str) -> bool:
        return self.speakers is not None and name in self.speakers.models

    def select_sources(
        self, observation: MixtureObservation, names: tuple[str, str] | None, settings: Settings
    ) -> Identification:
        """The two speakers at their gains: those named, the set's likeliest, or the best prototypes."""
        if names is None and self._enrolled:
            return identify_speakers(observation, (self._enrolled, self._enrolled), settings)
        names = names or (OTHER, OTHER)
        is_unknown = [name == OTHER and not self.is_enrolled(name) for name in names]
        if all(is_unknown) and self.space and self.analysis.preset_spec.uses_quantized_start:
            identification = self._search_quantized_weights(observation, self.space, settings)
        else:
            identification = identify_speakers(
                observation,
                (self._list_candidates(observation, names[0]), self._list_candidates(observation, names[1])),
                settings,
            )
        if all(is_unknown):
            return identification._replace(
                sources=(
                    identification.sources[0].rename("voice1"),
                    identification.sources[1].rename("voice2"),
                )
            )
        return identification

    def _list_candidates(self, observation: MixtureObservation, name: str) -> Sequence[SpeakerModel]:
        if name not in (OTHER, NOISE) or self.is_enrolled(name):
            return [self.get_speaker(name)]
        if name == OTHER:
            return self.prototype_speakers
        return [
            SpeakerModel(
                NOISE,
                initialize_noise_model(observation, self.analysis),
                self.analysis,
                is_adaptive_noise=True,
            )
        ]

    @cached_property
    def prototype_speakers(self) -> list[SpeakerModel]:
        """Centroids of the training speakers, clustered by state occupancy."""
        space = self.space
        if space is None:
            return [SpeakerModel(OTHER, self.base, self.analysis)]
        members = cluster_kmeans(np.sqrt(space.occupancies), np.ones(len(space.names)), PROTOTYPE_COUNT)
        averaging = (members / members.sum(axis=0)).T
        return [
            SpeakerModel.from_eigenvoices(OTHER, self.analysis, space, weights, occupancy)
            for weights, occupancy in zip(
                averaging @ space.weights, averaging @ space.occupancies, strict=True
            )
        ]

    def _search_quantized_weights(
        self, observation: MixtureObservation, space: Eigenvoices, settings: Settings
    ) -> Identification:
        """Weiss and Ellis's section 4.1: fit one voice to the mixture, then identify a level of each of the
        first three weights for each source.
        """
        mean = SpeakerModel(OTHER, space.mean, self.analysis, space, np.zeros(len(space.variances)))
        start = AdaptedSource.from_gain(mean, observation.compute_relative_level(mean.power))
        shared = project_source(
            start, observation.log_power, observation.weights, replace(settings, gains_db=None)
        ).speaker.weights
        assert shared is not None

        def build_speaker(weights: Array) -> SpeakerModel:
            return replace(mean, model=space.build_model(weights), weights=weights)

        weights = np.tile(shared, (2, 1))
        for j, column in enumerate(space.weights.T[:_QUANTIZED_WEIGHT_COUNT]):
            members = cluster_kmeans(column[:, None], np.ones(len(column)), _QUANTIZATION_LEVEL_COUNT)
            levels = column @ members / members.sum(axis=0)
            first, second = (
                [build_speaker(np.where(np.arange(len(row)) == j, level, row)) for level in levels]
                for row in weights
            )
            identification = identify_speakers(observation, (first, second if j else first), settings)
            weights = np.array([source.speaker.weights for source in identification.sources])
        return identification
