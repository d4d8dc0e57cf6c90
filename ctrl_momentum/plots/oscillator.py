"""A rule as a mass on a spring: its poles in both planes, and its response against the real run."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.comparison.oscillator import Oscillator, OscillatorResponse
from ctrl_momentum.plots.canvas import BLUE, GREY, RED, drawing, literal

# With more steps than this, their marks would run together.
_MOST_MARKS = 150
# A response that diverges is shown up to this many times the jump.
_HIGHEST = 20
# A pole this near 0 is at 0, which is infinitely far to the left in the s-plane.
_AT_ORIGIN = 1e-7
# In ems: the room that the ticks and the label take under the axes.
_LEGEND_DROP = 3.2


@drawing.register
def _oscillator(oscillator: Oscillator, ax: Axes, kind: str = "all", steps: int | None = None) -> None:
    if one_of("kind", kind, ("all", "poles", "response")) != "response":
        if (place := ax.get_subplotspec()) is None:
            raise InputError("this figure has several panels, and these axes are in no grid; make them by plt.subplots")
        grid = place.subgridspec(2 if kind == "all" else 1, 2)
        ax.set_subplotspec(grid[0, 0])
        _s_plane(oscillator, ax)
        _z_plane(oscillator, ax.figure.add_subplot(grid[0, 1]))
        if kind == "poles":
            _legend(ax)
            return
        ax = ax.figure.add_subplot(grid[1, :])
    _response(oscillator.response(steps), ax)
    subject = literal(f"{type(oscillator.method).__name__} at λ = {oscillator.curvature:.3g}")
    parts = f"mass {oscillator.mass:.3g}, damping {oscillator.damping:.3g}, stiffness {oscillator.stiffness:.3g}"
    lines = [f"Does {subject} move as its oscillator?", parts, oscillator.scope]
    ax.set_title("\n".join(filter(None, lines)), fontsize="medium")


def _s_plane(oscillator: Oscillator, ax: Axes) -> None:
    poles = oscillator.loop.poles
    ax.axvline(0, color="black", lw=1)
    _poles(ax, np.log(poles[np.abs(poles) > _AT_ORIGIN]), oscillator.poles, "Poles in the s-plane")
    ax.margins(0.2)
    ax.set(xlabel="Re s (1/step)", ylabel="Im s (rad/step)")


def _z_plane(oscillator: Oscillator, ax: Axes) -> None:
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 361))
    ax.plot(circle.real, circle.imag, color="black", lw=1)
    # The image of a pole far to the right would shrink the circle to a dot, or overflow.
    near = oscillator.poles.real < np.log(_HIGHEST * max(oscillator.loop.rate, 1))
    _poles(ax, oscillator.loop.poles, np.exp(oscillator.poles[near]), "In the z-plane, z = exp s")
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel="Re z", ylabel="Im z")


def _poles(ax: Axes, of_rule: Array, of_oscillator: Array, heading: str) -> None:
    size = rcParams["font.size"]
    ax.axhline(0, color=GREY, lw=0.5, zorder=0)
    ax.plot(of_rule.real, of_rule.imag, "x", color=BLUE, ms=0.6 * size, mew=size / 6, label="rule")
    ax.plot(of_oscillator.real, of_oscillator.imag, "o", color=RED, mfc="none", ms=size, label="oscillator")
    ax.locator_params(nbins=4)
    ax.set_title(heading, fontsize="medium")


@drawing.register
def _response(response: OscillatorResponse, ax: Axes) -> None:
    actual = response.actual[: np.logical_and.accumulate(np.abs(response.actual) < _HIGHEST).sum() + 1]
    shown = (response.times <= len(actual) - 1) & np.logical_and.accumulate(np.abs(response.position) < _HIGHEST)
    size, marks = rcParams["font.size"], slice(None, None, -(-len(actual) // _MOST_MARKS))
    ax.axhline(1, color=GREY, lw=0.8)
    ax.plot(np.arange(len(actual))[marks], actual[marks], "x", color=BLUE, ms=0.4 * size, label="the real rule")
    ax.plot(response.times[shown], response.position[shown], color=RED, label="its oscillator")
    ax.set(xlabel="time (steps)", ylabel="iterate")
    ax.set_title("Does the rule move as its oscillator?", fontsize="medium")
    _legend(ax)


def _legend(ax: Axes) -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=_LEGEND_DROP, ncols=2, frameon=False)
