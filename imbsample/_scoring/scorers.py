"""Parse the `scoring` parameter of the threshold tuner and the comparison."""

from collections.abc import Callable
from enum import Enum, auto
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from imbsample._data import Labels, find_negligible_classes
from imbsample._scoring.metrics import BRIER_SIGNS, LABEL_METRICS, RANKING_METRICS
from imbsample._utils import Mask

BUILTIN_METRICS = (*LABEL_METRICS, *RANKING_METRICS, *BRIER_SIGNS)


class MetricForm(Enum):
    """How a metric is computed."""

    BUILTIN = auto()  # by a function in `metrics`
    NAMED_SCORER = auto()  # by scikit-learn, which takes the label 1 as positive
    SCORER = auto()  # f(estimator, X, y)
    LABELS = auto()  # f(y_true, y_pred)
    COUNTS = auto()  # f(tp, fp, fn, tn)


class MetricSpec(NamedTuple):
    """One metric, as passed in `scoring` and as it is computed."""

    scoring: Any
    form: MetricForm
    function: Any = None  # None for `MetricForm.BUILTIN`


class MetricClasses(NamedTuple):
    """The positive class, and the classes that metrics evaluate."""

    classes: np.ndarray
    positive: int
    is_averaged: bool  # per-class metrics are macro-averaged
    is_evaluated: Mask  # per class; the rows of a negligible class are ignored

    @classmethod
    def from_labels(cls, labels: Labels, positive: int, is_set: bool) -> MetricClasses:
        """Select the classes; `is_set` is True if `pos_label` set `positive`."""
        is_evaluated = ~find_negligible_classes(labels.counts)
        is_evaluated[positive] = True
        is_averaged = bool(is_evaluated.sum() > 2) and not is_set
        return cls(labels.classes, positive, is_averaged, is_evaluated)

    @property
    def code(self) -> int | None:
        """The `positive` argument of the metrics; None selects the macro average."""
        return None if self.is_averaged else self.positive

    def get_labels(self, spec: MetricSpec) -> np.ndarray:
        """Return the label to pass to the metric's function for each class."""
        if spec.form is MetricForm.NAMED_SCORER and self.is_evaluated.sum() == 2:
            return (np.arange(len(self.classes)) == self.positive).astype(int)
        return self.classes


def parse_metric(scoring: Any) -> MetricSpec:
    """Parse a metric name or a callable."""
    if isinstance(scoring, str) and scoring in BUILTIN_METRICS:
        return MetricSpec(scoring, MetricForm.BUILTIN)
    if isinstance(scoring, str) and scoring in get_scorer_names():
        return MetricSpec(scoring, MetricForm.NAMED_SCORER, get_scorer(scoring))
    if not callable(scoring):
        raise ValueError(
            f"Unknown metric {scoring!r}: scoring must be one of {BUILTIN_METRICS}, "
            "a name from sklearn.metrics.get_scorer_names(), or a callable."
        )
    if {"tp", "fp", "fn", "tn"} <= set(signature(scoring).parameters):
        return MetricSpec(scoring, MetricForm.COUNTS, scoring)
    is_scorer = _accepts_arguments(scoring, 3) and not _accepts_arguments(scoring, 2)
    form = MetricForm.SCORER if is_scorer else MetricForm.LABELS
    return MetricSpec(scoring, form, scoring)


def _accepts_arguments(function: Callable, n_arguments: int) -> bool:
    try:
        signature(function).bind(*range(n_arguments))
    except TypeError:
        return False
    return True


class NeedsScoresError(ValueError):
    """The metric requires scores or probabilities, which no threshold changes."""

    @classmethod
    def from_metric(cls, spec: MetricSpec) -> NeedsScoresError:
        """Return the error for this metric."""
        return cls(
            f"scoring={spec.scoring!r} evaluates scores, which no threshold changes. "
            "Use a metric of labels, such as 'balanced_accuracy', 'f1' or 'mcc'."
        )


class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """Predicts its input, so that a scorer can be evaluated on given predictions."""

    def __init__(self, spec: MetricSpec, labels: np.ndarray) -> None:
        self.spec, self.labels = spec, labels
        self.classes_ = np.unique(labels)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        raise NeedsScoresError.from_metric(self.spec)

    decision_function = predict_proba


def as_label_metric(spec: MetricSpec, labels: np.ndarray) -> Callable[..., float]:
    """Return a scorer or a metric as a function of true and predicted `labels`."""
    function = spec.function
    if spec.form is MetricForm.LABELS:
        if _requires_scores(function):
            raise NeedsScoresError.from_metric(spec)
        return function
    model = _IdentityClassifier(spec, labels)
    return lambda true, predicted, **params: function(model, predicted, true, **params)


def _requires_scores(metric: Callable) -> bool:
    """Detect a scikit-learn metric of scores; label metrics reject fractions."""
    metric = getattr(metric, "func", metric)  # a partial
    if not getattr(metric, "__module__", "").startswith("sklearn.metrics"):
        return False
    try:
        metric([0, 1], [0.25, 0.75])
    except TypeError, ValueError:
        return False
    return True
