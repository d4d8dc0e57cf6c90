"""A real run, split into the proportional, integral and derivative parts of its controller."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, RED, drawing
from ctrl_momentum.plots.naming import run_traits
from ctrl_momentum.plots.overlay import join
from ctrl_momentum.runs.run import Run
from ctrl_momentum.synthesis.textbook import PIDGains, pid_gains

# The parts cancel, so their sum matches the run only to this share of the largest, in double precision.
_MATCH = 1e-8
# The figure ends a little after the parts have come within this share of their range from where they end.
_AT_REST = 2e-3
# More rings than this would hide the curve under them.
_MOST_RINGS = 40


def parts(gains: PIDGains, errors: Array) -> Array:
    """Rows of P, I and D, each from 0 at the start, for these values of −gradient."""
    changes = (1 - gains.beta) * np.diff(errors, prepend=0)
    filtered = np.array(list(itertools.accumulate(changes, lambda kept, change: gains.beta * kept + change)))
    return np.pad([gains.kp * errors, gains.ki * np.cumsum(errors), gains.kd * filtered], ((0, 0), (1, 0)))


@drawing.register
def _gains(gains: PIDGains, ax: Axes) -> None:
    raise InputError('gains alone have no figure; draw their parts in a run, by simulate(...).plot(kind="pid")')


def draw_parts(run: Run, ax: Axes, coordinate: int, label: str | None) -> None:
    """The parts come from the gains and the gradients alone, so that their sum is a check against the run."""
    gains, coordinate = pid_gains(run.method), whole("coordinate", coordinate, most=len(run.final) - 1)
    if len(run.query) < 2 or len(run.x) <= run.steps:
        raise InputError(f"this run kept {len(run.x)} of its iterates; the PID parts need every step, and at least 2")
    moved = run.query[:, coordinate] - run.query[0, coordinate]
    with np.errstate(all="ignore"):
        terms = parts(gains, -run.problem.gradients(run.query[:-1])[:, coordinate])
        allowed = max(_MATCH, 1e3 * run.problem.round_off) * max(np.abs(terms).max(), np.abs(run.query).max())
        is_matched = np.abs(terms.sum(axis=0) - moved).max() <= allowed
    if not is_matched:
        raise InputError(
            "the PID parts of the problem's gradients do not add up to this run. Draw one that starts at rest, with no "
            "noise, batches, delay, drift, schedule or proximal term"
        )
    is_moving = np.abs(terms - terms[:, -1:]).max(axis=0) > _AT_REST * np.ptp(terms)
    steps = np.arange(len(moved))[: max(int(1.2 * np.flatnonzero(is_moving).max(initial=0)), 10)]
    traits = run_traits(run)
    traits |= {"coordinate": str(coordinate)} if len(run.final) > 1 else {}
    layer = join(ax, "the parts of a PID controller", "What do P, I and D each add to the run?", traits, label)
    layer.summary = f"kp = {gains.kp:.3g}, ki = {gains.ki:.3g}, kd = {gains.kd:.3g}"
    layer.plot(ax, steps, terms.sum(axis=0)[steps], color="black", label="P + I + D", role="P + I + D", zorder=3)
    styles = (("P", gains.kp, RED, "--"), ("I", gains.ki, BLUE, "-."), ("D", gains.kd, GREEN, ":"))
    for term, (name, gain, colour, dashes) in zip(terms, styles, strict=True):
        layer.plot(
            ax, steps, term[steps], color=colour, ls=dashes, label=f"{name}, k{name.lower()} = {gain:.3g}", role=name
        )
    rings = steps[:: len(steps) // _MOST_RINGS | 1]
    layer.plot(ax, rings, moved[rings], "o", color="black", mfc="none", ms=5, label="real run", role="real run")
    ax.axhline(0, color=GREY, lw=0.6, zorder=0)
    ax.set(xlabel="step", ylabel="move from the start")
    ax.grid(alpha=0.3)
    layer.finish()
