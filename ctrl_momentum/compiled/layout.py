"""What a kernel is compiled for, and where its values lie. The launch fills memory by this, and the kernel reads it."""

from typing import Any, NamedTuple

from ctrl_momentum.compiled.gradients import Loop
from ctrl_momentum.compiled.machine import Index, Memory, Routine
from ctrl_momentum.compiled.program import Step, Varies

#: A group's record begins with these rows: each cell's value, or NaN until that is known; the size past which it has
#: diverged; its checks in a row at round-off; and the steps made. Its states and delay lines follow.
VALUE, LIMIT, CALM, STEPS = range(4)
STATUS_ROWS = 4
# A call may need the gradient of its batch and the exact one, and each has rows for its point and for itself.
_VECTORS_OF_A_CALL = 4


class Design(NamedTuple):
    """All that the machine code depends on. Sizes and values are its arguments."""

    kinds: tuple[Step, ...]
    tables: tuple[tuple[Varies, ...], ...]
    start: tuple[Varies, ...]
    gradient: Loop
    batch_gradient: Loop | None
    #: Whether the first cell's iterates and query points are kept.
    keeps: bool
    #: Runs are checked after each this many steps, and at the end.
    check_every: int
    width: int

    @property
    def order(self) -> int:
        return len(self.start)

    @property
    def calls(self) -> int:
        return len(self.kinds[0].queries)

    @property
    def watches(self) -> bool:
        """Whether a cell's value is the steps to a tolerance. The run then takes one more, to see the last gradient."""
        return bool(self.kinds[0].watched)

    def record_rows(self, size: int, delay: int) -> int:
        return STATUS_ROWS + size * (self.order + self.calls * (delay + 1 if delay else 0))

    @property
    def gathered(self) -> list[tuple[int, int]]:
        """The kind and the number of each table that is gathered."""
        numbered = ((kind, *entry) for kind, tables in enumerate(self.tables) for entry in enumerate(tables))
        return [(kind, number) for kind, number, varies in numbered if varies.is_gathered]

    def gathered_by_step(self, by_step: bool) -> list[tuple[int, int]]:
        """Those that change from step to step, or else those that do not."""
        return [(kind, number) for kind, number in self.gathered if self.tables[kind][number].by_step == by_step]

    def work_rows(self, size: int) -> int:
        """A thread's own memory: the gathered values up to a check, then points and gradients."""
        return self.check_every * len(self.gathered) + size * self.calls * _VECTORS_OF_A_CALL


def table_name(kind: int, number: int) -> str:
    return f"table {number} of kind {kind}"


class Group:
    """The memory of the cells that advance together, as the kernel sees it."""

    def __init__(self, routine: Routine, design: Design, number: Index) -> None:
        self.routine, self.design, self.number = routine, design, number
        self.size = routine.count("size")
        #: The grid is run several times over, under other conditions: this is which time, and the group's place in it.
        self.repeat, self.place = number // routine.count("grid_groups"), number % routine.count("grid_groups")
        self.status = routine.array("records").from_row(number * routine.count("record_rows"))
        #: The rows of each part of the state, one for each coordinate.
        self.state = [self._vector(part) for part in range(design.order)]

    def _vector(self, number: Index | int) -> Memory:
        return self.status.from_row(self.size * number + STATUS_ROWS)

    def delayed(self, call: int, k: Index) -> Memory:
        """The answer to this call of step k. A line has one slot more than the delay is long."""
        slots = self.routine.count("delay") + 1
        return self._vector(slots * call + k % slots + self.design.order)

    def gathered(self, kind: int, number: int, k: Index | int = 0) -> Memory:
        """Where a gathered table's values for step k are kept: from the check before that step, or from the start."""
        every = self.design.check_every
        slot = k % every if self.design.tables[kind][number].by_step else 0
        return self.routine.array("work").from_row(slot + every * self.design.gathered.index((kind, number)))

    def gather(self, kind: int, number: int, k: Index | int = 0, row: Index | None = None) -> None:
        varies = self.design.tables[kind][number]
        self.gathered(kind, number, k)[0] = self.read(table_name(kind, number), varies, row, None)

    def point_and_gradient(self, call: int, is_of_batch: bool) -> tuple[Memory, Memory]:
        first = self.design.check_every * len(self.design.gathered)
        point = self.routine.array("work").from_row(self.size * (_VECTORS_OF_A_CALL * call + 2 * is_of_batch) + first)
        return point, point.from_row(self.size)

    def read(self, name: str, varies: Varies, row: Any, coordinate: Any) -> Any:
        """From a table that is laid out as [group, row, coordinate, lane], less the axes along which it is even."""
        routine = self.routine
        if not any(varies):
            return routine.number(name)
        if varies.is_gathered:
            values = routine.table(name) + (row * routine.count(f"{name}.columns") if varies.by_step else 0)
            return values.gathered(routine.table(f"{name}.places").from_row(self.place))
        place: Any = self.place if varies.by_cell else 0
        if varies.by_step:
            place = place * routine.count(f"{name}.rows") + row
        if varies.by_coordinate:
            place = place * self.size + coordinate
        return routine.table(name)[place] if varies.by_cell else routine.table(name).shared(place)
