"""The command line. Only the `sample` command imports pyarrow."""

from imbsample._cli.parser import main
