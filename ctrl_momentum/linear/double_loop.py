"""Momentum as a position loop round a velocity loop."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, number, whole
from ctrl_momentum.linear.systems import discrete, keeping_states
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.equivalence import momentum_form
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.results import Result, result
from ctrl_momentum.schematic import Schematic, schematic

if TYPE_CHECKING:
    from control import StateSpace

SIGNALS = ("position", "error", "command", "force", "velocity")


def cascade(method: Method, curvature: float = 1.0) -> "Cascade":
    """`method` as two proportional loops round a unit mass. This is exact on any function.

    The position loop commands the velocity r = position_gain·e from the error e = −∇f. The velocity loop
    applies the force velocity_gain·(r − v), plus feedforward·(r − previous r). The position is the query point.

    Examples
    --------
    >>> loops = cm.cascade(cm.Nesterov(step_size=0.25, beta=0.5))
    >>> loops.position_gain, loops.velocity_gain, loops.feedforward
    (0.5, 0.5, 0.25)
    """
    form = momentum_form(method)
    if form.beta == 1:
        raise InputError("beta is 1, which leaves the velocity loop with no gain; any other β has a cascade")
    inner = 1 - form.beta
    return Cascade(method, number("curvature", curvature), form.step_size / inner, inner, form.gamma * inner)


@result
class Cascade(Result):
    """The double loop. `cascade` builds it; `plot` draws its block diagram."""

    method: Method
    curvature: float
    position_gain: float
    velocity_gain: float
    feedforward: float
    shown = ("method", "curvature", "position_gain", "velocity_gain", "feedforward", "separation")

    @property
    def separation(self) -> float:
        """The velocity loop's gain over the position loop's. About 4 gives critical damping."""
        outer = self.position_gain * self.curvature
        return self.velocity_gain / outer if outer else np.inf

    @property
    def schematic(self) -> Schematic:
        """The block diagram's geometry, with these gains."""
        return schematic(self.curvature, self.position_gain, self.velocity_gain, self.feedforward)

    @cached_property
    def blocks(self) -> dict[str, "StateSpace"]:
        """Each block of the diagram by name."""
        plant = _block("gradient", 1, ["minimizer", "position"], ["error"], [[self.curvature, -self.curvature]])
        return {block.name: block for block in (plant, *self._controller(1))}

    @cached_property
    def system(self) -> "StateSpace":
        """Both loops closed, from the minimiser to the position."""
        return _connect(list(self.blocks.values()), "minimizer", "position")

    @cached_property
    def velocity_loop(self) -> "StateSpace":
        """The inner loop, closed, from the commanded velocity to the velocity."""
        return _connect(self._controller(1)[1:-1], "command", "velocity")

    @cached_property
    def position_loop(self) -> "StateSpace":
        """The outer loop, cut at the position's comparison with the minimiser, with the inner loop closed."""
        plant = _block("gradient", 1, ["distance"], ["error"], [[self.curvature]])
        return _connect([plant, *self._controller(1)], "distance", "position")

    def signals(self, problem: Problem, queries: Array) -> dict[str, Array]:
        """The position, the error, the commanded velocity and the velocity along a real run's query points."""
        with np.errstate(all="ignore"):
            error = -problem.gradients(queries[:-1])
            return {
                "position": queries[:-1],
                "error": error,
                "command": self.position_gain * error,
                "velocity": np.diff(queries, axis=0),
            }

    def step_signals(self, steps: int = 60) -> dict[str, Array]:
        """Position, error, command, force and velocity after the minimiser jumps from 0 to 1."""
        import control

        system = _connect(list(self.blocks.values()), "minimizer", *SIGNALS)
        with np.errstate(all="ignore"):
            outputs = control.step_response(system, np.arange(whole("steps", steps, 1) + 1), squeeze=False).outputs
        return dict(zip(SIGNALS, np.asarray(outputs)[:, 0], strict=True))

    def run(self, problem: Problem, x0: Any = None, steps: int = 200) -> dict[str, Array]:
        """Close the loops round the real gradient, from rest. Each signal has one row for each step.

        If the run overflows, the signals end there.
        """
        import control

        start = as_problem(problem).point(x0)
        size, times = len(start), np.arange(whole("steps", steps, least=1) + 1)
        plant = control.nlsys(
            None,
            _finite(problem.gradient),
            inputs=_wires(["position"], size),
            outputs=_wires(["error"], size),
            name="gradient",
            dt=1,
        )
        system = control.interconnect(
            [plant, *self._controller(size)], inplist=[], outlist=_wires(SIGNALS, size), check_unused=False, dt=1
        )
        state = np.r_[np.zeros(system.nstates - size), start]
        with np.errstate(all="ignore"):
            outputs = control.input_output_response(system, times, 0, state, squeeze=False).outputs
        signals = np.asarray(outputs).reshape(len(SIGNALS), size, -1).swapaxes(1, 2)
        sound = np.logical_and.accumulate(np.abs(signals).max(axis=(0, 2)) < _OVERFLOW)
        return dict(zip(SIGNALS, signals[:, sound], strict=True))

    def _controller(self, size: int) -> list["StateSpace"]:
        """The blocks from the error to the position, for `size` coordinates."""
        inner, ahead = self.velocity_gain, self.feedforward
        forces = ["correction", "lead"] if ahead else ["correction"]
        lead = _block("feedforward", size, ["command"], ["lead"], [[ahead]], (0, [[1]], [[-ahead]]))
        return [
            _block("position_controller", size, ["error"], ["command"], [[self.position_gain]]),
            _block("velocity_controller", size, ["command", "last_velocity"], ["correction"], [[inner, -inner]]),
            *([lead] if ahead else []),
            _block("force_sum", size, forces, ["force"], [[1] * len(forces)]),
            # The force reaches the velocity in the same step. Without that, the loop gains a step of delay.
            _block("mass", size, ["force"], ["velocity", "last_velocity"], [[1], [0]], (1, [[1]], [[1], [1]])),
            _block("integrator", size, ["velocity"], ["position"], [[0]], (1, [[1]], [[1]])),
        ]


_OVERFLOW = 1e150


def _finite(gradient: Callable[[Array], Array]) -> Callable[..., Array]:
    """−gradient, bounded: python-control takes a NaN for an algebraic loop."""
    return lambda t, state, x, params: np.clip(np.nan_to_num(-gradient(x), nan=_OVERFLOW), -_OVERFLOW, _OVERFLOW)


def _wires(signals: Any, size: int) -> list[str]:
    return [f"{signal}_{i}" if size > 1 else signal for signal in signals for i in range(size)]


def _block(name: str, size: int, inputs: list[str], outputs: list[str], D: Any, dynamics: Any = None) -> "StateSpace":
    A, B, C = dynamics or (np.zeros((0, 0)), np.zeros((0, len(inputs))), np.zeros((len(outputs), 0)))
    matrices = (np.kron(np.atleast_2d(matrix), np.eye(size)) for matrix in (A, B, C, D))
    return discrete(*matrices, name=name, inputs=_wires(inputs, size), outputs=_wires(outputs, size))


def _connect(blocks: list["StateSpace"], source: str, *outputs: str) -> "StateSpace":
    import control

    with keeping_states():
        return control.interconnect(
            blocks, inplist=[source], outlist=list(outputs), inputs=[source], outputs=list(outputs), check_unused=False
        )
