"""K-means, with k chosen by the elbow method.

Lloyd's algorithm is implemented here because the search runs it for each k on a few
hundred points, where the overhead of scikit-learn's `KMeans` exceeds the arithmetic.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from imbsample._persistence import Versioned
from imbsample._utils import (
    Data,
    Floats,
    Integers,
    Mask,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)
from imbsample.stages._checks import check_fit_input, check_predict_input

MAX_AUTO_CLUSTERS = 16  # clusters only act as strata, and more gave no improvement
MAX_SEARCH_CLUSTERS = 256  # the search is cubic in `max_clusters`: seconds at this size
MAX_CLUSTERS = 2048  # the fit stores a distance for each centre and sampled row
SEARCH_SAMPLE_SIZE = 768  # about 50 rows for each of MAX_AUTO_CLUSTERS
SEARCH_ITERATIONS = 3  # of Lloyd's algorithm, for a stable inertia curve
FINAL_ITERATIONS = 4  # additional, for the chosen k on all points
MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION = 4, 0.003  # below both, a cluster is outliers
N_LOCAL_TRIALS = 3  # candidates for each centre in greedy k-means++
INIT_BATCH_SIZE = 16  # initialisations computed together, which bounds their memory
SMALL_CENTER_COUNT = 64  # up to this, `min` and a comparison are faster than `argmin`
BLOCK_SIZE = 2**17  # distances in memory at once, to fit the CPU cache


class ElbowKMeans(Versioned, ClusterMixin, BaseEstimator):
    """K-means that chooses the number of clusters by the elbow method.

    Each k gets a short run from its own k-means++ initialisation, on a bounded sample.
    The chosen k is the first at which the next two decreases in inertia, relative to
    the curve's median, sum to less than `elbow_tol`, or else the largest k. After a
    search, a cluster of under 4 points and 0.3% of them is removed. There are never
    more clusters than distinct rows.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        A number, up to 2,048, skips the search.
    max_clusters : int or "auto", default="auto"
        Upper bound of the search, up to 256; "auto" is half the square root of the
        number of rows, and 16 at most.
    elbow_tol : float, default=0.01
        Larger values give fewer clusters.
    random_state : int, RandomState or None, default=None
        Seeds the initialisations.

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : ndarray of shape (n_samples,)
    elbow_curve_ : ndarray
        Mean squared distance to the nearest centre for k = 1, 2, ...; empty if there
        was no search.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from imbsample.stages import ElbowKMeans
    >>> X, _ = make_blobs(900, centers=3, cluster_std=0.3, random_state=1)
    >>> ElbowKMeans(elbow_tol=0.9, random_state=0).fit(X).n_clusters_
    3
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        max_clusters: int | str = "auto",
        elbow_tol: float = 0.01,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.elbow_tol = elbow_tol
        self.random_state = random_state

    def fit(self, X: Data, y: Vector = None) -> Self:
        """Cluster the dense, finite points `X`."""
        check_cluster_params(self.n_clusters, self.max_clusters, self.elbow_tol)
        rng = np.random.default_rng(draw_seed(self.random_state))
        X = check_fit_input(self, X, accept_sparse=False)
        check_cluster_limits(self.n_clusters, self.max_clusters, len(X))
        self._origin = X.mean(axis=0)
        Z = X - self._origin
        self._scale = np.abs(Z).max() or 1
        Z = np.ascontiguousarray(Z / self._scale, dtype=np.float32)
        self.elbow_curve_ = np.zeros(0)
        if self.n_clusters == "auto":
            is_auto = self.max_clusters == "auto"
            limit = get_max_clusters(len(Z)) if is_auto else self.max_clusters
            ks = np.arange(1, min(int(limit), len(Z)) + 1)
            # The decreases shrink with k, so a larger k needs more rows and iterations.
            factor = min(max(ks[-1] / MAX_AUTO_CLUSTERS, 1), 2)
            sample = Z[rng.permutation(len(Z))[: int(SEARCH_SAMPLE_SIZE * factor**2)]]
            runs = [
                _run_lloyd(sample, init, int(SEARCH_ITERATIONS * factor))
                for i in range(0, len(ks), INIT_BATCH_SIZE)
                for init in _init_centers(sample, ks[i : i + INIT_BATCH_SIZE], rng)
            ]
            curve = np.array([inertia for _, inertia in runs])
            self.elbow_curve_ = curve * float(self._scale) ** 2
            init = runs[elbow(curve, self.elbow_tol) - 1][0]
        else:
            [init] = _init_centers(
                Z, np.array([min(int(self.n_clusters), len(Z))]), rng
            )
        centers = _run_lloyd(Z, init, FINAL_ITERATIONS)[0]
        if self.n_clusters == "auto":
            sizes = np.bincount(find_nearest(Z, centers), minlength=len(centers))
            min_size = min(MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION * len(Z))
            centers = centers[sizes >= min_size]
        used, self.labels_ = np.unique(find_nearest(Z, centers), return_inverse=True)
        self._centers = centers[used]
        self.cluster_centers_ = self._centers * self._scale + self._origin
        self.n_clusters_ = len(used)
        return self

    def predict(self, X: Data) -> Integers:
        """Return the nearest centre of each point."""
        Z = check_predict_input(self, X, "labels_", accept_sparse=False) - self._origin
        Z /= self._scale
        return find_nearest(Z, self._centers)


