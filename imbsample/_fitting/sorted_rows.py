"""Split rows that are sorted by a predictive column.

Contiguous folds keep serially dependent rows together, but on sorted rows each fold
model extrapolates, and its scores differ from the final model's. Interleaved blocks
cover the whole range. Their length follows the autocorrelation that remains after the
monotone trend is removed, and the adjacent rows are purged from the training set.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d
from scipy.optimize import isotonic_regression
from scipy.stats import chi2_contingency, rankdata

from imbsample._data import (
    Kind,
    Labels,
    as_table,
    compute_contingency_table,
    get_column_reader,
)
from imbsample._utils import Data, Floats, Integers, Mask

MAX_P_VALUE = 1e-3  # of the test for equal class priors along the rows
MIN_Z_SCORE = 4.0  # of a correlation; high, because every column is tested
MIN_TREND = 0.2  # rank correlation of a column with the row index
MIN_AUTOCORRELATION = 0.05
TREND_SAMPLE_SIZE = 5000
BLOCK_TO_GAP_RATIO = 8  # with 5 folds, purging removes 6% of the training rows
MAX_SPARSE_COLUMNS = 100  # a wider sparse matrix is not converted to dense


def split_sorted_rows(
    X: Data, labels: Labels, fold_count: int
) -> list[tuple[Integers, Integers]] | None:
    """Return interleaved splits, or None if contiguous stratified folds apply."""
    row_count, is_minority = len(labels.codes), labels.codes == labels.minority
    indices = np.arange(row_count)
    table = compute_contingency_table(
        (indices * fold_count // row_count, is_minority), (fold_count, 2)
    )
    if not table.any(axis=1).all() or chi2_contingency(table).pvalue > MAX_P_VALUE:
        return None
    # Within the largest class, so that sorting by the label alone is not a trend.
    majority = np.flatnonzero(labels.codes == labels.counts.argmax())
    sample = majority[:: len(majority) // TREND_SAMPLE_SIZE + 1]
    if not any(_has_trend(column[sample]) for column in _iterate_columns(X)):
        return None

    gap = _estimate_dependence_range(is_minority)
    for column in _iterate_columns(X):
        for rows in (majority, np.flatnonzero(is_minority)):
            if lag := _estimate_dependence_range(column[rows]):
                distances = rows[lag:] - rows[:-lag]
                gap = max(gap, int(np.median(distances)))

    if gap == 0:
        folds = np.empty(row_count, np.intp)
        folds[np.argsort(labels.codes, kind="stable")] = indices % fold_count
    else:
        block_length = min(BLOCK_TO_GAP_RATIO * gap, -(-row_count // fold_count))
        gap = block_length // BLOCK_TO_GAP_RATIO
        folds = indices // block_length % fold_count
    if not np.bincount(folds[is_minority], minlength=fold_count).all():
        return None
    return [
        (np.flatnonzero(~_dilate_mask(is_test, gap)), np.flatnonzero(is_test))
        for is_test in (folds == fold for fold in range(fold_count))
    ]


def _iterate_columns(X: Data) -> Iterator[Floats]:
    """Yield each column as numbers. Datetimes are skipped: they state a time order."""
    try:
        table = as_table(X)
    except ValueError:  # not tabular, such as a list of dicts
        return
    if sparse.issparse(table):
        if table.shape[1] > MAX_SPARSE_COLUMNS:
            return
        table = table.toarray()
    columns = get_column_reader(table)
    for index, kind in enumerate(columns.get_kinds()):
        if kind is Kind.NUMBER:
            yield np.nan_to_num(columns.read_numbers([index])[:, 0], nan=np.inf)
        elif kind is not Kind.TIME:
            yield columns.factorize(index).codes.astype(float)


def _standardize_ranks(values: np.ndarray) -> Floats:
    ranks = rankdata(values)
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _has_trend(values: Floats) -> bool:
    size = len(values)
    correlation = _standardize_ranks(values) @ _standardize_ranks(np.arange(size))
    return abs(correlation) / size > max(MIN_TREND, MIN_Z_SCORE / np.sqrt(size))


def _estimate_dependence_range(values: np.ndarray) -> int:
    """Return the first power-of-two lag without autocorrelation; 0 if that is lag 1."""
    ranks, size = _standardize_ranks(values), len(values)
    residuals = min(
        (ranks - isotonic_regression(ranks, increasing=up).x for up in (True, False)),
        key=np.linalg.norm,
    )
    limit = size * max(MIN_AUTOCORRELATION, MIN_Z_SCORE / np.sqrt(size))
    lag = 1
    while 2 * lag < size and residuals[lag:] @ residuals[:-lag] > limit:
        lag *= 2
    return 0 if lag == 1 else lag


def _dilate_mask(mask: Mask, distance: int) -> Mask:
    """Return the rows within `distance` of a row in `mask`."""
    return maximum_filter1d(mask, 2 * distance + 1)
