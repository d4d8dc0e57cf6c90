"""Look for the fastest method of a built-in family."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.momentum import GeneralMomentum, GradientDescent, HeavyBall, Nesterov, TripleMomentum
from ctrl_momentum.synthesis.controllers import momentum_compensator
from ctrl_momentum.synthesis.search import BACK_OFFS, Search
from ctrl_momentum.synthesis.specification import Specification

# Bounds on a point's coordinates, which keep the step above 0, β inside (−1, 1), and γ finite and above −1/2.
_MAX_BACK_OFF, _MAX_MOMENTUM, _MIN_BETA, _LEAD_RANGE = 60, 25, -0.99, (-0.47, 12)


class MomentumSearch(Search):
    """A search over points (back-off, momentum, lead, corner).

    The step is exp(−back-off) times the largest, β is 1 − exp(−momentum), γ is sinh(lead), and each further integrator
    has its zero at 1 − exp(−corner). With `on_query`, methods are compensators, whose iterate is the query point.
    """

    def __init__(self, spec: Specification, look_ahead: str | None, on_query: bool = False) -> None:
        super().__init__(spec)
        self.look_ahead = look_ahead
        self.on_query = on_query or spec.drift_order > 0
        self.descent = spec.family == "gradient-descent"
        self.free = np.array([True, not self.descent, look_ahead is None, spec.drift_order > 0])
        self.largest_steps: dict[tuple[float, ...], float | None] = {}

    def _seeds(self) -> Iterator[Array]:
        """A coarse grid round triple momentum, from the largest step to very small ones."""
        spec = self.spec
        triple = TripleMomentum.optimal(spec.m, spec.L * spec.gain_margin)
        usual = -math.log(1 - triple.beta)
        momenta = (0.0,) if self.descent else (usual, 0.7 * usual, 0.35 * usual, 0.0, usual + 0.7, usual + 2)
        leads = (0.0, math.asinh(triple.gamma), 0.9, 2.0, 3.5) if self.look_ahead is None else (0.0,)
        # A further integrator must be slower than the loop at curvature m.
        separations = (1.5, 4.0) if spec.drift_order else (0.0,)
        for back_off, momentum, lead, separation in itertools.product(BACK_OFFS, momenta, leads, separations):
            corner = separation + back_off + math.log(spec.L / spec.m) - momentum
            yield np.array([back_off, momentum, lead, corner])

    def _step_at(self, point: Array) -> float | None:
        # Many seeds differ only in their back-off.
        shape = tuple(point[1:][self.free[1:]])
        if shape not in self.largest_steps:
            self.largest_steps[shape] = self._largest_step(point)
        largest_step = self.largest_steps[shape]
        return largest_step and largest_step * math.exp(-min(abs(point[0]), _MAX_BACK_OFF))

    def _build(self, step: float, point: Array) -> Method:
        _, momentum, lead, corner = point
        beta = 0.0 if self.descent else 1 - math.exp(-min(momentum, _MAX_MOMENTUM))
        if self.look_ahead is None:
            beta = max(beta, _MIN_BETA)
            gamma = math.sinh(np.clip(lead, *_LEAD_RANGE))
        else:
            # The frameworks refuse a negative momentum.
            beta = max(beta, 0.0)
            gamma = beta if self.look_ahead == "beta" else 0.0
        if self.on_query:
            return momentum_compensator(step, beta, gamma, self.spec.drift_order + 1, math.exp(-abs(corner)))
        if self.look_ahead is None:
            return GeneralMomentum(step, beta, gamma)
        if self.descent:
            return GradientDescent(step)
        return Nesterov(step, beta) if gamma else HeavyBall(step, beta)
