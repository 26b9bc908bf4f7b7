"""Imports go one way, in the order of the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_only_up_the_table():
    table = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    order = ["arrays", "errors", *re.findall(r"`(\w+)`", " ".join(table))]
    upside_down = []
    for path in (ROOT / "src/trustmpc").glob("*/**/*.py"):
        package = path.relative_to(ROOT / "src/trustmpc").parts[0]
        package = "sweeps" if path.name == "saved.py" else package  # It builds controllers.
        imported = re.findall(r"^\s*from trustmpc\.(\w+)", path.read_text("utf-8"), re.M)
        upside_down += [(path.name, i) for i in imported if order.index(i) > order.index(package)]
    assert upside_down == []
