"""Models saved by each release keep loading, and new pickles name stable paths only.

Run as a script with a release's source, this file writes that release's pickles.
"""

import inspect
import os
import pickle
import pickletools
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM
from xgboost import XGBClassifier

import imbsample as im
from imbsample import stages

RELEASES = {1: "15ff84f", 2: "d14f66e"}  # by format version

X, Y = make_classification(400, 6, weights=[0.88], random_state=0)
X3, Y3 = make_classification(
    400, 6, n_informative=4, n_classes=3, weights=[0.7, 0.2], random_state=0
)
NAMES = np.array(["ok", "fraud"])[Y]
FRAME = pd.DataFrame(X).add_prefix("x")
MIXED = FRAME.mask(FRAME > 2).assign(
    kind=np.where(X[:, 0] > 0, "up", "down"),
    level=pd.Categorical(np.arange(400) % 3),
    day=pd.date_range("2020-01-01", periods=400),
)
WIDE = sparse.random_array((400, 3000), density=0.01, format="csr", random_state=0)
DATA = {
    "array": (X, Y),
    "text": (FRAME, NAMES),
    "shifted": (X, 2 - Y),
    "three": (X3, np.array(["c", "a", "b"])[Y3]),
    "counts": (np.abs(X3), Y3),
    "mixed": (MIXED, NAMES),
    "sparse": (sparse.csr_array(X), Y),
    "wide": (WIDE, Y),
}
METHODS = [
    "decision_function",
    "embed",
    "expected_saving",
    "offset",
    "pilot_log_odds",
    "predict",
    "predict_proba",
    "transform",
]
ATTRIBUTES = [
    "best_score_",
    "best_strategy_",
    "class_features_",
    "class_weight_",
    "classes_",
    "cluster_centers_",
    "components_",
    "constraints_met_",
    "curve_",
    "estimators_samples_",
    "feature_names_in_",
    "fold_scores_",
    "fold_thresholds_",
    "labels_",
    "learn_label_",
    "n_clusters_",
    "n_components_",
    "n_features_in_",
    "n_rows_fit_",
    "offsets_",
    "pos_label_",
    "sample_indices_",
    "sample_offset_",
    "sample_weight_",
    "sampling_strategy_",
    "scores_",
    "stands_alone_",
    "threshold_",
    "train_indices_",
]


