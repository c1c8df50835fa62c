"""Offsets, pilots, max_rows, explicit strata, weights and repeated draws."""

from itertools import islice

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.under_sampling import NearMiss
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample import stages

RNG, N = np.random.default_rng(0), 3000
X = RNG.normal(size=(N, 3))
Y = (RNG.random(N) < expit(2 * X[:, 0] - 4.5)).astype(int)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    region=RNG.choice(["n", "s", "<e>", None], N, p=[0.9, 0.09, 0.005, 0.005]),
    month=RNG.integers(6, size=N),
)


def compute_frequencies(sampler, X, y, n_draws=1500, **params):
    draws = islice(sampler.draws(X, y, **params), n_draws)
    return np.bincount(np.concatenate(list(draws)), minlength=len(y)) / n_draws


def assert_frequencies_match(frequencies, probabilities, n_draws=1500):
    std = np.sqrt((probabilities * (1 - probabilities) + 2 / n_draws) / n_draws)
    assert np.abs((frequencies - probabilities) / std).max() < 5


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"pilot": "boosted", "tilt": 1, "sampling_strategy": 0.25},
        {"pilot": GaussianNB(), "tilt": 0.5, "pure_sampler": "random"},
        {"stratify": ["region", "month"], "tilt": 1},
        {"boundary_share": 0, "n_clusters": 60},
    ],
    ids=str,
)
def test_offset_is_negative_log_inclusion_frequency(params):
    sampler = Sampler(random_state=0, **params)
    frequencies, offsets = compute_frequencies(sampler, FRAME, Y), sampler.offset(FRAME)
    assert_frequencies_match(frequencies[Y == 0], np.exp(-offsets[Y == 0]))
    assert (frequencies[Y == 1] == 1).all()
    assert_allclose(sampler.sample_offset_, offsets[sampler.sample_indices_])
    assert_allclose(sampler.offset(FRAME[:1]), offsets[:1])


def test_offsets_with_three_classes_and_with_minority_class_first():
    X, y = make_blobs([1500, 600, 60], 2, cluster_std=3, random_state=0)
    sampler = Sampler(tilt=1, max_rows=150, random_state=0)
    frequencies = compute_frequencies(sampler, X, y)
    assert_frequencies_match(
        frequencies, np.exp(sampler.offset(X)[np.arange(len(y)), y])
    )
    first, second = (Sampler(tilt=0).fit(X, t).offset(X) for t in (y == 2, y != 2))
    assert np.median(first) == pytest.approx(np.log(2100 / 60), rel=0.1)
    assert np.median(second) == pytest.approx(-np.log(2100 / 60), rel=0.1)


def test_inclusion_probability_is_proportional_to_power_of_pilots_odds():
    sampler = Sampler(pilot=LogisticRegression(), tilt=0.7, n_clusters=1).fit(X, Y)
    offsets, odds = sampler.offset(X), sampler.pilot_log_odds(X)[:, 0]
    is_uncapped = (offsets > 0) & (odds > -14)
    assert np.polyfit(odds[is_uncapped], -offsets[is_uncapped], 1)[0] == pytest.approx(
        0.7, abs=0.01
    )
    assert expit(odds).mean() == pytest.approx(Y.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({"sampling_strategy": "natural"}, None, "natural"),
        ({"boundary_share": 0.5}, None, "boundary_share"),
        ({}, np.arange(N), "such as tilt=1"),
    ],
)
def test_no_offset_where_probability_is_not_function_of_row(params, weights, message):
    sampler = Sampler(**params).fit(X, Y, weights)
    assert not hasattr(sampler, "sample_offset_")
    with pytest.raises(ValueError, match=message):
        sampler.offset(X)


def test_every_cluster_keeps_row_under_large_tilt():
    for seed in range(4):
        sampler = Sampler(tilt=3, n_clusters=30, random_state=seed).fit(X, Y)
        assert all(c.after[0] for c in sampler.report_.clusters if c.before[0])


