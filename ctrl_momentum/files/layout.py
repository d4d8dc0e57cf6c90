"""Find the table in a file as people save it: its separator and its header."""

import collections
import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from ctrl_momentum.checks import InputError
from ctrl_momentum.files.cells import MISSING, is_text, looks_numeric

WHITESPACE = r"\s+"
# A cell of a row of units: anything in brackets, a symbol, or a short word such as kg or m/s.
_UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s]{0,3}(/[^\d\s]{1,3})?\^?\d?|years|days|hours|count|text|number", re.I)

_YEAR = re.compile(r"(18|19|20)\d\d")

Rows = list[list[str]]
#: Whether a cell is the name of a column that the caller is looking for.
Wanted = Callable[[str], bool]


@dataclass(frozen=True)
class Layout:
    """`header` is the row of column names, if any, and `first` the first row of values; both count from 0."""

    header: int | None
    first: int
    width: int


def split(lines: list[str], separator: str) -> Rows:
    """One row of trimmed cells for each record."""
    if separator == WHITESPACE:
        lines, separator = [line.replace("\t", " ").strip() for line in lines], " "
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def find_separator(lines: list[str]) -> str:
    """The first candidate that splits most lines and leaves numbers. A comma may be a decimal mark, so it is late."""
    splitting = []
    for separator in ("\t", ";", "|", ",", WHITESPACE):
        try:
            records = [row for row in split(lines, separator) if any(row)]
        except csv.Error:
            # With the wrong separator, a long line is one cell that is too long.
            continue
        late = records[len(records) // 2 :]
        rows = [row for row in late if len(row) > 1]
        if 2 * len(rows) > len(late):
            if any(looks_numeric(cell) for row in rows for cell in row):
                return WHITESPACE if separator == "\t" and _has_doubled_tabs(records) else separator
            splitting.append(separator)
    return splitting[0] if splitting else ","


def _has_doubled_tabs(records: Rows) -> bool:
    """Whether rows differ in length only by empty cells, as where tabs were typed to line the columns up."""
    filled = {len(" ".join(row).split()) for row in records} | {sum(map(bool, row)) for row in records}
    return len(filled) == 1 and len({_extent(row) for row in records}) > 1


def find_layout(rows: Rows, wanted: Wanted | None = None) -> Layout:
    """Where the values start, and which row above them names the columns."""
    filled = [row for row in rows if any(row)]
    late = filled[len(filled) // 2 :]
    width = max(_extent(row) for row in late)
    numeric = _numeric_columns(late)
    if not numeric and len(filled) > 2:
        return _layout_of_labels(rows, late, width)

    def is_values(row: list[str]) -> bool:
        cells = _at(row, numeric)
        return _spans(row, min(width, 2)) and any(map(looks_numeric, cells)) and not any(map(is_text, cells))

    first = next((i for i, row in enumerate(rows) if is_values(row)), None)
    if first is None:
        raise InputError("it holds no rows of numbers")
    if len(filled) > 1 and (_counts_columns(rows[first], numeric) or (wanted and _is_series(rows[first], late))):
        return Layout(first, first + 1, max(width, _extent(rows[first])))
    above = [i for i in range(first) if _spans(rows[i], width) or (wanted and any(map(wanted, rows[i])) and width < 3)]
    # A row with only gaps where the numbers go is data.
    if above and all(cell and cell.lower() in MISSING for i in above for cell in _at(rows[i], numeric)):
        above, first = [], above[0]
    if not above:
        return Layout(None, first, max(width, _extent(rows[first])))
    header = _header_among(rows, above, width, wanted)
    # Units and the like lie between. A row with a number in it is data, even if it has a slip that must be told.
    with_numbers = (i for i in range(header + 1, first) if any(map(looks_numeric, rows[i])) and not _is_units(rows[i]))
    return Layout(header, next(with_numbers, first), max(width, _extent(rows[header])))


def _at(row: list[str], columns: set[int]) -> list[str]:
    return [cell for i, cell in enumerate(row) if i in columns]


def _numeric_columns(rows: Rows) -> set[int]:
    numbers = collections.Counter(i for row in rows for i, cell in enumerate(row) if looks_numeric(cell))
    texts = collections.Counter(i for row in rows for i, cell in enumerate(row) if is_text(cell))
    return {i for i in numbers if numbers[i] >= texts[i]}


def _header_among(rows: Rows, candidates: list[int], width: int, wanted: Wanted | None) -> int:
    def merit(i: int) -> tuple[bool, bool, int, int]:
        names = rows[i][:width]
        under_names = i - 1 in candidates and _is_units(names) and all(rows[i - 1][1:width])
        return bool(wanted and any(map(wanted, names))), not under_names, sum(map(is_text, names)), i

    return max(candidates, key=merit)


def _is_units(row: list[str]) -> bool:
    return all(map(_UNIT.fullmatch, row)) and any(map(is_text, row)) and sum(map(looks_numeric, row)) < len(row) / 2


def _layout_of_labels(rows: Rows, late: Rows, width: int) -> Layout:
    """With no numbers to go by, the first full row is the header unless its cells turn up again below."""
    top = next((i for i, row in enumerate(rows) if _spans(row, width)), 0)
    below = {place for row in late for place in enumerate(row)}
    is_data = 2 * sum(place in below for place in enumerate(rows[top])) > width
    return Layout(None, top, width) if is_data else Layout(top, top + 1, width)


def _extent(row: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _spans(row: list[str], width: int) -> bool:
    """Whether the row fills enough of the table's width to be more than a title."""
    return any(row) and (width == 1 or (any(row[1:]) and 2 * sum(map(bool, row)) >= width))


def _counts_columns(row: list[str], numeric: set[int]) -> bool:
    """Whether the row is an index's blank name and then counts from 0 or 1, as pandas heads unnamed columns."""
    counts = ([str(i) for i in range(first, first + _extent(row) - 1)] for first in (0, 1))
    return not row[0] and 0 in numeric and row[1 : _extent(row)] in counts


def _is_series(row: list[str], late: Rows) -> bool:
    """Whether the row's numbers are names: years in order, or 0, 1, 2 and so on, over values that are neither."""
    places = [i for i, cell in enumerate(row) if looks_numeric(cell)]
    if len(places) < 2 or not all(row[i].isdigit() for i in places):
        return False
    numbers = [int(row[i]) for i in places]
    below = [other[i] for other in late for i in places if i < len(other) and looks_numeric(other[i])]
    if numbers == list(range(max(len(numbers), 3))):
        return not all(cell.lstrip("-").isdigit() for cell in below)
    in_order = len(set(numbers)) == len(numbers) and numbers in (sorted(numbers), sorted(numbers, reverse=True))
    return (
        in_order
        and all(map(_YEAR.fullmatch, map(str, numbers)))
        and 2 * sum(map(bool, map(_YEAR.fullmatch, below))) < len(below)
    )
