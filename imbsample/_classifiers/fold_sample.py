"""Sample one training set, so that any number of models can be fitted on the result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from imbsample._fitting import (
    FitInputs,
    Preprocessed,
    check_classes_retained,
    get_sampler_params,
    resample,
    scale_sample_sizes,
)
from imbsample._offsets import PopulationSample, sample_population
from imbsample._sampler import (
    DiversifiedUnderSampler,
    StageCache,
    fit_in_memory,
    get_selection_rule,
)
from imbsample._utils import Integers, NotApplicableError, Sampler
from imbsample.stages.sample_sizes import compute_sample_sizes, resolve_callable

# A defaultdict, by the bytes of a calibration fold's indices; b"" is for all rows.
type StageCaches = dict[bytes, StageCache]


class AllRowsRequiredError(NotApplicableError):
    """A model is calibrated on held-out rows, and a compact sample has none."""

    def __str__(self) -> str:
        return "The model must be stacked, and only its sample is available."


class Sample(NamedTuple):
    """Sampled rows. The fitted sampler has their offsets; it is None for all rows."""

    rows: Integers | None
    sampler: Sampler | None

    def take_from(self, data: FitInputs) -> FitInputs:
        """Return the sampled rows of `data`, which never have zero weight."""
        if self.rows is None:
            return data.drop_zero_weights()
        return data._replace(sampler_X=None, design_weights=None).take_rows(self.rows)


@dataclass
class FoldSample:
    """The sample of a training set and, on demand, those of its calibration folds.

    It holds indices and no data, so each model can bring its own fit parameters.
    """

    sample: Sample
    seed: int
    fold_sampler: Sampler | None  # unfitted, from `resolve_sample_sizes`
    caches: StageCaches
    _fold_samples: dict[bytes, Sample] = field(default_factory=dict)
    population: PopulationSample | None = None  # set by `compact`
    validation_draws: list = field(default_factory=list)  # of the current `eval_set`

    @property
    def is_compact(self) -> bool:
        """Whether the indices refer to the few rows that `compact` selected."""
        return self.population is not None

    def get_population(self, data: FitInputs) -> PopulationSample:
        """Return the rows on which a model's mean probability is estimated."""
        assert self.sample.rows is not None
        return self.population or sample_population(data, self.sample.rows, self.seed)

    def compact(self, data: FitInputs) -> tuple[Integers, FoldSample]:
        """Return the rows that a fit with no calibration reads, and a copy for them."""
        population, (rows, sampler) = self.get_population(data), self.sample
        assert rows is not None
        kept = np.union1d(rows, population.rows)
        population = population._replace(rows=kept.searchsorted(population.rows))
        sample = Sample(kept.searchsorted(rows), sampler)
        return kept, FoldSample(sample, self.seed, None, {}, population=population)

    def to_state(self) -> tuple:
        """Return a compact or unsampled fold as plain values, for a pickle."""
        return *self.sample, self.seed, self.population and tuple(self.population)

    @classmethod
    def from_state(cls, state: tuple) -> FoldSample:
        """Invert `to_state`."""
        rows, sampler, seed, fields = state
        population = fields and PopulationSample(*fields)
        return cls(Sample(rows, sampler), seed, None, {}, population=population)

    def prepare_validation(self, prepared: Preprocessed) -> Preprocessed:
        """Return the training set with the weights and groups of held-out scoring."""
        return prepared

    def sample_calibration_fold(self, data: FitInputs, train: Integers) -> Sample:
        """Return a sample of the rows `train`, as indices into `data`."""
        if self.fold_sampler is None:
            weights = data.sample_weight
            return Sample(train if weights is None else train[weights[train] > 0], None)
        if (key := train.tobytes()) not in self._fold_samples:
            part = data.take_rows(train)
            sampler = make_fold_sampler(self.fold_sampler, part, data)
            rows = next(iter_samples(sampler, part, self.caches[key]))
            self._fold_samples[key] = Sample(train[rows], sampler)
        return self._fold_samples[key]


