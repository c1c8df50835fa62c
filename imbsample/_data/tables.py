"""View any `X` as a table: a 2-D array, a CSR array, or the caller's own frame."""

from collections.abc import Hashable, Sequence
from numbers import Integral

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from imbsample._data.rows import check_in_memory
from imbsample._utils import Data

HASHED_FEATURE_COUNT = 2**16  # few collisions in the vocabulary of a bounded sample
MAX_NAMES = 8


def as_table(X: Data) -> Data:
    """Return `X` with two dimensions, without copying a frame.

    Documents become hashed word counts, images are flattened, masked values become
    NaN, and a pandas frame of sparse columns becomes a CSR array.
    """
    check_in_memory(X)
    if is_pandas_dataframe(X):
        table = sparse.csr_array(X.sparse.to_coo()) if _is_sparse_frame(X) else X
    elif sparse.issparse(X):
        table = sparse.csr_array(X)
    elif isinstance(X, np.ndarray):
        table = _convert_array(X)
    elif isinstance(nw.from_native(X, pass_through=True), nw.DataFrame):
        table = X
    else:
        table = _convert_array(_to_array(X))
    _check_shape(table)
    return table


def _to_array(X: Data) -> np.ndarray:
    if not (isinstance(X, list | tuple) and len(X)):
        return np.asarray(X)
    # As objects, documents are not padded, and numbers beside text stay numbers.
    is_text = isinstance(X[0], str) or (array := np.asarray(X)).dtype.kind == "U"
    return np.asarray(X, dtype=object) if is_text else array


def _convert_array(array: np.ndarray) -> Data:
    if isinstance(array, np.ma.MaskedArray):
        is_number = array.dtype.kind in "biuf"
        array = np.ma.filled(array.astype(float if is_number else object), np.nan)
    array = np.asarray(array)
    if array.ndim > 2 and array.size:
        return array.reshape(len(array), -1)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        cells = array.tolist()
        if any(isinstance(cell, str) for cell in cells):
            documents = [cell if isinstance(cell, str) else "" for cell in cells]
            vectorizer = HashingVectorizer(
                n_features=HASHED_FEATURE_COUNT, alternate_sign=False, dtype=np.float32
            )
            return sparse.csr_array(vectorizer.transform(documents))
        if any(isinstance(cell, list | np.ndarray) for cell in cells):
            return array[:, None]  # one vector per row
    return array


def _is_sparse_frame(frame: Data) -> bool:
    """Return whether every column of a pandas frame is sparse with fill value 0."""
    dtypes = set(frame.dtypes)
    return bool(dtypes) and all(getattr(d, "fill_value", None) == 0 for d in dtypes)


def _check_shape(table: Data) -> None:
    if table.shape[:1] == (0,):
        raise ValueError("X has no rows (0 samples). Pass at least one row per class.")
    if len(table.shape) != 2:
        raise ValueError(
            f"Expected a 2D X, got shape {table.shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column."
        )
    if table.shape[1] == 0:
        raise ValueError(
            f"Found 0 feature(s) (shape={table.shape}) while a minimum of 1 is "
            "required. Pass X with at least one column."
        )
    if getattr(table, "dtype", None) in (np.complex64, np.complex128):
        raise ValueError("Complex data not supported. Pass X.real and X.imag.")


def get_column_names(table: Data) -> list[Hashable]:
    """Return the names of the columns; an array has none."""
    return list(getattr(table, "column_names", getattr(table, "columns", [])))


def get_feature_names(table: Data) -> list[str]:
    """Return the column names if they are all text."""
    names = get_column_names(table)
    return [str(n) for n in names] if all(isinstance(n, str) for n in names) else []


def check_columns(
    owner: str, n_features: int, expected: Sequence[str], table: Data
) -> None:
    """Raise unless `table` has the columns that `owner` saw in `fit`."""
    names = get_feature_names(table) if len(expected) else []
    if names and names != list(expected):
        differences = {
            "missing": [name for name in expected if name not in names],
            "new": [name for name in names if name not in expected],
        }
        details = [f"{k}: {v[:MAX_NAMES]}" for k, v in differences.items() if v]
        raise ValueError(
            f"X must have the {n_features} columns seen in fit, in their order "
            f"({'; '.join(details) or 'the order differs'})."
        )
    if table.shape[1] != n_features:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {n_features} "
            "features as input. Pass the columns seen in fit."
        )


def get_column_indices(
    parameter: str, keys: object, X: Data, n_columns: int
) -> list[int]:
    """Return the indices of the columns of `X` that `keys` selects by name or index."""
    names = get_column_names(X)
    is_sequence = np.iterable(keys) and not isinstance(keys, str)
    indices = []
    for key in keys if is_sequence else [keys]:  # type: ignore[attr-defined]
        is_bool = isinstance(key, bool | np.bool_)
        is_index = isinstance(key, Integral) and not is_bool
        if key in names and not is_bool:
            indices.append(names.index(key))
        elif is_index and -n_columns <= int(key) < n_columns:
            indices.append(int(key) % n_columns)
        else:
            examples = f"names such as {names[:MAX_NAMES]}, or " if names else ""
            raise ValueError(
                f"{parameter} contains {key!r}, which is no column of X. Use {examples}"
                f"indices below {n_columns}."
            )
    if not indices:
        raise ValueError(f"{parameter} is empty. Name one column or more.")
    return indices


def take_columns(table: Data, indices: Sequence[int] | None) -> Data:
    """Return the columns `indices` of a result of `as_table`; None means all."""
    if indices is None:
        return table
    if is_pandas_dataframe(table):
        return table.iloc[:, indices]
    if isinstance(table, np.ndarray) or sparse.issparse(table):
        return table[:, indices]
    return nw.from_native(table, eager_only=True)[:, list(indices)].to_native()


def slice_rows(table: Data, rows: slice) -> Data:
    """Return a slice of rows, as a view where the library allows."""
    return table.iloc[rows] if is_pandas_dataframe(table) else table[rows]
