"""Coordinate ascent on the class biases that are added to multiclass scores."""

import numpy as np

from imbsample._data import compute_contingency_table
from imbsample._scoring.metrics import Counts
from imbsample._scoring.objectives import ThresholdObjective
from imbsample._scoring.rules import CandidateRules, HeldOutScores
from imbsample._utils import Floats, Integers

_MAX_SWEEPS = 10  # over the classes; later ones seldom change a prediction
_MAX_STEPS = 2000  # reduces the sweeps above 200 classes, where each has little effect
_MAX_CELLS = 2**15  # counts per step, to fit in the CPU cache
_MAX_TABLE_CELLS = 2**18  # the same limit for full confusion matrices (2 MB)
_MIN_THRESHOLDS = 32  # per class, for any number of classes
_MARGIN_DECIMALS = 10  # no threshold between margins that differ by rounding error


def search_class_biases(data: HeldOutScores, objective: ThresholdObjective) -> Floats:
    """Return class biases that are a coordinate-wise optimum of `objective`."""
    scores, positive = data.scores, objective.positive
    totals = np.bincount(data.truth, data.weights, scores.shape[1])
    present = np.flatnonzero(totals)

    def evaluate(predicted: Integers) -> tuple[float, float, float]:
        counts = data.compute_counts(predicted, objective)
        value = np.nan_to_num(data.compute_score(predicted, objective), nan=-np.inf)
        budget_used = (
            counts.predicted[positive, 0] * objective.constraints.has_alert_constraint
        )
        return -objective.compute_violation(counts)[0], value, budget_used

    # Dividing probabilities by the priors is optimal for balanced accuracy, and
    # coordinate ascent from zero converges to it slowly.
    prior_biases = np.zeros(len(totals))
    prior_biases[present] = np.log(totals.max() / totals[present])
    starts = (exponent * prior_biases for exponent in (0, 0.5, 1))
    biases = max(starts, key=lambda start: evaluate((scores + start).argmax(axis=1)))
    predicted = (scores + biases).argmax(axis=1)
    best, steps_unchanged = evaluate(predicted), 0
    # The positive class comes first, since the constraints apply to it.
    class_order = present[np.lexsort((totals[present], present != positive))]
    sweep_count = min(_MAX_SWEEPS, max(_MAX_STEPS // len(present), 1))
    for target in class_order.tolist() * sweep_count:
        # Each row's best class except `target`, and the unbiased margin of `target`.
        others, rows = predicted.copy(), np.flatnonzero(predicted == target)
        masked = np.where(np.arange(len(biases)) == target, -np.inf, biases)
        others[rows] = (scores[rows] + masked).argmax(axis=1)
        margins = scores[:, target] - scores[np.arange(len(others)), others]
        margins = (margins - biases[others]).round(_MARGIN_DECIMALS)
        threshold = _find_best_threshold(data, others, margins, target, objective)
        candidate = np.where(margins > threshold, target, others)
        if (value := evaluate(candidate)) > best:
            biases[target], predicted = -threshold, candidate
            best, steps_unchanged = value, 0
        steps_unchanged += 1
        if steps_unchanged > len(present):
            break
    biases -= biases[totals.argmax()]
    # A class without held-out rows never gets a positive bias.
    return np.where(totals > 0, biases, biases.clip(max=0))


def _find_best_threshold(
    data: HeldOutScores,
    others: Integers,
    margins: Floats,
    target: int,
    objective: ThresholdObjective,
) -> float:
    """Return the best margin above which a row is predicted as `target`."""
    n_classes = data.scores.shape[1]
    limit = _MAX_TABLE_CELLS // n_classes if objective.needs_tables else _MAX_CELLS
    max_count = max(limit // n_classes, _MIN_THRESHOLDS)
    thresholds = _make_thresholds(margins, data.truth == target, max_count)
    # A row switches to `others` at the first threshold above its margin.
    switch_indices = np.searchsorted(thresholds, margins, side="right")
    truth, weights = data.truth.astype(np.intp), data.weights

    def sum_switched(keys: Integers, n_keys: int, values: Floats | None) -> Floats:
        """Return the cumulative `values` of switched rows, by key and threshold."""
        shape = n_keys, len(thresholds)
        cells = compute_contingency_table((keys, switch_indices), shape, values)
        return cells.cumsum(axis=1, dtype=float)

    if objective.needs_tables:
        tables = sum_switched(truth * n_classes + others, n_classes**2, weights)
        tables = tables.reshape(n_classes, n_classes, -1)
        switched = tables.sum(axis=1)
        tables[:, target] = switched[:, -1:] - switched
        counts = Counts.from_tables(tables)
    else:
        row_weights = np.ones(len(truth)) if weights is None else weights
        predicted = sum_switched(others, n_classes, weights)
        # Rows of `target` are correct before they switch; other rows may be after.
        can_be_correct = (truth == others) | (truth == target)
        tp = sum_switched(truth, n_classes, row_weights * can_be_correct)
        tp[target] = tp[target, -1] - tp[target]
        switched = predicted.sum(axis=0)
        predicted[target] = switched[-1] - switched
        true = np.bincount(truth, row_weights, n_classes)[:, None]
        counts = Counts(tp, np.broadcast_to(true, tp.shape), predicted)
    candidates = CandidateRules(
        counts,
        data,
        objective,
        lambda i: np.where(margins > thresholds[i], target, others),
    )
    return float(thresholds[candidates.select_best()[0]])


def _make_thresholds(margins: Floats, is_target: np.ndarray, limit: int) -> Floats:
    """Return at most about `limit` ascending thresholds, including both extremes."""
    distinct = np.unique(margins)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    thresholds = np.r_[distinct[0] - 1, midpoints, distinct[-1] + 1]
    if len(thresholds) <= limit:
        return thresholds
    # A uniform grid alone could skip all rows of a minority class in one step.
    target_indices = np.searchsorted(distinct, np.sort(margins[is_target]))
    grid = np.linspace(0, len(target_indices) - 1, limit // 2).astype(int)
    uniform = np.linspace(0, len(thresholds) - 1, limit // 2).astype(int)
    return thresholds[np.union1d(target_indices[grid], uniform)]
