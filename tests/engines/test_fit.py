"""The contract of `fit(model, table, "target")` on every engine."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import imbsample.stream
from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import SampledSearchCV, TwoStageClassifier
from imbsample._engine import features

N = 40_000
SHOP_EFFECTS = {"east": -1.0, "north": 0.0, "west": 1.5}
BOUNDARIES = (15_000, 25_000)


def make_frame(seed):
    """Return a frame, and the true probability of each row."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, N))
    shop = rng.choice(list(SHOP_EFFECTS), N)
    truth = expit(1.5 * x + pd.Series(shop).map(SHOP_EFFECTS).to_numpy() - 5.5)
    label = np.where(rng.random(N) < truth, "fraud", "ok")
    return pd.DataFrame({"x": x, "label": label, "z": z, "shop": shop}), truth


(TRAIN, _), (TEST, TRUTH) = make_frame(0), make_frame(1)
NUMERIC = TRAIN.drop(columns="shop")


@pytest.fixture(autouse=True)
def shrink_bounded_sample(monkeypatch):
    monkeypatch.setattr(features, "BOUNDED_SAMPLE_SIZE", 8000)
    monkeypatch.setattr(features, "SMALL_CLASS_ROWS", 2000)


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def fit_stream(estimator, frame=TRAIN, sample_weight=None, **params):
    model = TwoStageClassifier(estimator, random_state=0, **params)
    table = ds.dataset(to_arrow(frame))
    return imbsample.stream.fit(model, table, "label", sample_weight)


def make_lightgbm():
    params = {"num_leaves": 6, "reg_lambda": 1, "n_jobs": 1, "verbose": -1}
    return LGBMClassifier(n_estimators=50, **params)


def make_forest():
    return RandomForestClassifier(20, min_samples_leaf=5, random_state=0)


def make_encoded(classifier):
    encoder = make_column_transformer(
        (StandardScaler(), ["x", "z"]), (OneHotEncoder(), ["shop"])
    )
    return make_pipeline(encoder, classifier)


def assert_calibrated(model, tolerance=0.15):
    """Compare with the true probabilities: overall, by shop, and in the top 5%."""
    proba = model.predict_proba(TEST)[:, 0]
    assert proba.mean() == pytest.approx(TRUTH.mean(), rel=tolerance)
    for rows in (TEST["shop"] == "west", proba > np.quantile(proba, 0.95)):
        assert proba[rows].mean() == pytest.approx(TRUTH[rows].mean(), rel=tolerance)
    assert np.corrcoef(proba, TRUTH)[0, 1] > 0.9


def test_booster_is_calibrated_and_stands_alone(engine, make_lazy_table):
    model = TwoStageClassifier(make_lightgbm(), max_rows=4000, random_state=0)
    table = make_lazy_table(to_arrow(TRAIN), BOUNDARIES)
    assert engine.fit(model, table, "label") is model
    assert (model.correction_, model.n_rows_fit_) == ("offset", 4000)
    assert model.feature_names_in_.tolist() == ["x", "z", "shop"]
    assert model.sampler_.report_.before == TRAIN["label"].value_counts().to_dict()
    assert_calibrated(model)
    expected = pickle.loads(pickle.dumps(model)).predict_proba(pl.from_pandas(TEST))
    X = TEST[["x", "z", "shop"]].astype({"shop": "category"})
    assert model.stands_alone_
    assert_array_equal(model.estimator_.predict_proba(X), expected)


def test_dropped_column_changes_nothing(engine, make_lazy_table):
    outcome = TRAIN["label"].map({"fraud": "chargeback " * 40, "ok": ""})
    results = []
    for frame in (TRAIN, TRAIN.assign(outcome=outcome)):
        model = TwoStageClassifier(make_encoded(make_forest()), random_state=0)
        engine.fit(model, make_lazy_table(to_arrow(frame), BOUNDARIES), "label")
        proba = model.predict_proba(TEST.assign(outcome="chargeback"))
        results.append((model.sampler_.sample_offset_, proba))
    assert model.correction_ == "stacking"
    for without, with_column in zip(*results, strict=True):
        assert_array_equal(without, with_column)


def test_weights_count_and_are_no_feature(engine, make_lazy_table):
    # Half of the majority rows with x > 0 stand for all of them; the rest have 0.
    is_thinned = (TRAIN["label"] == "ok") & (TRAIN["x"] > 0)
    frame = TRAIN.assign(w=np.where(is_thinned, 2 * (np.arange(N) % 2), 1))
    frame.loc[frame["w"] == 0, "x"] = 50
    model = TwoStageClassifier(make_encoded(LogisticRegression()), random_state=0)
    engine.fit(model, make_lazy_table(to_arrow(frame), BOUNDARIES), "label", "w")
    assert model.feature_names_in_.tolist() == ["x", "z", "shop"]
    assert sum(model.sampler_.report_.before.values()) == (frame["w"] > 0).sum()
    assert_calibrated(model, 0.1)


