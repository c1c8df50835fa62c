import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, early_stopping
from scipy.special import expit
from scipy.stats import loguniform
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from imbsample import (
    DiversifiedUnderSampler,
    SampledSearchCV,
    TwoStageClassifier,
    sample_folds,
)

CV = StratifiedKFold(2, shuffle=True, random_state=0)
BOOSTER = LGBMClassifier(
    n_estimators=30, num_leaves=7, reg_lambda=1, n_jobs=1, verbose=-1
)
# An explicit size, so that TwoStageClassifier samples even where that saves no time.
SAMPLER = DiversifiedUnderSampler(sampling_strategy=0.25, mixed_sampler="random")


def make_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6))
    log_odds = 1.6 * X[:, 0] + X[:, 1] * X[:, 2] + 0.7 * X[:, 3] - 6.8
    return X, (rng.random(row_count) < expit(log_odds)).astype(int)


X, Y = make_data(80_000)
SMALL_X, SMALL_Y = X[:12_000], Y[:12_000]


def make_search(estimator=BOOSTER, grid=None, **params):
    defaults = {"cv": CV, "random_state": 0, "error_score": "raise"}
    return SampledSearchCV(estimator, grid or {}, **defaults | params)


def compute_exact_ap(model, X, y):
    return average_precision_score(y, model.predict_proba(X)[:, 1])


class RecordingPilot(LogisticRegression):
    fits = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.fits.append(len(y))
        return super().fit(X, y, sample_weight)


class RecordingTransformer(TransformerMixin, BaseEstimator):
    fits = []  # noqa: RUF012

    def __init__(self, scale=1):
        self.scale = scale

    def fit(self, X, y=None):
        self.fits.append(X.copy())
        self.is_fitted_ = True
        return self

    def transform(self, X):
        return X * self.scale


@pytest.fixture(autouse=True)
def _clear_recorded_fits():
    RecordingPilot.fits.clear()
    RecordingTransformer.fits.clear()


@pytest.fixture(scope="module")
def folds():
    return sample_folds(X, Y, sampler=SAMPLER, cv=CV, random_state=0)


def test_sampled_scores_estimate_those_of_all_validation_rows():
    names = ["average_precision", "roc_auc", "neg_log_loss"]
    errors = []
    for seed in range(5):
        sampled, exact = (
            make_search(scoring=scoring, refit=False, random_state=seed).fit(X, Y)
            for scoring in (
                names,
                {name: name for name in names} | {"all": compute_exact_ap},
            )
        )
        estimates, expected = (
            np.array([s.cv_results_[f"mean_test_{name}"][0] for name in names])
            for s in (sampled, exact)
        )
        assert expected[0] == pytest.approx(exact.cv_results_["mean_test_all"][0])
        errors.append((estimates - expected) / [1, 1, expected[2]])
    assert np.all(errors)  # they are estimates
    assert (np.abs(errors) < [0.005, 0.005, 0.02]).all()
    assert (np.abs(np.mean(errors, axis=0)) < [0.001, 0.001, 0.005]).all()


@pytest.mark.parametrize(
    ("estimator", "correction"),
    [
        (BOOSTER, "offset"),
        (BOOSTER, "weights"),
        (GaussianNB(), "stacking"),
        (LinearSVC(), "auto"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "auto"),
    ],
)
def test_a_fold_fits_the_same_model_as_two_stage(estimator, correction):
    params = {"sampler": SAMPLER, "correction": correction, "random_state": 0}
    weights = np.random.default_rng(0).integers(0, 3, len(SMALL_Y)).astype(float)
    for fit_params in ({}, {"sample_weight": weights}):
        model = TwoStageClassifier(estimator, **params)
        grid = GridSearchCV(model, {}, scoring="average_precision", cv=CV, refit=False)
        expected = grid.fit(SMALL_X, SMALL_Y, **fit_params).best_score_
        search = make_search(estimator, **params).fit(SMALL_X, SMALL_Y, **fit_params)
        assert search.best_score_ == pytest.approx(expected)
        model.fit(SMALL_X, SMALL_Y, **fit_params)
        np.testing.assert_allclose(
            search.predict_proba(X[:99]), model.predict_proba(X[:99])
        )


def test_scores_of_noise_stay_at_chance():
    y = np.random.default_rng(1).permutation(Y)
    folds = sample_folds(X, y, cv=CV, random_state=0)
    assert max(folds.validation_sizes) < len(y) / 4
    assert folds.cross_val_score(BOOSTER, "roc_auc").mean() == pytest.approx(
        0.5, abs=0.04
    )
    assert folds.cross_val_score(BOOSTER).mean() == pytest.approx(y.mean(), rel=0.4)


