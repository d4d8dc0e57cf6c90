"""Bode and Nyquist plots. python-control's own show an infinite gain margin here, and stop short of π."""

import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import one_of
from ctrl_momentum.linear.frequency import FrequencyResponse
from ctrl_momentum.plots.canvas import GREEN, GREY, RED, drawing
from ctrl_momentum.plots.layout import equal_scales, stacked
from ctrl_momentum.plots.naming import Traits, traits_of
from ctrl_momentum.plots.overlay import Layer, join


@drawing.register
def _frequency(bode: FrequencyResponse, ax: Axes, kind: str = "bode", label: str | None = None) -> None:
    paint = bode_layer if one_of("kind", kind, ("bode", "nyquist")) == "bode" else _nyquist_layer
    paint(bode, ax, label).finish()


def _traits(bode: FrequencyResponse) -> Traits:
    return traits_of(bode.method, curvature=bode.curvature, delay=bode.delay)


def _summarise(layer: Layer, bode: FrequencyResponse) -> None:
    gain = f"gain margin {bode.margins.gain:.4g}" * (not math.isnan(bode.phase_crossover))
    phase = f"phase margin {bode.margins.phase:.3g}°" * (not math.isnan(bode.margins.crossover))
    is_unstable = bode.margins.gain < 1
    layer.summary = ", ".join(filter(None, ("unstable" * is_unstable, gain, phase))) or "no margins"
    layer.answer, layer.shows_summary = "It is unstable" * is_unstable, False


def join_bode(ax: Axes, question: str, traits: Traits, label: str | None) -> Layer:
    """A layer on two panels, for the gain and for the phase."""
    return join(ax, "a Bode plot", question, traits, label, _bode_panels)


def _bode_panels(ax: Axes) -> list[Axes]:
    upper, lower = stacked(ax, (1, 1))
    upper.set(xscale="log", ylabel="gain (dB)")
    lower.set(xlabel="frequency (rad/step)", ylabel="phase (°)")
    lower.locator_params(axis="y", steps=[1, 1.5, 3, 4.5, 9, 10])
    return [upper, lower]


def bode_layer(bode: FrequencyResponse, ax: Axes, label: str | None) -> Layer:
    """The Bode plot with the margins marked."""
    layer = join_bode(ax, "How much gain and phase are to spare?", _traits(bode), label)
    _summarise(layer, bode)
    upper, lower = layer.sheet.panels
    omega, margins, degrees = bode.frequency, bode.margins, bode.degrees
    layer.plot(upper, omega, bode.decibels)
    layer.plot(lower, omega, degrees)
    upper.axhline(0, color=GREY, lw=0.8)
    lower.axhline(-180, color=GREY, lw=0.8)
    if not math.isnan(at := bode.phase_crossover):
        limit = -20 * math.log10(margins.stable_factors[1])
        # Most loops cross at π, so an earlier bar is wider, and shows on both sides of a later one.
        width = max(4.5 - 1.5 * len(layer.sheet.layers), 1)
        words = {"label": f"gain margin {margins.gain:.4g}", "role": "margin"}
        layer.plot(upper, [at, at], [limit, 0], color=RED, lw=width, marker="_", ms=9, mew=1.5, **words)
        layer.add(lower.axvline(at, color=RED, lw=0.8, ls=":"))
    if not math.isnan(at := margins.crossover):
        phase = np.interp(at, omega, degrees)
        words = {"label": f"phase margin {margins.phase:.3g}°, delay margin {margins.delay:.3g} steps"}
        layer.plot(lower, [at, at], [360 * math.floor(phase / 360) + 180, phase], color=GREEN, lw=3, **words)
        layer.add(upper.axvline(at, color=GREEN, lw=0.8, ls=":"))
    layer.widen(lower, (omega[0], 1.15 * math.pi), (max(min(degrees.min(), -180), -540) - 15, degrees.max() + 10))
    return layer


def _nyquist_layer(bode: FrequencyResponse, ax: Axes, label: str | None) -> Layer:
    """The Nyquist curve near −1, with the margins marked."""
    layer = join(ax, "a Nyquist plot", "How close does the loop pass to −1?", _traits(bode), label)
    _summarise(layer, bode)
    curve, margins = bode.response, bode.margins
    if layer.is_alone:
        circle = np.exp(1j * np.linspace(0, 2 * np.pi, 181))
        ax.plot(circle.real, circle.imag, color="#bbbbbb", lw=0.8)
        mark_minus_one(ax)
    layer.plot(ax, curve.real, curve.imag)
    reach = 2.0
    if not math.isnan(bode.phase_crossover):
        at = -1 / margins.stable_factors[1]
        reach = min(max(reach, -1.2 * at), 50)
        layer.plot(ax, [at], [0], "o", color=RED, label=f"gain margin {margins.gain:.4g}", role="gain margin")
    if not math.isnan(margins.crossover):
        point = np.interp(margins.crossover, bode.frequency, curve)
        words = {"label": f"phase margin {margins.phase:.3g}°", "role": "phase margin"}
        layer.plot(ax, [0, point.real], [0, point.imag], "-s", color=GREEN, lw=1, markevery=[1], **words)
    layer.plot(ax, curve.real, -curve.imag, "--", lw=0.8, label="negative frequencies", role="negative frequencies")
    layer.widen(ax, (-1.25 * reach, 0.75 * reach), (-0.8 * reach, 0.8 * reach))
    return layer


def mark_minus_one(ax: Axes) -> None:
    """The plane of a Nyquist plot, and its critical point."""
    ax.plot([-1], [0], "P", color="black", mec="white", mew=0.5, zorder=4, label="−1")
    ax.set(xlabel="real part", ylabel="imaginary part")
    equal_scales(ax)
    ax.grid(alpha=0.3)
