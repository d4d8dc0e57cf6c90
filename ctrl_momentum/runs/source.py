"""Where the answers to a rule's calls come from: mini-batches, noise, delay and a moving minimiser."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.black_box import BlackBox, Memory
from ctrl_momentum.methods.calling import Gradient, Implicit, Oracle, State, unmoved
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.implicit import ImplicitSteps
from ctrl_momentum.problems.regression import checked_batch_size
from ctrl_momentum.runs.conditions import Conditions

# Random numbers are drawn about this many at a time, which hides the generator's overhead and fits the cache.
_DRAWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class GradientSource(Conditions):
    """A problem under some conditions."""

    problem: Problem

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "batch_size", checked_batch_size(self.problem, self.batch_size, self.replace))

    def without_noise(self) -> "GradientSource":
        """The same with the full batch and no added noise."""
        return dataclasses.replace(self, noise=0.0, batch_size=None)

    def first_state(self, method: Method, x0: Any) -> State:
        """The state at rest at `x0`, or the checked `state0`."""
        state0, problem = self.state0, self.problem
        if state0 is None:
            return method.start(problem.point(x0))
        if x0 is not None:
            raise InputError("both x0 and state0 are given; state0 holds the iterate, so give only one")
        if isinstance(state0, Mapping) and set(state0) == set(method.states):
            state0 = [state0[name] for name in method.states]
        if isinstance(state0, Mapping) or not hasattr(state0, "__len__") or len(state0) != len(method.states):
            raise InputError(f"state0 must hold one vector for each of {method.states}")
        if isinstance(method, BlackBox):
            if not isinstance(state0[1], Memory):
                raise InputError("a black box goes on only from the state of a run of its own; give run.state")
            return problem.point(state0[0], "state0[0]"), state0[1]
        state = tuple(problem.point(part, f"state0[{i}]") for i, part in enumerate(state0))
        if len({len(part) for part in state}) > 1:
            raise InputError(f"state0's vectors have lengths {[len(part) for part in state]}; they must be equal")
        return state

    def first_point(self, method: Method, x0: Any) -> Array:
        """The first iterate, whether `x0` or `state0` gives it."""
        return self.problem.point(x0) if self.state0 is None else self.first_state(method, x0)[0]

    def state_from(self, method: Method, start: Array) -> State:
        """The first state of a run whose `first_point` is `start`."""
        return self.first_state(method, start if self.state0 is None else None)

    def waiting(self, dimension: int) -> Array | None:
        """The checked `in_flight`."""
        if self.in_flight is None:
            return None
        waiting = np.array(finite("in_flight", self.in_flight))
        if waiting.shape != (self.delay, dimension):
            raise InputError(f"in_flight has shape {waiting.shape}; this run needs {(self.delay, dimension)}")
        return waiting

    def offset(self, dimension: int) -> Callable[[int], Array]:
        """How far the minimiser has moved at each step."""
        if callable(self.drift):
            return self.drift
        velocity = finite("drift", self.drift)
        if velocity.shape not in ((), (dimension,)):
            raise InputError(f"drift has shape {velocity.shape}; give one velocity, or {dimension}")
        return lambda k: k * velocity

    def minimizer_offset(self, dimension: int) -> Callable[[int], Array]:
        """`offset`, for a distance from the minimiser. A nonsmooth term stays where it is, so it has none."""
        if self.problem.term is not None:
            raise InputError(
                f"drift moves the smooth part and not {self.problem.term}, so where the minimiser is at each step is "
                "not known; simulate() still gives the iterates"
            )
        return self.offset(dimension)


#: Is shown the step's number, each point that is asked about and the slope there, before any delay.
Watch = Callable[[int, Array, Array], None]
#: Gives the next random numbers, in an array of this shape. They are the same however many are asked for at once.
Draw = Callable[[tuple[int, ...]], Array]


class Clock:
    """The present step, which the driver sets."""

    k = 0


class Answers:
    """Answers the calls of one run, or of several that are given as rows.

    Rows share their noise and batches unless they are `runs` independent ones. Nothing here refers back to this
    object, so a run's arrays are freed as soon as it ends.
    """

    def __init__(
        self, source: GradientSource, dimension: int, runs: int | None = None, watch: Watch | None = None
    ) -> None:
        self.source, self.clock, self._watch = source, Clock(), watch
        each, (draw_batches, draw_noise) = () if runs is None else (runs,), random_draws(source)
        self._batches = _one_at_a_time(draw_batches, (*each, source.batch_size or 0)) if draw_batches else None
        self._noises = _one_at_a_time(draw_noise, (*each, dimension)) if draw_noise else None
        self._offset = None if source.drift is None else source.offset(dimension)
        waiting = source.waiting(dimension)
        self._gradients = DelayLines(source.delay, waiting) if source.delay else None
        self._resolvents = DelayLines(source.delay) if source.delay else None
        term = source.problem.term
        self.oracle = Oracle(self._gradient(), self._resolvent(), term.prox if term else unmoved)

    def keep(self, rows: Array, factor: Any = 1.0) -> None:
        """Go on with only these of a batch of runs, each times `factor`."""
        for lines in filter(None, (self._gradients, self._resolvents)):
            lines.keep(rows, factor)

    def _gradient(self) -> Gradient:
        problem: Any = self.source.problem.smooth
        exact = problem.gradient if problem.rowwise else problem.gradients
        clock, watch, lines = self.clock, self._watch, self._gradients
        offset, batches, noises = self._offset, self._batches, self._noises

        def gradient(point: Array) -> Array:
            shifted = point - offset(clock.k) if offset else point
            slope = problem.batch_gradient(shifted, next(batches)) if batches else exact(shifted)
            if noises:
                slope = slope + next(noises)
            if watch:
                watch(clock.k, point, slope)
            return lines.swap(slope, clock.k) if lines else slope

        gradient.line_search = problem.line_search  # type: ignore[attr-defined]
        return gradient

    def _resolvent(self) -> Implicit:
        source, solve = self.source, ImplicitSteps(self.source.problem.smooth)
        clock, watch, lines, offset, noises = self.clock, self._watch, self._resolvents, self._offset, self._noises

        def resolvent(point: Array, length: Any) -> Array:
            if source.batch_size:
                raise InputError("a resolvent is the implicit step of the whole problem; leave out batch_size")
            if source.in_flight is not None:
                raise InputError("in_flight holds gradients, but this rule asks for a resolvent; leave it out")
            moved = offset(clock.k) if offset else 0.0
            pushed = point - length * next(noises) if noises else point
            solution = moved + solve(pushed - moved, length)
            if watch:
                watch(clock.k, solution, (point - solution) / length)
            return lines.swap(solution, clock.k) if lines else solution

        return resolvent


class DelayLines:
    """The answers on their way to the optimizer, with a line for each call of a step.

    A call gets the latest answer to the same call that is `delay` steps old. The first stands in until one is.
    """

    def __init__(self, delay: int, in_flight: Array | None = None) -> None:
        self._delay, self._step, self._call = delay, -1, 0
        self._lines: list[collections.deque[tuple[int, Array]]] = []
        self._in_flight = in_flight is not None
        if in_flight is not None:
            self._lines.append(collections.deque(enumerate(in_flight)))

    def swap(self, fresh: Array, k: int) -> Array:
        """Take the answer to the next call of step k, and hand out the one that is due."""
        call = self._call = self._call + 1 if k == self._step else 0
        self._step = k
        if call == len(self._lines):
            if self._in_flight:
                raise InputError("in_flight holds one gradient for each step, but this rule asks for several")
            self._lines.append(collections.deque())
        # Each entry is the step at which it falls due, and the answer.
        line = self._lines[call]
        line.append((k + self._delay, fresh))
        while line[0][0] < k and line[1][0] <= k:
            line.popleft()
        if line[0][0] == k and line[1][0] == k + 1:
            return line.popleft()[1]
        # This one may be handed out again, so a rule must not be able to write to it.
        return line[0][1].copy()

    def keep(self, rows: Array, factor: Any) -> None:
        for number, line in enumerate(self._lines):
            # What was in flight at the start is one vector for all the runs.
            kept = ((due, (answer[rows] if answer.ndim > 1 else answer) * factor) for due, answer in line)
            self._lines[number] = collections.deque(kept)


def random_draws(source: GradientSource) -> tuple[Draw | None, Draw | None]:
    """What draws the batches, with the rows of one along the last axis, and what draws the noise. None for no such."""
    if not source.random:
        return None, None
    problem: Any = source.problem.smooth
    batch_rng, noise_rng = np.random.default_rng(source.seed).spawn(2)

    def batches(shape: tuple[int, ...]) -> Array:
        if source.replace:
            return batch_rng.integers(problem.samples, size=shape)
        chosen = [batch_rng.choice(problem.samples, shape[-1], replace=False) for _ in np.ndindex(shape[:-1])]
        return np.reshape(chosen, shape)

    def noise(shape: tuple[int, ...]) -> Array:
        return noise_rng.normal(0, source.noise, shape)

    return batches if source.batch_size else None, noise if source.noise else None


def _one_at_a_time(draw: Draw, shape: tuple[int, ...]) -> Iterator[Array]:
    count = int(np.clip(_DRAWS_AT_ONCE // np.prod(shape), 1, 256))
    while True:
        yield from draw((count, *shape))
