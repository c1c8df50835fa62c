"""Draw a weighted sample of validation rows, on which metrics keep their meaning.

Every minority row is kept. A majority row is kept by the pilot's odds and weighted by
its inverse inclusion probability, so each weighted sum over the rows is unbiased.
"""

import numpy as np
from scipy.special import expit

from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import Data, Floats, Integers
from imbsample.stages import allocate

VALIDATION_RATIO = 5  # sampled rows of a majority class, for each minority row
MIN_VALIDATION_ROWS = 4000  # per class; fewer would save no measurable time
MAX_VALIDATION_FRACTION = 0.5  # a class is kept whole if its sample would be larger
VALIDATION_TILT = 0.75  # ranking metrics are most accurate near 1, log loss near 0.5
# The floor of the inclusion probabilities, as a share of their mean, and its own floor.
# It bounds the weight of a row that is easy for the pilot and hard for the model.
UNIFORM_SHARE, MIN_PROBABILITY = 0.3, 0.01
BIN_WIDTH = 0.125  # of the log-odds
BIN_EDGES = BIN_WIDTH * np.arange(-192, 64)  # one byte a row, which sorts in one pass


def sample_validation_rows(
    sampler: DiversifiedUnderSampler,
    X: Data,
    codes: Integers,
    weights: Floats | None,
    rng: np.random.Generator,
) -> tuple[Integers, Floats] | None:
    """Return ascending row indices and their weights, or None to keep all rows.

    `codes` index the classes of the fitted `sampler`; rows of other codes are kept.
    """
    pilot_classes = list(sampler._get_state().pilots)
    counts = np.array([np.count_nonzero(codes == code) for code in pilot_classes])
    size = max(VALIDATION_RATIO * (len(codes) - counts.sum()), MIN_VALIDATION_ROWS)
    if not len(columns := np.flatnonzero(size <= MAX_VALIDATION_FRACTION * counts)):
        return None
    log_odds, factors = sampler.pilot_log_odds(X), np.ones(len(codes))
    for column in columns:
        rows = np.flatnonzero(codes == pilot_classes[column])
        own_weights = None if weights is None else weights[rows]
        factors[rows] = _draw_factors(log_odds[rows, column], own_weights, size, rng)
    kept = np.flatnonzero(factors)
    return kept, factors[kept] * (1 if weights is None else weights[kept])


def _draw_factors(
    log_odds: Floats, weights: Floats | None, size: int, rng: np.random.Generator
) -> Floats:
    """Return the inverse inclusion probability of each kept row, and 0 for others."""
    bins = np.clip((log_odds - BIN_EDGES[0]) / BIN_WIDTH, 0, 255).astype(np.uint8)
    measures = expit(BIN_EDGES) ** VALIDATION_TILT
    rate = allocate(measures, size, np.bincount(bins, minlength=len(measures)))[0]
    probabilities = (rate * measures)[bins]
    if weights is not None and weights.any():
        probabilities *= weights / weights.mean()
    floor = max(UNIFORM_SHARE * size / len(bins), MIN_PROBABILITY)
    # Systematic sampling in the order of the bins also stratifies by them.
    order = np.argsort(bins, kind="stable")
    probabilities = probabilities.clip(floor, 1)[order]
    totals = np.cumsum(np.r_[rng.random(), probabilities]).astype(np.int64)
    factors = np.empty(len(bins))
    factors[order] = np.diff(totals) / probabilities
    return factors
