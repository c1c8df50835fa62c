"""The three corrections and the caller's offset, against known true probabilities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from imbsample import ResampledClassifier, ThresholdClassifierCV
from imbsample import TwoStageClassifier as TwoStage
from imbsample import UnderSampledEnsembleClassifier as Ensemble
from imbsample._offsets.hist_gradient_boosting import HistGradientBoostingAdapter
from tests.optional import requires_onnxruntime


def make_data(row_count, seed, intercept=-5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4)).astype(np.float32)
    proba = expit(intercept + 1.5 * X[:, 0] - X[:, 1])
    return X, (rng.random(row_count) < proba) * 1, proba


X, Y, _ = make_data(30_000, 0)
X_TEST, Y_TEST, TRUE_PROBA = make_data(10_000, 1)
LIGHTGBM = LGBMClassifier(
    n_estimators=50, num_leaves=4, reg_lambda=1, verbose=-1, n_jobs=1
)
XGBOOST = XGBClassifier(n_estimators=30, max_depth=2, n_jobs=1)
HISTOGRAM = HistGradientBoostingClassifier(
    max_iter=50, max_depth=2, l2_regularization=1
)
FOREST = RandomForestClassifier(20, min_samples_leaf=3, random_state=0)


def get_name(value):
    return getattr(
        value, "__name__", value if isinstance(value, str) else type(value).__name__
    )


def compute_ratios(actual, expected, groups):
    return np.bincount(groups, actual) / np.bincount(groups, expected)


def get_deciles(values):
    return values.argsort().argsort() * 10 // len(values)


@pytest.mark.parametrize(
    ("estimator", "correction"),
    [
        (LIGHTGBM, "offset"),
        (LogisticRegression(), "weights"),
        (
            SGDClassifier("log_loss", alpha=1e-3, average=True, random_state=0),
            "weights",
        ),
        (HISTOGRAM, "weights"),
        (GradientBoostingClassifier(n_estimators=20), "stacking"),
        (FOREST, "stacking"),
    ],
    ids=get_name,
)
def test_the_automatic_correction_is_calibrated(estimator, correction):
    model = TwoStage(estimator, random_state=0).fit(X, Y)
    proba = model.predict_proba(X_TEST)
    assert model.correction_ == correction
    assert model.stands_alone_ == (correction != "stacking")
    assert model.stands_alone_ == np.allclose(
        proba, model.estimator_.predict_proba(X_TEST)
    )
    assert proba[:, 1].mean() == pytest.approx(Y.mean(), rel=0.1)
    ratios = compute_ratios(proba[:, 1], TRUE_PROBA, get_deciles(proba[:, 1]))
    assert_allclose(ratios[-2:], 1, rtol=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_sgd_with_a_hinge_loss_is_calibrated(seed):
    model = TwoStage(SGDClassifier(random_state=0), random_state=seed).fit(X, Y)
    assert model.predict_proba(X_TEST)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.25)


@pytest.mark.parametrize("correction", ["offset", "weights", "stacking"])
@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble])
def test_an_explicit_correction_is_used(wrapper, correction):
    model = wrapper(LIGHTGBM, correction=correction, random_state=0).fit(X, Y)
    assert model.correction_ == correction
    assert hasattr(model, "feature_importances_") == (correction != "stacking")
    assert log_loss(Y_TEST, model.predict_proba(X_TEST)) < 1.1 * log_loss(
        Y_TEST, TRUE_PROBA
    )


@pytest.mark.parametrize("max_rows", [None, 800], ids=["default", "both classes cut"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("C", [1e-3, 1])
def test_the_penalty_is_that_of_all_rows(C, is_weighted, max_rows):
    weights = np.where(X[:, 2] > 0, 3.0, 1.0) if is_weighted else None
    expected = LogisticRegression(C=C).fit(X, Y, weights)
    model = TwoStage(LogisticRegression(C=C), max_rows=max_rows, random_state=0).fit(
        X, Y, weights
    )
    assert model.n_rows_fit_ < len(Y) / 2
    tolerance = 0.05 if max_rows is None else 0.2
    assert np.linalg.norm(model.coef_ - expected.coef_) < tolerance * np.linalg.norm(
        expected.coef_
    )
    assert_allclose(model.intercept_, expected.intercept_, rtol=tolerance)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()], ids=get_name)
@pytest.mark.parametrize("wrapper", [TwoStage, Ensemble, ResampledClassifier])
def test_coefficients_describe_the_probabilities(wrapper, estimator, class_count):
    y = np.where((X[:, 2] + X[:, 3] > 3) & (class_count == 3), 2, Y)[:10_000]
    model = wrapper(estimator, random_state=0).fit(X[:10_000], y)
    logits = X_TEST.astype(float) @ model.coef_.T + model.intercept_
    expected = softmax(
        np.c_[0 * logits, logits] if class_count == 2 else logits, axis=1
    )
    assert_allclose(model.predict_proba(X_TEST), expected, atol=1e-4)


def test_recursive_elimination_reads_the_coefficients():
    model = TwoStage(LogisticRegression(), random_state=0)
    search = RFECV(model, cv=2, scoring="roc_auc", step=2).fit(X[:8000], Y[:8000])
    assert search.support_[:2].all()


@requires_onnxruntime
@pytest.mark.parametrize("estimator", [LogisticRegression(), HISTOGRAM], ids=get_name)
def test_onnx_export_of_a_weighted_pipeline(estimator):
    import onnxruntime
    from skl2onnx import to_onnx

    model = TwoStage(make_pipeline(StandardScaler(), estimator), random_state=0).fit(
        X, Y
    )
    exported = to_onnx(model.estimator_, X[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    [actual] = session.run(["probabilities"], {"X": X_TEST})
    # In float32, a row that is within rounding of a split can change sides.
    assert np.mean(np.abs(actual - model.predict_proba(X_TEST)) < 1e-5) > 0.999


@requires_onnxruntime  # SHAP has builds for the same Python versions
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), HISTOGRAM, LIGHTGBM], ids=get_name
)
def test_shap_values_sum_to_the_log_odds(estimator):
    import shap

    model, rows = (
        TwoStage(estimator, random_state=0).fit(X, Y),
        X_TEST[:50].astype(float),
    )
    if hasattr(model, "coef_"):
        explanation = shap.LinearExplainer(model.estimator_, X[:100])(rows)
    else:
        explanation = shap.TreeExplainer(model.estimator_)(rows)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, logit(model.predict_proba(rows)[:, 1]), atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_rounding_for_the_histogram_moves_no_row_to_another_leaf(container):
    values = np.c_[X[:4000, :2], np.maximum(X[:4000, 2], 1)]
    values[::7, 1] = np.nan
    table = container(values.copy())
    rounded = HistGradientBoostingAdapter().prepare_weighted_rows(HISTOGRAM, table)
    assert type(rounded) is type(table)
    assert_array_equal(table, values)
    assert [len(np.unique(c)) for c in np.asarray(rounded).T] == [255, 256, 255]
    model = HistGradientBoostingClassifier(max_iter=10).fit(
        rounded, Y[:4000], 1 + Y[:4000]
    )
    assert_array_equal(model.predict_proba(table), model.predict_proba(rounded))


def test_near_duplicate_rows_need_no_groups():
    rows = np.repeat(np.arange(4000), 10)
    X_train = X[rows] + np.random.default_rng(0).normal(0, 0.02, (len(rows), 4))
    actual, expected = (
        log_loss(Y_TEST, model.fit(X_train, Y[rows]).predict_proba(X_TEST))
        for model in (
            TwoStage(LogisticRegression(), random_state=0),
            LogisticRegression(),
        )
    )
    assert actual < 1.02 * expected


@pytest.mark.parametrize("member", [LIGHTGBM, LogisticRegression()], ids=get_name)
def test_corrected_members_predict_without_the_pilot(member, monkeypatch):
    model = Ensemble(member, n_estimators=3, random_state=0).fit(X, Y)
    log_odds = np.mean(
        [logit(m.predict_proba(X_TEST)[:, 1].astype(float)) for m in model.estimators_],
        axis=0,
    )
    monkeypatch.setattr(model, "_sampler", None)
    proba = model.predict_proba(X_TEST)[:, 1]
    assert np.ptp(logit(proba) - log_odds) < 1e-3
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.1)


def test_overfitted_members_are_calibrated_on_a_small_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 40))
    y = (rng.random(6000) < expit(-3 + 0.7 * X[:, 0])) * 1
    member = LGBMClassifier(n_estimators=40, min_child_samples=5, verbose=-1, n_jobs=1)
    model = Ensemble(member, n_estimators=3, random_state=0).fit(X[:1500], y[:1500])
    assert model.predict_proba(X[1500:])[:, 1].mean() == pytest.approx(
        y[:1500].mean(), rel=0.15
    )


@pytest.mark.parametrize("model", [TwoStage(FOREST), Ensemble()], ids=get_name)
def test_stacking_is_calibrated_for_each_minority_class(model):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(60_000, 4))
    logits = np.c_[1.5 * X[:, 0] - 5, 0 * X[:, 0], X[:, 1] - 1, -1.5 * X[:, 2] - 5.5]
    expected = softmax(logits, axis=1)
    y = (rng.random((len(X), 1)) > expected.cumsum(axis=1)).sum(axis=1)
    model.set_params(random_state=0).fit(X[:40_000], y[:40_000])
    for actual, true in zip(
        model.predict_proba(X[40_000:]).T, expected[40_000:].T, strict=True
    ):
        assert actual.mean() == pytest.approx(true.mean(), rel=0.15)
        assert compute_ratios(actual, true, get_deciles(actual))[-1] == pytest.approx(
            1, rel=0.2
        )
        assert compute_ratios(actual, true, get_deciles(true))[-1] > 0.65


@pytest.mark.parametrize(
    "model",
    [TwoStage(FOREST), TwoStage(LIGHTGBM), TwoStage(HISTOGRAM), Ensemble()],
    ids=["forest", "lightgbm", "histogram", "ensemble"],
)
def test_segments_with_other_weights_are_calibrated(model):
    X, y, _ = make_data(80_000, 2)
    is_reduced = (X[:, 3] > 0) & (y == 0)  # these rows were sampled 1 in 10
    rows = ~is_reduced | (np.arange(len(y)) % 10 == 0)
    model.set_params(random_state=0).fit(
        X[rows], y[rows], np.where(is_reduced, 10, 1)[rows]
    )
    proba = model.predict_proba(X_TEST)[:, 1]
    assert_allclose(compute_ratios(proba, TRUE_PROBA, X_TEST[:, 3] > 0), 1, rtol=0.3)


def make_exposure_data(row_count, seed):
    """The exposure is correlated with a column that has no effect of its own."""
    X, _, proba = make_data(row_count, seed)
    rng = np.random.default_rng([seed, 1])
    offset = X[:, 2] + rng.normal(0, 0.5, row_count)
    proba = expit(logit(proba) + offset)
    return X, (rng.random(row_count) < proba) * 1, offset, proba


@pytest.mark.parametrize("booster", [LIGHTGBM, XGBOOST], ids=get_name)
@pytest.mark.parametrize(
    ("wrapper", "params"),
    [(TwoStage, {}), (TwoStage, {"max_rows": 10**6}), (Ensemble, {"n_estimators": 3})],
)
def test_the_callers_offset(wrapper, params, booster):
    X, y, offset, _ = make_exposure_data(30_000, 0)
    X_test, y_test, test_offset, expected = make_exposure_data(10_000, 1)
    model = wrapper(make_pipeline(StandardScaler(), booster), random_state=0, **params)
    proba = model.fit(X, y, offset=offset).predict_proba(X_test, offset=test_offset)[
        :, 1
    ]
    assert log_loss(y_test, proba) < 1.04 * log_loss(y_test, expected)
    assert proba.mean() == pytest.approx(expected.mean(), rel=0.1)
    rates = model.predict_proba(X_test)[:, 1].astype(float)
    assert_allclose(logit(proba) - logit(rates), test_offset, atol=1e-3)
    assert_allclose(compute_ratios(rates, TRUE_PROBA, X_test[:, 2] > 0), 1, rtol=0.25)
    assert (model.predict(X_test, offset=test_offset + 30) == 1).all()


def test_an_offset_for_each_of_three_classes():
    rng = np.random.default_rng(0)
    offset = np.c_[np.zeros(len(X)), rng.normal(size=(len(X), 2))]
    expected = softmax(offset + np.c_[0 * Y, 2 * X[:, 0] - 6, 2 * X[:, 1] - 6], axis=1)
    y = (rng.random((len(X), 1)) > expected.cumsum(axis=1)).sum(axis=1)
    model = TwoStage(LIGHTGBM, random_state=0).fit(X, y, offset=offset)
    assert log_loss(y, model.predict_proba(X, offset)) < 1.02 * log_loss(y, expected)


def test_the_offset_passes_through_an_outer_pipeline():
    X, y, offset, _ = make_exposure_data(8000, 0)
    model = TwoStage(LIGHTGBM, random_state=0)
    expected = clone(model).fit(X, y, offset=offset).predict_proba(X, offset)
    pipeline = make_pipeline("passthrough", model)
    pipeline.fit(X, y, twostageclassifier__offset=offset)
    assert_array_equal(pipeline.predict_proba(X, offset=offset), expected)
    with config_context(enable_metadata_routing=True):
        pipeline.fit(X, y, offset=pd.Series(offset))
        assert_array_equal(pipeline.predict_proba(X, offset=offset), expected)


@pytest.mark.parametrize(
    ("model", "offset", "message"),
    [
        (TwoStage(LogisticRegression()), 0 * Y, "LogisticRegression that takes no"),
        (TwoStage(GaussianNB(), correction="offset"), None, "GaussianNB that takes no"),
        (TwoStage(KNeighborsClassifier(), correction="weights"), None, "sample_weight"),
        (TwoStage(LIGHTGBM, correction="stacking"), 0 * Y, "got 'stacking'"),
        (TwoStage(LIGHTGBM), Y[:9], r"shape \(30000,\); got \(9,\)"),
        (TwoStage(LIGHTGBM), np.where(Y, -np.inf, 0), "must be finite"),
        (Ensemble(LIGHTGBM, voting="hard"), 0 * Y, 'requires voting="soft"'),
        (Ensemble(sampler=RandomUnderSampler(), correction="weights"), None, "has off"),
        (ThresholdClassifierCV(TwoStage(LIGHTGBM)), 0 * Y, "cannot pass through"),
    ],
)
def test_clear_errors(model, offset, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, **({} if offset is None else {"offset": offset}))


def test_an_offset_to_predict_requires_one_in_fit():
    model = TwoStage(LIGHTGBM).fit(X[:2000], Y[:2000])
    with pytest.raises(ValueError, match="not passed to fit"):
        model.predict_proba(X, offset=0 * Y)
