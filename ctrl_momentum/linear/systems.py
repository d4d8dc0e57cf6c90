"""A traced rule as python-control systems.

python-control is imported where it is used, because rates and margins do not need it and it is slow to load.
Each call states the options for which it would otherwise read the user's `control.config.defaults`.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.lifted_step import over_one_period
from ctrl_momentum.linear.matrices import lifted, with_delay
from ctrl_momentum.methods.realization import Realization

if TYPE_CHECKING:
    from control import StateSpace, TransferFunction

_SETTINGS_LOCK = threading.RLock()


def discrete(A: Any, B: Any, C: Any, D: Any = 0, *, dt: int = 1, **names: Any) -> "StateSpace":
    """A system that counts time in steps and keeps all of its states."""
    import control

    return control.ss(A, B, C, D, dt=dt, remove_useless_states=False, **names)


@contextlib.contextmanager
def keeping_states() -> Iterator[None]:
    """For python-control's interconnections, which have no argument that stops them from removing states."""
    from control.config import defaults

    name = "statesp.remove_useless_states"
    with _SETTINGS_LOCK:
        chosen, defaults[name] = defaults[name], False
        try:
            yield
        finally:
            defaults[name] = chosen


def open_loop(rule: Realization, curvature: float, delay: int) -> "StateSpace":
    A, B, C = with_delay(rule, delay)
    states = [*rule.states, *(f"gradient_{age}_old" for age in range(delay, 0, -1))]
    return discrete(A, -curvature * B, C, states=states, inputs="error", outputs="query")


def closed_loop(opened: "StateSpace") -> "StateSpace":
    import control

    with keeping_states():
        closed = control.feedback(opened)
    return _to_iterate(closed.A, closed.B, opened.state_labels, "minimizer")


def noise_loop(rule: Realization, closed: "StateSpace", delay: int) -> "StateSpace":
    return _to_iterate(closed.A, with_delay(rule, delay)[1], closed.state_labels, "noise")


def _to_iterate(A: Array, B: Array, states: list[str], source: str) -> "StateSpace":
    return discrete(A, B, np.eye(1, len(A)), states=states, inputs=source, outputs="iterate")


def in_blocks(system: "StateSpace", steps: int) -> "StateSpace":
    """So many steps as one, with the input held, and the iterate before each of them as an output."""
    whole, iterates = over_one_period([np.hstack([system.A, system.B])] * steps)
    return discrete(whole[:-1, :-1], whole[:-1, -1:], iterates[:, :-1], iterates[:, -1:], dt=steps)


def transfer_function(numerator: Array, denominator: Array, delay: int) -> "TransferFunction":
    """From the polynomials themselves. python-control's conversion invents zeros when there is a delay."""
    import control

    return control.tf(numerator, np.r_[denominator, np.zeros(delay)], dt=1, inputs="error", outputs="query")


def lifted_open_loop(phases: list[Realization], curvature: complex, delay: int) -> "StateSpace":
    """From the error at each call of a period to the point at which its slope is taken."""
    A, B, C, D = lifted(phases, delay)
    ports = [port for rule in phases for port in rule.ports]
    # An implicit call returns its argument less length times slope, and a gradient call the slope alone.
    passed, lengths = np.diag([port.kind != "gradient" for port in ports]), np.diag([port.length for port in ports])
    per_slope = np.eye(len(ports)) - passed - lengths
    from_state, from_slopes = np.split(
        np.linalg.solve(np.eye(len(D)) - D @ passed, np.hstack([C, D @ per_slope])), [len(A)], 1
    )
    A, B = A + B @ passed @ from_state, B @ (passed @ from_slopes + per_slope)
    return _in_real_numbers(A, -curvature * B, from_state, -curvature * (from_slopes - lengths), len(phases))


def lifted_closed_loop(steps: list[Array], from_noise: bool) -> "StateSpace":
    """To the iterate at the start of each period: from a minimiser that is held over it, or the noise on each call."""
    size = len(steps[0])
    A, minimizer, noise = np.eye(size), np.zeros((size, 1)), np.zeros((size, 0))
    for step in steps:
        own = step[:, :size]
        A, minimizer = own @ A, own @ minimizer + step[:, size : size + 1]
        noise = np.hstack([own @ noise, step[:, size + 1 :]])
    B = noise if from_noise else minimizer
    return _in_real_numbers(A, B, np.eye(1, size), np.zeros((1, B.shape[1])), len(steps))


def _in_real_numbers(A: Array, B: Array, C: Array, D: Array, period: int) -> "StateSpace":
    """python-control has no complex systems, so there each signal's real parts come first, then its imaginary ones."""
    if any(map(np.iscomplexobj, (A, B))):
        A, B, C, D = (np.block([[M.real, -M.imag], [M.imag, M.real]]) for M in (A, B, C, D))
    return discrete(A, B, C, D, dt=period)


def damping(poles: Array) -> Array:
    """Damping ratios, with the limits 1 for a pole at 0 and 0 for one at 1, where python-control gives NaN."""
    with np.errstate(all="ignore"):
        exponents = np.log(poles.astype(complex))
        ratios = -exponents.real / np.abs(exponents)
    return np.where(np.abs(poles) < 1e-7, 1.0, np.nan_to_num(ratios))


def damping_curve(ratio: float) -> Array:
    """The poles with this damping ratio, as a closed curve of complex numbers. A ratio of 0 gives the unit circle."""
    angle = np.linspace(-np.pi, np.pi, 361)
    return np.exp(-ratio / np.sqrt(1 - ratio**2) * np.abs(angle) + 1j * angle)
