"""From optimizers to textbook controllers, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, number, positive, whole
from ctrl_momentum.linear.formulas.polynomials import is_round_off
from ctrl_momentum.methods.base import Method, single, unchecked
from ctrl_momentum.methods.equivalence import momentum_form
from ctrl_momentum.methods.filters import Compensator
from ctrl_momentum.methods.momentum import GeneralMomentum
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import require_single_loop, trace_all
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.results import Result, result

# Placing poles is all but linear in the parameters, so Newton's method needs few steps, and can take wide differences.
_NEWTON_STEPS, _NUDGE = 20, 1e-6
# The sizes of a polynomial's remainder at which the search is done, is good enough, and has run away.
_SOLVED, _NEARLY_SOLVED, _LOST = 1e-14, 1e-10, 1e50


@result
class PIDGains(Result):
    """z·K(z) = kp + ki·z/(z − 1) + kd·(1 − beta)(z − 1)/(z − beta), from −gradient to the query point."""

    kp: float
    ki: float
    kd: float
    beta: float
    shown = ("kp", "ki", "kd", "beta")


def pid_gains(method: Method) -> PIDGains:
    """The PID controller that `method` is, exactly. Gradient descent is pure integral action.

    Examples
    --------
    >>> gains = cm.pid_gains(cm.HeavyBall(step_size=1.0, beta=0.5))
    >>> gains.kp, gains.ki, gains.kd
    (-2.0, 2.0, 2.0)
    """
    s, beta, gamma = momentum_form(method).parameters.values()
    if beta == 1:
        raise InputError("beta is 1, which makes a double integrator; any other β has PID gains")
    lag = s * (beta - gamma * (1 - beta)) / (1 - beta) ** 2
    return PIDGains(0 - lag, s / (1 - beta), lag * beta / (1 - beta), beta)


def from_pid(kp: float, ki: float, kd: float, beta: float | None = None) -> Method:
    """The optimizer with these PID gains, in the convention of `PIDGains`.

    Without `beta`, the derivative's filter is the one that makes it a momentum method, β = kd/(kd − kp).

    Examples
    --------
    >>> cm.from_pid(kp=-2, ki=2, kd=2)
    GeneralMomentum(step_size=1.0, beta=0.5, gamma=0.0)
    """
    kp, ki, kd = number("kp", kp), positive("ki", ki), number("kd", kd)
    if beta is not None:
        beta = number("beta", beta)
        top = kp * np.poly([1, beta]) + ki * np.poly([0, beta]) + kd * (1 - beta) * np.poly([1, 1])
        return Compensator(tuple(top), (1.0, -beta, 0.0))
    if kd and (kd == kp or not abs(kd / (kd - kp)) < 1):
        raise InputError(
            f"kp = {kp:g} and kd = {kd:g} fit no momentum method with |β| < 1; pass beta= for the derivative's filter"
        )
    beta = kd / (kd - kp) if kd else 0.0
    return GeneralMomentum(ki * (1 - beta), beta, beta / (1 - beta) + kp / ki)


def place_poles(
    method: Method, pole: complex, curvature: float = 1.0, other: float | None = None, delay: int = 0
) -> Method:
    """`method` with the step size and momentum that put a closed-loop pole at `pole`.

    The second pole is the conjugate; for a real `pole`, it is `other`, or by default the same. A method with no
    momentum gets only the real part.

    Examples
    --------
    >>> print(cm.place_poles(cm.HeavyBall(1, 0), 0.5 + 0.5j))
    HeavyBall(step_size=0.5, beta=0.5)
    """
    real, imaginary = number("the pole's real part", np.real(pole)), number("its imaginary part", np.imag(pole))
    names = [name for name in (single(method).step_name(), method.momentum_name()) if name]
    require_single_loop(method, "placing poles")
    delay = whole("delay", delay, most=100)
    second = real if imaginary or other is None else number("other", other)
    factor = [1, -real - second, real * second + imaginary**2] if len(names) > 1 else [1, -real]

    def remainder(values: Array) -> Array:
        polynomials = transfer(trace_all(unchecked(method, **dict(zip(names, values, strict=True)))).cycle[0])
        rest = np.polyadd([*polynomials.denominator, *[0.0] * delay], curvature * np.array(polynomials.to_query))
        for i in range(len(rest) - len(names)):
            rest[i : i + len(factor)] -= rest[i] * np.array(factor)
        return rest[-len(names) :]

    if names and len(method.states) >= len(names):
        usual = np.array([0.5 / positive("curvature", curvature), 0.5][: len(names)])
        # Of two settings that place the pole, the one near the method's own is wanted.
        for start in (np.array([getattr(method, name) for name in names]), usual):
            values = _solved(remainder, start, scale=usual)
            if values is not None and values[0] * curvature > 1e-12:
                return method.replace(**dict(zip(names, values, strict=True)))
    raise InputError(f"no positive step size and momentum give {type(method).__name__} a pole at {pole}")


def _solved(equations: Callable[[Array], Array], start: Array, scale: Array) -> Array | None:
    """A root by Newton's method, or None."""
    values, nudges = start, np.diag(_NUDGE * scale)
    for _ in range(_NEWTON_STEPS):
        errors = equations(values)
        if not _SOLVED < np.abs(errors).max() < _LOST:
            break
        slopes = np.array([equations(values + nudge) - errors for nudge in nudges]).T
        values = values - nudges @ np.linalg.lstsq(slopes, errors)[0]
    return values if np.abs(errors).max() < _NEARLY_SOLVED else None


