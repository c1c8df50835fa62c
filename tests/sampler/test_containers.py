"""The sampler returns each input container unchanged, or raises a clear error."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample.stages import Encoder

N = 2500
X, Y = make_classification(N, 6, weights=[0.96], flip_y=0, random_state=0)
EXPECTED_ROWS = Sampler(random_state=0).fit(X, Y).sample_indices_


def make_mixed_frame():
    rng = np.random.default_rng(0)
    missing = rng.random(N) < 0.1
    steps = pd.Series(rng.integers(10**6, size=N))
    frame = pd.DataFrame(
        {
            "float": np.where(missing, np.nan, X[:, 0]),
            "big": 2**62 + steps,
            "bool": X[:, 1] > 0,
            "nullable": steps.astype("Int32").mask(missing),
            "maybe": pd.Series(X[:, 2] > 0, dtype="boolean").mask(missing),
            "text": pd.Series(rng.choice(["a", "b", "ü"], N)).mask(missing),
            "level": pd.Categorical(steps % 3, categories=range(100_000)),
            "name": pd.Categorical((steps % 4).map(str).mask(missing)),
            "time": pd.to_datetime(1.7e9 + steps, unit="s", utc=True).mask(missing),
            "span": pd.to_timedelta(steps, unit="s").mask(missing),
            "constant": 7.0,
            "empty": np.nan,
            "outlier": np.where(rng.random(N) < 0.002, 1e300, X[:, 3]),
        }
    )
    return frame.set_axis(rng.integers(99, size=N))


@pytest.mark.parametrize(
    "make",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(object),
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=["a", "a", 1, (2, 3), None, "b"]),
        lambda X: pd.DataFrame(X, dtype="Float64"),
        lambda X: pd.DataFrame(X, dtype="float64[pyarrow]"),
        pl.DataFrame,
        lambda X: pl.DataFrame(X).to_arrow(),
        *(
            getattr(sparse, f"{f}_{k}")
            for f in ("csr", "csc", "coo", "lil")
            for k in ("matrix", "array")
        ),
    ],
)
def test_each_container_gives_same_rows_in_input_type(make):
    data, sampler = make(X), Sampler(random_state=0)
    out, _ = sampler.fit_resample(data, Y)
    assert type(out) is type(data)
    assert_array_equal(sampler.sample_indices_, EXPECTED_ROWS)
    values = out.toarray() if sparse.issparse(out) else np.asarray(out, dtype=float)
    assert_array_equal(values, X[EXPECTED_ROWS])
    assert sampler.embed(data).shape[0] == N


@pytest.mark.parametrize("backend", [None, "numpy_nullable", "pyarrow"])
@pytest.mark.parametrize(
    "scaler", ["auto", "maxabs", "standard", "robust", "passthrough"]
)
def test_mixed_pandas_frame_is_preserved_bit_for_bit(backend, scaler):
    frame = make_mixed_frame()
    if scaler != "auto":
        frame["outlier"] = frame["outlier"].clip(upper=1e30)
    if backend:
        frame = frame.drop(columns="outlier").convert_dtypes(dtype_backend=backend)
    y, original = pd.Series(Y, frame.index, name="target"), frame.copy(deep=True)
    sampler = Sampler(scaler=scaler)
    out, y_out = sampler.fit_resample(frame, y)
    rows = sampler.sample_indices_
    pd.testing.assert_frame_equal(out, original.iloc[rows], check_exact=True)
    pd.testing.assert_series_equal(y_out, y.iloc[rows])
    pd.testing.assert_frame_equal(frame, original)
    assert sampler.feature_names_in_.tolist() == frame.columns.tolist()


def test_mixed_polars_and_pyarrow_frames():
    frame = pl.from_pandas(make_mixed_frame().drop(columns="level")).with_columns(
        day=pl.col("time").dt.date(),
        clock=pl.col("time").dt.time(),
        money=pl.col("nullable").cast(pl.Decimal(12, 2)),
        nested=pl.concat_list("bool", "maybe"),
        kind=pl.col("text").cast(pl.Enum(["ü", "b", "a"])),
        nothing=None,
    )
    sampler = Sampler(random_state=0)
    out, y_out = sampler.fit_resample(frame, pl.Series("y", Y))
    rows = sampler.sample_indices_
    assert_frame_equal(out, frame[rows])
    assert y_out.to_list() == Y[rows].tolist()
    table = frame.to_arrow()
    out, y_out = sampler.fit_resample(table, pa.chunked_array([Y[:9], Y[9:]]))
    assert out.equals(table.take(sampler.sample_indices_))
    assert isinstance(y_out, pa.ChunkedArray)
    assert sampler.feature_names_in_.tolist() == frame.columns


DAY = datetime.date(2020, 1, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda g: pd.DataFrame({"c": np.where(g, "x", "y")}),
        lambda g: pd.DataFrame({"c": pd.Categorical(g * 5)}),
        lambda g: pd.DataFrame({"c": pd.to_datetime(1.7e9 + g, unit="s")}),
        lambda g: pd.DataFrame({"c": [Decimal(int(v)) for v in g], "d": [[1]] * N}),
        lambda g: pl.DataFrame({"c": np.where(g, "x", "y")}).cast(pl.Categorical),
        lambda g: pl.DataFrame({"c": [bool(v) for v in g], "d": None}),
        lambda g: pa.table({"c": pa.array(np.where(g, "x", "y")).dictionary_encode()}),
        lambda g: [[DAY + datetime.timedelta(int(v)), None] for v in g],
        lambda g: np.where(g, "x", "y")[:, None],
        lambda g: (1_700_000_000_000 + g)[:, None],
        lambda g: g[:, None].astype("M8[D]"),
        lambda g: g[:, None].astype(bool),
    ],
)
def test_each_column_type_affects_distances(make):
    group = (X[:, 0] > 0).astype(int)
    labels = Sampler(random_state=0).fit(make(group), Y).labels_
    assert len(set(labels)) == len(set(zip(labels, group, strict=True))) == 2


@pytest.mark.parametrize(
    "y",
    [
        Y.astype(bool),
        Y * 2.0 - 1,
        Y * 2**62,
        Y.tolist(),
        Y[:, None],
        np.eye(2, dtype=int)[Y],
        np.where(Y, "rare", "ok"),
        pd.Series(Y, dtype="Int8"),
        pd.Series(Y, dtype="boolean"),
        pd.Series(np.where(Y, "rare", "ok"), dtype="string"),
        pd.Series(pd.Categorical.from_codes(Y + 1, ["unused", "ok", "rare"])),
        pd.get_dummies(Y),
        pl.Series(np.where(Y, "rare", "ok")).cast(pl.Categorical),
        pa.array(Y),
    ],
    ids=lambda y: type(y).__name__,
)
def test_each_label_type(y):
    _, y_out = Sampler(random_state=0).fit_resample(X, y)
    assert type(y_out) is type(y)
    assert getattr(y_out, "dtype", None) == getattr(y, "dtype", None)
    assert_array_equal(np.asarray(y_out), np.asarray(y)[EXPECTED_ROWS])


def measure_peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"scaler": "standard"},
        {"projector": "passthrough"},
        {"sampling_strategy": "natural", "scaler": "maxabs"},
    ],
    ids=str,
)
def test_wide_sparse_input_is_never_densified(params):
    data = sparse.random_array(
        (N, 100_000), density=1e-4, format="csr", random_state=np.random.default_rng(0)
    )
    data.data[::99] = np.nan
    original, sampler = data.copy(), Sampler(**params)
    assert measure_peak_bytes(lambda: sampler.fit(data, Y)) < N * 100_000 * 8 / 10
    assert Y[sampler.sample_indices_].sum() == Y.sum()
    assert_array_equal(data.data, original.data)


def test_memory_stays_under_half_of_input():
    rng = np.random.default_rng(0)
    X, y = rng.random((600_000, 25), np.float32), rng.random(600_000) < 0.1
    assert (
        measure_peak_bytes(lambda: Sampler(n_jobs=2).fit_resample(X, y)) < X.nbytes / 2
    )


def test_read_only_input_with_missing_values_is_not_modified():
    data = np.where(X > 1, np.nan, X)
    data.flags.writeable = False
    out, _ = (sampler := Sampler()).fit_resample(data, Y)
    assert_array_equal(out, data[sampler.sample_indices_])


@pytest.mark.parametrize(
    "params",
    [
        {"scaler": StandardScaler(copy=False)},
        {"scaler": "passthrough", "projector": StandardScaler(copy=False)},
    ],
)
def test_steps_that_work_in_place_do_not_modify_input(params):
    data = X + 50
    Sampler(**params).fit(data, Y)
    assert_array_equal(data, X + 50)


@pytest.mark.parametrize(
    "scaler", ["auto", "maxabs", "standard", "robust", "passthrough"]
)
def test_sentinels_and_global_frame_output(scaler):
    dense = np.where(X > 2.5, np.finfo(np.float32).max, X).astype(np.float32)
    wide = sparse.hstack([X, sparse.csr_array((N, 300))])
    with config_context(transform_output="pandas"):
        for data in (dense, wide):
            assert Sampler(scaler=scaler).fit_resample(data, Y)[1].mean() == 0.5


@pytest.mark.parametrize(
    "make",
    [
        lambda X: pl.Series("v", X).to_frame(),
        lambda X: pl.Series("v", X).arr.to_list().to_frame(),
        lambda X: pl.Series("v", X).to_frame().to_arrow(),
        lambda X: pd.DataFrame({"v": list(X)}),
        lambda X: pd.DataFrame({"v": X.tolist()}),
        lambda X: pd.Series(list(X)),
        lambda X: X.reshape(N, 3, 2),
        lambda X: X.astype(str),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_vectors_images_numeric_strings_and_sparse_frames_are_read(make):
    sampler = Sampler(random_state=0)
    out, _ = sampler.fit_resample(data := make(X), Y)
    assert type(out) is type(data)
    expected = Sampler(random_state=0).fit(X, Y).embed(X)
    assert_allclose(sampler.embed(data), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [object, str])
def test_invalid_tokens_and_masked_entries_are_missing_values(dtype):
    is_missing = np.arange(X.size).reshape(X.shape) % 997 == 0
    expected = Encoder().fit_transform(np.where(is_missing, np.nan, X))
    frame = pd.DataFrame(X, dtype=object).mask(is_missing, "?").astype(dtype)
    for data in (frame, np.ma.array(np.where(is_missing, 1e9, X), mask=is_missing)):
        assert_allclose(Encoder().fit_transform(data), expected)


@pytest.mark.parametrize(
    "make",
    [
        np.asarray,
        pl.DataFrame,
        lambda X: sparse.hstack([X, sparse.csr_array((N, 300))], "csr"),
    ],
)
def test_infinity_is_clipped_for_distances_and_returned_unchanged(make):
    data = X.copy()
    data[np.flatnonzero(Y)[:2], 4] = np.inf, -np.inf
    sampler = Sampler()
    out, _ = sampler.fit_resample(make(data), Y)
    assert np.isinf(out.data if sparse.issparse(out) else np.asarray(out)).sum() == 2
    assert np.isfinite(sampler.embed(make(data))).all()


def test_dense_rows_after_wide_sparse_fit_and_reverse():
    dense = np.hstack([X, np.eye(N, 600)])
    for fitted_on in (dense, sparse.csr_array(dense)):
        sampler = Sampler().fit(fitted_on, Y)
        for method in (sampler.embed, sampler.offset):
            assert_allclose(method(dense), method(sparse.csr_array(dense)), atol=1e-5)


def test_documents_that_resemble_minority_are_kept():
    topic = np.where(Y | (np.arange(N) % 25 == 0), "refund", "hello")
    documents = [f"{word} number{i % 7}" for i, word in enumerate(topic)]
    kept, y = Sampler(tilt=1, random_state=0).fit_resample(documents, Y)
    assert np.mean([d.startswith("refund") for d in np.array(kept)[y == 0]]) > 0.6


def test_transform_accepts_other_dtypes_than_fit():
    days = pd.to_datetime(np.round(100 * X[:, 0]) + 19_000, unit="D")
    frame = pd.DataFrame(
        {"day": days, "n": X[:, 1], "shop": pd.Categorical(np.arange(N) % 7)}
    )
    encoder = Encoder().fit(frame)
    expected = encoder.transform(frame)
    other = frame.assign(
        day=frame["day"].dt.date, n=frame["n"].astype(object), shop=np.arange(N) % 7.0
    )
    assert_allclose(encoder.transform(other), expected)
    for missing in (
        pd.DataFrame({"day": [None], "n": [pd.NA], "shop": [np.nan]}),
        pd.DataFrame({"day": [pd.NaT], "n": ["?"], "shop": ["new"]}),
        pl.DataFrame({"day": [None], "n": [None], "shop": [None]}),
    ):
        [row] = encoder.transform(missing)
        assert_allclose(
            row, [*np.median(expected[:, :2], axis=0), *[0] * 7], rtol=0.01, atol=0.1
        )


def test_list_in_text_column():
    frame = pd.DataFrame({"x": X[:, 0], "z": ["a"] * 5 + [["x"]] + ["b"] * (N - 6)})
    for seed in range(4):
        assert Sampler(random_state=seed).fit_resample(frame, Y)[1].mean() == 0.5


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, np.zeros(N), "only one class"),
        (X, np.where(Y, np.nan, 1), "missing label"),
        (X, ["a", None, "b", "a", "b"] * 500, "missing label"),
        (X, ["a", np.nan, "b", "a", "b"] * 500, "missing label"),
        (X, pd.Series(Y, dtype="boolean").mask(X[:, 0] > 0), "missing label"),
        (X, pl.Series([1, 0, None, 0, 0] * 500), "missing label"),
        (X, np.ma.array(Y, mask=X[:, 0] > 0), "missing label"),
        (X, np.where(Y, np.datetime64("NaT", "D"), Y.astype("M8[D]")), "missing label"),
        (X, np.arange(N), "identifier"),
        (X, X[:, 0], "continuous"),
        (X, np.ones((N, 2)), "Multilabel"),
        (X, Y[1:], "2500 and 2499"),
        (X[:0], Y[:0], "no rows"),
        (X[:, :0], Y, "at least one column"),
        (X[:, 0], Y, "reshape"),
        (pl.DataFrame(X).lazy(), Y, "collect"),
    ],
)
def test_invalid_data_raises_clear_error(X, y, message):
    with pytest.raises(ValueError, match=message):
        Sampler().fit_resample(X, y)
