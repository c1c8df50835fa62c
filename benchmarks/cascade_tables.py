"""The tables of `benchmarks.cascade`."""

import pandas as pd
from scipy.stats import gmean

from benchmarks.datasets import MILLION_DATASETS
from benchmarks.quality_tables import MODEL_NAMES
from benchmarks.timing import read_results

OTHER_NAMES = {
    "hgb": "`HistGradientBoostingClassifier`",
    "catboost": "CatBoost",
    "early stopping": "LightGBM, early stopping",
}


def read_fits(step):
    """Return the results of a step, with the speed-up and the differences in AP."""
    table = read_results(f"cascade_{step}")
    differences = {
        f"{name}_gain": table[f"{name}_ap"] - table["all_ap"]
        for name in ("two_stage", "random")
        if f"{name}_ap" in table
    }
    return table.assign(speed_up=table["all_s"] / table["two_stage_s"], **differences)


def format_gain(values):
    return f"{values.mean():+.3f} ± {values.sem():.3f}"


def make_million_table():
    table = read_fits("boosters").dropna(subset="all_ap")
    for name in MILLION_DATASETS:
        own = table[table["set"] == name]
        yield {
            "Dataset": f"`{name}`",
            "Training rows": f"{own['rows'].iloc[0]:,}",
            "Speed-up": f"**{gmean(own['speed_up']):.1f}x**",
            "AP, all rows": f"{own['all_ap'].mean():.3f}",
            "AP, two-stage": f"**{own['two_stage_ap'].mean():.3f}**",
            "AP, random sample in the same time": f"{own['random_ap'].mean():.3f}",
        }


def make_cascade_quality_table():
    table = read_fits("boosters").dropna(subset="all_ap")
    for (name, model), own in table.groupby(["set", "model"], sort=False):
        yield {
            "Dataset": name,
            "Model": MODEL_NAMES[model],
            "All rows": f"{own['all_ap'].mean():.3f}",
            "Two-stage": format_gain(own["two_stage_gain"]),
            "Random": format_gain(own["random_gain"]),
            "Rows, two-stage / random": " / ".join(
                f"{own[f'{method}_rows'].mean():,.0f}"
                for method in ("two_stage", "random")
            ),
            "Time ratio": f"{gmean(own['random_s'] / own['two_stage_s']):.2f}",
        }


def make_cascade_time_table():
    table = read_fits("boosters")
    million = table[table["set"].isin(MILLION_DATASETS)]
    table = pd.concat([table, million.assign(set="Million-row mean")])
    for (name, model), own in table.groupby(["set", "model"], sort=False):
        seconds = own.query("input == 'frame' and threads == 1")["all_s"]
        cases = own.groupby(["input", "threads"], sort=False)["speed_up"].agg(gmean)
        yield {
            "Dataset": name,
            "Model": MODEL_NAMES[model],
            "All rows, s": f"{gmean(seconds):.1f}",
        } | {f"{kind}, {n}": f"{ratio:.1f}x" for (kind, n), ratio in cases.items()}


def make_cascade_other_table():
    for model, own in read_fits("other").groupby("model", sort=False):
        yield {"Model": OTHER_NAMES[model]} | {
            row.set: f"{row.speed_up:.1f}x, {row.two_stage_gain:+.3f}"
            for row in own.itertuples()
        }


def make_cascade_small_table():
    for rows, own in read_fits("small").groupby("rows"):
        is_sampled = own["two_stage_rows"] < rows
        yield {
            "Rows": f"{rows:,}",
            "Fits that sample": f"{is_sampled.sum()} of {len(own)}",
            "Lowest speed-up": f"{own['speed_up'].min():.2f}x",
            "Median": f"{own['speed_up'].median():.2f}x",
            "Highest": f"{own['speed_up'].max():.2f}x",
        }


def make_cascade_sampling_table():
    for row in read_results("cascade_sampling").itertuples():
        yield {
            "Dataset": row.set,
            "Sampler, s": f"{row.sampler_s:.2f}",
            "Time / RUS": f"{row.sampler_s / row.rus_s:.1f}",
            "Fit time for 4x the rows": f"{row.fit_s / row.quarter_fit_s:.1f}x",
            "Extra memory / input": f"{row.peak_over_input:.2f}",
        }
