"""A limit cycle: where the Nyquist curve meets −1/N(a), beside the real run."""

import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import one_of
from ctrl_momentum.comparison.limit_cycle import LimitCycle
from ctrl_momentum.comparison.oscillation import CYCLES
from ctrl_momentum.plots.canvas import GREY, ORANGE, RED, SIZE, drawing, figure_size
from ctrl_momentum.plots.layout import cells
from ctrl_momentum.plots.naming import Traits, traits_of
from ctrl_momentum.plots.overlay import Layer, join, yes_or_no

# The run is shown for this many of its last oscillations, and for no fewer steps than this.
_OSCILLATIONS, _LEAST_STEPS = 4, 24


@figure_size.register
def _size(cycle: LimitCycle, kind: str = "both", **options: str) -> tuple[float, float]:
    return (10.5, 5.0) if kind == "both" else SIZE


@drawing.register
def _limit_cycle(cycle: LimitCycle, ax: Axes, kind: str = "both", label: str | None = None) -> None:
    traits = traits_of(cycle.method, curvature=cycle.curvature, delay=cycle.delay, x0=cycle.run.x[0, 0])
    if one_of("kind", kind, ("both", "nyquist", "run")) == "run":
        _run(cycle, ax, traits, label)
        return
    layer = join(ax, "a describing function", "Where does G meet −1/N(a)?", traits, label)
    kept = layer.sheet.kept
    if kind == "both" and "run" not in kept:
        kept["run"] = ax.figure.add_subplot(cells(ax, 1, 2, wspace=0.08 if ax.figure.get_layout_engine() else 0.4)[1])
    _nyquist(cycle, ax, layer)
    if kind == "both":
        _run(cycle, kept["run"], traits, label)


def _nyquist(cycle: LimitCycle, ax: Axes, layer: Layer) -> None:
    model, function = cycle.model, cycle.model.nonlinearity
    meetings = [-1 / crossing.gain for crossing in model.sustained if crossing.frequency]
    is_relay = function.kind == "sign"
    reach = 2 * max([-point for point in meetings] + [1.0] * (not is_relay or not meetings))
    curve = model.loop.responses(model.frequencies)[0]
    # Far outside the view, a line between two points could cut across it.
    curve[np.abs(curve) > 10 * reach] = math.nan
    ax.axhline(0, color=GREY, lw=0.6)
    layer.plot(ax, curve.real, curve.imag, label="G, the linear loop, up to π rad/step")
    # N falls from its value at rest, infinite for a relay and otherwise 1, to 0 as the amplitude grows.
    begins = 0.0 if is_relay else -1.0
    words = {"label": f"−1/N(a) of the {function.kind}; larger swings leftwards", "role": "−1/N(a)"}
    # It runs on past the view, which a later result may widen.
    layer.plot(ax, [begins, -1e3 * reach], [0, 0], color=ORANGE, lw=4, alpha=0.5, zorder=1, **words)
    layer.plot(ax, [begins], [0], "|", color=ORANGE, ms=10, mew=2)
    if meetings:
        layer.plot(
            ax, meetings, np.zeros(len(meetings)), "o", color=RED, label="sustains a cycle", role="sustains a cycle"
        )
    layer.widen(ax, (-reach, 0.3 * reach), (-0.65 * reach, 0.65 * reach))
    ax.set(xlabel="real part", ylabel="imaginary part")
    _plain_ticks(ax)
    ax.grid(alpha=0.3)
    layer.finish()


def _run(cycle: LimitCycle, ax: Axes, traits: Traits, label: str | None) -> None:
    layer = join(ax, "the run of a limit cycle", "Does the run agree?", traits, label)
    layer.answer, layer.summary = yes_or_no(cycle.agrees), cycle.outcome
    steps, x = cycle.run.kept_steps, cycle.run.x[:, 0]
    if cycle.outcome == CYCLES:
        shown = slice(-max(int(_OSCILLATIONS * cycle.observed_period), _LEAST_STEPS), None)
        layer.summary = _figures(cycle.observed_amplitude, cycle.observed_period)
    else:
        moving = np.flatnonzero(np.abs(x - x[-1]) > 1e-3 * np.ptp(x))
        shown = slice(max(int(1.2 * moving.max(initial=0)), _LEAST_STEPS))
    # Runs end at different steps, so each is counted from where its stretch begins.
    first = steps[shown][0]
    steps, x = steps[shown] - first, x[shown]
    real = "real run" + f", from step {first:,}" * bool(first)
    layer.plot(ax, steps, x, marker="." if len(x) <= 120 else "", label=f"{real}: {layer.summary}")
    if cycle.outcome == CYCLES and 0 < cycle.amplitude < math.inf:
        band = (x.max() + x.min()) / 2 + np.array([-1, 1]) * cycle.amplitude
        words = f"predicted ({cycle.source}): {_figures(cycle.amplitude, cycle.period)}"
        edges = [0, steps[-1], math.nan, 0, steps[-1]], [band[0], band[0], math.nan, band[1], band[1]]
        layer.plot(ax, *edges, "--", color=RED, lw=1.2, label=words, role="predicted")
    ax.set(xlabel="step", ylabel="iterate")
    _plain_ticks(ax)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    layer.finish()


def _plain_ticks(ax: Axes) -> None:
    """Each tick with its own exponent, since a common one would stand in the title's place."""
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.6g}")
    ax.locator_params(axis="x", nbins=4)


def _figures(amplitude: float, period: float) -> str:
    return f"amplitude {amplitude:.4g}, period {period:.3g}"
