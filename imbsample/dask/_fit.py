"""Fit a classifier on a Dask DataFrame."""

from functools import partial

import dask.dataframe as dd

from imbsample._engine import fit_model
from imbsample._utils import Estimator
from imbsample.dask._resample import DaskSource


def fit[Model: Estimator](
    model: Model, table: dd.DataFrame, target: str, sample_weight: str | None = None
) -> Model:
    """Sample `table` on the current scheduler, and fit `model` on the collected sample.

    The result is calibrated to the whole table. It predicts on pandas and polars frames
    that have the feature columns, and ignores any others, such as the label.

    Parameters
    ----------
    model : TwoStageClassifier or SampledSearchCV
        It is fitted in place. Its estimator gets pandas frames; the transformers of a
        pipeline are fitted on a bounded sample that has the table's class priors.
    table : Dask DataFrame
        The workers must have imbsample and the pipeline's transformers installed.
    target : str
        The column that holds the label.
    sample_weight : str, default=None
        The column that holds the row weights. All other columns are features.

    Returns
    -------
    model

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> import imbsample.dask
    >>> x = np.arange(50_000) / 50_000
    >>> table = dd.from_dict({"x": x, "fault": x >= 0.99}, npartitions=5)
    >>> model = imbsample.TwoStageClassifier(LogisticRegression(), random_state=0)
    >>> model = imbsample.dask.fit(model, table, "fault")
    >>> proba = model.predict_proba(pd.DataFrame({"x": [0, 1]}))
    >>> model.n_rows_fit_ < 5000, proba[:, 1].round(1)
    (True, array([0. , 0.2]))
    """
    if not isinstance(table, dd.DataFrame):
        raise ValueError(
            f"table must be a Dask DataFrame; got {type(table).__name__}. For data in "
            "memory, call model.fit(X, y)."
        )
    return fit_model(model, partial(DaskSource, X=table, y=None), target, sample_weight)
