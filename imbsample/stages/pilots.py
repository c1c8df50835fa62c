"""The pilot for large data: boosted trees, fitted by local case-control sampling."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from imbsample._data import as_floats, encode_labels
from imbsample._persistence import Versioned
from imbsample._trees import TreeEnsemble, export_trees
from imbsample._utils import (
    Data,
    Floats,
    Integers,
    Mask,
    Matrix,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)
from imbsample.stages._checks import as_dense
from imbsample.stages.allocation import allocate
from imbsample.stages.scaling import select_relevant_columns

MAJORITY_RATIO = 2  # majority rows for each minority row in a round; more gave no gain
MIN_MAJORITY_ROWS = 1000  # covers the majority distribution if the minority is small
LEARNING_RATE_SCALE = 1.5  # learning_rate * sqrt(n_trees)
# The residual of the first round is mostly noise, so later rounds are regularised more.
FIRST_L2, LATER_L2 = 1.0, 20.0
FIRST_ROUND_MINORITY_ROWS = 1500  # enough for a few small trees
DISCRIMINANT_FOLDS = 5
MIN_SAMPLES_LEAF = 10
MAX_BINS = 63  # a quarter of the default, for a faster fit


class BasePilot(Versioned, ClassifierMixin, BaseEstimator):
    """A binary classifier whose `decision_function` returns log-odds."""

    def predict_proba(self, X: Data) -> Floats:
        """Return the probability of each class."""
        positive = expit(self.decision_function(X))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Data) -> np.ndarray:
        """Return the more probable class."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(np.intp)]

    def _check_training_data(
        self, X: Data, y: Vector, **options: Any
    ) -> tuple[Matrix, Integers, Integers]:
        """Set `classes_`, and return `X`, the class codes and the class counts."""
        X, y = validate_data(self, X, y, **options)
        check_classification_targets(y)
        self.classes_, codes, counts = encode_labels(y)
        if len(counts) > 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(counts)} classes."
            )
        return X, codes, counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class BoostedPilot(BasePilot):
    """Small boosted trees, fitted in rounds of local case-control sampling.

    Each round uses the rows of the second class (about 1,500 at most in the first of
    several), and twice as many of the first class (1,000 at least), drawn in proportion
    to the previous round's odds. The log inclusion probability is added as an offset,
    so scores are log-odds under the priors of `y`.

    Parameters
    ----------
    rounds : sequence of (int, int), default=((10, 8), (20, 31))
        The number of trees in each round, and of leaves in each tree. The default is
        the sampler's `pilot="boosted"`.
    refined_share : float, default=1.0
        Later rounds score only this fraction of the first class, from the highest odds
        of the first round. The other rows keep those odds, which saves time.
    max_columns : int, default=128
        Of wider input, the trees read the columns in which the classes differ most,
        and one more with a linear discriminant of all columns.
    random_state : int, RandomState or None, default=None
        Seeds the draws.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from imbsample.stages import BoostedPilot
    >>> X, y = make_moons((5000, 100), noise=0.1, random_state=0)
    >>> BoostedPilot(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        rounds: Sequence[tuple[int, int]] = ((10, 8), (20, 31)),
        *,
        refined_share: float = 1.0,
        max_columns: int = 128,
        random_state: RandomState = None,
    ) -> None:
        self.rounds = rounds
        self.refined_share = refined_share
        self.max_columns = max_columns
        self.random_state = random_state

    def fit(self, X: Data, y: Vector) -> Self:
        """Fit to numeric `X`, which may be sparse or contain NaN, and binary `y`."""
        check_param("refined_share", self.refined_share, number=(0, 1))
        check_param("max_columns", self.max_columns, integer=1)
        check_param("len(rounds)", len(self.rounds), integer=1)
        X, codes, counts = self._check_training_data(
            X, y, accept_sparse="csr", ensure_all_finite=False
        )
        rng = np.random.default_rng(draw_seed(self.random_state))
        is_minority = codes == 1
        X = self._fit_columns(X, is_minority)
        self._trees: list[dict[str, Any]] = []  # a `TreeEnsemble` state for each round
        self._log_rates: list[float] = []
        self._refinement_threshold = -np.inf
        log_odds: Floats = np.zeros(len(codes))  # log-odds by the rounds so far
        for index, (n_trees, n_leaves) in enumerate(self.rounds):
            if index:
                log_odds = self._add_round(index - 1, X, log_odds)
            if index == 1 and self.refined_share < 1:
                threshold = np.quantile(log_odds[~is_minority], 1 - self.refined_share)
                self._refinement_threshold = float(threshold)
            n_minority = int(counts[1])
            if index == 0 and len(self.rounds) > 1:
                n_minority = min(n_minority, FIRST_ROUND_MINORITY_ROWS)
            fraction = n_minority / counts[1]
            log_rate = _solve_log_rate(log_odds[~is_minority], n_minority)
            self._log_rates.append(log_rate)
            probabilities = np.exp(np.minimum(0, log_rate + log_odds))
            probabilities[is_minority] = fraction
            rows = np.flatnonzero(rng.random(len(X)) < probabilities)
            trees = HistGradientBoostingClassifier(
                max_iter=n_trees,
                max_leaf_nodes=n_leaves,
                learning_rate=min(1, LEARNING_RATE_SCALE / n_trees**0.5),
                l2_regularization=LATER_L2 if index else FIRST_L2,
                min_samples_leaf=min(MIN_SAMPLES_LEAF, int(counts.min())),
                max_bins=MAX_BINS,
                early_stopping=False,
                random_state=draw_seed(rng),
            )
            trees.fit(fill_empty_columns(X[rows]), codes[rows])
            ensemble = export_trees(trees)
            intercept = float(ensemble.intercept - np.log(fraction))
            self._trees.append(ensemble._replace(intercept=intercept).to_state())
        return self

    def decision_function(self, X: Data) -> Floats:
        """Return the log-odds of the second class."""
        *_, log_odds = self.staged_decision_function(X)
        return log_odds

    def staged_decision_function(self, X: Data) -> Iterator[Floats]:
        """Yield the log-odds of the second class after each round."""
        check_is_fitted(self, "_trees")
        X = validate_data(
            self, X, accept_sparse="csr", ensure_all_finite=False, reset=False
        )
        X = self._make_features(X)
        log_odds: Floats = np.zeros(len(X))
        for index in range(len(self._trees)):
            yield (log_odds := self._add_round(index, X, log_odds))

    def _add_round(self, i: int, X: Floats, log_odds: Floats) -> Floats:
        """Return the log-odds after round `i`, given those before it."""
        trees = TreeEnsemble.from_state(self._trees[i])
        if i == 0:  # its sample was uniform
            return trees.compute_log_odds(X) + min(0, self._log_rates[0])
        is_scored = log_odds >= self._refinement_threshold
        rows = slice(None) if is_scored.all() else is_scored
        offsets = np.minimum(0, self._log_rates[i] + log_odds[rows])
        log_odds = log_odds.copy()
        log_odds[rows] = trees.compute_log_odds(X[rows]) + offsets
        return log_odds

    def _fit_columns(self, X: Matrix, is_minority: Mask) -> Floats:
        """Select the features of the trees, and return them for the training rows."""
        self._columns = None
        if X.shape[1] <= self.max_columns:
            return self._make_features(X)
        imputed = _zero_missing(X)
        self._columns = select_relevant_columns(imputed, is_minority, self.max_columns)
        self._direction, optimism = _fit_discriminant(imputed, is_minority)
        out = self._make_features(X)
        out[:, -1] -= optimism  # against target leakage
        return out

    def _make_features(self, X: Matrix) -> Floats:
        """Return the dense columns that the trees read."""
        if self._columns is None:
            return as_floats(as_dense(X))
        out = np.empty((X.shape[0], len(self._columns) + 1))
        if isinstance(X, np.ndarray) and X.flags.c_contiguous:
            out[:, :-1] = X.take(self._columns, 1)
        else:
            out[:, :-1] = as_dense(X[:, self._columns])
        with np.errstate(over="ignore", invalid="ignore"):
            out[:, -1] = X @ self._direction
            if (missing := np.flatnonzero(np.isnan(out[:, -1]))).size:
                out[missing, -1] = _zero_missing(X[missing]) @ self._direction
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _solve_log_rate(log_odds: Floats, n_minority: int) -> float:
    """Return the log inclusion probability of a majority row minus its log-odds."""
    # Rounding leaves a few hundred strata, for which `allocate` is fast.
    bins = (log_odds.clip(-30, 30) * 10).round().astype(np.intp) + 300
    sizes = np.bincount(bins)
    size_measures = np.exp(np.flatnonzero(sizes) / 10 - 30)
    sample_size = max(MAJORITY_RATIO * n_minority, MIN_MAJORITY_ROWS)
    return float(np.log(allocate(size_measures, sample_size, sizes[sizes > 0])[0]))


def _zero_missing(X: Matrix) -> Matrix:
    X = X if X.dtype.kind == "f" else X.astype(np.float32)
    if sparse.issparse(X):
        return sparse.csr_array(X)
    return np.nan_to_num(X) if np.isnan(X).any() else X


def fill_empty_columns(X: Floats) -> Floats:
    """Set all-NaN columns to zero in place, since scikit-learn cannot bin them."""
    X[:, np.isnan(X).all(axis=0)] = 0
    return X


def _fit_discriminant(X: Matrix, is_minority: Mask) -> tuple[Floats, Floats]:
    """Return the diagonal linear discriminant, and each row's optimism.

    Shapes: (n_columns,) and (n_rows,). A score minus its optimism is cross-fitted.
    Leave-one-out scores would reveal the label among rows with equal features.
    """
    n_rows = X.shape[0]
    signs = np.where(is_minority, 1 / is_minority.sum(), -1 / (~is_minority).sum())
    signs = signs.astype(X.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if not sparse.issparse(X):
            X = X - X.mean(axis=0)
        variance = np.nan_to_num((X * X).sum(axis=0) / n_rows, posinf=0)
        # Sparse columns share a unit, and most have too few entries for a variance.
        if sparse.issparse(X):
            variance += variance[variance > 0].mean() if variance.any() else 0
        weight = np.divide(1, variance, out=0 * variance, where=variance > 1e-30)
        folds = np.arange(n_rows) % DISCRIMINANT_FOLDS
        in_fold = folds == np.arange(DISCRIMINANT_FOLDS)[:, None]
        directions = np.nan_to_num(((signs * in_fold) @ X) * weight)
        terms = X @ directions.T  # (n_rows, n_folds), which sum to the score
        scores, own_terms = terms.sum(axis=1), terms[np.arange(n_rows), folds]
        held_out = (scores - own_terms) * DISCRIMINANT_FOLDS / (DISCRIMINANT_FOLDS - 1)
        return directions.sum(axis=0), np.nan_to_num(scores - held_out)
