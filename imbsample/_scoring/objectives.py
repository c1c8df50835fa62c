"""Build the objective of a threshold search from a metric, costs and constraints."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from imbsample._scoring.metrics import LABEL_METRICS, RATE_METRICS, Counts, fbeta
from imbsample._scoring.scorers import (
    MetricClasses,
    MetricForm,
    MetricSpec,
    NeedsScoresError,
    as_label_metric,
)
from imbsample._utils import Floats, Integers, NotApplicableError

MAX_TABLE_CLASSES = 100  # a search on confusion matrices is cubic in the class count
_TOLERANCE = 1e-12  # for the rounding error in sums of weights
_BUDGET_PENALTY = 10  # exceeds both lower-bound violations, so upper bounds dominate

# The score of each rule, from its counts and the total weight to scale them to.
type CountScore = Callable[[Counts, float | None], Floats]
# The score of one rule, from row indices and the predicted class codes.
type RowScore = Callable[[Integers, Integers], float]


class Constraints(NamedTuple):
    """Bounds on rates of the positive class; None is unconstrained."""

    min_precision: float | None = None
    min_recall: float | None = None
    max_alert_rate: float | None = None
    max_fpr: float | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the constraints that are set, by name."""
        return {name: v for name, v in self._asdict().items() if v is not None}

    @property
    def has_alert_constraint(self) -> bool:
        """Whether `max_alert_rate` or `max_fpr` bounds the alerts."""
        return self.max_alert_rate is not None or self.max_fpr is not None

    def compute_violation(self, counts: Counts, positive: int) -> Floats:
        """Return each rule's total constraint violation; 0 if it is feasible."""
        violation = np.zeros(counts.tp.shape[1])
        for name, bound in self.to_dict().items():
            side, _, metric_name = name.partition("_")
            rate = RATE_METRICS[metric_name](counts, positive)
            if side == "min":
                violation += (bound - _TOLERANCE - rate).clip(0)
            else:
                excess = rate - bound - _TOLERANCE
                violation += np.where(excess > 0, _BUDGET_PENALTY + excess, 0)
        return violation


class ThresholdObjective(NamedTuple):
    """The score to maximise over decision rules, and its constraints."""

    positive: int
    count_score: CountScore | None = None
    by_rows: RowScore | None = None  # replaces `count_score` if metadata is routed
    is_slow: bool = False  # costs a Python call for each rule
    needs_tables: bool = False
    constraints: Constraints = Constraints()
    total: float | None = None  # total weight of the training rows

    def compute_violation(self, counts: Counts) -> Floats:
        """Return each rule's total constraint violation."""
        return self.constraints.compute_violation(counts, self.positive)


def make_metric_objective(
    spec: MetricSpec, classes: MetricClasses
) -> ThresholdObjective:
    """Return the objective for a metric of predicted labels; reject other metrics."""
    positive, code = classes.positive, classes.code
    if spec.form is MetricForm.BUILTIN:
        if spec.scoring not in LABEL_METRICS:
            raise NeedsScoresError.from_metric(spec)
        metric = LABEL_METRICS[spec.scoring]
        return ThresholdObjective(positive, lambda counts, _: metric(counts, code))
    if is_slow := spec.form is not MetricForm.COUNTS:
        labels = classes.get_labels(spec)
        function = as_label_metric(spec, labels)
        _check_class_count(classes, "A scorer or a callable scoring")
        score = _make_table_score(function, labels)
    else:
        score = _make_cell_score(spec.function, positive)
    _check_not_loss(spec, score, classes)
    return ThresholdObjective(positive, score, is_slow=is_slow, needs_tables=is_slow)


def make_fbeta_objective(beta: float, classes: MetricClasses) -> ThresholdObjective:
    """Return the objective that maximises the F-beta score."""
    return ThresholdObjective(
        classes.positive, lambda counts, _: fbeta(counts, classes.code, beta)
    )


def make_cost_objective(cost_matrix: Any, classes: MetricClasses) -> ThresholdObjective:
    """Return the objective that minimises the mean cost."""
    _check_class_count(classes, "cost_matrix")
    costs = _read_costs(cost_matrix, classes.classes.tolist())

    def score(counts: Counts, _: float | None) -> Floats:
        assert counts.tables is not None
        return -np.tensordot(costs, counts.tables, 2) / counts.true.sum(axis=0)

    return ThresholdObjective(classes.positive, score, needs_tables=True)


