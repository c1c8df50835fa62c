"""The `sample` command: check the paths, sample, and replace the output atomically."""

import os
from argparse import Namespace
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from imbsample import DiversifiedUnderSampler, stream
from imbsample._cli.csv_files import CsvInput, is_csv, write_csv

OUTPUT_SUFFIXES = ".parquet", ".csv", ".tsv"


def run_sample(options: Namespace) -> None:
    """Write the sample to `options.output`, and print the report."""
    _check_paths(options.input, options.output)
    sampler = DiversifiedUnderSampler(
        sampling_strategy=options.sampling_strategy,
        max_rows=options.max_rows,
        stratify=options.stratify,
        features=options.features,
        pilot=options.pilot,
        tilt=options.tilt,
        random_state=options.random_state,
        n_jobs=options.n_jobs,
        verbose=options.progress,
    )
    output = options.output.resolve()
    # A rename is atomic only within a filesystem. Dataset readers skip dot-names.
    with TemporaryDirectory(prefix=".imbsample-", dir=output.parent) as directory:
        temporary_path = Path(directory, "output")
        if is_csv(options.input):
            sample = _sample_csv(sampler, options, Path(directory, "input"))
        else:
            sample = _sample_parquet(sampler, options, options.input)
        with temporary_path.open("wb") as file:
            if is_csv(options.output):
                write_csv(sample, file, options)
            else:
                parquet.write_table(sample, file)
            file.flush()
            os.fsync(file.fileno())
        if output.exists():
            temporary_path.chmod(output.stat().st_mode)
        temporary_path.replace(output)
    print(f"{sampler.report_}\n\nWrote {len(sample):,} rows to {options.output}.")


def _sample_parquet(
    sampler: DiversifiedUnderSampler, options: Namespace, path: Path
) -> pa.Table:
    added_names = options.weight_column, options.offset_column
    return stream.fit_resample(sampler, path, options.target, *added_names)


def _sample_csv(
    sampler: DiversifiedUnderSampler, options: Namespace, parquet_path: Path
) -> pa.Table:
    """Sample a typed copy of the file. CSV output gets the rows' original text."""
    source = CsvInput(options)
    source.write_parquet(parquet_path)
    if sampler.features is None:
        sampler.features = [name for name in source.types if name != options.target]
    sample = _sample_parquet(sampler, options, parquet_path)
    if sample[source.index_name][-1].as_py() == source.row_count - 1:
        _check_not_total(sample[options.target][-1].as_py(), sampler.report_.before)
    text_names = [name for name, dtype in source.types.items() if dtype == pa.string()]
    print(fill(f"Columns read as text: {', '.join(text_names) or 'none'}.", 88), "\n")
    original = source.take_rows(sample[source.index_name].to_numpy())
    for index, name in enumerate(source.types):
        if is_csv(options.output) or name in text_names:
            sample = sample.set_column(index, name, original[name])
    return sample.drop_columns(source.index_name)


def _check_not_total(last_label: Any, class_counts: dict[Any, int]) -> None:
    """Reject a spreadsheet's row of totals, which would be a class of its own."""
    if not isinstance(last_label, int | float) or len(class_counts) < 3:
        return
    total = sum(label * count for label, count in class_counts.items())
    if class_counts[last_label] == 1 and total == 2 * last_label:
        raise ValueError(
            f"The last row of INPUT has the label {last_label}, which is the sum of "
            "all other labels. Delete that row of totals."
        )


def _check_paths(source: Path, output: Path) -> None:
    """Reject an output that cannot be written, or that is part of the input."""
    matches = [source] if source.exists() else glob(str(source), recursive=True)
    if not matches or (is_csv(source) and not source.is_file()):
        raise FileNotFoundError(f"INPUT {str(source)!r} is not an existing file.")
    for match in map(Path, matches):
        files = match.rglob("*", recurse_symlinks=True) if match.is_dir() else [match]
        if output.resolve().is_relative_to(match.resolve()) or (
            output.exists() and any(f.exists() and f.samefile(output) for f in files)
        ):
            raise ValueError(
                f"OUTPUT {str(output)!r} is INPUT or is inside it. Use another path."
            )
    if output.suffix.lower() not in OUTPUT_SUFFIXES or output.is_dir():
        raise ValueError(
            f"OUTPUT must be a file whose name ends in one of {OUTPUT_SUFFIXES}; got "
            f"{str(output)!r}."
        )
    if not output.parent.is_dir():
        raise FileNotFoundError(
            f"The directory of OUTPUT, {str(output.parent)!r}, does not exist."
        )
