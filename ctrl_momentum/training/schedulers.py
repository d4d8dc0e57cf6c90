"""The user's learning-rate scheduler: finding it, copying it with its optimizer, and looking ahead along it."""

import collections
import copy
import gc
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.networks.rebinding import rebound

# PyTorch documents these as stepped once an epoch, and that is how they are used.
_PER_EPOCH = ("StepLR", "MultiStepLR", "ExponentialLR", "ReduceLROnPlateau", "CosineAnnealingLR")
# A warm-up is followed for this many of the scheduler's steps, in search of its top.
_LONGEST_WARM_UP = 20_000
# After this many steps with no new top, the rate is taken to have peaked.
_PAST_THE_TOP = 50


def copy_with(optimizer: Any, scheduler: Any, twins: dict[int, Any]) -> tuple[Any, Any]:
    """Copies of both, with their states, that work on the `twins` of the optimizer's tensors.

    deepcopy alone would lose a subclass's attributes and the hooks. The `step` that a scheduler patches in is left
    behind, since it steps the original.
    """
    twin = object.__new__(type(optimizer))
    memo = {**twins, id(optimizer): twin}
    for name, value in vars(optimizer).items():
        if name.endswith("_hooks"):
            hooks = {key: hook for key, hook in value.items() if not getattr(hook, "only_watches", False)}
            vars(twin)[name] = collections.OrderedDict(rebound(hooks, memo))
        elif name != "step":
            vars(twin)[name] = copy.deepcopy(value, memo)
    scheduler = copy.deepcopy(scheduler, memo)
    if _watches_a_metric(scheduler):
        # The copy is shown the training loss, which cannot be set against the best of the user's own metric.
        scheduler.mode, scheduler.best = "min", np.inf
    return twin, scheduler


def _watches_a_metric(scheduler: Any) -> bool:
    from torch.optim.lr_scheduler import ReduceLROnPlateau

    return isinstance(scheduler, ReduceLROnPlateau)


def advance(scheduler: Any, loss: float) -> None:
    """One step of a scheduler's copy."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # It warns that the optimizer's `step` is not the one that it patched.
        if _watches_a_metric(scheduler):
            scheduler.step(loss)
        elif scheduler.last_epoch + 1 < getattr(scheduler, "total_steps", np.inf):
            scheduler.step()


def _attached_to(optimizer: Any) -> Any:
    """The scheduler that drives `optimizer`, or None. An optimizer keeps no reference to it, so it is searched for."""
    from torch.optim.lr_scheduler import LRScheduler

    if not any("initial_lr" in group for group in optimizer.param_groups):
        return None
    holders = gc.get_referrers(optimizer)
    attributes = [holder for holder in holders if type(holder) is dict and holder.get("optimizer") is optimizer]
    holders += gc.get_referrers(*attributes) if attributes else []
    schedulers = {id(holder): holder for holder in holders if issubclass(type(holder), LRScheduler)}
    parts = {id(part) for scheduler in schedulers.values() for part in getattr(scheduler, "_schedulers", ())}
    outermost = [scheduler for key, scheduler in schedulers.items() if key not in parts]
    if len(outermost) > 1:
        names = ", ".join(sorted(type(scheduler).__name__ for scheduler in outermost))
        raise InputError(f"several schedulers drive this optimizer ({names}); pass the one you step as scheduler=")
    return outermost[0] if outermost else None


@dataclass(frozen=True, eq=False)
class Schedule:
    """An optimizer's `scheduler`, if it has one, which is stepped after each `every` batches."""

    optimizer: Any
    scheduler: Any
    every: int

    @classmethod
    def of(cls, optimizer: Any, scheduler: Any, every: int | None, epoch: int | None) -> "Schedule":
        scheduler = _attached_to(optimizer) if scheduler is None else scheduler
        if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
            raise InputError("the scheduler belongs to another optimizer; pass the one that drives this one")
        if every is None:
            name = type(scheduler).__name__
            # A cosine is also written over steps, and is then longer than an epoch or than a run's count of them.
            over_steps = name == "CosineAnnealingLR" and scheduler.T_max > max(epoch or 0, 200)
            every = (epoch or _LONGEST_WARM_UP) if name in _PER_EPOCH and not over_steps else 1
        return cls(optimizer, scheduler, whole("scheduler_every", every, least=1))

    @cached_property
    def _ahead(self) -> Array:
        """Each group's rate (a column) at each of the scheduler's steps, until the rates have stopped rising."""
        groups = self.optimizer.param_groups
        if self.scheduler is None:
            # A warm-up whose scheduler is gone stands at zero. It was bound for its initial rate.
            stands_still = not any(group["lr"] for group in groups)
            return np.array([[float(group.get("initial_lr", 0) if stands_still else group["lr"]) for group in groups]])
        shared = {id(tensor): tensor for group in groups for tensor in group["params"]}
        optimizer, scheduler = copy_with(self.optimizer, self.scheduler, {**shared, id(self.optimizer.state): {}})
        rates: list[list[float]] = []
        top = 0
        while len(rates) < min(top + _PAST_THE_TOP, _LONGEST_WARM_UP, max(self.steps_left / self.every, 1)):
            rates.append([float(group["lr"]) for group in optimizer.param_groups])
            top = len(rates) - 1 if sum(rates[-1]) > sum(rates[top]) else top
            advance(scheduler, -len(rates))
        return np.array(rates)

    @property
    def peak_rates(self) -> list[float]:
        """The highest rate that each group has yet to reach."""
        return self._ahead.max(axis=0).tolist()

    @property
    def steps_to_peak(self) -> int:
        return int(self._ahead.sum(axis=1).argmax()) * self.every

    @property
    def steps_left(self) -> float:
        """Infinite unless the scheduler has a stated end."""
        end = getattr(self.scheduler, "total_steps", getattr(self.scheduler, "T_max", np.inf))
        return (end - getattr(self.scheduler, "last_epoch", 0)) * self.every

    @property
    def is_under_way(self) -> bool:
        """Whether the scheduler has been stepped already, so that advice is for going on from here."""
        return getattr(self.scheduler, "last_epoch", 0) > 0

    @property
    def words(self) -> str:
        """What the runs did about the schedule, or "" if there is none."""
        if self.scheduler is not None:
            interval = "each batch" if self.every == 1 else f"every {self.every:,} batches"
            return (
                f"Your {type(self.scheduler).__name__} was stepped after {interval} (scheduler_every= changes that), "
                f"and the figures are for its highest rate from here on, {max(self.peak_rates):.4g}."
            )
        if any("initial_lr" in group for group in self.optimizer.param_groups):
            return f"This optimizer's scheduler was not found, so its rate was held at {max(self.peak_rates):.4g}."
        return ""
