"""The colors and helpers that all plots share."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

# Okabe and Ito's colors. Markers and line styles encode the same information.
BLUE, RED, GREEN, GRAY = "#0072B2", "#D55E00", "#009E73", "#999999"
COLORS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9")
LINESTYLES = ("solid", "dashed", "dashdot", "dotted")
MARKERS = "os^Dv"


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def escape_text(value: object) -> str:
    """Escape `value`, so that it is not parsed as mathtext or omitted from a legend."""
    text = str(value).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def sample_indices(mask: np.ndarray, limit: int) -> np.ndarray:
    """Return the ascending indices of up to `limit` random rows of a mask."""
    rows = np.flatnonzero(mask)
    return np.sort(np.random.default_rng(0).choice(rows, min(limit, len(rows)), False))
