"""Inclusion probabilities proportional to size (PPS), capped at 1."""

import numpy as np
from scipy.optimize import brentq

from imbsample._utils import Floats, Integers


def allocate(
    claims: Floats,
    quota: float,
    sizes: Integers | Floats | None = None,
    groups: Integers | None = None,
    n_groups: int = 1,
) -> Floats:
    """Solve for the rates that turn size measures into inclusion probabilities.

    A row's inclusion probability is ``min(1, rates[group] * size_measure)``, and they
    sum to `quota`. All groups share one rate, except those with an expected count
    below 1: theirs is raised to give exactly 1, if `quota` covers every group.

    Parameters
    ----------
    claims : ndarray of shape (n_strata,)
        The size measure of the rows of each stratum; positive.
    quota : float
        The sample size, at most the number of rows.
    sizes : ndarray of shape (n_strata,), default=None
        The row count of each stratum; by default 1.
    groups : ndarray of shape (n_strata,), default=None
        The cluster or explicit stratum of each stratum, numbered from 0.
    n_groups : int, default=1
        The minimum length of the result. An empty group gets the shared rate.

    Returns
    -------
    ndarray of shape (n_groups,)

    Examples
    --------
    >>> import numpy as np
    >>> from imbsample.stages import allocate
    >>> claims, sizes, groups = np.ones(2), np.array([990, 10]), np.array([0, 1])
    >>> (allocate(claims, 20, sizes, groups) * sizes).round(6)
    array([19.,  1.])
    """
    sizes = np.ones(len(claims)) if sizes is None else sizes
    groups = np.zeros(len(claims), np.intp) if groups is None else groups
    totals = np.bincount(groups, sizes * claims, n_groups)
    if quota >= sizes.sum():
        return np.full(len(totals), np.inf)
    min_rates = np.zeros(len(totals))
    if quota >= np.count_nonzero(totals):
        np.divide(1, totals, out=min_rates, where=totals > 0)
    if quota == 0:
        return min_rates
    stratum_min_rates = min_rates[groups]

    def compute_excess(log_rate: float) -> float:
        rates = np.maximum(stratum_min_rates, np.exp(log_rate))
        return float(sizes @ np.minimum(1, rates * claims)) - quota

    # The expected sample size is about 0 at `low`, and the row count at `high`.
    low, high = np.log(1e-9 / totals.sum()), np.log(2 / claims.min())
    log_rate = (
        low
        if compute_excess(low) >= 0
        else brentq(compute_excess, low, high, xtol=1e-14)
    )
    return np.maximum(min_rates, np.exp(log_rate))
