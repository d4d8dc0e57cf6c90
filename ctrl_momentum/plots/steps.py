"""Step responses."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.measures import StepResponse
from ctrl_momentum.plots.canvas import drawing
from ctrl_momentum.plots.naming import Traits, traits_of
from ctrl_momentum.plots.overlay import Layer, join

# A response that never settles is cut where it is this many jumps from the minimiser.
_ESCAPE = 4.0
# With more turns than this, each over this share of the range, a curve would be a solid block.
_MOST_TURNS, _LEAST_SWING = 80, 0.02
# Up to this many steps, each gets a dot.
_MOST_DOTS = 80


@drawing.register
def _step(response: StepResponse, ax: Axes, label: str | None = None) -> None:
    step_layer(response, ax, label).finish()


def join_step(ax: Axes, question: str, traits: Traits, label: str | None) -> Layer:
    layer = join(ax, "a step response", question, traits, label)
    ax.set(xlabel="step", ylabel="iterate")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    return layer


def step_layer(response: StepResponse, ax: Axes, label: str | None) -> Layer:
    info, traits = response.info, traits_of(response.method, curvature=response.curvature, delay=response.delay)
    layer = join_step(ax, "How does the iterate follow a jump of the minimiser?", traits, label)
    layer.summary = "unstable" if info.overshoot == math.inf else "never settles"
    if settles := info.settling_steps < math.inf:
        layer.summary = f"overshoot {info.overshoot:.3g} %, settles in {info.settling_steps:,} step" + "s" * (
            info.settling_steps != 1
        )
        if "band" not in layer.sheet.kept:
            ends = 0.98 * info.final_value.real, 1.02 * info.final_value.real
            layer.sheet.kept["band"] = ax.axhspan(*ends, color="#dddddd", zorder=0, label="±2 %")
    draw_response(layer, response.steps, response.x, settles)
    return layer


def shown_steps(x: Array, settles: bool) -> int:
    """How many of the iterates come before the response runs away."""
    is_gone = ~(np.abs(x - 1) <= _ESCAPE)
    return len(x) if settles or not is_gone.any() else int(is_gone.argmax())


def draw_response(layer: Layer, steps: Array, x: Array, settles: bool) -> None:
    """The curve, up to a triangle where it runs away."""
    ax, count = layer.sheet.panels[0], shown_steps(x, settles)
    times, values = steps[:count].astype(float), x[:count]
    if is_cut := 0 < count < len(x) and np.isfinite(x[count]):
        before, after = np.abs(x[count - 1 : count + 1] - 1)
        # The share of the last step at which a swing to the other side, or a climb on this one, meets the limit.
        before *= np.sign(((x[count - 1] - 1) * np.conj((x[count] - 1) / after)).real)
        share = (_ESCAPE - before) / (after - before)
        times = np.r_[times, times[-1] + share * (steps[count] - times[-1])]
        values = np.r_[values, values[-1] + share * (x[count] - values[-1])]
        layer.summary += f", {_ESCAPE:g} jumps off by step {steps[count]:,}"
        ax.update_datalim([(steps[count], 1)])
    _curve(layer, times, values.real, marker="." * (len(x) <= _MOST_DOTS))
    if np.iscomplexobj(x):
        words = "at right angles to the jump"
        _curve(layer, times, values.imag, ls="--", label=words, role=words)
    if is_cut:
        layer.plot(ax, times[-1], values[-1].real, "^" if values[-1].real > 1 else "v", ms=9)


def _curve(layer: Layer, steps: Array, x: Array, **style: Any) -> None:
    """A line or, where its swings are too many to tell apart, their envelope."""
    ax, moves = layer.sheet.panels[0], np.diff(x)
    turns = np.flatnonzero(np.sign(moves[1:]) * np.sign(moves[:-1]) < 0) + 1
    if len(turns) <= _MOST_TURNS or (np.abs(np.diff(x[turns])) > _LEAST_SWING * np.ptp(x)).sum() <= _MOST_TURNS:
        layer.plot(ax, steps, x, **style)
        return
    windows = np.array_split(np.arange(len(x)), _MOST_TURNS // 2)
    peaks, troughs = ([window[pick(x[window])] for window in windows] for pick in (np.argmax, np.argmin))
    at = steps[np.union1d(peaks, troughs)]
    high, low = (np.interp(at, steps[rows], x[rows]) for rows in (peaks, troughs))
    layer.plot(ax, np.r_[at, np.nan, at], np.r_[high, np.nan, low], **{**style, "marker": ""})
    ax.fill_between(at, low, high, color=layer.colour, alpha=0.15, lw=0, label="envelope of fast swings")
