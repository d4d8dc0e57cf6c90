"""Functions of the class on which a linear rule does not converge."""

import functools
import math
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.certificates.basins import cycle_from_rest
from ctrl_momentum.certificates.search.classes import Monotone
from ctrl_momentum.checks import Array
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.matrices import cycle_matrix, with_delay
from ctrl_momentum.linear.spectral import mode_rates, slowest_mode
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import is_single_loop
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.objective import Objective
from ctrl_momentum.problems.polygon import PolygonBowl, as_points
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.simulation import simulate

_LONGEST_CYCLE, _MOST_STAR_CORNERS = 2000, 40
#: The period and the turns of every polygon and star that is tried, shortest first.
_POLYGONS = np.array(
    [
        (period, turns)
        for period in range(3, _LONGEST_CYCLE + 1)
        for turns in range(1, (period + 1) // 2 if period <= _MOST_STAR_CORNERS else 2)
        if math.gcd(period, turns) == 1
    ]
)
#: The longest cycle that a quick look tries. Longer ones are rare, and take five times as long to look for.
USUAL_CYCLE = 200
#: With this much room, round-off does not throw a run off its cycle.
_FIRM_ROOM = 0.05
#: The linear fields that are tried, round the rim of the monotone class.
_FIELDS = 256
#: The longest runs that look for a start at rest which falls into a cycle, or which fails on a linear problem.
_MOST_STEPS_TO_A_CYCLE, _MOST_STEPS_TO_FAIL = 3000, 2000
#: A run from 1 has not converged if its last quarter goes this far out.
_STILL_AWAY = 1e-3


@result
class Counterexample(Result):
    """A `problem` of the class, and a start from which the real optimizer does not converge.

    `kind` is "unstable quadratic", "unstable linear field" or "cycle".
    """

    method: Method
    delay: int
    problem: Problem
    kind: str
    _polygon: Array | None
    #: The rule's states and then the gradients in flight, oldest first, on the failing motion itself.
    _failing: Array
    _steps: int
    #: The eigenvalue of a linear problem.
    _curvature: complex = math.nan
    shown = ("kind", "problem", "period", "from_rest", "x0")
    stored = ("state0", "in_flight", "orbit", "definition")

    @property
    def orbit(self) -> Array | None:
        """The iterates of one turn of the cycle."""
        return self._rest[1] if self._rest else self._polygon

    @property
    def period(self) -> int | None:
        return None if self.orbit is None else len(self.orbit)

    @property
    def definition(self) -> dict[str, object]:
        """The arguments that build `problem` again."""
        if isinstance(self.problem, PolygonBowl):
            return {name: getattr(self.problem, name) for name in ("sides", "corner", "m", "L")}
        if self._curvature.imag:
            return {"jacobian": _jacobian(self._curvature)}
        return {"hessian": self.problem.spectrum().curvatures}

    @property
    def _linear_problem(self) -> str:
        """The problem in words, if it is linear."""
        if self._curvature.imag:
            return f"the linear field with eigenvalues {self._curvature.real:.4g} ± {abs(self._curvature.imag):.4g}i"
        return f"the quadratic with curvature {self.problem.spectrum().span}"

    @property
    def from_rest(self) -> bool:
        """Whether a start at rest was found that fails. Some cycles need a velocity."""
        return self._rest is not None

    @property
    def x0(self) -> Array:
        return self._failing[0] if self._rest is None else self._rest[0]

    @property
    def state0(self) -> State:
        """The rule's full initial state."""
        return self.method.start(self.x0) if self.from_rest else tuple(self._failing[: len(self.method.states)])

    @property
    def in_flight(self) -> Array | None:
        """With a delay and no start at rest, the gradients that are already on their way."""
        return self._failing[len(self.method.states) :] if self.delay and not self.from_rest else None

    def run(self, steps: int | None = None) -> Run:
        """The real run that fails."""
        steps = self._steps if steps is None else steps
        if self.from_rest:
            return simulate(self.method, self.problem, self.x0, steps, self.delay)
        return simulate(
            self.method, self.problem, None, steps, self.delay, state0=self.state0, in_flight=self.in_flight
        )

    @cached_property
    def _rest(self) -> tuple[Array, Array | None] | None:
        """A start at rest that fails, and the cycle that it falls into, which need not be the polygon."""
        if self._polygon is not None:
            steps = min(2 * self._steps, _MOST_STEPS_TO_A_CYCLE)
            return cycle_from_rest(self.method, self.problem, self.delay, self._polygon, steps)
        x0 = np.eye(self._failing.shape[1])[0]
        run = simulate(self.method, self.problem, x0, min(self._steps, _MOST_STEPS_TO_FAIL), self.delay)
        fails = run.diverged or np.abs(run.x[-run.steps // 4 :]).max() > _STILL_AWAY
        return (run.x[0], None) if fails else None


def worst_quadratic(method: Method, m: float, L: float, delay: int) -> FeedbackLoop:
    """The slowest loop with curvature in [m, L]."""
    return feedback_loop(method, slowest_mode(method, Spectrum.between(m, L), delay)[1], delay)


def worst_linear_field(method: Method, m: float, L: float, delay: int) -> FeedbackLoop:
    """The slowest loop among a sample of the m-strongly monotone, L-Lipschitz linear fields."""
    curvatures = Monotone(m, L).linear_members(_FIELDS)
    return feedback_loop(method, curvatures[mode_rates(method, curvatures, delay).argmax()], delay)


def unstable_linear_problem(loop: FeedbackLoop) -> Counterexample | None:
    """The counterexample that an unstable loop is, if the iterate feels its mode and a run can start on that."""
    poles, modes = np.linalg.eig(cycle_matrix(loop.phases, loop.curvature, loop.delay))
    felt = np.abs(poles) * (np.abs(modes[0]) > 1e-100)
    if felt.max() < 1 - 1e-7:
        return None
    mode = modes[:, np.argmax(felt)]
    state = _full_state(loop, mode / mode[0])
    steps = int(np.clip(25 / max(loop.rate - 1, 1e-9), 200, 20_000))
    problem: Problem
    if loop.curvature.imag:
        problem = Objective(functools.partial(np.matmul, _jacobian(loop.curvature)), minimizer=[0, 0])
        kind, failing = "unstable linear field", as_points(state)
    else:
        kind, problem, failing = "unstable quadratic", Quadratic([loop.curvature]), state.real[:, None]
    example = Counterexample(loop.method, loop.delay, problem, kind, None, failing, steps, loop.curvature)
    # A run can be handed the gradients in flight only for one call a step.
    can_start = is_single_loop(loop.phases) or not loop.delay or example.from_rest
    return example if can_start else None


def _jacobian(curvature: complex) -> Array:
    """Multiplication by a complex number, as a matrix on the plane."""
    return np.array([[curvature.real, -curvature.imag], [curvature.imag, curvature.real]])


def _full_state(loop: FeedbackLoop, state: Array) -> Array:
    """A state of the loop as the rule's own states, hidden ones included, and then the gradients in flight."""
    order = loop.rule.order
    if order == len(loop.method.states):
        return state
    return np.r_[minimal(loop.method).to_full.astype(float) @ state[:order], state[order:]]


class CycleTest:
    """Cycles round a regular polygon or star, as Goujaud, Taylor and Dieuleveut found for heavy ball.

    If the query point y turns by θ a step, the rule needs the gradient −y/K(e^iθ) to keep it so. Write that as
    m·y + (L − m)·u. The `PolygonBowl` whose corners are the u has those gradients if each y projects on its own u.
    """

    def __init__(self, loop: FeedbackLoop, longest: int = _LONGEST_CYCLE) -> None:
        """`loop` is at curvature 1."""
        self.periods, turns = _POLYGONS[_POLYGONS[:, 0] <= longest].T
        self.angles = 2 * np.pi * turns / self.periods
        with np.errstate(all="ignore"):
            self.needed = -1 / loop.open_at(self.angles)

    def room(self, m: Any, L: Any) -> Array:
        """For each polygon, how far y is inside the cone of points that project on u, as a share of its half-angle."""
        with np.errstate(all="ignore"):
            angles = np.angle((self.needed - m).conj() * (L - self.needed))
        return np.nan_to_num(1 - np.abs(angles) * self.periods / np.pi, nan=-1.0)


def find_cycle(method: Method, m: float, L: float, delay: int) -> Counterexample | None:
    """The shortest cycle that is not on the verge of failing, or failing that the firmest."""
    loop = feedback_loop(method, 1.0, delay)
    test = CycleTest(loop)
    room = test.room(m, L)
    if room.max() <= 0 or m == L:
        return None
    best = int(np.argmax(room >= min(_FIRM_ROOM, room.max())))
    period, turn, corner = int(test.periods[best]), np.exp(1j * test.angles[best]), (test.needed[best] - m) / (L - m)
    A, B, C = with_delay(loop.rule, delay)
    # Closing the loop at curvature m keeps the solve regular where the open loop has a pole on the circle.
    state = np.linalg.solve(turn * np.eye(len(A)) - A - m * B @ C, B[:, 0]) * (L - m) * corner
    steps = int(np.clip(10 / (1 - feedback_loop(method, m, delay).rate), max(200, 4 * period), 20_000))
    problem, orbit = PolygonBowl(period, as_points(corner), m, L), as_points(state[0] * turn ** np.arange(period))
    return Counterexample(method, delay, problem, "cycle", orbit, as_points(_full_state(loop, state)), steps)
