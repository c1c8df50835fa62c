"""A classifier whose decision threshold is tuned on out-of-fold scores."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel
from sklearn.utils.validation import check_is_fitted

from imbsample._classifiers.base import ImportancesMixin, MetaClassifier, estimator_has
from imbsample._data import take_rows
from imbsample._fitting import (
    FitInputs,
    Split,
    compute_used_features,
    get_group_consumer,
    get_positive_code,
    make_splits,
    orient_margin,
    read_scores,
)
from imbsample._scoring import (
    RESPONSE_METHODS,
    Constraints,
    Counts,
    DecisionRule,
    HeldOutScores,
    MetricClasses,
    ThresholdObjective,
    alert_rate,
    get_response_method,
    make_cost_objective,
    make_fbeta_objective,
    make_metric_objective,
    make_row_objective,
    parse_metric,
    precision,
    recall,
    tune_decision_rule,
)
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    Integers,
    Label,
    Mask,
    RandomState,
    check_param,
    delay_in_context,
    draw_seed,
)

type _ScoredModel = tuple[Estimator, list[tuple[str, HeldOutScores]]]


class ThresholdClassifierCV(ImportancesMixin, MetaClassifier):
    """Choose the threshold that scores best on out-of-fold predictions.

    Every distinct score is tried. With more than two classes, one bias per class is
    added to the log probabilities (or decision values) before the largest is taken.
    Put this around a pipeline that resamples, never after the sampler.

    Parameters
    ----------
    estimator : classifier
        Needs `predict_proba` or `decision_function`. A `FrozenEstimator` is not
        refitted, as with `cv="prefit"`.
    scoring : str or callable, default="balanced_accuracy"
        `"balanced_accuracy"`, `"f1"`, `"fbeta"`, `"mcc"`, `"gmean"`, `"kappa"`,
        `"precision"`, `"recall"`, `"jaccard"`, a function of the arrays `tp, fp, fn,
        tn`, a function of `y_true, y_pred`, or a scikit-learn scorer of labels. Higher
        is better. Counts are totals of `sample_weight` over the rows given to `fit`.
        With metadata routing, a scorer gets what it has requested.
    cv : int, splitter, iterable of splits or "prefit", default=5
        A number gives stratified folds, which keep `groups` apart if there are any.
        `"prefit"` tunes a fitted model on rows that it has not seen.
    beta : float, default=1.0
        The weight of recall in `"fbeta"`.
    cost_matrix : array-like of shape (n_classes, n_classes) or dict, default=None
        Minimise the mean cost in place of `scoring`. Rows are true and columns are
        predicted classes, as in `classes_`. A dict maps `(true, predicted)` to a cost.
    min_precision, min_recall : float, default=None
        Lower bounds for the positive class. If no threshold meets them, the nearest is
        used, with a warning, and `constraints_met_` is False.
    max_alert_rate, max_fpr : float, default=None
        Upper bounds on the flagged fraction of all rows, and of the negative rows.
        They take precedence over the lower bounds. Ties in the objective
        go to the threshold that uses most of this budget.
    pos_label : label, default=None
        The positive class; by default the minority. With more than two classes and no
        `pos_label`, F scores, precision and recall are averaged over the classes.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        The output that is thresholded. `"auto"` prefers probabilities.
    n_jobs : int, default=None
        Number of fits to run at once.
    random_state : int or RandomState, default=None
        Shuffles the rows when `cv` is a number. None keeps adjacent rows in one
        fold; only rows that are sorted by a predictive column are interleaved.

    Attributes
    ----------
    threshold_ : float or None
        A row is positive if its score for `pos_label_` is at least this. Assign to it
        to move the threshold. None with more than two classes.
    offsets_ : ndarray of shape (n_classes,) or None
        The bias of each class; None with two classes.
    best_score_ : float
        The objective on the pooled out-of-fold rows; a cost is negated. It is
        optimistic, since the same rows chose the threshold.
    curve_ : dict of ndarray or None
        `"threshold"` (ascending), `"score"`, `"precision"`, `"recall"`, `"alert_rate"`,
        `"fpr"`, `"tp"`, `"fp"`, `"fn"` and `"tn"`, for up to 1,000 of the thresholds
        tried. None with more than two classes, or if nothing was tuned.
    fold_thresholds_ : ndarray of shape (n_splits,) or None
        The threshold that each fold alone would choose; NaN if it holds one class.
        None with more than two classes.
    fold_scores_ : ndarray of shape (n_splits,)
        The objective of the chosen rule in each fold; NaN if it holds one class.
    constraints_met_ : bool
        Whether the bounds hold on the out-of-fold rows.
    pos_label_ : label
        The positive class.
    estimator_ : classifier
        The model fitted on all rows. XGBoost is fitted on class indices.
    response_method_ : str
        The output that is thresholded.
    feature_importances_, coef_ : ndarray
        Those of `estimator_`, if it has them.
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
    >>> from imbsample import ThresholdClassifierCV
    >>> X, y = make_classification(1000, weights=[0.95], random_state=0)
    >>> model = ThresholdClassifierCV(LogisticRegression()).fit(X, y)
    >>> model.threshold_ < 0.5
    True
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        scoring: Any = "balanced_accuracy",
        cv: Any = 5,
        beta: float = 1.0,
        cost_matrix: Any = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_alert_rate: float | None = None,
        max_fpr: float | None = None,
        pos_label: Label = None,
        response_method: str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.beta = beta
        self.cost_matrix = cost_matrix
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.max_alert_rate = max_alert_rate
        self.max_fpr = max_fpr
        self.pos_label = pos_label
        self.response_method = response_method
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _is_prefit(self) -> bool:
        is_declared = isinstance(self.cv, str) and self.cv == "prefit"
        return is_declared or super()._is_prefit()

    def _get_splitter(self) -> Any:
        return None if self._is_prefit() else get_group_consumer(self.cv)

    def _get_consumers(self) -> dict[str, Any]:
        return super()._get_consumers() | {"scorer": self.scoring}

    def _fit(self, data: FitInputs) -> None:
        methods = "auto", *RESPONSE_METHODS
        check_param("response_method", self.response_method, methods)
        positive = get_positive_code(data.labels, self.pos_label)
        objective, is_evaluated = self._make_objective(data, positive)
        score = self._score_prefit if self._is_prefit() else self._score_folds
        self.estimator_, folds = score(data, positive)
        method = get_response_method(self.estimator_, self.response_method)
        if any(fold_method != method for fold_method, _ in folds):
            raise ValueError(
                "estimator has predict_proba in only some folds, so its scores have "
                "different scales. Set response_method."
            )
        self.response_method_ = method
        self.pos_label_ = self.classes_.tolist()[positive]
        self._tune_rule([s.select_classes(is_evaluated) for _, s in folds], objective)

    def _make_objective(
        self, data: FitInputs, positive: int
    ) -> tuple[ThresholdObjective, Mask]:
        """Return the objective, and which classes it evaluates."""
        is_explicit = self.pos_label is not None
        classes = MetricClasses.from_labels(data.labels, positive, is_explicit)
        constraints = Constraints(
            self.min_precision, self.min_recall, self.max_alert_rate, self.max_fpr
        )
        for name, bound in constraints.to_dict().items():
            check_param(name, bound, number=(0, 1))
        check_param("beta", self.beta, number=(0, np.inf))
        if self.beta != 1 and self.scoring != "fbeta":
            raise ValueError(
                f"beta={self.beta} has no effect unless scoring='fbeta'. Set both."
            )
        if self.cost_matrix is not None:
            if self.scoring != "balanced_accuracy":
                raise ValueError("cost_matrix replaces scoring. Pass only one of them.")
            classes.is_evaluated[:] = True  # every class has a cost, however small
            objective = make_cost_objective(self.cost_matrix, classes)
        elif self.scoring == "fbeta":
            objective = make_fbeta_objective(self.beta, classes)
        elif data.score_params:
            metric, codes = parse_metric(self.scoring), data.labels.codes
            objective = make_row_objective(
                metric, classes, codes, data.get_scorer_params
            )
        else:
            objective = make_metric_objective(parse_metric(self.scoring), classes)
        total = float(data.class_totals.sum())
        objective = objective._replace(constraints=constraints, total=total)
        return objective, classes.is_evaluated

    def _score_prefit(self, data: FitInputs, positive: int) -> _ScoredModel:
        check_is_fitted(self.estimator)
        if data.fit_params:
            raise ValueError(
                f"A prefit model takes no {list(data.fit_params)}. Leave them out."
            )
        known = np.sort(self.estimator.classes_).tolist()
        if known != self.classes_.tolist():
            raise ValueError(
                f"The prefit model knows the classes {known}, but y holds "
                f"{self.classes_.tolist()}. Tune on rows of the same classes."
            )
        rows = np.arange(data.n_rows)
        scored = _score_rows(self.estimator, data, rows, self.response_method, positive)
        return self.estimator, [scored]

    def _score_folds(self, data: FitInputs, positive: int) -> _ScoredModel:
        seed = None if self.random_state is None else draw_seed(self.random_state)
        X = data.X
        if seed is None and isinstance(self.cv, Integral | None):
            # The folds depend on whether the rows are sorted by a column in use.
            X = compute_used_features(self.estimator, data)
        splits = make_splits(self.cv, X, data.labels, seed, **data.split_params)
        self._forward_groups(data)
        score_fold, method = delay_in_context(_score_fold), self.response_method
        jobs = [score_fold(self.estimator, data, s, method, positive) for s in splits]
        # The fit on all rows is the longest, so it starts first.
        refit = delay_in_context(FitInputs.fit)(data, self.estimator)
        model, *folds = Parallel(self.n_jobs)([refit, *jobs])
        return model, folds

    def _tune_rule(
        self, folds: list[HeldOutScores], objective: ThresholdObjective
    ) -> None:
        rule = DecisionRule.make_default(
            self.response_method_, objective.positive, len(self.classes_)
        )
        self.curve_: dict[str, Floats] | None = None
        self.best_score_ = np.nan
        self.constraints_met_ = not objective.constraints.to_dict()
        if folds and (pooled := HeldOutScores.concatenate(folds)).can_tune():
            rule, curve = tune_decision_rule(rule, pooled, objective)
            predicted = rule.decide(pooled.scores)
            counts = pooled.compute_counts(predicted, objective)
            self.curve_ = None if curve is None else curve.to_columns(objective)
            self.best_score_ = pooled.compute_score(predicted, objective)
            self.constraints_met_ = not objective.compute_violation(counts)[0]
            _warn_if_unusable(counts, objective, self.pos_label_)
        else:
            warnings.warn(
                "No split has the minority class on both sides, so the threshold is "
                "not tuned. That requires minority rows in two different folds.",
                stacklevel=4,
            )
        is_binary = len(self.classes_) == 2
        self.threshold_ = rule.boundary if is_binary else None
        self.offsets_ = None if is_binary else rule.boundary
        self.fold_scores_, fold_thresholds = np.full((2, len(folds)), np.nan)
        for i, fold in enumerate(folds):
            if not fold.can_tune():
                continue
            predicted, fold_rule = rule.decide(fold.scores), rule
            self.fold_scores_[i] = fold.compute_score(predicted, objective)
            if is_binary:
                if len(folds) > 1:
                    fold_rule, _ = tune_decision_rule(rule, fold, objective, 0)
                fold_thresholds[i] = fold_rule.boundary
        self.fold_thresholds_: Any = fold_thresholds if is_binary else None

    def _compute_scores(self, X: Data) -> tuple[DecisionRule, Floats]:
        """Return the current rule, which a user may have changed, and its scores."""
        self._check_predict_input(X, "offsets_")
        boundary = self.threshold_ if self.offsets_ is None else self.offsets_
        positive = self.classes_.tolist().index(self.pos_label_)
        rule = DecisionRule(self.response_method_, positive, boundary)
        output = read_scores(self.estimator_, rule.method, X, self.classes_)
        return rule, rule.compute_scores(output)

    def predict(self, X: Data) -> np.ndarray:
        """Return the label of each row of `X` under the tuned rule."""
        rule, scores = self._compute_scores(X)
        return self.classes_[rule.decide(scores)]

    def decision_function(self, X: Data) -> Floats:
        """Return scores shifted to agree with `predict`: above 0 is `classes_[1]`."""
        rule, scores = self._compute_scores(X)
        if scores.ndim == 2:
            return scores + rule.boundary
        return orient_margin(scores - rule.boundary, rule.positive)

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """Return the classifier's own probabilities; tuning does not change them."""
        self._check_predict_input(X, "offsets_")
        return read_scores(self.estimator_, "predict_proba", X, self.classes_)


