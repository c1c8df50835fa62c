"""The passes of the method, written once for rows in memory and for every engine.

The design is stratified, balanced sampling with probability proportional to size
(PPS), where a pilot model gives the size measure. On large data, a first phase of
Poisson sampling precedes it. Each step returns an immutable value:

count_population -> fit_stages -> annotate_rows -> select_rows
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imbsample._data import compute_contingency_table, find_minority_class
from imbsample._sampler.annotation import RowAnnotator, use_plain_arrays
from imbsample._sampler.design import (
    SamplingDesign,
    compute_first_phase_probabilities,
    make_design,
)
from imbsample._sampler.first_phase import FirstPhaseDesign, make_first_phase_design
from imbsample._sampler.partitions import (
    Partitions,
    PopulationCounts,
    RowAnnotations,
    make_source_changed_error,
)
from imbsample._sampler.prototypes import select_cluster_prototypes
from imbsample._sampler.rules import MAX_POOL_FRACTION
from imbsample._sampler.settings import Settings
from imbsample._sampler.sizing import adapt_sample_sizes, get_sample_sizes
from imbsample._sampler.stage_fitting import FittedStages, StageCache
from imbsample._utils import Floats, Integers, Mask, single_threaded

RETRY_MULTIPLIER = 4  # of the first-phase size, after a pass that gave too few rows
MAX_Z_SCORE = 8  # a Bernoulli sample's size is never this far from its mean by chance


class AnnotatedRows(NamedTuple):
    """The result of the annotation pass."""

    annotations: RowAnnotations  # of the first-phase rows
    cluster_counts: Integers  # (n_clusters, n_classes); estimated after a first phase
    all_clusters: Integers | None  # of every row of a source in memory, if requested
    first_phase: FirstPhaseDesign | None


class Selection(NamedTuple):
    """A sample, as ascending indices among the first-phase rows."""

    rows: Integers
    weights: Floats
    methods: list[set[str]]  # what selected the prototypes of each cluster
    design: SamplingDesign | None  # None if the rule has no sample sizes
    design_rows: Integers  # the rows that `design` indexes: those of nonzero weight
    rng: np.random.Generator

    def iter_samples(self) -> Iterator[Integers]:
        """Yield `rows`, and then new samples with the same inclusion probabilities."""
        yield self.rows
        while (design := self.design) is not None:
            yield self.design_rows[design.draw_rows(self.rng)]


class SamplingResult(NamedTuple):
    """The value of each step."""

    population: PopulationCounts
    targeted_classes: list[int]  # the codes that `sampling_strategy` applies to
    stages: FittedStages
    annotated: AnnotatedRows
    selection: Selection


def draw_sample(
    settings: Settings,
    source: Partitions,
    cache: StageCache | None = None,
    *,
    n_samples: float = 1,
    assign_all_rows: bool = False,
) -> SamplingResult:
    """Run every step on `source`. A callable strategy must already be resolved.

    The first phase keeps enough rows for `n_samples` different samples.
    """
    population = source.count_population()
    sample_sizes, targeted = get_sample_sizes(settings, population)
    _check_strata_fit(settings, population, sample_sizes)
    with single_threaded(), use_plain_arrays():
        stages = (cache or StageCache()).fit_stages(settings, source, sample_sizes)
    sample_sizes = adapt_sample_sizes(settings, stages, sample_sizes)
    annotated = annotate_rows(
        settings, source, stages, sample_sizes, n_samples, assign_all_rows
    )
    selection = select_rows(settings, stages, annotated, sample_sizes)
    return SamplingResult(population, targeted, stages, annotated, selection)


def annotate_rows(
    settings: Settings,
    source: Partitions,
    stages: FittedStages,
    sample_sizes: Integers,
    n_samples: float,
    assign_all_rows: bool,
) -> AnnotatedRows:
    """Run the annotation pass, and again if its first phase kept too few rows."""
    population, rule = stages.population, settings.rule
    counts = population.counts
    fractions = rule.get_pool_fractions(counts, sample_sizes)

    def run_pass(
        stages: FittedStages, fractions: Floats, design: FirstPhaseDesign | None
    ) -> RowAnnotations:
        rates = np.ones(len(counts)) if design is None else design.bernoulli_rates
        # The condensing pool is a fraction of the Bernoulli sample.
        scaled = np.minimum(fractions / rates, np.maximum(fractions, MAX_POOL_FRACTION))
        annotator = RowAnnotator(stages, scaled, design, settings.seed)
        batches = source.annotate_rows(annotator, rates, settings.seed)
        if source.is_lazy:
            _check_bernoulli_sizes([b.class_counts for b in batches], counts, rates)
        return RowAnnotations.concatenate([batch.annotations for batch in batches])

    def make_filters(group_sizes: Floats, multiplier: float) -> FirstPhaseDesign:
        sizes = np.minimum(sample_sizes * min(n_samples, float(counts.max())), counts)
        ratio = rule.first_phase_ratio if source.is_lazy else None
        return make_first_phase_design(stages, group_sizes, sizes, ratio, multiplier)

    group_sizes: Floats = population.sizes.astype(float)
    if not stages.is_stratified:
        group_sizes = stages.cluster_shares * counts[:, None]
    # The filters do not know the row weights.
    depends_on_weight = population.totals is not None and rule.is_proportional_to_weight
    if not source.is_lazy and (
        depends_on_weight or not make_filters(group_sizes, 1).has_screen
    ):
        rows = run_pass(stages, fractions, None)
        return AnnotatedRows(rows, _count_clusters(stages, rows), rows.clusters, None)
    all_clusters = cluster_counts = None
    if assign_all_rows:
        rows = run_pass(stages._replace(pilots={}), np.zeros(len(counts)), None)
        all_clusters, cluster_counts = rows.clusters, _count_clusters(stages, rows)
        if not stages.is_stratified:
            group_sizes = cluster_counts.T.astype(float)
    multiplier = 1
    while True:
        design = make_filters(group_sizes, multiplier)
        rows = run_pass(stages, fractions, design)
        keys, is_counted = (rows.codes, stages.get_groups(rows)), _mask_counted(rows)
        found = compute_contingency_table(keys, group_sizes.shape, is_counted)
        # On a changed source, an explicit stratum can be missing or new.
        if stages.is_stratified and found[group_sizes == 0].any():
            raise make_source_changed_error("stratify values")
        has_all_groups = found[group_sizes > 0].all()
        if design.keeps_all_rows and stages.is_stratified and not has_all_groups:
            raise make_source_changed_error("stratify values")
        if design.keeps_all_rows or (
            has_all_groups and (found.sum(axis=1) >= sample_sizes).all()
        ):
            if cluster_counts is None:
                cluster_counts = _count_clusters(stages, rows, design)
            return AnnotatedRows(rows, cluster_counts, all_clusters, design)
        multiplier *= RETRY_MULTIPLIER


def select_rows(
    settings: Settings,
    stages: FittedStages,
    annotated: AnnotatedRows,
    sample_sizes: Integers,
) -> Selection:
    """Select prototypes in each cluster, and draw the sample."""
    rows, population = annotated.annotations, stages.population
    indices: Integers = np.arange(len(rows.codes))
    if rows.weights is not None and not rows.weights.all():
        indices, rows = np.flatnonzero(rows.weights), rows.take_rows(rows.weights > 0)
    minority = find_minority_class(population.counts)
    with single_threaded(), use_plain_arrays():
        is_prototype, methods = select_cluster_prototypes(
            settings, stages, rows, minority
        )
    rng = np.random.default_rng([settings.seed, 1])
    drawn: Integers
    if not settings.rule.has_sample_sizes:
        drawn = np.flatnonzero(is_prototype | (rows.codes == minority))
        weights = _compute_cluster_weights(rows, drawn, len(sample_sizes))
        return Selection(indices[drawn], weights, methods, None, indices, rng)
    design = make_design(
        settings, stages, rows, annotated.first_phase, is_prototype, sample_sizes, rng
    )
    drawn = design.draw_rows(rng)
    totals = population.sizes * 1.0 if population.totals is None else population.totals
    weights = design.compute_weights(drawn, rows, totals)
    return Selection(indices[drawn], weights, methods, design, indices, rng)


def _mask_counted(rows: RowAnnotations) -> Mask | None:
    return None if rows.weights is None else rows.weights > 0


def _count_clusters(
    stages: FittedStages, rows: RowAnnotations, design: FirstPhaseDesign | None = None
) -> Integers:
    """Return the population's (n_clusters, n_classes) counts, or their estimates."""
    keys, shape = (rows.clusters, rows.codes), stages.cluster_shares.T.shape
    is_counted = _mask_counted(rows)
    observed = compute_contingency_table(keys, shape, is_counted).astype(np.intp)
    if design is None:
        return observed
    # Horvitz-Thompson estimates of the rows that the first phase dropped.
    dropped = 1 / compute_first_phase_probabilities(stages, rows, design) - 1 + 1e-12
    ends = compute_contingency_table(keys, shape, dropped).cumsum(axis=0)
    ends *= (stages.population.counts - observed.sum(axis=0)) / ends[-1].clip(1e-300)
    return observed + np.diff(ends.round(), axis=0, prepend=0).astype(np.intp)


