"""Present a lazy table to the sampler as the output of a model's transformers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from imbsample._data import (
    as_table,
    cast_columns,
    check_weights,
    convert_to_pandas,
    take_columns,
)
from imbsample._engine.batches import MAX_BATCH_BYTES, MAX_BATCH_SIZE
from imbsample._engine.source import LazySource
from imbsample._fitting import Preprocessor
from imbsample._sampler import (
    AnnotatedBatch,
    AnnotationTask,
    PopulationCounts,
    RowBatch,
)
from imbsample._utils import Data, Floats, Integers
from imbsample.stages import sample_by_class
from imbsample.stages.encoding import MAX_DENSE_COLUMNS

BOUNDED_SAMPLE_SIZE = 2**17  # rows, in proportion to the classes
MAX_SAMPLE_CELLS = 2**25  # reduces that size for a table of over 256 columns
SMALL_CLASS_ROWS = 10_000  # shared by the smaller classes: what a pilot is fitted on
MIN_CLASS_ROWS = 20  # of each class, for a transformer that reads the labels


class FrameReader(NamedTuple):
    """Converts the feature and weight columns of an engine's batch to pandas."""

    names: list[Hashable]
    weight_name: Hashable

    def read_batch(self, batch: RowBatch) -> RowBatch:
        """Return `batch` with the weight column as its `weights`."""
        frame, weights = convert_to_pandas(batch.table, self.names), None
        if self.weight_name is not None:
            weights = check_weights(frame.pop(self.weight_name), len(frame))
        return batch._replace(table=frame, weights=weights)


def draw_bounded_sample(
    source: LazySource, reader: FrameReader, rng: np.random.Generator
) -> tuple[RowBatch, Integers]:
    """Return a uniform sample of each class, and its rows that have the class priors.

    One pass thus serves the transformers, the sampler's stages and the calibration.
    """
    counts = source.count_population().counts
    size = min(BOUNDED_SAMPLE_SIZE, MAX_SAMPLE_CELLS // source.width)
    shares = np.ceil(counts * (size / counts.sum())).astype(np.intp)
    shares = np.minimum(shares.clip(MIN_CLASS_ROWS), counts)
    sizes = np.minimum(shares.clip(SMALL_CLASS_ROWS // (len(counts) - 1)), counts)
    sample = reader.read_batch(source.sample_rows(sizes, rng))
    return sample, sample_by_class(sample.codes, shares, rng)


@dataclass(frozen=True)
class FeatureTransform:
    """Maps a result of `FrameReader` to the sampler's `features`. It is picklable."""

    preprocessor: Preprocessor
    features: list[int] | None

    def __call__(self, batch: RowBatch) -> RowBatch:
        frame = cast_columns(batch.table, self.preprocessor.input_types or {})
        plain = self.preprocessor._replace(input_types=None)
        table = as_table(plain.transform(frame, for_sampler=True).sampler_X)
        # Without weights: an inclusion probability must be a function of the features.
        return batch._replace(table=take_columns(table, self.features), weights=None)


@dataclass(frozen=True)
class TransformingAnnotator:
    """The task of the annotation pass, which transforms each batch where it is read."""

    reader: FrameReader
    transform: FeatureTransform
    annotator: AnnotationTask

    def __call__(self, batch: RowBatch, key: int) -> AnnotatedBatch:
        return self.annotator(self.transform(self.reader.read_batch(batch)), key)


class TransformedPartitions:
    """The `Partitions` of a lazy source after `transform`.

    Nothing here depends on a column that `transform` drops, not even the batch size,
    which determines the seeds.
    """

    is_lazy = True

    def __init__(
        self,
        source: LazySource,
        reader: FrameReader,
        transform: FeatureTransform,
        bounded_sample: RowBatch,
    ) -> None:
        self._source, self._reader, self._transform = source, reader, transform
        self._bounded_sample = bounded_sample
        table = transform(bounded_sample.take_rows(slice(MIN_CLASS_ROWS))).table
        self.width = table.shape[1]
        if sparse.issparse(table):
            self.width = min(self.width, MAX_DENSE_COLUMNS)
        row_count = max(MAX_BATCH_BYTES // (8 * self.width), 1)
        source.batch_size = min(row_count, MAX_BATCH_SIZE // 2)

    def count_population(self) -> PopulationCounts:
        """Return the source's counts."""
        return self._source.count_population()

    def sample_rows(self, sizes: Integers, rng: np.random.Generator) -> RowBatch:
        """Return up to `sizes[code]` rows of the bounded sample, without a pass."""
        sample = self._bounded_sample
        return self._transform(
            sample.take_rows(sample_by_class(sample.codes, sizes, rng))
        )

    def iter_tables(self) -> Iterable[Data]:
        """Yield nothing, as the source does."""
        return ()

    def annotate_rows(
        self, annotator: AnnotationTask, rates: Floats, seed: int
    ) -> list[AnnotatedBatch]:
        """Transform and annotate a Bernoulli sample of the source."""
        task = TransformingAnnotator(self._reader, self._transform, annotator)
        return self._source.annotate_rows(task, rates, seed)
