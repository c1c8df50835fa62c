"""Select the best strategy for a metric, and refit it."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from imbsample._calibration import Calibrator, FittedModel, make_calibration_splits
from imbsample._classifiers import (
    CalibratedClassifier,
    ImportancesMixin,
    ThresholdClassifierCV,
)
from imbsample._fitting import Split, SplitPipeline, predict_codes, read_scores
from imbsample._model_selection.evaluation import (
    evaluate_strategies,
    make_scorable_splits,
)
from imbsample._model_selection.folds import EvaluationTask, get_metadata_consumers
from imbsample._model_selection.result import StrategyComparison
from imbsample._model_selection.scoring import MetricSet, read_metrics
from imbsample._model_selection.strategies import (
    Strategy,
    StrategySpec,
    assemble_candidate,
    has_true_probabilities,
    make_default_candidates,
    make_user_candidates,
    move_baseline_first,
    read_strategies,
)
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)


def _best_estimator_has(method: str) -> Callable[[StrategySearchCV], bool]:
    return lambda search: hasattr(
        getattr(search, "best_estimator_", search.estimator), method
    )


class StrategySearchCV(ImportancesMixin, CalibratedClassifier):
    """Search over class imbalance strategies and their strength, and refit the best.

    Among strategies that tie with the best one, the simplest wins.

    Parameters
    ----------
    estimator : classifier
        In a pipeline, a strategy is applied just before the last step.
    scoring : str, scorer, list or dict, default="balanced_accuracy"
        As for `compare_strategies`. Of several metrics, the first decides.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled, stratified folds that keep `groups` apart.
    strategies : dict, default=None
        As for `compare_strategies`, simplest first. The default is, in this order:
        nothing or a tuned threshold; class weights at four powers; random under-
        and over-sampling, diversified under-sampling and SMOTE, each at 1:4 and 1:1;
        the two-stage classifier; and the under-sampled ensemble.
    baseline : str, default=None
        As for `compare_strategies`. Of your own `strategies`, it counts as simplest.
    tune_threshold : bool, default=True
        Also try a tuned threshold, if it can change the metric: on the plain model,
        and on each of your own `strategies`.
    tie_tolerance : float, default=2.0
        A strategy ties if it trails the best by at most this many corrected standard
        errors of their paired difference. 0 takes the best mean.
    pos_label : label, default=None
        The positive class of the named metrics; by default the minority class.
    n_jobs : int, default=None
        Number of folds to run at once.
    random_state : int or RandomState, default=None
        Seeds the folds and the default strategies, but not your own estimators.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_strategy_ : str
        The name of the winner.
    best_estimator_ : classifier
        The winner, fitted on all rows. Its own probabilities are not corrected. A
        plain XGBoost predicts indices into `classes_`.
    best_score_ : float
        Its mean score over the splits. It is optimistic, since they chose it.
    comparison_ : StrategyComparison or None
        The scores of every candidate. None if there were too few minority rows to
        compare any; the plain model is then fitted, with a warning.
    feature_importances_, coef_ : ndarray
        Those of `best_estimator_`, if it has them.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had text column names.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import StrategySearchCV
    >>> X, y = make_classification(1000, weights=[0.95], random_state=0)
    >>> search = StrategySearchCV(LogisticRegression(), random_state=0).fit(X, y)
    >>> search.best_strategy_
    'tuned threshold'
    """

    best_estimator_: Estimator

    def __init__(
        self,
        estimator: Estimator,
        *,
        scoring: Any = "balanced_accuracy",
        cv: Any = 5,
        strategies: Mapping[str, StrategySpec] | None = None,
        baseline: str | None = None,
        tune_threshold: bool = True,
        tie_tolerance: float = 2.0,
        pos_label: Label = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.strategies = strategies
        self.baseline = baseline
        self.tune_threshold = tune_threshold
        self.tie_tolerance = tie_tolerance
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_consumers(self) -> dict[str, Any]:
        given = {}
        if self.strategies is not None:
            given = read_strategies(self.strategies, self.estimator, self.baseline)
        consumers = get_metadata_consumers(given, read_metrics(self.scoring))
        return super()._get_consumers() | consumers

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector = None, **params: Any
    ) -> Self:
        """Compare the candidates on shared folds, and fit the winner on all rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Anything that `estimator` takes.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the fits and the metric. A sampler that makes new rows, such
            as SMOTE, cannot carry them and is skipped.
        **params : dict
            `groups` keeps each group on one side of every split. The rest goes to each
            candidate's `fit`, as `params` does in `compare_strategies`.

        Returns
        -------
        self
        """
        check_param("tie_tolerance", self.tie_tolerance, number=(0, np.inf))
        pipeline = SplitPipeline.from_estimator(self.estimator)
        seed = draw_seed(self.random_state)
        data = self._check_fit_input(X, y, sample_weight, params)
        task = EvaluationTask.from_inputs(pipeline, data, params)
        metrics = read_metrics(self.scoring)
        scoring = MetricSet.from_labels(metrics, data.labels, self.pos_label)
        candidates = self._make_candidates(task, scoring, seed)
        self.comparison_, self.best_score_ = None, np.nan
        best = next(iter(candidates))
        if splits := make_scorable_splits(self.cv, task.data, scoring, seed):
            self.comparison_ = result = evaluate_strategies(
                task, candidates, scoring, splits, seed, self.n_jobs, self.verbose
            )
            best = select_strategy(result, candidates, self.tie_tolerance)
            self.best_score_ = result.means()[best]
        else:
            warnings.warn(
                "No split has the minority class on both sides, so no strategy is "
                "applied. That requires minority rows in two different folds.",
                stacklevel=2,
            )
        self.best_strategy_ = best
        self._refit_strategy(candidates[best], task, scoring, splits, seed)
        return self

    def _make_candidates(
        self, task: EvaluationTask, scoring: MetricSet, seed: int
    ) -> dict[str, Strategy]:
        classifier, metric = task.pipeline.classifier, next(iter(scoring.metrics))
        tune = self.tune_threshold and scoring.find_tunable_metric(task.data) == metric
        if self.strategies is not None:
            return make_user_candidates(
                self.strategies, classifier, self.baseline, tune
            )
        candidates = make_default_candidates(classifier, task.data.labels, seed, tune)
        return move_baseline_first(candidates, self.baseline)

    def _refit_strategy(
        self,
        winner: Strategy,
        task: EvaluationTask,
        scoring: MetricSet,
        splits: list[Split],
        seed: int,
    ) -> None:
        candidate = winner.candidate
        cv = splits if isinstance(self.cv, Iterable) else self.cv
        model = untuned = assemble_candidate(task.pipeline, candidate)
        if winner.is_tuned:
            model = ThresholdClassifierCV(
                untuned,
                scoring=next(iter(scoring.metrics.values())).scoring,
                cv=cv,
                pos_label=self.pos_label,
                n_jobs=self.n_jobs,
                random_state=seed,
            )
        self.best_estimator_ = task.get_fit_inputs(model, candidate).fit(model)
        final, calibrator = self._get_fitted_model(), Calibrator()
        is_corrected = has_true_probabilities(candidate, task.pipeline.classifier)
        if not is_corrected and hasattr(final.model, "predict_proba"):
            data = task.get_fit_inputs(untuned, candidate)

            def fit_fold(train: Integers) -> FittedModel:
                return FittedModel(data.take_rows(train).fit(untuned))

            cv = "auto" if isinstance(cv, Integral | None) else splits
            holdouts = make_calibration_splits(data, cv, seed, untuned)
            calibrator = Calibrator.fit(final, fit_fold, data, holdouts, seed)
        self._calibrator = calibrator.to_state()

    def _get_fitted_model(self) -> FittedModel:
        return FittedModel(self.best_estimator_)

    def _get_predictor(self) -> Estimator:
        return self.best_estimator_

    def predict(self, X: Data) -> np.ndarray:
        """Return the winner's label for each row of `X`, as it was scored."""
        self._check_predict_input(X, "best_estimator_")
        return self.classes_[predict_codes(self.best_estimator_, X, self.classes_)]

    @available_if(_best_estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """Return probabilities calibrated to the class priors seen in `fit`."""
        return super().predict_proba(X)

    @available_if(_best_estimator_has("decision_function"))
    def decision_function(self, X: Data) -> Floats:
        """Return the winner's decision values."""
        self._check_predict_input(X, "best_estimator_")
        return read_scores(self.best_estimator_, "decision_function", X, self.classes_)


def select_strategy(
    result: StrategyComparison, candidates: dict[str, Strategy], tolerance: float
) -> str:
    """Return the best strength of the simplest strategy that ties with the best."""
    metric = result.metrics[0]
    sign = 1 if result.greater_is_better[metric] else -1
    means = {n: sign * mean for n, mean in result.means().items() if not np.isnan(mean)}
    if not means:
        raise ValueError(
            f"No candidate has a score on {metric}. Choose a metric for which the "
            "estimator has the output, such as 'balanced_accuracy'."
        )
    best = max(means, key=means.__getitem__)

    def is_tied(name: str) -> bool:
        test = result.test(best, name)
        return abs(test.difference) <= tolerance * np.nan_to_num(test.standard_error)

    simplest = min(candidates[name].complexity for name in means if is_tied(name))
    family = [name for name in means if candidates[name].complexity == simplest]
    return max(family, key=means.__getitem__)
