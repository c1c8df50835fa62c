"""An alert budget is met on new rows, for any order of the training rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, recall_score
from sklearn.neighbors import KNeighborsClassifier

from imbsample import ThresholdClassifierCV
from imbsample._data import encode_labels
from imbsample._fitting.splits import make_splits

BOOSTER = LGBMClassifier(
    n_estimators=40, num_leaves=8, reg_lambda=1, verbose=-1, n_jobs=1
)


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, rng.random(row_count) < expit(1.3 * X[:, 0] + 0.8 * X[:, 1] - 4.5)


@pytest.mark.parametrize(
    "get_order",
    [
        lambda X, y: np.argsort(X[:, 0]),
        lambda X, y: np.argsort(-X[:, 0]),
        lambda X, y: np.lexsort([X[:, 0], y]),
        lambda X, y: np.argsort(X[:, 0] + X[:, 1]),
        lambda X, y: np.argsort(y, kind="stable"),
    ],
    ids=["ascending", "descending", "label_then_column", "sum", "label"],
)
def test_budget_is_met_for_sorted_rows(get_order):
    X, y = make_rows(10_000, 0)
    order = get_order(X, y)
    model = ThresholdClassifierCV(BOOSTER, scoring="recall", max_alert_rate=0.02)
    model.fit(X[order], y[order])
    alert_rate = model.predict(make_rows(20_000, 1)[0]).mean()
    assert alert_rate == pytest.approx(0.02, abs=0.006)


@pytest.mark.parametrize("run_length", [3, 10, 40])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_runs_of_one_entity_do_not_leak(run_length, is_sorted):
    rng = np.random.default_rng(0)
    entities = rng.normal(size=(600, 6))
    if is_sorted:
        entities = entities[np.argsort(entities[:, 0])]
    y = np.repeat(rng.random(600) < expit(entities[:, 0] - 2), run_length)
    X = np.repeat(entities, run_length, axis=0)
    X += rng.normal(scale=0.01, size=X.shape)
    model = ThresholdClassifierCV(KNeighborsClassifier(1)).fit(X, y)
    assert model.best_score_ < 0.65  # shuffled folds score about 1
    if is_sorted:
        for train, test in make_splits(5, X, encode_labels(y)):
            assert not set(train // run_length) & set(test // run_length)


def test_label_bursts_in_time_do_not_leak():
    rng = np.random.default_rng(0)
    y = np.repeat(rng.random(300) < np.linspace(0.02, 0.3, 300), 20)
    X = pd.DataFrame({"time": np.arange(len(y)), "noise": rng.normal(size=len(y))})
    model = ThresholdClassifierCV(KNeighborsClassifier(1)).fit(X, y)
    assert model.best_score_ < 0.65  # shuffled folds score about 1


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("limit", ["max_alert_rate", "max_fpr"])
def test_ties_in_recall_use_the_whole_budget(class_count, limit):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(5000) < 20, 0, rng.integers(1, class_count, 5000))
    X = rng.normal(size=(5000, 2)) + np.c_[7 * (y == 0), y == 2]
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    model = ThresholdClassifierCV(frozen, scoring="recall", pos_label=0)
    is_flagged = model.set_params(**{limit: 0.02}).fit(X, y).predict(X) == 0
    rate = is_flagged.mean() if limit == "max_alert_rate" else is_flagged[y > 0].mean()
    assert 0.019 < rate <= 0.02


@pytest.mark.parametrize(
    ("scoring", "expected"), [(make_scorer(recall_score), 100), ("f1", 10)]
)
def test_budget_is_used_only_if_the_objective_ties(scoring, expected):
    X = np.arange(1000.0)[:, None] / 1000
    y = (np.arange(1000) >= 990).astype(int)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    model = ThresholdClassifierCV(frozen, scoring=scoring, max_alert_rate=0.1)
    assert model.fit(X, y).predict(X).sum() == expected
