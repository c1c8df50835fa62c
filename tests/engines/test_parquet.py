import re
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample.stream import fit_resample

ROW_COUNT = 200
VIEW = pa.string_view()


def make_table(file_index=0, **columns):
    """Return rows with 10% positives, and each of `columns` repeated to fit."""
    ids = np.arange(ROW_COUNT) + file_index * ROW_COUNT
    repeated = {
        name: pa.concat_arrays([pa.array(values)] * (ROW_COUNT // len(values)))
        for name, values in columns.items()
    }
    return pa.table({"id": ids, "y": ids % ROW_COUNT < 20} | repeated)


def write_files(directory, *file_columns):
    directory.mkdir(parents=True, exist_ok=True)
    for index, columns in enumerate(file_columns):
        pq.write_table(make_table(index, **columns), directory / f"{index}.parquet")


def sample_table(table, target="y", **options):
    sampler = Sampler(features=["id"], random_state=0, n_jobs=1, **options)
    return fit_resample(sampler, table, target)


@pytest.mark.parametrize("late", [["ios"], pa.array(["ios"]).dictionary_encode()])
def test_columns_of_all_files_are_kept(tmp_path, late):
    write_files(tmp_path, {"early": [1]}, {"late": late})
    kept = sample_table(tmp_path)
    assert kept.column_names == ["id", "y", "early", "late"]
    assert len(kept) == 80
    for row in kept.to_pylist():
        expected = (1, None) if row["id"] < ROW_COUNT else (None, "ios")
        assert (row["early"], row["late"]) == expected


@pytest.mark.parametrize(
    "values",
    [
        (pa.array([1.5], pa.float32()), pa.array([123456789.12])),
        (pa.array([1], pa.int8()), pa.array([2**40])),
        (pa.array([3]), pa.array([0.25])),
        (pa.array([None], pa.int32()), pa.array([datetime(2026, 1, 1)])),
        (pa.array([None], pa.int32()), pa.array([[0.5]])),
        (pa.array([None], pa.float64()), pa.array(["a"]).dictionary_encode()),
        (pa.array([None]), pa.array(["a"])),
        (pa.array([None], pa.float64()), pa.array(["a"])),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], VIEW)),
        (pa.array([["a"]]), pa.array([["b"]], pa.large_list(VIEW))),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("100.125")])),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us"))),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_promotion_keeps_each_value(tmp_path, values, step):
    values = values[::step]
    write_files(tmp_path, *({"value": array} for array in values))
    kept = sample_table(tmp_path)
    expected = [values[i // ROW_COUNT][0].as_py() for i in kept["id"].to_pylist()]
    assert kept["value"].to_pylist() == expected


@pytest.mark.parametrize(
    ("first", "second", "file_name"),
    [
        ([date(2026, 1, 1)], [datetime(2026, 2, 1, 13, 30)], "1.parquet"),
        ([True], [2], "1.parquet"),
        ([2**53 + 1], [0.5], "0.parquet"),
        ([-1], pa.array([2**63], pa.uint64()), "1.parquet"),
        ([[0.5]], [[Decimal("0.12345678901234567890")]], "1.parquet"),
    ],
)
def test_lossy_promotion_names_file_and_column(tmp_path, first, second, file_name):
    write_files(tmp_path, {"value": first}, {"value": second})
    with pytest.raises(ValueError, match=f"'value' has type .* in '[^']*{file_name}'"):
        sample_table(tmp_path)


def test_categories_of_all_files_exceed_int8_index(tmp_path):
    for index in range(3):
        frame = make_table(index).to_pandas()
        frame["shop"] = pd.Categorical((frame["id"] // 2).astype(str))
        frame.to_parquet(tmp_path / f"{index}.parquet")
    kept = sample_table(tmp_path)
    assert kept["shop"].to_pylist() == [str(i // 2) for i in kept["id"].to_pylist()]


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
@pytest.mark.parametrize(
    "keys", [["007", "02134", "7", None], ["a b/c", "%"], [-1, 3, 0, None], [2**40, 1]]
)
def test_hive_keys_keep_their_values(tmp_path, writer, keys):
    table = make_table(store=keys)
    if writer == "pyarrow":
        pq.write_to_dataset(table, tmp_path, ["store"])
    elif writer == "polars":
        pl.from_arrow(table).write_parquet(tmp_path, partition_by="store")
    else:
        relation = duckdb.connect().from_arrow(table)
        relation.to_parquet(str(tmp_path), partition_by=["store"])
    for source in (tmp_path, tmp_path / "*" / "*.parquet", list(tmp_path.iterdir())):
        kept = sample_table(source, stratify="store")
        assert len(kept) == 40
        expected = table["store"].take(kept["id"])
        assert kept["store"].to_pylist() == expected.to_pylist()


def test_polars_partitions_by_label(tmp_path):
    pl.from_arrow(make_table()).write_parquet(tmp_path, partition_by="y")
    kept = sample_table(tmp_path)
    assert kept["y"].to_pylist() == [i < 20 for i in kept["id"].to_pylist()]
    assert len(kept) == 40


def test_writer_metadata_and_files_without_rows_are_skipped(tmp_path):
    directory = tmp_path / "run=1" / "_events[1]"
    write_files(directory, {}, {})
    write_files(directory / "_temporary", {})
    (directory / "_SUCCESS").touch()
    (directory / ".0.parquet.crc").write_text("crc")
    pq.write_table(pa.table({"id": pa.array([], pa.string())}), directory / "2.parquet")
    for source in (directory, directory.as_uri()):
        assert sample_table(source).shape == (80, 2)
    renamed = directory.rename(tmp_path / "events")
    for source in (renamed / "*", renamed / "**", [renamed, renamed / "0.parquet"]):
        assert sample_table(source).shape == (80, 2)


def test_path_errors_name_path(tmp_path):
    def check_error(path, error_type, text):
        with pytest.raises(error_type, match=re.escape(text)):
            sample_table(path)

    check_error([], ValueError, "empty list")
    check_error(tmp_path / "absent", FileNotFoundError, "absent' in table does not")
    check_error(tmp_path / "*.pq", FileNotFoundError, "*.pq' in table matches no file")
    check_error(tmp_path, ValueError, f"{tmp_path}' has no Parquet files: it is empty")
    write_files(tmp_path, {})
    (tmp_path / "1.parquet").touch()
    check_error(tmp_path, ValueError, "1.parquet' is empty (0 bytes)")
    (tmp_path / "1.parquet").write_text("id,y\n1,0\n2,1\n")
    check_error(tmp_path, ValueError, "1.parquet' as Parquet")


def test_view_types_in_memory_and_in_parquet(tmp_path):
    table = make_table(
        text=pa.array(["a", "longer than twelve bytes", "c", None], VIEW),
        raw=pa.array([b"a", b"b"], pa.binary_view()),
        tags=pa.array([["a"], None], pa.large_list(VIEW)),
        pair=pa.array([{"a": "x"}, {"a": "y"}], pa.struct({"a": VIEW})),
    )
    labels = pa.array(["bad"] * 20 + ["ok"] * 180, VIEW)
    table = table.set_column(1, "y", labels)
    rows = table.to_pylist()
    pq.write_table(table, tmp_path / "0.parquet")
    sampler = Sampler(stratify="text", random_state=0)
    streamed = fit_resample(sampler, tmp_path, "y")
    X = table.drop_columns("y")
    X = X.append_column("kind", X["text"].dictionary_encode())
    X_kept, y_kept = sampler.fit_resample(X, table["y"])
    assert X_kept.schema == X.schema
    for kept in (streamed, X_kept.drop_columns("kind").add_column(1, "y", y_kept)):
        assert len(kept) == 40
        assert kept.schema == table.schema
        assert kept.to_pylist() == [rows[i] for i in kept["id"].to_pylist()]


def test_polars_to_arrow_with_view_types():
    frame = pl.from_arrow(make_table(text=["a", "b"], tags=[["a"], []]))
    frame = frame.with_columns(kind=pl.col("text").cast(pl.Categorical))
    X = frame.drop("y").to_arrow(compat_level=pl.CompatLevel.newest())
    y = pa.array(["bad"] * 20 + ["ok"] * 180, VIEW).dictionary_encode()
    assert X["text"].type == VIEW
    kept, _ = Sampler(stratify="kind", random_state=0).fit_resample(X, y)
    assert kept.to_pylist() == frame.drop("y")[kept["id"].to_pylist()].to_dicts()


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Duration("ns"), pl.Time]
)
def test_polars_nanoseconds_are_distinct_strata(dtype):
    ticks = pl.Series([1000] * 185 + [*range(1001, 1015), None])
    frame = pl.from_arrow(make_table()).with_columns(time=ticks.cast(dtype))
    sampler = Sampler(features=["id"], stratify="time", random_state=0)
    in_memory, _ = sampler.fit_resample(frame.drop("y"), frame["y"])
    for kept in (in_memory, sample_table(frame.lazy(), stratify="time")):
        assert kept["time"].n_unique() == 16


def test_promotion_inside_hive_partitions(tmp_path):
    write_files(tmp_path / "day=1", {"value": [1]})
    write_files(tmp_path / "day=2", {"value": [0.5], "day": [2]})
    write_files(tmp_path / "day=3" / "hour=4", {"value": [None]})
    kept = sample_table(tmp_path).select(["day", "hour", "value"]).to_pylist()
    actual = {tuple(row.values()) for row in kept}
    assert actual == {(1, None, 1.0), (2, None, 0.5), (3, 4, None)}
