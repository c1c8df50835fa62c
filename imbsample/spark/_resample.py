"""Run the sampler over the partitions of a Spark DataFrame."""

import pickle
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from imbsample._engine import (
    MAX_CELLS,
    BatchReader,
    BatchSelection,
    Counts,
    LazySource,
    Request,
    count_strata,
    get_batch_size,
    make_weight_error,
)
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    DiversifiedUnderSampler,
    RowBatch,
    make_source_changed_error,
)
from imbsample._utils import Floats, Integers
from imbsample.spark._tasks import FirstPhaseTask, Summary

MAX_VECTOR_SIZE = 4096  # ML vectors are read densely: 160 MB in a 10,000-row batch
MAX_BROADCAST_ROWS = 2**23  # first-phase rows in a broadcast join: about 400 MB
TIME_TYPES = types.DateType, types.TimestampType
HASHABLE_TYPES = types.NumericType, types.StringType, types.BinaryType, VectorUDT


def fit_resample(
    sampler: DiversifiedUnderSampler,
    table: DataFrame,
    target: str,
    weight_column: str | None = None,
    offset_column: str | None = None,
) -> DataFrame:
    """Under-sample a Spark DataFrame, with exact class counts.

    The rows are chosen now, in three jobs. Spark Bernoulli-samples the majority classes
    before any row reaches Python, and caches the first-phase sample, which the result
    reads. The driver gets a bounded sample and a few bytes for each first-phase row.

    Parameters
    ----------
    sampler : DiversifiedUnderSampler
        It is fitted in place, and gets `report_`.
    table : pyspark.sql.DataFrame
        The executors must have imbsample installed.
    target : str
        The column that holds the label.
    weight_column : str, default=None
        Adds a column with the number of input rows that each row represents.
    offset_column : str, default=None
        Adds a column with the `offset` of each row. With more than two classes it
        adds one for each, named ``f"{offset_column}_{label}"``.

    Returns
    -------
    pyspark.sql.DataFrame
        The kept rows, with all their columns.

    Examples
    --------
    >>> import imbsample.spark
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.getOrCreate()
    >>> table = spark.range(5000).selectExpr("id AS x", "id >= 4950 AS fault")
    >>> sampler = imbsample.DiversifiedUnderSampler(random_state=0)
    >>> kept = imbsample.spark.fit_resample(sampler, table, "fault", "weight")
    >>> kept.count(), kept.columns
    (100, ['x', 'fault', 'weight'])
    """
    source = SparkSource(sampler, Request(target, weight_column, offset_column), table)
    try:
        return source.take_sample(source.fit_sampler())
    except BaseException:
        source.close()
        raise