def _score_fold(
    estimator: Estimator, data: FitInputs, split: Split, method: str, positive: int
) -> tuple[str, HeldOutScores]:
    train, test = map(data.take_rows, split)
    if get_tags(estimator).input_tags.pairwise:
        train, test = (
            part._replace(X=take_rows(part.X.T, split[0]).T) for part in (train, test)
        )
    return _score_rows(train.fit(estimator), test, split[1], method, positive)


def _score_rows(
    model: Estimator, test: FitInputs, rows: Integers, method: str, positive: int
) -> tuple[str, HeldOutScores]:
    """Return the method that was read, and the scores of `test`, which is at `rows`."""
    method, classes = get_response_method(model, method), test.labels.classes
    rule = DecisionRule.make_default(method, positive, len(classes))
    scores = rule.compute_scores(read_scores(model, method, test.X, classes))
    return method, HeldOutScores(scores, test.labels.codes, test.sample_weight, rows)


def _warn_if_unusable(
    counts: Counts, objective: ThresholdObjective, pos_label: Label
) -> None:
    positive = objective.positive
    if objective.compute_violation(counts)[0]:
        bounds = objective.constraints.to_dict().items()
        constraints = " and ".join(f"{name}={bound}" for name, bound in bounds)
        warnings.warn(
            f"No threshold meets {constraints} out of fold. Using the nearest, with "
            f"precision {precision(counts, positive)[0]:.3f} and recall "
            f"{recall(counts, positive)[0]:.3f}. Relax a bound or improve the model.",
            stacklevel=5,
        )
    elif np.count_nonzero(counts.predicted) == 1:
        flags = "every" if alert_rate(counts, positive)[0] else "no"
        warnings.warn(
            f"The best threshold flags {flags} row as {pos_label!r}: on this objective "
            "the model does no better than a constant. Change the objective or its "
            "limits, or improve the model.",
            stacklevel=5,
        )
