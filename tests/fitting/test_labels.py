"""Sub-estimators receive the original labels; their output is read by `classes_`."""

import numpy as np
import pytest
from imblearn import FunctionSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import InstanceHardnessThreshold
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from imbsample import (
    ClassWeightClassifier,
    ResampledClassifier,
    StrategySearchCV,
    ThresholdClassifierCV,
    compare_strategies,
)
from imbsample.adapters import CodedClassifier

X, Y = make_classification(500, 6, weights=[0.88], flip_y=0, random_state=0)
NAMES = np.array(["ok", "fraud"])[Y]
X3, Y3 = make_blobs([200, 60, 30], centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
BOOSTER = XGBClassifier(n_estimators=4, n_jobs=1)
WRAPS = [
    ClassWeightClassifier,
    lambda model: ThresholdClassifierCV(model, cv=2),
    lambda model: ResampledClassifier(model, random_state=0),
    lambda model: StrategySearchCV(model, cv=2, strategies={"n": None}, random_state=0),
]
WRAP = pytest.mark.parametrize("wrap", WRAPS)


def subsample_majority(X, y):
    keep = (y != "ok") | (np.arange(len(y)) % 5 == 0)
    return X[keep], y[keep]


def test_sampler_before_xgboost_receives_original_labels():
    sampler, expected = (
        FunctionSampler(func=subsample_majority),
        len(subsample_majority(X, NAMES)[1]),
    )
    assert ResampledClassifier(BOOSTER, sampler).fit(X, NAMES).n_rows_fit_ == expected
    tuned = ThresholdClassifierCV(make_pipeline(sampler, BOOSTER), cv=2).fit(X, NAMES)
    X_kept, y_kept = subsample_majority(X, NAMES)
    reference = XGBClassifier(**BOOSTER.get_params()).fit(X_kept, y_kept == "ok")
    assert_allclose(tuned.predict_proba(X), reference.predict_proba(X))
    result = compare_strategies(BOOSTER, X, NAMES, strategies={"thin": sampler})
    assert result.means("rows")["thin"] == pytest.approx(0.8 * expected, rel=0.05)


@WRAP
@pytest.mark.parametrize("labels", [["ok", "fraud"], [2, 1], [-1, 1], [False, True]])
@pytest.mark.parametrize(
    "model",
    [
        BOOSTER,
        make_pipeline(StandardScaler(), BOOSTER),
        GridSearchCV(BOOSTER, {"max_depth": [2]}, cv=2, error_score="raise"),
        CalibratedClassifierCV(BOOSTER, method="isotonic", cv=2),
    ],
)
def test_nested_xgboost_accepts_any_labels(wrap, labels, model):
    y = np.array(labels)[Y]
    assert balanced_accuracy_score(y, wrap(model).fit(X, y).predict(X)) > 0.7


@WRAP
@pytest.mark.parametrize("routing", [False, True])
def test_an_evaluation_set_at_the_end_of_a_pipeline(wrap, routing):
    with config_context(enable_metadata_routing=routing):
        booster = XGBClassifier(n_estimators=4, n_jobs=1, early_stopping_rounds=9)
        if routing:
            booster.set_fit_request(eval_set=True, verbose=True)
        prefix = "" if routing else "xgbclassifier__"
        params = {f"{prefix}eval_set": [(X, NAMES)], f"{prefix}verbose": False}
        model = wrap(make_pipeline(FunctionTransformer(), booster))
        model.fit(X, NAMES, **params)
    inner = getattr(model, "best_estimator_", model)
    last = getattr(inner, "estimator_", inner)[-1]
    assert isinstance(last, XGBClassifier)
    true_class_proba = last.predict_proba(X)[np.arange(len(Y)), 1 - Y]
    assert last.best_score == pytest.approx(-np.log(true_class_proba).mean(), rel=1e-4)


def test_eval_set_with_unknown_labels_is_rejected():
    with pytest.raises(ValueError, match="eval_set has the labels"):
        CodedClassifier(BOOSTER).fit(X, NAMES, eval_set=[(X, Y)])


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], ["ok", "fraud"]])
def test_search_refits_the_scored_candidate(labels):
    y = np.array(labels)[Y]
    sampler = InstanceHardnessThreshold(
        estimator=GaussianNB(), sampling_strategy={labels[0]: 70}, random_state=0
    )
    search = StrategySearchCV(
        LogisticRegression(), strategies={"s": sampler}, baseline="s", scoring="recall"
    ).set_params(tune_threshold=False)
    predicted = search.fit(X, y).predict(X)
    sampler.set_params(sampling_strategy={0: 70})
    expected = make_pipeline(sampler, LogisticRegression()).fit(X, Y).predict(X)
    assert_array_equal(predicted == labels[1], expected)
    assert search.best_score_ == pytest.approx(recall_score(Y, expected), abs=0.05)


class ReversedClasses(ClassifierMixin, BaseEstimator):
    """Logistic regression that lists its classes in descending order."""

    def fit(self, X, y, sample_weight=None):
        self.model_ = LogisticRegression().fit(X, y, sample_weight)
        self.classes_ = self.model_.classes_[::-1]
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def predict_proba(self, X):
        return self.model_.predict_proba(X)[:, ::-1]

    def decision_function(self, X):
        scores = self.model_.decision_function(X)
        return -scores if scores.ndim == 1 else scores[:, ::-1]


@pytest.mark.parametrize("data", [(X, Y), (X, NAMES), (X3, Y3)])
def test_output_is_invariant_to_class_order(data):
    # Like `ReversedClasses` it has no `coef_`, so both are calibrated in the same way.
    sorted_classes = VotingClassifier([("one", LogisticRegression())], voting="soft")
    for wrap in WRAPS:
        actual, plain = (
            wrap(m).fit(*data) for m in (ReversedClasses(), sorted_classes)
        )
        assert_allclose(actual.predict_proba(data[0]), plain.predict_proba(data[0]))
        assert_array_equal(actual.predict(data[0]), plain.predict(data[0]))
    actual, plain = (
        compare_strategies(model, *data, cv=2, random_state=0).means("roc_auc")
        for model in (ReversedClasses(), sorted_classes)
    )
    assert actual == pytest.approx(plain)


def test_one_vs_one_scores_are_rejected_for_three_classes():
    model = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    with pytest.raises(ValueError, match="pairs of classes"):
        compare_strategies(model, X3, Y3, scoring="roc_auc")
    for fitted in (model.fit(X3, Y3), FrozenEstimator(model)):
        with pytest.raises(ValueError, match="pairs of classes"):
            ThresholdClassifierCV(fitted, cv="prefit").fit(X3, Y3)
