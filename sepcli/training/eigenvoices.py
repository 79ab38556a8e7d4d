"""Eigenvoices: PCA on speakers' mean supervectors."""

from dataclasses import replace

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.channel import get_channel_basis
from sepcli.models.likelihood import compute_band_weights
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.numeric.arrays import Array

MAX_SPEAKERS = 10_000
_MAX_BLOCK_BYTES = 128 << 20
"""At most this much of supervectors is in memory, twice over, besides the directions that are kept."""
_DIRECTION_BATCH_SIZE = 32  # directions in one matrix product, which bounds its temporary array


def find_eigenvoices(
    speakers: Speakers, analysis: FeatureConfig, *, dimensions: int | None = None, share: float | None = None
) -> Eigenvoices:
    """Keep `dimensions`, or as many as hold `share` of the variance; else 16, or all under Weiss's preset.

    By default each speaker's channel is removed first, since separation estimates it anyway, and distances
    are those of the likelihood. Under a paper's preset the PCA is plain, and the directions orthonormal.
    """
    names, base, is_plain_pca = (
        tuple(speakers.aligned),
        speakers.base,
        not analysis.preset_spec.regularizes_eigenvoices,
    )
    if len(names) < 2:
        raise SepcliError("eigenvoices need two speakers or more; a few dozen make a useful space")
    if len(names) > MAX_SPEAKERS:
        raise SepcliError(
            f"eigenvoices take at most {MAX_SPEAKERS:,} speakers, not {len(names):,}; give fewer"
        )
    scale = np.ones_like(base.flat_means)
    if not is_plain_pca:
        scale = np.sqrt(base.priors[:, None] * compute_band_weights(analysis) / base.flat_variances)
    basis = get_channel_basis(analysis)
    per_band = np.square(scale).sum(axis=0)
    fitting = np.linalg.solve((basis * per_band) @ basis.T, basis).T @ basis
    occupancies = np.empty((len(names), len(base.occupancy)), np.float32)
    variances = np.zeros(base.variances.shape)
    size = max(1, _MAX_BLOCK_BYTES // base.means.nbytes)
    blocks = [range(start, min(start + size, len(names))) for start in range(0, len(names), size)]

    def compute_supervectors(block: range, is_first_pass: bool = False) -> Array:
        rows = np.empty((len(block), scale.size), np.float32)
        for row, index in zip(rows, block, strict=True):
            model = speakers.aligned[names[index]]
            change = model.flat_means - base.flat_means
            row[:] = (
                (change if is_plain_pca else change - (change * scale**2).sum(axis=0) @ fitting) * scale
            ).ravel()
            if is_first_pass:
                occupancies[index] = model.occupancy
                variances[...] += model.variances / len(names)
        return rows

    gram = np.zeros((len(names), len(names)))
    for number, block in enumerate(blocks):
        rows = compute_supervectors(block, is_first_pass=True)
        for other in blocks[: number + 1]:
            gram[np.ix_(block, other)] = rows @ (rows if other is block else compute_supervectors(other)).T
            gram[np.ix_(other, block)] = gram[np.ix_(block, other)].T
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
    rank = min(len(names) - 1, int(np.sum(values > 1e-6 * max(values[0], 1e-6))))
    if not rank:
        raise SepcliError("the speakers' models are all the same; enrol different speakers")
    if share is not None:
        dimensions = int(np.searchsorted(np.cumsum(values[:rank]), share * values[:rank].sum())) + 1
    kept = min(rank, dimensions or analysis.preset_spec.eigenvoice_count or rank)
    vectors = vectors[:, :kept] * np.sign(vectors[np.abs(vectors[:, :kept]).argmax(axis=0), np.arange(kept)])
    lengths = np.sqrt(values[:kept])
    mixing = np.column_stack([np.full(len(names), 1 / len(names)), vectors / lengths]).astype(np.float32)
    components = np.zeros((1 + kept, scale.size), np.float32)
    for block in blocks:
        if len(blocks) > 1:
            rows = compute_supervectors(block)
        for start in range(0, len(components), _DIRECTION_BATCH_SIZE):
            components[start : start + _DIRECTION_BATCH_SIZE] += (
                mixing[block, start : start + _DIRECTION_BATCH_SIZE].T @ rows
            )
    components /= scale.ravel()
    components = components.reshape(-1, *base.means.shape)
    return Eigenvoices(
        replace(base.shift_means(components[0]), variances=variances.astype(np.float32)),
        components[1:],
        (values[:kept] / (len(names) - 1)).astype(np.float32),
        float(values[:rank].sum() / (len(names) - 1)),
        names,
        (vectors * lengths).astype(np.float32),
        occupancies,
    )
