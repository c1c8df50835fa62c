"""Run a `SampledSearchCV` on folds of the rows that an engine collects."""

from collections.abc import Callable, Iterator
from copy import copy
from numbers import Integral

import numpy as np
from sklearn.utils.validation import validate_data

from imbsample._classifiers import FoldSample, TwoStageClassifier
from imbsample._engine.collected import CollectedFold
from imbsample._fitting import ModelInputs, Preprocessed
from imbsample._model_selection import (
    SampledFold,
    SampledSearchCV,
    TrainingFold,
    ValidationRows,
    get_sample_key,
    is_estimable,
    make_validation_splits,
    read_search_metrics,
)
from imbsample._utils import Integers, draw_seed

type TrainingSet = tuple[Preprocessed, FoldSample]


def run_search(
    search: SampledSearchCV, collect: Callable[[TwoStageClassifier], TrainingSet]
) -> None:
    """Fit `search`. `collect` reads the table, once for each distinct sample."""
    if not isinstance(search.cv, Integral):
        raise ValueError(
            "cv must be a number of folds for a lazy table, whose rows have no "
            f"indices; got a {type(search.cv).__name__}."
        )
    seed = draw_seed(search.random_state)
    candidates = search._make_candidates(seed)
    current = collect(copy(candidates[0][1]))
    data = current[0].original
    scoring = read_search_metrics(search.scoring, data.labels)
    if not is_estimable(scoring):
        raise ValueError(
            "scoring must name metrics that a weighted sample can estimate, such as "
            f'"average_precision", for a lazy table; got {search.scoring!r}.'
        )
    current_key = get_sample_key(candidates[0][1], data)

    def get_training_set(model: TwoStageClassifier) -> TrainingSet:
        nonlocal current, current_key  # only the latest is kept, to bound the memory
        if (key := get_sample_key(model, data)) != current_key:
            current, current_key = collect(copy(model)), key
        return current

    def make_splits(prepared: Preprocessed) -> list[tuple[Integers, Integers]]:
        return make_validation_splits(search.cv, prepared.data, scoring, seed)

    def make_folds(model: TwoStageClassifier, _: bool) -> Iterator[SampledFold]:
        prepared, fold = get_training_set(model)
        scored = fold.prepare_validation(prepared)
        for train, test in make_splits(scored):
            training = _take_training_fold(prepared, fold, np.sort(train))
            part = scored.data.take_rows(test)
            inputs = ModelInputs(part.X, part.get_sampler_input())
            codes, weights = part.labels.codes, part.population_weights
            validation = ValidationRows(test, inputs, None, codes, weights, {})
            yield SampledFold(training, validation)

    def refit(model: TwoStageClassifier) -> TwoStageClassifier:
        prepared, fold = get_training_set(model)
        model = _make_training_fold(prepared, fold).fit(model)
        validate_data(model, prepared.original.X, skip_check_array=True)
        model._has_offset = False
        return model

    validate_data(search, data.X, skip_check_array=True)
    fold_count = len(make_splits(current[1].prepare_validation(current[0])))
    search._search(candidates, data.labels, make_folds, fold_count, refit, data)


def _make_training_fold(prepared: Preprocessed, fold: FoldSample) -> TrainingFold:
    pipeline = prepared.pipeline
    is_split, data = pipeline.classifier is not pipeline.estimator, prepared.data
    rows = np.arange(data.n_rows)
    return TrainingFold(prepared.preprocessor, is_split, data, None, rows, fold)


def _take_training_fold(
    prepared: Preprocessed, fold: FoldSample, train: Integers
) -> TrainingFold:
    part = prepared._replace(data=prepared.data.take_rows(train))
    if isinstance(fold, CollectedFold):
        fold = fold.take_rows(prepared.data, train)
    return _make_training_fold(part, fold)
