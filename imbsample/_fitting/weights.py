"""Pass `sample_weight` to an estimator's final classifier, with or without routing."""

from collections.abc import Iterator, Mapping
from inspect import signature
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.multiclass import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from imbsample._persistence import Versioned
from imbsample._utils import (
    Estimator,
    NotApplicableError,
    get_final_step,
    get_steps,
    iter_estimators,
    iter_subestimators,
)

# These pass fit parameters on only by routing.
_ROUTING_ONLY_CLASSES = (OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier)


def is_routing_enabled() -> bool:
    """Return whether scikit-learn's metadata routing is enabled."""
    return get_config()["enable_metadata_routing"]


def prepare_for_weights(model: Estimator, has_params: bool) -> tuple[str, bool]:
    """Configure a clone for weights; return their key and whether to enable routing.

    Routing is used only where it must be: many estimators support it in part, and
    without it the result cannot depend on the caller's configuration.
    """
    _check_accepts_weights(model)
    prefix, _ = next(iter_final_classifiers(model))
    if is_routing_enabled() and (has_params or _has_other_weight_consumer(model)):
        is_routed = True
    else:
        is_routed = not has_params and _needs_routing(model)
    if not is_routed:
        return f"{prefix}sample_weight", False
    with config_context(enable_metadata_routing=True):
        _set_weight_requests(model, is_predictor=True)
        for _, last in iter_final_classifiers(model):
            if last is not model and not _requests_weights(last):
                raise NotApplicableError(
                    f"Routing passes no sample_weight to {type(last).__name__}. Give it"
                    " an estimator that accepts weights, or disable metadata routing."
                )
    return "sample_weight", True


def _check_accepts_weights(estimator: Estimator) -> None:
    """Reject an estimator that would drop or misalign row weights."""
    if contains_sampler(estimator):
        raise NotApplicableError(
            "A Pipeline does not resample sample_weight along with the rows. "
            "Use ResampledClassifier(classifier, sampler) instead of those two steps."
        )
    for _, last in iter_final_classifiers(estimator):
        if not has_fit_parameter(last, "sample_weight"):
            raise NotApplicableError(
                f"{type(last).__name__} takes no sample_weight. Use a model that "
                "does, or leave out the weights and resample with ResampledClassifier."
            )


def contains_sampler(estimator: Estimator) -> bool:
    """Return whether `estimator` is a pipeline with a sampler before its classifier."""
    if steps := get_steps(estimator):
        has_sampler = any(hasattr(step, "fit_resample") for _, step in steps)
        return has_sampler or contains_sampler(steps[-1][1])
    return any(map(contains_sampler, _get_delegates(estimator)))


def iter_final_classifiers(
    estimator: Estimator, prefix: str = ""
) -> Iterator[tuple[str, Estimator]]:
    """Yield each classifier at the end of `estimator`, with its parameter prefix."""
    if steps := get_steps(estimator):
        name, last = steps[-1]
        yield from iter_final_classifiers(last, f"{prefix}{name}__")
    elif delegates := _get_delegates(estimator):
        for delegate in delegates:
            yield from iter_final_classifiers(delegate, prefix)
    else:
        yield prefix, estimator


def get_weight_request(estimator: Estimator, method: str = "fit") -> str | bool | None:
    """Return the `sample_weight` request of `estimator`, without sub-estimators."""
    requests = getattr(_get_routing(estimator), method, None)
    return getattr(requests, "requests", {}).get("sample_weight", False)


def _get_routing(estimator: Estimator) -> Any:
    try:
        return get_routing_for_object(estimator)
    except NotImplementedError:  # AdaBoost does not support routing
        return None


def _requests_weights(estimator: Estimator, method: str = "fit") -> bool:
    routing = _get_routing(estimator)
    return routing is not None and bool(routing.consumes(method, ["sample_weight"]))


def _get_delegates(estimator: Estimator) -> list[Estimator]:
    """Return the estimators to which a search or a vote passes its `**params`."""
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "fit"):
        return []
    parameters = signature(estimator.fit).parameters
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        return []
    if hasattr(estimator, "estimator") and "sample_weight" not in parameters:
        return [estimator.estimator]
    return [e for _, e in getattr(estimator, "estimators", []) if e != "drop"]


def _has_other_weight_consumer(model: Estimator) -> bool:
    """Return whether a transformer or a scorer has requested the weights."""
    return any(
        (get_weight_request(part) is True and not is_classifier(part))
        or _requests_weights(getattr(part, "scoring", None), "score")
        for part in iter_estimators(model)
    )


def _needs_routing(model: Estimator) -> bool:
    """Return whether no prefix reaches the classifier, as in a vote of pipelines."""
    model = get_final_step(model)
    if isinstance(model, _ROUTING_ONLY_CLASSES):
        return True
    if isinstance(model, Versioned):  # this library's wrappers pass weights on
        return False
    if not hasattr(model, "estimators") and (delegates := _get_delegates(model)):
        return _needs_routing(delegates[0])
    pipelines = [part for part in iter_subestimators(model) if get_steps(part)]
    return (
        bool(pipelines)
        and isinstance(_get_routing(model), MetadataRouter)
        and all(has_fit_parameter(p.steps[-1][1], "sample_weight") for p in pipelines)
    )


def _set_weight_requests(model: Estimator, is_predictor: bool) -> None:
    """Request weights for the predictors, and set other unset requests to False."""
    if isinstance(model, Versioned) and is_predictor:
        return
    can_request = hasattr(model, "set_fit_request") and has_fit_parameter(
        model, "sample_weight"
    )
    if can_request and (is_predictor or get_weight_request(model) is None):
        model.set_fit_request(sample_weight=is_predictor)
    if get_weight_request(model, "score") is None:
        model.set_score_request(sample_weight=False)
    if getattr(model, "scoring", None) and isinstance(
        _get_routing(model), MetadataRouter
    ):
        model.set_params(scoring=_set_scorer_requests(model.scoring))
    final = steps[-1][1] if (steps := get_steps(model)) else None
    for part in iter_subestimators(model):
        predicts = is_classifier(part) if final is None else part is final
        _set_weight_requests(part, is_predictor and predicts)


def _set_scorer_requests(scoring: Any) -> Any:
    """Return the scorers, with unset weight requests set to False."""
    if isinstance(scoring, Mapping):
        return {name: _set_scorer_requests(scorer) for name, scorer in scoring.items()}
    if isinstance(scoring, list | tuple | set):
        return {name: _set_scorer_requests(name) for name in scoring}
    scorer = get_scorer(scoring)
    if get_weight_request(scorer, "score") is None:
        scorer.set_score_request(sample_weight=False)
    return scorer
