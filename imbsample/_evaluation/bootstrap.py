"""Confidence intervals from a Bayesian bootstrap of a compressed test set.

Whole groups are assigned at random to blocks, and scores to bins. A replicate gives
each block an exponential weight, so its cost is independent of the number of rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from imbsample._data import compute_contingency_table
from imbsample._evaluation.estimates import ScoredRows, compute_metrics
from imbsample._scoring import Ranking
from imbsample._utils import Floats, Integers, Mask

MAX_BLOCK_COUNT = 500  # this and the next each add 3% of noise to an interval's width
REPLICATE_COUNT = 500
PRIOR_COUNT = 0.5  # Jeffreys' prior, in groups
MIN_RELATIVE_STD = 1e-7  # below this, replicates differ only by rounding
MIN_TAIL_PROBABILITY = 1e-9  # SciPy's beta quantile can be NaN in extreme tails
UNBOUNDED_METRICS = "log_loss", "predicted_to_observed"


class Replicates(NamedTuple):
    """Reweighted copies of the test set, along the first axis of each array."""

    ranking: Ranking  # by score bin
    sums: dict[str, Floats]
    prior_positives: Floats  # the weight of a pseudo-group of each class
    prior_negatives: Floats
    tail_probability: float


def draw_replicates(
    rows: ScoredRows,
    binned: Ranking,
    terms: dict[str, Floats],
    confidence: float,
    rng: np.random.Generator,
) -> Replicates:
    """Resample `rows`, given their `binned` ranking and their weighted row `terms`."""
    group_count = len(rows.scores) if rows.groups is None else rows.groups.max() + 1
    block_count, bin_count = min(int(group_count), MAX_BLOCK_COUNT), len(binned.scores)
    blocks = rng.permutation(np.resize(np.arange(block_count), group_count))
    blocks = blocks if rows.groups is None else blocks[rows.groups]
    bins = np.searchsorted(-binned.scores, -rows.scores)
    shape = 2, block_count, bin_count
    table = compute_contingency_table(
        (rows.is_positive, blocks, bins), shape, rows.weights
    )
    multipliers = rng.standard_exponential((REPLICATE_COUNT, block_count))
    fp, tp = (multipliers @ table.astype(float)).cumsum(axis=-1)
    sums: dict[str, Floats] = {
        name: multipliers @ np.bincount(blocks, t) for name, t in terms.items()
    }

    # A false alert has the weight of the highest-scored negatives.
    last_bin = np.searchsorted(binned.fp, min(binned.tp[-1], binned.fp[-1]))
    prior_positives, prior_negatives = (
        _compute_typical_weight(rows, mask) * rng.gamma(PRIOR_COUNT, 1, REPLICATE_COUNT)
        for mask in (rows.is_positive, ~rows.is_positive & (bins <= last_bin))
    )
    tail = _compute_tail_probability(table.sum(axis=(0, 2)), confidence)
    ranking = Ranking(binned.scores, tp, fp)
    return Replicates(ranking, sums, prior_positives, prior_negatives, tail)


def _compute_typical_weight(rows: ScoredRows, mask: Mask) -> float:
    """Return the size-biased mean over groups of their total weight within `mask`."""
    weights = np.ones(mask.sum()) if rows.weights is None else rows.weights[mask]
    totals = weights if rows.groups is None else np.bincount(rows.groups[mask], weights)
    return float(totals @ totals / totals.sum())


def _compute_tail_probability(block_weights: Floats, confidence: float) -> float:
    """Return one tail's probability, reduced as by Student's t for few blocks."""
    shares = block_weights / block_weights.sum()
    count = max(1 / (shares @ shares), 2)  # Kish's effective number
    # The replicates' variance is (count - 1) / (count + 1) of the unbiased one.
    quantile = special.stdtrit(count - 1, (1 - confidence) / 2)
    tail = special.ndtr(quantile * np.sqrt((count + 1) / (count - 1)))
    return max(float(tail), MIN_TAIL_PROBABILITY)


def compute_metric_intervals(
    replicates: Replicates,
    estimates: dict[str, Floats],
    binned_estimates: dict[str, Floats],
    alert_rates: Sequence[float],
) -> dict[str, tuple[float, float, float]]:
    """Return the estimate, lower bound and upper bound of each metric.

    Resampling cannot produce an error that the test set lacks, so a plain bootstrap is
    too narrow for few positives. Each bound is the wider of two: with pseudo-groups
    that are ranked correctly, and with ones that are ranked wrongly.
    """
    scenarios = [
        compute_metrics(*_add_prior(replicates, estimates, is_correct), alert_rates)
        for is_correct in (True, False)
    ]
    intervals = {}
    for name, estimate in estimates.items():
        values = np.array([scenario[name] for scenario in scenarios])
        values += estimate - binned_estimates[name]
        is_bounded = name not in UNBOUNDED_METRICS
        bounds = _fit_quantiles(values, replicates.tail_probability, is_bounded)
        points = [float(estimate), *bounds.ravel().tolist()]
        intervals[name] = points[0], float(np.min(points)), float(np.max(points))
        if name.startswith("recall@"):  # lift is recall / alert rate
            rate = float(name.removeprefix("recall@"))
            recall, lower, upper = intervals[name]
            intervals[f"lift@{rate}"] = recall / rate, lower / rate, upper / rate
    return intervals


def _add_prior(
    replicates: Replicates, estimates: dict[str, Floats], is_correct: bool
) -> tuple[Ranking, dict[str, Floats]]:
    """Add a pseudo-group of each class: one above all scores, and one below."""
    (scores, tp, fp), sums, positives, negatives, _ = replicates

    def extend(cumulative: Floats, weight: Floats, is_first: bool) -> Floats:
        first = weight * is_first
        return np.c_[first, cumulative + first[:, None], cumulative[:, -1] + weight]

    tp, fp = extend(tp, positives, is_correct), extend(fp, negatives, not is_correct)
    if sums:
        # A missed positive is predicted at the prevalence.
        rate, missed = estimates["observed_rate"], positives * (not is_correct)
        added = {
            "log_loss": missed * -np.log(rate),
            "brier": missed * (1 - rate) ** 2,
            "predicted_rate": (positives + negatives) * estimates["predicted_rate"],
        }
        sums = {name: value + added[name] for name, value in sums.items()}
    return Ranking(np.r_[np.inf, scores, -np.inf], tp, fp), sums


def compute_rate_intervals(replicates: Replicates, ends: Integers) -> Floats:
    """Return (lower, upper) for the positive rate between the score bins `ends`."""
    tp, fp = (np.diff(c[:, ends], prepend=0).T for c in replicates.ranking[1:])
    tp, fp = tp + replicates.prior_positives, fp + replicates.prior_negatives
    return _fit_quantiles(tp / (tp + fp), replicates.tail_probability, True)


def _fit_quantiles(values: Floats, tail: float, is_bounded: bool) -> Floats:
    """Return both tail quantiles of a beta or gamma with each row's two moments.

    They are less noisy than the empirical quantiles, and exist for any `tail`.
    """
    values = values.clip(0, 1 if is_bounded else None)
    mean, variance = values.mean(axis=-1), values.var(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_bounded:
            count = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)  # 0 if binary
            a, b = mean * count, (1 - mean) * count
            bounds = special.betaincinv(a, b, tail), special.betainccinv(a, b, tail)
        else:
            a, scale = mean**2 / variance, variance / mean
            lower, upper = special.gammaincinv(a, tail), special.gammainccinv(a, tail)
            bounds = lower * scale, upper * scale
    return np.where(variance > (MIN_RELATIVE_STD * mean) ** 2, bounds, mean)
