"""Put a rule's steps on tapes, together with the conditions of its run. Nothing here imports LLVM."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.program import Program, Step, Traced, as_table, assemble
from ctrl_momentum.compiled.tape import Special, Tape, Untraceable
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import Oracle, checked, is_built_in, unmoved
from ctrl_momentum.methods.many_steps import ManySteps, place_in_period
from ctrl_momentum.methods.schedules import stepper
from ctrl_momentum.problems.terms import L1, Box
from ctrl_momentum.runs.replay import is_faithful
from ctrl_momentum.runs.source import GradientSource

# The inverse of the first is finite, and the square of the second is not denormal, which would be slow.
_LEAST_TOLERANCE, _LEAST_SQUARED = 1e-300, 1e-100
# The most values in one table of a program, which is then 16 MB.
_MOST_VALUES = 1 << 21
_NO_ORDER = np.empty((0, 2), dtype=np.int64)


class _Calls:
    """Answers a rule's calls with symbols, as `Answers` does with numbers."""

    def __init__(self, tape: Tape, source: GradientSource, tolerance: float | None, swept: Collection[str]) -> None:
        self.tape, self.source, self.tolerance, self.swept = tape, source, tolerance, swept
        self.queries: list[int] = []
        self.answers: list[int] = []
        self.watched: list[int] = []

    @property
    def oracle(self) -> Oracle:
        term = self.source.problem.term
        return Oracle(self._gradient, self._resolvent, term.prox if term else unmoved)

    def _gradient(self, point: Any) -> Any:
        tape, source, call = self.tape, self.source, len(self.queries)
        if tape.taken:
            raise Untraceable("a call after a branch")
        point = tape.vector(point)
        shifted = point if source.drift is None else point - tape.record(Special.DRIFT)
        slope = tape.record(Special.BATCH_GRADIENT, shifted, number=call) if source.batch_size else self._exact(shifted)
        if self.tolerance is not None:
            self._watch(shifted, self.tolerance)
        if source.noise:
            noise = tape.record(Special.NOISE, number=call)
            slope = slope + (tape.record(Special.NOISE_LEVEL) * noise if "noise" in self.swept else noise)
        if source.delay:
            slope = tape.record(Special.DELAY, slope, number=call)
        self.queries.append(point.place)
        self.answers.append(slope.place)
        return slope

    def _exact(self, point: Any) -> Any:
        slope = self.tape.record(Special.GRADIENT, point, number=len(self.queries))
        return self.tape.record(Special.CURVATURE) * slope if "curvature" in self.swept else slope

    def _watch(self, point: Any, tolerance: float) -> None:
        unmet = self.source.problem.stationarity_given(point, self._exact(point))
        part = np.maximum(abs(unmet * (1 / max(tolerance, _LEAST_TOLERANCE))), _LEAST_SQUARED)
        self.watched.append((part * part).sum().place)

    def _resolvent(self, point: Any, length: Any) -> Any:
        raise Untraceable("a resolvent")


class _UnknownCalls(_Calls):
    """Answers every call by a function that no kernel has, so that the tape holds only what the rule itself does."""

    @property
    def oracle(self) -> Oracle:
        def answer(*asked: Any) -> Any:
            return self.tape.record(None, *asked, number=len(self.tape.nodes), shape=(self.tape.size,))

        return Oracle(answer, answer, answer)


