"""`measure`: a loop's figures from real runs alone."""

import dataclasses
import math
from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.adapters.api import as_method
from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.experiments.behaviour import (
    MOST_MIXED_UNKNOWNS,
    STEADY_UNTIL,
    Behaviour,
    behaviour_of,
    is_the_same_at,
    stands_still_when_held,
)
from ctrl_momentum.experiments.bench import Bench, Reading
from ctrl_momentum.experiments.choice import chosen_modes
from ctrl_momentum.experiments.large_signal import LargeSignal
from ctrl_momentum.experiments.mode import Mode
from ctrl_momentum.experiments.small_signal import SmallSignal
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.black_box import BlackBox
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.problems.differences import differenced_jacobian
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.source import GradientSource

if TYPE_CHECKING:
    from control import FrequencyResponseData

#: The longest delay of the loop itself. Each margin takes some tens of runs, each several times as long.
MAX_DELAY = 500
_FIGURES = ("rate", "gain_margin", "phase_margin", "crossover", "max_delay", "overshoot", "settling_steps")


@result
class MeasuredMargins(Result):
    """The factor on the gradient, and its rotation in degrees, at which real runs stop converging.

    `crossover` is the frequency, in rad/step, at which the rotated run then circles.
    """

    _experiments: SmallSignal | LargeSignal
    shown = ("gain", "phase")
    stored = ("crossover",)

    @property
    def gain(self) -> float:
        return self._experiments.gain_margin.value

    @property
    def phase(self) -> float:
        return self._experiments.phase_margin.value

    @property
    def crossover(self) -> float:
        return self._experiments.crossover.value


@result
class Measured(Result):
    """What experiments on the real optimizer show. Each is made when first asked for, and is NaN if it cannot be.

    Margins are the least over the problem's modes. Step figures are the slowest mode's, and the frequency response
    is the stiffest's. `plot` draws the step response; it also takes `kind="poles"` and `kind="bode"`.

    Attributes
    ----------
    limits
        Where the figures hold: at the minimiser, or on some of a large problem's modes. `scope` puts it in words.
    refusal
        Why there are no poles or margins, or "".
    """

    method: Method
    problem: Problem
    delay: int
    limits: tuple[str, ...]
    refusal: str
    _experiments: SmallSignal | LargeSignal
    shown = ("method", "scope", "rate", "poles", "margins", "max_delay", "overshoot", "settling_steps")
    stored = ("delay", "uncertainty")

    @property
    def scope(self) -> str:
        limits = ", ".join(self.limits)
        return f"{limits}; {self.refusal}" if self.refusal else ", ".join(("for small signals", *self.limits))

    @property
    def curvatures(self) -> Array:
        """Those of the modes that were run one by one, as the real gradient shows them."""
        modes = self._experiments.modes if isinstance(self._experiments, SmallSignal) else []
        return np.array([mode.curvature for mode in modes if mode.bench.jacobian is None])

    def at(self, curvature: complex) -> "Measured":
        """The figures of one mode: that of the measured ones whose curvature is nearest to this."""
        return dataclasses.replace(self, _experiments=self._experiments.at(curvature))

    def reading(self, figure: str) -> Reading:
        """One figure's `value` and `uncertainty`, by its name in `uncertainty`, at no more than its own cost."""
        is_of_jump = figure in ("overshoot", "settling_steps")
        return getattr(self._experiments.jump if is_of_jump else self._experiments, figure)

    @property
    def is_linear(self) -> bool:
        """Whether the rule is linear and steady in small signals, and so has poles and margins."""
        return isinstance(self._experiments, SmallSignal)

    @property
    def rate(self) -> float:
        """The factor by which the distance shrinks per step, in the long run."""
        return self.reading("rate").value

    @property
    def poles(self) -> Array:
        """The poles that the runs show, slowest first. One at 0, or hidden in round-off, is not among them."""
        return self._experiments.poles.values

    @property
    def pole_uncertainty(self) -> Array:
        return self._experiments.poles.residuals

    @cached_property
    def margins(self) -> MeasuredMargins:
        return MeasuredMargins(self._experiments)

    @property
    def max_delay(self) -> float:
        """The most whole steps of further delay that real runs survive."""
        return self.reading("max_delay").value

    @property
    def overshoot(self) -> float:
        """In percent, after the minimiser jumps along an eigenvector."""
        return self.reading("overshoot").value

    @property
    def settling_steps(self) -> float:
        """The first step after that jump from which the iterate stays within 2 % of its final value."""
        return self.reading("settling_steps").value

    @property
    def step_response(self) -> Array:
        """The iterate at each step after that jump, as a share of it."""
        return self._experiments.jump.iterates

    @property
    def frequency_points(self) -> tuple[Array, Array] | None:
        """The frequencies and the complex values of `frequency_response`, as plain arrays."""
        shaken = self._experiments.frequency_response
        return None if shaken is None else shaken[:2]

    @property
    def frequency_response(self) -> "FrequencyResponseData | None":
        """The open loop, from shaking the minimiser. None with several calls a step, a period or complex curvature."""
        import control

        if (shaken := self._experiments.frequency_response) is None:
            return None
        return control.frd(shaken[1], shaken[0], dt=1, smooth=False, inputs="error", outputs="query")

    @property
    def uncertainty(self) -> dict[str, Any]:
        """How far off each figure may be, by name: its change between two lengths of run, and the curvature's error."""
        shaken = self._experiments.frequency_response
        figures = {figure: self.reading(figure).uncertainty for figure in _FIGURES}
        return {**figures, "poles": self.pole_uncertainty, "frequency_response": shaken and shaken[2]}


