"""The z-plane: the unit circle, the view, and arrows to the poles outside it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from ctrl_momentum.checks import Array, InputError, curvatures_of, positive
from ctrl_momentum.linear.systems import damping_curve
from ctrl_momentum.plots.canvas import RED, is_geometric, points, weight
from ctrl_momentum.plots.layout import colour_bar, equal_scales
from ctrl_momentum.plots.naming import Traits
from ctrl_momentum.plots.overlay import Layer, Sheet, join, sheet_of
from ctrl_momentum.plots.ticks import plain_log_ticks

# The view reaches this far from 0, at least and at most, so that the unit circle stays large.
_LEAST_REACH, _MOST_REACH = 1.12, 1.5
# More arrows than this on one side would cover the circle.
_MOST_ARROWS = 4
_DAMPING_RATIOS = (0.1, 0.3, 0.5, 0.8)
_FAINT = "#cccccc"


def z_plane(ax: Axes, poles: Any) -> None:
    """The unit circle and the curves of constant damping ratio, in a square view for `poles`."""
    ax.plot(damping_curve(0).real, damping_curve(0).imag, color="black", lw=weight(), zorder=1.5)
    spirals = np.concatenate([np.r_[damping_curve(ratio), np.nan] for ratio in _DAMPING_RATIOS])
    label = f"ζ = {', '.join(map(str, _DAMPING_RATIOS))}"
    ax.plot(spirals.real, spirals.imag, color=_FAINT, lw=0.7 * weight(), zorder=0, label=label)
    ax.axhline(0, color=_FAINT, lw=0.7 * weight(), zorder=0)
    equal_scales(ax)
    ax.set(xlabel="real part", ylabel="imaginary part")
    _look_at(ax, 0, _reach(np.ravel(poles)))


def join_plane(ax: Axes, question: str, traits: Traits, label: Any, poles: Array) -> Layer:
    """A layer in the z-plane, whose view will take account of `poles`."""
    layer = join(ax, "the z-plane", question, traits, label)
    if layer.is_alone:
        z_plane(ax, poles)
    layer.sheet.kept.setdefault("poles", []).append((layer, poles))
    return layer


def _reach(poles: Array) -> float:
    sizes = 1.08 * np.maximum(np.abs(poles.real), np.abs(poles.imag))
    if (sizes > _MOST_REACH).any():
        return _MOST_REACH
    return float(np.nanmax(sizes, initial=_LEAST_REACH))


def _look_at(ax: Axes, centre: complex, radius: float) -> None:
    ax.set(xlim=(centre.real - radius, centre.real + radius), ylim=(centre.imag - radius, centre.imag + radius))
    ax.locator_params(steps=[1, 2, 5, 10])
    # In the corner, the two axes' ticks would touch.
    ax.locator_params(axis="y", prune="lower")


def checked_zoom(zoom: Any) -> tuple[complex, float] | None:
    if zoom is None:
        return None
    if not isinstance(zoom, tuple | list) or len(zoom) != 2 or np.ndim(zoom[0]):
        raise InputError(f'zoom is {zoom!r}; give (centre, radius) or, for a pole map, "critical"')
    return complex(curvatures_of("the zoom's centre", zoom[0])), positive("the zoom's radius", zoom[1])


def frame(sheet: Sheet, zoom: tuple[complex, float] | None = None) -> tuple[complex, float]:
    """Set the view for all that is drawn, and return its centre and radius. A zoom stays until the next."""
    ax, kept = sheet.panels[0], sheet.kept
    kept["zoom"] = zoom = zoom or kept.get("zoom")
    centre, radius = zoom or (0j, _reach(np.concatenate([np.ravel(poles) for _, poles in kept["poles"]])))
    _look_at(ax, centre, radius)
    for arrow in kept.get("arrows", ()):
        arrow.remove()
    kept["arrows"], on_side = [], {-1: 0, 1: 0}
    for layer, poles in kept["poles"]:
        for pole in _farthest(np.ravel(poles), centre, radius):
            side = 1 if pole.real > centre.real else -1
            if on_side[side] < _MOST_ARROWS:
                colour = RED if layer.is_alone else layer.colour
                kept["arrows"] += _arrow(ax, pole, centre, radius, on_side[side], colour)
                on_side[side] += 1
    return centre, radius


def _farthest(poles: Array, centre: complex, radius: float) -> list[complex]:
    """The farthest unstable pole outside the view on the left, and on the right. A zoom leaves stable ones out."""
    offsets = poles - centre
    is_outside = (np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) > radius) & (np.abs(poles) > 1 + 1e-9)
    sides = (poles[is_outside & is_on_side] for is_on_side in (offsets.real <= 0, offsets.real > 0))
    return [complex(max(side, key=lambda pole: (abs(pole), pole.imag))) for side in sides if len(side)]


def _arrow(ax: Axes, pole: complex, centre: complex, radius: float, row: int, colour: str) -> list[Any]:
    """An arrow that ends where the line to `pole` leaves the view, the pole's value by it, and their key."""
    offset = pole - centre
    reach = radius * offset / max(abs(offset.real), abs(offset.imag))
    tip, tail = (((centre + share * reach).real, (centre + share * reach).imag) for share in (0.999, 0.78))
    shaft = {"arrowstyle": "-|>", "color": colour, "lw": 2 * weight(), "shrinkA": 0, "shrinkB": 0}
    arrow = ax.annotate("", tip, tail, arrowprops=shaft, fontsize="large", zorder=7)
    size, is_sideways = points("small"), abs(offset.real) > 2 * abs(offset.imag)
    # The value stands above an arrow that points sideways. By any other it stands on the side of the middle.
    across = (-1 if offset.real > 0 else 1) * (0.3 if is_sideways else 1.0)
    up = 1.3 * (row + 1.4) if is_sideways else -np.sign(offset.imag) * 1.3 * row
    value = ax.annotate(
        (f"{pole.real:.3g}" + f"{pole.imag:+.3g}j" * (abs(pole.imag) > 1e-6 * abs(pole))).replace("-", "−"),
        (tip[0], tail[1]) if is_sideways else tail,
        xytext=(size * across, size * up),
        textcoords="offset points",
        ha="right" if offset.real > 0 else "left",
        va="center",
        fontsize=size,
        color=colour,
        bbox={"fc": "white", "ec": "none", "alpha": 0.85, "pad": 1},
        zorder=7,
    )
    for artist in (arrow, value):
        artist.set_in_layout(False)
    (key,) = ax.plot(
        [], [], color=RED if colour == RED else "black", marker=">", ls="", label="farthest pole out of view"
    )
    return [arrow, value, key]


def check_colour_bar(ax: Axes, name: str) -> None:
    sheet = sheet_of(ax)
    if sheet and sheet.kept.get("bar name", name) != name:
        raise InputError(
            f"the colours on these axes stand for the {sheet.kept['bar name']}, so they cannot show the {name}; "
            "vary the same parameter, or use other axes"
        )


def shades(sheet: Sheet, name: str, values: Array) -> ScalarMappable:
    """The sheet's one colour bar, widened to hold `values`."""
    kept, ax = sheet.kept, sheet.panels[0]
    kept["bar name"] = name
    kept["bar values"] = values = np.union1d(kept.get("bar values", values), values)
    norm = (LogNorm if is_geometric(values) else Normalize)(values.min(), values.max())
    if "bar" in kept:
        kept["bar"].mappable.set_norm(norm)
        plain_log_ticks(kept["bar"].ax.yaxis)
    else:
        kept["bar"] = colour_bar(ax, ScalarMappable(norm, "viridis"), name)
    mappable: ScalarMappable = kept["bar"].mappable
    return mappable
