"""A rule as a mass on a spring: its poles in both planes, and its response against the real run."""

from typing import Any

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes

from ctrl_momentum.checks import one_of
from ctrl_momentum.comparison.oscillator import Oscillator, OscillatorResponse
from ctrl_momentum.plots.canvas import BLUE, GREY, RED, SIZE, drawing, literal

# Three panels need more room than one, in inches at matplotlib's default font size.
_SIZE = (7.6, 7.2)
# With more steps than this, their dots would run together.
_MOST_DOTS = 150
# A response that diverges is shown up to this many times the jump.
_HIGHEST = 20
_RULE: dict[str, Any] = {"marker": "x", "color": BLUE, "ls": "none", "mew": 2, "label": "rule"}
_OSCILLATOR: dict[str, Any] = {
    "marker": "o",
    "color": RED,
    "mfc": "none",
    "ls": "none",
    "mew": 1.5,
    "label": "oscillator",
}


@drawing.register
def _oscillator(oscillator: Oscillator, ax: Axes, kind: str = "all", steps: int | None = None) -> None:
    one_of("kind", kind, ("all", "poles", "response"))
    place = ax.get_subplotspec()
    if kind == "response":
        _response_of(oscillator, ax, steps)
        return
    assert place is not None
    if len(ax.figure.axes) == 1:
        _make_room(ax, _SIZE[1] if kind == "all" else _SIZE[1] / 1.7)
    cells = place.subgridspec(2 if kind == "all" else 1, 2)
    ax.set_subplotspec(cells[0, 0])
    _s_plane(oscillator, ax)
    _z_plane(oscillator, ax.figure.add_subplot(cells[0, 1]))
    if kind == "all":
        _response_of(oscillator, ax.figure.add_subplot(cells[1, :]), steps)


def _make_room(ax: Axes, height: float) -> None:
    """Enlarge a figure whose size nobody chose."""
    figure: Any = ax.figure
    if hasattr(figure, "get_size_inches") and np.allclose(figure.get_size_inches(), SIZE):
        scale = max(1, rcParams["font.size"] / rcParamsDefault["font.size"]) ** 0.75
        figure.set_size_inches(_SIZE[0] * scale, height * scale)


def _s_plane(oscillator: Oscillator, ax: Axes) -> None:
    # A pole at 0 is infinitely far to the left.
    logarithms = np.log([pole for pole in oscillator.loop.poles if abs(pole) > 1e-7])
    _poles(ax, logarithms, oscillator.poles)
    ax.axvline(0, color="black", lw=1)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.15)
    ax.locator_params(nbins=4)
    ax.set(title="s-plane, s = ln z", xlabel="real part (1/step)", ylabel="imaginary part (rad/step)")


def _z_plane(oscillator: Oscillator, ax: Axes) -> None:
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 361))
    ax.plot(circle.real, circle.imag, color="black", lw=1)
    # The image of a pole far to the right would shrink the circle to a dot, or overflow.
    images = np.exp(oscillator.poles[oscillator.poles.real < np.log(2 * max(oscillator.loop.rate, 2))])
    _poles(ax, oscillator.loop.poles, images)
    ax.set_aspect("equal", adjustable="datalim")
    ax.locator_params(nbins=4)
    ax.set(title="z-plane, z = exp s", xlabel="real part", ylabel="imaginary part")


def _poles(ax: Axes, of_rule: Any, of_oscillator: Any) -> None:
    ax.axhline(0, color=GREY, lw=0.5, zorder=0)
    size = rcParams["font.size"]
    ax.plot(of_rule.real, of_rule.imag, ms=0.7 * size, **_RULE)
    ax.plot(of_oscillator.real, of_oscillator.imag, ms=1.2 * size, **_OSCILLATOR)
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize="small", columnspacing=0.5
    )


def _response_of(oscillator: Oscillator, ax: Axes, steps: int | None) -> None:
    _response(oscillator.response(steps), ax)
    subject = ", ".join(
        filter(None, [f"{type(oscillator.method).__name__} at λ = {oscillator.curvature:.4g}", oscillator.scope])
    )
    parts = f"mass {oscillator.mass:.4g}, damping {oscillator.damping:.4g}, stiffness {oscillator.stiffness:.4g}"
    ax.set_title("\n".join([ax.get_title(), literal(subject), parts]), fontsize="medium")


@drawing.register
def _response(response: OscillatorResponse, ax: Axes) -> None:
    is_shown = np.logical_and.accumulate(np.abs(response.actual) < _HIGHEST)
    actual = response.actual[: is_shown.sum() + 1]
    in_time = (response.times <= len(actual) - 1) & (np.abs(response.position) < _HIGHEST)
    ax.axhline(1, color=GREY, lw=0.8)
    ax.plot(actual, "o" if len(actual) <= _MOST_DOTS else "-", color=BLUE, ms=4, lw=3, label="real run")
    ax.plot(response.times[in_time], response.position[in_time], color=RED, lw=1.3, label="oscillator")
    ax.set(title="Does the real run move as a mass on a spring?", xlabel="time (steps)", ylabel="iterate")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize="small")
