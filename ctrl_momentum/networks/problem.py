"""A PyTorch model, a loss and data as a problem."""

import copy
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NoMinimizerError, import_extra
from ctrl_momentum.methods.black_box import BlackBox
from ctrl_momentum.methods.groups import ParameterGroups
from ctrl_momentum.networks.batches import Batch, Given, Reading, readings
from ctrl_momentum.networks.curvature import (
    Sharpness,
    assign,
    flat,
    mean_curvature,
    random_direction,
    sharpest,
    spectrum_ends,
)
from ctrl_momentum.networks.feeds import OneBatch, feed_of
from ctrl_momentum.networks.replica import Replica, isolated, unwrapped
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Product, Spectrum, dense_spectrum

# Of a large loader, the function is the mean over this much. Each product is a pass over all of it.
_MOST_ROWS, _MOST_BATCHES = 4096, 64
#: Repeated measurements use this many rows of a loader, so that they stay cheap beside training.
SAMPLE_ROWS = 256
NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda _: "..."})()


class TorchProblem(Problem):
    """`loss(model(inputs), targets)` as a function of the model's parameters, flattened in their order.

    Everything runs on a copy, so the model, its gradients, its buffers, the loader and every random state stay as
    they are. The model's mode is kept, and dropout draws the same mask every time, so that there is one function.

    Parameters
    ----------
    inputs, targets
        The DataLoader that you train with, or a list of batches, with no `targets`. Each batch is a tuple or a list
        that ends in its targets, or a dict. Or else one batch: its inputs as a tensor, a tuple or list of arguments
        or a dict of keyword arguments, and its targets.
    parameters
        The tensors that vary. By default, all that require a gradient.
    """

    dense_limit = 300
    _rows = _MOST_ROWS

    conservative = True

    def __init__(
        self, model: Any, loss: Callable[[Any, Any], Any], inputs: Any, targets: Any = NOT_GIVEN, parameters: Any = None
    ) -> None:
        torch = import_extra("torch", "torch")
        if not isinstance(model, torch.nn.Module) or not callable(loss):
            raise InputError("give a torch.nn.Module, and a loss function of its outputs and the targets")
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            raise InputError("the model has lazy layers with no weights yet; pass one batch through it first")
        self.model, self.loss, self.inputs, self.targets = model, loss, inputs, targets
        is_source = targets is NOT_GIVEN or (targets is None and isinstance(inputs, torch.utils.data.DataLoader))
        if not is_source and isinstance(inputs, torch.utils.data.DataLoader):
            raise InputError("a DataLoader brings its own targets; leave targets out")
        self.feed = feed_of(inputs if is_source else Given(inputs, targets))
        self._choose(model.parameters() if parameters is None else parameters)

    def _choose(self, parameters: Iterable[Any]) -> None:
        own = {id(tensor) for tensor in self.model.parameters()}
        #: The user's own tensors, which are only ever read.
        self.tensors = list({id(tensor): tensor for tensor in parameters if tensor.requires_grad}.values())
        if not any(id(tensor) in own for tensor in self.tensors):
            raise InputError("the parameters must belong to the model, and at least one must require a gradient")
        self.dimension = sum(tensor.numel() for tensor in self.tensors)
        is_double = all(tensor.element_size() == 8 for tensor in self.tensors)
        self.precision = self.round_off = float(np.finfo(np.float64 if is_double else np.float32).eps)
        self.flatness = 100 * self.precision

    def restricted(self, tensors: Iterable[Any], rows: int = _MOST_ROWS) -> "TorchProblem":
        """The problem in these tensors alone, on about this many `rows` of a loader. The model's order is kept."""
        order = {id(tensor): place for place, tensor in enumerate(self.model.parameters())}
        part = copy.copy(self)
        for cached in ("_working_copy", "_spectrum", "minimizer", "batches", "rows_in_a_batch"):
            vars(part).pop(cached, None)
        part._choose(sorted(tensors, key=lambda tensor: order.get(id(tensor), len(order))))
        part._rows = rows
        return part

    def in_batches(self, batch_size: int | None) -> "TorchProblem":
        """The problem as it is trained with mini-batches of this many rows from its one batch; itself for None."""
        if batch_size is None:
            return self
        if not isinstance(self.feed, OneBatch):
            raise InputError(f"batch_size is {batch_size}, but the loader makes the batches; set it there")
        sampled = self.restricted(self.tensors)
        sampled.feed, sampled.batches = OneBatch(self.feed.raw, batch_size), self.batches
        return sampled

    def part_of(self, x: Array, tensors: list[Any]) -> Array:
        """The entries of a point that belong to these tensors. One that does not vary here has its present values."""
        cuts = np.cumsum([tensor.numel() for tensor in self.tensors])[:-1]
        parts = dict(zip(map(id, self.tensors), np.split(x, cuts), strict=True))
        return np.concatenate([parts[id(tensor)] if id(tensor) in parts else flat([tensor]) for tensor in tensors])

    def replica_at(self, x: Array, for_curvature: bool = True, outside: Iterable[Any] = ()) -> Replica:
        """A new copy of the model, with the parameters `x`."""
        replica = self.replica(for_curvature, outside)
        self._at(x, replica)
        return replica

    def replica(self, for_curvature: bool = True, outside: Iterable[Any] = ()) -> Replica:
        """A new copy of the model as it is now."""
        return Replica(self.model, self.loss, [*self.tensors, *outside], for_curvature)

    @cached_property
    def _first_batch(self) -> Any:
        return self.feed.sample(1)[0]

    @cached_property
    def rows_in_a_batch(self) -> int:
        return self.reading(self.feed.sample(1)[0]).rows

    @cached_property
    def reading(self) -> Reading:
        """The first of the usual ways to split a batch that the model and the loss accept."""
        failures = []
        for reading in readings(self._first_batch, unwrapped(self.model)):
            replica = self.replica(for_curvature=False)
            try:
                with isolated(), replica.shielded():
                    replica.evaluate(reading(self._first_batch))
            except Exception as error:
                failures.append((reading, error))
            else:
                return reading
        tried, cause = failures[0]
        others = "".join(f" So does {reading.words}." for reading, _ in failures[1:])
        raise InputError(f"{tried.words} fails with {type(cause).__name__}: {cause}.{others}") from cause

    @cached_property
    def batches(self) -> list[Batch]:
        """The batches that the function is the mean over: all, or a fixed sample of a large loader's."""
        count = min(-(-self._rows // self.reading(self._first_batch).rows), _MOST_BATCHES)
        return [self.reading(raw) for raw in self.feed.sample(count)]

    @property
    def samples(self) -> int:
        return sum(batch.rows for batch in self.batches)

    @property
    def start(self) -> Array:
        """The model's present parameters."""
        return flat(self.tensors).astype(float)

    def arranged(self, method: Any) -> Any:
        return method.over(self.tensors) if isinstance(method, ParameterGroups | BlackBox) else method

    @cached_property
    def _working_copy(self) -> Replica:
        return self.replica()

    def _at(self, x: Array, replica: Replica) -> list[Any]:
        """Put `x` into a copy, and return its tensors that vary."""
        twins = [replica.twin(tensor) for tensor in self.tensors]
        assign(x, twins)
        return twins

    def _mean(self, x: Array, measure: Callable[[Any, list[Any]], Any]) -> Any:
        replica = self._working_copy.load()
        twins, total = self._at(x, replica), 0.0
        for place, batch in enumerate(self.batches):
            with isolated(place, twice_differentiable=True), replica.shielded():
                total = total + batch.rows * measure(replica.evaluate(batch)[0], twins)
        return total / self.samples

    def value(self, x: Array) -> Any:
        values = [self._mean(point, lambda loss, _: loss.item()) for point in x.reshape(-1, x.shape[-1])]
        return np.reshape(values, x.shape[:-1])[()]

    def gradient(self, x: Array) -> Array:
        import torch

        def slope(loss: Any, twins: list[Any]) -> Array:
            return flat(torch.autograd.grad(loss, twins, materialize_grads=True)).astype(float)

        return self._mean(x, slope)

    def hessian_product(self, x: Array | None) -> Product:
        """As for any problem; None stands for the model's present parameters."""
        return self.loss_and_product(x)[1]

    def loss_and_product(self, x: Array | None) -> tuple[float, Product]:
        """The loss, and the Hessian's product."""
        return mean_curvature(self.replica() if x is None else self.replica_at(x), self.tensors, self.batches)

    def flat(self, tensors: Iterable[Any]) -> Array:
        """Tensors as one NumPy vector."""
        return flat(list(tensors))

    def random_direction(self) -> Array:
        """A fixed unit vector, in the precision of the model."""
        return random_direction(self.tensors)

    def sharpness(self, tolerance: float = 0.003) -> Sharpness:
        """The greatest curvature at the model's present parameters, to a relative `tolerance`."""
        return sharpest(self.hessian_product(None), self.random_direction(), tolerance=tolerance)

    def _spectrum_at(self, x: Array) -> Spectrum:
        if len(x) <= self.dense_limit:
            return dense_spectrum(self.hessian(x), self.flatness)
        # Each product is a pass through the network, so both ends are found to a few parts in a thousand only.
        product, start = self.hessian_product(x), self.random_direction()
        top = sharpest(product, start, tolerance=0.003)
        return spectrum_ends(product, start, top.value, top.uncertainty, tolerance=0.003)

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        if len(start) > self.dense_limit or self.spectrum(start).negative:
            raise NoMinimizerError("a network's minimiser is not known")
        return super().stationary_point(start, decay)

    def minimizer_from(self, x0: Array) -> Array:
        return self.stationary_point(x0)
