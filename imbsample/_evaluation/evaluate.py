"""Score a test set with a fitted classifier, and assemble its evaluation."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from imbsample._data import (
    Labels,
    check_in_memory,
    check_weights,
    count_rows,
    find_negligible_classes,
    find_smallest_class,
    read_labels,
)
from imbsample._evaluation.bootstrap import (
    compute_metric_intervals,
    compute_rate_intervals,
    draw_replicates,
)
from imbsample._evaluation.estimates import (
    ScoredRows,
    compute_metrics,
    compute_row_terms,
    make_calibration_bins,
    select_bin_ends,
)
from imbsample._evaluation.result import ClassifierEvaluation
from imbsample._fitting import (
    encode_groups,
    get_label_indices,
    get_positive_code,
    predict_codes,
    read_margins,
    read_scores,
)
from imbsample._scoring import Ranking, compute_ranking
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    Mask,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)


def evaluate_classifier(
    model: Estimator,
    X: Data,
    y: Vector,
    *,
    alert_rates: float | Sequence[float] = (0.001, 0.01),
    sample_weight: Vector = None,
    groups: Vector = None,
    pos_label: Label = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
) -> ClassifierEvaluation:
    """Measure ranking, calibration and alerts on a test set, with confidence intervals.

    The intervals come from a bootstrap of the test set. They do not include the
    variation from training the model again.

    Parameters
    ----------
    model : classifier
        Fitted. Rows are ranked by `predict_proba`, or else by `decision_function`, or
        else by `predict`. The metrics of probabilities require the first.
    X : array, list, sparse matrix or frame of shape (n_samples, n_features)
        Rows that the model was not fitted on.
    y : array-like of shape (n_samples,)
        Their labels.
    alert_rates : float or sequence of float, default=(0.001, 0.01)
        Fractions of the total weight to flag, highest score first. Rows that tie at
        the threshold count in proportion.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights, such as a sampler's `sample_weight_`. Their scale has no
        effect: a row of weight 10 is one observation, not ten.
    groups : array-like of shape (n_samples,), default=None
        Identifies correlated rows, such as one customer's. Groups are resampled whole.
    pos_label : label, default=None
        The class to evaluate against all others. None selects the minority class of
        `y`, by weight.
    confidence : float, default=0.95
        The level of each two-sided interval.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the bootstrap. The estimates do not depend on it.

    Returns
    -------
    ClassifierEvaluation

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import evaluate_classifier
    >>> X, y = make_classification(8000, weights=[0.97], random_state=0)
    >>> model = LogisticRegression().fit(X[:4000], y[:4000])
    >>> result = evaluate_classifier(model, X[4000:], y[4000:], random_state=0)
    >>> estimate, lower, upper = result.metrics["recall@0.01"]
    >>> lower < estimate < upper
    True
    """
    check_param("model", model, method="predict")
    rates = _check_alert_rates(alert_rates)
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(f"confidence must lie between 0 and 1; got {confidence!r}.")
    rng = np.random.default_rng(draw_seed(random_state))
    rows, label = _score_rows(model, X, y, sample_weight, groups, pos_label)

    ranking = compute_ranking(rows.scores, rows.is_positive, rows.weights)
    terms = compute_row_terms(rows)
    if rows.weights is not None:
        terms = {name: term * rows.weights for name, term in terms.items()}
    sums = {name: term.sum() for name, term in terms.items()}
    ends = select_bin_ends(ranking, rates)
    if rows.is_probability:
        calibration_ends, predicted = make_calibration_bins(ranking)
        ends = np.union1d(ends, calibration_ends)
    binned = Ranking._make(part[ends] for part in ranking)
    replicates = draw_replicates(rows, binned, terms, confidence, rng)
    estimates = compute_metrics(ranking, sums, rates)
    binned_estimates = compute_metrics(binned, sums, rates)

    thresholds, tp, fp = binned
    calibration = None
    if rows.is_probability:
        bins = np.searchsorted(ends, calibration_ends)
        observed = np.diff(tp[bins], prepend=0) / np.diff((tp + fp)[bins], prepend=0)
        lower, upper = compute_rate_intervals(replicates, bins)
        calibration = {
            "predicted": predicted,
            "observed": observed,
            "lower": np.minimum(lower, observed),
            "upper": np.maximum(upper, observed),
        }
    return ClassifierEvaluation(
        compute_metric_intervals(replicates, estimates, binned_estimates, rates),
        curve={
            "threshold": thresholds,
            "alert_rate": (tp + fp) / (tp[-1] + fp[-1]),
            "precision": tp / (tp + fp),
            "recall": tp / tp[-1],
        },
        calibration=calibration,
        pos_label=label,
        alert_rates=rates,
        confidence=float(confidence),
        n_rows=len(rows.scores),
        n_positives=int(rows.is_positive.sum()),
        n_groups=None if rows.groups is None else int(rows.groups.max()) + 1,
    )


def _check_alert_rates(alert_rates: float | Sequence[float]) -> list[float]:
    rates = np.atleast_1d(alert_rates)
    is_numeric = rates.ndim == 1 and rates.dtype.kind in "iuf"
    if not (is_numeric and ((rates > 0) & (rates <= 1)).all()):
        raise ValueError(
            "alert_rates must be fractions above 0 and at most 1, such as 0.01 for 1%; "
            f"got {alert_rates!r}."
        )
    return list(dict.fromkeys(map(float, rates)))


def _score_rows(
    model: Estimator,
    X: Data,
    y: Vector,
    sample_weight: Vector,
    groups: Vector,
    pos_label: Label,
) -> tuple[ScoredRows, Label]:
    """Check the inputs; return the rows of positive weight and the positive label."""
    check_in_memory(X)
    labels = read_labels(y)
    if count_rows(X) != (row_count := len(labels.codes)):
        raise ValueError(f"X has {count_rows(X):,} rows, and y has {row_count:,}.")
    weights = check_weights(sample_weight, row_count)
    positive = _select_positive_class(labels, weights, pos_label)
    keep = slice(None) if weights is None or weights.all() else weights > 0
    group_codes = None if groups is None else _read_groups(groups, row_count, keep)
    scores, is_probability = _predict_scores(model, X, labels.classes, positive)
    if not (is_finite := np.isfinite(scores[keep])).all():
        raise ValueError(
            f"model returned NaN or infinite scores for {np.sum(~is_finite):,} rows."
        )
    weights = None if weights is None else weights[keep] / weights.max()
    is_positive = labels.codes[keep] == positive
    rows = ScoredRows(scores[keep], is_positive, weights, group_codes, is_probability)
    return rows, labels.classes.tolist()[positive]


def _select_positive_class(
    labels: Labels, weights: Floats | None, pos_label: Label
) -> int:
    totals = labels.counts if weights is None else np.bincount(labels.codes, weights)
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "y must have two or more classes of positive weight; got "
            f"{labels.classes[totals > 0].tolist()}. Use a stratified test set."
        )
    if pos_label is None:
        is_negligible = find_negligible_classes(labels.counts * (totals > 0))
        return find_smallest_class(np.where(is_negligible, np.inf, totals))
    if not totals[positive := get_positive_code(labels, pos_label)]:
        raise ValueError(f"sample_weight is 0 for every row of {pos_label=}.")
    return positive


def _read_groups(groups: Vector, row_count: int, keep: Mask | slice) -> Integers:
    values = np.asarray(groups)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(f"groups has shape {values.shape}, not ({row_count},).")
    codes = encode_groups(values[keep])
    if not codes.any():
        raise ValueError(
            "groups must have two or more distinct values to resample; got one. Pass "
            "groups=None if the rows are independent."
        )
    return codes


def _predict_scores(
    model: Estimator, X: Data, classes: np.ndarray, positive: int
) -> tuple[Floats, bool]:
    """Return each row's score for `classes[positive]`, and if it is a probability."""
    model_classes = np.asarray(getattr(model, "classes_", classes))
    try:
        column = get_label_indices(classes, model_classes)[positive]
    except ValueError:
        raise ValueError(
            f"y must have only labels in model.classes_, {model_classes.tolist()}; got "
            f"{classes.tolist()}. Encode y as it was for fit."
        ) from None
    if hasattr(model, "predict_proba"):
        scores = read_scores(model, "predict_proba", X, model_classes)[:, column]
        return np.ascontiguousarray(scores, np.result_type(scores, np.float32)), True
    if hasattr(model, "decision_function"):
        scores = read_margins(model, X, model_classes)[column]
        return scores * (2 if len(model_classes) == 2 else 1), False  # it halves them
    return (predict_codes(model, X, model_classes) == column).astype(float), False
