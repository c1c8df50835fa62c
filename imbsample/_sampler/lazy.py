"""Check and resolve a sampler's settings for a lazy source."""

from dataclasses import replace

import numpy as np

from imbsample._data import Labels
from imbsample._sampler.estimator import DiversifiedUnderSampler
from imbsample._sampler.partitions import PopulationCounts
from imbsample._sampler.settings import Settings
from imbsample.stages.sample_sizes import resolve_callable

MAX_LABELS = 2**27  # rebuilt for a callable strategy: 1 GB as 64-bit values


def get_lazy_settings(sampler: DiversifiedUnderSampler) -> Settings:
    """Return the settings of a sampler that can run in bounded memory."""
    if not isinstance(sampler, DiversifiedUnderSampler):
        raise ValueError(
            f"sampler must be a DiversifiedUnderSampler; got {type(sampler).__name__}."
        )
    settings = Settings.from_sampler(sampler)
    if not settings.rule.supports_lazy:
        raise ValueError(
            f"{settings.rule.setting} condenses all rows of a cluster together, so "
            "they must be in memory. For a lazy table, pass a float or a dict."
        )
    return settings


def resolve_lazy_strategy(settings: Settings, population: PopulationCounts) -> Settings:
    """Return `settings` with a callable strategy replaced by its dict."""
    strategy, counts = settings.sampling_strategy, population.counts
    if not callable(strategy):
        return settings
    if counts.sum() > MAX_LABELS:
        raise ValueError(
            f"A callable sampling_strategy needs all {counts.sum():,} labels in "
            f"memory, and the limit is {MAX_LABELS:,}. Pass a float or a dict."
        )
    codes = np.arange(len(counts), dtype=np.uint16).repeat(counts)
    labels = Labels(population.classes, codes, counts)
    return replace(settings, sampling_strategy=resolve_callable(strategy, labels))
