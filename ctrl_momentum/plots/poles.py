"""Poles and zeros in the z-plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.locus import PoleMap, PoleMaps
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.plots.branches import branches
from ctrl_momentum.plots.canvas import BLUE, RED, axis_label, bounded, drawing, weight
from ctrl_momentum.plots.naming import spoken, traits_of
from ctrl_momentum.plots.overlay import Layer, Sheet, sheet_of
from ctrl_momentum.plots.plane import check_colour_bar, checked_zoom, frame, join_plane, shades
from ctrl_momentum.results import readable

# Where curves take their map's colour, this many dots on each take the colour bar's.
_DOTS = 6
# A branch gets an arrowhead for each stretch of this share of the view's radius, unless it is under a quarter of one.
_STRETCH = 0.6
_ARROWHEAD = np.array([0.6, -0.5 + 0.45j, -0.25, -0.5 - 0.45j, 0.6])
_ZERO: dict[str, Any] = {"marker": "o", "ls": "", "mfc": "none", "zorder": 4}
_POLE: dict[str, Any] = {"marker": "x", "ls": "", "zorder": 4}


@drawing.register
def _loop(loop: FeedbackLoop, ax: Axes, label: str | None = None, zoom: Any = None) -> None:
    view = checked_zoom(zoom)
    layer = loop_layer(loop, ax, label)
    frame(layer.sheet, view)
    layer.finish()


def loop_layer(loop: FeedbackLoop, ax: Axes, label: str | None) -> Layer:
    traits = traits_of(loop.method, curvature=loop.curvature, delay=loop.delay)
    layer = join_plane(ax, "Where are the poles?", traits, label, loop.poles)
    layer.summary, layer.answer = f"rate {readable(loop.rate)}", f"Rate {readable(loop.rate)}"
    colour = BLUE if loop.stable else RED
    layer.plot(ax, loop.poles.real, loop.poles.imag, color=colour, ms=9, mew=2, label="poles", **_POLE)
    if len(loop.zeros):
        name = "open-loop zeros"
        layer.plot(ax, loop.zeros.real, loop.zeros.imag, color="black", ms=8, label=name, role=name, **_ZERO)
    _redraw_maps(layer.sheet, None)
    return layer


@drawing.register
def _map(pole_map: PoleMap, ax: Axes, label: str | None = None, zoom: Any = None) -> None:
    map_layers([pole_map], ax, [label], zoom).finish()


@drawing.register
def _maps(several: PoleMaps, ax: Axes, label: list[str] | None = None, zoom: Any = None) -> None:
    if label is not None and (isinstance(label, str) or len(label) != len(several)):
        raise InputError(f"label is {label!r}; give a list with a name for each of the {len(several)} maps")
    map_layers(list(several), ax, label or [None] * len(several), zoom).finish()


def map_layers(maps: list[PoleMap], ax: Axes, labels: list[Any], zoom: Any = None) -> Layer:
    """Add the maps to the figure, and return the last one's layer."""
    name = axis_label(maps[0].parameter)
    check_colour_bar(ax, name)
    sheet = sheet_of(ax)
    earlier = [each for _, each in sheet.kept.get("maps", ())] if sheet else []
    is_critical = zoom is True or (isinstance(zoom, str) and zoom == "critical")
    view = _critical_view(earlier + maps) if is_critical else checked_zoom(zoom)
    for each, label in zip(maps, labels, strict=True):
        traits = traits_of(each.method, **{**each.fixed, "delay": each.fixed.get("delay", 0)})
        layer = join_plane(ax, f"How do the poles move with the {name}?", traits, label, each.poles)
        layer.sheet.kept.setdefault("maps", []).append((layer, each))
        shades(layer.sheet, name, each.values)
        layer.plot(ax, [], [], color="#31688e", lw=2, marker=">", ms=5, label="closed-loop poles")
        if len(each.critical_values):
            at = f"{spoken(each.parameter)} = " + ", ".join(f"{value:.4g}" for value in each.critical_values[:2])
            layer.summary = f"critical at {at}"
            style: dict[str, Any] = {"color": RED, "mec": "white", "mew": 0.6, "ms": 7, "zorder": 6}
            words = {"label": f"critical damping at {at}", "role": "critical damping"}
            layer.plot(ax, each.critical_poles, 0 * each.critical_poles, "D", **words, **style)
    _redraw_maps(layer.sheet, view)
    return layer


def _critical_view(maps: list[PoleMap]) -> tuple[complex, float]:
    """A view of the points where poles meet, and of z = 1, which gives their scale."""
    meetings = np.concatenate([each.critical_poles for each in maps])
    if not len(meetings):
        raise InputError(
            f"no two poles meet on the positive axis for these values of {maps[0].parameter}; "
            "widen their range, or give zoom=(centre, radius)"
        )
    low, high = min(meetings.min(), 1), max(meetings.max(), 1)
    return complex(0.7 * low + 0.3 * high), max(1.2 * float(high - low), 1e-6)


