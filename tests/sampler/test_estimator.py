"""The sampler's method, its options, and its use with other estimators."""

import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn import over_sampling, under_sampling
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from imblearn.utils import check_sampling_strategy
from imblearn.utils.estimator_checks import estimator_checks_generator
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, decomposition, preprocessing
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, average_precision_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample._sampler import annotation

X, Y = make_classification(1200, 8, weights=[0.92], flip_y=0, random_state=0)
N_MINORITY = int(Y.sum())
X3, Y3 = make_blobs([600, 200, 30], 3, cluster_std=4, random_state=0)


def sample_indices(X=X, y=Y, **params):
    return Sampler(**{"random_state": 0, **params}).fit(X, y).sample_indices_


# imbalanced-learn's own decorator gives pytest a generator, which is deprecated.
@pytest.mark.parametrize(
    ("estimator", "check"), list(estimator_checks_generator(Sampler(random_state=0)))
)
def test_imbalanced_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "strategy",
    ["auto", "majority", "not majority", "not minority", "all", {0: 77, 2: 5}, {1: 0}],
    ids=str,
)
def test_counts_equal_those_of_imbalanced_learn(strategy):
    sampler = Sampler(sampling_strategy=strategy)
    expected = check_sampling_strategy(strategy, Y3, "under-sampling")
    assert Counter(sampler.fit_resample(X3, Y3)[1]) == Counter(
        {**Counter(Y3), **expected}
    )
    assert sampler.sampling_strategy_ == expected


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (0.1, [300, 200, 30]),
        (1e-320, [600, 200, 30]),
        ({0: 10**6, 1: 50}, [600, 50, 30]),
        (lambda y: {0: (y == 1).sum()}, [200, 200, 30]),
    ],
)
def test_target_count_is_upper_bound(strategy, expected):
    rows = sample_indices(X3, Y3, sampling_strategy=strategy)
    assert np.bincount(Y3[rows]).tolist() == expected


def test_ratio_rounds_properly():
    assert len(sample_indices(y=np.arange(1200) < 7, sampling_strategy=0.07)) == 107


@given(
    counts=st.lists(st.integers(1, 40), min_size=2, max_size=4),
    n_columns=st.integers(1, 4),
    levels=st.sampled_from([1, 2, 1000]),
    ratio=st.floats(0.05, 1),
    n_clusters=st.sampled_from(["auto", 1, 200]),
    share=st.sampled_from(["auto", 0, 0.5, 1]),
)
def test_any_small_fold_gives_exact_counts(
    counts, n_columns, levels, ratio, n_clusters, share
):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(0).integers(levels, size=(len(y), n_columns))
    sampler = Sampler(n_clusters=n_clusters, boundary_share=share, random_state=0)
    rows = sampler.set_params(sampling_strategy=ratio).fit(X, y).sample_indices_
    assert (np.diff(rows) > 0).all()
    assert_array_equal(
        np.bincount(y[rows]), np.minimum(counts, round(min(counts) / ratio))
    )
    assert_allclose(np.bincount(y[rows], sampler.sample_weight_), counts)
    sampler.set_params(sampling_strategy="natural", boundary_share="auto")
    rows = sampler.fit(X, y).sample_indices_
    assert np.bincount(y[rows]).min() >= 1
    assert_allclose(np.bincount(y[rows], sampler.sample_weight_), counts)


