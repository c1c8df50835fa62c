"""Fit the encoder, the embedding, the clusters and the pilots to a bounded sample."""

from numbers import Integral
from time import perf_counter
from typing import NamedTuple

import numpy as np

from imbsample._data import compute_contingency_table, find_minority_class
from imbsample._sampler.partitions import Partitions, PopulationCounts, RowAnnotations
from imbsample._sampler.settings import Settings
from imbsample._utils import (
    Estimator,
    Floats,
    Integers,
    clone_with_seed,
    get_final_step,
)
from imbsample.stages import (
    BoostedPilot,
    Clustering,
    ElbowKMeans,
    Embedding,
    Encoder,
    Grader,
    KernelPilot,
    lean,
)
from imbsample.stages.encoding import MAX_DENSE_COLUMNS
from imbsample.stages.kmeans import check_cluster_limits, get_max_clusters
from imbsample.stages.pilot_scores import N_SCORE_BINS, quantize_log_odds
from imbsample.stages.pilots import MAJORITY_RATIO, MIN_MAJORITY_ROWS

MIN_ROWS_PER_CLUSTER = 8  # where the user requests many clusters
SMALL_CLASS_ROWS = 1024  # shared by the classes, so that the scaler sees small ones
MIN_SMALL_CLASS_ROWS = 16  # for each class
MAX_PILOTS = 4  # each scores every row, so only the largest classes get one
MAX_SMALL_DATA_ROWS = 2**14  # up to here a kernel pilot beats trees, and is fast
AUTO_PILOT_ROUNDS = ((10, 8), (10, 16))
MAX_TWO_ROUND_ROWS = 2**17  # above this, "auto" omits the second round to save time
AUTO_PILOT_COLUMNS = 32  # the fit time of a pilot grows with its columns
# Of tilt="auto". A small sample needs more easy rows, or trees cannot split them off.
SMALL_DATA_EXPONENT, LARGE_DATA_EXPONENT = 0.65, 0.85
MAX_BALANCED_AXES = 24  # the leading components of the embedding
MAX_BALANCED_ROWS = 2**19  # in memory; more rows store only the first component
HISTOGRAM_SAMPLE_SIZE = 4096  # rows of a class that estimate its score distribution
SCREEN_HISTOGRAM_SIZE = 2**15  # the same for a first round, which is cheap to evaluate
SCREEN_BIN_WIDTH = 8  # in score bins; few screening bins keep the strata few
N_SCREEN_BINS = N_SCORE_BINS // SCREEN_BIN_WIDTH
MAX_PILOT_CELLS = 2**22  # bounds the time and memory of a pilot's sample


class PilotSampleSize(NamedTuple):
    """The maximum number of training rows of a pilot."""

    other_classes: int
    own_class: int  # from which later rounds draw the hard rows


PILOT_SAMPLE_SIZES = {
    "auto": PilotSampleSize(1500, 2**13),
    "boosted": PilotSampleSize(10_000, 2**17),
}
KERNEL_PILOT_SAMPLE_SIZE = PilotSampleSize(750, 0)
CUSTOM_PILOT_SAMPLE_SIZE = PilotSampleSize(5000, 0)  # it may be a slow model


class FittedStages(NamedTuple):
    """The fitted stages, and their statistics on the sample."""

    population: PopulationCounts
    is_stratified: bool
    encoder: Encoder
    embedding: Embedding
    clustering: Clustering
    pilots: dict[int, Grader]  # by the class that each one scores
    size_measures: Floats  # (n_classes, N_SCORE_BINS); constant with no pilot
    bin_shares: Floats  # (n_classes, N_SCORE_BINS)
    screen_shares: Floats  # (2, n_classes, N_SCREEN_BINS) of a class, and of the rest
    cluster_shares: Floats  # (n_classes, n_clusters)
    axis_range: Floats  # (2, n_axes) of the components that the draw reads
    minority_points: Floats  # (n_sampled_minority_rows, n_components)
    minority_clusters: Integers  # (n_sampled_minority_rows,)

    @property
    def n_groups(self) -> int:
        """The number of groups, in each of which a class keeps at least one row."""
        sizes = self.population.sizes if self.is_stratified else self.cluster_shares
        return sizes.shape[1]

    def get_groups(self, rows: RowAnnotations) -> Integers:
        """Return the group of each row: its explicit stratum, or else its cluster."""
        return rows.explicit_strata if self.is_stratified else rows.clusters


class StageCache:
    """Stages fitted to one set of rows, for samplers that differ only in their size."""

    def __init__(self) -> None:
        self.saved_seconds = 0.0  # the fit time that cache hits have avoided
        self._entries: dict[str, tuple[FittedStages, float]] = {}

    def fit_stages(
        self, settings: Settings, source: Partitions, sample_sizes: Integers
    ) -> FittedStages:
        """Return `fit_stages` of the arguments, computed once for each cache key."""
        counts = source.count_population().counts
        # All that `fit_stages` takes from `sample_sizes`.
        key = repr((
            _select_pilot_classes(settings, counts, sample_sizes),
            _get_cluster_limit(settings, counts, sample_sizes),
        ))  # fmt: skip
        if key in self._entries:
            self.saved_seconds += self._entries[key][1]
        else:
            start, stages = perf_counter(), fit_stages(settings, source, sample_sizes)
            self._entries[key] = stages, perf_counter() - start
        return self._entries[key][0]


