"""Behaviour shared by the class weight, threshold and one-class wrappers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, OneClassSVM
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from imbsample import (
    ClassWeightClassifier,
    OneClassClassifier,
    SelectPerClass,
    StrategySearchCV,
    ThresholdClassifierCV,
)

X, Y = make_classification(300, 5, weights=[0.85], class_sep=1.5, random_state=0)
NAMES = np.array(["ok", "fraud"])[Y]
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(Y))
WRAPPERS = pytest.mark.parametrize(
    "wrap", [ClassWeightClassifier, ThresholdClassifierCV]
)
ROUTING = pytest.mark.parametrize("routing", [False, True])


def get_expected_failures(estimator):
    if isinstance(estimator, ThresholdClassifierCV):
        return {"check_classifiers_train": "predict is not the likeliest class"}
    if isinstance(estimator, OneClassClassifier):
        unread = {"check_dtype_object": "a bad cell in the other class is never read"}
        return unread | dict.fromkeys(
            [
                f"check_sample_weight_equivalence_on_{x}_data"
                for x in ("dense", "sparse")
            ],
            "IsolationForest fails this check itself",
        )
    return {}


@parametrize_with_checks(
    [
        ClassWeightClassifier(LogisticRegression()),
        ThresholdClassifierCV(LogisticRegression(), cv=2),
        OneClassClassifier(IsolationForest(n_estimators=3), random_state=0),
        SelectPerClass(k=1),
        StrategySearchCV(LogisticRegression(), cv=2, strategies={"nothing": None}),
    ],
    expected_failed_checks=get_expected_failures,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@WRAPPERS
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        SVC(),
        RandomForestClassifier(10, random_state=0),
        LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=10, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_text_labels_with_each_model(wrap, model):
    predicted = wrap(model).fit(X[:200], NAMES[:200]).predict(X[200:])
    assert set(predicted) == {"ok", "fraud"}
    assert balanced_accuracy_score(NAMES[200:], predicted) > 0.8


@WRAPPERS
@pytest.mark.parametrize(
    ("majority", "minority"), [("ok", "fraud"), (1, 2), (2, 1), (-1, 1)]
)
@pytest.mark.parametrize(
    "make",
    [
        lambda majority, minority: LogisticRegression(class_weight={minority: 30}),
        lambda majority, minority: DummyClassifier(
            strategy="constant", constant=minority
        ),
        lambda majority, minority: make_sampling_pipeline(
            RandomUnderSampler(sampling_strategy={majority: 20}, random_state=0),
            LogisticRegression(),
        ),
        lambda majority, minority: GridSearchCV(
            LogisticRegression(), {"class_weight": [{minority: 30}]}, cv=2
        ),
    ],
)
def test_label_keyed_parameters_apply_to_the_same_class(wrap, make, majority, minority):
    y, model = np.array([majority, minority])[Y], make(majority, minority)
    neutral = {"power": 0} if wrap is ClassWeightClassifier else {"cv": 2}
    wrapped = wrap(model, **neutral).fit(X, y)
    assert_allclose(
        wrapped.predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-6
    )


@pytest.mark.parametrize("scoring", ["f1", make_scorer(f1_score, pos_label=1)])
def test_an_inner_scorer_keeps_its_positive_label(scoring):
    y = 2 - Y
    search = GridSearchCV(GaussianNB(), {}, scoring=scoring, cv=2)
    wrapped = ClassWeightClassifier(search, power=0).fit(X, y)
    assert wrapped.estimator_.best_score_ == pytest.approx(search.fit(X, y).best_score_)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_an_evaluation_set_keeps_its_labels():
    model = LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
    wrapped = ClassWeightClassifier(model, power=0)
    wrapped.fit(X, NAMES, eval_set=[(X[:50], NAMES[:50])])
    model.fit(X, NAMES, eval_set=[(X[:50], NAMES[:50])])
    assert wrapped.estimator_.evals_result_ == model.evals_result_


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("wrap", "last"),
    [
        (ClassWeightClassifier, LogisticRegression()),
        (ThresholdClassifierCV, LogisticRegression()),
        (OneClassClassifier, OneClassSVM(nu=0.1)),
    ],
)
def test_frames_reach_the_inner_pipeline(library, wrap, last):
    frame = library.DataFrame({"size": X[:, 0], "kind": np.where(Y, "b", "a").tolist()})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]),
        remainder=FunctionTransformer(np.asarray),
    )
    model = wrap(make_pipeline(encode, last)).fit(frame, library.Series(NAMES.tolist()))
    assert model.feature_names_in_.tolist() == ["size", "kind"]
    assert balanced_accuracy_score(NAMES, model.predict(frame)) > 0.9


class AlignmentChecker(ClassifierMixin, BaseEstimator):
    """Asserts that the weights and the tags are aligned with the rows."""

    def fit(self, X, y, sample_weight=None, tag=None):
        assert_allclose(sample_weight, X[:, 0])
        assert_allclose(tag, X[:, 1])
        self.classes_, self.n_rows_ = np.unique(y), len(y)
        return self

    def decision_function(self, X):
        return X[:, 1]

    def predict(self, X):
        return self.classes_[(X[:, 1] > 0).astype(int)]


@ROUTING
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize(
    "wrap", [lambda e: ClassWeightClassifier(e, power=0), ThresholdClassifierCV]
)
def test_metadata_stays_aligned(wrap, in_pipeline, routing):
    data = np.c_[WEIGHTS, X[:, 0]]
    with config_context(enable_metadata_routing=routing):
        model = (
            AlignmentChecker().set_fit_request(tag=True)
            if routing
            else AlignmentChecker()
        )
        if in_pipeline:
            identity = StandardScaler(with_mean=False, with_std=False)
            model = Pipeline([("identity", identity), ("last", model)])
        tag = "last__tag" if in_pipeline and not routing else "tag"
        result = cross_validate(
            wrap(model),
            data,
            NAMES,
            cv=3,
            params={"sample_weight": WEIGHTS, tag: X[:, 0]},
            scoring=lambda *_: 0,
            error_score="raise",
            return_estimator=True,
        )
    inner = result["estimator"][0].estimator_
    assert (inner[-1] if in_pipeline else inner).n_rows_ == 200


@ROUTING
@WRAPPERS
def test_weights_addressed_to_the_last_step_are_the_row_weights(wrap, routing):
    pipeline = Pipeline([("scale", StandardScaler()), ("last", LogisticRegression())])
    expected = wrap(pipeline).fit(X, Y, WEIGHTS).decision_function(X)
    with config_context(enable_metadata_routing=routing):
        if routing:
            pipeline[-1].set_fit_request(sample_weight="amount")
        name = "amount" if routing else "last__sample_weight"
        model = wrap(pipeline).fit(X, Y, **{name: WEIGHTS})
        assert_allclose(model.decision_function(X), expected)
        with pytest.raises(ValueError, match="Pass one"):
            wrap(pipeline).fit(X, Y, WEIGHTS, **{name: WEIGHTS})


def test_scaler_receives_requested_weights():
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = ThresholdClassifierCV(make_pipeline(scaler, GaussianNB()))
        model.fit(X, Y, WEIGHTS)
    assert_allclose(model.estimator_[0].mean_, np.average(X, 0, WEIGHTS))


@ROUTING
def test_weights_pass_through_voting_classifier(routing):
    vote = VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())])
    with config_context(enable_metadata_routing=routing):
        model = ClassWeightClassifier(vote).fit(X, Y)
    assert_allclose(model.estimator_.estimators_[0].class_prior_, [0.5, 0.5])


@ROUTING
@WRAPPERS
def test_metadata_without_a_consumer_is_rejected(wrap, routing):
    sampling = make_sampling_pipeline(RandomUnderSampler(), LogisticRegression())
    with config_context(enable_metadata_routing=routing):
        with pytest.raises(ValueError, match=r"takes no sample_weight.*resample"):
            wrap(make_pipeline(StandardScaler(), KNeighborsClassifier())).fit(
                X, Y, WEIGHTS
            )
        with pytest.raises(ValueError, match="does not resample"):
            wrap(sampling).fit(X, Y, WEIGHTS)
        with pytest.raises(TypeError, match="colour"):
            wrap(LogisticRegression()).fit(X, Y, colour=WEIGHTS)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (ClassWeightClassifier(LogisticRegression()), "estimator__C"),
        (ThresholdClassifierCV(LogisticRegression(), cv=2), "estimator__C"),
        (OneClassClassifier(OneClassSVM()), "detector__nu"),
    ],
)
def test_nested_search_as_a_pipeline_step(model, grid):
    sampler = RandomUnderSampler(sampling_strategy=0.5, random_state=0)
    pipeline = make_sampling_pipeline(sampler, SelectPerClass(1), model)
    name = f"{pipeline.steps[-1][0]}__{grid}"
    search = GridSearchCV(pipeline, {name: [0.1, 0.3]}, scoring="roc_auc", cv=2)
    assert cross_val_score(search, X, NAMES, cv=2, error_score="raise").min() > 0.75


@WRAPPERS
def test_arguments_are_not_modified(wrap):
    data, weights, inner = X.copy(), WEIGHTS.copy(), LogisticRegression()
    wrap(inner).fit(data, Y, weights)
    assert_array_equal(data, X)
    assert_array_equal(weights, WEIGHTS)
    assert not hasattr(inner, "coef_")


@WRAPPERS
def test_methods_follow_the_inner_estimator(wrap):
    assert hasattr(wrap(LogisticRegression()), "predict_proba")
    assert not hasattr(wrap(SVC()), "predict_proba")