def test_public_stages_give_default_samplers_rows():
    X, y = FRAME.to_numpy()[:1000, :3].astype(float), Y[:1000]  # no subsampling
    seed, counts, is_minority = 5, np.bincount(y), y == 1
    size = stages.class_quotas(y)[0]

    sample = stages.sample_by_class(y, counts, np.random.default_rng(seed))
    encoder = stages.Encoder().fit(X[sample])
    scaler = stages.RelevanceScaler().fit(encoder.transform(X[sample]), y[sample])
    pca = stages.VariancePCA().fit(scaler.transform(X[sample]))
    Z = pca.transform(scaler.transform(X))
    kmeans = stages.ElbowKMeans(max_clusters=size // 4, random_state=seed)
    clusters = kmeans.fit(Z[sample[~is_minority[sample]]]).predict(Z)
    pilot = stages.KernelPilot(random_state=seed)
    scorer = stages.Grader(
        pilot, encoder, encoder.read(X[sample]), is_minority[sample], y.mean()
    )
    bins = scorer.grade(encoder.read(X))
    measures = stages.lean(
        "auto",
        bins[is_minority],
        np.inf,
        own_grades=bins[~is_minority],
        rival_ratio=counts[1] / counts[0],
    )

    is_prototype = np.zeros(len(y), int)
    for cluster in np.unique(clusters[is_minority]):
        minority = sample[is_minority[sample] & (clusters[sample] == cluster)]
        majority = np.flatnonzero(~is_minority & (clusters == cluster))
        prototypes = stages.reduce_mixed(
            Z[minority], Z[majority], random_state=seed + cluster
        )
        is_prototype[majority[prototypes]] = 1

    axis_bins = ((Z - Z.min(axis=0)) * (255 / float(np.ptp(Z, axis=0).max()))).astype(
        int
    )
    keys = [y, clusters, is_prototype]
    strata = stages.sort_into_strata([*keys, bins * ~is_minority], axis_bins[:, 0])
    first, is_majority = strata.examples, ~is_minority[strata.examples]
    rates = stages.allocate(
        measures[bins[first]][is_majority],
        size,
        strata.sizes[is_majority],
        clusters[first][is_majority],
        kmeans.n_clusters_,
    )
    probabilities = np.where(
        is_majority, rates[clusters[first]] * measures[bins[first]], 1
    ).clip(0, 1)
    rows = stages.draw_balanced_sample(
        strata, probabilities, axis_bins, np.random.default_rng([seed, 1]), keys
    )

    assert_array_equal(rows, Sampler(random_state=seed).fit(X, y).sample_indices_)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(6, 200))
def test_max_rows_equals_taking_one_row_at_time_from_largest_class(counts, max_rows):
    y, expected = np.repeat(np.arange(len(counts)), counts), np.array(counts)
    while expected.sum() > max_rows:
        expected[expected.argmax()] -= 1
    rows = Sampler(max_rows=max_rows, tilt=0).fit(X[: len(y)], y).sample_indices_
    assert sorted(np.bincount(y[rows])) == sorted(expected)


def test_max_rows_caps_explicit_strategy():
    def count_sample(**params):
        return list(Sampler(**params).fit(X, Y).report_.after.values())

    assert count_sample(sampling_strategy=0.5, max_rows=N) == [2 * Y.sum(), Y.sum()]
    assert count_sample(sampling_strategy=0.1, max_rows=500) == [500 - Y.sum(), Y.sum()]
    with pytest.raises(ValueError, match="number of classes, 2; got 1"):
        count_sample(max_rows=1)


@pytest.mark.parametrize(
    ("counts", "strategy", "expected"),
    [
        ([9000, 300, 1], "auto", [300, 300, 1]),
        ([9000, 300, 1], "not minority", [1, 1, 1]),
        ([9000, 300, 1], 0.5, [2, 2, 1]),
        ([90, 60, 35, 2, 1], "auto", [35, 35, 35, 2, 1]),
        ([900, 20, 6], "auto", [6, 6, 6]),
        ([9000, 300], "ample", [2000, 300]),
        ([9000, 8000, 700, 100, 1], "ample", [3200, 3200, 700, 100, 1]),
        ([9000, 3000, 1], "ample", [9000, 3000, 1]),
    ],
)
def test_negligible_classes_and_ample_counts(counts, strategy, expected):
    y = np.repeat(np.arange(len(counts)), counts)
    sampler = Sampler(sampling_strategy=strategy).fit(RNG.random((len(y), 1)), y)
    assert list(sampler.report_.after.values()) == expected


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_stratify_keeps_each_class_in_each_stratum_with_exact_weights(make):
    data, by = make(FRAME), ["region", "month"]
    sampler = Sampler(stratify=by if hasattr(data, "columns") else [3, 4]).fit(data, Y)
    frame = FRAME.assign(y=Y, n=1.0)
    kept = frame.iloc[sampler.sample_indices_].assign(n=sampler.sample_weight_)
    before, after = (
        f.groupby([*by, "y"], dropna=False)["n"].sum() for f in (frame, kept)
    )
    pd.testing.assert_series_equal(after, before)
    assert sampler.report_.after == {0: Y.sum(), 1: Y.sum()}
    assert sampler.coverage(data, Y).lost == []


