"""Held-out quality and CPU time of each method and model, on one thread.

Results are added to a CSV file as they come. What the file already holds is skipped,
unless you pass `--redo`. The self-paced ensemble needs
`pip install --no-deps imbalanced-ensemble`, and `platformdirs`, `openml` and `seaborn`.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import NearMiss, RandomUnderSampler
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import imbsample
from benchmarks import datasets
from benchmarks.models import (
    CATEGORICAL_MODELS,
    compute_ranking_scores,
    compute_scores,
    make_models,
)
from benchmarks.timing import RESULTS_DIRECTORY

KEYS = ["set", "model", "method"]
TREE_MODELS = ["lightgbm", "xgboost", "forest"]
SAMPLER_MODELS = ["logistic", "lightgbm", "forest"]
SLOW_MODELS = ["svc", "knn", "mlp"]
# The large datasets with the fewest minority rows; on the others, an SVC takes minutes.
SMALL_MINORITY_DATASETS = [
    "accidents_fatal",
    "aloi",
    "chess_seven",
    "cover",
    "crash_deaths",
]
SMALL_MINORITY_DATASETS += ["creditcard"]


def compute_sample_sizes(majority_ratio, y):
    counts = np.bincount(y)
    return dict(enumerate(np.minimum(counts, majority_ratio * counts.min())))


def make_pipeline_factory(sampler_class, majority_ratio, **params):
    def make_model(model, seed):
        strategy = partial(compute_sample_sizes, majority_ratio)
        sampler = sampler_class(sampling_strategy=strategy, random_state=seed, **params)
        return Pipeline([("sampler", sampler), ("model", model)])

    return make_model


def make_two_stage_factory(majority_ratio=None):
    def make_model(model, seed):
        wrapped = imbsample.TwoStageClassifier(model, random_state=seed)
        if majority_ratio:
            wrapped.set_params(sampler__sampling_strategy=1 / majority_ratio)
        return wrapped

    return make_model


class ManualOffsetModel:
    """LightGBM, fitted directly with the sampler's offsets."""

    def __init__(self, model, seed):
        self.model, self.seed = model, seed

    def fit(self, X, y):
        sampler = imbsample.DiversifiedUnderSampler(
            sampling_strategy="ample", pilot="boosted", tilt=1, random_state=self.seed
        )
        kept = sampler.fit_resample(X, y)
        self.start, self.n_rows_fit_ = logit(y.mean()), len(kept[1])
        self.model.fit(*kept, init_score=self.start + sampler.sample_offset_)
        return self

    def predict_proba(self, X):
        positive = expit(self.start + self.model.predict(X, raw_score=True))
        return np.column_stack([1 - positive, positive])


def make_self_paced(model, seed):
    from imbens.ensemble import SelfPacedEnsembleClassifier

    return SelfPacedEnsembleClassifier(model, n_estimators=10, random_state=seed)


METHODS = {
    "all rows": lambda model, seed: model,
    "GOSS": lambda model, seed: model.set_params(data_sample_strategy="goss"),
    **{
        f"RUS {n}:1": make_pipeline_factory(RandomUnderSampler, n) for n in (1, 2, 4, 8)
    },
    "NearMiss": None,
    "two-stage": make_two_stage_factory(),
    "two-stage 1:1": make_two_stage_factory(1),
    "two-stage 2:1": make_two_stage_factory(2),
    "two-stage manual": ManualOffsetModel,
    "pilot alone": None,
    "resampled": lambda model, seed: imbsample.ResampledClassifier(
        model, random_state=seed
    ),
    "self-paced": make_self_paced,
    "ensemble": lambda model, seed: imbsample.UnderSampledEnsembleClassifier(
        model, random_state=seed
    ),
}
ALL_DATASETS = (
    datasets.LARGE_DATASETS + datasets.SMALL_DATASETS + datasets.OTHER_DATASETS
)
# Which methods run with which models on which datasets.
PLAN = [
    (["all rows", "two-stage"], TREE_MODELS, ALL_DATASETS),
    (
        ["pilot alone"],
        ["lightgbm", "forest"],
        [*datasets.LARGE_DATASETS, *datasets.SMALL_DATASETS, "banking77"],
    ),
    (["RUS 4:1", "RUS 8:1", "two-stage 1:1"], TREE_MODELS, datasets.LARGE_DATASETS),
    (
        ["RUS 1:1"],
        SAMPLER_MODELS,
        datasets.LARGE_DATASETS + datasets.SMALL_DATASETS,
    ),
    (
        ["NearMiss", "resampled"],
        SAMPLER_MODELS,
        datasets.LARGE_DATASETS,
    ),
    (["all rows", "two-stage"], ["logistic"], datasets.LARGE_DATASETS),
    (["GOSS", "two-stage manual"], ["lightgbm"], datasets.LARGE_DATASETS),
    (
        ["self-paced", "ensemble"],
        ["lightgbm", "tree"],
        datasets.LARGE_DATASETS + datasets.SMALL_DATASETS,
    ),
    (["RUS 2:1", "two-stage 2:1"], SLOW_MODELS, SMALL_MINORITY_DATASETS),
]


