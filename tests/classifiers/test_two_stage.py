import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import ResampledClassifier
from imbsample import TwoStageClassifier as TwoStage
from imbsample import UnderSampledEnsembleClassifier as Ensemble
from tests.optional import HAS_BUILDS, requires_catboost


def make_data(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    true_proba = expit(-5.5 + 1.5 * X[:, 0] - X[:, 1])
    return X, (rng.random(n_rows) < true_proba).astype(int), true_proba


X, Y, _ = make_data(20_000, 0)
X_TEST, Y_TEST, TRUE_PROBA = make_data(10_000, 1)
TEXT_LABELS = np.array(["ok", "fraud"])[Y]
LIGHTGBM = lightgbm.LGBMClassifier(
    n_estimators=60, num_leaves=4, reg_lambda=1, verbose=-1, n_jobs=1
)
XGBOOST = XGBClassifier(n_estimators=40, max_depth=2, n_jobs=1)
CATBOOST = None
if HAS_BUILDS:
    from catboost import CatBoostClassifier, Pool

    CATBOOST = CatBoostClassifier(
        iterations=40,
        depth=3,
        learning_rate=0.2,
        verbose=0,
        thread_count=1,
        allow_writing_files=False,
    )
BOOSTERS = pytest.mark.parametrize(
    "booster",
    [LIGHTGBM, XGBOOST, pytest.param(CATBOOST, marks=requires_catboost)],
    ids=lambda m: type(m).__name__,
)


def assert_calibrated(proba, error=0.45):
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.12)
    assert (
        np.abs(proba - TRUE_PROBA).mean() < error * np.abs(Y.mean() - TRUE_PROBA).mean()
    )


@parametrize_with_checks(
    [
        TwoStage(LogisticRegression()),
        TwoStage(LogisticRegression(), Sampler(sampling_strategy=1.0, tilt=0)),
    ],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeats change the draw"
        for kind in ("dense", "sparse")
        if model.sampler is not None
    },
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@BOOSTERS
@pytest.mark.parametrize(
    ("y", "column"), [(Y, 1), (TEXT_LABELS, 0)], ids=["codes", "text"]
)
def test_a_booster_stands_alone_and_is_calibrated(booster, y, column):
    model = TwoStage(booster, random_state=0).fit(X, y)
    assert model.stands_alone_
    assert Y.sum() + 2000 <= model.n_rows_fit_ < len(Y) / 2
    alone = pickle.loads(pickle.dumps(model.estimator_)).predict_proba(X_TEST)
    assert_allclose(alone, model.predict_proba(X_TEST), rtol=1e-6)
    assert_calibrated(alone[:, column])


@BOOSTERS
def test_a_booster_with_three_classes(booster):
    rng = np.random.default_rng(0)
    true_proba = softmax(np.c_[0 * Y, 2 * X[:, 0] - 6, 2 * X[:, 1] - 5], axis=1)
    y = (rng.random((len(Y), 1)) > true_proba.cumsum(axis=1)).sum(axis=1)
    model = TwoStage(booster, random_state=0).fit(X, np.array(["c", "a", "b"])[y])
    proba = model.estimator_.predict_proba(X)[:, [2, 0, 1]]
    assert model.n_rows_fit_ < len(y) / 2
    assert_allclose(proba.mean(axis=0), np.bincount(y) / len(y), rtol=0.12)
    assert log_loss(y, proba) < 1.05 * log_loss(y, true_proba)


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        SVC(),
        KNeighborsClassifier(25),
        RandomForestClassifier(20, random_state=0),
    ],
    ids=lambda m: type(m).__name__,
)
def test_other_models_are_stacked(model):
    fitted = TwoStage(model, random_state=0).fit(X, TEXT_LABELS)
    assert not fitted.stands_alone_
    assert not hasattr(fitted, "coef_")
    assert_calibrated(fitted.predict_proba(X_TEST)[:, 0], error=0.6)


def test_a_glm_with_an_offset_recovers_the_true_coefficients():
    class Glm(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, offset):
            def loss(w):
                z = X @ w[1:] + w[0] + offset
                return np.sum(np.logaddexp(0, z) - y * z)

            self.classes_, self.coef_ = np.unique(y), minimize(loss, np.zeros(5)).x
            return self

        def predict_proba(self, X):
            p = expit(X @ self.coef_[1:] + self.coef_[0])
            return np.c_[1 - p, p]

    model = TwoStage(Glm(), random_state=0).fit(*make_data(150_000, 2)[:2])
    assert_allclose(model.coef_, [-5.5, 1.5, -1, 0, 0], atol=0.25)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("booster", [LIGHTGBM, XGBOOST])
