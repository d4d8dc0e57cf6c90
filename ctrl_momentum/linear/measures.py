"""The results that describe one loop."""

from collections.abc import Callable
from functools import cached_property

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result

#: Where a figure can come from. Formulas serve grids and searches, and loops past python-control's reach.
PYTHON_CONTROL, FORMULAS = "python-control", "formulas"


@result
class Margins(Result):
    """How far a loop is from instability.

    Attributes
    ----------
    gain
        The factor on the gradient that brings the loop to its stability limit. It is below 1 when the loop
        is unstable, and 0 when no factor stabilises it. If only a larger factor would, it is that one's inverse.
    phase, delay
        The spare phase in degrees and the spare delay in steps, on every call at once; NaN when the loop is
        unstable. A periodic rule's delay margin is the whole steps that it survives.
    crossover
        The frequency of the phase margin, in rad/step.
    stable_factors
        The range of factors on the gradient, nearest to 1, over which the loop is stable.
    source
        "python-control", or "formulas".
    """

    gain: float
    phase: float
    delay: float
    crossover: float
    stable_factors: tuple[float, ...]
    source: str = FORMULAS
    shown = ("gain", "phase", "delay")
    stored = ("crossover", "stable_factors", "source")


@result
class StepInfo(Result):
    """Figures of merit of a step response. An unstable loop has infinite overshoot and settling time.

    Attributes
    ----------
    overshoot
        The greatest excess over the final value, in percent.
    settling_steps
        The first step from which the response stays within 2 % of the final value.
    rise_steps
        The steps from first reaching 10 % to first reaching 90 %.
    peak_step
        The step of the overshoot, or NaN if there is none.
    source
        "python-control", or "formulas".
    """

    overshoot: float
    settling_steps: float
    rise_steps: float
    peak_step: float
    final_value: float
    source: str = FORMULAS
    shown = ("overshoot", "settling_steps", "rise_steps", "peak_step", "final_value")
    stored = ("source",)


@result
class StepResponse(Result):
    """The iterate, `x`, at each of `steps` after the minimiser jumps from 0 to 1."""

    method: Method
    curvature: float
    steps: Array
    x: Array
    _find_info: Callable[[], StepInfo]
    source: str = FORMULAS
    delay: int = 0
    shown = ("method", "curvature", "info")
    stored = ("steps", "x", "source")

    @cached_property
    def info(self) -> StepInfo:
        """The figures of merit, which take a search far past the last of `steps`."""
        return self._find_info()
