"""Any loop's figures from this package's own formulas. `ControlFigures` has the same members, from python-control."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.formulas import response, tail
from ctrl_momentum.linear.formulas.margins import gain_margin_within, nearest_range
from ctrl_momentum.linear.lifted_step import sampled_response
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import FORMULAS, Margins, StepInfo
from ctrl_momentum.linear.single_loop import SingleLoop
from ctrl_momentum.methods.realization import Realization

if TYPE_CHECKING:
    from ctrl_momentum.linear.lifted_loop import LiftedLoop

MAX_RESPONSE_POINTS = 10_000


def gain_margin_of(edges: Array, size: float) -> tuple[float, tuple[float, ...]]:
    """From the stable ranges of |curvature|: the gain margin at this size, and the nearest range of stable factors."""
    index = nearest_range(edges, size)
    with quietly():
        factors = (edges[index : index + 2] / size).tolist() or [math.nan] * 2
    return gain_margin_within(edges.tolist(), size), tuple(factors)


def _steps(count: float) -> float:
    return int(count) if math.isfinite(count) else math.inf


class FormulaFigures:
    """`phases` are the steps of one period of the loop's rule."""

    source = FORMULAS

    def __init__(self, loop: "SingleLoop | LiftedLoop", phases: list[Realization]) -> None:
        self.loop, self._phases = loop, phases

    @property
    def poles(self) -> Array:
        multipliers = matrices.multipliers(self._phases, self.loop.curvature, self.loop.delay)
        return matrices.poles_per_step(multipliers, len(self._phases))

    @property
    def gain_margin(self) -> tuple[float, tuple[float, ...]]:
        """As `gain_margin_of`."""
        if size := abs(self.loop.curvature):
            return gain_margin_of(self.loop.stable_sizes, size)
        return (math.inf, (0.0, math.inf)) if self.loop.rate < 1 else (0.0, (math.nan, math.nan))

    @property
    def phase_margin(self) -> tuple[float, float]:
        """In degrees, and its frequency."""
        with quietly():
            return self.loop.phase_margin if self.loop.rate < 1 else (math.nan, math.nan)

    @property
    def delay_margin(self) -> float:
        with quietly():
            return self.loop.delay_margin if self.loop.rate < 1 else math.nan

    @cached_property
    def margins(self) -> Margins:
        if isinstance(self.loop, SingleLoop) and self.loop.too_crowded:
            raise InputError(
                f"{self.loop.method} has slow poles too close together for its margins to be found in floating "
                "point; its rate and step_info() are exact"
            )
        (gain, factors), (phase, crossover) = self.gain_margin, self.phase_margin
        return Margins(gain, float(phase), float(self.delay_margin), float(crossover), factors)

    @cached_property
    def step_info(self) -> StepInfo:
        final, search = self.loop.final_value, self.loop.search
        if not abs(final) > 0:
            return StepInfo(math.inf, math.inf, math.nan, math.nan, final)
        with quietly():
            peak, height = search(tail.PEAK, response.LEAST_OVERSHOOT)
            early, late = (search(tail.FIRST, level)[0] for level in (-0.9, -0.1))
            settling = search(tail.LAST, response.SETTLING_BAND)[0] + 1
        overshoot, peak_step = (100 * float(height), int(peak)) if peak >= 0 else (0.0, math.nan)
        return StepInfo(overshoot, _steps(settling), _steps(late - early), peak_step, final)

    @cached_property
    def closed_steps(self) -> list[Array]:
        return [matrices.closed_step(rule, self.loop.curvature, self.loop.delay).state for rule in self._phases]

    def step_response(self, steps: int) -> tuple[Array, Array, str]:
        """The steps from 0 to `steps`, or some at even intervals; the iterate at each; and their source."""
        with quietly():
            return *sampled_response(self.closed_steps, steps, MAX_RESPONSE_POINTS), FORMULAS

    def open_at(self, omega: Array) -> Array:
        assert isinstance(self.loop, SingleLoop)
        return self.loop.open_at(omega)
