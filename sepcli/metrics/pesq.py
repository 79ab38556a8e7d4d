"""PESQ (ITU-T P.862), through the optional `pesq` package."""

from itertools import pairwise
from statistics import fmean
from types import ModuleType

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.metrics.segments import read_block, resample_recording

MAX_SEGMENT_S = 19
"""The C code overflows its arrays past 50 utterances, each of which takes at least 0.388 s with its pause."""
MIN_SCORE = 1.0
"""The bottom of the MOS scale, and the score of a silent track."""
WIDEBAND_RATE = 16_000
NARROWBAND_RATE = 8000


def import_pesq() -> ModuleType:
    """The `pesq` package, or an error that names the extra."""
    try:
        import pesq
    except ImportError:
        raise SepcliError("the measure pesq needs the pesq package; pip install 'sepcli[pesq]'") from None
    return pesq


def compute_pesq(reference: Recording, estimate: Recording) -> float | None:
    """The mean MOS-LQO of equal segments of at most `MAX_SEGMENT_S`, or None if none has reference speech.

    The wideband model (P.862.2) is used from 16 kHz, and the narrowband model below that.
    """
    pesq = import_pesq()
    rate, mode = (WIDEBAND_RATE, "wb") if reference.rate >= WIDEBAND_RATE else (NARROWBAND_RATE, "nb")
    signals = [resample_recording(signal, rate) for signal in (reference, estimate)]
    segment_count = -(-signals[0].length // (MAX_SEGMENT_S * rate))
    scores = []
    for start, stop in pairwise(np.linspace(0, signals[0].length, segment_count + 1, dtype=int).tolist()):
        clean, degraded = read_block(signals, start, stop)
        if not clean.any():
            continue
        score = pesq.pesq(rate, clean, degraded, mode, on_error=pesq.PesqError.RETURN_VALUES)
        if np.isnan(score):  # level alignment divides by the power of a silent estimate
            scores.append(MIN_SCORE)
        elif score > 0:
            scores.append(score)
        elif score not in (pesq.PesqError.NO_UTTERANCES_DETECTED, pesq.PesqError.BUFFER_TOO_SHORT):
            raise SepcliError(f"the pesq package failed with error code {score}")
    return fmean(scores) if scores else None
