"""A copy of the user's model and loss. Every measurement and trial runs on one, so the originals are only read."""

import contextlib
import copy
import functools
import random
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.checks import InputError
from ctrl_momentum.networks.batches import Batch, map_tensors
from ctrl_momentum.networks.rebinding import rebound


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


def _is_module(value: Any) -> bool:
    return hasattr(value, "named_buffers")


def _tensors_of(*modules: Any) -> list[Any]:
    return [tensor for module in filter(_is_module, modules) for tensor in (*module.parameters(), *module.buffers())]


class Replica:
    """A copy of a model, its loss and any `outside` tensors that are trained with them.

    `for_curvature` raises half precision to single, and makes sparse gradients dense, as second derivatives need.
    """

    def __init__(self, model: Any, loss: Callable[..., Any], outside: Iterable[Any], for_curvature: bool) -> None:
        import torch

        self._source, self._for_curvature = unwrapped(model), for_curvature
        originals, outside = _tensors_of(self._source, loss), list(outside)
        with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            self.model, self.loss, copies = _deep_copy(self._source, loss if _is_module(loss) else None, outside)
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
        #: The copy of each original by its id, for `rebound`.
        self.twins = {key: twin for key, (_, twin) in self._pairs.items()} | {id(model): self.model}
        with torch.inference_mode(False):
            self._rebind(loss)
        self._device = next(self.model.parameters()).device
        self._reaches_originals: bool | None = None
        self._has_graph = False

    def _rebind(self, loss: Any) -> None:
        """Give the copy a loss, hooks and function attributes that refer to it, and not to the originals."""
        owners = [(self._source, self.model), *[(loss, self.loss)] * _is_module(loss)]
        layers = [pair for theirs, ours in owners for pair in zip(theirs.modules(), ours.modules(), strict=True)]
        self.twins |= {id(theirs): ours for theirs, ours in layers}
        # What is a copy already stays as it is.
        self.twins |= {id(twin): twin for twin in self.twins.values()}
        self.loss = rebound(loss, self.twins)
        for _, layer in layers:
            for name, value in vars(layer).items():
                if isinstance(value, types.FunctionType):
                    vars(layer)[name] = rebound(value, self.twins)
                elif name.endswith("_hooks") and value:
                    functions = {key: hook for key, hook in value.items() if isinstance(hook, types.FunctionType)}
                    value.update(rebound(functions, self.twins))
        # Hooks on gradients, such as clipping, are part of training, and no part of the loss's curvature.
        for original, twin in () if self._for_curvature else self._pairs.values():
            for hook in (original._backward_hooks or {}).values():
                twin.register_hook(rebound(hook, self.twins))
            for hook in (original._post_accumulate_grad_hooks or {}).values():
                twin.register_post_accumulate_grad_hook(rebound(hook, self.twins))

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
        """Send to the copy whatever is still asked of the user's own tensors, by a way that `rebound` cannot follow.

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
        is_first_graph = loss.requires_grad and not self._has_graph
        self._has_graph |= loss.requires_grad
        if is_first_graph and self._leads_to_originals(loss):
            raise InputError(
                "the loss uses a value left from a pass through your own model, which its copy cannot recompute; "
                "return that value from forward"
            )
        return loss.reshape(()), outputs

    def _leads_to_originals(self, loss: Any) -> bool:
        waiting, seen = [loss.grad_fn], set()
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]
        return any(id(getattr(node, "variable", None)) in self._pairs for node in seen)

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

        def __torch_function__(self, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
            return function(*map_tensors(self.swap, args), **map_tensors(self.swap, kwargs or {}))

    return Redirection
