"""Real training on a copy of the model, with the user's optimizer and batches."""

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.comparison.curve import NO_PROGRESS
from ctrl_momentum.comparison.trend import Trend
from ctrl_momentum.networks.batches import Batch
from ctrl_momentum.networks.curvature import flat, mean_curvature, random_direction, sharpest
from ctrl_momentum.networks.feeds import Split
from ctrl_momentum.networks.problem import TorchProblem
from ctrl_momentum.networks.replica import Replica, isolated
from ctrl_momentum.results import Result, result
from ctrl_momentum.training.fate import accuracy, fate, ignores_inputs, was_thrown
from ctrl_momentum.training.margins import Loop
from ctrl_momentum.training.settings import Setting

# The held-out loss is the mean of looks at these shares of a run, since one iterate's is as noisy as its batch.
_LAST_LOOKS = (0.9, 0.95, 1.0)
# At these shares, the loss is taken on this many fixed batches from all over the data.
_STEADY_LOOKS, _STEADY_BATCHES = (0.25, 0.5, 0.75, 1.0), 8
# Each batch of a margin costs about six steps. It only picks a candidate, so a few are enough.
_MARGIN_BATCHES = 6
# Iterates are kept up to this many values (40 MB).
_MOST_KEPT_VALUES = 10**7


