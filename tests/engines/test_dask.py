import os
from collections import Counter
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_classification
from threadpoolctl import threadpool_info, threadpool_limits

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample.dask import _collections, _resample, fit_resample

X, Y = make_classification(6000, 5, weights=[0.97], flip_y=0, random_state=0)
N_MINORITY = int(Y.sum())


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=[2**25, 0], ids=["persisted", "recomputed"])
def persist_limit(request, monkeypatch):
    monkeypatch.setattr(_resample, "MAX_PERSISTED_VALUES", request.param)


def make_arrays(X=X, y=Y, rows=1000):
    return da.from_array(X, (rows, -1)), da.from_array(y, rows)


@settings(max_examples=15)
@given(
    boundaries=st.lists(st.sampled_from([0, 1, 7, 300, 590, 600]), max_size=6),
    sample_size=st.sampled_from([1, 3, 40, 559, 9999]),
    by_class=st.booleans(),
)
def test_exact_counts_for_empty_and_uneven_partitions(
    boundaries, sample_size, by_class
):
    y = np.repeat([0, 1, 2], [560, 30, 10])
    if not by_class:
        np.random.default_rng(0).shuffle(y)
    rows = tuple(np.diff([0, *sorted(boundaries), 600]).tolist())
    sampler = Sampler(sampling_strategy={0: sample_size, 1: 20}, random_state=0)
    lazy = fit_resample(
        sampler, da.from_array(X[:600], (rows, 2)), da.from_array(y, 99)
    )
    X_kept, y_kept, indices = dask.compute(*lazy, sampler.sample_indices_)
    assert np.bincount(y_kept).tolist() == [min(sample_size, 560), 20, 10]
    assert sampler.report_.after == Counter(y_kept.tolist())
    assert (np.diff(indices) > 0).all()
    assert_array_equal(X_kept, X[indices])
    assert_array_equal(y_kept, y[indices])


