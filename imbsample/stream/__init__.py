"""Sample and fit on Parquet, polars or DuckDB. Needs the extra `stream`."""

try:
    from imbsample.stream._fit import fit
    from imbsample.stream._resample import fit_resample
except ImportError as error:
    raise ImportError(
        "imbsample.stream needs pyarrow. Run pip install pyarrow, or install "
        "imbsample with its extra [stream]."
    ) from error

__all__ = ["fit", "fit_resample"]
