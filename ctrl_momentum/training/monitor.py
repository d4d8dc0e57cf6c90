"""Watch a training loop approach the edge of stability."""

import inspect
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.adapters.torch_copies import is_optimizer, layers
from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.comparison.trend import Trend, find_trend
from ctrl_momentum.methods.frameworks import is_modelled
from ctrl_momentum.networks.curvature import Sharpness, mean_curvature, random_direction, sharpest
from ctrl_momentum.networks.problem import NOT_GIVEN, SAMPLE_ROWS, TorchProblem
from ctrl_momentum.networks.replica import isolated
from ctrl_momentum.results import Result, result
from ctrl_momentum.training.fate import ignores_inputs, with_death
from ctrl_momentum.training.margins import loop_of

#: By default, measuring takes this share of the time that training does, and looking at the loss alone this share.
TIME_SHARE, LOSS_TIME_SHARE = 0.03, 0.01
#: With this many batches, the mini-batch margin is within a factor of 1.5 of the exact one on least squares.
MARGIN_BATCHES = 16
# A rising loss counts as collapsed once it is back near where it started.
_NEAR_THE_START = 0.8

_LOG = logging.getLogger("ctrl_momentum")


@result
class TrainingRecord(Result):
    """At each of `steps`: the loss, the sharpness, and the `limit` on it at which the full-batch loop goes unstable.

    For Adam, AdamW and RMSprop the sharpness is that of P⁻¹H, in the frozen-preconditioner model. With parameter
    groups it is on the scale of the first group. For any other optimizer than those and SGD, it is the Hessian's own,
    and the limit and both margins are NaN.

    Attributes
    ----------
    batch_margin
        The estimated factor on the step at which the loader's mini-batches make training unstable; NaN without a
        loader. Fast, healthy training hovers round 1. A dead network's margin is large, so see `collapsed` too.
    facts
        The trend of the loss on the monitor's batches, up to the present step.
    skipped
        The step and the reason of each measurement that failed.
    """

    steps: Array
    loss: Array
    sharpness: Array
    limit: Array
    preconditioned: bool
    batch_margin: Array
    facts: Trend | None
    skipped: tuple[tuple[int, str], ...]
    shown = (
        *("steps", "loss", "sharpness", "limit", "gain_margin", "batch_margin", "preconditioned"),
        *("trend", "collapsed", "explanation"),
    )
    stored = ("facts", "skipped")

    @property
    def gain_margin(self) -> Array:
        """The limit over the sharpness, for the full batch. Near 1, the run is at the edge of stability."""
        with np.errstate(all="ignore"):
            return self.limit / np.maximum(self.sharpness, 0)

    @property
    def trend(self) -> str | None:
        """As for a log: "unstable", "collapsed", "rising", "spiking", "level" or "falling"."""
        return self.facts.name if self.facts else None

    @property
    def collapsed(self) -> bool:
        """Whether training has failed: the loss is not finite, the network is dead, or what it had learnt is lost."""
        facts = self.facts
        if facts is None or facts.stable:
            return False
        return facts.name != "rising" or facts.end >= _NEAR_THE_START * facts.start

    @property
    def explanation(self) -> list[str]:
        """The record in plain words."""
        told = self.facts.sentences() if self.facts else []
        if np.isfinite(self.batch_margin).any() and (least := np.nanmin(self.batch_margin)) < 1:
            step = self.steps[np.nanargmin(self.batch_margin)]
            told.append(f"The mini-batch margin fell to {least:.2g} at step {step:,}, so training was at the edge.")
        if len(self.limit) and np.isnan(self.limit).all():
            told.append("This optimizer's rule is not known, so there is no limit or margin: only sharpness and loss.")
        if self.skipped:
            step, reason = self.skipped[0]
            told.append(f"{len(self.skipped):,} measurements failed, the first at step {step:,}: {reason}")
        return told


