"""PCA, with the components selected by explained variance."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.extmath import randomized_svd

from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Floats,
    Matrix,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)
from imbsample.stages._checks import check_fit_input, check_predict_input
from imbsample.stages.encoding import MAX_DENSE_COLUMNS

FALLBACK_COMPONENTS = 16  # k-means gains little from more, and each adds to the cost
MAX_WIDE_COMPONENTS = 128  # at most 100 can each explain the default 1%


class VariancePCA(
    Versioned, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """PCA that keeps each component that explains a given fraction of the variance.

    When none does, the first 16 are kept. Sparse input is centred implicitly and never
    densified. For it, and beyond 256 columns, a randomised SVD gives at most 128.

    Parameters
    ----------
    min_variance_ratio : float, default=0.01
        The fraction of the variance that a component must explain.
    random_state : int, RandomState or None, default=None
        Seeds the randomised SVD.

    Attributes
    ----------
    n_components_ : int
    components_ : ndarray of shape (n_components_, n_features)
    mean_ : ndarray of shape (n_features,)
    columns_ : ndarray
        Only for sparse input of over 256 columns: those that were not empty. The two
        attributes above then cover these, and end in a zero for all others.
    variance_curve_ : ndarray
        The explained variance ratio of each component that was computed, kept or not.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imbsample.stages import VariancePCA
    >>> pca = VariancePCA(min_variance_ratio=0.05).fit(load_iris().data)
    >>> pca.n_components_, pca.variance_curve_.round(2).tolist()
    (2, [0.92, 0.05, 0.02, 0.01])
    """

    def __init__(
        self, min_variance_ratio: float = 0.01, *, random_state: RandomState = None
    ) -> None:
        self.min_variance_ratio = min_variance_ratio
        self.random_state = random_state

    def fit(self, X: Data, y: Vector = None) -> Self:
        """Find the components of the finite numbers `X`."""
        check_param("min_variance_ratio", self.min_variance_ratio, number=(0, 1))
        X = check_fit_input(self, X)
        self._column_indices = None
        if sparse.issparse(X) and X.shape[1] > MAX_DENSE_COLUMNS:
            # Most columns of hashed text are empty in a sample. They share one index.
            self.columns_ = np.unique(X.indices)
            self._column_indices = np.full(X.shape[1], len(self.columns_), np.int32)
            self._column_indices[self.columns_] = np.arange(len(self.columns_))
            X = self._compact_columns(X)
        self.mean_ = np.asarray(X.mean(axis=0, dtype=np.float64), X.dtype)
        min_ratio, seed = self.min_variance_ratio, draw_seed(self.random_state)
        if sparse.issparse(X):
            curve, axes = _compute_truncated_pca(X, self.mean_, min_ratio, seed)
        elif X.shape[1] > MAX_DENSE_COLUMNS:
            zeros = np.zeros_like(self.mean_)
            curve, axes = _compute_truncated_pca(X - self.mean_, zeros, min_ratio, seed)
        else:
            curve, axes = _compute_full_pca(X - self.mean_)
        self.variance_curve_ = curve
        n_selected = int(np.count_nonzero(curve >= self.min_variance_ratio))
        self.n_components_ = n_selected or min(FALLBACK_COMPONENTS, len(curve))
        # Column-major, or a sparse product would copy it for every block.
        self.components_ = axes[: self.n_components_].astype(X.dtype, order="F")
        self._projected_mean = self.components_ @ self.mean_
        return self

    def transform(self, X: Data) -> Floats:
        """Return the coordinates of `X`, of shape (n_samples, n_components_)."""
        X = check_predict_input(self, X, "components_")
        if sparse.issparse(X) or self._column_indices is not None:
            X = self._compact_columns(sparse.csr_array(X))
        # Contiguous by component, which later steps vectorise over.
        out = np.ascontiguousarray(self.components_ @ X.T)
        out -= self._projected_mean[:, None]
        return out.T

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _compact_columns(self, X: Matrix) -> Matrix:
        if self._column_indices is None:
            return X
        parts = X.data, self._column_indices.take(X.indices), X.indptr
        return sparse.csr_array(parts, (X.shape[0], len(self.columns_) + 1))


def _compute_full_pca(centred: Floats) -> tuple[Floats, Floats]:
    """Return the explained variance ratios, and the components as rows."""
    if not centred.any():  # zero variance
        return np.zeros(centred.shape[1]), np.eye(centred.shape[1])
    pca = PCA(svd_solver="covariance_eigh").fit(centred.astype(np.float64))
    return pca.explained_variance_ratio_, pca.components_


def _compute_truncated_pca(
    rows: Matrix, mean: Floats, min_ratio: float, seed: int
) -> tuple[Floats, Floats]:
    """Like `_compute_full_pca`, inside a randomised subspace that is widened as needed.

    scikit-learn's PCA takes sparse input only through ARPACK, which is far slower.
    """
    total = float((rows * rows).sum() / rows.shape[0] - mean @ mean)
    for size in (2 * FALLBACK_COMPONENTS, MAX_WIDE_COMPONENTS):
        size = min(size, *rows.shape)
        basis = randomized_svd(rows, size, n_iter=2, random_state=seed)[2]
        projected = rows @ basis.T - basis @ mean
        ratios, rotation = _compute_full_pca(projected)
        curve = ratios * projected.var(axis=0).sum() / (total if total > 0 else 1)
        # Centring can zero the last component's variance, so check the last two.
        if curve[-2:].max() < min_ratio:
            break
    return curve, rotation @ basis
