"""The passes over a lazy table. Each engine implements only the reads."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from numbers import Number
from typing import NamedTuple

import numpy as np

from imbsample._data import check_classes, get_feature_names, read_labels, take_rows
from imbsample._engine.batches import MAX_CELLS, BatchReader, Counts
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    DiversifiedUnderSampler,
    Partitions,
    PopulationCounts,
    RowBatch,
    draw_sample,
    get_covering_rates,
    get_lazy_settings,
    get_sample_sizes,
    make_source_changed_error,
    resolve_columns,
    resolve_lazy_strategy,
    store_result,
)
from imbsample._utils import Data, Floats, Integers, Label
from imbsample.stages import sample_by_class

MIN_SAMPLED_PARTS = 16  # enough to cover the drift along a sorted table
COUNT_TOLERANCE = 0.25  # relative, between a class's count in them and its expectation
MAX_SHOWN_NAMES = 8


class Request(NamedTuple):
    """The label column, and the columns to add. (X, y) calls have no `target`."""

    target: Hashable = None
    weight_column: str | None = None
    offset_column: str | None = None
    sample_weight: Hashable = None  # an existing column; rows where it is 0 are skipped


class BatchSelection(NamedTuple):
    """The sampled rows of one first-phase batch, and their values in added columns."""

    rows: Integers
    columns: dict[str, Floats]


class Header(NamedTuple):
    """A substitute for `X` where only its column names are read."""

    columns: list[Hashable]


class LazySource(ABC):
    """The `Partitions` of a lazy table. An engine supplies the reads.

    `names` are those of all columns, the label's included; an array has none.
    """

    is_lazy = True
    batch_size: int  # rows in one annotator call, where the engine chooses it

    def __init__(
        self,
        sampler: DiversifiedUnderSampler,
        request: Request,
        names: Sequence[Hashable],
        n_columns: int,
    ) -> None:
        self.sampler, self.request, self.names = sampler, request, list(names)
        self.settings = get_lazy_settings(sampler)
        self._check_request()
        # The sampler's X is the table without its label.
        inputs, weight = list(range(n_columns)), request.sample_weight
        weights = [] if weight is None else [self.names.index(weight)]
        if request.target is not None:
            inputs.remove(self.names.index(request.target))
            inputs = [j for j in inputs if j not in weights]
            # This is an unnamed pandas index, which often correlates with the label.
            inputs = [j for j in inputs if "__index_level_" not in str(self.names[j])]
        if not inputs:
            raise ValueError(f"table has no feature columns; got {self.names}.")
        header = Header([self.names[j] for j in inputs] if self.names else [])
        self._inputs = len(inputs), get_feature_names(header)
        self._columns = resolve_columns(self.settings, header, len(inputs))
        features, self.stratify = (
            None if indices is None else [inputs[j] for j in indices]
            for indices in (self._columns["features"], self._columns["stratify"])
        )
        self.features = features or (
            None if request.target is None else inputs + weights
        )
        self.width = len(features or inputs)

    @abstractmethod
    def iter_counts(self) -> Iterable[tuple[int, Counts]]:
        """Yield (partition index, row counts) pairs."""

    @abstractmethod
    def collect_sample(
        self, parts: Integers | None, rates: Floats, seed: int
    ) -> RowBatch | None:
        """Return a Bernoulli sample, at `rates[code]`, of `parts` (None: all)."""

    @abstractmethod
    def draw_first_phase(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch | None]:
        """Draw, annotate and persist the first-phase sample; None: an empty batch."""

    @abstractmethod
    def collect_selection(self, selections: list[BatchSelection]) -> RowBatch:
        """Return the selected first-phase rows, in their order."""

    @abstractmethod
    def sum_weights(self) -> Floats:
        """Check the `sample_weight` column, and return its sum in each class."""

    def close(self) -> None:  # noqa: B027
        """Release the first-phase sample, if it would outlive this object."""

    def fit_sampler(self) -> list[BatchSelection]:
        """Fit the sampler, and return the selection from each first-phase batch."""
        self.count_rows()
        return self.select_rows(self.sampler, self, self._columns, self._inputs)

    def select_rows(
        self,
        sampler: DiversifiedUnderSampler,
        partitions: Partitions,
        columns: dict[str, list[int] | None],
        inputs: tuple[int, list[str]],
    ) -> list[BatchSelection]:
        """Fit `sampler` on a view of this source, with the column count and names."""
        settings = resolve_lazy_strategy(get_lazy_settings(sampler), self._population)
        self.sample_size = int(get_sample_sizes(settings, self._population)[0].sum())
        weight, offsets = self.request.weight_column, self._get_offset_names()
        self._check_new_columns([weight, *offsets])
        result = draw_sample(settings, partitions)
        store_result(sampler, settings, result, columns, *inputs)
        rows, added = result.selection.rows, {}
        if weight is not None:
            added[weight] = result.selection.weights
        if offsets:
            values = sampler.sample_offset_.reshape(len(rows), len(offsets))
            added |= dict(zip(offsets, values.T, strict=True))
        starts = np.cumsum([0, *self._batch_lengths])
        spans = (slice(*ends) for ends in pairwise(np.searchsorted(rows, starts)))
        return [
            BatchSelection(rows[span] - start, {k: v[span] for k, v in added.items()})
            for span, start in zip(spans, starts, strict=False)
        ]

    def count_population(self) -> PopulationCounts:
        """Return the row counts by class and explicit stratum."""
        return self._population

    def sample_rows(self, sizes: Integers, rng: np.random.Generator) -> RowBatch:
        """Sample a representative subset of the partitions, or else all of them."""
        subset = _select_partitions(sizes, self._part_counts, rng)
        for parts in [None] if subset is None else [subset, None]:
            counts = self._part_counts[slice(None) if parts is None else parts].sum(0)
            rates = get_covering_rates(sizes, counts)
            batch = self.collect_sample(parts, rates, int(rng.integers(2**62)))
            # A shuffled table's partitions may hold other rows than in the first pass.
            if batch and all(np.bincount(batch.codes, None, len(sizes)) >= sizes / 2):
                rows = sample_by_class(batch.codes, sizes, rng)
                table = take_rows(batch.table, rows)
                return RowBatch(table, batch.codes[rows], batch.explicit_strata[rows])
        raise make_source_changed_error("rows")

    def iter_tables(self) -> Iterable[Data]:
        """Yield nothing: column extremes do not justify another pass."""
        return ()

    def annotate_rows(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch]:
        """Annotate a Bernoulli sample of the rows, at `rates[code]`."""
        # A derived seed keeps the annotator's draws independent of that sample.
        bernoulli_seed = int(np.random.default_rng([seed, 0, 0, 1]).integers(2**62))
        parts = self.draw_first_phase(annotator, rates, bernoulli_seed)
        self._batch_lengths = [len(p.annotations.codes) if p else 0 for p in parts]
        return [part for part in parts if part]

    def count_rows(self) -> None:
        """Run the counting pass."""
        total: Counts = Counter()
        by_part: Counter[tuple[int, Label]] = Counter()
        labels: set[Label] = set()
        for part, counts in self.iter_counts():
            total.update(counts)
            for (label, _), count in counts.items():
                by_part[part, label] += count
            if new_labels := {label for label, _ in counts} - labels:
                labels |= new_labels
                if len(labels) > 1:  # rejects an identifier column at its first batch
                    check_classes(read_labels(list(labels)).classes)
            if len(total) > MAX_CELLS:
                raise ValueError(
                    f"stratify={self.settings.stratify!r} makes over {MAX_CELLS:,} "
                    "(class, stratum) pairs. Stratify by coarser columns."
                )
        classes = read_labels(list(labels)).classes
        check_classes(classes)
        keys = sorted({key for _, key in total}, key=repr)
        code_of = {label: code for code, label in enumerate(classes.tolist())}
        index_of = {key: index for index, key in enumerate(keys)}
        sizes = np.zeros((len(classes), len(keys)), np.intp)
        for (label, key), count in total.items():
            sizes[code_of[label], index_of[key]] = count
        n_parts = max(part for part, _ in by_part) + 1
        self._part_counts = np.zeros((n_parts, len(classes)), np.intp)
        for (part, label), count in by_part.items():
            self._part_counts[part, code_of[label]] = count
        self._population = PopulationCounts(classes, sizes, keys)
        self.reader = BatchReader(list(code_of), keys, self.features, self.stratify)

    def _get_offset_names(self) -> list[str]:
        name, labels = self.request.offset_column, self.reader.labels
        if name is None:
            return []
        return [name] if len(labels) == 2 else [f"{name}_{label}" for label in labels]

    def _check_request(self) -> None:
        target, weight, offset, sample_weight = self.request
        if target is None:
            return
        self._check_column_name("target", target)
        if sample_weight is not None:
            self._check_column_name("sample_weight", sample_weight)
            if sample_weight == target:
                raise ValueError(
                    f"sample_weight and target must differ; got {target!r} for both."
                )
        for parameter, name in (("weight_column", weight), ("offset_column", offset)):
            if not (name is None or isinstance(name, str)):
                raise ValueError(f"{parameter} must be a name or None; got {name!r}.")
        self._check_new_columns([weight, offset])
        if offset is not None and not self.settings.rule.has_offsets:
            raise ValueError(
                f"offset_column={offset!r}: there is no offset with boundary_share "
                'above 0. Use boundary_share="auto", or weight_column instead.'
            )

    def _check_column_name(self, parameter: str, name: object) -> None:
        is_name = isinstance(name, str | Number | tuple)
        if not is_name or self.names.count(name) != 1:
            raise ValueError(
                f"{parameter} must be the name of one column of the table; got "
                f"{repr(name) if is_name else type(name)}. The columns begin with "
                f"{self.names[:MAX_SHOWN_NAMES]}."
            )

    def _check_new_columns(self, added: list[str | None]) -> None:
        for name in added:
            if name is not None and [*self.names, *added].count(name) > 1:
                raise ValueError(
                    f"The result would have two columns named {name!r}. Give "
                    "weight_column and offset_column new names."
                )


def _select_partitions(
    min_counts: Integers, counts: Integers, rng: np.random.Generator
) -> Integers | None:
    """Select evenly spaced partitions with representative class counts; None: all.

    `counts` is (n_parts, n_classes), and `min_counts` the rows needed of each class.
    """
    n_parts, n_read = len(counts), MIN_SAMPLED_PARTS
    while 2 * n_read <= n_parts:
        edges = np.arange(n_read + 1) * n_parts // n_read
        parts = rng.integers(edges[:-1], edges[1:])
        actual, expected = counts[parts].sum(0), counts.sum(0) * n_read / n_parts
        is_close = np.abs(actual - expected) <= COUNT_TOLERANCE * expected
        if (is_close & (actual >= min_counts)).all():
            return parts
        n_read *= 2
    return None
