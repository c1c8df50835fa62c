"""The interface between the driver and a source of rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from imbsample._data import StratumKey, slice_rows, take_rows
from imbsample._utils import Data, Floats, Integers, Mask

type AnnotationTask = Callable[[RowBatch, int], AnnotatedBatch]


def make_source_changed_error(subject: str) -> ValueError:
    """Return the error for a lazy source whose passes disagree about `subject`."""
    return ValueError(
        f"The table gave other {subject} in one pass than in another. If it comes from "
        "a shuffle, a random step or a source that changes or can be read only once, "
        "write it to Parquet, or persist it, first."
    )


class PopulationCounts(NamedTuple):
    """The result of the counting pass."""

    classes: np.ndarray  # (n_classes,) the labels, sorted
    sizes: Integers  # (n_classes, n_explicit_strata); one stratum without `stratify`
    stratum_keys: list[StratumKey]  # the values of the `stratify` columns in each
    totals: Floats | None = None  # like `sizes`: the sum of any row weights

    @property
    def counts(self) -> Integers:
        """The row count of each class."""
        return self.sizes.sum(axis=1)


class RowBatch(NamedTuple):
    """Rows in memory, as the driver reads them."""

    table: Data  # the `features` columns, from `as_table`
    codes: Integers  # indices in `PopulationCounts.classes`
    explicit_strata: Integers  # indices in `PopulationCounts.stratum_keys`
    weights: Floats | None = None

    def take_rows(self, rows: Integers | slice) -> RowBatch:
        """Return some of the rows; for a slice, as a view where the library allows."""
        weights = None if self.weights is None else self.weights[rows]
        table = (slice_rows if isinstance(rows, slice) else take_rows)(self.table, rows)  # type: ignore[arg-type]
        return RowBatch(table, self.codes[rows], self.explicit_strata[rows], weights)


class RowAnnotations(NamedTuple):
    """The auxiliary variables of the first-phase rows: a few bytes for each."""

    codes: Integers
    explicit_strata: Integers
    weights: Floats | None
    clusters: Integers
    axis_bins: Integers  # (n_rows, n_axes) the leading components, one byte each
    score_bins: Integers  # (n_rows, n_pilots) quantized pilot log-odds
    screen_bins: Integers  # (n_rows, n_pilots) the same, coarser, of the first round
    in_condensing_pool: Mask  # whether `mixed_sampler` may select the row
    points: Floats  # (n_condensing_pool_rows, n_components)

    def take_rows(self, mask: Mask) -> RowAnnotations:
        """Return the annotations of the rows in `mask`."""
        by_row = (None if field is None else field[mask] for field in self[:-1])
        return RowAnnotations(*by_row, self.points[mask[self.in_condensing_pool]])  # type: ignore[arg-type, call-arg]

    @classmethod
    def concatenate(cls, parts: Sequence[RowAnnotations]) -> RowAnnotations:
        """Join the annotations of several batches."""
        fields = zip(*parts, strict=True)
        return cls(*(None if f[0] is None else np.concatenate(f) for f in fields))  # type: ignore[arg-type]


class AnnotatedBatch(NamedTuple):
    """The result of the annotation pass for one batch."""

    first_phase_rows: Integers | None  # indices in the batch; None means all
    annotations: RowAnnotations  # of the first-phase rows
    class_counts: Integers  # (n_classes,) of all rows of the batch


class Partitions(Protocol):
    """Rows in one or more partitions. Each method is one pass, called in this order.

    A lazy source may give its rows in another order in each pass. It persists the
    first-phase rows of the last `annotate_rows`, and the result indexes those.
    """

    is_lazy: bool  # if so, the first-phase sample is as small as possible
    width: int  # the approximate number of values in a row; it bounds the samples

    def count_population(self) -> PopulationCounts:
        """Count the rows by class and explicit stratum."""

    def sample_rows(self, sizes: Integers, rng: np.random.Generator) -> RowBatch:
        """Return about `sizes[code]` uniformly drawn rows of each class, shuffled.

        Each class that has rows must have at least one in the result.
        """

    def iter_tables(self) -> Iterable[Data]:
        """Yield all `features` in blocks if that is cheap, and otherwise nothing."""

    def annotate_rows(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch]:
        """Draw a Bernoulli sample with probabilities `rates[code]`, and annotate it.

        `annotator` gets each non-empty batch and a unique key, which a retry repeats.
        The results are in the order of the persisted rows.
        """
