"""Fit a pipeline's transformers before the sampling, and give the sampler their output.

The sampler and its pilot then read only what the classifier reads, so a column that the
pipeline drops changes neither the sample nor a prediction.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTEN
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.pipeline import make_pipeline

from imbsample._data import (
    ColumnTypes,
    StratumKey,
    as_table,
    count_rows,
    encode_for_booster,
    get_column_indices,
    read_explicit_strata,
    select_columns,
)
from imbsample._fitting.inputs import FitInputs, ModelInputs
from imbsample._fitting.pipelines import SplitPipeline, transform_rows
from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Estimator,
    Integers,
    Sampler,
    get_steps,
    is_estimator,
    iter_estimators,
)

# The parameters in which a search holds its alternatives.
GRID_PARAMETERS = ("param_grid", "param_distributions", "search_spaces", "strategies")


class Preprocessor(NamedTuple):
    """What turns the caller's `X` into the inputs of the classifier and the sampler."""

    steps: Sequence[Estimator] = ()  # the pipeline's leading transformers, fitted
    # Fitted copies of the transformers inside the classifier, such as a search's. None
    # if they are unknown until it is fitted: the sampler then reads no column.
    nested_steps: Sequence[Estimator] | None = ()
    is_bypassed: bool = False  # the sampler reads `X` itself
    stratify: list[int] | None = None  # columns of `X`, appended as one stratum code
    stratum_keys: Sequence[StratumKey] = ()
    # After a fit on a lazy table: the types before `steps`, and those after them.
    input_types: ColumnTypes | None = None
    booster_types: ColumnTypes | None = None

    @property
    def changes_sampler_input(self) -> bool:
        """Whether the sampler reads anything other than the caller's `X`."""
        is_nested = self.nested_steps is None or len(self.nested_steps) > 0
        return not self.is_bypassed and (is_nested or len(self.steps) > 0)

    def transform(self, X: Data, for_sampler: bool) -> ModelInputs:
        """Return the classifier's input and, if `for_sampler`, the sampler's."""
        if self.input_types is not None:
            X = select_columns(X, self.input_types)
        encoded = transformed = transform_rows(self.steps, X)
        if self.booster_types is not None:
            encoded = encode_for_booster(transformed, self.booster_types)
        if not for_sampler:
            return ModelInputs(encoded)
        if not self.changes_sampler_input:
            return ModelInputs(encoded, X)
        if self.nested_steps is None:
            table = np.zeros((count_rows(transformed), 1))
        else:
            table = transform_rows(self.nested_steps, transformed)
        if self.stratify is not None:
            strata = read_explicit_strata(as_table(X), self.stratify)
            table = _append_column(table, strata.reindex(self.stratum_keys))
        return ModelInputs(encoded, table)

    def get_classifier(self, model: Estimator) -> Estimator:
        """Return the part of a fitted `model` that follows `steps`."""
        return SplitPipeline.split(model).classifier if self.steps else model

    def to_state(self) -> dict[str, Any]:
        """Return plain values and the user's own estimators, for a pickle."""
        return self._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Preprocessor:
        """Invert `to_state`."""
        return cls(**state)


class Preprocessed(NamedTuple):
    """A training set after the leading transformers of an estimator."""

    pipeline: SplitPipeline
    preprocessor: Preprocessor
    data: FitInputs  # for `pipeline.classifier`, row for row
    original: FitInputs

    def assemble(self, model: Estimator) -> Estimator:
        """Return the caller's estimator, from its transformers and a fitted `model`."""
        return self.pipeline.join(self.preprocessor.steps, model)

    def adapt_sampler(self, sampler: Sampler) -> Sampler:
        """Point the `stratify` of an unfitted clone at the column of stratum codes."""
        if self.preprocessor.stratify is not None:
            width = self.data.sampler_X.shape[1] - 1
            sampler.set_params(stratify=[width], features=list(range(width)))
        return sampler


