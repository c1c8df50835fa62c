import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from imbsample import DiversifiedUnderSampler as Sampler

pytestmark = pytest.mark.spark


@pytest.fixture
def fit_resample():
    from imbsample.spark import fit_resample

    return fit_resample


@pytest.fixture
def table(spark):
    return spark.range(0, 9000, 1, 3).selectExpr(
        "id", "sin(id) AS x", "sin(id) > 0.999 AS y"
    )


def test_examples_run(spark, fit_resample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for function in (import_module("imbsample.spark").fit, fit_resample):
        [example] = doctest.DocTestFinder().find(function, globs={})
        assert doctest.DocTestRunner().run(example).failed == 0
    page = (Path(__file__).parents[2] / "docs" / "engines.md").read_text("utf-8")
    [block] = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(block, names := {})
    # The page's table has the log-odds 2 x - 6.
    for model in (names["weighted"], names["offset"]):
        assert model.coefficients[0] == pytest.approx(2, abs=0.4)
        assert model.intercept == pytest.approx(-6, abs=0.6)


def test_schema_is_preserved_and_ml_vectors_are_read(table, fit_resample):
    from pyspark.ml.feature import VectorAssembler

    table = VectorAssembler(inputCols=["x", "x"], outputCol="v").transform(table)
    table = table.selectExpr(
        "id",
        "y",
        "v",
        "map('k', id) AS m",
        "named_struct('a', id, 'b', array('c')) AS s",
        "CAST(id / 8 AS DECIMAL(12, 3)) AS d",
        "timestamp_seconds(id) AS t",
    )
    sampler = Sampler(features=["v"], tilt=1.0, random_state=0)
    kept = fit_resample(sampler, table, "y")
    assert kept.schema == table.schema
    rows, all_rows = kept.collect(), table.collect()
    assert rows == [all_rows[i] for i in sorted(row.id for row in rows)]
    assert sampler.report_.variance_curve == pytest.approx([1, 0], abs=1e-4)
    with pytest.raises(ValueError, match="two columns named 'id'"):
        fit_resample(sampler, table, "y", "ID")


def test_same_rows_after_retry_and_after_cache_is_lost(
    spark, table, fit_resample, tmp_path
):
    def fail_once_in_annotation_pass(batches):
        from pyspark import TaskContext

        if TaskContext.get().partitionId() == 1:
            reads = len(list(tmp_path.iterdir()))
            (tmp_path / str(reads)).touch()
            if reads == 2:
                raise OSError("lost")
        yield from batches

    expected = fit_resample(Sampler(random_state=0), table, "y", "w").collect()
    flaky = table.mapInArrow(fail_once_in_annotation_pass, table.schema)
    kept = fit_resample(Sampler(random_state=0), flaky, "y", "w")
    assert kept.collect() == expected
    assert len(list(tmp_path.iterdir())) == 4  # three passes and the retry
    spark.catalog.clearCache()
    assert kept.select("*").collect() == expected
    assert len(list(tmp_path.iterdir())) == 5


def test_other_rows_after_cache_is_lost_are_error(spark, table, fit_resample):
    noise = table.selectExpr("*", "reflect('java.lang.Math', 'random') AS noise")
    kept = fit_resample(
        Sampler(), noise.sortWithinPartitions("noise").drop("noise"), "y"
    )
    assert kept.count() == 2 * table.where("y").count()
    spark.catalog.clearCache()
    with pytest.raises(Exception, match="other rows in one pass than in another"):
        kept.count()
