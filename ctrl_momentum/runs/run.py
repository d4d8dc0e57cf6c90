"""The record of a run, and when a run counts as diverged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.source import GradientSource

#: Growth past this multiple of the problem's scale is divergence. A stable double pole at 1 − 1e-8 stays below.
GROWTH_LIMIT = 1e10
#: A problem's scale counts up to this, which leaves room to multiply by that limit.
GREATEST_SCALE = 1e290
#: Divergence is looked for after each this many steps, and at the end.
CHECK_EVERY = 32
# Batched runs flush values this small to zero, to stay clear of slow denormal numbers.
_TINY = 1e-250


@dataclass(frozen=True, eq=False)
class Goal:
    """What many runs from `x0` measure: the last distance from `target`, or the steps to a gradient `tolerance`."""

    x0: Array
    steps: int
    target: Array
    tolerance: float | None = None

    @property
    def updates(self) -> int:
        """One more than `steps` shows the gradient after the last, which may be the first within the tolerance."""
        return self.steps + (self.tolerance is not None)

    def settled_under(self, method: Method, source: GradientSource) -> float:
        """The distance from the target at which a run may end early, or −1. What changes with time may yet stir it."""
        return self._settled if self.tolerance is None and method.period and source.only_delayed else -1.0

    @cached_property
    def _settled(self) -> float:
        """Only round-off is left there."""
        return min(1e-14 * np.abs(self.target).max() + _TINY, 1e-10 * np.abs(self.x0 - self.target).max())


def flushed_below(method: Method, source: GradientSource) -> float:
    """The size of state that counts as zero. None does where the rule changes with time, since it may yet grow."""
    return _TINY if method.period and source.schedule is None else 0.0


def run_scale(source: GradientSource, x0: Array, steps: int) -> float:
    """The size of the coordinates that the problem and the start give a run reason to reach."""
    drifted = 0.0 if source.drift is None else np.abs(source.offset(len(x0))(steps)).max()
    return float(max(source.problem.scale, np.abs(x0).max(), drifted) or 1.0)


def divergence_limit(scale: float, x1: Array) -> Any:
    """The largest coordinate that a run may reach, for each row of the first iterate `x1`."""
    first = np.nan_to_num(np.abs(x1).max(axis=-1), posinf=0.0)
    return GROWTH_LIMIT * np.minimum(np.maximum(first, scale), GREATEST_SCALE)


@result
class Run(Result):
    """What an optimizer did.

    Attributes
    ----------
    x
        The iterates as rows, from x0 to the last. A diverged run ends at its first iterate past the limit.
    query
        Where the gradient was taken on leaving each of those iterates but the last; of several calls, the last.
    kept_steps
        The step number of each row of `x`.
    state
        The rule's full state at the end, which `simulate` accepts as `state0`.
    """

    method: Method
    source: GradientSource
    x: Array
    query: Array
    kept_steps: Array
    state: State
    diverged: bool
    shown = ("method", "problem", "steps", "diverged", "final")
    stored = ("kept_steps", "x", "query")

    @property
    def problem(self) -> Problem:
        return self.source.problem

    @property
    def steps(self) -> int:
        return int(self.kept_steps[-1])

    @property
    def final(self) -> Array:
        """The last iterate."""
        return self.x[-1]

    @property
    def converged(self) -> bool:
        """Whether the last moves are under 1e-8 of the largest, or are only the round-off of single precision."""
        strides = distance(np.diff(self.x, axis=0))
        share = max(1e-8, 100 * self.problem.round_off)
        return len(strides) > 8 and bool(strides[-max(len(strides) // 50, 4) :].max() <= share * strides.max())

    @property
    def ended(self) -> bool:
        """Whether more steps would show nothing new."""
        return self.diverged or self.converged

    @property
    def errors(self) -> Array:
        """Each kept iterate's distance from the minimiser, wherever that has drifted to."""
        return distance(self.x - (self.problem.minimizer_near(self.x[0], self.final) + self.drifted))

    @property
    def drifted(self) -> Any:
        """How far the minimiser has moved at each kept step; 0 if it stays."""
        if self.source.drift is None:
            return 0.0
        offset, origin = self.source.minimizer_offset(len(self.final)), np.zeros(len(self.final))
        return np.array([origin + offset(k) for k in self.kept_steps])

    @property
    def gradient_norms(self) -> Array:
        """The length of the exact gradient at each kept iterate; with a nonsmooth term, of its proximal form."""
        problem, points = self.problem, self.x
        if self.source.drift is not None:
            offset = self.source.offset(len(self.final))
            points = np.array([x - offset(k) for k, x in zip(self.kept_steps, self.x, strict=True)])
        with np.errstate(all="ignore"):
            slopes = map(problem.smooth.gradients, points)
            return np.array([distance(problem.stationarity_given(*pair)) for pair in zip(self.x, slopes, strict=True)])

    @property
    def values(self) -> Array:
        """The function's value at each kept iterate."""
        with np.errstate(all="ignore"):
            return self.problem.value(self.x)


def distance(offsets: Array) -> Any:
    """The length of each row, without the overflow or underflow that squaring would bring."""
    size = np.abs(offsets).max(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        return size[..., 0] * np.linalg.norm(offsets / np.where(size > 0, size, 1), axis=-1)
