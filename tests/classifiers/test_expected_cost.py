import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from imbsample import ExpectedCostClassifier, ResampledClassifier, TwoStageClassifier


def make_payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    p = expit(X.sum(axis=1).to_numpy() - 4)
    X["amount"] = rng.lognormal(4, 1, n_rows)
    return X, np.where(rng.random(n_rows) < p, "fraud", "ok"), p


X, Y, _ = make_payments(6000, 0)
X_NEW, Y_NEW, P_NEW = make_payments(30_000, 1)
LINEAR = LogisticRegression(max_iter=1000)


def make_classifier(estimator=LINEAR, **params):
    defaults = {"miss_cost": "amount", "alert_cost": 5, "random_state": 0}
    return ExpectedCostClassifier(estimator, **defaults | params)


def compute_mean_cost(is_alert):
    return np.where(is_alert, 5, X_NEW["amount"] * (Y_NEW == "fraud")).mean()


@parametrize_with_checks(
    [make_classifier(miss_cost=2, alert_cost=1)],  # threshold of 0.5
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": (
            "the calibrator's penalty goes by row counts, not by the scale of weights"
        )
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        LINEAR,
        LogisticRegression(class_weight="balanced", max_iter=1000),
        LinearSVC(),
        XGBClassifier(n_estimators=40, max_depth=2, scale_pos_weight=0.1, n_jobs=1),
    ],
)
@pytest.mark.parametrize("cv", ["auto", TimeSeriesSplit(3)])
def test_cost_is_close_to_the_bayes_optimum(estimator, cv):
    model = make_classifier(estimator, cv=cv).fit(X, Y)
    cost = compute_mean_cost(model.predict(X_NEW) == "fraud")
    assert cost < 1.1 * compute_mean_cost(P_NEW * X_NEW["amount"] > 5)
    assert model.score(X_NEW, Y_NEW) == pytest.approx(-cost)
    assert model.predict_proba(X_NEW)[:, 0].mean() == pytest.approx(P_NEW.mean(), 0.15)


@pytest.mark.parametrize(
    ("estimator", "calibrate"),
    [
        (ResampledClassifier(LINEAR, random_state=0), "auto"),
        (
            make_pipeline(StandardScaler(), ResampledClassifier(LINEAR)),
            "auto",
        ),
        (LINEAR, False),
    ],
)
def test_calibrated_probabilities_match_the_reference_rule(estimator, calibrate):
    model = make_classifier(estimator, calibrate=calibrate).fit(X, Y)
    saving = model.estimator_.predict_proba(X_NEW)[:, 0] * X_NEW["amount"] - 5
    assert_allclose(model.expected_saving(X_NEW), saving)
    assert_array_equal(model.predict(X_NEW) == "fraud", saving > 0)


@pytest.mark.parametrize(
    ("convert", "cost", "drop"),
    [
        (pd.DataFrame.copy, "amount", "amount"),
        (pd.DataFrame.convert_dtypes, "amount", ["amount"]),
        (pl.from_pandas, "amount", "amount"),
        (np.asarray, lambda X: X[:, 3], -1),
        (lambda X: sparse.csr_matrix(X.to_numpy()), lambda X: X[:, 3].toarray(), 3),
    ],
)
def test_dropped_column_with_missing_values_affects_only_the_costs(convert, cost, drop):
    with_missing = X.assign(amount=X["amount"].mask(X.index % 7 == 0))
    model = make_classifier(miss_cost=cost, drop=drop).fit(convert(with_missing), Y)
    without_amount = make_classifier(miss_cost=1).fit(X.drop(columns="amount"), Y)
    p = without_amount.predict_proba(X.drop(columns="amount"))[:, 0]
    amount = with_missing["amount"].fillna(with_missing["amount"][Y == "fraud"].mean())
    assert_allclose(
        model.expected_saving(convert(with_missing)), p * amount - 5, atol=1e-2
    )


def test_costs_change_without_a_fit_and_a_search_lowers_them():
    model = make_classifier().fit(X, Y)
    assert model.estimator_.n_features_in_ == 4
    p = model.predict_proba(X)[:, 0]
    model.set_params(miss_cost=100, alert_cost=lambda X: X["amount"] / 10)
    assert_allclose(model.expected_saving(X), 100 * p - X["amount"] / 10)
    search = GridSearchCV(make_classifier(), {"drop": [["a", "b"], None]}, cv=2).fit(
        X, Y
    )
    assert search.best_params_ == {"drop": None}


def test_weights_affect_probabilities_and_score():
    weights = np.where(Y == "ok", 4.0, 1.0)
    model = make_classifier().fit(X, Y, weights)
    mean_probability = np.average(model.predict_proba(X)[:, 0], weights=weights)
    assert mean_probability == pytest.approx(
        np.average(Y == "fraud", weights=weights), 0.1
    )
    rows = np.repeat(np.arange(len(Y)), weights.astype(int))
    assert model.score(X, Y, weights) == pytest.approx(
        model.score(X.iloc[rows], Y[rows])
    )


