"""Every feature through Python, the command line and the lab, on a small input, a large one and ten times that.

A cell is the first call and then a warm one. A command is run once, and its time includes starting Python. A frame of
the lab is Python's share of it, once the user's file is open.
`make bench ONLY=interfaces ROWS="measure|lab"` times only the rows whose name or interface matches that pattern.
"""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

import ctrl_momentum as cm
from benchmarks.timing import CLI, SCRATCH, command, header, row, span, timed
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.given import Given

METHOD = cm.Nesterov(0.07, 0.6)
#: A row's name, its sizes, and what is timed at a size.
Row = tuple[str, tuple[int, ...], Callable[[int], Any]]


def eigenvalues(count: int) -> cm.Quadratic:
    return cm.Quadratic(np.random.default_rng(1).uniform(0.03, 7, count))


@functools.cache
def table(rows: int, columns: int = 17) -> tuple[Any, Any]:
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.3, 1.5, columns)
    return X, X.sum(axis=1) + 3 * rng.normal(size=rows)


@functools.cache
def data_file(rows: int, columns: int = 17, is_logistic: bool = False) -> Any:
    X, y = table(rows, columns)
    file = SCRATCH / f"{rows}-{columns}-{is_logistic}.csv"
    pd.DataFrame(X.round(6)).add_prefix("x").assign(y=(y > 0) * 1 if is_logistic else y).to_csv(file, index=False)
    return ["--data", file, "--target", "y"]


def sparse_file(size: int) -> Any:
    matrix = scipy.sparse.diags([-1.0, 2.3, -1.0], [-3, 0, 3], shape=(size, size))
    scipy.io.mmwrite(file := SCRATCH / f"{size}.mtx", matrix)
    return ["--hessian", file]


def log(length: int) -> Any:
    steps = np.arange(length)
    return (1 + np.exp(-5 * steps / length) * (1 + np.cos(0.4 * steps))) * np.random.default_rng(3).normal(
        1, 0.003, length
    )


def log_file(length: int) -> Any:
    pd.DataFrame({"loss": log(length)}).rename_axis("step").to_csv(file := SCRATCH / f"log{length}.csv")
    return ["--log", file]