def _redraw_maps(sheet: Sheet, zoom: tuple[complex, float] | None) -> None:
    """Each new result can change the view, the colour bar's range, and whether a map is alone."""
    ax, (centre, radius) = sheet.panels[0], frame(sheet, zoom)
    for artist in sheet.kept.get("curves", ()):
        artist.remove()
    before = {*ax.lines, *ax.collections}
    maps = sheet.kept.get("maps", ())
    for place, (layer, pole_map) in enumerate(maps):
        bar = sheet.kept["bar"].mappable
        values, poles = branches(pole_map, centre, radius)
        # Branches share the real axis, so the earlier ones are wider, and show on both sides of the later.
        width = weight() * (2.4 if len(maps) == 1 else np.interp(place, [0, len(maps) - 1], [3.6, 1.4]))
        colours = bar.to_rgba(values) if len(maps) == 1 else np.full(len(values), layer.colour)
        _curves(ax, poles, colours, width, centre, radius)
        _arrowheads(ax, poles, colours, centre, radius)
        if len(maps) > 1 or len(values) == 1:
            _dots(ax, values, poles, bar)
        _open_loop(ax, pole_map, bar, layer.colour if len(maps) > 1 else "black", [each for _, each in maps])
    sheet.kept["curves"] = [artist for artist in (*ax.lines, *ax.collections) if artist not in before]


def _xy(points: Array) -> Array:
    return np.stack([points.real, points.imag], axis=-1)


def _curves(ax: Axes, poles: Array, colours: Array, width: float, centre: complex, radius: float) -> None:
    steps = np.stack([poles[:-1], poles[1:]], axis=-1)
    # A pole that passes through infinity comes back on the other side, and no line may join the two.
    is_near = np.abs(steps - centre).min(axis=-1) < 1.5 * radius
    rows, columns = np.nonzero(is_near & np.isfinite(bounded(steps)).all(axis=-1))
    segments: Any = _xy(steps[rows, columns])
    lines = LineCollection(segments, colors=list(colours[rows]), linewidths=width, capstyle="round", zorder=2)
    ax.add_collection(lines, autolim=False)


def _arrowheads(ax: Axes, poles: Array, colours: Array, centre: complex, radius: float) -> None:
    """Heads at even distances along what is in view of each branch, pointing the way that the parameter rises."""
    rows, tips, shapes = [], [], []
    for branch in poles.T:
        steps, offsets = np.diff(branch), branch - centre
        is_in_view = np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) < radius
        travelled = np.cumsum(np.r_[0, np.where(is_in_view[1:] & is_in_view[:-1], np.abs(steps), 0)])
        if travelled[-1] < _STRETCH * radius / 4:
            continue
        count = int(np.ceil(travelled[-1] / (_STRETCH * radius)))
        for distance in (np.arange(count) + 0.7) / count * travelled[-1]:
            row = np.searchsorted(travelled, distance) - 1
            heading = steps[row] / abs(steps[row])
            rows.append(row)
            tips.append(branch[row] + heading * (distance - travelled[row]))
            shapes.append(Path(_xy(_ARROWHEAD * heading), closed=True))
    if rows:
        placed: dict[str, Any] = {"offsets": _xy(np.array(tips)), "offset_transform": ax.transData, "zorder": 3}
        heads = PathCollection(shapes, [(11 * weight()) ** 2], facecolors=list(colours[rows]), linewidths=0, **placed)
        heads.set_transform(IdentityTransform())
        ax.add_collection(heads, autolim=False)


def _dots(ax: Axes, values: Array, poles: Array, bar: ScalarMappable) -> None:
    shares = np.asarray(bar.norm(values))
    rows = np.unique(np.abs(shares[:, None] - np.linspace(0, 1, _DOTS)).argmin(axis=0))
    colours, dots = np.repeat(bar.to_rgba(values[rows]), poles.shape[1], axis=0), poles[rows].ravel()
    # The real axis is shared by all the maps, so it gets dots only from a map that never leaves it.
    shown = (dots.imag != 0) | (not np.nan_to_num(dots.imag).any())
    dots, size = dots[shown], (5.5 * weight()) ** 2
    ax.scatter(dots.real, dots.imag, size, colours[shown], edgecolors="black", linewidths=0.5, zorder=3.5)


def _open_loop(ax: Axes, pole_map: PoleMap, bar: ScalarMappable, colour: str, everyone: list[PoleMap]) -> None:
    """Crosses and circles. One that moves with the parameter is shown at both ends, in their colours."""
    ends = [pole_map.values.argmin(), pole_map.values.argmax()]
    sizes: dict[str, Any] = {"ms": 8 * weight(), "mew": 1.6 * weight()}
    for name, style in (("poles", _POLE), ("zeros", _ZERO)):
        first, last = _roots(pole_map, name)[ends]
        if np.isfinite([first, last]).any():
            ax.plot([], [], color="black", label=f"open-loop {name}", **sizes, **style)
        for end, roots, others in zip(ends, (first, last), (last, first), strict=True):
            for root in np.unique(roots[np.isfinite(roots)]):
                is_shared = all(np.isclose(_roots(each, name), root).any() for each in everyone)
                moving = bar.to_rgba(pole_map.values[end])
                shade = ("black" if is_shared else colour) if np.isclose(others, root).any() else moving
                ax.plot(root.real, root.imag, color=shade, **sizes, **style)


def _roots(pole_map: PoleMap, name: str) -> Array:
    if name == "zeros":
        return pole_map.zeros
    return np.pad(pole_map.open_poles, ((0, 0), (0, int("delay" in pole_map.fixed))))