@pytest.mark.parametrize("value", [-1.0, None, np.inf, "heavy"])
def test_one_invalid_weight_is_rejected(engine, make_lazy_table, value):
    weights = pa.array(["1" if value == "heavy" else 1.0] * (N - 1) + [value])
    table = make_lazy_table(to_arrow(NUMERIC).append_column("w", weights), BOUNDARIES)
    with pytest.raises(ValueError, match="sample_weight must name a column of finite"):
        engine.fit(TwoStageClassifier(LogisticRegression()), table, "label", "w")


def test_dates_booleans_and_nulls_reach_a_booster(engine, make_lazy_table):
    days = (TRAIN["x"] * 100).astype(int).to_numpy().astype("M8[D]")
    table = pa.table({
        "day": days,
        "flag": pa.array(TRAIN["z"] > 0, mask=np.arange(N) > N - 9),
        "count": pa.array(np.arange(N) % 5, mask=np.arange(N) < 9),
        "shop": TRAIN["shop"].mask(TRAIN["z"] > 2),
        "label": TRAIN["label"],
    })  # fmt: skip
    sampler = Sampler(stratify=["shop", "flag"])
    model = TwoStageClassifier(make_lightgbm(), sampler, random_state=0)
    engine.fit(model, make_lazy_table(table, BOUNDARIES), "label")
    expected = model.predict_proba(table)
    assert expected[:, 0].mean() == pytest.approx(TRUTH.mean(), rel=0.15)
    assert np.corrcoef(expected[:, 0], TRAIN["x"])[0, 1] > 0.3
    arrow_backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for X in (table.to_pandas(), arrow_backed, pl.from_arrow(table)):
        assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("estimator", "correction"),
    [
        (XGBClassifier(n_estimators=30, max_depth=2, n_jobs=1), "offset"),
        (HistGradientBoostingClassifier(max_depth=2, random_state=0), "weights"),
        (make_encoded(make_forest()), "stacking"),
    ],
    ids=["xgboost", "histogram", "forest"],
)
def test_each_correction_is_calibrated(estimator, correction):
    model = fit_stream(estimator)
    assert (model.correction_, model.n_rows_fit_ < N / 2) == (correction, True)
    assert_calibrated(pickle.loads(pickle.dumps(model)), 0.2)


@pytest.mark.parametrize("minority", [0, 1])
@pytest.mark.parametrize("correction", ["offset", "stacking"])
def test_either_class_can_be_the_minority(minority, correction):
    is_minority = TRAIN["label"] == "fraud"
    frame = TRAIN.assign(label=np.where(is_minority, minority, 1 - minority))
    model = fit_stream(make_lightgbm(), frame, correction=correction, max_rows=2000)
    mean = model.predict_proba(frame)[:, minority].mean()
    assert mean == pytest.approx(is_minority.mean(), rel=0.15)


def test_margins_are_calibrated_as_in_memory():
    model = fit_stream(make_encoded(LinearSVC()))
    proba = model.predict_proba(TEST)[:, 0]
    model.fit(TRAIN.drop(columns="label"), TRAIN["label"])
    expected = model.predict_proba(TEST.drop(columns="label"))[:, 0]
    levels = [0.5, 0.9, 0.99]
    assert_allclose(
        np.quantile(proba, levels), np.quantile(expected, levels), rtol=0.15
    )


def test_stacking_on_noise_stays_near_the_prior():
    """A pilot that had seen the held-out rows would make the slopes overconfident."""
    frame = NUMERIC.assign(x=TEST["x"])
    proba = fit_stream(make_forest(), frame).predict_proba(TEST.assign(x=TRAIN["z"]))[
        :, 0
    ]
    assert np.quantile(proba, 0.99) < 1.5 * (frame["label"] == "fraud").mean()


@pytest.mark.parametrize("correction", ["offset", "weights", "stacking"])
def test_three_classes_are_calibrated(correction):
    logits = np.c_[np.zeros(N), 1.5 * TRAIN["x"] - 5, TRAIN["z"] - 4]
    labels = (logits + np.random.default_rng(2).gumbel(size=(N, 3))).argmax(axis=1)
    frame = NUMERIC.assign(label=labels)
    model = fit_stream(make_lightgbm(), frame, correction=correction)
    means = model.predict_proba(frame[::4]).mean(axis=0)
    assert_allclose(means, softmax(logits, axis=1)[::4].mean(axis=0), rtol=0.15)


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    "estimator", [make_lightgbm(), XGBClassifier(n_estimators=20, n_jobs=1)]
)
def test_category_codes_do_not_depend_on_the_frame(estimator, dtype):
    model = fit_stream(estimator, TRAIN.astype({"shop": dtype}))
    expected, rows = model.predict_proba(TEST), TEST["shop"] == "west"
    reordered = pd.CategoricalDtype(["west", "new", "north", "east"])
    for X in (TEST[rows], TEST[rows].astype({"shop": reordered})):
        assert_array_equal(model.predict_proba(X), expected[rows])
        assert_array_equal(model.predict_proba(pl.from_pandas(X)), expected[rows])
    unseen, missing = (TEST[:50].assign(shop=value) for value in ("new", None))
    assert_array_equal(model.predict_proba(unseen), model.predict_proba(missing))