def make_cases(version):
    """Map a name to an estimator that format `version` has, and its data's name."""
    linear, seed = LogisticRegression(), {"random_state": 0}
    booster = XGBClassifier(n_estimators=3, n_jobs=1)
    timid = make_pipeline(StandardScaler(), LogisticRegression(C=0.003))
    even = RandomUnderSampler(**seed)

    def sampler(**params):
        return im.DiversifiedUnderSampler(**params, **seed)

    def ensemble(model=None, **params):
        return im.UnderSampledEnsembleClassifier(
            model, n_estimators=3, **params, **seed
        )

    def search(model, **params):
        return im.StrategySearchCV(model, cv=2, **params, **seed)

    weighted, tuned = im.ClassWeightClassifier, im.ThresholdClassifierCV
    resampled = im.ResampledClassifier
    only = {"tune_threshold": False, "tie_tolerance": 0}
    models = {
        "sampler": (sampler(), "array text three mixed sparse wide"),
        "natural": (sampler(sampling_strategy="natural"), "array"),
        "maxabs": (sampler(scaler="maxabs", projector="passthrough"), "array sparse"),
        "robust": (sampler(scaler="robust", boundary_share=0.5), "mixed"),
        "own steps": (
            sampler(scaler=StandardScaler(), projector=PCA(2), clusterer=DBSCAN()),
            "array",
        ),
        "pipeline": (make_pipeline(sampler(), linear), "text"),
        "encoder": (stages.Encoder(), "array mixed sparse"),
        "scaler": (stages.RelevanceScaler(), "array sparse"),
        "pca": (stages.VariancePCA(), "array sparse"),
        "kmeans": (stages.ElbowKMeans(**seed), "array"),
        "weights": (weighted(linear), "array text shifted three"),
        "weights by label": (weighted(booster, class_weight={"fraud": 4}), "text"),
        "weights after a sampler": (weighted(make_pipeline(even, linear)), "text"),
        "weighted search": (weighted(GridSearchCV(linear, {"C": [1]}, cv=2)), "text"),
        "tuner": (tuned(linear, scoring="f1"), "array text shifted three"),
        "tuned margin": (tuned(SVC(), min_recall=0.8, cv=2), "text three"),
        "tuned booster": (tuned(booster, cv=2), "text"),
        "tuned resampled": (tuned(resampled(linear, **seed), cv=2), "text"),
        "resampled": (resampled(linear, **seed), "array text shifted three"),
        "resampled margin": (resampled(SVC(), even, **seed), "text three"),
        "smote": (resampled(booster, SMOTE(), cv=2, **seed), "text"),
        "ensemble": (ensemble(), "array text three"),
        "ensemble of margins": (ensemble(SVC(), sampler=even), "text"),
        "hard votes": (ensemble(linear, voting="hard"), "shifted three"),
        "one class": (im.OneClassClassifier(OneClassSVM()), "text"),
        "isolation": (im.OneClassClassifier(learn_label=1, **seed), "array"),
        "selector": (im.SelectPerClass(2), "text three"),
        "chi2": (im.SelectPerClass(2, score_func=chi2), "counts"),
        "search": (search(timid), "text three"),
        "search, booster": (search(booster, strategies={"even": even}), "text"),
        "search, ours": (search(timid, strategies={"s": sampler()}, **only), "text"),
        "search, no weights": (search(KNeighborsClassifier(45), **only), "text three"),
    }
    if version >= 2:
        models |= make_format_2_models(sampler, linear, booster)
    return {
        f"{name}-{data}": (clone(model), data)
        for name, (model, names) in models.items()
        for data in names.split()
    }


def make_format_2_models(sampler, linear, booster):
    from imbsample import adapters, baselines

    def two_stage(model, **params):
        return im.TwoStageClassifier(model, max_rows=200, random_state=0, **params)

    def by_cost(model):
        return im.ExpectedCostClassifier(
            model, miss_cost=9, alert_cost=1, drop="x0", random_state=0
        )

    scaled = make_pipeline(StandardScaler(), linear)
    return {
        "boosted pilot": (sampler(pilot="boosted", tilt=1), "mixed three wide"),
        "own pilot": (sampler(pilot=linear), "mixed"),
        "strata": (sampler(stratify="level", features=["x0", "kind"]), "mixed"),
        "pilot": (stages.BoostedPilot(refined_share=0.5, random_state=0), "array wide"),
        "two-stage": (two_stage(linear), "text three"),
        "two-stage pipeline": (two_stage(scaled), "text"),
        "two-stage margin": (two_stage(SVC()), "text"),
        "two-stage booster": (two_stage(booster), "text three"),
        "two-stage unsampled": (im.TwoStageClassifier(SVC(), random_state=0), "text"),
        "boosted ensemble": (
            im.UnderSampledEnsembleClassifier(booster, n_estimators=2, random_state=0),
            "text",
        ),
        "costs": (by_cost(linear), "text"),
        "costs of two-stage": (by_cost(two_stage(linear)), "text"),
        "coded": (adapters.CodedClassifier(booster), "text"),
        "coded sampler": (adapters.CodedSampler(sampler()), "text"),
        "sampled": (
            baselines.SampledClassifier(linear, baselines.RandomUnder(0.5, 0)),
            "text",
        ),
        "over-sampled": (make_pipeline(baselines.RandomOver(0.5, 0), linear), "text"),
        "interpolated": (make_pipeline(baselines.Smote(0.5, 0), linear), "text"),
        "ratio": (sampler(sampling_strategy=baselines.CutToRatio(0.5)), "text"),
    }


