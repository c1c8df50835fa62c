"""Read a classifier's target, and adapt estimators that require integer labels."""

from functools import cache
from typing import Any

import numpy as np
from imblearn.under_sampling import InstanceHardnessThreshold
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import column_or_1d, indexable

from imbsample._data import Labels, check_has_values, check_in_memory, encode_labels
from imbsample._persistence import Versioned
from imbsample._utils import Data, Estimator, Label, Vector, get_steps, is_estimator
from imbsample.adapters import CodedClassifier, CodedSampler


def read_target(X: Data, y: Vector) -> tuple[Data, Labels]:
    """Return `X` as a row-indexable container, and `y` encoded."""
    check_in_memory(X)
    check_in_memory(y)
    if y is not None and not hasattr(y, "shape") and not isinstance(y, list | tuple):
        y = np.asarray(y)
    if len(getattr(y, "shape", ())) > 1:
        y = column_or_1d(y, warn=True)
    labels = encode_labels(y)
    X = indexable(X, labels.codes)[0]
    check_has_values(X)
    return X, labels


def get_positive_code(labels: Labels, label: Label, name: str = "pos_label") -> int:
    """Return the code of `label`, or of the minority class if it is None."""
    if label is None:
        return labels.minority
    classes = labels.classes.tolist()
    if label not in classes:
        raise ValueError(f"{name}={label!r} is not in y. Use one of {classes}.")
    return classes.index(label)


def add_label_adapters(estimator: Estimator, y: np.ndarray) -> Estimator:
    """Wrap each sub-estimator of a clone that rejects the labels `y` in an adapter."""

    @cache
    def is_coded() -> bool:
        if y.dtype.kind not in "iu":
            return False
        return bool(
            y.min() == 0 and y.max() < len(y) and np.bincount(y.astype(int)).all()
        )

    def adapt(value: Any) -> Any:
        """Return `value` itself, unless it or an item of it must be replaced."""
        if type(value) in (list, tuple, dict):
            old = list(value.values() if isinstance(value, dict) else value)
            new = [adapt(item) for item in old]
            if all(a is b for a, b in zip(old, new, strict=True)):
                return value
            is_dict = isinstance(value, dict)
            return type(value)(zip(value, new, strict=True) if is_dict else new)
        # This library's estimators adapt their own sub-estimators.
        if not is_estimator(value) or isinstance(value, Versioned | FrozenEstimator):
            return value
        if adapter := _get_adapter_class(type(value)):
            return value if is_coded() else adapter(value)
        for name, old in value.get_params(deep=False).items():
            if (new := adapt(old)) is not old:
                value.set_params(**{name: new})
        return value

    return adapt(estimator)


def remove_label_adapter(fitted: Estimator, original: Estimator) -> Estimator:
    """Remove the adapter that `add_label_adapters` put on the final step.

    Tools such as SHAP then find the model itself. It identifies classes by index, so
    its training rows must contain every class.
    """
    if get_steps(fitted) and get_steps(original):
        name, last = fitted.steps[-1]
        fitted.steps[-1] = name, remove_label_adapter(last, original.steps[-1][1])
    is_adapter = isinstance(fitted, CodedClassifier | CodedSampler)
    is_added = is_adapter and type(original) is not type(fitted)
    return fitted.estimator_ if is_added else fitted


def _get_adapter_class(estimator_class: type) -> type | None:
    if issubclass(
        estimator_class, InstanceHardnessThreshold
    ):  # it indexes an array by `y`
        return CodedSampler
    is_xgboost = any(
        base.__module__.startswith("xgboost.") for base in estimator_class.__mro__
    )
    return (
        CodedClassifier
        if is_xgboost and issubclass(estimator_class, ClassifierMixin)
        else None
    )
