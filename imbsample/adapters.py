"""Encode arbitrary labels for a model or a sampler that requires 0 to K-1.

The wrappers and the comparison apply these to XGBoost and `InstanceHardnessThreshold`
automatically. Wrap any other object with that requirement explicitly.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from imbsample._data import read_labels
from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Vector,
    convert_input_errors,
)

__all__ = ["CodedClassifier", "CodedSampler"]


class _Adapter(Versioned, BaseEstimator):
    """Delegates parameters, metadata requests and fitted attributes to `estimator`."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of `estimator` need no prefix."""
        prefixed = {
            key if key.split("__")[0] == "estimator" else f"estimator__{key}": value
            for key, value in params.items()
        }
        return super().set_params(**prefixed)

    def get_metadata_routing(self) -> Any:
        """Return the requests of `estimator`."""
        return get_routing_for_object(self.estimator)

    def __getattr__(self, name: str) -> Any:
        owner = type(self).__name__
        if name.startswith("_") or not name.endswith("_"):
            raise AttributeError(f"{owner} has no attribute {name!r}.")
        if "estimator_" not in self.__dict__:
            # NotFittedError is also an AttributeError, so `hasattr` still works.
            raise NotFittedError(f"This {owner} is not fitted yet. Call fit first.")
        return getattr(self.estimator_, name)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


class CodedClassifier(_Adapter, ClassifierMixin):
    """Fit a classifier on the indices of the sorted labels, and predict labels.

    Parameters
    ----------
    estimator : classifier
        A model that needs the labels 0 to K-1.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone. Its fitted attributes can be read from the adapter too.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from imbsample.adapters import CodedClassifier
    >>> model = CodedClassifier(GaussianNB()).fit([[0], [1], [8], [9]], list("aabb"))
    >>> model.estimator_.classes_.tolist(), model.predict([[7]]).tolist()
    ([0, 1], ['b'])
    """

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector = None, **params: Any
    ) -> Self:
        """Fit a clone on codes. The labels in an `eval_set` are encoded too."""
        labels = read_labels(y)
        self.classes_ = labels.classes
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if params.get("eval_set") is not None:
            params["eval_set"] = [
                (rows, self._encode(target)) for rows, target in params["eval_set"]
            ]
        self.estimator_ = clone(self.estimator)
        with convert_input_errors(self.estimator_):
            self.estimator_.fit(X, labels.codes.astype(np.intp), **params)
        return self

    def _encode(self, y: Vector) -> Integers:
        labels = read_labels(y)
        codes = _find_codes("eval_set", labels.classes.tolist(), self.classes_)
        return np.array(codes, np.intp)[labels.codes]

    def predict(self, X: Data) -> np.ndarray:
        """Return the label of each row of `X`."""
        return self.classes_[np.asarray(self.estimator_.predict(X), np.intp).ravel()]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """Return the probabilities, in the order of `classes_`."""
        return self.estimator_.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Floats:
        """Return the decision values, in the order of `classes_`."""
        return self.estimator_.decision_function(X)


class CodedSampler(_Adapter):
    """Run a sampler on the indices of the sorted labels, and return labels.

    Parameters
    ----------
    estimator : sampler
        A sampler that needs the labels 0 to K-1. `sampling_strategy` uses those of `y`.

    Attributes
    ----------
    estimator_ : sampler
        The fitted clone. Its fitted attributes can be read from the adapter too.

    Examples
    --------
    >>> from imblearn.under_sampling import RandomUnderSampler
    >>> from imbsample.adapters import CodedSampler
    >>> sampler = CodedSampler(RandomUnderSampler(sampling_strategy={"a": 2}))
    >>> sampler.fit_resample([[0], [1], [2], [9]], list("aaab"))[1].tolist()
    ['a', 'a', 'b']
    """

    def fit(self, X: Data, y: Vector, **params: Any) -> Self:
        """Resample, and keep only the fitted attributes."""
        self.fit_resample(X, y, **params)
        return self

    def fit_resample(self, X: Data, y: Vector, **params: Any) -> tuple[Data, Vector]:
        """Return the resampled rows and their labels."""
        labels = read_labels(y)
        self.estimator_ = clone(self.estimator)
        strategy = getattr(self.estimator, "sampling_strategy", None)
        counts = strategy(y) if callable(strategy) else strategy
        if isinstance(counts, Mapping):
            keys = _find_codes("sampling_strategy", list(counts), labels.classes)
            by_code = dict(zip(keys, counts.values(), strict=True))
            self.estimator_.set_params(sampling_strategy=by_code)
        codes = labels.codes.astype(np.intp)
        with convert_input_errors(self.estimator_):
            X, codes = self.estimator_.fit_resample(X, codes, **params)
        return X, labels.classes[codes]


def _find_codes(parameter: str, labels: list, classes: np.ndarray) -> list[int]:
    known = classes.tolist()
    if unknown := [label for label in labels if label not in known]:
        raise ValueError(f"{parameter} has the labels {unknown}; use only {known}.")
    return [known.index(label) for label in labels]
