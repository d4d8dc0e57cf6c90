"""What a cell of a table says: a number as people write it, a date, or nothing."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ctrl_momentum.checks import Array, InputError

#: These mean "no value" in any column.
BLANKS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?"})
#: Among numbers, so do these. Among labels they are labels.
MISSING = BLANKS | {"none", "-", "–", "—", ".", "..", ":", "\\n", "-nan", "+nan"}

_NUMBER = re.compile(
    r"[(+\-−–]?[$€£¥]?-?\s?(\d(?:[\d.,'’_]|\s(?=\d{3}(?!\d)))*|[.,]\d+)([ed][+\-−]?\d+)?\s?[%$€£)\-]?|[+-]?inf(inity)?",
    re.I,
)
_SURE_COMMA = re.compile(
    r"[+\-−]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+|\d{1,3}([.\s'’]\d{3})+,\d+|\d*,\d+(?=[ed]))([ed][+\-−]?\d+)?", re.I
)
_SURE_POINT = re.compile(
    r"[+\-−]?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})?\.\d+|\d{1,3}([,\s'’]\d{3})+\.\d+|\d*\.\d+(?=[ed])|\d{1,3}(,\d{3}){2,})"
    r"([ed][+\-−]?\d+)?",
    re.I,
)
_EITHER = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_SPACES = " \u00a0\u202f\u2009"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}(?![\d.,])|\d{{4}}[-/]\d\d$|\d{{1,2}}:\d\d"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[-., ]+\d|{_MONTH}[-. ]+\d",
    re.I,
)


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not looks_numeric(cell)


def is_date(cell: str) -> bool:
    """Whether the cell starts as a date or a time of day does."""
    return bool(_DATE.match(cell)) and not re.fullmatch(r"\d{1,3}(\.\d{3})+", cell)


def find_decimal(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that the numbers show. 1,234 alone shows none, and is refused."""
    written = [cell for cell in cells if "." in cell or "," in cell]
    bare = [re.sub("[%$€£¥()]", "", cell).strip() for cell in written]
    if any(map(_SURE_POINT.fullmatch, bare)):
        return "."
    if any(map(_SURE_COMMA.fullmatch, bare)):
        return ","
    # Sums in dollars and pounds are written with a decimal point.
    for cell in (plain for plain, whole in zip(bare, written, strict=True) if not re.search("[$£]", whole)):
        if _EITHER.fullmatch(cell) and ("," in cell or separator == ";"):
            raise InputError(f"{cell} may be about one or about a thousand; name the decimal mark with --decimal")
    return "."


def parse_numbers(text: pd.Series, decimal: str) -> Array:
    """Trimmed cells as floats, and NaN where one is no number. 12% is 0.12, and (5) and 5- are −5."""
    # A column of labels has few distinct cells, and each is parsed once.
    places, distinct = text.fillna("").factorize()
    return _parse_distinct(pd.Series(distinct, dtype="string"), decimal)[places]


def _parse_distinct(text: pd.Series, decimal: str) -> Array:
    group = "." if decimal == "," else ","
    text = text.str.lower().replace({"true": "1", "false": "0"}).str.replace("[−–]", "-", regex=True)
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    # Accounting systems write the sign last.
    text = text.str.replace(r"^([^+-]*[0-9])\s?-$", r"-\1", regex=True)
    is_percent = text.str.endswith("%").to_numpy(dtype=bool)
    text = text.str.replace(f"[{_SPACES}]?[%$€£¥][{_SPACES}]?", "", regex=True)
    marks = f"[{group}'’{_SPACES}]"
    grouped = text.str.fullmatch(f"[+-]?[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+([{decimal}][0-9]*)?")
    text = text.mask(grouped, text.str.replace(marks, "", regex=True))
    text = text.mask(text.str.contains(group, regex=False), "").str.replace(decimal, ".")
    # Fortran writes D for a double's exponent.
    text = text.str.replace(r"^([+-]?[0-9]*\.[0-9]*)d", r"\1e", regex=True)
    values = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return np.where(is_percent, values / 100, values)
