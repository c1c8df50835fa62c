"""Extend any clusterer that is fitted on a sample to all rows."""

from functools import partial

import numpy as np

from imbsample._persistence import Versioned
from imbsample._utils import Estimator, Floats, Integers, fit_or_skip_small_sample
from imbsample.stages.kmeans import ElbowKMeans, find_nearest

N_REFERENCE_POINTS = 192  # for 1-NN assignment, plus one point of each cluster


class Clustering(Versioned):
    """A clusterer fitted to sampled points, and extended to all others.

    Clusters are numbered from 0 here, noise included. A clusterer that cannot `predict`
    assigns the label of the nearest sampled point.

    Parameters
    ----------
    clusterer : clusterer
        Unfitted; it is fitted here. A sample too small for it is one cluster.
    Z : ndarray of shape (n_points, n_axes)
        The sampled points, in random order.
    is_whole : bool, default=True
        Whether these are all the rows. If not, about 200 serve as reference points.

    Attributes
    ----------
    clusterer : clusterer
        The fitted clusterer.
    names : ndarray of shape (n_clusters,)
        The clusterer's label for each cluster.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.cluster import DBSCAN
    >>> from imbsample.stages import Clustering
    >>> points = np.array([[0.0], [0.1], [5.0], [5.1], [20.0]])
    >>> clustering = Clustering(DBSCAN(min_samples=2), points)
    >>> clustering.names[clustering.assign(np.array([[4.0], [19.0]]))]
    array([ 1, -1])
    """

    def __init__(self, clusterer: Estimator, Z: Floats, is_whole: bool = True) -> None:
        labels = fit_or_skip_small_sample(partial(clusterer.fit_predict, Z), len(Z))
        if labels is None:
            clusterer = ElbowKMeans(1, random_state=0)
            labels = clusterer.fit_predict(Z)
        self.clusterer = clusterer
        self.names, codes = np.unique(labels, return_inverse=True)
        if not hasattr(clusterer, "predict"):
            rows = np.arange(len(Z))
            if not is_whole:
                first_rows = np.unique(codes, return_index=True)[1]
                rows = np.union1d(rows[:N_REFERENCE_POINTS], first_rows)
            # Centring avoids cancellation when the points are far from the origin.
            dtype = np.float64 if is_whole else Z.dtype
            self._origin = np.median(Z, axis=0).astype(dtype)
            self._points, self._codes = Z[rows] - self._origin, codes[rows]

    def assign(self, Z: Floats) -> Integers:
        """Return the cluster index of each point."""
        if not hasattr(self.clusterer, "predict"):
            return self._codes[find_nearest(Z - self._origin, self._points)]
        codes = self.clusterer.predict(Z)
        if self.names[0] != 0 or self.names[-1] != len(self.names) - 1:
            codes = np.searchsorted(self.names, codes)
        # A mixture component with no sampled point maps to an adjacent index.
        return codes.clip(0, len(self.names) - 1)
