"""Measured points on the predicted curves: poles, the Bode plot and the step response."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.comparison.side_by_side import SideBySide, poles_against_momentum
from ctrl_momentum.experiments.api import Measured
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.plots.canvas import drawing
from ctrl_momentum.plots.frequency import bode_layer, join_bode
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import Layer
from ctrl_momentum.plots.plane import frame, join_plane
from ctrl_momentum.plots.poles import loop_layer, map_layers
from ctrl_momentum.plots.steps import draw_response, join_step, shown_steps, step_layer

KINDS = ("poles", "bode", "step")
_LABEL = "real optimizer"
_RINGS: dict[str, Any] = {"marker": "o", "ls": "", "mfc": "none", "color": "black", "mew": 1.0, "ms": 5, "zorder": 5}
# Squares, since an open circle in the z-plane is a zero.
_SQUARES = {**_RINGS, "marker": "s", "ms": 6, "label": _LABEL, "role": _LABEL}
# More points than this on a step response would hide its curve.
_MOST_POINTS = 40


@drawing.register
def _side_by_side(both: SideBySide, ax: Axes, kind: str = "step", label: str | None = None) -> None:
    loop = both.slowest
    if one_of("kind", kind, KINDS) == "bode" and both.weakest:
        loop = both.weakest.gain
    if loop is None:
        raise InputError("there is no predicted loop to draw; plot what measure() gives")
    paint: Any = {"poles": draw_poles, "bode": draw_open_loop, "step": draw_step}[kind]
    paint(loop, both.measured_at(loop.curvature), ax, label=label)


@drawing.register
def _measured(seen: Measured, ax: Axes, kind: str = "step", label: str | None = None) -> None:
    is_one_mode = seen.is_linear and len(seen.curvatures) == 1
    place = {"curvature": seen.curvatures[0].item()} if is_one_mode else {"problem": seen.problem}
    traits = traits_of(seen.method, **place, delay=seen.delay, scope="measured")
    if one_of("kind", kind, KINDS) == "step":
        layer = join_step(ax, "How does the real optimizer follow a jump of the minimiser?", traits, label)
        settles = 0 < seen.settling_steps < math.inf
        iterates = seen.step_response[: int(2 * seen.settling_steps + 5) if settles else None]
        layer.summary = f"settles in {seen.settling_steps:,.0f} steps" if settles else "not seen to settle"
        draw_response(layer, np.arange(len(iterates)), iterates, settles)
    elif kind == "poles" and seen.is_linear:
        layer = join_plane(ax, "Which poles do real runs show?", traits, label, seen.poles)
        layer.plot(ax, seen.poles.real, seen.poles.imag, **_SQUARES)
        frame(layer.sheet)
    elif kind == "bode" and seen.frequency_response is not None:
        layer = join_bode(ax, "What is the real optimizer's open loop?", traits, label)
        _mark_open_loop(seen, layer, degrees=None)
    else:
        raise InputError(f"there is no {kind} figure: {seen.refusal or 'the loop has no one query point to watch'}")
    layer.finish()


def draw_poles(loop: FeedbackLoop, seen: Measured | None, ax: Axes, label: str | None = None) -> None:
    """The poles against the momentum or, for a rule that has none, at this setting."""
    if loop.method.momentum_name():
        locus, measured = poles_against_momentum(loop, is_measured=seen is not None)
        layer = map_layers([locus], ax, [label])
        poles = np.concatenate([np.empty(0), *(poles for _, poles in measured)])
    else:
        layer = loop_layer(loop, ax, label)
        poles = seen.poles if seen else np.empty(0)
    if len(poles):
        layer.plot(ax, poles.real, poles.imag, **_SQUARES)
    layer.finish()


def draw_open_loop(loop: FeedbackLoop, seen: Measured | None, ax: Axes, label: str | None = None) -> None:
    predicted = loop.frequency_response()
    layer = bode_layer(predicted, ax, label)
    if seen and (shaken := seen.frequency_response) is not None:
        _mark_open_loop(seen, layer, np.interp(shaken.omega, predicted.frequency, predicted.degrees))
    layer.finish()


def _mark_open_loop(seen: Measured, layer: Layer, degrees: Array | None) -> None:
    """A phase is known only up to whole turns, so it is drawn on the turn that is nearest to `degrees`."""
    shaken, (upper, lower) = seen.frequency_response, layer.sheet.panels
    assert shaken is not None
    phase = np.degrees(np.unwrap(np.angle(shaken.complex)))
    phase -= 360 * (phase[0] > 45 if degrees is None else np.round((phase - degrees) / 360))
    layer.plot(upper, shaken.omega, 20 * np.log10(np.abs(shaken.complex)), label=_LABEL, role=_LABEL, **_RINGS)
    layer.plot(lower, shaken.omega, phase, **_RINGS)
    if degrees is None:
        layer.widen(lower, (shaken.omega.min() / 1.15, 1.15 * math.pi), (phase.min() - 15, phase.max() + 10))


def draw_step(
    loop: FeedbackLoop, seen: Measured | None, ax: Axes, steps: int | None = None, label: str | None = None
) -> None:
    predicted = loop.step_response(steps)
    layer = step_layer(predicted, ax, label)
    if seen is not None and len(seen.step_response) > 1:
        # The rings are the dots now.
        layer.marks[0][0].set_marker("")
        iterates = seen.step_response[: predicted.steps[-1] + 1]
        count = shown_steps(iterates, predicted.info.settling_steps < math.inf)
        # An odd stride sees both sides of a swing with period 2.
        shown = np.arange(0, count, count // _MOST_POINTS | 1)
        layer.plot(ax, shown, iterates[shown].real, label=_LABEL, role=_LABEL, scaley=False, **_RINGS)
    layer.finish()
