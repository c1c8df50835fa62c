"""The result of `evaluate_classifier`, for a terminal, a notebook or a frame."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any, cast

import narwhals.stable.v2 as nw

from imbsample._persistence import Versioned
from imbsample._utils import Floats, Label, Printable, Table

COLUMNS = "estimate", "lower", "upper"
MIN_GROUP_COUNT = 30  # with fewer, the report says that the intervals are approximate


@dataclass(frozen=True, repr=False, eq=False)
class ClassifierEvaluation(Versioned, Printable):
    """The result of `evaluate_classifier`. Print it, or show it in a notebook.

    Attributes
    ----------
    metrics : dict
        The (estimate, lower, upper) of "average_precision", "roc_auc" and
        "observed_rate"; with probabilities, of "log_loss", "brier", "predicted_rate"
        and "predicted_to_observed"; and for an alert rate of 0.01, of
        "precision@0.01", "recall@0.01" and "lift@0.01".
    curve : dict of ndarray
        "threshold", "alert_rate", "precision" and "recall", at up to a few hundred
        descending thresholds.
    calibration : dict of ndarray, or None
        The "predicted" and "observed" rate, with the latter's "lower" and "upper"
        bounds, in up to 10 bins of descending probability. None without probabilities.
    pos_label : label
        The class that was evaluated against all others.
    alert_rates : list of float
    confidence : float
    n_rows, n_positives : int
        Unweighted counts of the rows of positive weight.
    n_groups : int or None

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from imbsample import evaluate_classifier
    >>> X, y = [[0]] * 100, ["ok"] * 95 + ["fraud"] * 5
    >>> result = evaluate_classifier(DummyClassifier().fit(X, y), X, y)
    >>> result.pos_label, result.metrics["roc_auc"][0]
    ('fraud', 0.5)
    """

    metrics: dict[str, tuple[float, float, float]]
    curve: dict[str, Floats]
    calibration: dict[str, Floats] | None
    pos_label: Label
    alert_rates: list[float]
    confidence: float
    n_rows: int
    n_positives: int
    n_groups: int | None

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the columns `estimate`, `lower` and `upper`, with a row per metric.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use. It must be installed.

        Returns
        -------
        frame
            `metric` is its index in pandas, and otherwise its first column.
        """
        values = map(list, zip(*self.metrics.values(), strict=True))
        columns = dict(zip(COLUMNS, values, strict=True))
        data = {"metric": list(self.metrics), **columns}
        frame = nw.from_dict(data, backend=cast(Any, backend))
        return nw.maybe_set_index(frame, "metric").to_native()

    def _make_report(self) -> tuple[Table, list[str]]:
        rows = [
            [name, *(f"{value:#.4g}".rstrip(".") for value in values)]
            for name, values in self.metrics.items()
        ]
        units = "rows" if self.n_groups is None else f"{self.n_groups:,} groups"
        note = (
            f"Class {self.pos_label!r}: {self.n_positives:,} of {self.n_rows:,} rows. "
            f"{100 * self.confidence:g}% intervals, from resampling {units}."
        )
        if (self.n_groups or self.n_rows) < MIN_GROUP_COUNT:
            note += " With so few, the intervals are approximate."
        if self.calibration is None:
            note += " The model has no predict_proba, so calibration is not measured."
        return Table(["metric", *COLUMNS], rows), [fill(note, 88)]
