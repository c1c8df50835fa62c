"""Rows in memory, as partitions."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from imbsample._data import (
    ExplicitStrata,
    Labels,
    as_table,
    check_has_values,
    check_weights,
    compute_contingency_table,
    encode_labels,
    get_column_indices,
    read_explicit_strata,
    slice_rows,
    take_columns,
)
from imbsample._sampler.annotation import make_batches, make_chunks
from imbsample._sampler.bernoulli import draw_bernoulli_sample, get_covering_rates
from imbsample._sampler.partitions import (
    AnnotatedBatch,
    AnnotationTask,
    PopulationCounts,
    RowBatch,
)
from imbsample._sampler.settings import Settings
from imbsample._utils import Data, Floats, Integers, Vector, thread_map
from imbsample.stages import sample_by_class
from imbsample.stages.encoding import MAX_DENSE_COLUMNS


def resolve_columns(
    settings: Settings, X: Data, n_columns: int
) -> dict[str, list[int] | None]:
    """Return the indices in `X` of the "features" and "stratify" columns."""
    given = {"features": settings.features, "stratify": settings.stratify}
    return {
        name: None if keys is None else get_column_indices(name, keys, X, n_columns)
        for name, keys in given.items()
    }


class InMemorySource:
    """The `Partitions` of an array, a sparse matrix or a frame."""

    is_lazy = False

    def __init__(
        self, settings: Settings, X: Data, y: Vector, sample_weight: Vector
    ) -> None:
        table = as_table(X)
        self.labels: Labels = encode_labels(y)
        n_rows, self.n_columns = table.shape
        if n_rows != len(self.labels.codes):
            raise ValueError(
                "X and y have inconsistent numbers of samples: "
                f"{n_rows} and {len(self.labels.codes)} rows. Pass one label a row."
            )
        self.columns = resolve_columns(settings, X, self.n_columns)
        strata = ExplicitStrata(np.zeros(n_rows, np.uint8), [()])
        if self.columns["stratify"] is not None:
            strata = read_explicit_strata(table, self.columns["stratify"])
        table = take_columns(table, self.columns["features"])
        check_has_values(table)
        weights = check_weights(sample_weight, n_rows)
        self.weights = weights
        self._batch = RowBatch(table, self.labels.codes, strata.codes, weights)
        self._settings, self.width = settings, table.shape[1]
        if sparse.issparse(table):
            self.width = min(self.width, MAX_DENSE_COLUMNS)
        self._population = _count_rows(self.labels, strata, weights)

    def count_population(self) -> PopulationCounts:
        """Count the rows whose weight is above zero."""
        return self._population

    def sample_rows(self, sizes: Integers, rng: np.random.Generator) -> RowBatch:
        """Return `sizes[code]` rows of each class."""
        codes, rates = (
            self._batch.codes,
            get_covering_rates(sizes, self._population.counts),
        )
        # Bernoulli sampling first, so that no temporary array has one index a row.
        rows = np.concatenate([
            chunk.start + draw_bernoulli_sample(codes[chunk], rates, rng)
            for chunk in make_chunks(codes[:, None])
        ]) if (rates < 1).any() else np.arange(len(codes))  # fmt: skip
        if self.weights is not None:
            rows = rows[self.weights[rows] > 0]
        return self._batch.take_rows(rows[sample_by_class(codes[rows], sizes, rng)])

    def iter_tables(self) -> Iterator[Data]:
        """Yield the features in blocks."""
        chunks = make_chunks(self._batch.table)
        return (slice_rows(self._batch.table, rows) for rows in chunks)

    def annotate_rows(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch]:
        """Annotate batches in threads; only a lazy source has `rates` below 1."""
        slices = make_batches(self._batch.table)
        batches = thread_map(
            lambda rows: annotator(self._batch.take_rows(rows), rows.start),
            slices,
            self._settings.threads,
            "Annotating rows" if self._settings.verbose else "",
        )
        self._first_phase_rows = [
            rows.start + batch.first_phase_rows
            for rows, batch in zip(slices, batches, strict=True)
            if batch.first_phase_rows is not None
        ]
        return batches

    def locate_rows(self, samples: Iterator[Integers]) -> Iterator[Integers]:
        """Convert indices among the first-phase rows to indices in the input."""
        if not self._first_phase_rows:
            return samples
        return map(np.concatenate(self._first_phase_rows).take, samples)


def _count_rows(
    labels: Labels, strata: ExplicitStrata, weights: Floats | None
) -> PopulationCounts:
    if weights is None and len(strata.keys) == 1:
        return PopulationCounts(labels.classes, labels.counts[:, None], strata.keys)
    keys, shape = (labels.codes, strata.codes), (len(labels.classes), len(strata.keys))
    is_counted = None if weights is None else weights > 0
    sizes = compute_contingency_table(keys, shape, is_counted).astype(np.intp)
    totals = (
        None if weights is None else compute_contingency_table(keys, shape, weights)
    )
    if np.count_nonzero(sizes.any(axis=1)) < 2:
        raise ValueError(
            "Only one class has rows with a sample_weight above zero. Give weight "
            "to two classes or more."
        )
    return PopulationCounts(labels.classes, sizes, strata.keys, totals)
