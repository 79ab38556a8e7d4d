"""Figure creation, colours and spectrogram drawing."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import NATS_PER_DB
from sepcli.numeric.arrays import Array

try:
    import matplotlib
    from matplotlib.figure import Figure
except ImportError:
    raise SepcliError("plot needs matplotlib; install sepcli with its extra: pip install '.[plot]'") from None

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
FORMATS = ("png", "svg", "pdf")
RANGE_DB = 70.0
DPI = 110

type NamedFigures = Iterator[tuple[str, Figure]]
"""Each figure with its path in the output directory, without the extension."""

# Names of speakers and files are text, even between dollar signs.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "axes.titlesize": 9.5})


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shorten_text(text: str, max_length: int = 60) -> str:
    """`text` at a length that fits in a title, with nothing unprintable."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= max_length else f"…{text[1 - max_length :]}"


def create_panels(
    title: str, rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes [rows, columns], each of about `size` inches."""
    figure = Figure((columns * size[0] + 1, rows * size[1] + 0.7), DPI, layout="constrained")
    figure.suptitle(shorten_text(title, 100), fontsize=11)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def convert_to_db(log_power: Array) -> Array:
    return log_power / NATS_PER_DB


def compute_colour_scale(log_power: Array) -> dict[str, Any]:
    """The colour scale for spectrograms that are to be compared with `log_power`."""
    top = float(np.percentile(convert_to_db(log_power), 99.7))
    return {"cmap": "magma", "vmin": top - RANGE_DB, "vmax": top}


def compute_band_edges_khz(analysis: FeatureConfig) -> Array:
    return (analysis.edges - 0.5) * analysis.bin_hz / 1000


def draw_frames(
    axes: Any, title: str, values: Array, analysis: FeatureConfig, start: float, **scale: Any
) -> Any:
    """Draw `values` [T, D] against time and frequency; the first frame is at `start` seconds."""
    times = start + (np.arange(len(values) + 1) - 0.5) * analysis.hop_ms / 1000
    axes.set_title(shorten_text(title), loc="left")
    return axes.pcolorfast(times, compute_band_edges_khz(analysis), values.T, **scale)


def label_time_frequency_axes(figure: Figure) -> None:
    figure.supxlabel("time (s)", fontsize=9)
    figure.supylabel("frequency (kHz)", fontsize=9)


def encode_figure(figure: Figure, format: str) -> bytes:
    """The bytes of a png, jpg, svg or pdf file."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box; nothing that a user can fix
        figure.savefig(file, format=format)
    return file.getvalue()
