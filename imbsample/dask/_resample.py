"""Run the sampler over the partitions of Dask collections."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import delayed
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from imbsample._data import get_column_names
from imbsample._engine import BatchSelection, Counts, LazySource, Request
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    DiversifiedUnderSampler,
    RowBatch,
)
from imbsample._utils import Data, Floats, Integers, Vector, single_threaded
from imbsample.dask import _collections, _tasks
from imbsample.dask._collections import Collection, Frame

MAX_PERSISTED_VALUES = 2**25  # a result of up to this many values is persisted


def fit_resample(
    sampler: DiversifiedUnderSampler,
    X: Data,
    y: Vector,
    weight_column: str | None = None,
    offset_column: str | None = None,
) -> Data:
    """Under-sample a Dask frame or array, with exact class counts.

    The rows are chosen now, on the current scheduler: one pass over the labels, one
    over some partitions, and one over them all. The result is lazy. Up to 33 million
    values are persisted on the workers; above that, each `compute` rereads the data.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler
        It is fitted in place, and gets `report_`. If `y` is a collection, it also gets
        a lazy `sample_weight_` that is aligned with the kept rows (a series if `X` and
        `y` are a frame and a series, otherwise an array), and lazy `sample_indices_`.
    X : Dask DataFrame or 2-D Dask array
        The table.
    y : column name, or Dask Series or array
        The column of `X` that holds the label; or the labels, in the same partitions.
    weight_column : str, default=None
        If `y` is a name, adds a column with the number of input rows that each row
        represents.
    offset_column : str, default=None
        If `y` is a name, adds a column with the `offset` of each row. With more than
        two classes it adds one for each, named ``f"{offset_column}_{label}"``.

    Returns
    -------
    Dask DataFrame if `y` is a name, and otherwise X_kept, y_kept
        The caller's own rows, in their order and their partitions.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import numpy as np
    >>> import imbsample.dask
    >>> x = np.arange(5000)
    >>> table = dd.from_dict({"x": x, "fault": x >= 4950}, npartitions=5)
    >>> sampler = imbsample.DiversifiedUnderSampler(random_state=0)
    >>> kept = imbsample.dask.fit_resample(sampler, table, "fault", "weight")
    >>> kept.compute().shape, sampler.report_.after
    ((100, 3), {False: 50, True: 50})
    """
    if not (hasattr(y, "shape") or isinstance(y, list) or y is None):  # a column name
        return _resample_table(sampler, X, Request(y, weight_column, offset_column))
    if weight_column is not None or offset_column is not None:
        raise ValueError(
            "weight_column and offset_column need one frame and the name of its "
            "label. With X and y, read sampler.sample_weight_ and sample_offset_."
        )
    return _resample_pair(sampler, X, y)


def _resample_table(
    sampler: DiversifiedUnderSampler, table: dd.DataFrame, request: Request
) -> Frame:
    if not isinstance(table, dd.DataFrame):
        raise ValueError(
            "With the name of a label, the table must be a Dask DataFrame; got "
            f"{type(table).__name__}. For data in memory, call "
            "sampler.fit_resample(X, y)."
        )
    source = DaskSource(sampler, request, table, None)
    selections = source.fit_sampler()
    meta = make_meta(table).assign(**dict.fromkeys(selections[0].columns, np.ones(0)))
    parts = source.map_tasks(_tasks.take_table, selections)
    return _collections.as_frame(parts, meta, source.pairs.divisions)


def _resample_pair(
    sampler: DiversifiedUnderSampler, X: Collection, y: Collection
) -> tuple[Collection, Collection]:
    _collections.check_pair(X, y)
    request = Request(weight_column="weight")
    source = DaskSource(sampler, request, X, _collections.align_labels(X, y))
    selections = source.fit_sampler()
    lengths = [len(selection.rows) for selection in selections]
    kept = source.map_tasks(_tasks.take_sample, selections)
    X_kept, y_kept, sampler.sample_weight_ = _collections.assemble_result(
        X, y, kept, lengths, source.pairs.divisions
    )
    blocks = [None] * len(kept) if source.pairs.is_shuffled else source.pairs.blocks
    starts = np.cumsum([0, *(summary.n_rows for summary in source.summaries)])[:-1]
    indices = source.map_tasks(_tasks.find_source_indices, selections, blocks, starts)
    sampler.sample_indices_ = _collections.as_array(indices, lengths, starts)
    return X_kept, y_kept


class DaskSource(LazySource):
    """Partitions that the scheduler reads. `y` is None if `X` holds the label."""

    def __init__(
        self,
        sampler: DiversifiedUnderSampler,
        request: Request,
        X: Collection,
        y: Collection | None,
    ) -> None:
        super().__init__(sampler, request, get_column_names(X), X.shape[1])
        if request.sample_weight is not None:
            weights = X[request.sample_weight]
            X = X[weights.map_partitions(_tasks.mask_weighted, meta=(None, bool))]
        self._table, by = X, None
        if self.stratify is not None:
            by = (X if isinstance(X, da.Array) else X.iloc)[:, self.stratify]
        if y is None:
            self.pairs = _collections.make_table_pairs(X, request.target)
        else:
            self.pairs = _collections.make_pairs(X, y)
        labels = X[request.target] if y is None else y
        self._labels = _collections.make_pairs(by, labels)
        self._n_columns = X.shape[1]
        # An array has no index to verify the alignment of X and y, so y is hashed.
        self._hash_y = not (y is None or isinstance(X, Frame) & isinstance(y, Frame))

    def iter_counts(self) -> Iterator[tuple[int, Counts]]:
        """Count each partition."""
        count, blocks = delayed(_tasks.count_partition), self._labels.blocks
        results = _run_tasks(dask.compute, [count(b, self._hash_y) for b in blocks])
        self._order_digests = [order for _, order in results]
        # The optimiser may partition the label column differently from the table.
        is_same = len(blocks) == len(self.pairs.blocks)
        return ((part * is_same, counts) for part, (counts, _) in enumerate(results))

    def collect_sample(
        self, parts: Integers | None, rates: Floats, seed: int
    ) -> RowBatch | None:
        """Collect the sample."""
        args = delayed(_tasks.PassArguments(self.reader, rates, seed), traverse=False)
        task, blocks = delayed(_tasks.sample_partition), self.pairs.blocks
        keys = range(len(blocks)) if parts is None else parts.tolist()
        tasks = [task(args, blocks[key], key) for key in keys]
        if not (batches := [rows for rows in _run_tasks(dask.compute, tasks) if rows]):
            return None
        return RowBatch(
            _collections.concat_blocks([rows.table for rows in batches]),
            np.concatenate([rows.codes for rows in batches]),
            np.concatenate([rows.explicit_strata for rows in batches]),
        )

    def draw_first_phase(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch | None]:
        """Annotate each partition, and persist the first phase if it is small."""
        args = _tasks.PassArguments(self.reader, rates, seed, annotator)
        task = partial(delayed(_tasks.draw_first_phase), delayed(args, traverse=False))
        blocks = enumerate(self.pairs.blocks)
        self.first_phase = [task(pair, key, self._hash_y) for key, pair in blocks]
        if self.sample_size * self._n_columns <= MAX_PERSISTED_VALUES:
            self.first_phase = _run_tasks(dask.persist, self.first_phase)
        self.summaries = _run_tasks(dask.compute, [p.summary for p in self.first_phase])
        if self._hash_y and self._order_digests != [s.order for s in self.summaries]:
            raise ValueError(
                "The order of y differs between two passes, so the labels may not "
                f"belong to the rows of X. {_collections.ALIGNMENT_HINT}"
            )
        return [summary.annotated for summary in self.summaries]

    def collect_selection(self, selections: list[BatchSelection]) -> RowBatch:
        """Collect the sampled rows of a frame."""
        parts = _run_tasks(dask.compute, self.map_tasks(_tasks.take_table, selections))
        table = _collections.concat_blocks([part for part in parts if len(part)])
        codes = self.reader.read_codes(table[self.request.target])
        return self.reader.read_rows(table, codes)

    def sum_weights(self) -> Floats:
        """Read only the label and the weights."""
        columns = self._table[[self.request.target, self.request.sample_weight]]
        task = partial(
            delayed(_tasks.sum_weights), delayed(self.reader, traverse=False)
        )
        sums = _run_tasks(dask.compute, list(map(task, columns.to_delayed())))
        return np.sum(sums, axis=0)

    def map_tasks(
        self, task: Callable, selections: list[BatchSelection], *extra: Iterable
    ) -> list[Delayed]:
        """Delay `task(first-phase rows, packed selection, *extra)` by partition."""
        digests = (summary.digest for summary in self.summaries)
        packed = map(_tasks.PackedSelection, selections, digests, strict=True)
        return list(map(delayed(task), self.first_phase, packed, *extra, strict=True))


def _run_tasks(action: Callable[..., tuple], tasks: list[Delayed]) -> list:
    # BLAS has one thread limit per process, so this covers a local scheduler's tasks.
    with single_threaded():
        return list(action(*tasks))
