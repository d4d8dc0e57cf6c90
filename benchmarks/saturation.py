"""How often a predicted limit cycle is within 15 % of the real one, over seeded random settings."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import ctrl_momentum as cm
from benchmarks.timing import header, row, span, timed

SETTINGS = 150


@dataclass(frozen=True)
class SoftMomentum(cm.Method):
    step_size: float
    beta: float
    states = ("x", "z")

    def update(self, state, gradient):
        x, z = state
        z = np.tanh(gradient(x)) + self.beta * z
        return x - self.step_size * z, z


@dataclass(frozen=True)
class ClippedMove(cm.Method):
    step_size: float
    beta: float
    states = ("x", "v")

    def update(self, state, gradient):
        x, v = state
        v = np.clip(self.beta * v - self.step_size * gradient(x), -1, 1)
        return x + v, v


FAMILIES: dict[str, Callable[[float, float], cm.Method]] = {
    "ClippedMomentum": cm.ClippedMomentum,
    "tanh of the gradient": SoftMomentum,
    "clipped move": ClippedMove,
    "Signum": cm.Signum,
    "Lion": lambda step, beta: cm.Lion(step, beta, 1 - (1 - beta) / 10),
}


def _draw(family: Callable[[float, float], cm.Method], delayed: bool, rng: np.random.Generator) -> cm.LimitCycle:
    """From 1.05 to 10 times the step limit of the linear rule."""
    beta, curvature = rng.uniform(0, 0.97), 10 ** rng.uniform(-2, 2)
    delay = int(rng.integers(1, 11)) if delayed else 0
    step = cm.max_step_size(cm.HeavyBall(1, beta), [curvature], delay) * 10 ** rng.uniform(0.02, 1)
    return cm.limit_cycle(family(step, beta), curvature, delay)


def main() -> None:
    header("Rule", "Delay", "Runs that cycle", "Describing function, or period 2", "Any predicted cycle", "Median time")
    for name, family in FAMILIES.items():
        for delayed in (False, True):
            rng = np.random.default_rng(0)
            times, results = zip(*(timed(partial(_draw, family, delayed, rng)) for _ in range(SETTINGS)), strict=True)
            cycling = [limit for limit in results if limit.outcome == "cycles"]
            classical = sum(
                any(
                    limit.observed.error_of(cycle) <= 0.15
                    for cycle in limit.cycles
                    if cycle.source == "describing function" or cycle.period == 2
                )
                for limit in cycling
            )
            counts = f"{len(cycling)} of {SETTINGS}", classical, sum(limit.agrees for limit in cycling)
            row(name, "1 to 10" if delayed else 0, *counts, span(statistics.median(times)))