def test_unknown_scorers_see_every_validation_row(folds):
    def count_scored_rows(model, X, y, sample_weight=None):
        assert sample_weight is None
        return len(model.predict(X))

    assert folds.cross_val_score(BOOSTER, count_scored_rows).tolist() == [40_000] * 2
    scorer = make_scorer(lambda y, predicted, sample_weight=None: len(y))
    assert folds.cross_val_score(BOOSTER, scorer).tolist() == [40_000] * 2
    assert make_search(scoring=scorer, refit=False).fit(X, Y).best_score_ == 40_000


def test_weighted_validation_rows_estimate_the_weighted_score():
    weights = np.where(X[:, 0] > 0.5, 1.0, 6.0)
    folds = sample_folds(X, Y, cv=CV, sample_weight=weights, random_state=0)

    def compute_weighted_ap(model, X, y, sample_weight=None):
        scores = model.predict_proba(X)[:, 1]
        return average_precision_score(y, scores, sample_weight=sample_weight)

    expected = folds.cross_val_score(BOOSTER, compute_weighted_ap)
    np.testing.assert_allclose(folds.cross_val_score(BOOSTER), expected, atol=0.005)


def test_three_classes_with_text_labels_are_estimated():
    y = np.array(["usual", "rare", "other"])[Y * (1 + (X[:, 3] > 0.5))]
    folds = sample_folds(X, y, cv=CV, random_state=0)
    assert max(folds.validation_sizes) < len(y) / 4
    names = np.unique(y)

    def compute_log_likelihood(model, X, y):
        return np.log(model.predict_proba(X)[y[:, None] == names]).mean()

    expected = folds.cross_val_score(BOOSTER, compute_log_likelihood)
    np.testing.assert_allclose(
        folds.cross_val_score(BOOSTER, "neg_log_loss"), expected, 0.02
    )


def test_pickled_folds_are_small_and_score_the_same(folds):
    scorer = make_scorer(fbeta_score, beta=2)
    stored = pickle.dumps(folds)
    assert len(stored) < X.nbytes / 2
    loaded = pickle.loads(stored)
    for model in (BOOSTER, LogisticRegression()):
        for scoring in ("average_precision", scorer):
            expected = folds.cross_val_score(model, scoring)
            np.testing.assert_array_equal(
                loaded.cross_val_score(model, scoring), expected
            )


@pytest.mark.parametrize(
    "arguments",
    [
        (BOOSTER, compute_exact_ap),
        (GaussianNB(),),
        (make_pipeline(StandardScaler(), BOOSTER),),
    ],
)
def test_a_pickle_needs_the_data_for_other_rows(folds, arguments):
    with pytest.raises(ValueError, match="pickle_data=True"):
        pickle.loads(pickle.dumps(folds)).cross_val_score(*arguments)
    whole = sample_folds(X, Y, sampler=SAMPLER, cv=CV, pickle_data=True, random_state=0)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(whole)).cross_val_score(*arguments),
        folds.cross_val_score(*arguments),
    )


@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(), BOOSTER), GaussianNB()]
)
def test_folds_for_an_estimator_score_it_in_worker_processes(model):
    folds = sample_folds(SMALL_X, SMALL_Y, estimator=model, cv=CV, random_state=0)
    loaded = pickle.loads(pickle.dumps(folds))
    np.testing.assert_array_equal(
        loaded.cross_val_score(model), folds.cross_val_score(model)
    )


def test_folds_fit_each_pilot_once_also_in_threads():
    sampler = DiversifiedUnderSampler(pilot=RecordingPilot())
    folds = sample_folds(SMALL_X, SMALL_Y, sampler=sampler, cv=CV, random_state=0)
    count = len(RecordingPilot.fits)
    folds.cross_val_score(BOOSTER)
    folds.cross_val_score(LogisticRegression())
    assert len(RecordingPilot.fits) == count > 0
    scaler = FunctionTransformer(lambda X: 2 * X)
    models = [make_pipeline(scaler, LogisticRegression(C=C)) for C in (0.1, 1, 10)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(folds.cross_val_score, models))
    assert len(RecordingPilot.fits) == 2 * count


def test_each_distinct_sample_is_built_once():
    model = Pipeline(
        [("scale", RecordingTransformer()), ("model", LogisticRegression())]
    )
    grid = {"scale__scale": [1, 2], "sampler__tilt": [0.5, 1], "model__C": [0.1, 1, 9]}
    search = make_search(model, grid, refit=False).fit(SMALL_X, SMALL_Y)
    assert len(RecordingTransformer.fits) == 2 * 2 * CV.n_splits
    for index in (0, 11):
        own = {k: [v] for k, v in search.cv_results_["params"][index].items()}
        alone = make_search(model, own, refit=False).fit(SMALL_X, SMALL_Y)
        assert alone.best_score_ == search.cv_results_["mean_test_score"][index]