OPTIONS = [
    *({"scaler": s} for s in ("maxabs", "standard", "robust", "passthrough")),
    {"scaler": preprocessing.QuantileTransformer(n_quantiles=2)},
    {"projector": "passthrough"},
    {"projector": decomposition.TruncatedSVD(2)},
    {"projector": SelectKBest(k=2)},
    {"min_variance_ratio": 0.2},
    {"clusterer": cluster.MiniBatchKMeans(5)},
    {"clusterer": cluster.AgglomerativeClustering(4)},
    {"clusterer": cluster.DBSCAN(0.3)},
    {"clusterer": GaussianMixture(3)},
    {"clusterer": cluster.HDBSCAN(copy=True)},
    {"projector": decomposition.PCA(5)},
    {"n_clusters": 3},
    {"max_clusters": 2},
    {"elbow_tol": 2.0},
    {"mixed_sampler": "random"},
    {"mixed_sampler": under_sampling.NearMiss()},
    {"mixed_sampler": under_sampling.EditedNearestNeighbours()},
    {"mixed_sampler": under_sampling.OneSidedSelection()},
    {"pure_sampler": "random"},
    {"seed_multiplier": 3},
    {"n_neighbors": 4},
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("option", OPTIONS, ids=str)
def test_each_option_is_deterministic_and_changes_sample(option):
    rows = sample_indices(**option)
    assert np.bincount(Y[rows]).tolist() == [N_MINORITY, N_MINORITY]
    assert_array_equal(rows, sample_indices(**option))
    assert not np.array_equal(rows, sample_indices())
    natural = Sampler(sampling_strategy="natural", random_state=0, **option).fit(X, Y)
    assert Y[natural.sample_indices_].sum() == N_MINORITY
    assert natural.sample_weight_.sum() == pytest.approx(len(Y))
    for small_X in (X[:4], np.ones((4, 3))):
        assert len(sample_indices(small_X, [0, 0, 1, 0], **option)) == 2


def test_published_rules():
    X, blob = make_blobs(
        [1010, 300, 5], centers=[[0, 0], [50, 0], [0, 50]], random_state=0
    )
    y = np.zeros(len(X), int)
    y[np.flatnonzero(blob == 1)[:20]] = 1
    y[np.flatnonzero(blob == 2)[:4]] = 1  # the minority class dominates this cluster
    sampler = Sampler(
        sampling_strategy="natural",
        scaler="maxabs",
        n_clusters=3,
        pure_sampler="random",
        seed_multiplier=2,
        random_state=0,
    ).fit(X, y)
    rows = sampler.sample_indices_
    assert y[rows].sum() == 24
    pure, mixed, small = np.bincount(blob[rows])
    assert (pure, small) == (51, 5)
    assert 20 + 40 <= mixed < 200
    scaled = X / np.abs(X).max(axis=0)
    neighbour = KNeighborsClassifier(1).fit(scaled[rows], y[rows])
    assert not neighbour.predict(scaled[y == 0]).any()
    methods = {sum(c.before.values()): c.method for c in sampler.report_.clusters}
    assert methods == {1010: "random", 300: "cnn", 5: "kept whole"}


def test_maxabs_sees_outlier_that_sample_would_miss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300_000, 3)), rng.random(300_000) < 0.01
    X[np.flatnonzero(~y)[1234], 0] = 100
    ratios = (
        decomposition.PCA().fit(X / np.abs(X).max(axis=0)).explained_variance_ratio_
    )
    sampler = Sampler(scaler="maxabs", random_state=0).fit(X, y)
    assert sampler.n_components_ == (ratios >= 0.01).sum() == 2


def test_boundary_share_moves_rows_to_boundary():
    X, y = make_blobs([6000, 100], centers=[[0, 0], [3, 3]], random_state=0)
    is_near = cdist(X, X[y == 1]).min(axis=1) < 0.7
    shares = {
        s: is_near[rows[y[rows] == 0]].mean()
        for s in (0, 0.3, 0.9, "auto")
        for rows in [sample_indices(X, y, boundary_share=s)]
    }
    assert shares[0] == pytest.approx(is_near[y == 0].mean(), abs=0.03)
    assert shares[0] < shares[0.3] < shares[0.9]
    assert shares["auto"] > 2 * shares[0]


