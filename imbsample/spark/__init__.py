"""Sample and fit on Spark DataFrames on their cluster. Needs the extra `spark`."""

try:
    from imbsample.spark._fit import fit
    from imbsample.spark._resample import fit_resample
except ImportError as error:
    raise ImportError(
        'imbsample.spark needs PySpark. Run pip install "pyspark[sql]", or install '
        "imbsample with its extra [spark]."
    ) from error

__all__ = ["fit", "fit_resample"]