def fit_stages(
    settings: Settings, source: Partitions, sample_sizes: Integers
) -> FittedStages:
    """Draw a bounded sample from `source`, and fit each stage to its part of it."""
    population = source.count_population()
    counts = population.counts
    proportional_sizes, embedding_sizes = _get_embedding_sizes(settings, counts)
    pilot_sizes = {
        code: _get_pilot_sizes(settings, counts, code, source.width)
        for code in _select_pilot_classes(settings, counts, sample_sizes)
    }
    sizes = np.max([embedding_sizes, *pilot_sizes.values()], axis=0)
    table, codes, _, _ = source.sample_rows(sizes, np.random.default_rng(settings.seed))
    ranks = _rank_within_class(codes)

    def take_first(sizes: Integers) -> Integers:
        return np.flatnonzero(ranks < sizes[codes])

    encoder = Encoder().fit(table)
    encoded, rows = encoder.read(table), take_first(embedding_sizes)
    X = encoder.expand(encoded.at(rows))
    is_proportional = ranks[rows] < proportional_sizes[codes[rows]]
    blocks = (encoder.expand(encoder.read(block)) for block in source.iter_tables())
    embedding = Embedding(
        settings.scaler, settings.projector, settings.min_variance_ratio, settings.seed
    ).fit(X, codes[rows], is_proportional, blocks)
    Z = embedding.transform(X)
    is_minority = codes[rows] == find_minority_class(counts)
    # Each cluster keeps a majority row. Near minority outliers, that is an outlier too.
    skips_minority = settings.clusterer == "kmeans" and settings.rule.has_sample_sizes
    points = Z[is_proportional & ~(is_minority & skips_minority)]
    clusterer = _make_clusterer(settings, len(points), counts, sample_sizes)
    clustering = Clustering(clusterer, points, is_whole=len(Z) == counts.sum())
    clusters = clustering.assign(Z)
    shape = len(counts), len(clustering.names)
    cluster_counts = compute_contingency_table((codes[rows], clusters), shape)

    n_columns = min(X.shape[1], max(source.width, encoded.numbers.shape[1]))
    pilots, size_measures = {}, np.ones((len(counts), N_SCORE_BINS))
    bin_counts = np.ones_like(size_measures)
    screen_counts = np.ones((2, len(counts), N_SCREEN_BINS))
    for code, own_sizes in pilot_sizes.items():
        n_others, rows = counts.sum() - counts[code], take_first(own_sizes)
        pilots[code] = Grader(
            _make_pilot(settings, counts, n_columns),
            encoder,
            encoded.at(rows),
            codes[rows] != code,
            n_others / counts.sum(),
        )
        rows = take_first(own_sizes.clip(0, HISTOGRAM_SAMPLE_SIZE))
        bins, is_own = pilots[code].grade(encoded.at(rows)), codes[rows] == code
        is_small = counts.sum() <= MAX_SMALL_DATA_ROWS
        size_measures[code] = lean(
            settings.tilt,
            bins[~is_own],
            n_others / n_columns if n_columns > MAX_DENSE_COLUMNS else np.inf,
            own_grades=bins[is_own],
            rival_ratio=n_others / counts[code],
            exponent=SMALL_DATA_EXPONENT if is_small else LARGE_DATA_EXPONENT,
        )
        bin_counts[code] = np.bincount(bins[is_own], minlength=N_SCORE_BINS)
        if pilots[code].has_several_rounds:
            rows = take_first(own_sizes.clip(0, SCREEN_HISTOGRAM_SIZE))
            log_odds = pilots[code].log_odds(encoded.at(rows), first_round=True)
            bins = quantize_log_odds(log_odds)
        keys = codes[rows] != code, bins // SCREEN_BIN_WIDTH
        screen_counts[:, code] = compute_contingency_table(keys, (2, N_SCREEN_BINS))
    has_memory = source.is_lazy or counts.sum() <= MAX_BALANCED_ROWS
    axes = Z[:, : MAX_BALANCED_AXES if settings.is_balanced and has_memory else 1]
    return FittedStages(
        population,
        settings.stratify is not None,
        encoder,
        embedding,
        clustering,
        pilots,
        size_measures,
        _normalize_rows(bin_counts),
        _normalize_rows(screen_counts),
        _normalize_rows(cluster_counts),
        np.array([axes.min(axis=0), axes.max(axis=0)], np.float64),
        Z[is_minority],
        clusters[is_minority],
    )


