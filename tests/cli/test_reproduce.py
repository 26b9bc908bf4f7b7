from functools import partial

import pytest
from typer.testing import CliRunner

from trustmpc import lecture
from trustmpc.cli.app import app


@pytest.fixture(autouse=True)
def two_quick_experiments(monkeypatch, tmp_path):
    # In five steps nothing settles, so the second claim fails.
    quick = (lecture.unstable_mix, partial(lecture.unstable_mix, steps=5))
    monkeypatch.setattr(lecture, "EXPERIMENTS", quick)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "name"), [([], "trustmpc-lecture.html"), (["--report", "a.html"], "a.html")]
)
def test_it_writes_one_page_and_prints_each_verdict(tmp_path, options, name):
    result = CliRunner().invoke(app, ["reproduce", *options])
    assert result.exit_code == 0, result.output
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert "1 of 2 claims" in (tmp_path / name).read_text(encoding="utf-8")
    assert (result.stdout.count("  yes  "), result.stdout.count("  NO   ")) == (1, 1)
    assert name in result.stderr


@pytest.mark.parametrize("name", ["data.csv", "absent/a.html", "."])
def test_a_bad_path_is_refused_before_any_work(monkeypatch, tmp_path, name):
    monkeypatch.setattr(lecture, "EXPERIMENTS", [pytest.fail])
    (tmp_path / "data.csv").write_text("kept")
    result = CliRunner().invoke(app, ["reproduce", "--report", name])
    assert result.exit_code == 1
    assert "cannot write" in result.stderr
    assert (tmp_path / "data.csv").read_text() == "kept"
