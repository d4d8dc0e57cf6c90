"""Measured points on the predicted curves: poles, the Bode plot and the step response."""

import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.comparison.side_by_side import SideBySide, poles_against_momentum
from ctrl_momentum.experiments.api import Measured
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.plots.canvas import drawing, legend, legend_below, title
from ctrl_momentum.plots.frequency import bode_axes, draw_bode
from ctrl_momentum.plots.plane import z_plane

KINDS = ("poles", "bode", "step")
_RINGS = {"marker": "o", "ls": "", "mfc": "none", "mec": "black", "mew": 1.0, "ms": 5, "zorder": 5}
# Squares, since an open circle in the z-plane is a zero.
_SQUARES = {**_RINGS, "marker": "s", "ms": 7}
# More points than this on a step response would hide its curve.
_MOST_POINTS = 40
_LABEL = "real optimizer"


@drawing.register
def _side_by_side(both: SideBySide, ax: Axes, kind: str = "step") -> None:
    loop = both.slowest
    if one_of("kind", kind, KINDS) == "bode" and both.weakest:
        loop = both.weakest.gain
    if loop is None:
        raise InputError("there is no predicted loop to draw; plot what measure() gives")
    {"poles": draw_poles, "bode": draw_open_loop, "step": draw_step}[kind](loop, both.measured_at(loop.curvature), ax)


@drawing.register
def _measured(seen: Measured, ax: Axes, kind: str = "step") -> None:
    if one_of("kind", kind, KINDS) == "step":
        ax.plot(seen.step_response.real, color="black", marker="." * (len(seen.step_response) < 2 * _MOST_POINTS))
        if 0 < seen.settling_steps < math.inf:
            ax.set_xlim(0, min(2 * seen.settling_steps + 5, len(seen.step_response)))
        ax.set(xlabel="step", ylabel="iterate")
        ax.grid(alpha=0.3)
        title(ax, "How does the real optimizer follow a jump of the minimiser?", seen.method)
    elif kind == "poles" and seen.is_linear:
        z_plane(ax, seen.poles)
        _mark_poles(seen.poles, ax)
        title(ax, "Which poles do real runs show?", seen.method)
    elif kind == "bode" and seen.frequency_response is not None:
        title(ax, "What is the real optimizer's open loop?", seen.method)
        _mark_open_loop(seen, *bode_axes(ax), degrees=None)
    else:
        raise InputError(f"there is no {kind} figure: {seen.refusal or 'the loop has no one query point to watch'}")


def draw_poles(loop: FeedbackLoop, seen: Measured | None, ax: Axes) -> None:
    """The poles against the momentum or, for a rule that has none, at this setting."""
    if loop.method.momentum_name():
        locus, measured = poles_against_momentum(loop, is_measured=seen is not None)
        locus.plot(ax)
        poles = np.concatenate([np.empty(0), *(poles for _, poles in measured)])
    else:
        loop.plot(ax)
        poles = seen.poles if seen else np.empty(0)
    _mark_poles(poles, ax)


def _mark_poles(poles: Array, ax: Axes) -> None:
    if len(poles):
        ax.plot(poles.real, poles.imag, label=_LABEL, **_SQUARES)  # type: ignore[arg-type]
        legend_below(ax, columns=2)


def draw_open_loop(loop: FeedbackLoop, seen: Measured | None, ax: Axes) -> None:
    predicted = loop.frequency_response()
    upper, lower = draw_bode(predicted, ax)
    if seen and (shaken := seen.frequency_response) is not None:
        _mark_open_loop(seen, upper, lower, np.interp(shaken.omega, predicted.frequency, predicted.degrees))


def _mark_open_loop(seen: Measured, upper: Axes, lower: Axes, degrees: Array | None) -> None:
    """A phase is known only up to whole turns, so it is drawn on the turn that is nearest to `degrees`."""
    shaken = seen.frequency_response
    assert shaken is not None
    phase = np.degrees(np.unwrap(np.angle(shaken.complex)))
    phase -= 360 * (phase[0] > 45 if degrees is None else np.round((phase - degrees) / 360))
    upper.semilogx(shaken.omega, 20 * np.log10(np.abs(shaken.complex)), label=_LABEL, **_RINGS)  # type: ignore[arg-type]
    lower.semilogx(shaken.omega, phase, **_RINGS)  # type: ignore[arg-type]
    legend(upper, loc="lower left")


def draw_step(loop: FeedbackLoop, seen: Measured | None, ax: Axes, steps: int | None = None) -> None:
    predicted = loop.step_response(steps)
    predicted.plot(ax)
    if seen is None or len(seen.step_response) < 2:
        return
    iterates = seen.step_response[: predicted.steps[-1] + 1].real
    # An odd stride sees both sides of a swing with period 2.
    shown = np.arange(0, len(iterates), len(iterates) // _MOST_POINTS | 1)
    is_labelled = _LABEL in ax.get_legend_handles_labels()[1]
    ax.plot(shown, iterates[shown], label=None if is_labelled else _LABEL, scaley=False, **_RINGS)  # type: ignore[arg-type]
    legend(ax, loc="lower right")
