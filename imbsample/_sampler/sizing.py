"""The sample size of each class: from the strategy, and then from the pilot."""

import numpy as np

from imbsample._data import find_minority_class
from imbsample._sampler.first_phase import get_screen_measures, solve_probabilities
from imbsample._sampler.partitions import PopulationCounts
from imbsample._sampler.settings import Settings
from imbsample._sampler.stage_fitting import FittedStages
from imbsample._utils import Integers
from imbsample.stages.sample_sizes import compute_sample_sizes

TARGET_COVERAGE = 0.8  # see `adapt_sample_sizes`
MAX_ADAPTIVE_SIZE = 15_000  # more rows cost a model more time than the pilot does
N_ADAPTIVE_STEPS = 8


def get_sample_sizes(
    settings: Settings, population: PopulationCounts
) -> tuple[Integers, list[int]]:
    """Return the sample size of each class, and the classes that the strategy names."""
    counts = population.counts
    if not settings.rule.has_sample_sizes:
        return counts, sorted(set(range(len(counts))) - {find_minority_class(counts)})
    sizes = compute_sample_sizes(
        settings.sampling_strategy, population.classes, counts, settings.max_rows
    )
    return np.array([sizes.get(code, n) for code, n in enumerate(counts)]), list(sizes)


def adapt_sample_sizes(
    settings: Settings, stages: FittedStages, sample_sizes: Integers
) -> Integers:
    """Increase the sizes of "adaptive" where the pilot separates the classes poorly.

    A model learns the odds near a minority row from the majority rows there. Their
    mean inclusion probability, over the minority rows, is the coverage. It is taken
    from the pilot's first round, which is too small to overfit those rows.
    """
    if settings.sampling_strategy != "adaptive" or settings.max_rows is not None:
        return sample_sizes
    sample_sizes, counts = sample_sizes.copy(), stages.population.counts
    for code in stages.pilots:
        own_shares, other_shares = stages.screen_shares[:, code]
        measures, minimum = get_screen_measures(stages, code), sample_sizes[code]
        maximum = np.clip(MAX_ADAPTIVE_SIZE, minimum, counts[code])
        for size in np.unique(np.geomspace(minimum, maximum, N_ADAPTIVE_STEPS).round()):
            sample_sizes[code] = size
            by_bin = solve_probabilities(measures, own_shares * counts[code], size)
            if other_shares @ by_bin >= TARGET_COVERAGE:
                break
    return sample_sizes
