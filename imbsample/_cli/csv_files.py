"""Read CSV as text, type its columns without changing an identifier, and write it."""

import csv
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet
from tqdm.auto import tqdm

from imbsample._utils import Integers

BLOCK_BYTES = 2**22  # of text in a batch; also the longest row
COMPRESSION_SUFFIXES = ".gz", ".bz2", ".zst", ".lz4"
# A column gets the first type that holds all of its values.
CANDIDATE_TYPES = (
    pa.int64(),
    pa.float64(),
    pa.bool_(),
    pa.date32(),
    pa.timestamp("us"),
    pa.timestamp("us", "UTC"),
)
# A leading zero, a telephone number, hexadecimal, or more digits than int64 holds.
IDENTIFIER_PATTERN = r"^(0\d+|\+\d{7,}|0[xX][0-9a-fA-F]+|-?\d{19,})$"
# A number in any locale, with grouping, a currency or a percent sign.
NUMBER_PATTERN = (
    r"^[-+\x{2212}(\p{Sc}\pZ]*(\d{1,3}([.,'\x{2019}\pZ]\d{2,3})*[.,'\x{2019}\pZ]\d{3}|\d+)"
    r"([.,]\d+)?([eE][-+]?\d+)?[-%)\p{Sc}\pZ]*$"
)
FORMAT_HINT = (
    "Set --delimiter (such as ';' or '\\t') if it is not a comma, --skip-rows if lines "
    "precede the header, or --encoding (such as cp1252 or utf-16) if it is not UTF-8."
)


def is_csv(path: Path) -> bool:
    """Return whether the name of `path` denotes delimited text."""
    return _get_format_suffix(path) in (".csv", ".tsv", ".txt")


def _get_format_suffix(path: Path) -> str:
    is_compressed = path.suffix in COMPRESSION_SUFFIXES
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def _get_delimiter(path: Path, options: Namespace) -> str:
    return options.delimiter or ("\t" if _get_format_suffix(path) == ".tsv" else ",")


