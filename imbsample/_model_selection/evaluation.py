"""Cross-validate strategies on shared splits."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from imbsample._fitting import FitInputs, Split, make_splits
from imbsample._model_selection.folds import EvaluationFold, EvaluationTask
from imbsample._model_selection.inner_folds import InnerFit, plan_inner_fits
from imbsample._model_selection.result import StrategyComparison
from imbsample._model_selection.scoring import FALLBACK_METRIC, FoldScorer, MetricSet
from imbsample._model_selection.strategies import Candidate, Strategy
from imbsample._scoring import (
    DecisionRule,
    HeldOutScores,
    get_response_method,
    tune_decision_rule,
)
from imbsample._utils import Integers, NotApplicableError, call_or_skip


class InnerScores(NamedTuple):
    """Out-of-fold scores of some training rows, and the time to fit their model."""

    scores: HeldOutScores
    default_rule: DecisionRule
    fit_time: float


type InnerResults = list[InnerScores | NotApplicableError]
type SplitResults = dict[str, dict[str, float] | NotApplicableError]  # by strategy


def make_scorable_splits(
    cv: Any, data: FitInputs, scoring: MetricSet, seed: int
) -> list[Split]:
    """Return the splits whose training and test rows have the required classes."""
    classes, weights = scoring.metric_classes, data.sample_weight

    def is_scorable(test: Integers) -> bool:
        own = None if weights is None else weights[test]
        totals = np.bincount(data.labels.codes[test], own, len(classes.classes))
        has_positive = classes.is_averaged or totals[classes.positive] > 0
        return bool(has_positive and np.count_nonzero(totals[classes.is_evaluated]) > 1)

    splits = make_splits(cv, data.X, data.labels, seed, **data.split_params)
    return [(train, test) for train, test in splits if is_scorable(test)]


def check_has_splits(splits: list[Split], data: FitInputs) -> None:
    """Reject an empty result of `make_scorable_splits`."""
    if not splits:
        raise ValueError(
            "No split of cv has the minority class in both its training and test rows. "
            "y needs at least 2 minority rows, in different folds and groups; got "
            f"{data.labels.counts[data.labels.minority]}."
        )


def compute_test_to_train_ratio(splits: list[Split]) -> float:
    """Return the mean test size divided by the mean training size."""
    train_size, test_size = np.mean([list(map(len, split)) for split in splits], axis=0)
    return test_size / train_size


def evaluate_strategies(
    task: EvaluationTask,
    strategies: dict[str, Strategy],
    scoring: MetricSet,
    splits: list[Split],
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> StrategyComparison:
    """Compare `strategies`. The first is the baseline, which is never skipped."""
    to_tune = {name: s.candidate for name, s in strategies.items() if s.is_tuned}
    fits = plan_inner_fits(task, splits, seed) if to_tune else []
    tuned_for = scoring.find_tunable_metric(task.data) if to_tune else None
    with tqdm(total=len(fits) + len(splits), disable=not verbose, unit="fold") as bar:
        jobs = [delayed(_score_inner_fit)(task, fit, to_tune, scoring) for fit in fits]
        by_split = _group_by_split(fits, run_jobs(jobs, n_jobs, bar), len(splits))
        jobs = [
            delayed(_score_split)(task, split, strategies, scoring, tuned_for, inner)
            for split, inner in zip(splits, by_split, strict=True)
        ]
        scores, skipped = _collect_results(run_jobs(jobs, n_jobs, bar))
    classes, baseline = scoring.metric_classes, next(iter(strategies.values()))
    positive = classes.classes.tolist()[classes.positive]
    is_unmodified = baseline.candidate.classifier is task.pipeline.classifier
    return StrategyComparison(
        scores,
        skipped=skipped,
        losses=scoring.get_loss_names(),
        test_to_train=compute_test_to_train_ratio(splits),
        pos_label=None if classes.is_averaged else positive,
        tuned_for=(tuned_for or FALLBACK_METRIC) if to_tune else None,
        baseline_is_plain=is_unmodified and not baseline.is_tuned,
    )


def run_jobs(jobs: list, n_jobs: int | None, bar: tqdm) -> list:
    """Return the results of joblib's delayed `jobs`, and count them on `bar`."""
    # Not every backend yields single results, so a visible bar advances by batch.
    batch_size = max(len(jobs), 1) if bar.disable else effective_n_jobs(n_jobs)
    results = []
    for start in range(0, len(jobs), batch_size):
        batch = jobs[start : start + batch_size]
        results += Parallel(n_jobs)(batch)
        bar.update(len(batch))
    return results


