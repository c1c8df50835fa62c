"""The engines against a full scan by the same library, and their quality.

    python -m benchmarks.engines write DIRECTORY    # 7 GB of Parquet
    python -m benchmarks.engines time DIRECTORY [--cases pyarrow polars duckdb fit]
    python -m benchmarks.engines quality DATA

Each case runs in a process of its own. Dask and Spark write their result as Parquet.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial, wraps
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from scipy.special import expit

import imbsample.stream
from benchmarks import datasets
from benchmarks.models import compute_scores, make_models
from benchmarks.timing import read_results, save_results
from imbsample import DiversifiedUnderSampler, TwoStageClassifier

FILE_ROWS = 500_000
N_FILES = 80
REPEAT_SECONDS = 12  # a case runs three times, but starts no run after this
TABLES = ("numbers", "mixed")
PARTITION_COUNT = 16
# The test set of creditcard has 123 minority rows, so its AP varies most with the seed.
QUALITY_SEED_COUNTS = {"creditcard": 4} | dict.fromkeys(datasets.MILLION_DATASETS, 2)


def generate_table(kind, n_rows, seed):
    """Return 25 columns and a label, 1% minority. "mixed" has text, dates and nulls."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((25, n_rows), np.float32)
    log_odds = 1.5 * X[0] + X[1] * X[2] + 0.5 * np.abs(X[3]) - 6.45
    columns = {f"x{j}": pa.array(x) for j, x in enumerate(X)}
    if kind == "mixed":
        for j in range(12, 19):
            columns[f"x{j}"] = pa.array(X[j], mask=rng.random(n_rows) < 0.1)
        for j, n_levels in zip(range(19, 23), (3, 12, 200, 5000), strict=True):
            levels = pa.array([f"level number {i}" for i in range(n_levels)])
            codes = pa.array(rng.integers(n_levels, size=n_rows), mask=X[j] > 2)
            columns[f"x{j}"] = levels.take(codes)
        days = rng.integers(18_000, 20_000, n_rows)
        columns["x23"] = pa.array(days.astype("M8[D]"))
        micros = days * 86_400_000_000 + rng.integers(86_400_000_000, size=n_rows)
        columns["x24"] = pa.array(micros.astype("M8[us]"))
    target = rng.random(n_rows) < expit(log_odds)
    return pa.table(columns | {"target": target.astype(np.int8)})


def write_tables(directory, n_files):
    for kind, i in product(TABLES, range(n_files)):
        (directory / kind).mkdir(parents=True, exist_ok=True)
        dictionary_columns = [
            "target",
            *(f"x{j}" for j in range(19, 24) if kind == "mixed"),
        ]
        path = directory / kind / f"{i:03}.parquet"
        pq.write_table(
            generate_table(kind, FILE_ROWS, i), path, use_dictionary=dictionary_columns
        )


def make_sampler():
    return DiversifiedUnderSampler(random_state=0)


