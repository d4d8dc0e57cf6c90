"""`gain_schedule`: a schedule's frozen loops, beside the exact product of its steps and the real run."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.comparison.api import rest_point, scheduled_steps
from ctrl_momentum.comparison.single_run import follows_path
from ctrl_momentum.linear.frozen_loops import FrozenLoops, frozen_loops
from ctrl_momentum.linear.prediction import predict
from ctrl_momentum.linear.product import Product, product_of_steps
from ctrl_momentum.linear.spectral import is_range, moving_modes
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.schedules import Schedule
from ctrl_momentum.methods.timeline import Timeline
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.conditions import DEFAULTS, Conditions, every_condition, is_set, takes_conditions
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run, distance
from ctrl_momentum.runs.source import GradientSource

#: The matrices of every step are held, and the run is made in Python: this many take about half a minute.
MAX_STEPS = 10**6
#: At this delay each frozen loop takes about half a second.
MAX_DELAY = 100
#: The product follows at most this many curvatures, and takes an even sample of any more.
MOST_CURVATURES = 2048
# With no schedule to say how long the run is, it is as long as `simulate` makes it.
_USUAL_STEPS = 200
# The real run and the predicted path each keep at most this many iterates, and this many numbers.
_KEPT_ITERATES, _KEPT_VALUES = 5000, 10**7
# A product that is 1 but for round-off has grown by fewer decades than this.
_ROUND_OFF = 1e-9
# Growth by fewer decades than this is no more than momentum's overshoot.
_NOTABLE_DECADES = 1.0
# Growth by this many decades takes round-off to a size that shows.
_ROUND_OFF_DECADES = 8.0


@takes_conditions
def gain_schedule(
    method: Method,
    problem: Problem,
    schedule: Schedule | None = None,
    x0: Any = None,
    steps: int | None = None,
    delay: int = 0,
    *,
    conditions: Conditions | None = None,
    **further: Any,
) -> "GainSchedule":
    """Poles and margins along a schedule, frozen in time, beside the exact product of the steps and the real run.

    A rule that reads k needs no schedule. A nonlinear problem is linearised at its minimiser.

    Parameters
    ----------
    schedule
        As for `simulate`: the step size at step k, as a function or a sequence; or a dict of such by parameter name.
    steps
        By default, to the end of the schedule's longest curve or list, and at least 200.

    Examples
    --------
    >>> swing = cm.gain_schedule(cm.HeavyBall(1.0, 0.9), cm.Quadratic([1.0]), schedule=[0.5, 3.0] * 100)
    >>> swing.frozen.stable, swing.grows, swing.run.diverged
    (True, True, True)
    """
    for name, value in every_condition(**further).items():
        if name != "seed" and is_set(value, DEFAULTS[name]):
            raise InputError(
                f"{name} is given, but a gain schedule is for exact gradients from rest; compare() takes it"
            )
    source = GradientSource(as_problem(problem), delay=whole("delay", delay, most=MAX_DELAY), schedule=schedule)
    method = single(method)
    if problem.term is not None:
        raise InputError(
            f"{problem.term} holds other coordinates at each step, so they have no one product; use compare()"
        )
    start = source.first_point(method, x0)
    point = rest_point(method, source, start)
    usual = scheduled_steps(method, source) or _USUAL_STEPS
    steps = whole("steps", usual if steps is None else steps, least=1, most=MAX_STEPS)
    timeline, spectrum = Timeline(method, schedule, steps), problem.spectrum(point)
    frozen = frozen_loops(timeline, spectrum, source.delay)
    moving = moving_modes(timeline.frozen(frozen.weakest_step), spectrum)
    product = product_of_steps(timeline, _curvatures_to_follow(moving), source.delay)
    keep = math.ceil(steps / max(min(_KEPT_ITERATES, _KEPT_VALUES // len(start)), 1))
    run = run_rule(method, source, method.start(start.copy()), steps, keep)
    path = predict(iter(timeline), problem, point, method.start(start), run.steps, source.delay, keep=keep)
    return GainSchedule(run, point, spectrum, timeline.parameters, frozen, product, path)


def _curvatures_to_follow(spectrum: Spectrum) -> Array:
    curvatures = spectrum.samples(MOST_CURVATURES - 2)
    return curvatures[np.unique(np.linspace(0, len(curvatures) - 1, MOST_CURVATURES).round().astype(int))]


@result
class GainSchedule(Result):
    """Three views of a run whose rule changes with time. `plot` draws them, and `plot(kind="poles")` the poles.

    Attributes
    ----------
    frozen
        Poles, rates and margins at steps `frozen.k`, each as if that step lasted for ever.
    parameters
        The value of each scheduled parameter at every step.
    run, predicted
        The real run, and the iterates that the product of the steps gives from the same start.
    point
        Where the method should come to rest.
    """

    run: Run
    point: Array
    spectrum: Spectrum
    parameters: dict[str, Array]
    frozen: FrozenLoops
    _product: Product
    predicted: Array
    shown = ("method", "steps", "frozen", "peak_growth", "final_growth", "observed_growth", "agrees", "reason")
    stored = ("parameters", "growth", "rebound", "grows", "kept_steps", "predicted_errors", "actual_errors")

    @property
    def method(self) -> Method:
        return self.run.method

    @property
    def steps(self) -> int:
        return len(self._product.growth) - 1

    @cached_property
    def growth(self) -> Array:
        """The exact product of the steps: after each number of them, the worst distance from 1 along an eigenvector."""
        return _factor(self._product.growth)

    @property
    def peak_growth(self) -> float:
        return float(self.growth.max())

    @property
    def final_growth(self) -> float:
        return float(self.growth[-1])

    @property
    def rebound(self) -> float:
        """The most that one mode's peak grows from any 32 steps to a later 32. Noise and round-off grow so too."""
        return float(_factor(self._product.rebound))

    @property
    def grows(self) -> bool:
        """Whether some start ends farther away than it began, by the exact product.

        A game's eigenvectors need not be at right angles, so its path can grow although none of them does.
        """
        first, last = self.predicted_errors[[0, -1]]
        return bool(self._product.growth[-1] > _ROUND_OFF or (self.spectrum.is_game and last > first * 10**_ROUND_OFF))

    @property
    def frozen_growth(self) -> Array:
        """What the frozen loops suggest for `growth`: the running product of their rates, interpolated between `k`."""
        decades = np.log10(np.clip(self.frozen.rate, 1e-300, 1e300))
        return _factor(np.r_[0, np.interp(np.arange(self.steps), self.frozen.k, decades).cumsum()])

    @property
    def kept_steps(self) -> Array:
        return self.run.kept_steps

    @cached_property
    def actual_errors(self) -> Array:
        """The real run's distance from `point` at each of `kept_steps`."""
        return distance(self.run.x - self.point)

    @cached_property
    def predicted_errors(self) -> Array:
        return distance(self.predicted - self.point)

    @property
    def observed_growth(self) -> float:
        """The real run's last distance over its first; infinite if it diverges."""
        first, last = self.actual_errors[[0, -1]].tolist()
        return math.inf if self.run.diverged else last / first if first else math.nan

    @cached_property
    def agrees(self) -> bool:
        """Whether the real run follows the product of the steps, as `compare` judges a path."""
        return follows_path(self.run, self.predicted, self.actual_errors)

    @property
    def reason(self) -> str:
        """What the three views say, in words."""
        doubt = ["The curvatures did not converge, so the model may lack a mode."] * (not self.spectrum.settled)
        return " ".join([self._of_frozen_loops(), self._of_product(), self._of_run(), *doubt])

    def _of_frozen_loops(self) -> str:
        frozen = self.frozen
        if frozen.stable:
            which = "every loop" if frozen.complete else f"each of the {len(frozen.k)} loops looked at"
            return f"Frozen in time, {which} is stable."
        first, last = frozen.unstable_steps[[0, -1]]
        where = f"at step {first:,}" if first == last else f"first at step {first:,} and last at step {last:,}"
        return f"Frozen in time, the loop is unstable {where}."

    def _of_product(self) -> str:
        is_sampled = is_range(self.spectrum) or len(self.spectrum.samples()) > MOST_CURVATURES
        product = "exact product of the steps" + ", on a sample of the curvatures," * is_sampled
        along = " along an eigenvector" * self.spectrum.is_game
        words = f"{product} multiplies the distance{along} by up to {_power(self._product.growth[-1])}"
        if self.grows and self._product.growth[-1] <= _ROUND_OFF:
            return f"The {words}, but they are not at right angles, and this start ends farther away than it began."
        if self.grows and self.frozen.stable:
            return f"Yet the {words}, which no frozen pole shows."
        if not self.grows and self._product.rebound > _NOTABLE_DECADES:
            return f"The {words}, but on the way a mode grows by a factor of {_power(self._product.rebound)} or more."
        return f"The {words}."

    def _of_run(self) -> str:
        run = self.run
        if not self.actual_errors.any():
            return "The real run starts at rest and never moves, so it says nothing."
        ending = f", and diverges by step {run.steps:,}" * run.diverged
        if self.agrees:
            return f"The real run follows the predicted path{ending}."
        if not run.problem.quadratic:
            return f"The real run leaves the predicted path{ending}: the model holds only near the minimiser."
        cause = ": that growth amplifies its round-off" * (self._product.rebound > _ROUND_OFF_DECADES)
        return f"The real run leaves the predicted path{ending}{cause}."


def _factor(decades: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.power(10.0, decades)


def _power(decades: float) -> str:
    """A factor in words, also past the range of a float."""
    return f"1e{decades:+.0f}" if 300 < abs(decades) < math.inf else f"{_factor(decades):.3g}"
