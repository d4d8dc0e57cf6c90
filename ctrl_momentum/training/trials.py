"""Real training on a copy of the model, with the user's optimizer and batches."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.comparison.trend import Trend, find_trend
from ctrl_momentum.results import Result, result
from ctrl_momentum.training.batches import Batch
from ctrl_momentum.training.curvature import flat, mean_curvature, random_direction, sharpest
from ctrl_momentum.training.feeds import Split
from ctrl_momentum.training.margins import Loop
from ctrl_momentum.training.network import TorchProblem
from ctrl_momentum.training.outputs import accuracy, ignores_inputs, with_death
from ctrl_momentum.training.replica import Replica, isolated
from ctrl_momentum.training.settings import Setting

# The held-out loss is the mean of looks at these shares of the run, since one iterate's is as noisy as its batch.
_LOOKS = (0.9, 0.95, 1.0)
# Each batch of a margin costs about six steps. This many give it to within half, which is enough to pick a candidate.
_MARGIN_BATCHES = 6
# A loss this far from its start, as a share of it, has really moved. The first steps show the batches' scatter.
_THROWN, _FIRST_STEPS = 0.15, 8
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
    shown = ("step_size", "steps", "verdict", "training_loss", "held_out_loss", "held_out_accuracy")

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def verdict(self) -> str:
        return self.trend.name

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
        return bool(self.trend.spikes) or _was_thrown(self.losses)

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
        self._looks: list[tuple[list[float], float, bool]] = []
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
        looks = {max(round(share * bench.steps), 1) for share in _LOOKS}
        # Each stretch has a seed of its own, the same in every run, so that runs differ only in their step size.
        with isolated(bench.seed + len(self.losses)):
            while len(self.losses) < step and not self.has_overflowed:
                batch = bench.problem.reading(next(self._batches))
                self.losses.append(self._step(batch))
                bench.count_step()
                if self._keep and (len(self.losses) % self._keep == 0 or len(self.losses) == bench.steps):
                    self.iterates[len(self.losses)] = self._iterate()
                if len(self.losses) in looks:
                    self._looks.append(_look(replica, bench.held_out or [batch]))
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
        """Whether the run has been thrown off, and is no lower than it started."""
        return self.has_overflowed or _is_lost(np.array(self.losses))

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
        held_out, right, is_dead = np.full(len(bench.held_out), np.inf), math.nan, False
        if is_finished:
            looks, accuracies, deaths = zip(*self._looks, strict=True)
            held_out, right, is_dead = np.mean(looks, axis=0)[: len(bench.held_out)], np.mean(accuracies), deaths[-1]
        trend = with_death(find_trend(losses, may_guess=False), is_dead and len(losses) > 1)
        if trend.stable and _is_lost(losses):
            trend = dataclasses.replace(trend, name="collapsed", failed_at=float(np.nanargmax(losses)))
        right = float(right) if bench.held_out else math.nan
        return Training(self.factor * bench.setting.step_size, self.factor, losses, trend, held_out, right)


def _was_thrown(losses: Array) -> bool:
    """Whether the loss was at some time well above its start, for longer than a bad batch or two."""
    width = max(len(losses) // 30, 3)
    if len(losses) < 3 * width:
        return False
    means = np.convolve(np.nan_to_num(losses, nan=0.0, posinf=0.0), np.full(width, 1 / width), "valid")
    # The first rows show how much batches differ before the optimizer has done much.
    scatter = np.median(np.abs(np.diff(losses[:_FIRST_STEPS])))
    return bool(means.max() > losses[0] + max(_THROWN * abs(losses[0]), min(5 * scatter, 3 * abs(losses[0]))))


def _is_lost(losses: Array) -> bool:
    late = np.median(losses[-max(len(losses) // 5, 1) :])
    return _was_thrown(losses) and not late < losses[0] - _THROWN * abs(losses[0])


def _look(replica: Replica, batches: list[Batch]) -> tuple[list[float], float, bool]:
    """Each batch's loss in evaluation mode, the accuracy, and whether the model ignores its inputs."""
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
    return list(map(float, losses)), float(right), ignores_inputs(list(outputs))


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

    @cached_property
    def held_out(self) -> list[Batch]:
        return [self.problem.reading(raw) for raw in self.split.held_out]

    @cached_property
    def margin_batches(self) -> list[Batch]:
        """Batches that were trained on, since those are the ones whose noise the loop feels."""
        return [self.problem.reading(raw) for raw in itertools.islice(self.split.training, _MARGIN_BATCHES)]
