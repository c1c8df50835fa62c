"""Score a fitted candidate on every metric from one set of predictions."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from imbsample._data import Labels
from imbsample._fitting import (
    FitInputs,
    Params,
    get_positive_code,
    get_requested_params,
)
from imbsample._model_selection.folds import FitCost, FittedCandidate
from imbsample._scoring import (
    BRIER_SIGNS,
    LABEL_METRICS,
    RANKING_METRICS,
    RESPONSE_METHODS,
    DecisionRule,
    MetricClasses,
    MetricForm,
    MetricSpec,
    NeedsScoresError,
    Ranking,
    ThresholdObjective,
    compute_confusion_counts,
    compute_ranking,
    make_metric_objective,
    make_row_objective,
    parse_metric,
)
from imbsample._utils import (
    Data,
    Floats,
    Integers,
    Label,
    NotApplicableError,
    convert_input_errors,
)

DEFAULT_SCORING = (
    "average_precision",
    "roc_auc",
    "balanced_accuracy",
    "f1",
    "recall",
    "precision",
    "brier",
)
COST_COLUMNS = FitCost._fields
FALLBACK_METRIC = "balanced_accuracy"  # if no metric depends on the threshold


def read_metrics(scoring: Any) -> dict[str, MetricSpec]:
    """Parse a name, a scorer, a list of names, or a dict of either."""
    if scoring is None:
        scoring = DEFAULT_SCORING
    if isinstance(scoring, str) or callable(scoring):
        scoring = [scoring]
    if isinstance(scoring, list | tuple | set):
        items = sorted(scoring) if isinstance(scoring, set) else scoring
        scoring = {s if isinstance(s, str) else "score": s for s in items}
        if len(scoring) < len(items):
            raise ValueError(f"scoring repeats a name in {items!r}. Pass a dict.")
    names = set(scoring) if isinstance(scoring, Mapping) else set()
    if not names or names.intersection(COST_COLUMNS):
        raise ValueError(
            "scoring must be a name, a scorer, a list of names or a dict, with no "
            f"metric called {' or '.join(COST_COLUMNS)}; got {scoring!r}."
        )
    metrics = {str(name): parse_metric(spec) for name, spec in scoring.items()}
    for metric in metrics.values():
        if metric.form in (MetricForm.LABELS, MetricForm.COUNTS):
            raise ValueError(
                f"scoring must take (estimator, X, y); got {metric.scoring!r}. "
                "Wrap a metric in sklearn.metrics.make_scorer."
            )
    return metrics


class MetricSet(NamedTuple):
    """Named metrics, and the classes that they evaluate."""

    metrics: dict[str, MetricSpec]
    metric_classes: MetricClasses

    @classmethod
    def from_labels(
        cls, metrics: dict[str, MetricSpec], labels: Labels, pos_label: Label
    ) -> MetricSet:
        """Resolve the positive and the evaluated classes of `metrics`."""
        positive = get_positive_code(labels, pos_label)
        classes = MetricClasses.from_labels(labels, positive, pos_label is not None)
        return cls(metrics, classes)

    def get_loss_names(self) -> list[str]:
        """Return the names of the metrics for which lower is better."""
        return [name for name, m in self.metrics.items() if m.scoring == "brier"]

    def find_tunable_metric(self, data: FitInputs) -> str | None:
        """Return the name of the first metric that a threshold can be tuned for."""
        for name, metric in self.metrics.items():
            # A custom scorer may require inputs other than labels, such as `X`.
            is_custom = metric.form is MetricForm.SCORER
            expected_error = Exception if is_custom else NeedsScoresError
            with suppress(expected_error, NotApplicableError):
                if (by_rows := self.make_objective(name, data).by_rows) is not None:
                    by_rows(np.arange(data.n_rows), data.labels.codes)
                return name
        return None

    def make_objective(self, name: str | None, data: FitInputs) -> ThresholdObjective:
        """Return the threshold objective for the metric `name`."""
        metric = parse_metric(FALLBACK_METRIC) if name is None else self.metrics[name]
        if get_requested_params(metric.function, "score", data.score_params):
            return make_row_objective(
                metric, self.metric_classes, data.labels.codes, data.get_scorer_params
            )
        return make_metric_objective(metric, self.metric_classes)


class ScoredRows(Protocol):
    """The rows on which a candidate is scored."""

    @property
    def X_test(self) -> Data: ...
    @property
    def test_codes(self) -> Integers: ...
    @property
    def test_weights(self) -> Floats | None: ...
    @property
    def score_params(self) -> Params: ...


class FoldScorer:
    """Scores a fitted candidate on one fold, with its default or a tuned rule.

    Every test row of the fold must belong to an evaluated class.
    """

    def __init__(
        self, scoring: MetricSet, fold: ScoredRows, fitted: FittedCandidate
    ) -> None:
        self.metrics, self.classes = scoring.metrics, scoring.metric_classes
        self.fold, self.fitted = fold, fitted

    def compute_scores(self, rule: DecisionRule | None) -> dict[str, float]:
        """Return every metric; NaN where the model lacks the output for it."""
        fold, classes, counts = self.fold, self.classes, None
        class_count, weights = len(classes.classes), fold.test_weights
        scores: dict[str, Any] = {}
        for name, metric in self.metrics.items():
            if metric.form is not MetricForm.BUILTIN:
                scores |= self._call_scorer(name, metric, rule)
            elif metric.scoring in LABEL_METRICS:
                counts = counts or compute_confusion_counts(
                    fold.test_codes, self.predict_codes(rule), class_count, weights
                )
                scores[name] = LABEL_METRICS[metric.scoring](counts, classes.code)[0]
            elif metric.scoring in RANKING_METRICS:
                values = list(map(RANKING_METRICS[metric.scoring], self._rankings))
                scores[name] = np.mean(values) if values else np.nan
            else:
                scores[name] = BRIER_SIGNS[metric.scoring] * self._brier
        return {name: float(value) for name, value in scores.items()}

    def get_output(self, method: str, X: Data) -> np.ndarray:
        """Return the output of `method` for `X`, cached if `X` is the test set."""
        is_test_set = X is None or X is self.fold.X_test
        return self.fitted.get_output(method, None if is_test_set else X)

    def predict_codes(self, rule: DecisionRule | None, X: Data = None) -> Integers:
        """Return the predicted codes of the test rows, or of `X`."""
        if rule is None:
            return self.get_output("predict", X)
        return rule.decide(rule.compute_scores(self.get_output(rule.method, X)))

    def _call_scorer(
        self, name: str, metric: MetricSpec, rule: DecisionRule | None
    ) -> dict[str, Any]:
        fold, labels = self.fold, self.classes.get_labels(metric)
        params = get_requested_params(metric.function, "score", fold.score_params)
        if fold.test_weights is not None:
            params["sample_weight"] = fold.test_weights
        proxy, y = _ClassifierProxy(self, rule, labels), labels[fold.test_codes]
        with convert_input_errors(metric.function):
            value = metric.function(proxy, fold.X_test, y, **params)
        return dict(value) if isinstance(value, Mapping) else {name: value}

    @cached_property
    def _rankings(self) -> list[Ranking]:
        """One ranking for each class that is scored against the rest."""
        classes, y, weights = self.classes, self.fold.test_codes, self.fold.test_weights
        methods = [m for m in RESPONSE_METHODS if hasattr(self.fitted.model, m)]
        if not methods:
            return []
        # With more classes, only probabilities can be compared from row to row.
        output = self.fitted.get_output(methods[0 if len(classes.classes) > 2 else -1])
        if np.isnan(output).any():
            raise NotApplicableError("The estimator returned NaN scores.")
        if output.ndim == 1:
            output = np.c_[-output, output]
        present = np.flatnonzero(np.bincount(y, weights))
        codes = present if classes.is_averaged else [classes.positive]
        return [compute_ranking(output[:, c], y == c, weights) for c in codes]

    @cached_property
    def _brier(self) -> float:
        if not hasattr(self.fitted.model, "predict_proba"):
            return np.nan
        proba, classes = self.fitted.get_output("predict_proba"), self.classes
        codes = np.arange(proba.shape[1]) if classes.is_averaged else [classes.positive]
        errors = (proba[:, codes] - (self.fold.test_codes[:, None] == codes)) ** 2
        return float(np.average(errors.sum(axis=1), weights=self.fold.test_weights))


def _has_model_method(method: str) -> Callable[[_ClassifierProxy], bool]:
    return lambda proxy: hasattr(proxy.scorer.fitted.model, method)


class _ClassifierProxy(ClassifierMixin, BaseEstimator):
    """The estimator passed to a scorer: it takes raw columns and caches predictions.

    `labels` are the caller's classes, or 1 for the positive class and 0 for others.
    """

    def __init__(
        self, scorer: FoldScorer, rule: DecisionRule | None, labels: np.ndarray
    ) -> None:
        self.scorer, self.rule, self.labels = scorer, rule, labels
        self.classes_ = np.unique(labels)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not name.endswith("_"):
            raise AttributeError(f"The classifier has no {name}.")
        return getattr(self.scorer.fitted.model, name)  # such as coef_

    def _get_output(self, method: str, X: Data) -> Floats:
        output = self.scorer.get_output(method, X)
        classes = self.scorer.classes
        if self.labels is classes.classes:
            return output.copy()
        if output.ndim == 1:
            return output * (1 if classes.positive == 1 else -1)
        positive = output[:, classes.positive]
        return np.c_[1 - positive, positive] if method == "predict_proba" else positive

    def predict(self, X: Data) -> np.ndarray:
        return self.labels[self.scorer.predict_codes(self.rule, X)]

    @available_if(_has_model_method("predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        return self._get_output("predict_proba", X)

    @available_if(_has_model_method("decision_function"))
    def decision_function(self, X: Data) -> Floats:
        return self._get_output("decision_function", X)
