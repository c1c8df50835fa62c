import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from imbsample import (
    ClassWeightClassifier,
    DiversifiedUnderSampler,
    ResampledClassifier,
    StrategyComparison,
    ThresholdClassifierCV,
    UnderSampledEnsembleClassifier,
    compare_strategies,
)
from imbsample._model_selection.statistics import adjust_holm
from imbsample.baselines import RandomOver, RandomUnder, Smote

X, Y = make_classification(600, 6, weights=[0.9], flip_y=0.03, random_state=1)
NAMES = np.array(["ok", "fraud"])[Y]
CV = ms.StratifiedKFold(5, shuffle=True, random_state=0)
MODEL = make_pipeline(StandardScaler(), LogisticRegression())
SKLEARN_NAMES = ["average_precision", "roc_auc", "balanced_accuracy", "f1", "recall"]
SKLEARN_NAMES += ["precision", "neg_brier_score"]
TUNED = "tuned threshold"


@pytest.fixture(scope="module")
def result():
    return compare_strategies(MODEL, X, Y, cv=CV, random_state=0)


def assert_matches_cross_validate(
    scores, model, names=SKLEARN_NAMES, data=(X, Y), cv=CV
):
    expected = ms.cross_validate(
        model, *data, cv=cv, scoring=names, error_score="raise"
    )
    if "brier" in scores:
        scores = scores | {"neg_brier_score": -scores["brier"]}
    for name in names:
        assert_allclose(scores[name], expected[f"test_{name}"], atol=1e-9, err_msg=name)


def make_sampler_pipeline(sampler):
    return make_sampling_pipeline(StandardScaler(), sampler, LogisticRegression())


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("nothing", MODEL),
        ("random under-sampling", make_sampler_pipeline(RandomUnder(random_state=0))),
        ("random over-sampling", make_sampler_pipeline(RandomOver(random_state=0))),
        ("SMOTE", make_sampler_pipeline(SMOTE(random_state=0))),
        (
            "diversified under-sampling",
            make_sampler_pipeline(DiversifiedUnderSampler(random_state=0)),
        ),
        (
            "ensemble",
            make_pipeline(
                StandardScaler(),
                UnderSampledEnsembleClassifier(LogisticRegression(), random_state=0),
            ),
        ),
        ("class weights", ClassWeightClassifier(MODEL)),
    ],
)
def test_default_strategies_match_cross_validate(result, name, model):
    assert_matches_cross_validate(result.scores[name], model)


def test_threshold_is_tuned_on_training_folds(result):
    row_folds = np.empty(len(Y), int)
    for i, (_, test) in enumerate(CV.split(X, Y)):
        row_folds[test] = i
    for i, (train, test) in enumerate(CV.split(X, Y)):
        model = ThresholdClassifierCV(MODEL, cv=ms.PredefinedSplit(row_folds[train]))
        predicted = model.fit(X[train], Y[train]).predict(X[test])
        assert result.scores[TUNED]["f1"][i] == pytest.approx(
            metrics.f1_score(Y[test], predicted)
        )


def test_custom_strategies_match_cross_validate():
    sampler = RandomUnderSampler(sampling_strategy={"ok": 90}, random_state=0)
    strategies = {"few": sampler, "bayes": GaussianNB()}
    names = ["balanced_accuracy", "roc_auc"]
    result = compare_strategies(
        MODEL, X, NAMES, strategies=strategies, cv=CV, scoring=names
    )
    assert result.strategies == ["nothing", "few", "bayes"]
    assert_matches_cross_validate(
        result.scores["few"], make_sampler_pipeline(sampler), names, (X, NAMES)
    )
    assert_matches_cross_validate(
        result.scores["bayes"], GaussianNB(), names, (X, NAMES)
    )
    assert result.means("rows") == pytest.approx(
        {"nothing": 480, "few": 90 + 0.8 * Y.sum(), "bayes": 480}
    )
    assert not hasattr(sampler, "sample_indices_")


@pytest.mark.parametrize(
    "model",
    [
        make_sampler_pipeline(RandomUnderSampler(random_state=0)),
        make_pipeline(StandardScaler(), make_pipeline("passthrough", MODEL)),
    ],
)
def test_none_strategy_is_the_unmodified_estimator(model):
    result = compare_strategies(model, X, Y, cv=CV, strategies={"as is": None})
    assert result.baseline == "as is"
    assert_matches_cross_validate(result.scores["as is"], model)


