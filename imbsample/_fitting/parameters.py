"""Address the fit parameters of a pipeline's last step by the step's own names."""

from sklearn.utils.metadata_routing import get_routing_for_object

from imbsample._fitting.routing import Params
from imbsample._fitting.weights import is_routing_enabled, iter_final_classifiers
from imbsample._utils import Estimator


def get_fit_key(estimator: Estimator, name: str) -> str:
    """Return the key by which `estimator.fit` passes `name` to its last step."""
    prefix, _ = next(iter_final_classifiers(estimator))
    if is_routing_enabled():
        return _get_aliases(estimator).get(name, name)
    return prefix + name


def read_step_params(estimator: Estimator, params: Params) -> Params:
    """Return those of `params` that reach the last step, without prefix or alias."""
    if is_routing_enabled():
        aliases = _get_aliases(estimator) if params else {}
        names = {alias: name for name, alias in aliases.items()}
        return {names.get(key, key): value for key, value in params.items()}
    prefix, _ = next(iter_final_classifiers(estimator))
    return {
        key.removeprefix(prefix): value
        for key, value in params.items()
        if key.startswith(prefix)
    }


def update_step_params(estimator: Estimator, params: Params, updates: Params) -> Params:
    """Return `params` with `updates`, which use the last step's own names."""
    return params | {get_fit_key(estimator, k): value for k, value in updates.items()}


def _get_aliases(estimator: Estimator) -> dict[str, str]:
    """Return the routing alias of each fit parameter of the last step that has one."""
    _, model = next(iter_final_classifiers(estimator))
    if model is estimator:  # the wrapper's own router has resolved them
        return {}
    method = getattr(get_routing_for_object(model), "fit", None)
    requests = getattr(method, "requests", {})
    return {name: alias for name, alias in requests.items() if isinstance(alias, str)}
