"""Write the code for a rule's steps from its tapes.

Coordinates advance in pairs, which keeps the processor's pipelines full and is all that a `Pairwise` gradient couples.
An odd one out is paired with itself. A product with a matrix, or a norm, needs a whole vector first, so a step that has
such takes several passes over the coordinates. Only those results are stored: each pass works the rest out again.
"""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ctrl_momentum.compiled import gradients
from ctrl_momentum.compiled.lanes import OPERATIONS, bounded
from ctrl_momentum.compiled.layout import VALUE, Design, Group, table_name
from ctrl_momentum.compiled.machine import Index, Memory, Variable
from ctrl_momentum.compiled.program import Step
from ctrl_momentum.compiled.tape import REDUCTIONS, Node, Special
from ctrl_momentum.problems.forms import Affine, Pairwise

#: A value, or an index, for each of two coordinates.
Pair = Sequence[Any]
#: What each reduction starts from, and how it takes in a value.
_FOLDS: dict[Special, tuple[float, Callable[..., Any]]] = {
    Special.SUM: (0.0, np.add),
    Special.MAX: (-math.inf, np.maximum),
    Special.MIN: (math.inf, np.minimum),
}


def can_write(step: Step) -> bool:
    """Whether lanes have every operation of this step."""
    return all(node.operation in OPERATIONS or isinstance(node.operation, Special) for node in step.nodes)


def bound_tables(step: Step) -> list[int]:
    """The numbers of the tables that clip a value. The code takes them to hold no NaN."""
    return [step.nodes[node.operands[1]].number for node in step.nodes if _has_bound(step, node)]


def _has_bound(step: Step, node: Node) -> bool:
    return node.operation in (np.minimum, np.maximum) and step.nodes[node.operands[1]].operation is Special.TABLE


def write_steps(group: Group, first: Index, end: Index) -> None:
    """Take the group from step `first` to `end`, with no check between them."""
    routine, design = group.routine, group.design
    if design.gathered_by_step(True):
        with routine.loop(first, end) as k:
            for writer in _writers(group, k):
                writer.gather()
    if not all(_fits_registers(design, step) for step in design.kinds):
        with routine.loop(first, end) as k:
            for writer in _writers(group, k):
                writer.in_memory()
        return
    with _pairs(group) as coordinates:
        held = [[routine.variable(part[i]) for i in coordinates] for part in group.state]
        with routine.loop(first, end) as k:
            for writer in _writers(group, k):
                writer.in_registers(coordinates, held)
        _store(group.state, coordinates, _values(held))


def _fits_registers(design: Design, step: Step) -> bool:
    """Whether a pair of coordinates can take many steps on its own."""
    return not design.keeps and not any(
        _needs_all(design, node) or node.operation is Special.DELAY for node in step.nodes
    )


def _needs_all(design: Design, node: Node) -> bool:
    """Whether the node needs every coordinate of its operand."""
    if node.operation is Special.GRADIENT:
        return design.gradient.form is not Pairwise
    return node.operation is Special.BATCH_GRADIENT or node.operation in REDUCTIONS


@contextlib.contextmanager
def _pairs(group: Group) -> Iterator[Pair]:
    with group.routine.loop(0, group.size, 2) as i:
        yield i, (i + 1).at_most(group.size - 1)


def _values(held: list[list[Variable]]) -> list[Pair]:
    return [[variable.value for variable in part] for part in held]


def _store(vectors: Iterable[Memory], coordinates: Pair, values: Iterable[Pair]) -> None:
    for vector, pair in zip(vectors, values, strict=True):
        for i, lanes in zip(coordinates, pair, strict=True):
            vector[i] = lanes


def _writers(group: Group, k: Index) -> Iterator["_Writer"]:
    """One for each kind of step, whose code runs only if step k is of that kind."""
    routine, kinds = group.routine, range(len(group.design.kinds))
    if len(kinds) == 1:
        yield _Writer(group, 0, k)
        return
    chosen = routine.table("order").integer((k - routine.count("first")) * 2)
    for kind in kinds:
        with routine.when(chosen == kind):
            yield _Writer(group, kind, k)