def keep_all_rows(seed: int) -> FoldSample:
    """Return the sample of a training set that is fitted whole."""
    return FoldSample(Sample(None, None), seed, None, {})


def sample_fold(
    sampler: Sampler, data: FitInputs, seed: int, caches: StageCaches | None = None
) -> FoldSample:
    """Fit a clone of `sampler`. Calls that differ only in size can share `caches`."""
    caches = defaultdict(StageCache) if caches is None else caches
    fold_sampler = resolve_sample_sizes(sampler, data)
    if fold_sampler.sampling_strategy == {}:  # no class is under-sampled
        return keep_all_rows(seed)
    sampler = clone(sampler)
    rows = next(iter_samples(sampler, data, caches[b""]))
    return FoldSample(Sample(rows, sampler), seed, fold_sampler, caches)


def iter_samples(
    sampler: Sampler,
    data: FitInputs,
    cache: StageCache | None = None,
    n_samples: int = 1,
    is_training: Integers | None = None,
) -> Iterator[Integers]:
    """Fit `sampler`, and return its samples: only one, unless `supports_draws`.

    `is_training` is 0 for rows to exclude. It requires draws, and no `sample_weight`.
    """
    if not supports_draws(sampler, data):
        view = data._replace(X=data.get_sampler_input(), sampler_X=None)
        rows = resample(sampler, view).rows
        assert rows is not None  # this sampler makes no new rows
        del sampler.labels_  # a pickle should not grow with the dropped rows
        return iter([rows])
    used = data.drop_zero_weights()
    X = used.get_sampler_input()
    samples = fit_in_memory(sampler, X, used.y, is_training, cache, n_samples=n_samples)
    check_classes_retained(data, used.take_rows(sampler.sample_indices_))
    if data.sample_weight is None or used is data:
        return samples
    return map(np.flatnonzero(data.sample_weight).take, samples)


def supports_draws(sampler: Sampler, data: FitInputs) -> bool:
    """Return whether `draws` gives the rows that the sampler's `fit_resample` would."""
    return (
        isinstance(sampler, DiversifiedUnderSampler)
        and get_selection_rule(sampler).has_sample_sizes
        and not get_sampler_params(sampler, "", data)
        and all(
            getattr(type(sampler), name) is getattr(DiversifiedUnderSampler, name)
            for name in ("fit", "fit_resample", "_fit_resample")
        )
    )


def resolve_sample_sizes(sampler: Sampler, data: FitInputs) -> Sampler:
    """Return a clone with a dict of counts in place of its strategy and `max_rows`.

    `make_fold_sampler` can then give a fold the same class priors and inclusion
    probabilities as all rows, so that its calibration holds for the final model.
    """
    is_diversified = isinstance(sampler, DiversifiedUnderSampler)
    if not (is_diversified and get_selection_rule(sampler).has_sample_sizes):
        return sampler
    classes, _, counts = labels = data.drop_zero_weights().labels
    strategy = resolve_callable(sampler.sampling_strategy, labels)
    sizes = compute_sample_sizes(strategy, classes, counts, sampler.max_rows)
    reduced = {classes.tolist()[k]: n for k, n in sizes.items() if n < counts[k]}
    return clone(sampler).set_params(sampling_strategy=reduced, max_rows=None)


def make_fold_sampler(sampler: Sampler, part: FitInputs, whole: FitInputs) -> Sampler:
    """Return a clone of a result of `resolve_sample_sizes`, for a part of the rows."""
    part, whole = part.drop_zero_weights(), whole.drop_zero_weights()
    sampler = scale_sample_sizes(sampler, part, whole)
    if isinstance(sampler, DiversifiedUnderSampler):
        sampler.set_params(stratify=None)  # its sample size may be below their number
    return sampler
