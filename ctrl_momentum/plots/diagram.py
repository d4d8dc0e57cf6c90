"""The cascade's block diagram."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from ctrl_momentum.linear.double_loop import Cascade
from ctrl_momentum.plots.canvas import BLUE, GREEN, RED, drawing, figure_size, points, weight
from ctrl_momentum.plots.layout import equal_scales, room
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import occupy

_COLOURS = {"position": BLUE, "velocity": RED, "feedforward": GREEN, "plant": "black"}
# The diagram is this many ems wide when its longest words just fit their boxes.
_EMS = 60


@figure_size.register
def _size(loops: Cascade) -> tuple[float, float]:
    return 11, 3.9


@drawing.register
def _cascade(loops: Cascade, ax: Axes) -> None:
    parts = loops.schematic
    traits = traits_of(loops.method, curvature=loops.curvature)
    layer = occupy(ax, "a block diagram", "Where are the two loops in momentum?", traits)
    high = 72 * ax.get_position(original=True).height * ax.figure.bbox.height / ax.figure.dpi
    size = min(points("medium"), min(room(ax), high * np.ptp(parts.limits[0]) / np.ptp(parts.limits[1])) / _EMS)
    for x, y, text, loop in parts.boxes:
        corner = (x - parts.box[0] / 2, y - parts.box[1] / 2)
        ax.add_patch(Rectangle(corner, *parts.box, fc="white", ec=_COLOURS[loop], lw=1.4 * weight()))
        ax.text(x, y, text, ha="center", va="center", fontsize=size)
    for x, y in parts.junctions:
        ax.add_patch(Circle((x, y), parts.radius, fc="white", ec="black"))
    for corners, loop in parts.wires:
        ax.plot(*zip(*corners, strict=True), color=_COLOURS[loop], lw=1.1 * weight(), zorder=0)
        arrow = {"arrowstyle": "-|>", "color": _COLOURS[loop], "shrinkA": 0, "shrinkB": 0, "mutation_scale": size}
        ax.annotate("", corners[-1], corners[-2], arrowprops=arrow)
    for x, y, text, loop in parts.labels:
        ax.text(x, y, text, ha="center", va="center", fontsize=size, color=_COLOURS[loop])
    ax.set(xlim=parts.limits[0], ylim=parts.limits[1])
    equal_scales(ax)
    ax.set_axis_off()
    layer.finish()
