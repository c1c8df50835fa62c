"""Time `SampledSearchCV` against other tuners of LightGBM, and score their winners.

Each method gets two threads, 3 folds and the same parameter ranges, and its wall-clock
time includes the refit. Run it on idle cores. The rows replace those of the same set
and method in `results/sampled_search.csv`.
"""

import argparse
import time
import warnings
from pathlib import Path

import optuna
import pandas as pd
from flaml import AutoML
from lightgbm import LGBMClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import average_precision_score
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    StratifiedKFold,
    cross_val_score,
)
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.cascade import split_dataset
from benchmarks.timing import RESULTS_DIRECTORY, save_results
from imbsample import SampledSearchCV

RESULT_NAME = "sampled_search"
SMALL_DATASETS = ["give_me_some_credit", "cover"]  # 7% and 1% minority rows
SMALL_ROW_COUNT = 60_000
DATASETS = [*SMALL_DATASETS, "creditcard", *datasets.MILLION_DATASETS]
THREAD_COUNT = 2
GRID = {"num_leaves": [7, 15, 31], "learning_rate": [0.08, 0.16], "reg_lambda": [3, 30]}
CV = StratifiedKFold(3, shuffle=True, random_state=0)
SEARCH_PARAMS = {"scoring": "average_precision", "cv": CV}


def make_model(**params):
    return LGBMClassifier(
        n_estimators=50, n_jobs=THREAD_COUNT, random_state=0, verbose=-1, **params
    )


def fit_sampled(X, y, timeout):
    search = SampledSearchCV(make_model(), GRID, random_state=0, **SEARCH_PARAMS)
    return search.fit(X, y), len(search.cv_results_["params"])


def fit_grid(X, y, timeout):
    search = GridSearchCV(make_model(), GRID, **SEARCH_PARAMS)
    return search.fit(X, y), len(search.cv_results_["params"])


def fit_halving(X, y, timeout):
    search = HalvingGridSearchCV(
        make_model(), GRID, random_state=0, return_train_score=False, **SEARCH_PARAMS
    )
    return search.fit(X, y), search.n_candidates_[0]


def fit_optuna(X, y, timeout):
    """Start trials until `timeout`. The last one and the refit exceed it."""

    def score_trial(trial):
        params = {}
        for name, values in GRID.items():
            suggest = trial.suggest_int if name == "num_leaves" else trial.suggest_float
            params[name] = suggest(name, min(values), max(values), log=True)
        return cross_val_score(make_model(**params), X, y, **SEARCH_PARAMS).mean()

    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(score_trial, timeout=timeout)
    return make_model(**study.best_params).fit(X, y), len(study.trials)


def fit_flaml(X, y, timeout):
    """FLAML keeps its own LightGBM search space, validation and sample sizes."""
    automl = AutoML(estimator_list=["lgbm"], metric="ap", n_jobs=THREAD_COUNT, seed=0)
    automl.fit(X, y, task="classification", time_budget=timeout, verbose=0)
    return automl, automl._search_states["lgbm"].total_iter


# The first method's time is the timeout of Optuna and FLAML.
METHODS = {
    "sampled": fit_sampled,
    "grid": fit_grid,
    "halving": fit_halving,
    "optuna": fit_optuna,
    "flaml": fit_flaml,
}


def measure_dataset(directory, name, methods, results):
    X, X_test, y, y_test = split_dataset(directory, name, 0)
    if name in SMALL_DATASETS:
        X, y = X.iloc[:SMALL_ROW_COUNT], y[:SMALL_ROW_COUNT]
    for method in METHODS:
        reference = results.get((name, "sampled"))
        if method not in methods and reference is not None:
            continue
        start = time.perf_counter()
        model, count = METHODS[method](X, y, reference and reference["seconds"])
        row = {"set": name, "method": method, "rows": len(y), "candidates": count}
        row["seconds"] = time.perf_counter() - start
        row["ap"] = average_precision_score(y_test, model.predict_proba(X_test)[:, 1])
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    path = RESULTS_DIRECTORY / f"{RESULT_NAME}.csv"
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    results = {(row["set"], row["method"]): row for row in rows}
    with threadpool_limits(THREAD_COUNT):
        for name in args.sets:
            for row in measure_dataset(args.data, name, args.methods, results):
                results[name, row["method"]] = row
            save_results(list(results.values()), RESULT_NAME)


if __name__ == "__main__":
    main()
