"""Predicted maps, each beside its peer; what a first map waits for; and single loops that are slow or long.

Every map runs from β = 0 to 0.99, and from a small step to past the stability limit of descent.
"""

import functools
import statistics
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import control
import numpy as np

import ctrl_momentum as cm
from benchmarks.timing import CLI, RACE, SCRATCH, command, header, peak_megabytes, race, row, span, timed
from tests.oracles import family_margins, family_rate
from tests.rules import FourState

MARGINS = ("gain_margin", "phase_margin", "delay_margin")
#: python-control is timed on so many cells, and its time is scaled to the whole map.
SAMPLE = 100


def grid(rows: int, columns: int, top: float = 4.0) -> dict[str, Any]:
    return {"step_size": np.linspace(top / rows / 2, top, rows), "beta": np.linspace(0, 0.99, columns)}


def cells(axes: dict[str, Any]) -> list[Any]:
    return [values.ravel() for values in np.meshgrid(*axes.values(), indexing="ij")]


def eigenvalue_rates(kind: Any, axes: dict[str, Any], delay: int = 0) -> Any:
    """The peer: the matrices are built beforehand, so that only `eigvals` is timed."""
    matrices = np.array([cm.feedback_loop(kind(s, 0.0), 1.0, delay).closed.A for s in (1.0, 2.0)])
    with_beta = np.array([cm.feedback_loop(kind(s, 1.0), 1.0, delay).closed.A for s in (1.0, 2.0)])
    s, beta = (values[:, None, None] for values in cells(axes))
    stack = sum(
        weight * (ends[0] + (s - 1) * (ends[1] - ends[0])) for weight, ends in ((1 - beta, matrices), (beta, with_beta))
    )
    return lambda: np.abs(np.linalg.eigvals(stack)).max(axis=1)


def rate_maps() -> None:
    def rates_match(ours: Any, theirs: Any) -> bool:
        return np.allclose(ours.values.ravel(), theirs, rtol=1e-6, atol=1e-7)

    for work, kind, axes, delay in [
        ("rate, 1024 × 1024", cm.HeavyBall, grid(1024, 1024), 0),
        ("rate, 256 × 256, delay 5", cm.HeavyBall, grid(256, 256, 0.3), 5),
        ("rate, 256 × 256, four states", FourState, grid(256, 256), 0),
        ("rate, 150 × 410, four states", FourState, grid(150, 410, 1.5), 0),
    ]:
        ours = functools.partial(cm.sweep, kind, delay=delay, **axes)
        race(work, "`eigvals`", ours, eigenvalue_rates(kind, axes, delay), rates_match)


class Family(NamedTuple):
    """A map of a momentum method, whose look-ahead γ is a function of β."""

    name: str
    method: Any
    look_ahead: Callable[[float], float]
    axes: dict[str, Any]
    curvatures: tuple[float, ...] = (1.0,)
    delay: int = 0


HEAVY_BALL = Family("256 × 256", cm.HeavyBall, lambda beta: 0.0, grid(256, 256))
OTHER_FAMILIES = [
    Family("Nesterov, 300 × 170", cm.Nesterov, lambda beta: beta, grid(300, 170, 2.0)),
    Family("general momentum, 200 × 200", cm.GeneralMomentum(1, 0, 0.3), lambda beta: 0.3, grid(200, 200, 2.5)),
    HEAVY_BALL._replace(name="four curvatures, 150 × 190", axes=grid(150, 190), curvatures=(0.1, 0.3, 0.6, 1.0)),
    HEAVY_BALL._replace(name="delay 4, 240 × 240", axes=grid(240, 240, 0.4), delay=4),
]


def control_metric(metric: str, h: float, beta: float, gamma: float, delay: int) -> float:
    loop = control.tf([h * (1 + gamma), -h * gamma], [1, -1 - beta, beta, *[0] * delay], dt=1)
    if metric in MARGINS:
        gain, phase, _, _, crossover, _ = control.stability_margins(loop)
        return [gain, phase, np.radians(phase) / crossover][MARGINS.index(metric)]
    closed = control.feedback(loop)
    if (rate := np.abs(closed.poles()).max()) >= 1:
        return np.inf
    info = control.step_info(closed, np.arange(int(15 / (1 - rate)) + 5))
    return info["Overshoot" if metric == "overshoot" else "SettlingTime"]


