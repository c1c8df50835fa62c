"""Read the columns of an array or a frame by index, for any frame library."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from imbsample._data.arrow import cast_views
from imbsample._data.labels import is_missing
from imbsample._utils import Data, Floats, Integers, Matrix

UNIX_EPOCH = 86400.0 * date(1970, 1, 1).toordinal()  # as by `convert_to_float`
MIN_VECTORIZED_ROWS = 32  # for fewer rows, a Python loop is faster than a frame library


class Kind(Enum):
    """The kind of a column, inferred from its dtype."""

    NUMBER = auto()
    TIME = auto()
    CATEGORY = auto()  # nominal, even if the levels are numbers
    OTHER = auto()  # text, objects or lists, classified by their values


_KINDS = dict.fromkeys("biuf", Kind.NUMBER) | dict.fromkeys("mM", Kind.TIME)


class Factors(NamedTuple):
    """A column as `levels[codes]`. Missing and nested values have the level None."""

    codes: Integers
    levels: list[Hashable]


class ArrayColumns:
    """The columns of a NumPy array. The frame readers follow its interface."""

    def __init__(self, table: Data) -> None:
        self.table = table

    def get_kinds(self) -> list[Kind]:
        """Return the kind of each column."""
        return [_KINDS.get(self.table.dtype.kind, Kind.OTHER)] * self.table.shape[1]

    def read_numbers(self, columns: Sequence[int]) -> Floats:
        """Return these columns, which were numbers in `fit`, as floats."""
        is_all_columns = len(columns) == self.table.shape[1]
        if self.table.dtype.kind not in "biuf":
            return self._parse_columns(columns)
        return as_floats(self.table if is_all_columns else self.table[:, columns])

    def read_values(self, j: int) -> np.ndarray:
        """Return one column."""
        return self.table[:, j]

    def read_seconds(self, j: int) -> Floats:
        """Return a column of times or durations in seconds, NaN where missing."""
        if (values := self.read_values(j)).dtype.kind in "mM":
            return _convert_to_seconds(values)
        codes, levels = self.factorize(j)  # objects, or only missing values
        seconds = [
            convert_to_float(v) - UNIX_EPOCH * isinstance(v, date) for v in levels
        ]
        return np.array(seconds)[codes]

    def factorize(self, j: int) -> Factors:
        """Return the distinct values of a column, and the code of each row."""
        return _factorize(self.read_values(j).tolist())

    def parse_numbers(self, j: int) -> Floats:
        """Return a column of objects or text as numbers, NaN where it has none."""
        codes, levels = self.factorize(j)
        return np.array([convert_to_float(level) for level in levels], float)[codes]

    def _parse_columns(self, columns: Sequence[int]) -> Floats:
        return np.array([self.parse_numbers(j) for j in columns]).T

    def read_vectors(self, j: int, width: int) -> Floats:
        """Return a column of lists as (n_rows, width); other cells become NaN."""
        cells = self.read_values(j)
        if cells.shape[1:] == (width,):
            return as_floats(cells)
        has_width = np.array([get_vector_width(cell) == width for cell in cells])
        out = np.full((len(cells), width), np.nan, np.float32)
        vectors = np.array(cells[has_width].tolist(), np.float32)
        out[has_width] = vectors.reshape(-1, width)
        return out


class PandasColumns(ArrayColumns):
    """pandas is read directly: narwhals rejects duplicate column names."""

    def get_kinds(self) -> list[Kind]:
        return [
            Kind.CATEGORY if dtype == "category" else _KINDS.get(dtype.kind, Kind.OTHER)
            for dtype in self.table.dtypes
        ]

    def read_numbers(self, columns: Sequence[int]) -> Floats:
        is_all_columns = len(columns) == self.table.shape[1]
        selected = self.table if is_all_columns else self.table.iloc[:, columns]
        dtypes = set(selected.dtypes)
        if all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
            return selected.to_numpy(np.result_type(np.float32, *dtypes))
        if all(dtype.kind in "biuf" for dtype in dtypes):
            return selected.astype(np.float64).to_numpy()
        return self._parse_columns(columns)

    def read_values(self, j: int) -> np.ndarray:
        return self.table.iloc[:, j].to_numpy(object)

    def read_seconds(self, j: int) -> Floats:
        column = self.table.iloc[:, j]
        if hasattr(column.dtype, "pyarrow_dtype"):  # pandas would box every value
            return _convert_to_seconds(np.asarray(column.array.__arrow_array__()))
        if column.dtype.kind not in "mM":
            return super().read_seconds(j)
        unit = np.dtype(f"{column.dtype.kind}8[us]")
        times = column.array.to_numpy(unit, na_value=unit.type("NaT", "us"))
        return _convert_to_seconds(times)

    @cached_property
    def _cells(self) -> list[list]:
        """All values by column: one call for a few rows, not one a column."""
        return self.table.to_numpy(object).T.tolist()

    def factorize(self, j: int) -> Factors:
        if len(self.table) < MIN_VECTORIZED_ROWS:
            return _factorize(self._cells[j])
        column = self.table.iloc[:, j].array
        try:
            codes, distinct = column.factorize()
        except TypeError, NotImplementedError:  # a list in a cell
            return super().factorize(j)
        levels = [*np.asarray(distinct, dtype=object).tolist(), None]
        return Factors(np.where(codes < 0, len(distinct), codes), levels)


class NarwhalsColumns(ArrayColumns):
    """The columns of a polars frame, a pyarrow table or the like."""

    def __init__(self, table: Data) -> None:
        self.table = nw.from_native(cast_views(table), eager_only=True)

    def get_kinds(self) -> list[Kind]:
        return [self._get_kind(dtype) for dtype in self.table.schema.dtypes()]

    @staticmethod
    def _get_kind(dtype: nw.dtypes.DType) -> Kind:
        if dtype == nw.Boolean or dtype.is_numeric():
            return Kind.NUMBER
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return Kind.TIME
        return Kind.CATEGORY if dtype in (nw.Categorical, nw.Enum) else Kind.OTHER

    def read_numbers(self, columns: Sequence[int]) -> Floats:
        selected = self.table[:, list(columns)]
        if set(map(self._get_kind, set(selected.schema.dtypes()))) - {Kind.NUMBER}:
            return self._parse_columns(columns)
        # Decimals, and booleans with missing values, would convert to objects.
        arrays = []
        for column in selected.iter_columns():
            is_boxed = column.dtype in (nw.Decimal, nw.Boolean)
            arrays.append((column.cast(nw.Float64) if is_boxed else column).to_numpy())
        return as_floats(np.array(arrays)).T

    def read_values(self, j: int) -> np.ndarray:
        return self.table[:, j].to_numpy()

    def factorize(self, j: int) -> Factors:
        column = self.table[:, j]
        if self._get_kind(column.dtype) is Kind.CATEGORY:
            column = column.cast(nw.String)
        is_ns = getattr(column.dtype, "time_unit", "") == "ns"
        if column.implementation.is_polars() and (is_ns or column.dtype == nw.Time):
            return _factorize_nanoseconds(column)
        is_primitive = column.dtype in (nw.String, nw.Date) or column.dtype.is_integer()
        if len(column) < MIN_VECTORIZED_ROWS or not is_primitive:
            return _factorize(column.to_list())
        levels = column.drop_nulls().unique(maintain_order=True).to_list()
        if not levels:
            return Factors(np.zeros(len(column), np.intp), [None])
        codes = column.replace_strict(
            levels, list(range(len(levels))), default=len(levels), return_dtype=nw.Int32
        )
        return Factors(codes.fill_null(len(levels)).to_numpy(), [*levels, None])


def get_column_reader(table: Data) -> ArrayColumns:
    """Return the reader for a dense result of `as_table`."""
    if isinstance(table, np.ndarray):
        return ArrayColumns(table)
    return (PandasColumns if is_pandas_dataframe(table) else NarwhalsColumns)(table)


def as_floats(values: Matrix) -> Matrix:
    """Return float32 if the cast is lossless, and float64 otherwise."""
    is_lossless = values.dtype.kind != "O" and np.can_cast(values.dtype, np.float32)
    return values.astype(np.float32 if is_lossless else np.float64, copy=False)


def convert_to_float(value: object) -> float:
    """Return a number, a numeral, a date or a duration as a float; otherwise NaN."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date) and value == value:
        time_of_day = value if isinstance(value, datetime) else datetime.min
        hours = 24 * value.toordinal() + time_of_day.hour
        return 3600.0 * hours + 60 * time_of_day.minute + time_of_day.second
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)  # type: ignore[arg-type]
    return np.nan


