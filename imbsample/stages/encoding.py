"""Encode any table as finite numbers, with imputation and one-hot columns."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from imbsample._data import (
    ArrayColumns,
    Kind,
    as_floats,
    as_table,
    check_columns,
    convert_to_float,
    get_column_reader,
    get_feature_names,
    get_vector_width,
    slice_rows,
)
from imbsample._persistence import Versioned
from imbsample._utils import Data, Floats, Integers, Matrix, Vector
from imbsample.stages._checks import as_dense

# Up to this width, a sparse matrix is read in dense blocks, which is faster and gives
# the same sample as the equivalent dense array.
MAX_DENSE_COLUMNS = 256
MAX_LEVELS = 16  # one-hot columns for each text column; more barely affect clusters
MIN_LEVEL_FREQUENCY = 0.005  # excludes identifiers
MIN_NUMERIC_RATIO = 0.9  # of a column's values, for it to be read as numeric
SUMMARY_SAMPLE_SIZE = 1024  # rows that determine a column's kind, median and range


class Encoded(NamedTuple):
    """A block of encoded rows, read once for both the distances and the pilot.

    Attributes
    ----------
    numbers : ndarray or CSR array of shape (n_rows, n_numbers)
        Finite, or NaN for a missing value.
    levels : ndarray of shape (n_text_columns, n_rows)
        Each row's level: 1 is the most frequent, and 0 is missing or unknown.
    has_gaps : bool
        Whether `numbers` holds a NaN.
    """

    numbers: Matrix
    levels: Integers
    has_gaps: bool

    def at(self, rows: Integers | slice) -> Encoded:
        """Return the subset `rows`."""
        return Encoded(self.numbers[rows], self.levels[:, rows], self.has_gaps)


class Encoder(Versioned, TransformerMixin, BaseEstimator):
    """Impute and one-hot encode any table, for computing distances.

    Numbers and booleans are unchanged, times become seconds, and a column of lists or
    arrays becomes as many columns. A missing value, or a non-numeric token among
    numbers, becomes the column's median, and infinity its maximum or minimum. Each of
    the 16 most frequent levels of a text or categorical column gets a one-hot column,
    if it occurs twice and in 0.5% of the rows. Sparse input of over 256 columns stays
    sparse, with zero for a missing value.

    Attributes
    ----------
    levels_ : dict of int to list
        The levels that have a column, by index of the text column. They follow
        the numeric columns in the output.

    Examples
    --------
    >>> from imbsample.stages import Encoder
    >>> Encoder().fit_transform([[1, "a"], [None, "a"], [3, "b"], [8, "b"]])
    array([[1., 1., 0.],
           [3., 1., 0.],
           [3., 0., 1.],
           [8., 0., 1.]])
    """

    def fit(self, X: Data, y: Vector = None) -> Self:
        """Learn the kind, the levels, the median and the range of each column."""
        table = as_table(X)
        self.n_features_in_ = table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names := get_feature_names(X):
            self.feature_names_in_ = np.array(names, dtype=object)
        self._sparse = sparse.issparse(table) and table.shape[1] > MAX_DENSE_COLUMNS
        self.levels_: dict[int, list[Hashable]] = {}
        # Column indices, by kind.
        self._numbers = list(range(table.shape[1]))
        self._times: list[int] = []
        self._objects: list[int] = []
        self._vectors: dict[int, int] = {}  # to their width
        self._level_codes: dict[int, dict[Hashable, int]] = {}
        self._categories: set[int] = set()
        if self._sparse:
            return self
        step = max(1, table.shape[0] // SUMMARY_SAMPLE_SIZE)
        sample = get_column_reader(as_dense(slice_rows(table, slice(0, None, step))))
        if not sparse.issparse(table):
            self._infer_column_kinds(get_column_reader(table), sample)
        self._low, self._fill, self._high = _compute_summary(self._read_numbers(sample))
        return self

    def transform(self, X: Data) -> Matrix:
        """Return `X` encoded; finite floats are returned without a copy."""
        check_is_fitted(self, "levels_")
        table, names = as_table(X), getattr(self, "feature_names_in_", [])
        check_columns(type(self).__name__, self.n_features_in_, names, table)
        return self.expand(self.read(table))

    def read(self, table: Data) -> Encoded:
        """Return the numbers and levels of an array or frame like the one in `fit`."""
        levels = np.zeros((len(self._level_codes), table.shape[0]), np.int32)
        if self._sparse:
            if not sparse.issparse(table):
                table = get_column_reader(table).read_numbers(range(table.shape[1]))
            return Encoded(_impute_sparse(table), levels, False)
        columns = get_column_reader(as_dense(table))
        for out, (j, code_of) in zip(levels, self._level_codes.items(), strict=True):
            codes, uniques = self._factorize(columns, j)
            out[:] = np.fromiter(map(code_of.get, uniques, repeat(0)), np.int32)[codes]
        numbers = self._read_numbers(columns)
        if np.isfinite(numbers).all():
            return Encoded(numbers, levels, False)
        if (infinite := np.isinf(numbers)).any():
            numbers = np.where(infinite, numbers.clip(self._low, self._high), numbers)
        return Encoded(numbers, levels, True)

    def filled(self, encoded: Encoded) -> Matrix:
        """Return the numbers, with missing values imputed by the column's median."""
        if not encoded.has_gaps:
            return encoded.numbers
        numbers = encoded.numbers.copy(order="K")
        np.copyto(numbers, self._fill, where=np.isnan(numbers))
        return numbers

    def expand(self, encoded: Encoded) -> Matrix:
        """Return the imputed numbers, then the one-hot columns of frequent levels."""
        numbers = self.filled(encoded)
        if not self.levels_:
            # One column at least, so that later steps have an input.
            return numbers if numbers.shape[1] else np.zeros((len(numbers), 1))
        codes = dict(zip(self._level_codes, encoded.levels, strict=True))
        one_hot = [
            codes[j] == np.arange(1, len(levels) + 1)[:, None]
            for j, levels in self.levels_.items()
        ]
        return np.concatenate([numbers.T, *one_hot], dtype=numbers.dtype).T

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self, "levels_")
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        out = [names[j] for j in self._numbers + self._times + self._objects]
        out += [f"{names[j]}_{i}" for j, n in self._vectors.items() for i in range(n)]
        out += [f"{names[j]}_{v}" for j, levels in self.levels_.items() for v in levels]
        return np.array(out or ["constant"], dtype=object)

    def _infer_column_kinds(self, columns: ArrayColumns, sample: ArrayColumns) -> None:
        """Assign each column a kind; `sample` holds a subset of the rows."""
        kinds = list(enumerate(columns.get_kinds()))
        self._numbers = [j for j, kind in kinds if kind is Kind.NUMBER]
        self._times = [j for j, kind in kinds if kind is Kind.TIME]
        self._categories = {j for j, kind in kinds if kind is Kind.CATEGORY}
        for j, kind in kinds:
            if kind is Kind.CATEGORY:
                self._fit_levels(columns, j, one_hot=True)
            elif kind is Kind.OTHER:
                codes, uniques = sample.factorize(j)
                present = [uniques[code] for code in codes if uniques[code] is not None]
                has_text = any(isinstance(value, str) for value in uniques)
                if width := _infer_vector_width(sample.read_values(j)):
                    self._vectors[j] = width
                elif is_numeric := _is_numeric(present):
                    self._objects.append(j)
                # Numeric strings may be codes, so the pilot gets their levels as well.
                if not width and (has_text or not is_numeric):
                    self._fit_levels(columns, j, one_hot=not is_numeric)

    def _fit_levels(self, columns: ArrayColumns, j: int, one_hot: bool) -> None:
        codes, uniques = self._factorize(columns, j)
        counts = np.bincount(codes, minlength=len(uniques))
        by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        order = [code for code in by_count.tolist() if uniques[code] is not None]
        if order:
            self._level_codes[j] = {uniques[code]: i for i, code in enumerate(order, 1)}
        min_count = MIN_LEVEL_FREQUENCY * len(codes)
        frequent = [uniques[c] for c in order[:MAX_LEVELS] if counts[c] >= min_count]
        if one_hot and frequent:
            self.levels_[j] = frequent

    def _factorize(self, columns: ArrayColumns, j: int) -> tuple[Integers, list]:
        """Return codes and levels. Categories become strings, in any frame library."""
        codes, raw = columns.factorize(j)
        if j not in self._categories:
            return codes, raw
        # A missing value converts integers to floats, and 7.0 must remain the level 7.
        ints = (int(v) if isinstance(v, float) and v.is_integer() else v for v in raw)
        return codes, [None if level is None else str(level) for level in ints]

    def _read_numbers(self, columns: ArrayColumns) -> Floats:
        """Return all columns but the text columns, as (n_rows, n_numbers)."""
        parts = [columns.read_numbers(self._numbers)] if self._numbers else []
        parts += [columns.read_seconds(j)[:, None] for j in self._times]
        parts += [columns.parse_numbers(j)[:, None] for j in self._objects]
        parts += [columns.read_vectors(j, width) for j, width in self._vectors.items()]
        if not parts:
            return np.zeros((columns.table.shape[0], 0), np.float32)
        return parts[0] if len(parts) == 1 else np.concatenate([p.T for p in parts]).T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _infer_vector_width(cells: np.ndarray) -> int:
    """Return the length that most cells have, if they are vectors of numbers."""
    if cells.ndim == 2:
        return cells.shape[1] if cells.dtype.kind in "biuf" else 0
    counts = np.bincount([get_vector_width(cell) for cell in cells])
    width = int(counts[1:].argmax()) + 1 if len(counts) > 1 else 0
    # Lists of varying length are collections, not coordinates.
    return (
        width if width and counts[width] >= MIN_NUMERIC_RATIO * counts[1:].sum() else 0
    )


