"""Paired t-tests on cross-validation scores."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from imbsample._utils import Floats

_ROUNDING_TOLERANCE = 1e-14  # smaller differences count as zero


class PairedTest(NamedTuple):
    """The outcome of a two-sided paired t-test of `a - b`.

    Attributes
    ----------
    statistic : float
        The t statistic. If all differences are equal it is 0 (no difference) or
        infinite. It is NaN with a single split.
    pvalue : float
        1 if every difference is 0, and 0 if all are the same other value.
    difference : float
        The mean of `a - b` over the splits.
    interval : tuple of float
        Its confidence interval.
    standard_error : float
        Its standard error.
    df : int
        Degrees of freedom: the number of splits minus one.
    """

    statistic: float
    pvalue: float
    difference: float
    interval: tuple[float, float]
    standard_error: float
    df: int


def run_paired_test(
    differences: Floats, test_to_train: float, confidence: float = 0.95
) -> PairedTest:
    """Test for a mean of 0. A `test_to_train` above 0 applies Nadeau and Bengio."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1; got {confidence!r}.")
    count, mean = len(differences), float(differences.mean())
    if count < 2 or np.isnan(mean):
        return PairedTest(np.nan, np.nan, mean, (np.nan, np.nan), np.nan, count - 1)
    if np.abs(differences).max() < _ROUNDING_TOLERANCE:
        return PairedTest(0.0, 1.0, 0.0, (0.0, 0.0), 0.0, count - 1)
    if np.ptp(differences) == 0:
        return PairedTest(mean * np.inf, 0.0, mean, (mean, mean), 0.0, count - 1)
    error = float(np.sqrt(differences.var(ddof=1) * (1 / count + test_to_train)))
    pvalue = float(2 * stats.t.sf(abs(mean / error), count - 1))
    half_width = error * float(stats.t.ppf(0.5 + confidence / 2, count - 1))
    return PairedTest(
        mean / error,
        pvalue,
        mean,
        (mean - half_width, mean + half_width),
        error,
        count - 1,
    )


def adjust_holm(pvalues: Floats) -> Floats:
    """Adjust for the number of tests by Holm's step-down rule. NaN is ignored."""
    n_tests = np.count_nonzero(~np.isnan(pvalues))
    order = np.argsort(pvalues)[:n_tests]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(n_tests, 0, -1))
    return np.minimum(adjusted, 1)