def test_parquet_in_and_out_with_unknown_lengths_and_categories(
    tmp_path, persist_limit
):
    frame = pd.DataFrame(X).add_prefix("x")
    frame["id"] = 2**60 + np.arange(len(Y))
    frame["shop"] = (np.arange(len(Y)) // 1500).astype(str)
    frame["x0"] = frame["x0"].mask(X[:, 1] > 1)
    frame["label"] = np.where(Y, "fraud", "ok")
    frame = frame.sort_values("label", ascending=False, kind="stable")
    for i in range(6):  # every file restarts the index; all frauds are in the last
        frame[i * 1000 :][:1000].to_parquet(tmp_path / f"{i}.parquet", index=False)
    data = dd.read_parquet(tmp_path).astype({"shop": "category", "label": "category"})
    data = data[(data["id"] > 2**60 + 1100) | (data["label"] == "fraud")]
    sampler = Sampler(sampling_strategy=0.5, random_state=0)
    X_kept, y_kept = fit_resample(sampler, data.drop(columns="label"), data["label"])
    assert isinstance(X_kept, dd.DataFrame)
    computed = data.compute()
    expected = computed.iloc[sampler.sample_indices_.compute()]
    actual = X_kept.assign(label=y_kept)
    pd.testing.assert_frame_equal(actual.compute(), expected, check_categorical=False)
    out = actual.assign(weight=sampler.sample_weight_)
    out.to_parquet(tmp_path / "out")
    out = pd.read_parquet(tmp_path / "out")
    assert Counter(out["label"]) == {"ok": 2 * N_MINORITY, "fraud": N_MINORITY}
    assert out["weight"].sum() == pytest.approx(len(computed))
    assert sampler.feature_names_in_.tolist() == list(X_kept.columns)


def test_arrays_of_unknown_length_and_sparse_blocks(persist_limit):
    data, y = make_arrays()
    mask = data[:, 0] > -1
    X_kept, y_kept = fit_resample(Sampler(), data[mask], y[mask])
    assert X_kept.shape == (2 * Y[X[:, 0] > -1].sum(), 5) == X_kept.compute().shape
    assert y_kept.compute().mean() == 0.5
    dense_sampler, sparse_sampler = Sampler(random_state=0), Sampler(random_state=0)
    fit_resample(dense_sampler, data, y)
    out = fit_resample(sparse_sampler, data.map_blocks(sparse.csr_matrix), y)[
        0
    ].compute()
    assert_array_equal(out.toarray(), X[dense_sampler.sample_indices_.compute()])


def test_sample_concentrates_in_boundary_partition():
    X, y = make_blobs([20_000, 200], centers=[[0, 0], [3, 3]], random_state=0)
    order = np.argsort(X.sum(axis=1))
    X, y = X[order], y[order]
    is_near = (cdist(X, X[y == 1]).min(axis=1) < 0.5) & (y == 0)
    sampler = Sampler(random_state=0)
    in_memory = is_near[sampler.fit(X, y).sample_indices_].sum()
    fit_resample(sampler, *make_arrays(X, y, 2500))
    assert is_near[sampler.sample_indices_.compute()].sum() == pytest.approx(
        in_memory, 0.25
    )
    assert not hasattr(sampler, "labels_")


def test_small_cluster_is_sampled_proportionally_across_many_partitions():
    X, blob = make_blobs(
        [40_000, 200, 200], centers=[[0, 0], [-40, 0], [3, 3]], random_state=0
    )
    kept = []
    for seed in range(4):
        sampler = Sampler(n_clusters=6, random_state=seed)
        fit_resample(sampler, *make_arrays(X, blob == 2, 2000))
        kept.append((blob[sampler.sample_indices_.compute()] == 1).sum())
    assert 1 <= np.mean(kept) <= 6  # one from each partition would be 20


def test_client_sees_bounded_sample_of_large_minority_class(monkeypatch):
    row_counts, concat_blocks = [], _collections.concat_blocks
    monkeypatch.setattr(
        _collections,
        "concat_blocks",
        lambda p: row_counts.append(sum(map(len, p))) or concat_blocks(p),
    )
    data = da.random.default_rng(0).normal(size=(200_000, 3), chunks=(50_000, 3))
    _, y_kept = fit_resample(Sampler(), data, data[:, 0] > 0.5)
    assert y_kept.mean().compute() == 0.5
    assert len(y_kept) > 100_000
    assert row_counts[0] < 10_000


@pytest.mark.parametrize(("by_class", "expected"), [(False, 64 + 16), (True, 128)])
def test_only_some_partitions_are_read_for_sample(by_class, expected):
    reads = []
    y = np.arange(64_000) >= 63_000 if by_class else np.arange(64_000) % 10 == 0
    data, lazy_y = make_arrays(
        np.random.default_rng(0).normal(size=(64_000, 2)) + y[:, None], y
    )
    data = data.map_blocks(lambda block: reads.append(1) or block, meta=X[:0, :2])
    y_kept = fit_resample(Sampler(random_state=0), data, lazy_y)[1].compute()
    assert np.bincount(y_kept).tolist() == [y.sum(), y.sum()]
    assert len(reads) == expected


def test_same_rows_on_any_cluster_and_after_worker_failure(tmp_path):
    local_sampler = Sampler(random_state=0)
    expected = fit_resample(local_sampler, *make_arrays())[0].compute()

    def exit_on_second_read(block, directory, block_id=None):
        if block_id == (4, 0):
            reads = len(list(Path(directory).iterdir()))
            Path(directory, str(reads)).touch()
            if reads == 1:  # the annotation pass
                os._exit(1)
        return block

    data, y = make_arrays()
    data = data.map_blocks(exit_on_second_read, str(tmp_path), meta=X[:0])
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    sampler = Sampler(random_state=0)
    with (
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler="distributed"),
    ):
        assert_array_equal(fit_resample(sampler, data, y)[0].compute(), expected)
        client.wait_for_workers(2, timeout=60)
        for data in (
            make_merged_table(),
            make_table().shuffle("key"),
        ):  # shuffled between the workers
            X_kept, y_kept = fit_resample(other := Sampler(), data[["id"]], data["y"])
            assert_array_equal(Y[X_kept["id"].compute()], y_kept.compute())
            with pytest.raises(ValueError, match="no stable order"):
                other.sample_indices_.compute()
    assert len(list(tmp_path.iterdir())) >= 3
    assert repr(sampler.report_) == repr(local_sampler.report_)


def test_in_memory_fit_resample_rejects_dask():
    data, y = make_arrays()
    for pair in ((data, Y), (X, y), (dd.from_dask_array(data), Y)):
        with pytest.raises(ValueError, match=r"imbsample\.dask\.fit_resample"):
            Sampler().fit_resample(*pair)


@pytest.mark.parametrize(
    ("sampler", "data", "message"),
    [
        (Sampler(n_clusters=0), make_arrays(), "n_clusters"),
        (RandomUnderSampler(), make_arrays(), "must be a DiversifiedUnderSampler"),
        (Sampler(), (X, Y), "must be a Dask"),
        (Sampler(), make_arrays(y=Y * 0), "one class"),
        (Sampler(), make_arrays(y=Y[:-1]), "is not aligned"),
        (Sampler(), make_arrays(y=Y[:-1000]), "6 partitions"),
        (Sampler(), (make_arrays()[0], "y"), "must be a Dask DataFrame"),
        (Sampler(), (*make_arrays(), "weight"), "sample_weight_"),
    ],
)
def test_clear_errors(sampler, data, message):
    with pytest.raises(ValueError, match=message):
        fit_resample(sampler, *data)


