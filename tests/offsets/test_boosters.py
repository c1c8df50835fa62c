"""Boosters in the wrappers, compared with known true probabilities."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
from lightgbm import Booster, LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRFClassifier

from imbsample import (
    ClassWeightClassifier,
    ResampledClassifier,
    ThresholdClassifierCV,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
)
from tests.optional import HAS_BUILDS, requires_catboost, requires_onnxruntime

if HAS_BUILDS:
    import onnxruntime
    from catboost import CatBoostClassifier, Pool

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

LIBRARIES = ["lightgbm", "xgboost", pytest.param("catboost", marks=requires_catboost)]
LABELS = {
    "codes": [0, 1, 2],
    "integers": [7, 3, 5],
    "text": ["ok", "fraud", "abuse"],
    "digits": ["2", "10", "9"],
    "booleans": [False, True],
}


@cache
def make_data(class_count=2, seed=0, row_count=10_000):
    """Return X, the class indices and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3)).astype(np.float32)
    logits = np.c_[np.zeros(row_count), 2 * X[:, 0] - X[:, 1] - 6, 2 * X[:, 2] - 5.5]
    proba = softmax(logits[:, :class_count], axis=1)
    return X, (rng.random((row_count, 1)) > proba.cumsum(axis=1)).sum(axis=1), proba


X, Y, _ = make_data()
X_VAL, Y_VAL, _ = make_data(seed=2, row_count=4000)


def make_booster(library, **params):
    if library == "catboost":
        defaults = {"iterations": 40, "depth": 3, "learning_rate": 0.2, "verbose": 0}
        return CatBoostClassifier(
            **defaults | params, thread_count=1, allow_writing_files=False
        )
    defaults = {"n_estimators": 40, "max_depth": 2, "learning_rate": 0.2, "n_jobs": 1}
    if library == "lightgbm":
        return LGBMClassifier(**defaults | params, reg_lambda=1, verbose=-1)
    booster_class = XGBRFClassifier if library == "xgboost_forest" else XGBClassifier
    return booster_class(**defaults | params)


def make_cases(*cases):
    return [
        pytest.param(
            *case,
            marks=[requires_catboost] if case[0] == "catboost" else [],
            id="-".join(map(str, case)),
        )
        for case in cases
    ]


def fit_two_stage(estimator, y=Y, correction="auto", **params):
    model = TwoStageClassifier(estimator, correction=correction, random_state=0)
    return model.fit(X, y, **params)


def assert_calibrated(model, labels=(0, 1), max_error=0.6):
    """Compare the mean and the rows' probabilities of each minority class."""
    X_test, _, expected = make_data(len(labels), seed=1)
    columns = [model.classes_.tolist().index(label) for label in labels]
    actual, expected = model.predict_proba(X_test)[:, columns[1:]], expected[:, 1:]
    assert_allclose(actual.mean(axis=0), expected.mean(axis=0), rtol=0.25)
    constant_error = np.abs(expected - expected.mean(axis=0)).mean()
    assert np.abs(actual - expected).mean() < max_error * constant_error


def count_iterations(booster):
    if isinstance(booster, XGBClassifier):
        return booster.best_iteration
    return booster.best_iteration_


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("label_type", "class_count"),
    [(name, k) for name, labels in LABELS.items() for k in range(2, len(labels) + 1)],
)
def test_label_types_with_class_weights_and_early_stopping(
    library, label_type, class_count
):
    labels = np.array(LABELS[label_type][:class_count])
    X_val, codes, _ = make_data(class_count, seed=2, row_count=4000)
    weighting, params = {
        "lightgbm": ({"class_weight": "balanced"}, {"eval_X": X_val}),
        "xgboost": ({"scale_pos_weight": 50}, {"verbose": False}),
        "catboost": ({"auto_class_weights": "Balanced"}, {}),
    }[library]
    if library == "lightgbm":
        params |= {"eval_y": labels[codes], "eval_class_weight": ["balanced"]}
    else:
        params["eval_set"] = [(X_val, labels[codes])]
    booster = make_booster(library, early_stopping_rounds=5, **weighting)
    model = fit_two_stage(booster, labels[make_data(class_count)[1]], **params)
    assert model.stands_alone_
    assert count_iterations(model.estimator_) > 10
    assert_calibrated(model, labels.tolist())
    assert weighting.items() <= booster.get_params().items()


