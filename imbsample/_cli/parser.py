"""Parse the arguments, run the command, and report an error in one line."""

import argparse
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from imbsample import __version__
from imbsample._cli.demonstration import run_demonstration

INTERRUPTED_STATUS = 130  # 128 + SIGINT, as shells report it


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return the exit status."""
    options = make_parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.command is None:
            run_demonstration()
        else:
            import imbsample.stream  # noqa: F401  (its ImportError names the extra)
            from imbsample._cli.sample import run_sample

            run_sample(options)
    except (ValueError, OSError, ImportError) as error:
        # A reader's message may quote the bytes of a binary file.
        text = "".join(c if c.isprintable() else " " for c in str(error))
        print(f"imbsample: error: {text}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    return 0


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = _Parser(
        prog="imbsample",
        description="Under-sample a table that has a rare class. With no arguments, "
        "run a demonstration on generated data.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=__version__)
    sample = parser.add_subparsers(dest="command").add_parser(
        "sample",
        help="under-sample Parquet or CSV",
        description="Write a sample of INPUT's rows to OUTPUT, and print the report.",
    )
    add = sample.add_argument
    add(
        "input",
        type=_parse_path,
        metavar="INPUT",
        help="a .csv, .tsv or .txt file, which may be compressed (.csv.gz); or a "
        "Parquet file, directory or quoted glob pattern",
    )
    add("output", type=_parse_path, metavar="OUTPUT", help=".parquet, .csv or .tsv")
    add("--target", required=True, metavar="NAME", help="the label column")
    add("--weight-column", metavar="NAME", help="add each row's sampling weight")
    add("--offset-column", metavar="NAME", help="add each row's log-odds offset")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show progress bars (default: if standard error is a terminal)",
    )

    def add_names(group: argparse._ArgumentGroup, flag: str, text: str) -> None:
        group.add_argument(flag, nargs="+", action="extend", metavar="NAME", help=text)

    group = sample.add_argument_group("sampler options, as in DiversifiedUnderSampler")
    add = group.add_argument
    add("--max-rows", type=int, metavar="N", help="the total sample size")
    add(
        "--sampling-strategy",
        type=_parse_number_or_name,
        default="auto",
        metavar="VALUE",
        help="minority rows for each majority row, such as 0.25; or a name, such as "
        "ample (default: auto, which is 1 unless --max-rows is given)",
    )
    add_names(group, "--features", "the columns to sample by (default: all)")
    add_names(group, "--stratify", "keep a row of each class for each of their values")
    add("--pilot", choices=["auto", "boosted"], default="auto", help="the pilot model")
    add(
        "--tilt",
        type=_parse_number_or_name,
        default="auto",
        help="the exponent of the size measure: 1 suits a model that gets the offsets",
    )
    add("--random-state", type=int, default=0, metavar="N", help="seed (default: 0)")
    add("--n-jobs", type=int, metavar="N", help="threads (default: as many as BLAS)")

    group = sample.add_argument_group("CSV options")
    add = group.add_argument
    add(
        "--delimiter",
        type=_parse_delimiter,
        metavar="CHARACTER",
        help=r"of INPUT and OUTPUT; \t is a tab (default: tab for .tsv, else comma)",
    )
    add(
        "--decimal",
        choices=[".", ","],
        default=".",
        metavar="CHARACTER",
        help="the decimal separator of INPUT and OUTPUT (default: .)",
    )
    add("--encoding", default="utf8", help="of INPUT, such as cp1252 (default: utf8)")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines above the header")
    add(
        "--null-values",
        nargs="+",
        action="extend",
        default=[],
        metavar="TEXT",
        help="missing numbers, in addition to an empty field, NA, null and the like",
    )
    add_names(group, "--text-columns", "read these as text, whatever their values")
    return parser


def _parse_path(text: str) -> Path:
    return Path(text).expanduser()


def _parse_number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _parse_delimiter(text: str) -> str:
    delimiter = text.replace(r"\t", "\t")
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII separator; got {text!r}")
    return delimiter
