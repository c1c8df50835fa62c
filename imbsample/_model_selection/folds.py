"""Fit candidates on one training fold, which is preprocessed once for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from imbsample._classifiers import UnderSampledEnsembleClassifier
from imbsample._data import Labels, check_in_memory, take_rows
from imbsample._fitting import (
    FitInputs,
    Params,
    SplitPipeline,
    copy_if_in_place,
    get_group_consumer,
    get_group_params,
    get_requested_params,
    get_weight_param_name,
    is_routing_enabled,
    join_consumers,
    make_router,
    predict_codes,
    read_scores,
    route_params,
    take_params,
    transform_rows,
)
from imbsample._model_selection.strategies import Candidate, Strategy
from imbsample._scoring import MetricSpec
from imbsample._utils import Data, Estimator, Floats, Integers, Vector, get_steps


def get_metadata_consumers(
    strategies: Mapping[str, Strategy], metrics: Mapping[str, MetricSpec]
) -> dict[str, Any]:
    """Return the metadata consumers other than the estimator and the splitter."""
    classifiers = (strategy.candidate.classifier for strategy in strategies.values())
    return {
        "strategies": join_consumers(classifiers, "fit"),
        "scorer": join_consumers((m.function for m in metrics.values()), "score"),
    }


class EvaluationTask(NamedTuple):
    """The data of a comparison, and the estimator that its strategies share.

    `data.fit_params` keep the caller's names, as each candidate selects its own.
    """

    pipeline: SplitPipeline
    data: FitInputs

    @classmethod
    def from_arguments(
        cls,
        pipeline: SplitPipeline,
        X: Data,
        labels: Labels,
        groups: Vector,
        params: Mapping[str, Any] | None,
        strategies: Mapping[str, Strategy],
        metrics: Mapping[str, MetricSpec],
    ) -> EvaluationTask:
        """Check the arguments of a function that takes `groups` and `params`."""
        params = dict(params or {})
        weights = params.pop("sample_weight", None)
        if groups is not None and params.setdefault("groups", groups) is not groups:
            raise ValueError("Got groups as an argument and in params. Pass one.")
        consumers = {"splitter": get_group_consumer(None)}
        if is_routing_enabled():
            consumers |= get_metadata_consumers(strategies, metrics)
        router = make_router("comparison", pipeline.estimator, consumers)
        routed = route_params(router, pipeline.estimator, weights, params, consumers)
        data = FitInputs.from_routed(X, labels, routed)
        return cls.from_inputs(pipeline, data, params)

    @classmethod
    def from_inputs(
        cls, pipeline: SplitPipeline, data: FitInputs, params: Mapping[str, Any]
    ) -> EvaluationTask:
        """Return the task of `data`, which was read from the caller's `params`."""
        check_in_memory(groups := params.get("groups"))
        excluded = ("groups", get_weight_param_name(pipeline.estimator))
        fit_params = {key: params[key] for key in params if key not in excluded}
        split_params = {} if groups is None else {"groups": np.asarray(groups)}
        data = data._replace(fit_params=fit_params, split_params=split_params)
        return cls(pipeline, data)

    @property
    def groups(self) -> np.ndarray | None:
        """The group of each row, if there are groups."""
        return self.data.split_params.get("groups")

    def get_weights(self, rows: Integers) -> Floats | None:
        """Return the weights of these rows, if there are any."""
        weights = self.data.sample_weight
        return None if weights is None else weights[rows]

    def get_fit_inputs(self, model: Estimator, candidate: Candidate) -> FitInputs:
        """Return the inputs for `model`, which is or wraps the assembled candidate."""
        params = self.data.fit_params
        if not (is_routing_enabled() or candidate.is_complete):
            preprocessor_params, params = self.pipeline.partition_params(params)
            if self.pipeline.steps:
                prefixed = {f"{self.pipeline.name}__{k}": v for k, v in params.items()}
                params = preprocessor_params | prefixed
        return _select_fit_params(self.data, model, params)


