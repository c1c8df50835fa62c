"""Reject an `X` in which every value is missing."""

from math import prod

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse

from imbsample._data.labels import is_missing
from imbsample._utils import Data


def check_has_values(X: Data) -> None:
    """Raise if `X` has cells and all are missing. Stops at the first valid value."""
    if _is_all_missing(X):
        raise ValueError(
            "Every value of X is missing (NaN or null). Pass at least one column with "
            "values; check the join or type conversion that produced X."
        )


def _is_all_missing(values: Data) -> bool:
    if 0 in getattr(values, "shape", ()):
        return False
    if sparse.issparse(values):
        is_full = values.nnz == prod(values.shape)
        return is_full and _is_all_missing(values.tocoo().data)
    if is_pandas_dataframe(values):  # narwhals rejects duplicate column names
        return all(column.isna().all() for _, column in values.items())
    frame = nw.from_native(values, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = (column.drop_nulls() for column in frame.iter_columns())
        return all(
            column.is_empty() or (column.dtype.is_float() and column.is_nan().all())
            for column in columns
        )
    if isinstance(values, list | tuple):
        return len(values) > 0 and all(map(_is_all_missing, values))
    if getattr(values, "shape", ()):
        array = np.asarray(values)
        if array.dtype.kind == "f":
            return bool(np.isnan(array.flat[0]) and np.isnan(array).all())
        return all(map(_is_all_missing, array.flat))
    return not isinstance(values, dict) and is_missing(values)
