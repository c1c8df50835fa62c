"""Held-out score and CPU time of two threshold tuners around logistic regression."""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.metrics import get_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.models import make_models
from benchmarks.timing import save_results
from imbsample import ThresholdClassifierCV

TUNERS = {"imbsample": ThresholdClassifierCV, "peer": TunedThresholdClassifierCV}


def evaluate_tuners(directory, name):
    for seed, train, test in datasets.iter_splits(directory, name, range(3)):
        X, y, X_test, y_test = train.numeric, train.y, test.numeric, test.y
        for scoring in ("balanced_accuracy", "f1"):
            row = {"set": name, "scoring": scoring, "seed": seed}
            for label, tuner in TUNERS.items():
                start = time.process_time()
                model = tuner(make_models(seed)["logistic"], scoring=scoring).fit(X, y)
                row[f"{label}_seconds"] = time.process_time() - start
                row[label] = get_scorer(scoring)(model, X_test, y_test)
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = [
        row
        for name in datasets.SMALL_DATASETS
        for row in evaluate_tuners(directory, name)
    ]
    table = pd.DataFrame(rows).drop(columns="seed").groupby(["scoring", "set"]).mean()
    table["gain"] = table["imbsample"] - table["peer"]
    table["speed_up"] = table["peer_seconds"] / table["imbsample_seconds"]
    save_results(table.reset_index().to_dict("records"), "thresholds")


if __name__ == "__main__":
    main()
