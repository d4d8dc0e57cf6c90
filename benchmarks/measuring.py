"""python-control and the experiments against an oracle on many seeded loops, and how long they take."""

import itertools
import statistics
import sys

import numpy as np

import ctrl_momentum as cm
from benchmarks.timing import CLI, SCRATCH, command, header, row, span, timed
from tests import oracles
from tests.rules import Untraceable

UNIT = cm.Quadratic([1.0])


def gap(values, expected) -> float:
    """The greatest relative error. A figure that neither side has is no error."""
    values, expected = np.array(values, float), np.array(expected, float)
    is_same = (values == expected) | (np.isnan(values) & np.isnan(expected))
    with np.errstate(all="ignore"):
        return float(np.where(is_same, 0, np.nan_to_num(np.abs(values / expected - 1), nan=np.inf)).max())


def loop_figures(loop: cm.FeedbackLoop) -> list[float]:
    info, margins = loop.step_info(), loop.margins
    return [abs(loop.poles[0]), margins.gain, margins.phase, margins.delay, 100 + info.overshoot, info.settling_steps]


def oracle_figures(setting: tuple[float, float, float, int]) -> list[float]:
    """Without step figures where the response is too long to filter."""
    rate = oracles.family_rate(*setting)
    figures = [rate, *oracles.family_margins(*setting)]
    if rate > 1 - 1e-4:
        return figures
    step = oracles.family_step(*setting, int(30 / (1 - rate)) + 100)
    return [*figures, 100 * max(step.max(), 1), np.flatnonzero(np.abs(step - 1) >= 0.02)[-1] + 1]


def agreement() -> None:
    header("Check", "Loops", "Greatest relative error")
    to_formulas, to_oracle, stepped = [], [], 0
    for setting in oracles.random_loops(2000, seed=101):
        loop = cm.feedback_loop(cm.GeneralMomentum(*setting[:3]), delay=setting[3])
        figures, expected = loop_figures(loop), oracle_figures(setting)
        to_formulas.append(gap(figures, loop_figures(loop.formulas)))
        to_oracle.append(gap(figures[: len(expected)], expected))
        stepped += loop.step_info().source == "python-control"
    row(f"python-control against the formulas ({stepped} stepped by it)", len(to_formulas), f"{max(to_formulas):.1e}")
    row("python-control against the oracle", len(to_oracle), f"{max(to_oracle):.1e}")
    fractions, wholes, times = [], [], []
    stable = (setting for setting in oracles.random_loops(5000, seed=102) if oracles.family_rate(*setting) < 1 - 1e-4)
    for *parameters, delay in itertools.islice(stable, 300):
        loop = cm.feedback_loop(cm.GeneralMomentum(*parameters), delay=delay)
        seen = cm.measure(Untraceable(*parameters), UNIT, delay)
        times.append(timed(seen.to_dict)[0])
        measured = 1 - seen.rate, seen.margins.gain, seen.margins.phase
        fractions.append(gap(measured, [1 - loop.rate, loop.margins.gain, loop.margins.phase]))
        wholes.append(gap([seen.max_delay, seen.settling_steps], [loop.max_delay, loop.step_info().settling_steps]))
    row("measured 1 − ρ and margins against the predicted", len(fractions), f"{max(fractions):.1e}")
    row("measured longest delay and settling step", len(wholes), f"{max(wholes):.1e}")
    quick = sum(time < 0.2 for time in times)
    print(
        f"\nEvery figure of one such loop: median {span(statistics.median(times))}, worst {span(max(times))};", end=""
    )
    print(f" {quick} of {len(times)} under 0.2 s.\n")


def speed() -> None:
    header("Work", "Time", "Times `import control`")

    def median(work) -> float:
        work()
        return statistics.median(timed(work)[0] for _ in range(5))

    for label, method, problem in (
        ("one curvature, (0.1, 0.9)", Untraceable(0.1, 0.9), UNIT),
        ("one curvature, (0.01, 0.3)", Untraceable(0.01, 0.3), UNIT),
        ("one curvature, (1e-4, 0.9), with a longest delay of 1,561", Untraceable(1e-4, 0.9), UNIT),
        ("100,000 curvatures", Untraceable(0.1, 0.9), cm.Quadratic(np.linspace(0.1, 9, 100_000))),
    ):
        row(f"`measure`, {label}", span(median(lambda m=method, p=problem: cm.measure(m, p).to_dict())), "")
    base = median(lambda: command(sys.executable, "-c", "import control"))
    report = [*CLI, "report", "--eigenvalues", "0.01,0.2,1", "--step-size", "1", "--beta", "0.9"]
    for label, arguments in (
        ("with the table", report),
        ("and the page", [*report, "--out", SCRATCH / "measured"]),
        ("with a delay of 230, tuned", [*CLI, "report", "--eigenvalues", "0.03,1,7", "--delay", 230]),
    ):
        spent = median(lambda arguments=arguments: command(*arguments))
        row(f"`report` {label}", span(spent), f"{spent / base:.2f}")


def main() -> None:
    agreement()
    speed()
