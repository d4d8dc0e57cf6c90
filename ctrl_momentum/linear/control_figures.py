"""A single loop's figures from python-control's own functions, each asked in the way that it answers rightly."""

import functools
import itertools
import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear import systems, w_plane
from ctrl_momentum.linear.formula_figures import MAX_RESPONSE_POINTS, FormulaFigures, gain_margin_of
from ctrl_momentum.linear.formulas import response
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import FORMULAS, PYTHON_CONTROL, Margins, StepInfo
from ctrl_momentum.linear.single_loop import SingleLoop
from ctrl_momentum.methods.transfer import transfer

if TYPE_CHECKING:
    from control import StateSpace

# With a loop gain or a distance from the circle outside this range, the w-plane roots are too far apart to find.
_LEAST_SCALE, _GREATEST_SCALE = 1e-10, 1e10
# A step response must be followed for the first of these many time constants, 1/(1 − ρ). If there is room it is
# followed for the second, by when it is within round-off of its final value.
_LEAST_TIME_CONSTANTS, _TIME_CONSTANTS = 15, 27
# A response of so many steps of so many states takes python-control some tens of milliseconds.
_LONGEST_HORIZON, _MOST_STEP_STATES = 100_000, 100


@functools.cache
def control_is_available() -> bool:
    """Whether python-control can be imported. In a browser it cannot, and the formulas give every figure."""
    try:
        import control  # noqa: F401
    except ImportError:
        return False
    return True


