"""The tables and the plot of `benchmarks.search`."""

import matplotlib.pyplot as plt

from benchmarks.timing import read_results

# The label, colour and marker of each method.
METHODS = {
    "sampled": ("SampledSearchCV", "#0072B2", "o"),
    "grid": ("GridSearchCV", "#333333", "s"),
    "halving": ("HalvingGridSearchCV", "#D55E00", "D"),
    "optuna": ("Optuna", "#009E73", "^"),
    "flaml": ("FLAML", "#CC79A7", "v"),
}


def iter_datasets():
    """Yield the name of each set, its row count, and its results by method."""
    for name, table in read_results("sampled_search").groupby("set", sort=False):
        yield name, table["rows"].iloc[0], table.set_index("method")


def make_sampled_search_time_table():
    for name, row_count, table in iter_datasets():
        row, seconds = {"Set": f"`{name}`", "Rows": f"{row_count:,}"}, table["seconds"]
        for method, (label, *_) in METHODS.items():
            row[label] = f"{seconds[method]:.1f}" if method in seconds else ""
            if method in ("grid", "halving") and method in seconds:
                row[label] += f" ({seconds[method] / seconds['sampled']:.1f}x)"
        yield row


def make_sampled_search_quality_table():
    scores = read_results("sampled_search").pivot_table(
        "ap", "set", "method", sort=False
    )
    scores = scores.rename(index="`{}`".format).reindex(columns=list(METHODS))
    scores.loc["Mean"] = scores.mean(skipna=False)
    for name, values in scores.iterrows():
        cells = values.map("{:.3f}".format, na_action="ignore").fillna("")
        yield {"Set": name} | {METHODS[method][0]: c for method, c in cells.items()}


def plot_search(path):
    """Plot each winner's held-out AP against the time of its search, a panel a set."""
    datasets = list(iter_datasets())
    size = max(2.6 * len(datasets), 9), 3.4
    figure, [axes] = plt.subplots(
        1, len(datasets), figsize=size, layout="constrained", squeeze=False
    )
    handles = {}
    for (name, row_count, table), ax in zip(datasets, axes, strict=True):
        for method, row in table.iterrows():
            label, colour, marker = METHODS[method]
            [handles[label]] = ax.plot(row["seconds"], row["ap"], marker, color=colour)
        ax.set(xscale="log", xlabel="seconds, with the refit")
        ax.set_title(f"{name}\n{row_count:,} rows", fontsize=10)
        ax.set_xticks([1, 3, 10, 30, 100, 300])
        ax.set_xlim(table["seconds"].min() / 2, table["seconds"].max() * 2)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.set_ylim(table["ap"].min() - 0.01, table["ap"].max() + 0.01)
    axes[0].set_ylabel("held-out average precision")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=5)
    figure.savefig(path)