def measure(method: Any, problem: Problem, delay: int = 0, x0: Any = None, k: int = 0) -> Measured:
    """Find poles, margins and responses by experiment on the real optimizer, near the problem's minimiser.

    No model is used, so a rule that cannot be traced works too. One that is not linear even in small signals, as Adam
    is not, has only a rate and the response to a jump of size 1.

    Parameters
    ----------
    method
        Any rule, a torch optimizer or an optax transformation.
    x0
        Where to look for the minimiser from, and how many unknowns there are if the problem does not say.
    k
        The step at which the runs begin. A rule that reads k may have settled by a late one.

    Examples
    --------
    >>> seen = cm.measure(cm.HeavyBall(0.1, 0.9), cm.Quadratic([1.0]))
    >>> round(seen.rate, 6), round(seen.margins.gain, 6), round(seen.margins.phase, 6), seen.settling_steps
    (0.948683, 38.0, 18.194872, 71)
    """
    method = as_problem(problem).arranged(as_method(method))
    delay, start = whole("delay", delay, most=MAX_DELAY), problem.point(x0)
    problem.check_method(method)
    if k and isinstance(method, BlackBox):
        raise InputError(f"k is {k}, but a black box counts its own steps; measure one that has the late settings")
    behaviour = behaviour_of(method, len(start), whole("k", k))
    point = problem.minimizer_from(start)
    if behaviour.leaks and behaviour.elementwise and not problem.quadratic:
        bench = Bench(method, behaviour, delay=0, first_step=k)
        point = problem.stationary_point(start, _weight_decay(bench, problem.spectrum(point).greatest or 1.0))
    return measure_at(method, problem, point, problem.spectrum(point), delay, k, behaviour=behaviour)


def measure_at(
    method: Method,
    problem: Problem,
    point: Array,
    spectrum: Spectrum,
    delay: int,
    k: int = 0,
    governing: Iterable[complex] = (),
    behaviour: Behaviour | None = None,
) -> Measured:
    """`measure` about a `point` with this `spectrum`. The modes of a large problem include the `governing` ones."""
    behaviour = behaviour or behaviour_of(method, len(point), k)
    if not (behaviour.refusal or is_the_same_at(method, point, problem.gradient(point), k, behaviour.round_off)):
        behaviour = Behaviour("its step depends on the size of the weights")
    passed = None
    if isinstance(problem, Composite) and not behaviour.refusal and _is_coupled(method, behaviour, problem, point, k):
        passed = cache(lambda length: problem.face(point, length).passed(np.eye(len(point))))
        # The term stays where it is when the minimiser jumps, so the final value is not known.
        behaviour = dataclasses.replace(behaviour, leaks=True)
        if len(point) > MOST_MIXED_UNKNOWNS:
            behaviour = Behaviour(f"{problem.term} couples its modes, and there are over {MOST_MIXED_UNKNOWNS}")
    if behaviour.refusal:
        refusal = f"{type(method).__name__} shows no poles or margins, since {behaviour.refusal}"
        jump = LargeSignal(method, GradientSource(problem, delay=delay), point)
        return Measured(method, problem, delay, ("for a jump of 1 from rest",), refusal, jump)
    has_modes = behaviour.elementwise and passed is None
    jacobian = None if has_modes else differenced_jacobian(problem.gradient, point, problem.round_off)[0]
    modes, label = chosen_modes(
        Bench(method, behaviour, delay, k, jacobian, passed), problem, point, spectrum, governing
    )
    may_have_schedule = isinstance(method, BlackBox)
    limits = (
        "at the minimiser" * (not problem.quadratic),
        label,
        f"as in its first {STEADY_UNTIL:,} steps" * may_have_schedule,
    )
    return Measured(method, problem, delay, tuple(filter(None, limits)), "", SmallSignal(modes))


def _is_coupled(method: Method, behaviour: Behaviour, problem: Composite, point: Array, k: int) -> bool:
    face = problem.face(point)
    if face.is_curved or not face.dimension or not behaviour.elementwise:
        return True
    return face.dimension < face.size and not stands_still_when_held(method, k)


def _weight_decay(bench: Bench, curvature: float) -> float:
    """The w for which the rule comes to rest where ∇f + w·x = 0, from how far short of a minimiser it stops."""
    mode = Mode(bench, curvature, 0.0, np.ones(1))
    if not mode.is_stable:
        mode = Mode(bench, curvature * mode.gain_margin.value / 2, 0.0, np.ones(1))
    if not math.isfinite(mode.jump.settling_steps.value):
        # It is then too slow for its weight decay to be seen, and the minimiser must stand in.
        return 0.0
    return float(mode.curvature * (1 / mode.jump.iterates[-1] - 1))