class CsvInput:
    """A CSV file, read a batch at a time.

    pyarrow's own type inference reads only the first block, and converts 007 to 7.
    """

    def __init__(self, options: Namespace) -> None:
        self._options = options
        null_values = [*arrow_csv.ConvertOptions().null_values, *options.null_values]
        self._null_values = pa.array(null_values)
        self.row_count = 0  # set by each pass
        self.types = self._infer_types()
        self.index_name = "_" * (1 + max(map(len, self.types)))

    def write_parquet(self, path: Path) -> None:
        """Write the typed columns, and each row's index as `index_name`."""
        schema = pa.schema({**self.types, self.index_name: pa.int64()})
        with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for start, batch in self._iter_batches("Converting"):
                columns = [self._convert(batch[k], t) for k, t in self.types.items()]
                indices = np.arange(start, start + len(batch))
                writer.write_batch(pa.record_batch([*columns, indices], schema=schema))

    def take_rows(self, indices: Integers) -> pa.Table:
        """Return the original text of the rows at the ascending `indices`."""
        batches = []
        for start, batch in self._iter_batches("Copying"):
            first, last = np.searchsorted(indices, [start, start + len(batch)])
            batches.append(batch.take(indices[first:last] - start))
        return pa.Table.from_batches(batches)

    def _iter_batches(self, title: str) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield (index of the first row, text) pairs, without the empty rows."""
        options, start = self._options, 0
        disable = not options.progress
        try:
            with (
                self._open_reader() as reader,
                tqdm(desc=title, disable=disable, unit=" rows", unit_scale=True) as bar,
            ):
                names = [name.strip() for name in reader.schema.names]
                for batch in reader:
                    has_value = reduce(pc.or_, map(pc.is_valid, batch.columns))
                    rows = batch.filter(has_value).rename_columns(names)
                    yield start, rows
                    start += len(rows)
                    bar.update(len(rows))
            self.row_count = start
        except (pa.ArrowInvalid, UnicodeError, LookupError) as error:
            raise ValueError(
                f"Cannot read {str(options.input)!r}: {error}. {FORMAT_HINT}"
            ) from error

    def _open_reader(self) -> arrow_csv.CSVStreamingReader:
        options = self._options
        return arrow_csv.open_csv(
            options.input,
            arrow_csv.ReadOptions(
                use_threads=False,  # so that a parse error has its row number
                block_size=BLOCK_BYTES,
                skip_rows=options.skip_rows,
                encoding=options.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=_get_delimiter(options.input, options),
                newlines_in_values=True,
            ),
            arrow_csv.ConvertOptions(
                default_column_type=pa.string(),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _check_header(self, names: list[str]) -> None:
        options = self._options
        if len(names) == 1:
            raise ValueError(f"INPUT has only one column, {names[0]!r}. {FORMAT_HINT}")
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"INPUT has {count} columns named {name!r}. Give each a distinct name, "
                "or set --skip-rows if lines precede the header."
            )
        for option in ("target", "features", "stratify", "text_columns"):
            value = getattr(options, option) or []
            for name in [value] if isinstance(value, str) else value:
                if name not in names:
                    raise ValueError(
                        f"--{option.replace('_', '-')} {name!r} is not a column of "
                        f"INPUT, whose header begins with {names[:8]}."
                    )

    def _infer_types(self) -> dict[str, pa.DataType]:
        """Return each column's type, and reject numbers that would be read as text."""
        options = self._options
        candidates: dict[str, list[pa.DataType]] = {}
        invalid_values: dict[str, str] = {}  # the first that is not a number
        number_margins: Counter[str] = Counter()  # numbers minus other values
        for _, batch in self._iter_batches("Reading"):
            if not candidates:
                self._check_header(batch.schema.names)
                candidates = {name: [*CANDIDATE_TYPES] for name in batch.schema.names}
                candidates |= {name: [] for name in options.text_columns or []}
            for name, types in candidates.items():
                values = self._convert(batch[name], None).drop_null()
                if types and _count_matches(values, IDENTIFIER_PATTERN):
                    types.clear()
                    invalid_values.pop(name, None)
                was_numeric = pa.float64() in types
                types[:] = [t for t in types if self._is_convertible(values, t)]
                if was_numeric and pa.float64() not in types:
                    invalid_values[name] = self._find_invalid_number(values)
                if pa.float64() in types:
                    number_margins[name] += len(values)
                elif name in invalid_values:
                    match_count = _count_matches(values, NUMBER_PATTERN)
                    number_margins[name] += 2 * match_count - len(values)
        if not candidates:
            raise ValueError(f"INPUT {str(options.input)!r} has no data rows.")
        for name, value in invalid_values.items():
            is_used = name in [*(options.features or candidates), options.target]
            if is_used and not candidates[name] and number_margins[name] > 0:
                raise ValueError(
                    f"Column {name!r} is mostly numbers, but {value!r} is not a plain "
                    f"number with --decimal {options.decimal!r}. Set --decimal, add it "
                    "to --null-values, or add the column to --text-columns."
                )
        return {name: [*types, pa.string()][0] for name, types in candidates.items()}

    def _convert(self, text: pa.Array, dtype: pa.DataType | None) -> pa.Array:
        """Trim and cast `text`. With None, only replace the missing-value markers."""
        values = pc.utf8_trim_whitespace(text)
        if dtype == pa.string():  # "NA" may be a country
            return values
        values = pc.if_else(pc.is_in(values, self._null_values), None, values)
        return values if dtype is None else self._cast(values, dtype)

    def _cast(self, values: pa.Array, dtype: pa.DataType) -> pa.Array:
        if dtype == pa.float64() and self._options.decimal == ",":
            # A point would group thousands, so 1.234 must fail to parse.
            values = pc.replace_substring(values, ".", " ")
            values = pc.replace_substring(values, ",", ".")
        return values.cast(dtype)

    def _is_convertible(self, values: pa.Array, dtype: pa.DataType) -> bool:
        try:
            self._cast(values, dtype)
        except pa.ArrowInvalid:
            return False
        return True

    def _find_invalid_number(self, values: pa.Array) -> str:
        """Return the first value that does not convert, by bisection."""
        while (middle := len(values) // 2) > 0:
            is_valid = self._is_convertible(values[:middle], pa.float64())
            values = values[middle:] if is_valid else values[:middle]
        return values[0].as_py()


def _count_matches(values: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(values, pattern).true_count


def write_csv(table: pa.Table, file: BinaryIO, options: Namespace) -> None:
    """Write UTF-8 with minimal quoting; pyarrow's writer would quote all text."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            text = column.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"Column {name!r} has type {column.type}, which CSV cannot hold. Use "
                "an OUTPUT that ends in .parquet."
            ) from error
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            text = pc.replace_substring(text, ".", options.decimal)
        columns.append(text)
    stream = TextIOWrapper(file, "utf-8", newline="")
    delimiter = _get_delimiter(options.output, options)
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(table.column_names)
    for batch in pa.table(columns, table.column_names).to_batches(2**14):
        writer.writerows(zip(*(c.to_pylist() for c in batch.columns), strict=True))
    stream.detach()  # flushes, and leaves `file` open
