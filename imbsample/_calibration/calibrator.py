"""The calibrator: it maps a model's scores to probabilities on the class priors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from imbsample._calibration.softmax import (
    INITIAL_SLOPES,
    WeightedScores,
    compute_log_proba,
    compute_logits,
    compute_margins,
    compute_score_features,
    fit_softmax,
)
from imbsample._calibration.splits import SMALL_CLASS_SIZE, CalibrationSplits
from imbsample._fitting import FitInputs, ModelInputs, read_scores
from imbsample._utils import Estimator, Floats, Integers, fit_or_skip_small_sample

SCORED_ROWS = 15_000  # per class, by default
MIN_SCORED_ROWS = 5
MAX_SCORES = 2_000_000  # rows times classes; a step of the solver then takes 20 ms

type FoldFitter = Callable[[Integers], FittedModel]  # takes the training row indices


class FittedModel(NamedTuple):
    """A fitted model, with what the calibrator needs to know about it."""

    model: Estimator
    class_priors: Floats | None = None  # of its resampled training rows
    rows: Integers | None = None  # the indices of its training rows
    compute_features: Callable[[Estimator, ModelInputs, np.ndarray], Floats] = (
        compute_score_features
    )
    initial_slopes: tuple[float, ...] = INITIAL_SLOPES  # one per score feature

    def use_margins(self) -> FittedModel:
        """Return this model with its decision values as the only score feature."""
        return self._replace(compute_features=compute_margins, initial_slopes=(1.0,))

    def get_log_priors(self) -> Floats | float:
        """Return what the resampled class priors add to the log probabilities."""
        if self.class_priors is None or not hasattr(self.model, "predict_proba"):
            return 0.0
        return np.log(self.class_priors)


class Calibrator(NamedTuple):
    """A softmax with a slope per score feature and an intercept per class.

    `Calibrator()` is the identity: it returns the model's own probabilities.
    """

    slopes: Floats | None = None
    intercepts: Floats | None = None

    @classmethod
    def fit(
        cls,
        final: FittedModel,
        fit_fold: FoldFitter,
        data: FitInputs,
        splits: CalibrationSplits,
        seed: int,
        max_rows: int = SCORED_ROWS,
    ) -> Calibrator:
        """Calibrate `final` on at most about `max_rows` held-out rows per class."""
        holdouts = list(_iter_holdouts(final, fit_fold, data, splits))
        scores = _score_rows(final, holdouts, data, seed, max_rows)
        codes, minority = data.labels.codes, data.labels.minority
        fit_slopes = any((codes[rows] == minority).any() for _, rows in holdouts)
        slopes, intercepts = fit_softmax(scores, final.initial_slopes, fit_slopes)
        return cls(slopes, intercepts - slopes.sum(axis=0) * final.get_log_priors())

    def predict_proba(
        self, fitted: FittedModel, inputs: ModelInputs, classes: np.ndarray
    ) -> Floats:
        """Return the calibrated probabilities, as (n_rows, n_classes)."""
        if self.slopes is None or self.intercepts is None:
            if inputs.offset is not None:
                return np.exp(compute_log_proba(fitted.model, inputs, classes)[0]).T
            return read_scores(fitted.model, "predict_proba", inputs.X, classes)
        features = fitted.compute_features(fitted.model, inputs, classes)
        return softmax(compute_logits(features, self.slopes, self.intercepts), axis=0).T

    def calibrate_linear_model(
        self, coef: Floats, intercept: Floats
    ) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts of the calibrated logits.

        The only score feature must be the model's logits.
        """
        if self.slopes is None or self.intercepts is None:
            return coef, intercept
        slopes, shifts = np.reshape(self.slopes[0], -1), self.intercepts
        shifts = np.diff(shifts) if len(shifts) == 2 else shifts
        return slopes[:, None] * coef, slopes * intercept + shifts

    def to_state(self) -> dict[str, Floats | None]:
        """Return plain values for a pickle."""
        return {"slopes": self.slopes, "intercepts": self.intercepts}

    @classmethod
    def from_state(cls, state: dict[str, Floats | None]) -> Calibrator:
        """Invert `to_state`."""
        return cls(state["slopes"], state["intercepts"])


