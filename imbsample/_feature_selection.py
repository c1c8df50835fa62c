"""Feature selection with the same number of features for each class."""

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from imbsample._data import check_in_memory, check_weights, compute_class_correlations
from imbsample._fitting import read_target
from imbsample._persistence import Versioned
from imbsample._utils import Data, Floats, Integers, Vector, check_param


class SelectPerClass(Versioned, SelectorMixin, BaseEstimator):
    """Keep the union of the `k` features most indicative of each class.

    A feature indicates a class if it is higher there than in the other rows. One
    overall ranking can be dominated by the features of the majority classes.

    Parameters
    ----------
    k : int, default=10
        Features to take for each class, so at most `k * n_classes` are kept.
    score_func : callable, default=None
        Strength of each feature for one class against the rest, as for `SelectKBest`:
        `chi2` or `mutual_info_classif`, say. It is negated where the feature is lower
        in the class. The default is the correlation with the class, skipping NaN.

    Attributes
    ----------
    scores_ : ndarray of shape (n_classes, n_features)
        The signed score of each feature for each class. NaN, as for a constant
        column, ranks last.
    class_features_ : ndarray of shape (n_classes, min(k, n_features))
        The columns chosen for each class, best first.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had text column names.

    Examples
    --------
    >>> from imbsample import SelectPerClass
    >>> X = [[1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 1]]
    >>> SelectPerClass(k=1).fit(X, ["ok", "ok", "ok", "spam"]).get_support()
    array([ True, False,  True])
    """

    class_features_: np.ndarray

    def __init__(self, k: int = 10, *, score_func: Callable | None = None) -> None:
        self.k = k
        self.score_func = score_func

    def fit(self, X: Data, y: Vector, sample_weight: Vector = None) -> Self:
        """Score the features for each class.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Numeric features.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. A `score_func` must take them too.

        Returns
        -------
        self
        """
        check_param("k", self.k, integer=1)
        if self.score_func is not None and not callable(self.score_func):
            raise ValueError(
                f"score_func must be a function or None; got {self.score_func!r}."
            )
        check_in_memory(X)
        formats = ["csr", "csc"]
        X = validate_data(self, X, accept_sparse=formats, ensure_all_finite=False)
        X, (classes, codes, _) = read_target(X, y)
        weights = check_weights(sample_weight, len(codes))
        scores = compute_class_correlations(X, codes, len(classes), weights)
        if self.score_func is not None:
            params = {} if weights is None else {"sample_weight": weights}
            for code, class_scores in enumerate(scores):
                result = self.score_func(X, (codes == code).astype(int), **params)
                magnitude = result[0] if isinstance(result, tuple) else result
                class_scores[:] = np.sign(class_scores) * magnitude
        self.classes_, self.scores_ = classes, scores
        self.class_features_ = np.array([_select_top_k(row, self.k) for row in scores])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "class_features_")
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.class_features_] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.score_func is None
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _select_top_k(scores: Floats, k: int) -> Integers:
    """Return the indices of the `k` highest scores; the first one wins a tie."""
    loss = np.where(np.isnan(scores), np.inf, -scores)
    k = min(k, len(loss))
    candidates = np.flatnonzero(loss <= np.partition(loss, k - 1)[k - 1])
    return candidates[np.argsort(loss[candidates], kind="stable")[:k]]