def test_training_row_count_of_complete_classifiers():
    sampler = RandomUnderSampler(random_state=0)
    strategies = {
        "pipeline": make_sampler_pipeline(sampler),
        "resampled": ResampledClassifier(MODEL, sampler),
        "ensemble": UnderSampledEnsembleClassifier(
            MODEL, n_estimators=2, sampler=sampler
        ),
    }
    rows = compare_strategies(MODEL, X, Y, strategies=strategies, cv=2).means("rows")
    assert rows == {"nothing": 300} | dict.fromkeys(strategies, Y.sum())


def test_minority_class_is_positive_for_any_label(result):
    named = compare_strategies(MODEL, X, NAMES, cv=CV, random_state=0)
    assert named.pos_label == "fraud"
    for name in ("nothing", "class weights", TUNED):
        for metric in result.metrics:
            assert_allclose(named.scores[name][metric], result.scores[name][metric])


def test_custom_scorers():
    scoring = {
        "loss": "neg_log_loss",
        "f2": metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="fraud"),
        "half": lambda model, X, y: model.score(X[::2], y[::2]),
    }
    result = compare_strategies(MODEL, X, NAMES, cv=CV, scoring=scoring)
    assert_matches_cross_validate(result.scores["nothing"], MODEL, scoring, (X, NAMES))
    assert result.tuned_for == "f2"
    assert result.means("f2")[TUNED] > result.means("f2")["nothing"]


def test_multiclass_metrics():
    data = make_classification(
        600, 6, n_informative=4, n_classes=3, weights=[0.8, 0.13], random_state=0
    )
    result = compare_strategies(MODEL, *data, cv=CV, random_state=0)
    assert result.skipped == {}
    names = {"roc_auc": "roc_auc_ovr", "f1": "f1_macro", "recall": "recall_macro"}
    assert_matches_cross_validate(result.scores["nothing"], MODEL, names, data)


@pytest.mark.parametrize("model", [KNeighborsClassifier(), SVC()])
def test_tied_scores_and_decision_values(model):
    result = compare_strategies(model, X, Y, cv=CV, strategies={"nothing": None})
    assert_matches_cross_validate(result.scores["nothing"], model, SKLEARN_NAMES[:3])
    assert np.isnan(result.means("brier")["nothing"]) == isinstance(model, SVC)


class RowRecorder(TransformerMixin, BaseEstimator):
    """Column 0 is a row id. Records the rows of each fit, and drops the column."""

    fits = None

    def fit(self, X, y):
        self.fits.append(set(X[:, 0].astype(int)))
        return self

    def transform(self, X):
        return X[:, 1:]


SPLITTERS = [
    CV,
    ms.KFold(10, shuffle=True, random_state=0),
    ms.RepeatedStratifiedKFold(n_splits=4, n_repeats=2, random_state=0),
    ms.StratifiedKFold(3),
    ms.TimeSeriesSplit(2),
]


@pytest.mark.parametrize("cv", SPLITTERS)
def test_test_rows_do_not_leak_into_training(cv):
    # If changing the test labels or the other test rows moved a prediction, it leaked.
    splits = list(cv.split(X, Y))
    test = splits[0][1]
    probe = X[np.setdiff1d(np.arange(len(Y)), test)]

    def compute_fingerprint(model, X, y):
        return model.predict(probe) @ np.arange(len(probe))

    X_other, y_other = X.copy(), Y.copy()
    X_other[test], y_other[test] = 3 * X[test] + 1, 1 - Y[test]
    scoring = {"goal": "f1", "print": compute_fingerprint}
    first, second = (
        compare_strategies(
            MODEL, *data, cv=splits, scoring=scoring, pos_label=1, random_state=0
        )
        for data in ((X, Y), (X_other, y_other))
    )
    assert first.skipped == {}
    for name in first.strategies:
        assert first.scores[name]["print"][0] == second.scores[name]["print"][0], name