class ControlFigures:
    """Where the loop is past python-control's reach, or that is missing, the `formulas` answer, and `source` says so.

    Otherwise only the rate and the final value are taken from them: python-control must be told both.
    """

    def __init__(self, single: SingleLoop, formulas: FormulaFigures) -> None:
        self._single, self._formulas = single, formulas
        self._states = single.rule.order + single.delay

    @property
    def source(self) -> str:
        """That of the poles and the frequency response, which python-control gives of any single loop."""
        return PYTHON_CONTROL if control_is_available() else FORMULAS

    @cached_property
    def _closed(self) -> "StateSpace":
        return systems.closed_loop(systems.open_loop(self._single.rule, self._single.curvature, self._single.delay))

    @property
    def poles(self) -> Array:
        return self._closed.poles() if control_is_available() else self._formulas.poles

    def polynomials_in_w(self, delay: int) -> tuple[Array, Array]:
        return w_plane.polynomials_in_w(transfer(self._single.exact_rule), self._single.curvature, delay)

    def open_at(self, omega: Array) -> Array:
        """The open loop's response. The delay is a plain turn, which holds however long it is."""
        if not control_is_available():
            return self._formulas.open_at(omega)
        undelayed = w_plane.in_w_plane(*self.polynomials_in_w(delay=0))
        with quietly():
            return undelayed(1j * np.tan(omega / 2), warn_infinite=False) * np.exp(-1j * self._single.delay * omega)

    @cached_property
    def margins(self) -> Margins:
        if not (self._reaches_margins and control_is_available()):
            return self._formulas.margins
        import control

        polynomials = self.polynomials_in_w(self._single.delay)
        with quietly():
            factors, phases, _, _, tangents, _ = control.stability_margins(
                w_plane.in_w_plane(*polynomials), returnall=True
            )
        highest = w_plane.value_at_infinity(*polynomials)
        edges = self._stable_factors(np.r_[factors, [-1 / highest] if highest < 0 else []], *polynomials)
        gain, stable = gain_margin_of(edges, 1.0)
        if not self._single.rate < 1:
            return Margins(gain, math.nan, math.nan, math.nan, stable, PYTHON_CONTROL)
        crossovers, spare = 2 * np.arctan(tangents[tangents > 0]), np.radians(phases[tangents > 0])
        # With a gain of 1 or more at the highest frequency, any delay at all tips the loop over.
        delay = 0.0 if abs(highest) >= 1 else float(np.min(spare % (2 * math.pi) / crossovers, initial=math.inf))
        if not len(spare):
            return Margins(gain, math.inf, delay, math.nan, stable, PYTHON_CONTROL)
        least = np.abs(spare).argmin()
        return Margins(gain, math.degrees(abs(spare[least])), delay, float(crossovers[least]), stable, PYTHON_CONTROL)

    @property
    def _reaches_margins(self) -> bool:
        single = self._single
        scales = abs(single.curvature) * np.abs(single.coefficients[1]).max(), abs(1 - single.rate)
        is_in_scale = all(_LEAST_SCALE < scale < _GREATEST_SCALE for scale in scales)
        return is_in_scale and self._states <= w_plane.MOST_STATES and not single.is_crowded

    def _stable_factors(self, crossings: Array, numerator: Array, denominator: Array) -> Array:
        """The stable ranges of factors on the gradient, as low, high, low, high and so on.

        Stability changes only at a crossing. python-control's margins look healthy whether or not the loop is
        stable, so an unstable loop's poles are looked at between each two.
        """
        import control

        cuts = np.unique(np.r_[0, crossings[np.isfinite(crossings)], math.inf])
        if self._single.rate < 1:
            return np.array([cuts[cuts < 1].max(), cuts[cuts >= 1].min()])
        opened, edges = w_plane.in_w_plane(numerator, denominator), []
        for low, high in itertools.pairwise(cuts[:-1]):
            if (control.feedback((low + high) / 2 * opened).poles().real < 0).all():
                edges += [low, high]
        return np.array(edges)

    def step_response(self, steps: int) -> tuple[Array, Array, str]:
        if steps > MAX_RESPONSE_POINTS or not self._reaches_responses:
            return self._formulas.step_response(steps)
        return np.arange(steps + 1), self._iterates(steps), PYTHON_CONTROL

    @property
    def _reaches_responses(self) -> bool:
        return self._states <= _MOST_STEP_STATES and not self._single.is_crowded and control_is_available()

    def _iterates(self, steps: int) -> Array:
        """At each step from 0 to `steps`. python-control simulates in a Python loop, so it is given many at a time."""
        import control

        block = math.isqrt(steps) if self._single.rate < 1 else 1
        with quietly():
            blocks = control.step_response(
                systems.in_blocks(self._closed, block), np.arange(steps // block + 1) * block, squeeze=False
            )
        return blocks.outputs[:, 0].T.ravel()[: steps + 1]

    @cached_property
    def step_info(self) -> StepInfo:
        rate, final = self._single.rate, self._single.final_value
        if not (rate < 1 - _LEAST_TIME_CONSTANTS / _LONGEST_HORIZON and final and self._reaches_responses):
            return self._formulas.step_info
        # Its own horizon is far too short for slow poles. Poles at 0 take a step each.
        horizon = min(int(_TIME_CONSTANTS / (1 - rate)) + 2 * self._states, _LONGEST_HORIZON)
        iterates = self._iterates(horizon)
        if not abs(iterates[-1] / final - 1) < response.SETTLING_BAND**2:
            return self._formulas.step_info
        import control

        shares = iterates / final
        figures = control.step_info(
            shares, np.arange(horizon + 1), final_output=1.0, SettlingTimeThreshold=response.SETTLING_BAND
        )
        settling, rise = int(figures["SettlingTime"]), int(figures["RiseTime"])
        # Rounding the matrices moves the level at which the response ends, so a real overshoot is one that comes back.
        if shares.max() - max(shares[-1], 1) <= response.LEAST_OVERSHOOT:
            return StepInfo(0.0, settling, rise, math.nan, final, PYTHON_CONTROL)
        # Its PeakTime is that of the greatest size, which may be an undershoot.
        return StepInfo(float(figures["Overshoot"]), settling, rise, int(shares.argmax()), final, PYTHON_CONTROL)
