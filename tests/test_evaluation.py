import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.evaluation import (
    SCENARIOS,
    Scenario,
    draw_test_set,
    make_model,
    measure_coverage,
)
from imbsample import evaluate_classifier, plot

X, Y = make_classification(3000, n_features=5, weights=[0.95], random_state=0)
MODEL = LogisticRegression().fit(X, Y)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))


def get_estimates(result):
    return {name: values[0] for name, values in result.metrics.items()}


def count_true_alerts(scores, y, weights, budget):
    true_alerts = 0
    for score in np.unique(scores)[::-1]:
        is_tied = (scores == score) & (weights > 0)
        if is_tied.any() and budget > 0:
            flagged = min(budget, weights[is_tied].sum())
            true_alerts += flagged * np.average(y[is_tied], weights=weights[is_tied])
            budget -= flagged
    return true_alerts


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model",
    [MODEL, DecisionTreeClassifier(max_depth=3, random_state=0), DummyClassifier()],
)
def test_estimates_match_scikit_learn_and_a_loop(model, weights):
    p = model.fit(X, Y).predict_proba(X)[:, 1]
    result = evaluate_classifier(
        model, X, Y, alert_rates=[0.0001, 0.03, 1], sample_weight=weights
    )
    w = np.ones(len(Y)) if weights is None else weights
    prevalence = np.average(Y, weights=w)
    expected = {
        "average_precision": metrics.average_precision_score(Y, p, sample_weight=w),
        "roc_auc": metrics.roc_auc_score(Y, p, sample_weight=w),
        "log_loss": metrics.log_loss(Y, p, sample_weight=w),
        "brier": metrics.brier_score_loss(Y, p, sample_weight=w),
        "predicted_rate": np.average(p, weights=w),
        "observed_rate": prevalence,
        "predicted_to_observed": np.average(p, weights=w) / prevalence,
    }
    for rate in (0.0001, 0.03, 1.0):
        true_alerts = count_true_alerts(p, Y, w, rate * w.sum())
        expected[f"precision@{rate}"] = precision = true_alerts / (rate * w.sum())
        expected[f"recall@{rate}"] = true_alerts / (w @ Y)
        expected[f"lift@{rate}"] = precision / prevalence
    assert get_estimates(result) == pytest.approx(expected)
    assert all(low <= value <= high for value, low, high in result.metrics.values())


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(3000, 0.005),
        Scenario(10_000, 0.01, sampling="uniform"),
        Scenario(4000, 0.1, group_size=10),
    ],
    ids=["few positives", "weights", "groups"],
)
def test_intervals_cover_the_population_values(scenario):
    table = pd.DataFrame(measure_coverage(scenario, 80))
    assert table["coverage"].min() >= 0.87  # 3 standard errors below 0.95
    assert table["coverage"].mean() >= 0.93
    assert table["relative_width"].median() < 1.5


def test_correlated_rows_are_undercovered_without_groups():
    table = pd.DataFrame(measure_coverage(SCENARIOS["The same, without `groups`"], 20))
    assert table["coverage"].median() < 0.8


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_the_rate_interval_is_close_to_jeffreys(confidence):
    result = evaluate_classifier(MODEL, X, Y, confidence=confidence, random_state=0)
    expected = stats.beta.interval(confidence, Y.sum() + 0.5, (1 - Y).sum() + 0.5)
    interval = result.metrics["observed_rate"][1:]
    assert np.ptp(interval) == pytest.approx(np.ptp(expected), rel=0.12)
    assert_allclose(interval, expected, rtol=0.03)


def test_a_perfect_score_has_a_lower_bound_below_one():
    tree = DecisionTreeClassifier(random_state=0).fit(X[:200], Y[:200])
    result = evaluate_classifier(tree, X[:200], Y[:200], random_state=0)
    for name in ("average_precision", "roc_auc"):
        estimate, lower, upper = result.metrics[name]
        assert 0.5 < lower < 0.95 < estimate == upper == 1


def test_two_rows_give_finite_and_wide_intervals():
    rows = [Y.argmin(), Y.argmax()]
    frame = evaluate_classifier(MODEL, X[rows], Y[rows], random_state=0).to_frame()
    assert np.isfinite(frame).all(axis=None)
    assert frame.loc["roc_auc", "upper"] - frame.loc["roc_auc", "lower"] > 0.9


def test_weight_scale_zero_weights_and_copies_in_a_group_have_no_effect():
    def evaluate(rows, **params):
        result = evaluate_classifier(MODEL, X[rows], Y[rows], random_state=0, **params)
        return result.to_frame()

    rows = np.flatnonzero(WEIGHTS)
    expected = evaluate(rows, sample_weight=WEIGHTS[rows])
    assert_allclose(evaluate(slice(None), sample_weight=WEIGHTS * 1e200), expected)
    copies = rows.repeat(WEIGHTS[rows])
    assert_allclose(evaluate(copies, groups=copies), expected, rtol=1e-3)