def make_row_objective(
    spec: MetricSpec,
    classes: MetricClasses,
    codes: Integers,
    get_metadata: Callable[[Any, Integers], Mapping[str, Any]],
) -> ThresholdObjective:
    """Return the objective for a scorer with metadata, read by `get_metadata`."""
    labels = classes.get_labels(spec)
    function = as_label_metric(spec, labels)

    def score(rows: Integers, predicted: Integers) -> float:
        params = get_metadata(spec.function, rows)
        return function(labels[codes[rows]], labels[predicted], **params)

    return ThresholdObjective(classes.positive, by_rows=score, is_slow=True)


def _check_class_count(classes: MetricClasses, parameter: str) -> None:
    if len(classes.classes) > MAX_TABLE_CLASSES:
        raise NotApplicableError(
            f"{parameter} supports {MAX_TABLE_CLASSES} classes at most, and "
            f"y has {len(classes.classes):,}. Use one of {list(LABEL_METRICS)}."
        )


def _check_not_loss(
    spec: MetricSpec, score: CountScore, classes: MetricClasses
) -> None:
    """Reject a function that scores incorrect predictions above correct ones."""
    correct = np.eye(len(classes.classes))
    tables = np.stack([correct, np.roll(correct, 1, axis=1)], axis=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some rates are undefined on these tables
        correct_score, incorrect_score = score(Counts.from_tables(tables), None)
    if incorrect_score > correct_score:
        raise ValueError(
            f"scoring={spec.scoring!r} is a loss: it is higher for incorrect "
            "than for correct predictions, and scoring is maximised. Negate it, or "
            "use make_scorer(metric, greater_is_better=False)."
        )


def _read_costs(cost_matrix: Any, labels: list) -> Floats:
    if isinstance(cost_matrix, Mapping):
        pairs = {(true, predicted) for true in labels for predicted in labels}
        if unknown := [key for key in cost_matrix if key not in pairs]:
            raise ValueError(
                f"cost_matrix has the keys {unknown}. Each key must be a pair "
                f"(true, predicted) of labels from {labels}."
            )
        cost_matrix = [[cost_matrix.get((t, p), 0) for p in labels] for t in labels]
    costs = np.asarray(cost_matrix, dtype=float)
    if costs.shape != (len(labels),) * 2 or not np.isfinite(costs).all():
        raise ValueError(
            f"cost_matrix must contain {len(labels)} x {len(labels)} finite numbers "
            f"(rows: true, columns: predicted labels {labels}); got {cost_matrix!r}."
        )
    return costs


def _make_cell_score(function: Callable, positive: int) -> CountScore:
    @np.errstate(divide="ignore", invalid="ignore")
    def score(counts: Counts, total: float | None) -> Floats:
        return np.asarray(function(**counts.get_cells(positive, total)), dtype=float)

    return score


def _supports_weights(metric: Callable, labels: np.ndarray) -> bool:
    """Return whether `metric` uses `sample_weight`; scorers hide their signature."""
    true, predicted = np.repeat(labels, len(labels)), np.tile(labels, len(labels))
    counts = np.arange(1, len(true) + 1) % 7 + 1  # arbitrary non-uniform integers
    expected = metric(np.repeat(true, counts), np.repeat(predicted, counts))
    try:
        weighted = metric(true, predicted, sample_weight=counts.astype(float))
    except TypeError:
        return False
    return bool(np.isclose(weighted, expected))


def _make_table_score(metric: Callable, labels: np.ndarray) -> CountScore:
    is_weighted = _supports_weights(metric, labels)

    def score_table(table: Floats, total: float | None) -> float:
        cells = np.nonzero(table > 0)
        true, predicted, sizes = labels[cells[0]], labels[cells[1]], table[cells]
        scaled = sizes if total is None else sizes * total / sizes.sum()
        if is_weighted:  # one weighted row per cell
            return metric(true, predicted, sample_weight=scaled)
        if (sizes % 1).any():
            raise ValueError(
                "scoring takes no sample_weight, so the weights would be dropped. "
                "Add that argument to the function."
            )
        repeats = np.rint(scaled).astype(np.intp)
        return metric(np.repeat(true, repeats), np.repeat(predicted, repeats))

    def score(counts: Counts, total: float | None) -> Floats:
        assert counts.tables is not None
        tables = np.moveaxis(counts.tables, 2, 0)
        return np.array([score_table(table, total) for table in tables], dtype=float)

    return score
