"""Objectives, constraints and metadata routing of `ThresholdClassifierCV`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, metrics
from sklearn import model_selection as ms
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from imbsample import ThresholdClassifierCV, compare_strategies

X, Y = make_classification(4000, 6, weights=[0.93], flip_y=0.03, random_state=0)
FITTED = LogisticRegression().fit(X, Y)
SCORES = FITTED.predict_proba(X)[:, 1]
SPLITTERS = pytest.mark.parametrize(
    "cv",
    [5, ms.TimeSeriesSplit(2), ms.RepeatedStratifiedKFold(n_repeats=2, random_state=0)],
)


def make_tuner(cv="prefit", **params):
    return ThresholdClassifierCV(FITTED, cv=cv, **params)


@SPLITTERS
@pytest.mark.parametrize(
    "budget",
    [
        {"scoring": lambda tp, fp, fn, tn: np.where(tp + fp <= 200, tp, -1)},
        {"scoring": lambda y, predicted: (y @ predicted) * (predicted.sum() <= 200)},
        {"scoring": "recall", "max_alert_rate": 0.05},
    ],
)
def test_alert_budget_is_independent_of_the_splitter(cv, budget):
    model = make_tuner(cv, **budget).fit(X, Y)
    assert model.predict(X).sum() == pytest.approx(200, rel=0.12)
    fold_alert_counts = [
        np.sum(threshold <= SCORES) for threshold in model.fold_thresholds_
    ]
    assert np.mean(fold_alert_counts) == pytest.approx(200, rel=0.15)
    assert_allclose(sum(model.curve_[k] for k in ("tp", "fp", "fn", "tn")), 4000)


@pytest.mark.parametrize(
    ("limit", "rows"), [("max_alert_rate", Y < 2), ("max_fpr", Y == 0)]
)
def test_upper_bound_gives_the_best_feasible_recall(limit, rows):
    model = make_tuner(scoring="recall", **{limit: 0.02}).fit(X, Y)
    allowed = [
        threshold for threshold in SCORES if np.mean(SCORES[rows] >= threshold) <= 0.02
    ]
    assert model.best_score_ == pytest.approx(np.mean(SCORES[Y == 1] >= min(allowed)))
    assert model.predict(X)[rows].mean() <= 0.02
    assert model.constraints_met_
    with pytest.warns(UserWarning, match=f"min_recall=0.99 and {limit}=0.02"):
        model.set_params(min_recall=0.99).fit(X, Y)
    assert 0.015 < model.predict(X)[rows].mean() <= 0.02


def test_upper_bound_with_three_classes():
    y = np.where((Y == 0) & (X[:, 0] > 0), 2, Y)
    model = ThresholdClassifierCV(
        GaussianNB().fit(X, y), cv="prefit", max_alert_rate=0.03
    )
    assert 0.02 < np.mean(model.fit(X, y).predict(X) == 1) <= 0.03


def test_curve_size_is_bounded_and_counts_match_scikit_learn():
    model = make_tuner().fit(X, Y)
    curve = model.curve_
    assert model.threshold_ in curve["threshold"]
    assert len(pickle.dumps(model)) < 90_000
    for i in range(0, len(curve["tp"]), 97):
        predicted = curve["threshold"][i] <= SCORES
        assert_allclose(
            [curve[key][i] for key in ("tn", "fp", "fn", "tp", "alert_rate", "fpr")],
            [
                *metrics.confusion_matrix(Y, predicted).flat,
                predicted.mean(),
                predicted[Y == 0].mean(),
            ],
        )


def test_the_threshold_can_be_assigned():
    model = make_tuner().fit(X, Y)
    model.threshold_ = 0.7
    assert_array_equal(model.predict(X), SCORES >= 0.7)
    assert_array_equal(model.decision_function(X) > 0, SCORES >= 0.7)


def test_all_positive_predictions_warn():
    with pytest.warns(UserWarning, match="flags every row"):
        make_tuner(scoring="recall").fit(X, (np.arange(4000) == SCORES.argmin()) * 1)


@pytest.mark.parametrize("labels", [[1, 0], ["ok", "fraud"]])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("jaccard", metrics.jaccard_score),
        (
            "positive_likelihood_ratio",
            lambda *a: metrics.class_likelihood_ratios(*a)[0],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_named_metric_uses_the_minority_class(labels, name, function):
    y, cv = np.array(labels)[Y], ms.KFold(2)
    result = compare_strategies(
        GaussianNB(), X, y, scoring=name, cv=cv, strategies={"n": None}
    )
    scorer = metrics.make_scorer(lambda y, predicted: function(y, predicted))
    expected = ms.cross_val_score(GaussianNB(), X, Y, scoring=scorer, cv=cv)
    assert_allclose(result.scores["n"][name], expected)
    text_model, integer_model = (
        ThresholdClassifierCV(GaussianNB(), scoring=name, cv=cv, min_recall=0.5).fit(
            X, t
        )
        for t in (y, Y)
    )
    assert text_model.threshold_ == pytest.approx(integer_model.threshold_)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (metrics.log_loss, "no threshold changes"),
        (metrics.brier_score_loss, "no threshold changes"),
        (metrics.d2_log_loss_score, "no threshold changes"),
        (metrics.hinge_loss, "no threshold changes"),
        (metrics.zero_one_loss, "is a loss"),
        (metrics.make_scorer(metrics.hamming_loss), "is a loss"),
        (lambda tp, fp, fn, tn: fp + 9 * fn, "is a loss"),
    ],
)
def test_loss_is_rejected(scoring, message):
    with pytest.raises(ValueError, match=message):
        make_tuner(scoring=scoring).fit(X, Y)


def compute_savings(y, predicted, amount):
    return np.sum(predicted * (y * amount - 5))


def test_metadata_is_routed_to_the_scorer():
    rows, y = X[:120], Y[:120]
    amount = np.random.default_rng(0).exponential(40, 120)
    with config_context(enable_metadata_routing=True):
        scorer = metrics.make_scorer(compute_savings).set_score_request(amount="value")
        model = ThresholdClassifierCV(GaussianNB(), scoring=scorer, cv=3)
        model.fit(rows, y, value=amount)
        result = compare_strategies(
            GaussianNB(),
            rows,
            y,
            scoring=scorer,
            cv=ms.KFold(2),
            params={"value": amount},
        )
    scores = ms.cross_val_predict(GaussianNB(), rows, y, cv=3, method="predict_proba")
    best = max(
        compute_savings(y, scores[:, 1] >= threshold, amount)
        for threshold in scores[:, 1]
    )
    assert model.best_score_ == pytest.approx(best)
    assert model.fold_scores_.sum() == pytest.approx(best)
    predicted = GaussianNB().fit(rows[60:], y[60:]).predict(rows[:60])
    assert result.scores["nothing"]["score"][0] == compute_savings(
        y[:60], predicted, amount[:60]
    )
    assert result.tuned_for == "score"