class _Writer:
    """Writes step k, for one kind of step."""

    def __init__(self, group: Group, kind: int, k: Index) -> None:
        self.group, self.routine, self.design, self.kind, self.k = group, group.routine, group.design, kind, k
        self.step, self.tables = self.design.kinds[kind], self.design.tables[kind]
        #: The steps that this launch has made, by which the rows of noise, batches and drift count.
        self.made = k - self.routine.count("first")
        changes = any(varies.by_step for varies in self.tables)
        self.row: Any = self.routine.table("order").integer(self.made * 2 + 1) if changes else None
        self.reduced: dict[int, Any] = {}

    def gather(self) -> None:
        for kind, number in self.design.gathered_by_step(True):
            if kind == self.kind:
                self.group.gather(kind, number, self.k, self.row)

    def in_registers(self, coordinates: Pair, held: list[list[Variable]]) -> None:
        after = self._evaluate(self.step.state, coordinates, _values(held))
        for part, pair in zip(held, after, strict=True):
            part[0].value, part[1].value = pair

    def in_memory(self) -> None:
        step = self.step
        for places in self._early_passes():
            with self._pass(places):
                pass
        if self.design.keeps:
            self._keep()
        with self._pass(step.watched) as (coordinates, state):
            # An answer that the rule does not use must still enter its delay line.
            after = self._evaluate((*step.state, *step.answers), coordinates, state)
            _store(self.group.state, coordinates, after[: len(step.state)])
        status = self.group.status
        for place in step.watched:
            is_first = np.isnan(status[VALUE]) & (self.reduced[place] <= 1)
            status[VALUE] = np.where(is_first, self.routine.spread(self.k), status[VALUE])

    def _early_passes(self) -> list[list[int]]:
        """The nodes that need a whole vector, each in the first pass that can have its operand."""
        passes: dict[int, list[int]] = {}
        ready: list[int] = []
        for place, node in enumerate(self.step.nodes):
            ready.append(max((ready[operand] for operand in node.operands), default=0))
            if _needs_all(self.design, node) and place not in self.step.watched:
                passes.setdefault(ready[place], []).append(place)
                ready[place] += 1
        return [passes[number] for number in sorted(passes)]

    @contextlib.contextmanager
    def _pass(self, places: Sequence[int]) -> Iterator[tuple[Pair, list[Pair]]]:
        """Go over the coordinates for the sake of these nodes. The block is written into the same loop."""
        routine, nodes = self.routine, {place: self.step.nodes[place] for place in places}
        folds = {place: _FOLDS[node.operation] for place, node in nodes.items() if node.operation in _FOLDS}
        totals = {place: routine.variable(routine.zero + start) for place, (start, _) in folds.items()}
        with _pairs(self.group) as coordinates:
            state = self._stored_state(coordinates)
            operands = self._evaluate([node.operands[0] for node in nodes.values()], coordinates, state)
            for (place, node), (one, other) in zip(nodes.items(), operands, strict=True):
                if place in folds:
                    start, fold = folds[place]
                    other = routine.either(coordinates[0] == coordinates[1], start, other)
                    totals[place].value = fold(totals[place].value, fold(one, other))
                elif not self._is_of_state(node):
                    _store([self._point_and_gradient(node)[0]], coordinates, [(one, other)])
            yield coordinates, state
        self.reduced |= {place: total.value for place, total in totals.items()}
        for place in nodes.keys() - folds.keys():
            self._write_gradient(nodes[place])

    def _stored_state(self, coordinates: Pair) -> list[Pair]:
        return [[part[i] for i in coordinates] for part in self.group.state]

    def _is_of_state(self, node: Node) -> bool:
        return self.step.nodes[node.operands[0]].operation is Special.STATE

    def _point_and_gradient(self, node: Node) -> tuple[Memory, Memory]:
        point, gradient = self.group.point_and_gradient(node.number, node.operation is Special.BATCH_GRADIENT)
        if self._is_of_state(node):
            point = self.group.state[self.step.nodes[node.operands[0]].number]
        return point, gradient

    def _write_gradient(self, node: Node) -> None:
        routine, vectors = self.routine, self._point_and_gradient(node)
        residuals = routine.array("residuals")
        if node.operation is Special.BATCH_GRADIENT:
            assert self.design.batch_gradient is not None
            batch = routine.table("batches") + self._call_row(node) * routine.count("batch.rows")
            gradients.write_row_mean(routine, "batch", self.design.batch_gradient, batch, *vectors, residuals)
        elif self.design.gradient.form is Affine:
            gradients.write_affine(routine, "gradient", *vectors)
        else:
            gradients.write_row_mean(routine, "gradient", self.design.gradient, None, *vectors, residuals)

    def _call_row(self, node: Node) -> Index:
        """The row of this call's draws, in a table that is as [seed, step, call]."""
        routine = self.routine
        seed = routine.table("seed_numbers").integer(self.group.repeat)
        return (seed * (routine.count("end") - routine.count("first")) + self.made) * self.design.calls + node.number

    def _keep(self) -> None:
        routine, every = self.routine, self.routine.count("keep")
        with routine.when(self.k % every == 0), _pairs(self.group) as coordinates:
            state = self._stored_state(coordinates)
            (query,) = self._evaluate(self.step.queries[-1:], coordinates, state)
            rows = [routine.array(name) + self.k // every * self.group.size for name in ("iterates", "queries")]
            _store(rows, coordinates, [state[0], query])

    def _evaluate(self, places: Sequence[int], coordinates: Pair, state: list[Pair]) -> list[Pair]:
        """These nodes' values at a pair of coordinates."""
        nodes, needed = self.step.nodes, set(places)
        for place in reversed(range(len(nodes))):
            if place in needed and not _needs_all(self.design, nodes[place]):
                needed.update(nodes[place].operands)
        values: dict[int, Pair] = {}
        for place in sorted(needed):
            node = nodes[place]
            if node.operation is Special.STATE:
                values[place] = state[node.number]
            elif node.operation in REDUCTIONS:
                values[place] = [self.reduced[place]] * 2
            elif _needs_all(self.design, node):
                values[place] = [self._point_and_gradient(node)[1][i] for i in coordinates]
            elif node.operation is Special.GRADIENT:
                constants = [self.routine.table("gradient.constants").shared(i) for i in coordinates]
                values[place] = self.design.gradient.formula(*values[node.operands[0]], *constants)
            else:
                operands = [values[operand] for operand in node.operands]
                values[place] = [self._elementwise(node, *each) for each in zip(coordinates, *operands, strict=True)]
        return [values[place] for place in places]

    def _elementwise(self, node: Node, i: Index, *operands: Any) -> Any:
        routine, group = self.routine, self.group
        if node.operation is Special.TABLE and self.tables[node.number].is_gathered:
            return group.gathered(self.kind, node.number, self.k)[0]
        if node.operation is Special.TABLE:
            return group.read(table_name(self.kind, node.number), self.tables[node.number], self.row, i)
        if node.operation is Special.NOISE:
            return routine.table("noise").shared(self._call_row(node) * group.size + i)
        if node.operation in (Special.NOISE_LEVEL, Special.CURVATURE):
            return routine.table(node.operation.name.lower()).shared(group.repeat)
        if node.operation is Special.DRIFT:
            return routine.table("drift").shared(self.made * group.size + i)
        if node.operation is Special.DELAY:
            # The first answer stands in until one is old enough.
            group.delayed(node.number, self.k)[i] = operands[0]
            return group.delayed(node.number, (self.k - routine.count("delay")).at_least(0))[i]
        if _has_bound(self.step, node):
            return bounded(node.operation, *operands)
        return OPERATIONS[node.operation](*operands)
