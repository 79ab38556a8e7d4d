import numpy as np
import pytest

from sepcli.numeric.kernels import approximate_log, fast_exp, fast_log
from sepcli.numeric.products import add_product


@pytest.mark.parametrize(("function", "tolerance"), [(approximate_log, 0.031), (fast_log, 2e-5)])
def test_logarithms_keep_their_stated_error(function, tolerance):
    x = np.geomspace(1e-30, 1e30, 2001, dtype=np.float32)
    np.testing.assert_allclose([function(each) for each in x], np.log(x, dtype=float), atol=tolerance)


def test_exp_keeps_its_stated_error_and_clips():
    x = np.linspace(-100, 100, 2001, dtype=np.float32)
    np.testing.assert_allclose([fast_exp(each) for each in x], np.exp(x.clip(-80, 80)), rtol=2e-5)


@pytest.mark.parametrize("columns", [64, 192, 320])
def test_products_match_numpy(columns):
    random = np.random.default_rng(0)
    out, left, right = (random.integers(-99, 99, shape) for shape in [(8, columns), (8, 13), (13, columns)])
    expected = {np.float32: left @ right, np.int16: np.maximum(left[:, :, None], right).sum(axis=1)}
    for dtype, product in expected.items():
        total = out.astype(dtype)
        add_product(total, left.astype(dtype), right.astype(dtype))
        np.testing.assert_array_equal(total, out + product)
