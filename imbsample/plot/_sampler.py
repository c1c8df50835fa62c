"""Plots of a fitted sampler."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from imbsample._data import as_table, encode_labels, take_rows
from imbsample._sampler import DiversifiedUnderSampler, SamplingReport
from imbsample._utils import Data, Vector
from imbsample.plot._style import (
    BLUE,
    COLORS,
    GRAY,
    RED,
    escape_text,
    get_axes,
    sample_indices,
)


def class_counts(
    sampler: DiversifiedUnderSampler | SamplingReport, *, ax: Axes | None = None
) -> Axes:
    """Draw the row count of each class before and after sampling.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler or SamplingReport
        A fitted sampler, or its report.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from imbsample import DiversifiedUnderSampler, plot
    >>> sampler = DiversifiedUnderSampler().fit([[0], [1], [2], [9]], [0, 0, 0, 1])
    >>> [float(bar.get_width()) for bar in plot.class_counts(sampler).patches]
    [3.0, 1.0, 1.0, 1.0]
    """
    report, ax = _get_report(sampler), get_axes(ax)
    index = np.arange(len(report.before))
    for shift, name, color in ((-0.2, "before", GRAY), (0.2, "after", BLUE)):
        counts = list(getattr(report, name).values())
        bars = ax.barh(index + shift, counts, 0.4, color=color, label=name)
        if len(index) <= 12:
            ax.bar_label(bars, [f"{count:,}" for count in counts], padding=3)
    ax.set_yticks(index, [escape_text(label) for label in report.before])
    ax.set(xlabel="rows", ylabel="class", ylim=(len(index) - 0.4, -0.6))
    ax.margins(x=0.3)
    ax.locator_params(axis="x", nbins=5)
    ax.legend()
    return ax


def variance_curve(
    sampler: DiversifiedUnderSampler | SamplingReport, *, ax: Axes | None = None
) -> Axes:
    """Draw the variance on each component, and mark the last one kept.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler or SamplingReport
        A fitted sampler, or its report.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from imbsample import DiversifiedUnderSampler, plot
    >>> sampler = DiversifiedUnderSampler().fit(*load_wine(return_X_y=True))
    >>> plot.variance_curve(sampler).get_xlabel()
    'component'
    """
    report = _get_report(sampler)
    if len(report.variance_curve) == 0:
        raise ValueError('sampler has no variance curve. Fit with projector="pca".')
    variances = report.variance_curve[: max(40, 2 * report.n_components)]
    ax = _plot_selection(variances, report.n_components, get_axes(ax))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="component", ylabel="share of variance")
    return ax


def elbow_curve(
    sampler: DiversifiedUnderSampler | SamplingReport, *, ax: Axes | None = None
) -> Axes:
    """Draw the within-cluster mean square for each k, and mark the chosen one.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler or SamplingReport
        A fitted sampler, or its report.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from imbsample import DiversifiedUnderSampler, plot
    >>> sampler = DiversifiedUnderSampler().fit(*load_wine(return_X_y=True))
    >>> plot.elbow_curve(sampler).get_xlabel()
    'clusters'
    """
    report = _get_report(sampler)
    if len(report.elbow_curve) == 0:
        raise ValueError(
            'sampler has no elbow curve. Set clusterer="kmeans", n_clusters="auto".'
        )
    ax = _plot_selection(report.elbow_curve, report.n_clusters, get_axes(ax))
    ax.set(xlabel="clusters", ylabel="within-cluster mean square")
    return ax


def embedding(
    sampler: DiversifiedUnderSampler,
    X: Data,
    y: Vector,
    *,
    max_points: int = 3000,
    ax: Axes | None = None,
) -> Axes:
    """Draw kept and dropped rows on the first two components, by cluster.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler
        Fitted in memory.
    X, y : array-like
        The data it was fitted on.
    max_points : int, default=3000
        Dropped rows to show, drawn at random. Kept and minority rows get a third each.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from imbsample import DiversifiedUnderSampler, plot
    >>> X, y = load_wine(return_X_y=True)
    >>> plot.embedding(DiversifiedUnderSampler().fit(X, y), X, y).get_xlabel()
    'component 1'
    """
    check_is_fitted(sampler, "labels_")
    table, labels, ax = as_table(X), encode_labels(y), get_axes(ax)
    if not table.shape[0] == len(labels.codes) == len(sampler.labels_):
        raise ValueError("X and y must be the data that the sampler was fitted on.")
    is_minority = labels.codes == labels.minority
    is_kept = np.zeros(len(labels.codes), bool)
    is_kept[sampler.sample_indices_] = True

    def embed_rows(mask: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        rows = sample_indices(mask, limit)
        Z = sampler.embed(take_rows(table, rows)) if len(rows) else np.zeros((0, 2))
        clusters = sampler.labels_[rows]
        # With one component, the cluster index is the second axis.
        return np.column_stack([Z, clusters]).T[:2], clusters

    def get_colors(clusters: np.ndarray) -> np.ndarray:
        return np.where(clusters < 0, GRAY, np.take(COLORS, clusters, mode="wrap"))

    (u, v), clusters = embed_rows(~is_kept, max_points)
    ax.scatter(u, v, 6, get_colors(clusters), alpha=0.25, linewidths=0)
    (u, v), _ = embed_rows(is_minority & is_kept, max_points // 3)
    ax.scatter(u, v, 14, "black", marker="x", linewidths=0.6)
    (u, v), clusters = embed_rows(is_kept & ~is_minority, max_points // 3)
    ax.scatter(u, v, 16, get_colors(clusters), edgecolors="white", linewidths=0.5)
    for cluster in np.unique(clusters[clusters >= 0])[:30]:
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8}
        center = np.median(u[clusters == cluster]), np.median(v[clusters == cluster])
        ax.annotate(str(cluster), center, bbox=box)
    minority_label = f"minority class ({escape_text(labels.classes[labels.minority])})"
    ax.legend(handles=[
        Line2D([], [], ls="", marker=".", color=GRAY, alpha=0.5, label="dropped"),
        Line2D([], [], ls="", marker="o", color=GRAY, label="kept, by cluster"),
        Line2D([], [], ls="", marker="x", color="black", label=minority_label),
    ])  # fmt: skip
    ylabel = "component 2" if sampler.n_components_ > 1 else "cluster"
    ax.set(xlabel="component 1", ylabel=ylabel)
    return ax


def _get_report(sampler: DiversifiedUnderSampler | SamplingReport) -> SamplingReport:
    if isinstance(sampler, SamplingReport):
        return sampler
    if not isinstance(sampler, DiversifiedUnderSampler):
        raise ValueError(
            f"sampler must be a DiversifiedUnderSampler or its report; got {sampler!r}."
        )
    check_is_fitted(sampler, "report_")
    return sampler.report_


def _plot_selection(curve: np.ndarray, selected: int, ax: Axes) -> Axes:
    ax.plot(np.arange(1, len(curve) + 1), curve, ".-", color=BLUE)
    index = min(selected, len(curve))
    ax.plot(index, curve[index - 1], "D", color=RED, ms=8, label=f"chosen: {selected}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax
