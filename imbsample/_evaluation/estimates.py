"""The metrics and curves of one ranking, or of a stack of bootstrap replicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imbsample._scoring import RANKING_METRICS, Ranking
from imbsample._utils import Floats, Integers, Mask

GRID_SIZE = 80  # score bins for each of two spacings: by recall and by log rank
CALIBRATION_BIN_COUNT = 10


class ScoredRows(NamedTuple):
    """The test rows of positive weight."""

    scores: Floats
    is_positive: Mask
    weights: Floats | None
    groups: Integers | None  # consecutive codes from 0
    is_probability: bool


def compute_row_terms(rows: ScoredRows) -> dict[str, Floats]:
    """Return each row's term of the metrics that are means over probabilities."""
    if not rows.is_probability:
        return {}
    epsilon = np.finfo(rows.scores.dtype).eps  # as in scikit-learn's `log_loss`
    probabilities = rows.scores.astype(float, copy=False)
    likelihoods = np.where(rows.is_positive, probabilities, 1 - probabilities)
    return {
        "log_loss": -np.log(likelihoods.clip(epsilon, 1 - epsilon)),
        "brier": (1 - likelihoods) ** 2,
        "predicted_rate": probabilities,
    }


def compute_metrics(
    ranking: Ranking, sums: dict[str, Floats], alert_rates: Sequence[float]
) -> dict[str, Floats]:
    """Return every metric but lift, given the weighted `sums` of the row terms."""
    tp, alerts = ranking.tp, ranking.tp + ranking.fp
    positive_total, total = tp[..., -1], alerts[..., -1]
    metrics = {name: metric(ranking) for name, metric in RANKING_METRICS.items()}
    metrics |= {name: value / total for name, value in sums.items()}
    metrics["observed_rate"] = positive_total / total
    if sums:
        metrics["predicted_to_observed"] = sums["predicted_rate"] / positive_total
    for rate in alert_rates:
        true_alerts = _interpolate_true_positives(tp, alerts, rate * total)
        metrics[f"precision@{rate}"] = true_alerts / (rate * total)
        metrics[f"recall@{rate}"] = true_alerts / positive_total
    return metrics


def _interpolate_true_positives(tp: Floats, alerts: Floats, budget: Floats) -> Floats:
    """Return the expected true positives in `budget` alerts, with random tie-breaks."""
    index = (alerts >= budget[..., None]).argmax(axis=-1, keepdims=True)

    def get_bounds(cumulative: Floats) -> tuple[Floats, Floats]:
        before = np.take_along_axis(cumulative, index - 1, -1) * (index > 0)
        return before[..., 0], np.take_along_axis(cumulative, index, -1)[..., 0]

    (tp_start, tp_end), (start, end) = get_bounds(tp), get_bounds(alerts)
    return tp_start + (tp_end - tp_start) * (budget - start) / (end - start)


def select_bin_ends(ranking: Ranking, alert_rates: Sequence[float]) -> Integers:
    """Return the ascending indices in `ranking` at which the score bins end.

    Each selected score is a bin of its own, so the binned metrics are exact at the
    alert rates, and everywhere if there are few positives.
    """
    tp, alerts = ranking.tp, ranking.tp + ranking.fp
    by_recall = np.searchsorted(tp, np.linspace(0, tp[-1], GRID_SIZE + 1)[1:])
    by_rate = np.searchsorted(alerts, np.multiply(alert_rates, alerts[-1]))
    by_rank = np.geomspace(1, len(tp), GRID_SIZE).round().astype(int) - 1
    ends = np.r_[by_recall - 1, by_recall, by_rate - 1, by_rate, by_rank]
    return np.unique(ends.clip(0))


def make_calibration_bins(ranking: Ranking) -> tuple[Integers, Floats]:
    """Return the end index in `ranking` and the mean probability of each bin.

    The bins have equal predicted numbers of positives. With a rare class, bins of equal
    width or equal row count would be nearly empty of rows or of positives.
    """
    alerts = ranking.tp + ranking.fp
    predicted = (np.diff(alerts, prepend=0) * ranking.scores.clip(0)).cumsum()
    levels = np.linspace(0, predicted[-1], CALIBRATION_BIN_COUNT + 1)[1:-1]
    ends = np.unique(np.r_[np.searchsorted(predicted, levels), len(alerts) - 1])
    return ends, np.diff(predicted[ends], prepend=0) / np.diff(alerts[ends], prepend=0)
