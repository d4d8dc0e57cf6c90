"""The notebooks as a student and an instructor get them."""

import ast
import re

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.course.source import read_lessons
from ctrl_momentum.lab.settings import PRESETS
from tests.course.mistakes import MISTAKES
from tests.processes import ROOT

SOURCES = sorted((ROOT / "ctrl_momentum/course/lessons").glob("*.md"))
each_lesson = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    cm.write_lessons(folder)
    cm.write_lessons(folder, instructor=True)
    return folder


@pytest.fixture(autouse=True)
def _away_from_the_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def cells(path, kind=None):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return [cell.source for cell in notebook.cells if kind in (None, cell.cell_type)]


def run(path):
    """Run a notebook, and return what each of its self-checks says."""
    scope, checks = {}, []
    for code in cells(path, "code"):
        if code.startswith("cm.check_answer"):
            checks.append(eval(code, scope))
        else:
            exec(code, scope)
    return checks


@each_lesson
def test_a_students_notebook_runs_and_draws_with_nothing_answered(source, folder, monkeypatch):
    titles = []

    def show():
        plt.gcf().canvas.draw()
        titles.append("".join(ax.get_title() for ax in plt.gcf().axes))
        plt.close()

    monkeypatch.setattr(plt, "show", show)
    assert [check.verdict for check in run(folder / f"{source.stem}.ipynb")] == ["unanswered"] * 4
    assert titles
    assert all("?" in title for title in titles)
    assert not plt.get_fignums()


@each_lesson
def test_the_instructors_answers_pass(source, folder, monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)
    checks = run(folder / f"{source.stem}-instructor.ipynb")
    expected = [(f"{int(source.stem[:2])}.{number}", "right", "") for number in (1, 2, 3, 4)]
    assert [(check.exercise, check.verdict, check.hint) for check in checks] == expected


@pytest.mark.parametrize("exercise", MISTAKES)
def test_a_likely_mistake_gets_the_lessons_own_hint(exercise):
    check = cm.check_answer(exercise, MISTAKES[exercise])
    assert check.verdict == "wrong"
    assert check.hint
    assert "Error" not in check.hint


def test_fourteen_lessons_have_four_grades_of_exercise_and_a_mistake_for_each():
    headings = re.findall(r"^### Exercise (\S+) \((.*?),", "".join(path.read_text("utf-8") for path in SOURCES), re.M)
    assert [grade for _, grade in headings] == ["warm-up", "core", "challenge", "open"] * 14
    assert [number for number, _ in headings] == list(MISTAKES)


@pytest.mark.parametrize(
    "nonsense",
    [None, "0.5", np.nan, [], 0, lambda *_: None, lambda *_: np.nan, lambda *_: True, lambda *_: (np.nan, np.nan)],
)
def test_nonsense_is_never_right(nonsense):
    assert {cm.check_answer(exercise, nonsense).verdict for exercise in MISTAKES} == {"wrong"}


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        ("2.1", 0.4),
        ("5.1", [0.0556, 0.444]),
        ("5.2", 7.37),
        ("8.1", 0.692),
        ("14.1", 0.118),
        ("14.3", 0.577),
        ("1.4", 1 / np.linspace(0.1, 1, 10)),
        ("4.1", np.array([0.64])),
        ("4.4", 0.76),
        ("8.4", cm.Nesterov(0.5, 0.875)),
        ("9.4", [0.5] * 20 + [0.05] * 40 + [0.01] * 140),
        ("10.4", cm.TripleMomentum.optimal(1, 30)),
        ("12.4", (cm.GradientDescent(0.1), cm.Objective(np.sin, minimizer=[0]), [5.0])),
    ],
)
def test_three_figures_and_other_designs_pass(exercise, answer):
    check = cm.check_answer(exercise, answer)
    assert (check.verdict, check.hint) == ("right", "")


def test_a_number_in_quotation_marks_is_named_as_text():
    assert cm.check_answer("4.1", "0.64").hint == "`best_beta` is text. Leave out the quotation marks."


def test_a_fault_in_a_students_function_is_named():
    assert "ZeroDivisionError" in cm.check_answer("1.2", lambda s, m, L: 1 / 0).hint


@pytest.mark.parametrize("exercise", ["15.1", 4.1, ["4.1"]])
def test_an_unknown_exercise_is_refused(exercise):
    with pytest.raises(cm.InputError, match=r'from "1\.1" to "14\.4"'):
        cm.check_answer(exercise, 1)


@each_lesson
def test_a_students_notebook_is_the_source_without_its_folds_and_with_bare_checks(source, folder):
    unfolded = re.sub(r"<details>.*?</details>", "", source.read_text("utf-8"), flags=re.S)
    path = folder / f"{source.stem}.ipynb"
    seen = [cell for cell in cells(path) if not re.fullmatch(r'cm\.check_answer\("[\d.]+", \w+\)', cell)]
    as_markdown = re.sub(r'<a href="(.*?)">(.*?)</a>', r"[\2](\1)", " ".join(seen))
    assert as_markdown.split() == re.sub(r"^```.*", "", unfolded, flags=re.M).split()
    assert not re.search(r"\*\*Answer|assert ", " ".join(seen))


@each_lesson
def test_a_lesson_imports_only_what_a_student_has(source, folder):
    nodes = list(ast.walk(ast.parse("\n".join(cells(folder / f"{source.stem}-instructor.ipynb", "code")))))
    imported = {name.name for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) for name in node.names}
    assert imported <= {"ctrl_momentum", "numpy", "matplotlib.pyplot", "control"}


@each_lesson
def test_a_lesson_links_to_a_preset_of_the_lab(source):
    assert re.search(r"\?preset=([\w-]+)", source.read_text("utf-8"))[1] in PRESETS


def test_the_links_follow_the_lab(cli, tmp_path):
    assert cli("lessons", "site", "--lab", "../lab/")[0] == 0
    for lesson in read_lessons():
        text = "".join(cells(tmp_path / "site" / f"{lesson.name}.ipynb"))
        assert '<a href="../lab/?preset=' in text
        assert "127.0.0.1" not in text


def test_a_students_work_and_a_users_file_are_kept_while_the_rest_is_written(cli, tmp_path):
    worked, deleted, own = (tmp_path / "course" / f"{source.stem}.ipynb" for source in SOURCES[:3])
    own.parent.mkdir()
    own.write_text("mine")
    assert "Wrote 13 notebooks" in cli("lessons", "course")[1]
    worked.write_bytes(work := worked.read_bytes().replace(b"= ...", b"= 173"))
    deleted.unlink()
    status, out, _ = cli("lessons", "course")
    assert (status, re.findall(r"Kept (\S+),", out)) == (0, [worked.name, own.name])
    assert "Wrote 14 notebooks" in cli("lessons", "course", "--instructor")[1]
    assert (worked.read_bytes(), own.read_text(), deleted.exists()) == (work, "mine", True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["file"], "not a writable folder"),
        (["new", "--lab", "lab/?a=1"], "no query"),
        (["new", "--lab", "localhost:7000"], "begin it with http://"),
    ],
)
def test_a_bad_folder_or_address_is_refused_with_nothing_written(arguments, cause, cli, tmp_path):
    (tmp_path / "file").write_text("mine")
    status, _, err = cli("lessons", *arguments)
    assert (status, cause in err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
