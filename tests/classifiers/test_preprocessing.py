"""A column that the user's pipeline does not use changes no sample or prediction."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBClassifier

from imbsample import (
    ClassWeightClassifier,
    ExpectedCostClassifier,
    ResampledClassifier,
    StrategySearchCV,
    ThresholdClassifierCV,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
    compare_strategies,
    plot,
    sampling_curve,
)
from imbsample import DiversifiedUnderSampler as Sampler
from imbsample.baselines import SampledClassifier

ROW_COUNT = 3000
RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 2)), columns=["a", "b"])
Y = (
    RNG.random(ROW_COUNT) < expit(-3.5 + 1.5 * FEATURES["a"] + FEATURES["b"])
).to_numpy() * 1
LEAKING, CONSTANT = (
    FEATURES.assign(extra=Y + RNG.random(ROW_COUNT) / 9),
    FEATURES.assign(extra=0.0),
)
SELECTOR = make_column_transformer(("drop", ["extra"]), remainder="passthrough")
BOOSTER = LGBMClassifier(n_estimators=10, num_leaves=4, verbose=-1, n_jobs=1)
PIPELINE = Pipeline([("select", SELECTOR), ("model", GaussianNB())])
SEED = {"random_state": 0}
WRAPPERS = {
    "two-stage": lambda m: TwoStageClassifier(m, max_rows=800, **SEED),
    "ensemble": lambda m: UnderSampledEnsembleClassifier(m, n_estimators=2, **SEED),
    "resampled": lambda m: ResampledClassifier(m, **SEED),
}
ESTIMATORS = {
    "weights": make_pipeline(SELECTOR, LogisticRegression()),
    "offset": make_pipeline(
        StandardScaler().set_output(transform="pandas"),
        make_pipeline(SELECTOR, BOOSTER),
    ),
    "stacking": PIPELINE,
    "function": make_pipeline(
        FunctionTransformer(lambda X: X[["a", "b"]]), GaussianNB()
    ),
    "after a sampler": make_sampling_pipeline(
        RandomUnderSampler(**SEED), SELECTOR, GaussianNB()
    ),
    "search": GridSearchCV(PIPELINE, {"model__var_smoothing": [1e-9, 1e-3]}, cv=2),
    "search over selectors": GridSearchCV(
        clone(PIPELINE).set_params(select="passthrough"), {"select": [SELECTOR]}, cv=2
    ),
    "search over columns": GridSearchCV(
        Pipeline(
            [
                ("select", ColumnTransformer([], remainder="passthrough")),
                ("model", GaussianNB()),
            ]
        ),
        {"select__transformers": [SELECTOR.transformers]},
        cv=2,
    ),
    "vote": VotingClassifier([("one", PIPELINE), ("two", PIPELINE)], voting="soft"),
    "stack": StackingClassifier(
        [("one", PIPELINE)], make_pipeline(StandardScaler(), LogisticRegression()), cv=2
    ),
    "calibrator": CalibratedClassifierCV(PIPELINE, cv=2),
    "class weights": ClassWeightClassifier(PIPELINE),
    "drop": ExpectedCostClassifier(
        GaussianNB(), miss_cost=9, alert_cost=1, drop="extra", calibrate=False
    ),
}


def assert_ignores_extra(model, X=LEAKING, y=Y, baseline=CONSTANT):
    actual, expected = (clone(model).fit(table, y) for table in (X, baseline))
    proba = expected.predict_proba(baseline)
    assert_array_equal(actual.predict_proba(X), proba)
    assert_array_equal(actual.predict_proba(baseline), proba)
    assert_array_equal(actual.predict(X), expected.predict(baseline))
    if hasattr(getattr(actual, "sampler_", None), "sample_indices_"):
        assert_array_equal(
            actual.sampler_.sample_indices_, expected.sampler_.sample_indices_
        )
    assert proba[y == 1, 1].mean() > 1.5 * proba[y == 0, 1].mean()


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unused_column_changes_nothing(wrapper, estimator):
    assert_ignores_extra(WRAPPERS[wrapper](ESTIMATORS[estimator]))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(WRAPPERS)),
    st.sampled_from(["weights", "stacking", "vote"]),
    st.lists(
        st.floats(width=32) | st.text(max_size=3) | st.none(), min_size=2, max_size=6
    ),
)
def test_any_values_in_an_unused_column_change_nothing(wrapper, estimator, values):
    codes = np.where(Y, 0, 1 + np.arange(ROW_COUNT) % (len(values) - 1))
    X = FEATURES.assign(extra=np.array(values, object)[codes])
    assert_ignores_extra(WRAPPERS[wrapper](ESTIMATORS[estimator]), X)


@pytest.mark.parametrize(
    "model",
    [
        ResampledClassifier(PIPELINE, SMOTE(**SEED), **SEED),
        SampledClassifier(ESTIMATORS["vote"], Sampler(**SEED)),
        ThresholdClassifierCV(WRAPPERS["two-stage"](PIPELINE), cv=2),
        WRAPPERS["two-stage"](WRAPPERS["resampled"](PIPELINE)),
        StrategySearchCV(
            ESTIMATORS["calibrator"], cv=2, strategies={"ours": Sampler(**SEED)}, **SEED
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_samplers_and_nested_wrappers(model):
    assert_ignores_extra(model)


def test_the_comparison_and_the_curve():
    def compute_scores(X):
        curve = sampling_curve(PIPELINE, X, Y, sizes=[800], cv=2, **SEED)
        strategies = {
            "two-stage": WRAPPERS["two-stage"](PIPELINE),
            "ours": Sampler(**SEED),
        }
        result = compare_strategies(
            ESTIMATORS["vote"],
            X,
            Y,
            strategies=strategies,
            scoring="roc_auc",
            cv=2,
            **SEED,
        )
        return curve.scores, result.means()

    np.testing.assert_equal(compute_scores(LEAKING), compute_scores(CONSTANT))


def test_an_unused_column_changes_no_fold():
    rows = np.repeat(np.arange(1000), 3)  # duplicates, but for an identifier
    X, y = CONSTANT.iloc[rows], Y[rows]
    costs = ExpectedCostClassifier(PIPELINE, miss_cost=9, alert_cost=1, **SEED)
    assert_ignores_extra(costs, X.assign(extra=np.arange(len(y))), y, X)
    rows = np.argsort(Y + np.random.default_rng(0).random(ROW_COUNT) * 1.5)
    X, y = CONSTANT.iloc[rows], Y[rows]  # sorted by a predictive, unused column
    tuner = ThresholdClassifierCV(PIPELINE, cv=3)
    assert_ignores_extra(tuner, X.assign(extra=np.arange(len(y))), y, X)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_unused_word_changes_nothing(wrapper):
    words = np.where(FEATURES["a"] > 1, "high", "low").tolist()
    documents = [word + " refund" * label for word, label in zip(words, Y, strict=True)]
    model = make_pipeline(TfidfVectorizer(stop_words=["refund"]), MultinomialNB())
    assert_ignores_extra(WRAPPERS[wrapper](model), documents, Y, words)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_transformers_are_fitted_on_all_rows_of_nonzero_weight(wrapper):
    X = FEATURES.assign(shop=np.arange(ROW_COUNT) // 2)
    columns = make_column_transformer(
        (OneHotEncoder(), ["shop"]), (StandardScaler(), ["a", "b"])
    )
    weights = np.arange(ROW_COUNT) % 2
    model = WRAPPERS[wrapper](make_pipeline(columns, LogisticRegression())).fit(
        X, Y, weights
    )
    fitted = model.estimators_[1] if wrapper == "ensemble" else model.estimator_
    assert_allclose(fitted[0].transformers_[1][1].mean_, FEATURES[1::2].mean())
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))  # all levels


def test_a_target_encoding_is_cross_fitted():
    X = FEATURES.assign(identifier=np.arange(ROW_COUNT))
    columns = make_column_transformer(
        (TargetEncoder(), ["identifier"]), remainder="passthrough"
    )
    model = WRAPPERS["two-stage"](make_pipeline(columns, LogisticRegression())).fit(
        X, Y
    )
    assert_allclose(model.estimator_[-1].coef_[0], [0, 1.5, 1], atol=0.4)


@pytest.mark.parametrize("output", ["default", "pandas", "polars", "sparse"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_stratify_and_coverage_name_the_callers_columns(wrapper, output):
    X = FEATURES.assign(extra=[f"region {i % 90}" for i in range(ROW_COUNT)])
    X = pl.from_pandas(X) if output == "polars" else X
    if output == "sparse":
        steps = [SELECTOR, FunctionTransformer(sparse.csr_array), MaxAbsScaler()]
    else:
        steps = [clone(SELECTOR).set_output(transform=output)]
    model = WRAPPERS[wrapper](make_pipeline(*steps, LogisticRegression()))
    sampler = model.set_params(sampler__stratify="extra").fit(X, Y).sampler_
    assert not sampler.coverage(X, Y, by="extra").lost
    assert not sampler.coverage(X, Y).lost
    assert_allclose(sampler.offset(X)[sampler.sample_indices_], sampler.sample_offset_)
    assert len(sampler.embed(X)) == len(sampler.pilot_log_odds(X)) == ROW_COUNT
    assert plot.class_counts(sampler).patches
    assert clone(sampler).stratify == "extra"


def test_samplers_that_name_columns_read_the_callers_columns():
    model = TwoStageClassifier(PIPELINE, Sampler(features=["b"]), max_rows=800, **SEED)
    offsets = model.fit(LEAKING, Y).sampler_.offset(LEAKING)
    assert_array_equal(model.sampler_.offset(CONSTANT.assign(a=0)), offsets)
    assert_ignores_extra(model)
    X = FEATURES.assign(shop=np.array(["x", "y"])[np.arange(ROW_COUNT) % 2])
    columns = make_column_transformer(
        (OneHotEncoder(), ["shop"]), remainder="passthrough"
    )
    model = ResampledClassifier(make_pipeline(columns, GaussianNB()), SMOTENC(["shop"]))
    assert model.fit(X, Y).n_rows_fit_ == 2 * np.sum(Y == 0)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        *WRAPPERS.values(),
        lambda m: TwoStageClassifier(m, correction="stacking", max_rows=800, **SEED),
        lambda m: TwoStageClassifier(m, correction="weights", max_rows=800, **SEED),
        lambda m: ThresholdClassifierCV(m, cv=2),
        ClassWeightClassifier,
    ],
)
def test_validation_rows_pass_through_the_transformers(wrap, routing):
    X, X_val, y, y_val = (
        FEATURES[1000:] + 300,
        FEATURES[:1000] + 300,
        Y[1000:],
        Y[:1000],
    )
    booster = XGBClassifier(
        n_estimators=30, max_depth=2, early_stopping_rounds=3, n_jobs=1
    )
    shift = FunctionTransformer(lambda X: X - 300)
    expected = wrap(booster).fit(
        X - 300, y, eval_set=[(X_val - 300, y_val)], verbose=False
    )
    params = {"eval_set": [(X_val, y_val)], "verbose": False}
    with config_context(enable_metadata_routing=routing):
        if routing:
            booster.set_fit_request(eval_set=True, verbose=True)
        else:
            params = {f"model__{name}": value for name, value in params.items()}
        actual = wrap(Pipeline([("shift", shift), ("model", booster)])).fit(
            X, y, **params
        )
    assert_array_equal(actual.predict_proba(X), expected.predict_proba(X - 300))


def test_the_callers_rows_are_not_scaled_in_place():
    X = FEATURES.to_numpy() + 5
    original = X.copy()
    model = make_pipeline(StandardScaler(copy=False), GaussianNB())
    WRAPPERS["two-stage"](model).fit(X, Y).predict_proba(X)
    assert_array_equal(X, original)
