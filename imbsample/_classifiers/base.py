"""Base classes of the classifiers that wrap another estimator."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from imbsample._calibration import Calibrator, FittedModel
from imbsample._data import check_columns, get_column_names
from imbsample._fitting import (
    FitInputs,
    ModelInputs,
    Params,
    get_group_consumer,
    get_group_params,
    make_router,
    predict_codes,
    read_scores,
    read_target,
    route_params,
)
from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Vector,
    check_cloneable,
    explain_clone_errors,
    get_final_step,
)


class MetaClassifier(Versioned, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Base of the wrappers. Subclasses define `_fit`.

    `X` is never converted, so checking its values is left to the inner estimator.
    Each prediction method starts with `_check_predict_input`.
    """

    estimator_: Estimator

    # Whether `predict_proba` undoes this estimator's own change of the class priors.
    _is_prior_corrected: ClassVar = False
    # Whether it is calibrated on held-out rows, whatever the inner estimator is.
    _is_held_out_calibrated: ClassVar = False

    # A wrapper always uses the weights it is given, so they need no request.
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector = None, **params: Any
    ) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Its rows reach the inner estimator in the same container.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. They follow their rows to the inner estimator, and count in
            the class priors. A sampler never gets the rows of zero weight.
        **params : dict
            `groups` keeps groups whole in any held-out folds, and names that start
            with `sampler__` go to any sampler. The rest goes to the inner `fit`,
            reduced to its rows if it has one value per row.

        Returns
        -------
        self
        """
        self._fit(self._check_fit_input(X, y, sample_weight, params))
        return self

    def _fit(self, data: FitInputs) -> None:
        raise NotImplementedError

    def _get_estimator(self) -> Estimator:
        """Return the unfitted inner estimator. Override this to supply a default."""
        return self.estimator

    def _make_default_estimators(self) -> dict[str, Estimator]:
        """Return a new default for each estimator parameter that accepts None."""
        return {}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including nested ones of a default estimator or sampler."""
        for name, default in self._make_default_estimators().items():
            is_nested = any(key.startswith(f"{name}__") for key in params)
            if is_nested and params.get(name, getattr(self, name)) is None:
                params[name] = default
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        with explain_clone_errors():
            return super().__sklearn_clone__()

    def _is_prefit(self) -> bool:
        """Return whether `fit` uses the inner estimator without refitting it."""
        return isinstance(self._get_estimator(), FrozenEstimator)

    def _get_splitter(self) -> Any:
        """Return the `cv` that can receive `groups`, or None if there is none."""
        return None

    def _get_consumers(self) -> dict[str, Any]:
        """Return the "splitter", "sampler" and "scorer" that can receive metadata."""
        splitter = self._get_splitter()
        return {} if splitter is None else {"splitter": splitter}

    def _check_fit_input(
        self, X: Data, y: Vector, sample_weight: Vector, params: Params
    ) -> FitInputs:
        """Check the arguments; set `classes_` and the feature count and names."""
        X, labels = read_target(X, y)
        self.__dict__.pop("n_features_in_", None)  # documents have no columns to count
        validate_data(self, X, skip_check_array=True)
        routed = route_params(
            self, self._get_estimator(), sample_weight, params, self._get_consumers()
        )
        data = FitInputs.from_routed(X, labels, routed)
        if not self._is_prefit():  # a fitted model keeps the classes that it has
            check_cloneable(self._get_estimator())
            data = data.drop_zero_weight_classes()
        self.classes_ = data.labels.classes
        return data

    def _forward_groups(self, data: FitInputs) -> None:
        """Add `groups` to the fit parameters, if the inner estimator splits by them."""
        groups = data.split_params.get("groups")
        data.fit_params.update(get_group_params(self._get_estimator(), groups))

    def _check_predict_input(self, X: Data, fitted_attribute: str) -> None:
        """Raise if unfitted, or if the column names of `X` differ from `fit`'s."""
        # scikit-learn's full checks would dominate the prediction of one row.
        if not hasattr(self, fitted_attribute):
            check_is_fitted(self, fitted_attribute)
        expected = getattr(self, "feature_names_in_", None)
        if expected is None or self._selects_columns():
            return
        if (names := get_column_names(X)) and names != expected.tolist():
            check_columns(type(self).__name__, len(expected), expected, X)

    def _selects_columns(self) -> bool:
        """Return whether a prediction finds its columns by name, among any others."""
        return False

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where the metadata given to `fit` goes when routing is enabled."""
        estimator, consumers = self._get_estimator(), self._get_consumers()
        router = make_router(type(self).__name__, estimator, consumers)
        return router.add_self_request(self)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._get_estimator())
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags


class CalibratedClassifier(MetaClassifier):
    """Base of the wrappers whose probabilities come from a `Calibrator`."""

    cv: Any
    _calibrator: dict[str, Floats | None]  # from `Calibrator.to_state`

    def predict_proba(self, X: Data) -> Floats:
        """Return class probabilities, calibrated to the class priors seen in `fit`."""
        self._check_predict_input(X, "_calibrator")
        return self._predict_calibrated(self._make_model_inputs(X))

    def predict(self, X: Data) -> np.ndarray:
        """Return the most probable class; `ThresholdClassifierCV` tunes a threshold."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _predict_calibrated(self, inputs: ModelInputs) -> Floats:
        calibrator = Calibrator.from_state(self._calibrator)
        return calibrator.predict_proba(self._get_fitted_model(), inputs, self.classes_)

    def _make_model_inputs(self, X: Data) -> ModelInputs:
        """Return what `_get_fitted_model` reads."""
        return ModelInputs(X)

    def _get_fitted_model(self) -> FittedModel:
        """Return the model whose scores are calibrated."""
        return FittedModel(self.estimator_)

    def _get_splitter(self) -> Any:
        return get_group_consumer(None if isinstance(self.cv, str) else self.cv)


