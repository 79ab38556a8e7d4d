"""Analysis settings: how audio at any rate becomes frames of log power in bands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.presets import PRESET_TABLE, Preset
from sepcli.numeric.arrays import Array

MAX_WINDOW_MS = 256.0
MAX_RATE = 96_000  # Hz


@dataclass(frozen=True)
class Framing:
    """An analysis in samples, at one sample rate."""

    window: int
    hop: int
    fft_size: int

    def count_frames(self, length: int) -> int:
        """Frames in `length` samples. Frame t is centred on sample t * hop."""
        return length // self.hop + 1


@dataclass(frozen=True)
class FeatureConfig:
    """The settings that features and models must share.

    `rate` fixes the highest band and the spacing of bins. Audio at another rate is not resampled: it is
    framed with windows of the same duration, which puts its bins at the same frequencies.
    """

    preset: str = "default"
    rate: int = 16_000
    window_ms: float = 64.0
    hop_ms: float = 16.0
    fft_ms: float = 0.0
    """The window is padded with zeros to this duration, if it is longer than the window."""
    preemphasis: float = 0.0
    low_hz: float = 55.0
    """Bins below this are left out."""
    pool_above_hz: float = 1500.0
    """Bins above this are pooled in bands that widen with frequency."""

    def __post_init__(self) -> None:
        if self.preset not in PRESET_TABLE:
            raise SepcliError(f"preset={self.preset!r} must be one of {', '.join(PRESET_TABLE)}")
        if not 4000 <= self.rate <= MAX_RATE:
            raise SepcliError(f"rate={self.rate} must be from 4000 to {MAX_RATE} Hz")
        if not (4 <= self.window_ms <= MAX_WINDOW_MS and 0 <= self.fft_ms <= MAX_WINDOW_MS):
            raise SepcliError(
                f"window_ms={self.window_ms:g} and fft_ms={self.fft_ms:g} must be from 4 to {MAX_WINDOW_MS:g} ms"
            )
        if not 1 <= self.hop_ms <= self.window_ms / 2:
            raise SepcliError(f"hop_ms={self.hop_ms:g} must be from 1 ms to half the window")
        if not (0 <= self.preemphasis <= 1 and 0 <= self.low_hz < self.rate / 4 and self.pool_above_hz > 0):
            raise SepcliError(
                f"preemphasis={self.preemphasis:g} must be from 0 to 1, low_hz={self.low_hz:g} from 0 to a quarter "
                f"of the rate, and pool_above_hz={self.pool_above_hz:g} positive"
            )

    @property
    def preset_spec(self) -> Preset:
        """What `preset` selects in the later stages."""
        return PRESET_TABLE[self.preset]

    def get_framing(self, rate: int) -> Framing:
        """The window, hop and FFT size for audio at `rate`."""
        window = 2 * round(self.window_ms * rate / 2000)
        return Framing(
            window, round(self.hop_ms * rate / 1000), max(window, 2 * round(self.fft_ms * rate / 2000))
        )

    @property
    def bin_hz(self) -> float:
        """The spacing of bins."""
        return self.rate / self.get_framing(self.rate).fft_size

    @cached_property
    def edges(self) -> Array:
        """[D + 1] Band d pools the bins from `edges[d]` up to `edges[d + 1]`."""
        bins = self.get_framing(self.rate).fft_size // 2 + 1
        edges = [int(np.ceil(self.low_hz / self.bin_hz))]
        while edges[-1] < bins:
            excess = edges[-1] * self.bin_hz / self.pool_above_hz
            edges.append(min(bins, edges[-1] + (1 if excess < 1 else round(1.5 * excess**1.6))))
        return np.array(edges)

    @property
    def bands(self) -> int:
        """D."""
        return len(self.edges) - 1

    @cached_property
    def centres_hz(self) -> Array:
        """[D] The middle of each band."""
        return (self.edges[:-1] + self.edges[1:] - 1) * (self.bin_hz / 2)


PRESETS = {name: FeatureConfig(name, **preset.features) for name, preset in PRESET_TABLE.items()}
