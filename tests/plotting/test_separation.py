"""Pictures show the numbers that they are given."""

import numpy as np
import pytest
from result_fixtures import ANALYSIS, RATE, generate_noise

from sepcli.features.bands import NATS_PER_DB, compute_log_power
from sepcli.plotting import separation
from sepcli.plotting.separation import View


@pytest.fixture
def view():
    """Tracks at 3/4 and 1/4 of the mixture, and posteriors 6 dB too high with a deviation of 2 dB."""
    mixture = generate_noise(0)
    tracks = [0.75 * mixture, 0.25 * mixture]
    means = np.array([compute_log_power(track, RATE, ANALYSIS) for track in tracks]) + 6 * NATS_PER_DB
    frames = {"posterior_mean": means, "posterior_variance": np.full_like(means, (2 * NATS_PER_DB) ** 2)}
    return View("x", 10.0, RATE, ANALYSIS, mixture, ["ann", "bob"], tracks, tracks, frames)


def find_panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title("left").startswith(title))


def test_the_mask_is_the_first_tracks_share(view):
    axes = find_panel(separation.plot_spectrograms(view), "mask")
    np.testing.assert_allclose(axes.images[0].get_array(), 0.75, atol=1e-3)
    assert axes.get_xlim() == pytest.approx((10, 11), abs=0.01)


def test_the_error_is_in_decibels(view):
    assert "mean 6.0 dB" in find_panel(separation.plot_errors(view), "absolute error").get_title("left")


def test_the_posterior_is_of_the_frame_asked_for(view):
    axes = find_panel(separation.plot_posterior(view, 10.5), "bob")
    mean = view.frames["posterior_mean"][1, 50] / NATS_PER_DB
    np.testing.assert_allclose(axes.lines[1].get_ydata(), mean)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(mean.max() + 2)
