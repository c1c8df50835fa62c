"""Traverse pipelines. No other module tests whether an estimator is a `Pipeline`."""

from collections.abc import Iterator
from copy import copy

from sklearn.pipeline import Pipeline

from imbsample._utils.types import Estimator


def get_steps(estimator: Estimator) -> list[tuple[str, Estimator]]:
    """Return the named steps of a pipeline; an empty list for any other estimator."""
    return list(estimator.steps) if isinstance(estimator, Pipeline) else []


def find_step(estimator: Estimator, method: str) -> int | None:
    """Return the index of the first non-final step that has `method`, or None."""
    steps = enumerate(get_steps(estimator)[:-1])
    return next((index for index, (_, step) in steps if hasattr(step, method)), None)


def iter_last_steps(estimator: Estimator) -> Iterator[Estimator]:
    """Yield `estimator`, then the last step of each nested pipeline."""
    yield estimator
    if steps := get_steps(estimator):
        yield from iter_last_steps(steps[-1][1])


def get_final_step(estimator: Estimator, stop_at: str | None = None) -> Estimator:
    """Return the estimator at the end of any nested pipelines.

    If a pipeline has a non-final step with the method `stop_at`, return that pipeline.
    """
    for step in iter_last_steps(estimator):
        if stop_at and find_step(step, stop_at) is not None:
            break
    return step


def replace_final_step(estimator: Estimator, model: Estimator) -> Estimator:
    """Return `estimator` with `model` as its final step; `estimator` is unchanged."""
    if not (steps := get_steps(estimator)):
        return model
    name, last = steps.pop()
    pipeline = copy(estimator)
    pipeline.steps = [*steps, (name, replace_final_step(last, model))]
    return pipeline
