"""Poles and zeros in the z-plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from ctrl_momentum.linear.locus import PoleMap
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.linear.systems import damping_curve
from ctrl_momentum.plots.canvas import BLUE, GREY, RED, axis_label, drawing, is_geometric, legend_below, title
from ctrl_momentum.results import readable


def z_plane(ax: Axes, points: Any) -> None:
    """The unit circle and the curves of constant damping ratio, in a square view that holds `points`."""
    ax.plot(damping_curve(0).real, damping_curve(0).imag, color="black", lw=1)
    for ratio in (0.1, 0.3, 0.5, 0.8):
        spiral = damping_curve(ratio)
        ax.plot(spiral.real, spiral.imag, color="#cccccc", lw=0.7, zorder=0)
        place = spiral[270]
        ax.text(place.real, place.imag, f"ζ = {ratio}", color=GREY, fontsize=7, ha="center", va="bottom", zorder=1)
    ax.axhline(0, color="#cccccc", lw=0.7, zorder=0)
    reach = float(np.clip(1.08 * np.nanmax(np.abs(points), initial=0), 1.12, 4))
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="real part", ylabel="imaginary part")


@drawing.register
def _loop(loop: FeedbackLoop, ax: Axes) -> None:
    z_plane(ax, loop.poles)
    ax.plot(loop.poles.real, loop.poles.imag, "x", color=BLUE if loop.stable else RED, ms=9, mew=2, label="poles")
    if len(loop.zeros):
        ax.plot(loop.zeros.real, loop.zeros.imag, "o", color="black", mfc="none", ms=8, label="open-loop zeros")
    title(ax, f"Where are the poles? Rate {readable(loop.rate)}", f"{loop.method} at λ = {loop.curvature:.4g}")
    legend_below(ax)


@drawing.register
def _map(pole_map: PoleMap, ax: Axes) -> None:
    z_plane(ax, pole_map.poles)
    low, high = pole_map.values.min(), pole_map.values.max()
    shade: dict[str, Any] = {
        "cmap": "viridis",
        "norm": (LogNorm if is_geometric(pole_map.values) else Normalize)(low, high),
    }
    values = np.broadcast_to(pole_map.values[:, None], pole_map.poles.shape)
    poles = ax.scatter(pole_map.poles.real, pole_map.poles.imag, c=values, marker="x", s=22, lw=1.2, zorder=3, **shade)
    ax.plot([], [], "x", color="black", label="poles")
    known = np.isfinite(pole_map.zeros)
    if known.any():
        colours = poles.to_rgba(values[:, : known.shape[1]][known])
        ax.scatter(
            pole_map.zeros[known].real, pole_map.zeros[known].imag, s=42, fc="none", ec=colours, lw=0.9, zorder=2
        )
        ax.plot([], [], "o", color="black", mfc="none", label="open-loop zeros")
    name = axis_label(pole_map.parameter)
    if len(pole_map.critical_values):
        at = ", ".join(f"{value:.4g}" for value in pole_map.critical_values[:2])
        label = f"critical damping at {at}"
        ax.plot(pole_map.critical_poles, 0 * pole_map.critical_poles, "D", color=RED, ms=6, zorder=4, label=label)
    ax.figure.colorbar(poles, ax=ax, label=name)
    fixed = ", ".join(f"{key} {value:.4g}" for key, value in pole_map.fixed.items() if value and np.ndim(value) == 0)
    title(ax, f"How do the poles move with the {name}?", f"{pole_map.method}, {fixed}")
    legend_below(ax)