@result
class Training(Result):
    """One real run, with the user's step size times `factor`.

    `held_out` has the loss on each batch that the run never trained on, at its end; it is empty if there is none.
    """

    step_size: float
    factor: float
    losses: Array
    trend: Trend
    held_out: Array
    held_out_accuracy: float
    trend_of: str
    shown = ("step_size", "steps", "verdict", "training_loss", "held_out_loss", "held_out_accuracy")

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def verdict(self) -> str:
        return self.trend.name

    @property
    def sentences(self) -> list[str]:
        return self.trend.sentences(self.trend_of)

    @property
    def training_loss(self) -> float:
        """The mean over the last tenth of the run."""
        with np.errstate(all="ignore"):
            return float(self.losses[-max(self.steps // 10, 1) :].mean())

    @property
    def held_out_loss(self) -> float:
        with np.errstate(all="ignore"):
            return float(self.held_out.mean()) if len(self.held_out) else math.nan

    @property
    def was_thrown(self) -> bool:
        """Whether the run spiked or went well above its start, which a step that is too large does."""
        return bool(self.trend.spikes) or was_thrown(self.losses)

    @property
    def works(self) -> bool:
        return bool(self.trend.stable and np.isfinite(self.held_out).all())


class Trainer:
    """A run in progress, which can be paused to look at its loop, or given up."""

    def __init__(self, bench: "Bench", factor: float, keep_iterates: bool = False) -> None:
        self.bench, self.factor = bench, factor
        self.replica = bench.problem.replica_at(bench.start, for_curvature=False, outside=bench.setting.tensors)
        self._stepper, self._batches = bench.setting.start(self.replica, factor), iter(bench.split.training)
        self.losses: list[float] = []
        self._held_out: list[Look] = []
        self._steady: list[Look] = []
        self._keep = -(-bench.steps * (bench.problem.dimension or 1) // _MOST_KEPT_VALUES) if keep_iterates else 0
        self.iterates = {0: self._iterate()} if keep_iterates else {}

    def _iterate(self) -> Array:
        return flat([self.replica.twin(tensor) for tensor in self.bench.problem.tensors])

    @property
    def has_overflowed(self) -> bool:
        """Two in a row, since a rare overflow may be passed over."""
        return len(self.losses) > 1 and not np.isfinite(self.losses[-2:]).any()

    def run_to(self, step: int) -> "Trainer":
        bench, replica = self.bench, self.replica
        last_looks, steady_looks = bench.steps_at(_LAST_LOOKS), bench.steps_at(_STEADY_LOOKS)
        with isolated(bench.seed + len(self.losses)):
            if not self.losses:
                self._steady.append(_look(replica, bench.steady_batches))
            while len(self.losses) < step and not self.has_overflowed:
                batch = bench.problem.reading(next(self._batches))
                self.losses.append(self._step(batch))
                bench.count_step()
                if self._keep and (len(self.losses) % self._keep == 0 or len(self.losses) == bench.steps):
                    self.iterates[len(self.losses)] = self._iterate()
                if bench.held_out and len(self.losses) in last_looks:
                    self._held_out.append(_look(replica, bench.held_out))
                if len(self.losses) in steady_looks:
                    self._steady.append(_look(replica, bench.steady_batches))
        return self

    def _step(self, batch: Batch) -> float:
        try:
            with self.replica.shielded():
                return self._stepper.step(lambda: self.replica.evaluate(batch)[0])
        except InputError:
            raise
        except Exception as error:
            # Some losses, such as BCELoss, raise where others would give NaN.
            if not np.isfinite(self._iterate()).all() or (self.losses and self.factor != 1):
                return math.nan
            raise InputError(f"training a copy of the model fails with {type(error).__name__}: {error}") from error

    @property
    def is_hopeless(self) -> bool:
        """Whether the run has failed so far, and is no lower than it started."""
        trend, _ = self._fate()
        return trend.stable is False and not trend.end < NO_PROGRESS * trend.start

    def _fate(self) -> tuple[Trend, str]:
        steady = np.array([np.mean(look.losses) for look in self._steady])
        return fate(np.array(self.losses), steady, is_dead=len(steady) > 1 and self._steady[-1].is_dead)

    @cached_property
    def final_loop(self) -> Loop | None:
        """The optimizer as a linear loop. Ask for it only when the run has ended."""
        return self._stepper.loop()

    def margin(self) -> float:
        """At the end of the run: the mini-batch margin, or the gain margin if it trains on the full batch."""
        loop, problem = self.final_loop, self.bench.problem
        if loop is None:
            return math.nan
        replica = problem.replica(outside=self.bench.setting.tensors).load(self.replica)
        # A model with no second derivative still has its real run.
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            if problem.feed.is_sampled:
                return loop.batch_margin(replica, self.bench.margin_batches)
            product = loop.scaled(mean_curvature(replica, loop.tensors, problem.batches)[1])
            top = sharpest(product, random_direction(loop.tensors), tolerance=0.03).value
            return loop.limit / top if top > 0 else math.inf
        return math.nan

    def result(self) -> Training:
        bench, losses = self.bench, np.array(self.losses)
        is_finished = len(losses) == bench.steps and not self.has_overflowed
        held_out, right = np.full(len(bench.held_out), np.inf), math.nan
        if is_finished and bench.held_out:
            held_out = np.mean([look.losses for look in self._held_out], axis=0)
            right = fmean(look.accuracy for look in self._held_out)
        trend, trend_of = self._fate()
        return Training(self.factor * bench.setting.step_size, self.factor, losses, trend, held_out, right, trend_of)


class Look(NamedTuple):
    """Each batch's loss in evaluation mode, the accuracy, and whether the model ignores its inputs."""

    losses: list[float]
    accuracy: float
    is_dead: bool


def _look(replica: Replica, batches: list[Batch]) -> Look:
    import torch

    modes = [(layer, layer.training) for layer in replica.model.modules()]
    try:
        with replica.shielded(), torch.no_grad():
            try:
                replica.model.eval()
                losses, outputs = zip(*map(replica.evaluate, batches), strict=True)
            except Exception:
                # A model that computes its own loss, as detectors do, may do so only in training mode.
                replica.model.training = modes[0][1]
                losses, outputs = zip(*map(replica.evaluate, batches), strict=True)
    finally:
        for layer, mode in modes:
            layer.training = mode
    right = np.mean([accuracy(output, batch.targets) for output, batch in zip(outputs, batches, strict=True)])
    return Look(list(map(float, losses)), float(right), ignores_inputs(list(outputs)))


@dataclass(eq=False)
class Bench:
    """What all runs of one diagnosis share: the start, the batches, the length and the seed."""

    problem: TorchProblem
    setting: Setting
    split: Split
    start: Array
    steps: int
    seed: int
    #: Called after each step.
    count_step: Callable[[], None]

    def steps_at(self, shares: tuple[float, ...]) -> set[int]:
        return {math.ceil(share * self.steps) for share in shares}

    @cached_property
    def held_out(self) -> list[Batch]:
        return [self.problem.reading(raw) for raw in self.split.held_out]

    @cached_property
    def steady_batches(self) -> list[Batch]:
        return [self.problem.reading(raw) for raw in self.problem.feed.sample(_STEADY_BATCHES)]

    @cached_property
    def margin_batches(self) -> list[Batch]:
        """Batches that were trained on, since those are the ones whose noise the loop feels."""
        return [self.problem.reading(raw) for raw in itertools.islice(self.split.training, _MARGIN_BATCHES)]
