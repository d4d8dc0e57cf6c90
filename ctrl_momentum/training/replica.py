"""A copy of the user's model and loss. Every measurement and trial runs on one, so the originals are only read."""

import contextlib
import copy
import functools
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.training.batches import Batch, map_tensors


@contextlib.contextmanager
def isolated(seed: int = 0, twice_differentiable: bool = False) -> Iterator[None]:
    """Seed every random generator and put it back afterwards, and switch off what the caller may have switched on."""
    import torch

    devices = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, states[0])
        stack.callback(np.random.set_state, states[1])
        stack.enter_context(torch.random.fork_rng(devices))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.jit.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            # A compiled graph has no second derivative, and compiling a copy would take longer than running it.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if twice_differentiable:
            # Neither have the fused kernels for attention, nor cuDNN's for recurrent layers.
            stack.enter_context(torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH))
            stack.enter_context(torch.autocast("cuda" if devices else "cpu", enabled=False))
            if devices:
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        for generator in (torch.default_generator, *(torch.cuda.default_generators[i] for i in devices)):
            generator.manual_seed(seed)
        yield


def unwrapped(model: Any) -> Any:
    """The model inside wrappers that only compile it or spread it over devices."""
    import torch

    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if type(model).__name__ == "OptimizedModule" else model


def _tensors_of(*modules: Any) -> list[Any]:
    owners = [module for module in modules if hasattr(module, "buffers")]
    return [tensor for module in owners for tensor in (*module.parameters(), *module.buffers())]


class Replica:
    """A copy of a model, its loss and any `outside` tensors that are trained with them.

    `for_curvature` raises half precision to single, and makes sparse gradients dense, as second derivatives need.
    """

    def __init__(self, model: Any, loss: Callable[..., Any], outside: Iterable[Any], for_curvature: bool) -> None:
        import torch

        self._source, self._for_curvature = unwrapped(model), for_curvature
        originals, outside = _tensors_of(self._source, loss), list(outside)
        with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            self.model, self.loss, copies = _deep_copy(self._source, loss, outside)
        # A scripted module copies its own tensors, so twins are matched by their place and not by the copy's memo.
        pairs = (*zip(outside, copies, strict=True), *zip(originals, _tensors_of(self.model, self.loss), strict=True))
        self._pairs = {id(original): (original, twin) for original, twin in pairs}
        for original, twin in self._pairs.values():
            if not twin.is_leaf:
                twin.detach_().requires_grad_(original.requires_grad)
            if for_curvature and twin.dtype in (torch.float16, torch.bfloat16):
                twin.data = twin.data.float()
            twin.grad = None
        for layer in self.model.modules() if for_curvature else ():
            if isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag):
                layer.sparse = False
        self._device = next(self.model.parameters()).device
        self._reaches_originals: bool | None = None

    def twin(self, original: Any) -> Any:
        """The copy of one of the user's tensors."""
        return self._pairs[id(original)][1]

    def load(self, other: "Replica | None" = None) -> "Replica":
        """Take on the values of another copy; or the present values and modes of the user's model."""
        for original, twin in self._pairs.values():
            twin.data.copy_((other.twin(original) if other else original).detach())
        for theirs, ours in zip(self._source.modules(), self.model.modules(), strict=True):
            ours.training = theirs.training
        return self

    @contextlib.contextmanager
    def shielded(self) -> Iterator[None]:
        """Send to the copy whatever a closure, such as a penalty in the loss, asks of the user's own tensors.

        That slows each operation, so it is kept up only if the first pass needed it.
        """
        if self._reaches_originals is False:
            yield
            return
        with _redirection()(self._pairs) as mode:
            yield
        self._reaches_originals = self._reaches_originals or mode.was_needed

    def evaluate(self, batch: Batch) -> tuple[Any, Any]:
        """The loss on a batch, and the model's outputs. Call it inside `shielded`."""
        # A forward pass may write to its inputs.
        arguments, keywords, targets = map_tensors(self._placed, tuple(batch[:3]))
        outputs = self.model(*arguments, **keywords)
        loss = self.loss(outputs, targets)
        if loss.numel() != 1:
            raise ValueError(f"the loss has shape {tuple(loss.shape)}; reduce it to one number")
        return loss.reshape(()), outputs

    def _placed(self, tensor: Any) -> Any:
        is_half = self._for_curvature and tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_half else tensor).detach().to(self._device, copy=True)


def _deep_copy(model: Any, loss: Any, outside: list[Any]) -> tuple[Any, Any, list[Any]]:
    with contextlib.suppress(Exception):
        return copy.deepcopy((model, loss, outside))
    # Something that the model holds cannot be copied: a lock, an open file, or an activation kept from a pass.
    layers = list(model.modules())
    skipped: dict[int, Any] = {id(item): item for item in (*layers, *_tensors_of(model))}
    stand_ins = {}
    for value in (loss, *(value for layer in layers for value in vars(layer).values())):
        try:
            copy.deepcopy(value, dict(skipped))
        except Exception:
            is_data = hasattr(value, "detach") or isinstance(value, list | tuple | dict)
            stand_ins[id(value)] = map_tensors(lambda tensor: tensor.detach().clone(), value) if is_data else value
    return copy.deepcopy((model, loss, outside), stand_ins)


@functools.cache
def _redirection() -> Any:
    import torch

    class Redirection(torch.overrides.TorchFunctionMode):
        def __init__(self, pairs: dict[int, tuple[Any, Any]]) -> None:
            super().__init__()
            self.pairs, self.was_needed = pairs, False

        def swap(self, tensor: Any) -> Any:
            self.was_needed |= id(tensor) in self.pairs
            return self.pairs.get(id(tensor), (None, tensor))[1]

        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return function(*map_tensors(self.swap, args), **map_tensors(self.swap, kwargs or {}))

    return Redirection