def _select_fit_params(data: FitInputs, model: Estimator, params: Params) -> FitInputs:
    """Return `data` with the `params` and groups that `model.fit` accepts."""
    if is_routing_enabled():
        params = get_requested_params(model, "fit", params)
    groups = data.split_params.get("groups")
    return data._replace(fit_params=params | get_group_params(model, groups))


class FitCost(NamedTuple):
    """The training row count and the duration of one fit, in seconds."""

    rows: float
    fit_time: float


@dataclass(eq=False)
class FittedCandidate:
    """A fitted candidate that caches its predictions on the test rows."""

    model: Estimator
    preprocessor: list[Estimator]
    X_test: Data
    classes: np.ndarray
    cost: FitCost
    _outputs: dict[str, np.ndarray] = field(default_factory=dict)

    def get_output(self, method: str, X: Data = None) -> np.ndarray:
        """Return `method` of the test rows or of `X`; `predict` gives codes."""
        if X is not None:
            return self._compute_output(method, transform_rows(self.preprocessor, X))
        if method not in self._outputs:
            self._outputs[method] = self._compute_output(method, self.X_test)
        return self._outputs[method]

    def _compute_output(self, method: str, X: Data) -> np.ndarray:
        X = copy_if_in_place(X, self.model)
        if method == "predict":
            return predict_codes(self.model, X, self.classes)
        return read_scores(self.model, method, X, self.classes)


class _Preprocessed(NamedTuple):
    preprocessor: list[Estimator]
    train: FitInputs
    X_test: Data
    fit_time: float


class EvaluationFold:
    """One split of a task. The test rows are excluded from every fit."""

    def __init__(self, task: EvaluationTask, train: Integers, test: Integers) -> None:
        self.task, self.train, self.test = task, train, test
        self.test_codes = task.data.labels.codes[test]
        self.test_weights = task.get_weights(test)
        self.score_params = take_params(task.data.score_params, task.data.n_rows, test)

    @cached_property
    def X_test(self) -> Data:
        """The test rows before preprocessing."""
        return take_rows(self.task.data.X, self.test)

    def _copy_raw_rows(self) -> _Preprocessed:
        """Return copies of the rows, because a pipeline may modify them in place."""
        train = self.task.data.take_rows(self.train)
        return _Preprocessed([], train, take_rows(self.task.data.X, self.test), 0)

    @cached_property
    def _preprocessed(self) -> _Preprocessed:
        raw, start = self._copy_raw_rows(), perf_counter()
        steps, train = raw.train.preprocess(self.task.pipeline, select_params=False)
        fit_time = perf_counter() - start
        return _Preprocessed(steps, train, transform_rows(steps, raw.X_test), fit_time)

    def fit(self, candidate: Candidate) -> FittedCandidate:
        """Fit `candidate`. Its fit time includes the shared preprocessing."""
        classifier = candidate.classifier
        inputs = self._copy_raw_rows() if candidate.is_complete else self._preprocessed
        train = _select_fit_params(inputs.train, classifier, inputs.train.fit_params)
        start = perf_counter()
        model = train.fit(classifier)
        fit_time = inputs.fit_time + perf_counter() - start
        cost = FitCost(_count_training_rows(model, train.n_rows), fit_time)
        classes = train.labels.classes
        return FittedCandidate(model, inputs.preprocessor, inputs.X_test, classes, cost)


def _count_training_rows(model: Estimator, n_rows: float) -> float:
    """Return how many of `n_rows` reached the classifier; NaN if unknown."""
    if steps := get_steps(model):
        for _, step in steps:
            n_rows = _count_training_rows(step, n_rows)
        return n_rows
    if hasattr(model, "n_rows_fit_"):
        return model.n_rows_fit_
    if hasattr(model, "sample_indices_"):
        return len(model.sample_indices_)
    if hasattr(model, "fit_resample"):
        return np.nan
    if isinstance(model, UnderSampledEnsembleClassifier):
        subsets = model.estimators_samples_
        return float(np.mean([np.nan if s is None else len(s) for s in subsets]))
    for attribute in ("best_estimator_", "estimator_"):
        if hasattr(model, attribute):
            return _count_training_rows(getattr(model, attribute), n_rows)
    return n_rows
