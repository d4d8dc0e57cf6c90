"""Where things go: panels, colour bars, and the room that text may take."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.gridspec import GridSpecFromSubplotSpec
from matplotlib.transforms import Bbox

from ctrl_momentum.checks import InputError
from ctrl_momentum.plots.canvas import points
from ctrl_momentum.plots.ticks import plain_log_ticks

# The ticks and the label beside the axes take this many ems of a panel's width.
_MARGIN = 5.0
# A title of two lines, the ticks and the label under them take this many ems of its height.
_LETTERING = 6.5
#: A colour bar's left, bottom, width and height, as shares of its axes. It stops short of a wide title.
BAR_BOX = (1.04, 0.05, 0.05, 0.9)


def cells(ax: Axes, rows: int, columns: int, **options: Any) -> Any:
    """Divide the place of `ax` into a grid, move it to the first cell, and return the grid."""
    place = ax.get_subplotspec()
    if place is None:
        raise InputError("this figure has several panels, and these axes are in no grid; make them by plt.subplots")
    grid = place.subgridspec(rows, columns, **options)
    ax.set_subplotspec(grid[0])
    return grid


def stacked(ax: Axes, heights: tuple[float, ...]) -> list[Axes]:
    """Panels, one under another with the same x axis, in the place of `ax`, which is the first."""
    grid = cells(ax, len(heights), 1, height_ratios=heights)
    panels = [ax, *(ax.figure.add_subplot(grid[row], sharex=ax) for row in range(1, len(heights)))]
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.tick_params(which="both", labelbottom=panel is panels[-1])
    return panels


class _Footprint(Artist):
    """Nothing to see: the box that the lettering would take if the axes filled their cell.

    Axes with equal scales leave part of their cell empty. The layout takes that for room to spare, and its next pass
    pushes the title or the legend off the page.
    """

    bar: Any = None
    #: The width, in points, of a legend that stands beside the axes.
    legend_width = 0.0

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        ax: Any = self.axes
        cell = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        labels = (ax.xaxis.label, ax.yaxis.label) * ax.axison
        parts = [part for part in (ax.title, *labels, ax.get_legend()) if part]
        lettered = Bbox.union([ax.bbox, *(part.get_window_extent(renderer) for part in parts)])
        left = cell.x0 - (ax.bbox.x0 - ax.yaxis.label.get_window_extent(renderer).x0) * ax.axison
        beside = [child.get_tightbbox(renderer) for child in ax.child_axes]
        beside += [ax.get_legend().get_window_extent(renderer)] if self.legend_width and ax.get_legend() else []
        right = cell.x1 + max(box.x1 for box in (ax.bbox, *beside)) - ax.bbox.x1
        return Bbox([[left, cell.y0 + lettered.y0 - ax.bbox.y0], [right, cell.y1 + lettered.y1 - ax.bbox.y1]])


def _present_footprint(ax: Axes) -> _Footprint | None:
    return next((artist for artist in ax.artists if isinstance(artist, _Footprint)), None)


def _footprint(ax: Axes) -> _Footprint:
    if (footprint := _present_footprint(ax)) is None:
        footprint = _Footprint()
        ax.add_artist(footprint).set_clip_on(False)
    return footprint


def equal_scales(ax: Axes) -> None:
    """So that a circle is round."""
    ax.set(aspect="equal", anchor="N")
    _footprint(ax)


def colour_bar(ax: Axes, shaded: Any, label: str, **options: Any) -> Any:
    """An inset keeps close to axes that leave part of their cell empty, but only a layout engine makes room for it."""
    if ax.figure.get_layout_engine() is None:
        options |= {"ax": ax, "shrink": BAR_BOX[3], "panchor": (0.5, 1.0)}
    else:
        options["cax"] = ax.inset_axes(BAR_BOX)
        options["cax"].set(box_aspect=20, anchor="W", label="<colorbar>")
    bar = ax.figure.colorbar(shaded, label=label, **options)
    plain_log_ticks(bar.ax.yaxis)
    _footprint(ax).bar = bar
    return bar


def has_colour_bar(ax: Axes) -> bool:
    footprint = _present_footprint(ax)
    return bool(footprint and footprint.bar and footprint.bar.ax in (*ax.figure.axes, *ax.child_axes))


def set_legend_width(ax: Axes, width: float) -> None:
    """Take this many points beside the axes for their legend; 0 if it is under them."""
    if footprint := _present_footprint(ax):
        footprint.legend_width = width


def headroom(ax: Axes) -> float:
    """An estimate of the height, in points, that the axes and a legend under them share."""
    place = ax.get_subplotspec()
    rows = place.get_topmost_subplotspec() if place else None
    heights = np.asarray(rows.get_gridspec().get_height_ratios() if rows else [1.0])
    share = heights[rows.rowspan].sum() / heights.sum() if rows else ax.get_position(original=True).height
    return float(share * 72 * ax.figure.bbox.height / ax.figure.dpi - _LETTERING * points("medium"))


def room(ax: Axes) -> float:
    """The width, in points, that text centred on `ax` may take. The layout has not yet run, so it is an estimate."""
    share, place, figure = ax.get_position(original=True).width, ax.get_subplotspec(), ax.figure
    width = 72 * figure.bbox.width / figure.dpi
    if place is None or figure.get_layout_engine() is None:
        return float(share * width + _MARGIN * points("medium") / 2)
    cell = place.get_topmost_subplotspec()
    columns = np.asarray(cell.get_gridspec().get_width_ratios())
    share = columns[cell.colspan].sum() / columns.sum()
    if cell is not place:
        share *= len(place.colspan) / place.get_gridspec().ncols
    footprint = _present_footprint(ax)
    return float(share * width - _MARGIN * points("medium") - (footprint.legend_width if footprint else 0))


class _OverLegend(GridSpecFromSubplotSpec):
    """Two rows: the axes, and the room for their legend."""


def make_room(ax: Axes, height: float) -> None:
    """In a figure with no layout engine, the axes give up the legend's height, as they give a colour bar its width."""
    if (place := ax.get_subplotspec()) is None:
        return
    rows = place.get_gridspec()
    if not isinstance(rows, _OverLegend):
        rows = _OverLegend(2, 1, place, hspace=0)
    share = min(height / rows[:].get_position(ax.figure).height, 0.5)  # type: ignore[arg-type]
    rows.set_height_ratios([1 - share, share])
    ax.set_subplotspec(rows[0])
