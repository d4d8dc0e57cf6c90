"""Bode and Nyquist plots. python-control's own show an infinite gain margin here, and stop short of π."""

import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import one_of
from ctrl_momentum.linear.frequency import FrequencyResponse
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, RED, drawing, legend, legend_below, title


@drawing.register
def _frequency(bode: FrequencyResponse, ax: Axes, kind: str = "bode") -> None:
    if one_of("kind", kind, ("bode", "nyquist")) == "bode":
        draw_bode(bode, ax)
    else:
        title(ax, "How close does the loop pass to −1?", _subject(bode))
        nyquist(bode, ax)
        legend_below(ax)


def _subject(bode: FrequencyResponse) -> str:
    return f"{bode.method} at λ = {bode.curvature:.4g}"


def bode_axes(upper: Axes) -> tuple[Axes, Axes]:
    """Split the axes into one for the gain and one for the phase."""
    place = upper.get_subplotspec()
    assert place is not None
    halves = place.subgridspec(2, 1)
    upper.set_subplotspec(halves[0])
    lower = upper.figure.add_subplot(halves[1], sharex=upper)
    upper.set(ylabel="gain (dB)")
    upper.tick_params(labelbottom=False)
    lower.set(xlabel="frequency (rad/step)", ylabel="phase (degrees)")
    for ax in (upper, lower):
        ax.grid(alpha=0.3)
    return upper, lower


def draw_bode(bode: FrequencyResponse, ax: Axes) -> tuple[Axes, Axes]:
    """The Bode plot with the margins marked. Returns the axes of the gain and of the phase."""
    title(ax, "How much gain and phase are to spare?", _subject(bode))
    upper, lower = bode_axes(ax)
    omega, margins, degrees = bode.frequency, bode.margins, bode.degrees
    upper.semilogx(omega, bode.decibels, color=BLUE)
    lower.semilogx(omega, degrees, color=BLUE)
    upper.axhline(0, color=GREY, lw=0.8)
    lower.axhline(-180, color=GREY, lw=0.8)
    if not math.isnan(at := bode.phase_crossover):
        limit = -20 * math.log10(margins.stable_factors[1])
        upper.plot([at, at], [limit, 0], color=RED, lw=2.5, label=f"gain margin {margins.gain:.4g}")
        lower.axvline(at, color=RED, lw=0.8, ls=":")
        legend(upper, loc="lower left")
    if not math.isnan(at := margins.crossover):
        phase = np.interp(at, omega, degrees)
        label = f"phase margin {margins.phase:.3g}°, delay margin {margins.delay:.3g} steps"
        lower.plot([at, at], [360 * math.floor(phase / 360) + 180, phase], color=GREEN, lw=2.5, label=label)
        upper.axvline(at, color=GREEN, lw=0.8, ls=":")
        legend(lower, loc="lower left")
    span = (max(min(degrees.min(), -180), -540) - 30, degrees.max() + 10)
    lower.set(xlim=(omega[0], 1.15 * math.pi), ylim=span)
    return upper, lower


def nyquist(bode: FrequencyResponse, ax: Axes) -> None:
    """The Nyquist curve near −1, with the margins marked."""
    curve, margins = bode.response, bode.margins
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 181))
    ax.plot(circle.real, circle.imag, color="#bbbbbb", lw=0.8)
    ax.plot(curve.real, curve.imag, color=BLUE)
    ax.plot(curve.real, -curve.imag, color=BLUE, lw=0.8, ls="--")
    ax.plot([-1], [0], "+", color="black", ms=11, mew=2)
    reach = 2.0
    if not math.isnan(bode.phase_crossover):
        at = -1 / margins.stable_factors[1]
        reach = min(max(reach, -1.2 * at), 50)
        ax.plot([at], [0], "o", color=RED, label=f"gain margin {margins.gain:.4g}")
    if not math.isnan(margins.crossover):
        point = np.interp(margins.crossover, bode.frequency, curve)
        ax.plot(
            [0, point.real],
            [0, point.imag],
            "-o",
            color=GREEN,
            markevery=[1],
            label=f"phase margin {margins.phase:.3g}°",
        )
    ax.plot([], [], "--", color=BLUE, lw=0.8, label="negative frequencies")
    ax.set(xlim=(-1.25 * reach, 0.75 * reach), ylim=(-0.8 * reach, 0.8 * reach), aspect="equal")
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.grid(alpha=0.3)