def test_validation_rows_reach_no_transformer_or_pilot():
    train, test = next(CV.split(SMALL_X, SMALL_Y))
    changed_X, changed_y = SMALL_X.copy(), SMALL_Y.copy()
    changed_X[test], changed_y[test] = -5 * SMALL_X[test], SMALL_Y[test[::-1]]

    def predict_fixed_row(model, *_):
        return model.predict_proba(X[-1:])[0, 1]

    model = make_pipeline(RecordingTransformer(), StandardScaler(), GaussianNB())
    scorer = lambda model, X, y: predict_fixed_row(model)  # noqa: E731
    search = make_search(model, scoring=scorer, cv=[(train, test)], refit=False)
    expected = search.fit(SMALL_X, SMALL_Y).best_score_
    assert search.fit(changed_X, changed_y).best_score_ == expected
    assert [np.array_equal(X, SMALL_X[train]) for X in RecordingTransformer.fits] == [
        1,
        1,
    ]


@settings(max_examples=4)
@given(
    st.sampled_from([BOOSTER, LogisticRegression(), GaussianNB()]),
    st.sampled_from(["label", "noisy label", "text"]),
    st.integers(0, 99),
)
def test_an_unused_column_changes_no_score(classifier, kind, seed):
    X, y = make_data(36_000, seed)
    frame, noise = (
        pd.DataFrame(X).add_prefix("x"),
        np.random.default_rng(seed).random(len(y)),
    )
    leak = {"label": y, "noisy label": y + 2 * noise, "text": np.array(["a", "b"])[y]}
    columns = make_column_transformer((StandardScaler(), list(frame)))
    model, results = make_pipeline(columns, classifier), []
    for unused in (0.0, leak[kind]):
        table = frame.assign(unused=unused)
        folds = sample_folds(table, y, cv=CV, random_state=seed)
        search = make_search(model, sampler=SAMPLER, random_state=seed).fit(table, y)
        rows = search.best_estimator_.sampler_.sample_indices_
        results.append(np.r_[folds.cross_val_score(model), search.best_score_, rows])
    np.testing.assert_array_equal(*results)


def test_results_equal_those_of_grid_search_on_data_that_is_fitted_whole():
    X, y = SMALL_X[:900], (SMALL_X[:900, 0] + SMALL_X[900:1800, 0] > 1.5).astype(int)
    grid = [{"C": [1e-3, 1]}, {"solver": ["newton-cg"], "C": [0.01]}]
    params = {"scoring": ["neg_log_loss", "f1"], "refit": "neg_log_loss", "cv": CV}
    expected = GridSearchCV(LogisticRegression(), grid, **params).fit(X, y)
    search = SampledSearchCV(LogisticRegression(), grid, n_jobs=2, **params).fit(X, y)
    pd.testing.assert_frame_equal(
        *(
            pd.DataFrame(s.cv_results_).filter(regex="(?<!time)$")
            for s in (search, expected)
        )
    )
    assert list(search.cv_results_) == list(expected.cv_results_)
    for name in ("best_index_", "best_params_", "best_score_", "multimetric_"):
        assert getattr(search, name) == pytest.approx(getattr(expected, name))
    assert search.score(X, y) == pytest.approx(expected.score(X, y))
    np.testing.assert_allclose(search.coef_, expected.best_estimator_.coef_)


