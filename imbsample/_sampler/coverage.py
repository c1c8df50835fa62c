"""Rows before and after sampling, by the values of some columns."""

from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np

from imbsample._data import StratumKey
from imbsample._persistence import Versioned
from imbsample._utils import Data, Integers, Label, Printable, Table

MAX_PRINTED_SEGMENTS = 40


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Versioned, Printable):
    """What `DiversifiedUnderSampler.coverage` returns. Print it, or make a frame of it.

    Attributes
    ----------
    by : list
        The columns.
    segments : list of tuple
        Their values in each segment (explicit stratum); None is a missing value.
    classes : list
        The labels.
    before, after : ndarray of shape (n_segments, n_classes)
        The rows in the input and in the sample.

    Examples
    --------
    >>> from imbsample import DiversifiedUnderSampler
    >>> X, y = [[0], [0], [1], [1], [2]], [1, 0, 0, 0, 0]
    >>> len(DiversifiedUnderSampler().fit(X, y).coverage(X, y, by=0).lost)
    2
    """

    by: list[Label]
    segments: list[StratumKey]
    classes: list[Label]
    before: Integers
    after: Integers

    @property
    def lost(self) -> list[tuple[StratumKey, Label]]:
        """Each segment and class that had rows, and has none in the sample."""
        pairs = np.argwhere(self._is_lost).tolist()
        return [(self.segments[row], self.classes[code]) for row, code in pairs]

    @property
    def _is_lost(self) -> np.ndarray:
        return (self.before > 0) & (self.after == 0)

    def to_frame(self, backend: str = "pandas") -> Data:
        """Return one row for each segment and class that had rows.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use. It must be installed.

        Returns
        -------
        frame
            The `by` columns, `class`, `before`, `after` and `lost`. A `by` column with
            one of those names gets an underscore.
        """
        rows, codes = np.nonzero(self.before)
        counts = {
            "class": [self.classes[code] for code in codes],
            "before": self.before[rows, codes],
            "after": self.after[rows, codes],
            "lost": self._is_lost[rows, codes],
        }
        keys = {
            f"{name}{'_' * (name in counts)}": [self.segments[row][j] for row in rows]
            for j, name in enumerate(self.by)
        }
        return nw.from_dict(keys | counts, backend=backend).to_native()  # type: ignore[arg-type]

    def _make_report(self) -> tuple[Table, list[str]]:
        is_lost = self._is_lost.any(axis=1)
        # Losses first, so that a truncated table still shows them; then the largest.
        order = np.lexsort([-self.before.sum(axis=1), ~is_lost])[:MAX_PRINTED_SEGMENTS]
        header = [", ".join(map(str, self.by))]
        header += [f"{c} {side}" for c in self.classes for side in ("before", "after")]
        rows = [
            [
                ", ".join(
                    "(missing)" if v is None else str(v) for v in self.segments[i]
                ),
                *(
                    f"{n:,}"
                    for n in np.column_stack([self.before[i], self.after[i]]).flat
                ),
                ", ".join(
                    f"class {self.classes[k]!r}"
                    for k in np.flatnonzero(self._is_lost[i])
                ),
            ]
            for i in order
        ]
        n = len(self.segments)
        summary = f"All {n:,} segments keep rows of each class that they had."
        if is_lost.any():
            summary = f"{is_lost.sum():,} of {n:,} segments lost every row of a class."
            summary += f" stratify={self.by!r} keeps them."
        if n > len(order):
            summary += f" {n - len(order):,} more segments are in to_frame()."
        return Table([*header, "lost"], rows), [summary]
