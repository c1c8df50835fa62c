"""Time `TwoStageClassifier` in serving, and through each interface."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GridSearchCV

from benchmarks.models import make_models
from benchmarks.timing import measure_seconds, save_results
from imbsample import (
    ResampledClassifier,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
)


def generate_dataset(n_rows, seed=0):
    """Return 28 columns, of which 12 set the log-odds, partly nonlinearly."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), np.float32)
    log_odds = X[:, :4].sum(axis=1) / 2 + (X[:, 4:7] * X[:, 7:10]).sum(axis=1) * 0.7
    log_odds += np.abs(X[:, 10]) + np.sin(2 * X[:, 11])
    return X, (rng.random(n_rows) < expit(log_odds - 7.3)).astype(int)


def time_serving():
    X, y = generate_dataset(100_000)
    models = make_models(0)
    wrappers = {
        "two-stage, LightGBM": TwoStageClassifier(models["lightgbm"]),
        "two-stage, XGBoost": TwoStageClassifier(models["xgboost"]),
        "two-stage, forest": TwoStageClassifier(models["forest"]),
        "two-stage, logistic": TwoStageClassifier(models["logistic"]),
        "resampled, logistic": ResampledClassifier(models["logistic"]),
        "default ensemble": UnderSampledEnsembleClassifier(),
    }
    for name, wrapper in wrappers.items():
        inner = getattr(wrapper.fit(X, y), "estimators_", None) or [wrapper.estimator_]
        yield {
            "model": name,
            "imbsample_s": measure_seconds(partial(wrapper.predict_proba, X[:1]), 200),
            "inner_s": sum(
                measure_seconds(partial(m.predict_proba, X[:1]), 200) for m in inner
            ),
            "pickle_bytes": len(pickle.dumps(wrapper)),
            "inner_bytes": len(pickle.dumps(inner)),
        }


def time_interfaces():
    booster = make_models(0, n_jobs=2)["lightgbm"]
    for n_rows in (5000, 400_000):
        X, y = generate_dataset(n_rows)
        pair = TwoStageClassifier(booster), booster
        searches = [GridSearchCV(m, {}, cv=2, scoring="roc_auc") for m in pair]
        cases = {
            "array": (pair, X),
            "pandas": (pair, pd.DataFrame(X).add_prefix("x")),
            "polars": (pair, pl.DataFrame(X)),
            "sparse": (pair, sparse.csr_matrix(X * (np.abs(X) > 1))),
            "in a search": (searches, X),
        }
        for case, (candidates, data) in cases.items():
            imbsample_seconds, peer = (
                measure_seconds(partial(m.fit, data, y), 1) for m in candidates
            )
            times = {
                "imbsample": imbsample_seconds,
                "peer": peer,
                "speed_up": peer / imbsample_seconds,
            }
            yield {"rows": n_rows, "input": case} | times


def main():
    warnings.simplefilter("ignore")
    save_results(list(time_serving()), "two_stage_serve")
    save_results(list(time_interfaces()), "time_two_stage")


if __name__ == "__main__":
    main()