class Monitor:
    """Record sharpness and margins as `optimizer` steps, and log a warning if the loss collapses.

    Create it before the training loop, which needs no change, and call `plot()` after. It measures on a copy of the
    model, so the run is left unchanged, bit for bit. A measurement that fails is recorded, and training goes on.

    Parameters
    ----------
    loss, inputs, targets
        As for `TorchProblem`: the DataLoader that you train with, or one fixed batch.
    every
        The steps between measurements. By default, as often as 4 % of the training time allows.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        loss: Callable[[Any, Any], Any],
        inputs: Any,
        targets: Any = NOT_GIVEN,
        every: int | None = None,
    ) -> None:
        self._optimizer, self._every = optimizer, None if every is None else whole("every", every, least=1)
        if not is_optimizer(optimizer):
            raise InputError(f"optimizer is a {type(optimizer).__name__}; give a torch optimizer")
        tensors = [tensor for group in optimizer.param_groups for tensor in group["params"]]
        self._problem = TorchProblem(model, loss, inputs, targets, tensors).restricted(tensors, SAMPLE_ROWS)
        feed = self._problem.feed
        self._sample = feed.sample(MARGIN_BATCHES) if feed.is_sampled else []
        self._rows: list[tuple[float, ...]] = []
        self._losses: dict[int, float] = {}
        self._skipped: list[tuple[int, str]] = []
        self._last: Sharpness | None = None
        self._steps, self._due, self._loss_due = 0, 0.0, 0.0
        self._preconditioned = self._is_dead = self._has_warned = False
        self._guarded(self._look_at_loss)
        import torch

        # If the user compiles their step, this must stay out of it.
        after_step = torch.compiler.disable(self._after_step)
        # A copy of the optimizer, in a diagnosis, does without it.
        after_step.only_watches = True
        self._hook: Any = _with_hooks(optimizer).register_step_post_hook(after_step)

    def _after_step(self, stepped: Any, *_: Any) -> None:
        if _is_inside_step(stepped):
            return
        self._steps += 1
        began = time.perf_counter()
        is_due = began >= self._due if self._every is None else (self._steps - 1) % self._every == 0
        if is_due or began >= self._loss_due:
            self._guarded(self._look_at_loss)
            self._loss_due = _next_time(began, LOSS_TIME_SHARE)
        if is_due:
            self.measure()
            self._due = _next_time(began, TIME_SHARE)

    def _guarded(self, measurement: Callable[[], None]) -> None:
        try:
            measurement()
        except Exception as error:
            reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if not self._skipped:
                _LOG.warning("Monitor could not measure at step %d, and training goes on. %s", self._steps, reason)
            if (self._steps, reason) not in self._skipped[-1:]:
                self._skipped.append((self._steps, reason))

    def measure(self) -> None:
        """Take a measurement now. Groups with a zero learning rate, and Adam before its first step, are left out."""
        self._guarded(self._measure)

    def _measure(self) -> None:
        optimizer, problem = self._optimizer, self._problem
        loop = loop_of(optimizer, optimizer.param_groups, optimizer.state.get) if is_modelled(optimizer) else None
        if loop is None and is_modelled(optimizer):
            return
        tensors = loop.tensors if loop else problem.tensors
        replica = problem.replica(outside=tensors)
        loss, product = mean_curvature(replica, tensors, problem.batches)
        product, start = loop.scaled(product) if loop else product, random_direction(tensors)
        last = self._last if self._last and len(self._last.direction) == len(start) and self._last.value > 0 else None
        # Some of the random direction is kept, so that a rising eigenvalue is not missed.
        self._last = sharpest(product, last.direction + 0.3 * start, last.value) if last else sharpest(product, start)
        if loop is None:
            self._rows.append((self._steps, loss, self._last.value, math.nan, math.nan))
            return
        with np.errstate(all="ignore"):
            batch_margin = loop.batch_margin(replica, [problem.reading(raw) for raw in self._sample])
        self._preconditioned = loop.is_preconditioned
        self._rows.append((self._steps, loss, self._last.value, loop.limit, batch_margin))

    def _look_at_loss(self) -> None:
        import torch

        problem = self._problem
        replica = problem.replica(for_curvature=False)
        with isolated(), replica.shielded(), torch.no_grad():
            losses, outputs = zip(*map(replica.evaluate, problem.batches), strict=True)
        self._losses[self._steps] = math.fsum(map(float, losses)) / len(losses)
        # Some networks start with a last layer of zeros, so one is dead only if it has been alive, or has moved on.
        self._is_dead = self._steps > 1 and ignores_inputs(list(outputs))
        if not self._has_warned and (record := self._record()).collapsed:
            self._has_warned = True
            _LOG.warning("Monitor, at step %d: %s", self._steps, record.explanation[0])

    def _record(self) -> TrainingRecord:
        steps, loss, sharpness, limit, batch_margin = np.reshape(self._rows, (-1, 5)).T
        facts = None
        if len(self._losses) > 1:
            looked_at, losses = np.array(list(self._losses.items())).T
            facts = with_death(find_trend(losses, looked_at, may_guess=False), self._is_dead)
        return TrainingRecord(
            steps.astype(int), loss, sharpness, limit, self._preconditioned, batch_margin, facts, tuple(self._skipped)
        )

    @property
    def record(self) -> TrainingRecord:
        """The measurements so far."""
        if self._hook and self._steps not in self._losses:
            self._guarded(self._look_at_loss)
        return self._record()

    def plot(self, ax: Any = None) -> Any:
        """Draw the sharpness against its limit, up to the present step."""
        if not self._rows or self._rows[-1][0] < self._steps:
            self.measure()
        return self.record.plot(ax)

    def close(self) -> None:
        """Stop watching."""
        if self._hook:
            self._guarded(self._look_at_loss)
            self._hook.remove()
        self._hook = None


def _with_hooks(optimizer: Any) -> Any:
    """The optimizer; or, for a wrapper that skips torch's constructor and so runs no hooks, the one inside it."""
    for layer in layers(optimizer):
        if hasattr(layer, "_optimizer_step_post_hooks") and getattr(type(layer).step, "hooked", False):
            return layer
    raise InputError(f"{type(optimizer).__name__} runs no step hooks; derive it from torch.optim.Optimizer")


def _is_inside_step(optimizer: Any) -> bool:
    """A subclass that calls its parent's `step` runs the hooks there too, before its own step has ended."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "step" and frame.f_locals.get("self") is optimizer):
        frame = frame.f_back
    return frame is not None


def _next_time(began: float, share: float) -> float:
    """When work that began then, and has just ended, may next be done, if it is to take this share of the time."""
    ended = time.perf_counter()
    return ended + (ended - began) / share