def _check_bernoulli_sizes(
    by_batch: list[Integers], counts: Integers, rates: Floats
) -> None:
    """Raise if the size of a Bernoulli sample contradicts the population `counts`."""
    sizes = np.sum(by_batch, axis=0)
    expected = counts * rates
    if (np.abs(sizes - expected) > MAX_Z_SCORE * np.sqrt(expected * (1 - rates))).any():
        raise make_source_changed_error("rows")


def _check_strata_fit(
    settings: Settings, population: PopulationCounts, sample_sizes: Integers
) -> None:
    required = np.count_nonzero(population.sizes, axis=1)
    if settings.stratify is not None and (sample_sizes < required).any():
        code = int(np.argmax(sample_sizes < required))
        raise ValueError(
            f"stratify={settings.stratify!r} makes {required[code]:,} strata with rows "
            f"of class {population.classes.tolist()[code]!r}, whose sample size is "
            f"{sample_sizes[code]:,}. Keep more rows, or stratify by coarser columns."
        )


def _compute_cluster_weights(
    rows: RowAnnotations, drawn: Integers, n_classes: int
) -> Floats:
    """Divide the weight of each class in each cluster among its `drawn` rows."""
    cells = rows.clusters.astype(np.intp) * n_classes + rows.codes
    weights = np.ones(len(drawn)) if rows.weights is None else rows.weights[drawn]
    totals, cells = np.bincount(cells, rows.weights), cells[drawn]
    return weights * totals[cells] / np.bincount(cells, weights)[cells]
