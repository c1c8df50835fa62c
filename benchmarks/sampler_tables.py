"""The plain sampler's tables, from `results/sampler_quality.csv`."""

from benchmarks.quality_tables import MODEL_NAMES, format_estimate, format_worst_dataset
from benchmarks.sampler_quality import ABLATIONS, MODELS, RESERVED_DATASETS
from benchmarks.timing import read_results

METRICS = {"auc": "ROC AUC", "balanced_accuracy": "Balanced accuracy"}


def pivot_scores(size, model, metric="ap"):
    """Return one row for each dataset and split, and one column for each method."""
    table = read_results("sampler_quality")
    table = table[(table["size"] == size) & (table["model"] == model)]
    return table.pivot_table(metric, ["set", "seed"], "method")


def compute_gains(size, model, metric="ap"):
    scores = pivot_scores(size, model, metric)
    return scores["default"] - scores["RUS"]


def make_sampler_table():
    table = read_results("sampler_quality")
    for size, count in table.groupby("size", sort=False)["set"].nunique().items():
        for model in MODELS:
            gains = compute_gains(size, model)
            is_reserved = gains.index.isin(RESERVED_DATASETS, level="set")
            recall = pivot_scores(size, model, "recall").mean()
            yield {
                "Datasets": f"{size} ({count})",
                "Model": MODEL_NAMES[model],
                "AP": format_estimate(gains),
                "AP, tuning": format_estimate(gains[~is_reserved]),
                "AP, reserved": format_estimate(gains[is_reserved]),
                "Worst dataset": format_worst_dataset(gains),
                **{
                    title: format_estimate(compute_gains(size, model, metric))
                    for metric, title in METRICS.items()
                },
                "Recall, RUS to sampler": "{RUS:.2f} to {default:.2f}".format(**recall),
            }


def make_ablations_table():
    table = read_results("sampler_quality")
    cases = table.loc[table["method"].isin(ABLATIONS), ["size", "method"]]
    for size, method in cases.drop_duplicates().to_numpy():
        row = {"Datasets": size, "Setting": f"`{method}`"}
        for model in MODELS:
            scores = pivot_scores(size, model)
            change = (scores[method] - scores["default"]).mean()
            row[MODEL_NAMES[model]] = f"{change:+.3f}"
        yield row
