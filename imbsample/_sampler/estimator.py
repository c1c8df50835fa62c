"""The public sampler."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import numpy as np
from imblearn.base import BaseSampler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from imbsample._data import (
    as_table,
    check_columns,
    compute_contingency_table,
    encode_labels,
    get_column_indices,
    get_column_names,
    read_explicit_strata,
    take_rows,
)
from imbsample._persistence import Versioned
from imbsample._sampler.coverage import Coverage
from imbsample._sampler.fitting import fit_in_memory
from imbsample._sampler.rules import get_selection_rule
from imbsample._sampler.state import PilotScores, SamplerState
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    RandomState,
    Sampler,
    Vector,
    count_threads,
)
from imbsample.stages.sample_sizes import SamplingStrategy


class DiversifiedUnderSampler(Versioned, BaseSampler):
    """Under-sample the majority classes, and keep their diversity and their boundary.

    The design is stratified, balanced sampling with probability proportional to size.
    The strata are clusters of the scaled and projected rows, and the size measure comes
    from a small pilot model, so inclusion probabilities are known. The result is the
    caller's own rows, in their order and container. Missing values, text, categories,
    times and vectors are encoded internally.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The sample size of each class. A class with fewer rows is kept whole.

        - "auto": the size of the minority class. A negligible class of a few rows is
          kept, and is not the minority class. With `max_rows`, only that applies.
        - "ample": 4 for each minority row, or 2,000 if that is more. Here every class
          with under a quarter of the rows of the largest is a minority class.
        - "adaptive": as "ample", but up to 15,000 rows where the pilot shows that
          too few of the majority rows near minority rows would be kept.
        - "not minority", "majority", "not majority", "all": reduce those classes to
          the size of the smallest.
        - A float in (0, 1]: smallest class / each other class.
        - A dict of label to count, or a callable that makes one from `y`.
        - "natural": the minority class and the prototypes that condensing selects.
    max_rows : int, default=None
        The total sample size, met exactly. The largest classes are reduced first.
    stratify : column or list of columns, default=None
        Names or indices. Each class keeps a row of each stratum that they define.
    features : list of columns, default=None
        The columns that the distances and the pilot read. All columns are returned.
    pilot : {"auto", "boosted"} or classifier, default="auto"
        The model that scores the rows. "auto" is `stages.KernelPilot` up to 16,384
        rows and 256 columns, and otherwise a few small trees. "boosted" is
        `stages.BoostedPilot`. Your own model gets the encoded numbers.
    tilt : float or "auto", default="auto"
        The exponent of the size measure: a row's inclusion probability is proportional
        to the pilot's odds to this power, capped at 1. Use 1 if the model gets the
        offsets. "auto" is a flatter size measure for a model that does not.
    scaler : str or transformer, default="auto"
        "auto" (`stages.RelevanceScaler`), "maxabs", "standard", "robust",
        "passthrough", or a transformer, which gets the encoded numbers.
    projector : {"pca", "passthrough"} or transformer, default="pca"
        The dimensionality reduction.
    min_variance_ratio : float, default=0.01
        "pca" keeps the components that each explain this share of the variance.
    clusterer : "kmeans" or clusterer, default="kmeans"
        Any estimator with `fit_predict`. Noise (-1) is treated as one more cluster.
    n_clusters : int or "auto", default="auto"
        "auto" applies the elbow method, or leaves your own clusterer unchanged.
    max_clusters : int or "auto", default="auto"
        Upper bound of the search for k; "auto" grows with the data, up to 16.
    elbow_tol : float, default=0.01
        The search stops when two successive decreases in within-cluster sum of
        squares, as shares of the curve's median, sum to less than this.
    mixed_sampler : {"cnn", "random"} or sampler, default="cnn"
        The prototype selection in a cluster that holds minority rows: any
        imbalanced-learn sampler that selects rows. With a pilot, prototypes form
        strata of their own, and their inclusion probabilities do not change.
    pure_sampler : {"spread", "random"}, default="spread"
        The sampling within a stratum. "spread" is spatially stratified and, unless
        `tilt` is a number above 0, balanced on the embedding.
    seed_multiplier : float, default=1.0
        Condensing starts from this many random majority rows for each minority row.
    n_neighbors : int, default=1
        The number of neighbours that vote in condensing.
    random_fraction : float, default=0.05
        With "natural", the fraction to keep of a cluster that has no minority row.
    boundary_share : float or "auto", default="auto"
        The share of a class's sample that goes to its prototypes; the rest is uniform.
        A number replaces the pilot.
    random_state : int, Generator, RandomState or None, default=None
        An integer gives the same rows for any `n_jobs`.
    n_jobs : int or None, default=None
        The number of threads. None uses as many as BLAS would.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Ascending indices of the sampled rows.
    sample_weight_ : ndarray of shape (n_kept,)
        Inverse-probability weights, post-stratified to the total of each class.
    sample_offset_ : ndarray of shape (n_kept,) or (n_kept, n_classes)
        The `offset` of each sampled row.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each input row.
    n_components_, n_clusters_ : int
        The dimension of the embedding, and the number of clusters without noise.
    report_ : SamplingReport
        Counts by class and cluster, and the curves that determined those two.
    sampling_strategy_ : dict
        The sample size of each targeted class.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from imbsample import DiversifiedUnderSampler
    >>> X, y = make_classification(2000, weights=[0.95], flip_y=0, random_state=0)
    >>> sampler = DiversifiedUnderSampler(random_state=0)
    >>> X_kept, y_kept = sampler.fit_resample(X, y)
    >>> sampler.report_.before, sampler.report_.after
    ({0: 1900, 1: 100}, {0: 100, 1: 100})
    >>> round(float(sampler.sample_weight_.sum()), 6)
    2000.0
    """

    _sampling_type = "under-sampling"
    sample_indices_: Vector  # lazy after a fit on Dask
    sample_weight_: Vector

    def __init__(
        self,
        *,
        sampling_strategy: SamplingStrategy = "auto",
        max_rows: int | None = None,
        stratify: Hashable | Sequence[Hashable] | None = None,
        features: Sequence[Hashable] | None = None,
        pilot: str | Estimator = "auto",
        tilt: float | str = "auto",
        scaler: str | Estimator = "auto",
        projector: str | Estimator = "pca",
        min_variance_ratio: float = 0.01,
        clusterer: str | Estimator = "kmeans",
        n_clusters: int | str = "auto",
        max_clusters: int | str = "auto",
        elbow_tol: float = 0.01,
        mixed_sampler: str | Sampler = "cnn",
        pure_sampler: str = "spread",
        seed_multiplier: float = 1.0,
        n_neighbors: int = 1,
        random_fraction: float = 0.05,
        boundary_share: float | str = "auto",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.max_rows = max_rows
        self.stratify = stratify
        self.features = features
        self.pilot = pilot
        self.tilt = tilt
        self.scaler = scaler
        self.projector = projector
        self.min_variance_ratio = min_variance_ratio
        self.clusterer = clusterer
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.elbow_tol = elbow_tol
        self.mixed_sampler = mixed_sampler
        self.pure_sampler = pure_sampler
        self.seed_multiplier = seed_multiplier
        self.n_neighbors = n_neighbors
        self.random_fraction = random_fraction
        self.boundary_share = boundary_share
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: Vector, sample_weight: Vector = None) -> Self:
        """Select the rows as `fit_resample` does, without copying any."""
        fit_in_memory(self, X, y, sample_weight, set_labels=True)
        return self

    def fit_resample(
        self, X: Data, y: Vector, sample_weight: Vector = None
    ) -> tuple[Data, Vector]:
        """Return the sampled rows of `X` and `y`.

        Parameters
        ----------
        X : array, list, sparse matrix or frame of shape (n_samples, n_features)
            The data. Documents and arrays of images are accepted.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Labels, or one-hot rows.
        sample_weight : array-like of shape (n_samples,), default=None
            A row's inclusion probability is proportional to its weight, unless `tilt`
            is a number above 0: then pass the weights of the sampled rows to the model,
            with the offsets. Rows of zero weight are neither sampled nor counted.

        Returns
        -------
        X_kept, y_kept
            Unchanged rows, in input order and in the same containers.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._fit_resample(X, y, **weights)

    def draws(
        self, X: Data, y: Vector, sample_weight: Vector = None
    ) -> Iterator[Integers]:
        """Fit now, and return an infinite iterator of samples, such as one per epoch.

        All have the same class counts, inclusion probabilities and `offset`.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit_resample`.

        Returns
        -------
        iterator of ndarray
            Ascending row indices. The first is `sample_indices_`.
        """
        if not (rule := get_selection_rule(self)).has_sample_sizes:
            raise ValueError(
                f"draws() requires inclusion probabilities, which {rule.setting} does "
                "not define. Use a float or a dict."
            )
        return fit_in_memory(
            self, X, y, sample_weight, n_samples=np.inf, set_labels=True
        )

    def offset(self, X: Data) -> Floats:
        """Return what the sampling added to the log-odds of each row.

        Fit a model with this offset (`init_score` in LightGBM, `base_margin` in
        XGBoost), and it learns the true log-odds. A booster also needs an intercept
        in the offset: the log-odds of the class prior. Or fit a model without, and
        subtract the offset from its log-odds when you predict.

        Parameters
        ----------
        X : array, list, sparse matrix or frame of shape (n_samples, n_features)
            Any rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes it is for the log-odds of the second label in sorted
            order, as models count them. If that is the minority, it is ``-log q``,
            where q is the inclusion probability of such a majority row. With more
            classes it is ``log q`` for each.
        """
        return compute_pilot_scores(self, X).offsets

    @property
    def sample_offset_(self) -> Floats:
        """The `offset` of each sampled row."""
        return self._get_state().compute_sample_offsets()

    def pilot_log_odds(self, X: Data) -> Floats:
        """Return the pilot's own log-odds that each row is not of a majority class.

        Parameters
        ----------
        X : array, list, sparse matrix or frame of shape (n_samples, n_features)
            Any rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_pilots)
            One column for each under-sampled class, largest first; four at most.
        """
        if not self._get_state().pilots:
            raise ValueError(
                "No pilot was fitted. That requires an under-sampled class, "
                'boundary_share="auto" and a tilt other than 0.'
            )
        return self._get_state().compute_log_odds(
            self._check_table(X), count_threads(self.n_jobs)
        )

    def embed(self, X: Data) -> Floats:
        """Return the points that represent rows in the clustering.

        Parameters
        ----------
        X : array, list, sparse matrix or frame of shape (n_samples, n_features)
            Any rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        return self._get_state().embed_rows(
            self._check_table(X), count_threads(self.n_jobs)
        )

    def coverage(
        self, X: Data, y: Vector, by: Hashable | Sequence[Hashable] | None = None
    ) -> Coverage:
        """Count the rows before and after by some columns, and flag what was lost.

        Parameters
        ----------
        X, y
            The data that the sampler was fitted on. Rows of zero weight do not count.
        by : column or list of columns, default=None
            Names or indices. By default those of `stratify`.

        Returns
        -------
        Coverage
        """
        bits = self._get_state().zero_weight_bits
        table, labels = self._check_table(X), encode_labels(y)
        if by is None and self.stratify is None:
            raise ValueError("Pass by=, with the column or columns to count by.")
        # A wrapper's sampler has no `labels_`, and an engine's no indices in memory.
        n_rows = len(getattr(self, "labels_", ())) or sum(self.report_.before.values())
        n_rows *= isinstance(getattr(self, "sample_indices_", None), np.ndarray)
        if not table.shape[0] == len(labels.codes) == n_rows:
            raise ValueError(
                "X and y must be the data in memory that the sampler was fitted on."
            )
        columns = get_column_indices(
            "by", self.stratify if by is None else by, X, table.shape[1]
        )
        codes, segments = read_explicit_strata(table, columns)
        shape = len(segments), len(labels.classes)
        keys: Integers = np.array([codes, labels.codes])
        counted = keys
        if bits is not None:
            counted = keys[:, np.unpackbits(bits, count=n_rows) == 0]
        before = compute_contingency_table(list(counted), shape)
        after = compute_contingency_table(list(keys[:, self.sample_indices_]), shape)
        present = np.flatnonzero(before.any(axis=1))
        segments = [segments[index] for index in present]
        before, after = before[present], after[present]
        names = get_column_names(X) or list(range(table.shape[1]))
        return Coverage(
            [names[j] for j in columns],
            segments,
            labels.classes.tolist(),
            before,
            after,
        )

    def _fit_resample(
        self, X: Data, y: Vector, **weights: Vector
    ) -> tuple[Data, Vector]:
        rows = self.fit(X, y, **weights).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)

    def _get_state(self) -> SamplerState:
        if not hasattr(self, "_state"):  # the full check would dominate a one-row call
            check_is_fitted(self, "_state")
        return SamplerState.from_state(self._state)

    def _check_table(self, X: Data) -> Data:
        table, names = as_table(X), getattr(self, "feature_names_in_", [])
        check_columns(type(self).__name__, self.n_features_in_, names, table)
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.sampler_tags.sample_indices = True
        return tags


def compute_pilot_scores(sampler: DiversifiedUnderSampler, X: Data) -> PilotScores:
    """Return both `offset` and `pilot_log_odds`, scoring the rows once."""
    state, threads = sampler._get_state(), count_threads(sampler.n_jobs)
    return state.compute_scores(sampler._check_table(X), threads)