class Taping:
    """The tapes of a method whose parameters have the shape (*grid, 1), on `size` unknowns.

    Where the noise or the curvature is `swept`, the source's is multiplied by a factor that the kernel is handed.
    With `rule_alone`, they leave out the problem, the conditions and the `tolerance` that is watched for.
    """

    def __init__(
        self,
        method: Method,
        source: GradientSource,
        size: int,
        grid: tuple[int, ...] = (),
        tolerance: float | None = None,
        swept: Collection[str] = (),
        rule_alone: bool = False,
    ) -> None:
        self.method, self.source, self.size, self.grid = method, source, size, grid
        self._calls_on = lambda tape: (_UnknownCalls if rule_alone else _Calls)(tape, source, tolerance, swept)
        #: Whether each step that has been taped treats the rows of a state as runs of their own.
        self.is_elementwise = True
        term = None if rule_alone else source.problem.term
        self._prox = None if rule_alone else term.prox if term else unmoved
        self._is_trusted = is_built_in(method) and (term is None or type(term) in (L1, Box))
        #: Whether steps with the same place in the period are the same.
        self.repeats = method.period is not None and source.schedule is None

    def step(self, k: int, is_checked: bool = True) -> Traced:
        """Step k alone."""
        traced = self._traced(np.array([k]), lambda oracle: stepper(self.method, oracle, self.source.schedule), k)
        if is_checked and not (self._is_trusted or self._is_faithful(traced)):
            raise Untraceable("a rule that does one thing to numbers and another to symbols")
        return traced

    def programs(self, steps: int, most_at_once: Callable[[Step], float] = lambda _: math.inf) -> Iterator[Program]:
        """The first so many steps, a stretch at a time: as many as memory allows, and as `most_at_once` does."""
        first = self.step(0)
        length = min(most_at_once(first.step), steps)
        is_steady = self.repeats and self.method.period == 1 and not self.method._special_steps
        if not is_steady:
            length = min(length, _MOST_VALUES / max((table.size for table in first.tables), default=1))
        stretch = max(int(length), 1)
        for start in range(0, steps, stretch):
            span = range(start, min(start + stretch, steps))
            is_as_first = is_steady or span == range(1)
            yield Program(span, [first.step], [first.tables], _NO_ORDER) if is_as_first else self._program(span)

    def _program(self, span: range) -> Program:
        if not self.repeats:
            many = ManySteps(self.method, self.source.schedule, span, spare_axes=len(self.grid) + 1)
            return assemble(span, many.traced(self._together, self._one_by_one))
        k = np.arange(span.start, span.stop)
        places = place_in_period(self.method, k)
        ranked = np.argsort(places, kind="stable")
        sets = np.split(k[ranked], np.flatnonzero(np.diff(places[ranked])) + 1)
        return assemble(span, (self.step(int(steps[0]))._replace(steps=steps) for steps in sets))

    def _one_by_one(self, steps: Array) -> Iterator[Traced]:
        # Each check takes as long as three steps, so only these few get one.
        checked = steps[[0, len(steps) // 2, -1]].tolist()
        return (self.step(k, k in checked) for k in steps.tolist())

    def _together(self, steps: Array, method: Method, k: Any) -> Traced | None:
        traced = self._traced(steps, lambda oracle: stepper(method, oracle), k, len(steps))
        is_sure = self._is_trusted and self.source.schedule is None
        return traced if is_sure or self._is_faithful(traced) else None

    def _is_faithful(self, traced: Traced) -> bool:
        try:
            return is_faithful(traced, self.method, self.source.schedule, self._prox, self.grid, self.size)
        except Exception:
            # A rule need not accept a state that no run would reach, but then its tape cannot be checked.
            return False

    def _traced(self, steps: Array, bound: Callable[[Oracle], Any], k: Any, height: int = 1) -> Traced:
        tape = Tape(self.size, copies=not self._is_trusted)
        calls = self._calls_on(tape)

        def take_step() -> Any:
            nonlocal calls
            calls = self._calls_on(tape)
            state = tuple([tape.record(Special.STATE, number=part) for part in range(len(self.method.states))])
            return checked(self.method, bound(calls.oracle)(state, k))

        try:
            with np.errstate(all="ignore"):
                after = tape.follow(take_step)
        except Exception as error:
            if height > 1:
                raise
            # Whatever is really wrong with the rule is raised again when the driver runs it.
            raise Untraceable(str(error)) from error
        nodes = tuple(tape.nodes)
        if not tape.is_elementwise and any(part.extent != (self.size,) for part in after):
            raise Untraceable("a state that is no vector, in a rule that may ask for its size or its sum")
        if any(part.is_truth for part in after):
            raise Untraceable("a state of truths, which the next step would take for numbers")
        self.is_elementwise &= tape.is_elementwise
        places = (tuple([part.place for part in after]), *map(tuple, (calls.queries, calls.answers, calls.watched)))
        tables = [as_table(table, (height, *self.grid, self.size)) for table in tape.tables]
        return Traced(steps, Step(nodes, *places), tables)


def is_elementwise(method: Method, source: GradientSource, size: int, steps: int) -> bool | None:
    """Whether the rule treats each coordinate alone throughout so many steps. None if no tape can hold them."""
    taping = Taping(method, source, size, rule_alone=True)
    try:
        for _ in taping.programs(min(steps, method._special_steps + method.period) if taping.repeats else steps):
            pass
    except Untraceable:
        return None
    return taping.is_elementwise
