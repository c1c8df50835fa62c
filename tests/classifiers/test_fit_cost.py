"""The default size of `TwoStageClassifier`: all rows, or a sample."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from imbsample import DiversifiedUnderSampler, TwoStageClassifier

BOOSTER = LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1, random_state=0)


@pytest.fixture
def force_sampling():
    """Override the fixture of conftest.py, to test the real rule."""


def make_data(row_count, slope=1.5, intercept=-6.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 12)).astype(np.float32)
    return X, rng.random(row_count) < expit(intercept + slope * X[:, 0])


@pytest.mark.parametrize(
    "model",
    [
        BOOSTER,
        XGBClassifier(n_estimators=20),
        HistGradientBoostingClassifier(max_iter=20, random_state=0),
        make_pipeline(StandardScaler(), BOOSTER),
    ],
)
def test_a_booster_on_small_data_is_the_plain_model(model):
    X, y = make_data(10_000)
    wrapper = TwoStageClassifier(model, random_state=0).fit(X, y)
    assert (wrapper.n_rows_fit_, wrapper.sampler_) == (len(y), None)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(wrapper.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("convert", [sparse.csr_array, np.ndarray.tolist])
def test_the_rule_reads_the_width_of_any_container(convert):
    X, y = make_data(5000)
    assert TwoStageClassifier(BOOSTER).fit(convert(X), y).n_rows_fit_ == len(y)


@pytest.mark.parametrize(
    "params",
    [
        {"max_rows": 3000},
        {"sampler": DiversifiedUnderSampler()},
        {"correction": "offset"},
        {"estimator": DecisionTreeClassifier(max_depth=3)},
    ],
)
def test_explicit_settings_and_other_models_are_sampled(params):
    X, y = make_data(30_000)
    wrapper = TwoStageClassifier(BOOSTER, random_state=0).set_params(**params)
    assert wrapper.fit(X, y).n_rows_fit_ < 0.6 * len(y)


def test_more_rows_or_more_trees_make_sampling_worthwhile():
    X, y = make_data(200_000)
    few, many = (
        TwoStageClassifier(LGBMClassifier(n_estimators=n, num_leaves=4, verbose=-1))
        for n in (10, 100)
    )
    assert few.fit(X, y).n_rows_fit_ == len(y)
    assert many.fit(X, y).n_rows_fit_ < 20_000
    assert many.fit(X[:20_000], y[:20_000]).n_rows_fit_ == 20_000


def test_a_weak_signal_gets_a_larger_sample():
    ratios = []
    for slope, intercept in [(0.3, -5.5), (8.0, -21.5)]:
        X, y = make_data(200_000, slope, intercept)
        wrapper = TwoStageClassifier(BOOSTER, random_state=0).fit(X, y)
        ratios.append(wrapper.n_rows_fit_ / y.sum() - 1)
    assert ratios[0] > 10
    assert ratios[1] == pytest.approx(4)


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, 1), (2, 2), (-1, None)])
def test_the_sampler_uses_the_threads_of_the_model(n_jobs, expected):
    model = LGBMClassifier(n_estimators=5, n_jobs=n_jobs, verbose=-1)
    wrapper = TwoStageClassifier(model, max_rows=2000).fit(*make_data(10_000))
    assert wrapper.sampler_.n_jobs == expected
