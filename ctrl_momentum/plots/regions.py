"""What maps of the rate share: a stable region with its edge, shaded by the rate while it is alone."""

from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from ctrl_momentum.checks import Array
from ctrl_momentum.plots.canvas import UNSTABLE
from ctrl_momentum.plots.layout import colour_bar
from ctrl_momentum.plots.overlay import Layer


def stable_region(
    layer: Layer, x: Array, y: Array, rates: Array, shares: tuple[float, ...], shades: str, edge: str
) -> None:
    """`rates` has a row for each y. Bands part at these `shares` of the best 1 − rate, and `edge` labels the limit."""
    ax, rates = layer.sheet.panels[0], np.minimum(rates, 2)
    outline = np.empty((0, 2))
    if rates.min() < 1 < rates.max():
        contour = ax.contour(x, y, rates, levels=[1])
        outline = np.vstack([np.vstack([piece, [np.nan, np.nan]]) for piece in contour.allsegs[0]])
        contour.remove()
    layer.plot(ax, *outline.T, color="black", lw=1.4, label=edge)
    if layer.is_alone:
        ground = ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, color=UNSTABLE, zorder=0))
        layer.while_alone.append(ground)
    if rates.min() < 1:
        ax.contourf(x, y, rates, levels=[-1, 1], colors=[layer.colour], alpha=0.15, zorder=0.5)
        if layer.is_alone:
            layer.while_alone += _bands(layer, x, y, rates, shares, shades)
    if len(layer.sheet.layers) == 2:
        ax.fill([], [], color="black", alpha=0.15, lw=0, label="stable")
    layer.widen(ax, (x[0], x[-1]), (y[0], y[-1]))


def _bands(layer: Layer, x: Array, y: Array, rates: Array, shares: tuple[float, ...], shades: str) -> list[Any]:
    ax, gap = layer.sheet.panels[0], 1 - rates.min()
    levels = np.unique([1 - float(f"{share * gap:.2g}") for share in shares])
    levels = np.unique(np.r_[min(1 - 1.02 * gap, levels[0]), levels, 1])
    filled = ax.contourf(x, y, rates, levels=levels, cmap=shades)
    digits = int(np.clip(2 - np.log10(gap), 2, 10)) + 1
    bar = colour_bar(ax, filled, "local rate", ticks=levels[1:], format=f"%.{digits}f")
    return [filled, bar]
