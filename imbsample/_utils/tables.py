"""Render a table as terminal text or as notebook HTML."""

from collections.abc import Sequence
from html import escape
from operator import call
from typing import NamedTuple


class Table(NamedTuple):
    """Cells that are already formatted. The first column is aligned left."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def to_text(self) -> str:
        """Return the table in aligned columns."""
        lines = [self.header, *self.rows]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        aligners = [str.ljust, *[str.rjust] * (len(widths) - 1)]
        padded = (map(call, aligners, line, widths, strict=True) for line in lines)
        return "\n".join("  ".join(cells).rstrip() for cells in padded)

    def to_html(self) -> str:
        """Return the table as HTML, with every cell escaped."""

        def format_row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in cells)}</tr>"

        head = format_row(self.header, "th")
        body = "".join(format_row(cells, "td") for cells in self.rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


type Section = Table | Sequence[str]  # a table, or consecutive paragraphs


class Printable:
    """Base of the results that a terminal and a notebook can display."""

    def _make_report(self) -> Sequence[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(
            part.to_text() if isinstance(part, Table) else "\n".join(part)
            for part in self._make_report()
        )

    def _repr_html_(self) -> str:
        return "".join(
            part.to_html()
            if isinstance(part, Table)
            else "".join(f"<p>{escape(text)}</p>" for text in part)
            for part in self._make_report()
        )
