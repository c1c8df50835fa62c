"""Read, sample and rewrite the validation sets among a model's fit parameters."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from imbsample._calibration import to_class_logits
from imbsample._data import count_rows, read_labels, take_rows
from imbsample._fitting import (
    FitInputs,
    Params,
    Preprocessed,
    find_validation_keys,
    get_label_indices,
    iter_final_classifiers,
    read_step_params,
    update_step_params,
)
from imbsample._offsets.base import get_libraries
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    NotApplicableError,
    Sampler,
    Vector,
    find_step,
    iter_estimators,
)

# Each of these holds one array per validation set: LightGBM's name, then XGBoost's.
WEIGHT_PARAMETERS = ("eval_sample_weight", "sample_weight_eval_set")
MARGIN_PARAMETERS = ("eval_init_score", "base_margin_eval_set")


class ValidationSet(NamedTuple):
    """The rows of one validation set, with their weights and margins, if any."""

    X: Data
    y: Vector
    weights: Vector
    margins: Floats | None  # (n_rows,) or (n_rows, n_classes)


def list_eval_set(params: Params) -> list[Any]:
    """Return the items of `eval_set`, which may also be one pair or one `Pool`."""
    given = params.get("eval_set")
    if given is None:
        return []
    is_nested = isinstance(given, tuple) and all(type(v) is tuple for v in given)
    return list(given) if isinstance(given, list) or is_nested else [given]


def read_validation_sets(params: Params) -> list[ValidationSet]:
    """Return the validation sets in `params`, in any library's convention."""
    if params.get("X_val") is not None and params.get("y_val") is not None:
        weights = params.get("sample_weight_val")
        return [ValidationSet(params["X_val"], params["y_val"], weights, None)]
    X, y = params.get("eval_X"), params.get("eval_y")
    if X is None or y is None:
        pairs = list_eval_set(params)
    else:
        pairs = list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]
    if not all(isinstance(pair, tuple | list) for pair in pairs):
        raise NotApplicableError(
            "This model takes no offset, so the sampler has to read eval_set. Pass it "
            f"as (X, y) pairs; got {[type(pair).__name__ for pair in pairs]}."
        )
    sets = []
    for index, (X, y) in enumerate(pairs):
        margins = _get_item(params, MARGIN_PARAMETERS, index)
        if margins is not None:
            margins = np.asarray(margins, dtype=np.float64)
            if margins.ndim == 1 and len(margins) > count_rows(y):
                margins = margins.reshape(-1, count_rows(y)).T  # flattened by class
        weights = _get_item(params, WEIGHT_PARAMETERS, index)
        sets.append(ValidationSet(X, y, weights, margins))
    return sets


def encode_eval_y(data: FitInputs, estimator: Estimator) -> FitInputs:
    """Encode `eval_y` for LightGBM, which encodes only `y` and `eval_set` itself."""
    y = read_step_params(estimator, data.fit_params).get("eval_y")
    _, model = next(iter_final_classifiers(estimator))
    if y is None or "lightgbm" not in get_libraries(model):
        return data
    classes = data.labels.classes
    if isinstance(y, tuple):
        codes: Any = tuple(encode_validation_labels(part, classes) for part in y)
    else:
        codes = encode_validation_labels(y, classes)
    return _update_params(data, estimator, {"eval_y": codes})


def sample_validation_sets(
    prepared: Preprocessed, data: FitInputs, sampler: Sampler | None, seed: int
) -> FitInputs:
    """Sample the validation rows of `data` as `sampler`, if any, sampled its rows.

    Early stopping then evaluates the model on the distribution that it is fitted on.
    """
    estimator = prepared.pipeline.classifier
    if sampler is not None and data.fit_params:
        _check_untransformed(estimator, data.fit_params)
        params = read_step_params(estimator, data.fit_params)
        rng, classes = np.random.default_rng(seed).spawn(1)[0], data.labels.classes
        sets = [
            _sample_rows(part, sampler.offset(table), classes, rng)
            for part, table in iter_validation_tables(prepared, params)
        ]
        if sets:
            data = _update_params(data, estimator, format_validation_sets(sets, params))
    return encode_eval_y(data, estimator)


def iter_validation_tables(
    prepared: Preprocessed, params: Params
) -> Iterator[tuple[ValidationSet, Data]]:
    """Yield each validation set in `params`, with its rows as the pilot reads them."""
    original = read_step_params(
        prepared.pipeline.estimator, prepared.original.fit_params
    )
    pairs = zip(
        read_validation_sets(params), read_validation_sets(original), strict=True
    )
    for part, raw in pairs:
        yield part, prepared.preprocessor.transform(raw.X, True).sampler_X


def _sample_rows(
    part: ValidationSet, offsets: Floats, classes: np.ndarray, rng: np.random.Generator
) -> ValidationSet:
    logits, codes = to_class_logits(offsets), encode_validation_labels(part.y, classes)
    probabilities = np.exp(logits[codes, np.arange(len(codes))] - logits.max(axis=0))
    rows = np.flatnonzero(rng.random(len(codes)) < probabilities)
    return ValidationSet(*(None if v is None else take_rows(v, rows) for v in part))


def format_validation_sets(sets: list[ValidationSet], params: Params) -> Params:
    """Return `sets` under the names, and in the containers, that `params` uses."""
    X, y, weights, margins = zip(*sets, strict=True)
    is_tuple = isinstance(params.get("eval_X"), tuple)
    values = {
        "X_val": X[0],
        "y_val": y[0],
        "sample_weight_val": weights[0],
        "eval_X": X if is_tuple else X[0],
        "eval_y": y if is_tuple else y[0],
        "eval_set": list(zip(X, y, strict=True)),
        **dict.fromkeys(WEIGHT_PARAMETERS, list(weights)),  # noqa: RUF024
        **dict.fromkeys(MARGIN_PARAMETERS, list(margins)),  # noqa: RUF024
    }
    return {name: v for name, v in values.items() if params.get(name) is not None}


def _update_params(data: FitInputs, estimator: Estimator, updates: Params) -> FitInputs:
    params = update_step_params(estimator, data.fit_params, updates)
    return data._replace(fit_params=params)


def _get_item(params: Params, names: tuple[str, ...], index: int) -> Any:
    """Return the entry for validation set `index`, from a list or a dict by index."""
    given: Any = next(
        (params[name] for name in names if params.get(name) is not None), []
    )
    return (given if isinstance(given, Mapping) else dict(enumerate(given))).get(index)


def encode_validation_labels(y: Vector, classes: np.ndarray) -> Integers:
    """Return the index in `classes` of each label, unless `y` holds such indices."""
    found = set(read_labels(y).classes.tolist())
    if not found <= set(classes.tolist()) and found <= set(range(len(classes))):
        return np.asarray(y).astype(np.intp).ravel()
    return get_label_indices(np.asarray(y), classes)


def _check_untransformed(estimator: Estimator, params: Params) -> None:
    """Reject validation rows that bypass a pipeline's transformers."""
    for key in find_validation_keys(estimator, params):
        if any(
            find_step(part, "transform") is not None
            and key not in (part.transform_input or ())
            for part in iter_estimators(estimator)
        ):
            raise NotApplicableError(
                f"{key} cannot pass through transformers that are nested in "
                f"{type(estimator).__name__}. Put them in a pipeline around it."
            )
