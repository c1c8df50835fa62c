"""The executor task that annotates one partition, a batch at a time."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imbsample._engine import BatchReader, annotate_batch, rebatch
from imbsample._sampler import AnnotatedBatch, AnnotationTask

BATCH_BITS = 32  # a batch's key is its partition, followed by its index there


class Summary(NamedTuple):
    """The result that the driver receives for a batch."""

    key: int
    first_id: int  # the first-phase rows have consecutive ids from this one
    annotated: AnnotatedBatch


@dataclass(frozen=True)
class FirstPhaseTask:
    """The function of `mapInArrow`.

    Its input is the table's `n_columns`, any others that `reader` reads, a "hash" of
    the row and its "partition". Its output is the table's columns, an "id" and a
    "summary". The ids derive from a hash of all first-phase rows of the batch, so a
    recomputation with other rows gives ids that are unknown to the driver. One
    additional row for each batch carries the summary.
    """

    reader: BatchReader
    annotator: AnnotationTask
    target: int
    n_columns: int
    batch_size: int

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index, table in enumerate(rebatch(map(pa.table, batches), self.batch_size)):
            key = (table["partition"][0].as_py() << BATCH_BITS) + index
            codes = self.reader.read_codes(table.column(self.target))
            batch = self.reader.read_rows(table, codes)
            rows, annotated = annotate_batch(self.annotator, batch, key)
            hashes = np.append(table["hash"].to_numpy()[rows], key)
            digest = blake2b(hashes.tobytes(), digest_size=8).digest()
            first_id = int.from_bytes(digest) >> 2  # so that ids cannot overflow
            summary = Summary(key, first_id, annotated)

            original = table.select(range(self.n_columns))
            yield from _make_batches(original.slice(0, 1), None, pickle.dumps(summary))
            yield from _make_batches(original.take(rows), first_id, None)


def _make_batches(
    table: pa.Table, first_id: int | None, summary: bytes | None
) -> list[pa.RecordBatch]:
    n_rows = len(table)
    ids = pa.nulls(n_rows, pa.int64())
    if first_id is not None:
        ids = pa.array(first_id + np.arange(n_rows))
    summaries = pa.repeat(pa.scalar(summary, pa.binary()), n_rows)
    table = table.append_column("id", ids).append_column("summary", summaries)
    return table.to_batches()
