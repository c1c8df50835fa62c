"""Per-row costs on creditcard, the sampling curve's coverage, and the time of both."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.models import make_models
from benchmarks.timing import save_results
from imbsample import (
    DiversifiedUnderSampler,
    ExpectedCostClassifier,
    ResampledClassifier,
    TwoStageClassifier,
    sampling_curve,
)

ALERT_COST = 5
COST_SEED_COUNT = 5
TIMED_FOLD_COUNT = 3
# The shape of a simulated dataset, whose minority class is 4% of the rows.
TRAIN_ROW_COUNT, TEST_ROW_COUNT, COLUMN_COUNT = 6000, 40_000, 20
SIZES = [150, 300, 600, 1500]
TOLERANCE_MARGIN = 0.02  # added to the true loss, to measure the test's power


class OffsetLogistic(ClassifierMixin, BaseEstimator):
    """Ridge logistic regression that takes an offset, so a fit needs one pilot."""

    def fit(self, X, y, offset=0):
        self.classes_, X = np.unique(y), np.c_[X, np.ones(len(X))]
        ridge = np.diag(np.r_[np.ones(X.shape[1] - 1), 1e-6])
        self.beta_ = np.r_[np.zeros(X.shape[1] - 1), -np.mean(offset)]
        for _ in range(25):
            p = special.expit(X @ self.beta_ + offset)
            gradient = X.T @ (y - p) - ridge @ self.beta_
            step = np.linalg.solve((X.T * (p * (1 - p))) @ X + ridge, gradient)
            self.beta_ += step / max(1, np.abs(step).max())
        return self

    def predict_proba(self, X):
        p = special.expit(X @ self.beta_[:-1] + self.beta_[-1])
        return np.c_[1 - p, p]


SIMULATION_MODELS = {
    "offset_logistic": OffsetLogistic(),
    "logistic": LogisticRegression(),
    "lightgbm": LGBMClassifier(n_estimators=40, num_leaves=6, verbose=-1, n_jobs=1),
}


def measure_costs(directory):
    """Yield the cost of the last third of the rows, after a fit on the earlier ones."""
    X, y, _ = datasets.load_dataset(directory, "creditcard")
    is_kept = (y == 1) | (np.arange(len(y)) % 4 == 0)
    X, y = X[is_kept].drop(columns="Time"), y[is_kept]
    (X, X_new), (y, y_new) = ((part[:48_000], part[48_000:]) for part in (X, y))
    amount = X_new["Amount"].to_numpy()
    for seed in range(COST_SEED_COUNT):
        booster = LGBMClassifier(n_estimators=60, reg_lambda=10, verbose=-1, n_jobs=1)
        sampler = DiversifiedUnderSampler(sampling_strategy=0.1)
        for name, model in {
            "resampled": ResampledClassifier(booster, sampler, random_state=seed),
            "two_stage": TwoStageClassifier(booster, random_state=seed),
            "plain": booster,
            "class_weights": clone(booster).set_params(class_weight="balanced"),
        }.items():
            classifier = make_cost_classifier(model, "Amount", seed).fit(X, y)
            p = classifier.estimator_.predict_proba(X_new)[:, 1]
            row = {"model": name, "seed": seed}
            for key, flags in {
                "imbsample_cost": classifier.predict(X_new) == 1,
                "reference_cost": p * amount > ALERT_COST,
                "no_alerts_cost": np.zeros(len(p), bool),
            }.items():
                row[key] = np.where(flags, ALERT_COST, amount * y_new).sum()
            yield row | {
                "imbsample_mean_p": classifier.predict_proba(X_new)[:, 1].mean(),
                "reference_mean_p": p.mean(),
                "true_rate": y_new.mean(),
            }


def make_cost_classifier(model, column, seed=0):
    return ExpectedCostClassifier(
        model, miss_cost=column, alert_cost=ALERT_COST, random_state=seed
    )


def simulate_dataset(n_rows, rng):
    X = rng.normal(size=(n_rows, COLUMN_COUNT))
    return X, (
        rng.random(n_rows) < special.expit(X[:, :8].sum(axis=1) * 0.8 - 5)
    ).astype(int)


def run_simulation(model, seed):
    """Return a curve on new data, and the test loss in AP of a refit at each size."""
    rng = np.random.default_rng(seed)
    (X, y), (X_new, y_new) = (
        simulate_dataset(TRAIN_ROW_COUNT, rng),
        simulate_dataset(TEST_ROW_COUNT, rng),
    )
    curve = sampling_curve(model, X, y, sizes=SIZES, random_state=seed)
    refits = [TwoStageClassifier(model, max_rows=n, random_state=seed) for n in SIZES]
    *scores, full_data_score = (
        average_precision_score(y_new, refit.fit(X, y).predict_proba(X_new)[:, 1])
        for refit in [*refits, clone(model)]
    )
    return curve, full_data_score - np.array(scores)


def measure_coverage(name, runs):
    """Yield how often each size's bound holds, and how often the choice is wrong.

    The worst-case tolerance is just under a size's true loss.
    """
    jobs = (
        delayed(run_simulation)(SIMULATION_MODELS[name], seed) for seed in range(runs)
    )
    curves, realised_losses = zip(*Parallel(2)(jobs), strict=True)
    realised_losses = np.array(realised_losses)
    true_losses, bounds = (
        realised_losses.mean(0),
        np.array([c.loss_bounds()[:-1] for c in curves]),
    )
    loss_by_size = dict(
        zip([*SIZES, TRAIN_ROW_COUNT], [*true_losses, -np.inf], strict=True)
    )
    for i, size in enumerate(SIZES):
        worst_case_tolerance = np.nextafter(true_losses[i], -np.inf)
        yield {
            "model": name,
            "runs": runs,
            "rows": size,
            "true_loss": true_losses[i],
            "estimated_loss": np.mean([c.losses()[i].mean() for c in curves]),
            "mean_bound": bounds[:, i].mean(),
            "bound_holds": np.mean(bounds[:, i] >= true_losses[i]),
            "bound_holds_for_refit": np.mean(bounds[:, i] >= realised_losses[:, i]),
            "wrong_choice": np.mean(
                [
                    loss_by_size[c.rows_for(worst_case_tolerance)]
                    > worst_case_tolerance
                    for c in curves
                ]
            ),
            "power": np.mean(
                [c.rows_for(true_losses[i] + TOLERANCE_MARGIN) <= size for c in curves]
            ),
        }


def compute_reference_curve(model, X, y, sizes, cv):
    score = partial(cross_validate, X=X, y=y, cv=cv, scoring="average_precision")
    score(model)
    for size in sizes:
        n = size * (cv.n_splits - 1) // cv.n_splits
        score(TwoStageClassifier(model, max_rows=n, random_state=0))
        sampler = RandomUnderSampler(
            sampling_strategy=lambda y, n=n: {0: n - y.sum()}, random_state=0
        )
        score(Pipeline([("sampler", sampler), ("model", model)]))


def predict_with_imbsample(model, X, y, column):
    return make_cost_classifier(model, column).fit(X, y).predict(X)


def predict_with_reference(model, X, y, column):
    calibrated = CalibratedClassifierCV(model, cv=3, ensemble=False).fit(X, y)
    return calibrated.predict_proba(X)[:, 1] * X[column] > ALERT_COST


def measure_cpu_seconds(call, *arguments, **options):
    start = process_time()
    call(*arguments, **options)
    return process_time() - start


def measure_times(directory):
    """Yield the CPU time of one call of each, on one thread."""
    for data, name, column, sizes in [
        ("mammography", "logistic", "x0", [550, 1100, 2200, 4400]),
        ("mammography", "lightgbm", "x0", [550, 1100, 2200, 4400]),
        ("creditcard", "lightgbm", "Amount", [1000, 2500, 6500, 17_000]),
    ]:
        X, y, _ = datasets.load_dataset(directory, data)
        model, cv = (
            make_models(0)[name],
            StratifiedKFold(TIMED_FOLD_COUNT, shuffle=True, random_state=0),
        )
        seconds = {
            "sampling_curve": (
                measure_cpu_seconds(
                    sampling_curve, model, X, y, sizes=sizes, cv=cv, random_state=0
                ),
                measure_cpu_seconds(compute_reference_curve, model, X, y, sizes, cv),
            ),
            "ExpectedCostClassifier": (
                measure_cpu_seconds(predict_with_imbsample, model, X, y, column),
                measure_cpu_seconds(predict_with_reference, model, X, y, column),
            ),
        }
        for feature, (imbsample_seconds, reference_seconds) in seconds.items():
            yield {
                "feature": feature,
                "set": data,
                "rows": len(y),
                "model": name,
                "imbsample_seconds": imbsample_seconds,
                "reference_seconds": reference_seconds,
                "ratio": imbsample_seconds / reference_seconds,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["costs", "time", "coverage"])
    parser.add_argument("--runs", type=int, default=80, help="simulated sets")
    parser.add_argument(
        "--simulate", nargs="+", choices=SIMULATION_MODELS, default=["offset_logistic"]
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    parts = {
        "costs": measure_costs(args.data),
        "time": measure_times(args.data),
        "coverage": (
            r for name in args.simulate for r in measure_coverage(name, args.runs)
        ),
    }
    for name, rows in parts.items():
        if args.only in (None, name):
            save_results(list(rows), f"costs_and_curve_{name}")


if __name__ == "__main__":
    main()
