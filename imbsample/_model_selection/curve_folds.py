"""Fit and score one split of a sampling curve, at every size."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from imbsample._classifiers import TwoStageClassifier
from imbsample._fitting import FitInputs, Split, copy_if_in_place
from imbsample._model_selection.folds import (
    EvaluationFold,
    EvaluationTask,
    FitCost,
    FittedCandidate,
)
from imbsample._model_selection.scoring import FoldScorer, MetricSet
from imbsample._model_selection.strategies import Candidate
from imbsample._model_selection.training_fold import TrainingFold
from imbsample._sampler import StageCache
from imbsample._utils import Estimator, Floats
from imbsample.stages import sample_by_class
from imbsample.stages.sample_sizes import compute_sample_sizes

TWO_STAGE, RANDOM = "two-stage", "random"


class FitResult(NamedTuple):
    """The score and the fit time of one model."""

    score: float
    fit_time: float


def score_split(
    task: EvaluationTask,
    scoring: MetricSet,
    split: Split,
    sizes: list[int],
    two_stage: TwoStageClassifier,
) -> dict[str, list[FitResult]]:
    """Return each method's point at each of the ascending `sizes`.

    A size counts rows of the whole data, and is scaled to the training fold. Unscaled,
    a small fold would be kept whole, and would show no loss.
    """
    train, test = split
    estimator, (classes, codes, _) = task.pipeline.estimator, task.data.labels
    is_evaluated = scoring.metric_classes.is_evaluated[codes[test]]
    fold = EvaluationFold(task, train, test[is_evaluated])
    rng = np.random.default_rng(two_stage.random_state)
    caches: dict[bytes, StageCache] = defaultdict(StageCache)

    def read_clock() -> float:
        # Each size is charged for the shared stages, as if it had fitted them.
        return perf_counter() + sum(cache.saved_seconds for cache in caches.values())

    def evaluate_fit(fit: Callable[..., Estimator], *args: Any) -> FitResult:
        start, model = read_clock(), fit(*args)
        cost = FitCost(len(train), read_clock() - start)
        X_test = copy_if_in_place(fold.X_test, estimator)
        fitted = FittedCandidate(model, [], X_test, classes, cost)
        scores = FoldScorer(scoring, fold, fitted).compute_scores(None)
        if len(scores) != 1 or np.isnan(score := next(iter(scores.values()))):
            raise ValueError(
                f"scoring must give one number for each fit; got {scores}. Use a "
                "single metric whose input the model has."
            )
        return FitResult(score, cost.fit_time)

    def fit_two_stage(max_rows: int) -> Estimator:
        two_stage.set_params(max_rows=max_rows)
        return training.draw_sample(two_stage, caches).fit(two_stage)

    def fit_random(max_rows: int) -> Estimator:
        return _sample_uniformly(plain, max_rows, rng).fit(estimator)

    data = task.get_fit_inputs(estimator, Candidate(estimator, is_complete=True))
    start, training = perf_counter(), TrainingFold.from_rows(two_stage, data, train)
    preprocessing_time = perf_counter() - start
    plain = data.take_rows(train).drop_zero_weights()
    row_count = count_nonzero_weights(task.data.sample_weight, task.data.n_rows)
    points = []
    for size in sizes:
        max_rows = max(size * plain.n_rows // row_count, len(classes))
        if size == row_count:
            points.append([evaluate_fit(plain.fit, estimator)] * 2)
        else:
            score, fit_time = evaluate_fit(fit_two_stage, max_rows)
            point = FitResult(score, fit_time + preprocessing_time)
            points.append([point, evaluate_fit(fit_random, max_rows)])
    return {TWO_STAGE: [p for p, _ in points], RANDOM: [p for _, p in points]}


def count_nonzero_weights(weights: Floats | None, n_rows: int) -> int:
    """Return how many of the rows have any weight."""
    return n_rows if weights is None else int(np.count_nonzero(weights))


def _sample_uniformly(
    data: FitInputs, max_rows: int, rng: np.random.Generator
) -> FitInputs:
    """Draw uniformly as many rows of each class as `max_rows` gives."""
    classes, codes, counts = data.labels
    reduced = compute_sample_sizes("auto", classes, counts, max_rows)
    sizes = np.array([reduced.get(code, count) for code, count in enumerate(counts)])
    return data.take_rows(np.sort(sample_by_class(codes, sizes, rng)))
