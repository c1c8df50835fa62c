"""Baselines, fit parameters, failures, and what the search refits."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from imbsample import (
    ClassWeightClassifier,
    DiversifiedUnderSampler,
    StrategySearchCV,
    UnderSampledEnsembleClassifier,
    baselines,
    compare_strategies,
)
from imbsample.baselines import RandomOver, RandomUnder

ROWS, LABELS = make_classification(
    9000, 6, weights=[0.95], class_sep=0.8, random_state=0
)
X, Y, X_NEW, Y_NEW = ROWS[:3000], LABELS[:3000], ROWS[3000:], LABELS[3000:]
LINEAR = LogisticRegression()


class RowLimitedNB(GaussianNB):
    def fit(self, X, y):
        assert len(y) < 1000
        return super().fit(X, y)


def test_named_baseline_avoids_the_fit_on_all_rows():
    strategies = {"1:3": RandomUnder(1 / 3, 0), "1:1": RandomUnder(1, 0)}
    result = compare_strategies(
        RowLimitedNB(), X, Y, strategies=strategies, baseline="1:1"
    )
    assert (result.baseline, result.strategies) == ("1:1", ["1:1", "1:3"])
    assert "better than 1:1" in result.summary()
    search = StrategySearchCV(
        RowLimitedNB(), strategies=strategies, baseline="1:1"
    ).fit(X, Y)
    assert search.comparison_.strategies[:2] == ["1:1", "1:1 + tuned threshold"]
    with pytest.raises(ValueError, match="baseline='1:2' is unknown"):
        compare_strategies(LINEAR, X, Y, baseline="1:2")


class AlignmentChecker(GaussianNB):
    def fit(self, X, y, sample_weight=None, tag=None):
        assert_array_equal(tag, X[:, 1])
        assert len(np.unique((sample_weight / np.exp(X[:, 0])).round(8))) <= 2
        return super().fit(X, y, sample_weight)


class TagChecker(FunctionTransformer):
    def fit(self, X, y=None, mark=None):
        assert_array_equal(mark, X[:, 2])
        return super().fit(X)


@pytest.mark.parametrize("routing", [False, True])
def test_params_stay_aligned_in_every_strategy(routing):
    with config_context(enable_metadata_routing=routing):
        first, last, names = (
            TagChecker(),
            AlignmentChecker(),
            ["in__first__mark", "in__last__tag"],
        )
        if routing:
            first.set_fit_request(mark=True)
            last.set_fit_request(tag="label")
            names = ["mark", "label"]
        model = Pipeline([("in", Pipeline([("first", first), ("last", last)]))])
        params = {
            "sample_weight": np.exp(X[:, 0]),
            names[0]: X[:, 2],
            names[1]: X[:, 1],
        }
        result = compare_strategies(model, X, Y, cv=2, params=params)
        search = StrategySearchCV(
            model, cv=2, strategies={"s": RandomUnder()}, baseline="s"
        )
        assert search.fit(X, Y, **params).best_strategy_.startswith("s")
    assert list(result.skipped) == ["SMOTE"]


@pytest.mark.parametrize(
    "faulty_function", [lambda *_: {}["key"], lambda *_: np.ones(0)]
)
def test_internal_error_is_raised(faulty_function, monkeypatch):
    monkeypatch.setattr(baselines, "_compute_over_sizes", faulty_function)
    with pytest.raises((KeyError, ValueError), match=r"key|broadcast"):
        compare_strategies(LINEAR, X, Y, cv=2)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (SMOTE(k_neighbors=-1), "k_neighbors"),
        (make_sampling_pipeline(DiversifiedUnderSampler(tilt=-1), LINEAR), "tilt"),
        (make_sampling_pipeline(RandomUnder(4), LINEAR), "ratio"),
    ],
)
def test_invalid_strategy_parameter_is_raised(strategy, message):
    with pytest.raises(ValueError, match=message):
        compare_strategies(LINEAR, X, Y, strategies={"s": strategy})


class ModelError(RuntimeError):
    pass


class FailsInFit(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        raise ModelError("unsupported input\nsecond line")


class FailsInPredict(GaussianNB):
    def predict_proba(self, X):
        raise ModelError("unsupported input")


@pytest.mark.parametrize(
    "model",
    [
        ClassWeightClassifier(FailsInFit()),
        ClassWeightClassifier(FailsInPredict()),
        make_pipeline(StandardScaler(), FailsInFit()),
        UnderSampledEnsembleClassifier(FailsInFit(), n_estimators=2, n_jobs=2),
    ],
)
def test_third_party_error_is_skipped_only_in_a_non_baseline_strategy(model):
    with parallel_config("threading"):
        result = compare_strategies(LINEAR, X, Y, cv=2, strategies={"s": model})
        assert result.skipped == {"s": "unsupported input"}
        with pytest.raises(ModelError, match="unsupported input"):
            compare_strategies(model, X, Y, cv=2, strategies={"n": None})
        with pytest.raises(ModelError, match="unsupported input"):
            clone(model).fit(X, Y).predict_proba(X)


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize(
    ("model", "strategy"),
    [
        (LINEAR, RandomUnder(1, 0)),
        (LINEAR, ClassWeightClassifier(LINEAR)),
        (DecisionTreeClassifier(max_depth=5, random_state=0), RandomOver(1, 0)),
        (
            LINEAR,
            make_sampling_pipeline(SMOTE(sampling_strategy=0.3), RandomUnderSampler()),
        ),
    ],
)
def test_search_is_calibrated_and_preserves_recall(model, strategy, tune, cv):
    search = StrategySearchCV(
        make_pipeline(StandardScaler(), model),
        strategies={"s": strategy},
        baseline="s",
        tune_threshold=tune,
        cv=cv,
        random_state=0,
    ).fit(X, Y)
    assert search.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(
        Y.mean(), rel=0.15 if cv == 3 else 0.25
    )
    assert_array_equal(search.predict(X_NEW), search.best_estimator_.predict(X_NEW))
    assert recall_score(Y_NEW, search.predict(X_NEW)) > 0.55


def test_search_preserves_pipeline_memory(tmp_path):
    model = make_pipeline(StandardScaler(), LINEAR, memory=str(tmp_path))
    search = StrategySearchCV(model, cv=2, strategies={"n": None}, scoring="roc_auc")
    assert search.fit(X, Y).best_estimator_.memory == str(tmp_path)
    assert len(list(tmp_path.rglob("output.pkl"))) == 3
    assert_allclose(search.predict_proba(X), model.fit(X, Y).predict_proba(X))