def observe(model, rows):
    """Return what a user can see of a fitted model, as plain values."""
    seen = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    for name in METHODS:
        if hasattr(model, name):
            try:
                output = getattr(model, name)(rows)
            except ValueError:
                if name not in ("offset", "pilot_log_odds"):  # some rules have neither
                    raise
                continue
            seen[name] = output.toarray() if sparse.issparse(output) else output
    if hasattr(model, "report_"):
        seen["report_"] = dict(model.report_.before), dict(model.report_.after)
    if hasattr(model, "comparison_"):
        seen["comparison_"] = model.comparison_.scores, model.comparison_.summary()
    return seen


def save_all(directory, version):
    assert Path(im.__file__).is_relative_to(directory)
    for name, (model, data) in make_cases(version).items():
        unfitted = clone(model)
        model.fit(*DATA[data])
        (directory / f"{name}.pickle").write_bytes(pickle.dumps((model, unfitted)))
        joblib.dump((model, unfitted), directory / f"{name}.joblib")
        joblib.dump(observe(model, DATA[data][0]), directory / f"{name}.seen")
    result = im.compare_strategies(LogisticRegression(), X, NAMES, cv=2)
    saved = result, result.test("SMOTE", "nothing"), repr(result)
    joblib.dump(saved, directory / "comparison.joblib")
    if version >= 2:
        import pyarrow as pa
        import pyarrow.dataset as ds

        from imbsample import stream

        sampler = im.DiversifiedUnderSampler(tilt=1, random_state=0)
        coverage = sampler.fit(MIXED, Y).coverage(MIXED, Y, "kind")
        stream.fit_resample(sampler, ds.dataset(pa.table(FRAME.assign(y=Y))), "y")
        curve = im.sampling_curve(SVC(), X, Y, tolerance=9, sizes=[200], cv=2)
        saved = sampler, observe(sampler, FRAME), [curve, coverage]
        joblib.dump((*saved, repr(saved[-1])), directory / "results.joblib")


def run_python(*arguments, path):
    environment = os.environ | {"PYTHONPATH": str(path)}
    subprocess.run([sys.executable, *arguments], cwd=path, env=environment, check=True)


@pytest.fixture(scope="module")
def get_saved(tmp_path_factory):
    """Return a function from a format version to a directory of its pickles."""

    @cache
    def save_release(version):
        directory = tmp_path_factory.mktemp("release")
        archive = subprocess.check_output(
            ["git", "archive", RELEASES[version], "imbsample"],
            cwd=Path(__file__).parents[1],
        )
        subprocess.run(["tar", "x"], input=archive, cwd=directory, check=True)
        run_python(__file__, str(directory), str(version), path=directory)
        return directory

    return save_release


def assert_same(seen, expected):
    for name, value in expected.items():
        if name in METHODS and np.asarray(value).dtype.kind == "f":
            assert_allclose(seen[name], value, rtol=1e-6, atol=1e-9, err_msg=name)
        elif name == "curve_" and value is not None:
            assert_equal({key: seen[name][key] for key in value}, value)
        else:
            assert_equal(seen[name], value, err_msg=name)


def find_private_paths(model):
    """Return the private modules of imbsample that a pickle of `model` names."""
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model))]
    ours = [t for t in texts if isinstance(t, str) and t.startswith("imbsample.")]
    return [path for path in ours if "._" in path and path != "imbsample._persistence"]


def pytest_generate_tests(metafunc):
    # Not a decorator, which would run in the script too, on an earlier release.
    if "case" in metafunc.fixturenames:
        cases = {
            f"{version}-{name}": (version, name, data)
            for version in RELEASES
            for name, (_, data) in make_cases(version).items()
        }
        metafunc.parametrize("case", cases.values(), ids=cases)


def test_a_released_model_loads_predicts_and_refits(get_saved, case):
    version, name, data = case
    saved, (rows, y) = get_saved(version), DATA[data]
    expected = joblib.load(saved / f"{name}.seen")
    assert_same(observe(joblib.load(saved / f"{name}.joblib")[0], rows), expected)
    model, unfitted = pickle.loads((saved / f"{name}.pickle").read_bytes())
    assert_same(observe(model, rows), expected)
    assert find_private_paths(model) == []
    assert_same(observe(pickle.loads(pickle.dumps(model)), rows), expected)

    fresh = clone(model).fit(rows, y)
    assert find_private_paths(fresh) == []
    outputs = {k: v for k, v in observe(fresh, rows).items() if k in METHODS}
    for again in (pickle.loads(pickle.dumps(fresh)), model.fit(rows, y)):
        assert_same(observe(again, rows), outputs)
    assert unfitted.get_params().keys() == fresh.get_params().keys()


