"""Write the lessons as notebooks, for students or for the instructor."""

import html
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctrl_momentum.checks import InputError
from ctrl_momentum.course.source import Lesson, read_lessons
from ctrl_momentum.files.output import check_writable, write_files
from ctrl_momentum.results import Result, result

#: Where `ctrl-momentum lab` serves by default, and so where the sources link to.
LOCAL_LAB = "http://127.0.0.1:5006/"
_LAB_LINK = re.compile(rf"\[([^\]]+)\]\({re.escape(LOCAL_LAB)}(\?[^)]+)\)")
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


@result
class Notebooks(Result):
    """The notebooks' names in `folder`: those `written`, and those `kept` because a file there is someone's work."""

    folder: str
    written: tuple[str, ...]
    kept: tuple[str, ...]
    shown = ("folder", "written", "kept")


def write_lessons(folder: str | os.PathLike[str], instructor: bool = False, lab: str = LOCAL_LAB) -> Notebooks:
    """Write the course into `folder`, a notebook for each lesson. One that was changed since is left as it is.

    Parameters
    ----------
    instructor
        Write the notebooks with answers and teaching notes. Their names end in "-instructor".
    lab
        The lab's address, for the links to its presets. It may be relative.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cm.write_lessons(folder).written[0]
    '01-zig-zag.ipynb'
    """
    if not lab or re.search(r"[?#\s]", lab):
        raise InputError(f"lab is {lab!r}; give the lab's address with no query, such as {LOCAL_LAB}")
    if re.match(r"[^/]*:(?!//)", lab):
        raise InputError(f"lab is {lab!r}, which a browser would not open; begin it with http:// or https://")
    ending = "-instructor.ipynb" if instructor else ".ipynb"
    lessons = {Path(folder) / f"{lesson.name}{ending}": lesson for lesson in read_lessons()}
    kept = [path for path in lessons if _must_be_kept(path)]
    contents = {path: _notebook(lesson, instructor, lab) for path, lesson in lessons.items() if path not in kept}
    write_files(contents)
    return Notebooks(os.fspath(folder), tuple(path.name for path in contents), tuple(path.name for path in kept))


def _must_be_kept(path: Path) -> bool:
    try:
        check_writable([path])
    except InputError:
        return os.path.lexists(path)
    return False


def _notebook(lesson: Lesson, instructor: bool, lab: str) -> bytes:
    cells = [{"id": f"cell-{index}", **cell} for index, cell in enumerate(_cells(lesson, instructor, lab))]
    notebook = {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def _cells(lesson: Lesson, instructor: bool, lab: str) -> Iterator[dict[str, Any]]:
    for number, cell in lesson.numbered_cells():
        is_left_out = cell.kind == "blank" if instructor else cell.is_for_instructor
        if cell.kind == "check":
            yield _code(f'cm.check_answer("{number}", {cell.name})')
        elif not is_left_out:
            yield _text(cell.source, lab) if cell.kind == "text" else _code(cell.source)


def _text(markdown: str, lab: str) -> dict[str, Any]:
    # Sphinx would take a relative link in Markdown for a page of its own, and leaves one in HTML alone.
    linked = _LAB_LINK.sub(lambda link: f'<a href="{html.escape(lab + link[2])}">{link[1]}</a>', markdown)
    return {"cell_type": "markdown", "metadata": {}, "source": linked.splitlines(keepends=True)}


def _code(source: str) -> dict[str, Any]:
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines}
