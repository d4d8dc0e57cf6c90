"""Seeded states of the lab, each with what the Python API says of it."""

import contextlib
import io
import math
import re
from urllib.parse import urlencode

import numpy as np
import pytest

import ctrl_momentum as cm

METHODS = {
    "gradient-descent": lambda s, beta, extra: cm.GradientDescent(s),
    "heavy-ball": lambda s, beta, extra: cm.HeavyBall(s, beta),
    "nesterov": lambda s, beta, extra: cm.Nesterov(s, beta),
    "general-momentum": cm.GeneralMomentum,
    "quasi-hyperbolic": cm.QuasiHyperbolic,
    "pid": cm.PIDOptimizer,
    "clipped-momentum": cm.ClippedMomentum,
    "adam": lambda s, beta, extra: cm.Adam(s, beta),
    "extragradient": lambda s, beta, extra: cm.Extragradient(s),
    "optimistic-gradient": lambda s, beta, extra: cm.OptimisticGradient(s),
}
#: Each problem's share of the states, and the logarithms of its least and greatest step.
PROBLEMS = {
    "valley": (0.35, -2, 0.6),
    "regression": (0.2, -2, 0.3),
    "file": (0.1, -2.5, -0.3),
    "rosenbrock": (0.08, -4, -2.5),
    "double-well": (0.1, -2.5, -1.3),
    "cycle-trap": (0.07, -2.5, -1.3),
    "game": (0.1, -1.5, 0),
}
STARTS = {"rosenbrock": [-1.2, 1], "double-well": [1.8], "cycle-trap": [3.3], "game": [0.5, 0.5], "file": None}
#: A user's file, whose rule is gradient descent with its step multiplied by `gain`.
RULE_FILE = """
from dataclasses import dataclass
import ctrl_momentum as cm

@dataclass(frozen=True)
class Mine(cm.Method):
    lr: float

    def update(self, state, gradient):
        return (state[0] - {gain} * self.lr * gradient(state[0]),)
"""


def regression(kappa):
    rng = np.random.default_rng(0)
    X = 8 * np.linalg.qr(rng.normal(size=(64, 2)))[0] * [1, kappa**-0.5]
    y = 0.3 * rng.normal(size=64)
    return cm.LeastSquares(X, y - X @ cm.LeastSquares(X, y).minimizer)


def seeded_state(seed):
    rng = np.random.default_rng(seed)
    problem = str(rng.choice(list(PROBLEMS), p=[share for share, *_ in PROBLEMS.values()]))
    has_batches = problem in ("regression", "file") and rng.random() < 0.4
    return {
        "method": str(rng.choice(list(METHODS))),
        "problem": problem,
        "step_size": float(f"{10 ** rng.uniform(*PROBLEMS[problem][1:]):.3g}"),
        "beta": round(rng.uniform(0, 0.95), 3),
        "extra": round(rng.uniform(0.05, 1), 2),
        "kappa": round(10 ** rng.uniform(0, 2.5), 1),
        "delay": int(rng.choice([0, 0, 0, 0, 1, 2])),
        "noise": 0.1 * (rng.random() < 0.1),
        "batch_size": int(rng.integers(1, 5)) * has_batches,
    }


def link_to(state, seed):
    """The numbers do not depend on the views, so most states show only one."""
    return urlencode(state) + "&views=error" * bool(seed % 10)


def idle_keys(state):
    """The settings that this state's method and problem do not have."""
    has = {
        "beta": state["method"] not in ("gradient-descent", "extragradient", "optimistic-gradient"),
        "extra": state["method"] in ("general-momentum", "quasi-hyperbolic", "pid", "clipped-momentum"),
        "kappa": state["problem"] in ("valley", "regression", "game"),
        "batch_size": state["problem"] in ("regression", "file"),
    }
    return [name for name, is_had in has.items() if not is_had]


def by_the_api(state, data_file):
    method = METHODS[state["method"]](state["step_size"], state["beta"], state["extra"])
    name, kappa = state["problem"], state["kappa"]
    problem = {
        "valley": lambda: cm.Quadratic([1, 1 / kappa]),
        "regression": lambda: regression(kappa),
        "file": lambda: cm.read_data(data_file, "y"),
        "rosenbrock": cm.Rosenbrock,
        "double-well": cm.DoubleWell,
        "cycle-trap": cm.CycleTrap,
        "game": lambda: cm.Game([[1 / kappa, 1], [-1, 1 / kappa]]),
    }[name]()
    arguments = STARTS.get(name, [0.5, 1]), 150, state["delay"], state["noise"], state["batch_size"] or None
    if name == "double-well":
        _, hilltop, shallow = np.sort(np.roots([4, 0, -4, 0.3]))
        run = cm.simulate(method, problem, *arguments, seed=0)
        if not run.diverged and run.final[0] > hilltop:
            problem.minimizer = np.array([shallow])
    return cm.assess(method, problem, *arguments)


def by_the_script(script):
    scope = {}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(script.partition("print(assessment)")[0], scope)
    assert printed.getvalue() == scope["assessment"].headline + "\n"
    return scope["assessment"]


def as_number(text):
    return math.nan if text == "–" else math.inf if text == "∞" else float(re.split("[×° ]", text)[0])


def assert_reads_as(readings, assessment):
    """To the four digits on show, and to the round-off that is left of a run that has converged."""
    figures = {
        "Local rate": assessment.predicted_rate,
        "Observed rate": assessment.observed_rate,
        "Gain margin": assessment.gain_margin,
        "Phase margin": assessment.phase_margin,
        "Delay margin": assessment.delay_margin,
        "Final distance": assessment.run.errors[-1],
    }
    shown = {name: as_number(readings[name]) for name in figures}
    assert shown == pytest.approx(figures, rel=5.1e-4, abs=1e-13, nan_ok=True), (assessment.method, shown, figures)
