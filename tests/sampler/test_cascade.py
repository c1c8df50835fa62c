"""The first phase in memory, adaptive sample sizes, and offsets with row weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit

from imbsample import DiversifiedUnderSampler, _trees
from imbsample._sampler import annotation, first_phase
from imbsample.stages import BoostedPilot

ROW_COUNT = 30_000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, 2))
Y = (RNG.random(ROW_COUNT) < expit(2 * X[:, 0] - 6.5)).astype(int)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(
    shop=pd.Categorical(np.minimum(RNG.geometric(0.6, ROW_COUNT), 9))
)
FRAME.loc[::9, "b"] = np.nan


@pytest.fixture(autouse=True)
def screen_small_data(monkeypatch):
    monkeypatch.setattr(first_phase, "MIN_SCREENED_ROWS", 0)


def make_sampler(seed=0, **params):
    pilot = BoostedPilot([(3, 4), (3, 8)])
    defaults = {"pilot": pilot, "tilt": 1, "sampling_strategy": 0.25, "n_clusters": 4}
    return DiversifiedUnderSampler(random_state=seed, **defaults | params)


@pytest.mark.parametrize("params", [{}, {"stratify": "shop"}], ids=str)
def test_offsets_are_the_inclusion_frequencies_and_weights_are_unbiased(params):
    probabilities, is_sampled, estimates = [], [], []
    for seed in range(25):
        sampler = make_sampler(seed, **params).fit(FRAME, Y)
        rows, offsets = sampler.sample_indices_, sampler.offset(FRAME)
        assert np.bincount(Y[rows]).tolist() == [4 * Y.sum(), Y.sum()]
        assert_allclose(sampler.sample_offset_, offsets[rows])
        probabilities.append(np.exp(-offsets[Y == 0]))
        is_sampled.append(np.isin(np.arange(ROW_COUNT), rows)[Y == 0])
        estimates.append(sampler.sample_weight_ @ (X[rows] > 0.5))
    probabilities, is_sampled = np.array(probabilities), np.array(is_sampled)
    by_probability = np.digitize(probabilities, [0.001, 0.003, 0.01, 0.03, 0.1, 0.5])
    for groups in (by_probability, FRAME["shop"].cat.codes[Y == 0]):
        groups = np.broadcast_to(groups, probabilities.shape).ravel()
        expected = np.bincount(groups, probabilities.ravel())
        observed = np.bincount(groups, is_sampled.ravel())
        assert (np.abs(observed - expected) <= 4 * np.sqrt(expected)).all()
    errors = np.mean(estimates, axis=0) - (X > 0.5).sum(axis=0)
    assert (np.abs(errors) < 4 * np.std(estimates, axis=0) / 5).all()


def test_the_second_round_scores_only_the_screened_rows(monkeypatch):
    scored, compute = [], _trees.TreeEnsemble.compute_log_odds

    def count_rows(trees, X):
        scored.append(len(X) * (len(trees.roots) == 5))
        return compute(trees, X)

    monkeypatch.setattr(_trees.TreeEnsemble, "compute_log_odds", count_rows)
    make_sampler(pilot=BoostedPilot([(3, 4), (5, 8)])).fit(X, Y)
    assert 4 * Y.sum() < sum(scored) < ROW_COUNT / 2


def test_labels_and_counts_cover_all_rows_and_every_cluster_keeps_a_row():
    y = np.where(X[:, 1] > 1.5, 2, Y)
    sampler = make_sampler(n_clusters=30, tilt=2).fit(X, y)
    rows = sampler.sample_indices_
    before = pd.crosstab(sampler.labels_, y).to_numpy()
    after = pd.crosstab(sampler.labels_[rows], y[rows]).to_numpy()
    assert_array_equal(
        [list(c.before.values()) for c in sampler.report_.clusters], before
    )
    assert_array_equal(after > 0, before > 0)


def test_a_stratum_of_one_row_is_kept():
    strata = np.where(np.arange(ROW_COUNT) < 20, np.arange(ROW_COUNT), -1)
    sampler = make_sampler(stratify=2, features=[0, 1]).fit(np.c_[X, strata], Y)
    assert sampler.sample_indices_[:20].tolist() == list(range(20))


def test_too_small_a_pool_takes_another_pass(monkeypatch):
    monkeypatch.setattr(first_phase, "SCREEN_RATIO", 0.2)
    rows = make_sampler().fit(X, Y).sample_indices_
    assert np.bincount(Y[rows]).tolist() == [4 * Y.sum(), Y.sum()]


def test_the_thread_count_changes_nothing(monkeypatch):
    monkeypatch.setattr(annotation, "CHUNK_ROWS", 1000)
    one, two = (make_sampler(n_jobs=n_jobs).fit(FRAME, Y) for n_jobs in (1, 2))
    assert_array_equal(one.sample_indices_, two.sample_indices_)


def test_rows_of_zero_weight_are_neither_sampled_nor_counted():
    weights = np.resize([0.0, 1, 5], ROW_COUNT)
    sampler = make_sampler().fit(X, Y, weights)
    rows, count = sampler.sample_indices_, Y[weights > 0].sum()
    assert weights[rows].all()
    assert np.bincount(Y[rows]).tolist() == [4 * count, count]
    assert_allclose(
        np.bincount(Y[rows], sampler.sample_weight_), np.bincount(Y, weights)
    )


def test_the_adaptive_size_grows_only_if_the_classes_overlap():
    separable, noise = X[:, 0] > np.quantile(X[:, 0], 0.99), np.roll(Y, 1)
    sampler = make_sampler(sampling_strategy="adaptive", pilot="boosted")
    sizes = [sampler.fit(X, y).report_.after[0] for y in (separable, noise)]
    assert sizes == [2000, 15_000]
    assert len(sampler.set_params(max_rows=900).fit(X, noise).sample_indices_) == 900


@pytest.mark.parametrize("kind", ["down-sampled by segment", "recency"])
def test_offsets_with_unequal_weights_recover_the_weighted_model(kind):
    rng = np.random.default_rng(1)
    X = np.c_[rng.normal(size=300_000), rng.integers(2, size=300_000)]
    y = rng.random(len(X)) < expit(-5 + 1.2 * X[:, 0])
    weights = rng.exponential(size=len(X)) * (1 + 3 * X[:, 1])
    if kind != "recency":
        weights = np.where((X[:, 1] == 1) & ~y, 10.0 * (rng.random(len(X)) < 0.1), 1)
    sampler = make_sampler().fit(X, y, weights)
    rows = sampler.sample_indices_

    def compute_loss(coefficients):
        z = coefficients[0] + X[rows] @ coefficients[1:] + offsets
        return weights[rows] @ (np.logaddexp(0, z) - y[rows] * z)

    offsets = sampler.sample_offset_
    assert_allclose(minimize(compute_loss, np.zeros(3)).x, [-5, 1.2, 0], atol=0.17)


def test_weights_that_are_constant_within_each_class_give_offsets_at_any_tilt():
    # One round, because only unweighted rows are screened at tilt="auto".
    sampler = DiversifiedUnderSampler(pilot=BoostedPilot([(10, 8)]), random_state=0)
    plain = sampler.fit(X, Y).sample_offset_
    weighted = sampler.fit(X, Y, np.where(Y, 1, 10))
    assert_allclose(weighted.sample_offset_, plain)
