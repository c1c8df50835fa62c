"""A sampler and a classifier as one estimator, with calibrated probabilities."""

from typing import Any

import numpy as np

from imbsample._calibration import Calibrator, FittedModel, make_preprocessed_splits
from imbsample._classifiers.base import CalibratedClassifier, CalibratedImportancesMixin
from imbsample._classifiers.sampling_base import SamplingClassifier
from imbsample._fitting import (
    FitInputs,
    Resampled,
    is_linear,
    resample,
    scale_sample_sizes,
)
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import Estimator, Integers, RandomState, Sampler, draw_seed


class ResampledClassifier(
    CalibratedImportancesMixin, CalibratedClassifier, SamplingClassifier
):
    """Resample, fit a classifier, and calibrate it to the original class priors.

    Unlike a pipeline, it carries `sample_weight` past the sampler. Its probabilities
    come from a calibration on held-out rows that were not resampled, which is valid for
    any sampler and any model, and keeps a binary model's ranking.

    Parameters
    ----------
    estimator : classifier
        It needs `predict_proba` or `decision_function`. The transformers of a pipeline
        are fitted on all rows, and the sampler gets their output.
    sampler : sampler, default=None
        Any imbalanced-learn sampler; None is `DiversifiedUnderSampler()`.
    cv : "auto", int, splitter or iterable of splits, default="auto"
        Where the calibration's held-out rows come from. "auto" fits on as few of 3
        stratified folds as hold 100 minority rows, and then on all rows. From 1,500
        minority rows it fits once, and holds out 3% to 10% of the rows. Any other
        value uses all its splits, and then fits on all rows.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and a sampler that has no seed of its own.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone, uncorrected. XGBoost is fitted on class indices.
    sampler_ : sampler
        The fitted sampler. Its input was the rows at `train_indices_`.
    train_indices_ : ndarray
        Indices of the rows that were resampled for `estimator_`.
    n_rows_fit_ : int
        How many rows `estimator_` was fitted on.
    feature_importances_ : ndarray
        Those of `estimator_`, which sets the ranking, if it has them.
    coef_, intercept_ : ndarray
        For a linear model, those of the calibrated log-odds.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import ResampledClassifier
    >>> X, y = make_classification(5000, weights=[0.95], flip_y=0, random_state=0)
    >>> model = ResampledClassifier(LogisticRegression(), random_state=0).fit(X, y)
    >>> model.n_rows_fit_, round(float(model.predict_proba(X)[:, 1].mean()), 2)
    (500, 0.05)
    """

    _is_prior_corrected = _is_held_out_calibrated = True

    def __init__(
        self,
        estimator: Estimator,
        sampler: Sampler = None,
        *,
        cv: Any = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.sampler = sampler
        self.cv = cv
        self.random_state = random_state

    def _fit(self, data: FitInputs) -> None:
        seed = draw_seed(self.random_state)
        prepared = self._preprocess(data)
        sampler = prepared.adapt_sampler(self._make_sampler(seed))
        data, classifier = prepared.data, prepared.pipeline.classifier
        is_used = np.ones(data.n_rows, bool)
        if data.sample_weight is not None:
            is_used = data.sample_weight > 0
        if isinstance(self.cv, str):  # the user's own splits index all rows
            data = data.drop_zero_weights()
        splits = make_preprocessed_splits(
            prepared._replace(data=data), self.cv, seed, True
        )
        training = data
        if splits.is_single_holdout:
            train, test = splits.splits[0]
            training = data.take_rows(train)
            is_used[np.flatnonzero(is_used)[test]] = False
        kept = resample(scale_sample_sizes(sampler, training, data, False), training)
        final = _fit_model(classifier, kept)
        if is_linear(final.model, len(self.classes_)):  # and stays so when calibrated
            final = final.use_margins()
        self.estimator_, self._sampler = prepared.assemble(final.model), kept.sampler
        self.n_rows_fit_ = kept.data.n_rows
        # One bit per row, because indices would be most of a pickle.
        bits = None if is_used.all() else np.packbits(~is_used)
        self._excluded_rows: dict[str, Any] = {"n_rows": len(is_used), "bits": bits}

        def fit_fold(train: Integers) -> FittedModel:
            part = data.take_rows(train)
            kept = resample(scale_sample_sizes(sampler, part, data), part)
            fitted = _fit_model(classifier, kept)
            return fitted._replace(compute_features=final.compute_features)

        calibrator = Calibrator.fit(final, fit_fold, data, splits, seed)
        self._calibrator = calibrator.to_state()

    @property
    def train_indices_(self) -> Integers:
        """Indices of the rows that were resampled for `estimator_`."""
        n_rows, bits = self._excluded_rows["n_rows"], self._excluded_rows["bits"]
        if bits is None:
            return np.arange(n_rows)
        return np.flatnonzero(np.unpackbits(bits, count=n_rows) == 0)

    def _make_default_sampler(self) -> DiversifiedUnderSampler:
        return DiversifiedUnderSampler()

    def _get_fitted_model(self) -> FittedModel:
        fitted, slopes = FittedModel(self.estimator_), self._calibrator["slopes"]
        return (
            fitted.use_margins() if slopes is not None and len(slopes) == 1 else fitted
        )


def _fit_model(classifier: Estimator, kept: Resampled) -> FittedModel:
    priors = kept.data.labels.counts.clip(1) / kept.data.n_rows
    return FittedModel(kept.data.fit(classifier), priors, kept.rows)
