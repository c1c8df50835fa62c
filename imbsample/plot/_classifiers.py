"""Plots of decision thresholds and decision boundaries."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.utils.validation import check_is_fitted

from imbsample._classifiers import ThresholdClassifierCV
from imbsample._data import as_table, encode_labels, take_rows
from imbsample._utils import Data, Estimator, Vector
from imbsample.plot._style import (
    COLORS,
    GRAY,
    LINESTYLES,
    MARKERS,
    escape_text,
    get_axes,
    sample_indices,
)

CURVE_KEYS = "score", "precision", "recall", "alert_rate"
MAX_LOG_THRESHOLD = 0.2  # a lower threshold is unreadable on a linear axis
LOG_AXIS_FACTOR = 30  # threshold / left limit; centres a threshold of 0.03


def threshold_curve(model: ThresholdClassifierCV, *, ax: Axes | None = None) -> Axes:
    """Draw the objective, precision, recall and alert rate at each threshold.

    The axis is logarithmic when the chosen probability is below 0.2.

    Parameters
    ----------
    model : ThresholdClassifierCV
        Fitted on two classes. An objective outside 0 to 1, such as a cost, gets an
        axis of its own.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import ThresholdClassifierCV, plot
    >>> X, y = make_classification(weights=[0.8], random_state=0)
    >>> plot.threshold_curve(ThresholdClassifierCV(GaussianNB()).fit(X, y)).get_xlabel()
    'threshold'
    """
    check_is_fitted(model, "curve_")
    if model.curve_ is None or model.threshold_ is None:
        raise ValueError("model has no threshold curve; it requires two classes.")
    ax, curve, threshold = get_axes(ax), model.curve_, model.threshold_
    thresholds = curve["threshold"]
    handles: list[Artist] = []
    for key, color, style in zip(CURVE_KEYS, COLORS, LINESTYLES, strict=False):
        if key not in curve:  # a model saved by release 0.1.0 has no alert rate
            continue
        values, curve_ax = curve[key], ax
        if key == "precision":  # undefined without predicted positives
            values = np.r_[values[:-1], np.nan] if curve["recall"][-1] == 0 else values
        if key == "score" and not 0 <= values.min() <= values.max() <= 1:
            curve_ax = ax.twinx()
            curve_ax.set_ylabel("objective", color=color)
        label = "objective" if key == "score" else key.replace("_", " ")
        handles += curve_ax.plot(thresholds, values, c=color, ls=style, label=label)
    folds = model.fold_thresholds_[np.isfinite(model.fold_thresholds_)]
    if len(folds) > 1:
        span = ax.axvspan(folds.min(), folds.max(), color=GRAY, alpha=0.2, lw=0)
        span.set_label("folds' range")
        handles.append(span)
    label = f"chosen: {threshold:.3g}"
    handles.append(ax.axvline(threshold, color="black", lw=1, label=label))
    if model.response_method_ == "predict_proba" and 0 < threshold < MAX_LOG_THRESHOLD:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.set_xlim(threshold / LOG_AXIS_FACTOR, 1)
    ax.set(xlabel="threshold", ylabel="out-of-fold score", ylim=(-0.02, 1.02))
    # Above the axes, since the curves cross every corner.
    ax.legend(handles=handles, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def decision_boundaries(
    models: Mapping[str, Estimator],
    X: Data,
    y: Vector,
    *,
    max_points: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw where each of several fitted classifiers changes its prediction.

    Parameters
    ----------
    models : dict
        A name for each classifier or pipeline, fitted on `X`.
    X : array or frame of shape (n_samples, 2)
        The data.
    y : array-like of shape (n_samples,)
        Its labels.
    max_points : int, default=2000
        Rows to show of each class, drawn at random.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.svm import SVC
    >>> from imbsample import plot
    >>> X, y = make_blobs([90, 10], random_state=0)
    >>> ax = plot.decision_boundaries({"plain": SVC().fit(X, y)}, X, y)
    >>> ax.get_legend().get_texts()[-1].get_text()
    'plain'
    """
    table, (classes, codes, counts) = as_table(X), encode_labels(y)
    if table.shape != (len(codes), 2):
        raise ValueError(
            f"X must have 2 columns and a row for each label; got {table.shape}."
        )
    ax, indices = get_axes(ax), []
    handles: list[Artist] = []
    grays = np.linspace(0.75, 0, len(classes)).astype(str)
    for code, gray, marker in zip(np.argsort(-counts), grays, cycle(MARKERS)):
        indices.append(sample_indices(codes == code, max_points))
        u, v = np.asarray(take_rows(table, indices[-1]), float).T
        label = f"class {escape_text(classes[code])}"
        handles.append(ax.scatter(u, v, 10, gray, marker=marker, lw=0, label=label))
    limits = ax.get_xlim(), ax.get_ylim()
    sample = take_rows(table, np.concatenate(indices))
    styles = zip(cycle(COLORS), cycle(LINESTYLES))
    for (name, model), (color, style) in zip(models.items(), styles, strict=False):
        # The display predicts on a grid; its own contours are removed.
        display = DecisionBoundaryDisplay.from_estimator(
            model,
            sample,
            response_method="predict",
            grid_resolution=250,
            eps=0.05 * min(np.ptp(limits, axis=1)),
            plot_method="contour",
            ax=ax,
        )
        display.surface_.remove()
        for code in np.unique(display.response)[1:]:
            grid = display.xx0, display.xx1, display.response == code
            ax.contour(*grid, [0.5], colors=color, linestyles=style, linewidths=2)
        label = escape_text(name)
        handles.append(Line2D([], [], color=color, ls=style, lw=2, label=label))
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.set(xlabel=escape_text(ax.get_xlabel()), ylabel=escape_text(ax.get_ylabel()))
    ax.legend(handles=handles)
    return ax
