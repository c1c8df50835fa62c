"""The tables of held-out quality, from `results/quality.csv`."""

import numpy as np

from benchmarks.datasets import (
    LARGE_DATASETS,
    OTHER_DATASETS,
    RESERVED_DATASETS,
    SMALL_DATASETS,
)
from benchmarks.quality import (
    SAMPLER_MODELS,
    SLOW_MODELS,
    SMALL_MINORITY_DATASETS,
    TREE_MODELS,
)
from benchmarks.timing import read_results

MODEL_NAMES = {
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "forest": "Random forest",
    "logistic": "Logistic regression",
    "svc": "RBF SVC",
    "knn": "k-NN",
    "mlp": "MLP",
    "tree": "Decision tree",
}
HEADLINE_METHODS = {
    "lightgbm": ["all rows", "RUS 4:1", "two-stage", "pilot alone"],
    "xgboost": ["all rows", "RUS 4:1", "two-stage"],
    "forest": ["all rows", "RUS 4:1", "two-stage", "pilot alone"],
}


def pivot_by_split(model, value="ap", sets=LARGE_DATASETS, table=None):
    """Return one row for each dataset and split, and one column for each method."""
    table = read_results("quality") if table is None else table
    table = table[table["set"].isin(sets)]
    # The pilot was run on the two kinds of input that the models get.
    pilot_model = "lightgbm" if model in ("lightgbm", "xgboost") else "forest"
    is_pilot = (table["method"] == "pilot alone") & (table["model"] == pilot_model)
    model_rows = table[is_pilot | (table["model"] == model)]
    return model_rows.pivot_table(value, ["set", "seed"], "method")


def format_estimate(values):
    """Format the mean over datasets, with its standard error from the splits."""
    sets = values.dropna().groupby("set")
    if sets.ngroups == 0:
        return "-"
    error = np.sqrt((sets.sem() ** 2).sum()) / sets.ngroups
    return f"{sets.mean().mean():+.3f} ± {error:.3f}"


def format_difference(model, method, base, value="ap", sets=LARGE_DATASETS):
    scores = pivot_by_split(model, value, sets)
    return format_estimate(scores[method] - scores[base]) if method in scores else "-"


def format_range(values):
    return f"{values.min():.2f} to {values.max():.2f}"


def format_worst_dataset(differences):
    means = differences.groupby("set").mean()
    return f"{means.min():+.3f} ({means.idxmin()})"


def compute_speed_ups(model, method, base, sets=LARGE_DATASETS, table=None):
    """Return, for each dataset, the seconds of `base` over those of `method`."""
    means = pivot_by_split(model, "seconds", sets, table).groupby("set").mean()
    return means[base] / means[method]


def make_headline_table(table=None):
    for model in HEADLINE_METHODS:
        ap, rows = (
            pivot_by_split(model, value, table=table) for value in ("ap", "rows")
        )
        speed_up = compute_speed_ups(model, "two-stage", "all rows", table=table)
        yield {
            "Model": MODEL_NAMES[model],
            "All rows": f"{ap['all rows'].mean():.3f}",
            "Random, 4:1": f"{ap['RUS 4:1'].mean():.3f}",
            "Pilot alone": f"{ap['pilot alone'].mean():.3f}",
            "Two-stage": f"**{ap['two-stage'].mean():.3f}**",
            "Worst dataset": format_worst_dataset(ap["two-stage"] - ap["all rows"]),
            "Rows used": f"{(rows['two-stage'] / rows['all rows']).median():.0%}",
            "Speed-up": f"{speed_up.min():.1f} to {speed_up.max():.1f}x",
        }


