"""Time the weight, threshold, one-class and selection estimators against their peers.

Name features on the command line to time only those.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import IsolationForest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import imbsample
from benchmarks.timing import measure_seconds, save_results

SIZES = (1_000, 100_000)
CONTAINERS = {
    "array": np.asarray,
    "float32": np.float32,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    "sparse": sparse.csr_array,
}


class MajorityClassForest(IsolationForest):
    """An isolation forest that is fitted on the majority class."""

    def fit(self, X, y):
        rows = np.flatnonzero(y == pd.Series(y).mode()[0])
        return super().fit(X.iloc[rows] if hasattr(X, "iloc") else X[rows])


def make_estimator_pairs():
    """Return imbsample's estimator and its nearest peer for each feature."""
    logistic = LogisticRegression()
    return {
        "weights": (
            imbsample.ClassWeightClassifier(logistic),
            LogisticRegression(class_weight="balanced"),
        ),
        "threshold": (
            imbsample.ThresholdClassifierCV(logistic),
            TunedThresholdClassifierCV(logistic),
        ),
        "one_class": (imbsample.OneClassClassifier(), MajorityClassForest()),
        "select": (imbsample.SelectPerClass(5), SelectKBest(k=10)),
    }


def make_data(n_rows, n_columns=30):
    """Return columns that are 20% non-zero, and a target with a 3% minority class."""
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.03).astype(int)
    X = rng.normal(size=(n_rows, n_columns)) + y[:, None] * rng.normal(size=n_columns)
    return X * (rng.random(X.shape) < 0.2), y


def fit_and_apply(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    return fitted.predict(X) if hasattr(fitted, "predict") else fitted.transform(X)


def wrap_in_search(estimator):
    if not hasattr(estimator, "predict"):
        estimator = make_pipeline(estimator, BernoulliNB())
    search = GridSearchCV(estimator, {}, cv=3, error_score="raise")
    return search.set_params(scoring=lambda model, X, y: np.mean(model.predict(X) == y))


def iter_cases(pair):
    for n_rows in SIZES:
        X, y = make_data(n_rows)
        for name, convert in CONTAINERS.items():
            yield name, pair, convert(X), y
        yield "text labels", pair, X, np.array(["ok", "fraud"], dtype=object)[y]
        yield "in a search", [wrap_in_search(estimator) for estimator in pair], X, y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(make_estimator_pairs()))
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for feature in parser.parse_args().features:
        rows = []
        for name, pair, X, y in iter_cases(make_estimator_pairs()[feature]):
            repeats = 1 if name == "in a search" and len(y) > SIZES[0] else 3
            imbsample_seconds, peer = (
                measure_seconds(partial(fit_and_apply, e, X, y), repeats) for e in pair
            )
            times = {
                "imbsample": imbsample_seconds,
                "peer": peer,
                "speed_up": peer / imbsample_seconds,
            }
            rows.append({"rows": len(y), "input": name} | times)
        save_results(rows, f"time_{feature}")


if __name__ == "__main__":
    main()
