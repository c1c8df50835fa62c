"""Compare the corrections of `TwoStageClassifier` by model, and check `coef_`."""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import LARGE_DATASETS, iter_splits
from benchmarks.models import compute_scores, make_models
from benchmarks.timing import save_results
from imbsample import TwoStageClassifier

# The data sets on which each model's correction is chosen, and their training rows.
CHOICE_DATASETS = [
    "accidents_fatal",
    "aloi",
    "flights_cancelled",
    "give_me_some_credit",
]
CHOICE_ROWS = 30_000


def make_choice_models() -> dict:
    """Return the models for which either weights or stacking could be better."""
    sgd = SGDClassifier("log_loss", random_state=0)
    return {
        "gradient boosting": GradientBoostingClassifier(random_state=0),
        "mlp": make_models(0)["mlp"],
        "naive bayes": GaussianNB(),
        "sgd": make_pipeline(StandardScaler(), sgd),
    }


def make_target_models() -> dict:
    """Return the weighted models that must match their fit on all rows."""
    return {
        # With the default tolerance, two fits of the same loss differ in `coef_`.
        "logistic": clone(make_models(0)["logistic"]).set_params(
            logisticregression__tol=1e-6
        ),
        "hist gradient boosting": HistGradientBoostingClassifier(
            learning_rate=0.07,
            l2_regularization=1,
            early_stopping=False,
            random_state=0,
        ),
    }


def evaluate_corrections(
    estimator, corrections, X, y, X_test, y_test
) -> Iterator[dict]:
    """Yield the scores of the fit on all rows, and of each correction."""
    expected_coef = None
    for correction in ["all rows", *corrections]:
        model = clone(estimator)
        if correction != "all rows":
            model = TwoStageClassifier(model, correction=correction, random_state=0)
        start = time.process_time()
        model.fit(X, y)
        row = {"method": correction, "seconds": time.process_time() - start}
        row |= {"correction": getattr(model, "correction_", None)}
        predictor = model if correction == "all rows" else model.estimator_
        coef = getattr(
            getattr(predictor, "steps", [(None, predictor)])[-1][1], "coef_", None
        )
        if correction == "all rows":
            expected_coef = coef
        elif coef is not None and model.stands_alone_:
            error = np.linalg.norm(coef - expected_coef) / np.linalg.norm(expected_coef)
            row["coefficient_error"] = error
        yield row | compute_scores(model, X_test, y_test)


def run_benchmark(directory, names, models, corrections, max_rows=None) -> list[dict]:
    """Return one row for each data set, model and method, on the first split."""
    results = []
    for name in names:
        _, train, test = next(iter_splits(directory, name, range(1)))
        rows = np.random.default_rng(0).permutation(len(train.y))[:max_rows]
        data = train.numeric[rows], train.y[rows], test.numeric, test.y
        for model, estimator in models.items():
            for row in evaluate_corrections(estimator, corrections, *data):
                results.append({"set": name, "model": model} | row)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory of the data sets")
    directory = parser.parse_args().directory
    warnings.simplefilter("ignore")
    choices = run_benchmark(
        directory,
        CHOICE_DATASETS,
        make_choice_models(),
        ["weights", "stacking"],
        CHOICE_ROWS,
    )
    save_results(choices, "corrections_choice")
    targets = run_benchmark(directory, LARGE_DATASETS, make_target_models(), ["auto"])
    save_results(targets, "corrections_targets")


if __name__ == "__main__":
    main()
