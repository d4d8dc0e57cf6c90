"""Read a lesson's Markdown into cells. docs/lessons/README.md describes the marks."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Literal

_FOLD = re.compile(r"^<details><summary>(.*?)</summary>\n(.*?)^</details>$", re.M | re.S)
_FENCE = re.compile(r"^```python *(\w*) *(\w*)\n(.*?)^```$", re.M | re.S)
_EXERCISE = re.compile(r"^### Exercise (\d+\.\d+)", re.M)
# A heading starts a cell, so that a notebook can be folded, or shown as slides, a step at a time.
_BEFORE_HEADING = re.compile(r"^(?=#+ )", re.M)

Kind = Literal["text", "code", "blank", "check"]
#: The kind of cell for each word that may follow "python" on a fence.
_KINDS: dict[str, Kind] = {"": "code", "blank": "blank", "check": "check"}


@dataclass(frozen=True)
class Cell:
    """A piece of a lesson. A "blank" is code for the student to fill in, and a "check" tests the value of `name`."""

    kind: Kind
    source: str
    is_for_instructor: bool
    name: str = ""


@dataclass(frozen=True)
class Lesson:
    """One source file, whose name without the ending is `name`."""

    name: str
    cells: tuple[Cell, ...]

    def numbered_cells(self) -> Iterator[tuple[str, Cell]]:
        """Each cell after the number of the exercise that it is in, or "" before the first."""
        number = ""
        for cell in self.cells:
            if cell.kind == "text" and (heading := _EXERCISE.match(cell.source)):
                number = heading[1]
            yield number, cell


@functools.cache
def read_lessons() -> tuple[Lesson, ...]:
    """The lessons that come with the package, in order."""
    files = {file.name: file for file in (resources.files(__package__) / "lessons").iterdir()}
    return tuple(
        Lesson(name.removesuffix(".md"), tuple(_cells(files[name].read_text(encoding="utf-8"))))
        for name in sorted(files)
        if re.fullmatch(r"\d\d-.*\.md", name)
    )


def _cells(markdown: str) -> Iterator[Cell]:
    position = 0
    for fold in _FOLD.finditer(markdown):
        yield from _passage(markdown[position : fold.start()], is_for_instructor=False)
        yield from _passage(f"**{fold[1]}.** {fold[2].strip()}", is_for_instructor=True)
        position = fold.end()
    yield from _passage(markdown[position:], is_for_instructor=False)


def _passage(markdown: str, is_for_instructor: bool) -> Iterator[Cell]:
    position = 0
    for fence in _FENCE.finditer(markdown):
        yield from _prose(markdown[position : fence.start()], is_for_instructor)
        mark, name, code = fence.groups()
        yield Cell(_KINDS[mark], code.rstrip(), is_for_instructor, name)
        position = fence.end()
    yield from _prose(markdown[position:], is_for_instructor)


def _prose(markdown: str, is_for_instructor: bool) -> list[Cell]:
    return [Cell("text", part.strip(), is_for_instructor) for part in _BEFORE_HEADING.split(markdown) if part.strip()]