def make_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y, id=range(len(Y)))
    return dd.from_pandas(frame.assign(key=rng.integers(50, size=len(Y))), 6)


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda t: t.merge(
            dd.from_pandas(pd.DataFrame({"key": range(50)}), 5), on="key"
        ),
        lambda t: t.set_index("key"),
        lambda t: t.sort_values("key"),
        lambda t: t.repartition(partition_size="40kB"),
        lambda t: t.repartition(partition_size="200kB"),
        lambda t: t.shuffle("key").reset_index(drop=True),
        lambda t: t.map_partitions(lambda p: p.sample(frac=1, ignore_index=True)),
    ],
)
def test_labels_remain_aligned_after_shuffle(rearrange, tmp_path):
    make_table().to_parquet(tmp_path, write_index=False)
    data = rearrange(dd.read_parquet(tmp_path))
    with dask.config.set(scheduler="threads"):
        X_kept, y_kept = fit_resample(Sampler(), data.drop(columns="y"), data["y"])
        kept = fit_resample(Sampler(), data, "y").compute()
        for ids, labels in (
            (X_kept["id"].compute(), y_kept.compute()),
            kept[["id", "y"]].T.values,
        ):
            assert_array_equal(Y[ids], labels)
            assert labels.sum() == N_MINORITY == len(set(ids)) / 2


def make_merged_table():
    return make_table().merge(
        dd.from_pandas(pd.DataFrame({"key": range(50)}), 6), on="key"
    )


def make_reordered_table():
    return make_table().map_partitions(lambda p: p.sample(frac=1, ignore_index=True))


@pytest.mark.parametrize("make", [make_merged_table, make_reordered_table])
def test_possibly_misaligned_arrays_are_rejected_until_persisted(make):
    def to_arrays(data):
        return (
            part.to_dask_array(lengths=True) for part in (data[["x0", "id"]], data.y)
        )

    with pytest.raises(ValueError, match="persist"):
        fit_resample(Sampler(), *to_arrays(make()))
    X_kept, y_kept = dask.compute(
        *fit_resample(Sampler(), *to_arrays(make().persist()))
    )
    assert_array_equal(Y[X_kept[:, 1].astype(int)], y_kept)


@pytest.mark.parametrize(
    "make",
    [make_merged_table, make_reordered_table, lambda: make_table().shuffle("key")],
)
def test_sample_indices_index_sample_or_are_rejected(make):
    sampler, data = Sampler(), make()
    fit_resample(sampler, data.drop(columns="y"), data["y"])
    with pytest.raises(ValueError, match="persist"):
        sampler.sample_indices_.compute()
    data = data.persist()
    X_kept, _ = fit_resample(sampler, data.drop(columns="y"), data["y"])
    ids = data["id"].compute().to_numpy()[sampler.sample_indices_.compute()]
    assert_array_equal(ids, X_kept["id"].compute())


def test_known_divisions_and_index_are_preserved(persist_limit):
    data = make_table().set_index("id", sorted=True)
    kept = fit_resample(Sampler(), data, "y", "weight")
    assert kept.divisions == data.divisions
    tail = kept.loc[4500:].compute()
    assert_array_equal(tail["x0"], X[tail.index, 0])
    assert tail["y"].sum() == Y[4500:].sum()


def test_stratify_by_column_of_array():
    shop = np.minimum(np.arange(len(Y)), 20)
    sampler = Sampler(stratify=5, features=[0, 1], random_state=0)
    X_kept, _ = fit_resample(sampler, *make_arrays(np.column_stack([X, shop])))
    assert set(X_kept[:, 5].compute()) == set(shop)


def test_callers_blas_threads_are_restored():
    with threadpool_limits(2, "blas"), dask.config.set(scheduler="threads"):
        before = threadpool_info()
        fit_resample(Sampler(), *make_arrays(rows=300))[0].compute()
        after = threadpool_info()[: len(before)]
    assert [p["num_threads"] for p in after] == [p["num_threads"] for p in before]


def test_rows_reordered_before_recomputation_are_rejected(monkeypatch):
    monkeypatch.setattr(_resample, "MAX_PERSISTED_VALUES", 0)
    data = make_reordered_table()
    X_kept, _ = fit_resample(Sampler(), data.drop(columns="y"), data["y"])
    with pytest.raises(ValueError, match="persist"):
        X_kept.compute()


@pytest.mark.parametrize(
    "columns", [pd.RangeIndex(2), pd.MultiIndex.from_product([["y"], ["a", "b"]])]
)
def test_objects_and_any_column_names_are_preserved(columns):
    frame = pd.DataFrame(
        {"x": X[:, 0], "day": pd.date_range("2000", periods=len(Y)).date}
    )
    frame = frame.set_axis(columns, axis=1)
    with dask.config.set({"dataframe.convert-string": False}):
        data, y = dd.from_pandas(frame, 3), dd.from_pandas(pd.Series(Y), 3)
    sampler = Sampler()
    kept = fit_resample(sampler, data, y)[0].compute()
    pd.testing.assert_frame_equal(kept, frame.iloc[sampler.sample_indices_.compute()])
