import os
import sys
from itertools import count, pairwise
from pathlib import Path

import dask
import dask.dataframe as dd
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imbsample.dask
import imbsample.stream
from imbsample._sampler import first_phase


@pytest.fixture(autouse=True)
def enable_bernoulli_sampling(monkeypatch):
    """Use Bernoulli sampling as on a large table. Only the client reads this."""
    monkeypatch.setattr(first_phase, "MIN_BERNOULLI_ROWS", 0)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=str(Path(imbsample.__file__).parents[1]),
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # Two threads, and two attempts at each task.
    session = (
        SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


class Stream:
    fit = staticmethod(imbsample.stream.fit)
    fit_resample = staticmethod(imbsample.stream.fit_resample)

    def read(self, directory):
        return directory

    def collect(self, kept):
        return kept


class Polars(Stream):
    def read(self, directory):
        return pl.scan_parquet(directory)

    def collect(self, kept):
        return kept.to_arrow()

    def reorder(self, table):
        return table.map_batches(lambda f: f.sample(fraction=1, shuffle=True))


class DuckDB(Stream):
    def read(self, directory):
        return duckdb.connect().read_parquet(f"{directory}/*.parquet")

    def reorder(self, table):
        return table.order("random()")


class Dask:
    fit = staticmethod(imbsample.dask.fit)
    fit_resample = staticmethod(imbsample.dask.fit_resample)

    def read(self, directory):
        return dd.read_parquet(directory, dtype_backend="pyarrow")

    def collect(self, kept):
        return pa.Table.from_pandas(kept.compute(), preserve_index=False)

    def reorder(self, table):
        return table.shuffle("shop").map_partitions(lambda p: p.sample(frac=1))


class Spark:
    def __init__(self, session):
        from imbsample.spark import fit, fit_resample

        self.session, self.fit, self.fit_resample = session, fit, fit_resample

    def read(self, directory):
        return self.session.read.parquet(str(directory))

    def collect(self, kept):
        return kept.toArrow()

    def reorder(self, table):
        # Unlike rand(), this is never seeded.
        noise = table.selectExpr("*", "reflect('java.lang.Math', 'random') AS noise")
        return noise.repartition(3, "noise").drop("noise")


ENGINES = {"parquet": Stream, "polars": Polars, "duckdb": DuckDB, "dask": Dask}
SPARK = pytest.param("spark", marks=pytest.mark.spark)


@pytest.fixture(params=[*ENGINES, SPARK])
def engine(request):
    if request.param == "spark":
        yield Spark(request.getfixturevalue("spark"))
    else:
        with dask.config.set(scheduler="synchronous"):
            yield ENGINES[request.param]()


@pytest.fixture
def make_lazy_table(engine, tmp_path):
    """Write a table to files split at `boundaries`, and open them with the engine."""
    counter = count()

    def write(table, boundaries=(4000, 8000)):
        directory = tmp_path / str(next(counter))
        directory.mkdir()
        for i, (start, stop) in enumerate(pairwise([0, *boundaries, len(table)])):
            pq.write_table(table[start:stop], directory / f"{i}.parquet")
        return engine.read(directory)

    return write