def test_preprocessing_is_shared_and_groups_are_not_split(monkeypatch):
    monkeypatch.setattr(RowRecorder, "fits", [])
    groups = np.arange(len(Y)) // 3
    data = np.c_[np.arange(len(Y)), X]
    model = make_pipeline(RowRecorder(), LogisticRegression())
    compare_strategies(model, data, Y, groups=groups, random_state=0)
    assert len(RowRecorder.fits) == 5 + 10  # the folds, and each pair of them
    compare_strategies(model, data, Y, groups=groups, cv=2, random_state=0)
    tuner = {"own": ThresholdClassifierCV(model, random_state=0)}
    assert not compare_strategies(
        model, data, Y, groups=groups, strategies=tuner
    ).skipped
    for rows in RowRecorder.fits:
        assert set(np.bincount(groups[list(rows)])) <= {0, 3}


def test_groups_are_passed_to_a_nested_search():
    search = ms.GridSearchCV(GaussianNB(), {}, cv=ms.GroupKFold(2))
    result = compare_strategies(search, X, Y, groups=np.arange(600) // 3, cv=2)
    assert list(result.skipped) == ["SMOTE"]
    assert "makes new rows" in result.skipped["SMOTE"]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_pipeline_that_encodes_a_mixed_frame(library):
    frame = library.DataFrame(
        {"a": X[:, 0], "kind": np.where(X[:, 1] > 0, "u", "v").tolist()}
    )
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder=StandardScaler()
    )
    model = make_pipeline(encode, LogisticRegression())
    result = compare_strategies(model, frame, library.Series(Y), cv=CV, random_state=0)
    assert result.skipped == {}
    assert_matches_cross_validate(
        result.scores["nothing"], model, SKLEARN_NAMES[:3], (frame, Y)
    )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, sparse.csr_array, np.ndarray.tolist]
)
def test_containers_without_a_pipeline(make):
    model = LogisticRegression()
    result = compare_strategies(model, make(X), NAMES, cv=2, random_state=0)
    expected = compare_strategies(model, X, NAMES, cv=2, random_state=0)
    assert result.means() == pytest.approx(expected.means(), abs=0.03)


def test_xgboost_with_text_labels_and_nan():
    X_missing = np.where(X > 2, np.nan, X)
    model = XGBClassifier(n_estimators=2, n_jobs=1)
    result = compare_strategies(model, X_missing, NAMES, cv=2, random_state=0)
    assert list(result.skipped) == ["SMOTE"]
    assert "NaN" in result.skipped["SMOTE"]
    assert min(result.means("roc_auc").values()) > 0.7


def test_inapplicable_strategies_are_skipped():
    y = np.arange(len(Y)) < 3
    result = compare_strategies(KNeighborsClassifier(1), X, y, random_state=0)
    assert result.n_splits == 3
    assert list(result.skipped) == ["SMOTE", "class weights"]
    assert "Skipped SMOTE: SMOTE needs 6 minority rows" in repr(result)
    with pytest.raises(ValueError, match="skipped: KNeighborsClassifier takes no"):
        result.test("class weights", "nothing")


def test_parallel_folds_give_the_same_scores(result, capsys):
    with parallel_config("threading"):
        parallel = compare_strategies(
            MODEL, X, Y, cv=CV, random_state=0, n_jobs=2, verbose=True
        )
    assert parallel.means("f1") == result.means("f1")
    assert "15/15" in capsys.readouterr().err


def test_paired_tests(result):
    a, b = (result.scores[name]["f1"] for name in ("SMOTE", "nothing"))
    plain, expected = (
        result.test("SMOTE", "nothing", "f1", False),
        stats.ttest_rel(a, b),
    )
    assert_allclose(
        [plain.statistic, plain.pvalue, plain.df, *plain.interval],
        [expected.statistic, expected.pvalue, 4, *expected.confidence_interval()],
    )
    corrected = result.test("SMOTE", "nothing", "f1")
    statistic = np.mean(a - b) / np.sqrt((1 / 5 + 120 / 480) * np.var(a - b, ddof=1))
    assert corrected.statistic == pytest.approx(statistic)
    assert corrected.pvalue == pytest.approx(2 * stats.t.sf(abs(statistic), 4))
    assert corrected.difference == pytest.approx(np.mean(a - b))
    half_width = 1.5 * stats.sem(a) * stats.t.ppf(0.975, 4)
    assert_allclose(
        result.intervals("f1")["SMOTE"], [a.mean() - half_width, a.mean() + half_width]
    )


