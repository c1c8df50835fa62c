"""Compare strategies for class imbalance by cross-validation."""

from collections.abc import Mapping
from typing import Any

from imbsample._fitting import SplitPipeline, read_target
from imbsample._model_selection.evaluation import (
    check_has_splits,
    evaluate_strategies,
    make_scorable_splits,
)
from imbsample._model_selection.folds import EvaluationTask
from imbsample._model_selection.result import StrategyComparison
from imbsample._model_selection.scoring import DEFAULT_SCORING, MetricSet, read_metrics
from imbsample._model_selection.strategies import (
    StrategySpec,
    make_default_strategies,
    move_baseline_first,
    read_strategies,
)
from imbsample._utils import (
    Data,
    Estimator,
    Label,
    RandomState,
    Vector,
    check_cloneable,
    draw_seed,
)


def compare_strategies(
    estimator: Estimator,
    X: Data,
    y: Vector,
    *,
    strategies: Mapping[str, StrategySpec] | None = None,
    baseline: str | None = None,
    scoring: Any = DEFAULT_SCORING,
    cv: Any = 5,
    groups: Vector = None,
    params: Mapping[str, Any] | None = None,
    pos_label: Label = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> StrategyComparison:
    """Cross-validate imbalance strategies, and test them against a baseline.

    All strategies share the same splits, and see only training rows when they
    resample or tune. One that cannot be applied is listed with the reason.

    Parameters
    ----------
    estimator : classifier
        In a pipeline, a sampler goes just before the last step, so it sees encoded
        columns. The earlier steps are fitted once per fold, for all strategies.
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        Any input that `estimator` accepts.
    y : array-like of shape (n_samples,)
        Class labels.
    strategies : dict, default=None
        Maps a name to a sampler, a complete classifier, or None for doing nothing,
        which is added unless `baseline` is set. The default is nothing, random under-
        and over-sampling, SMOTE, diversified under-sampling, class weights, a tuned
        threshold, the two-stage classifier and the under-sampled ensemble.
    baseline : str, default=None
        The strategy to test the others against, instead of doing nothing. With your
        own `strategies`, no model then has to be fitted on all rows.
    scoring : str, scorer, list or dict
        As in `cross_validate`, with the further names `"brier"`, `"mcc"`, `"gmean"`
        and `"kappa"`. The default is average precision, ROC AUC, balanced accuracy,
        F1, recall, precision and Brier score. The threshold is tuned for the first
        metric that it can change.
    cv : int, splitter or iterable of splits, default=5
        An integer gives shuffled, stratified folds that keep `groups` apart. A split
        is dropped unless both sides contain the minority class.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay on one side of every split, also those that tune the
        threshold.
    params : dict, default=None
        Arguments of `fit`, as in `cross_validate`; per-row values are indexed with
        their rows. `"sample_weight"` weights the fits and the metrics.
    pos_label : label, default=None
        The positive class of the named metrics. Defaults to the minority class; with
        more than two classes, the metrics are averaged over the classes.
    n_jobs : int, default=None
        Number of folds to run in parallel.
    random_state : int or RandomState, default=None
        Seeds the folds and the default strategies, but not your own estimators.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    StrategyComparison
        The scores of every split, with `test`, `summary` and `to_frame`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import compare_strategies
    >>> X, y = make_classification(1000, weights=[0.95], random_state=0)
    >>> result = compare_strategies(LogisticRegression(), X, y, random_state=0)
    >>> result.summary("roc_auc").partition(" Worse")[0]
    'On roc_auc, no strategy is clearly better than doing nothing.'
    """
    pipeline, seed = SplitPipeline.from_estimator(estimator), draw_seed(random_state)
    check_cloneable(estimator)
    X, labels = read_target(X, y)
    metric_set = MetricSet.from_labels(read_metrics(scoring), labels, pos_label)
    if strategies is None:
        defaults = make_default_strategies(pipeline.classifier, labels, seed)
        parsed = move_baseline_first(defaults, baseline)
    else:
        parsed = read_strategies(strategies, pipeline.classifier, baseline)
    task = EvaluationTask.from_arguments(
        pipeline, X, labels, groups, params, parsed, metric_set.metrics
    )
    splits = make_scorable_splits(cv, task.data, metric_set, seed)
    check_has_splits(splits, task.data)
    return evaluate_strategies(task, parsed, metric_set, splits, seed, n_jobs, verbose)
