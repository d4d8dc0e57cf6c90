"""`limit_cycle`: the oscillation that a clip, a sign or a tanh sustains, predicted and real."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import positive, whole
from ctrl_momentum.comparison.oscillation import CYCLES, DIVERGES, RESTS, UNSETTLED, Oscillation, oscillation
from ctrl_momentum.linear.cycles import DESCRIBING_FUNCTION, Cycle, Cycles
from ctrl_momentum.linear.saturated_loop import saturated_loop
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import GradientSource

if TYPE_CHECKING:
    from control import StateSpace

#: A prediction agrees if its amplitude and its period are each within this share of the run's.
TOLERANCE = 0.15
#: Each exact orbit takes a product of matrices of this size for each of its steps.
MAX_DELAY = 100
#: A run of this many steps takes about ten seconds.
MAX_STEPS = 10**6
# A run that is nearer than this share to a cycle is on it.
_EXACT = 1e-6
# A run is made longer until it settles. The last length takes about a second.
_LENGTHS = (2048, 16_384, 131_072)
# With fewer steps, the parts of a run's second half would not hold a swing each.
_LEAST_STEPS = 64
# A relay starts this many amplitudes away. The number is irrational, so that equal steps never land on 0 exactly.
_FROM_AFAR = 5 * (1 + math.sqrt(5))


def limit_cycle(
    method: Method, curvature: float = 1.0, delay: int = 0, *, x0: Any = None, steps: int | None = None
) -> "LimitCycle":
    """Predict how a rule with one `np.clip`, `np.sign` or `np.tanh` oscillates, and set that against a real run.

    Parameters
    ----------
    curvature
        The problem is curvature·x²/2, in one unknown.
    delay
        Steps between querying a gradient and using it.
    x0
        The start, at rest. By default a clip or a tanh starts where it begins to saturate, and a sign from afar.
    steps
        The run's length. By default it is run until it settles, for at most 131,072 steps.

    Examples
    --------
    >>> cycle = cm.limit_cycle(cm.ClippedMomentum(step_size=0.3, beta=0.9), delay=1)
    >>> round(cycle.amplitude, 4), round(cycle.period, 3), round(cycle.observed_amplitude, 4), cycle.observed_period
    (3.7746, 19.786, 4.1332, 21.0)
    """
    curvature, delay = positive("curvature", curvature), whole("delay", delay, most=MAX_DELAY)
    lengths = _LENGTHS if steps is None else [whole("steps", steps, least=_LEAST_STEPS, most=MAX_STEPS)]
    model = Cycles(saturated_loop(single(method), curvature, delay))
    source = GradientSource(_Bowl(curvature, _usual_start(method, model)), delay=delay)
    start = source.problem.point(_usual_start(method, model) if x0 is None else x0)
    for length in lengths:
        run = run_rule(method, source, method.start(start.copy()), length)
        observed = oscillation(run)
        if observed.outcome != UNSETTLED and not observed.creeps:
            break
    return LimitCycle(model, run, observed)


class _Bowl(Quadratic):
    """Divergence is judged against the size of a cycle, however near to rest the run starts."""

    def __init__(self, curvature: float, size: float) -> None:
        super().__init__([curvature])
        self._size = size

    @property
    def scale(self) -> float:
        return self._size


def _usual_start(method: Method, model: Cycles) -> float:
    loop, cycles = model.loop, model.all
    if loop.nonlinearity.kind == "sign":
        return _FROM_AFAR * max((cycle.amplitude for cycle in cycles), default=1.0)
    return loop.nonlinearity.level / (abs(loop.first_argument(np.concatenate(method.start(np.ones(1))))) or 1.0)


@result
class LimitCycle(Result):
    """A saturated loop's predicted cycles, beside a real run. `plot` draws the Nyquist picture and the run.

    The model gives every end that a run can come to: `cycles`, `may_rest` and `may_diverge`. Where there are several,
    the start chooses, and `amplitude` and `period` are those of the one that this run is nearest to. That is the
    describing function's if it is within 15 %. An amplitude is half the distance from the iterate's trough to its
    peak: 0 at rest, and infinite for divergence. Neither has a period.

    Attributes
    ----------
    model
        The linear loop and its nonlinearity.
    observed
        What the second half of `run` shows.
    """

    model: Cycles
    run: Run
    observed: Oscillation
    shown = (
        *("method", "curvature", "delay", "amplitude", "period", "source"),
        *("outcome", "observed_amplitude", "observed_period", "agrees", "reason"),
    )
    stored = ("cycles", "may_rest", "may_diverge", "x0")

    @property
    def method(self) -> Method:
        return self.run.method

    @property
    def curvature(self) -> float:
        return self.model.loop.curvature

    @property
    def delay(self) -> int:
        return self.model.loop.delay

    @property
    def x0(self) -> float:
        return float(self.run.x[0, 0])

    @property
    def open(self) -> "StateSpace":
        """G, the linear loop that the nonlinearity sees. The describing function's cycle has 1 + N(a)·G = 0."""
        return self.model.loop.open

    @property
    def cycles(self) -> list[Cycle]:
        """Every predicted cycle, each with its `amplitude`, `period` and `source`. No run goes into these."""
        return self.model.all

    @property
    def may_rest(self) -> bool:
        """Whether the model lets a run come to rest."""
        return self.model.may_rest

    @property
    def may_diverge(self) -> bool:
        """Whether the model lets a run diverge."""
        return self.model.may_diverge

    @property
    def amplitude(self) -> float:
        """The predicted amplitude."""
        return self._predicted.amplitude

    @property
    def period(self) -> float:
        """The predicted period, in steps."""
        return self._predicted.period

    @property
    def source(self) -> str:
        """Where the prediction comes from: the `source` of one of `cycles` or, with no cycle, "poles"."""
        return self._predicted.source

    @property
    def outcome(self) -> str:
        """What the real run does: "cycles", "rests", "diverges" or, if it is too short to tell, "unsettled"."""
        return self.observed.outcome

    @property
    def observed_amplitude(self) -> float:
        return self.observed.amplitude

    @property
    def observed_period(self) -> float:
        return self.observed.period

    @property
    def agrees(self) -> bool:
        """Whether the run comes to a predicted end, and a cycle's amplitude and period are within 15 %."""
        if self.outcome == CYCLES:
            return self.observed.error_of(self._predicted) <= TOLERANCE
        return {RESTS: self.may_rest, DIVERGES: self.may_diverge}.get(self.outcome, False)

    @cached_property
    def _predicted(self) -> Cycle:
        if self.outcome == CYCLES and self.cycles:
            for cycles in (self.model.sinusoidal, self.cycles):
                if near := [cycle for cycle in cycles if self.observed.error_of(cycle) <= TOLERANCE]:
                    return min(near, key=self.observed.error_of)
            # A relay's cycles may share one amplitude, and then the period decides.
            by_error = sorted(self.cycles, key=self.observed.error_of)
            return min(by_error, key=lambda cycle: round(abs(cycle.amplitude / self.observed_amplitude - 1), 6))
        rest, divergence = Cycle(0.0, math.nan, "poles"), Cycle(math.inf, math.nan, "poles")
        if self.outcome == DIVERGES and self.may_diverge:
            return divergence
        if self.may_rest and not (self.outcome == DIVERGES and self.cycles):
            return rest
        return next(iter(self.cycles), divergence if self.may_diverge else Cycle(math.nan, math.nan, "poles"))

    @property
    def reason(self) -> str:
        """What the model predicts and what the run does, in words."""
        return f"{_prediction_in_words(self)} From x0 = {self.x0:.4g}, {_run_in_words(self)}"


