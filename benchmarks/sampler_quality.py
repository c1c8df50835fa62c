"""The plain sampler against random under-sampling at 1:1, and its ablations.

Results are added to `results/sampler_quality.csv` as they come. What the file already
holds is skipped, so delete it to start again.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from imblearn.under_sampling import RandomUnderSampler
from sklearn import metrics
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.models import CATEGORICAL_MODELS, compute_ranking_scores, make_models
from benchmarks.timing import RESULTS_DIRECTORY
from imbsample import DiversifiedUnderSampler

MODELS = ["logistic", "forest", "lightgbm"]
SUBSAMPLE_ROWS = 5000
# No default was chosen on these.
RESERVED_DATASETS = datasets.SMALL_DATASETS[2::3] + datasets.RESERVED_DATASETS
ABLATIONS = {
    "pure_sampler=random": {"pure_sampler": "random"},
    "tilt=0": {"tilt": 0},
    "n_clusters=1": {"n_clusters": 1},
    "mixed_sampler=random": {"mixed_sampler": "random"},
}
SAMPLERS = {"RUS": RandomUnderSampler, "default": DiversifiedUnderSampler} | {
    name: partial(DiversifiedUnderSampler, **params)
    for name, params in ABLATIONS.items()
}


def score_sampler(method, seed, train, test):
    """Yield the held-out scores of each model, fitted on one sample."""
    for name in MODELS:
        X, X_test = (
            side.frame if name in CATEGORICAL_MODELS else side.numeric
            for side in (train, test)
        )
        sample = SAMPLERS[method](random_state=seed).fit_resample(X, train.y)
        scores = make_models(seed)[name].fit(*sample).predict_proba(X_test)[:, 1]
        yield {
            "model": name,
            **compute_ranking_scores(test.y, scores),
            "balanced_accuracy": metrics.balanced_accuracy_score(test.y, scores > 0.5),
            "recall": metrics.recall_score(test.y, scores > 0.5),
        }


def score_dataset(directory, name, method):
    """Yield the scores on each split; of a large dataset, on a subsample too."""
    is_small, is_ablation = name in datasets.SMALL_DATASETS, method in ABLATIONS
    seeds = range(5 if is_small else 1 if is_ablation else 3)
    for seed, train, test in datasets.iter_splits(directory, name, seeds):
        cases = {"small" if is_small else "large": train}
        if not (is_small or is_ablation):
            parts = train_test_split(
                *train, train_size=SUBSAMPLE_ROWS, stratify=train.y, random_state=seed
            )
            cases["subsample"] = datasets.Split(*parts[::2])
        for size, rows in cases.items():
            key = {"set": name, "method": method, "size": size, "seed": seed}
            yield from (key | row for row in score_sampler(method, seed, rows, test))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", default=SAMPLERS, choices=SAMPLERS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    path = RESULTS_DIRECTORY / "sampler_quality.csv"
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    done = {(row["set"], row["method"]) for row in rows}
    for method in args.methods:
        for name in datasets.SMALL_DATASETS + datasets.LARGE_DATASETS:
            if (name, method) not in done:
                rows += score_dataset(args.data, name, method)
                pd.DataFrame(rows).to_csv(path, index=False, float_format="%.4g")
                print(method, name, flush=True)


if __name__ == "__main__":
    main()