def figure_map(metric: str, family: Family) -> None:
    steps, betas = cells(family.axes)
    sample = np.random.default_rng(0).choice(len(steps), SAMPLE, replace=False)
    loops = [
        [(steps[i] * curvature, betas[i], family.look_ahead(betas[i]), family.delay) for curvature in family.curvatures]
        for i in sample
    ]

    def peer() -> list[list[float]]:
        with warnings.catch_warnings(action="ignore"):
            return [[control_metric(metric, *loop) for loop in cell] for cell in loops]

    def agree(ours: Any, theirs: Any) -> bool:
        mine = ours.values.ravel()[sample]
        if metric in MARGINS:
            # python-control misses these loops' gain margin, and often their crossover, so a scan is the judge.
            expected = [np.min([family_margins(*loop)[MARGINS.index(metric)] for loop in cell]) for cell in loops]
            return np.allclose(mine, expected, rtol=1e-6, equal_nan=True)
        is_stable = [family_rate(*cell[-1]) < 1 for cell in loops]
        return np.allclose(mine, np.where(is_stable, np.max(theirs, axis=1), np.inf), rtol=1e-5, atol=1e-4)

    ours = functools.partial(cm.sweep, family.method, family.curvatures, metric, delay=family.delay, **family.axes)
    race(f"{metric}, {family.name}", "python-control", ours, peer, agree, len(steps) / SAMPLE, rounds=3)


def commands() -> None:
    """Each in a new process, by turns with a process that only imports python-control."""
    header("Command", "Time", "`import control`", "Ratio")
    first_map = "sweep --eigenvalues 1 --metric phase_margin --step-size 0.01:4:200 --beta 0:0.99:200"
    for text in (first_map, f"{first_map} --out DIR", "report --eigenvalues 0.03,1,7 --delay 230"):
        arguments = [SCRATCH / "first map" if word == "DIR" else word for word in text.split()]
        calls = [
            functools.partial(command, *words)
            for words in ([*CLI, *arguments], [sys.executable, "-c", "import control"])
        ]
        ours, theirs = map(statistics.median, zip(*[[timed(call)[0] for call in calls] for _ in range(3)], strict=True))
        row(f"`{text}`", span(ours), span(theirs), f"{ours / theirs:.2f}×")


def first_calls() -> None:
    header("In a new process", "First call", "Second", "Third")
    maps = (
        "cm.sweep(cm.HeavyBall, {}, '{}', step_size=np.linspace(0.01, {}, {}), beta=np.linspace(0, 0.99, {}), delay={})"
    )
    for work, call in {
        "overshoot, 15 × 10": maps.format(None, "overshoot", 2, 15, 10, 0),
        "settling_steps, 100 × 100": maps.format(None, "settling_steps", 2, 100, 100, 0),
        "phase_margin over a range, 64 × 64, delay 3": maps.format(
            "cm.Spectrum.between(0.01, 1)", "phase_margin", 0.3, 64, 64, 3
        ),
        "`design` with a phase margin": "cm.design(1, 30, 'quadratic', phase_margin=35)",
    }.items():
        imports = "import timeit, numpy as np, ctrl_momentum as cm; cm.sweep, cm.design"
        code = f"{imports}; print(*timeit.repeat(lambda: {call}, number=1, repeat=3))"
        row(work, *(span(float(seconds)) for seconds in command(sys.executable, "-c", code).split()))


def single_loops() -> None:
    header("One loop", "`margins`", "`step_info()`")
    for work, step_size, delay in ("1 − ρ = 4e-4", 4e-5, 0), ("delay 300", 2e-4, 300):
        # No two loops are alike, so that none is remembered.
        loops = iter([cm.feedback_loop(cm.HeavyBall(step_size * (1 + i / 1000), 0.9), delay=delay) for i in range(10)])
        figures = (lambda loop: loop.margins), (lambda loop: loop.step_info())
        times = [[timed(functools.partial(figure, next(loops)))[0] for _ in range(5)] for figure in figures]
        row(work, *(span(statistics.median(each)) for each in times))


def main() -> None:
    header(*RACE)
    rate_maps()
    for metric in (*MARGINS, "overshoot", "settling_steps"):
        figure_map(metric, HEAVY_BALL)
    for family in OTHER_FAMILIES:
        for metric in MARGINS:
            figure_map(metric, family)
    for table in (commands, first_calls, single_loops):
        print()
        table()
    axes = "step_size=np.linspace(0.01, 4, 4096), beta=np.linspace(0, 0.99, 4096)"
    code = f"import numpy as np, ctrl_momentum as cm; cm.sweep(cm.HeavyBall, {axes})"
    print(f"\nA 4096 × 4096 rate map peaks at {peak_megabytes(code)[0]:.0f} MB.")
