"""A report without a template of its own: sections of tiles, paragraphs, tables and figures."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from markupsafe import Markup

from bsgi.reports.page import render, write_page

if TYPE_CHECKING:
    from bsgi.reports.figures import Chart


class Listing(NamedTuple):
    """A table on a page."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    words: int = 1  # this many columns hold text, and the rest numbers


def section(
    heading: str,
    *paragraphs: str,
    tiles: Sequence[Sequence[str]] = (),
    warnings: Sequence[str] = (),
    tables: Sequence[Listing] = (),
    charts: Sequence["Chart"] = (),
) -> Markup:
    """A tile is a label, a value and perhaps a detail. Blank paragraphs and empty tables are not shown."""
    parts = {"paragraphs": paragraphs, "tiles": tiles, "warnings": warnings, "tables": tables, "charts": charts}
    return render("section.html", heading=heading, **parts)


def write_sections(path: Path, title: str, sections: Iterable[Markup], subtitle: str = "") -> None:
    write_page(path, "base.html", title=title, subtitle=subtitle, sections=sections)