@pytest.mark.parametrize(
    ("library", "params", "class_count", "correction"),
    make_cases(
        ("lightgbm", {"objective": "BINARY"}, 2, "offset"),
        ("lightgbm", {"objective": "cross_entropy"}, 2, "offset"),
        ("lightgbm", {"boosting_type": "dart"}, 2, "offset"),
        ("lightgbm", {"data_sample_strategy": "goss"}, 2, "offset"),
        ("lightgbm", {"objective": "softmax"}, 3, "offset"),
        ("lightgbm", {"linear_trees": True}, 2, "weights"),
        (
            "lightgbm",
            {"boost": "RF", "subsample": 0.5, "subsample_freq": 1},
            2,
            "stacking",
        ),
        ("lightgbm", {"sigmoid": 2}, 2, "weights"),
        ("lightgbm", {"loss": "ova"}, 3, "weights"),
        ("lightgbm", {"objective": "multiclass", "num_class": 2}, 2, "weights"),
        ("xgboost", {"objective": "reg:logistic"}, 2, "offset"),
        ("xgboost", {"objective": "multi:softmax"}, 3, "offset"),
        ("xgboost", {"booster": "gblinear", "max_depth": None}, 2, "offset"),
        ("xgboost", {"booster": "gblinear", "max_depth": None}, 3, "weights"),
        ("xgboost", {"objective": "binary:logitraw"}, 2, "stacking"),
        ("xgboost", {"objective": "multi:softprob", "num_class": 2}, 2, "weights"),
        ("xgboost_forest", {"learning_rate": 1, "max_depth": 4}, 2, "stacking"),
        ("catboost", {"grow_policy": "Lossguide"}, 2, "offset"),
        ("catboost", {"loss_function": "MultiClass"}, 2, "weights"),
        ("catboost", {"loss_function": "MultiClassOneVsAll"}, 3, "weights"),
        ("catboost", {"posterior_sampling": True}, 2, "weights"),
    ),
)
def test_objectives_and_modes(library, params, class_count, correction):
    model = fit_two_stage(make_booster(library, **params), make_data(class_count)[1])
    assert model.correction_ == correction
    assert_calibrated(model, range(class_count))


@pytest.mark.parametrize(
    ("library", "params"),
    make_cases(
        ("lightgbm", {"unbalanced_sets": True}),
        ("lightgbm", {"scale_pos_weight": 500}),
        ("lightgbm", {"class_weight": {0: 1, 1: 500}}),
        ("lightgbm", {"neg_bagging": 0.1, "subsample_freq": 1}),
        ("xgboost", {"scale_pos_weight": 500}),
        ("catboost", {"scale_pos_weight": 500}),
        ("catboost", {"class_weights": (1, 500)}),
    ),
)
def test_class_weights_are_removed_from_the_clone(library, params):
    weighted = make_pipeline(StandardScaler(), make_booster(library, **params))
    replacement = {"max_delta_step": 2} if library == "xgboost" else {}
    unweighted = make_pipeline(StandardScaler(), make_booster(library, **replacement))
    actual, expected = (
        fit_two_stage(model).predict_proba(X_VAL) for model in (weighted, unweighted)
    )
    assert_array_equal(actual, expected)
    assert params.items() <= weighted[-1].get_params().items()


def test_class_weights_are_removed_when_all_rows_are_fitted():
    model = TwoStageClassifier(LogisticRegression(class_weight="balanced"))
    assert model.fit(X[:2000], Y[:2000]).sampler_ is None
    assert_allclose(model.coef_, LogisticRegression().fit(X[:2000], Y[:2000]).coef_)


def test_the_ensemble_calibrates_class_weighted_members():
    booster = make_booster("xgboost", scale_pos_weight=50)
    model = UnderSampledEnsembleClassifier(booster, n_estimators=2, random_state=0)
    assert_calibrated(model.fit(X, Y))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("class_count", [2, 3])
def test_native_export_and_pickle(library, class_count, tmp_path):
    model = fit_two_stage(make_booster(library), make_data(class_count)[1])
    expected, path = model.predict_proba(X_VAL), str(tmp_path / "model.json")
    if library == "lightgbm":
        model.estimator_.booster_.save_model(path)
        actual = Booster(model_file=path).predict(X_VAL).reshape(len(X_VAL), -1)
    else:
        model.estimator_.save_model(path)
        loaded = type(model.estimator_)()
        loaded.load_model(path)
        actual = loaded.predict_proba(X_VAL)
    assert_allclose(actual[:, -1], expected[:, -1], atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X_VAL), expected)


@requires_onnxruntime
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("class_count", [2, 3])
def test_onnx_export(library, class_count, tmp_path):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = fit_two_stage(make_booster(library), make_data(class_count)[1])
    path = tmp_path / "model.onnx"
    if library == "catboost":
        model.estimator_.save_model(str(path), format="onnx")
    else:
        convert = getattr(onnxmltools, f"convert_{library}")
        inputs = [("features", FloatTensorType([None, 3]))]
        exported = convert(model.estimator_, initial_types=inputs)
        path.write_bytes(exported.SerializeToString())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    [rows] = session.run(["probabilities"], {"features": X_VAL})
    actual = [[row[index] for index in range(class_count)] for row in rows]
    assert_allclose(actual, model.predict_proba(X_VAL), atol=1e-4)


