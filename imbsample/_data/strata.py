"""Group rows by the values of some columns."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from imbsample._data.columns import get_column_reader
from imbsample._data.tables import take_columns
from imbsample._utils import Data, Integers

type StratumKey = tuple[Hashable, ...]  # one value per column; None if missing


class ExplicitStrata(NamedTuple):
    """The distinct `keys` of the strata, and the stratum code of each row."""

    codes: Integers
    keys: list[StratumKey]

    def reindex(self, keys: Sequence[StratumKey]) -> Integers:
        """Return each row's index in other `keys`; `len(keys)` if it is absent."""
        code_of = {key: code for code, key in enumerate(keys)}
        return np.array([code_of.get(key, len(keys)) for key in self.keys])[self.codes]


def read_explicit_strata(table: Data, indices: Sequence[int]) -> ExplicitStrata:
    """Return the strata that the columns `indices` of an `as_table` result define."""
    subset = take_columns(table, indices)
    columns = get_column_reader(subset.toarray() if sparse.issparse(subset) else subset)
    factors = [columns.factorize(j) for j in range(len(indices))]
    codes = np.zeros(table.shape[0], np.int64)
    for column in factors:
        joined = codes * len(column.levels) + column.codes
        _, first_rows, codes = np.unique(joined, return_index=True, return_inverse=True)
    keys = [tuple(f.levels[f.codes[row]] for f in factors) for row in first_rows]
    # Different missing values can map to one key. Sorting by `repr` makes the codes
    # independent of the row order.
    distinct = sorted(dict.fromkeys(keys), key=repr)
    return ExplicitStrata(ExplicitStrata(codes, keys).reindex(distinct), distinct)