def test_small_distant_group_is_sampled():
    centers = [[0, 0], [-30, 0], [0, -30], [2, 2]]
    X, blob = make_blobs([5000, 40, 40, 50], centers=centers, random_state=0)
    for seed in range(5):
        assert set(blob[sample_indices(X, blob == 3, random_state=seed)]) == {
            0,
            1,
            2,
            3,
        }


def test_sample_outperforms_random_undersampling():
    X, y = make_classification(
        30_000, 12, n_informative=6, weights=[0.99], flip_y=0, random_state=1
    )

    def compute_score(sampler):
        model = make_pipeline(sampler, KNeighborsClassifier(9)).fit(X[::2], y[::2])
        return average_precision_score(y[1::2], model.predict_proba(X[1::2])[:, 1])

    diversified, random = (
        np.mean([compute_score(cls(random_state=seed)) for seed in range(3)])
        for cls in (Sampler, under_sampling.RandomUnderSampler)
    )
    assert diversified > random + 0.03


@pytest.mark.parametrize("partition_rows", [2**19, 500, 20])
def test_weighted_sums_are_unbiased(partition_rows, monkeypatch):
    monkeypatch.setattr(annotation, "CHUNK_ROWS", partition_rows)
    value = X[:, 0] + X[:, 1] ** 2 + np.arange(len(Y)) / 300
    sums = []
    for seed in range(25):
        sampler = Sampler(sampling_strategy={0: 40}, random_state=seed).fit(X, Y)
        assert len(sampler.sample_indices_) == 40 + N_MINORITY
        sums.append(value[sampler.sample_indices_] @ sampler.sample_weight_)
    assert abs(np.mean(sums) - value.sum()) < 3.5 * np.std(sums) / 5


def test_labels_are_nearest_centres_of_embedding():
    X, blob = make_blobs([3000, 3000, 3000], 4, random_state=0, cluster_std=0.3)
    y = np.arange(9000) % 50 == 0
    for clusterer in ("kmeans", cluster.AgglomerativeClustering()):
        sampler = Sampler(clusterer=clusterer, n_clusters=3, random_state=0).fit(X, y)
        assert len(set(zip(blob, sampler.labels_, strict=True))) == 3
        assert sampler.embed(X).shape == (9000, sampler.n_components_)


def test_clusterer_keeps_its_own_labels_with_outlier():
    data, clusterer = X.copy(), cluster.AgglomerativeClustering(6)
    data[5] = 1e7
    sampler = Sampler(
        scaler="passthrough", projector="passthrough", clusterer=clusterer
    )
    assert (
        adjusted_rand_score(sampler.fit(data, Y).labels_, clusterer.fit_predict(data))
        == 1
    )


def test_noise_is_labelled_and_not_counted():
    sampler = Sampler(clusterer=cluster.DBSCAN(0.3)).fit(X, Y)
    assert sampler.labels_.min() == -1
    assert sampler.n_clusters_ == len(set(sampler.labels_)) - 1
    assert "noise" in repr(sampler.report_)


@pytest.mark.parametrize("strategy", ["auto", "natural"])
def test_one_seed_gives_same_rows_for_any_n_jobs(strategy, monkeypatch):
    monkeypatch.setattr(annotation, "CHUNK_ROWS", 30_000)
    X, y = make_classification(70_000, 6, weights=[0.995], flip_y=0, random_state=0)
    one, *others = (
        sample_indices(X, y, sampling_strategy=strategy, n_jobs=n) for n in (1, 3, None)
    )
    for rows in others:
        assert_array_equal(rows, one)


def test_thread_limit_is_restored():
    # In a new process: a limit set here would keep other threads from setting one.
    code = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from imbsample import DiversifiedUnderSampler as Sampler
