import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from itertools import count

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample._engine import batches
from imbsample.stream import _resample, _scans, fit_resample

N = 64_000
X = np.random.default_rng(0).normal(size=N)
Y = (X > 1.3).astype(np.int32)
TABLE = pa.table({"id": np.arange(N), "x": X, "y": Y})


def sample_ids(table, **options):
    sampler = Sampler(features=["x"], random_state=0, **options)
    return fit_resample(sampler, table, "y")["id"].to_numpy().tolist()


def test_rows_depend_on_neither_library_nor_batches_nor_threads(monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 2000)
    expected = sample_ids(ds.dataset(TABLE), n_jobs=1)
    assert expected == sorted(expected)
    assert sample_ids(ds.dataset(TABLE.to_batches(777)), n_jobs=2) == expected
    assert sample_ids(pl.from_arrow(TABLE).lazy()) == expected
    assert sample_ids(duckdb.connect().from_arrow(TABLE)) == expected


def test_hive_partitions_filter_and_list_of_files(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, ["y"])
    kept = fit_resample(Sampler(), str(tmp_path), "y")
    assert np.bincount(kept["y"]).tolist() == [Y.sum()] * 2
    assert (Y[kept["id"]] == kept["y"].to_numpy()).all()
    assert len(sample_ids(sorted(tmp_path.glob("*/*")))) == 2 * Y.sum()
    filtered = ds.dataset(tmp_path, partitioning="hive").filter(pc.field("id") < 9000)
    rows = sample_ids(filtered)
    assert max(rows) < 9000
    assert len(rows) == 2 * Y[:9000].sum()


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_sample_reads_only_some_partitions(tmp_path, monkeypatch, library, by_class):
    table = TABLE.sort_by("y") if by_class else TABLE
    if by_class:  # the minority rows are in one partition
        table = table.set_column(2, "y", pa.array(np.arange(N) >= N - 900))
    for i in range(64):
        pq.write_table(table.slice(i * 1000, 1000), tmp_path / f"{i:02}.parquet")
    reads, original = [], _resample.draw_bernoulli_sample
    monkeypatch.setattr(_scans, "PARTITION_SIZE", 1000)
    monkeypatch.setattr(
        _resample,
        "draw_bernoulli_sample",
        lambda *a: reads.append(len(a[0])) or original(*a),
    )
    source = tmp_path if library == "pyarrow" else pl.scan_parquet(tmp_path)
    rows = sample_ids(source, tilt=0)  # a pilot would need half of these few rows
    assert len(rows) == 2 * pc.sum(table["y"]).as_py()
    assert sum(reads) == 2 * N if by_class else sum(reads) <= 1.5 * N


def test_stored_pandas_index_is_not_feature(tmp_path):
    frame = pa.table({"x": np.arange(900.0) % 7, "y": np.arange(900) < 30}).to_pandas()
    frame.sample(frac=1, random_state=0).to_parquet(tmp_path / "rows.parquet")
    sampler = Sampler()
    kept = fit_resample(sampler, tmp_path / "rows.parquet", "y").to_pandas()
    assert sampler.feature_names_in_.tolist() == ["x"]
    assert kept.equals(frame.loc[kept.index])


def test_polars_types_are_preserved():
    n = 3000
    frame = pl.DataFrame({
        "id": range(n),
        "y": pl.Series(np.array(["b", "a"])[Y[:n]], dtype=pl.Enum(["b", "a", "z"])),
        "kind": pl.Series(["a", "b", None] * 1000, dtype=pl.Categorical),
        "vector": np.column_stack([X[:n], X[:n]]),
        "tags": [["a"], [], None] * 1000,
        "price": [Decimal("1.25"), None] * 1500,
        "^at$": pl.Series([datetime(2020, 1, 1)] * n).dt.replace_time_zone("UTC"),
        "pair": [{"a": 1, "b": "c"}] * n,
    })  # fmt: skip
    kept = fit_resample(Sampler(stratify="kind"), frame.lazy(), "y")
    assert_frame_equal(kept, frame[kept["id"]])
    assert len(kept) == 2 * Y[:n].sum()


def test_dictionary_labels_keep_their_type():
    table = TABLE.set_column(2, "y", TABLE["y"].dictionary_encode())
    sampler = Sampler(sampling_strategy={0: 10, 1: 20})
    assert fit_resample(sampler, ds.dataset(table), "y").schema == table.schema
    assert sampler.report_.after == {0: 10, 1: 20}


def test_source_that_can_be_read_once_is_rejected():
    single_pass = duckdb.connect().from_arrow(TABLE.to_reader())
    for table in (TABLE.to_reader(), iter(TABLE.to_batches()), single_pass):
        with pytest.raises((ValueError, duckdb.Error), match="only once"):
            fit_resample(Sampler(), table, "y")


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f[100:],
        lambda f: f.filter((pl.col("y") == 1) | (pl.col("id") % 2 == 0)),
        lambda f: f.with_columns(y=pl.col("y") * 2),
        lambda f: f.with_columns(shop=pl.col("shop") + 1),
        lambda f: f.clear(),
    ],
)
def test_source_that_changes_is_rejected(change):
    passes = count()
    frame = pl.from_arrow(TABLE).with_columns(shop=pl.col("id") % 3).lazy()
    frame = frame.map_batches(lambda f: change(f) if next(passes) > 1 else f)
    with pytest.raises(ValueError, match="in one pass than in another"):
        sample_ids(frame, stratify="shop", sampling_strategy={0: 100})


def test_progress_bar(capsys):
    sample_ids(ds.dataset(TABLE))
    assert capsys.readouterr().err == ""
    sample_ids(ds.dataset(TABLE), verbose=True)
    assert "Scoring: 100%" in capsys.readouterr().err


def test_neither_pandas_nor_dask_is_needed(tmp_path):
    text = pa.array(np.array(["ok", "bad"])[Y])
    day = pa.array(np.arange(N, dtype="int32") % 9).cast(pa.date32())
    table = pa.table({"x": X, "y": text, "text": text, "day": day})
    pq.write_table(table, tmp_path / "t.parquet")
    code = f"""
import sys

class ImportBlocker:
    def find_spec(self, name, *_):
        if name in ("pandas", "dask", "polars", "duckdb"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, ImportBlocker())
import imbsample.stream
sampler = imbsample.DiversifiedUnderSampler(stratify="day")
print(len(imbsample.stream.fit_resample(sampler, {str(tmp_path)!r}, "y", "w", "o")))
"""
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    )
    assert process.stdout == f"{2 * Y.sum()}\n", process.stderr
