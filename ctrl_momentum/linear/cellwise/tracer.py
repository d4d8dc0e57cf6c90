"""`repeat` and rows for lanes: loops and memory in the routine that is being written."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ctrl_momentum.compiled.lanes import Lanes
from ctrl_momentum.compiled.machine import Index, Routine
from ctrl_momentum.linear.cellwise.arithmetic import Pair, Value, is_complex, where
from ctrl_momentum.linear.cellwise.flow import Step
from ctrl_momentum.linear.cellwise.trees import leaves, mapped


def _reals(tree: Any) -> list[Value]:
    """The values of a tree, with each complex one in its two parts."""
    return [part for leaf in leaves(tree) for part in ((leaf.real, leaf.imag) if is_complex(leaf) else (leaf,))]


def _shaped_like(tree: Any, reals: Iterator[Value]) -> Any:
    """The reverse of `_reals`."""
    return mapped(lambda leaf: Pair(next(reals), next(reals)) if is_complex(leaf) else next(reals), tree)


class Tracer:
    """Every lane goes through a loop until the last is done, and those that are idle keep their state."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        #: The routine's two arguments for rows: work space, of which so many vectors are taken, and shared numbers.
        self.scratch, self.scratch_vectors = routine.array("scratch"), 0
        self._table, self.constants = routine.table("constants"), list[float]()
        self._active: Any = routine.zero == 0

    def repeat(self, step: Step, given: Any, state: Any, busy: Value, most: float) -> Any:
        if not most:
            return state
        routine, outer = self.routine, self._active
        slots = mapped(lambda leaf: leaf.copy() if isinstance(leaf, StoredRow) else _Slot(routine, leaf), state)
        active, rounds = routine.variable(outer & busy), routine.variable(0)
        with routine.repeat() as leave_if:
            self._active = active.value
            leave_if(routine.every(~self._active))
            changed, busy = step(given, mapped(lambda slot: slot.read(), slots))
            mapped(lambda slot, value: slot.write(value, self._active), slots, changed)
            active.value = self._active & busy
            if most < math.inf:
                rounds.value = rounds.value + 1
                leave_if(rounds.value >= int(most))
        self._active = outer
        return mapped(lambda slot: slot.read(), slots)

    def row_of(self, entries: list[Any]) -> "StoredRow":
        row = StoredRow(self, len(entries), entries[0], len(self.constants), self._table.shared)
        self.constants += _reals(entries)
        return row


class _Slot:
    """A value, or a tree of them, that a loop changes."""

    def __init__(self, routine: Routine, first: Any) -> None:
        self._routine, self._first = routine, first
        self._parts = [routine.variable(self._floats(part)) for part in _reals(first)]

    def _floats(self, value: Value) -> Lanes:
        """A truth is kept as 0 or 1, since the value that takes its place may be a float."""
        return Lanes(self._routine.builder, self._routine.zero.like(value).floats)

    def read(self) -> Any:
        return _shaped_like(self._first, (part.value for part in self._parts))

    def write(self, value: Any, active: Lanes | bool = True) -> None:
        for part, new in zip(self._parts, _reals(value), strict=True):
            part.value = self._floats(where(active, new, part.value))


class StoredRow:
    """Entries like `sample`, whose real numbers `load` finds from the place `start` on. A copy serves as a `_Slot`."""

    def __init__(self, tracer: Tracer, length: int, sample: Any, start: int, load: Callable[[Index], Lanes]) -> None:
        self._tracer, self._length, self._sample, self._start, self._load = tracer, length, sample, start, load
        self._size = len(_reals(sample))

    def _places(self, number: Index) -> list[Index]:
        return [number * self._size + (self._start + part) for part in range(self._size)]

    def _entry(self, number: Index) -> Any:
        return _shaped_like(self._sample, map(self._load, self._places(number)))

    def each(self, function: Callable[[Any], Any]) -> "StoredRow":
        tracer = self._tracer
        with tracer.routine.loop(0, self._length) as number:
            entry = function(self._entry(number))
            row = StoredRow(tracer, self._length, entry, tracer.scratch_vectors, tracer.scratch.__getitem__)
            tracer.scratch_vectors += row._length * row._size
            for place, value in zip(row._places(number), _reals(entry), strict=True):
                tracer.scratch[place] = value
        return row

    def fold(self, join: Callable[[Value, Value], Value], neutral: float, function: Callable[[Any], Any]) -> Any:
        routine = self._tracer.routine
        before = routine.builder.block
        with routine.loop(0, self._length) as number:
            part = function(self._entry(number))
            # Only now is it known what the loop must start from.
            with routine.builder.goto_block(before):
                slot = _Slot(routine, mapped(lambda leaf: complex(neutral) if is_complex(leaf) else neutral, part))
            slot.write(mapped(join, slot.read(), part))
        return slot.read()

    def copy(self) -> "StoredRow":
        return self.each(lambda entry: entry)

    def read(self) -> "StoredRow":
        return self

    def write(self, row: "StoredRow", active: Lanes) -> None:
        with self._tracer.routine.loop(0, self._length) as number:
            for place, value in zip(self._places(number), _reals(row._entry(number)), strict=True):
                self._tracer.scratch[place] = where(active, value, self._load(place))
