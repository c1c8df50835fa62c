"""Rewrite the tables of the README and the docs, and the plot, from `results/`.

A table goes between `<!-- NAME -->` and `<!-- end -->`, and comes from the function
`make_NAME_table` in one of the modules `*_tables`.
"""

import re

import matplotlib.pyplot as plt
import numpy as np

from benchmarks import (
    cascade_tables,
    quality_tables,
    sampler_tables,
    search_tables,
    speed_tables,
)
from benchmarks.timing import RESULTS_DIRECTORY

ROOT = RESULTS_DIRECTORY.parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs" / "benchmarks.md"]
TABLE_PATTERN = re.compile(r"<!-- (\w+) -->.*?<!-- end -->", re.DOTALL)
LINES = {
    "#D55E00": ["RUS 1:1", "RUS 4:1", "RUS 8:1"],
    "#0072B2": ["two-stage 1:1", "two-stage"],
}
POINTS = ["all rows", "GOSS", "self-paced", "pilot alone", "ensemble"]
IMBSAMPLE_METHODS = ["ensemble", "pilot alone"]


def format_markdown_table(rows):
    rows = list(rows)
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def refresh_tables(text):
    """Return a page with each of its tables regenerated."""

    def render_table(match):
        make_table = (
            vars(cascade_tables)
            | vars(quality_tables)
            | vars(sampler_tables)
            | vars(speed_tables)
            | vars(search_tables)
        )[f"make_{match[1]}_table"]
        table = format_markdown_table(make_table())
        return f"<!-- {match[1]} -->\n\n{table}\n<!-- end -->"

    return TABLE_PATTERN.sub(render_table, text)


def plot_model(model, ax):
    """Plot mean AP against the geometric mean of the fit time over that on all rows."""
    ap = quality_tables.pivot_by_split(model).mean()
    seconds = quality_tables.pivot_by_split(model, "seconds")
    time_ratios = np.exp(np.log(seconds.div(seconds["all rows"], axis=0)).mean())
    ax.axhline(ap["all rows"], color="0.7", lw=0.8, zorder=0)
    groups = [*LINES.items()]
    groups += [
        ("#0072B2" if m in IMBSAMPLE_METHODS else "#333333", [m])
        for m in POINTS
        if m in ap
    ]
    for color, methods in groups:
        ax.plot(time_ratios[methods], ap[methods], "o-", color=color)
        for method in methods:
            is_left = method in ("two-stage", "RUS 8:1")
            y_offset = 5 if is_left or method in ("GOSS", "ensemble") else -12
            ax.annotate(
                method,
                (time_ratios[method], ap[method]),
                (-4 if is_left else 4, y_offset),
                textcoords="offset points",
                ha="right" if is_left else "left",
                color=color,
                fontsize=9,
            )
    ax.set(xscale="log", xlabel="fit time, as a multiple of that on all rows")
    ax.set_title(quality_tables.MODEL_NAMES[model])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.25, 0.1)


def main():
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    for model, ax in zip(("forest", "lightgbm"), axes, strict=True):
        plot_model(model, ax)
    axes[0].set_ylabel("mean average precision, 14 large sets")
    figure.savefig(ROOT / "docs" / "figures" / "ap_by_seconds.png")
    search_tables.plot_search(ROOT / "docs" / "figures" / "search_ap_by_seconds.png")
    for page in PAGES:
        page.write_text(refresh_tables(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
