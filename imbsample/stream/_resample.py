"""Run the sampler over a stream of batches, on one machine."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import narwhals.stable.v2 as nw
import numpy as np
from tqdm.auto import tqdm

from imbsample._data import take_columns, take_rows
from imbsample._engine import (
    BatchSelection,
    Counts,
    LazySource,
    Request,
    annotate_batch,
    count_strata,
    get_batch_size,
    rebatch,
)
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    DiversifiedUnderSampler,
    RowBatch,
    draw_bernoulli_sample,
)
from imbsample._utils import Data, Floats, Integers, single_threaded
from imbsample.stream._scans import Scan, WeightedScan, open_scan

MAX_THREADS = 8  # one reader cannot supply more, and each holds a batch


def fit_resample(
    sampler: DiversifiedUnderSampler,
    table: Data,
    target: str,
    weight_column: str | None = None,
    offset_column: str | None = None,
) -> Data:
    """Under-sample a table that need not fit in memory, with exact class counts.

    It reads the labels, then a sample, and then all rows, a batch at a time.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler
        It is fitted in place, and gets `report_`.
    table : path, list of paths, polars LazyFrame, DuckDB relation or pyarrow dataset
        A path is a Parquet file, a directory of them, which may have hive
        partitions, or a glob pattern. The files' schemas are unified without loss.
    target : str
        The column that holds the label.
    weight_column : str, default=None
        Adds a column with the number of input rows that each row represents.
    offset_column : str, default=None
        Adds a column with the `offset` of each row. With more than two classes it
        adds one for each, named ``f"{offset_column}_{label}"``.

    Returns
    -------
    polars DataFrame for a LazyFrame, and otherwise pyarrow Table
        The kept rows, in their order and with all their columns.

    Examples
    --------
    >>> import numpy as np
    >>> import pyarrow as pa
    >>> import pyarrow.dataset as ds
    >>> import imbsample.stream
    >>> x = np.arange(5000)
    >>> table = ds.dataset(pa.table({"x": x, "fault": x >= 4950}))
    >>> sampler = imbsample.DiversifiedUnderSampler(random_state=0)
    >>> kept = imbsample.stream.fit_resample(sampler, table, "fault", "weight")
    >>> kept.column_names, sampler.report_.after
    (['x', 'fault', 'weight'], {False: 50, True: 50})
    """
    request = Request(target, weight_column, offset_column)
    source = StreamSource(sampler, request, open_scan(table))
    return source.take_sample(source.fit_sampler())


class StreamSource(LazySource):
    """Batches that are read sequentially. The first-phase sample stays in memory."""

    def __init__(
        self, sampler: DiversifiedUnderSampler, request: Request, scan: Scan
    ) -> None:
        super().__init__(sampler, request, scan.names, len(scan.names))
        if request.sample_weight is not None:
            scan = WeightedScan(scan, str(request.sample_weight))
        self._scan, self._target = scan, str(request.target)
        self._first_phase: deque[Data] = deque()

    def iter_counts(self) -> Iterator[tuple[int, Counts]]:
        """Read only the label and the `stratify` columns."""
        by = list(dict.fromkeys(self._scan.names[j] for j in self.stratify or []))
        indices = [1 + by.index(self._scan.names[j]) for j in self.stratify or []]
        with self._make_progress_bar("Counting") as bar:
            for part, batch in self._scan.iter_columns([self._target, *by]):
                values = take_columns(batch, indices) if indices else None
                yield part, count_strata(batch[self._target], values)
                bar.update(len(batch))

    def collect_sample(
        self, parts: Integers | None, rates: Floats, seed: int
    ) -> RowBatch | None:
        """Collect the sample."""
        if not (batches := list(self._iter_bernoulli(parts, rates, seed, "Sampling"))):
            return None
        table = _concat_batches(batches)
        self.batch_size = get_batch_size(table)
        return self._read_batch(table)

    def draw_first_phase(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch | None]:
        """Annotate batches in threads while the next ones are read."""

        def annotate(batch: Data, key: int) -> tuple[Data, AnnotatedBatch]:
            rows, annotated = annotate_batch(annotator, self._read_batch(batch), key)
            return take_rows(batch, rows), annotated

        self._first_phase.clear()
        batches = self._iter_bernoulli(None, rates, seed, "Scoring")
        threads = min(self.settings.threads, MAX_THREADS)
        tasks: list[Future[tuple[Data, AnnotatedBatch]]] = []
        with single_threaded(), ThreadPoolExecutor(threads) as pool:
            for key, batch in enumerate(rebatch(batches, self.batch_size)):
                tasks.append(pool.submit(annotate, batch, key))
                if key > threads:  # backpressure, which bounds the memory
                    tasks[key - threads - 1].result()
        self._first_phase = deque(task.result()[0] for task in tasks)
        return [task.result()[1] for task in tasks]

    def collect_selection(self, selections: list[BatchSelection]) -> RowBatch:
        """Return the sampled rows."""
        return self._read_batch(self.take_sample(selections))

    def sum_weights(self) -> Floats:
        """Read only the label and the weights."""
        names = [self._target, str(self.request.sample_weight)]
        sums = [
            self.reader.sum_weights(*(batch[name] for name in names))
            for _, batch in self._scan.iter_columns(names)
        ]
        return np.sum(sums, axis=0)

    def take_sample(self, selections: list[BatchSelection]) -> Data:
        """Return the sampled rows, and release each first-phase batch after use."""
        batches = (take_rows(self._first_phase.popleft(), s.rows) for s in selections)
        frame = nw.from_native(_concat_batches(batches), eager_only=True)
        for name in selections[0].columns:
            values = np.concatenate([s.columns[name] for s in selections])
            series = nw.new_series(name, values, backend=frame.implementation)
            frame = frame.with_columns(series)
        return frame.to_native()

    def _iter_bernoulli(
        self, parts: Integers | None, rates: Floats, seed: int, title: str
    ) -> Iterator[Data]:
        rng = np.random.default_rng(seed)
        total = int(self._population.counts.sum()) if parts is None else None
        with self._make_progress_bar(title, total) as bar:
            for batch in self._scan.iter_rows(parts):
                codes = self.reader.read_codes(batch[self._target])
                rows = draw_bernoulli_sample(codes, rates, rng)
                bar.update(len(batch))
                if len(rows):
                    yield batch if len(rows) == len(batch) else take_rows(batch, rows)

    def _read_batch(self, batch: Data) -> RowBatch:
        return self.reader.read_rows(batch, self.reader.read_codes(batch[self._target]))

    def _make_progress_bar(self, title: str, total: int | None = None) -> tqdm:
        disable = not self.settings.verbose
        return tqdm(None, title, total, disable=disable, unit=" rows", unit_scale=True)


def _concat_batches(batches: Iterable[Data]) -> Data:
    return nw.concat([nw.from_native(b, eager_only=True) for b in batches]).to_native()
