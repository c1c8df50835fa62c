"""The sampler through each interface, shape and option, against random sampling."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import NearMiss, RandomUnderSampler, TomekLinks
from scipy import sparse
from sklearn import cluster, decomposition, preprocessing
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks.speed import generate_blobs
from benchmarks.timing import measure_seconds, save_results
from imbsample import DiversifiedUnderSampler

ROW_COUNT = 200_000
OPTIONS = [
    *({"scaler": name} for name in ("maxabs", "standard", "robust", "passthrough")),
    {"scaler": preprocessing.MinMaxScaler()},
    {"projector": "passthrough"},
    {"projector": decomposition.TruncatedSVD(5)},
    {"n_clusters": 200},
    {"max_clusters": 50},
    {"clusterer": cluster.MiniBatchKMeans()},
    {"clusterer": cluster.AgglomerativeClustering(8)},
    {"clusterer": cluster.DBSCAN()},
    {"mixed_sampler": "random"},
    {"mixed_sampler": NearMiss()},
    {"mixed_sampler": TomekLinks()},
    {"pure_sampler": "random"},
    {"n_neighbors": 5},
    {"boundary_share": 0},
    {"boundary_share": 0.5},
    {"pilot": "boosted"},
    {"tilt": 0},
    {"max_rows": 10_000},
    {"features": [0, 1, 2, 3]},
    {"sampling_strategy": 0.1},
    {"sampling_strategy": "natural"},
    {"sampling_strategy": "natural", "n_neighbors": 5},
]


def make_mixed_frame(X):
    rng, frame = np.random.default_rng(0), pd.DataFrame(X[:, :20]).add_prefix("x")
    frame["x0"] = frame["x0"].mask(frame["x1"] > 1)
    for j in range(20, 26):
        frame[f"text{j}"] = np.array(list("abcdef"))[np.abs(X[:, j]).astype(int) % 6]
    frame["id"] = pd.Categorical(rng.integers(100_000, size=len(X)).astype(str))
    frame["time"] = pd.to_datetime(1.7e9 + rng.integers(10**7, size=len(X)), unit="s")
    frame["count"] = pd.array(rng.integers(9, size=len(X)), dtype="Int64")
    return frame


def make_sparse_matrix(n_rows, n_columns, per_row=30):
    rng = np.random.default_rng(0)
    indices = (n_columns * rng.random(n_rows * per_row) ** 3).astype(np.int32)
    starts = np.arange(n_rows + 1, dtype=np.int32) * per_row
    X = sparse.csr_array(
        (rng.random(len(indices)), indices, starts), (n_rows, n_columns)
    )
    X.sum_duplicates()
    return X


def iter_inputs():
    X, y = generate_blobs(ROW_COUNT)
    yield "float32", X, y
    yield "float64", X.astype(float), y
    yield "text labels", X, np.array(["ok", "fraud"], dtype=object)[y]
    yield "pandas", pd.DataFrame(X), pd.Series(y)
    yield "polars", pl.DataFrame(X), pl.Series(y)
    yield "pyarrow", pl.DataFrame(X).to_arrow(), y
    yield "pandas, mixed types", make_mixed_frame(X), y
    yield (
        "pandas, mixed types, 500 rows",
        make_mixed_frame(X[:500]),
        generate_blobs(500, minority_share=0.1)[1],
    )
    yield "polars, mixed types", pl.from_pandas(make_mixed_frame(X)), y
    for width in (200, 5000, 10**6):
        yield f"sparse, {width:,} columns", make_sparse_matrix(ROW_COUNT, width), y
    small_matrix, rows = make_sparse_matrix(4000, 3000), np.arange(4000) % 40 == 0
    frame = pd.DataFrame(small_matrix.toarray()).astype(pd.SparseDtype(float, 0))
    yield "sparse, 4,000 x 3,000", small_matrix, rows
    yield "pandas sparse frame, 4,000 x 3,000", frame, rows
    days = pd.Series(np.datetime64("2024-01-01") + np.arange(ROW_COUNT) % 365)
    yield "pandas, date objects", pd.DataFrame(X).assign(day=days.dt.date), y
    yield "polars, a column of vectors", pl.Series("v", X).to_frame(), y
    documents = [" ".join(f"w{int(9 * v)}" for v in row) for row in X[:20_000]]
    yield "20,000 documents", documents, y[:20_000]
    yield "100 distinct rows", X[np.arange(ROW_COUNT) % 100], y
    for n_rows in (500, 20_000, 5_000_000):
        yield f"{n_rows:,} rows", *generate_blobs(n_rows, minority_share=0.05)
    for n_rows, width in ((ROW_COUNT, 5), (ROW_COUNT, 500), (20_000, 5000)):
        yield f"{n_rows:,} x {width:,}", *generate_blobs(n_rows, width)
    for minority_share in (0.0001, 0.3):
        yield (
            f"{minority_share:.2%} minority",
            *generate_blobs(ROW_COUNT, minority_share=minority_share),
        )
    for n_classes in (5, 50):
        X, y = generate_blobs(ROW_COUNT, minority_share=0.015, n_classes=n_classes)
        y[np.flatnonzero(y == 1)[100:]] = 0  # now every other class must shrink
        yield f"{n_classes} classes", X, y


def time_case(case, diversified, random):
    diversified = measure_seconds(diversified, 3)
    try:
        random = measure_seconds(random, 3)
    except TypeError, ValueError:  # it does not take every container
        random = np.nan
    return {
        "case": case,
        "imbsample_s": diversified,
        "rus_s": random,
        "time_over_rus": diversified / random,
    }


def make_search_call(sampler, X, y):
    model = make_pipeline(sampler, LogisticRegression())
    grid = {"logisticregression__C": [0.1, 1]}
    return partial(GridSearchCV(model, grid, scoring="roc_auc", n_jobs=2).fit, X, y)


def time_methods():
    """Time the sampler's other calls and `fit`, on small and large frames."""
    for n_rows in (2000, ROW_COUNT):
        X, y = generate_blobs(n_rows, minority_share=0.02)
        frame, weights = make_mixed_frame(X), 1 + np.arange(n_rows) % 7
        sampler, by = DiversifiedUnderSampler(), ["text20"]
        draws = sampler.draws(frame, y)
        calls = {
            "`fit`": partial(DiversifiedUnderSampler().fit, frame, y),
            "`fit` with `stratify`": partial(
                DiversifiedUnderSampler(stratify=by).fit, frame, y
            ),
            "`fit` with `sample_weight`": partial(
                DiversifiedUnderSampler().fit, frame, y, weights
            ),
            "one more of `draws`": partial(next, draws),
            "`offset`": partial(sampler.offset, frame),
            "`coverage`": partial(sampler.coverage, frame, y, by),
        }
        for name, call in calls.items():
            yield {"call": name, "rows": n_rows, "seconds": measure_seconds(call, 3)}


def main():
    warnings.simplefilter("ignore")
    rows, random = [], RandomUnderSampler().fit_resample
    for case, X, y in iter_inputs():
        diversified = DiversifiedUnderSampler().fit_resample
        rows.append(time_case(case, partial(diversified, X, y), partial(random, X, y)))
    X, y = generate_blobs(ROW_COUNT)
    for option in OPTIONS:
        diversified = DiversifiedUnderSampler(**option).fit_resample
        case = ", ".join(f"{name}={value!r}" for name, value in option.items())
        rows.append(time_case(case, partial(diversified, X, y), partial(random, X, y)))
    searches = (
        make_search_call(s, X, y)
        for s in (DiversifiedUnderSampler(), RandomUnderSampler())
    )
    rows.append(time_case("GridSearchCV(n_jobs=2)", *searches))
    save_results(rows, "sampler_cases")
    save_results(list(time_methods()), "sampler_calls")


if __name__ == "__main__":
    main()
