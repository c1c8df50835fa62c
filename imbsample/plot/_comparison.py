"""Plots of cross-validation results."""

from matplotlib.axes import Axes

from imbsample._model_selection import SamplingCurve, StrategyComparison
from imbsample.plot._style import BLUE, GRAY, RED, escape_text, get_axes


def comparison(
    result: StrategyComparison, metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each strategy's gain over the baseline, with its 95% interval.

    A filled marker is a significant difference, after Holm's adjustment.

    Parameters
    ----------
    result : StrategyComparison
        From `compare_strategies`.
    metric : str, default=None
        By default the first.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import compare_strategies, plot
    >>> X, y = make_classification(weights=[0.8], random_state=0)
    >>> ax = plot.comparison(compare_strategies(GaussianNB(), X, y), "f1")
    >>> len(ax.get_yticklabels())
    8
    """
    metric, ax = metric or result.metrics[0], get_axes(ax)
    tests = result.against_baseline(metric)
    for row, test in enumerate(tests.values()):
        is_significant = test.pvalue < 0.05
        is_better = (test.difference > 0) == result.greater_is_better.get(metric, False)
        color = (BLUE if is_better else RED) if is_significant else "#555"
        marker, fill = "X" if color == RED else "o", color if is_significant else "w"
        ax.plot(test.interval, [row, row], color=color)
        ax.plot(test.difference, row, marker, ms=8, c=color, mfc=fill)
    ax.axvline(0, color="black", lw=0.8, zorder=0)
    ax.set_yticks(range(len(tests)), [escape_text(name) for name in tests])
    ax.set_ylim(max(len(tests), 1) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=6)
    baseline_mean = result.means(metric)[result.baseline]
    ax.set_xlabel(f"change in {escape_text(metric)} from {baseline_mean:.3f}")
    return ax


def sampling_curve(result: SamplingCurve, *, ax: Axes | None = None) -> Axes:
    """Draw the score at each size, for two-stage and for random sampling.

    A whisker reaches to the 95% bound on a size's loss. The recommended size is the
    last, from the right, whose whisker stays within the tolerance.

    Parameters
    ----------
    result : SamplingCurve
        From `sampling_curve`.
    ax : Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import plot, sampling_curve
    >>> X, y = make_classification(1000, weights=[0.95], random_state=0)
    >>> plot.sampling_curve(sampling_curve(GaussianNB(), X, y, cv=2)).get_ylabel()
    'average precision'
    """
    if not isinstance(result, SamplingCurve):
        raise ValueError(f"Expected the result of sampling_curve; got {result!r}.")
    ax, sizes = get_axes(ax), result.sizes
    styles = zip(result.scores.items(), (BLUE, RED), ("o-", "s--"), strict=True)
    for (method, scores), color, line in styles:
        ax.plot(sizes, scores.mean(axis=1), line, color=color, ms=5, label=method)
    means = next(iter(result.scores.values())).mean(axis=1)
    loss_sign = -1 if result.greater_is_better else 1
    bounds = means[-1] + loss_sign * result.loss_bounds()
    ax.vlines(sizes, means, bounds, color=BLUE, lw=1, label="95% bound")
    ax.plot(sizes[:-1], bounds[:-1], "_", color=BLUE)
    limit = means[-1] + loss_sign * result.tolerance
    label = f"tolerance: {result.tolerance:g}"
    ax.axhspan(means[-1], limit, color=GRAY, alpha=0.3, lw=0, label=label)
    size = result.recommended_rows_
    label = f"keep {size:,}" if result.is_shown_ else "no size is within tolerance"
    ax.plot(size, means[sizes.index(size)], "ko", ms=12, mfc="none", label=label)
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="rows", ylabel=escape_text(result.metric.replace("_", " ")))
    ax.legend()
    return ax
