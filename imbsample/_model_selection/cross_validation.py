"""Cross-validate two-stage models, sharing each fold's sample wherever it is equal."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import batched
from math import ceil
from pickle import PicklingError
from typing import Any, Protocol

import joblib
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from imbsample._classifiers import (
    AllRowsRequiredError,
    SamplingClassifier,
    TwoStageClassifier,
)
from imbsample._data import Labels
from imbsample._fitting import (
    FitInputs,
    Preprocessed,
    Preprocessor,
    Split,
    SplitPipeline,
    contains_sampler,
    find_transformers,
)
from imbsample._model_selection.cv_results import FoldResult, Outcome
from imbsample._model_selection.evaluation import check_has_splits, make_scorable_splits
from imbsample._model_selection.scoring import MetricSet, read_metrics
from imbsample._offsets import list_corrections, remove_class_weights
from imbsample._utils import Estimator, Mask, Sampler, check_cloneable, draw_seed

CALIBRATION_SPLITS = 3  # for stacking on rows in time order


class Fold(Protocol):
    """A split that is already sampled."""

    def evaluate(self, model: TwoStageClassifier, scoring: MetricSet) -> FoldResult:
        """Fit and score a copy of `model`."""


# Returns the folds for a model. If the flag is set, they must keep all training rows.
type FoldFactory = Callable[[TwoStageClassifier, bool], Iterable[Fold]]


def split_unsampled_pipeline(estimator: Estimator) -> SplitPipeline:
    """Check that `estimator` is a classifier that does not resample, and split it."""
    pipeline = SplitPipeline.from_estimator(estimator)
    is_sampling = isinstance(pipeline.classifier, SamplingClassifier)
    if is_sampling or contains_sampler(estimator):
        raise ValueError(
            "estimator must not contain a sampler, which would reduce each sample "
            f"again; got {estimator!r}. Pass the model alone."
        )
    check_cloneable(estimator)
    return pipeline


def make_two_stage(
    estimator: Estimator, sampler: Sampler, correction: str, cv: Any, seed: int
) -> TwoStageClassifier:
    """Wrap a clone of `estimator`; any calibration keeps the time order of `cv`."""
    model = TwoStageClassifier(estimator, sampler, correction=correction)
    if isinstance(cv, TimeSeriesSplit):
        model.set_params(cv=TimeSeriesSplit(CALIBRATION_SPLITS, gap=cv.gap))
    return clone(model).set_params(random_state=seed)


def read_search_metrics(scoring: Any, labels: Labels) -> MetricSet:
    """Parse `scoring`, in which greater is better. A single metric is named "score"."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        scoring = {"score": "accuracy" if scoring is None else scoring}
    metric_set = MetricSet.from_labels(read_metrics(scoring), labels, None)
    if metric_set.get_loss_names():
        raise ValueError('scoring must be "neg_brier_score", not the loss "brier".')
    return metric_set


def make_validation_splits(
    cv: Any, data: FitInputs, scoring: MetricSet, seed: int
) -> list[Split]:
    """Return the scorable splits, without the test rows of negligible classes."""
    splits = make_scorable_splits(cv, data, scoring, seed)
    check_has_splits(splits, data)
    is_evaluated, codes = scoring.metric_classes.is_evaluated, data.labels.codes
    if is_evaluated.all():
        return splits
    is_kept: Mask = is_evaluated[codes]
    return [(train, test.compress(is_kept[test])) for train, test in splits]


def resolve_sampler(model: TwoStageClassifier, data: FitInputs) -> Sampler:
    """Return the sampler that `model` would fit, with its "auto" settings resolved."""
    model = clone(model)
    model.classes_ = data.labels.classes
    pipeline = SplitPipeline.split(model.estimator)
    prepared = Preprocessed(pipeline, Preprocessor(), data, data)
    return model._resolve_sampler(prepared, draw_seed(model.random_state))


