"""The diarization network's pass over a recording, in overlapping windows. Shape letter: T output frames."""

from dataclasses import dataclass

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import Recording
from sepcli.models.likelihood import softmax
from sepcli.models.network import SOURCE_DIMENSION, SPEAKER_DIMENSION, Network, select_network_bins
from sepcli.numeric.arrays import Array
from sepcli.runtime.parallel import ordered_map
from sepcli.separation.streaming import AudioSegment

SUBSAMPLING = 2  # STFT frames for each output frame
WINDOW_FRAMES = 256  # 8.2 s, as in training
WINDOW_HOP_FRAMES = 128
CELL_FRAMES = 4  # speaker vectors are stored, and speech is clustered, in cells of 128 ms
NO_SPEECH, SINGLE_SPEAKER, OVERLAP = range(3)
TRAINING_SHARES = np.array([0.8, 0.2])  # of SINGLE_SPEAKER and OVERLAP in the training data's speech
PRIOR_FRAMES = 30  # the weight of those shares
PRIOR_ITERATIONS = 8
_ANALYSIS = FeatureConfig()


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Frame t is centred at `t * frame_s` seconds. T is a multiple of CELL_FRAMES."""

    frame_s: float
    count_posteriors: Array
    """[T, 3] Of NO_SPEECH, SINGLE_SPEAKER and OVERLAP."""
    source_vectors: Array
    """[T, SOURCE_DIMENSION] float16. They describe a voice with its channel, so they compare within a recording."""
    speaker_vectors: Array
    """[T / CELL_FRAMES, SPEAKER_DIMENSION] float16. Their mean is an embedding, which compares between recordings."""

    def __len__(self) -> int:
        return len(self.count_posteriors)

    def count_frames(self, seconds: float) -> int:
        return round(seconds / self.frame_s)

    def compute_embeddings(self, activity: Array) -> Array:
        """[N, SPEAKER_DIMENSION] The unit-length embedding of each speaker's frames in `activity` [T, N]."""
        weights = activity * (self.count_posteriors[:, SINGLE_SPEAKER, None] + np.float32(0.01))
        return normalize_rows(pool_cells(weights).T @ self.speaker_vectors.astype(np.float32))


def normalize_rows(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))


def pool_cells(values: Array) -> Array:
    """[T / CELL_FRAMES, ...] The float32 mean of `values` [T, ...] in each cell."""
    return values.reshape(len(values) // CELL_FRAMES, CELL_FRAMES, *values.shape[1:]).mean(1, np.float32)


def run_segmentation(recording: Recording, network: Network, jobs: int = 1) -> Segmentation:
    hop = SUBSAMPLING * _ANALYSIS.get_framing(recording.rate).hop
    frame_count = (recording.length // (hop * CELL_FRAMES) + 1) * CELL_FRAMES
    size = frame_count if frame_count <= WINDOW_FRAMES + WINDOW_HOP_FRAMES else WINDOW_FRAMES
    starts = [*range(0, frame_count - size, WINDOW_HOP_FRAMES), frame_count - size]

    def run_window(start: int) -> list[Array]:
        spectrum = AudioSegment.read(recording, _ANALYSIS, start * hop, (start + size) * hop - 1).spectrum
        power = np.square(np.abs(select_network_bins(spectrum)))
        power = np.pad(power, ((0, SUBSAMPLING * size), (0, 0)), "symmetric")[: SUBSAMPLING * size]
        count_logits, source_vectors, speaker_vectors = network.run(power=power)
        return [softmax(count_logits), source_vectors, pool_cells(speaker_vectors)]

    outputs: tuple[Array, Array, Array] = (
        np.zeros((frame_count, 3), np.float32),
        np.zeros((frame_count, SOURCE_DIMENSION), np.float16),
        np.zeros((frame_count // CELL_FRAMES, SPEAKER_DIMENSION), np.float16),
    )
    taper, totals = (
        np.hanning(size + 2)[1:-1, None].astype(np.float32),
        np.zeros((frame_count, 1), np.float32),
    )
    for start, window_outputs in zip(starts, ordered_map(run_window, starts, jobs), strict=True):
        totals[start : start + size] += taper
        shares = taper / totals[start : start + size]  # a running weighted mean
        for output, values, step in zip(outputs, window_outputs, (1, 1, CELL_FRAMES), strict=True):
            rows = output[start // step : (start + size) // step]
            rows += shares[::step] * (values - rows)
    return Segmentation(hop / recording.rate, adapt_overlap_prior(outputs[0]), *outputs[1:])


def adapt_overlap_prior(posteriors: Array) -> Array:
    """`posteriors` [T, 3] under the recording's own share of overlap in speech, if EM finds that higher.

    The network assumes the share in its training data, so it misses overlap where there is much more.
    """
    speech, adapted = posteriors[:, SINGLE_SPEAKER:], posteriors.copy()
    totals = speech.sum(axis=1, keepdims=True)
    for _ in range(PRIOR_ITERATIONS):
        counts = adapted[:, SINGLE_SPEAKER:].sum(axis=0) + PRIOR_FRAMES * TRAINING_SHARES
        weighted = speech * [1, max(1, counts[1] / counts[0] * TRAINING_SHARES[0] / TRAINING_SHARES[1])]
        adapted[:, SINGLE_SPEAKER:] = totals * weighted / (weighted.sum(axis=1, keepdims=True) + 1e-30)
    return adapted