def time_call(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def read_memory_megabytes(field):
    """Return "VmRSS" or its peak, "VmHWM", of this process (Linux only)."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if field in line) / 1024


@contextmanager
def open_stream(library):
    """Yield the function that measures one run; so do the other engines."""
    import duckdb
    import polars as pl

    read, scan = {
        "pyarrow": (ds.dataset, lambda table: table.to_batches()),
        "polars": (pl.scan_parquet, lambda table: table.collect_batches()),
        "duckdb": (duckdb.read_parquet, lambda table: table.to_arrow_reader(2**17)),
    }[library]
    idle_megabytes = read_memory_megabytes("VmRSS")

    def measure_run(files, output_directory):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        imbsample_seconds, kept = time_call(
            lambda: imbsample.stream.fit_resample(
                make_sampler(), read(files), "target", "w"
            )
        )
        size = kept.estimated_size() if library == "polars" else kept.nbytes
        row = {"kept": len(kept), "imbsample_s": imbsample_seconds}
        row["extra_mb"] = read_memory_megabytes("VmHWM") - idle_megabytes - size / 2**20
        del kept
        return row | {"scan_s": time_call(lambda: sum(map(len, scan(read(files)))))[0]}

    yield measure_run


@contextmanager
def open_dask(_):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from imbsample.dask import fit_resample

    def measure_run(files, output_directory):
        data, before = dd.read_parquet(files), set(client.nthreads())
        # In the partition, so that the optimiser drops no column.
        scan_seconds = time_call(
            data.map_partitions(lambda p: p.sum(numeric_only=True)).compute
        )[0]
        imbsample_seconds = time_call(
            lambda: fit_resample(make_sampler(), data, "target", "w").to_parquet(
                output_directory
            )
        )[0]
        restarts = len(before - set(client.nthreads()))
        kept = ds.dataset(output_directory).count_rows()
        return {
            "kept": kept,
            "imbsample_s": imbsample_seconds,
            "scan_s": scan_seconds,
            "restarts": restarts,
        }

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        yield measure_run


def start_spark():
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[2]").config(map=settings)
    return builder.getOrCreate()


@contextmanager
def open_spark(_):
    from imbsample.spark import fit_resample

    def measure_run(files, output_directory):
        data = session.read.parquet(*files)

        def discard_rows(batches):
            for batch in batches:
                yield batch.slice(0, 0)

        def sample_by():
            sizes = dict(data.groupBy("target").count().collect())
            rates = {label: min(sizes.values()) / n for label, n in sizes.items()}
            data.sampleBy("target", rates, 0).write.parquet(f"{output_directory}-plain")

        row = {
            "scan_s": time_call(
                lambda: data.mapInArrow(discard_rows, data.schema).count()
            )[0],
            "sample_by_s": time_call(sample_by)[0],
            "imbsample_s": time_call(
                lambda: fit_resample(make_sampler(), data, "target", "w").write.parquet(
                    output_directory
                )
            )[0],
        }
        session.catalog.clearCache()
        return row | {"kept": ds.dataset(output_directory).count_rows()}

    with start_spark() as session:
        yield measure_run


ENGINES = dict.fromkeys(["pyarrow", "polars", "duckdb"], open_stream)
ENGINES |= {"dask": open_dask, "spark": open_spark}


def time_case(engine, directory):
    """Return the median times, and the worst memory, on a tenth and on all files."""
    files, rows = sorted(map(str, directory.glob("*.parquet"))), []
    with (
        ENGINES[engine](engine) as measure_run,
        tempfile.TemporaryDirectory() as output_directory,
    ):
        measure_run(files[:2], f"{output_directory}/warm-up")
        for n in sorted({max(len(files) // 10, 1), len(files)}):
            runs, end = [], time.perf_counter() + REPEAT_SECONDS
            while len(runs) < 3 and time.perf_counter() < end:
                runs.append(
                    measure_run(files[:n], f"{output_directory}/{n}-{len(runs)}")
                )
            row = {"engine": engine, "table": directory.name, "rows": n * FILE_ROWS}
            for name in runs[0]:
                summary = median if name.endswith("_s") else max
                row[name] = summary(run[name] for run in runs)
            rows.append(
                row | {"runs": len(runs), "ratio": row["imbsample_s"] / row["scan_s"]}
            )
    return rows


def run_in_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def time_fit(directory):
    """Time `stream.fit` from a path, and LightGBM's part of it; get the peak memory."""
    from lightgbm import LGBMClassifier

    fit_seconds = []

    class TimedModel(LGBMClassifier):
        @wraps(LGBMClassifier.fit)
        def fit(self, *args, **kwargs):
            fit_seconds.append(time_call(partial(super().fit, *args, **kwargs))[0])
            return self

    estimator = TimedModel(**make_models(0, n_jobs=2)["lightgbm"].get_params())
    model = TwoStageClassifier(estimator, random_state=0)
    seconds, _ = time_call(lambda: imbsample.stream.fit(model, directory, "target"))
    return {
        "table": directory.name,
        "rows": sum(model.sampler_.report_.before.values()),
        "kept": model.n_rows_fit_,
        "total_s": seconds,
        "model_s": sum(fit_seconds),
        "peak_mb": read_memory_megabytes("VmHWM"),
    }


def time_scan(directory):
    def scan():
        return sum(map(len, ds.dataset(directory).to_batches()))

    return median(time_call(scan)[0] for _ in range(3))


def time_engines(directory, cases):
    """Replace the results of `cases`, and keep those of the others."""
    if engines := [case for case in cases if case != "fit"]:
        rows = read_results("engines").query("engine not in @engines")
        rows = rows.to_dict("records")
        for kind, engine in product(TABLES, engines):
            rows += run_in_process(time_case, engine, directory / kind)
        order = list(product(TABLES, ENGINES))
        rows.sort(key=lambda row: order.index((row["table"], row["engine"])))
        save_results(rows, "engines")
    if "fit" in cases:
        rows = [
            {"scan_s": run_in_process(time_scan, directory / kind)}
            | run_in_process(time_fit, directory / kind)
            for kind in TABLES
        ]
        save_results(rows, "engines_fit")


def measure_quality(directory, seed_count):
    """Score LightGBM, fitted in memory and by each engine, on one split a dataset."""
    import dask.dataframe as dd

    import imbsample.dask
    import imbsample.spark

    with start_spark() as session, tempfile.TemporaryDirectory() as temporary:
        for name, default_count in QUALITY_SEED_COUNTS.items():
            [(_, train, test)] = datasets.iter_splits(directory, name, range(1))
            path = Path(temporary, name)
            table = train.frame.assign(target=train.y).reset_index(drop=True)
            dd.from_pandas(table, PARTITION_COUNT).to_parquet(path, write_index=False)
            engines = {
                "stream": (imbsample.stream.fit, path),
                "dask": (imbsample.dask.fit, dd.read_parquet(path)),
                "spark": (imbsample.spark.fit, session.read.parquet(str(path))),
            }
            seeds = range(seed_count or default_count)
            for seed, engine in product(seeds, ["memory", *engines]):
                model = TwoStageClassifier(
                    make_models(0)["lightgbm"], random_state=seed
                )
                if engine == "memory":
                    model.fit(train.frame, train.y)
                else:
                    fit, source = engines[engine]
                    fit(model, source, "target")
                row = {"set": name, "seed": seed, "path": engine}
                scores = compute_scores(model, test.frame, test.y)
                yield row | {"kept": model.n_rows_fit_} | scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "time", "quality"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--files", type=int, default=N_FILES)
    cases = [*ENGINES, "fit"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--seeds", type=int, help="sampler seeds for each dataset")
    args = parser.parse_args()
    if args.step == "write":
        write_tables(args.directory, args.files)
    elif args.step == "time":
        time_engines(args.directory, args.cases)
    else:
        rows = measure_quality(args.directory, args.seeds)
        save_results(list(rows), "engines_quality")


if __name__ == "__main__":
    main()
