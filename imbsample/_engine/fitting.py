"""Fit a two-stage classifier on a lazy table, of which only samples are collected."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from functools import partial
from numbers import Integral

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from sklearn.base import clone
from sklearn.preprocessing import TargetEncoder

from imbsample._classifiers import FoldSample, Sample, TwoStageClassifier, keep_all_rows
from imbsample._data import (
    ColumnTypes,
    StratumKey,
    as_table,
    cast_columns,
    encode_for_booster,
    get_feature_names,
    infer_booster_types,
    infer_column_types,
    read_explicit_strata,
    take_rows,
)
from imbsample._engine.collected import CollectedDesign, CollectedFold
from imbsample._engine.features import (
    FeatureTransform,
    FrameReader,
    TransformedPartitions,
    draw_bounded_sample,
)
from imbsample._engine.search import run_search
from imbsample._engine.source import LazySource, Request
from imbsample._fitting import FitInputs, Preprocessed, Preprocessor
from imbsample._model_selection import SampledSearchCV
from imbsample._offsets import CORRECTIONS, get_library_adapter
from imbsample._sampler import (
    DiversifiedUnderSampler,
    RowBatch,
    get_lazy_settings,
    resolve_columns,
)
from imbsample._utils import (
    Data,
    Estimator,
    check_param,
    draw_seed,
    iter_estimators,
)

type SourceFactory = Callable[[DiversifiedUnderSampler, Request], LazySource]


def fit_model[Model: Estimator](
    model: Model, open_source: SourceFactory, target: Hashable, sample_weight: Hashable
) -> Model:
    """Fit `model` in place on the source that `open_source` returns, and return it."""
    if not isinstance(model, TwoStageClassifier | SampledSearchCV):
        raise ValueError(
            "model must be a TwoStageClassifier or a SampledSearchCV; got "
            f"{type(model).__name__}. Pass TwoStageClassifier(model)."
        )
    if target is None:
        raise ValueError("target must be the name of the label column; got None.")
    request = Request(target, sample_weight=sample_weight)
    collect = partial(collect_training_set, open_source=open_source, request=request)
    if isinstance(model, SampledSearchCV):
        run_search(model, collect)
    else:
        model._fit_on_sample(*collect(model))
        model._has_offset = False
    return model


def collect_training_set(
    model: TwoStageClassifier, open_source: SourceFactory, request: Request
) -> tuple[Preprocessed, FoldSample]:
    """Fit the transformers and the sampler; return the input of `_fit_on_sample`."""
    _check_model(model)
    given, seed = model._get_consumers()["sampler"], draw_seed(model.random_state)
    get_lazy_settings(given)
    # The source reads every column; `features` applies after the conversion.
    with closing(
        open_source(clone(given).set_params(features=None), request)
    ) as source:
        source.count_rows()
        population = source.count_population()
        classes, counts = population.classes, population.counts
        totals = counts * 1.0 if request.sample_weight is None else source.sum_weights()
        names = [source.names[j] for j in source.features or []]
        reader = FrameReader(names, request.sample_weight)
        bounded, rows = draw_bounded_sample(
            source, reader, np.random.default_rng([seed, 2])
        )
        types = infer_column_types(bounded.table)
        bounded = bounded._replace(table=cast_columns(bounded.table, types))
        prepared = model._preprocess(
            _check_rows(model, bounded.take_rows(rows), classes)
        )
        sampler = prepared.adapt_sampler(model._resolve_sampler(prepared, seed))
        preprocessor = prepared.preprocessor._replace(input_types=types)
        table = as_table(prepared.data.get_sampler_input())
        columns = resolve_columns(get_lazy_settings(sampler), table, table.shape[1])
        transform = FeatureTransform(preprocessor, columns["features"])
        partitions = TransformedPartitions(source, reader, transform, bounded)
        inputs = table.shape[1], get_feature_names(table)
        selections = source.select_rows(sampler, partitions, columns, inputs)
        batch = reader.read_batch(source.collect_selection(selections))
    sample_size = len(batch.codes)
    is_reduced = np.bincount(batch.codes, minlength=len(counts)) < counts
    uniform = bounded.take_rows(np.flatnonzero(is_reduced[bounded.codes]))
    batch = _concat_batches(batch, uniform, types)
    original = _check_rows(model, batch, classes)
    if preprocessor.stratify is not None:
        keys = _read_stratum_keys(batch.table, batch, preprocessor.stratify)
        preprocessor = preprocessor._replace(stratum_keys=keys)
    preprocessor, data = _transform_rows(prepared, preprocessor, original, sample_size)
    if columns["stratify"] is not None:  # as in the frames that `offset` will get
        table = as_table(data.get_sampler_input())
        keys = _read_stratum_keys(table, batch, columns["stratify"])
        sampler._state["stratum_keys"] = keys
    model._preprocessor = preprocessor.to_state()
    prepared = Preprocessed(prepared.pipeline, preprocessor, data, original)
    if not is_reduced.any():
        return prepared, keep_all_rows(seed)
    design = CollectedDesign.from_sampler(sampler, data, totals)
    data = data._replace(design_weights=design.compute_stratum_weights(data))
    sample = Sample(np.arange(sample_size), sampler)
    fold = CollectedFold(sample, seed, None, {}, design=design)
    return prepared._replace(data=data), fold


def _check_model(model: TwoStageClassifier) -> None:
    check_param("correction", model.correction, ("auto", *CORRECTIONS))
    if not isinstance(model.cv, str | Integral):
        raise ValueError(
            'cv must be "auto" or a number of folds for a lazy table, whose rows have '
            f"no indices; got a {type(model.cv).__name__}."
        )
    if any(
        isinstance(part, TargetEncoder) for part in iter_estimators(model.estimator)
    ):
        raise ValueError(
            "estimator contains a TargetEncoder, which cannot be cross-fitted on a "
            "lazy table and would leak the label. Pass text to a booster as it "
            "is, use OneHotEncoder, or wrap an encoder that was fitted on other rows "
            "in FrozenEstimator."
        )


def _check_rows(
    model: TwoStageClassifier, batch: RowBatch, classes: np.ndarray
) -> FitInputs:
    return model._check_fit_input(batch.table, classes[batch.codes], batch.weights, {})


def _concat_batches(first: RowBatch, second: RowBatch, types: ColumnTypes) -> RowBatch:
    import pandas as pd

    tables = [cast_columns(first.table, types), second.table]
    table = cast_columns(pd.concat(tables, ignore_index=True), types)
    pairs: Iterable[Data] = zip(first[1:], second[1:], strict=True)
    columns: list[Data] = [a if a is None else np.r_[a, b] for a, b in pairs]
    return RowBatch(table, *columns)


def _transform_rows(
    prepared: Preprocessed, preprocessor: Preprocessor, data: FitInputs, size: int
) -> tuple[Preprocessor, FitInputs]:
    """Transform `data`. A booster's categories are those of the first `size` rows."""
    plain = preprocessor._replace(input_types=None)
    X, sampler_X, _ = plain.transform(data.X, for_sampler=True)
    adapter = get_library_adapter(prepared.pipeline.classifier)
    is_encoded = adapter.takes_categories and is_pandas_dataframe(X)
    if is_encoded and (types := infer_booster_types(X.iloc[:size])):
        preprocessor = preprocessor._replace(booster_types=types)
        X = encode_for_booster(X, types)
    data = data._replace(X=X, sampler_X=None if sampler_X is X else sampler_X)
    return preprocessor, data


def _read_stratum_keys(
    table: Data, batch: RowBatch, columns: list[int]
) -> list[StratumKey]:
    """Return the values that `table` has in each of the source's explicit strata."""
    examples = np.unique(batch.explicit_strata, return_index=True)[1]
    codes, keys = read_explicit_strata(take_rows(table, examples), columns)
    return [keys[code] for code in codes]