class SparkSource(LazySource):
    """A DataFrame. Its columns are renamed by index, so that any name works."""

    def __init__(
        self, sampler: DiversifiedUnderSampler, request: Request, table: DataFrame
    ) -> None:
        if not isinstance(table, DataFrame) or table.isStreaming:
            raise ValueError(
                "table must be a Spark DataFrame that is not streaming; got "
                f"{type(table).__name__}. For data in memory, call model.fit(X, y) or "
                "sampler.fit_resample(X, y)."
            )
        super().__init__(sampler, request, table.columns, len(table.columns))
        self._aliases = [f"c{j}" for j in range(len(self.names))]
        self._table = table.toDF(*self._aliases)
        self._target = self.names.index(request.target)
        self._cached: DataFrame | None = None
        if request.sample_weight is not None:
            field = self._table.schema[self.names.index(request.sample_weight)]
            if not isinstance(field.dataType, types.NumericType | types.BooleanType):
                raise make_weight_error(f"a column of type {field.dataType.typeName()}")
            self._weight = F.col(field.name).cast("double")
            self._table = self._table.where(~self._weight.eqNullSafe(0))
        # Each ML vector among the features is read from an array after the last column.
        self._arrays: list[Column] = []
        self._feature_indices = list(self.features or [])
        for index, j in enumerate(self._feature_indices):
            if isinstance(table.schema[j].dataType, VectorUDT):
                self._feature_indices[index] = len(self._aliases) + len(self._arrays)
                self._arrays.append(self._as_array(j))

    def _check_new_columns(self, added: list[str | None]) -> None:
        # Spark's column names are case-insensitive.
        existing = {str(name).lower(): str(name) for name in self.names}
        super()._check_new_columns([n and existing.get(n.lower(), n) for n in added])

    def iter_counts(self) -> Iterator[tuple[int, Counts]]:
        """Count in Spark itself, as one partition."""
        keys = [F.col(self._aliases[j]) for j in (self._target, *(self.stratify or []))]
        named = [key.alias(f"k{i}") for i, key in enumerate(keys)]
        counts = self._table.groupBy(*named).count().limit(MAX_CELLS + 1).toArrow()
        by = counts.select(range(1, len(keys))) if self.stratify else None
        yield 0, count_strata(counts["k0"], by, counts["count"].to_numpy())

    def collect_sample(
        self, parts: Integers | None, rates: Floats, seed: int
    ) -> RowBatch | None:
        """Collect the sample."""
        table = self._draw_bernoulli(rates, seed).toArrow()
        if not len(table):
            return None
        self.batch_size = get_batch_size(table)
        return self._read_table(table)

    def draw_first_phase(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch | None]:
        """Annotate the Bernoulli sample on the executors, and cache the first phase."""
        self.close()
        fields = self._table.schema.fields
        rows = self._draw_bernoulli(rates, seed).withColumns({
            "hash": F.xxhash64(*map(_make_hashable, fields)),
            "partition": F.spark_partition_id(),
        })  # fmt: skip
        schema = types.StructType([*fields]).add("id", "long").add("summary", "binary")
        reader, batch_size = self._get_reader(), self.batch_size
        task = FirstPhaseTask(reader, annotator, self._target, len(fields), batch_size)
        self._cached = rows.mapInArrow(task, schema).persist()
        table = self._cached.where(F.isnotnull("summary")).select("summary").toArrow()
        summaries = map(pickle.loads, table["summary"].to_pylist())
        self._summaries: list[Summary] = sorted(summaries, key=lambda s: s.key)
        return [summary.annotated for summary in self._summaries]

    def collect_selection(self, selections: list[BatchSelection]) -> RowBatch:
        """Collect the sampled rows, and restore the order that the join may change."""
        ends = np.cumsum([len(selection.rows) for selection in selections])
        numbered = [
            BatchSelection(rows, {"index": np.arange(end - len(rows), end) * 1.0})
            for (rows, _), end in zip(selections, ends, strict=True)
        ]
        joined = self._join_selections(numbered, ["index"])
        table = joined.select(*self._aliases, *self._arrays, "index").toArrow()
        return self._read_table(table.sort_by("index"))

    def sum_weights(self) -> Floats:
        """Sum in Spark itself. An invalid weight replaces the sum of its class."""
        weight = F.coalesce(self._weight, F.lit(np.nan))
        total = F.when(F.min(weight) < 0, F.min(weight)).otherwise(F.sum(weight))
        sums = self._table.groupBy(self._aliases[self._target]).agg(total).toArrow()
        return self.reader.sum_weights(*sums.columns)

    def take_sample(self, selections: list[BatchSelection]) -> DataFrame:
        """Return the sampled rows, with the added columns."""
        added = list(selections[0].columns)
        values = [f"v{i}" for i in range(len(added))]
        sample = self._join_selections(selections, values).select(
            *self._aliases, *values
        )
        return sample.toDF(*map(str, self.names), *added)

    def _join_selections(
        self, selections: list[BatchSelection], values: list[str]
    ) -> DataFrame:
        """Join the sampling indicators to the first-phase rows, and filter on them."""
        assert self._cached is not None
        indicators = self._make_indicators(selections, values)
        if sum(self._batch_lengths) <= MAX_BROADCAST_ROWS:
            indicators = F.broadcast(indicators)
        error = F.raise_error(str(make_source_changed_error("rows")))
        joined = self._cached.where(F.isnotnull("id")).join(indicators, "id", "left")
        return joined.where(F.coalesce("is_kept", error))

    def close(self) -> None:
        """Unpersist the first-phase sample."""
        if self._cached is not None:
            self._cached.unpersist()

    def _make_indicators(
        self, selections: list[BatchSelection], names: list[str]
    ) -> DataFrame:
        """Return each first-phase row's id, sampling indicator and added values."""
        # One row for each batch, since Spark is slow to plan with a long local table.
        lists: dict[str, list[np.ndarray]] = {n: [] for n in ("is_kept", *names)}
        for selection, n_rows in zip(selections, self._batch_lengths, strict=True):
            columns = np.ones(len(selection.rows), bool), *selection.columns.values()
            for out, column in zip(lists.values(), columns, strict=True):
                out.append(np.zeros(n_rows, column.dtype))
                out[-1][selection.rows] = column
        first_ids = [summary.first_id for summary in self._summaries]
        packed = pa.table({"first_id": first_ids, **lists})
        rows = self._table.sparkSession.createDataFrame(packed).select(
            "first_id", F.posexplode(F.arrays_zip(*lists))
        )
        return rows.select((F.col("first_id") + F.col("pos")).alias("id"), "col.*")

    def _draw_bernoulli(self, rates: Floats, seed: int) -> DataFrame:
        label, labels = F.col(self._aliases[self._target]), self.reader.labels
        cases = [
            F.when(label == F.lit(labels[code]), float(rates[code]))
            for code in np.flatnonzero(rates < 1)
        ]
        rate = F.coalesce(*cases, F.lit(1.0))
        return self._table.where(F.rand(seed) < rate).select("*", *self._arrays)

    def _read_table(self, table: pa.Table) -> RowBatch:
        codes = self.reader.read_codes(table.column(self._target))
        return self._get_reader().read_rows(table, codes)

    def _get_reader(self) -> BatchReader:
        return replace(self.reader, features=self._feature_indices)

    def _as_array(self, j: int) -> Column:
        column = F.col(self._aliases[j])
        first = self._table.select(column).dropna().first()
        if first and first[0].size > MAX_VECTOR_SIZE:
            raise ValueError(
                f"Column {self.names[j]!r} holds vectors of {first[0].size:,} values, "
                f"and the limit is {MAX_VECTOR_SIZE:,}. Exclude it from features."
            )
        array = F.when(column.isNotNull(), vector_to_array(column, "float32"))
        return array.alias(f"a{j}")


def _make_hashable(field: types.StructField) -> Column:
    """Return a column that Spark can hash: nested ones may hold maps or variants."""
    data_type = field.dataType
    is_hashable = isinstance(data_type, HASHABLE_TYPES + TIME_TYPES) or (
        isinstance(data_type, types.ArrayType)
        and isinstance(data_type.elementType, types.NumericType)
    )
    return F.col(field.name) if is_hashable else F.col(field.name).cast("string")
