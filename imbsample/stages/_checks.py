"""Input checks that the numeric stages share."""

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from imbsample._data import as_floats
from imbsample._utils import Data, Estimator, Matrix


def as_float_matrix(X: Data) -> Matrix:
    """Return numeric `X` as a float array or CSR array."""
    return as_floats(sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X))


def as_dense(X: Data) -> Data:
    """Return a sparse matrix as an array, and any other `X` unchanged."""
    return X.toarray() if sparse.issparse(X) else X


def check_finite(X: Data) -> Matrix:
    """Return `as_float_matrix(X)`, which must be 2-D and finite."""
    X = as_float_matrix(X)
    if X.ndim != 2 or not np.isfinite(X.data if sparse.issparse(X) else X).all():
        raise ValueError(
            f"X must be 2-D with no NaN or inf; got shape {X.shape}. Run Encoder "
            'first; if a scaler overflowed, use the default, scaler="auto".'
        )
    return X


def check_fit_input(
    step: Estimator, X: Data, accept_sparse: str | bool = "csr"
) -> Matrix:
    """Check the `X` of `fit`, and record its columns on `step`."""
    X = validate_data(step, X, accept_sparse=accept_sparse, ensure_all_finite=False)
    return check_finite(X)


def check_predict_input(
    step: Estimator, X: Data, attribute: str, accept_sparse: str | bool = "csr"
) -> Matrix:
    """Check that `step` has `attribute`, and the `X` of `transform` or `predict`."""
    check_is_fitted(step, attribute)
    X = validate_data(step, X, accept_sparse=accept_sparse, reset=False)
    return as_float_matrix(X)
