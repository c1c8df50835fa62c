"""Check a classification target and encode it as small integer codes."""

from collections.abc import Sequence
from math import prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from imbsample._data.arrow import cast_views
from imbsample._data.rows import check_in_memory
from imbsample._utils import Floats, Integers, Mask

MAX_NEGLIGIBLE_SIZE = 9  # a class with more rows can be learned
MIN_SIZE_RATIO = 5  # successive class sizes of a long-tailed target differ by less
MAX_CLASSES = 2000  # tables by class and stratum, or by two classes, fit in memory
MAX_SINGLETON_CLASSES = 20  # more are rejected if they are also most of the rows

_MISSING_MESSAGE = "y has a missing label. Drop those rows, or give them a class."
_IDENTIFIER_HINT = "Pass labels, not an identifier or an amount, or merge classes."
_CONTINUOUS_MESSAGE = (
    "Unknown label type: continuous. y must hold class labels; "
    "bin a numeric target into classes first."
)


class Labels(NamedTuple):
    """A target as sorted `classes`, one code per row, and the `counts` of each code."""

    classes: np.ndarray
    codes: np.ndarray
    counts: np.ndarray

    @property
    def minority(self) -> int:
        """Code of the smallest non-negligible class; the last one in a tie."""
        return find_minority_class(self.counts)


def find_minority_class(counts: np.ndarray) -> int:
    """Return the index of the smallest class that is not negligible."""
    is_negligible = find_negligible_classes(counts)
    return find_smallest_class(np.where(is_negligible, np.inf, counts))


def find_negligible_classes(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the classes that are too small to set the size of the others.

    A negligible class, such as a mistyped label, has a few rows and is much smaller
    than at least two other classes. An empty class is negligible too.
    """
    ordered = np.sort(counts)
    below, above = ordered[:-2], ordered[1:-1]
    is_separated = (above >= MIN_SIZE_RATIO * below) & (above > 0)
    return counts <= below[is_separated & (below <= MAX_NEGLIGIBLE_SIZE)].max(initial=0)


def find_smallest_class(counts: np.ndarray) -> int:
    """Return the index of the smallest count, the last one in a tie."""
    return len(counts) - 1 - int(np.argmin(counts[::-1]))


def compute_contingency_table(
    keys: Sequence[Integers | Mask],
    shape: tuple[int, ...],
    weights: Floats | Mask | None = None,
) -> np.ndarray:
    """Return the row count or sum of `weights` in each cell that `keys` index."""
    cells = np.ravel_multi_index(tuple(keys), shape)
    return np.bincount(cells, weights, prod(shape)).reshape(shape)


def is_missing(value: Any) -> bool:
    """Return whether one value is None, NaN, NaT or pandas.NA."""
    # NaN and NaT differ from themselves, and pandas.NA compares to NA.
    return value is None or str(value == value) != "True"


def encode_labels(y: Any) -> Labels:
    """Encode a target that has two classes or more."""
    labels = read_labels(y)
    check_classes(labels.classes)
    singleton_count, row_count = int(np.sum(labels.counts == 1)), len(labels.codes)
    if singleton_count > max(MAX_SINGLETON_CLASSES, row_count / 2):
        raise ValueError(
            f"y has {singleton_count:,} classes of a single row among {row_count:,} "
            f"rows. {_IDENTIFIER_HINT}"
        )
    return labels


def check_classes(classes: np.ndarray) -> None:
    """Reject a target with no rows or a single class."""
    if len(classes) == 0:
        raise ValueError("y has no rows (0 samples). Pass at least one row per class.")
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class ({classes.tolist()[0]!r}); two or more are needed. "
            "In cross-validation, use stratified folds."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            f"{_IDENTIFIER_HINT}"
        )


def read_labels(y: Any) -> Labels:
    """Encode integer, text, boolean, categorical or one-hot labels of any count."""
    values = _as_vector(cast_views(y))
    if len(values) == 0:
        return Labels(values, np.zeros(0, np.uint8), np.zeros(0, np.intp))
    if values.dtype.kind in "OT":
        classes, codes = _encode_objects(values)
    elif values.dtype.kind in "biuf":
        classes, codes = _encode_numbers(values)
    elif values.dtype.kind in "mM" and np.isnat(values).any():
        raise ValueError(_MISSING_MESSAGE)
    else:
        classes, codes = np.unique(values, return_inverse=True)
    codes = codes.astype(np.min_scalar_type(len(classes)), copy=False)
    if len(classes) == 2:
        n_ones = np.count_nonzero(codes)
        return Labels(classes, codes, np.array([len(codes) - n_ones, n_ones]))
    return Labels(classes, codes, np.bincount(codes))


def _as_vector(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    check_in_memory(y)
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(_MISSING_MESSAGE)
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        values = np.asarray(y, dtype=object)  # or NaN would become the class "nan"
    if values.ndim == 1:
        return values
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim == 2:
        is_one = values == 1
        if (is_one | (values == 0)).all() and (is_one.sum(axis=1) == 1).all():
            return is_one.argmax(axis=1)
    raise ValueError(
        "Multilabel and multioutput targets are not supported. Pass one label "
        f"per row, or a one-hot matrix with one 1 per row; y has shape {values.shape}."
    )


def _encode_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = values.min(), values.max()
    if np.isnan(low):
        raise ValueError(f"Input y contains NaN: {_MISSING_MESSAGE}")
    if np.isinf(low) or np.isinf(high):
        raise ValueError("Input y contains infinity. Give those rows a class.")
    is_high = values == high
    # Two classes need no sort.
    if low != high and (is_high | (values == low)).all():
        classes, codes = np.array([low, high]), is_high.view(np.uint8)
    else:
        classes = np.unique(values)
        codes = np.searchsorted(classes, values)
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(_CONTINUOUS_MESSAGE)
    return classes, codes


def _encode_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items = values.tolist()
    distinct = set(items)
    if any(map(is_missing, distinct)):
        raise ValueError(_MISSING_MESSAGE)
    if any(isinstance(v, Real) and v % 1 for v in distinct):
        raise ValueError(_CONTINUOUS_MESSAGE)
    try:
        ordered = sorted(distinct)
    except TypeError:
        types = " and ".join(sorted({type(v).__name__ for v in distinct}))
        raise ValueError(f"y mixes {types} labels. Cast them to one type.") from None
    code_of = {label: code for code, label in enumerate(ordered)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    is_text = isinstance(ordered[0], str)
    return np.array(ordered, dtype=object if is_text else None), codes
