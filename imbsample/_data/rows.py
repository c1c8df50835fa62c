"""Count and select rows of the caller's container without converting it."""

from os import PathLike
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from imbsample._data.arrow import cast_views, get_arrow_type

# The imbsample module for each library's lazy tables, by package name.
_ENGINES = {"dask": "dask", "pyspark": "spark"}
# Of Dask; of polars, DuckDB and Spark; of a pyarrow dataset; of a pyarrow reader.
_LAZY_ATTRIBUTES = "__dask_graph__", "explain", "scanner", "read_next_batch"


def check_in_memory(data: Any) -> None:
    """Raise for a path or a lazy collection, which would be materialized repeatedly."""
    if isinstance(data, str | PathLike):
        received, loaders = f"the path or name {data!r}", "pandas.read_parquet"
    elif any(hasattr(type(data), name) for name in _LAZY_ATTRIBUTES):
        received, loaders = f"a lazy {type(data).__name__}", ".compute() or .collect()"
    else:
        return
    engine = _ENGINES.get(type(data).__module__.partition(".")[0], "stream")
    raise ValueError(
        f"Expected data in memory; got {received}. Call imbsample.{engine}.fit(model, "
        f'table, "target") to fit on it, or imbsample.{engine}.fit_resample(sampler, '
        f'table, "target") to sample it; or load it first, as with {loaders}.'
    )


def count_rows(data: Any) -> int:
    """Return the length of an array, sparse matrix, frame, series or list."""
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take_rows(data: Any, indices: np.ndarray) -> Any:
    """Return the rows of `data` at `indices`, in the same kind of container."""
    if isinstance(data, np.ndarray):
        # `take` is the faster of the two, but first copies all of a strided array.
        return data.take(indices, 0) if data.flags.c_contiguous else data[indices]
    if sparse.issparse(data):
        if data.format in ("csr", "csc"):
            return data[indices]
        # Diagonal storage of scattered rows would be as large as a dense array.
        sparse_format = "csr" if data.format == "dia" else data.format
        return data.tocsr()[indices].asformat(sparse_format)
    if isinstance(data, list | tuple):
        rows = [data[i] for i in indices.tolist()]
        return rows if isinstance(data, list) else tuple(rows)
    if (without_views := cast_views(data)) is not data:
        return without_views.take(indices).cast(get_arrow_type(data))
    if hasattr(data, "take"):  # pandas and pyarrow
        return data.take(indices)
    table = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame | nw.Series):
        return table[indices].to_native()
    return np.asarray(data)[indices]
