"""Plot the precision-recall, calibration and gains curves of an evaluation."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import PrecisionRecallDisplay

from imbsample._evaluation import ClassifierEvaluation
from imbsample.plot._style import BLUE, GRAY, RED, escape_text

MAX_LOG_PRECISION = 0.1  # a lower average precision is unreadable on a linear axis


def evaluation(
    result: ClassifierEvaluation, *, ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """Draw the precision-recall, calibration and gains curves; return the three axes.

    Rates are on logarithmic axes. Error bars are the confidence intervals.

    Parameters
    ----------
    result : ClassifierEvaluation
        From `evaluate_classifier`.
    ax : sequence of three Axes, default=None
        Where to draw.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample import evaluate_classifier, plot
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = GaussianNB().fit(X[:1000], y[:1000])
    >>> axes = plot.evaluation(evaluate_classifier(model, X[1000:], y[1000:]))
    >>> [ax.get_xlabel() for ax in axes]
    ['recall', 'predicted rate', 'alert rate']
    """
    if not isinstance(result, ClassifierEvaluation):
        raise ValueError(
            f"result must be from evaluate_classifier; got {type(result).__name__}."
        )
    if ax is None:
        ax = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")[1]
    axes = list(np.ravel(np.array(ax)))
    if len(axes) != 3:
        raise ValueError(f"ax must be a sequence of 3 Axes; got {len(axes)}.")
    _draw_precision_recall(result, axes[0])
    _draw_calibration(result, axes[1])
    _draw_gains(result, axes[2])
    return axes


def _draw_precision_recall(result: ClassifierEvaluation, ax: Axes) -> None:
    precision, recall = result.curve["precision"], result.curve["recall"]
    score, lower, upper = result.metrics["average_precision"]
    prevalence = result.metrics["observed_rate"][0]
    # The display expects descending recall, and draws steps as AP sums them.
    display = PrecisionRecallDisplay(
        np.r_[precision[::-1], precision[0]], np.r_[recall[::-1], 0]
    )
    label = f"AP {score:.3g} ({lower:.3g} to {upper:.3g})"
    display.plot(ax, curve_kwargs={"color": BLUE, "label": label})
    ax.axhline(prevalence, color=GRAY, ls="dashed", label=f"random: {prevalence:.2g}")
    if score < MAX_LOG_PRECISION:
        ax.set(yscale="log", ylim=(prevalence / 2, 1.1))
    title = f"Precision and recall of class {escape_text(result.pos_label)}"
    ax.set(xlabel="recall", ylabel="precision", title=title, aspect="auto")
    ax.legend(loc="best")


def _draw_calibration(result: ClassifierEvaluation, ax: Axes) -> None:
    ax.set_title("Calibration")
    if (bins := result.calibration) is None:
        ax.text(0.5, 0.5, "no predict_proba", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return
    predicted, observed = bins["predicted"], bins["observed"]
    rates = np.r_[predicted, observed, bins["upper"]]
    limits = rates[rates > 0].min() / 2, min(2 * rates.max(), 1.2)
    # A rate of 0 has no logarithm, so it is drawn on the edge.
    predicted = predicted.clip(limits[0])
    display = CalibrationDisplay(observed.clip(limits[0]), predicted, predicted)
    display.plot(ax=ax, name="model", ref_line=False, color=BLUE, marker="o", ms=4)
    ax.vlines(predicted, bins["lower"].clip(limits[0]), bins["upper"], color=BLUE)
    ax.plot(limits, limits, color=GRAY, ls="dashed", label="calibrated")
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    ax.set(xlabel="predicted rate", ylabel="observed rate")
    ax.legend(loc="best")


def _draw_gains(result: ClassifierEvaluation, ax: Axes) -> None:
    rates, recall = result.curve["alert_rate"], result.curve["recall"]
    prevalence = result.metrics["observed_rate"][0]
    start = min([prevalence / 10, *result.alert_rates]) / 2
    # Ties interpolate linearly, which is a curve on a logarithmic axis.
    grid = np.unique(np.r_[np.geomspace(start, 1, 200), rates, prevalence])
    gains = np.interp(grid, np.r_[0, rates], np.r_[0, recall])
    ax.plot(grid, gains, color=BLUE, label="model")
    ax.plot(grid, (grid / prevalence).clip(max=1), c=GRAY, ls="dotted", label="perfect")
    ax.plot(grid, grid, color=GRAY, ls="dashed", label="random")
    for rate in result.alert_rates:
        estimate, lower, upper = result.metrics[f"recall@{rate}"]
        errors = [[estimate - lower], [upper - estimate]]
        ax.errorbar(rate, estimate, errors, color=RED, marker="o", ms=4)
    ax.set(xscale="log", xlim=(start, 1), ylim=(-0.01, 1.01), title="Gains")
    ax.set(xlabel="alert rate", ylabel="recall")
    ax.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    ax.legend(loc="upper left")
