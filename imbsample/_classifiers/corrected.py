"""The base of the classifiers that correct a model for its inclusion probabilities."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imbsample._calibration import FittedModel, compute_log_proba
from imbsample._classifiers.sampling_base import PilotedClassifier
from imbsample._data import count_rows
from imbsample._fitting import ModelInputs, Preprocessed, Preprocessor
from imbsample._offsets import (
    CORRECTIONS,
    ExtraPilots,
    is_weighted_linear,
    stack_with_pilot,
)
from imbsample._sampler import DiversifiedUnderSampler, get_selection_rule
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    NotApplicableError,
    Sampler,
    Vector,
    check_param,
)

LINEAR_TILT = 0.85  # at 1, a few large weights dominate the coefficient error
PRIOR_FRACTION = 0.1  # of the linear pilot's probability; it bounds the weights


class CorrectedClassifier(PilotedClassifier):
    """A wrapper with a `correction` parameter, which accepts the caller's `offset`."""

    correction: str
    correction_: str | None
    _extra_pilots: ExtraPilots

    # As with weights, an offset that is given is always used.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}

    def fit(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector = None,
        offset: Vector = None,
        **params: Any,
    ) -> Self:
        """Sample, fit the classifier, and correct it for the sampling.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Its rows reach `estimator` in the same container.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. They follow the sampled rows to `estimator`, and count in the
            class priors. Rows of zero weight are dropped first.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            Known log-odds of `classes_[1]`, such as log(exposure) or those of a prior
            model; with more classes, one column each. The model learns the remainder.
            This requires `correction="offset"`, or "auto" with a model that takes one.
        **params : dict
            `groups` keeps groups whole in any held-out folds. The rest goes to
            `estimator.fit`, reduced to the sample if it has one value per row. Pass
            validation rows like `X`: neither sampled nor transformed.

        Returns
        -------
        self
        """
        check_param("correction", self.correction, ("auto", *CORRECTIONS))
        data = self._check_fit_input(X, y, sample_weight, params)
        offset = check_offset(offset, data.n_rows, len(self.classes_))
        self._fit(data._replace(offset=offset))
        self._has_offset = offset is not None
        return self

    def predict_proba(self, X: Data, offset: Vector = None) -> Floats:
        """Return class probabilities, calibrated to the class priors seen in `fit`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            As in `fit`, which must have had one. None is zero: an exposure of 1.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        self._check_predict_input(X, "_calibrator")
        inputs = self._make_model_inputs(X)
        if offset is not None:
            if not getattr(self, "_has_offset", False):
                raise ValueError("offset was not passed to fit. Pass it to both.")
            offset = check_offset(offset, count_rows(inputs.X), len(self.classes_))
        return self._predict_calibrated(inputs._replace(offset=offset))

    def predict(self, X: Data, offset: Vector = None) -> np.ndarray:
        """Return the most probable class; `ThresholdClassifierCV` tunes a threshold."""
        codes = self.predict_proba(X, offset).argmax(axis=1)
        return self.classes_[codes]

    def _configure_for_linear_model(
        self, sampler: Sampler, prepared: Preprocessed
    ) -> None:
        """Resolve an "auto" pilot, if the model is linear and is to get weights.

        A row's influence on the coefficients follows the linear model's own odds. Trees
        would give a huge weight to rows that are easy for them and hard for it.
        """
        if (
            is_weighted_linear(prepared.pipeline.classifier)
            and self.correction in ("auto", "weights")
            and isinstance(sampler, DiversifiedUnderSampler)
            and get_selection_rule(sampler).needs_pilot
            and sampler.pilot == "auto"
        ):
            tilt = LINEAR_TILT if sampler.tilt == "auto" else sampler.tilt
            sampler.set_params(pilot=_make_linear_pilot(), tilt=tilt)

    def _is_stacked(self) -> bool:
        """Return whether the pilot is part of the fitted predictor."""
        return self.correction_ == "stacking" and self._sampler is not None

    def _selects_columns(self) -> bool:
        return self._preprocessor.get("input_types") is not None

    def _make_model_inputs(self, X: Data) -> ModelInputs:
        return Preprocessor.from_state(self._preprocessor).transform(
            X, self._is_stacked()
        )

    def _check_model_alone(self) -> None:
        if self._is_stacked():
            raise AttributeError(
                'With correction_="stacking" the pilot is part of the predictor, so '
                "the model's coefficients and importances do not describe it. Use "
                'sklearn.inspection.permutation_importance, or correction="weights".'
            )


def check_offset(offset: Vector, row_count: int, class_count: int) -> Floats | None:
    """Return the caller's `offset` as finite floats of the required shape."""
    if offset is None:
        return None
    values = np.asarray(offset, dtype=np.float64)
    shape = (row_count,) if class_count == 2 else (row_count, class_count)
    if class_count == 2 and values.shape == (row_count, 1):
        values = values.ravel()
    if values.shape != shape:
        raise ValueError(f"offset must have shape {shape}; got {values.shape}.")
    if invalid_count := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(
            f"offset must be finite; got {invalid_count:,} NaN or infinite values. "
            "Drop the rows of zero exposure."
        )
    return values


def make_fitted_model(
    model: Estimator, correction: str | None, sampler: Sampler, pilots: ExtraPilots
) -> FittedModel:
    """Return `model` with the score features that its `correction` requires."""
    if correction == "stacking":
        return stack_with_pilot(model, sampler, pilots)
    if correction is None or not hasattr(model, "predict_proba"):
        return FittedModel(model)
    return FittedModel(model, compute_features=compute_log_proba, initial_slopes=(1.0,))


def _make_linear_pilot() -> Estimator:
    """Return a logistic regression mixed with the prior, as it overfits wide data."""
    members = [
        ("logistic", LogisticRegression(max_iter=1000)),
        ("prior", DummyClassifier()),
    ]
    weights = [1 - PRIOR_FRACTION, PRIOR_FRACTION]
    mixture = VotingClassifier(members, voting="soft", weights=weights)
    return make_pipeline(StandardScaler(with_mean=False), mixture)


def make_offset_error(estimator: Estimator) -> NotApplicableError:
    """Return the error for a failed fit with an offset, which has no alternative."""
    return NotApplicableError(
        f"With an offset, the mean probabilities of {type(estimator).__name__} are far "
        "from the class priors: it ignores the offset or has not converged. Regularise "
        'it more, or use correction="auto" and pass no offset.'
    )
