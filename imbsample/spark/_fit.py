"""Fit a classifier on a Spark DataFrame."""

from functools import partial

from pyspark.sql import DataFrame

from imbsample._engine import fit_model
from imbsample._utils import Estimator
from imbsample.spark._resample import SparkSource


def fit[Model: Estimator](
    model: Model, table: DataFrame, target: str, sample_weight: str | None = None
) -> Model:
    """Sample `table` on its cluster, and fit `model` on the collected sample.

    The result is calibrated to the whole table. It predicts on pandas and polars frames
    that have the feature columns, and ignores any others, such as the label.

    Parameters
    ----------
    model : TwoStageClassifier or SampledSearchCV
        It is fitted in place. Its estimator gets pandas frames; the transformers of a
        pipeline are fitted on a bounded sample that has the table's class priors.
    table : pyspark.sql.DataFrame
        The executors must have imbsample and the pipeline's transformers installed.
    target : str
        The column that holds the label.
    sample_weight : str, default=None
        The column that holds the row weights. All other columns are features.

    Returns
    -------
    model

    Examples
    --------
    >>> import pandas as pd
    >>> from pyspark.sql import SparkSession
    >>> from sklearn.linear_model import LogisticRegression
    >>> import imbsample.spark
    >>> rows = SparkSession.builder.getOrCreate().range(50_000)
    >>> table = rows.selectExpr("id / 50000 AS x", "id >= 49500 AS fault")
    >>> model = imbsample.TwoStageClassifier(LogisticRegression(), random_state=0)
    >>> model = imbsample.spark.fit(model, table, "fault")
    >>> proba = model.predict_proba(pd.DataFrame({"x": [0, 1]}))
    >>> model.n_rows_fit_ < 5000, proba[:, 1].round(1)
    (True, array([0. , 0.2]))
    """
    return fit_model(model, partial(SparkSource, table=table), target, sample_weight)
