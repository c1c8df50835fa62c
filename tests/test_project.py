"""The published tables are current, and the packages are layered."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from benchmarks import report

SOURCE = Path(__file__).parents[1] / "imbsample"
LAYERS = [
    "_persistence _utils",
    "_data _trees",
    "_scoring adapters",
    "stages _fitting",
    "_sampler _calibration _evaluation _feature_selection",
    "_offsets",
    "_classifiers",
    "baselines",
    "_model_selection",
    "_engine",
    "stream dask spark plot _migrations",
    "__init__",
    "_cli",
    "__main__",
]


@pytest.mark.parametrize("page", report.PAGES, ids=lambda page: page.name)
def test_no_table_is_stale(page):
    text = page.read_text("utf-8")
    assert report.TABLE_PATTERN.search(text)
    assert text == report.refresh_tables(text), "Run python -m benchmarks.report."


def read_imports():
    """Map each module to the modules of imbsample that it imports, in functions too."""
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    graph[name].add(submodule if submodule in paths else node.module)
    return {name: imported & paths.keys() for name, imported in graph.items()}


def get_package(module):
    return [*module.split("."), "__init__"][1]


def test_each_package_imports_only_from_lower_layers():
    layer_of = {name: i for i, layer in enumerate(LAYERS) for name in layer.split()}
    violations = [
        (module, target)
        for module, targets in read_imports().items()
        for target in targets
        if get_package(target) != get_package(module)
        and layer_of[get_package(target)] >= layer_of[get_package(module)]
    ]
    assert violations == []


def test_imports_have_no_cycle():
    graph = read_imports()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_a_private_package_is_imported_through_its_init():
    violations = [
        (module, target)
        for module, targets in read_imports().items()
        for target in targets
        if get_package(target) != get_package(module)
        and target.count(".") > 1
        and "._" in target
    ]
    assert violations == []