def axes(cells: int) -> dict[str, Any]:
    return {"step_size": np.linspace(0.001, 0.3, cells // 50), "beta": np.linspace(0, 0.97, 50)}


def ranges(cells: int) -> list[str]:
    return ["--eigenvalues", "0.03,1,7", "--step-size", f"0.001:0.3:{cells // 50}", "--beta", "0:0.97:50"]


def logistic(rows: int) -> cm.LogisticRegression:
    return cm.LogisticRegression(table(rows)[0], table(rows)[1] > 0, l2=0.003)


def jacobian(size: int) -> Any:
    """Of a monotone game, with eigenvalues of modulus under 2."""
    coupling = np.random.default_rng(4).normal(size=(size, size)) / (2 * size) ** 0.5
    return np.diag(np.linspace(0.2, 0.6, size)) + (coupling - coupling.T) / 2


def jacobian_file(size: int) -> Any:
    np.save(file := SCRATCH / f"jacobian{size}.npy", jacobian(size))
    return ["--jacobian", file]


def with_term(term: Any, features: int) -> cm.Composite:
    return cm.Composite(cm.LeastSquares(*table(2000, features)), term)


def one_cycle(steps: int, count: int) -> Any:
    schedule = {"step_size": cm.one_cycle(0.3, steps), "beta": cm.one_cycle(0.85, steps, start=0.95, end=0.95)}
    return cm.gain_schedule(cm.HeavyBall(0.1, 0.9), eigenvalues(count), schedule).reason


def black_box(framework: str) -> cm.Method:
    import optax
    import torch

    if framework == "optax":
        return cm.from_optax(optax.sgd(0.07, 0.6))
    return cm.from_torch(torch.optim.NAdam([torch.zeros(1)], 0.01))


def network(width: int) -> tuple[Any, ...]:
    """A model with 20 parameters for each hidden unit, its optimizer, its loss and a loader."""
    import torch

    torch.manual_seed(0)
    X, y = table(1024)
    rows = torch.utils.data.TensorDataset(torch.tensor(X, dtype=torch.float32), torch.tensor(y > 0).long())
    model = torch.nn.Sequential(torch.nn.Linear(17, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.003, momentum=0.9)
    return model, optimizer, torch.nn.CrossEntropyLoss(), torch.utils.data.DataLoader(rows, 64, shuffle=True)


def diagnosed_network(width: int) -> Any:
    model, optimizer, loss, loader = network(width)
    return cm.diagnose(optimizer, cm.TorchProblem(model, loss, loader), steps=100, progress=lambda *_: None).to_dict()


def monitored_training(width: int) -> Any:
    model, optimizer, loss, loader = network(width)
    monitor = cm.Monitor(model, optimizer, loss, loader, every=80)
    for _ in range(10):
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss(model(inputs), targets).backward()
            optimizer.step()
    return monitor.record


@dataclass(frozen=True)
class Tuned(cm.Method):
    """A class of the user's, for `design` to tune."""

    step_size: float
    beta: float
    states = ("x", "z")

    def update(self, state: Any, gradient: Any) -> Any:
        x, z = state
        z = self.beta * z + gradient(x)
        return x - self.step_size * z, z


@functools.cache
def lab_on(kind: str, size: int) -> Lab:
    if kind == "unknowns":
        problem = cm.read_hessian(sparse_file(size)[1])
    else:
        problem = cm.read_data(data_file(size, is_logistic=kind == "logistic")[1], "y", l2=0.003)
    return Lab(Given(problem, "", "file"))


def frame(kind: str, is_complete: bool, size: int) -> Any:
    """At a new momentum, as after a move of its slider."""
    return lab_on(kind, size).frame(f"beta={np.random.default_rng().uniform(0.5, 0.6):.6f}", complete=is_complete)


PYTHON: list[Row] = [
    (
        "`feedback_loop`, margins and step figures; delay",
        (0, 30, 300),
        lambda d: [
            (loop := cm.feedback_loop(cm.Nesterov(np.random.default_rng().uniform(1e-4, 2e-4), 0.6), 1, d)).margins,
            loop.step_info(),
        ],
    ),
    (
        "`pole_map` and its figure; values",
        (30, 3000, 30_000),
        lambda n: cm.save_figure(cm.pole_map(METHOD, beta=np.linspace(0, 1, n)).plot(), SCRATCH / "poles.png"),
    ),
    ("`cascade.run`; steps", (30, 300, 3000), lambda n: cm.cascade(METHOD).run(eigenvalues(2), steps=n)),
    ("`simulate`; steps", (300, 300_000, 3_000_000), lambda n: cm.simulate(METHOD, eigenvalues(7), steps=n)),
    ("`compare`; eigenvalues", (7, 30_000, 300_000), lambda n: cm.compare(METHOD, eigenvalues(n)).to_dict()),
    (
        "`compare`, batches of 16; rows",
        (300, 10_000, 100_000),
        lambda n: cm.compare(METHOD, cm.LeastSquares(*table(n)), batch_size=16).to_dict(),
    ),
    (
        "`noise_model`, 2,000 rows; features",
        (7, 30, 300),
        lambda n: cm.noise_model(cm.Nesterov(0.003, 0.6), cm.LeastSquares(*table(2000, n)), 16).to_dict(),
    ),
    (
        "`sweep`, overshoot; cells",
        (150, 70_000, 700_000),
        lambda n: cm.sweep(cm.Nesterov, eigenvalues(7), "overshoot", **axes(n)),
    ),
    (
        "`sweep`, Adam; cells",
        (150, 5000, 50_000),
        lambda n: cm.sweep(cm.Adam, eigenvalues(7), "final_error", lr=np.geomspace(1e-3, 1, n)),
    ),
    ("`certify`; delay", (0, 1, 10), lambda d: cm.certify(cm.Nesterov(0.003, 0.6), 0.03, 7, d)),
    ("`design`, smooth; κ", (7, 7000, 70_000), lambda k: cm.design(1, k)),
    (
        "`design`, quadratic with a phase margin; κ",
        (7, 7000, 70_000),
        lambda k: cm.design(1, k, "quadratic", phase_margin=35),
    ),
    ("`diagnose`, logistic; rows", (300, 30_000, 300_000), lambda n: cm.diagnose(METHOD, logistic(n)).to_dict()),
    ("`diagnose_log`; rows", (300, 30_000, 300_000), lambda n: cm.diagnose_log(log(n)).to_dict()),
    ("`measure`; eigenvalues", (1, 30_000, 300_000), lambda n: cm.measure(METHOD, eigenvalues(n)).to_dict()),
    (
        "`measure`; 1/step",
        (10, 3000, 30_000),
        lambda n: cm.measure(cm.Nesterov(1 / n, 0.6), cm.Quadratic([1.0])).to_dict(),
    ),
    ("`measure`; delay", (1, 30, 300), lambda d: cm.measure(cm.Nesterov(0.03 / d, 0.6), eigenvalues(2), d).to_dict()),
    ("`compare`'s table, logistic; rows", (300, 10_000, 100_000), lambda n: cm.compare(METHOD, logistic(n)).table),
    ("`identify`, Adam; steps", (400, 800, 8000), lambda n: cm.identify(cm.Adam(), steps=n).to_dict()),
    (
        "`from_torch`, 300 steps of NAdam; unknowns",
        (7, 30_000, 300_000),
        lambda n: cm.simulate(black_box("torch"), eigenvalues(n), steps=300, keep=0),
    ),
    (
        "`from_optax`, measured; eigenvalues",
        (1, 30_000, 300_000),
        lambda n: cm.measure(black_box("optax"), eigenvalues(n)).to_dict(),
    ),
    (
        "`Game`, extragradient's table; unknowns",
        (4, 70, 700),
        lambda n: cm.compare(cm.Extragradient(0.3), cm.Game(jacobian(n))).table,
    ),
    (
        "`complex_region` and its figure; delay",
        (0, 3, 30),
        lambda d: cm.save_figure(cm.complex_region(METHOD, cm.Game(jacobian(4)), d).plot(), SCRATCH / "region.png"),
    ),
    (
        "lasso, FISTA's table; features",
        (7, 30, 300),
        lambda n: cm.compare(cm.FISTA(0.2), with_term(cm.L1(0.4), n)).table,
    ),
    (
        "box, projected momentum's table; features",
        (7, 30, 300),
        lambda n: cm.compare(cm.ProjectedMomentum(0.2, 0.5), with_term(cm.Box(0, 1), n)).table,
    ),
    (
        "lasso, Douglas–Rachford's table; features",
        (7, 30, 300),
        lambda n: cm.compare(cm.DouglasRachford(1.0), with_term(cm.L1(0.4), n)).table,
    ),
    ("`limit_cycle`; delay", (1, 10, 100), lambda d: cm.limit_cycle(cm.ClippedMomentum(0.3, 0.9), delay=d).to_dict()),
    ("`worst_case`; steps", (2, 4, 40), lambda n: cm.worst_case(cm.Nesterov(1.0, 0.6), steps=n).to_dict()),
    ("`symbolic`; delay, up to its limit", (0, 1, 6), lambda d: cm.symbolic(cm.Nesterov, delay=d).to_dict()),
    ("`continuous`, its response; steps", (30, 1000, 10_000), lambda n: cm.continuous(METHOD).response(n)),
    ("`gain_schedule`; steps", (300, 10_000, 100_000), lambda n: one_cycle(n, 7)),
    ("`gain_schedule`; eigenvalues", (7, 3000, 30_000), lambda n: one_cycle(1000, n)),
    ("`design`, your own class; κ", (7, 7000, 70_000), lambda k: cm.design(1, k, "quadratic", family=Tuned)),
    ("`diagnose`, `TorchProblem`; hidden units", (16, 300, 3000), diagnosed_network),
    ("`Monitor`, 160 steps; hidden units", (16, 300, 3000), monitored_training),
]
COMMANDS: list[Row] = [
    ("`report`; rows", (300, 30_000, 300_000), lambda n: ["report", *data_file(n)]),
    ("`report --out`; rows", (300, 30_000, 300_000), lambda n: ["report", *data_file(n), "--out", SCRATCH / "out"]),
    ("`report`; delay", (1, 10, 100), lambda n: ["report", "--eigenvalues", "0.03,1,7", "--delay", n]),
    (
        "`diagnose --batch-size 16`; rows",
        (300, 10_000, 100_000),
        lambda n: ["diagnose", *data_file(n), "--batch-size", 16],
    ),
    ("`diagnose`; sparse unknowns", (300, 30_000, 300_000), lambda n: ["diagnose", *sparse_file(n)]),
    ("`diagnose --log`; rows", (300, 30_000, 300_000), lambda n: ["diagnose", *log_file(n)]),
    ("`sweep --out`; cells", (150, 70_000, 700_000), lambda n: ["sweep", *ranges(n), "--out", SCRATCH / "out"]),
    ("`certify`; memory", (0, 1, 10), lambda n: ["certify", "--method", "nesterov", "--m", 1, "--L", 7, "--memory", n]),
    ("`design`; κ", (7, 7000, 70_000), lambda n: ["design", "--m", 1, "--L", n]),
    (
        "`diagnose`, logistic on 100 features; rows",
        (1000, 10_000, 100_000),
        lambda n: ["diagnose", *data_file(n, 100, is_logistic=True)],
    ),
    ("`report --jacobian`; unknowns", (4, 70, 700), lambda n: ["report", *jacobian_file(n)]),
    ("`report --l1`; features", (7, 30, 300), lambda n: ["report", *data_file(2000, n), "--l1", 0.4]),
    ("`worst-case`; steps", (2, 4, 40), lambda n: ["worst-case", "--step-size", 1, "--beta", 0.3, "--steps", n]),
    ("`lessons`", (14,), lambda _: ["lessons", SCRATCH / "lessons"]),
    (
        "`lab --export`; rows",
        (300, 10_000, 100_000),
        lambda n: ["lab", *data_file(n), "--export", SCRATCH / f"site{n}"],
    ),
]
LAB: list[Row] = [
    (f"{speed} frame, {grows}", sizes, functools.partial(frame, kind, speed == "complete"))
    for kind, grows, sizes in (
        ("rows", "least squares; rows", (300, 30_000, 300_000)),
        ("logistic", "logistic; rows", (300, 10_000, 100_000)),
        ("unknowns", "a Hessian; unknowns", (10, 100, 1000)),
    )
    for speed in ("quick", "complete")
]


def first_and_warm(case: Callable[[int], Any], size: int) -> str:
    return " / ".join(span(timed(functools.partial(case, size))[0]) for _ in range(2))


def once_open(case: Callable[[int], Any], size: int) -> str:
    case(size)
    return span(timed(functools.partial(case, size))[0])


def once(case: Callable[[int], Any], size: int) -> str:
    return span(timed(functools.partial(command, *CLI, *case(size)))[0])


def main() -> None:
    header("Feature; what grows", "Interface", "Sizes", "Small", "Large", "Ten times that")
    interfaces = ("Python", PYTHON, first_and_warm), ("command", COMMANDS, once), ("lab", LAB, once_open)
    for interface, rows, cell in interfaces:
        for name, sizes, case in rows:
            if re.search(os.environ.get("ROWS", ""), f"{name} {interface}"):
                row(name, interface, " · ".join(f"{n:,}" for n in sizes), *(cell(case, n) for n in sizes))
