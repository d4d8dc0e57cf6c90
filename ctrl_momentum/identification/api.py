"""`identify`: the linear controller that any optimizer is equivalent to under gradient noise."""

import dataclasses
from typing import Any

import numpy as np

from ctrl_momentum.adapters.api import as_method
from ctrl_momentum.checks import Array, InputError, finite, positive, whole
from ctrl_momentum.identification.experiments import Noise, OpenLoop, open_loop, step_response
from ctrl_momentum.identification.fitting import MAX_PERIOD, as_rule, filter_of, polynomials, steady
from ctrl_momentum.identification.result import Identification
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.black_box import BlackBox
from ctrl_momentum.methods.groups import ParameterGroups
from ctrl_momentum.methods.tracing import starts_linear

# Enough coordinates to put the scatter of a sign method's poles under 0.1 %, and few enough to stay in the cache.
_COORDINATES = 4096
# Fewer steps hold too few lags to show a momentum of 0.9. More would take minutes.
_FEWEST_STEPS, _MOST_STEPS = 400, 8000
# The most weights times steps, which take about a minute.
_MOST_WORK = 2 * 10**9
# The loop that checks the model rises in about this many steps, and is followed for so many rises.
_RISE_STEPS, _RISES_CHECKED = 60, 4
# Where over this share of a move is distortion, as with a sign, a quick loop feeds back enough noise to change the
# level that the model is for. The loop then rises in this many steps.
_DISTORTED, _SLOW_RISE_STEPS = 0.25, 240
# The step of the minimiser adds this share to the noise's moves: a sign's response is then linear to 0.5 %.
_SIGNAL_SHARE = 0.15


def identify(
    method: Any, noise: float = 1.0, *, steps: int = 1600, curvature: float | None = None, x0: Any = None
) -> Identification:
    """Find the linear controller that an optimizer acts as when its gradients are mostly noise.

    The real optimizer is fed white noise on thousands of coordinates, and its moves are regressed on that noise. The
    model is then checked against the real closed loop's mean step response.

    Parameters
    ----------
    method
        Any rule with one gradient call a step, a torch optimizer or an optax transformation.
    noise
        The standard deviation of each coordinate's gradient. An adaptive optimizer's gain is inversely proportional
        to it.
    steps
        The step that the model is for. The second half of them is measured.
    curvature
        That of the loop that checks the model. By default, the loop rises in about 60 steps, or 240 for a sign method.
    x0
        The weights to start from, for an optimizer that depends on their size or their number. By default, 4,096
        zeros, or twice `steps` if that is more.

    Examples
    --------
    >>> model = cm.identify(cm.Adam(lr=0.01), noise=2.0)
    >>> model.poles.round(2), round(model.pid["ki"], 4), model.fit > 0.98
    (array([1. , 0.9]), 0.005, True)
    """
    method, steps = as_method(method), whole("steps", steps, least=_FEWEST_STEPS, most=_MOST_STEPS)
    curvature = None if curvature is None else positive("curvature", curvature)
    if isinstance(method, ParameterGroups):
        raise InputError("the groups have different settings, and so different controllers; identify each of .methods")
    if (method.period or 1) > MAX_PERIOD:
        raise InputError(f"the period is {method.period:,} steps; identify takes up to {MAX_PERIOD}")
    start = _start(x0, steps)
    source = Noise(len(start), positive("noise", noise))
    unfitted = Identification(method, source.level, steps, _remarks=_scope(method, start))
    with np.errstate(all="ignore"):
        opened = open_loop(method, start, source, steps)
        if not 0 < opened.move < np.inf:
            remark = "It had stopped moving." if opened.move == 0 else "Noise alone makes it overflow."
            return dataclasses.replace(unfitted, _remarks=(remark,))
        measured = steady(opened, method.period)
        matrices = filter_of(measured)
        name = method.step_name()
        rule = as_rule(matrices, opened.decay, getattr(method, name) if name else 1.0)

        curvature, height, length = _check_of(measured.kernel.mean(axis=0), opened, curvature)
        real = step_response(method, opened.state, steps, source, curvature, height, length)
        predicted = step_response(rule, rule.start(np.zeros(1)), steps, None, curvature, 1.0, length)
    return dataclasses.replace(
        unfitted,
        period=measured.period,
        drift=measured.drift,
        curvature=curvature,
        predicted=predicted,
        measured=real,
        _rule=rule,
        _filter=polynomials(*matrices),
        _decay=opened.decay,
    )


def _check_of(pulse: Array, opened: OpenLoop, curvature: float | None) -> tuple[float, float, int]:
    """The curvature, the height of the minimiser's step and the length of the run that check a model."""
    speeds = np.abs(pulse.cumsum())
    rise = _SLOW_RISE_STEPS if opened.distortion > _DISTORTED else _RISE_STEPS
    curvature = curvature or float(1 / (rise * speeds[:rise].mean()))
    return curvature, _SIGNAL_SHARE * opened.move / (curvature * speeds.max()), _RISES_CHECKED * rise


def _start(x0: Any, steps: int) -> Array:
    """Each step needs a shift of the noise of its own, and as many unused ones show the scatter."""
    if x0 is None:
        return np.zeros(max(_COORDINATES, 2 * steps))
    start = finite("x0", x0)
    if start.ndim != 1 or len(start) < 2 * steps:
        raise InputError(f"x0 has shape {start.shape}; {steps:,} steps need a vector of {2 * steps:,} weights or more")
    if len(start) * steps > _MOST_WORK:
        raise InputError(
            f"x0 has {len(start):,} weights, and the limit at {steps:,} steps is {_MOST_WORK // steps:,}; give fewer "
            "steps, or a sample of the weights"
        )
    return start


def _scope(method: Method, start: Array) -> tuple[str, ...]:
    """A rule that takes a norm, say, has a gain that depends on how many weights there are."""
    scope = f"this is for {len(start):,} weights of this size only; x0= gives your own."
    if isinstance(method, BlackBox):
        return () if method.rowwise else (f"It mixes coordinates, so {scope}",)
    is_elementwise = isinstance(method, Preconditioned) or starts_linear(method)
    return () if is_elementwise else (f"If it mixes coordinates, as a norm does, {scope}",)
