"""Search the decision threshold of a binary classifier."""

from typing import NamedTuple

import numpy as np

from imbsample._scoring.class_biases import search_class_biases
from imbsample._scoring.metrics import RATE_METRICS, Counts, compute_ranking
from imbsample._scoring.objectives import ThresholdObjective
from imbsample._scoring.rules import CandidateRules, DecisionRule, HeldOutScores
from imbsample._utils import Floats, Integers, NotApplicableError

MAX_EXACT_CALLS = 128  # a slow objective scores every threshold up to this count
MAX_CURVE_POINTS = 1000  # bounds a stored curve at 80 kB, above plot resolution


class ThresholdCurve(NamedTuple):
    """Every threshold, descending, with its counts and score (NaN if not scored)."""

    thresholds: Floats
    counts: Counts
    scores: Floats
    best: int

    def to_columns(self, objective: ThresholdObjective) -> dict[str, Floats]:
        """Return a table of a subsample of the scored thresholds, ascending."""
        indices = self._select_points(objective.positive)[::-1]
        counts, positive = self.counts.take(indices), objective.positive
        return {
            "threshold": self.thresholds[indices],
            "score": self.scores[indices],
            **{name: rate(counts, positive) for name, rate in RATE_METRICS.items()},
            **counts.get_cells(positive, objective.total),
        }

    def _select_points(self, positive: int) -> Integers:
        scored = np.flatnonzero(~np.isnan(self.scores))
        if len(scored) <= MAX_CURVE_POINTS:
            return scored

        def select_uniform(ascending: Floats) -> Integers:
            grid = np.linspace(ascending[0], ascending[-1], MAX_CURVE_POINTS // 3)
            return scored[np.searchsorted(ascending, grid).clip(max=len(scored) - 1)]

        # Low alert rates matter most, so ranks are spaced logarithmically.
        by_rank = select_uniform(np.log1p(scored))
        by_recall = select_uniform(self.counts.tp[positive, scored])
        by_value = select_uniform(-self.thresholds[scored])
        return np.unique(np.r_[by_rank, by_recall, by_value, self.best])


def tune_decision_rule(
    rule: DecisionRule,
    held_out: HeldOutScores,
    objective: ThresholdObjective,
    max_exact_calls: int = MAX_EXACT_CALLS,
) -> tuple[DecisionRule, ThresholdCurve | None]:
    """Return `rule` with the best boundary, and the curve if there are two classes.

    Every row of `held_out` has positive weight; see `HeldOutScores.select_classes`.
    """
    if not np.isfinite(held_out.scores).all():
        raise NotApplicableError("The estimator returned NaN or infinite scores.")
    if held_out.scores.ndim == 2:
        return rule._replace(boundary=search_class_biases(held_out, objective)), None
    # Score a threshold between each pair of adjacent scores, and at both extremes.
    pos, neg = objective.positive, 1 - objective.positive
    is_positive = held_out.truth == pos
    distinct, tp, fp = compute_ranking(held_out.scores, is_positive, held_out.weights)
    tables = np.zeros((2, 2, len(distinct) + 1))
    tables[pos, pos, 1:], tables[neg, pos, 1:] = tp, fp
    tables[pos, neg] = tp[-1] - tables[pos, pos]
    tables[neg, neg] = fp[-1] - tables[neg, pos]
    thresholds = _compute_midpoints(distinct)
    # A threshold that is not a corner of the ROC curve is dominated by an adjacent one.
    is_corner = np.r_[True, np.diff(tp, prepend=0) > 0]
    is_corner[:-1] &= np.diff(fp, prepend=0) > 0
    candidates = CandidateRules(
        Counts.from_tables(tables),
        held_out,
        objective,
        lambda index: rule._replace(boundary=thresholds[index]).decide(held_out.scores),
    )
    # With metadata, a true positive can lower the score.
    is_candidate = is_corner if objective.by_rows is None else True
    best, scores = candidates.select_best(is_candidate, max_exact_calls)
    curve = ThresholdCurve(thresholds, candidates.counts, scores, best)
    return rule._replace(boundary=float(thresholds[best])), curve


def _compute_midpoints(descending: Floats) -> Floats:
    """Return thresholds `t` such that `score >= t` for 0, 1, ... all of the scores."""
    upper, lower = descending[:-1], descending[1:]
    midpoints = upper / 2 + lower / 2
    midpoints = np.where(midpoints > lower, midpoints, upper)  # adjacent floats
    return np.r_[np.nextafter(descending[0], np.inf), midpoints, descending[-1]]
