"""The two-phase sampling logic that the stream, Dask and Spark engines share."""

from imbsample._engine.batches import (
    MAX_CELLS,
    BatchReader,
    Counts,
    annotate_batch,
    count_strata,
    get_batch_size,
    make_weight_error,
    read_weights,
    rebatch,
)
from imbsample._engine.fitting import fit_model
from imbsample._engine.source import BatchSelection, LazySource, Request
