import importlib.util
import re
import shlex
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

import ctrl_momentum as cm
from ctrl_momentum.lab.settings import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LESSONS = sorted((ROOT / "docs/lessons").glob("[0-9]*.md"))
WITH_EXAMPLES = [page for page in PAGES if page not in LESSONS and re.search("```(python|console)", page.read_text())]
RELEASED_EXAMPLES = ROOT / "tests/released/examples.md"
ABSENT = [name for name in ("torch", "jax", "optax") if importlib.util.find_spec(name) is None]


def needs_an_absent_framework(code):
    """Whether the code imports, or takes an attribute of, a framework that this platform lacks."""
    return any(re.search(rf"^\s*(import|from) {name}\b|^[^#\n]*(?<![\w.]){name}\.\w", code, re.M) for name in ABSENT)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [*WITH_EXAMPLES, RELEASED_EXAMPLES], ids=lambda page: page.name)
def test_every_example_runs(page, cli, diabetes_csv, monkeypatch):
    monkeypatch.chdir(diabetes_csv.parent)
    scope = {"__name__": "__main__"}
    for language, block in re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            if not needs_an_absent_framework(block):
                exec(block, scope)
        else:
            for line in block.splitlines():
                status, _, err = cli(*shlex.split(line.removeprefix("$ ctrl-momentum ")))
                assert (status, err) == (0, ""), line


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_each_lesson_is_a_notebook_whose_answers_hold(lesson, monkeypatch, capsys):
    monkeypatch.chdir(lesson.parent)
    monkeypatch.syspath_prepend(ROOT / "simulations")
    cells, scope = [cell.source for cell in jupytext.read(lesson).cells if cell.cell_type == "code"], {}
    assert sum("assert" in cell for cell in cells) >= 2
    for cell in cells:
        exec(cell, scope)
    assert "DIFFERS" not in capsys.readouterr().out
    assert re.search(r"\?preset=([\w-]+)", lesson.read_text())[1] in PRESETS


def test_there_are_ten_lessons_and_every_link_leads_somewhere():
    assert len(LESSONS) == 10
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_lists_every_public_name_once():
    page = (ROOT / "docs/reference.md").read_text()
    assert sorted(re.findall(r"^   (\w+)$", page, re.M) + re.findall(r"`cm\.(\w+)`", page)) == sorted(cm.__all__)


def test_the_gallery_shows_every_script():
    shown = re.findall(r"^## (\w+)$", (ROOT / "docs/gallery.md").read_text(), re.M)
    assert {*shown, "stage", "demo"} == {script.stem for script in (ROOT / "simulations").glob("*.py")}
