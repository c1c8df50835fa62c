"""Run prototype selection (condensing) in each cluster."""

import numpy as np

from imbsample._sampler.partitions import RowAnnotations
from imbsample._sampler.settings import Settings
from imbsample._sampler.stage_fitting import FittedStages
from imbsample._utils import Floats, Mask, thread_map
from imbsample.stages import reduce_pure
from imbsample.stages.reduction import Reduction, select_prototypes

MIN_THREADED_ROWS = 8192  # for a smaller pool, threads cost more than they save


def select_cluster_prototypes(
    settings: Settings, stages: FittedStages, rows: RowAnnotations, minority: int
) -> tuple[Mask, list[set[str]]]:
    """Return a mask of the prototypes, and the methods used in each cluster.

    If the prototypes are the sample, every row is in the condensing pool, and a cluster
    with no minority row is subsampled. Otherwise the sampled minority rows represent
    their class, and such a cluster has no prototypes.
    """
    pool = np.flatnonzero(rows.in_condensing_pool)
    codes, clusters = rows.codes[pool], rows.clusters[pool]
    is_sample = not settings.rule.has_sample_sizes
    minority_points, minority_clusters = (
        stages.minority_points,
        stages.minority_clusters,
    )
    if is_sample:
        minority_points = rows.points[codes == minority]
        minority_clusters = clusters[codes == minority]
    is_prototype = np.zeros(len(rows.codes), bool)

    def reduce_class(
        own: Floats, others: Floats, rng: np.random.Generator
    ) -> Reduction:
        if len(others):
            params = (
                settings.mixed_sampler,
                settings.seed_multiplier,
                settings.n_neighbors,
            )
            return select_prototypes(others, own, *params, rng)
        method, fraction = settings.pure_sampler, settings.random_fraction
        kept = reduce_pure(own, fraction, pure_sampler=method, random_state=rng)
        return Reduction(kept, method)

    def reduce_cluster(cluster: int) -> set[str]:
        others, methods = minority_points[minority_clusters == cluster], set[str]()
        members = np.flatnonzero((clusters == cluster) & (codes != minority))
        if len(others) or is_sample:
            rng = np.random.default_rng(settings.seed + cluster)
            for code in np.unique(codes[members]):
                own = members[codes[members] == code]
                kept, method = reduce_class(rows.points[own], others, rng)
                is_prototype[pool.take(own[kept])] = True
                methods.add(method)
        return methods - {""}

    threads = settings.threads if len(pool) > MIN_THREADED_ROWS else 1
    n_clusters = len(stages.clustering.names)
    return is_prototype, thread_map(reduce_cluster, range(n_clusters), threads)
