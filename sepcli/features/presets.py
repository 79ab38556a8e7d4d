"""What the default and each paper's preset select in every stage. Files store only the preset's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any


class Normalization(Enum):
    """What training removes from each utterance."""

    NONE = auto()
    UTTERANCE_LEVEL = auto()
    SPEAKER_CHANNEL = auto()


@dataclass(frozen=True)
class Preset:
    """The field defaults are the plain methods that both papers share."""

    features: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of `FeatureConfig`'s fields."""
    weights_bands: bool = False
    """Whether each band's likelihood has an exponent that falls with frequency."""
    detects_low_cutoff: bool = False

    topology: str = "learned"
    normalization: Normalization = Normalization.NONE
    training_exponent: float = 1.0
    """Multiplies the band exponents for clean speech."""
    seed_power_exponent: float = 0.0
    """A frame seeds a Gaussian with probability proportional to its power raised to this."""
    speaker_update: str | None = None
    """The default of `train-sd --update`. None selects it from the topology."""
    speaker_step_count: int = 8
    """EM steps for a speaker model that is trained from scratch without augmentation."""
    augments_enrolment: bool = False
    stores_embeddings: bool = False
    regularizes_eigenvoices: bool = False
    """Whether PCA and projection remove the channel, weight the bands and put a prior on the weights."""
    eigenvoice_count: int | None = 16
    """None keeps all."""

    settings: Mapping[str, Any] | None = None
    """Fields of `Settings`. None selects them from the effort."""
    algonquin_settings: Mapping[str, Any] = field(default_factory=dict)
    """Further fields for the `algonquin` command."""
    diarizes: bool = False
    """Whether a recording may be diarized without an option that requires it."""
    uses_quantized_start: bool = False
    """Weiss and Ellis's section 4.1, for two unknown speakers."""
    adapts_to_hard_estimates: bool = False
    """Weiss and Ellis's section 4.4, in place of EM on the mixture's posteriors."""
    unknown_speaker_rounds: int = 7
    unknown_speaker_scale: float = 1.0
    """Unknown speakers' Gaussians are broad, so their likelihoods may need more weight against the transitions."""


_NO_POOLING_HZ = 96_000  # above every band
_POSTERIOR_ESTIMATE = {"estimate": "posterior", "candidates": 64, "pairs": 128}

PRESET_TABLE = {
    "default": Preset(
        weights_bands=True,
        detects_low_cutoff=True,
        normalization=Normalization.SPEAKER_CHANNEL,
        training_exponent=1.5,
        seed_power_exponent=0.25,
        augments_enrolment=True,
        stores_embeddings=True,
        regularizes_eigenvoices=True,
        diarizes=True,
        unknown_speaker_scale=1.5,
    ),
    "weiss": Preset(
        features={
            "window_ms": 40.0,
            "hop_ms": 10.0,
            "preemphasis": 0.97,
            "low_hz": 0.0,
            "pool_above_hz": _NO_POOLING_HZ,
        },
        topology="phones",
        speaker_update="means",
        eigenvoice_count=None,
        settings={"interaction": "max", "search": "viterbi", "estimate": "hard", "adapt_channel": False},
        algonquin_settings=_POSTERIOR_ESTIMATE,
        uses_quantized_start=True,
        adapts_to_hard_estimates=True,
        unknown_speaker_rounds=5,
    ),
    "algonquin": Preset(
        features={
            "rate": 8000,
            "window_ms": 25.0,
            "hop_ms": 10.0,
            "fft_ms": 32.0,
            "low_hz": 1.0,
            "pool_above_hz": _NO_POOLING_HZ,
        },
        topology="mixture",
        normalization=Normalization.UTTERANCE_LEVEL,
        speaker_step_count=24,  # the paper trains to convergence
        settings={"search": "frames", "psi": 0.1, "equal_gains": True, "adapt_channel": False},
        algonquin_settings=_POSTERIOR_ESTIMATE,
    ),
}