def check_cluster_params(
    n_clusters: int | str, max_clusters: int | str, elbow_tol: float
) -> None:
    """Check the parameters that the sampler shares with `ElbowKMeans`."""
    check_param("n_clusters", n_clusters, ["auto"], integer=1)
    check_param("max_clusters", max_clusters, ["auto"], integer=1)
    check_param("elbow_tol", elbow_tol, number=(0, np.inf))


def check_cluster_limits(
    n_clusters: int | str, max_clusters: int | str, n_rows: int
) -> None:
    """Reject a number of clusters that would take minutes on `n_rows` rows."""
    name, value, limit = "n_clusters", n_clusters, MAX_CLUSTERS
    if n_clusters == "auto":
        name, value, limit = "max_clusters", max_clusters, MAX_SEARCH_CLUSTERS
    if value != "auto" and min(int(value), n_rows) > limit:
        raise ValueError(
            f"{name} must be at most {limit}; got {value}. A fixed n_clusters skips "
            f"the search for k, and may be up to {MAX_CLUSTERS}."
        )


def get_max_clusters(n_rows: int) -> int:
    """Return the default upper bound of the search for k."""
    return min(MAX_AUTO_CLUSTERS, max(2, round(n_rows**0.5 / 2)))


def elbow(curve: Sequence[float] | Floats, tol: float = 0.01) -> int:
    """Choose k by the elbow method: where the k-means inertia stops decreasing.

    Parameters
    ----------
    curve : array-like
        The within-cluster sum of squares for k = 1, 2, ...
    tol : float, default=0.01
        Threshold on the sum of two successive decreases, relative to the median.

    Returns
    -------
    int
        That k, or the last one if there is none.

    Examples
    --------
    >>> from imbsample.stages import elbow
    >>> elbow([100, 40, 10, 9.98, 9.96, 9.95])
    3
    """
    is_elbow = _find_elbows(np.asarray(curve, dtype=np.float64), tol)
    return int(is_elbow.argmax()) + 1 if is_elbow.any() else len(is_elbow)


def has_elbow(curve: Floats, tol: float) -> bool:
    """Return whether any k meets the criterion of `elbow`."""
    return bool(_find_elbows(curve, tol).any())


def _find_elbows(curve: Floats, tol: float) -> Mask:
    # With as many clusters as distinct rows, only rounding error is left.
    is_elbow = curve <= 1e-6 * curve[0]
    is_elbow[:-2] |= curve[:-2] - curve[2:] < tol * np.median(curve)
    return is_elbow


def find_nearest(Z: Floats, centers: Floats) -> Integers:
    """Return the index in `centers` (k, n_axes) nearest to each row of `Z`."""
    norms = np.einsum("ij,ij->i", centers, centers)
    if len(centers) > SMALL_CENTER_COUNT:
        targets = np.vstack([-2 * centers.T, norms])
        queries = np.column_stack([Z, np.ones(len(Z), Z.dtype)])
        parts = np.array_split(queries, len(Z) * len(centers) // BLOCK_SIZE + 1)
        return np.concatenate([(part @ targets).argmin(axis=1) for part in parts])
    distances = (-2 * centers) @ Z.T
    distances += norms[:, None]
    ids = np.arange(len(centers), dtype=np.uint8)[:, None]
    return (
        ((distances == distances.min(axis=0)).view(np.uint8) * ids)
        .max(axis=0)
        .astype(np.intp)
    )


def _init_centers(Z: Floats, ks: Integers, rng: np.random.Generator) -> list[Floats]:
    """Return an independent greedy k-means++ initialisation for each ascending k.

    The runs advance together: `distances` is (n_runs, n_points), and holds the squared
    distance of each point to the nearest centre that its run has chosen so far.
    """
    norms, ones = np.einsum("ij,ij->i", Z, Z), np.ones(len(Z), np.float32)
    left = np.column_stack([-2 * Z, norms, ones])
    right = np.vstack([Z.T, ones, norms])  # left @ right is the squared distance
    chosen = rng.integers(len(Z), size=(len(ks), ks[-1]))
    distances = left[chosen[:, 0]] @ right
    for step in range(1, ks[-1]):
        first = np.searchsorted(ks, step, side="right")  # smaller runs are complete
        runs = np.arange(len(ks) - first)
        total = np.maximum(distances[first:], 0).cumsum(axis=1)[:, None]
        target = total[..., -1:] * rng.random(
            (len(runs), N_LOCAL_TRIALS, 1), np.float32
        )
        trials = (total > target).argmax(axis=2)
        new = (left[trials.ravel()] @ right).reshape(len(runs), N_LOCAL_TRIALS, -1)
        np.minimum(new, distances[first:, None], out=new)
        best = (new @ ones).argmin(axis=1)
        chosen[first:, step], distances[first:] = trials[runs, best], new[runs, best]
    return [Z[row[:k]] for row, k in zip(chosen, ks, strict=True)]


def _run_lloyd(Z: Floats, centers: Floats, n_iter: int) -> tuple[Floats, float]:
    """Return the centres after `n_iter` iterations, and their mean squared distance."""
    ids = np.arange(len(centers))[:, None]
    for _ in range(n_iter):
        labels = find_nearest(Z, centers)
        sizes = np.bincount(labels, minlength=len(centers))[:, None]
        sums = (labels == ids).astype(np.float32) @ Z
        centers = np.where(sizes, sums / sizes.clip(1).astype(np.float32), centers)
    residual = (Z - centers[labels]).ravel()
    return centers, float(residual @ residual) / len(Z)