def test_offsets_and_weights_reach_the_end_of_a_pipeline(booster, routing):
    weights = np.where(Y, 3.0, 1.0) * (np.arange(len(Y)) % 10 > 0)
    with config_context(enable_metadata_routing=routing):
        model = TwoStage(make_pipeline(StandardScaler(), booster), random_state=0)
        proba = model.fit(X, TEXT_LABELS, weights).estimator_.predict_proba(X)[:, 0]
    share = np.average(Y, weights=weights)
    assert np.average(proba, weights=weights) == pytest.approx(share, rel=0.1)
    assert model.stands_alone_


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@BOOSTERS
def test_validation_loss_includes_the_intercept(booster):
    model = TwoStage(booster, random_state=0)
    quiet = {} if booster is LIGHTGBM else {"verbose": False}
    model.fit(X, Y, eval_set=[(X_TEST, Y_TEST)], **quiet)
    results = model.estimator_.evals_result_
    [history] = results[max(results)].values()
    assert min(history) == pytest.approx(
        log_loss(Y_TEST, model.predict_proba(X_TEST)), rel=0.03
    )


@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble])
def test_without_an_offset_validation_rows_are_sampled_alike(wrapper):
    class CheckedClassifier(GaussianNB):
        def fit(self, X, y, X_val=None, y_val=None):
            assert_array_equal(np.isin(X_val[:, 0], X_TEST[Y_TEST == 1, 0]), y_val)
            assert y_val.mean() == pytest.approx(y.mean(), rel=0.45)
            return super().fit(X, y)

    model = wrapper(CheckedClassifier(), random_state=0).fit(
        X, Y, X_val=X_TEST, y_val=Y_TEST
    )
    assert model.n_rows_fit_ < 2500


@pytest.mark.parametrize("booster", [LIGHTGBM, XGBOOST])
def test_manual_offset_recipe(booster):
    sampler = Sampler(
        sampling_strategy="ample", pilot="boosted", tilt=1, random_state=0
    )
    kept = sampler.fit_resample(X, Y)
    start = logit(Y.mean())
    margin = start + sampler.sample_offset_
    if booster is XGBOOST:
        model = clone(booster).set_params(base_score=Y.mean())
        proba = model.fit(*kept, base_margin=margin).predict_proba(X_TEST)[:, 1]
    else:
        model = clone(booster).fit(*kept, init_score=margin)
        proba = expit(start + model.predict(X_TEST, raw_score=True))
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.25)
    assert log_loss(Y_TEST, proba) < 1.1 * log_loss(Y_TEST, TRUE_PROBA)


def test_it_beats_random_sampling_on_a_nonlinear_boundary():
    rng = np.random.default_rng(0)
    X = rng.random((80_000, 4))
    y = (np.sin(9 * X[:, 0]) * np.sin(9 * X[:, 1]) + X[:, 2] > 1.6).astype(int)
    booster = clone(LIGHTGBM).set_params(num_leaves=31)
    two_stage, random = (
        average_precision_score(
            y[1::2], m.fit(X[::2], y[::2]).predict_proba(X[1::2])[:, 1]
        )
        for m in (
            TwoStage(booster, Sampler(sampling_strategy=1.0), random_state=0),
            ResampledClassifier(booster, RandomUnderSampler(), random_state=0),
        )
    )
    assert 1 - two_stage < 0.7 * (1 - random)


def test_small_data_is_fitted_whole():
    model = TwoStage(LogisticRegression()).fit(X[:2000], Y[:2000])
    plain = LogisticRegression().fit(X[:2000], Y[:2000])
    assert (model.sampler_, model.n_rows_fit_) == (None, 2000)
    assert_array_equal(model.predict_proba(X_TEST), plain.predict_proba(X_TEST))
    assert_array_equal(model.coef_, plain.coef_)
    margins = TwoStage(SVC(), random_state=0).fit(X[:2000], Y[:2000])
    assert margins.predict_proba(X)[:, 1].mean() == pytest.approx(
        Y[:2000].mean(), rel=0.3
    )


@pytest.mark.parametrize(("max_rows", "minority_count"), [(5000, Y.sum()), (300, 150)])
def test_max_rows(max_rows, minority_count):
    model = TwoStage(GaussianNB(), max_rows=max_rows, random_state=0).fit(X, Y)
    assert model.estimator_.class_count_.tolist() == [
        max_rows - minority_count,
        minority_count,
    ]
    assert_calibrated(model.predict_proba(X_TEST)[:, 1], error=0.6)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_containers_give_the_same_model(container):
    model = TwoStage(LogisticRegression(), random_state=0)
    expected = model.fit(X[:6000], Y[:6000]).predict_proba(X[:99])
    got = model.fit(container(X[:6000]), Y[:6000]).predict_proba(container(X[:99]))
    assert_allclose(got, expected, atol=1e-3)


@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble, ResampledClassifier])
def test_documents_and_images(wrapper):
    rng, y = np.random.default_rng(0), (np.arange(2400) % 40 == 0).astype(int)
    words = ["pump", "valve", "check", "shift"]
    documents = [" ".join(rng.choice(words, 4)) + " leak" * v for v in y]
    model = wrapper(make_pipeline(TfidfVectorizer(), LogisticRegression(C=50)))
    assert model.fit(documents, y).predict(["pump leak", "pump"]).tolist() == [1, 0]
    images = rng.normal(size=(2400, 3, 3, 2)) + 3 * y[:, None, None, None]
    flat = FunctionTransformer(lambda X: X.reshape(len(X), -1))
    assert (
        wrapper(make_pipeline(flat, GaussianNB())).fit(images, y).score(images, y)
        > 0.99
    )


