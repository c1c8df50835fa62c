"""Inputs that every wrapper and the comparison must accept, or reject early."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from xgboost import XGBClassifier

from imbsample import (
    ClassWeightClassifier,
    OneClassClassifier,
    ResampledClassifier,
    SelectPerClass,
    StrategySearchCV,
    ThresholdClassifierCV,
    UnderSampledEnsembleClassifier,
    compare_strategies,
)
from imbsample.baselines import RandomUnder

RNG = np.random.default_rng(0)
Y = RNG.random(3000) < 0.05
X = RNG.normal(size=(3000, 4)) + 2 * Y[:, None] * [1, 0, 0, 0]
CLEAN = np.where(Y, "fraud", "ok")
TYPO = np.where(np.arange(3000) == np.flatnonzero(~Y)[0], "OK", CLEAN)
LINEAR = LogisticRegression()


@pytest.mark.parametrize(
    "model",
    [
        ClassWeightClassifier(LINEAR),
        ThresholdClassifierCV(LINEAR),
        ThresholdClassifierCV(LINEAR, scoring="f1"),
        ThresholdClassifierCV(XGBClassifier(n_estimators=5, n_jobs=1), scoring="f1"),
        ResampledClassifier(LINEAR, RandomUnder(), random_state=0),
        StrategySearchCV(LINEAR, cv=3, random_state=0),
    ],
)
def test_negligible_class_barely_changes_predictions(model):
    clean, typo = (model.fit(X, y).predict(X) for y in (CLEAN, TYPO))
    assert np.mean(typo == "OK") < 0.005
    assert f1_score(Y, typo == "fraud") > f1_score(Y, clean == "fraud") - 0.06


def test_negligible_class_barely_changes_the_comparison():
    scoring = ["average_precision", "balanced_accuracy", "neg_log_loss"]
    clean, typo = (
        compare_strategies(LINEAR, X, y, scoring=scoring, random_state=0)
        for y in (CLEAN, TYPO)
    )
    assert (typo.n_splits, typo.pos_label, typo.skipped) == (5, "fraud", {})
    for name in set(clean.strategies) - {"ensemble"}:
        for metric in scoring[:2]:
            assert typo.means(metric)[name] == pytest.approx(
                clean.means(metric)[name], abs=0.05
            ), name


def flatten_images(images):
    return images.reshape(len(images), -1)


@pytest.mark.parametrize(
    ("first", "rows"),
    [
        (TfidfVectorizer(), [f"pump {i % 7}x {name}" for i, name in enumerate(CLEAN)]),
        (FunctionTransformer(flatten_images), (X + 9 * Y[:, None]).reshape(-1, 2, 2)),
    ],
)
def test_documents_and_images_reach_the_inner_pipeline(first, rows):
    model = make_pipeline(first, LINEAR)
    for wrapper in (
        ResampledClassifier(model, RandomUnder()),
        ThresholdClassifierCV(model, cv=2),
        StrategySearchCV(model, cv=2, strategies={"s": RandomUnder()}),
    ):
        assert wrapper.fit(rows, Y).score(rows, Y) > 0.99


def test_two_groups():
    groups = np.arange(3000) % 2
    result = compare_strategies(LINEAR, X, Y, groups=groups)
    assert (result.n_splits, list(result.skipped)) == (2, ["tuned threshold"])
    assert len(ThresholdClassifierCV(LINEAR).fit(X, Y, groups=groups).fold_scores_) == 2
    proba = ResampledClassifier(LINEAR).fit(X, Y, groups=groups).predict_proba(X)
    assert proba[:, 1].mean() == pytest.approx(Y.mean(), rel=0.2)


def test_a_default_stack_can_be_tuned():
    stack = StackingClassifier([("a", GaussianNB())], cv=2)
    assert 0.01 < ThresholdClassifierCV(stack, cv=2).fit(X, Y).threshold_ < 0.2
    assert compare_strategies(stack, X[:600], Y[:600], cv=2).skipped == {}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_backend():
    def compute_means(**params):
        result = compare_strategies(GaussianNB(), X, Y, cv=2, random_state=0, **params)
        return list(result.means().values())

    with parallel_config("multiprocessing"):
        parallel = compute_means(n_jobs=2, verbose=True)
    assert_allclose(parallel, compute_means())


@pytest.mark.parametrize(
    "fit",
    [
        ClassWeightClassifier(LINEAR).fit,
        ThresholdClassifierCV(LINEAR).fit,
        ResampledClassifier(LINEAR).fit,
        UnderSampledEnsembleClassifier().fit,
        OneClassClassifier().fit,
        SelectPerClass().fit,
        StrategySearchCV(LINEAR).fit,
        lambda X, y: compare_strategies(LINEAR, X, y),
    ],
)
def test_lazy_input_is_rejected_without_computing_it(fit):
    def make_lazy(values):
        array = da.from_array(values)
        return array.map_blocks(lambda _: pytest.fail("It was read."), meta=values[:0])

    for data in ((make_lazy(X), Y), (X, make_lazy(Y))):
        with pytest.raises(ValueError, match=r"imbsample\.dask\.fit_resample"):
            fit(*data)


@pytest.mark.parametrize(
    "wrap", [ResampledClassifier, UnderSampledEnsembleClassifier, StrategySearchCV]
)
def test_precomputed_kernel_is_rejected(wrap):
    with pytest.raises(ValueError, match=r"precomputed kernel.*Pass features"):
        wrap(SVC(kernel="precomputed")).fit(X[:99] @ X[:99].T, Y[:99])


MANY_CLASSES = """
import resource
import numpy as np, pytest
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.naive_bayes import GaussianNB
from imbsample import *
from imbsample.baselines import RandomUnder

with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
rng = np.random.default_rng(0)
y = np.r_[np.arange(1000).repeat(4), np.zeros(1000, int)]
X = rng.normal(size=(1000, 4))[y] * 30 + rng.normal(size=(len(y), 4))
model = GaussianNB(var_smoothing=1e-3)
tuned = ThresholdClassifierCV(model, cv=2)
for wrapper in (tuned, ResampledClassifier(model, RandomUnder())):
    assert balanced_accuracy_score(y, wrapper.fit(X, y).predict(X)) > 0.9
    with pytest.raises(ValueError, match="identifier"):
        wrapper.fit(X, np.arange(len(y)))
with pytest.raises(ValueError, match="100 classes at most"):
    ThresholdClassifierCV(model, scoring="f1_weighted").fit(X, y)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
def test_a_thousand_classes_within_a_gigabyte():
    assert subprocess.run([sys.executable, "-c", MANY_CLASSES]).returncode == 0
