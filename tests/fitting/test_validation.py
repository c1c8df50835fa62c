"""Input checks that every wrapper shares."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from imbsample import (
    ClassWeightClassifier,
    DiversifiedUnderSampler,
    ExpectedCostClassifier,
    OneClassClassifier,
    ResampledClassifier,
    StrategySearchCV,
    ThresholdClassifierCV,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
    compare_strategies,
)
from imbsample.adapters import CodedClassifier, CodedSampler
from imbsample.baselines import (
    CutToRatio,
    RandomOver,
    RandomUnder,
    SampledClassifier,
    Smote,
)

RNG = np.random.default_rng(0)
Y = (RNG.random(600) < 0.1).astype(int)
X = RNG.normal(size=(600, 3)) + np.outer(Y, [2, 0, 0])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
CLASSIFIERS = [
    ClassWeightClassifier(LogisticRegression()),
    ThresholdClassifierCV(LogisticRegression(), cv=2),
    ResampledClassifier(LogisticRegression()),
    SampledClassifier(LogisticRegression()),
    TwoStageClassifier(LogisticRegression()),
    UnderSampledEnsembleClassifier(LogisticRegression(), n_estimators=2),
    ExpectedCostClassifier(LogisticRegression(), miss_cost=9, alert_cost=1),
    StrategySearchCV(LogisticRegression(), cv=2, strategies={"nothing": None}),
]
WRAPPERS = [*CLASSIFIERS, OneClassClassifier()]


def get_class_name(value):
    return type(value).__name__


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=get_class_name)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_reordered_columns_are_rejected(wrapper, convert):
    model = clone(wrapper).fit(convert(FRAME), Y)
    methods = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
    for method in (getattr(model, name) for name in methods if hasattr(model, name)):
        assert len(method(convert(FRAME[:1]))) == 1
        with pytest.raises(ValueError, match="the order differs"):
            method(convert(FRAME[["b", "a", "c"]]))


@pytest.mark.parametrize("wrapper", CLASSIFIERS, ids=get_class_name)
def test_zero_weight_class_is_absent(wrapper):
    y = np.where((Y == 0) & (np.arange(600) < 350), "ignored", np.where(Y, "a", "z"))
    model = clone(wrapper).fit(X, y, sample_weight=y != "ignored")
    assert model.classes_.tolist() == ["a", "z"]
    assert getattr(model, "pos_label_", "a") == "a"
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (600, 2)
    assert probabilities[Y == 1, 0].mean() > probabilities[Y == 0, 0].mean() + 0.3


@pytest.mark.parametrize(
    "estimator", [*WRAPPERS, DiversifiedUnderSampler()], ids=get_class_name
)
def test_identifier_target_and_all_missing_features_are_rejected(estimator):
    with pytest.raises(ValueError, match=r"600 classes of a single row.*identifier"):
        clone(estimator).fit(X, np.arange(600))
    empty = FRAME * np.nan
    for missing in (empty, empty.to_numpy(), pl.from_pandas(empty), [[None]] * 600):
        with pytest.raises(ValueError, match="Every value of X is missing"):
            clone(estimator).fit(missing, Y)


@pytest.mark.parametrize("ratio", [4, 0, -1, np.nan, "auto"])
def test_ratio_outside_the_unit_interval_is_rejected(ratio):
    for sampler in (RandomUnder, RandomOver, Smote):
        with pytest.raises(ValueError, match="ratio must be a number above 0"):
            sampler(ratio).fit_resample(X, Y)
    with pytest.raises(ValueError, match="ratio must be a number above 0"):
        CutToRatio(ratio)(Y)


def test_tiny_ratio_keeps_all_rows():
    assert len(RandomUnder(1e-300).fit_resample(X, Y)[1]) == 600


def test_coverage_skips_zero_weight_rows():
    segments = np.arange(600) % 3
    weights = (segments != 2) & (np.arange(600) >= 100)
    frame = FRAME.assign(segment=segments)
    sampler = DiversifiedUnderSampler().fit(frame, Y, weights)
    coverage = sampler.coverage(frame, Y, by="segment")
    assert coverage.segments == [(0,), (1,)]
    assert_allclose(coverage.before, pd.crosstab(segments[weights], Y[weights]))
    assert not coverage.lost


def test_unfitted_adapters_raise_not_fitted_error():
    model = CodedClassifier(LogisticRegression())
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(NotFittedError):
            method(X)
    with pytest.raises(NotFittedError):
        _ = CodedSampler(RandomUnder()).sample_indices_


def test_ensemble_without_a_pilot_has_importances():
    sampler = DiversifiedUnderSampler(boundary_share=0)
    assert np.ptp(clone(sampler).fit(X, Y).offset(X)) == pytest.approx(0)
    model = UnderSampledEnsembleClassifier(sampler=sampler).fit(X, Y)
    expected = np.mean([tree.feature_importances_ for tree in model.estimators_], 0)
    assert_allclose(model.feature_importances_, expected)
    assert expected.argmax() == 0


def test_nested_parameters_reach_the_default_estimator():
    model = UnderSampledEnsembleClassifier().set_params(estimator__max_depth=1)
    trees = model.fit(X, Y).estimators_
    assert {(tree.get_depth(), tree.criterion) for tree in trees} == {(1, "entropy")}
    model = OneClassClassifier().set_params(detector__n_estimators=3)
    assert len(model.fit(X, Y).estimator_.estimators_) == 3


def test_catboost_clone_error_has_a_hint():
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(cat_features=["a"])
    for call in (
        lambda: TwoStageClassifier(model).fit(FRAME, Y),
        lambda: clone(ThresholdClassifierCV(ResampledClassifier(model))),
        lambda: compare_strategies(model, FRAME, Y),
    ):
        with pytest.raises(RuntimeError) as raised:
            call()
        assert str(raised.value).count("Pass a tuple") == 1


LATE_IMPORT = """
from threadpoolctl import threadpool_info, threadpool_limits
from imbsample._utils import single_threaded

with single_threaded():
    pass
import lightgbm, xgboost

with threadpool_limits(2, "openmp"), single_threaded():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
assert {pool["num_threads"] for pool in pools} == {1}, pools
"""


def test_thread_limit_covers_a_runtime_imported_later():
    subprocess.run([sys.executable, "-c", LATE_IMPORT], check=True)
