"""`gain_schedule` on long schedules and many curvatures, beside the cost of the real run alone."""

from functools import partial

import numpy as np

import ctrl_momentum as cm
from benchmarks.timing import header, row, span, timed


def main() -> None:
    header("Steps", "Curvatures", "gain_schedule", "The real run alone")
    method = cm.HeavyBall(1.0, 0.9)
    for steps, count in ((1000, 2), (1000, 1000), (1000, 100_000), (100_000, 2), (100_000, 1000)):
        problem = cm.Quadratic(np.geomspace(1e-6, 1, count))
        schedule = {"step_size": cm.one_cycle(3.0, steps), "beta": cm.one_cycle(0.85, steps, start=0.95, end=0.95)}
        whole, along = timed(partial(cm.gain_schedule, method, problem, schedule))
        alone, _ = timed(partial(cm.simulate, method, problem, steps=steps, schedule=schedule, keep=0))
        if not along.agrees:
            raise AssertionError(along.reason)
        row(f"{steps:,}", f"{count:,}", span(whole), span(alone))
