"""The tables of time and memory, and of the smaller benchmarks."""

import numpy as np

from benchmarks.quality_tables import format_estimate
from benchmarks.timing import read_results


def make_speed_peers_table():
    for row in read_results("speed_peers").itertuples():
        ratio = row.speed_up
        yield {
            "Data": f"{row.data} ({row.rows:,} x {row.columns})",
            "Peer": row.peer,
            "imbsample, ms": f"{row.imbsample_s * 1e3:.0f}",
            "Peer, ms": "timed out" if np.isnan(ratio) else f"{row.peer_s * 1e3:,.1f}",
            "Relative speed": f"{1 / ratio:.1f}x slower"
            if ratio < 1
            else f"{ratio:,.1f}x faster",
        }


def make_speed_growth_table():
    for share, table in read_results("speed_growth").groupby("minority_share"):
        small, large = table.itertuples()
        yield {
            "Minority share": f"{share:.0%}",
            "200,000 rows, ms": f"{small.seconds * 1e3:.0f}",
            "2,000,000 rows, ms": f"{large.seconds * 1e3:.0f}",
            "Growth": f"{large.seconds / small.seconds:.1f}x",
            "Time / RUS": " and ".join(
                f"{r.seconds / r.rus_seconds:.1f}" for r in (small, large)
            ),
            "Extra memory / input": " and ".join(
                f"{r.peak_over_input:.2f}" for r in (small, large)
            ),
        }


def make_demonstration_table():
    table = read_results("demonstration")[["components", "clusters", "rows", "frauds"]]
    for statistic in ("min", "median", "max"):
        yield {"": statistic} | {k: f"{v:,g}" for k, v in table.agg(statistic).items()}


def make_sampler_cases_table():
    for row in read_results("sampler_cases").itertuples():
        yield {
            "Case": f"`{row.case}`" if "=" in row.case else row.case,
            "imbsample, ms": f"{row.imbsample_s * 1e3:,.0f}",
            "Time / RUS": "RUS rejects the input"
            if np.isnan(row.time_over_rus)
            else f"{row.time_over_rus:.1f}",
        }


def make_sampler_calls_table():
    for call, table in read_results("sampler_calls").groupby("call", sort=False):
        yield {"Call": call} | {
            f"{r.rows:,} rows, ms": f"{r.seconds * 1e3:,.1f}"
            for r in table.itertuples()
        }


def make_two_stage_serve_table():
    for row in read_results("two_stage_serve").itertuples():
        yield {
            "Model": row.model,
            "One row, ms": f"{row.imbsample_s * 1e3:.2f}",
            "Inner models, ms": f"{row.inner_s * 1e3:.2f}",
            "Pickle, kB": f"{row.pickle_bytes / 1e3:,.0f}",
            "Inner models, kB": f"{row.inner_bytes / 1e3:,.0f}",
        }


def make_interfaces_table():
    features = {
        "two_stage": "`TwoStageClassifier`",
        "threshold": "`ThresholdClassifierCV`",
        "weights": "`ClassWeightClassifier`",
        "one_class": "`OneClassClassifier`",
        "select": "`SelectPerClass`",
    }
    inputs = ["array", "pandas", "polars", "sparse", "text labels", "in a search"]
    for name, title in features.items():
        for rows, table in read_results(f"time_{name}").groupby("rows"):
            speed_ups = table.set_index("input")["speed_up"]
            yield {"Estimator": title, "Rows": f"{rows:,}"} | {
                case: f"{speed_ups[case]:.1f}x" if case in speed_ups else "-"
                for case in inputs
            }


def make_call_times_table():
    def format_row(call, data, imbsample, reference):
        times = {"imbsample, s": f"{imbsample:.2f}", "Reference, s": f"{reference:.2f}"}
        return (
            {"Call": f"`{call}`", "Case": data}
            | times
            | {"Speed-up": f"{reference / imbsample:.1f}x"}
        )

    for r in read_results("time_comparison").itertuples():
        yield format_row(
            "compare_strategies", f"{r.model}, {r.rows:,} rows", r.imbsample, r.loop
        )
    for r in read_results("time_search").itertuples():
        yield format_row(
            "StrategySearchCV", f"logistic, {r.rows:,} rows", r.imbsample, r.peer
        )
    for r in (
        read_results("costs_and_curve_time")
        .sort_values("feature", kind="stable")
        .itertuples()
    ):
        yield format_row(
            r.feature, f"{r.model}, {r.set}", r.imbsample_seconds, r.reference_seconds
        )


