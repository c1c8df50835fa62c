from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, metrics
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from imbsample import ThresholdClassifierCV
from imbsample._scoring.metrics import LABEL_METRICS, compute_confusion_counts

X, Y = make_classification(600, 6, weights=[0.9], flip_y=0.03, random_state=1)
NAMES = np.array(["ok", "fraud"])[Y]
X3, Y3 = make_classification(
    1500, 6, n_informative=4, n_classes=3, weights=[0.88, 0.08], random_state=0
)


def gmean_score(true, predicted, sample_weight=None):
    rates = metrics.recall_score(
        true, predicted, average=None, sample_weight=sample_weight
    )
    return rates.prod() ** (1 / len(rates))


REFERENCE = {
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "fbeta": partial(metrics.fbeta_score, beta=2),
    "mcc": metrics.matthews_corrcoef,
    "kappa": metrics.cohen_kappa_score,
    "gmean": gmean_score,
    "precision": partial(metrics.precision_score, zero_division=0),
    "recall": metrics.recall_score,
    "jaccard": metrics.jaccard_score,
    "accuracy": metrics.accuracy_score,
}


class IdentityClassifier(ClassifierMixin, BaseEstimator):
    """Its decision values are the columns of X."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X


def fit_on_scores(scores, y, sample_weight=None, **params):
    model = ThresholdClassifierCV(
        IdentityClassifier().fit(scores, y), cv="prefit", **params
    )
    return model.fit(scores, y, sample_weight)


def predict_out_of_fold():
    model = LogisticRegression()
    return ms.cross_val_predict(model, X, Y, method="predict_proba")[:, 1]


@pytest.mark.parametrize("name", REFERENCE)
@settings(max_examples=12)
@given(seed=st.integers(0, 9999), is_weighted=st.booleans())
def test_equals_brute_force(name, seed, is_weighted):
    rng = np.random.default_rng(seed)
    y = (np.arange(40) < 8).astype(int)
    scores = np.round(rng.normal(size=40) + y, 0) / 2
    weights = rng.uniform(0.1, 2, 40) if is_weighted else None
    metric = partial(REFERENCE[name], y, sample_weight=weights)
    curve = [metric(scores >= threshold) for threshold in [*np.unique(scores), np.inf]]
    model = fit_on_scores(scores, y, weights, scoring=name, beta=1 + (name == "fbeta"))
    assert_allclose(model.curve_["score"], curve, atol=1e-9)
    assert metric(model.predict(scores)) == pytest.approx(max(curve))
    assert model.best_score_ == pytest.approx(max(curve))


@pytest.mark.parametrize("name", sorted(set(REFERENCE) - {"fbeta"}))
def test_metrics_of_many_classes(name):
    true, predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    macro = (
        {"average": "macro"} if name in ("f1", "precision", "recall", "jaccard") else {}
    )
    assert LABEL_METRICS[name](
        compute_confusion_counts(true, predicted, 4, None), None
    )[0] == pytest.approx(REFERENCE[name](true, predicted, **macro))


def test_adjacent_floats_are_separated():
    scores = np.array([1.0, 1.0, np.nextafter(1.0, 2)])
    model = fit_on_scores(scores, [0, 0, 1])
    assert model.predict(scores).tolist() == [0, 0, 1]
    assert (model.decision_function(scores) > 0).tolist() == [False, False, True]


def test_tunes_on_out_of_fold_scores_and_refits():
    model = ThresholdClassifierCV(LogisticRegression(), scoring="f1").fit(X, Y)
    scores = predict_out_of_fold()
    precision, recall, _ = metrics.precision_recall_curve(Y, scores)
    assert_allclose(model.curve_["recall"], recall)
    assert_allclose(model.curve_["precision"][:-1], precision[:-1])
    assert metrics.f1_score(Y, scores >= model.threshold_) == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-300))
    )
    refitted = LogisticRegression().fit(X, Y).predict_proba(X)[:, 1]
    assert_array_equal(model.predict(X), refitted >= model.threshold_)
    for i, (_, test) in enumerate(ms.StratifiedKFold().split(X, Y)):
        flagged = scores[test] >= model.threshold_
        assert model.fold_scores_[i] == pytest.approx(
            metrics.f1_score(Y[test], flagged)
        )
        fold_model = fit_on_scores(scores[test], Y[test], scoring="f1")
        assert model.fold_thresholds_[i] == pytest.approx(fold_model.threshold_)


@pytest.mark.parametrize("inner", [LogisticRegression(), SVC(), KNeighborsClassifier()])
def test_minority_class_is_positive_for_any_label(inner):
    by_name = ThresholdClassifierCV(inner, scoring="f1").fit(X, NAMES)
    by_code = ThresholdClassifierCV(inner, scoring="f1").fit(X, Y)
    assert by_name.pos_label_ == "fraud"
    assert_array_equal(by_name.predict(X) == "fraud", by_code.predict(X))
    assert_array_equal(by_name.decision_function(X) > 0, by_name.predict(X) == "ok")


def test_pos_label_overrides_the_default():
    model = fit_on_scores(predict_out_of_fold(), Y, scoring="f1", pos_label=0)
    assert model.best_score_ == pytest.approx(
        metrics.f1_score(Y, model.predict(predict_out_of_fold()), pos_label=0)
    )


@pytest.mark.parametrize(
    "scoring",
    [
        lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
        partial(metrics.f1_score, pos_label="fraud"),
        lambda true, predicted: metrics.f1_score(true == "fraud", predicted == "fraud"),
        metrics.make_scorer(metrics.f1_score, pos_label="fraud"),
    ],
)
def test_callables_find_the_same_optimum(scoring):
    scores = -predict_out_of_fold()
    expected = fit_on_scores(scores, NAMES, scoring="f1").threshold_
    assert fit_on_scores(scores, NAMES, scoring=scoring).threshold_ == expected


def test_grid_refinement_approximates_the_optimum():
    y = np.arange(20_000) % 10 == 0
    scores = np.random.default_rng(0).normal(size=len(y)) + 2 * y
    exact = fit_on_scores(scores, y, scoring="f1")
    refined = fit_on_scores(scores, y, scoring=metrics.f1_score)
    assert len(refined.curve_["score"]) < 200
    assert refined.best_score_ == pytest.approx(exact.best_score_, abs=1e-3)


def test_weights_are_not_dropped_by_a_callable():
    with pytest.raises(ValueError, match="weights would be dropped"):
        fit_on_scores(
            X[:, 0], Y, np.full(600, 0.3), scoring=lambda a, b: np.mean(a == b)
        )


@pytest.mark.parametrize(
    "cost_matrix", [[[0, 12], [1, 0]], {("fraud", "ok"): 12, ("ok", "fraud"): 1}]
)
def test_costs(cost_matrix):
    scores = predict_out_of_fold()

    def compute_cost(flagged):
        return np.where(Y == 1, 12 * ~flagged, flagged).mean()

    model = fit_on_scores(-scores, NAMES, cost_matrix=cost_matrix)
    min_cost = min(compute_cost(scores >= threshold) for threshold in scores)
    assert compute_cost(model.predict(-scores) == "fraud") == pytest.approx(min_cost)
    assert model.best_score_ == pytest.approx(-min_cost)


@pytest.mark.parametrize(
    ("scoring", "constraint", "value"),
    [("precision", "recall", 0.9), ("recall", "precision", 0.6)],
)
def test_constraints(scoring, constraint, value):
    scores = predict_out_of_fold()
    precision, recall, _ = metrics.precision_recall_curve(Y, scores)
    curve = {"precision": precision, "recall": recall}
    model = fit_on_scores(scores, Y, scoring=scoring, **{f"min_{constraint}": value})
    assert model.constraints_met_
    assert REFERENCE[constraint](Y, model.predict(scores)) >= value
    assert model.best_score_ == pytest.approx(
        curve[scoring][curve[constraint] >= value].max()
    )


def test_infeasible_constraints_minimise_the_violation_and_warn():
    scores = predict_out_of_fold()
    with pytest.warns(UserWarning, match="No threshold meets"):
        model = fit_on_scores(scores, Y, min_precision=1, min_recall=1)
    assert not model.constraints_met_
    precision, recall, _ = metrics.precision_recall_curve(Y, scores)
    reached = sum(
        REFERENCE[m](Y, model.predict(scores)) for m in ("precision", "recall")
    )
    assert reached == pytest.approx((precision + recall).max())


def test_recall_ties_minimise_false_positives():
    scores = np.arange(10.0)
    model = fit_on_scores(scores, np.isin(scores, [6, 9]), scoring="recall")
    assert model.threshold_ == 5.5


@pytest.mark.parametrize("name", ["balanced_accuracy", "mcc"])
def test_class_biases_are_a_coordinate_wise_optimum(name):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [40, 12, 6])
    scores = rng.normal(size=(len(y), 3)) + np.eye(3)[y] + [1, 0, 0]
    model = fit_on_scores(scores, y, scoring=name)
    assert REFERENCE[name](y, model.predict(scores)) == pytest.approx(model.best_score_)
    for step in np.kron(np.eye(3), np.linspace(-3, 3, 25)[:, None]):
        predicted = (scores + model.offsets_ + step).argmax(axis=1)
        assert REFERENCE[name](y, predicted) <= model.best_score_ + 1e-12


@pytest.mark.parametrize("inner", [LogisticRegression(), SVC()])
def test_class_biases_improve_the_held_out_score(inner):
    before, after = (
        ms.cross_val_score(model, X3, Y3, cv=2, scoring="balanced_accuracy").mean()
        for model in (inner, ThresholdClassifierCV(inner, cv=3))
    )
    assert after > before + 0.05


def test_class_biases_satisfy_min_recall():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(10), [1300] * 9 + [20]))
    scores = rng.normal(size=(len(y), 10)) + 2 * np.eye(10)[y]
    model = fit_on_scores(scores, y, scoring="accuracy", min_recall=0.9)
    assert np.mean(model.predict(scores)[y == 9] == 9) == 0.9


@pytest.mark.parametrize("freeze", [False, True])
def test_a_prefit_model_is_not_refitted(freeze):
    fitted = LogisticRegression().fit(X[:300], NAMES[:300])
    args = {"estimator": FrozenEstimator(fitted)} if freeze else {"cv": "prefit"}
    model = ThresholdClassifierCV(fitted).set_params(**args).fit(X[300:], NAMES[300:])
    scores = fitted.predict_proba(X[300:])[:, 0]
    assert model.threshold_ == fit_on_scores(scores, Y[300:]).threshold_
    assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
    with pytest.raises(ValueError, match="prefit model knows the classes"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    "cv",
    [ms.RepeatedStratifiedKFold(n_repeats=2, random_state=0), ms.TimeSeriesSplit(3)],
)
def test_splits_need_not_cover_each_row_once(cv):
    parts = [
        (GaussianNB().fit(X[train], Y[train]).predict_proba(X[test])[:, 1], Y[test])
        for train, test in cv.split(X, Y)
    ]
    expected = fit_on_scores(*map(np.concatenate, zip(*parts, strict=True)))
    model = ThresholdClassifierCV(GaussianNB(), cv=cv, n_jobs=2)
    with parallel_config("threading"):
        model.fit(X, Y)
    assert model.threshold_ == expected.threshold_


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [3, ms.GroupKFold(3)])
def test_groups_do_not_leak(cv, routing):
    # Each row has a duplicate with the same random label: only a leak can predict it.
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(200), 2)
    data, y = rng.normal(size=(200, 2))[groups], (rng.random(200) < 0.2)[groups]
    model = ThresholdClassifierCV(KNeighborsClassifier(1), cv=cv)
    with config_context(enable_metadata_routing=routing):
        assert model.fit(data, y, groups=groups).best_score_ < 0.6
        assert model.set_params(cv=3).fit(data, y).best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splitter_that_ignores_groups_is_rejected():
    with pytest.raises(ValueError, match="cv ignores groups"):
        ThresholdClassifierCV(GaussianNB(), cv=ms.KFold()).fit(
            X, Y, groups=np.arange(600) % 7
        )


def test_best_score_with_a_sampler_matches_the_test_score():
    data, y = make_classification(8000, 6, weights=[0.97], random_state=0)
    pipeline = make_pipeline(RandomUnderSampler(random_state=0), LogisticRegression())
    model = ThresholdClassifierCV(pipeline, scoring="f1").fit(data[::2], y[::2])
    test_score = metrics.f1_score(y[1::2], model.predict(data[1::2]))
    assert test_score == pytest.approx(model.best_score_, abs=0.1)


def test_a_precomputed_kernel():
    linear = ThresholdClassifierCV(SVC(kernel="linear")).fit(X, Y)
    kernel = ThresholdClassifierCV(SVC(kernel="precomputed")).fit(X @ X.T, Y)
    assert kernel.threshold_ == pytest.approx(linear.threshold_, abs=1e-2)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("n_minority", [2, 3])
def test_few_minority_rows(n_minority):
    y = np.arange(40) < n_minority
    data = np.linspace(0, 0.2, 40)[:, None] + y[:, None]
    model = ThresholdClassifierCV(LogisticRegression()).fit(data, y)
    assert model.predict(data)[y].all()
    assert len(model.fold_scores_) == n_minority


@pytest.mark.filterwarnings("ignore:The least populated")
def test_one_minority_row_keeps_the_default_threshold():
    with pytest.warns(UserWarning, match="not tuned"):
        model = ThresholdClassifierCV(LogisticRegression()).fit(X, np.arange(600) == 5)
    assert model.threshold_ == 0.5


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"scoring": "roc_auc"}, "no threshold changes"),
        ({"scoring": "average_precision"}, "no threshold changes"),
        ({"scoring": "neg_log_loss"}, "no threshold changes"),
        ({"scoring": metrics.roc_auc_score}, "no threshold changes"),
        ({"scoring": "f2"}, "scoring must be one of"),
        ({"beta": 2}, "unless scoring='fbeta'"),
        ({"cost_matrix": [1, 2]}, "2 x 2 finite"),
        ({"cost_matrix": {("a", 0): 1}}, "must be a pair"),
        ({"cost_matrix": np.eye(2), "scoring": "f1"}, "only one"),
        ({"min_recall": 90}, "from 0 to 1"),
        ({"pos_label": "fraud"}, "is not in y"),
        ({"response_method": "decision_function"}, "has no decision_function"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": "prefit"}, "not fitted"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        ThresholdClassifierCV(GaussianNB(), **params).fit(X, Y)