def _is_numeric(present: list[Hashable]) -> bool:
    """Return whether the non-missing values are numeric, apart from invalid tokens."""
    floats = {value: convert_to_float(value) for value in set(present)}
    numbers = [value for value in present if not np.isnan(floats[value])]
    if any(isinstance(v, str) for v in numbers):
        # A few distinct numeric strings are labels. One token may fill most rows.
        return len(set(numbers)) > max(MAX_LEVELS, MIN_NUMERIC_RATIO * len(floats) - 1)
    return (
        len(numbers) >= MIN_NUMERIC_RATIO * len(present)
        or len(set(numbers)) > MAX_LEVELS
    )


def _compute_summary(numbers: Floats) -> Floats:
    """Return the minimum, median and maximum of each column's finite values, or 0."""
    ordered = np.where(np.isfinite(numbers), numbers, np.nan).T.copy()
    ordered.sort(axis=1)
    last = np.count_nonzero(~np.isnan(ordered), axis=1) - 1
    return np.nan_to_num(ordered[np.arange(len(last)), [0 * last, last // 2, last]])


def _impute_sparse(table: Data) -> Matrix:
    out = as_floats(sparse.csr_array(table))
    if out.has_canonical_format and np.isfinite(out.data).all():
        return out
    out = out.copy()
    out.sum_duplicates()
    largest = np.abs(out.data[np.isfinite(out.data)]).max(initial=1)
    np.nan_to_num(out.data, copy=False, posinf=largest, neginf=-largest)
    return out