@pytest.mark.parametrize("labels", [["ok", "fraud"], [True, False], [-1, 7]])
@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_the_minority_label_is_positive_in_any_order(model, labels):
    expected = get_estimates(evaluate_classifier(model.fit(X, Y), X, Y))
    y = pd.Series(np.array(labels)[Y])
    result = evaluate_classifier(model.fit(X, y), X, y)
    assert result.pos_label == labels[1]
    assert get_estimates(result) == pytest.approx(expected, rel=1e-4)
    assert ("log_loss" in expected) == hasattr(model, "predict_proba")


def test_the_minority_class_is_selected_by_weight():
    rows = np.r_[np.flatnonzero(Y), np.flatnonzero(Y == 0)[:50]]
    weights = np.where(Y[rows], 1, 60)
    result = evaluate_classifier(MODEL, X[rows], Y[rows], sample_weight=weights)
    assert result.pos_label == 1


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_one_class_is_evaluated_against_the_rest(method):
    y = np.where(Y, "b", np.where(X[:, 0] > 0, "a", "c"))
    model = LogisticRegression() if method == "predict_proba" else RidgeClassifier()
    scores = getattr(model.fit(X, y), method)(X)
    for rows, pos_label, column in ((y != "", None, 1), (y != "a", "c", 2)):
        result = evaluate_classifier(model, X[rows], y[rows], pos_label=pos_label)
        expected = metrics.roc_auc_score(y[rows] == "abc"[column], scores[rows, column])
        assert result.metrics["roc_auc"][0] == pytest.approx(expected)


def test_a_model_without_scores_is_ranked_by_its_predictions():
    model = VotingClassifier([("model", MODEL)]).fit(X, Y)
    result = evaluate_classifier(model, X, Y)
    expected = metrics.balanced_accuracy_score(Y, model.predict(X))
    assert result.metrics["roc_auc"][0] == pytest.approx(expected)
    assert not plot.evaluation(result)[1].lines
    pyplot.close("all")


def test_the_result_prints_converts_and_pickles():
    y = np.array(["ok", "<b>"])[Y]
    groups = pd.Series(np.arange(len(y)) // 10).astype(str)
    result = evaluate_classifier(LogisticRegression().fit(X, y), X, y, groups=groups)
    assert f"Class '<b>': {Y.sum()} of 3,000 rows" in repr(result)
    assert "300 groups" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    frame = result.to_frame()
    assert list(frame) == ["estimate", "lower", "upper"]
    assert tuple(frame.loc["lift@0.01"]) == result.metrics["lift@0.01"]
    assert result.to_frame("polars")["metric"].to_list() == list(frame.index)
    assert b"_evaluation" not in (stored := pickle.dumps(result))
    assert repr(pickle.loads(stored)) == repr(result)


def test_the_plot_resolves_a_prevalence_of_one_in_a_thousand():
    scenario = Scenario(200_000, 0.001)
    X, y, _ = draw_test_set(scenario, np.random.default_rng(0))
    result = evaluate_classifier(make_model(scenario), X, y, random_state=0)
    precision_recall, calibration, gains = plot.evaluation(result)
    gains.figure.canvas.draw()
    pyplot.close("all")
    recall, precision = precision_recall.lines[0].get_data()
    area = -np.diff(recall) @ precision[:-1]
    assert area == pytest.approx(result.metrics["average_precision"][0], rel=0.1)
    predicted, observed = calibration.lines[0].get_data()
    assert predicted.max() > 100 * predicted.min()
    assert_allclose(np.log(observed), np.log(predicted), atol=0.8)
    bins = result.calibration
    assert np.sum((bins["lower"] < predicted) & (predicted < bins["upper"])) >= 8
    assert gains.get_xscale() == calibration.get_xscale() == "log"
    with pytest.raises(ValueError, match="3 Axes; got 1"):
        plot.evaluation(result, ax=gains)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alert_rates": [5]}, r"alert_rates must be fractions.*\[5\]"),
        ({"alert_rates": "1%"}, "alert_rates must be fractions"),
        ({"confidence": 95}, "confidence must lie between 0 and 1; got 95"),
        ({"groups": [1, 2]}, r"groups has shape \(2,\)"),
        ({"groups": 0 * Y}, "two or more distinct"),
        ({"sample_weight": -WEIGHTS}, "non-negative"),
        ({"sample_weight": 1 - Y}, "two or more classes"),
        ({"y": 0 * Y}, "two or more classes"),
        ({"y": Y[1:]}, "X has 3,000 rows, and y has 2,999"),
        ({"y": Y + 1}, r"model.classes_, \[0, 1\]; got \[1, 2\]"),
        ({"pos_label": 3}, "pos_label=3 is not in y"),
        ({"model": "forest"}, "model must be an estimator"),
    ],
)
def test_invalid_input_is_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        evaluate_classifier(**{"model": MODEL, "X": X, "y": Y} | params)


def test_an_unfitted_model_is_rejected():
    with pytest.raises(NotFittedError):
        evaluate_classifier(LogisticRegression(), X, Y)
