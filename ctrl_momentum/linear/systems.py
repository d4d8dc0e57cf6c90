"""A traced rule as matrices and python-control systems.

python-control is imported where it is used, because rates and margins do not need it and it is slow to load.
Each call states the options for which it would otherwise read the user's `control.config.defaults`.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.tracing import Realization

if TYPE_CHECKING:
    from control import StateSpace

_SETTINGS_LOCK = threading.RLock()


def with_delay(rule: Realization, delay: int) -> tuple[Array, Array, Array]:
    """(A, B, C) from the gradient to the query point, with the delay line's gradients as further states.

    The oldest gradient comes first, which keeps a triangular A triangular. python-control miscounts Nyquist
    encirclements when the integrator's pole rounds to above 1, and a triangular matrix keeps it exact.
    """
    A, B, C = rule.A, rule.B, rule.C
    if not delay:
        return A, B, C
    grid, order = A.shape[:-2], rule.order
    size = order + delay
    longer = np.zeros((*grid, size, size + 1))
    longer[..., :order, : order + 1] = np.concatenate([A, B], axis=-1)
    longer[..., order:, order + 1 :] = np.eye(delay)
    return longer[..., :size], longer[..., size:], np.concatenate([C, np.zeros((*grid, 1, delay))], axis=-1)


def closed_matrix(rule: Realization, curvature: Any, delay: int) -> Array:
    """The closed loop's state matrix, for one curvature or an array of them."""
    A, B, C = with_delay(rule, delay)
    return A + np.asarray(curvature)[..., None, None] * (B @ C)


def cycle_matrix(phases: list[Realization], curvature: Any, delay: int) -> Array:
    """As `closed_matrix`, over one period. What overflows is kept finite, for the eigenvalue solver."""
    with np.errstate(all="ignore"):
        steps = [closed_matrix(rule, curvature, delay) for rule in phases]
        return np.nan_to_num(functools.reduce(np.matmul, steps[::-1]), nan=1e300, posinf=1e300, neginf=-1e300)


def discrete(A: Any, B: Any, C: Any, D: Any = 0, **names: Any) -> "StateSpace":
    """A system that counts time in steps and keeps all of its states."""
    import control

    return control.ss(A, B, C, D, dt=1, remove_useless_states=False, **names)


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


def zeros(rule: Realization) -> Array:
    """The controller's zeros. A delay has none, and python-control invents some if it is included."""
    found = discrete(rule.A, rule.B / (np.abs(rule.B).max() or 1.0), rule.C).zeros()
    return found[np.abs(found) < 1e12]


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


def step(closed: "StateSpace", steps: int, stride: int) -> tuple[Array, Array]:
    """The step response at every `stride`-th step. python-control's own horizon is too short for these loops."""
    import control

    size = closed.nstates
    with np.errstate(all="ignore"):
        leap = np.linalg.matrix_power(np.block([[closed.A, closed.B], [np.zeros((1, size)), 1]]), stride)
        sampled = discrete(leap[:size, :size], leap[:size, size:], closed.C)
        times = np.arange(-(-steps // stride) + 1)
        return times * stride, np.asarray(control.step_response(sampled, times, squeeze=False).outputs)[0, 0]
