"""The balanced draw and the kernel pilot, against independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from imbsample import DiversifiedUnderSampler, stages
from imbsample.stages.kernel_pilot import L2, _fit_logistic


def test_frequencies_match_inclusion_probabilities():
    rng, n_draws = np.random.default_rng(0), 2000
    stratum, by_stratum = rng.integers(5, size=50), np.array([0.03, 1, 0.3, 0.9, 0])
    values, strata = rng.lognormal(size=(50, 3)), stages.sort_into_strata([stratum])
    draws = [
        stages.draw_balanced_sample(strata, by_stratum, values, rng, [stratum // 2])
        for _ in range(n_draws)
    ]
    frequencies = np.bincount(np.concatenate(draws), minlength=50) / n_draws
    expected = by_stratum[stratum]
    std = np.sqrt(expected * (1 - expected) / n_draws)
    assert (np.abs(frequencies - expected) <= 4 * std).all()


@given(st.integers(1, 300), st.integers(0, 2**31))
def test_each_nested_group_gets_expected_count_rounded(n_rows, seed):
    rng = np.random.default_rng(seed)
    keys = list(rng.integers(3, size=(4, n_rows)))
    strata = stages.sort_into_strata(keys)
    by_stratum = (1.2 * rng.random(len(strata.sizes)) ** 3).clip(max=1)
    by_row = np.empty(n_rows)
    by_row[strata.order] = np.repeat(by_stratum, strata.sizes)
    values = rng.normal(size=(n_rows, 2))
    rows = stages.draw_balanced_sample(strata, by_stratum, values, rng, keys[:3])
    assert (np.diff(rows) > 0).all()
    groups = np.zeros(n_rows, int)
    for key in [0, *keys[:3]]:
        groups = 3 * groups + key
        expected = np.bincount(groups, by_row)
        counts = np.bincount(groups[rows], minlength=len(expected))
        assert np.abs(counts - expected).max() < 1


def test_each_class_mean_has_far_less_error_than_in_random_sample():
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(6000, 8)), np.arange(6000) % 2
    strata, errors = stages.sort_into_strata([codes]), []
    for _ in range(20):
        rows = stages.draw_balanced_sample(strata, np.full(2, 0.05), X, rng, [codes])
        for code in (0, 1):
            own = rows[codes[rows] == code]
            errors.append(X[own].mean(axis=0) - X[codes == code].mean(axis=0))
    random_variance = (1 - 0.05) / 150
    assert np.mean(np.square(errors)) < random_variance / 8


def test_sampler_balances_unless_pure_sampler_is_random():
    X, y = np.random.default_rng(0).normal(size=(4000, 6)), np.arange(4000) < 100

    def compute_variance(**params):
        draws = DiversifiedUnderSampler(random_state=0, **params).draws(X, y)
        return np.var([X[next(draws)].mean(axis=0) for _ in range(40)], axis=0).sum()

    assert compute_variance() < compute_variance(pure_sampler="random") / 3


def test_newton_solver_equals_scikit_learn():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 4)), rng.random(300)
    y = (rng.random(300) < expit(X[:, 0])).astype(int)
    reference = LogisticRegression(C=1 / L2, fit_intercept=False, tol=1e-9)
    expected = reference.fit(X, y, weights).coef_[0]
    assert_allclose(_fit_logistic(X, y, weights), expected, atol=1e-5)


def test_kernel_pilot_learns_nonlinear_boundary_from_few_minority_rows():
    X, y = make_circles((2000, 30), noise=0.1, factor=0.3, random_state=0)
    X_test, y_test = make_circles(1000, noise=0.1, factor=0.3, random_state=1)
    scores = stages.KernelPilot(random_state=0).fit(X, y).decision_function(X_test)
    assert roc_auc_score(y_test, scores) > 0.99


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((900, 4), "KernelPilot"),
        ((300, 300), "BoostedPilot"),
        ((20_000, 2), "BoostedPilot"),
    ],
)
def test_auto_pilot_follows_shape_of_data(shape, expected):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) < 40
    [scorer] = DiversifiedUnderSampler().fit(X, y)._get_state().pilots.values()
    assert type(scorer.pilot).__name__ == expected
