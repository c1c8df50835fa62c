"""Resample the arguments of a fit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from imbsample._data import take_rows
from imbsample._fitting.inputs import FitInputs, replace_codes
from imbsample._fitting.routing import Params, get_requested_params, is_per_row
from imbsample._fitting.scores import get_label_indices
from imbsample._fitting.targets import add_label_adapters, remove_label_adapter
from imbsample._fitting.weights import is_routing_enabled
from imbsample._utils import (
    Data,
    Integers,
    NotApplicableError,
    Sampler,
    convert_input_errors,
    get_steps,
    iter_estimators,
)


class Resampled(NamedTuple):
    """The resampled inputs of a fit, and the sampler that produced them."""

    data: FitInputs
    sampler: Sampler  # fitted on the rows whose weight is above zero
    rows: Integers | None  # each row's index in the input; None for synthetic rows


def resample(sampler: Sampler, data: FitInputs, **params: Any) -> Resampled:
    """Resample with `sampler`, which must be a clone. `params` go to `fit_resample`.

    Weights and other per-row values stay aligned, or this raises. Rows of zero weight
    are dropped first, because they would count towards the sample size.
    """
    if data.sampler_X is not None:
        data, view = data._replace(sampler_X=None), data.sampler_X
        _, fitted, selected = resample(clone(sampler), data._replace(X=view), **params)
        if selected is not None:  # synthetic rows must have the columns of `X`
            return Resampled(data.take_rows(selected), fitted, selected)
    rows: Integers | None = None
    if data.sample_weight is not None and not data.sample_weight.all():
        rows = np.flatnonzero(data.sample_weight)
        data = data.take_rows(rows)
    steps = get_steps(sampler) or [("", sampler)]
    before, is_selection = data, True
    for index, (name, step) in enumerate(steps):
        if step is None or step == "passthrough":
            continue
        step_params = get_sampler_params(step, name, data) | params
        data, fitted, selected = _resample_step(step, data, step_params)
        steps[index] = name, fitted
        is_selection = is_selection and selected is not None
        rows = selected if rows is None or selected is None else rows[selected]
    check_classes_retained(before, data)
    fitted = sampler.set_params(steps=steps) if get_steps(sampler) else steps[0][1]
    return Resampled(data, fitted, rows if is_selection else None)


def check_classes_retained(before: FitInputs, after: FitInputs) -> None:
    """Reject a sample that lacks a class of the input."""
    is_missing = (before.class_totals > 0) & (after.labels.counts == 0)
    if missing := after.labels.classes[is_missing].tolist():
        raise ValueError(
            f"sampler kept no row of class {missing}. Change its sampling_strategy "
            "so that every class has rows."
        )


def get_sampler_params(sampler: Sampler, name: str, data: FitInputs) -> Params:
    """Return the metadata for a sampler; `name` is its pipeline step name, or empty."""
    if is_routing_enabled():
        weights = data.sample_weight
        weight_params = {} if weights is None else {"sample_weight": weights}
        return get_requested_params(
            sampler, "fit_resample", data.sampler_params | weight_params
        )
    prefix = f"{name}__" if name else ""
    return {
        key.removeprefix(prefix): value
        for key, value in data.sampler_params.items()
        if key.startswith(prefix)
    }


def _resample_step(sampler: Sampler, data: FitInputs, params: Params) -> Resampled:
    y = data.y
    adapted = add_label_adapters(sampler, y)
    with convert_input_errors(adapted):
        X, y = adapted.fit_resample(data.X, y, **params)
    fitted = remove_label_adapter(adapted, sampler)
    codes = get_label_indices(np.asarray(y), data.labels.classes)
    if (selection := _find_selected_rows(fitted, data, X, codes)) is not None:
        rows, X = selection
        return Resampled(data.take_rows(rows, X), fitted, rows)
    if data.sample_weight is not None or any(
        is_per_row(*item, data.n_rows) for item in data.fit_params.items()
    ):
        raise NotApplicableError(
            f"{type(sampler).__name__} makes new rows, which have no sample_weight or "
            "other per-row value. Leave those out, or use a sampler that selects rows "
            "(one with sample_indices_)."
        )
    labels = replace_codes(data.labels, codes)
    return Resampled(data._replace(X=X, labels=labels), fitted, None)


def _find_selected_rows(
    sampler: Sampler, data: FitInputs, X: Data, codes: Integers
) -> tuple[Integers, Data] | None:
    """Return the indices that the sampler selected, and their rows in that order."""
    rows = getattr(sampler, "sample_indices_", None)
    if rows is None or len(rows) != len(codes):
        return None
    rows = np.asarray(rows)
    selected_codes = data.labels.codes[rows]
    if np.array_equal(selected_codes, codes):
        return rows, X
    # RepeatedEditedNearestNeighbours may list its rows in another order.
    is_permuted = np.array_equal(np.sort(selected_codes), np.sort(codes))
    return (rows, take_rows(data.X, rows)) if is_permuted else None


def scale_sample_sizes(
    sampler: Sampler, part: FitInputs, whole: FitInputs, in_proportion: bool = True
) -> Sampler:
    """Clone `sampler` for a part of the rows.

    Counts in a dict shrink in proportion, or only where the part lacks the rows.
    """
    sampler = clone(sampler)
    for step in iter_estimators(sampler):
        strategy = getattr(step, "sampling_strategy", None)
        if not isinstance(strategy, Mapping):
            continue
        sizes = np.c_[part.labels.counts, whole.labels.counts].tolist()
        class_sizes = dict(zip(whole.labels.classes.tolist(), sizes, strict=True))
        counts = {}
        for label, count in strategy.items():
            part_size, full_size = class_sizes.get(label, (1, 1))
            if in_proportion:
                count = -(-count * part_size // full_size)
            elif count <= full_size:
                count = min(count, part_size)
            counts[label] = count
        step.set_params(sampling_strategy=counts)
    return sampler