def _get_embedding_sizes(
    settings: Settings, counts: Integers
) -> tuple[Integers, Integers]:
    """Return class sizes in proportion to `counts`, and with small classes enlarged."""
    check_cluster_limits(settings.n_clusters, settings.max_clusters, int(counts.sum()))
    total = settings.rule.clustering_sample_size
    if settings.n_clusters != "auto":
        total = max(total, MIN_ROWS_PER_CLUSTER * int(settings.n_clusters))
    sizes = np.minimum(counts, np.ceil(counts * (total / counts.sum()))).astype(int)
    minimum = max(SMALL_CLASS_ROWS // len(counts), MIN_SMALL_CLASS_ROWS)
    return sizes, np.maximum(sizes, np.minimum(counts, minimum))


def _select_pilot_classes(
    settings: Settings, counts: Integers, sample_sizes: Integers
) -> list[int]:
    """Return the classes that get a pilot. Any others are sampled uniformly."""
    is_sampled = (
        (sample_sizes > 0) & (sample_sizes < counts) & settings.rule.needs_pilot
    )
    is_sampled[find_minority_class(counts)] = False
    by_size = np.argsort(-counts, kind="stable")
    return by_size[is_sampled[by_size]][:MAX_PILOTS].tolist()


def _get_pilot_sizes(
    settings: Settings, counts: Integers, code: int, width: int
) -> Integers:
    """Return the training rows of each class for the pilot of class `code`."""
    name = "boosted" if isinstance(settings.pilot, BoostedPilot) else settings.pilot
    limits = (
        PILOT_SAMPLE_SIZES[name] if isinstance(name, str) else CUSTOM_PILOT_SAMPLE_SIZE
    )
    if _uses_kernel_pilot(settings, counts, width):
        limits = KERNEL_PILOT_SAMPLE_SIZE
    elif name == "auto" and counts.sum() > MAX_TWO_ROUND_ROWS:
        limits = limits._replace(own_class=HISTOGRAM_SAMPLE_SIZE)
    max_rows = MAX_PILOT_CELLS // width
    n_others = max(max_rows // (1 + MAJORITY_RATIO), MIN_MAJORITY_ROWS)
    n_others = min(limits.other_classes, n_others)
    sizes = np.minimum(counts, -(-n_others // (len(counts) - 1)))
    n_own = max(MAJORITY_RATIO * (sizes.sum() - sizes[code]), MIN_MAJORITY_ROWS)
    sizes[code] = min(counts[code], max(n_own, min(limits.own_class, max_rows)))
    return sizes


def _uses_kernel_pilot(settings: Settings, counts: Integers, n_columns: int) -> bool:
    is_small = counts.sum() <= MAX_SMALL_DATA_ROWS and n_columns <= MAX_DENSE_COLUMNS
    return settings.pilot == "auto" and bool(is_small)


def _make_pilot(settings: Settings, counts: Integers, n_columns: int) -> Estimator:
    pilot = settings.pilot
    if _uses_kernel_pilot(settings, counts, n_columns):
        pilot = KernelPilot()
    elif pilot == "auto":
        rounds = AUTO_PILOT_ROUNDS[: 1 + int(counts.sum() <= MAX_TWO_ROUND_ROWS)]
        pilot = BoostedPilot(rounds, max_columns=AUTO_PILOT_COLUMNS)
    elif pilot == "boosted":
        pilot = BoostedPilot()
    return clone_with_seed(pilot, settings.seed)


def _get_cluster_limit(
    settings: Settings, counts: Integers, sample_sizes: Integers
) -> int | str:
    if settings.max_clusters != "auto" or settings.clusterer != "kmeans":
        return settings.max_clusters
    limit = get_max_clusters(int(counts.sum()))
    if settings.rule.has_sample_sizes:  # each cluster takes one row of the sample
        limit = min(limit, max(2, int(sample_sizes.max()) // 4))
    return limit


def _make_clusterer(
    settings: Settings, n_points: int, counts: Integers, sample_sizes: Integers
) -> Estimator:
    if settings.clusterer == "kmeans":
        return ElbowKMeans(
            settings.n_clusters,
            max_clusters=_get_cluster_limit(settings, counts, sample_sizes),
            elbow_tol=settings.elbow_tol,
            random_state=settings.seed,
        )
    clusterer = clone_with_seed(settings.clusterer, settings.seed)
    final_step = get_final_step(clusterer)
    params = final_step.get_params(deep=False)
    # Mixture models call their clusters components.
    name = "n_clusters" if "n_clusters" in params else "n_components"
    if isinstance(params.get(name), Integral):
        count = params[name] if settings.n_clusters == "auto" else settings.n_clusters
        final_step.set_params(**{name: min(count, n_points)})
    return clusterer


def _rank_within_class(codes: Integers) -> Integers:
    """Return how many rows of its own class precede each row."""
    counts, ranks = np.bincount(codes), np.empty(len(codes), np.intp)
    starts = np.repeat(counts.cumsum() - counts, counts)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes)) - starts
    return ranks


def _normalize_rows(counts: Floats) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True).clip(1)
