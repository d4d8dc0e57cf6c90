import importlib.util
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import ctrl_momentum as cm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```(python|console)", page.read_text())]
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
    if page.name == "worst-case.md":
        pytest.importorskip("PEPit")
    if page == RELEASED_EXAMPLES:
        monkeypatch.syspath_prepend(ROOT / "simulations")
    scope = {"__name__": "__main__"}
    for language, block in re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            if not needs_an_absent_framework(block):
                exec(block, scope)
        else:
            for line in block.splitlines():
                status, _, err = cli(*shlex.split(line.removeprefix("$ ctrl-momentum ")))
                assert (status, err) == (0, ""), line


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_lists_every_public_name_once():
    page = (ROOT / "docs/reference.md").read_text()
    assert sorted(re.findall(r"^   (\w+)$", page, re.M) + re.findall(r"`cm\.(\w+)`", page)) == sorted(cm.__all__)


def test_the_gallery_shows_every_script():
    shown = re.findall(r"^## (\w+)$", (ROOT / "docs/gallery.md").read_text(), re.M)
    assert {*shown, "stage", "demo"} == {script.stem for script in (ROOT / "simulations").glob("*.py")}
