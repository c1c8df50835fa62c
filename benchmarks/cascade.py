"""Time `TwoStageClassifier` against the same booster on all rows, on real data.

Every time is wall-clock, and includes all that `fit` does. Run it on idle cores.
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import early_stopping
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.models import CATEGORICAL_MODELS, make_models
from benchmarks.timing import measure_seconds, save_results
from imbsample import DiversifiedUnderSampler, TwoStageClassifier

MEDIUM_DATASETS = ["creditcard", "flights_cancelled", "cover"]
SMALL_SIZES = [5000, 20_000, 70_000]
SMALL_SOURCES = ["backdoor", "census_income", "cover", "give_me_some_credit"]
SMALL_SOURCES += ["diabetes130_readmit", "flights_cancelled", "motor_bodily_injury"]


def split_dataset(directory, name, seed):
    X, y, _ = datasets.load_dataset(directory, name)
    return train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)


def to_array(frame):
    """Return float32 values, with categories as their codes."""
    codes = {c: frame[c].cat.codes for c in frame.select_dtypes("category")}
    return np.ascontiguousarray(frame.assign(**codes), np.float32)


def make_booster(name, seed, threads):
    if name == "catboost":
        from catboost import CatBoostClassifier

        quiet = {"verbose": 0, "allow_writing_files": False}
        return CatBoostClassifier(100, 0.15, thread_count=threads, **quiet)
    if name == "hgb":
        return HistGradientBoostingClassifier(
            learning_rate=0.07, l2_regularization=1, early_stopping=False
        )
    if name == "early stopping":
        model = make_models(seed, threads)["lightgbm"]
        return model.set_params(n_estimators=2000, learning_rate=0.1, reg_lambda=10)
    return make_models(seed, threads)[name]


def time_fit(model, X, y, **params):
    start = time.perf_counter()
    model.fit(X, y, **params)
    return time.perf_counter() - start


def time_random_sample(model, X, y, size, seed):
    """Fit on all minority rows and random others. The prior correction keeps the AP."""
    start, rng = time.perf_counter(), np.random.default_rng(seed)
    majority = rng.choice(np.flatnonzero(y == 0), size - y.sum(), replace=False)
    rows = np.sort(np.r_[majority, np.flatnonzero(y)])
    model.fit(X.take(rows, axis=0), y[rows])
    return time.perf_counter() - start


def compare_fits(model, split, seed, *, score=True, with_random=False, **params):
    """Return the time, and the AP, on all rows and with two-stage training."""
    X, X_test, y, y_test = split
    fitted = {
        "all": clone(model),
        "two_stage": TwoStageClassifier(model, random_state=seed),
    }
    row = {f"{name}_s": time_fit(m, X, y, **params) for name, m in fitted.items()}
    row |= {"rows": len(y), "two_stage_rows": (size := fitted["two_stage"].n_rows_fit_)}
    if with_random:
        # Interpolate the size at which a random sample takes the two-stage time.
        fitted["random"] = clone(model)
        times = time_random_sample(fitted["random"], X, y, size, seed), row["all_s"]
        size = int(np.interp(row["two_stage_s"], times, [size, len(y)]))
        row["random_s"] = time_random_sample(fitted["random"], X, y, size, seed)
        row["random_rows"] = size
    for name, m in fitted.items() if score else ():
        row[f"{name}_ap"] = average_precision_score(
            y_test, m.predict_proba(X_test)[:, 1]
        )
    return row


def measure_boosters(directory):
    """LightGBM and XGBoost: three splits on one thread, and one in the other cases."""
    for name, seed in product(datasets.MILLION_DATASETS + MEDIUM_DATASETS, range(3)):
        frames = split_dataset(directory, name, seed)
        cases = [("frame", 1), ("frame", 2), ("array", 1), ("array", 2)]
        for model, (kind, threads) in product(
            CATEGORICAL_MODELS, cases[: 1 if seed else 4]
        ):
            split = frames if kind == "frame" else (to_array(frames[0]), *frames[1:])
            is_scored = (kind, threads) == cases[0]
            with threadpool_limits(threads):
                booster = make_booster(model, seed, threads)
                row = compare_fits(
                    booster, split, seed, score=is_scored, with_random=is_scored
                )
            yield {
                "set": name,
                "model": model,
                "input": kind,
                "threads": threads,
                "seed": seed,
            } | row


def measure_other_boosters(directory):
    for name, model in product(
        datasets.MILLION_DATASETS, ["hgb", "catboost", "early stopping"]
    ):
        X, X_test, y, y_test = split_dataset(directory, name, 0)
        params = {}
        if model == "catboost":
            X, X_test = to_array(X), to_array(X_test)
        if model == "early stopping":
            X, X_val, y, y_val = train_test_split(
                X, y, test_size=0.2, stratify=y, random_state=0
            )
            stop = early_stopping(20, verbose=False)
            params = {"eval_X": X_val, "eval_y": y_val, "callbacks": [stop]}
        row = compare_fits(
            make_booster(model, 0, 2), (X, X_test, y, y_test), 0, **params
        )
        yield {"set": name, "model": model} | row


def measure_small_inputs(directory):
    """Around the size below which the wrapper uses all rows."""
    for name in SMALL_SOURCES:
        X, _, y, _ = split_dataset(directory, name, 0)
        for size, model, threads in product(SMALL_SIZES, CATEGORICAL_MODELS, (1, 2)):
            booster, rows = make_booster(model, 0, threads), (X.iloc[:size], y[:size])
            wrapper = TwoStageClassifier(booster, random_state=0)
            with threadpool_limits(threads):
                runs = [
                    [time_fit(m, *rows) for m in (booster, wrapper)]
                    for _ in range(3 if size == SMALL_SIZES[0] else 1)
                ]
            all_seconds, seconds = np.min(runs, axis=0)
            row = {"set": name, "model": model, "threads": threads, "rows": size}
            row["two_stage_rows"] = wrapper.n_rows_fit_
            yield row | {"all_s": all_seconds, "two_stage_s": seconds}


def measure_sampling_step(directory):
    """Time the sampler against RUS; measure the wrapper's growth and peak memory."""
    params = {"sampling_strategy": 0.25, "random_state": 0}
    sampler = DiversifiedUnderSampler(pilot="boosted", tilt=1, **params)
    wrapper = TwoStageClassifier(make_booster("lightgbm", 0, 2), random_state=0)
    for name in datasets.MILLION_DATASETS:
        X, y, _ = datasets.load_dataset(directory, name)
        X, row = to_array(X), {"set": name, "rows": len(y)}
        calls = {
            "sampler_s": partial(sampler.fit_resample, X, y),
            "rus_s": partial(RandomUnderSampler(**params).fit_resample, X, y),
            "fit_s": partial(wrapper.fit, X, y),
            "quarter_fit_s": partial(wrapper.fit, X[::4].copy(), y[::4]),
        }
        row |= {key: measure_seconds(call, 3) for key, call in calls.items()}
        tracemalloc.start()
        wrapper.fit(X, y)
        row["peak_over_input"] = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        yield row


STEPS = {
    "boosters": measure_boosters,
    "other": measure_other_boosters,
    "small": measure_small_inputs,
    "sampling": measure_sampling_step,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for step in args.steps:
        save_results(list(STEPS[step](args.data)), f"cascade_{step}")


if __name__ == "__main__":
    main()
