"""An answer laid out for people, and how it becomes one self-contained HTML file."""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

from trustmpc.report.drawing import Chart
from trustmpc.report.files import write_file
from trustmpc.report.formats import UNKNOWN

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Card:
    """A topic, its verdict in a few words, and the evidence."""

    topic: str
    verdict: str
    text: str


@dataclass(frozen=True)
class TextTable:
    """Rows of text, each named by its first cell. Row number `highlight` stands out."""

    headings: list[str]
    rows: list[list[str]]
    title: str = ""
    caption: str = ""
    highlight: int | None = None
    whole: bool = False
    """Whether the terminal shows every row, however many there are."""
    detail: bool = False
    """Whether the terminal leaves it to the HTML page, so that the answer stays short."""

    @classmethod
    def of(cls, columns: dict[str, list[str]], *details: Any, **options: Any) -> Self:
        """Build a table from its columns, leaving out those in which nothing is known."""
        kept = {name: cells for name, cells in columns.items() if set(cells) != {UNKNOWN}}
        rows = [list(row) for row in zip(*kept.values(), strict=True)]
        return cls(list(kept), rows, *details, **options)


@dataclass(frozen=True)
class Page:
    """A command's answer, from the top of the page down. The terminal shows it without charts."""

    title: str
    """What the data is."""
    about: str
    """How much data there is; see `formats.span`."""
    headline: str
    context: str
    cards: Sequence[Card] = ()
    tables: Sequence[TextTable] = ()
    charts: Callable[[], Iterable[Chart]] = tuple
    """Called only for HTML, as charts may take more runs. The first is shown above the tables."""
    notes: Sequence[str] = ()
    """What was read and chosen."""
    assumptions: Sequence[str] = ()
    opening: Sequence[str] = ()
    """What a reader should check before believing the headline. It also begins `notes`."""
    failures: Sequence[str] = ()
    """What could not be done."""
    notes_by_site: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further notes, which the HTML page folds away under each name."""

    def html(self) -> str:
        """Return the page, which needs no other file and no network."""
        return render("answer.html", title=self.title, page=self)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        write_file(path, self.html())


def render(template: str, **values: Any) -> str:
    """Fill in a template from report/templates. All text is escaped.

    A page extends "page.html", which needs `title`, and takes its pieces from "parts.html".
    """
    return _templates().get_template(template).render(version=version("trustmpc"), **values)


def embed(figure: "Figure") -> "Markup":
    """Return a figure as inline SVG, whose text the page's style can size for a phone."""
    from markupsafe import Markup
    from matplotlib import rc_context

    svg = io.StringIO()
    # These two can be set only as rcParams, which are put back. The salt makes pages repeatable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        # The browser draws the text, so it does not matter what Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=blank)
    text = svg.getvalue()
    # Every figure numbers its groups alike, and a page may use each id only once.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("trustmpc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["embed"] = embed
    return templates
