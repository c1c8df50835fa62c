"""Run the Python code blocks of each page, top to bottom, and the examples."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

from imbsample._cli import demonstration, main
from tests.optional import HAS_BUILDS

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def get_relative_path(page):
    return page.relative_to(ROOT).as_posix()


def parse_decimals(text):
    return [float(number) for number in re.findall(r"\d\.\d+", text)]


@pytest.fixture
def force_sampling():
    """Override the fixture of conftest.py: the pages run as they do for users."""


@pytest.fixture(autouse=True)
def _isolate_directory_and_limit_cores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # LightGBM uses joblib's core count, and is slow if the cores are oversubscribed.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=get_relative_path,
)
def test_code_runs_and_prints_the_documented_output(page, capsys):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        if not HAS_BUILDS and re.search("import.*(CatBoost|onnxruntime)", block):
            continue
        exec(compile(block, get_relative_path(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if expected := re.search(r"^ *print\(.*\n((# .*\n)+)\Z", block, re.MULTILINE):
            assert parse_decimals(printed) == pytest.approx(
                parse_decimals(expected[1]), rel=0.1
            )


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_link_targets_exist(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [t for t in targets if not (page.parent / t).exists()] == []


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("docs/examples/*.py")), ids=get_relative_path
)
def test_example_runs_and_draws_its_figures(script, tmp_path):
    runpy.run_path(str(script))
    figure_names = {path.name for path in tmp_path.iterdir()}
    assert figure_names == {
        p.name for p in ROOT.glob(f"docs/figures/{script.stem}*.png")
    }


def test_the_demonstration_ranks_two_stage_above_random(capsys, monkeypatch):
    monkeypatch.setattr(demonstration, "N_ROWS", 15_000)  # .ci/run runs the full size
    assert main([]) == 0
    printed = capsys.readouterr().out
    scores = dict(re.findall(r"^(\D+?) +[\d,]+ +[\d.]+ +(0\.\d{3})$", printed, re.M))
    assert printed.startswith("Generated data: 15,000 payments")
    assert len(scores) == 4
    assert float(scores["TwoStageClassifier"]) > float(scores["random under-sampling"])


@pytest.mark.parametrize("extra", ["plot", "dask"])
def test_extras_are_optional(extra):
    block_imports = "import sys; sys.modules.update(matplotlib=None, dask=None)"
    code = f"{block_imports}; import imbsample; print('fine'); import imbsample.{extra}"
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT
    )
    assert run.stdout == "fine\n"
    assert f"with its extra [{extra}]" in run.stderr
