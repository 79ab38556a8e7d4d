"""What training knows about an utterance before it reads the frames."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sepcli.models.labels import Transcript
from sepcli.numeric.arrays import Array


@dataclass(frozen=True, eq=False)
class Utterance:
    """Frames are read on demand, so memory does not grow with the corpus."""

    id: str
    speaker: str
    frames: int
    mean_power: Array
    """[D] The mean over frames of exp(log power)."""
    read: Callable[[int, int], Array]
    """`read(start, stop)` gives those frames' float32 log power [T, D]. Threads may call it at once."""
    transcript: Transcript | None = None

    @classmethod
    def from_log_power(
        cls, id: str, speaker: str, log_power: Array, transcript: Transcript | None = None
    ) -> Utterance:
        """An utterance whose features [T, D] are in memory."""
        mean_power = np.exp(log_power).mean(axis=0)
        return cls(
            id, speaker, len(log_power), mean_power, lambda start, stop: log_power[start:stop], transcript
        )
