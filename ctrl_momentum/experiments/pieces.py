"""A long run of one mode, cut into pieces that the rule makes side by side, one in each coordinate.

This is multiple shooting. A short run shows what a piece does to each number that it starts from, and that gives a
guess of where every piece begins. The rule then makes all the pieces from there. They count as one run only if each
really ends where the next began.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.behaviour import SMALL, Behaviour
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.calling import asked_by
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.source import Answers, GradientSource

#: A shorter run is made sooner step by step.
LEAST_STEPS = 600
# Two pieces join if they meet to this many roundings of the terms that add up to each number there.
_ROUNDINGS = 1e4


class _LatePlant(Problem):
    """Adds each gradient to `line`, and answers with the one from `lag` calls before, or else with the first step's."""

    quadratic = rowwise = True

    def __init__(self, gain: Array, minimizer: Array, line: list[Array], lag: int, calls: int) -> None:
        self._gain, self._minimizer, self.line, self._lag, self._calls = gain, minimizer, line, lag, calls

    def gradient(self, x: Array) -> Array:
        call = len(self.line)
        self.line.append(self._gain * (np.ascontiguousarray(x, float).view(self._gain.dtype) - self._minimizer))
        return self.line[max(call - self._lag, call % self._calls)].view(float).copy()


class _DoesNotJoin(Exception):
    """The run cannot be made in pieces."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """An elementwise rule on the curvature `gain`. A complex one acts on pairs of coordinates."""

    method: Method
    behaviour: Behaviour
    gain: Array
    delay: int
    first_step: int

    def iterates(self, start: float, minimizer: float, steps: int) -> Array | None:
        """The iterate at the start and after each step, or None if the run is better made, or must be made, whole.

        The minimiser is at 0 for the behaviour's `lead`, and then at `minimizer`.
        """
        # A rule that reads k would be told the wrong one in every piece but the first.
        if steps < LEAST_STEPS or not self.method.period or "resolvent" in asked_by(type(self.method)).named:
            return None
        try:
            with np.errstate(all="ignore"):
                return self._joined(start, minimizer, steps)
        except _DoesNotJoin:
            return None

    def _joined(self, start: float, minimizer: float, steps: int) -> Array:
        period, lead, calls = self.behaviour.period, self.behaviour.lead, self.behaviour.calls
        # A step costs about twice a guess, and each piece's length is run twice.
        length = period * math.ceil(math.sqrt(steps) / 2 / period)
        first, state, waiting = self._lead_in(start)
        order, taken = len(state), min(self.delay, length) * calls
        effect = self._effect(order, taken, length)

        count = math.ceil((steps - lead) / length)
        starts = np.empty((count, effect.shape[1]), self.gain.dtype)
        guessed_ends = np.empty((count, len(effect)), self.gain.dtype)
        line = np.r_[waiting, np.empty(count * taken)]
        starts[:, 0] = minimizer
        for piece in range(count):
            place = piece * taken
            starts[piece, 1 : 1 + order], starts[piece, 1 + order :] = state, line[place : place + taken]
            guessed_ends[piece] = end = effect @ starts[piece]
            state, line[len(waiting) + place : len(waiting) + place + taken] = end[:order], end[order:]

        iterates, ends = self._side_by_side(starts.T, order, length)
        allowed = _ROUNDINGS * self.behaviour.round_off * (np.abs(effect) @ np.abs(starts.T))
        if not (np.isfinite(ends).all() and (np.abs(ends - guessed_ends.T) <= allowed).all()):
            raise _DoesNotJoin
        return np.r_[start, first, iterates.T.ravel()][: steps + 1]

    def _lead_in(self, start: float) -> tuple[Array, Array, Array]:
        """The iterates until the rule is steady; its state then; and the gradients on their way, oldest first."""
        calls = self.behaviour.calls
        plant = _LatePlant(self.gain, np.zeros(1), [], self.delay * calls, calls)
        at_rest = self.method.start(np.array([start], self.gain.dtype).view(float))
        iterates, state = self._run(plant, at_rest, self.first_step, self.behaviour.lead)
        sent = np.r_[np.tile(np.ravel(plant.line[:calls]), self.delay), np.ravel(plant.line)]
        return iterates[:, 0], state[:, 0], sent[len(plant.line) :]

    def _effect(self, order: int, taken: int, length: int) -> Array:
        """What each number at a piece's start adds to each at its end."""
        size = 1 + order + taken
        ends = self._side_by_side(SMALL * np.eye(size, size + 1, dtype=self.gain.dtype), order, length)[1]
        # The last piece starts from nothing. If it moves, the state holds more than signals: a count of steps, say.
        if ends[:, -1].any():
            raise _DoesNotJoin
        return ends[:, :-1] / SMALL

    def _side_by_side(self, starts: Array, order: int, length: int) -> tuple[Array, Array]:
        """Run a piece from each column: the minimiser, the `order` states, and the gradients that it will be handed.

        Each gives a column of iterates, and one of the states and of the gradients that are left on their way.
        """
        minimizer, *rows = np.array(starts, order="C")
        taken = len(rows) - order
        plant = _LatePlant(self.gain, minimizer, rows[order:], taken, self.behaviour.calls)
        state = tuple(row.view(float) for row in rows[:order])
        iterates, reached = self._run(plant, state, self.first_step + self.behaviour.lead, length)
        return iterates, np.vstack([reached, *plant.line[len(plant.line) - taken :]])

    def _run(self, plant: _LatePlant, state: State, first: int, steps: int) -> tuple[Array, Array]:
        """A row for each step's iterate, and one for each of the last states."""
        shape, sent = state[0].shape, len(plant.line)
        answers, iterates = Answers(GradientSource(plant), shape[0]), np.empty((steps, *shape))

        def note(k: int, state: State) -> None:
            iterates[k - first - 1] = state[0]

        def is_signal(part: Any) -> bool:
            return isinstance(part, np.ndarray) and part.shape == shape and part.dtype == float

        answers.clock.k = first
        driver = Driver(self.method, answers, state)
        driver.run(first + steps, note)
        # With calls that differ from step to step, one line would hand them the wrong gradients.
        if not all(map(is_signal, driver.state)) or len(plant.line) - sent != steps * self.behaviour.calls:
            raise _DoesNotJoin
        return iterates.view(self.gain.dtype), np.array(driver.state).view(self.gain.dtype)
