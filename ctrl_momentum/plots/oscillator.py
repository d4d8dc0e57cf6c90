"""A rule as a mass on a spring: its poles in both planes, and its response against the real run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, one_of
from ctrl_momentum.comparison.oscillator import Oscillator, OscillatorResponse
from ctrl_momentum.plots.canvas import BLUE, GREY, RED, SIZE, drawing, figure_size
from ctrl_momentum.plots.layout import cells
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import Layer, join

# With more steps than this, their marks would run together.
_MOST_MARKS = 150
# A response that diverges is shown up to this many times the jump.
_HIGHEST = 20
# A pole this near 0 is at 0, which is infinitely far to the left in the s-plane.
_AT_ORIGIN = 1e-7
_QUESTION = "Does the rule move as its oscillator?"


@figure_size.register
def _size(oscillator: Oscillator, kind: str = "all", **options: Any) -> tuple[float, float]:
    return (7.5, 6.0) if kind == "all" else SIZE


@drawing.register
def _oscillator(
    oscillator: Oscillator, ax: Axes, kind: str = "all", steps: int | None = None, label: str | None = None
) -> None:
    splits = {"all": _response_over_planes, "poles": _planes, "response": None}
    question = "Are the poles the oscillator's?" if one_of("kind", kind, splits) == "poles" else _QUESTION
    traits = traits_of(oscillator.method, curvature=oscillator.curvature)
    layer = join(
        ax, f"an oscillator's {kind.replace('all', 'poles and response')}", question, traits, label, splits[kind]
    )
    parts = (f"{name} {getattr(oscillator, name):.3g}" for name in ("mass", "damping", "stiffness"))
    layer.summary = ", ".join(filter(None, (*parts, oscillator.scope)))
    panels = layer.sheet.panels
    # The response's panel is the wide one.
    layer.sheet.legend_panel = 0 if kind == "all" else -1
    if kind != "poles":
        _draw_response(layer, oscillator.response(steps), panels[0])
    if kind != "response":
        _s_plane(layer, oscillator, panels[-2], is_named=kind == "poles")
        _z_plane(layer, oscillator, panels[-1])
    layer.finish()


@drawing.register
def _response(response: OscillatorResponse, ax: Axes, label: str | None = None) -> None:
    layer = join(ax, "an oscillator's response", _QUESTION, {}, label)
    layer.summary = "its oscillator"
    _draw_response(layer, response, ax)
    layer.finish()


def _planes(ax: Axes) -> list[Axes]:
    return [ax, ax.figure.add_subplot(cells(ax, 1, 2)[1])]


def _response_over_planes(ax: Axes) -> list[Axes]:
    grid = cells(ax, 2, 2)
    ax.set_subplotspec(grid[0, :])
    return [ax, *(ax.figure.add_subplot(grid[1, column]) for column in range(2))]


def _s_plane(layer: Layer, oscillator: Oscillator, ax: Axes, is_named: bool) -> None:
    poles = oscillator.loop.poles
    ax.axvline(0, color="black", lw=1)
    _poles(layer, ax, np.log(poles[np.abs(poles) > _AT_ORIGIN]), oscillator.poles, is_named)
    ax.margins(0.2)
    ax.set(xlabel="Re s (1/step)", ylabel="Im s (rad/step)")


def _z_plane(layer: Layer, oscillator: Oscillator, ax: Axes) -> None:
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 361))
    ax.plot(circle.real, circle.imag, color="black", lw=1)
    # The image of a pole far to the right would shrink the circle to a dot, or overflow.
    near = oscillator.poles.real < np.log(_HIGHEST * max(oscillator.loop.rate, 1))
    _poles(layer, ax, oscillator.loop.poles, np.exp(oscillator.poles[near]), is_named=False)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel="Re z, where z = exp s", ylabel="Im z")


def _poles(layer: Layer, ax: Axes, of_rule: Array, of_oscillator: Array, is_named: bool) -> None:
    ax.axhline(0, color=GREY, lw=0.5, zorder=0)
    words = "the oscillator's poles"
    model = {"label": words * (ax is layer.sheet.panels[-1] and len(layer.sheet.panels) > 2), "role": words}
    layer.plot(ax, of_oscillator.real, of_oscillator.imag, "s", color=RED, mfc="none", ms=10, **model)
    real = {"label": "the real rule" * is_named, "role": "the real rule"}
    layer.plot(ax, of_rule.real, of_rule.imag, "x", color=BLUE, ms=6, mew=1.6, **real)
    ax.locator_params(nbins=4)


def _draw_response(layer: Layer, response: OscillatorResponse, ax: Axes) -> None:
    actual = response.actual[: np.logical_and.accumulate(np.abs(response.actual) < _HIGHEST).sum() + 1]
    shown = (response.times <= len(actual) - 1) & np.logical_and.accumulate(np.abs(response.position) < _HIGHEST)
    marks = np.arange(0, len(actual), -(-len(actual) // _MOST_MARKS))
    ax.axhline(1, color=GREY, lw=0.8)
    layer.plot(ax, response.times[shown], response.position[shown], color=RED)
    layer.plot(ax, marks, actual[marks], "x", color=BLUE, ms=4, label="the real rule", role="the real rule")
    ax.set(xlabel="time (steps)", ylabel="iterate")
