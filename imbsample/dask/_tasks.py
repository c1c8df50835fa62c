"""The tasks on one partition. Each has its own seed, so a retry is deterministic."""

from dataclasses import dataclass
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from imbsample._data import count_rows, take_rows
from imbsample._engine import (
    BatchReader,
    BatchSelection,
    Counts,
    annotate_batch,
    count_strata,
    read_weights,
)
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    RowBatch,
    draw_bernoulli_sample,
    make_source_changed_error,
)
from imbsample._utils import Data, Floats, Integers, Vector
from imbsample.dask._collections import ALIGNMENT_HINT

type Pair = tuple[Data, Vector]


@dataclass(frozen=True)
class PassArguments:
    """The arguments that all tasks of a pass share."""

    reader: BatchReader
    rates: Floats
    seed: int
    annotator: AnnotationTask | None = None


class Summary(NamedTuple):
    """The result that the client receives for a partition in the annotation pass."""

    annotated: AnnotatedBatch | None
    n_rows: int
    digest: str  # of the first-phase rows, to detect a recomputation that differs
    order: str | None  # a digest of all its labels, if `y` is an array


class FirstPhase(NamedTuple):
    """The first-phase rows of a partition."""

    X: Data
    y: Vector
    indices: Integers
    summary: Summary


class Sample(NamedTuple):
    """The sampled rows of a partition, and their values in added columns."""

    X: Data
    y: Vector
    columns: dict[str, Floats]


class PackedSelection:
    """A dictionary-encoded `BatchSelection`, which keeps the task graph small."""

    def __init__(self, selection: BatchSelection, digest: str) -> None:
        self.digest, self.rows = digest, _downcast(selection.rows)
        self.columns = {}
        for name, column in selection.columns.items():
            values, codes = np.unique(column, return_inverse=True)
            self.columns[name] = values, _downcast(codes)

    def check(self, digest: str) -> None:
        """Raise unless `digest` is that of the rows that were sampled from."""
        if digest != self.digest:
            raise make_source_changed_error("rows")


def count_partition(pair: Pair, with_order: bool) -> tuple[Counts, str | None]:
    """Count the rows by label and by the values in `X`, which may be None."""
    by, y = pair if pair[0] is None else _check_aligned(pair)
    return count_strata(y, by), _compute_digest(y) if with_order else None


def mask_weighted(weights: pd.Series) -> pd.Series:
    """Check a partition's weights, and return a mask of those above zero."""
    return pd.Series(read_weights(weights) > 0, weights.index)


def sum_weights(reader: BatchReader, columns: pd.DataFrame) -> Floats:
    """Return the sum in each class, from the label and the weight column."""
    return reader.sum_weights(columns.iloc[:, 0], columns.iloc[:, 1])


def sample_partition(args: PassArguments, pair: Pair, key: int) -> RowBatch | None:
    """Return the partition's rows of the sample."""
    rows, codes = _draw_rows(args, pair, key)
    return args.reader.read_rows(take_rows(pair[0], rows), codes) if len(rows) else None


def draw_first_phase(
    args: PassArguments, pair: Pair, key: int, with_order: bool
) -> FirstPhase:
    """Draw and annotate the first-phase rows of a partition."""
    rows, codes = _draw_rows(args, pair, key)
    X, annotated = take_rows(pair[0], rows), None
    if len(rows) and args.annotator:
        batch = args.reader.read_rows(X, codes)
        selected, annotated = annotate_batch(args.annotator, batch, key)
        X, rows = take_rows(X, selected), rows[selected]
    order = _compute_digest(pair[1]) if with_order else None
    y, n_rows = take_rows(pair[1], rows), count_rows(pair[1])
    digest = _compute_digest(X, y, rows)
    return FirstPhase(X, y, rows, Summary(annotated, n_rows, digest, order))


def take_sample(first_phase: FirstPhase, packed: PackedSelection) -> Sample:
    """Return the sampled subset of the first-phase rows."""
    packed.check(first_phase.summary.digest)
    X, y = (take_rows(data, packed.rows) for data in (first_phase.X, first_phase.y))
    return Sample(X, y, {k: values[i] for k, (values, i) in packed.columns.items()})


def take_table(first_phase: FirstPhase, packed: PackedSelection) -> Data:
    """Return the sampled rows of a frame, with the added columns."""
    sample = take_sample(first_phase, packed)
    return sample.X.assign(**sample.columns)


def find_source_indices(
    first_phase: FirstPhase, packed: PackedSelection, pair: Pair | None, start: int
) -> Integers:
    """Return the source indices of the sampled rows, after verifying them.

    `pair` is the partition as it is now, or None after a shuffle.
    """
    if pair is None:
        raise ValueError(
            "After a shuffle or a merge the rows have no stable order, so there are "
            "no sample_indices_. Call .persist() on the frame, or write it to "
            "Parquet, first; or keep an identifier among its columns."
        )
    if count_rows(pair[1]) != first_phase.summary.n_rows:
        raise make_source_changed_error("rows")
    rows = first_phase.indices
    packed.check(_compute_digest(*(take_rows(data, rows) for data in pair), rows))
    return start + rows[packed.rows]


def _draw_rows(args: PassArguments, pair: Pair, key: int) -> tuple[Integers, Integers]:
    codes = args.reader.read_codes(_check_aligned(pair)[1])
    rows = draw_bernoulli_sample(
        codes, args.rates, np.random.default_rng([args.seed, key])
    )
    return rows, codes[rows]


def _check_aligned(pair: Pair) -> Pair:
    X, y = pair
    is_indexed = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)
    if count_rows(X) != count_rows(y) or (is_indexed and not X.index.equals(y.index)):
        raise ValueError(
            f"A partition of X ({count_rows(X)} rows) is not aligned with that of y "
            f"({count_rows(y)} rows). Take both from one collection. {ALIGNMENT_HINT}"
        )
    return pair


def _compute_digest(*parts: Data) -> str:
    """Return a hash of values, whatever their layout in memory."""
    return joblib.hash([_canonicalize(part) for part in parts])


def _canonicalize(data: Data) -> object:
    if isinstance(data, pd.Series | pd.DataFrame):
        columns = (column for _, column in pd.DataFrame(data).items())
        # pandas cannot hash nested values. Only the others and the index are hashed.
        flat = [data.index, *filter(_is_flat, columns)]
        hashes = (hash_pandas_object(_as_numpy_times(c), index=False) for c in flat)
        return sum((2 * j + 1) * h.to_numpy() for j, h in enumerate(hashes))
    if isinstance(data, np.ndarray):
        is_object = data.dtype.kind == "O"
        return repr(data.tolist()) if is_object else np.ascontiguousarray(data)
    return data


def _is_flat(column: pd.Series) -> bool:
    is_text = isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
    return is_text or column.dtype.kind in "biufmMU"


def _as_numpy_times(column: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Return Arrow's times as NumPy's; pandas would make an object of each."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
        return pd.Series(np.asarray(column.array.__arrow_array__()))
    return column


def _downcast(numbers: Integers) -> Integers:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
