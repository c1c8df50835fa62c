import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_fscore_support
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_class_weight
from xgboost import XGBClassifier

from imbsample import ClassWeightClassifier
from imbsample._classifiers.class_weight_factors import compute_class_factors
from imbsample._data import read_labels

X, Y = make_blobs(
    [1000, 100],
    centers=[[0, 0], [2, 2]],
    cluster_std=[1.5, 0.5],
    random_state=0,
    shuffle=False,
)
NAMES = np.array(["ok", "fraud"])[Y]


@pytest.mark.parametrize(
    ("class_weight", "expected"),
    [(None, [0.71, 0.59, 0.64]), ({1: 10}, [0.50, 0.97, 0.66])],
)
def test_reference_scores(class_weight, expected):
    model = ClassWeightClassifier(SVC(kernel="linear"), class_weight=class_weight)
    predicted = model.fit(X, Y).predict(X)
    scores = precision_recall_fscore_support(Y, predicted, average="binary")[:3]
    assert_allclose(scores, expected, atol=0.005)


@pytest.mark.parametrize(
    ("params", "class_weight"),
    [
        ({}, "balanced"),
        ({"power": 0}, None),
        ({"class_weight": {"fraud": 9}, "power": 0.5}, {"fraud": 3}),
    ],
)
def test_equals_the_models_own_class_weight(params, class_weight):
    model = ClassWeightClassifier(LogisticRegression(), **params).fit(X, NAMES)
    expected = LogisticRegression(class_weight=class_weight).fit(X, NAMES)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


def test_xgboost_is_weighted_by_text_keys():
    booster = XGBClassifier(n_estimators=5, n_jobs=1)
    model = ClassWeightClassifier(booster, class_weight={"fraud": 10}).fit(X, NAMES)
    booster.fit(X, 1 - Y, sample_weight=1 + 9 * Y)
    assert_allclose(model.predict_proba(X), booster.predict_proba(X))


@given(st.lists(st.integers(10, 500), min_size=2, max_size=6), st.floats(0, 1))
def test_power_exponentiates_the_ratios_and_preserves_the_total(counts, power):
    classes, counts = np.arange(len(counts)), np.array(counts)
    full = compute_class_weight("balanced", classes=classes, y=classes.repeat(counts))
    factors = compute_class_factors(
        "balanced", read_labels(classes.repeat(counts)), counts, power
    )
    assert_allclose(factors / factors[0], (full / full[0]) ** power)
    assert factors @ counts == pytest.approx(counts.sum())


def test_balanced_uses_sample_weight():
    model = ClassWeightClassifier(GaussianNB()).fit(X, Y, 1 + X[:, 0] ** 2)
    assert_allclose(model.estimator_.class_prior_, [0.5, 0.5])


@pytest.mark.parametrize(
    ("class_weight", "prior"), [("balanced", [0.5, 0.5]), ({"fraud": 8}, [0.8, 0.2])]
)
def test_class_weights_are_computed_after_a_sampler(class_weight, prior):
    pipeline = make_pipeline(RandomUnderSampler(sampling_strategy=0.5), GaussianNB())
    model = ClassWeightClassifier(pipeline, class_weight=class_weight).fit(X, NAMES)
    assert_allclose(model.estimator_[-1].estimator_.class_prior_, prior)
    assert model.predict([[2, 2], [-3, -3]]).tolist() == ["fraud", "ok"]


@pytest.mark.filterwarnings("error")
def test_a_class_may_be_absent():
    model = ClassWeightClassifier(GaussianNB(), class_weight={0: 1, 1: 2, 2: 9})
    assert model.fit(X, Y).class_weight_.tolist() == [1, 2]


def test_unknown_label_warns():
    with pytest.warns(UserWarning, match=r"names \['frad'\]"):
        ClassWeightClassifier(GaussianNB(), class_weight={"frad": 9}).fit(X, NAMES)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "resample with ResampledClassifier"),
        ({"power": -1}, "power must be"),
        ({"class_weight": "auto"}, "must be 'balanced'"),
        ({"class_weight": {"fraud": -1}}, "at least 0"),
        ({"class_weight": {1: 5}}, "labels of y as keys"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        ClassWeightClassifier(GaussianNB()).set_params(**params).fit(X, NAMES)
