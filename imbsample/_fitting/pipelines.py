"""Split a pipeline into its leading transformers and its classifier."""

from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple

from imblearn.pipeline import Pipeline as SamplingPipeline
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from imbsample._fitting.parameters import get_fit_key
from imbsample._fitting.routing import Params, get_requested_params
from imbsample._fitting.weights import is_routing_enabled
from imbsample._utils import (
    Data,
    Estimator,
    NotApplicableError,
    find_step,
    get_steps,
    iter_last_steps,
)

VALIDATION_PARAMETERS = ("eval_set", "eval_X", "X_val")  # the ones that hold features


class SplitPipeline(NamedTuple):
    """An estimator split into its leading transformers and the remaining classifier."""

    estimator: Estimator
    steps: list[tuple[str, Any]]  # nested pipelines are flattened, with joined names
    name: str
    classifier: Estimator
    memory: Any = None

    @classmethod
    def from_estimator(cls, estimator: Estimator) -> SplitPipeline:
        """Check that `estimator` is a classifier of features, and split it."""
        if not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
            raise ValueError(
                f"estimator must be a classifier, or a pipeline that ends in one; "
                f"got {estimator!r}."
            )
        check_not_precomputed(estimator)
        return cls.split(estimator)

    @classmethod
    def split(cls, estimator: Estimator) -> SplitPipeline:
        """Split `estimator` before its first sampler, or else before its last step."""
        if not get_steps(estimator):
            return cls(estimator, [], "classifier", estimator)
        (*steps, (name, last)), memory = estimator.steps, estimator.memory
        if (index := find_step(estimator, "fit_resample")) is not None:
            classifier = SamplingPipeline(estimator.steps[index:], memory=memory)
            return cls(estimator, steps[:index], name, classifier, memory)
        inner = cls.split(last)
        steps += [(f"{name}-{inner_name}", step) for inner_name, step in inner.steps]
        return cls(estimator, steps, name, inner.classifier, memory or inner.memory)

    def make_preprocessor(self) -> Pipeline:
        """Return the shared steps; `memory` caches every step but the last."""
        return Pipeline([*self.steps, (self.name, "passthrough")], memory=self.memory)

    def join(self, steps: Sequence[Estimator], classifier: Estimator) -> Estimator:
        """Return a copy of `estimator` with other leading `steps` and `classifier`."""
        if self.classifier is self.estimator:
            return classifier
        joined, own = copy(self.estimator), get_steps(self.estimator)
        if (count := find_step(joined, "fit_resample")) is not None:
            rest = classifier.steps
        else:
            count, (name, last) = len(own) - 1, own[-1]
            rest = [(name, self.split(last).join(steps[count:], classifier))]
        names = [name for name, _ in own[:count]]
        joined.steps = [*zip(names, steps[:count], strict=True), *rest]
        return joined

    def get_preprocessor_params(self, params: Params) -> Params:
        """Return those of the estimator's fit parameters that reach `steps`."""
        if not is_routing_enabled():
            return self.partition_params(params)[0]
        return get_requested_params(self.make_preprocessor(), "fit_transform", params)

    def get_classifier_params(
        self, steps: Sequence[Estimator], params: Params, select: bool = True
    ) -> Params:
        """Return the classifier's fit parameters, given the fitted `steps`."""
        if self.classifier is self.estimator:
            return params
        if steps:
            params = transform_validation_rows(steps, self.estimator, params)
        if not is_routing_enabled():
            return self.partition_params(params)[1]
        return (
            get_requested_params(self.classifier, "fit", params) if select else params
        )

    def partition_params(self, params: Params) -> tuple[Params, Params]:
        """Split prefixed fit parameters between the preprocessor and the classifier."""
        preprocessor_params, classifier_params = {}, {}
        for key, value in params.items():
            model, path = self.estimator, ""
            while steps := get_steps(model):
                step, _, rest = key.partition("__")
                names = [name for name, _ in steps]
                sampler_index = find_step(model, "fit_resample")
                if step not in names or not rest:
                    raise ValueError(
                        f"The fit parameter {key!r} names no step of the pipeline. "
                        f"Write it as step__parameter, with a step from {names}."
                    )
                if step in names[: -1 if sampler_index is None else sampler_index]:
                    preprocessor_params[path + key] = value
                    break
                if sampler_index is None:
                    model, path, key = steps[-1][1], f"{path}{step}-", rest
                else:
                    model = None  # the classifier is a pipeline with the same names
            else:
                classifier_params[key] = value
        return preprocessor_params, classifier_params


def transform_rows(steps: Sequence[Estimator], X: Data) -> Data:
    """Apply fitted `steps` to `X`, which is left unchanged."""
    # Pipeline.transform would report a stateless last step as unfitted.
    for step in steps:
        if hasattr(step, "transform"):
            X = step.transform(copy_if_in_place(X, step))
    return X


def find_validation_keys(estimator: Estimator, params: Params) -> list[str]:
    """Return the keys of `params` that hold the features of validation rows."""
    if not params:
        return []
    keys = {get_fit_key(estimator, name) for name in VALIDATION_PARAMETERS}
    keys |= {key for key in params if key.rpartition("__")[2] in VALIDATION_PARAMETERS}
    for step in iter_last_steps(estimator):
        keys.update(getattr(step, "transform_input", None) or ())
    return sorted(key for key in keys if params.get(key) is not None)


def transform_validation_rows(
    steps: Sequence[Estimator], estimator: Estimator, params: Params
) -> Params:
    """Return the `params` of `estimator`, with `steps` applied to validation rows."""

    def transform_pairs(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            raise NotApplicableError(
                "eval_set must hold (X, y) pairs, so that it can pass through the "
                f"pipeline's transformers; got a {type(value).__name__}."
            )
        if isinstance(value, tuple) and not all(type(v) is tuple for v in value):
            return transform_rows(steps, value[0]), *value[1:]
        return [transform_pairs(tuple(v) if type(v) is list else v) for v in value]

    params = dict(params)
    for key in find_validation_keys(estimator, params):
        if key.endswith("eval_set") or key == get_fit_key(estimator, "eval_set"):
            params[key] = transform_pairs(params[key])
        elif isinstance(params[key], tuple):
            params[key] = tuple(transform_rows(steps, X) for X in params[key])
        else:
            params[key] = transform_rows(steps, params[key])
    return params


def copy_if_in_place(X: Data, estimator: Estimator) -> Data:
    """Return `X`, copied if `estimator` is set to work in place on shared rows."""
    in_place = any(
        value is False and name.rpartition("__")[2].lower() in ("copy", "copy_x")
        for name, value in estimator.get_params().items()
    )
    return deepcopy(X) if in_place else X


def check_not_precomputed(estimator: Estimator) -> None:
    """Reject an estimator that takes a pairwise matrix as `X`."""
    if get_tags(estimator).input_tags.pairwise:
        raise ValueError(
            "estimator takes a precomputed kernel or distance matrix, which has one "
            "column per training row and cannot be resampled. Pass features."
        )
