"""Weights and other metadata stay aligned, or `fit` raises."""

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler, RepeatedEditedNearestNeighbours
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from imbsample import (
    ClassWeightClassifier,
    ResampledClassifier,
    StrategySearchCV,
    ThresholdClassifierCV,
    UnderSampledEnsembleClassifier,
)
from imbsample._utils import clone_with_seed
from imbsample.baselines import RandomOver, RandomUnder

X, Y = make_classification(400, 6, weights=[0.9], class_sep=0.6, random_state=0)
LINEAR = LogisticRegression()
SCALED = make_pipeline(StandardScaler(), LINEAR)
BAGGED = ensemble.BaggingClassifier(LINEAR, n_estimators=3, random_state=0)
BOOSTED = ensemble.AdaBoostClassifier(n_estimators=5, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), BAGGED),
        make_pipeline(StandardScaler(), BOOSTED),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(LINEAR)),
        CalibratedClassifierCV(SCALED),
        ensemble.VotingClassifier([("a", SCALED), ("b", GaussianNB())], voting="soft"),
        ensemble.StackingClassifier([("a", LINEAR), ("b", GaussianNB())], LINEAR),
        GridSearchCV(LINEAR, {"C": [1]}, scoring="neg_log_loss", cv=2),
        GridSearchCV(SCALED, {"logisticregression": [GaussianNB()]}, cv=2),
        OneVsRestClassifier(LINEAR),
    ],
)
def test_class_weights_are_passed_with_and_without_routing(model):
    off = ClassWeightClassifier(model).fit(X, Y).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        assert_allclose(ClassWeightClassifier(model).fit(X, Y).predict_proba(X), off)
    assert off[:, 1].mean() > 3 * Y.mean()


@pytest.mark.parametrize("last", [BAGGED, CalibratedClassifierCV(LINEAR)])
def test_weights_are_passed_to_a_router_and_a_requesting_scaler(last):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = ClassWeightClassifier(make_pipeline(scaler, last)).fit(X, Y)
    assert model.predict_proba(X)[:, 1].mean() > 3 * Y.mean()
    assert_allclose(model.estimator_[0].mean_, np.average(X, 0, model.class_weight_[Y]))


class WeightChecker(GaussianNB):
    """Asserts that `sample_weight` equals column 0."""

    def fit(self, X, y, sample_weight=None):
        assert_array_equal(sample_weight, X[:, 0])
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(
    "sampler",
    [
        RepeatedEditedNearestNeighbours(),
        make_sampling_pipeline(RandomOver(0.5), "passthrough", RandomUnderSampler()),
    ],
)
def test_weights_stay_aligned_after_resampling(sampler):
    data, y = make_blobs([260, 40], centers=[[9, 9], [30, 30]], random_state=0)
    model = ResampledClassifier(WeightChecker(), sampler).fit(data, y, data[:, 0])
    assert model.score(data, y) == 1


def test_zero_weight_rows_do_not_count_towards_the_sample_size():
    data = np.c_[np.arange(400) % 4 == 0, X]
    model = ResampledClassifier(WeightChecker(), RandomUnder(), random_state=0)
    model.fit(data, Y, data[:, 0])
    assert model.estimator_.class_count_.tolist() == [Y[::4].sum()] * 2
    assert_array_equal(model.train_indices_, np.arange(0, 400, 4))


class MaskSampler(BaseEstimator):
    def fit(self, X, y):
        return self

    def fit_resample(self, X, y, mask=None):
        self.sample_indices_ = rows = np.flatnonzero(mask)
        return X[rows], y[rows]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("chained", [False, True])
def test_metadata_reaches_a_sampler(routing, chained):
    mask = (Y == 1) | (X[:, 0] > 1)
    with config_context(enable_metadata_routing=routing):
        sampler, name = MaskSampler(), "sampler__" + "masksampler__" * chained + "mask"
        if routing:
            sampler, name = sampler.set_fit_resample_request(mask="keep"), "keep"
        if chained:
            sampler = make_sampling_pipeline(RandomOver(0.01), sampler)
        model = ResampledClassifier(LINEAR, sampler).fit(X, Y, **{name: mask})
    assert_allclose(model.estimator_.coef_, clone(LINEAR).fit(X[mask], Y[mask]).coef_)


@pytest.mark.parametrize("wrap", [ResampledClassifier, UnderSampledEnsembleClassifier])
def test_the_default_sampler_can_be_searched(wrap):
    grid = {"sampler__sampling_strategy": [0.25]}
    search = GridSearchCV(wrap(GaussianNB()), grid, cv=2, error_score="raise").fit(X, Y)
    best = search.best_estimator_
    member = getattr(best, "estimator_", None) or best.estimators_[0]
    assert member.class_count_.tolist() == [4 * Y.sum(), Y.sum()]
    assert search.estimator.sampler is None


class SparseParamsEstimator(BaseEstimator):
    """Keeps its parameters as CatBoost does."""

    def __init__(self, random_seed=None):
        self.random_seed = random_seed

    def get_params(self, deep=True):
        return {} if self.random_seed is None else {"random_seed": self.random_seed}

    def set_params(self, **params):
        vars(self).update(params)


def test_all_seed_parameter_aliases_are_set():
    assert clone_with_seed(SparseParamsEstimator(), 7).random_seed == 7
    booster = make_pipeline(LGBMClassifier(seed=1))
    assert clone_with_seed(booster, 7, overwrite=True)[0].get_params()["seed"] == 7
    assert clone_with_seed(booster, 7)[0].get_params() == booster[0].get_params()


@pytest.mark.parametrize("model", [LINEAR, DecisionTreeClassifier(max_depth=2)])
@pytest.mark.parametrize(
    "wrap",
    [
        ClassWeightClassifier,
        lambda model: ThresholdClassifierCV(model, cv=2),
        ResampledClassifier,
        lambda model: StrategySearchCV(model, cv=2, strategies={"s": RandomUnder()}),
    ],
)
def test_rfecv_selects_the_informative_feature(wrap, model):
    data = np.c_[np.random.default_rng(0).normal(size=(400, 3)), X[:, 0] + 9 * Y]
    assert RFECV(wrap(model), step=3, cv=2).fit(data, Y).support_[-1]
    assert not hasattr(wrap(model), "coef_")
    assert not hasattr(wrap(SCALED).fit(X, Y), "coef_")
