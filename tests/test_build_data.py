"""The builder of the benchmark sets, and their checksums."""

import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks import build_data
from benchmarks.build_data import (
    build_datasets,
    check_datasets,
    compute_checksum,
    read_published_checksums,
)
from benchmarks.datasets import (
    LARGE_DATASETS,
    MILLION_DATASETS,
    OTHER_DATASETS,
    SMALL_DATASETS,
    load_dataset,
)

TABLE = pd.DataFrame(
    {
        "count": [1, 2, 3],
        "amount": [0.0, np.nan, 2.5],
        "shop": ["b", None, "a"],
        "vector": list(np.eye(3)),
    }
)


def test_every_set_has_a_published_checksum():
    names = {*LARGE_DATASETS, *MILLION_DATASETS, *OTHER_DATASETS, *SMALL_DATASETS}
    assert names <= set(read_published_checksums())


def test_flights_early_is_built_from_a_given_file(tmp_path, monkeypatch):
    source = {
        "date": pd.to_datetime(["2001-02-01 09:30", "2001-01-01 23:59"]),
        "delay": [-35, -34],
        "distance": [500, 2176],
        "origin": ["ATL", "LAS"],
        "destination": ["SAV", "PHL"],
    }
    pd.DataFrame(source).to_parquet(path := tmp_path / "flights-3m.parquet")
    arguments = ["build_data", str(tmp_path), "--flights", str(path)]
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(SystemExit, match="differ"):
        build_data.main()
    assert pd.read_parquet(tmp_path / "million").to_numpy().tolist() == [
        [1, 0, 23, 2176, "LAS", "PHL", 0],
        [32, 3, 9, 500, "ATL", "SAV", 1],
    ]


def test_checksum_is_independent_of_dtypes(tmp_path):
    types = {"count": "int8", "amount": "float32", "shop": "category"}
    TABLE.assign(amount=[-0.0, -np.nan, 2.5]).astype(types).to_parquet(tmp_path / "t")
    assert compute_checksum(pd.read_parquet(tmp_path / "t")) == compute_checksum(TABLE)


def test_checksum_detects_any_other_change():
    tables = [
        TABLE,
        TABLE[::-1],
        TABLE[:2],
        TABLE.rename(columns={"count": "n"}),
        TABLE.fillna({"amount": 0}),
        TABLE.assign(shop=["c", None, "a"]),
        TABLE.assign(shop=["b", "a", None]),
        TABLE.assign(vector=list(2 * np.eye(3))),
    ]
    assert len({compute_checksum(table) for table in tables}) == len(tables)


def test_a_built_set_loads_and_matches_until_it_is_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["build_data", "--check", str(tmp_path)])
    with pytest.raises(SystemExit, match="holds no benchmark set"):
        build_data.main()

    assert build_datasets(tmp_path, ["accidents_fatal"]) == ["accidents_fatal"]
    X, y, _ = load_dataset(tmp_path, "accidents_fatal")
    assert (X.shape, y.sum()) == ((42_183, 19), 466)
    statuses = check_datasets(tmp_path)
    assert statuses.pop("accidents_fatal") == "matches"
    assert set(statuses.values()) == {"absent"}

    X.assign(target=1 - y).to_parquet(tmp_path / "large" / "accidents_fatal.parquet")
    build_datasets(tmp_path, ["accidents_fatal"])  # does not overwrite a file
    with pytest.raises(SystemExit, match="differ"):
        build_data.main()
