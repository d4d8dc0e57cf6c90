"""The user's way of stepping, as something that can be run on a copy with its step size scaled."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ctrl_momentum.adapters.torch_engine import TorchEngine, require_no_closure
from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.methods.black_box import black_box
from ctrl_momentum.methods.frameworks import framework_calls, from_groups, is_modelled
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.networks.curvature import assign, flat
from ctrl_momentum.networks.replica import Replica
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.source import Answers, GradientSource
from ctrl_momentum.training.calls import optimizer_call
from ctrl_momentum.training.margins import Loop, loop_of
from ctrl_momentum.training.schedulers import Schedule, advance, copy_with


@dataclass(frozen=True)
class Stepper:
    """`step` takes what computes a batch's loss, makes one update, and returns that loss. `loop` is the present one."""

    step: Callable[[Callable[[], Any]], float]
    loop: Callable[[], Loop | None]


class Setting(ABC):
    #: The user's tensors that it trains.
    tensors: list[Any]
    #: The step size that factors refer to: the highest of any group along the schedule. NaN if there is none.
    step_size: float
    schedule: Schedule | None = None

    @abstractmethod
    def method(self, factor: float = 1.0) -> Method:
        """The rule, with its step size times `factor`."""

    @abstractmethod
    def start(self, replica: Replica, factor: float) -> Stepper: ...

    @abstractmethod
    def lines(self, factor: float, model: Any) -> dict[str, str]:
        """The code that builds it, by framework."""


class TorchSetting(Setting):
    """A torch optimizer with its groups, state and scheduler, and the norm that gradients are clipped to."""

    def __init__(self, schedule: Schedule, clip_norm: float | None) -> None:
        self.schedule: Schedule = schedule
        self._optimizer, self._clip_norm = schedule.optimizer, clip_norm
        self.tensors = [tensor for group in self._optimizer.param_groups for tensor in group["params"]]
        self.step_size = max(schedule.peak_rates)
        if not self.step_size > 0:
            raise InputError("every learning rate is 0 and no schedule raises it, so nothing would train")
        require_no_closure(self._optimizer)
        self._is_modelled = is_modelled(self._optimizer)

    def _groups(self, factor: float) -> list[dict[str, Any]]:
        rates = (float(f"{factor * rate:.12g}") for rate in self.schedule.peak_rates)
        return [{**group, "lr": rate} for group, rate in zip(self._optimizer.param_groups, rates, strict=True)]

    def method(self, factor: float = 1.0) -> Method:
        if self._is_modelled:
            return from_groups(self._optimizer, self._groups(factor))
        return black_box(TorchEngine(self._optimizer, [group["lr"] for group in self._groups(factor)]))

    def start(self, replica: Replica, factor: float) -> Stepper:
        import torch

        optimizer, scheduler = copy_with(self._optimizer, self.schedule.scheduler, replica.twins)
        twins = {id(tensor): replica.twin(tensor) for tensor in self.tensors}
        trained, recent = [twin for twin in twins.values() if twin.requires_grad], []
        if factor != 1 and self._is_modelled:
            # A recommendation is pasted as a new optimizer, which starts with no momentum.
            optimizer.state.clear()
        for group, rate in zip(optimizer.param_groups, self.schedule.peak_rates, strict=True):
            group["lr"] = group["lr"] if scheduler else rate

        def step(batch_loss: Callable[[], Any]) -> float:
            for twin in trained:
                twin.grad = None
            loss = batch_loss()
            loss.backward(inputs=trained)
            if self._clip_norm:
                torch.nn.utils.clip_grad_norm_(trained, self._clip_norm)
            _scaled_step(optimizer, factor)
            recent.append(loss.item())
            value = recent[-1]
            if len(recent) == self.schedule.every:
                if scheduler:
                    advance(scheduler, math.fsum(recent) / len(recent))
                recent.clear()
            return value

        def loop() -> Loop | None:
            if not self._is_modelled:
                return None
            return loop_of(optimizer, self._groups(factor), lambda tensor: optimizer.state.get(replica.twin(tensor)))

        return Stepper(step, loop)

    def lines(self, factor: float, model: Any) -> dict[str, str]:
        groups = self._groups(factor)
        for group, present in zip(groups, self._optimizer.param_groups, strict=True):
            # A new scheduler works from the rate that the optimizer is built with, unless it has a top of its own.
            if self.schedule.scheduler is not None and not self.schedule.is_under_way and "max_lr" not in group:
                group["lr"] = float(f"{factor * float(present.get('initial_lr', present['lr'])):.12g}")
        line = optimizer_call(self._optimizer, groups, model)
        return {"torch": line} if line else {}


def _scaled_step(optimizer: Any, factor: float) -> None:
    """Step with every rate times `factor`. The scheduler sees its own rates again afterwards."""
    rates = [group["lr"] for group in optimizer.param_groups]
    for group in optimizer.param_groups:
        group["lr"] = group["lr"] * factor
    optimizer.step()
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate


class RuleSetting(Setting):
    """One of this package's methods, on the flattened `tensors`, with gradients that may be late and noisy."""

    def __init__(self, method: Method, tensors: list[Any], source: GradientSource) -> None:
        self._method, self.tensors = method, tensors
        self._source = source
        name = method.step_name()
        self.step_size = getattr(method, name) if name else math.nan

    def method(self, factor: float = 1.0) -> Method:
        return self._method if factor == 1 else with_step(self._method, float(f"{factor * self.step_size:.12g}"))

    def start(self, replica: Replica, factor: float) -> Stepper:
        method, batch = self.method(factor), _BatchLoss([replica.twin(tensor) for tensor in self.tensors])
        start, source = flat(batch.twins).astype(float), dataclasses.replace(self._source, problem=batch)
        driver = Driver(method, Answers(source, len(start)), method.start(start))

        def step(batch_loss: Callable[[], Any]) -> float:
            batch.loss = batch_loss
            driver.run(driver.k + 1)
            assign(driver.state[0], batch.twins)
            return batch.latest

        def loop() -> Loop | None:
            if isinstance(method, Preconditioned) and driver.k and not source.delay:
                divisor = method.preconditioner(driver.state, driver.k).astype(flat(batch.twins[:1]).dtype)
                return Loop(method.frozen(), self.tensors, divisor, method.coupled_decay, is_preconditioned=True)
            return Loop(method, self.tensors) if has_single_loop(method) and not source.delay else None

        return Stepper(step, loop)

    def lines(self, factor: float, model: Any) -> dict[str, str]:
        return framework_calls(self.method(factor))


class _BatchLoss(Problem):
    """The `loss` of the present batch, as a function of the flattened `twins`."""

    loss: Callable[[], Any]

    def __init__(self, twins: list[Any]) -> None:
        self.twins, self.latest = twins, math.nan

    def gradient(self, x: Array) -> Array:
        import torch

        assign(x, self.twins)
        loss = self.loss()
        self.latest = loss.item()
        return flat(torch.autograd.grad(loss, self.twins, materialize_grads=True)).astype(float)

    def line_search(self, x: Array, direction: Any) -> NoReturn:
        raise InputError("a line search or an implicit step has no meaning on a network's mini-batches; use gradient")

    resolvent = line_search  # type: ignore[assignment]
