"""Speech and overlap detection by pyannote's segmentation-3.0, in place of the built-in network's."""

from dataclasses import replace

import numpy as np

from sepcli.features.recording import Recording
from sepcli.models.likelihood import softmax
from sepcli.models.network import Network
from sepcli.numeric.arrays import Array
from sepcli.runtime.parallel import ordered_map
from sepcli.separation.diarization.segmentation import Segmentation

SAMPLE_RATE = 16_000
WINDOW_S = 10
WINDOW_HOP_S = 5
FRAME_HOP = 270  # samples
RECEPTIVE_FIELD = 991  # samples
CLASS_STARTS = (0, 1, 4)  # its classes are silence, three single speakers and three pairs


def replace_count_posteriors(
    segmentation: Segmentation, recording: Recording, network: Network, jobs: int
) -> Segmentation:
    import soxr

    def run_window(start_s: int) -> tuple[Array, Array]:
        """The times of the window's frames, and their posteriors [frames, 3]."""
        samples = recording.read(
            start_s * recording.rate, min((start_s + WINDOW_S) * recording.rate, recording.length)
        )
        samples = soxr.resample(samples / (np.abs(samples).max() + 1e-20), recording.rate, SAMPLE_RATE)
        (logits,) = network.run(
            input_values=np.pad(samples, (0, max(0, WINDOW_S * SAMPLE_RATE - len(samples))))[None]
        )
        times = start_s + (RECEPTIVE_FIELD / 2 + FRAME_HOP * np.arange(len(logits))) / SAMPLE_RATE
        return times, np.add.reduceat(softmax(logits), CLASS_STARTS, axis=1)

    sums = np.zeros_like(segmentation.count_posteriors)
    starts_s = range(
        0, max(1, recording.length // recording.rate - WINDOW_S + WINDOW_HOP_S + 1), WINDOW_HOP_S
    )
    for start_s, (times, posteriors) in zip(starts_s, ordered_map(run_window, starts_s, jobs), strict=True):
        first, stop = (segmentation.count_frames(time) for time in (start_s, start_s + WINDOW_S + 1))
        frame_times = np.arange(first, min(stop, len(sums))) * segmentation.frame_s
        weights = np.maximum(1 - np.abs(2 * (frame_times - start_s) / WINDOW_S - 1), 1e-6)
        sums[first:stop] += np.column_stack(
            [weights * np.interp(frame_times, times, column) for column in posteriors.T]
        )
    return replace(segmentation, count_posteriors=sums / sums.sum(axis=1, keepdims=True))
