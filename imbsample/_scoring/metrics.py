"""Classification metrics as functions of counts, for many decision rules at once.

`positive` is a class code, or None for the mean over the classes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imbsample._data import compute_contingency_table
from imbsample._utils import Floats, Integers, Mask


class Ranking(NamedTuple):
    """The weight of true and false positives at or above each distinct score."""

    scores: Floats  # descending
    tp: Floats
    fp: Floats


class Counts(NamedTuple):
    """The diagonal and the margins of confusion matrices, each (n_classes, n_rules).

    They suffice for the built-in metrics, and their size is linear in `n_classes`.
    """

    tp: Floats
    true: Floats
    predicted: Floats
    tables: Floats | None = None  # [true, predicted, rule], if the objective needs it

    @classmethod
    def from_tables(cls, tables: Floats) -> Counts:
        """Return the counts of full confusion matrices."""
        tp = np.einsum("iir->ir", tables)
        return cls(tp, tables.sum(axis=1), tables.sum(axis=0), tables)

    def take(self, rules: Integers) -> Counts:
        """Return the counts of the rules at the indices `rules`."""
        return Counts(*(None if p is None else p[..., rules] for p in self))  # type: ignore[arg-type]

    def get_cells(self, positive: int, total: float | None = None) -> dict[str, Floats]:
        """Return `tp`, `fp`, `fn` and `tn` of one class, scaled to sum to `total`."""
        tp, row_total = self.tp[positive], self.true.sum(axis=0)
        fp, fn = self.predicted[positive] - tp, self.true[positive] - tp
        cells = {"tp": tp, "fp": fp, "fn": fn, "tn": row_total - tp - fp - fn}
        if total is None:
            return cells
        return {name: count * total / row_total for name, count in cells.items()}


type Metric = Callable[[Counts, int | None], Floats]


def compute_confusion_counts(
    truth: Integers,
    predicted: Integers,
    n_classes: int,
    weights: Floats | None,
    include_tables: bool = False,
) -> Counts:
    """Return the counts of one rule, from two vectors of codes."""
    if include_tables or n_classes == 2:
        table = compute_contingency_table((truth, predicted), (n_classes,) * 2, weights)
        return Counts.from_tables(table.astype(float)[..., None])
    is_correct = truth == predicted

    def sum_by_class(codes: Integers, row_weights: Floats | Mask | None) -> Floats:
        return np.bincount(codes, row_weights, n_classes).astype(float)[:, None]

    tp = sum_by_class(truth, is_correct if weights is None else is_correct * weights)
    return Counts(tp, sum_by_class(truth, weights), sum_by_class(predicted, weights))


def compute_ranking(
    scores: Floats, is_positive: Mask, weights: Floats | None = None
) -> Ranking:
    """Count the positives and negatives above every distinct score, in one sort."""
    if weights is None:
        # Sorting values is several times faster than `argsort`.
        ordered = np.sort(scores)
        starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
        distinct = ordered[starts]
        indices = np.searchsorted(distinct, np.sort(scores[is_positive]))
        tp = np.bincount(indices, minlength=len(distinct))[::-1].cumsum(dtype=float)
        return Ranking(distinct[::-1], tp, len(scores) - starts[::-1] - tp)
    order = np.argsort(scores)[::-1]
    order = order[weights[order] > 0]
    ordered, is_positive, weights = scores[order], is_positive[order], weights[order]
    ends = np.r_[ordered[1:] != ordered[:-1], True]
    tp, fp = (weights * is_positive).cumsum(), (weights * ~is_positive).cumsum()
    return Ranking(ordered[ends], tp[ends], fp[ends])


def average_precision(ranking: Ranking) -> Floats:
    """Return the precision averaged over the positives, along the last axis."""
    _, tp, fp = ranking
    return np.vecdot(np.diff(tp, prepend=0), _divide(tp, tp + fp)) / tp[..., -1]


def roc_auc(ranking: Ranking) -> Floats:
    """Return the area under the ROC curve, along the last axis."""
    _, tp, fp = ranking
    heights = tp - np.diff(tp, prepend=0) / 2
    return np.vecdot(np.diff(fp, prepend=0), heights) / (tp[..., -1] * fp[..., -1])


def _divide(values: Floats, divisor: Floats) -> Floats:
    return np.divide(values, divisor, out=np.zeros(np.shape(values)), where=divisor > 0)


def _compute_rate(
    counts: Counts, positive: int | None, a: float, b: float, c: float = 0
) -> Floats:
    """Return ``tp / (a * true + b * predicted + c * tp)``."""
    index = slice(None) if positive is None else positive
    tp, true, predicted = (part[index] for part in counts[:3])
    rates = _divide(tp, a * true + b * predicted + c * tp)
    if positive is not None:
        return rates
    return rates.sum(axis=0) / (true + predicted > 0).sum(axis=0)


def precision(counts: Counts, positive: int | None) -> Floats:
    """Return the precision, 0 if there is no predicted positive."""
    return _compute_rate(counts, positive, 0, 1)


def recall(counts: Counts, positive: int | None) -> Floats:
    """Return the recall."""
    return _compute_rate(counts, positive, 1, 0)


def fbeta(counts: Counts, positive: int | None, beta: float = 1.0) -> Floats:
    """Return the F score that weights recall `beta` times as much as precision."""
    return _compute_rate(counts, positive, beta**2 / (1 + beta**2), 1 / (1 + beta**2))


def jaccard(counts: Counts, positive: int | None) -> Floats:
    """Return the Jaccard index, ``tp / (tp + fp + fn)``."""
    return _compute_rate(counts, positive, 1, 1, -1)


def alert_rate(counts: Counts, positive: int) -> Floats:
    """Return the fraction of rows that are predicted positive."""
    return counts.predicted[positive] / counts.true.sum(axis=0)


def false_positive_rate(counts: Counts, positive: int) -> Floats:
    """Return the fraction of negative rows that are predicted positive."""
    cells = counts.get_cells(positive)
    return _divide(cells["fp"], cells["fp"] + cells["tn"])


def accuracy(counts: Counts, positive: int | None = None) -> Floats:
    """Return the fraction of correct rows."""
    return counts.tp.sum(axis=0) / counts.true.sum(axis=0)


def balanced_accuracy(counts: Counts, positive: int | None = None) -> Floats:
    """Return the mean recall of the classes that are present."""
    return _divide(counts.tp, counts.true).sum(axis=0) / (counts.true > 0).sum(axis=0)


def gmean(counts: Counts, positive: int | None = None) -> Floats:
    """Return the geometric mean recall of the classes that are present."""
    is_present = counts.true > 0
    recalls = np.where(is_present, _divide(counts.tp, counts.true), 1)
    return (recalls ** (1 / is_present.sum(axis=0))).prod(axis=0)


def mcc(counts: Counts, positive: int | None = None) -> Floats:
    """Return the Matthews correlation, 0 where it is undefined."""
    true, predicted = counts.true, counts.predicted
    variances = [(m * (m.sum(axis=0) - m)).sum(axis=0) for m in (true, predicted)]
    expected = (true * predicted).sum(axis=0)
    agreement = counts.tp.sum(axis=0) * true.sum(axis=0) - expected
    return _divide(agreement, np.sqrt(np.abs(variances[0] * variances[1])))


def kappa(counts: Counts, positive: int | None = None) -> Floats:
    """Return Cohen's kappa, 0 where it is undefined."""
    total = counts.true.sum(axis=0)
    expected = (counts.true * counts.predicted).sum(axis=0)
    return _divide(counts.tp.sum(axis=0) * total - expected, total**2 - expected)


def _make_macro_average(metric: Metric) -> Metric:
    return lambda counts, _: metric(counts, None)


LABEL_METRICS: dict[str, Metric] = {
    "balanced_accuracy": balanced_accuracy,
    "f1": fbeta,
    "precision": precision,
    "recall": recall,
    "jaccard": jaccard,
    "mcc": mcc,
    "matthews_corrcoef": mcc,
    "gmean": gmean,
    "kappa": kappa,
    "accuracy": accuracy,
    "f1_macro": _make_macro_average(fbeta),
    "precision_macro": _make_macro_average(precision),
    "recall_macro": _make_macro_average(recall),
    "jaccard_macro": _make_macro_average(jaccard),
}
RATE_METRICS = {
    "precision": precision,
    "recall": recall,
    "alert_rate": alert_rate,
    "fpr": false_positive_rate,
}
RANKING_METRICS = {"average_precision": average_precision, "roc_auc": roc_auc}
BRIER_SIGNS = {"brier": 1, "neg_brier_score": -1}
