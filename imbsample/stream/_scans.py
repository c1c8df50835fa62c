"""Read batches through the library that the table belongs to."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from os import PathLike
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from narwhals.stable.v2.dependencies import (
    get_polars,
    is_duckdb_relation,
    is_polars_lazyframe,
)

from imbsample._data import take_rows
from imbsample._engine import read_weights, rebatch
from imbsample._utils import Data, Integers, thread_map
from imbsample.stream._files import open_parquet

DUCKDB_BATCH_SIZE = 2**17  # pyarrow's default
PARTITION_SIZE = 2**18  # rows in a partition of a polars query: about one row group
MAX_RANGES = 64  # polars skips row groups by ranges, but tests each row against each
MAX_SCAN_BYTES = 2**26  # of Parquet in one pyarrow scan; decoded, it may be much more


class Scan(Protocol):
    """A table that can be read repeatedly, as polars frames or pyarrow tables."""

    names: list[str]

    def iter_columns(self, names: list[str]) -> Iterator[tuple[int, Data]]:
        """Yield (partition index, batch) pairs of the columns `names`."""

    def iter_rows(self, parts: Integers | None) -> Iterator[Data]:
        """Yield the batches of the partitions `parts`, or of all if None."""


class ArrowScan:
    """A pyarrow dataset. For Parquet files, each row group is a partition."""

    def __init__(self, dataset: ds.Dataset) -> None:
        self._dataset, self.names = dataset, dataset.schema.names
        files = []
        if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
            with suppress(ValueError):  # a filtered dataset does not expose its files
                files = list(dataset.get_fragments())
        split = ds.ParquetFileFragment.split_by_row_group
        self._groups = list(chain(*thread_map(split, files, pa.io_thread_count())))

    def iter_columns(self, names: list[str]) -> Iterator[tuple[int, pa.Table]]:
        data = self._make_dataset(self._groups) if self._groups else self._dataset
        columns = [*names, "__fragment_index"]
        for batch in data.to_batches(columns, batch_size=PARTITION_SIZE):
            if len(batch):
                part = batch.column(len(names))[0].as_py() if self._groups else 0
                yield part, pa.table(batch.select(names))

    def iter_rows(self, parts: Integers | None) -> Iterator[pa.Table]:
        groups = self._groups if parts is None else [self._groups[i] for i in parts]
        # One scan of all would read far ahead of a slower consumer, and fill memory.
        ends = np.cumsum([group.row_groups[0].total_byte_size for group in groups])
        keyed = zip(ends // MAX_SCAN_BYTES, groups, strict=True)
        chunks = ([group for _, group in c] for _, c in groupby(keyed, itemgetter(0)))
        for data in map(self._make_dataset, chunks) if groups else [self._dataset]:
            yield from map(pa.table, data.to_batches(batch_size=PARTITION_SIZE))

    def _make_dataset(self, groups: list[ds.Fragment]) -> ds.Dataset:
        data = self._dataset
        return ds.FileSystemDataset(groups, data.schema, data.format, data.filesystem)


class PolarsScan:
    """A polars LazyFrame. Its partitions are ranges of rows."""

    def __init__(self, frame: Data) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()

    def iter_columns(self, names: list[str]) -> Iterator[tuple[int, Data]]:
        query = self._frame.select(get_polars().nth(list(map(self.names.index, names))))
        return enumerate(rebatch(query.collect_batches(lazy=True), PARTITION_SIZE))

    def iter_rows(self, parts: Integers | None) -> Iterator[Data]:
        frame, pl = self._frame, get_polars()
        if parts is not None:
            name = "_" * (1 + max(map(len, self.names)))
            row, starts = pl.col(name), (parts * PARTITION_SIZE).tolist()
            is_read = (row // PARTITION_SIZE).is_in(parts.tolist())
            if len(parts) <= MAX_RANGES:
                is_read = pl.any_horizontal(
                    row.is_between(i, i + PARTITION_SIZE, "left") for i in starts
                )
            frame = frame.with_row_index(name).filter(is_read).drop(name)
        return iter(frame.collect_batches(lazy=True))


class DuckDBScan:
    """A DuckDB relation. It is one partition, since a query cannot seek."""

    def __init__(self, relation: Data) -> None:
        self._relation, self.names = relation, relation.columns

    def iter_columns(self, names: list[str]) -> Iterator[tuple[int, pa.Table]]:
        indices = ", ".join(f"#{self.names.index(name) + 1}" for name in names)
        reader = self._relation.project(indices).to_arrow_reader(PARTITION_SIZE)
        return ((0, pa.table(batch)) for batch in reader)

    def iter_rows(self, parts: Integers | None) -> Iterator[pa.Table]:
        reader = self._relation.project("*").to_arrow_reader(DUCKDB_BATCH_SIZE)
        return (pa.table(batch) for batch in reader)


class WeightedScan:
    """Another scan without the rows whose weight, in the column `name`, is zero."""

    def __init__(self, scan: Scan, name: str) -> None:
        self._scan, self._name, self.names = scan, name, scan.names

    def iter_columns(self, names: list[str]) -> Iterator[tuple[int, Data]]:
        names = names if self._name in names else [*names, self._name]
        for part, batch in self._scan.iter_columns(names):
            yield part, self._drop_zero_weights(batch)

    def iter_rows(self, parts: Integers | None) -> Iterator[Data]:
        return map(self._drop_zero_weights, self._scan.iter_rows(parts))

    def _drop_zero_weights(self, batch: Data) -> Data:
        weights = read_weights(batch[self._name])
        return batch if weights.all() else take_rows(batch, np.flatnonzero(weights))


def open_scan(table: Data) -> Scan:
    """Return the scan of any table that `fit_resample` takes."""
    if is_polars_lazyframe(table):
        return PolarsScan(table)
    if is_duckdb_relation(table):
        return DuckDBScan(table)
    if isinstance(table, ds.Dataset):
        return ArrowScan(table)
    paths = table if isinstance(table, list | tuple) else [table]
    if not paths:
        raise ValueError("table is an empty list. Pass at least one path to Parquet.")
    if all(isinstance(path, str | PathLike) for path in paths):
        return ArrowScan(open_parquet(table))
    type_name = type(table).__name__
    if isinstance(table, pa.RecordBatchReader | ds.Scanner | Iterator):
        raise ValueError(
            f"table is a {type_name}, which can be read only once, and sampling takes "
            "three passes. Pass the dataset that it reads, or write it to Parquet."
        )
    raise ValueError(
        "table must be a path to Parquet, a polars LazyFrame, a DuckDB relation or a "
        f"pyarrow dataset; got {type_name}. For data in memory, call "
        "model.fit(X, y) or sampler.fit_resample(X, y); for Dask or Spark, use "
        "imbsample.dask or imbsample.spark."
    )
