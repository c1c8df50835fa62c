"""Convert the frames of any library to pandas, with the column types seen in a fit.

A column's description is plain values, so that a fitted model can store it.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from imbsample._data.arrow import cast_views
from imbsample._data.rows import check_in_memory
from imbsample._data.tables import MAX_NAMES, get_column_names, take_columns
from imbsample._utils import Data, Vector

# By column name: a kind from `_get_kind`, and any categories, with their ordered flag.
type ColumnTypes = dict[Hashable, tuple[str, list[Any], bool]]

_OBJECT_KINDS = {
    **dict.fromkeys(["string", "empty"], "text"),
    **dict.fromkeys(["boolean", "decimal", "floating", "integer"], "number"),
    **dict.fromkeys(["date", "datetime"], "time"),
}


def convert_to_pandas(table: Data, names: list[Hashable] | None = None) -> Data:
    """Return a frame with NumPy, `str` and category dtypes; `names` are new names."""
    import pandas as pd

    if not is_pandas_dataframe(table):
        frame = cast_views(table).to_pandas(date_as_object=False)
    else:
        frame = table.reset_index(drop=True)
        for index, dtype in enumerate(frame.dtypes):
            if not isinstance(dtype, np.dtype | pd.CategoricalDtype):
                frame.isetitem(index, _convert_extension_column(frame.iloc[:, index]))
    return frame if names is None else frame.set_axis(names, axis=1)


def infer_column_types(frame: Data) -> ColumnTypes:
    """Describe the columns of a result of `convert_to_pandas`."""
    types: ColumnTypes = {}
    for name, column in frame.items():
        kind = _get_kind(column)
        types[name] = (
            kind,
            *(_get_levels(column) if kind == "category" else ([], False)),
        )
    return types


def select_columns(X: Data, types: ColumnTypes) -> Data:
    """Return the columns `types` of a frame, by name, as pandas with those types."""
    import pandas as pd

    check_in_memory(X)
    names, expected = get_column_names(X), list(types)
    if not names:  # an array has the columns in order
        return cast_columns(pd.DataFrame(X, columns=expected).infer_objects(), types)
    if names != expected:
        index_of = {name: index for index, name in enumerate(names)}
        if missing := [name for name in expected if name not in index_of]:
            raise ValueError(
                f"X must have the {len(expected)} feature columns seen in fit; it "
                f"lacks {missing[:MAX_NAMES]}."
            )
        X = take_columns(X, [index_of[name] for name in expected])
    return cast_columns(convert_to_pandas(X), types)


def cast_columns(frame: Data, types: ColumnTypes) -> Data:
    """Return a pandas `frame` with the column `types`. New categories come last."""
    import pandas as pd

    frame = frame.copy(deep=False)
    pairs = zip(frame.dtypes, types.values(), strict=True)
    for index, (dtype, (kind, levels, is_ordered)) in enumerate(pairs):
        if kind == "other" or (kind == "number" and dtype.kind in "biuf"):
            continue
        column = frame.iloc[:, index]
        if kind == "category":
            column = column.astype("category")
            known = pd.Index(levels)
            levels = [*levels, *column.cat.categories.difference(known)]
            column = column.cat.set_categories(levels, is_ordered)
        elif kind == "time":
            column = column if dtype.kind in "mM" else pd.to_datetime(column)
        else:
            column = column.astype("str" if kind == "text" else float)
        frame.isetitem(index, column)
    return frame


def infer_booster_types(frame: Data) -> ColumnTypes:
    """Describe the columns of a pandas frame that `encode_for_booster` must change."""
    types: ColumnTypes = {}
    for name, column in frame.items():
        if (kind := _get_kind(column)) in ("text", "category"):
            types[name] = "category", *_get_levels(column.astype("category"))
        elif kind == "time":
            types[name] = kind, [], False
    return types


def encode_for_booster(frame: Data, types: ColumnTypes) -> Data:
    """Convert text to fixed categories, and times to seconds from the Unix epoch.

    A value that is not among the categories becomes a missing value.
    """
    frame = frame.copy(deep=False)
    for name, (kind, levels, is_ordered) in types.items():
        column = frame[name]
        if kind == "time":
            times = (
                column.dt.tz_convert(None) if hasattr(column.dtype, "tz") else column
            )
            values = times.to_numpy()
            frame[name] = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
        elif levels:
            frame[name] = column.astype("category").cat.set_categories(
                levels, is_ordered
            )
        else:
            frame[name] = np.nan  # XGBoost rejects an empty list of categories
    return frame


def _get_kind(column: Vector) -> str:
    from pandas.api.types import infer_dtype

    if column.dtype == "category":
        return "category"
    if column.dtype.kind != "O":
        return "time" if column.dtype.kind in "mM" else "number"
    return _OBJECT_KINDS.get(infer_dtype(column), "other")


def _get_levels(column: Vector) -> tuple[list[Any], bool]:
    """Return the categories. Unordered ones are sorted, as readers list them freely."""
    if column.cat.ordered:
        return column.cat.categories.tolist(), True
    used = column.cat.remove_unused_categories()
    return used.cat.categories.sort_values().tolist(), False


def _convert_extension_column(column: Vector) -> Vector:
    """Return a nullable or Arrow-backed pandas column as pyarrow would convert it."""
    if column.dtype == "str" or not hasattr(column.array, "__arrow_array__"):
        return column
    return column.array.__arrow_array__().to_pandas(date_as_object=False)
