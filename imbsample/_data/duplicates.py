"""Find duplicate rows, so that cross-validation assigns them to the same fold."""

from collections.abc import Iterable, Iterator

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from scipy import sparse

from imbsample._data.labels import Labels
from imbsample._data.rows import count_rows, take_rows
from imbsample._utils import Data, Integers

MIN_FRACTION = 0.1  # fewer duplicates among minority rows barely bias calibration
MAX_DUPLICATES = 20  # a more frequent row is a common value that new data repeats
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio


def group_duplicate_rows(X: Data, labels: Labels) -> Integers | None:
    """Return a group index per row, or None if few minority rows are duplicates.

    Rows that are equal because their columns have low cardinality are not duplicates:
    new rows match them too. They are detected by their conflicting labels.
    """
    is_minority = labels.codes == labels.minority
    hashes = _hash_rows(take_rows(X, np.flatnonzero(is_minority)))
    if len(np.unique(hashes)) > (1 - MIN_FRACTION) * len(hashes):
        return None
    _, first, groups, sizes = np.unique(
        _hash_rows(X), return_index=True, return_inverse=True, return_counts=True
    )
    is_mixed = np.bincount(groups, labels.codes != labels.codes[first][groups]) > 0
    if is_mixed[groups[is_minority]].mean() > MIN_FRACTION:
        return None
    is_duplicate = (sizes <= MAX_DUPLICATES)[groups]
    # Numbered by first row, since Python hashes text differently in each process.
    first_indices = np.where(is_duplicate, first[groups], np.arange(len(groups)))
    return np.unique(first_indices, return_inverse=True)[1]


def group_row_pairs(X: Data) -> Integers:
    """Return a group index per row; two equal rows share one, if no third is equal."""
    _, first, groups, sizes = np.unique(
        _hash_rows(X), return_index=True, return_inverse=True, return_counts=True
    )
    return np.where(sizes[groups] == 2, first[groups], np.arange(len(groups)))


def _hash_rows(X: Data) -> np.ndarray:
    """Return one hash per row; different rows collide with negligible probability."""
    if sparse.issparse(X):
        projection = np.random.default_rng(0).random(X.shape[1])
        return sparse.csr_array(X).sorted_indices() @ projection
    hashes = np.zeros(count_rows(X), np.uint64)
    for j, column in enumerate(_iter_columns(X)):
        hashes = (hashes ^ _encode_uint64(column)) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
        # Stop once all hashes differ; this is checked after 1, 2, 4... columns.
        if j & (j + 1) == 0 and np.diff(np.sort(hashes)).all():
            break
    return hashes


def _iter_columns(X: Data) -> Iterator[np.ndarray]:
    frame = X if is_pandas_dataframe(X) else nw.from_native(X, pass_through=True)
    if is_pandas_dataframe(X):  # narwhals rejects duplicate column names
        for _, column in X.items():
            # Factorizing string and categorical dtypes is much faster than hashing.
            is_extension = not isinstance(column.dtype, np.dtype)
            is_typed = is_extension and column.dtype in ("category", "str", "string")
            yield column.factorize()[0] if is_typed else column.to_numpy()
    elif isinstance(frame, nw.DataFrame):
        yield from (column.to_numpy() for column in frame.iter_columns())
    elif isinstance(X, list | tuple):  # of rows, documents or dicts, perhaps ragged
        yield np.fromiter(X, object, len(X))
    else:
        yield from np.asarray(X).reshape(len(X), -1).T


def _encode_uint64(column: np.ndarray) -> np.ndarray:
    if column.ndim == 1 and column.dtype.kind in "biufmM":
        return column.astype(np.float64).view(np.uint64)
    cells: Iterable = column.tolist()
    if not set(map(type, cells)) <= {str, type(None)}:
        cells = (c.tobytes() if isinstance(c, np.ndarray) else repr(c) for c in column)
    return np.fromiter(map(hash, cells), np.int64, len(column)).view(np.uint64)
