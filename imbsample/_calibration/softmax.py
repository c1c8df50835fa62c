"""Score features, and the softmax regression that maps them to probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from imbsample._data import find_negligible_classes
from imbsample._fitting import FitInputs, ModelInputs, read_margins, read_scores
from imbsample._utils import Estimator, Floats, Integers

# A probability p gives two features log(p + floor): one for votes that reach 0, and one
# for models that distinguish 0.999 from 0.99999.
PROBABILITY_FLOORS = (1e-2, 1e-7)
INITIAL_SLOPES = (0.5, 0.5)  # these reproduce the model's own odds
SLOPE_BOUNDS = (1e-3, 10.0)  # positive, to preserve the ranking
MAX_ITERATIONS = 150  # two classes take about 20; a thousand gain nothing from more
MIN_PROBABILITY = 1e-30  # a float32 probability can be exactly 0
MAX_CLASS_SLOPES = 32  # with more classes, they all have the same slopes
UNPOOLED_ROWS = 1000  # per class, with the highest loss; the others hardly differ


class WeightedScores(NamedTuple):
    """The score features of some rows, with their classes and weights."""

    features: Floats  # (n_features, n_classes, n_rows)
    codes: Integers
    weights: Floats

    @classmethod
    def post_stratify(
        cls, features: Floats, data: FitInputs, rows: Integers, weights: Floats
    ) -> WeightedScores:
        """Return the scores of `rows`, with `weights` scaled to the class totals."""
        codes, class_count = data.labels.codes[rows], len(data.labels.classes)
        if (row_weights := data.population_weights) is not None:
            weights = weights * row_weights[rows]
        totals = np.bincount(codes, weights, class_count)
        factors = np.divide(data.class_totals, totals, out=0 * totals, where=totals > 0)
        return cls(features, codes, weights * factors[codes])


def compute_score_features(
    model: Estimator, inputs: ModelInputs, classes: np.ndarray
) -> Floats:
    """Return two increasing functions of the scores, as (2, n_classes, n_rows)."""
    if hasattr(model, "predict_proba"):
        proba = read_scores(model, "predict_proba", inputs.X, classes)
        by_class = np.array(proba.T, dtype=np.float64, order="C")
        return np.array([np.log(by_class + floor) for floor in PROBABILITY_FLOORS])
    margins = read_margins(model, inputs.X, classes)
    return np.array([np.arcsinh(margins), margins])


def compute_log_proba(
    model: Estimator, inputs: ModelInputs, classes: np.ndarray
) -> Floats:
    """Return the log probabilities, with any offset, as (1, n_classes, n_rows)."""
    proba = read_scores(model, "predict_proba", inputs.X, classes)
    log_proba = np.log(proba.astype(float).T.clip(MIN_PROBABILITY))
    if inputs.offset is not None:
        log_proba = log_softmax(log_proba + to_class_logits(inputs.offset), axis=0)
    return log_proba[None]


def compute_margins(
    model: Estimator, inputs: ModelInputs, classes: np.ndarray
) -> Floats:
    """Return the decision values, as (1, n_classes, n_rows)."""
    return read_margins(model, inputs.X, classes)[None]


def to_class_logits(offsets: Floats) -> Floats:
    """Return offsets as (n_classes, n_rows), for two classes too."""
    return offsets.T if offsets.ndim == 2 else np.array([0 * offsets, offsets])


def compute_logits(features: Floats, slopes: Floats, intercepts: Floats) -> Floats:
    """Return (n_classes, n_rows). `slopes` is (n_features,) or has a class axis too."""
    if slopes.ndim == 1:
        return np.tensordot(slopes, features, 1) + intercepts[:, None]
    return np.einsum("fk,fkn->kn", slopes, features) + intercepts[:, None]


def fit_softmax(
    scores: WeightedScores, initial_slopes: tuple[float, ...], fit_slopes: bool
) -> tuple[Floats, Floats]:
    """Return the slopes and intercepts that maximise the penalised likelihood.

    Mean probabilities then equal the class priors. The slopes are shrunk towards
    `initial_slopes`. Scores of training rows are optimistic: use `fit_slopes=False`.

    With more than two classes, each has its own slopes. Shared ones would be fitted to
    separating the majority classes from each other, and would flatten the others.
    A single feature is a temperature, which keeps a linear model linear.
    """
    features, codes, weights = scores
    slope_count, class_count, _ = features.shape
    rows, weights = _pool_rows(
        np.tensordot(initial_slopes, features, 1), codes, weights
    )
    features, codes = features.take(rows, axis=2), codes[rows]
    min_total = 1e-12 * weights.sum()  # for a class with no weight
    totals = np.maximum(np.bincount(codes, weights, class_count), min_total)
    # In units of minority rows, the penalty matters less as their number grows.
    counts = np.bincount(codes, minlength=class_count)
    is_ignored = find_negligible_classes(counts) | (totals <= min_total)
    minority = np.where(is_ignored, np.inf, totals).argmin()
    weights = weights * counts[minority] / totals[minority]
    true_class = codes, np.arange(len(codes))
    by_class = fit_slopes and slope_count > 1 and 2 < class_count <= MAX_CLASS_SLOPES
    initial = np.array(initial_slopes)
    if by_class:
        initial = np.repeat(initial[:, None], class_count, axis=1)
    # With these scales every class has about the same curvature, which saves most
    # iterations when there are many classes.
    class_scales = np.sqrt(totals[minority] / totals).clip(max=1)
    slope_scales = (
        np.tile(class_scales, slope_count) if by_class else np.ones(slope_count)
    )
    scales = np.r_[slope_scales, class_scales]

    def unpack(scaled: Floats) -> tuple[Floats, Floats]:
        slopes, intercepts = np.split(scaled * scales, [initial.size])
        return slopes.reshape(initial.shape), intercepts

    def compute_loss(scaled: Floats) -> tuple[float, Floats]:
        slopes, intercepts = unpack(scaled)
        logits = compute_logits(features, slopes, intercepts)
        logits -= logits.max(axis=0)
        true_logits = logits[true_class]
        error = np.exp(logits, out=logits)
        total = error.sum(axis=0)
        error *= weights / total
        error[true_class] -= weights
        shift = (slopes - initial).ravel()
        loss = weights @ (np.log(total) - true_logits) + shift @ shift / 2
        by_slope = np.einsum("fkn,kn->fk" if by_class else "fkn,kn->f", features, error)
        return loss, np.r_[by_slope.ravel() + shift, error.sum(axis=1)] * scales

    start = np.r_[initial.ravel(), np.log(totals / totals.sum())] / scales
    limits = SLOPE_BOUNDS if fit_slopes else (initial, initial)
    bounds = [*zip(*(limit / slope_scales for limit in limits), strict=True)]
    bounds += [(None, None)] * class_count
    options = {"maxiter": MAX_ITERATIONS}
    result = minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return unpack(result.x)


def _pool_rows(
    logits: Floats, codes: Integers, weights: Floats
) -> tuple[Integers, Floats]:
    """Keep each class's rows of highest loss, and pool the others in runs by loss."""
    kept, pooled = [], []
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(logits[code, rows] - logsumexp(logits[:, rows], 0))]
        head, step = min(UNPOOLED_ROWS, len(rows)), len(rows) // UNPOOLED_ROWS + 1
        starts = np.append(np.arange(head), np.arange(head, len(rows), step))
        kept.append(rows[(starts + np.append(starts[1:], len(rows))) // 2])
        pooled.append(np.add.reduceat(weights[rows], starts))
    return np.concatenate(kept), np.concatenate(pooled)