def from_controller(system: Any) -> Compensator:
    """The optimizer that a discrete SISO python-control system is, from −gradient to the query point.

    Examples
    --------
    >>> import control
    >>> method = cm.from_controller(control.tf([0.1, 0], [1, -1.9, 0.9], dt=1))
    >>> cm.equivalent(method, cm.HeavyBall(0.1, 0.9))
    True
    """
    top, bottom = _polynomials(system)
    if len(top) >= len(bottom):
        raise InputError(
            "the controller has direct feed-through: the query point would depend on the gradient taken there. "
            "Multiply it by 1/z"
        )
    at_one = bottom.sum()
    # Wider than round-off in the coefficients, which a design's products and conversions add to.
    if not is_round_off(at_one, np.abs(bottom).sum(), 100 * len(bottom)):
        raise InputError(
            f"the controller has no integrator (its gain at z = 1 is {top.sum() / at_one:g}), so it would stop "
            "short of the minimiser. Multiply it by z/(z − 1)"
        )
    if is_round_off(top.sum(), np.abs(top).sum(), 100 * len(bottom)):
        raise InputError("a zero at z = 1 cancels the controller's integrator; remove that zero")
    rest = np.cumsum(bottom)[:-1]
    return Compensator(tuple(np.r_[np.zeros(len(rest) - len(top)), top]), tuple(rest))


def _polynomials(system: Any) -> tuple[Array, Array]:
    import control

    if not isinstance(system, control.StateSpace | control.TransferFunction):
        raise InputError(f"the controller is a {type(system).__name__}; give a control.tf or control.ss")
    if not system.issiso():
        raise InputError(f"the controller has {system.ninputs} inputs and {system.noutputs} outputs; give one each")
    if not system.isdtime():
        raise InputError("the controller is continuous; discretise it with system.sample(1), or pass dt=1")
    if isinstance(system, control.TransferFunction):
        top, bottom = system.num[0][0], system.den[0][0]
    else:
        # python-control's own conversion goes through eigenvalues, and invents zeros when there are delays.
        polynomials = transfer(Realization.from_matrices((), system.A, -system.B, system.C))
        bottom = np.array(polynomials.denominator, dtype=float)
        top = np.array(polynomials.to_query) + system.D.item() * bottom
    top, bottom = finite("the controller's numerator", top), finite("the controller's denominator", bottom)
    return np.trim_zeros(top, "f") / bottom[0], bottom / bottom[0]
