"""Self-contained HTML pages: the templates, and figures set into them."""

import io
import re
import warnings
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup
    from matplotlib.figure import Figure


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
