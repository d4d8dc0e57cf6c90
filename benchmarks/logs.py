"""Verdicts on the logs of real runs, against what became of each network."""

import collections

import numpy as np
import torch

import ctrl_momentum as cm
from benchmarks.timing import SCRATCH, header, row
from tests.training.runs import RECIPES, real_run

SEEDS = (11, 12, 13)
#: How a trainer logs: which rows it keeps, given the losses.
HABITS = {
    "every step": lambda losses: (np.arange(len(losses)), losses),
    "one step in 10": lambda losses: (np.arange(len(losses))[::10], losses[::10]),
    "the mean of each 10": lambda losses: (np.arange(10, len(losses) + 1, 10), losses.reshape(-1, 10).mean(axis=1)),
}


def main() -> None:
    torch.set_num_threads(1)
    runs = [real_run(kind, number, seed) for kind in RECIPES for number in range(len(RECIPES[kind])) for seed in SEEDS]
    header("Logged", "Healthy runs (80 % right or more)", "Failed runs (under 30 %)")
    for habit, rows in HABITS.items():
        healthy, failed = collections.Counter[str](), collections.Counter[str]()
        for losses, accuracy in runs:
            np.savetxt(SCRATCH / "log.csv", np.column_stack(rows(losses)), delimiter=",", header="step,loss")
            stable = cm.diagnose_log(cm.read_log(SCRATCH / "log.csv")).stable
            if not 0.3 <= accuracy < 0.8:
                (failed if accuracy < 0.3 else healthy)[
                    {True: "stable", False: "not stable", None: "not known"}[stable]
                ] += 1
        row(habit, *(", ".join(f"{n} {word}" for word, n in counts.most_common()) for counts in (healthy, failed)))
