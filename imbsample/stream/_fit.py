"""Fit a classifier on a table that need not fit in memory."""

from functools import partial

from imbsample._engine import fit_model
from imbsample._utils import Data, Estimator
from imbsample.stream._resample import StreamSource
from imbsample.stream._scans import open_scan


def fit[Model: Estimator](
    model: Model, table: Data, target: str, sample_weight: str | None = None
) -> Model:
    """Sample `table` a batch at a time, and fit `model` on the collected sample.

    The result is calibrated to the whole table. It predicts on pandas and polars frames
    that have the feature columns, and ignores any others, such as the label.

    Parameters
    ----------
    model : TwoStageClassifier or SampledSearchCV
        It is fitted in place. Its estimator gets pandas frames; the transformers of a
        pipeline are fitted on a bounded sample that has the table's class priors.
    table : path, list of paths, polars LazyFrame, DuckDB relation or pyarrow dataset
        As for `fit_resample`.
    target : str
        The column that holds the label.
    sample_weight : str, default=None
        The column that holds the row weights. All other columns are features.

    Returns
    -------
    model

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import pyarrow as pa
    >>> import pyarrow.dataset as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> import imbsample.stream
    >>> x = np.arange(50_000) / 50_000
    >>> table = ds.dataset(pa.table({"x": x, "fault": x >= 0.99}))
    >>> model = imbsample.TwoStageClassifier(LogisticRegression(), random_state=0)
    >>> model = imbsample.stream.fit(model, table, "fault")
    >>> proba = model.predict_proba(pd.DataFrame({"x": [0, 1]}))
    >>> model.n_rows_fit_ < 5000, proba[:, 1].round(1)
    (True, array([0. , 0.2]))
    """
    return fit_model(
        model, partial(StreamSource, scan=open_scan(table)), target, sample_weight
    )
