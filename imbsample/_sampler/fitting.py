"""Run the driver for a sampler, and set its fitted attributes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from imbsample._data import get_feature_names
from imbsample._sampler.driver import SamplingResult, draw_sample
from imbsample._sampler.memory import InMemorySource
from imbsample._sampler.report import make_report
from imbsample._sampler.settings import Settings
from imbsample._sampler.stage_fitting import StageCache
from imbsample._sampler.state import SamplerState
from imbsample._utils import Data, Floats, Integers, Sampler, Vector
from imbsample.stages.sample_sizes import resolve_callable


def fit_in_memory(
    sampler: Sampler,
    X: Data,
    y: Vector,
    sample_weight: Vector = None,
    cache: StageCache | None = None,
    *,
    n_samples: float = 1,
    set_labels: bool = False,
) -> Iterator[Integers]:
    """Fit `sampler`, and return its samples, the first of which is `sample_indices_`.

    `cache` may hold stages fitted to these rows. The first phase keeps enough rows for
    `n_samples` different samples. `labels_` costs a projection of every row.
    """
    settings = Settings.from_sampler(sampler)
    source = InMemorySource(settings, X, y, sample_weight)
    strategy = resolve_callable(settings.sampling_strategy, source.labels)
    settings = replace(settings, sampling_strategy=strategy)
    result = draw_sample(
        settings, source, cache, n_samples=n_samples, assign_all_rows=set_labels
    )
    columns, names = (source.columns, source.n_columns), get_feature_names(X)
    store_result(sampler, settings, result, *columns, names, source.weights)
    samples = source.locate_rows(result.selection.iter_samples())
    sampler.sample_indices_ = next(samples)
    sampler.sample_weight_ = result.selection.weights
    if set_labels:
        labels = result.stages.clustering.names
        label_type = np.min_scalar_type(-1 - np.abs(labels).max())  # signed, for noise
        sampler.labels_ = labels.astype(label_type)[result.annotated.all_clusters]
    return chain([sampler.sample_indices_], samples)


def store_result(
    sampler: Sampler,
    settings: Settings,
    result: SamplingResult,
    columns: dict[str, list[int] | None],
    n_columns: int,
    names: list[str],
    weights: Floats | None = None,
) -> None:
    """Set the fitted attributes that every source has, and delete the others."""
    for name in ("labels_", "sample_indices_", "sample_weight_", "feature_names_in_"):
        sampler.__dict__.pop(name, None)
    sampler.n_features_in_ = n_columns
    if names:
        sampler.feature_names_in_ = np.array(names, dtype=object)
    sampler.report_ = report = make_report(settings, result)
    sampler.n_components_, sampler.n_clusters_ = report.n_components, report.n_clusters
    sampler.sampling_strategy_ = {
        label: count
        for code, (label, count) in enumerate(report.after.items())
        if code in result.targeted_classes
    }
    sampler._state = SamplerState.from_result(
        settings.rule, result, columns, weights
    ).to_state()
