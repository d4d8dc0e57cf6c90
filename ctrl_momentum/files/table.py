"""A table's columns, as numbers or as words, with a record of what was passed over."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.cells import BLANKS, MISSING, looks_numeric, parse_numbers

#: Notes name this many columns, or stretches of lines, before they only count the rest.
MOST_NAMED = 100


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by position, indexed by line number. `notes` tells what was left out on the way."""

    names: list[str]
    cells: pd.DataFrame
    decimal: str = "."
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    _parsed: dict[int, tuple[Array, pd.Series]] = field(default_factory=dict, init=False)

    @cached_property
    def columns(self) -> dict[int, pd.Series]:
        """Each column, taken out once: pandas makes a new Series every time, which is slow for thousands."""
        return dict(self.cells.items())

    def find(self, name: str) -> int:
        """The position of a column, whatever the letter case and spacing of its name."""
        for spell in (str, fold):
            matches = [i for i, known in enumerate(self.names) if spell(known) == spell(str(name))]
            if len(matches) > 1:
                raise InputError(f"{len(matches)} columns are named {name!r}; rename all but one")
            if matches:
                return matches[0]
        hint = "" if self.has_header else " (the file has no header, so its columns are numbered)"
        raise InputError(f"there is no column {name!r}; choose from {listed(self.names, 12)}{hint}")

    def without(self, lines: Iterable[int], reason: str) -> "Table":
        """The table less these lines, which are named in a note."""
        lines = sorted(lines)
        if not lines:
            return self
        self.notes.append(f"Left out line {stretches(lines)}: {reason}.")
        return dataclasses.replace(self, cells=self.cells.drop(index=lines))

    def holds_text(self, column: int) -> bool:
        """Whether any cell of the column had to be kept as it was written."""
        return self.columns[column].dtype.kind not in "fiub"

    def words(self, column: int) -> pd.Series:
        """A column as trimmed text, missing where it is blank."""
        text = self.columns[column].astype("string").str.strip()
        return text.mask(text.str.lower().isin(BLANKS))

    def parsed(self, column: int) -> tuple[Array, pd.Series]:
        """A column as floats with NaN where there is no number, and the cells that hold something else."""
        cells = self.columns[column]
        if not self.holds_text(column):
            return cells.to_numpy(dtype=float, na_value=np.nan), cells.iloc[:0]
        if column not in self._parsed:
            text = self.words(column)
            values = parse_numbers(text, self.decimal)
            if cells.dtype == object:
                # pandas has already read some cells of a long file, or a workbook, as numbers.
                read = cells.map(lambda cell: isinstance(cell, int | float)).to_numpy(dtype=bool)
                values[read] = cells[read].to_numpy(dtype=float)
            filled = (text.notna() & ~text.str.lower().isin(MISSING)).to_numpy(dtype=bool)
            self._parsed[column] = values, text[filled & np.isnan(values)]
        return self._parsed[column]

    def is_text(self, column: int) -> bool:
        """Whether the column is mostly words, and not numbers in a form that could not be read."""
        values, unread = self.parsed(column)
        return len(unread) > np.isfinite(values).sum() and not all(map(looks_numeric, unread.head(20)))

    def numbers(self, column: int, infinite: bool = False) -> Array | None:
        """A column as floats with NaN where it is blank, or None if it is text. A mixture is refused."""
        values, unread = self.parsed(column)
        if len(unread):
            if self.is_text(column):
                return None
            self._refuse(column, unread.index[0], unread.iloc[0])
        if not infinite and np.isinf(values).any():
            self._refuse(column, self.cells.index[np.isinf(values).argmax()], "inf")
        return values

    def written_nan(self, column: int) -> Array:
        """Where the column says NaN in so many words, as against being empty."""
        if not self.holds_text(column):
            return np.zeros(len(self.cells), dtype=bool)
        text = self.columns[column].astype("string").str.strip().str.lower()
        return text.isin(("nan", "-nan", "+nan")).to_numpy(dtype=bool)

    def _refuse(self, column: int, line: int, cell: str) -> NoReturn:
        raise InputError(
            f"line {line}, column {self.names[column]!r}: {cell[:40]!r} is not a finite number with "
            f"{self.decimal!r} as its decimal mark; correct or remove it"
        )

    def is_index(self, column: int) -> bool:
        """Whether the column only labels the rows, as the index that pandas or R writes does."""
        cells = self.columns[column]
        if re.search(".(Id|ID|[_ ]id)$", self.names[column]) and cells.dtype.kind == "i":
            return len(cells) > 2 and bool((np.diff(cells) == 1).all())
        if not re.fullmatch(r"\(column 1\)|unnamed: 0(\.\d+)?|index|id|row|row ?names|#", self.names[column].lower()):
            return False
        return cells.dtype.kind != "f" or bool((cells.dropna() % 1 == 0).all())


def fold(name: str) -> str:
    """A name without its case, spaces, underscores and brackets, and with one spelling of each accent."""
    return re.sub(r"[\s_()]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(items: Any, most: int = 6) -> str:
    """The first few of `items`, quoted, so that no control character reaches a terminal."""
    items = list(items)
    shown = ", ".join(repr(item[:60]) if isinstance(item, str) else str(item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def stretches(lines: Any, most: int = MOST_NAMED) -> str:
    """Ascending line numbers as, say, 4, 7-12, 20."""
    lines = np.asarray(lines)
    edges = np.r_[0, np.flatnonzero(np.diff(lines) > 1) + 1, len(lines)]
    spans = [(lines[first], lines[after - 1]) for first, after in itertools.pairwise(edges[: most + 1])]
    shown = ", ".join(f"{low}-{high}" if high > low else str(low) for low, high in spans)
    return shown + (f" and {len(lines) - edges[most]:,} more" if len(edges) > most + 1 else "")
