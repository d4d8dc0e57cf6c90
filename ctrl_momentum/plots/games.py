"""The complex curvatures that a method can stabilise."""

import cmath
import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.linear.complex_region import ComplexRegion
from ctrl_momentum.plots.canvas import GREY, RED, drawing, legend_below, title


@drawing.register
def _complex_region(region: ComplexRegion, ax: Axes) -> None:
    grid, rates = (region.real, region.imaginary), np.minimum(region.rates, 2)
    ax.set_facecolor("#e4e4e4")
    if rates.min() < 1:
        levels = np.unique([1 - float(f"{share * (1 - rates.min()):.2g}") for share in (0.8, 0.6, 0.4, 0.2, 0.1)])
        bands = np.r_[rates.min() * 0.99, levels, 1]
        filled = ax.contourf(*grid, rates, levels=np.unique(bands), cmap="Blues_r", alpha=0.8)
        ax.figure.colorbar(filled, ax=ax, label="local rate (lower is faster)", ticks=[*levels, 1], format="%.4g")
    if rates.min() < 1 < rates.max():
        ax.contour(*grid, rates, levels=[1], colors="black", linewidths=1.2)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.axvline(0, color=GREY, lw=0.6)
    ax.plot([], [], color="black", label="stability limit (grey is unstable)")
    values = region.eigenvalues
    ax.plot(values.real, values.imag, "o", color="black", mec="white", ms=7, zorder=4, label="eigenvalues")
    if math.isfinite(region.phase_margin):
        turn = cmath.phase(region.limit / region.weakest)
        wedge = np.r_[0, region.weakest * np.exp(1j * np.linspace(0, turn, 60)), 0]
        ax.fill(wedge.real, wedge.imag, color=RED, alpha=0.25, lw=0)
        ax.plot(wedge.real, wedge.imag, color=RED, lw=1.5, label=f"phase margin {region.phase_margin:.3g}°")
    ax.set(xlim=region.real[[0, -1]], ylim=region.imaginary[[0, -1]], aspect="equal")
    ax.set(xlabel="real part of the curvature λ", ylabel="imaginary part")
    delay = f", delay {region.delay}" if region.delay else ""
    title(ax, f"Are the eigenvalues where it converges? {'Yes' if region.stable else 'No'}", f"{region.method}{delay}")
    legend_below(ax, columns=2, drop=0.15)
