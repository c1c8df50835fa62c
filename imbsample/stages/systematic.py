"""Stratified systematic sampling, with exact size and known inclusion probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imbsample._utils import Floats, Integers

START_EPSILON = 1e-6  # keeps the random start away from integers, against rounding


class Strata(NamedTuple):
    """Rows sorted by stratum. The rows of a stratum share one inclusion probability.

    Attributes
    ----------
    order : ndarray of shape (n_rows,)
        Row indices, sorted by stratum.
    sizes : ndarray of shape (n_strata,)
        The row count of each stratum.
    examples : ndarray of shape (n_strata,)
        The index of one row of each stratum, for looking up its keys.
    """

    order: Integers
    sizes: Integers
    examples: Integers


def sort_into_strata(
    keys: Sequence[Integers], within: Integers | None = None
) -> Strata:
    """Stratify the rows: a stratum holds the rows that are equal on all `keys`.

    Parameters
    ----------
    keys : sequence of ndarray of shape (n_rows,)
        Small non-negative integers, the most significant first.
    within : ndarray of shape (n_rows,), default=None
        The sort key inside each stratum, for implicit stratification.

    Returns
    -------
    Strata

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample.stages import sort_into_strata
    >>> sort_into_strata([np.array([1, 0, 1, 0]), np.array([0, 5, 0, 2])]).order
    array([3, 1, 0, 2])
    """
    spans = [int(key.max()) + 1 for key in keys]
    # A composite key of the smallest dtype: NumPy uses radix sort up to 2 bytes.
    composite = np.zeros(len(keys[0]), np.min_scalar_type(np.prod(spans, dtype=object)))
    for key, span in zip(keys, spans, strict=True):
        if span > 1:
            composite *= span
            composite += key.astype(composite.dtype, copy=False)
    order = np.lexsort([composite] if within is None else [within, composite])
    composite = composite[order]
    starts = np.flatnonzero(np.r_[True, composite[1:] != composite[:-1]])
    return Strata(order, np.diff(starts, append=len(order)), order[starts])


def systematic_sample(
    strata: Strata, chances: Floats, rng: np.random.Generator
) -> Integers:
    """Draw a stratified systematic sample with the given inclusion probabilities.

    Any range of adjacent strata gets its expected row count, rounded up or down. So a
    class whose probabilities sum to an integer gets exactly that many rows, and a
    cluster with an expected count of 1 gets a row.

    Parameters
    ----------
    strata : Strata
        From `sort_into_strata`.
    chances : ndarray of shape (n_strata,)
        The inclusion probability of each row of a stratum.
    rng : Generator

    Returns
    -------
    ndarray
        Ascending row indices.

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample.stages import sort_into_strata, systematic_sample
    >>> kind = np.arange(100) % 2
    >>> strata, rng = sort_into_strata([kind]), np.random.default_rng(0)
    >>> np.bincount(kind[systematic_sample(strata, np.array([0.1, 0.5]), rng)])
    array([ 5, 25])
    """
    return np.sort(strata.order[draw_systematic_indices(strata, chances, rng)])


def draw_systematic_indices(
    strata: Strata, probabilities: Floats, rng: np.random.Generator, multiplier: int = 1
) -> Integers:
    """Return ascending indices in `strata.order`, each `multiplier` times at most.

    The expected count of an index is `multiplier` times its inclusion probability.
    """
    sizes = strata.sizes
    start = rng.uniform(START_EPSILON, 1 - START_EPSILON)
    cumulative = np.floor((sizes * probabilities).cumsum() * multiplier + start)
    counts = np.diff(cumulative.astype(np.intp), prepend=0).clip(0, sizes * multiplier)
    # Each stratum's rows are evenly spaced, from a random start of its own.
    stratum = np.repeat(np.arange(len(sizes)), counts)
    index = np.arange(len(stratum)) - (counts.cumsum() - counts)[stratum]
    ranks = (index * sizes[stratum] + rng.integers(sizes)[stratum]) // counts[stratum]
    return (sizes.cumsum() - sizes)[stratum] + ranks


def sample_by_class(
    codes: Integers, sizes: Integers, rng: np.random.Generator
) -> Integers:
    """Draw a simple random sample of each class, and return the shuffled indices.

    Parameters
    ----------
    codes : ndarray of shape (n_rows,)
        The class of each row, numbered from 0.
    sizes : ndarray of shape (n_classes,)
        The sample size of each class, capped at its row count.
    rng : Generator

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample.stages import sample_by_class
    >>> codes = np.arange(100) // 97
    >>> np.bincount(codes[sample_by_class(codes, [10, 10], np.random.default_rng(0))])
    array([10,  3])
    """
    ends = np.bincount(codes, minlength=len(sizes)).cumsum()
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    samples = [
        rng.choice(rows, min(size, len(rows)), replace=False)
        for rows, size in zip(members, sizes, strict=True)
    ]
    return rng.permutation(np.concatenate(samples))
