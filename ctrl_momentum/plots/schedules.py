"""A schedule's frozen margins and poles, beside the product of its steps and the real run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, one_of
from ctrl_momentum.comparison.gain_schedule import GainSchedule
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, ORANGE, RED, drawing, legend, legend_below, title
from ctrl_momentum.plots.plane import z_plane

# A curve is drawn at no more than this many steps.
_MOST_POINTS = 4000
# The distance is shown over this many decades either way, past which float64 has nothing more to show.
_DECADES = 17


@drawing.register
def _gain_schedule(along: GainSchedule, ax: Axes, kind: str = "time") -> None:
    subject = f"{along.method}{', scheduled' * bool(along.parameters)}, curvature {along.spectrum.span}"
    if one_of("kind", kind, ("time", "poles")) == "poles":
        title(ax, "Where are the poles, frozen in time?", subject)
        _poles(along, ax)
        return
    title(ax, "Do margins frozen in time tell what the run does?", subject)
    place = ax.get_subplotspec()
    assert place is not None
    rows = place.subgridspec(3, 1, height_ratios=(1, 1, 2.2))
    ax.set_subplotspec(rows[0])
    phase, distance = (ax.figure.add_subplot(rows[row], sharex=ax) for row in (1, 2))
    _margins(along, ax, phase)
    _distance(along, distance)
    for panel in (ax, phase, distance):
        panel.grid(alpha=0.3)
        panel.tick_params(labelbottom=panel is distance)


def _thinned(values: Array) -> Array:
    """Indices into `values`. The stride is odd, so that it sees both sides of a swing with period 2."""
    return np.r_[0 : len(values) : len(values) // _MOST_POINTS | 1, len(values) - 1]


def _margins(along: GainSchedule, gain: Axes, phase: Axes) -> None:
    frozen = along.frozen
    shown = _thinned(frozen.k)
    gain.axhline(1, color=RED, lw=0.9)
    gain.plot(frozen.k[shown], frozen.gain_margin[shown], color=GREEN, lw=1.2)
    # At the ends of a schedule the margin grows without bound, and only its low part matters.
    least = float(np.clip(frozen.least_gain_margin, 1e-3, 1e6))
    top = min(max(frozen.gain_margin.max(), 5), 100 * max(least, 1))
    gain.set(ylim=(min(least, 1) / 2, 2 * top), yscale="log", ylabel="frozen gain\nmargin")
    phase.plot(frozen.k[shown], frozen.phase_margin[shown], color=GREEN, lw=1.2)
    phase.set(ylim=(0, None), ylabel="frozen phase\nmargin (°)")


def _distance(along: GainSchedule, ax: Axes) -> None:
    steps = _thinned(along.growth)
    real = along.actual_errors / (along.actual_errors[0] or 1.0)
    curves: list[tuple[Array, Array, dict[str, Any]]] = [
        (along.kept_steps, real, {"color": BLUE, "lw": 2.5, "alpha": 0.7, "label": "real run"}),
        (steps, along.growth[steps], {"color": ORANGE, "lw": 1, "label": "exact product, worst start"}),
        (steps, along.frozen_growth[steps], {"color": "black", "ls": ":", "label": "product of frozen rates"}),
    ]
    bounded = [np.clip(values, 1e-100, 1e100) for _, values, _ in curves]
    low, high = np.clip([min(map(np.min, bounded)), max(map(np.max, bounded))], 10.0**-_DECADES, 10.0**_DECADES)
    ax.set(ylim=(low / 3, 3 * high), yscale="log", xlabel="step", ylabel="distance over\nthat at the start")
    for (at, _, style), values in zip(curves, bounded, strict=True):
        ax.plot(at, values, **style)
    legend(ax)


def _poles(along: GainSchedule, ax: Axes) -> None:
    shown = _thinned(along.frozen.k)
    poles, steps = along.frozen.poles[shown], along.frozen.k[shown]
    z_plane(ax, poles)
    for end, marker, name in ((0, ".", "least"), (1, "x", "greatest")):
        at = poles[:, end]
        colours = np.broadcast_to(steps[:, None], at.shape)
        points = ax.scatter(
            at.real, at.imag, c=colours, marker=marker, s=22, lw=1.1, zorder=3, vmin=0, vmax=along.steps
        )
        ax.plot([], [], marker, color=GREY, label=f"at the {name} curvature")
    ax.figure.colorbar(points, ax=ax, label="step")
    legend_below(ax)
