"""A limit cycle: where the Nyquist curve meets −1/N(a), beside the real run."""

import math

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import one_of
from ctrl_momentum.comparison.limit_cycle import LimitCycle
from ctrl_momentum.comparison.oscillation import CYCLES
from ctrl_momentum.plots.canvas import BLUE, GREY, ORANGE, RED, drawing, legend_below, literal, title

# The run is shown for this many of its last oscillations, and for no fewer steps than this.
_OSCILLATIONS, _LEAST_STEPS = 4, 24


@drawing.register
def _limit_cycle(cycle: LimitCycle, ax: Axes, kind: str = "both") -> None:
    subject = f"{cycle.method} at λ = {cycle.curvature:.4g}" + f", delay {cycle.delay}" * bool(cycle.delay)
    run_question = f"Does the run agree? {'Yes' if cycle.agrees else 'No'}"
    panels = {"nyquist": (_nyquist, "Where does G meet −1/N(a)?"), "run": (_run, run_question)}
    if one_of("kind", kind, ("both", *panels)) in panels:
        paint, question = panels[kind]
        paint(cycle, ax)
        title(ax, question, subject)
        return
    if len(ax.figure.axes) == 1:
        ax.figure.suptitle(literal(subject), fontsize=9, wrap=True)
    place = ax.get_subplotspec()
    assert place is not None
    halves = place.subgridspec(1, 2)
    ax.set_subplotspec(halves[0])
    for half, (paint, question) in zip((ax, ax.figure.add_subplot(halves[1])), panels.values(), strict=True):
        paint(cycle, half)
        title(half, question)


def _nyquist(cycle: LimitCycle, ax: Axes) -> None:
    model, function = cycle.model, cycle.model.nonlinearity
    meetings = [-1 / crossing.gain for crossing in model.sustained if crossing.frequency]
    is_relay = function.kind == "sign"
    reach = 2 * max([-point for point in meetings] + [1.0] * (not is_relay or not meetings))
    curve = model.loop.responses(model.frequencies)[0]
    # Far outside the view, a line between two points could cut across it.
    curve[np.abs(curve) > 10 * reach] = math.nan
    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot(curve.real, curve.imag, color=BLUE, label="G, the linear loop, up to π rad/step")
    # N falls from its value at rest, infinite for a relay and otherwise 1, to 0 as the amplitude grows.
    begins = 0.0 if is_relay else -1.0
    ax.plot(
        [begins, -reach],
        [0, 0],
        color=ORANGE,
        lw=2.5,
        zorder=1,
        label=f"−1/N(a) of the {function.kind}, a rising leftwards",
    )
    ax.plot([begins], [0], "|", color=ORANGE, ms=10, mew=2)
    if meetings:
        ax.plot(meetings, np.zeros(len(meetings)), "o", color=RED, label="sustains a cycle")
    ax.set(xlim=(-reach, 0.3 * reach), ylim=(-0.65 * reach, 0.65 * reach), xlabel="real part", ylabel="imaginary part")
    _plain_ticks(ax)
    ax.grid(alpha=0.3)
    legend_below(ax, columns=1, drop=0.17)


def _run(cycle: LimitCycle, ax: Axes) -> None:
    steps, x, label = cycle.run.kept_steps, cycle.run.x[:, 0], f"real run: {cycle.outcome}"
    if cycle.outcome == CYCLES:
        shown = slice(-max(int(_OSCILLATIONS * cycle.observed_period), _LEAST_STEPS), None)
        label = f"real run: {_figures(cycle.observed_amplitude, cycle.observed_period)}"
    else:
        moving = np.flatnonzero(np.abs(x - x[-1]) > 1e-3 * np.ptp(x))
        shown = slice(max(int(1.2 * moving.max(initial=0)), _LEAST_STEPS))
    steps, x = steps[shown], x[shown]
    ax.plot(steps, x, color=BLUE, marker="." if len(x) <= 120 else "", label=label)
    if cycle.outcome == CYCLES and 0 < cycle.amplitude < math.inf:
        band = (x.max() + x.min()) / 2 + np.array([-1, 1]) * cycle.amplitude
        label = literal(f"predicted: {_figures(cycle.amplitude, cycle.period)}\n({cycle.source})")
        ax.hlines(band, steps[0], steps[-1], color=RED, ls="--", lw=1.2, label=label)
    ax.set(xlabel="step", ylabel="iterate")
    _plain_ticks(ax)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    legend_below(ax, columns=1, drop=0.17)


def _plain_ticks(ax: Axes) -> None:
    """Each tick with its own exponent, since a common one would stand in the title's place."""
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.6g}")
    ax.locator_params(axis="x", nbins=4)


def _figures(amplitude: float, period: float) -> str:
    return f"amplitude {amplitude:.4g}, period {period:.3g}"