def make_comparison(losses=(), **scores):
    arrays = {name: {"m": np.array(values, float)} for name, values in scores.items()}
    return StrategyComparison(arrays, test_to_train=0.25, losses=losses)


def test_zero_variance_and_a_single_split():
    result = make_comparison(a=[1, 2, 3], same=[1, 2, 3], less=[0, 1, 2])
    assert result.test("same", "a")[:4] == (0, 1, 0, (0, 0))
    assert result.test("less", "a")[:4] == (-np.inf, 0, -1, (-1, -1))
    assert np.isnan(make_comparison(a=[1], b=[2]).test("a", "b").pvalue)
    assert "too few" in make_comparison(a=[1], b=[2]).summary()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_matches_the_step_down_procedure(pvalues, alpha):
    rejected = set()
    for step, i in enumerate(np.argsort(pvalues)):
        if pvalues[i] * (len(pvalues) - step) >= alpha:
            break
        rejected.add(i)
    assert (
        set(np.flatnonzero(adjust_holm(np.array([*pvalues, np.nan])) < alpha))
        == rejected
    )


def test_the_summary_adjusts_for_the_number_of_tests():
    zero, improved = [0] * 5, [0.1, 0.2, 0.3, 0.2, 0.4]
    assert make_comparison(zero=zero, improved=improved).summary() == (
        "On m, improved (+0.240) is better than doing nothing."
    )
    assert make_comparison(zero=zero, improved=improved, a=zero, b=zero).summary() == (
        "On m, no strategy is clearly better than doing nothing."
    )
    assert (
        make_comparison(["m"], zero=zero, improved=improved)
        .summary()
        .endswith("Worse: improved (+0.240).")
    )


def test_text_html_and_frames(result):
    f1 = result.scores["SMOTE"]["f1"]
    line = next(line for line in repr(result).splitlines() if line.startswith("SMOTE"))
    assert f"{f1.mean():.3f}" in line
    assert result.summary() in repr(result)
    assert result.to_frame().set_index("strategy").loc["SMOTE", "f1"] == f1.mean()
    folds = result.to_frame(per_split=True, backend="polars")
    assert_array_equal(folds.filter(pl.col("strategy") == "SMOTE")["f1"], f1)
    html = make_comparison(a=[1, 2], **{"<script>": [2, 3]})._repr_html_()
    assert "<script>" not in html
    assert html.count("&lt;script&gt;") == 2


@pytest.mark.parametrize(
    ("sampler", "counts"),
    [
        (RandomUnder(0.5), [20, 15, 10]),
        (RandomUnder(0.01), [100, 15, 10]),
        (RandomOver(0.12), [100, 15, 12]),
        (Smote(0.5), [100, 50, 50]),
    ],
)
def test_ratios_with_three_classes(sampler, counts):
    y = np.repeat([0, 1, 2], [100, 15, 10])
    data, labels = sampler.fit_resample(y[:, None] * 1.0, y)
    assert np.bincount(labels).tolist() == counts
    assert_array_equal(data[:, 0], labels)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": LinearRegression()}, "must be a classifier"),
        ({"estimator": SVC(kernel="precomputed")}, "Pass features"),
        ({"estimator": DecisionTreeClassifier(max_depth=-1)}, "max_depth"),
        ({"strategies": [SMOTE()]}, "must be a dict"),
        ({"strategies": {"a": SMOTE}}, r"Pass SMOTE\(\)"),
        ({"strategies": {"a": StandardScaler()}}, "a sampler, a classifier or None"),
        ({"strategies": {"nothing": SMOTE()}}, "reserved for None"),
        ({"scoring": "auc"}, "Unknown metric"),
        ({"scoring": metrics.f1_score}, "make_scorer"),
        ({"groups": [1, 2]}, "inconsistent numbers"),
        ({"y": np.arange(600) == 0}, "at least 2 minority rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:The least populated")
def test_invalid_input_is_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        compare_strategies(**{"estimator": MODEL, "X": X, "y": Y} | params)
