"""Correlate every column with membership of every class, in one pass."""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from imbsample._utils import Floats, Integers, Matrix

_BLOCK_CELLS = 2**16  # per block of rows: 512 kB of float64 fits in the CPU cache
_MAX_LOOP_CLASSES = 8  # for more classes, one sparse matrix product is faster


def compute_class_correlations(
    X: Matrix, codes: Integers, n_classes: int, weights: Floats | None = None
) -> Floats:
    """Return Pearson's r of each class (rows) with each column, skipping NaN.

    It is NaN for a column that is constant, or never observed in or outside a class.
    """
    weights = np.ones(len(codes)) if weights is None else weights
    compute = _compute_sparse_moments if sparse.issparse(X) else _compute_dense_moments
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        sums, squares, missing = compute(X, codes, n_classes, weights)
        if np.isinf(squares).any():
            raise ValueError(
                "Input X contains infinity or a value too large to square. "
                "Replace it with NaN, or clip it."
            )
        totals = np.bincount(codes, weights, n_classes)[:, None]
        observed = np.where(missing < totals * (1 - 1e-12), totals - missing, 0)
        total = observed.sum(axis=0)
        mean = sums.sum(axis=0) / total
        variation = squares - total * mean**2
        variation[variation <= 1e-13 * squares] = np.nan  # constant up to rounding
        scale = np.sqrt(variation * observed * (1 - observed / total))
        return np.where(scale > 0, (sums - observed * mean) / scale, np.nan)


def _compute_dense_moments(
    X: Floats, codes: Integers, n_classes: int, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each class's sums, the sum of squares, and each class's missing weight."""
    sums, missing = np.zeros((2, n_classes, X.shape[1]))
    squares = np.zeros(X.shape[1])
    # Centring avoids cancellation in columns with a large mean, such as timestamps.
    origin = np.nan_to_num(np.fmin.reduce(X[:: len(X) // 64 + 1]).astype(float))
    for rows in gen_batches(len(X), max(_BLOCK_CELLS // X.shape[1], 64)):
        block, weight = X[rows] - origin, weights[rows]
        indicator = (codes[rows] == np.arange(n_classes)[:, None]) * weight
        block_sums = indicator @ block
        if np.isnan(block_sums).any():
            is_missing = np.isnan(block)
            block[is_missing] = 0
            missing += indicator @ is_missing
            block_sums = indicator @ block
        sums += block_sums
        squares += weight @ np.square(block, out=block)
    return sums, squares, missing


def _compute_sparse_moments(
    X: Matrix, codes: Integers, n_classes: int, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    if not X.has_canonical_format:  # duplicate entries must be summed before squaring
        X = X.copy()
        X.sum_duplicates()

    def replace_data(values: Floats) -> Matrix:
        return type(X)((values, X.indices, X.indptr), X.shape)

    def sum_by_class(values: Floats) -> Floats:
        if n_classes > _MAX_LOOP_CLASSES:
            indicator = sparse.csr_array((weights, (codes, np.arange(len(codes)))))
            return (indicator @ replace_data(values)).toarray()
        transposed = replace_data(values).T
        masks = (codes == code for code in range(n_classes))
        return np.array([transposed @ (weights * mask) for mask in masks])

    values = X.data.astype(float, copy=False)
    missing = np.zeros((n_classes, X.shape[1]))
    if (is_missing := np.isnan(values)).any():
        values = np.where(is_missing, 0, values)
        missing = sum_by_class(is_missing.astype(float))
    return sum_by_class(values), replace_data(np.square(values)).T @ weights, missing
