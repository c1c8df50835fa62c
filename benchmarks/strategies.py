"""Time the comparison and the search; with a data directory, score the search."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline, make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import imbsample
from benchmarks import datasets
from benchmarks.estimators import make_data
from benchmarks.models import make_models
from benchmarks.timing import measure_seconds, save_results

METRICS = ["average_precision", "roc_auc", "balanced_accuracy", "f1", "recall"]
METRICS += ["precision", "neg_brier_score"]
CV = StratifiedKFold(5, shuffle=True, random_state=0)


def make_fixed_strategies(steps, classifier, seed):
    """Return the default strategies but the threshold, as a user would write them."""
    final_steps = {
        "nothing": [classifier],
        "random under-sampling": [RandomUnderSampler(random_state=seed), classifier],
        "random over-sampling": [RandomOverSampler(random_state=seed), classifier],
        "SMOTE": [SMOTE(random_state=seed), classifier],
        "diversified": [
            imbsample.DiversifiedUnderSampler(random_state=seed),
            classifier,
        ],
        "class weights": [clone(classifier).set_params(class_weight="balanced")],
        "two-stage": [imbsample.TwoStageClassifier(classifier, random_state=seed)],
        "ensemble": [
            imbsample.UnderSampledEnsembleClassifier(classifier, random_state=seed)
        ],
    }
    return {
        name: make_pipeline(*steps, *suffix) for name, suffix in final_steps.items()
    }


def cross_validate_each(candidates, X, y):
    for model in candidates:
        cross_validate(model, X, y, cv=CV, scoring=METRICS, error_score="raise")


def iter_speed_cases():
    logistic, scale = LogisticRegression(), [StandardScaler()]
    yield "logistic", scale, logistic, *make_data(1_000)
    yield "logistic", scale, logistic, *make_data(50_000)
    X, y = make_data(10_000, 10)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in "abc":
        frame[name] = np.random.default_rng(ord(name)).choice(list("uvwxyz"), len(y))
    text = make_column_selector(dtype_exclude="number")
    encode = make_column_transformer(
        (OneHotEncoder(), text), remainder=StandardScaler()
    )
    yield "logistic, mixed frame", [encode], logistic, frame, y
    yield "forest", [], RandomForestClassifier(10, random_state=0), *make_data(10_000)


def measure_speed():
    rows = []
    for name, steps, classifier, X, y in iter_speed_cases():
        fixed = make_fixed_strategies(steps, classifier, 0)
        baseline = fixed["nothing"]
        calls = [
            partial(
                imbsample.compare_strategies, baseline, X, y, cv=CV, random_state=0
            ),
            partial(cross_validate_each, fixed.values(), X, y),
            partial(cross_validate_each, [TunedThresholdClassifierCV(baseline)], X, y),
            partial(
                cross_validate_each, [imbsample.ThresholdClassifierCV(baseline)], X, y
            ),
        ]
        imbsample_seconds, untuned, sklearn_tuner, imbsample_tuner = (
            measure_seconds(call, 1) for call in calls
        )
        rows.append(
            {
                "model": name,
                "rows": len(y),
                "imbsample": imbsample_seconds,
                "loop": untuned + sklearn_tuner,
                "speed_up": (untuned + sklearn_tuner) / imbsample_seconds,
                "loop_with_imbsample_tuner": untuned + imbsample_tuner,
                "speed_up_with_imbsample_tuner": (untuned + imbsample_tuner)
                / imbsample_seconds,
            }
        )
    save_results(rows, "time_comparison")


def make_strategy_grid_search(classifier):
    """Return a grid search over the candidates of `StrategySearchCV`."""
    sampler_classes = (
        RandomUnderSampler,
        RandomOverSampler,
        imbsample.DiversifiedUnderSampler,
        SMOTE,
    )
    samplers = [
        sampler_class(sampling_strategy=r, random_state=0)
        for sampler_class in sampler_classes
        for r in (0.25, 1.0)
    ]
    wrappers = [
        imbsample.ClassWeightClassifier(classifier, power=p / 4) for p in range(1, 5)
    ]
    wrappers += [
        TunedThresholdClassifierCV(classifier),
        imbsample.TwoStageClassifier(classifier),
        imbsample.UnderSampledEnsembleClassifier(classifier),
    ]
    steps = [
        ("scale", StandardScaler()),
        ("sampler", "passthrough"),
        ("model", classifier),
    ]
    grid = [{"model": [classifier, *wrappers]}, {"sampler": samplers}]
    return GridSearchCV(
        Pipeline(steps), grid, scoring="balanced_accuracy", cv=CV, error_score="raise"
    )


def measure_search_speed():
    baseline, rows = make_pipeline(StandardScaler(), LogisticRegression()), []
    searches = (
        imbsample.StrategySearchCV(baseline, cv=CV, random_state=0),
        make_strategy_grid_search(baseline[-1]),
    )
    for n_rows in (1_000, 50_000):
        X, y = make_data(n_rows)
        imbsample_seconds, peer = (
            measure_seconds(partial(search.fit, X, y), 1) for search in searches
        )
        rows.append(
            {
                "rows": n_rows,
                "imbsample": imbsample_seconds,
                "peer": peer,
                "speed_up": peer / imbsample_seconds,
            }
        )
    save_results(rows, "time_search")


def compute_held_out_scores(directory, name):
    for seed, train, test in datasets.iter_splits(directory, name, range(2)):
        X, y, X_test, y_test = train.numeric, train.y, test.numeric, test.y
        baseline = make_models(seed)["logistic"]
        fixed = make_fixed_strategies([baseline[0]], baseline[-1], seed)
        fitted = {label: clone(model).fit(X, y) for label, model in fixed.items()}
        for scoring in ("balanced_accuracy", "f1"):
            params = {"scoring": scoring, "random_state": seed}
            tuned = imbsample.ThresholdClassifierCV(baseline, **params).fit(X, y)
            start = time.process_time()
            search = imbsample.StrategySearchCV(baseline, **params).fit(X, y)
            row = {"set": name, "scoring": scoring, "seed": seed}
            row |= {
                "winner": search.best_strategy_,
                "seconds": time.process_time() - start,
            }
            all_models = fitted | {"tuned threshold": tuned, "search": search}
            score = partial(get_scorer(scoring), X=X_test, y_true=y_test)
            yield row | {label: score(model) for label, model in all_models.items()}


def measure_scores(directory):
    rows = [
        row
        for name in datasets.SMALL_DATASETS
        for row in compute_held_out_scores(directory, name)
    ]
    save_results(rows, "strategy_search")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    directory = parser.parse_args().data
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if directory is None:
        measure_speed()
        measure_search_speed()
    else:
        measure_scores(directory)


if __name__ == "__main__":
    main()