def test_columns_are_selected_by_name():
    model = fit_stream(LogisticRegression(), NUMERIC)
    expected = model.predict_proba(TEST[["x", "z"]])
    for X in (TEST[TEST.columns[::-1]], TEST[["x", "z"]].to_numpy()):
        assert_allclose(model.predict_proba(X), expected)
    with pytest.raises(ValueError, match=r"lacks \['z'\]"):
        model.predict(TEST.drop(columns="z"))
    model.fit(TRAIN[["z"]], TRAIN["label"])  # a new fit replaces the stored columns
    assert model.predict(TEST[["z"]]).shape == (N,)


def test_transformers_see_the_population_and_text_stays_text():
    encoder = make_column_transformer(
        (StandardScaler(), ["x"]), (CountVectorizer(), "shop")
    )
    sampler = Sampler(stratify="shop")
    model = fit_stream(make_pipeline(encoder, LogisticRegression()), sampler=sampler)
    scaler = model.estimator_[0].transformers_[0][1]
    assert scaler.n_samples_seen_ < N / 4
    assert scaler.mean_[0] == pytest.approx(TRAIN["x"].mean(), abs=0.04)
    assert_calibrated(model, 0.1)
    assert_allclose(model.estimator_.predict_proba(TEST), model.predict_proba(TEST))


def test_search_scores_as_on_all_rows(engine, make_lazy_table):
    grid = {"n_estimators": [1, 50]}
    search = SampledSearchCV(make_lightgbm(), grid, cv=3, random_state=0)
    search.set_params(scoring="neg_log_loss")
    table = make_lazy_table(to_arrow(TRAIN), BOUNDARIES)
    assert engine.fit(search, table, "label") is search
    assert search.best_params_ == {"n_estimators": 50}
    assert search.best_estimator_.n_rows_fit_ < N / 2
    assert search.best_score_ == pytest.approx(search.score(TEST, TEST["label"]), 0.08)
    assert_calibrated(pickle.loads(pickle.dumps(search)))


def test_search_samples_again_for_other_transformers():
    grid = {"columntransformer__standardscaler": [StandardScaler(), "drop"]}
    search = SampledSearchCV(make_encoded(make_forest()), grid, cv=2, random_state=0)
    imbsample.stream.fit(search, ds.dataset(to_arrow(TRAIN)), "label")
    is_fraud, shop_effects = TRAIN["label"] == "fraud", TRAIN["shop"].map(SHOP_EFFECTS)
    with_x, without_x = search.cv_results_["mean_test_score"]
    expected = average_precision_score(is_fraud, shop_effects)
    assert without_x == pytest.approx(expected, rel=0.1)
    expected = average_precision_score(is_fraud, 1.5 * TRAIN["x"] + shop_effects)
    assert with_x == pytest.approx(expected, abs=0.03)
    assert_calibrated(search, 0.2)


@pytest.mark.parametrize(
    "params", [{"cv": TimeSeriesSplit()}, {"scoring": lambda model, X, y: 0}]
)
def test_search_rejects_what_needs_all_rows(params):
    search = SampledSearchCV(LogisticRegression(), {"C": [1]}, **params)
    with pytest.raises(ValueError, match=f"{next(iter(params))} must .* lazy table"):
        imbsample.stream.fit(search, ds.dataset(to_arrow(NUMERIC)), "label")


def test_a_small_table_is_fitted_whole():
    frame = NUMERIC[:1500]
    model = fit_stream(LogisticRegression(), frame)
    expected = LogisticRegression().fit(frame[["x", "z"]], frame["label"])
    assert model.sampler_ is None
    assert_allclose(model.coef_, expected.coef_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sample_weight": "w"}, "sample_weight must be the name of one column"),
        ({"sample_weight": np.ones(N)}, "sample_weight must be the name of one column"),
        ({"sample_weight": "label"}, "sample_weight and target must differ"),
        ({"cv": TimeSeriesSplit()}, 'cv must be "auto" or a number'),
        ({"correction": "none"}, "correction"),
        ({"estimator": make_pipeline(TargetEncoder(), LinearSVC())}, "would leak"),
    ],
)
def test_invalid_arguments_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        fit_stream(**{"estimator": LogisticRegression()} | params)


def test_a_plain_classifier_is_rejected():
    with pytest.raises(ValueError, match=r"Pass TwoStageClassifier\(model\)"):
        imbsample.stream.fit(LogisticRegression(), ds.dataset(to_arrow(TRAIN)), "label")


def test_an_estimators_own_fit_names_the_engine(engine, make_lazy_table):
    table = make_lazy_table(to_arrow(NUMERIC), BOUNDARIES)
    name = ".".join(engine.fit.__module__.split(".")[:2])
    with pytest.raises(ValueError, match=rf'{name}\.fit\(model, table, "target"\)'):
        TwoStageClassifier(LogisticRegression()).fit(table, "label")
