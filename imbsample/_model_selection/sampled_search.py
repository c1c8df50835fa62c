"""Grid and randomised search on folds that are sampled once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from imbsample._classifiers import (
    ImportancesMixin,
    MetaClassifier,
    TwoStageClassifier,
    check_offset,
)
from imbsample._data import Labels, check_weights, count_rows, take_rows
from imbsample._fitting import (
    FitInputs,
    Params,
    get_group_consumer,
    get_label_indices,
    join_consumers,
)
from imbsample._model_selection.cross_validation import (
    FoldFactory,
    cross_validate_models,
    make_two_stage,
    make_validation_splits,
    read_search_metrics,
    split_unsampled_pipeline,
)
from imbsample._model_selection.cv_results import (
    check_refit,
    format_results,
    replace_errors,
    select_best_index,
)
from imbsample._model_selection.sampled_fold import (
    SampledFold,
    ValidationRows,
    is_estimable,
)
from imbsample._model_selection.scoring import read_metrics
from imbsample._offsets import CORRECTIONS
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    RandomState,
    Vector,
    check_param,
    draw_seed,
)

WRAPPER_PARAMETERS = ("sampler", "correction", "max_rows")  # that a grid may also name


def _has_refit(search: SampledSearchCV) -> bool:
    if not search.refit:
        raise AttributeError("refit=False fits no model. Use best_params_ to fit one.")
    return True


class SampledSearchCV(ImportancesMixin, MetaClassifier):
    """Search hyper-parameters on folds that are sampled once, and refit the best.

    Each candidate is fitted on a fold's training sample, and scored on a weighted
    sample of its validation rows. Candidates share those samples unless they differ in
    their transformers or their sampler.

    Parameters
    ----------
    estimator : classifier
        Or a pipeline that ends in one, with no sampler in it.
    param_grid : dict or list of dicts
        As for `GridSearchCV`: the estimator's own parameters. It may also name
        `correction`, `max_rows`, `sampler` and `sampler__*` of `TwoStageClassifier`.
    n_iter : int, default=None
        Draw this many candidates, as `RandomizedSearchCV` does; `param_grid` may then
        hold distributions. By default every combination is tried.
    sampler : DiversifiedUnderSampler, default=None
        As for `TwoStageClassifier`.
    correction : {"auto", "offset", "weights", "stacking"}, default="auto"
        As for `TwoStageClassifier`.
    scoring : str, scorer, list or dict, default="average_precision"
        Greater is better. The positive class of a named metric is the minority class.
        Every validation row is scored unless all metrics are known to accept a weighted
        sample, so a function of your own sees them all.
    cv : int, splitter or iterable of splits, default=5
        An integer gives shuffled, stratified folds that keep `groups` apart. A split
        is dropped unless both sides contain the minority class.
    refit : bool, str or callable, default=True
        As for `GridSearchCV`. With several metrics, name the one that decides.
    error_score : "raise" or float, default=nan
        The score of a candidate whose fit fails.
    n_jobs : int, default=None
        Number of fits to run in parallel.
    random_state : int or RandomState, default=None
        Seeds the candidates, the folds and the samples, but not your own estimator.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in `GridSearchCV`. The fit times exclude the shared sampling.
    best_estimator_ : TwoStageClassifier
        The best candidate, fitted on the whole data. Absent if `refit=False`.
    best_params_ : dict
    best_index_ : int
    best_score_ : float
        Absent if `refit` is callable.
    multimetric_ : bool
    n_splits_ : int
    refit_time_ : float
    coef_, intercept_, feature_importances_ : ndarray
        Those of `best_estimator_`, if it has them.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` has text column names.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import SampledSearchCV
    >>> X, y = make_classification(20_000, weights=[0.98], flip_y=0, random_state=0)
    >>> grid = {"C": [1e-6, 1.0]}
    >>> search = SampledSearchCV(LogisticRegression(), grid, cv=3, random_state=0)
    >>> search.set_params(scoring="neg_log_loss").fit(X, y).best_params_
    {'C': 1.0}
    """

    best_estimator_: TwoStageClassifier

    _is_prior_corrected = True

    __metadata_request__fit: ClassVar = {"sample_weight": True, "offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}

    def __init__(
        self,
        estimator: Estimator,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_iter: int | None = None,
        sampler: DiversifiedUnderSampler | None = None,
        correction: str = "auto",
        scoring: Any = "average_precision",
        cv: Any = 5,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        error_score: float | str = np.nan,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.n_iter = n_iter
        self.sampler = sampler
        self.correction = correction
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.error_score = error_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector = None,
        offset: Vector = None,
        **params: Any,
    ) -> Self:
        """Score every candidate on the sampled folds, and refit the best.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Anything that `estimator` takes.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the fits and the metrics.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            As for `TwoStageClassifier.fit`. The validation rows are scored with theirs.
        **params : dict
            `groups` keeps each group on one side of every split. The rest goes to
            `TwoStageClassifier.fit`, such as an `eval_set` for early stopping.

        Returns
        -------
        self
        """
        seed = draw_seed(self.random_state)
        candidates = self._make_candidates(seed)
        data = self._check_fit_input(X, y, sample_weight, params)
        data = data._replace(
            offset=check_offset(offset, data.n_rows, len(self.classes_))
        )
        scoring = read_search_metrics(self.scoring, data.labels)
        is_exact = not is_estimable(scoring)
        splits = make_validation_splits(self.cv, data, scoring, seed)

        def make_folds(model: TwoStageClassifier, keep: bool) -> Iterator[SampledFold]:
            for split in splits:
                fold = SampledFold.from_split(model, data, split, keep, is_exact)
                yield fold.replace_params(data)

        def refit(model: TwoStageClassifier) -> TwoStageClassifier:
            validate_data(model, data.X, skip_check_array=True)
            model.classes_, model._has_offset = self.classes_, offset is not None
            model._fit(data._replace(fit_params=dict(data.fit_params)))
            return model

        self._search(candidates, data.labels, make_folds, len(splits), refit, data)
        return self

    def _make_candidates(self, seed: int) -> list[tuple[Params, TwoStageClassifier]]:
        """Check the parameters; return each candidate's settings and unfitted model."""
        check_param("correction", self.correction, ("auto", *CORRECTIONS))
        if not isinstance(self.error_score, Real):
            check_param("error_score", self.error_score, ["raise"], number=(0, np.inf))
        if self.n_iter is None:
            settings = list(ParameterGrid(self.param_grid))
        else:
            check_param("n_iter", self.n_iter, integer=1)
            settings = list(
                ParameterSampler(self.param_grid, self.n_iter, random_state=seed)
            )
        if not settings:
            raise ValueError(f"param_grid has no candidate; got {self.param_grid!r}.")
        split_unsampled_pipeline(self.estimator)
        base = make_two_stage(
            self.estimator, self.sampler, self.correction, self.cv, seed
        )
        wrapper_names = set(WRAPPER_PARAMETERS) - set(self.estimator.get_params())
        candidates = []
        for params in settings:
            prefixed = {
                name
                if name.partition("__")[0] in wrapper_names
                else f"estimator__{name}": value
                for name, value in clone(params, safe=False).items()
            }
            model = clone(base).set_params(**prefixed)
            check_param("correction", model.correction, ("auto", *CORRECTIONS))
            split_unsampled_pipeline(model.estimator)
            candidates.append((params, model))
        return candidates

    def _search(
        self,
        candidates: list[tuple[Params, TwoStageClassifier]],
        labels: Labels,
        make_folds: FoldFactory,
        fold_count: int,
        refit: Callable[[TwoStageClassifier], TwoStageClassifier],
        data: FitInputs | None = None,
    ) -> None:
        """Score `candidates`, pass the best to `refit`, and set the results.

        For prebuilt folds, pass `lambda *_: folds` and no `data`. Of `labels`, only the
        classes and their counts are read.
        """
        for name in ("best_estimator_", "best_index_", "best_params_", "best_score_"):
            self.__dict__.pop(name, None)
        scoring = read_search_metrics(self.scoring, labels)
        is_multimetric = isinstance(self.scoring, list | tuple | set | Mapping)
        if is_multimetric:
            check_refit(self.refit, list(scoring.metrics))  # before the fits
        settings, models = zip(*candidates, strict=True)
        outcomes = cross_validate_models(
            models,
            scoring,
            make_folds,
            fold_count,
            data,
            raise_errors=self.error_score == "raise",
            n_jobs=self.n_jobs,
            verbose=self.verbose > 0,
        )
        results = replace_errors(outcomes, self.error_score)  # type: ignore[arg-type]
        names = list(results[0][0].scores)
        self.classes_, self._class_counts = labels.classes, labels.counts
        self.cv_results_, self.n_splits_ = format_results(settings, results), fold_count
        self.multimetric_ = is_multimetric or names != ["score"]
        if self.multimetric_:
            check_refit(self.refit, names)
        if self.refit or not self.multimetric_:
            metric = self._get_refit_metric()
            self.best_index_ = select_best_index(self.cv_results_, self.refit, metric)
            self.best_params_ = settings[self.best_index_]
            if not callable(self.refit):
                means = self.cv_results_[f"mean_test_{metric}"]
                self.best_score_ = float(means[self.best_index_])
        if self.refit:
            start = perf_counter()
            self.best_estimator_ = refit(models[self.best_index_])
            self.refit_time_ = perf_counter() - start

    def _get_refit_metric(self) -> str:
        return (
            self.refit if self.multimetric_ and isinstance(self.refit, str) else "score"
        )

    @available_if(_has_refit)
    def predict_proba(self, X: Data, offset: Vector = None) -> Floats:
        """Return the calibrated probabilities of `best_estimator_`."""
        self._check_predict_input(X, "best_estimator_")
        return self.best_estimator_.predict_proba(X, offset)

    @available_if(_has_refit)
    def predict(self, X: Data, offset: Vector = None) -> np.ndarray:
        """Return the most probable class of each row."""
        self._check_predict_input(X, "best_estimator_")
        return self.best_estimator_.predict(X, offset)

    @available_if(_has_refit)
    def score(self, X: Data, y: Vector, sample_weight: Vector = None) -> float:
        """Return the metric that selected `best_estimator_`, on all the given rows."""
        self._check_predict_input(X, "best_estimator_")
        codes = get_label_indices(np.asarray(y), self.classes_)
        weights = check_weights(sample_weight, count_rows(X))
        labels = Labels(self.classes_, codes, self._class_counts)
        scoring = read_search_metrics(self.scoring, labels)
        rows = np.flatnonzero(scoring.metric_classes.is_evaluated[codes])
        if len(rows) < len(codes):
            X, weights = take_rows(X, rows), None if weights is None else weights[rows]
        inputs = self.best_estimator_._make_model_inputs(X)
        test = ValidationRows(rows, inputs, X, codes[rows], weights, {})
        scores = test.compute_scores(self.best_estimator_, scoring)
        if (metric := self._get_refit_metric()) not in scores:
            raise ValueError(f"score requires refit to be one of {list(scores)}.")
        return scores[metric]

    def _make_default_estimators(self) -> dict[str, Estimator]:
        return TwoStageClassifier(self.estimator)._make_default_estimators()

    def _selects_columns(self) -> bool:
        return self.best_estimator_._selects_columns()

    def _get_splitter(self) -> Any:
        return get_group_consumer(self.cv)

    def _get_consumers(self) -> dict[str, Any]:
        functions = (metric.function for metric in read_metrics(self.scoring).values())
        return super()._get_consumers() | {"scorer": join_consumers(functions, "score")}

    def _get_predictor(self) -> Estimator:
        return self.best_estimator_
