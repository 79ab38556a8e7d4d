"""The refiner's kernels against the plain network."""

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.separation.masking import refiner, refiner_features
from sepcli.storage.refiner import read_refiner


def convolve_reference(x, taps, axis, step=1):
    padded = np.pad(x, [(step * (axis == n),) * 2 for n in range(3)])
    return sum(padded.take(np.arange(x.shape[axis]) + k * step, axis) @ taps[k] for k in range(3))


def test_the_network_equals_its_plain_form():
    network = read_refiner()
    features = (
        np.random.default_rng(0)
        .normal(0, 0.5, (21, refiner_features.CELLS, refiner_features.FEATURE_COUNT))
        .astype(np.float32)
    )
    x = (
        convolve_reference(features.reshape(21, refiner.POSITION_COUNT, -1), network.first, 1)
        + network.places
        + network.strangers
    )
    for layer in network.layers:
        if isinstance(layer, refiner.Local):
            hidden = convolve_reference(x, layer.time, 0, int(layer.dilation)) + layer.bias
            x = x + convolve_reference(hidden.clip(0), layer.frequency, 1)
        else:
            hidden = (x @ layer.down).reshape(21, -1) @ layer.mix + layer.bias
            x = x + hidden.clip(0).reshape(21, refiner.POSITION_COUNT, -1) @ layer.up
    expected = (x @ network.last).reshape(21, refiner_features.CELLS, -1)
    assert expected.std() > 0.01
    np.testing.assert_allclose(network.predict(features, True), expected, atol=1e-3 * np.abs(expected).max())


def test_filters_combine_each_bin_with_its_neighbours():
    random, advances = (
        np.random.default_rng(0),
        refiner_features.compute_phase_advances(FeatureConfig().get_framing(16_000)),
    )
    spectrum = random.normal(size=(6, 1026)).astype(np.float32).view(np.complex64)
    outputs = random.normal(size=(6, refiner_features.CELLS, refiner.OUTPUTS)).astype(np.float32)
    first = np.zeros_like(spectrum)
    refiner.add_filtered(first, spectrum, outputs, advances)
    fine = refiner_features.FIRST_BIN + np.arange(refiner_features.FINE)
    padded = np.pad(spectrum[:, fine], ((1, 1), (0, 0)))
    near = [
        *(spectrum[:, fine + k] for k in (0, -1, 1)),
        padded[:-2] * advances,
        padded[2:] * advances.conj(),
    ]
    taps = outputs[:, : refiner_features.FINE, 1:].copy().view(np.complex64)
    np.testing.assert_allclose(first[:, fine], refiner.TAP * (taps * np.stack(near, -1)).sum(-1), atol=1e-5)
    assert not np.delete(first, fine, axis=1).any()
