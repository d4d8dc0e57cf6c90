"""A row of entries for each cell, such as its poles. An entry is a value, or a tuple of them.

A short row is a list. NumPy holds a longer one along a first axis and a kernel in memory, so that neither has to
spell out an operation for each entry. The functions that are applied to entries must not use `when` or `repeat`. One
that is given to `each` may fold another row, with `total`, `product` or `greatest`.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.arithmetic import TRACER, Value, greater
from ctrl_momentum.linear.cellwise.trees import leaves, mapped

Row = Any
OnEntry = Callable[[Any], Any]
# Up to these lengths a list is quicker: for any values, and for plain numbers.
_SHORT, _SHORT_OF_NUMBERS = 2, 8
# NumPy folds a row in pieces that keep this many values, which stay in the processor's cache.
_VALUES_AT_ONCE = 1 << 14


class Stacked(NamedTuple):
    """An entry whose values are arrays, with the row along the first axis and the cells along the second."""

    entry: Any


def row_of(entries: list[Any]) -> Row:
    """A row of plain numbers, or of tuples of them, that all cells share."""
    if len(entries) <= _SHORT:
        return entries
    if tracer := TRACER.get():
        return tracer.row_of(entries)
    return Stacked(mapped(lambda *values: np.array(values)[:, None], *entries))


def as_array(row: Row) -> Array:
    """A single cell's row of values."""
    return np.array(row) if isinstance(row, list) else row.entry[:, 0]


def each(function: OnEntry, row: Row) -> Row:
    """The row of what `function` gives for each entry. Every value that it gives must depend on the entry."""
    if isinstance(row, list):
        return [function(entry) for entry in row]
    return Stacked(function(row.entry)) if isinstance(row, Stacked) else row.each(function)


def thinned(matters: OnEntry, row: Row) -> Row:
    """The row, less some of the entries that matter in no cell. At least one entry is left."""
    if not isinstance(row, Stacked):
        return row
    kept = matters(row.entry).any(axis=1)
    kept[kept.argmax()] = True
    entry = mapped(lambda values: values[kept], row.entry)
    if kept.sum() > _SHORT_OF_NUMBERS or any(values.shape[1] > 1 for values in leaves(entry)):
        return Stacked(entry)
    return [mapped(operator.methodcaller("item", place), entry) for place in range(kept.sum())]


def _fold(join: Callable[[Value, Value], Value], ufunc: np.ufunc, neutral: float, function: OnEntry, row: Row) -> Any:
    """Join what `function` gives for each entry, which is a value or a plain tuple of them."""
    if isinstance(row, list):
        parts = [function(entry) for entry in row]
    elif isinstance(row, Stacked):
        parts = _folded_pieces(ufunc, function, row.entry)
    else:
        return row.fold(join, neutral, function)
    if isinstance(parts[0], tuple):
        return tuple([functools.reduce(join, values) for values in zip(*parts, strict=True)])
    return functools.reduce(join, parts)


def _folded_pieces(ufunc: np.ufunc, function: OnEntry, entry: Any) -> list[Any]:
    """The row takes a third axis, so that it meets every entry of an `each` that this fold is inside."""

    def folded(values: Array) -> Value:
        values = ufunc.reduce(values, axis=0)
        return values.item() if values.size == 1 else values[0] if len(values) == 1 else values

    shapes = [values.shape for values in leaves(entry)]
    length, cells = max(shapes)
    piece = max(_VALUES_AT_ONCE // (length * cells), 1)
    pieces = [operator.itemgetter((slice(first, first + piece), None)) for first in range(0, length, piece)]
    return [mapped(folded, function(mapped(cut, entry))) for cut in pieces]


total = functools.partial(_fold, operator.add, np.add, 0.0)
product = functools.partial(_fold, operator.mul, np.multiply, 1.0)
#: The values must not be NaN.
greatest = functools.partial(_fold, greater, np.fmax, -np.inf)