@pytest.mark.parametrize("routing", [False, True])
def test_train_and_test_groups_are_disjoint(routing):
    shared = []

    class Spy(LogisticRegression):
        def fit(self, X, y):
            self.groups_ = set(X.index // 10)
            return super().fit(X, y)

        def predict_proba(self, X):
            shared.append(self.groups_ & set(X.index // 10))
            return super().predict_proba(X)

    with config_context(enable_metadata_routing=routing):
        make_classifier(Spy(), drop="amount").fit(X, Y, groups=X.index // 10)
    assert shared
    assert not any(shared)


def test_an_overfitted_two_stage_model_is_calibrated():
    noise = np.random.default_rng(0).permutation(Y)
    tree = TwoStageClassifier(KNeighborsClassifier(1), max_rows=len(Y))
    assert make_classifier(tree).fit(X, noise).predict_proba(X_NEW)[:, 0].max() < 0.3


def test_a_frozen_model_is_only_calibrated():
    fitted = LogisticRegression(class_weight="balanced", max_iter=1000).fit(X, Y)
    model = make_classifier(FrozenEstimator(fitted)).fit(X_NEW, Y_NEW)
    assert model.estimator_.estimator is fitted
    assert model.predict_proba(X_NEW)[:, 0].mean() == pytest.approx(P_NEW.mean(), 0.1)


def test_negative_rows_get_the_most_probable_other_class():
    data, y = make_classification(
        900, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0
    )
    model = make_classifier(miss_cost=20, pos_label=1).fit(data, y)
    p = model.predict_proba(data)
    expected = np.where(p[:, 1] > 0.25, 1, np.where(p[:, 0] >= p[:, 2], 0, 2))
    assert_array_equal(model.predict(data), expected)


def test_documents():
    texts, y = ["win cash now"] * 10 + ["see you soon"] * 50, [1] * 10 + [0] * 50
    model = make_classifier(
        make_pipeline(CountVectorizer(), LINEAR), miss_cost=lambda X: list(map(len, X))
    )
    assert_array_equal(model.fit(texts, y).predict(texts), y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"miss_cost": "Amount"}, "no column of X. Use one of"),
        ({"miss_cost": X["amount"]}, "Store per-row costs in a column"),
        ({"alert_cost": -1}, "alert_cost must be a number of at least 0"),
        ({"miss_cost": lambda X: [1, 2]}, "one value for each"),
        ({"miss_cost": lambda X: Y}, "must give numbers"),
        ({"miss_cost": lambda X: X["amount"] * np.inf}, "infinite"),
        ({"miss_cost": lambda X: X["amount"] * np.nan}, "missing in every row"),
        ({"drop": "z"}, "drop contains 'z'"),
        ({"drop": list(X)}, "every column"),
        ({"calibrate": "yes"}, "calibrate must be"),
        ({"estimator": LinearSVC(), "calibrate": False}, "no probabilities"),
        ({"pos_label": "spam"}, "not in y"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**params).fit(X, Y)


def test_unseen_columns_or_labels_are_rejected():
    model = make_classifier(drop="amount").fit(X, Y)
    with pytest.raises(ValueError, match="order differs"):
        model.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="fit did not see"):
        model.score(X, Y == "fraud")


def test_mean_probability_of_an_overfitted_booster_matches_the_prior():
    booster = LGBMClassifier(verbose=-1, n_jobs=1)
    ratios = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(28_000, 7))
        y = rng.random(8000) < expit(1.3 * X[:8000, 0] + 0.8 * X[:8000, 1] - 4.3)
        model = make_classifier(booster, miss_cost=50).fit(X[:8000], y)
        ratios.append(model.predict_proba(X[8000:])[:, 1].mean() / y.mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_changed_cost_is_not_imputed_with_the_previous_mean():
    model = make_classifier(drop="amount").fit(X, Y)
    missing = X.assign(amount=np.nan)
    expected = model.predict_proba(X)[:, 0] * X["amount"][Y == "fraud"].mean() - 7
    model.set_params(miss_cost="amount", alert_cost=7)
    assert_allclose(model.expected_saving(missing), expected)
    model.set_params(miss_cost=lambda X: 100 * X["amount"])
    with pytest.raises(ValueError, match=r"miss_cost is missing in 6,000 rows.*refit"):
        model.predict(missing)


def test_negative_cost_column_is_rejected():
    negative = X.assign(amount=X["amount"].mask(X.index == 3, -2.0))
    with pytest.raises(ValueError, match=r"miss_cost must be at least 0; got -2\.0"):
        make_classifier().fit(negative, Y)
    with pytest.raises(ValueError, match="miss_cost must be at least 0"):
        make_classifier().fit(X, Y).predict(negative)