def make_thresholds_table():
    for scoring, table in read_results("thresholds").groupby("scoring"):
        yield {
            "Objective": scoring,
            "imbsample": f"{table['imbsample'].mean():.3f}",
            "Peer": f"{table['peer'].mean():.3f}",
            "Worst dataset": f"{table['gain'].min():+.3f}",
            "Median speed-up": f"{table['speed_up'].median():.0f}x",
        }


def make_search_table():
    table = read_results("strategy_search").drop(
        columns=["set", "seed", "winner", "seconds"]
    )
    for strategy, means in table.groupby("scoring").mean().items():
        yield {"Strategy": strategy} | {
            name: f"{mean:.3f}" for name, mean in means.items()
        }


def make_costs_table():
    for model, table in read_results("costs_and_curve_costs").groupby(
        "model", sort=False
    ):
        yield {
            "Inner model": model.replace("_", " "),
            "imbsample": f"{table['imbsample_cost'].mean():,.0f}",
            "`p * amount > 5`": f"{table['reference_cost'].mean():,.0f}",
            "No alerts": f"{table['no_alerts_cost'].mean():,.0f}",
        }


def make_curve_coverage_table():
    for row in read_results("costs_and_curve_coverage").itertuples():
        yield {
            "Model": row.model.replace("_", " "),
            "Runs": row.runs,
            "Sample size": f"{row.rows:,}",
            "True loss": f"{row.true_loss:.3f}",
            "Mean bound": f"{row.mean_bound:.3f}",
            "Bound coverage": f"{row.bound_holds:.0%}",
            "Wrong choice": f"{row.wrong_choice:.0%}",
        }


def make_evaluation_time_table():
    for row in read_results("evaluation_time").itertuples():
        yield {
            "Input": row.case,
            "`evaluate_classifier`, s": f"{row.seconds:.2f}",
            "`average_precision_score`, s": f"{row.peer_seconds:.2f}",
            "Ratio": f"{row.seconds / row.peer_seconds:.1f}x",
        }


def make_evaluation_coverage_table():
    results = read_results("evaluation_coverage").set_index("metric")
    for scenario, table in results.groupby("scenario", sort=False):
        coverage, width = table["coverage"], table["relative_width"]
        yield {
            "Test set": scenario,
            "AP": f"{coverage['average_precision']:.1%}",
            "ROC AUC": f"{coverage['roc_auc']:.1%}",
            "Median metric": f"{coverage.median():.1%}",
            "Lowest": f"{coverage.min():.1%} (`{coverage.idxmin()}`)",
            "Median width": f"{width.median():.2f}",
            "Largest width": f"{width.max():.1f} (`{width.idxmax()}`)",
        }


def make_engines_table():
    for (engine, kind), table in read_results("engines").groupby(
        ["engine", "table"], sort=False
    ):
        small, large = table.itertuples()
        remark = f"{large.extra_mb:,.0f} MB beyond the result"
        if engine == "dask":
            remark = f"{large.restarts:.0f} worker restarts"
        elif engine == "spark":
            remark = (
                f"{large.imbsample_s / large.sample_by_s:.1f}x `sampleBy` and write"
            )
        yield {
            "Engine": engine,
            "Table": kind,
            "Full scan, s": f"{large.scan_s:.1f}",
            "imbsample, s": f"{large.imbsample_s:.1f}",
            "Ratio": f"{large.ratio:.1f}x",
            "Time for 10x the rows": f"{large.imbsample_s / small.imbsample_s:.1f}x",
            "Notes": remark,
        }


def make_engines_fit_table():
    for row in read_results("engines_fit").itertuples():
        yield {
            "Table": row.table,
            "Rows fitted": f"{row.kept:,}",
            "Path to model, s": f"{row.total_s:.1f}",
            "LightGBM's fit, s": f"{row.model_s:.1f}",
            "Full scan, s": f"{row.scan_s:.1f}",
            "The rest, in scans": f"{(row.total_s - row.model_s) / row.scan_s:.1f}",
            "Peak memory, MB": f"{row.peak_mb:,.0f}",
        }


def make_engines_quality_table():
    ap = read_results("engines_quality").pivot_table("ap", ["set", "seed"], "path")
    for name, dataset_ap in ap.groupby("set"):
        yield {"Dataset": name, "In memory": f"{dataset_ap['memory'].mean():.3f}"} | {
            path: format_estimate(dataset_ap[path] - dataset_ap["memory"])
            for path in dataset_ap
            if path != "memory"
        }