@pytest.mark.parametrize("library", LIBRARIES)
def test_continued_training_gets_weights(library):
    initial_model = make_booster(library, learning_rate=0.05).fit(X, Y)
    name = "xgb_model" if library == "xgboost" else "init_model"
    model = fit_two_stage(make_booster(library), **{name: initial_model})
    X_test, y_test, expected = make_data(seed=1)
    score = average_precision_score(y_test, model.predict_proba(X_test)[:, 1])
    assert model.correction_ == "weights"
    assert score > 0.85 * average_precision_score(y_test, expected[:, 1])
    assert_calibrated(model)


def test_a_model_that_ignores_its_offset_is_refitted_and_stacked():
    class IgnoresOffset(LogisticRegression):
        def fit(self, X, y, offset=None):
            return super().fit(X, y)

    model = fit_two_stage(IgnoresOffset())
    assert model.correction_ == "stacking"
    assert_calibrated(model)
    with pytest.raises(ValueError, match="ignores the offset"):
        model.set_params(correction="offset").fit(X, Y)


@pytest.mark.parametrize(
    "wrapper",
    [
        ClassWeightClassifier,
        ResampledClassifier,
        ThresholdClassifierCV,
        TwoStageClassifier,
        UnderSampledEnsembleClassifier,
    ],
)
def test_margins_from_predict_proba(wrapper):
    def predict(estimator):
        model = wrapper(estimator)
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        return model.fit(X[:4000], Y[:4000]).predict_proba(X_VAL)

    booster = make_booster("xgboost", objective="binary:logitraw", n_estimators=20)
    proba = predict(make_pipeline(booster))
    assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    assert proba.min() >= 0
    assert proba[Y_VAL == 1, 1].mean() > 2 * proba[Y_VAL == 0, 1].mean()
    with pytest.raises(ValueError, match="not margins"):
        predict(VotingClassifier([("booster", booster)], voting="soft"))


@pytest.mark.parametrize("library", LIBRARIES)
def test_validation_margins_are_added_to_the_intercept(library):
    margins = np.linspace(-1, 2, len(Y_VAL))
    if library == "catboost":
        params = {"eval_set": Pool(X_VAL, Y_VAL, baseline=margins)}
    elif library == "xgboost":
        params = {"eval_set": [(X_VAL, Y_VAL)], "base_margin_eval_set": [margins]}
    else:
        params = {"eval_X": X_VAL, "eval_y": Y_VAL, "eval_init_score": [margins]}
    model = fit_two_stage(make_booster(library), **params)
    results = model.estimator_.evals_result_
    [history] = results[max(results)].values()
    proba = model.predict_proba(X_VAL).astype(float)
    shifted = expit(np.log(proba[:, 1] / proba[:, 0]) + margins)
    expected = -np.log(np.where(Y_VAL, shifted, 1 - shifted)).mean()
    assert history[-1] == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("style", ["eval_set", "eval_X", "tuple"])
def test_validation_weights_and_margins_follow_the_sampled_rows(style):
    class CheckedBooster(LGBMClassifier):
        def fit(self, X, y, **params):
            rows = params["eval_set"][0][0] if style == "eval_set" else params["eval_X"]
            rows = rows[0] if style == "tuple" else rows
            assert len(rows) < len(X_VAL) / 2
            assert_array_equal(params["eval_sample_weight"][0], np.abs(rows[:, 0]))
            assert_array_equal(params["eval_init_score"][0], rows[:, 1])
            return super().fit(X, y, **params)

    params = {
        "eval_set": {"eval_set": [(X_VAL, Y_VAL)]},
        "eval_X": {"eval_X": X_VAL, "eval_y": Y_VAL},
        "tuple": {"eval_X": (X_VAL, X_VAL), "eval_y": (Y_VAL, Y_VAL)},
    }[style]
    booster = CheckedBooster(**make_booster("lightgbm").get_params())
    model = UnderSampledEnsembleClassifier(
        booster, n_estimators=2, correction="stacking", random_state=0
    )
    weights, margins = [np.abs(X_VAL[:, 0])], {0: X_VAL[:, 1]}
    model.fit(X, Y, eval_sample_weight=weights, eval_init_score=margins, **params)
    assert_calibrated(model)


@pytest.mark.parametrize("correction", ["offset", "weights", "stacking"])
def test_routing_aliases_and_prefixes_change_no_prediction(correction):
    fit = partial(fit_two_stage, correction=correction)
    booster = make_booster("lightgbm", early_stopping_rounds=3)
    expected = fit(booster, eval_X=X_VAL, eval_y=Y_VAL).predict_proba(X_VAL)
    prefixed = {"lgbmclassifier__eval_X": X_VAL, "lgbmclassifier__eval_y": Y_VAL}
    models = [fit(make_pipeline(booster), **prefixed)]
    with config_context(enable_metadata_routing=True):
        aliased = clone(booster).set_fit_request(eval_X="X_val", eval_y="labels")
        for estimator in (aliased, make_pipeline(aliased)):
            models.append(fit(estimator, X_val=X_VAL, labels=Y_VAL))
    for model in models:
        assert_array_equal(model.predict_proba(X_VAL), expected)