def preprocess(
    estimator: Estimator, data: FitInputs, sampler: Sampler = None
) -> Preprocessed:
    """Fit the transformers of `estimator` on all rows of nonzero weight."""
    pipeline = SplitPipeline.split(estimator)
    if _requires_input_columns(sampler):
        whole = SplitPipeline(estimator, [], "classifier", estimator)
        return Preprocessed(whole, Preprocessor(), data, data)
    is_bypassed = getattr(sampler, "features", None) is not None
    nested = [] if is_bypassed else find_transformers(pipeline.classifier)
    has_steps = bool(pipeline.steps) or nested != []
    steps, used = (data.drop_zero_weights() if has_steps else data).preprocess(pipeline)
    table = None
    if nested is None:
        table = np.zeros((used.n_rows, 1))
    elif nested:
        inner = SplitPipeline.split(make_pipeline(*nested, "passthrough"))
        nested, output = used._replace(sample_weight=None, fit_params={}).preprocess(
            inner
        )
        table = output.X
    used = used._replace(sampler_X=table)
    if data.sample_weight is not None and used.n_rows < data.n_rows:
        # Row indices must stay valid. A row of zero weight is never used, so it
        # repeats the values of another.
        used = used.take_rows((np.cumsum(data.sample_weight > 0) - 1).clip(0))
    result = data._replace(
        X=used.X, sampler_X=used.sampler_X, fit_params=used.fit_params
    )
    preprocessor = Preprocessor(steps, nested, is_bypassed)
    if is_bypassed and steps:
        result = result._replace(sampler_X=data.X)
    stratify = getattr(sampler, "stratify", None)
    if stratify is not None and preprocessor.changes_sampler_input:
        table = as_table(data.X)
        columns = get_column_indices("stratify", stratify, data.X, table.shape[1])
        codes, keys = read_explicit_strata(table, columns)
        preprocessor = preprocessor._replace(stratify=columns, stratum_keys=keys)
        result = result._replace(
            sampler_X=_append_column(result.get_sampler_input(), codes)
        )
    return Preprocessed(pipeline, preprocessor, result, data)


def compute_used_features(estimator: Estimator, data: FitInputs) -> Data:
    """Return the output of the transformers in `estimator`, or `X` if it has none."""
    if find_transformers(estimator) == []:
        return data.X
    return preprocess(estimator, data).data.get_sampler_input()


def find_transformers(estimator: Estimator) -> list[Estimator] | None:
    """Return transformers that lie between `X` and one classifier in `estimator`.

    Return None if its own fit decides which columns it reads.
    """
    if steps := get_steps(estimator):
        rest = find_transformers(steps[-1][1])
        own = [step for _, step in steps[:-1] if hasattr(step, "transform")]
        return None if rest is None else own + rest
    params = estimator.get_params(deep=False) if is_estimator(estimator) else {}
    if isinstance(estimator, Versioned) and params.get("drop") is not None:
        return None
    grids = [params.pop(name, None) or {} for name in GRID_PARAMETERS]
    params.pop("final_estimator", None)  # it reads predictions, not `X`
    members = [find_transformers(m) for m in _iter_values(params) if hasattr(m, "fit")]
    if None in members:
        return None
    found = next(filter(None, members), [])
    return (
        None if any(_varies_transformers(estimator, g, found) for g in grids) else found
    )


def _varies_transformers(
    search: Estimator, grid: Any, transformers: list[Estimator]
) -> bool:
    """Return whether `grid` adds a transformer, or changes one of `transformers`."""
    if not grid:
        return False
    for value in _iter_values(grid):
        if hasattr(value, "transform") or find_transformers(value) != []:
            return True
    paths = tuple(
        f"{path.removeprefix('estimator__')}__"
        for path, value in search.get_params().items()
        if any(value is transformer for transformer in transformers)
    )
    parts = [grid] if isinstance(grid, Mapping) else grid
    return any(f"{key}__".startswith(paths) for part in parts for key in part)


def _iter_values(value: Any) -> Iterator[Any]:
    """Yield the leaves of nested lists, tuples and dicts."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_values(item)
    else:
        yield value


def _requires_input_columns(sampler: Sampler) -> bool:
    """Return whether `sampler` is configured for the caller's own columns."""
    return sampler is not None and any(
        isinstance(part, SMOTEN | FunctionSampler)
        or getattr(part, "categorical_features", None) is not None
        or (part is not sampler and _names_columns(part))
        for part in iter_estimators(sampler)
    )


def _names_columns(sampler: Sampler) -> bool:
    return any(getattr(sampler, n, None) is not None for n in ("features", "stratify"))


def _append_column(X: Data, codes: Integers) -> Data:
    table = as_table(X)
    if sparse.issparse(table):
        return sparse.hstack([table, codes[:, None]], "csr")
    if isinstance(table, np.ndarray):
        return np.column_stack([table, codes])
    if is_pandas_dataframe(table):  # narwhals rejects repeated column names
        return table.assign(_stratum=codes)
    frame = nw.from_native(table, eager_only=True)
    column = nw.new_series("_stratum", codes, backend=frame.implementation)
    return frame.with_columns(column).to_native()
