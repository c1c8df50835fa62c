"""Reduce a booster's large validation sets to weighted samples."""

import numpy as np

from imbsample._data import check_weights, count_rows, take_rows
from imbsample._fitting import FitInputs, Preprocessed, read_step_params
from imbsample._offsets.selection import get_library_adapter
from imbsample._offsets.validation import (
    ValidationSet,
    encode_validation_labels,
    format_validation_sets,
    iter_validation_tables,
    read_validation_sets,
)
from imbsample._offsets.validation_sample import sample_validation_rows
from imbsample._utils import Data, Floats, Integers, Sampler

type Draw = tuple[Integers, Floats] | None  # rows and weights; None keeps all rows


def weight_validation_sets(
    prepared: Preprocessed,
    data: FitInputs,
    sampler: Sampler | None,
    seed: int,
    cache: list[Draw],
) -> FitInputs:
    """Return `data` with samples of its validation sets, if their metrics allow it.

    A booster scores those rows after each tree, which can take longer than the tree.
    An empty `cache` is filled, for later fits with the same sampler and sets.
    """
    model = prepared.pipeline.classifier
    adapter = get_library_adapter(model)
    if sampler is None or not data.fit_params:
        return data
    params = read_step_params(model, data.fit_params)
    if not adapter.supports_validation_weights(model, params):
        return data
    rng = np.random.default_rng(seed).spawn(1)[0]

    def draw_rows(part: ValidationSet, table: Data) -> Draw:
        if part.margins is not None:  # the pilot cannot tell which rows they rank high
            return None
        weights = check_weights(part.weights, count_rows(part.y))
        codes = encode_validation_labels(part.y, data.labels.classes)
        return sample_validation_rows(sampler, table, codes, weights, rng)

    if not cache:
        cache[:] = [draw_rows(*p) for p in iter_validation_tables(prepared, params)]
    if not any(cache):
        return data
    sets = list(map(_take_draw, read_validation_sets(params), cache, strict=True))
    params |= format_validation_sets(sets, params)
    params |= adapter.format_validation_weights(
        model, params, [s.weights for s in sets]
    )
    return data._replace(fit_params=params)


def _take_draw(part: ValidationSet, draw: Draw) -> ValidationSet:
    if draw is None:
        return part
    rows, weights = draw
    return ValidationSet(
        take_rows(part.X, rows), take_rows(part.y, rows), weights, None
    )
