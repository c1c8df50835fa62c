import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, get_scorer, make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier

from imbsample import StrategyComparison, StrategySearchCV, ThresholdClassifierCV
from imbsample._model_selection.search import select_strategy
from imbsample._model_selection.strategies import Candidate, Strategy

X, Y = make_classification(600, 6, weights=[0.92], class_sep=0.7, random_state=1)
NAMES = np.array(["ok", "fraud"])[Y]
PLAIN = {"nothing": None}


def make_search(estimator=None, **params):
    return StrategySearchCV(estimator or LogisticRegression(), random_state=0, **params)


def test_separable_data_selects_the_unmodified_estimator():
    data = make_blobs([300, 30], centers=[[0, 0], [20, 20]], random_state=0)
    model = make_search(cv=3).fit(*data)
    assert (model.best_strategy_, model.best_score_) == ("nothing", 1)
    assert isinstance(model.best_estimator_, LogisticRegression)


def test_nested_cross_validation_improves_the_score():
    before, after = (
        cross_val_score(model, X, NAMES, cv=2, scoring="balanced_accuracy").mean()
        for model in (
            LogisticRegression(C=0.01),
            make_search(LogisticRegression(C=0.01), cv=3),
        )
    )
    assert after > before + 0.15


@pytest.mark.parametrize(
    ("tolerance", "losses", "expected"),
    [(0, [], "complex"), (2, [], "strong"), (50, [], "plain"), (2, ["m"], "plain")],
)
def test_ties_select_the_best_candidate_of_the_simplest_strategy(
    tolerance, losses, expected
):
    scores = {
        "plain": (0, [0.50, 0.52, 0.51, 0.49]),
        "weak": (1, [0.70, 0.80, 0.72, 0.78]),
        "strong": (1, [0.71, 0.81, 0.73, 0.79]),
        "complex": (2, [0.80, 0.74, 0.80, 0.74]),
    }
    result = StrategyComparison(
        {name: {"m": np.array(values)} for name, (_, values) in scores.items()},
        test_to_train=1 / 3,
        losses=losses,
    )
    candidates = {
        n: Strategy(Candidate(None), False, c) for n, (c, _) in scores.items()
    }
    assert select_strategy(result, candidates, tolerance) == expected


def test_best_sampler_is_refitted_after_the_encoder():
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 0, "u", "v")}
    )
    frame[["d", "e", "f"]] = X[:, 3:]
    encode = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    sampler = RandomUnderSampler(sampling_strategy={"ok": 40}, random_state=0)
    model = make_search(
        make_pipeline(encode, LogisticRegression(C=0.01)),
        strategies={"few": sampler},
        tune_threshold=False,
    ).fit(frame, NAMES)
    assert model.best_strategy_ == "few"
    assert not hasattr(encode, "transformers_")
    expected = make_sampling_pipeline(encode, sampler, LogisticRegression(C=0.01))
    folds = StratifiedKFold(shuffle=True, random_state=0)
    scores = cross_val_score(
        expected, frame, NAMES, cv=folds, scoring="balanced_accuracy"
    )
    assert model.best_score_ == pytest.approx(scores.mean())
    expected.fit(frame, NAMES)
    restored = pickle.loads(pickle.dumps(model))
    assert_allclose(
        restored.decision_function(frame), expected.decision_function(frame)
    )
    assert_array_equal(model.best_estimator_.predict(frame), expected.predict(frame))


@pytest.mark.parametrize("scoring", ["f1", make_scorer(f1_score, pos_label="fraud")])
def test_refitted_threshold_is_tuned_for_the_objective(scoring):
    inner = LogisticRegression(C=0.01)
    model = make_search(inner, scoring=scoring, strategies=PLAIN).fit(X, NAMES)
    expected = ThresholdClassifierCV(inner, scoring="f1", random_state=0).fit(X, NAMES)
    assert model.best_strategy_ == "tuned threshold"
    assert model.best_estimator_.threshold_ == pytest.approx(expected.threshold_)


@pytest.mark.parametrize("scoring", ["average_precision", "brier", "neg_log_loss"])
def test_no_threshold_is_tuned_for_a_ranking(scoring):
    model = make_search(
        DummyClassifier(), scoring=scoring, strategies={"bayes": GaussianNB()}
    )
    assert model.fit(X, Y).comparison_.strategies == ["nothing", "bayes"]
    assert model.set_params(tie_tolerance=0).fit(X, Y).best_strategy_ == "bayes"


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize(
    "inner", [XGBClassifier(n_estimators=2, n_jobs=1), KNeighborsClassifier(), SVC()]
)
def test_text_labels_with_each_model(inner, tune):
    model = make_search(inner, cv=2, tune_threshold=tune).fit(X, NAMES)
    assert balanced_accuracy_score(NAMES, model.predict(X)) > 0.7
    assert hasattr(model, "predict_proba") != isinstance(inner, SVC)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_are_disjoint_across_splits(routing):
    # Each row has duplicates with the same random label: only a leak can predict it.
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(150), 3)
    data, y = rng.normal(size=(150, 2))[groups], (rng.random(150) < 0.2)[groups]
    model = make_search(KNeighborsClassifier(1), strategies=PLAIN)
    with config_context(enable_metadata_routing=routing):
        assert model.fit(data, y, groups=groups).best_score_ < 0.6
        assert model.fit(data, y).best_score_ > 0.9


def test_weights_reach_the_fits_and_the_metric():
    weights = np.linspace(0.1, 3, len(Y))
    folds = StratifiedKFold(3)
    model = make_search(cv=folds, scoring="roc_auc").fit(X, Y, weights)
    assert "makes new rows" in model.comparison_.skipped["SMOTE 1:1"]
    with config_context(enable_metadata_routing=True):
        expected = cross_validate(
            LogisticRegression().set_fit_request(sample_weight=True),
            X,
            Y,
            cv=folds,
            scoring=get_scorer("roc_auc").set_score_request(sample_weight=True),
            params={"sample_weight": weights},
        )
    assert_allclose(
        model.comparison_.scores["nothing"]["roc_auc"], expected["test_score"]
    )


@pytest.mark.filterwarnings("ignore:The least populated")
def test_small_minority_class():
    assert make_search().fit(X, np.arange(600) < 3).comparison_.n_splits == 3
    assert make_search().fit(X, np.arange(600) < 2).comparison_.n_splits == 2
    with pytest.warns(UserWarning, match="no strategy is applied"):
        assert make_search().fit(X, np.arange(600) < 1).best_strategy_ == "nothing"


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="tie_tolerance must be"):
        make_search(tie_tolerance=-1).fit(X, Y)
    with pytest.raises(TypeError, match="colour"):
        make_search().fit(X, Y, colour=Y)
    with pytest.raises(ValueError, match="No candidate has a score on brier"):
        make_search(SVC(), scoring="brier", strategies=PLAIN).fit(X, Y)
