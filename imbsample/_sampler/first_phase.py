"""The first phase of the design: a cascade of ever more expensive Poisson filters.

A row draws one uniform number, and must be below each of these probabilities in turn:

1. its class's Bernoulli rate, which a lazy source applies before it reads the row;
2. the screening probability, from the first round of a pilot that has several;
3. the probability of its score bin, from the whole pilot, for a lazy source.

Its first-phase probability is therefore their minimum. Only the rows that pass are
projected, clustered and condensed.
"""

from typing import NamedTuple

import numpy as np

from imbsample._sampler.stage_fitting import SCREEN_BIN_WIDTH, FittedStages
from imbsample._utils import Floats, Integers
from imbsample.stages import allocate

# An engine's Bernoulli sampling caps every inclusion probability, so a steeper size
# measure needs a higher Bernoulli rate.
MAX_DISPLACED_SHARE = 0.02  # of the expected sample size, reallocated by the cap
MAX_BERNOULLI_RATIO = 32  # Bernoulli-sampled rows for each row of the sample
MIN_BERNOULLI_ROWS = 2**20  # annotating these takes a fraction of a second
MIN_GROUP_ROWS = 45  # expected in each group, so that an empty one is very unlikely

SCREEN_RATIO = 4  # screened rows for each row of the sample
MIN_SCREENED_ROWS = 2**15  # a smaller pool saves no measurable time
MAX_SCREENED_FRACTION = 0.7  # above this, screening costs more than it saves
SCREEN_TILT = 0.75  # the first round is inaccurate, so its size measure is flatter
SCREEN_UNIFORM_SHARE = 0.1  # bounds the inverse probability of a row that it misjudges


class FirstPhaseDesign(NamedTuple):
    """The probability of passing each filter."""

    bernoulli_rates: Floats  # (n_classes,)
    by_screen_bin: Floats  # (n_classes, N_SCREEN_BINS)
    by_score_bin: Floats  # (n_classes, N_SCORE_BINS)
    # A floor under the last two: (n_classes, n_groups + 1), the last column for an
    # unknown stratum. Clusters are assigned after the filters, so they share a floor.
    by_group: Floats

    def compute_probabilities(
        self,
        codes: Integers | int,
        groups: Integers | int,
        screen_bins: Integers | int,
        score_bins: Integers | int | None = None,
    ) -> Floats:
        """Return the probability of passing all filters; without `score_bins`, two."""
        by_row = self.by_screen_bin[codes, screen_bins]
        if score_bins is not None:
            by_row = np.minimum(by_row, self.by_score_bin[codes, score_bins])
        by_row = np.maximum(by_row, self.by_group[codes, groups])
        return np.minimum(by_row, self.bernoulli_rates[codes])

    @property
    def has_screen(self) -> bool:
        """Whether the second filter drops any row."""
        return bool((self.by_screen_bin < self.bernoulli_rates[:, None]).any())

    @property
    def keeps_all_rows(self) -> bool:
        """Whether every row passes."""
        return all((table == 1).all() for table in self[:3])


def make_first_phase_design(
    stages: FittedStages,
    group_sizes: Floats,
    sample_sizes: Floats,
    lazy_ratio: float | None,
    multiplier: float,
) -> FirstPhaseDesign:
    """Return filters that pass enough rows for `multiplier` times the `sample_sizes`.

    `group_sizes` is (n_classes, n_groups), exact or estimated. `lazy_ratio` is the
    number of rows that a lazy source persists for each row of the sample.
    """
    counts = stages.population.counts
    sample_sizes = np.minimum(multiplier * sample_sizes, counts)
    by_group = MIN_GROUP_ROWS * multiplier / np.where(group_sizes, group_sizes, np.inf)
    by_group = np.pad(by_group.clip(max=1), [(0, 0), (0, 1)])
    if not stages.is_stratified:
        by_group[:] = by_group.max(axis=1, keepdims=True)
    rates: Floats = np.ones(len(counts))
    by_score_bin = np.ones_like(stages.size_measures)
    if lazy_ratio is not None:
        persisted = np.minimum(lazy_ratio * sample_sizes + MIN_GROUP_ROWS, counts)
        rates = _get_bernoulli_rates(stages, sample_sizes, persisted)
        rates = np.maximum(rates, by_group.max(axis=1))
        for code in np.flatnonzero(persisted < counts * rates * (1 - 1e-9)).tolist():
            bin_sizes = stages.bin_shares[code] * counts[code] * rates[code]
            measures = stages.size_measures[code]
            by_score_bin[code] = rates[code] * solve_probabilities(
                measures, bin_sizes, persisted[code]
            )
    by_screen_bin = np.ones(stages.screen_shares.shape[1:])
    for code, pilot in stages.pilots.items():
        size = max(SCREEN_RATIO * sample_sizes[code], MIN_SCREENED_ROWS * multiplier)
        available = counts[code] * rates[code]
        if pilot.has_several_rounds and size < MAX_SCREENED_FRACTION * available:
            bin_sizes = stages.screen_shares[0, code] * available
            tilted = solve_probabilities(
                get_screen_measures(stages, code) ** SCREEN_TILT, bin_sizes, size
            )
            uniform = SCREEN_UNIFORM_SHARE * size / available
            by_screen_bin[code] = rates[code] * np.maximum(tilted, uniform)
    return FirstPhaseDesign(rates, by_screen_bin, by_score_bin, by_group)


def get_screen_measures(stages: FittedStages, code: int) -> Floats:
    """Return a non-decreasing size measure for each screening bin of a class."""
    measures = np.maximum.accumulate(stages.size_measures[code])
    return measures[SCREEN_BIN_WIDTH // 2 :: SCREEN_BIN_WIDTH]


def solve_probabilities(measures: Floats, bin_sizes: Floats, size: float) -> Floats:
    """Return probabilities proportional to `measures`, capped at 1, for `size` rows."""
    return np.minimum(1, allocate(measures, size, bin_sizes)[0] * measures)


def _get_bernoulli_rates(
    stages: FittedStages, sample_sizes: Floats, persisted: Floats
) -> Floats:
    counts = stages.population.counts
    caps = sample_sizes / counts
    for code in np.flatnonzero((caps > 0) & (caps < 1 - 1e-9)):
        # The lowest cap on the class's probabilities that hardly changes them.
        shares = stages.bin_shares[code]
        by_bin = solve_probabilities(stages.size_measures[code], shares, caps[code])
        displaced = (by_bin - by_bin[:, None]).clip(0) @ shares  # with each as the cap
        caps[code] = by_bin[displaced <= MAX_DISPLACED_SHARE * caps[code]].min()
    row_counts = np.minimum(caps * counts, MAX_BERNOULLI_RATIO * sample_sizes)
    row_counts = np.maximum(row_counts, MIN_BERNOULLI_ROWS).clip(2 * persisted)
    return np.minimum(1, row_counts / counts)
