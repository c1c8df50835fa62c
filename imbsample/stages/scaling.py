"""Robust standardisation, weighted by each column's relevance to the class."""

from typing import Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from imbsample._persistence import Versioned
from imbsample._utils import Data, Floats, Matrix, Vector
from imbsample.stages._checks import as_dense, check_fit_input, check_predict_input

TRIM_FRACTION = 0.02  # of each class, winsorised at each end against outliers
CLIP_STD = 8.0  # standard deviations; large enough to keep a distant group separate
CLIP_SPARSE = 2.0  # for sparse input, in multiples of the sample's maximum
MIN_RELEVANCE = 0.02  # a column with no marginal effect may be part of an interaction
MAX_FORTRAN_COLUMNS = 64  # up to this width, column-major order is faster


class RelevanceScaler(Versioned, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Standardise, clip outliers, and weight the columns by class separation.

    Each class counts equally, and 2% of each tail is left out of the statistics. A
    column is then weighted by how much its mean and spread differ between the classes,
    so that irrelevant columns do not dominate the distances. Sparse input is divided by
    each column's largest value instead, and stays sparse. The output is float32.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,)
        The output is ``(X - center_) * scale_``, after clipping.
    low_, high_ : ndarray of shape (n_features,)
        Where the input is clipped. A fit to sparse input sets only `scale_`.

    Examples
    --------
    >>> from imbsample.stages import RelevanceScaler
    >>> X = [[0, 1000], [0, 3000], [1, 1000], [1, 3000]]
    >>> scaled = RelevanceScaler().fit_transform(X, [0, 0, 1, 1])
    >>> bool(scaled[:, 0].std() > 5 * scaled[:, 1].std())
    True
    """

    def fit(self, X: Data, y: Vector = None) -> Self:
        """Learn from finite numbers `X`; without `y`, columns have equal weight."""
        X = check_fit_input(self, X)
        codes = np.zeros(X.shape[0], int)
        if y is not None:
            codes = np.unique(np.asarray(y).ravel(), return_inverse=True)[1]
        groups = [X[codes == code] for code in range(int(codes.max()) + 1)]
        if sparse.issparse(X):
            self.scale_ = _fit_sparse(groups)
            self.__dict__.pop("center_", None)
        else:
            self.center_, self.scale_, self.low_, self.high_ = _fit_dense(groups)
        return self

    def transform(self, X: Data) -> Matrix:
        """Return `X` scaled: sparse after a fit to sparse input, otherwise dense."""
        X = check_predict_input(self, X, "scale_")
        if not hasattr(self, "center_"):
            X = sparse.csr_array(X)
            data = X.data * self.scale_.take(X.indices)
            data = data.clip(-CLIP_SPARSE, CLIP_SPARSE).astype(np.float32)
            return sparse.csr_array((data, X.indices, X.indptr), X.shape)
        X = as_dense(X)
        order: Literal["F", "K"] = "F" if X.shape[1] <= MAX_FORTRAN_COLUMNS else "K"
        out = X.astype(np.result_type(X, self.center_), order=order)
        np.maximum(out, self.low_, out=out)
        np.minimum(out, self.high_, out=out)
        out -= self.center_  # before the cast, which would lose precision
        out *= self.scale_
        return out.astype(np.float32, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def select_relevant_columns(
    X: Matrix, is_positive: np.ndarray, limit: int
) -> np.ndarray:
    """Return the ascending indices of the columns in which two groups differ most."""
    with np.errstate(over="ignore", invalid="ignore"):
        moments = _compute_moments([X[~is_positive], X[is_positive]])
        relevance = _compute_relevance(*moments)
    return np.sort(np.argsort(-np.nan_to_num(relevance), kind="stable")[:limit])


def _compute_moments(groups: list[Matrix]) -> tuple[Floats, Floats]:
    """Return the means and variances, each of shape (n_groups, n_columns)."""
    if not sparse.issparse(groups[0]):
        means = np.array([group.mean(axis=0) for group in groups])
        return means, np.array([group.var(axis=0) for group in groups])
    means, squares = (
        np.array([
            np.bincount(g.indices, g.data**power, g.shape[1]) / g.shape[0]
            for g in groups
        ])
        for power in (1, 2)
    )  # fmt: skip
    return means, np.maximum(squares - means**2, 0)


def _fit_dense(groups: list[Floats]) -> tuple[Floats, ...]:
    """Return each column's centre, scale and two limits, from the rows by class."""
    columns = [np.array(group.T, order="C") for group in groups]
    for group in columns:
        group.sort(axis=1)
    trims = [round(TRIM_FRACTION * group.shape[1]) for group in columns]
    low = np.min([g[:, n] for g, n in zip(columns, trims, strict=True)], axis=0)
    high = np.max([g[:, -1 - n] for g, n in zip(columns, trims, strict=True)], 0)
    # Work in units of the range, where squares cannot overflow. Halving keeps the range
    # finite, and a range too small to invert counts as zero.
    dtype = low.dtype
    center, unit = low / 2 + high / 2, (high / 2 - low / 2).astype(np.float64)
    unit[unit < np.finfo(dtype).tiny * 1e4] = 0
    inverse = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 0)
    for group in columns:
        np.clip(group, low[:, None], high[:, None], out=group)
        group -= center[:, None]
        group *= inverse[:, None].astype(dtype)
    means, variances = _compute_moments([group.T for group in columns])
    std = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    std[std == 0] = 1
    scale = _compute_relevance(means, variances) * inverse / std
    with np.errstate(over="ignore"):
        bound = CLIP_STD * std * unit
        low, high = np.minimum(low, center - bound), np.maximum(high, center + bound)
        return tuple(part.astype(dtype) for part in (center, scale, low, high))


def _fit_sparse(groups: list[Matrix]) -> Floats:
    """Return each column's scale, from the rows by class."""
    high = np.zeros(groups[0].shape[1])
    for group in groups:
        np.maximum.at(high, group.indices, np.abs(group.data))
    inverse = np.divide(1, high, out=np.zeros_like(high), where=high > 1e-300)
    unit = [
        sparse.csr_array((g.data * inverse[g.indices], g.indices, g.indptr), g.shape)
        for g in groups
    ]
    return _compute_relevance(*_compute_moments(unit)) * inverse


def _compute_relevance(means: Floats, variances: Floats) -> Floats:
    """Return column weights from the differences in class means and deviations."""
    if len(means) == 1:
        return np.ones(means.shape[1])
    total = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    separation = means.std(axis=0) + np.sqrt(variances).std(axis=0) / 2
    return (separation / np.maximum(total, 1e-12) + MIN_RELEVANCE) ** 0.5
