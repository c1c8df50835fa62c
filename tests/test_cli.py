import csv
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from imbsample import DiversifiedUnderSampler, stream
from imbsample._cli import csv_files, main, sample

HEADER = ["id", "day", "amount", "city", "fraud"]
AMOUNTS = np.random.default_rng(0).lognormal(4, 1, 300)
ROWS = [
    [
        f"{i:03}",
        f"2026-01-{10 + i % 20}",
        f"{x:.2f}",
        ["Köln", "NA"][i % 2],
        f"{x > 200:d}",
    ]
    for i, x in enumerate(AMOUNTS)
]
TEXT = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
GERMAN_TEXT = TEXT.replace(",", ";").replace(".", ",")
TABLE = pa.table({"x": AMOUNTS, "shop": np.arange(300) % 3, "fraud": AMOUNTS > 200})


@pytest.fixture(autouse=True)
def _isolate_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 2000)  # several batches
    Path("in.csv").write_text(TEXT, "utf-8")
    Path("data").mkdir()
    parquet.write_table(TABLE, "data/in.parquet")


def run_sample(arguments):
    return main(["sample", "--target", "fraud", *arguments.split()])


def read_rows(path, delimiter=","):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def read_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_parquet_output_equals_the_library_result(capsys):
    options = "--max-rows 90 --features x --stratify shop --tilt 1 --random-state 3"
    added = "--weight-column w --offset-column o --progress"
    assert run_sample(f"data out.parquet {options} {added}") == 0
    sampler = DiversifiedUnderSampler(
        max_rows=90, features=["x"], stratify=["shop"], tilt=1, random_state=3
    )
    expected = stream.fit_resample(sampler, "data", "fraud", "w", "o")
    assert parquet.read_table("out.parquet").equals(expected)
    printed = capsys.readouterr()
    assert repr(sampler.report_) in printed.out
    assert "Scoring" in printed.err


def test_csv_values_keep_their_text():
    assert run_sample("in.csv out.csv --sampling-strategy 0.25 --weight-column w") == 0
    header, *rows = read_rows("out.csv")
    assert header == [*HEADER, "w"]
    assert len(rows) == 5 * np.sum(AMOUNTS > 200)
    assert all(row[:-1] == ROWS[int(row[0])] for row in rows)
    assert sum(float(row[-1]) for row in rows) == pytest.approx(len(ROWS))