def get_vector_width(cell: object) -> int:
    """Return the length of a list or array of numbers, and 0 for anything else."""
    if isinstance(cell, list | tuple):
        return len(cell) if cell and isinstance(cell[0], int | float | np.number) else 0
    is_vector = isinstance(cell, np.ndarray) and cell.ndim == 1
    return len(cell) if is_vector and cell.dtype.kind in "biuf" else 0  # type: ignore[attr-defined, arg-type]


def _factorize(values: list) -> Factors:
    nested = tuple(k for k in set(map(type, values)) if not issubclass(k, Hashable))
    if nested:
        values = [None if isinstance(v, nested) else v for v in values]
    code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
    return Factors(codes, [None if is_missing(level) else level for level in code_of])


def _factorize_nanoseconds(column: nw.Series) -> Factors:
    """Factorize polars times, which `to_list` would truncate to microseconds."""
    ticks = column.cast(nw.Int64)
    codes, levels = _factorize(ticks.to_list())
    values = column[np.unique(codes, return_index=True)[1]].to_list()
    exact_type = np.datetime64 if column.dtype == nw.Datetime else np.timedelta64
    for index, tick in enumerate(levels):
        if isinstance(tick, int) and tick % 1000:
            values[index] = exact_type(tick, "ns")
    return Factors(codes, values)


def _convert_to_seconds(times: np.ndarray) -> Floats:
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
