"""Folds that are sampled once, for any tuner."""

from collections.abc import Mapping
from functools import partial
from threading import Lock
from typing import Any, cast

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from imbsample._classifiers import TwoStageClassifier
from imbsample._fitting import (
    FitInputs,
    RoutedParams,
    Split,
    is_routing_enabled,
    join_consumers,
    make_router,
    read_target,
    route_params,
)
from imbsample._model_selection.cross_validation import (
    cross_validate_models,
    get_sample_key,
    make_two_stage,
    make_validation_splits,
    read_search_metrics,
    requires_all_rows,
    resolve_sampler,
    split_unsampled_pipeline,
)
from imbsample._model_selection.cv_results import FoldResult
from imbsample._model_selection.sampled_fold import SampledFold, is_estimable
from imbsample._model_selection.training_fold import load_inputs, store_inputs
from imbsample._offsets import CORRECTIONS
from imbsample._persistence import Versioned
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import (
    Data,
    Estimator,
    Floats,
    RandomState,
    Vector,
    check_param,
    count_threads,
    draw_seed,
    thread_map,
)

MAX_CACHED_SAMPLES = 8  # a tuner may try any number of settings of a transformer


class SampledFolds(Versioned):
    """The result of `sample_folds`: each fold's training and validation sample.

    It refers to `X`, which must not be modified while it is in use. A pickle holds only
    the samples, unless `sample_folds` was called with `pickle_data=True`.

    Attributes
    ----------
    n_splits : int
    train_sizes, validation_sizes : list of int
        The number of rows that each fold fits on, and scores on.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from imbsample import sample_folds
    >>> X, y = make_classification(600, weights=[0.9], random_state=0)
    >>> sample_folds(X, y, cv=3)
    SampledFolds(train_sizes=[400, 400, 400], validation_sizes=[200, 200, 200])
    """

    def __init__(
        self,
        model: TwoStageClassifier,
        data: FitInputs,
        splits: list[Split],
        n_jobs: int | None,
        pickle_data: bool,
    ) -> None:
        self._model, self._data, self._splits = model, data, splits
        self._n_jobs, self._lock = n_jobs, Lock()
        self._samples: dict[tuple[str, bool], list[SampledFold]] = {}
        keep_all_rows = requires_all_rows(model, data)
        self._pickle_data = pickle_data or keep_all_rows
        folds = self._get_samples(model, data, keep_all_rows)
        self.n_splits = len(splits)
        self.train_sizes = [fold.training.sample_size for fold in folds]
        self.validation_sizes = [len(fold.validation.rows) for fold in folds]

    def cross_val_score(
        self,
        estimator: Estimator,
        scoring: Any = "average_precision",
        params: Mapping[str, Any] | None = None,
    ) -> Floats:
        """Return the score of `TwoStageClassifier(estimator)` on each fold.

        Parameters
        ----------
        estimator : classifier
            The transformers of a pipeline get samples of their own, which are drawn
            from their output at the first call and then reused.
        scoring : str or scorer, default="average_precision"
            One metric, as for `SampledSearchCV`.
        params : dict, default=None
            Arguments of `fit`, as in `cross_val_score`; per-row values are given for
            all rows.

        Returns
        -------
        ndarray of shape (n_splits,)
        """
        split_unsampled_pipeline(estimator)
        metric_set = read_search_metrics(scoring, self._data.labels)
        functions = [metric.function for metric in metric_set.metrics.values()]
        consumers = {"scorer": join_consumers(functions, "score")}
        router = is_routing_enabled() and make_router("folds", estimator, consumers)
        routed = route_params(router, estimator, None, params or {}, consumers)
        if routed.sample_weight is not None:
            raise ValueError("Pass sample_weight to sample_folds, not in params.")
        data = self._data._replace(
            fit_params=routed.estimator, score_params=routed.scorer
        )
        is_exact = not is_estimable(metric_set)

        def make_folds(model: TwoStageClassifier, keep: bool) -> list[SampledFold]:
            folds = self._get_samples(model, data, keep)
            if is_exact and any(fold.validation.X_test is None for fold in folds):
                self._check_has_data(f"scoring={scoring!r} reads every validation row")
                pairs = zip(folds, self._splits, strict=True)
                folds = [
                    f.use_all_validation_rows(data, test) for f, (_, test) in pairs
                ]
            return [fold.replace_params(data) for fold in folds]

        model = TwoStageClassifier(**self._model.get_params(deep=False))
        [results] = cross_validate_models(
            [model.set_params(estimator=estimator)],
            metric_set,
            make_folds,
            self.n_splits,
            data,
            n_jobs=self._n_jobs,
        )
        scores = [list(cast(FoldResult, r).scores.values()) for r in results]
        if len(scores[0]) != 1:
            raise ValueError(f"scoring must be a single metric; got {scoring!r}.")
        return np.ravel(scores)

    def _get_samples(
        self, model: TwoStageClassifier, data: FitInputs, keep_all_rows: bool
    ) -> list[SampledFold]:
        digest = get_sample_key(model, data)
        with self._lock:  # a tuner may call from several threads
            for key in ((digest, keep_all_rows), (digest, not keep_all_rows)):
                folds = self._samples.get(key, [])
                is_compact = any(fold.training.sample.is_compact for fold in folds)
                if folds and not (keep_all_rows and is_compact):
                    return folds
            self._check_has_data(
                "estimator is calibrated on held-out rows"
                if keep_all_rows
                else "estimator has other transformers than the samples were drawn with"
            )
            # The first entry is the one that `sample_folds` drew, and always stays.
            for index, key in enumerate(list(self._samples)[:0:-1], 2):
                if index >= MAX_CACHED_SAMPLES or (keep_all_rows and key[1]):
                    del self._samples[key]
            build = partial(
                SampledFold.from_split, model, data, keep_all_rows=keep_all_rows
            )
            threads = 1 if self._n_jobs is None else count_threads(self._n_jobs)
            folds = thread_map(build, self._splits, threads)
            self._samples[digest, keep_all_rows] = folds
            return folds

    def _check_has_data(self, reason: str) -> None:
        if self._data.X is None:
            raise ValueError(
                f"{reason}, and these unpickled folds hold only the samples. Call "
                "sample_folds with pickle_data=True, or pass it your estimator."
            )

    def __repr__(self) -> str:
        return (
            f"SampledFolds(train_sizes={self.train_sizes}, "
            f"validation_sizes={self.validation_sizes})"
        )

    def __getstate__(self) -> dict[str, Any]:
        state, data = super().__getstate__(), self._data
        del state["_lock"]
        if not self._pickle_data:
            labels = data.labels._replace(codes=data.labels.codes[:0])
            data, state["_splits"] = FitInputs(None, labels, None, {}, {}, {}, {}), []
        state["_data"] = store_inputs(data)
        with self._lock:  # folds that hold all rows are rebuilt from the data
            state["_samples"] = {
                key: [fold.to_state() for fold in folds]
                for key, folds in self._samples.items()
                if not key[1]
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._data, self._lock = load_inputs(state["_data"]), Lock()
        self._samples = {
            key: [SampledFold.from_state(fold) for fold in folds]
            for key, folds in state["_samples"].items()
        }


def sample_folds(
    X: Data,
    y: Vector,
    *,
    estimator: Estimator = None,
    sampler: DiversifiedUnderSampler | None = None,
    correction: str = "auto",
    cv: Any = 5,
    groups: Vector = None,
    sample_weight: Vector = None,
    pickle_data: bool = False,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> SampledFolds:
    """Sample each fold once, so that a cross-validation costs only small fits.

    Each fold's sampler is fitted on that fold's training rows alone. Its pilot also
    draws a weighted sample of the validation rows, which keeps every minority row.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        Any input that the models accept.
    y : array-like of shape (n_samples,)
        Class labels.
    estimator : classifier, default=None
        A model or pipeline like those that you will score. The samples are drawn from
        the output of its transformers, and with the sampler settings that suit it. By
        default they are drawn from `X`, for a booster.
    sampler : DiversifiedUnderSampler, default=None
        As for `TwoStageClassifier`.
    correction : {"auto", "offset", "weights", "stacking"}, default="auto"
        As for `TwoStageClassifier`.
    cv : int, splitter or iterable of splits, default=5
        An integer gives shuffled, stratified folds that keep `groups` apart. A split
        is dropped unless both sides contain the minority class.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay on one side of every split.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights for the fits and the metric.
    pickle_data : bool, default=False
        Include `X` in a pickle. An unpickled copy needs it for new transformers, for a
        stacked model and for a metric that reads every row. It is always included if
        `estimator` is stacked.
    n_jobs : int, default=None
        Number of folds to sample, and later to fit, in parallel.
    random_state : int or RandomState, default=None
        Seeds the folds and the samples, but not your own estimator.

    Returns
    -------
    SampledFolds
        With the method `cross_val_score`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from imbsample import sample_folds
    >>> X, y = make_classification(20_000, weights=[0.98], flip_y=0, random_state=0)
    >>> folds = sample_folds(X, y, cv=3, random_state=0)
    >>> folds.cross_val_score(LogisticRegression(C=0.1), "roc_auc").shape
    (3,)
    """
    check_param("correction", correction, ("auto", *CORRECTIONS))
    (X, labels), seed = read_target(X, y), draw_seed(random_state)
    split_params = {} if groups is None else {"groups": groups}
    routed = RoutedParams(sample_weight, {}, split_params, {}, {})
    data = FitInputs.from_routed(X, labels, routed).drop_zero_weight_classes()
    example = HistGradientBoostingClassifier() if estimator is None else estimator
    split_unsampled_pipeline(example)
    model = make_two_stage(example, sampler, correction, cv, seed)
    if estimator is None and correction == "offset":  # this booster takes none
        model.set_params(correction="weights")
    model.set_params(sampler=resolve_sampler(model, data))
    scoring = read_search_metrics("average_precision", data.labels)
    splits = make_validation_splits(cv, data, scoring, seed)
    folds = SampledFolds(model, data, splits, n_jobs, pickle_data)
    model.set_params(correction=correction)
    return folds