@pytest.mark.parametrize("identifier", ["007", "+4930123456", "0x1F", "1" * 20])
def test_an_identifier_in_the_last_batch_makes_its_column_text(identifier):
    rows = [f"{i},{x},2026-01-02,{x > 200}" for i, x in enumerate(AMOUNTS)]
    lines = ["id,x,day,fraud", *rows, f"{identifier},NA,,True"]
    Path("in.csv").write_text("\n".join(lines))
    assert run_sample("in.csv out.parquet") == 0
    table = parquet.read_table("out.parquet")
    assert table.schema.types == [pa.string(), pa.float64(), pa.date32(), pa.bool_()]
    assert list(table.to_pylist()[-1].values()) == [identifier, None, None, True]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("excel.csv", TEXT.replace("\n", "\r\n").encode("utf-8-sig"), ""),
        ("empty_rows.csv", TEXT.replace("\n1", "\n\n,,,,\n1").encode(), ""),
        ("tabs.tsv", TEXT.replace(",", "\t").encode(), ""),
        ("compressed.csv.gz", gzip.compress(TEXT.encode()), ""),
        ("title.csv", f"Payments\n{TEXT}".encode(), "--skip-rows 1"),
        ("wide.csv", TEXT.encode("utf-16"), "--encoding utf-16"),
        ("german.csv", GERMAN_TEXT.encode(), "--delimiter ; --decimal ,"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_csv_dialects_give_the_same_rows(name, content, options):
    Path(name).write_bytes(content)
    assert run_sample("in.csv expected.parquet") == 0
    assert run_sample(f"{name} out.parquet {options}") == 0
    assert parquet.read_table("out.parquet") == parquet.read_table("expected.parquet")


def test_csv_output_has_the_input_dialect():
    Path("in.csv").write_text(GERMAN_TEXT.replace("NA", '"a;\n""b"""'), "utf-8")
    assert run_sample("in.csv out.csv --delimiter ; --decimal , --weight-column w") == 0
    assert "." not in Path("out.csv").read_text("utf-8")
    assert {row[3] for row in read_rows("out.csv", ";")[1:]} == {"Köln", 'a;\n"b"'}


@pytest.mark.parametrize(
    "option", ["--null-values ?", "--text-columns amount", "--features city"]
)
def test_a_column_of_numbers_and_text_requires_an_option(option):
    Path("in.csv").write_text(f"{TEXT}300,2026-01-10,?,NA,1\n", "utf-8")
    assert run_sample("in.csv out.csv") == 1
    assert run_sample(f"in.csv out.csv {option}") == 0
    assert read_rows("out.csv")[-1][2] == "?"


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (TEXT.replace(",", ";"), "in.csv out.csv", "--delimiter"),
        (GERMAN_TEXT.encode("cp1252"), "in.csv out.csv", "--delimiter"),
        (GERMAN_TEXT, "in.csv out.csv --delimiter ;", "'amount' is mostly numbers"),
        (TEXT, "in.csv out.csv --decimal ,", f"{ROWS[0][2]!r} is not a plain number"),
        (TEXT.encode("cp1252"), "in.csv out.csv", "--encoding"),
        (TEXT, "in.csv out.csv --encoding unknown", "unknown"),
        (TEXT + "1,2\n", "in.csv out.csv", "Row #302"),
        (TEXT + "300,,1,NA,\n", "in.csv out.csv", "missing label"),
        (f"{TEXT}Total,,1,,{sum(AMOUNTS > 200)}", "in.csv out.csv", "row of totals"),
        (TEXT.replace("city", "day"), "in.csv out.csv", "2 columns named 'day'"),
        ("", "in.csv out.csv", "Empty CSV"),
        ("x,fraud\n", "in.csv out.csv", "no data rows"),
        (TEXT, "in.csv out.csv --target label", "'label' is not a column"),
        (TEXT, "in.csv out.csv --weight-column id", "two columns named 'id'"),
        (TEXT, "data out.csv --features y", "'y'"),
        (TEXT, "data out.csv --max-rows -1", "max_rows"),
        (TEXT, "absent.csv out.csv", "not an existing file"),
        (TEXT, "in.csv absent/out.csv", "does not exist"),
        (TEXT, "in.csv out.xlsx", "ends in"),
        (TEXT, "in.csv data/../in.csv", "is INPUT"),
        (TEXT, "data data/out.parquet", "is inside it"),
        (TEXT, "data/*.parquet data/in.parquet", "is INPUT"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_bad_input_gives_one_line_and_no_file(content, arguments, message, capsys):
    Path("in.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    files = read_files()
    assert run_sample(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert read_files() == files


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_to_the_input_is_rejected(link, capsys):
    link(Path("out.parquet"), "data/in.parquet")
    assert run_sample("data out.parquet") == 1
    assert "is INPUT" in capsys.readouterr().err


def test_a_failed_write_keeps_the_previous_output(monkeypatch):
    def write_partially(table, file, options):
        file.write(b"partial")
        raise OSError("No space left on device")

    Path("out.csv").write_text("previous")
    files = read_files()
    monkeypatch.setattr(sample, "write_csv", write_partially)
    assert run_sample("data out.csv") == 1
    assert read_files() == files


def test_help_prints_usage_and_a_usage_error_is_one_line(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "usage" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["sample", "in.csv", "out.csv"])
    [line] = capsys.readouterr().err.splitlines()
    assert "--target" in line


def test_the_module_runs_without_pyarrow_and_names_the_extra():
    code = (
        "import runpy, sys; sys.modules['pyarrow'] = None; "
        "runpy.run_module('imbsample', run_name='__main__')"
    )
    command = [sys.executable, "-c", code, "sample", "a.csv", "b.csv", "--target", "y"]
    root = Path(__file__).parents[1]
    run = subprocess.run(command, capture_output=True, text=True, cwd=root)
    [line] = run.stderr.splitlines()
    assert run.returncode == 1
    assert "extra [stream]" in line