def evaluate_method(name, method, seed, train, test):
    """Return the scores of one model and method on one split."""
    X, X_test = (
        side.frame if name in CATEGORICAL_MODELS else side.numeric
        for side in (train, test)
    )
    model = clone(make_models(seed)[name])
    if method == "self-paced" and name in CATEGORICAL_MODELS:
        model, X, X_test = encode_categories(model, X, X_test)  # it takes only numbers
    start = time.process_time()
    if method == "pilot alone":
        sampler = imbsample.DiversifiedUnderSampler(pilot="boosted", random_state=seed)
        sampler.fit(X, train.y)
        seconds, log_odds = time.process_time() - start, sampler.pilot_log_odds(X_test)
        return {"seconds": seconds} | compute_ranking_scores(test.y, log_odds[:, 0])
    if method == "NearMiss":  # it measures distances, and does not scale by itself
        rows = NearMiss()
        rows.fit_resample(scale(train.numeric), train.y)
        X = X.take(rows.sample_indices_, axis=0)
        fitted = model.fit(X, train.y[rows.sample_indices_])
        return {
            "seconds": time.process_time() - start,
            "rows": len(X),
        } | compute_scores(fitted, X_test, test.y)
    fitted = METHODS[method](model, seed).fit(X, train.y)
    seconds = time.process_time() - start
    rows = getattr(fitted, "n_rows_fit_", len(train.y))
    if "sampler" in getattr(fitted, "named_steps", {}):
        rows = len(fitted["sampler"].sample_indices_)
    return {"seconds": seconds, "rows": rows} | compute_scores(fitted, X_test, test.y)


def encode_categories(model, *frames):
    """Return LightGBM set to read codes as categories, and the frames as numbers."""
    text = frames[0].select_dtypes("category").columns
    if len(text):
        indices = frames[0].columns.get_indexer(text).tolist()
        model = model.set_params(categorical_column=indices)
    medians = frames[0].median(numeric_only=True)
    arrays = (f.assign(**{c: f[c].cat.codes for c in text}) for f in frames)
    return model, *(array.fillna(medians).to_numpy(float) for array in arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--models", nargs="+", default=list(make_models(0)))
    parser.add_argument("--sets", nargs="+", default=ALL_DATASETS)
    parser.add_argument("--out", type=Path, default=RESULTS_DIRECTORY / "quality.csv")
    parser.add_argument("--redo", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    table = pd.read_csv(args.out) if args.out.exists() else pd.DataFrame(columns=KEYS)
    for data in args.sets:
        done = set() if args.redo else set(map(tuple, table[KEYS].to_numpy()))
        jobs = [
            (data, name, method)
            for methods, names, sets in PLAN
            for name in names
            for method in methods
            if data in sets and name in args.models and method in args.methods
        ]
        if not (jobs := [job for job in jobs if job not in done]):
            continue
        seeds = range(5 if data in datasets.SMALL_DATASETS else 3)
        splits = list(datasets.iter_splits(args.data, data, seeds))
        for job in jobs:
            key = dict(zip(KEYS, job, strict=True))
            new_rows = [
                key | {"seed": s[0]} | evaluate_method(*job[1:], *s) for s in splits
            ]
            is_replaced = (table[KEYS] == job).all(axis=1)
            table = pd.concat([table[~is_replaced], pd.DataFrame(new_rows)])
            table.to_csv(args.out, index=False, float_format="%.4g")
            print(*job, flush=True)


if __name__ == "__main__":
    main()
