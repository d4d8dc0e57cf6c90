"""Look for the fastest method of a family that meets a specification."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ctrl_momentum.certificates.api import proved_rate
from ctrl_momentum.certificates.proving import ANY_RATE
from ctrl_momentum.checks import Array
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.spectral import mode_rates
from ctrl_momentum.methods.base import Method
from ctrl_momentum.synthesis.specification import DEMANDS, Specification

# The costs of points that have no rate, worst first. All are far above the cost of any point that has one.
_UNSTABLE, _UNPROVED, _SKIPPED = 1e4, 5e3, 2.5e3
#: An unstable point costs more by its rate, which leads a simplex back. Beyond this rate, all are alike.
_MAX_TELLING_RATE = 10
#: The cost of a point that stands for no method, or for none that any step makes stable.
NO_METHOD = _UNSTABLE + _MAX_TELLING_RATE
#: The seeds' steps, as logarithms of how far they are below the largest: from that one to very small ones.
BACK_OFFS = (0.0, 0.3, 1.0, 2.5, 5.0, 9.0, 16.0)
#: Missing a demand by 1 % costs as much as 35 % more steps, so that it never pays.
_PENALTY_WEIGHT = 30
#: A hair of slack, so that the final check, which takes another route, agrees.
_SLACK = 1e-7
#: A seed whose local rate costs this much more than the best seed so far is not worth a certificate.
_SEED_ALLOWANCE = 0.3
#: The slowest curvature is nearly always at an end of the range.
_CURVATURES = 5
#: The search ranks by quick certificates. The winner gets a full one afterwards.
_QUICK_MEMORY, _QUICK_TOLERANCE = 2, 1e-3

#: How much further to back off, in turn, from a step whose gain margin has no proof: from 0.1 % to a factor of 60.
_RETREATS = 1e-3 * 4.0 ** np.arange(7)
#: The bisections that follow. Few will do, since the retreat, and so its error, shrinks as the simplex closes in.
_RETREAT_BISECTIONS = 3
#: The cost of a unit of retreat. Without one, all steps past the edge would tie, and the simplex would not close in.
_RETREAT_WEIGHT = 0.1


class Candidate(NamedTuple):
    rate: float
    method: Method


class Trial(NamedTuple):
    cost: float
    point: Array


class Effort(NamedTuple):
    """How hard to search: the seeds to descend from, the sizes at which to reopen the simplex, and when to stop."""

    starts: int
    reopenings: tuple[float, ...]
    evaluations_per_coordinate: int
    tolerance: float


_FIRST_SIMPLEX = 0.25
#: On smooth functions each evaluation takes a certificate, so there are fewer of them.
_EFFORTS = {"smooth": Effort(1, (0.05,), 30, 1e-3), "quadratic": Effort(3, (0.1, 0.02), 80, 1e-6)}


class Search(ABC):
    """Nelder-Mead from the best of many seeds. A subclass says what a point stands for.

    The step is a share of the largest that keeps the local gain margin. On smooth functions it then retreats until that
    margin is proved. So this demand holds by construction, and those in `penalised` are penalties.
    """

    #: Which of a point's coordinates are searched.
    free: Array

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        self.effort = _EFFORTS[spec.function_class]
        self.penalised = [name for name in spec.demands if name != "gain_margin"]
        self.curvatures = spec.spectrum.samples(_CURVATURES)
        self.memory = _QUICK_MEMORY
        self.retreats = False
        self.best: Candidate | None = None

    @abstractmethod
    def _seeds(self) -> Iterator[Array]:
        """The points to rank."""

    @abstractmethod
    def _step_at(self, point: Array) -> float | None:
        """The point's step size, or None if no step makes its loop stable."""

    @abstractmethod
    def _build(self, step: float, point: Array) -> Method:
        """The point's method, with this step size."""

    def _edges(self, start: Array) -> Array:
        """The edges of a simplex of size 1 at `start`, as rows over the free coordinates."""
        return np.eye(self.free.sum())

    def run(self) -> Candidate | None:
        """The fastest method met that satisfies every demand."""
        # Proving the margin at every point doubles the time, and the winner without that often has the proof anyway.
        self._explore()
        if self.best and self.spec.needs_margin_proof and not self._has_proved_margin(self.best.method):
            self.best, self.retreats = None, True
            self._explore()
        return self.best

    def _explore(self) -> None:
        starts = self._ranked_seeds()[: self.effort.starts]
        ends = [self._descend(start.point, _FIRST_SIMPLEX) for start in starts if start.cost < _SKIPPED]
        if ends:
            end = min(ends, key=lambda trial: trial.cost)
            # A simplex collapses on the ridges of a minimax problem, so it is opened again.
            for size in self.effort.reopenings:
                end = self._descend(end.point, size)

    def _ranked_seeds(self) -> list[Trial]:
        trials = []
        least_cost = math.inf
        for seed in self._seeds():
            cost = self._cost(seed, skip_above=least_cost + _SEED_ALLOWANCE)
            least_cost = min(least_cost, cost)
            trials.append(Trial(cost, seed))
        return sorted(trials, key=lambda trial: trial.cost)

    def _descend(self, start: Array, size: float) -> Trial:
        def placed(free: Array) -> Array:
            point = start.copy()
            point[self.free] = free
            return point

        count = int(self.free.sum())
        options = {
            "initial_simplex": start[self.free] + size * np.vstack([np.zeros(count), self._edges(start)]),
            "maxfev": self.effort.evaluations_per_coordinate * count,
            "xatol": self.effort.tolerance,
            "fatol": self.effort.tolerance,
        }
        end = minimize(lambda free: self._cost(placed(free)), start[self.free], method="Nelder-Mead", options=options)
        return Trial(end.fun, placed(end.x))

    def _cost(self, point: Array, skip_above: float = math.inf) -> float:
        """The logarithm of the time constant, plus the penalties."""
        spec = self.spec
        step = self._step_at(point)
        if step is None:
            return NO_METHOD
        method = self._build(step, point)
        rate = self._local_rate(method)
        if rate >= 1:
            return _UNSTABLE + min(rate, _MAX_TELLING_RATE)
        penalty = self._penalty(method)
        if spec.function_class == "quadratic":
            return self._record(method, rate, penalty)
        # The local rate is a lower bound, so a seed that is already too slow needs no certificate.
        if not penalty - math.log1p(-rate) < skip_above:
            return _SKIPPED
        return self._proved_cost(step, point, penalty)

    def _local_rate(self, method: Method) -> float:
        """On smooth functions a certificate has the last word, so a few curvatures will do."""
        if self.spec.function_class == "quadratic":
            return self.spec.measure(method, "rate")
        return float(mode_rates(method, self.curvatures, self.spec.delay).max())

    def _proved_cost(self, step: float, point: Array, penalty: float) -> float:
        """The cost by the certified rate, at the nearest step that has a proved gain margin."""
        spec = self.spec
        retreat = self._retreat(step, point) if self.retreats else 0.0
        if retreat is None:
            return _UNPROVED
        method = self._build(step * math.exp(-retreat), point)
        if retreat:
            penalty = self._penalty(method)
        rate = proved_rate(method, spec.m, spec.L, spec.delay, self.memory, _QUICK_TOLERANCE)
        if rate is None:
            return _UNPROVED
        return self._record(method, rate, penalty) + _RETREAT_WEIGHT * retreat

    def _retreat(self, step: float, point: Array) -> float | None:
        """About the least r for which step·exp(−r) has a proof of the gain margin, or None if there is none."""

        def is_proved(retreat: float) -> bool:
            return self._has_proved_margin(self._build(step * math.exp(-retreat), point))

        if is_proved(0.0):
            return 0.0
        too_little = 0.0
        for enough in _RETREATS.tolist():
            if is_proved(enough):
                break
            too_little = enough
        else:
            return None
        for _ in range(_RETREAT_BISECTIONS if too_little else 0):
            middle = math.sqrt(too_little * enough)
            if is_proved(middle):
                enough = middle
            else:
                too_little = middle
        return enough

    def _has_proved_margin(self, method: Method) -> bool:
        spec = self.spec
        return proved_rate(method, spec.m, spec.gain_margin * spec.L, spec.delay, self.memory, ANY_RATE) is not None

    def _penalty(self, method: Method) -> float:
        figures = {"gain_margin": math.inf}
        for name in self.penalised:
            figures[name] = self.spec.measure(method, name) * (1 - DEMANDS[name] * _SLACK)
        return _PENALTY_WEIGHT * self.spec.shortfall(figures)

    def _record(self, method: Method, rate: float, penalty: float) -> float:
        """Keep the method if it is the best so far, and return its cost."""
        if not penalty and (self.best is None or rate < self.best.rate):
            self.best = Candidate(rate, method)
        return penalty - math.log1p(-rate)

    def _largest_step(self, point: Array, trial_step: float = 1.0) -> float | None:
        """The largest that keeps the local gain margin, where the step is a pure gain; None if none is stable."""
        spec = self.spec
        ranges = feedback_loop(self._build(trial_step, point), 1.0, spec.delay).stable_curvatures().reshape(-1, 2)
        if not len(ranges):
            return None
        # A periodic rule has stable ranges that are too narrow to hold all the curvatures.
        tops = [high for low, high in ranges if high * spec.m > low * spec.L * spec.gain_margin] or ranges[:, 1]
        return trial_step * tops[-1] / (spec.L * spec.gain_margin) * (1 - _SLACK)