def requires_all_rows(model: TwoStageClassifier, data: FitInputs) -> bool:
    """Return whether `model` is calibrated on held-out rows of its training set."""
    classifier = SplitPipeline.split(model.estimator).classifier
    classifier, data = remove_class_weights(classifier, data._replace(fit_params={}))
    is_stacked = list_corrections(model.correction, classifier, data)[0] == "stacking"
    return is_stacked or not hasattr(classifier, "predict_proba")


def get_sample_key(model: TwoStageClassifier, data: FitInputs) -> str:
    """Return a digest of all that the samples of `model` depend on, except the rows."""
    pipeline = SplitPipeline.split(model.estimator)
    sampler = resolve_sampler(model, data).set_params(n_jobs=None)
    steps = [step for _, step in pipeline.steps], find_transformers(pipeline.classifier)
    parts = (
        clone((sampler, steps), safe=False),
        pipeline.classifier is pipeline.estimator,
        pipeline.get_preprocessor_params(data.fit_params),
    )
    try:
        return joblib.hash(parts)
    except PicklingError:  # a lambda or a local function is hashed by its code
        return joblib.hash(joblib.wrap_non_picklable_objects(parts))


def cross_validate_models(
    models: Sequence[TwoStageClassifier],
    scoring: MetricSet,
    make_folds: FoldFactory,
    fold_count: int,
    data: FitInputs | None,
    *,
    raise_errors: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[list[Outcome]]:
    """Return each model's outcome on each fold.

    `make_folds` is called once for each distinct sample that the models would draw from
    `data`. If `data` is None, the folds are prebuilt and all models share them.
    """
    outcomes: list[list[Outcome]] = [[] for _ in models]
    groups: dict[tuple[Hashable, bool], list[int]] = defaultdict(list)

    def record_error(indices: list[int], error: Exception) -> None:
        if raise_errors:
            raise error
        for index in indices:
            outcomes[index] = [error] * fold_count

    def run_group(indices: list[int], keep_all_rows: bool) -> None:
        # Only as many folds are in memory as it takes to occupy the workers.
        worker_count = joblib.effective_n_jobs(n_jobs)
        size = 1 if worker_count == 1 else ceil(2 * worker_count / len(indices))
        folds = make_folds(models[indices[0]], keep_all_rows)
        for batch in batched(folds, size, strict=False):
            pairs = [(fold, index) for fold in batch for index in indices]
            results = parallel(
                delayed(_evaluate)(fold, models[index], scoring, raise_errors)
                for fold, index in pairs
            )
            for result, (_, index) in zip(results, pairs, strict=True):
                outcomes[index].append(result)
                bar.update()

    for index, model in enumerate(models):
        try:
            key = "", False
            if data is not None:
                key = get_sample_key(model, data), requires_all_rows(model, data)
            groups[key].append(index)
        except Exception as error:
            record_error([index], error)
    pending = [(indices, keep_all) for (_, keep_all), indices in groups.items()]
    total, streams = len(models) * fold_count, _supports_generator()
    with (
        Parallel(n_jobs, return_as="generator" if streams else "list") as parallel,
        tqdm(total=total, disable=not verbose, unit="fit") as bar,
    ):
        for indices, keep_all_rows in pending:
            try:
                run_group(indices, keep_all_rows)
            except Exception as error:
                record_error(indices, error)
            # "auto" fell back on stacking, which the samples alone cannot calibrate.
            retried = [
                index
                for index in indices
                if any(isinstance(o, AllRowsRequiredError) for o in outcomes[index])
            ]
            if retried and keep_all_rows:
                record_error(retried, AllRowsRequiredError())
            elif retried:
                pending.append((retried, True))
                bar.total += len(retried) * fold_count
                for index in retried:
                    outcomes[index] = []
    return outcomes


def _supports_generator() -> bool:
    """Return whether the active backend yields each result as it is ready."""
    return joblib.parallel.get_active_backend()[0].supports_return_generator


def _evaluate(
    fold: Fold, model: TwoStageClassifier, scoring: MetricSet, raise_errors: bool
) -> Outcome:
    try:
        return fold.evaluate(model, scoring)
    except Exception as error:
        if raise_errors and not isinstance(error, AllRowsRequiredError):
            raise
        return error.with_traceback(None)  # which would keep the fold in memory
