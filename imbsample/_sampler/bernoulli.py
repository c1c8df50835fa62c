"""Bernoulli sampling by class, which every source applies to its batches."""

import numpy as np

from imbsample._utils import Floats, Integers

SURPLUS_Z_SCORE = 5  # a sample is drawn this many deviations too large, and truncated


def get_covering_rates(sizes: Integers, counts: Integers) -> Floats:
    """Return Bernoulli rates that almost surely give `sizes` of the `counts` rows."""
    surplus = SURPLUS_Z_SCORE * (np.sqrt(sizes) + 1)
    return np.minimum(1, (sizes + surplus) / counts.clip(1))


def draw_bernoulli_sample(
    codes: Integers, rates: Floats, rng: np.random.Generator
) -> Integers:
    """Return the indices of rows that are each kept with probability `rates[code]`.

    It consumes one random number a row, so batch boundaries do not affect the result.
    """
    uniforms, lowest = rng.random(len(codes)), int(rates.argmin())
    # Most rows are of the class with the lowest rate, and need no lookup.
    rows = np.flatnonzero((uniforms < rates[lowest]) | (codes != lowest))
    return rows[uniforms[rows] < rates[codes[rows]]]