def make_two_stage_table():
    methods = [
        "two-stage",
        "two-stage manual",
        "two-stage 1:1",
        "RUS 8:1",
        "RUS 4:1",
        "GOSS",
        "pilot alone",
    ]
    for model in [*TREE_MODELS, "logistic"]:
        loss, calibration_ratio = (
            pivot_by_split(model, value) for value in ("log_loss", "calibration_ratio")
        )
        for method in (m for m in methods if m in pivot_by_split(model)):
            row = {
                "Model": MODEL_NAMES[model],
                "Method": f"**{method}**" if method == "two-stage" else method,
                "AP": format_difference(model, method, "all rows"),
                "AP, reserved": format_difference(
                    model, method, "all rows", sets=RESERVED_DATASETS
                ),
                "ROC AUC": format_difference(model, method, "all rows", "auc"),
                "Log loss": "",
                "Mean / prevalence": "",
            }
            if method.startswith("two-stage"):
                ratios = calibration_ratio[method].groupby("set").mean()
                row["Log loss"] = f"{(loss[method] / loss['all rows']).mean():.2f}x"
                row["Mean / prevalence"] = format_range(ratios)
            yield row


def make_two_stage_by_set_table():
    for name in LARGE_DATASETS:
        row = {"Dataset": name + " †" * (name in RESERVED_DATASETS)}
        for model in TREE_MODELS:
            row[MODEL_NAMES[model]] = (
                f"{pivot_by_split(model, sets=[name])['all rows'].mean():.3f}"
            )
            row[f"{MODEL_NAMES[model]}, two-stage"] = format_difference(
                model, "two-stage", "all rows", sets=[name]
            )
        pilot = pivot_by_split("lightgbm", sets=[name])["pilot alone"].mean()
        yield row | {"Pilot alone": f"{pilot:.3f}"}


def make_two_stage_other_table():
    kinds = {
        "22 small datasets": SMALL_DATASETS,
        "7 classes": OTHER_DATASETS[:1],
        "text": OTHER_DATASETS[1:],
    }
    for model, method in [
        *((m, "two-stage") for m in TREE_MODELS),
        ("lightgbm", "pilot alone"),
    ]:
        yield {"Model": MODEL_NAMES[model], "Method": method} | {
            kind: format_difference(model, method, "all rows", sets=sets)
            for kind, sets in kinds.items()
        }


def make_slow_models_table():
    for model in SLOW_MODELS:
        ap = pivot_by_split(model, sets=SMALL_MINORITY_DATASETS)
        yield {
            "Model": MODEL_NAMES[model],
            **{
                m: f"{ap[m].mean():.3f}"
                for m in ("RUS 2:1", "pilot alone", "two-stage 2:1")
            },
            "vs. pilot alone": format_estimate(ap["two-stage 2:1"] - ap["pilot alone"]),
        }


def make_sampler_peers_table():
    for method in ("NearMiss", "pilot alone"):
        yield {"Method": method} | {
            MODEL_NAMES[model]: format_difference(model, method, "RUS 1:1")
            for model in SAMPLER_MODELS
        }


def make_resampled_table():
    for model in SAMPLER_MODELS:
        ratios = (
            pivot_by_split(model, "calibration_ratio")["resampled"]
            .groupby("set")
            .mean()
        )
        loss = pivot_by_split(model, "log_loss")
        ratio = (loss["resampled"] / loss["all rows"]).mean()
        yield {
            "Model": MODEL_NAMES[model],
            "Mean / prevalence": format_range(ratios),
            "Log loss / that on all rows": f"{ratio:.2f}",
        }


def make_ensemble_table():
    for model in ("lightgbm", "tree"):
        for kind, sets in {
            "large": LARGE_DATASETS,
            "reserved": RESERVED_DATASETS,
            "small": SMALL_DATASETS,
        }.items():
            times = compute_speed_ups(model, "self-paced", "ensemble", sets)
            ratios = (
                pivot_by_split(model, "calibration_ratio", sets)["ensemble"]
                .groupby("set")
                .mean()
            )
            has_baseline = "all rows" in pivot_by_split(model, sets=sets)
            yield {
                "Member": MODEL_NAMES[model],
                "Datasets": kind,
                "vs. self-paced": format_difference(
                    model, "ensemble", "self-paced", sets=sets
                ),
                "vs. one model on all rows": format_difference(
                    model, "ensemble", "all rows", sets=sets
                )
                if has_baseline
                else "-",
                "vs. pilot alone": format_difference(
                    model, "ensemble", "pilot alone", sets=sets
                ),
                "Time / self-paced's": f"{times.median():.2f} ({format_range(times)})",
                "Mean / prevalence": format_range(ratios),
            }
