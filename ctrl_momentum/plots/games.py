"""The complex curvatures that a method can stabilise."""

import cmath
import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.linear.complex_region import ComplexRegion
from ctrl_momentum.plots.canvas import GREY, RED, drawing
from ctrl_momentum.plots.layout import equal_scales
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import join, yes_or_no
from ctrl_momentum.plots.regions import stable_region


@drawing.register
def _complex_region(region: ComplexRegion, ax: Axes, label: str | None = None) -> None:
    traits = traits_of(region.method, delay=region.delay)
    layer = join(ax, "the plane of curvatures", "Are the eigenvalues where it converges?", traits, label)
    layer.answer, layer.summary = yes_or_no(region.stable), "converges" if region.stable else "does not converge"
    shares, edge = (0.8, 0.6, 0.4, 0.2, 0.1), "stability limit (grey is unstable)"
    stable_region(layer, region.real, region.imaginary, region.rates, shares, "Blues_r", edge)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.axvline(0, color=GREY, lw=0.6)
    values = region.eigenvalues
    words = {"label": "eigenvalues", "role": "eigenvalues"}
    layer.plot(ax, values.real, values.imag, "o", color="black", mec="white", ms=7, zorder=4, **words)
    if math.isfinite(region.phase_margin):
        turn = cmath.phase(region.limit / region.weakest)
        wedge = np.r_[0, region.weakest * np.exp(1j * np.linspace(0, turn, 60)), 0]
        margin = f"phase margin {region.phase_margin:.3g}°"
        layer.summary += f", {margin}"
        if layer.is_alone:
            layer.while_alone += ax.fill(wedge.real, wedge.imag, color=RED, alpha=0.25, lw=0)
        layer.plot(ax, wedge.real, wedge.imag, "--", color=RED, label=margin, role="phase margin")
    ax.set(xlabel="real part of the curvature λ", ylabel="imaginary part")
    equal_scales(ax)
    layer.finish()
