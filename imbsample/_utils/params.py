"""Check parameters, and clone the estimators that users pass in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from imbsample._utils.types import Estimator, RandomState, Sampler

_CATBOOST_HINT = (
    "CatBoost copies list and dict parameters, which clone rejects. Pass a tuple, as "
    'in cat_features=("shop",), or pass cat_features to fit.'
)


class NotApplicableError(ValueError):
    """A strategy is not applicable to this model or data; a comparison skips it."""


class InvalidParameterError(ValueError):
    """A parameter has an invalid value. A comparison never skips this error."""


def check_param(
    name: str,
    value: Any,
    options: Sequence[str] = (),
    *,
    integer: int | None = None,
    number: tuple[float, float] | None = None,
    method: str | None = None,
) -> None:
    """Raise unless `value` satisfies at least one of the given constraints.

    `integer` is a lower bound, `number` a closed range, and `method` a method that an
    estimator must have.
    """
    allowed = [repr(option) for option in options]
    valid = isinstance(value, str) and value in options
    numeric = isinstance(value, Real) and not isinstance(value, bool)
    if integer is not None:
        allowed.append(f"an integer of at least {integer}")
        valid |= numeric and isinstance(value, Integral) and int(value) >= integer
    if number is not None:
        low, high = number
        bounds = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        allowed.append(f"a number {bounds}")
        valid |= numeric and low <= value <= high and value < np.inf
    if method is not None:
        allowed.append(f"an estimator instance with a `{method}` method")
        valid |= hasattr(value, method) and not isinstance(value, type)
    if not valid:
        raise InvalidParameterError(
            f"{name} must be {' or '.join(allowed)}; got {value!r}."
        )


def check_sampler(name: str, sampler: Sampler) -> None:
    """Reject an object that is not a sampler, or that transforms the columns."""
    check_param(name, sampler, method="fit_resample")
    steps = [step for _, step in getattr(sampler, "steps", [])]
    if any(hasattr(step, "transform") for step in steps):
        raise ValueError(
            f"{name} contains a transformer, which predictions would skip. Move the "
            "transformer to a pipeline before the classifier."
        )


def draw_seed(random_state: RandomState) -> int:
    """Return a seed from a scikit-learn `random_state` or a NumPy `Generator`."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a NumPy "
            f"random generator; got {random_state!r}."
        ) from None


def is_estimator(value: object) -> bool:
    """Return whether `value` is an instance with scikit-learn's parameter interface."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def iter_subestimators(estimator: Estimator) -> Iterator[Estimator]:
    """Yield the estimators in the parameters: steps, members and grid candidates."""
    pending = list(estimator.get_params(deep=False).values())
    while pending:
        value = pending.pop()
        if isinstance(value, list | tuple | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif is_estimator(value) and not isinstance(value, FrozenEstimator):
            yield value


def iter_estimators(estimator: Estimator) -> Iterator[Estimator]:
    """Yield `estimator` and its nested estimators, except frozen ones."""
    if not isinstance(estimator, FrozenEstimator):
        yield estimator
        for nested in iter_subestimators(estimator):
            yield from iter_estimators(nested)


@contextmanager
def explain_clone_errors() -> Iterator[None]:
    """Add `_CATBOOST_HINT` to scikit-learn's error about cloning a CatBoost model."""
    try:
        yield
    except RuntimeError as error:
        if "catboost" not in str(error).lower() or _CATBOOST_HINT in str(error):
            raise
        raise RuntimeError(f"{error}. {_CATBOOST_HINT}") from error


def check_cloneable(estimator: Estimator) -> None:
    """Raise before any fit if `estimator` cannot be cloned."""
    with explain_clone_errors():
        clone(estimator)


def clone_with_seed(
    estimator: Estimator, seed: int, overwrite: bool = False
) -> Estimator:
    """Clone `estimator`, and set its unset seeds to `seed`; all if `overwrite`."""
    copy = clone(estimator)
    for nested in iter_estimators(copy):
        seeds = _get_seed_params(nested)
        if seeds and (overwrite or all(value is None for value in seeds.values())):
            nested.set_params(**dict.fromkeys(seeds, seed))
    return copy


def _get_seed_params(estimator: Estimator) -> dict[str, Any]:
    """Return the estimator's own seeds, under each name that the boosters accept."""
    params = estimator.get_params(deep=False)
    names = "random_state", "seed", "random_seed"
    seeds = {name: params[name] for name in names if name in params}
    # CatBoost lists only the parameters that were set.
    if not seeds and "random_seed" in signature(type(estimator)).parameters:
        return {"random_seed": None}
    return seeds


def fit_or_skip_small_sample(
    fit: Callable[[], Any], n_rows: int, min_rows: int = 64
) -> Any:
    """Return `fit()`, or None if it raises on fewer than `min_rows` rows.

    Each user-supplied step has its own minimum, and a small fold must not end a search.
    """
    try:
        return fit()
    except ValueError as error:
        # scikit-learn's error for a bad parameter is a TypeError too.
        if isinstance(error, TypeError) or n_rows >= min_rows:
            raise
        return None