def _prediction_in_words(limit: LimitCycle) -> str:
    # An exact orbit near the describing function's cycle is that cycle.
    exact = limit.model.exact
    cycles = exact + [cycle for cycle in limit.model.sinusoidal if not any(_are_alike(cycle, other) for other in exact)]
    ends = ["rest"] * limit.may_rest + [_cycles_in_words(cycles)] * bool(cycles) + ["divergence"] * limit.may_diverge
    if len(ends) > 1 or len(cycles) > 1:
        return f"The model allows {', or '.join(ends)}{'' if cycles else ', and no cycle'}; the start chooses."
    if cycles:
        return "The model has one cycle."
    if limit.may_rest:
        return "The model has no cycle, and a stable rest point."
    if limit.may_diverge:
        return "The model has no cycle: the loop is unstable even when it is saturated."
    return "The model has no stable rest point, and no stable cycle was found."


def _are_alike(one: Cycle, other: Cycle) -> bool:
    return math.isclose(one.period, other.period, rel_tol=TOLERANCE)


def _cycles_in_words(cycles: list[Cycle]) -> str:
    if len(cycles) < 2:
        return "".join(f"a cycle of amplitude {cycle.amplitude:.4g}" for cycle in cycles)
    amplitudes = [cycle.amplitude for cycle in cycles]
    return f"{len(cycles)} cycles that coexist, of amplitude {min(amplitudes):.4g} to {max(amplitudes):.4g}"


def _run_in_words(limit: LimitCycle) -> str:
    if limit.outcome == UNSETTLED:
        return f"the run has not settled after {limit.run.steps:,} steps, so it says too little. Give more steps."
    if limit.outcome != CYCLES:
        does = "comes to rest" if limit.outcome == RESTS else "diverges"
        return f"the run {does}{'' if limit.agrees else ', so prediction and run disagree'}."
    if not limit.cycles:
        return "the run oscillates all the same, so prediction and run disagree."
    error = limit.observed.error_of(limit)
    if not limit.agrees:
        cause = "" if limit.observed.repeats else " The run mixes swings of different lengths."
        amplitude, period = limit.amplitude / limit.observed_amplitude - 1, limit.period / limit.observed_period - 1
        return (
            f"the run is near no predicted cycle, so prediction and run disagree: the nearest is "
            f"{100 * abs(amplitude):.0f} % off in amplitude and {100 * abs(period):.0f} % in period.{cause}"
        )
    nearness = "matches" if error < _EXACT else f"is within {100 * error:.2g} % of"
    words = f"the run {nearness} the cycle of period {limit.period:.4g} ({limit.source})."
    if limit.source == DESCRIBING_FUNCTION or not limit.model.sinusoidal:
        return words
    alone = min(map(limit.observed.error_of, limit.model.sinusoidal))
    return f"{words} The describing function alone is {100 * alone:.0f} % off."
