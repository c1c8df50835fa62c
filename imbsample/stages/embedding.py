"""Encode, scale and project as one map from the caller's rows to points."""

from collections.abc import Iterable
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, RobustScaler, StandardScaler

from imbsample._data import find_minority_class
from imbsample._persistence import Versioned
from imbsample._utils import (
    Estimator,
    Floats,
    Integers,
    Mask,
    Matrix,
    clone_with_seed,
    fit_or_skip_small_sample,
)
from imbsample.stages._checks import as_float_matrix
from imbsample.stages.encoding import MAX_DENSE_COLUMNS
from imbsample.stages.projection import VariancePCA
from imbsample.stages.scaling import RelevanceScaler, select_relevant_columns

SCALERS = ("auto", "maxabs", "standard", "robust", "passthrough")
PROJECTORS = ("pca", "passthrough")
# Above this width, the default steps read only the most relevant columns.
MAX_INPUT_COLUMNS = 2 * MAX_DENSE_COLUMNS
MAX_MAGNITUDE = 1e100  # squares of larger numbers could overflow
HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 / golden ratio: Fibonacci hashing


class Embedding(Versioned):
    """A scaler and a projector, which turn encoded numbers into points.

    Parameters
    ----------
    scaler, projector, min_variance_ratio
        As for `DiversifiedUnderSampler`.
    seed : int, default=0
        The `random_state` of steps that have none.

    Attributes
    ----------
    scaler_, projector_ : transformer or None
        The fitted steps. None for "passthrough", or if there were too few rows.
    columns_ : ndarray or None
        Of over 512 dense columns, the default steps see the 256 most relevant.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from imbsample.stages import Embedding
    >>> X, y = load_wine(return_X_y=True)
    >>> Embedding(min_variance_ratio=0.1).fit(X, y).transform(X).shape
    (178, 2)
    """

    def __init__(
        self,
        scaler: str | Estimator = "auto",
        projector: str | Estimator = "pca",
        min_variance_ratio: float = 0.01,
        seed: int = 0,
    ) -> None:
        self.scaler = scaler
        self.projector = projector
        self.min_variance_ratio = min_variance_ratio
        self.seed = seed

    def fit(
        self,
        X: Matrix,
        codes: Integers,
        is_typical: Mask | None = None,
        everything: Iterable[Matrix] = (),
    ) -> Self:
        """Fit the steps to a sample.

        Parameters
        ----------
        X : ndarray or CSR array of shape (n_rows, n_columns)
            Finite numbers.
        codes : ndarray of shape (n_rows,)
            The class of each row, numbered from 0.
        is_typical : ndarray of bool, default=None
            A subset with the class priors of the data. The projector is fitted on it;
            the scaler uses all rows, as it needs enough of the minority classes.
        everything : iterable of ndarray, default=()
            All rows, in blocks. Only "maxabs" reads them: a sample misses extremes.

        Returns
        -------
        self
        """
        self.columns_ = None
        is_default = self.scaler == "auto" and self.projector == "pca"
        if is_default and X.shape[1] > MAX_INPUT_COLUMNS and not sparse.issparse(X):
            is_minority = codes == find_minority_class(np.bincount(codes))
            self.columns_ = select_relevant_columns(X, is_minority, MAX_DENSE_COLUMNS)
        self.scaler_ = self._make_scaler(sparse.issparse(X))
        self.scaler_ = _fit_step(self.scaler_, self._prepare_input(X), codes)
        if self.scaler == "maxabs":
            for block in everything:
                self.scaler_.partial_fit(block)
        if is_typical is not None:
            X, codes = X[is_typical], codes[is_typical]
        self.projector_ = _fit_step(self._make_projector(), self._scale(X), codes)
        return self

    def transform(self, X: Matrix) -> Floats:
        """Return one dense point for each row of `X`."""
        Z = self._scale(X)
        if self.projector_ is not None:
            Z = as_float_matrix(self.projector_.transform(Z))
        return _densify(Z) if sparse.issparse(Z) else Z

    def _make_scaler(self, is_sparse: bool) -> Estimator:
        if not isinstance(self.scaler, str):
            return clone_with_seed(self.scaler, self.seed)
        return {
            "auto": RelevanceScaler(),
            "maxabs": MaxAbsScaler(),
            "standard": StandardScaler(with_mean=not is_sparse),
            "robust": RobustScaler(with_centering=not is_sparse),
            "passthrough": None,
        }[self.scaler]

    def _make_projector(self) -> Estimator:
        if not isinstance(self.projector, str):
            return clone_with_seed(self.projector, self.seed)
        pca = VariancePCA(self.min_variance_ratio, random_state=self.seed)
        return pca if self.projector == "pca" else None

    def _prepare_input(self, X: Matrix) -> Matrix:
        if isinstance(self.scaler_, RelevanceScaler):
            return X if self.columns_ is None else X.take(self.columns_, axis=1)
        # A copy, since X may be the caller's and a custom step may modify it.
        return X.astype(np.float64)

    def _scale(self, X: Matrix) -> Matrix:
        X = self._prepare_input(X)
        if self.scaler_ is not None:
            X = as_float_matrix(self.scaler_.transform(X))
        if not isinstance(self.scaler_, RelevanceScaler):
            X = X.astype(np.float64)
            values = X.data if sparse.issparse(X) else X
            values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)
        return X


def _fit_step(step: Estimator, X: Matrix, codes: Integers) -> Estimator:
    if step is None:
        return None
    return fit_or_skip_small_sample(partial(step.fit, X, codes), len(codes))


def _densify(Z: Matrix) -> Floats:
    """Densify `Z`; if it is wide, by feature hashing, which approximates distances."""
    if Z.shape[1] > MAX_DENSE_COLUMNS:
        hashes = (Z.indices.astype(np.uint64) * np.uint64(HASH_MULTIPLIER)) >> 40
        data = np.where(hashes // MAX_DENSE_COLUMNS % 2, Z.data, -Z.data)
        indices = (hashes % MAX_DENSE_COLUMNS).astype(Z.indices.dtype)
        Z = sparse.csr_array((data, indices, Z.indptr), (Z.shape[0], MAX_DENSE_COLUMNS))
    return Z.toarray()
