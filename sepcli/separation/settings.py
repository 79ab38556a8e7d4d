"""The choices that make up a separation. `separate` and `algonquin` are two sets of them."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.grammar import Grammar
from sepcli.separation.masking.refiner import Refiner

GRAMMAR_BEAM = 600  # tokens; a grammar has more competing paths
FAST_CANDIDATE_COUNT = 16
"""Enough for a search that is only one of several."""
_CHOICES = {
    "interaction": ("log-add", "max", "algonquin"),
    "search": ("forward-backward", "viterbi", "frames"),
    "estimate": ("soft", "hard", "posterior"),
    "parity": (None, 0, 1),
}
_RANGES: dict[str, tuple[Any, float, float, tuple[int, ...] | None]] = {  # type, bounds, and shape if fixed
    "views": (Integral, 1, 3, ()),
    "candidates": (Integral, 0, 1e6, ()),
    "beam": (Integral, 1, 1e7, ()),
    "scale": (Real, 1e-3, 1e3, ()),
    "pairs": (Integral, 0, 1e9, ()),
    "psi": (Real, 1e-6, 1e3, None),
    "iterations": (Integral, 1, 1000, ()),
    "damping": (Real, 0, 1, ()),
    "gains_db": (Real, -200, 200, (2,)),
    "rounds": (Integral, 0, 1000, ()),
}


@dataclass(frozen=True)
class Settings:
    """The defaults are those of `separate` with no preset."""

    interaction: str = "log-add"
    """Or "max", or "algonquin"."""
    search: str = "forward-backward"
    """Or "viterbi", or "frames", which ignores the dynamics."""
    estimate: str = "soft"
    """Or "hard" (Weiss and Ellis's eq. 3), or "posterior" (Algonquin's eq. 8)."""
    refiner: Refiner | None = None
    """Corrects a soft estimate."""
    views: int = 1
    """Searches, at different pitches, that a soft estimate averages; at most 3. With more than one, the refiner
    also runs on both source orders.
    """
    candidates: int = 32
    """Gaussians of each source that a frame keeps; 0 for all."""
    parity: int | None = None
    """If given, candidates are found from the even (0) or the odd (1) bands alone."""
    beam: int = 200
    """Pairs that Viterbi keeps."""
    scale: float = 1.0
    """Multiplies the log-likelihoods against the transitions."""
    grammar: Grammar | None = None
    pairs: int = 32
    """Pairs of a frame that Algonquin rescores; 0 for all."""
    psi: float | tuple[float, ...] = 0.3
    """Algonquin's error variance, for all bands or for each."""
    iterations: int = 4
    damping: float = 0.3
    """The share of each linearisation point after the first that the next one keeps."""
    gains_db: tuple[float, float] | None = None
    equal_gains: bool = False
    adapt_channel: bool = True
    """Whether the models are fitted to the recording's conditions. The properties below name each effect."""
    rounds: int | None = None
    """Of search, estimate and update before the last search. By default, as many as the voices need."""
    keep_rounds: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise SepcliError(
                    f"{name}={getattr(self, name)!r} must be one of {', '.join(map(repr, choices))}"
                )
        for name, (number_type, low, high, shape) in _RANGES.items():
            if (value := getattr(self, name)) is None and getattr(Settings, name) is None:
                continue
            values = np.array(value, object)
            is_valid = all(isinstance(x, number_type) and low <= x <= high for x in values.flat)
            if not (is_valid and shape in (None, values.shape)):
                noun = "an integer" if number_type is Integral else "two numbers" if shape else "a number"
                raise SepcliError(f"{name}={value!r} must be {noun} from {low:g} to {high:g}")
        for name, expected_type in (("grammar", Grammar), ("refiner", Refiner)):
            if not (getattr(self, name) is None or isinstance(getattr(self, name), expected_type)):
                raise SepcliError(
                    f"{name}={getattr(self, name)!r} must be a {expected_type.__name__} or None"
                )

    @classmethod
    def from_preset(
        cls, analysis: FeatureConfig, *, algonquin: bool = False, effort: str = "high", **overrides: Any
    ) -> Settings:
        """The preset's settings, with those fields of `overrides` that are not None."""
        if effort not in ("low", "medium", "high"):
            raise SepcliError(f"effort={effort!r} must be low, medium or high")
        if unknown_names := overrides.keys() - {field.name for field in fields(cls)}:
            raise SepcliError(f"{min(unknown_names)}={overrides[min(unknown_names)]!r} is not a setting")
        is_viterbi = overrides.get("grammar") or overrides.get("search") == "viterbi"
        views = 3 if effort == "high" else 1
        settings = cls() if is_viterbi else cls(views=views, candidates=FAST_CANDIDATE_COUNT, parity=0)
        if (preset_settings := analysis.preset_spec.settings) is not None:
            settings = cls(**preset_settings)
        if algonquin:
            settings = replace(settings, interaction="algonquin", **analysis.preset_spec.algonquin_settings)
        if overrides.get("grammar"):
            settings = replace(settings, search="viterbi", beam=GRAMMAR_BEAM)
        return replace(settings, **{name: value for name, value in overrides.items() if value is not None})

    @property
    def fits_channel(self) -> bool:
        """Whether each source's channel, and a channel that both share, are estimated."""
        return self.adapt_channel and not self.gains_db

    @property
    def tracks_gain_drift(self) -> bool:
        """Whether the gains are estimated again for each block of a long recording."""
        return self.adapt_channel

    @property
    def models_noise_floor(self) -> bool:
        """Whether stationary background noise is a lower bound on the Gaussians' means."""
        return self.adapt_channel

    @property
    def postprocesses_tracks(self) -> bool:
        """Whether an inactive track is zeroed, and correlated tracks are blended with the mixture."""
        return self.adapt_channel

    @property
    def enrols_from_recording(self) -> bool:
        """Whether speaker models may be trained on a conversation's single-speaker segments."""
        return self.adapt_channel

    @property
    def has_posteriors(self) -> bool:
        """Whether a result holds the mean and variance of each source's log power."""
        return self.interaction == "algonquin" or self.estimate == "posterior"

    def to_adaptation_settings(self) -> Settings:
        """The settings of the passes before the last, which need neither Algonquin nor every pair."""
        if self.interaction != "algonquin" and self.candidates:
            return self
        interaction = "max" if self.interaction == "max" else "log-add"
        return replace(self, interaction=interaction, candidates=FAST_CANDIDATE_COUNT)