def test_released_results_and_a_streamed_sampler_load(get_saved):
    sampler, expected, results, text = joblib.load(get_saved(2) / "results.joblib")
    assert_same(observe(sampler, FRAME), expected)
    added = " A random sample of that size is also within 9."  # by the curve's summary
    assert repr(results).replace(added, "") == text


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", ["1.6", "1.8"])
def test_a_sampler_saved_under_an_earlier_scikit_learn_loads(version):
    path = Path(__file__).parent / "data" / f"sampler_sklearn_{version}.joblib"
    sampler, rows, offsets, log_odds = joblib.load(path)
    assert_allclose(sampler.offset(rows), offsets)
    assert_allclose(sampler.pilot_log_odds(rows), log_odds)


@pytest.mark.parametrize("pilot", ["auto", "boosted"])
def test_a_default_sampler_stores_no_scikit_learn_object(pilot):
    stored = pickle.dumps(im.DiversifiedUnderSampler(pilot=pilot).fit(MIXED, Y))
    assert (b"KernelPilot" if pilot == "auto" else b"BoostedPilot") in stored
    assert b"sklearn." not in stored


@pytest.mark.parametrize("module", [im, stages], ids=lambda module: module.__name__)
def test_public_classes_have_source(module):
    for name in module.__all__:
        if inspect.isclass(cls := getattr(module, name)):
            assert f"class {name}" in inspect.getsource(cls)


@pytest.mark.parametrize("version", RELEASES)
def test_a_released_comparison_prints_the_same(get_saved, version):
    result, test, text = joblib.load(get_saved(version) / "comparison.joblib")
    assert repr(result) == text
    assert result.test("SMOTE", "nothing") == test
    assert find_private_paths((result, test)) == []


def test_sampled_folds_and_searches_pickle_by_public_paths():
    sampler = im.DiversifiedUnderSampler(sampling_strategy=0.5)
    model = XGBClassifier(n_estimators=20, n_jobs=1)
    search = im.SampledSearchCV(model, {"max_depth": [2]}, sampler=sampler, cv=2)
    assert find_private_paths(search.fit(FRAME, NAMES)) == []
    for pickle_data in (False, True):
        folds = im.sample_folds(FRAME, NAMES, sampler=sampler, pickle_data=pickle_data)
        folds.cross_val_score(SVC())
        assert find_private_paths(folds) == []


@pytest.mark.parametrize("inner", [SVC(), XGBClassifier(n_estimators=3, n_jobs=1)])
def test_costs_and_curves_pickle_by_public_paths(inner):
    curve = im.sampling_curve(inner, FRAME, NAMES, tolerance=9, sizes=[200], cv=2)
    assert find_private_paths(curve) == []
    assert repr(pickle.loads(pickle.dumps(curve))) == repr(curve)
    for estimator in (inner, curve.recommended_estimator_):
        model = im.ExpectedCostClassifier(
            estimator, miss_cost="x0", alert_cost=0.1, drop="x0"
        ).fit(FRAME.abs(), NAMES)
        assert find_private_paths(model) == []
        again = pickle.loads(pickle.dumps(model))
        assert_same(observe(again, FRAME.abs()), observe(model, FRAME.abs()))


def test_loading_needs_no_import(get_saved):
    path = str(get_saved(1) / "tuned resampled-text.pickle")
    code = f"import pickle; assert pickle.load(open({path!r}, 'rb'))[0].threshold_"
    run_python("-c", code, path=Path(im.__file__).parents[1])


def test_a_later_format_is_refused():
    model = im.SelectPerClass()
    with pytest.raises(ValueError, match="Upgrade imbsample"):
        model.__setstate__(model.__getstate__() | {"_imbsample_state_version": 99})


if __name__ == "__main__":
    save_all(Path(sys.argv[1]), int(sys.argv[2]))
