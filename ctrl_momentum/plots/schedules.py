"""A schedule's frozen margins and poles, beside the product of its steps and the real run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, one_of
from ctrl_momentum.comparison.gain_schedule import GainSchedule
from ctrl_momentum.plots.canvas import GREEN, GREY, ORANGE, SIZE, drawing, figure_size, weight
from ctrl_momentum.plots.layout import stacked
from ctrl_momentum.plots.naming import Traits, run_traits, without
from ctrl_momentum.plots.overlay import Layer, join
from ctrl_momentum.plots.plane import check_colour_bar, frame, join_plane, shades

# A curve is drawn at no more than this many steps.
_MOST_POINTS = 4000
# The distance is shown over this many decades either way, past which float64 has nothing more to show.
_DECADES = 17
# The poles are drawn at these shares of the run: few enough to be seen. Golden steps fall in with no period.
_POLE_SHARES = np.r_[np.arange(89) * (5**0.5 - 1) / 2 % 1, 1]


@figure_size.register
def _size(along: GainSchedule, kind: str = "time", **options: str) -> tuple[float, float]:
    return (6.4, 6.0) if kind == "time" else SIZE


@drawing.register
def _gain_schedule(along: GainSchedule, ax: Axes, kind: str = "time", label: str | None = None) -> None:
    traits = without(run_traits(along.run), "problem", "schedule", *along.parameters)
    traits |= {name: _span(values) for name, values in along.parameters.items()} | {"curvature": along.spectrum.span}
    if one_of("kind", kind, ("time", "poles")) == "poles":
        _poles(along, ax, traits, label)
        return
    layer = join(
        ax, "a schedule's margins", "Do margins frozen in time tell what the run does?", traits, label, _panels
    )
    gain, phase, distance = layer.sheet.panels
    layer.summary = f"least gain margin {along.frozen.least_gain_margin:.3g}"
    _distance(along, distance, layer)
    _margins(along, gain, phase, layer)
    layer.finish()


def _span(values: Array) -> str:
    return f"{np.min(values):.3g} to {np.max(values):.3g}"


def _panels(ax: Axes) -> list[Axes]:
    gain, phase, distance = stacked(ax, (1, 1, 1.7))
    gain.axhline(1, color=GREY, lw=0.9, label="stability limit")
    gain.set_yscale("log")
    distance.set(yscale="log", xlabel="step")
    for panel, name in ((gain, "gain\nmargin"), (phase, "phase\nmargin (°)"), (distance, "relative\ndistance")):
        panel.set_ylabel(name, fontsize="small")
    return [gain, phase, distance]


def _thinned(values: Array) -> Array:
    """Indices into `values`. The stride is odd, so that it sees both sides of a swing with period 2."""
    return np.r_[0 : len(values) : len(values) // _MOST_POINTS | 1, len(values) - 1]


def _margins(along: GainSchedule, gain: Axes, phase: Axes, layer: Layer) -> None:
    frozen = along.frozen
    shown = _thinned(frozen.k)
    layer.plot(gain, frozen.k[shown], frozen.gain_margin[shown], color=GREEN, lw=1.2)
    # At the ends of a schedule the margin grows without bound, and only its low part matters.
    least = float(np.clip(frozen.least_gain_margin, 1e-3, 1e6))
    top = min(max(frozen.gain_margin.max(), 5), 100 * max(least, 1))
    layer.widen(gain, y=(min(least, 1) / 2, 2 * top))
    layer.plot(phase, frozen.k[shown], frozen.phase_margin[shown], color=GREEN, lw=1.2)
    layer.widen(phase, y=(0, 1.1 * np.max(frozen.phase_margin, initial=1, where=np.isfinite(frozen.phase_margin))))


def _distance(along: GainSchedule, ax: Axes, layer: Layer) -> None:
    steps = _thinned(along.growth)
    real = along.actual_errors / (along.actual_errors[0] or 1.0)
    curves: list[tuple[Array, Array, dict[str, Any]]] = [
        (along.kept_steps, real, {"lw": 3, "alpha": 0.6, "label": "real run"}),
        (steps, along.growth[steps], {"color": ORANGE, "lw": 1, "label": "exact product, worst start"}),
        (steps, along.frozen_growth[steps], {"color": "black", "ls": ":", "label": "product of frozen rates"}),
    ]
    bounded = [np.clip(values, 1e-100, 1e100) for _, values, _ in curves]
    low, high = np.clip([min(map(np.min, bounded)), max(map(np.max, bounded))], 10.0**-_DECADES, 10.0**_DECADES)
    layer.widen(ax, y=(low / 3, 3 * high))
    for (at, _, style), values in zip(curves, bounded, strict=True):
        layer.plot(ax, at, values, role=style["label"], **style)


def _poles(along: GainSchedule, ax: Axes, traits: Traits, label: str | None) -> None:
    check_colour_bar(ax, "step")
    shown = np.union1d((_POLE_SHARES * (len(along.frozen.k) - 1)).round().astype(int), along.frozen.rate.argmax())
    poles, steps = along.frozen.poles[shown], along.frozen.k[shown]
    layer = join_plane(ax, "Where are the poles, frozen in time?", traits, label, along.frozen.poles)
    bar, rims = shades(layer.sheet, "step", np.array([0, along.steps])), layer.sheet.kept.setdefault("rims", [])
    layer.plot(ax, [], [], "o", mfc="none", mew=1.5)
    for end, marker, name in ((0, "o", "least"), (1, "^", "greatest")):
        at, size = poles[:, end], (5 * weight()) ** 2
        colours = np.broadcast_to(steps[:, None], at.shape)
        rims.append((layer, ax.scatter(at.real, at.imag, size, colours, marker=marker, lw=0, zorder=3)))
        ax.plot([], [], marker, color="black", label=f"at the {name} curvature")
    for owner, dots in rims:
        dots.set(
            norm=bar.norm, cmap=bar.cmap, edgecolor=owner.colour, linewidth=0 if layer.is_alone else 0.7 * weight()
        )
    frame(layer.sheet)
    layer.finish()
