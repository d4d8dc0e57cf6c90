"""Turn a table's columns into features, and say what became of each that is not plain numbers."""

import re
from collections import defaultdict

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.cells import is_date, parse_numbers
from ctrl_momentum.files.table import MOST_NAMED, Table, listed

#: Text with more levels than this is names or prose. The states of the USA, or the common countries, still fit.
MAX_LEVELS = 60
# A word among whole numbers is a level, as "3+" is, if it recurs this often. A rarer one is a slip.
_LEAST_REPEATS, _LEAST_SHARE = 3, 0.02
_LOOKED_AT = 200
# "Sales to date" is a sum, so the word must open the name, or close it with no "to" before it.
_DATE_NAME = re.compile(r"^date(?![a-z])|(?<!to)[ _]date$", re.I)
# A spreadsheet's numbers for the first days of 1950 and of 2100.
_DAY_NUMBERS = (18_264, 73_051)
_WITH_UNIT = r"^(.*[0-9])\s?([a-zA-Z°µ][a-zA-Z/²³]{0,5})$"

_NOTES = {
    "dropped": "Left out, as asked: the column {}.",
    "index": "Left out the index column {}.",
    "empty": "Left out the empty column {}.",
    "dates": "Left out the column of dates or times {}.",
    "codes": "Left out the column of codes {}.",
    "text": "Left out the text column {}, which has too many different values to encode.",
    "levels": "One-hot encoded the text column {}, with a feature for each level.",
    "percent": "Read the percentages in column {} as fractions.",
    "unit": "Read the numbers in column {} without their unit.",
}


def features_of(table: Table, target: int, dropped: set[int]) -> list[tuple[str, int, Array]]:
    """Each feature's name, the column that it comes from, and its values with NaN where they are missing."""
    features, roles = [], defaultdict(list)
    for column, name in enumerate(table.names):
        if column == target:
            continue
        role, values = ("dropped", None) if column in dropped else _role(table, column)
        roles[role].append(name)
        if role == "levels":
            features += [(f"{name}={level}", column, ones) for level, ones in _one_hot(table, column)]
        elif values is not None:
            features.append((name, column, values))
    table.notes.extend(note.format(listed(roles[role], MOST_NAMED)) for role, note in _NOTES.items() if roles[role])
    if not features:
        raise InputError(f"it has no column of numbers or levels besides {table.names[target]!r} to use as a feature")
    return features


def _role(table: Table, column: int) -> tuple[str, Array | None]:
    """A key of `_NOTES`, or "numbers"; and the values, where they make one feature."""
    if table.is_index(column):
        return "index", None
    values, unread = table.parsed(column)
    if _are_day_numbers(table.names[column], values):
        return "dates", None
    if len(unread):
        if (in_units := _without_unit(table, column)) is not None:
            return "unit", in_units
        if role := _text_role(table, column):
            return role, None
    try:
        table.numbers(column)
    except InputError as error:
        raise InputError(f"{error}, or leave the column out with --drop") from None
    if np.isnan(values).all():
        return "empty", None
    is_percent = table.holds_text(column) and table.words(column).str.endswith("%").any()
    return "percent" if is_percent else "numbers", values


def _are_day_numbers(name: str, values: Array) -> bool:
    """Whether a column is named as a date and holds a spreadsheet's day numbers, as when its format is lost."""
    if not _DATE_NAME.search(name):
        return False
    known = values[np.isfinite(values)]
    return len(known) > 0 and bool(_DAY_NUMBERS[0] <= known.min() and known.max() <= _DAY_NUMBERS[1])


def _without_unit(table: Table, column: int) -> Array | None:
    """The numbers of a column in which every cell is a number and the same unit, such as 12 kg."""
    words = table.words(column)
    if not all(re.match(_WITH_UNIT, cell) for cell in words.dropna().head(_LOOKED_AT)):
        return None
    parts = words.str.extract(_WITH_UNIT)
    values = parse_numbers(parts[0], table.decimal)
    return values if parts[1].nunique() == 1 and np.isfinite(values).sum() == words.notna().sum() else None


def _text_role(table: Table, column: int) -> str | None:
    """What a column with words in it is. None if it is numbers with a slip among them."""
    values, unread = table.parsed(column)
    sample = unread.head(_LOOKED_AT)
    if 2 * sum(map(is_date, sample)) > len(sample) and len(unread) > np.isfinite(values).sum():
        return "dates"
    words = table.words(column).str.casefold()
    has_few_levels = words.nunique() <= min(MAX_LEVELS, max(words.notna().sum() / 2, 2))
    if table.is_text(column):
        return "levels" if has_few_levels else "text"
    if (values[np.isfinite(values)] % 1).any():
        return None
    rarest = unread.str.casefold().value_counts().min()
    if has_few_levels and rarest >= max(_LEAST_REPEATS, _LEAST_SHARE * len(words)):
        return "levels"
    codes = {cell for cell in sample if re.match(r"[^\W\d].*\d", cell)}
    return "codes" if len(codes) > 1 and 2 * len(codes) > sample.nunique() else None


def levels_of(table: Table, column: int) -> tuple[Array, list[str]]:
    """Each row's place among the levels, or −1 if it is blank; and the levels as first written, in sort order.

    Levels that differ only in letter case are one, unless case is all that the column has, as with AA, Aa and aa.
    """
    # macOS stores an accent apart from its letter, and Windows does not.
    words = table.words(column).str.normalize("NFKC")
    folded = words.str.casefold()
    places, levels = (folded if folded.nunique() > 1 else words).factorize(sort=True)
    if len(levels) < words.nunique():
        table.notes.append(f"Took values of column {table.names[column]!r} that differ only in letter case as one.")
    known, first = np.unique(places, return_index=True)
    return np.asarray(places), words.iloc[first[known >= 0]].tolist()


def _one_hot(table: Table, column: int) -> list[tuple[str, Array]]:
    """A column of zeros and ones for each level. A blank is a level too, so that its row is kept."""
    places, levels = levels_of(table, column)
    named = [*enumerate(levels), *[(-1, "(blank)")] * bool((places < 0).any())]
    return [(level, (places == place).astype(float)) for place, level in named]
