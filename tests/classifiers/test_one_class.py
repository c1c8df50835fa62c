import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, SGDOneClassSVM
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from imbsample import OneClassClassifier, ThresholdClassifierCV

RNG = np.random.default_rng(0)
X = np.r_[RNG.normal(size=(200, 3)), RNG.normal(scale=6, size=(20, 3))]
IS_MINORITY = np.arange(220) >= 200
Y = np.where(IS_MINORITY, "fault", "ok")


@pytest.mark.parametrize(("majority", "minority"), [("ok", "fault"), (0, 1)])
@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=10, random_state=0),
        OneClassSVM(nu=0.1),
        SGDOneClassSVM(random_state=0),
        LocalOutlierFactor(novelty=True),
        EllipticEnvelope(random_state=0),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_matches_the_detector_fitted_on_majority_rows(detector, majority, minority):
    model = OneClassClassifier(detector).fit(
        X, np.where(IS_MINORITY, minority, majority)
    )
    is_inlier = detector.fit(X[~IS_MINORITY]).predict(X) == 1
    assert_array_equal(model.predict(X), np.where(is_inlier, majority, minority))
    sign = 1 if majority > minority else -1
    assert_allclose(model.decision_function(X), sign * detector.decision_function(X))


def test_can_fit_the_minority_class():
    model = OneClassClassifier(OneClassSVM(), learn_label="fault").fit(X, Y)
    expected = OneClassSVM().fit(X[IS_MINORITY]).decision_function(X)
    assert_allclose(model.decision_function(X), -expected)


def test_default_is_seeded_and_takes_nan():
    with_missing = np.where(RNG.random(X.shape) < 0.02, np.nan, X)
    first, second = (
        OneClassClassifier(random_state=1)
        .fit(with_missing, IS_MINORITY)
        .decision_function(with_missing)
        for _ in range(2)
    )
    assert_array_equal(first, second)
    assert roc_auc_score(IS_MINORITY, first) > 0.9


@pytest.mark.parametrize("routing", [False, True])
def test_weights_are_subset_with_the_training_rows(routing):
    weights = np.linspace(0.1, 3, len(X))
    with config_context(enable_metadata_routing=routing):
        model = OneClassClassifier(OneClassSVM()).fit(X[::-1], Y[::-1], weights)
    expected = OneClassSVM().fit(X[::-1][20:], sample_weight=weights[20:])
    assert_allclose(model.decision_function(X), expected.decision_function(X))


def test_its_threshold_can_be_tuned():
    untuned = OneClassClassifier(OneClassSVM())
    tuned = ThresholdClassifierCV(untuned, scoring="f1")
    before, after = (
        f1_score(Y, model.fit(X, Y).predict(X), pos_label="fault")
        for model in (untuned, tuned)
    )
    assert after > before + 0.3


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"detector": LocalOutlierFactor()}, Y, "novelty=True"),
        ({"detector": LogisticRegression()}, Y, "Use a novelty detector"),
        ({"detector": OneClassSVM(kernel="precomputed")}, Y, "Pass features"),
        ({"learn_label": "good"}, Y, "learn_label='good' is not in y"),
        ({}, np.arange(220) % 3, "Only binary"),
    ],
)
def test_invalid_parameters_are_rejected(params, y, message):
    with pytest.raises(ValueError, match=message):
        OneClassClassifier(**params).fit(X, y)
