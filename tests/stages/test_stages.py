import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from imbsample import stages

DIGITS = load_digits().data


def test_encoder_on_mixed_frame():
    frame = pd.DataFrame(
        {
            "text": ["a", "b", "a", None, "b"],
            "count": pd.array([1, None, 3, 9, 4], dtype="Int64"),
            "day": pd.to_datetime(["1970-01-02"] * 4 + [None], utc=True),
            "id": list("vwxyz"),
        }
    )
    expected = [[1, 3, 3, 9, 4], [86400] * 5, [1, 0, 1, 0, 0], [0, 1, 0, 0, 1]]
    assert_array_equal(stages.Encoder().fit_transform(frame).T, expected)


def test_scaler_ignores_offsets_units_and_outliers():
    X, y = make_blobs(500, 3, centers=2, random_state=0)
    transformed = X * [1e-30, 1, 1e200] + [0, 1.7e9, 0]
    expected = stages.RelevanceScaler().fit_transform(X, y)
    scaler = stages.RelevanceScaler().fit(transformed, y)
    assert_allclose(scaler.transform(transformed), expected, atol=1e-4)
    assert np.abs(scaler.transform([[1e300, -1e300, 1e308]])).max() < 10


@pytest.mark.parametrize("ratio", [0.002, 0.01, 0.1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pca_equals_scikit_learn(ratio, container):
    full = PCA().fit(DIGITS)
    actual = stages.VariancePCA(ratio, random_state=0).fit(container(DIGITS))
    n = actual.n_components_
    assert n == (full.explained_variance_ratio_ >= ratio).sum()
    assert_allclose(
        actual.variance_curve_[:n], full.explained_variance_ratio_[:n], 0.02
    )
    assert_allclose(
        np.abs(actual.transform(container(DIGITS))[:, :3]),
        np.abs(full.transform(DIGITS)[:, :3]),
        atol=0.05,
    )


def test_pca_keeps_some_components_when_none_meets_min_variance_ratio():
    assert stages.VariancePCA(0.9).fit(DIGITS).n_components_ == 16
    assert stages.VariancePCA().fit(np.ones((5, 3))).n_components_ == 3


@given(st.lists(st.floats(1, 100), min_size=1, max_size=20), st.floats(0, 0.5))
def test_elbow_equals_reference_implementation(values, tol):
    curve = sorted(values, reverse=True)
    drops = -np.diff(curve) / np.median(curve)
    sums = drops[:-1] + drops[1:]
    if np.isclose(sums, tol, rtol=0, atol=1e-12).any():
        return
    expected = next((k for k, s in enumerate(sums, 1) if s < tol), len(curve))
    assert stages.elbow(curve, tol) == expected


def test_kmeans_inertia_matches_scikit_learn():
    X, true_values = make_blobs(700, 5, centers=6, random_state=3)
    actual = stages.ElbowKMeans(6, random_state=0).fit(X + 1e9)
    assert adjusted_rand_score(true_values, actual.labels_) > 0.99
    assert_array_equal(actual.predict(X + 1e9), actual.labels_)
    curve = stages.ElbowKMeans(max_clusters=12, random_state=0).fit(X).elbow_curve_
    best = [KMeans(k, n_init=3, random_state=0).fit(X).inertia_ for k in range(1, 13)]
    assert np.median(curve * len(X) / best) == pytest.approx(1, abs=0.05)


def test_kmeans_finds_no_more_clusters_than_distinct_rows():
    X = np.tile([[0.0], [1.0], [5.0]], (40, 1))
    for n_clusters in ("auto", 10, 500):
        assert stages.ElbowKMeans(n_clusters, random_state=0).fit(X).n_clusters_ == 3


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_spread_covers_cluster_better_than_random_sampling(n_axes):
    X = np.random.default_rng(0).uniform(size=(3000, n_axes))

    def compute_distortion(method, seed):
        kept = stages.reduce_pure(X, 0.02, pure_sampler=method, random_state=seed)
        assert len(set(kept)) == 60
        return (cdist(X, X[kept]).min(axis=1) ** 2).mean()

    spread, random = (
        [compute_distortion(method, s) for s in range(12)]
        for method in ("spread", "random")
    )
    assert np.mean(spread) < 0.9 * np.mean(random)


def test_pure_cluster_rounds_up_but_not_for_rounding_error():
    X = np.arange(100.0)[:, None]
    assert [len(stages.reduce_pure(X, f)) for f in (0.07, 0.071, 0, 1)] == [
        7,
        8,
        0,
        100,
    ]


strata = st.lists(
    st.tuples(st.integers(1, 50), st.floats(1e-6, 1e3), st.integers(0, 3)),
    min_size=1,
    max_size=12,
)


@given(strata, st.floats(0, 1))
def test_allocate_equals_repeated_capping(triples, fraction):
    sizes, measures, _ = map(np.array, zip(*triples, strict=True))
    size, full = int(fraction * sizes.sum()), np.zeros(len(sizes), bool)
    expected = np.ones(len(sizes))
    for _ in sizes:
        if not full.all():
            rate = (size - sizes[full].sum()) / (sizes * measures)[~full].sum()
            expected = np.where(full, 1, measures * rate)
            full |= expected > 1
    probabilities = np.minimum(1, stages.allocate(measures, size, sizes) * measures)
    assert_allclose(probabilities, np.minimum(expected, 1), atol=1e-6)


@given(strata, st.floats(0, 1), st.integers(0, 2**31))
def test_sample_size_is_exact_and_covers_each_group(triples, fraction, seed):
    sizes, measures, groups = map(
        np.array, zip(*sorted(triples, key=lambda t: t[2]), strict=True)
    )
    size, rng = int(fraction * sizes.sum()), np.random.default_rng(seed)
    stratum = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    probabilities = np.minimum(
        1, stages.allocate(measures, size, sizes, groups)[groups] * measures
    )
    rows = stages.systematic_sample(
        stages.sort_into_strata([stratum]), probabilities, rng
    )
    assert len(set(rows)) == len(rows) == size
    if size >= len(set(groups)):
        assert set(groups[stratum[rows]]) == set(groups)


def test_frequencies_match_inclusion_probabilities():
    rng = np.random.default_rng(0)
    stratum, probabilities = rng.integers(4, size=40), np.array([0.05, 1, 0.3, 0.62])
    strata = stages.sort_into_strata([stratum])
    draws = [stages.systematic_sample(strata, probabilities, rng) for _ in range(2000)]
    assert_allclose(
        np.bincount(np.concatenate(draws)) / 2000, probabilities[stratum], atol=0.04
    )


@pytest.mark.parametrize("span", [2, 300, 10**6])
def test_strata_are_in_order_of_lexsort(span):
    *keys, within = np.random.default_rng(0).integers(span, size=(4, 999))
    strata = stages.sort_into_strata(keys, within)
    assert_array_equal(strata.order, np.lexsort([within, *keys[::-1]]))
    assert_array_equal(strata.sizes, np.unique(keys, axis=1, return_counts=True)[1])


@pytest.mark.parametrize("width", [3, 400])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pilot_probabilities_are_calibrated(width, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, width)).astype(np.float32)
    true_values = expit(2 * X[:, 0] - 4.5)
    y = rng.random(len(X)) < true_values
    pilot = stages.BoostedPilot(max_columns=8, random_state=0).fit(
        container(X[::2]), y[::2]
    )
    proba = pilot.predict_proba(container(X[1::2]))[:, 1]
    assert proba.mean() == pytest.approx(y.mean(), rel=0.3)
    assert np.corrcoef(proba, true_values[1::2])[0, 1] > 0.8


@parametrize_with_checks(
    [
        stages.Encoder(),
        stages.RelevanceScaler(),
        stages.VariancePCA(),
        stages.ElbowKMeans(3),
        stages.BoostedPilot([(5, 4), (5, 4)]),
        stages.KernelPilot(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_frames_and_names_pass_through_stages():
    frame = pd.DataFrame(
        {"size": DIGITS[:, 20], "kind": np.where(DIGITS[:, 9] > 0, "a", "b")}
    )
    steps = make_pipeline(
        stages.Encoder(), stages.RelevanceScaler(), stages.VariancePCA()
    )
    out = steps.set_output(transform="pandas").fit_transform(frame)
    assert out.columns.tolist() == ["variancepca0", "variancepca1"]
    assert steps[:2].transform(frame).columns.tolist() == ["size", "kind_b", "kind_a"]


@pytest.mark.parametrize(
    "step", [stages.RelevanceScaler(), stages.VariancePCA(), stages.ElbowKMeans()]
)
def test_steps_reject_missing_values_and_use_before_fit(step):
    with pytest.raises(ValueError, match="Run Encoder"):
        step.fit([[0, 1], [np.nan, 2]])
    with pytest.raises(ValueError, match="not fitted"):
        getattr(step, "predict" if hasattr(step, "predict") else "transform")([[0, 1]])


def test_encoder_rejects_other_columns():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    others = {
        "the order differs": frame[["b", "a"]],
        r"missing: \['b'\]; new: \['c'\]": frame.rename(columns={"b": "c"}),
        "has 3 features": frame.assign(c=0).to_numpy(),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            stages.Encoder().fit(frame).transform(other)


def test_pca_on_wide_sparse_input_equals_that_on_its_used_columns():
    wide = sparse.hstack([sparse.csr_array((len(DIGITS), 10**6)), DIGITS], "csr")
    pca = stages.VariancePCA(0.1, random_state=0).fit(wide)
    assert pca.components_.size < 200
    expected = PCA(3).fit_transform(DIGITS)
    assert_allclose(np.abs(pca.transform(wide)), np.abs(expected), atol=0.05)