def test_a_high_cardinality_category_guides_the_sampling():
    rng = np.random.default_rng(0)
    shop = rng.integers(600, size=40_000)
    y = rng.random(40_000) < np.where(shop % 20 == 0, 0.4, 0.001)
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "noise": rng.random(40_000)})
    kept = TwoStage(LIGHTGBM, random_state=0).fit(frame, y).sampler_.sample_indices_
    risky = (shop % 20 == 0) & ~y
    assert risky[kept].sum() > 0.9 * risky.sum()


def test_groups_stay_whole_in_the_calibration_folds():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(1000), 8)
    X = rng.normal(size=(1000, 6))[groups] + rng.normal(0, 1e-3, (8000, 6))
    y = (rng.random(1000) < 0.05)[groups]
    model = TwoStage(KNeighborsClassifier(3), random_state=0)
    assert model.fit(X, y).predict_proba(X)[y, 1].mean() > 0.8
    assert model.fit(X, y, groups=groups).predict_proba(X)[y, 1].mean() < 0.3


@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble])
@pytest.mark.parametrize("max_rows", [None, 900])
def test_setting_one_sampler_parameter_keeps_the_sample_size(wrapper, max_rows):
    model = wrapper(clone(LIGHTGBM).set_params(n_estimators=2), max_rows=max_rows)
    size = model.fit(X, Y).n_rows_fit_
    assert model.set_params(sampler__tilt=0.8).fit(X, Y).n_rows_fit_ == size


@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble])
@pytest.mark.parametrize("model", [XGBOOST, GaussianNB()])
def test_a_zero_weight_class_is_absent(wrapper, model):
    y = np.where(np.arange(len(Y)) < 3, "a typo", TEXT_LABELS)
    fitted = wrapper(model, random_state=0).fit(X, y, y != "a typo")
    assert fitted.classes_.tolist() == ["fraud", "ok"]
    assert_calibrated(fitted.predict_proba(X_TEST)[:, 0], error=0.6)


def test_a_pilot_with_inflated_scores_does_not_dominate_the_model():
    class InflatedPilot(LogisticRegression):
        def decision_function(self, X):
            return 1e4 * super().decision_function(X)[:, None]

    model = TwoStage(GaussianNB(), Sampler(pilot=InflatedPilot()), random_state=0)
    assert log_loss(Y_TEST, model.fit(X, Y).predict_proba(X_TEST)) < log_loss(
        Y_TEST, 0 * TRUE_PROBA + Y.mean()
    )


def test_validation_rows_as_many_as_the_training_rows_stay_whole():
    class CheckedClassifier(GaussianNB):
        def fit(self, X, y, X_val):
            self.n_val_ = len(X_val)
            return super().fit(X, y)

    model = ResampledClassifier(CheckedClassifier()).fit(
        X[:10_000], Y[:10_000], X_val=X_TEST
    )
    assert model.estimator_.n_val_ == 10_000


@requires_catboost
def test_pools_routing_and_unsupported_booster_modes():
    pool = Pool(X_TEST, Y_TEST)
    assert TwoStage(CATBOOST).fit(X, Y, eval_set=pool).stands_alone_
    assert pool.get_baseline().size == 0
    with config_context(enable_metadata_routing=True):
        assert (
            TwoStage(make_pipeline(StandardScaler(), CATBOOST)).fit(X, Y).stands_alone_
        )
    bagged = {"boosting_type": "random_forest", "subsample": 0.5, "subsample_freq": 1}
    forest = clone(LIGHTGBM).set_params(**bagged)
    assert TwoStage(forest, random_state=0).fit(X, Y).correction_ == "stacking"
    averaged = clone(CATBOOST).set_params(boost_from_average=True)
    assert TwoStage(averaged, random_state=0).fit(X, Y).correction_ == "weights"


def test_stratify_and_coverage():
    data = np.c_[X, np.arange(len(Y)) % 500]
    model = TwoStage(LIGHTGBM, max_rows=2300, random_state=0)
    assert model.fit(data, Y).sampler_.coverage(data, Y, by=4).lost
    model.set_params(sampler__stratify=4).fit(data, Y)
    assert not model.sampler_.coverage(data, Y).lost


def test_recursive_elimination_reads_the_importances():
    search = RFECV(TwoStage(LIGHTGBM, random_state=0), cv=2, scoring="roc_auc", step=2)
    assert search.fit(X[:8000], Y[:8000]).support_[:2].all()


@pytest.mark.parametrize(
    ("params", "fit", "message"),
    [
        ({"sampler": RandomUnderSampler()}, {}, "ResampledClassifier"),
        ({"sampler": Sampler(sampling_strategy="natural")}, {}, "has offsets"),
        ({"max_rows": 0}, {}, "max_rows"),
        ({}, {"init_score": 0 * Y}, "offset=..."),
        ({"correction": "weight"}, {}, "correction must be"),
    ],
)
def test_clear_errors(params, fit, message):
    with pytest.raises(ValueError, match=message):
        TwoStage(LIGHTGBM, **params).fit(X, Y, **fit)
