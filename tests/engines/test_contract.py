"""The contract of `fit_resample(sampler, table, "target")` on every engine."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import DBSCAN

from imbsample import DiversifiedUnderSampler as Sampler

N = 12_000


def make_table():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, N))
    risk = x + 0.5 * rng.normal(size=N)
    shop = rng.choice(["north", "south", None], N).astype(object)
    shop[np.flatnonzero(risk < -2)[:2]] = "kiosk"
    return pa.table({
        "id": 2**60 + np.arange(N),
        "x": x,
        "a.b `c`": pa.array(z.astype("float32"), mask=z > 1.5),
        "label": np.where(risk > 2.5, "fraud", "ok"),
        "shop": pa.array(shop, pa.string()),
        "day": [date(2020, 1, 1) + timedelta(i % 400) for i in range(N)],
        "flag": pa.array(z > 0, mask=z < -2),
    })  # fmt: skip


TABLE = make_table()
CLASS_COUNTS = Counter(TABLE["label"].to_pylist())
N_MINORITY = CLASS_COUNTS["fraud"]


def run_sampler(engine, sampler, table, *columns):
    kept = engine.fit_resample(sampler, table, "label", *columns)
    return engine.collect(kept).sort_by("id")


def assert_rows_unchanged(kept, table=TABLE):
    rows = kept["id"].to_numpy() - 2**60
    assert len(set(rows)) == len(rows)
    assert kept.select(table.column_names).to_pylist() == table.take(rows).to_pylist()


def count_labels(kept):
    return Counter(kept["label"].to_pylist())


def test_rows_and_schema_are_preserved_with_weights_and_offsets(
    engine, make_lazy_table
):
    sampler = Sampler(sampling_strategy=0.5, pilot="boosted", tilt=1.0, random_state=0)
    table = make_lazy_table(TABLE)
    kept = run_sampler(engine, sampler, table, "w", "o")
    assert_rows_unchanged(kept)
    assert kept.column_names == [*TABLE.column_names, "w", "o"]
    for name in ("id", "a.b `c`", "day", "flag"):
        assert kept[name].type == TABLE[name].type
    assert (
        count_labels(kept)
        == sampler.report_.after
        == {"fraud": N_MINORITY, "ok": 2 * N_MINORITY}
    )
    assert sampler.report_.before == CLASS_COUNTS
    is_minority = np.array(kept["label"]) == "fraud"
    assert_allclose(kept["w"].to_numpy()[is_minority], 1)
    assert kept["w"].to_numpy().sum() == pytest.approx(N)
    assert_allclose(kept["o"], sampler.offset(kept.drop(["label", "w", "o"])))
    assert kept["x"].to_numpy()[~is_minority].mean() > 0.5  # tilted to the boundary
    assert run_sampler(engine, sampler, table, "w", "o").equals(kept)


@pytest.mark.parametrize(
    "boundaries", [(0, 1, 1, 60, N - 1, N), ()], ids=["uneven", "one"]
)
def test_exact_counts_with_class_sorted_partitions(engine, make_lazy_table, boundaries):
    sampler = Sampler(max_rows=777, features=["x"], random_state=1)
    kept = run_sampler(
        engine, sampler, make_lazy_table(TABLE.sort_by("label"), boundaries)
    )
    assert_rows_unchanged(kept)
    assert count_labels(kept) == {"fraud": N_MINORITY, "ok": 777 - N_MINORITY}
    assert sampler.n_components_ == 1


def test_each_explicit_stratum_is_sampled_and_keeps_its_total_weight(
    engine, make_lazy_table
):
    sampler = Sampler(stratify=["shop", "flag"], features=["x", "day"], random_state=0)
    kept = run_sampler(engine, sampler, make_lazy_table(TABLE), "w")
    keys = ["label", "shop", "flag"]
    actual, expected = (
        {tuple(row.values())[:3]: row["w_sum"] for row in sums.to_pylist()}
        for sums in (
            frame.select([*keys, "w"]).group_by(keys).aggregate([("w", "sum")])
            for frame in (kept, TABLE.append_column("w", pa.repeat(1.0, N)))
        )
    )
    assert actual == pytest.approx(expected)
    assert count_labels(kept) == {"fraud": N_MINORITY, "ok": N_MINORITY}


def test_three_classes_callable_and_clusterer_with_no_predict(engine, make_lazy_table):
    x = TABLE["x"].to_numpy()
    table = TABLE.set_column(3, "label", pa.array(np.digitize(x, [-1, 2.3]) * 5))
    n_minority = int((x >= 2.3).sum())
    sampler = Sampler(
        sampling_strategy=lambda y: {0: 50, 5: int((y == 10).sum())},
        clusterer=DBSCAN(),
        random_state=0,
    )
    kept = run_sampler(engine, sampler, make_lazy_table(table), None, "o")
    assert_rows_unchanged(kept, table)
    assert count_labels(kept) == {0: 50, 5: n_minority, 10: n_minority}
    assert kept.column_names[-3:] == ["o_0", "o_5", "o_10"]
    offsets = sampler.offset(kept.select(range(7)).drop("label"))
    assert_allclose(np.column_stack(kept.columns[-3:]), offsets)


@pytest.mark.parametrize(
    "engine",
    ["polars", "duckdb", "dask", pytest.param("spark", marks=pytest.mark.spark)],
    indirect=True,
)
def test_rows_in_another_order_on_each_pass(engine, make_lazy_table):
    sampler = Sampler(random_state=0)
    kept = run_sampler(
        engine, sampler, engine.reorder(make_lazy_table(TABLE)), None, "o"
    )
    assert_rows_unchanged(kept)
    assert count_labels(kept) == {"fraud": N_MINORITY, "ok": N_MINORITY}
    assert_allclose(kept["o"], sampler.offset(kept.drop(["label", "o"])))


def test_invalid_arguments_are_rejected(engine, make_lazy_table):
    table = make_lazy_table(TABLE)
    for sampler, arguments, message in [
        (Sampler(), ["lable"], "name of one column.*lable"),
        (Sampler(), ["label", "x"], "two columns named 'x'"),
        (Sampler(), ["label", "w", "w"], "two columns named 'w'"),
        (Sampler(), ["label", True], "weight_column must be a name"),
        (Sampler(features=["label"]), ["label"], "no column of X"),
        (Sampler(boundary_share=0.5), ["label", None, "o"], "no offset"),
        (Sampler(sampling_strategy="natural"), ["label"], "float or a dict"),
        (Sampler(), ["id"], "identifier"),
        (Sampler(), ["x"], "continuous"),
        (Sampler(), ["shop"], "missing label"),
        (Sampler(), ["flag"], "missing label"),
        (Sampler(stratify="day"), ["label"], "coarser"),
    ]:
        with pytest.raises(ValueError, match=message):
            engine.fit_resample(sampler, table, *arguments)
    with pytest.raises(ValueError, match="no rows"):
        engine.fit_resample(Sampler(), make_lazy_table(TABLE[:0], ()), "label")
    with pytest.raises(ValueError, match="one class"):
        engine.fit_resample(Sampler(), make_lazy_table(TABLE[:1], ()), "label")
    with pytest.raises(ValueError, match=r"sampler\.fit_resample\(X, y\)"):
        engine.fit_resample(Sampler(), TABLE, "label")
