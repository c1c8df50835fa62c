"""Route the arguments of `fit`, and keep per-row arguments aligned."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from imbsample._data import count_rows, take_rows
from imbsample._fitting.weights import (
    get_weight_request,
    is_routing_enabled,
    iter_final_classifiers,
)
from imbsample._persistence import Versioned
from imbsample._utils import Estimator, Integers, Vector

type Params = dict[str, Any]


class RoutedParams(NamedTuple):
    """The arguments of a wrapper's `fit`, by consumer."""

    sample_weight: Vector
    estimator: Params
    splitter: Params
    sampler: Params
    scorer: Params


def route_params(
    router: Estimator | MetadataRouter,
    estimator: Estimator,
    sample_weight: Vector,
    params: Mapping[str, Any],
    consumers: Mapping[str, Any],
) -> RoutedParams:
    """Divide `params` between `estimator` and the other `consumers` of `router`.

    Weights that were addressed to the last step by prefix or alias come out as the
    row weights, so that a wrapper can combine them with its own.
    """
    routed = RoutedParams(sample_weight, dict(params), {}, {}, {})
    if not params:
        return routed
    if is_routing_enabled():
        routed = _route_by_request(router, routed, consumers)
    else:
        for name in params:
            prefix, _, rest = name.partition("__")
            if name == "groups" and "splitter" in consumers:
                routed.splitter[name] = routed.estimator.pop(name)
            elif prefix == "sampler" and rest and prefix in consumers:
                routed.sampler[rest] = routed.estimator.pop(name)
    finals = [model for _, model in iter_final_classifiers(estimator)]
    if any(isinstance(model, Versioned) for model in finals) and any(
        name.rpartition("__")[2] == "offset" for name in routed.estimator
    ):
        raise ValueError(
            f"offset cannot pass through to {type(finals[0]).__name__}: predictions "
            "on held-out rows would lack it. Pass it to that classifier's own fit."
        )
    # Routing has already resolved the alias of an estimator that wraps no other.
    is_final = finals[0] is estimator
    key = "sample_weight" if is_final else get_weight_param_name(estimator)
    if routed.estimator.get(key) is None:
        return routed
    if sample_weight is not None:
        raise ValueError(f"Got weights as sample_weight and as {key}. Pass one.")
    return routed._replace(sample_weight=routed.estimator.pop(key))


def get_weight_param_name(estimator: Estimator) -> str:
    """Return the name under which the caller may address weights to the last step."""
    prefix, last = next(iter_final_classifiers(estimator))
    if not is_routing_enabled():
        return f"{prefix}sample_weight"
    alias = get_weight_request(last)
    return alias if isinstance(alias, str) else "sample_weight"


def _route_by_request(
    router: Any, given: RoutedParams, consumers: Mapping[str, Any]
) -> RoutedParams:
    params = given.estimator
    routed = process_routing(router, "fit", **params)
    # Sampler steps and scorers resolve their own aliases, so the names are unchanged.
    requested = {
        name: get_routing_for_object(consumers.get(name)).consumes(method, list(params))
        for name, method in (("sampler", "fit_resample"), ("scorer", "score"))
    }
    return given._replace(
        estimator=dict(routed["estimator"]["fit"]),
        splitter=dict(routed["splitter"]["split"]) if "splitter" in consumers else {},
        sampler={name: params[name] for name in requested["sampler"]},
        scorer={name: params[name] for name in requested["scorer"]},
    )


def make_router(
    owner: str, estimator: Estimator, consumers: Mapping[str, Any]
) -> MetadataRouter:
    """Return the routes from `fit` to `estimator`, a splitter, sampler and scorer."""
    methods = {"splitter": "split", "sampler": "fit_resample", "scorer": "score"}
    router = MetadataRouter(owner=owner)
    for name, consumer in {"estimator": estimator, **consumers}.items():
        mapping = MethodMapping().add(caller="fit", callee=methods.get(name, "fit"))
        router.add(method_mapping=mapping, **{name: consumer})
    return router


def join_consumers(consumers: Iterable[Any], method: str) -> MetadataRouter:
    """Return one consumer with the union of the requests of `consumers`."""
    named = {f"consumer_{i}": consumer for i, consumer in enumerate(consumers)}
    mapping = MethodMapping().add(caller=method, callee=method)
    return MetadataRouter(owner=method).add(method_mapping=mapping, **named)


def get_requested_params(
    consumer: Any, method: str, params: Mapping[str, Any]
) -> Params:
    """Return those of `params` that `consumer` has requested, under its own names."""
    if not params:
        return {}
    names = get_routing_for_object(consumer).consumes(method, list(params))
    mapping = MethodMapping().add(caller="fit", callee=method)
    router = MetadataRouter(owner="fit").add(consumer=consumer, method_mapping=mapping)
    routed = router.route_params(caller="fit", params={n: params[n] for n in names})
    return dict(routed["consumer"][method])


def take_params(params: Mapping[str, Any], n_rows: int, rows: Integers) -> Params:
    """Return `params`, with the per-row values indexed by `rows`."""
    return {
        name: take_rows(value, rows) if is_per_row(name, value, n_rows) else value
        for name, value in params.items()
    }


def is_per_row(name: str, value: Any, n_rows: int) -> bool:
    """Return whether a fit parameter holds one value for each row."""
    suffix = name.rpartition("__")[2]
    if suffix.startswith("eval_") or suffix.endswith(("_val", "_eval_set")):
        return False  # validation rows, even if their count equals `n_rows`
    is_sequence = isinstance(value, list | tuple) or len(getattr(value, "shape", ()))
    return bool(is_sequence) and count_rows(value) == n_rows