class ImportancesMixin:
    """For a wrapper that ranks rows as one fitted model does, from the same columns."""

    estimator_: Estimator

    def _get_predictor(self) -> Estimator:
        """Return that model, or raise an AttributeError if there is none."""
        return self.estimator_

    def _get_predictor_attribute(self, name: str) -> Floats:
        # A sampler preserves the columns, and a transformer does not.
        return getattr(get_final_step(self._get_predictor(), "transform"), name)

    def _get_linear_term(self, name: str) -> Floats:
        return self._get_predictor_attribute(name)

    @property
    def feature_importances_(self) -> Floats:
        """The importances of the fitted model, if it has any."""
        return self._get_predictor_attribute("feature_importances_")

    @property
    def coef_(self) -> Floats:
        """The coefficients of the fitted model, if it has any."""
        return self._get_linear_term("coef_")

    @property
    def intercept_(self) -> Floats:
        """The intercept of the fitted model, if it has one."""
        return self._get_linear_term("intercept_")


class CalibratedImportancesMixin(ImportancesMixin):
    """For such a wrapper with a calibrator: `coef_` describes `predict_proba`."""

    _calibrator: dict[str, Floats | None]

    def _get_linear_term(self, name: str) -> Floats:
        calibrator = Calibrator.from_state(self._calibrator)
        if calibrator.slopes is None:
            return self._get_predictor_attribute(name)
        coef, intercept = map(self._get_predictor_attribute, ("coef_", "intercept_"))
        if len(calibrator.slopes) > 1:
            raise AttributeError(f"{name} does not describe this calibrated output.")
        coef, intercept = calibrator.calibrate_linear_model(coef, intercept)
        return coef if name == "coef_" else intercept


def estimator_has(method: str) -> Callable[[MetaClassifier], bool]:
    """Return a check for `available_if`: the inner estimator offers `method`."""

    def check(wrapper: MetaClassifier) -> bool:
        is_fitted = hasattr(wrapper, "estimator_")
        estimator = wrapper.estimator_ if is_fitted else wrapper._get_estimator()
        return hasattr(estimator, method)

    return check


class DelegatingClassifier(ImportancesMixin, MetaClassifier):
    """A wrapper that changes the fit, and returns the inner model's predictions."""

    classes_: np.ndarray

    def predict(self, X: Data) -> np.ndarray:
        """Return the label that the fitted model gives each row of `X`."""
        self._check_predict_input(X, "estimator_")
        return self.classes_[predict_codes(self.estimator_, X, self.classes_)]

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """Return the fitted model's probabilities, which are not calibrated."""
        self._check_predict_input(X, "estimator_")
        return read_scores(self.estimator_, "predict_proba", X, self.classes_)

    @available_if(estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of `predict_proba`."""
        self._check_predict_input(X, "estimator_")
        return read_scores(self.estimator_, "predict_log_proba", X, self.classes_)

    @available_if(estimator_has("decision_function"))
    def decision_function(self, X: Data) -> Floats:
        """Return the fitted model's decision values."""
        self._check_predict_input(X, "estimator_")
        return read_scores(self.estimator_, "decision_function", X, self.classes_)