def _score_rows(
    final: FittedModel,
    holdouts: list[tuple[FittedModel, Integers]],
    data: FitInputs,
    seed: int,
    max_rows: int,
) -> WeightedScores:
    """Score a sample of the rows in `holdouts`, weighted to represent `data`.

    A class with no held-out row is scored by `final`, on its training rows.
    """
    # Not the seed's own stream, which may have generated the user's labels.
    rng = np.random.default_rng(seed).spawn(1)[0]
    classes, codes, class_counts = data.labels
    held_out = np.concatenate([np.zeros(0, np.intp), *(rows for _, rows in holdouts)])
    counts = np.bincount(codes[held_out], minlength=len(classes))
    holdouts = [*holdouts, (final, np.flatnonzero((counts == 0)[codes]))]
    rates = _compute_sampling_rates(np.where(counts, counts, class_counts), max_rows)
    mean_weights = data.class_totals / class_counts.clip(1)
    features, scored, inverses = [], [], []
    for fitted, rows in holdouts:
        probabilities = rates[codes[rows]]
        if data.sample_weight is not None:  # a few heavy rows must not decide the fit
            ratios = data.sample_weight[rows] / mean_weights[codes[rows]].clip(1e-300)
            probabilities = np.where(
                probabilities < 1, probabilities * ratios, ratios > 0
            )
        is_scored = rng.random(len(rows)) < probabilities
        rows = rows[is_scored]
        inverses.append(1 / probabilities[is_scored].clip(max=1))
        if len(rows):
            own = fitted.compute_features(
                fitted.model, data.take_model_inputs(rows), classes
            )
            # A fold may be resampled to other class priors than the final model.
            features.append(own - np.reshape(fitted.get_log_priors(), (-1, 1)))
            scored.append(rows)
    rows = np.concatenate(scored)
    joined = np.concatenate(features, axis=-1)
    return WeightedScores.post_stratify(joined, data, rows, np.concatenate(inverses))


def _iter_holdouts(
    final: FittedModel, fit_fold: FoldFitter, data: FitInputs, splits: CalibrationSplits
) -> Iterator[tuple[FittedModel, Integers]]:
    """Yield models, each with rows that it was not fitted on."""
    if splits.is_single_holdout:
        yield final, splits.splits[0][1]
        return
    # Independent rows that the sampler dropped are held out from the final model too,
    # and its own scores are the ones to calibrate.
    is_seen = np.ones(data.n_rows, bool)
    if splits.is_independent and final.rows is not None:
        is_seen = np.bincount(final.rows, minlength=data.n_rows) > 0
    for train, test in splits.splits:
        yield final, test[~is_seen[test]]
        if is_seen[test].any():
            yield _fit_or_oversample(fit_fold, data, train), test[is_seen[test]]


def _fit_or_oversample(
    fit_fold: FoldFitter, data: FitInputs, train: Integers
) -> FittedModel:
    """Fit on `train`. If it has too few minority rows, as for SMOTE, repeat some."""
    count = int(data.labels.counts[data.labels.minority])
    fitted = fit_or_skip_small_sample(lambda: fit_fold(train), count, SMALL_CLASS_SIZE)
    if fitted is not None:
        return fitted
    is_minority = data.labels.codes[train] == data.labels.minority
    return fit_fold(np.r_[train[~is_minority], np.resize(train[is_minority], count)])


def _compute_sampling_rates(counts: Integers, max_rows: int) -> Floats:
    """Return, for each class, the probability that one of its rows is scored."""
    # Half of `MAX_SCORES` is allocated equally to the classes, half in proportion.
    fractions = (1 / len(counts) + counts / counts.sum()) / 2
    sizes = (fractions * MAX_SCORES / len(counts)).clip(MIN_SCORED_ROWS, max_rows)
    return (sizes / counts.clip(1)).clip(max=1)
