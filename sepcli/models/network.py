"""A trained network, as an ONNX graph that onnxruntime runs."""

import hashlib
import threading
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.numeric.arrays import Array

BIN_COUNT = 512
"""The networks see these STFT bins of the default analysis, which span 0 to 8 kHz."""
SOURCE_DIMENSION = 64
SPEAKER_DIMENSION = 128
ACTIVITY_BIAS = 6.0
"""A source vector's product with a speaker's centroid, less this, is the logit of that speaker's activity."""
_SESSION_LOCK = threading.Lock()


class NetworkRole(StrEnum):
    DIARIZER = "diarizer"
    SEGMENTATION = "segmentation"
    """pyannote's segmentation-3.0, which may replace the diarizer's speech and overlap detection."""


@dataclass(frozen=True)
class Network:
    """One instance serves any number of threads. Its `repr` identifies its content."""

    role: NetworkRole
    graph: bytes = field(repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", hashlib.sha256(self.graph).hexdigest()[:16])

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.role, self.graph)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # callers run their own threads
        options.enable_mem_pattern = False  # it would plan and keep a buffer for every input length
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.graph, options, providers=["CPUExecutionProvider"])

    def run(self, **inputs: Array) -> list[Array]:
        """The outputs for one example. Neither inputs nor outputs have a batch axis."""
        batch = {name: np.ascontiguousarray(values, np.float32)[None] for name, values in inputs.items()}
        try:
            with _SESSION_LOCK:
                session = self._session
            return [output[0] for output in session.run(None, batch)]
        except Exception as error:  # onnxruntime's exceptions have no common base class
            raise SepcliError(f"the {self.role} network cannot be run; check its file ({error})") from error


def select_network_bins(spectrum: Array) -> Array:
    """[T, BIN_COUNT] The complex `spectrum` [T, F], cropped or padded with zeros."""
    bins = np.zeros((len(spectrum), BIN_COUNT), np.complex64)
    bins[:, : spectrum.shape[1]] = spectrum[:, :BIN_COUNT]
    return bins
