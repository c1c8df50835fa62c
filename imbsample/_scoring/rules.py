"""Decision rules, held-out scores, and the selection of the best rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imbsample._scoring.metrics import (
    Counts,
    balanced_accuracy,
    compute_confusion_counts,
)
from imbsample._scoring.objectives import ThresholdObjective
from imbsample._utils import (
    Estimator,
    Floats,
    Integers,
    Mask,
    NotApplicableError,
    check_param,
)

RESPONSE_METHODS = ("predict_proba", "decision_function")
_MIN_SCORER_CALLS = 16  # minimum for which each grid narrows the range fourfold
_MIN_PROBABILITY = 1e-30  # keeps the logarithm finite
_TIE_TOLERANCE = 1e-12


class HeldOutScores(NamedTuple):
    """Held-out scores, of shape (n_rows,) if binary and (n_rows, n_classes) if not."""

    scores: Floats
    truth: Integers
    weights: Floats | None
    rows: Integers  # indices into the input

    @classmethod
    def concatenate(cls, parts: list[HeldOutScores]) -> HeldOutScores:
        """Return the rows of all `parts` in order."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(*parts, strict=True)
        return cls._make(None if f[0] is None else np.concatenate(f) for f in fields)

    def select_classes(self, is_evaluated: Mask) -> HeldOutScores:
        """Return the rows with positive weight whose class is set in `is_evaluated`."""
        keep = is_evaluated[self.truth]
        if self.weights is not None:
            keep &= self.weights > 0
        if keep.all():
            return self
        return HeldOutScores(*(None if f is None else f[keep] for f in self))  # type: ignore[arg-type]

    def can_tune(self) -> bool:
        """Return whether at least two classes have positive weight."""
        return bool(np.count_nonzero(np.bincount(self.truth, self.weights)) > 1)

    def compute_counts(self, codes: Integers, objective: ThresholdObjective) -> Counts:
        """Return the confusion counts of predicted `codes`, as `objective` needs."""
        n_classes = 2 if self.scores.ndim == 1 else self.scores.shape[1]
        return compute_confusion_counts(
            self.truth, codes, n_classes, self.weights, objective.needs_tables
        )

    def compute_score(self, codes: Integers, objective: ThresholdObjective) -> float:
        """Return the value of `objective` for the predicted class `codes`."""
        counts = self.compute_counts(codes, objective)
        candidates = CandidateRules(counts, self, objective, lambda _: codes)
        return float(candidates.compute_scores(np.zeros(1, np.intp))[0])


class DecisionRule(NamedTuple):
    """A mapping from a model's output to class codes."""

    method: str
    positive: int
    boundary: Any  # a threshold for two classes, an array of class biases for more

    @classmethod
    def make_default(cls, method: str, positive: int, n_classes: int) -> DecisionRule:
        """Return the rule that the model's own `predict` applies."""
        threshold = 0.5 if method == "predict_proba" else 0.0
        boundary = np.zeros(n_classes) if n_classes > 2 else threshold
        return cls(method, positive, boundary)

    def compute_scores(self, output: Floats) -> Floats:
        """Return the output of `method` on the scale of `boundary`."""
        output = np.asarray(output, dtype=float)
        if output.ndim == 1:
            return output if self.positive == 1 else -output
        if np.ndim(self.boundary) == 0:
            return output[:, self.positive].copy()
        is_proba = self.method == "predict_proba"
        return np.log(np.maximum(output, _MIN_PROBABILITY)) if is_proba else output

    def decide(self, scores: Floats) -> Integers:
        """Return the code of the class of each row."""
        if scores.ndim == 2:
            return (scores + self.boundary).argmax(axis=1)
        return np.where(scores >= self.boundary, self.positive, 1 - self.positive)


def get_response_method(model: Estimator, requested: str = "auto") -> str:
    """Return the method whose output is thresholded; it may exist only after fit."""
    check_param("response_method", requested, ("auto", *RESPONSE_METHODS))
    allowed = RESPONSE_METHODS if requested == "auto" else (requested,)
    for method in allowed:
        if hasattr(model, method):
            return method
    raise NotApplicableError(
        f"{type(model).__name__} has no {' or '.join(allowed)}, so it has no "
        "threshold to tune. Use a model that gives scores."
    )


class CandidateRules(NamedTuple):
    """A sequence of candidate rules, in which adjacent rules are similar."""

    counts: Counts
    held_out: HeldOutScores
    objective: ThresholdObjective
    decide: Callable[[int], Integers]  # class codes predicted by the rule at an index

    def compute_scores(self, indices: Integers | None = None) -> Floats:
        """Return the objective value of the rules at `indices`, or of all."""
        if self.objective.count_score is not None:
            counts = self.counts if indices is None else self.counts.take(indices)
            return self.objective.count_score(counts, self.objective.total)
        row_score, rows = self.objective.by_rows, self.held_out.rows
        assert row_score is not None
        assert indices is not None
        return np.array([row_score(rows, self.decide(i)) for i in indices], float)

    def select_best(
        self, is_candidate: Mask | bool = True, max_calls: int = 0
    ) -> tuple[int, Floats]:
        """Return the index of the best rule of least violation, and all scores.

        A slow objective scores only the rules in `is_candidate`; the others get NaN.
        """
        objective, has_alert_constraint = (
            self.objective,
            self.objective.constraints.has_alert_constraint,
        )
        violation = objective.compute_violation(self.counts)
        allowed = violation == violation.min()
        alerts = self.counts.predicted[objective.positive]
        if objective.is_slow:
            is_scored = allowed & is_candidate
            if has_alert_constraint:
                is_scored[np.where(allowed, alerts, -1).argmax()] = True
            indices = np.flatnonzero(is_scored if is_scored.any() else allowed)
            scores = self._refine_grid(indices, max(max_calls, _MIN_SCORER_CALLS))
        else:
            scores = self.compute_scores()
        values = np.where(allowed & ~np.isnan(scores), scores, -np.inf)
        is_best = np.isclose(values, values.max(), rtol=_TIE_TOLERANCE, atol=0)
        tied = np.flatnonzero(allowed & is_best)
        if has_alert_constraint and self.counts.tp[objective.positive, tied].any():
            # More alerts leave the score equal, and cannot lower recall on new rows.
            tied = tied[alerts[tied] == alerts[tied].max()]
        # Recall is constant over many thresholds; prefer fewer false positives.
        accuracies = balanced_accuracy(self.counts.take(tied))
        tied = tied[accuracies >= accuracies.max() - _TIE_TOLERANCE]
        return int(tied[len(tied) // 2]), scores

    def _refine_grid(self, indices: Integers, max_calls: int) -> Floats:
        """Score up to `max_calls` rules exactly, and more by grid refinement."""
        scores = np.full(self.counts.tp.shape[1], np.nan)
        while len(indices) > max_calls:
            grid = np.linspace(0, len(indices) - 1, max_calls // 2).astype(np.intp)
            scores[indices[grid]] = grid_scores = self.compute_scores(indices[grid])
            best = int(np.nan_to_num(grid_scores, nan=-np.inf).argmax())
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            indices = indices[low : high + 1]
        scores[indices] = self.compute_scores(indices)
        return scores