def _score_inner_fit(
    task: EvaluationTask,
    fit: InnerFit,
    candidates: dict[str, Candidate],
    scoring: MetricSet,
) -> dict[str, list[InnerScores] | NotApplicableError]:
    fold = EvaluationFold(task, fit.train, np.concatenate(fit.tests))
    classes, codes = scoring.metric_classes, task.data.labels.codes
    boundaries = np.cumsum([len(rows) for rows in fit.tests])[:-1]

    def score_candidate(candidate: Candidate) -> list[InnerScores]:
        fitted = fold.fit(candidate)
        method = get_response_method(fitted.model)
        rule = DecisionRule.make_default(method, classes.positive, len(classes.classes))
        parts = np.split(rule.compute_scores(fitted.get_output(method)), boundaries)
        held_out = [
            HeldOutScores(part, codes[rows], task.get_weights(rows), rows)
            for part, rows in zip(parts, fit.tests, strict=True)
        ]
        return [InnerScores(scores, rule, fitted.cost.fit_time) for scores in held_out]

    return {name: call_or_skip(score_candidate, c) for name, c in candidates.items()}


def _group_by_split(
    fits: list[InnerFit], fit_results: list[dict], split_count: int
) -> list[dict[str, InnerResults]]:
    """Return, for each outer split and tuned strategy, the inner results it may use."""
    groups: list[dict[str, InnerResults]] = [
        defaultdict(list) for _ in range(split_count)
    ]
    for fit, results in zip(fits, fit_results, strict=True):
        for name, result in results.items():
            for index, outer_indices in enumerate(fit.outer_indices):
                part = result[index] if isinstance(result, list) else result
                for outer_index in outer_indices:
                    groups[outer_index][name].append(part)
    return groups


def _tune_rule(
    inner: InnerResults, fold: EvaluationFold, scoring: MetricSet, tuned_for: str | None
) -> tuple[DecisionRule, float]:
    """Return the decision rule of an outer split, and the time of its inner fits."""
    parts = []
    for part in inner:
        if isinstance(part, NotApplicableError):
            raise part
        parts.append(part)
    is_evaluated = scoring.metric_classes.is_evaluated
    scores = [part.scores.select_classes(is_evaluated) for part in parts]
    if not scores or not (pooled := HeldOutScores.concatenate(scores)).can_tune():
        raise NotApplicableError(
            "A training fold has too few minority rows or groups to tune a threshold."
        )
    weights = fold.task.get_weights(fold.train)
    total = len(fold.train) if weights is None else float(weights.sum())
    objective = scoring.make_objective(tuned_for, fold.task.data)._replace(total=total)
    rule = tune_decision_rule(parts[0].default_rule, pooled, objective)[0]
    return rule, sum(part.fit_time for part in parts)


def _score_split(
    task: EvaluationTask,
    split: Split,
    strategies: dict[str, Strategy],
    scoring: MetricSet,
    tuned_for: str | None,
    inner: dict[str, InnerResults],
) -> SplitResults:
    train, test = split
    is_evaluated = scoring.metric_classes.is_evaluated[task.data.labels.codes[test]]
    fold = EvaluationFold(task, train, test[is_evaluated])
    scorers: dict[Candidate, FoldScorer] = {}

    def score_strategy(name: str) -> dict[str, float]:
        if (candidate := strategies[name].candidate) not in scorers:
            scorers[candidate] = FoldScorer(scoring, fold, fold.fit(candidate))
        rule, cost = None, scorers[candidate].fitted.cost
        if strategies[name].is_tuned:
            rule, tuning_time = _tune_rule(inner[name], fold, scoring, tuned_for)
            cost = cost._replace(fit_time=cost.fit_time + tuning_time)
        return scorers[candidate].compute_scores(rule) | cost._asdict()

    results: SplitResults = {}
    last_use = {strategy.candidate: name for name, strategy in strategies.items()}
    for name, strategy in strategies.items():
        results[name] = (
            call_or_skip(score_strategy, name) if results else score_strategy(name)
        )
        if last_use[strategy.candidate] == name:
            scorers.pop(strategy.candidate, None)  # release the fitted model's memory
    return results


def _collect_results(results: list[SplitResults]) -> tuple[dict, dict[str, str]]:
    """Return the scores of strategies that ran on every split, and the skip reasons."""
    scores, skipped = {}, {}
    for name in results[0]:
        folds = [result[name] for result in results]
        rows = [fold for fold in folds if isinstance(fold, dict)]
        if errors := [fold for fold in folds if isinstance(fold, NotApplicableError)]:
            skipped[name] = str(errors[0])
        else:
            scores[name] = {key: np.array([r[key] for r in rows]) for key in rows[0]}
    return scores, skipped