def test_randomised_search_is_seeded_and_takes_a_callable_refit(capsys):
    search = make_search(LogisticRegression(), {"C": loguniform(0.01, 1)}, n_iter=3)
    first = clone(search).fit(SMALL_X, SMALL_Y)
    search.set_params(refit=lambda results: results["param_C"].argmin(), verbose=1)
    search.fit(SMALL_X, SMALL_Y)
    assert first.cv_results_["params"] == search.cv_results_["params"]
    assert min(first.cv_results_["param_C"]) == search.best_estimator_.estimator.C
    assert not hasattr(search, "best_score_")
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize("grid", [{"m__C": [-1, 1]}, {"s__with_std": ["bad", True]}])
def test_a_failed_candidate_gets_error_score(grid):
    model = Pipeline([("s", StandardScaler()), ("m", LogisticRegression())])
    search = make_search(model, grid, error_score=np.nan)
    with pytest.warns(FitFailedWarning, match="2 of 4 fits failed"):
        search.fit(SMALL_X, SMALL_Y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    with pytest.raises(ValueError, match="parameter of"):
        search.set_params(error_score="raise").fit(SMALL_X, SMALL_Y)


class WeightIgnoringClassifier(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)


def test_a_failed_correction_falls_back_on_stacking():
    model = WeightIgnoringClassifier()
    search = make_search(model, sampler=SAMPLER).fit(SMALL_X, SMALL_Y)
    assert search.best_estimator_.correction_ == "stacking"
    wrapper = TwoStageClassifier(model, SAMPLER, random_state=0)
    expected = cross_val_score(
        wrapper, SMALL_X, SMALL_Y, cv=CV, scoring="average_precision"
    )
    assert search.best_score_ == pytest.approx(expected.mean())


def test_groups_and_time_order_define_the_folds():
    model, groups = (
        make_pipeline(RecordingTransformer(), GaussianNB()),
        np.arange(12_000) // 7,
    )
    X = np.c_[SMALL_X, groups]
    make_search(model, cv=2, refit=False).fit(X, SMALL_Y, groups=groups)
    first, second = (set(rows[:, -1]) for rows in RecordingTransformer.fits)
    assert first.isdisjoint(second)
    search = make_search(model, cv=TimeSeriesSplit(2)).fit(X, SMALL_Y)
    assert [len(rows) for rows in RecordingTransformer.fits[2:]] == [4000, 8000, 12_000]
    assert isinstance(search.best_estimator_.cv, TimeSeriesSplit)


def test_routed_metadata_follows_the_rows():
    def sum_amounts(y, predicted, amounts):
        return amounts[y == 1].sum()

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(sum_amounts).set_score_request(amounts=True)
        model = make_pipeline(StandardScaler(), LogisticRegression())
        search = make_search(model, scoring=scorer, cv=2)
        search.fit(
            SMALL_X, SMALL_Y, amounts=SMALL_X[:, 0], groups=np.arange(12_000) // 7
        )
        folds = sample_folds(SMALL_X, SMALL_Y, cv=2)
        scores = folds.cross_val_score(model, scorer, {"amounts": SMALL_X[:, 0]})
    expected = SMALL_X[SMALL_Y == 1, 0].sum()
    assert [2 * search.best_score_, scores.sum()] == pytest.approx([expected] * 2)


def test_validation_rows_are_scored_with_their_offsets():
    offset, scores = 1.6 * X[:, 0], []
    search = make_search(sampler=SAMPLER).fit(X[:, 1:], Y, offset=offset)
    for train, test in CV.split(X, Y):
        model = TwoStageClassifier(BOOSTER, SAMPLER, random_state=0)
        model.fit(X[train, 1:], Y[train], offset=offset[train])
        proba = model.predict_proba(X[test, 1:], offset[test])[:, 1]
        scores.append(average_precision_score(Y[test], proba))
    assert search.best_score_ == pytest.approx(np.mean(scores))
    proba = search.predict_proba(X[:, 1:], offset)[:, 1]
    assert proba.mean() == pytest.approx(Y.mean(), rel=0.15)


def test_early_stopping_works_in_a_searched_pipeline(folds):
    X_val, y_val = make_data(40_000, 1)
    booster = clone(BOOSTER).set_params(n_estimators=500, learning_rate=0.3)
    model = Pipeline([("s", RecordingTransformer(100)), ("m", booster)])
    params = {"m__eval_X": X_val, "m__eval_y": y_val}
    params["m__callbacks"] = [early_stopping(5, verbose=False)]
    search = make_search(model, {"m__num_leaves": [4, 8]}, sampler=SAMPLER)
    search.fit(X, Y, **params)
    assert 5 < search.best_estimator_.estimator_[-1].best_iteration_ < 100
    model.set_params(**search.best_params_)
    scores = folds.cross_val_score(model, params=params)
    assert scores.mean() == pytest.approx(search.best_score_)
    params |= {"m__eval_X": X_val[:999], "m__eval_y": y_val[:999]}
    assert folds.cross_val_score(model, params=params).mean() != scores.mean()
    assert scores.mean() > folds.cross_val_score(model).mean()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_iter": 0}, "n_iter must be"),
        ({"error_score": "ignore"}, "error_score must be"),
        ({"correction": "none"}, "correction must be"),
        ({"scoring": ["f1", "roc_auc"]}, "refit must be one of"),
        ({"scoring": "brier"}, "neg_brier_score"),
        ({"refit": lambda results: 7}, "refit must return"),
        ({"param_grid": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"param_grid": {"C": [-1]}, "error_score": 0}, "All the 2 fits failed"),
        ({"estimator": TwoStageClassifier(BOOSTER)}, "must not contain a sampler"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        make_search(LogisticRegression()).set_params(**params).fit(SMALL_X, SMALL_Y)


@parametrize_with_checks([SampledSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)
