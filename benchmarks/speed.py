"""The sampler against its peers, with default settings and all cores."""

import argparse
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from imblearn import under_sampling as peers
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import maxabs_scale

from benchmarks import datasets
from benchmarks.timing import limit_cpu_time, measure_seconds, save_results
from imbsample import DiversifiedUnderSampler, stages

TIMEOUT_SECONDS = 400


def run_published_method(X, y):
    """Run the published demonstration on scikit-learn and imbalanced-learn parts."""
    scaled = maxabs_scale(X)
    pca = PCA().fit(scaled)
    Z = pca.transform(scaled)[:, pca.explained_variance_ratio_ >= 0.005]
    fits = [KMeans(k, random_state=0).fit(Z) for k in range(2, 50)]
    labels = fits[stages.elbow([fit.inertia_ for fit in fits], 0.02) - 1].labels_
    rng, kept = np.random.default_rng(0), []
    for cluster in np.unique(labels):
        rows = np.flatnonzero(labels == cluster)
        seeds = 2 * int(y[rows].sum())
        if seeds == 0:
            rows = rng.choice(rows, -(-len(rows) // 20), replace=False)
        elif seeds < (y[rows] == 0).sum():
            cnn = peers.CondensedNearestNeighbour(n_seeds_S=seeds, random_state=0)
            cnn.fit_resample(Z[rows], y[rows])
            rows = rows[cnn.sample_indices_]
        kept.append(rows)
    return Z[np.concatenate(kept)]


PEERS = {
    "RandomUnderSampler": peers.RandomUnderSampler().fit_resample,
    "NearMiss": peers.NearMiss().fit_resample,
    "ClusterCentroids": peers.ClusterCentroids(random_state=0).fit_resample,
    "CondensedNearestNeighbour": peers.CondensedNearestNeighbour(
        random_state=0
    ).fit_resample,
    "published, from parts": run_published_method,
}


def generate_blobs(
    n_rows, n_columns=30, minority_share=0.01, dtype=np.float32, n_classes=2
):
    """Return overlapping blobs; every class but 0 has `minority_share` of the rows."""
    rng = np.random.default_rng(n_columns)
    y = np.zeros(n_rows, int)
    minority_count = max(2, round(minority_share * n_rows))
    y[: minority_count * (n_classes - 1)] = (
        np.arange(minority_count * (n_classes - 1)) // minority_count + 1
    )
    rng.shuffle(y)
    centers = rng.normal(0, 3 / n_columns**0.5, (4 * n_classes, n_columns))
    X = rng.standard_normal((n_rows, n_columns), dtype)
    X += centers.astype(dtype)[4 * y + rng.integers(4, size=n_rows)]
    return X, y


def time_against_peers(name, X, y, *extra):
    imbsample_seconds = measure_seconds(
        partial(DiversifiedUnderSampler().fit_resample, X, y), 15
    )
    for peer in ("RandomUnderSampler", "NearMiss", *extra):
        row = {"data": name, "rows": len(y), "columns": X.shape[1], "peer": peer}
        try:
            with limit_cpu_time(TIMEOUT_SECONDS):
                peer_seconds = measure_seconds(
                    partial(PEERS[peer], X, y), 3 if "Near" in peer else 15
                )
        except TimeoutError:
            peer_seconds = np.nan
        yield row | {
            "imbsample_s": imbsample_seconds,
            "peer_s": peer_seconds,
            "speed_up": peer_seconds / imbsample_seconds,
        }


def measure_peers(directory):
    slow = {
        "creditcard": ["ClusterCentroids", "published, from parts"],
        "mammography": ["CondensedNearestNeighbour"],
    }
    for name in (*slow, "cover", "give_me_some_credit", "kdd99_r2l", "backdoor"):
        X, y, _ = datasets.load_dataset(directory, name)
        X = X.select_dtypes("number").drop(columns="Time", errors="ignore")
        X = np.ascontiguousarray(X.fillna(X.median()))  # NearMiss takes no NaN
        yield from time_against_peers(name, X, y, *slow.get(name, []))
    for n_columns in (30, 100):
        yield from time_against_peers("generated", *generate_blobs(100_000, n_columns))


def measure_growth():
    for minority_share in (0.01, 0.1):
        for n_rows in (200_000, 2_000_000):
            X, y = generate_blobs(n_rows, minority_share=minority_share)
            run = partial(DiversifiedUnderSampler().fit_resample, X, y)
            row = {
                "rows": n_rows,
                "minority_share": minority_share,
                "seconds": measure_seconds(run, 9),
            }
            row["rus_seconds"] = measure_seconds(
                partial(PEERS["RandomUnderSampler"], X, y)
            )
            tracemalloc.start()
            run()
            yield row | {
                "peak_over_input": tracemalloc.get_traced_memory()[1] / X.nbytes
            }
            tracemalloc.stop()


def measure_demonstration(directory):
    X, y, _ = datasets.load_dataset(directory, "creditcard")
    for seed in range(20):
        sampler = DiversifiedUnderSampler(
            sampling_strategy="natural",
            scaler="maxabs",
            min_variance_ratio=0.005,
            max_clusters=50,
            elbow_tol=0.02,
            seed_multiplier=2,
            pure_sampler="random",
            random_state=seed,
        )
        time = measure_seconds(
            partial(sampler.fit_resample, X.drop(columns="Time"), y), 1
        )
        yield {
            "seed": seed,
            "components": sampler.n_components_,
            "clusters": sampler.n_clusters_,
            "rows": len(sampler.sample_indices_),
            "frauds": sampler.report_.after[1],
            "seconds": time,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data
    warnings.simplefilter("ignore")
    save_results(list(measure_growth()), "speed_growth")
    save_results(list(measure_demonstration(directory)), "demonstration")
    save_results(list(measure_peers(directory)), "speed_peers")


if __name__ == "__main__":
    main()
