"""How far a training loop is from instability, with the full batch and with mini-batches."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.frozen import preconditioned
from ctrl_momentum.limits import noise_gain
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.frameworks import read_group
from ctrl_momentum.networks.batches import Batch
from ctrl_momentum.networks.curvature import Graph, flat, precision_of
from ctrl_momentum.networks.replica import Replica
from ctrl_momentum.problems.spectrum import Product


@dataclass(frozen=True, eq=False)
class Loop:
    """An optimizer as the linear rule `rule` on the Hessian of `tensors`, divided by a diagonal `divisor`.

    The divisor holds Adam's preconditioner, and each group's limit over the first group's: every group goes unstable
    through z = −1, so that scaling is exact. It is None where it would be all ones.
    """

    rule: Method
    tensors: list[Any]
    divisor: Array | None = None
    decay: Any = 0.0
    is_preconditioned: bool = False

    @property
    def limit(self) -> float:
        """The greatest curvature at which the full-batch loop is stable."""
        return _limit(self.rule)

    def scaled(self, product: Product) -> Product:
        """The product with the Hessian as the rule feels it."""
        return product if self.divisor is None else preconditioned(product, self.divisor, self.decay)

    def batch_margin(self, replica: Replica, batches: list[Batch]) -> float:
        """An estimate of the factor on the step at which mini-batches make the loop unstable in mean square.

        Along a batch's gradient, that batch's own curvature is greater than another's. The excess is multiplicative
        noise, which the loop amplifies by its noise gain; the rest is curvature, which counts against the limit.
        """
        root = 1.0 if self.divisor is None else self.divisor**-0.5
        own, lengths, previous = [], [], None
        other: list[float] = []
        for place, batch in enumerate(batches):
            graph = Graph(replica, self.tensors, batch, place)
            gradient, product = root * graph.gradient, self.scaled(graph.product)
            lengths.append(float(gradient @ gradient))
            own.append(float(gradient @ product(gradient)))
            other += [] if previous is None else [float(previous @ product(previous))]
            previous = gradient
        if not (other and sum(lengths[:-1]) > 0):
            return math.nan
        own_curvature, shared_curvature = sum(own) / sum(lengths), sum(other) / sum(lengths[:-1])
        load = (
            noise_gain(self.rule, self.limit) * max(own_curvature - shared_curvature, 0.0)
            + shared_curvature / self.limit
        )
        return math.inf if load <= 0 else 1 / load


def _limit(rule: Method) -> float:
    edges = feedback_loop(rule).stable_curvatures()
    return float(edges[-1]) if len(edges) else 1e-300


def loop_of(optimizer: Any, groups: Iterable[dict[str, Any]], state_of: Callable[[Any], Any]) -> Loop | None:
    """The loop of these groups of a torch optimizer, whose tensors have the states that `state_of` gives.

    Groups with a zero learning rate, and Adam's tensors before their first step, are left out. None if that is all.
    """
    parts = []
    for group in (group for group in groups if group["lr"] > 0):
        method = read_group(optimizer, group)
        rule = method.frozen() if isinstance(method, Preconditioned) else method
        trained, limit = [tensor for tensor in group["params"] if tensor.requires_grad], _limit(rule)
        parts += [(tensor, method, rule, limit) for tensor in trained if rule is method or state_of(tensor)]
    if not parts:
        return None
    tensors, (_, method, rule, first_limit) = [part[0] for part in parts], parts[0]
    if rule is method and all(limit == first_limit for *_, limit in parts):
        return Loop(rule, tensors)
    divisors = [_divisor(own, state_of(tensor), tensor) * (limit / first_limit) for tensor, own, _, limit in parts]
    decays = [np.full(tensor.numel(), getattr(own, "coupled_decay", 0.0)) for tensor, own, _, _ in parts]
    kind = precision_of(tensors)
    divisor, decay = np.concatenate(divisors, dtype=kind), np.concatenate(decays, dtype=kind)
    return Loop(rule, tensors, divisor, decay, is_preconditioned=rule is not method)


def _divisor(method: Method, state: Any, tensor: Any) -> Array:
    if not isinstance(method, Preconditioned):
        return np.ones(tensor.numel(), np.float32)
    square = flat([state.get("exp_avg_sq", state.get("square_avg"))])
    return method.preconditioner((None, None, square), int(state["step"]))