X = np.random.default_rng(0).normal(size=(20_000, 4))
before = threadpool_info()
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: Sampler().fit(X, X[:, 0] > 2), range(8)))
Sampler().fit(X, X[:, 0] > 2)
assert threadpool_info() == before
"""
    thread_limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | thread_limits, check=True
    )


def test_n_clusters_reaches_end_of_pipeline():
    clusterer = make_pipeline(preprocessing.StandardScaler(), cluster.KMeans())
    assert Sampler(clusterer=clusterer, n_clusters=3).fit(X, Y).n_clusters_ == 3


def test_report_names_selection_methods():
    X, blob = make_blobs(
        [900, 300, 30], centers=[[0, 0], [99, 0], [99, 1]], random_state=0
    )
    report = Sampler(n_clusters=2, random_state=0).fit(X, blob == 2).report_
    methods = {c.before[False]: c.method for c in report.clusters}
    assert methods == {900: "pilot + spread", 300: "pilot + cnn + spread"}
    assert "hit its limit" in repr(Sampler(max_clusters=2).fit(X, blob == 2).report_)
    assert Sampler(elbow_tol=2.0).fit(X, blob == 2).report_.found_elbow


def test_clone_and_pickle():
    sampler = Sampler(random_state=0).fit(X, Y)
    assert_array_equal(
        clone(sampler).fit(X, Y).sample_indices_, sampler.sample_indices_
    )
    copy = pickle.loads(pickle.dumps(sampler))
    assert repr(copy.report_) == repr(sampler.report_)
    assert_array_equal(copy.embed(X), sampler.embed(X))


def test_inside_pipeline_search_and_bagging():
    model = make_pipeline(Sampler(random_state=0), LogisticRegression())
    assert cross_val_score(model, X, Y, scoring="roc_auc").mean() > 0.85
    grid = {"diversifiedundersampler__sampling_strategy": [0.01, 0.5, "natural"]}
    search = GridSearchCV(model, grid, scoring="roc_auc", error_score="raise").fit(X, Y)
    assert search.best_score_ > 0.85
    bagging = BalancedBaggingClassifier(sampler=Sampler(), random_state=0).fit(X, Y)
    assert len({tuple(m[0].sample_indices_) for m in bagging.estimators_}) == 10


def test_report_and_progress(capsys):
    y = np.where(Y, "<b>fraud</b>", "ok")
    sampler = Sampler(verbose=True, random_state=0).fit(X, y)
    assert "100%" in capsys.readouterr().err
    report = sampler.report_
    assert report.before == Counter(y.tolist())
    for label, _, before, after in report.clusters:
        in_cluster = sampler.labels_ == label
        assert Counter(before) == Counter(y[in_cluster])
        assert Counter(after) == Counter(
            y[sampler.sample_indices_][in_cluster[sampler.sample_indices_]]
        )
    assert report.variance_curve.sum() == pytest.approx(1)
    assert len(report.elbow_curve) >= sampler.n_clusters_
    assert "<b>fraud</b>" in repr(report)
    assert "&lt;b&gt;fraud" in report._repr_html_()
    assert "<b>" not in report._repr_html_()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("sampling_strategy", v) for v in ("minority", 0, 1.5, True, [0], np.nan)),
        *(("sampling_strategy", v) for v in ({0: -1}, {0: 2.5}, {7: 3}, lambda y: 3)),
        ("scaler", "minmax"),
        ("scaler", preprocessing.StandardScaler),
        ("projector", None),
        ("min_variance_ratio", 2),
        ("clusterer", LogisticRegression()),
        ("n_clusters", 0),
        ("max_clusters", 2.5),
        ("elbow_tol", -1),
        ("mixed_sampler", "enn"),
        ("mixed_sampler", over_sampling.RandomOverSampler()),
        ("mixed_sampler", under_sampling.ClusterCentroids()),
        ("pure_sampler", "grid"),
        ("seed_multiplier", np.inf),
        ("n_neighbors", 0),
        ("random_fraction", 1.1),
        ("boundary_share", "half"),
        ("random_state", "seed"),
        ("n_jobs", 0),
        ("verbose", "yes"),
    ],
)
def test_error_names_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        sample_indices(**{name: value})
