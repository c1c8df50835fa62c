"""The sampling design: stratified, balanced sampling, proportional to size (PPS)."""

from typing import NamedTuple

import numpy as np

from imbsample._sampler.annotation import N_AXIS_BINS
from imbsample._sampler.first_phase import FirstPhaseDesign
from imbsample._sampler.inclusion import InclusionModel, select_own_bins
from imbsample._sampler.partitions import RowAnnotations
from imbsample._sampler.settings import Settings
from imbsample._sampler.stage_fitting import FittedStages
from imbsample._utils import Floats, Integers, Mask, single_threaded
from imbsample.stages import (
    Strata,
    allocate,
    draw_balanced_sample,
    sort_into_strata,
    systematic_sample,
)

# The rows of a stratum share one probability, so row weights are quantized to this
# many steps for each doubling, down to 2**-32 of the largest.
WEIGHT_STEPS = 8


class SamplingDesign(NamedTuple):
    """The strata of the first-phase rows, from which any sample is drawn."""

    strata: Strata
    probabilities: Floats  # (n_strata,) conditional on the first phase
    first_phase_probabilities: Floats  # (n_strata,)
    inclusion_model: InclusionModel  # their product, for any row
    balancing_values: Integers | None  # (n_rows, n_axes); None for a systematic draw
    group_keys: list[Integers]  # each nested group gets its expected row count

    def draw_rows(self, rng: np.random.Generator) -> Integers:
        """Return a new sample, as ascending row indices."""
        strata, values = self.strata, self.balancing_values
        if values is None:
            return systematic_sample(strata, self.probabilities, rng)
        with single_threaded():
            return draw_balanced_sample(
                strata, self.probabilities, values, rng, self.group_keys
            )

    def compute_weights(
        self, rows: Integers, annotations: RowAnnotations, totals: Floats
    ) -> Floats:
        """Return the design weights of the drawn `rows`: inverse probabilities.

        They are post-stratified, as in the Hajek estimator: they sum
        to `totals` (n_classes, n_explicit_strata) in each class and stratum.
        """
        n_strata = len(self.probabilities)
        stratum = np.empty(len(annotations.codes), np.min_scalar_type(n_strata))
        numbers = np.arange(n_strata, dtype=stratum.dtype)
        stratum[self.strata.order] = np.repeat(numbers, self.strata.sizes)
        probabilities = self.probabilities * self.first_phase_probabilities
        weights = 1 / probabilities[stratum[rows]]
        keys = annotations.codes[rows], annotations.explicit_strata[rows]
        cells = np.ravel_multi_index(keys, totals.shape)
        weights *= 1 if annotations.weights is None else annotations.weights[rows]
        return weights * totals.ravel()[cells] / np.bincount(cells, weights)[cells]


def compute_first_phase_probabilities(
    stages: FittedStages, rows: RowAnnotations, design: FirstPhaseDesign
) -> Floats:
    """Return the probability with which each of the `rows` passed the first phase."""
    return design.compute_probabilities(
        rows.codes,
        stages.get_groups(rows),
        select_own_bins(list(stages.pilots), rows.codes, rows.screen_bins),
        select_own_bins(list(stages.pilots), rows.codes, rows.score_bins),
    )


def make_design(
    settings: Settings,
    stages: FittedStages,
    rows: RowAnnotations,
    first_phase: FirstPhaseDesign | None,
    is_prototype: Mask,
    sample_sizes: Integers,
    rng: np.random.Generator,
) -> SamplingDesign:
    """Sort the rows into strata, and compute each stratum's inclusion probability.

    The prototypes of a cluster form strata of their own, so a sample holds their
    expected number to within one.
    """
    bins = select_own_bins(list(stages.pilots), rows.codes, rows.score_bins)
    screen_bins = select_own_bins(list(stages.pilots), rows.codes, rows.screen_bins)
    group_keys = [rows.codes, rows.explicit_strata, rows.clusters]
    group_keys.append(is_prototype.view(np.uint8))
    keys = [*group_keys, bins, screen_bins]
    weight_bins = np.zeros(len(bins), np.uint8)
    if rows.weights is not None and settings.rule.is_proportional_to_weight:
        largest = np.zeros(len(sample_sizes))
        np.maximum.at(largest, rows.codes, rows.weights)
        steps = WEIGHT_STEPS * np.log2(largest[rows.codes] / rows.weights)
        keys.append(weight_bins := steps.round().clip(0, 255).astype(np.uint8))
    sort_key = rows.axis_bins[:, 0]
    if settings.pure_sampler == "random":
        sort_key = rng.integers(N_AXIS_BINS**2, size=len(sort_key), dtype=np.uint16)
    strata = sort_into_strata(keys, sort_key)

    first, sizes = strata.examples, strata.sizes
    codes, groups, bins = rows.codes[first], stages.get_groups(rows)[first], bins[first]
    first_phase_probabilities: Floats = np.ones(len(first))
    if first_phase is not None:
        by_row = compute_first_phase_probabilities(stages, rows, first_phase)
        first_phase_probabilities = by_row[first]
    measures = stages.size_measures[codes, bins] / first_phase_probabilities
    measures *= 2.0 ** (weight_bins[first] / -WEIGHT_STEPS)
    rates = np.empty((len(sample_sizes), stages.n_groups + 1))
    edges = np.searchsorted(codes, np.arange(len(sample_sizes) + 1))
    for code, sample_size in enumerate(sample_sizes):
        own = slice(edges[code], edges[code + 1])
        measures[own] *= settings.rule.compute_prototype_factors(
            is_prototype[first[own]], sizes[own]
        )
        rates[code] = allocate(
            measures[own], sample_size, sizes[own], groups[own], rates.shape[1]
        )
    probabilities = np.minimum(1, rates[codes, groups] * measures)
    model = InclusionModel(
        list(stages.pilots), stages.size_measures, rates, first_phase
    )
    values = rows.axis_bins if settings.is_balanced else None
    return SamplingDesign(
        strata, probabilities, first_phase_probabilities, model, values, group_keys
    )
