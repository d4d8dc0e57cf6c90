"""Hessian-vector products of a copy of the model, and the sharpness that they give."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.networks.batches import Batch
from ctrl_momentum.networks.replica import Replica, isolated
from ctrl_momentum.problems.spectrum import Product, Spectrum, greatest_eigenvalue
from ctrl_momentum.results import Result, result

# A batch's graph is about as large as rows × parameters at worst. Past this, one graph at a time is held.
_MOST_KEPT_GRAPHS = 10**9


def precision_of(tensors: Sequence[Any]) -> Any:
    """The NumPy type of vectors over these tensors: double if any has it, and otherwise single."""
    return np.float64 if any(tensor.element_size() == 8 for tensor in tensors) else np.float32


def flat(tensors: Sequence[Any]) -> Array:
    """Tensors as one NumPy vector, in their `precision_of`."""
    import torch

    kind = torch.float64 if precision_of(tensors) is np.float64 else torch.float32
    return torch.cat([tensor.detach().to_dense().reshape(-1).to("cpu", kind) for tensor in tensors]).numpy()


def shaped(vector: Array, like: Sequence[Any]) -> list[Any]:
    """The inverse of `flat`."""
    import torch

    parts = torch.from_numpy(np.array(vector)).split([tensor.numel() for tensor in like])
    return [part.to(tensor).reshape(tensor.shape) for part, tensor in zip(parts, like, strict=True)]


def assign(vector: Array, twins: Sequence[Any]) -> None:
    """Put a flat vector into a copy's tensors."""
    for twin, values in zip(twins, shaped(vector, twins), strict=True):
        twin.data.copy_(values)


class Graph:
    """One batch's loss and gradient. The gradient's graph is built once, and each product walks it back."""

    def __init__(self, replica: Replica, tensors: Sequence[Any], batch: Batch, seed: int) -> None:
        import torch

        self._leaves = [replica.twin(tensor) for tensor in tensors]
        # Dropout draws the same mask each time for one seed, so that there is one function.
        with isolated(seed, twice_differentiable=True), replica.shielded():
            loss = replica.evaluate(batch)[0]
            self._slopes = _derivative(torch, [loss], self._leaves, None, create_graph=True)
        self.loss = loss.item()

    @property
    def gradient(self) -> Array:
        return flat(self._slopes)

    def product(self, v: Array) -> Array:
        import torch

        curved = [i for i, slope in enumerate(self._slopes) if slope.grad_fn is not None]
        if not curved:
            return 0 * v
        parts, slopes = shaped(v, self._leaves), [self._slopes[i] for i in curved]
        images = _derivative(torch, slopes, self._leaves, [parts[i] for i in curved], retain_graph=True)
        return flat(images).astype(v.dtype, copy=False)


def _derivative(torch: Any, outputs: list[Any], leaves: list[Any], weights: Any, **options: bool) -> Any:
    try:
        return torch.autograd.grad(outputs, leaves, weights, materialize_grads=True, **options)
    except RuntimeError as error:
        raise InputError(f"PyTorch cannot take this model's second derivative: {error}") from error


def mean_curvature(replica: Replica, tensors: Sequence[Any], batches: list[Batch]) -> tuple[float, Product]:
    """The mean loss over the rows of `batches`, and the product with its Hessian."""
    rows = np.array([batch.rows for batch in batches])
    shares = (rows / rows.sum()).tolist()
    fits = len(batches) == 1 or rows.sum() * sum(tensor.numel() for tensor in tensors) <= _MOST_KEPT_GRAPHS

    @functools.lru_cache(None if fits else 0)
    def graph(place: int) -> Graph:
        return Graph(replica, tensors, batches[place], place)

    def product(v: Array) -> Array:
        return sum((share * graph(place).product(v) for place, share in enumerate(shares)), 0 * v)

    return sum(share * graph(place).loss for place, share in enumerate(shares)), product


def random_direction(tensors: Sequence[Any]) -> Array:
    """A fixed unit vector, in the precision that the products have."""
    kind = precision_of(tensors)
    direction = np.random.default_rng(0).standard_normal(sum(tensor.numel() for tensor in tensors), dtype=kind)
    return direction / np.sqrt(np.square(direction).sum())


@result
class Sharpness(Result):
    """The greatest curvature, a distance within which an eigenvalue lies, and the Hessian-vector products it took."""

    value: float
    uncertainty: float
    products: int
    direction: Array
    shown = ("value", "uncertainty", "products")


@functools.cache
def _numpy_blas() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.sparse.linalg")
    return ThreadpoolController().select(internal_api="openblas")


def sharpest(product: Product, start: Array, size: float = 0.0, tolerance: float = 0.01) -> Sharpness:
    """The top of a spectrum, with a short Lanczos basis, since each vector is as large as the model."""
    count = 0

    def counted(v: Array) -> Array:
        nonlocal count
        count += 1
        if not np.isfinite(image := product(v)).all():
            raise FloatingPointError
        return image

    try:
        # OpenBLAS's threads spin after each call, on the cores that PyTorch needs next.
        with _numpy_blas().limit(limits=1):
            size = size or float(np.linalg.norm(counted(start)) / np.linalg.norm(start))
            value, error, vector = (
                greatest_eigenvalue(counted, start, size, tolerance, 200, basis=8) if size else (0, 0, start)
            )
    except FloatingPointError:
        return Sharpness(np.nan, np.nan, count, start)
    return Sharpness(value, error, count, vector)


def spectrum_ends(product: Product, start: Array, top: float, top_uncertainty: float, tolerance: float) -> Spectrum:
    """Both ends of a spectrum whose top has been found."""
    bottom = sharpest(lambda v: -product(v), start, abs(top), tolerance)
    return Spectrum(np.array([-bottom.value, top]), complete=False, uncertainty=(bottom.uncertainty, top_uncertainty))
