"""Operations on one batch of rows, for any engine."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np

from imbsample._data import (
    Labels,
    StratumKey,
    as_table,
    cast_views,
    get_column_reader,
    read_explicit_strata,
    read_labels,
    take_columns,
)
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    RowBatch,
    make_source_changed_error,
)
from imbsample._utils import Data, Floats, Integers, Label, Vector

type Counts = Counter[tuple[Label, StratumKey]]

MAX_CELLS = 2**20  # (class, explicit stratum) pairs, at about 300 bytes on the driver
MAX_BATCH_SIZE = 2**18  # rows in one annotator call, which amortises its overhead
MAX_BATCH_BYTES = 2**25


def count_strata(y: Vector, by: Data | None, sizes: Integers | None = None) -> Counts:
    """Count rows by label and by their values in `by`, with multiplicities `sizes`."""
    classes, codes, counts = _read_batch_labels(y)
    labels = classes.tolist()
    if not labels or (by is None and sizes is None):
        return Counter({(k, ()): int(n) for k, n in zip(labels, counts, strict=True)})
    strata: Integers = np.zeros(len(codes), np.intp)
    keys: list[StratumKey] = [()]
    if by is not None:
        strata, keys = read_explicit_strata(as_table(by), range(by.shape[1]))
    cells, inverse = np.unique(strata * len(labels) + codes, return_inverse=True)
    return Counter({
        (labels[cell % len(labels)], keys[cell // len(labels)]): int(n)
        for cell, n in zip(cells.tolist(), np.bincount(inverse, sizes), strict=True)
    })  # fmt: skip


def _read_batch_labels(y: Vector) -> Labels:
    """Return `read_labels(y)` without creating a Python string for each row."""
    column = nw.from_native(cast_views(y), allow_series=True, pass_through=True)
    if not isinstance(column, nw.Series) or not len(column):
        return read_labels(y)
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return read_labels(column.to_numpy())
    if column.null_count():
        return read_labels([None])
    # Most rows have the first row's label, and comparing is faster than hashing.
    rows = np.append(0, np.flatnonzero(~(column == column[0]).to_numpy()))
    subset = column[rows].rename("y")
    local_codes, levels = get_column_reader(subset.to_frame().to_native()).factorize(0)
    examples = np.zeros(len(levels), np.intp)
    examples[local_codes] = np.arange(len(local_codes))
    classes, by_level, _ = read_labels(subset[examples].to_list())
    codes = np.full(len(column), by_level[local_codes[0]])
    codes[rows] = by_level[local_codes]
    counts = np.bincount(codes[rows], minlength=len(classes))
    counts[codes[0]] += len(codes) - len(rows)
    return Labels(classes, codes, counts)


@dataclass(frozen=True)
class BatchReader:
    """Maps a batch to the population's class and stratum codes. Columns are indices."""

    labels: list[Label]
    keys: list[StratumKey]
    features: list[int] | None
    stratify: list[int] | None

    def read_codes(self, y: Vector) -> Integers:
        """Return the class code of each row."""
        classes, codes, _ = _read_batch_labels(y)
        if (labels := classes.tolist()) == self.labels:
            return codes
        if not set(labels).issubset(self.labels):
            raise make_source_changed_error("labels")
        code_of = {label: code for code, label in enumerate(self.labels)}
        dtype = np.min_scalar_type(len(self.labels))
        return np.array([code_of[label] for label in labels], dtype)[codes]

    def sum_weights(self, y: Vector, weights: Vector) -> Floats:
        """Return the sum of `weights` in each class."""
        values = read_weights(weights)
        if not len(values):
            return np.zeros(len(self.labels))
        return np.bincount(self.read_codes(y), values, len(self.labels))

    def read_rows(self, batch: Data, codes: Integers) -> RowBatch:
        """Return the features, classes and explicit strata of a non-empty batch."""
        table = as_table(batch)
        strata = np.zeros(len(codes), np.min_scalar_type(len(self.keys)))
        if self.stratify is not None:
            strata[:] = read_explicit_strata(table, self.stratify).reindex(self.keys)
            if (strata == len(self.keys)).any():
                raise make_source_changed_error("stratify values")
        return RowBatch(take_columns(table, self.features), codes, strata)


def read_weights(weights: Vector) -> Floats:
    """Return a batch's `sample_weight` column, or raise if a value is invalid."""
    column = nw.from_native(weights, series_only=True)
    if not (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        raise make_weight_error(f"a column of type {column.dtype}")
    if column.null_count():
        raise make_weight_error("a missing value")
    values = np.asarray(column.cast(nw.Float64).to_numpy(), float)
    if not (is_valid := np.isfinite(values) & (values >= 0)).all():
        raise make_weight_error(str(values[~is_valid][0]))
    return values


def make_weight_error(received: str) -> ValueError:
    """Return the error for an invalid `sample_weight` column."""
    return ValueError(
        "sample_weight must name a column of finite, non-negative numbers; got "
        f"{received}. Correct or filter those rows in the table."
    )


def annotate_batch(
    annotator: AnnotationTask, batch: RowBatch, key: int
) -> tuple[Integers, AnnotatedBatch]:
    """Return the indices of a batch's first-phase rows, and the driver's input."""
    annotated = annotator(batch, key)
    assert annotated.first_phase_rows is not None
    return annotated.first_phase_rows, annotated._replace(first_phase_rows=None)


def get_batch_size(sample: Data) -> int:
    """Return the annotation batch size, from a polars or pyarrow `sample`."""
    row_bytes = nw.from_native(sample, eager_only=True).estimated_size() / len(sample)
    return min(MAX_BATCH_SIZE, 2 ** int(np.log2(1 + MAX_BATCH_BYTES / row_bytes)))


def rebatch(batches: Iterable[Data], n_rows: int) -> Iterator[Data]:
    """Yield the rows of polars or pyarrow tables in batches of at most `n_rows`."""
    pending: list[nw.DataFrame] = []
    capacity = n_rows
    for native in batches:
        batch, start = nw.from_native(native, eager_only=True), 0
        while start < len(batch):
            pending.append(batch[start : start + capacity])
            start, capacity = start + capacity, capacity - len(pending[-1])
            if not capacity:
                yield nw.concat(pending).to_native()
                pending, capacity = [], n_rows
    if pending:
        yield nw.concat(pending).to_native()
