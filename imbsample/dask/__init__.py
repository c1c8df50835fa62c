"""Sample and fit on Dask collections larger than memory. Needs the extra `dask`."""

try:
    from imbsample.dask._fit import fit
    from imbsample.dask._resample import fit_resample
except ImportError as error:
    raise ImportError(
        'imbsample.dask needs Dask. Run pip install "dask[array,dataframe]", or '
        "install imbsample with its extra [dask]."
    ) from error

__all__ = ["fit", "fit_resample"]
