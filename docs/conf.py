"""Sphinx settings. The build needs no network, and none of the other extras."""

import re
import shutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import MagicMock

import imbsample

project = "imbsample"
version = release = imbsample.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3  # the anchors that repository viewers make too
smartquotes = False  # "auto" is a value to copy
default_role = "py:obj"  # `name` in a docstring is a link if it can be, or else code

# Each module's pages follow its `__all__`. A name that has gone must leave no page.
shutil.rmtree(Path(__file__).with_name("generated"), ignore_errors=True)
autosummary_ignore_module_all = False
autodoc_typehints = "none"  # the docstrings give the types in words
numpydoc_show_class_members = False  # the class template lists them in full
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"imbsample {version}"
html_show_copyright = False
html_copy_source = False

OPTIONAL_LIBRARIES = {"dask", "matplotlib", "pandas", "pyarrow", "pyspark"}


class MockImporter:
    """Import a mock for an optional library. Sphinx's own cannot do `Axes | None`."""

    def find_spec(self, name, path, target=None):
        """Return a spec for the optional libraries and their submodules."""
        is_optional = name.partition(".")[0] in OPTIONAL_LIBRARIES
        return ModuleSpec(name, self, is_package=True) if is_optional else None

    def create_module(self, spec):
        """Return a module that has every name."""
        return MagicMock()

    def exec_module(self, module):
        """Run nothing."""


def skip_inherited(app, what, name, member, skip, options):
    """Leave out scikit-learn's methods, its routing, and a named tuple's stubs."""
    library = (getattr(member, "__module__", None) or "").partition(".")[0]
    is_routing = name == "get_metadata_routing" or name.endswith("_request")
    is_field = (member.__doc__ or "").startswith("Alias for field number")
    return is_routing or is_field or library in ("sklearn", "imblearn") or None


def escape_shapes(app, what, name, member, options, lines):
    """Keep a size such as `(n_features_in_,)` from being read as a link."""
    size = re.compile(r"(?<=[( ])(n_\w+)_(?=[,)])")  # not `model.n_rows_fit_,` in code
    lines[:] = [size.sub(r"\1\\_", line) for line in lines]


def setup(app):
    sys.meta_path.insert(0, MockImporter())
    app.connect("autodoc-skip-member", skip_inherited)
    app.connect("autodoc-process-docstring", escape_shapes, priority=900)
