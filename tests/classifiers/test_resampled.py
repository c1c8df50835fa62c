"""The two classifiers that wrap a sampler."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import NearMiss, RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import ResampledClassifier, ThresholdClassifierCV, compare_strategies
from imbsample import UnderSampledEnsembleClassifier as Ensemble
from imbsample._data import encode_labels
from imbsample._data.duplicates import group_duplicate_rows
from imbsample.baselines import RandomUnder


def make_logistic_data(n_rows, seed, intercept=-4.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    probability = expit(intercept + 1.5 * X[:, 0] - X[:, 1])
    return X, (rng.random(n_rows) < probability).astype(int), probability


X, Y, _ = make_logistic_data(6000, 0)
X_NEW, Y_NEW, P_NEW = make_logistic_data(10_000, 1)
NAMES = np.array(["ok", "fraud"])[Y]
WRAPPERS = pytest.mark.parametrize("wrapper", [ResampledClassifier, Ensemble])
MODELS = pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        SVC(),
        RandomForestClassifier(20, random_state=0),
        KNeighborsClassifier(15),
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=10, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, tag=None):
        self.seen_ = X, sample_weight, tag
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)


def get_estimators(model):
    return getattr(model, "estimators_", None) or [model.estimator_]


@parametrize_with_checks(
    [ResampledClassifier(LogisticRegression()), Ensemble(n_estimators=3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeats change the draw"
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@MODELS
def test_probabilities_are_calibrated_for_each_model(model):
    fitted = ResampledClassifier(model, random_state=0).fit(X, NAMES)
    proba = fitted.predict_proba(X_NEW)[:, 0]
    assert fitted.classes_[0] == "fraud"
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.2)
    assert brier_score_loss(Y_NEW, proba) < Y_NEW.var()


@pytest.mark.parametrize(
    "sampler",
    [
        None,
        Sampler(sampling_strategy="natural"),
        Sampler(sampling_strategy={"ok": 900}),
        RandomUnderSampler(sampling_strategy={"ok": 5000}),
        RandomUnderSampler(sampling_strategy=lambda y: {"ok": 300}),
        RandomOverSampler(),
        SMOTE(),
        NearMiss(version=3),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_probabilities_are_calibrated_for_each_sampler(sampler):
    model = ResampledClassifier(LogisticRegression(), sampler, random_state=0)
    proba = model.fit(X, NAMES).predict_proba(X_NEW)[:, 0]
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.2)
    assert np.abs(proba - P_NEW).mean() < np.abs(Y.mean() - P_NEW).mean() / 3
    inner = model.estimator_.predict_proba(X_NEW)[:, 0]
    assert spearmanr(proba, inner).statistic > 0.99999


def test_weights_set_the_priors_of_three_classes():
    X, y = make_blobs([4000, 800, 200], 3, cluster_std=5, random_state=0)
    weights = np.where(y == 1, 3.0, 1.0)
    model = ResampledClassifier(GaussianNB(), random_state=0).fit(X, y, weights)
    priors = np.average(model.predict_proba(X), axis=0, weights=weights)
    assert_allclose(priors, np.bincount(y, weights) / weights.sum(), rtol=0.12)


@pytest.mark.parametrize("n_minority", [1, 2, 14, 15])
def test_few_minority_rows(n_minority):
    y = X[:500, 0] >= np.sort(X[:500, 0])[-n_minority]
    model = ResampledClassifier(LogisticRegression(), random_state=0).fit(X[:500], y)
    assert model.predict_proba(X[:500])[:, 1].mean() == pytest.approx(
        y.mean(), rel=0.35
    )
    assert len(Ensemble(random_state=0).fit(X[:500], y).estimators_) == 10


def test_large_minority_class_uses_a_single_holdout():
    X, y, probability = make_logistic_data(40_000, 2, intercept=-3)
    model = ResampledClassifier(LogisticRegression(), random_state=0).fit(X, y)
    assert 150 <= y.sum() - y[model.train_indices_].sum() <= 165
    assert np.abs(model.predict_proba(X)[:, 1] - probability).mean() < 0.012
    assert len(model.set_params(cv=2).fit(X, y).train_indices_) == 40_000


def test_holdout_does_not_reduce_a_requested_sample_size():
    X, y, _ = make_logistic_data(20_000, 2, intercept=-3)
    sampler = RandomUnderSampler(sampling_strategy={0: 3000, 1: y.sum()})
    model = ResampledClassifier(GaussianNB(), sampler, random_state=0).fit(X, y)
    kept = y[model.train_indices_][model.sampler_.sample_indices_]
    assert len(model.train_indices_) < len(y)
    assert np.bincount(kept).tolist() == [3000, y[model.train_indices_].sum()]


def test_calibration_folds_do_not_split_groups():
    # Each group is one row repeated: memorised across folds, but pure noise.
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), 8)
    X, y = (
        rng.normal(size=(400, 6))[groups],
        (rng.random(400) < 0.15)[groups],
    )
    model = ResampledClassifier(DecisionTreeClassifier(), random_state=0)
    X = X + rng.normal(size=X.shape) * 1e-6  # prevents detection as duplicates
    assert model.fit(X, y).predict_proba(X)[:, 1].max() > 0.35
    assert model.fit(X, y, groups=groups).predict_proba(X)[:, 1].max() < 0.3


def test_custom_splitter_inside_threshold_tuning():
    model = ResampledClassifier(
        LogisticRegression(), cv=TimeSeriesSplit(3), random_state=0
    )
    tuned = ThresholdClassifierCV(model, cv=2).fit(X, NAMES)
    assert 0.01 < tuned.threshold_ < 0.1  # balanced accuracy peaks at the prevalence


@WRAPPERS
@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_metadata_are_resampled_with_the_rows(wrapper, routing):
    frame = pd.DataFrame(X).add_prefix("x").assign(text="a", row=np.arange(len(Y)))
    with config_context(enable_metadata_routing=routing):
        spy = Spy().set_fit_request(tag=True) if routing else Spy()
        params = {"sample_weight": frame["row"] + 1.0, "tag": frame["row"].to_numpy()}
        cv_results = cross_validate(
            wrapper(spy),
            frame,
            Y,
            cv=2,
            params=params,
            scoring=lambda *_: 0,
            return_estimator=True,
            error_score="raise",
        )
    for member in get_estimators(cv_results["estimator"][1]):
        seen, weights, tag = member.seen_
        pd.testing.assert_frame_equal(seen, frame.loc[seen.index])
        assert len(seen) < 400
        assert_array_equal(weights, seen["row"] + 1.0)
        assert_array_equal(tag, seen["row"])


@WRAPPERS
@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({"sampler": SMOTE()}, np.ones(len(Y)), "makes new rows"),
        ({"estimator": KNeighborsClassifier()}, np.ones(len(Y)), "no sample_weight"),
        (
            {"sampler": Pipeline([("a", StandardScaler()), ("b", SMOTE())])},
            None,
            "would skip",
        ),
        ({"sampler": "smote"}, None, "sampler must be"),
        ({"sampler": Sampler(sampling_strategy={0: 0})}, None, "no row of class"),
    ],
)
def test_invalid_parameters_are_rejected(wrapper, params, weights, message):
    with pytest.raises(ValueError, match=message):
        wrapper(**{"estimator": GaussianNB(), **params}).fit(X, Y, weights)


@WRAPPERS
@pytest.mark.parametrize(
    "container", [pl.DataFrame, sparse.csc_array, np.ndarray.tolist]
)
def test_containers_give_the_same_model(wrapper, container):
    model = wrapper(LogisticRegression(), random_state=0)
    expected = model.fit(X, Y).predict_proba(X[:99])
    actual = model.fit(container(X), Y).predict_proba(container(X[:99]))
    assert_allclose(actual, expected, atol=1e-4)


@WRAPPERS
def test_nested_search_on_a_mixed_frame(wrapper):
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down")})
    encode = make_column_transformer(
        (OneHotEncoder(), ["b"]), remainder=StandardScaler()
    )
    model = wrapper(make_pipeline(encode, LogisticRegression()), sampler=Sampler())
    grid = {
        "sampler__sampling_strategy": [0.2, 1],
        "estimator__logisticregression__C": [1],
    }
    search = GridSearchCV(model, grid, scoring="roc_auc", cv=2, error_score="raise")
    assert search.fit(frame, NAMES).best_score_ > 0.8


@pytest.mark.parametrize(
    "wrapper", [ResampledClassifier, Ensemble, ThresholdClassifierCV]
)
def test_one_vs_one_scores_are_rejected(wrapper):
    with pytest.raises(ValueError, match="ovr"):
        wrapper(SVC(decision_function_shape="ovo")).fit(*make_blobs([50, 30, 20]))


@pytest.mark.parametrize("routing", [False, True])
def test_groups_are_routed_to_a_nested_splitter(routing):
    search = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(2), error_score="raise")
    model, groups = make_pipeline(StandardScaler(), search), np.arange(len(Y)) // 9
    with config_context(enable_metadata_routing=routing):
        assert ResampledClassifier(model).fit(X, Y, groups=groups).score(X, Y) > 0.9
        result = compare_strategies(
            GaussianNB(), X, Y, strategies={"searched": model}, groups=groups, cv=2
        )
    assert result.skipped == {}


def test_in_place_estimators_do_not_share_input():
    def compute_results(copy):
        member = make_pipeline(StandardScaler(copy=copy), LogisticRegression())
        proba = Ensemble(member, random_state=0).fit(X + 5, Y).predict_proba(X + 5)
        table = compare_strategies(
            RidgeClassifier(copy_X=copy), X + 5, Y, scoring="f1", cv=2, random_state=0
        )
        return [proba[:, 1].mean(), *table.means().values()]

    assert_allclose(compute_results(copy=False), compute_results(copy=True))


def make_noisy_data(n_majority, n_minority, rng):
    y = np.repeat([0, 1], [n_majority, n_minority])
    return rng.normal(size=(len(y), 8)) + 1.5 * y[:, None] * (np.arange(8) == 0), y


@pytest.mark.parametrize(
    ("sampler", "n_minority", "copies", "container"),
    [
        (None, 50, 3, np.asarray),
        (None, 50, 2, lambda X: pd.DataFrame(X).add_prefix("x")),
        (RandomUnder(), 50, 2, pl.DataFrame),
        (RandomUnder(), 50, 5, sparse.csr_array),
        (SMOTE(), 50, 3, np.ndarray.tolist),
        (SMOTE(), 14, 1, np.asarray),
        (SMOTE(), 6, 1, np.asarray),
    ],
)
def test_few_or_duplicate_minority_rows_preserve_the_prior(
    sampler, n_minority, copies, container
):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = (
        make_noisy_data(1000, n_minority, rng),
        make_noisy_data(8000, 8 * n_minority, rng),
    )
    model = ResampledClassifier(
        RandomForestClassifier(10, random_state=0), sampler, random_state=0
    ).fit(container(X.repeat(copies, 0)), y.repeat(copies))
    proba = model.predict_proba(container(X_new))[:, 1]
    assert proba.mean() == pytest.approx(y_new.mean(), rel=0.25)


@pytest.mark.parametrize(
    "container",
    [
        lambda words: words,
        lambda words: pl.DataFrame({"word": words}),
        *(
            lambda words, kind=kind: pd.DataFrame({"word": words}, dtype=kind)
            for kind in (object, "string", "category")
        ),
    ],
)
def test_duplicate_text_is_grouped(container):
    ids = np.arange(300) % 100
    words = container([f"word {i}" for i in ids])
    assert_array_equal(group_duplicate_rows(words, encode_labels(ids < 20)), ids)


def test_low_cardinality_rows_are_not_duplicates():
    signs, new = np.sign(X[:, :2]), np.sign(X_NEW[:, :2])
    model = ResampledClassifier(
        DecisionTreeClassifier(), RandomUnder(0.2), random_state=0
    )
    rates = DecisionTreeClassifier().fit(signs, Y).predict_proba(new)
    assert_allclose(model.fit(signs, Y).predict_proba(new), rates, atol=0.02)


def test_pickle_size_per_row_is_bounded():
    def get_pickle_size(n_rows):
        model = ResampledClassifier(GaussianNB(), RandomUnder(), random_state=0)
        model.fit(*make_logistic_data(n_rows, 0)[:2])
        return len(pickle.dumps(model)) - len(pickle.dumps(model.sampler_))

    assert get_pickle_size(100_000) - get_pickle_size(2000) < 100_000 / 7
