"""Reproduce the headline table quickly, on the datasets that PyPI packages contain."""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import build_data, datasets
from benchmarks.quality import evaluate_method
from benchmarks.quality_tables import HEADLINE_METHODS, make_headline_table
from benchmarks.report import format_markdown_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory for the datasets")
    directory = parser.parse_args().data
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = []
    for name in build_data.build_datasets(directory):
        print(name, flush=True)
        for split in datasets.iter_splits(directory, name, range(2)):
            rows += [
                {"set": name, "seed": split[0], "model": model, "method": method}
                | evaluate_method(model, method, *split)
                for model, methods in HEADLINE_METHODS.items()
                for method in methods
            ]
    print(format_markdown_table(make_headline_table(pd.DataFrame(rows))))


if __name__ == "__main__":
    main()