def test_coverage_equals_group_by():
    sampler, by = Sampler(random_state=0).fit(FRAME, Y), ["region", "month"]
    coverage = sampler.coverage(FRAME, Y, by=by)
    frame = FRAME.assign(y=Y, kept=np.isin(np.arange(N), sampler.sample_indices_))
    expected = frame.groupby([*by, "y"], dropna=False)["kept"].agg(["size", "sum"])
    table = coverage.to_frame().sort_values([*by, "class"])
    assert_array_equal(table[["before", "after"]], expected)
    assert len(coverage.lost) == table["lost"].sum() == (expected["sum"] == 0).sum() > 0
    assert "lost every row of a class" in repr(coverage)
    assert "&lt;e&gt;" in coverage._repr_html_()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stratify": "a"}, "Keep more rows"),
        ({"stratify": "city"}, "'city', which is no column"),
        ({"features": []}, "features is empty"),
        (
            {"stratify": "month", "sampling_strategy": "natural"},
            "stratify='month' has no",
        ),
        ({"tilt": 1, "sampling_strategy": "natural"}, "tilt=1 has no effect"),
        ({"pilot": "boosted", "boundary_share": 0.5}, "with boundary_share=0.5"),
        ({"tilt": 1, "boundary_share": 0}, "tilt=1 has no effect"),
        ({"mixed_sampler": NearMiss(), "tilt": 0}, "no effect with tilt=0"),
        ({"n_neighbors": 3, "mixed_sampler": "random"}, "n_neighbors=3 has no"),
        ({"random_fraction": 0.2}, "Leave it at 0.05"),
        ({"sampling_strategy": 2.0}, "pass 0.5"),
        ({"max_clusters": 10**6}, "max_clusters must be at most 256"),
        ({"pilot": "forest"}, "pilot must be"),
        ({"tilt": -1}, "tilt must be"),
    ],
)
def test_clear_errors(params, message):
    with pytest.raises(ValueError, match=message):
        Sampler(**params).fit(FRAME, Y)


def test_non_feature_columns_pass_through():
    leaky = FRAME.assign(answer=Y, note=[{"id": i} for i in range(N)])
    sampler = Sampler(features=["a", "b", "c"], random_state=0)
    kept, _ = sampler.fit_resample(leaky, Y)
    reference = Sampler(random_state=0).fit(X, Y)
    pd.testing.assert_frame_equal(kept, leaky.iloc[reference.sample_indices_])
    assert_allclose(sampler.offset(leaky), reference.offset(X))
    with pytest.raises(ValueError, match=r"missing: \['note'\]"):
        sampler.offset(leaky.drop(columns="note"))


def test_sample_weight_affects_probabilities_and_output_weights():
    weights = np.resize([0, 1, 4], N)
    sampler = Sampler(tilt=0, random_state=0)
    frequencies = compute_frequencies(sampler, X, Y, 300, sample_weight=weights)
    by_weight = [frequencies[(Y == 0) & (weights == w)].mean() for w in (0, 1, 4)]
    assert_allclose(np.divide(by_weight, by_weight[1]), [0, 1, 4], rtol=0.05)
    rows = sampler.sample_indices_
    assert np.bincount(Y[rows]).tolist() == [Y[weights > 0].sum()] * 2
    assert_allclose(
        np.bincount(Y[rows], sampler.sample_weight_), np.bincount(Y, weights)
    )
    assert_allclose(sampler.sample_weight_[Y[rows] == 1], weights[rows][Y[rows] == 1])


def test_draws_are_distinct_exact_and_reproducible():
    sampler = Sampler(random_state=0)
    draws = list(islice(sampler.draws(X, Y), 20))
    assert_array_equal(draws[0], sampler.sample_indices_)
    assert_array_equal(draws, list(islice(sampler.draws(X, Y), 20)))
    assert all(np.bincount(Y[rows]).tolist() == [Y.sum()] * 2 for rows in draws)
    shared = [np.isin(rows, draws[0])[Y[rows] == 0].mean() for rows in draws[1:]]
    assert max(shared) < 0.5


@pytest.mark.parametrize("kind", ["zero-inflated", "wide noise"])
def test_linear_model_is_no_worse_than_with_uniform_sampling(kind):
    gains = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(10_000, 300) if kind == "wide noise" else (30_000, 8))
        risk = 0.4 * X[:, :40].sum(axis=1)
        if kind == "zero-inflated":
            X[:, 2:] = np.exp(2 * X[:, 2:]) * (rng.random((len(X), 6)) < 0.01)
            risk = X[:, 0] + X[:, 1] / 2 + 6 * (X[:, 2] > 0)
        risk += rng.logistic(size=len(X))
        y = risk > np.quantile(risk, 0.98)
        tilted = Sampler(random_state=seed).fit(X[::2], y[::2]).sample_indices_
        uniform = stages.sample_by_class(y[::2] * 1, [y[::2].sum()] * 2, rng)
        models = (
            LogisticRegression(max_iter=500).fit(X[::2][r], y[::2][r])
            for r in (tilted, uniform)
        )
        first, second = (
            average_precision_score(y[1::2], m.decision_function(X[1::2]))
            for m in models
        )
        gains.append(first - second)
    assert np.mean(gains) > -0.015


def test_custom_pilot_receives_imputed_input():
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME["c"] > 1))
    sampler = Sampler(pilot=KNeighborsClassifier(30), tilt=1).fit(frame, Y)
    kept = sampler.sample_indices_
    assert X[kept[Y[kept] == 0], 0].mean() > 0.5
