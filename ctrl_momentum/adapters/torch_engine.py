"""Step any torch optimizer as a pure function of its state."""

import contextlib
import inspect
import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.adapters.torch_copies import (
    attributes,
    constructed,
    constructor_arguments,
    copied,
    layers,
    rebuilt,
    stateless,
)
from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.black_box import Engine, Memory, as_parameters, trial_moves

# These choose among implementations of one rule, some of which need a GPU.
_IMPLEMENTATION = ("foreach", "fused", "capturable", "differentiable")
# Enough for the counters of a periodic optimizer, such as Lookahead's, to show themselves.
_TRIAL_STEPS = 16
# The longest side of a tensor in a trial. Rows and columns still differ from the whole.
_TRIAL_SIDE = 3
_RANDOM_LOCK = threading.RLock()


class Slot(NamedTuple):
    """One tensor among the coordinates. Its `group` is None if the optimizer does not train it."""

    group: int | None
    shape: tuple[int, ...]


class _Running(NamedTuple):
    optimizer: Any
    layout: tuple[Slot, ...]
    tensors: list[Any]
    parameters: dict[str, Any]


class _Differences(NamedTuple):
    #: The names of the attributes and group entries that stepping changes. All others are settings.
    progress: set[str]
    #: For each of `_holders`, the settings that the constructor does not bring back: they are kept under another name
    #: than its argument's, or have been changed since.
    missed: list[set[str]]


def require_no_closure(optimizer: Any) -> None:
    closure = inspect.signature(type(optimizer).step).parameters.get("closure")
    if closure is not None and closure.default is closure.empty:
        raise InputError(
            f"{type(optimizer).__name__} needs a closure to step, since it evaluates the loss itself. Only optimizers "
            "that step from the gradient alone are supported; write any other rule as a Method subclass"
        )


class TorchEngine(Engine):
    """Holds the settings of `optimizer`, at these learning `rates`, and nothing of its tensors but their shapes."""

    def __init__(self, optimizer: Any, rates: list[Any]) -> None:
        import torch

        self.name = type(optimizer).__name__
        groups = optimizer.param_groups
        trained = [(i, tensor) for i, group in enumerate(groups) for tensor in group["params"]]
        # A frozen tensor is no coordinate, unless it only stands in for the parameters that the class asks for.
        trained = [(i, tensor) for i, tensor in trained if tensor.requires_grad] or trained
        self._layout = tuple(Slot(i, tuple(tensor.shape)) for i, tensor in trained)
        self._has_stepped = any(getattr(layer, "state", None) for layer in layers(optimizer))
        self._group_of = {id(tensor): i for i, tensor in trained}
        self._template = stateless(optimizer, [[torch.zeros(1)] for _ in groups])
        for group, rate in zip(self._template.param_groups, rates, strict=True):
            group["lr"] = rate if rate is None else float(rate)
            group |= {name: False for name in _IMPLEMENTATION if group.get(name)}
        # An optimizer that chooses its own step may have no rate.
        top = None if any(rate is None for rate in rates) else float(max(rates))
        self._shares = [float(rate) / top if top else 1.0 for rate in rates]
        self.parameters = as_parameters([("lr", top), *self._shared_settings()])
        settings = [{**group, "params": None} for group in self._template.param_groups]
        self._is_uniform = all(repr(group) == repr(settings[0]) for group in settings)

    def __getstate__(self) -> dict[str, Any]:
        """An optimizer's own pickle drops a subclass's attributes, and ids mean nothing in another process."""
        own = {name: value for name, value in vars(self).items() if name not in ("_flat", "_differences")}
        return {**own, "_template": _Portable(self._template), "_group_of": {}}

    def _shared_settings(self) -> Iterator[tuple[str, Any]]:
        """The constructor's arguments on which all groups agree, with `betas` as beta1, beta2 and so on."""
        groups = self._template.param_groups
        for layer in layers(self._template):
            for name, argument in constructor_arguments(type(layer)).items():
                value = groups[0].get(name, vars(layer).get(name))
                is_shared = all(repr(group.get(name)) == repr(groups[0].get(name)) for group in groups)
                if name in ("lr", *_IMPLEMENTATION) or not is_shared:
                    continue
                if name == "betas" and isinstance(value, tuple | list):
                    yield from ((f"beta{i + 1}", beta) for i, beta in enumerate(value))
                else:
                    # torch writes weight_decay=0, but a sweep of it is not over whole numbers.
                    is_real = type(value) is int and "float" in str(argument.annotation)
                    yield name, float(value) if is_real else value

    def _with(self, **changes: Any) -> "TorchEngine":
        changed = object.__new__(TorchEngine)
        vars(changed).update(vars(self), **changes)
        vars(changed).pop("_flat", None)
        return changed

    def over(self, tensors: list[Any]) -> Engine:
        groups = [self._group_of.get(id(tensor)) for tensor in tensors]
        if all(group is None for group in groups):
            if not self._is_uniform:
                return self
            groups = [0] * len(tensors)
        return self._with(_layout=tuple(map(Slot, groups, (tuple(tensor.shape) for tensor in tensors))))

    @cached_property
    def _flat(self) -> Engine:
        is_whole = self._is_uniform and all(slot.group is not None for slot in self._layout)
        return self._with(_layout=(Slot(0, (0,)),)) if is_whole else self

    def flattened(self) -> Engine:
        return self._flat

    @property
    def _trial_layout(self) -> tuple[Slot, ...]:
        kinds = dict.fromkeys((slot.group, len(slot.shape)) for slot in self._layout)
        return tuple(Slot(group, (_TRIAL_SIDE,) * axes) for group, axes in kinds)

    def sample(self) -> tuple[Engine, int]:
        return self._with(_layout=self._trial_layout), _size(self._trial_layout)

    def check(self) -> None:
        """Refuse an optimizer whose steps cannot be made from gradients alone, or cannot be made again."""
        import torch

        held = list(attributes(self._template))
        if any(isinstance(value, torch.nn.Module) for value in held):
            raise InputError(
                f"{self.name} holds a model, so its step may depend on more than the gradient. diagnose() on a "
                "TorchProblem, and Monitor, run it as it is"
            )
        if constructed(self._template, [[torch.zeros(1, 1)] for _ in self._shares]) is None and (
            any(map(torch.is_tensor, held)) or (self._has_stepped and self._differences.progress)
        ):
            raise InputError(
                f"{self.name} keeps tensors or counters outside its state, and cannot be built afresh. "
                "Give its constructor the parameters first, and keep each other argument under its own name"
            )
        engine, size = self.sample()
        signals = np.random.default_rng(0).standard_normal((_TRIAL_STEPS, size))
        first, again = (trial_moves(engine, self.parameters, signals) for _ in range(2))
        if not np.array_equal(first, again, equal_nan=True):
            raise InputError(
                f"{self.name} makes other steps when it is given the same gradients again. Keep what it remembers in "
                "the optimizer, and draw any random numbers from torch"
            )

    def step(self, parameters: dict[str, Any], x: Array, gradient: Array, memory: Memory) -> tuple[Array, Any]:
        before = memory.content
        layout = before.layout if before else self._layout_for(len(x))
        x = np.array(x, dtype=float)
        tensors = _tensors(x, layout)
        missed = self._differences.missed
        with self._contained(memory.steps):
            if before is None:
                optimizer = self._started(parameters, layout, tensors, missed)
            else:
                optimizer = copied(before.optimizer, dict(zip(map(id, before.tensors), tensors, strict=True)))
                if parameters != before.parameters:
                    self._set(optimizer, parameters, before.parameters)
            _step(optimizer, tensors, _tensors(np.array(gradient, dtype=float), layout))
        # An optimizer may rebind a tensor's data, where most write to it.
        moved = np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors], dtype=float)
        return moved, _Running(optimizer, layout, tensors, parameters)

    @contextlib.contextmanager
    def _contained(self, seed: int) -> Iterator[None]:
        """Give a step random numbers of its own, and its failure a message."""
        import torch

        with _RANDOM_LOCK:
            users = torch.default_generator.get_state()
            torch.default_generator.manual_seed(seed)
            try:
                yield
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{self.name} could not step from a gradient alone ({type(error).__name__}: {error}). If it needs "
                    "more, such as the loss or a Hessian, write its rule as a Method subclass"
                ) from error
            finally:
                torch.default_generator.set_state(users)

    def _layout_for(self, size: int) -> tuple[Slot, ...]:
        """The optimizer's own tensors; or for a problem of another size, one column with as many axes as the first."""
        if size == _size(self._layout):
            return self._layout
        if not self._is_uniform:
            raise InputError(
                f"x0 has {size} entries, but the groups hold {_size(self._layout)} parameters. An optimizer with one "
                "group runs on any number"
            )
        return (Slot(0, (size,) + (1,) * (len(self._layout[0].shape) - 1)),)

    def _new(self, template: Any, layout: tuple[Slot, ...], tensors: list[Any]) -> Any:
        placed = list(zip(layout, tensors, strict=True))
        groups = [[tensor for slot, tensor in placed if slot.group == i] for i in range(len(self._shares))]
        return rebuilt(template, groups)

    @cached_property
    def _differences(self) -> _Differences:
        layout = self._trial_layout
        # Gradients that mostly agree, so that an estimate of the distance to go has reason to grow.
        signals = np.random.default_rng(0).normal(2, 1, (_TRIAL_STEPS, _size(layout)))
        tensors = _tensors(signals[0], layout)
        with self._contained(0):
            optimizer = _in_training(self._new(self._template, layout, tensors))
            at_first, progress = _plain_entries(optimizer), set[str]()
            for gradient in signals[1:]:
                _step(optimizer, tensors, _tensors(gradient, layout))
                progress |= {name for _, name, _ in _plain_entries(optimizer) ^ at_first}
        missed = _plain_entries(self._template) - at_first
        places = range(len(_holders(self._template)))
        return _Differences(progress, [{name for i, name, _ in missed if i == place} - progress for place in places])

    def _started(
        self, parameters: dict[str, Any], layout: tuple[Slot, ...], tensors: list[Any], missed: list[set[str]]
    ) -> Any:
        template = copied(self._template, {})
        self._set(template, parameters, self.parameters)
        optimizer = self._new(template, layout, tensors)
        for new, old, names in zip(_holders(optimizer), _holders(template), missed, strict=False):
            new |= {name: old[name] for name in names}
        return _in_training(optimizer)

    def _set(self, optimizer: Any, parameters: dict[str, Any], before: dict[str, Any]) -> None:
        """Write the parameters that differ from those `before`, as a scheduler would."""
        groups = optimizer.param_groups
        for name in (name for name, value in parameters.items() if value != before[name]):
            value, holders = parameters[name], [holder for holder in _holders(optimizer) if name in holder]
            if name == "lr":
                for group, share in zip(groups, self._shares, strict=True):
                    group["lr"] = value * share
            elif holders:
                for holder in holders:
                    holder[name] = value
            else:
                for holder in (holder for holder in _holders(optimizer) if "betas" in holder):
                    holder["betas"] = tuple(parameters.get(f"beta{i + 1}", b) for i, b in enumerate(holder["betas"]))


class _Portable:
    """Is unpickled as the optimizer, with all of its attributes."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def __reduce__(self) -> tuple[Any, ...]:
        wrapped = {id(layer) for layer in layers(self._optimizer)}
        own = {name: _Portable(item) if id(item) in wrapped else item for name, item in vars(self._optimizer).items()}
        return _with_attributes, (type(self._optimizer), own)


def _with_attributes(kind: type, attributes: dict[str, Any]) -> Any:
    optimizer: Any = object.__new__(kind)
    vars(optimizer).update(attributes)
    return optimizer


def _in_training(optimizer: Any) -> Any:
    """A schedule-free optimizer steps only in its training mode."""
    if callable(getattr(optimizer, "train", None)):
        optimizer.train()
    return optimizer


def _size(layout: tuple[Slot, ...]) -> int:
    return sum(math.prod(slot.shape) for slot in layout)


def _tensors(values: Array, layout: tuple[Slot, ...]) -> list[Any]:
    """Views of `values`."""
    import torch

    tensors, start = [], 0
    for slot in layout:
        end = start + math.prod(slot.shape)
        tensors.append(torch.from_numpy(values[start:end].reshape(slot.shape)))
        start = end
    return tensors


def _step(optimizer: Any, tensors: list[Any], gradients: list[Any]) -> None:
    import torch

    is_sparse = isinstance(optimizer, torch.optim.SparseAdam)
    for tensor, gradient in zip(tensors, gradients, strict=True):
        tensor.requires_grad = True
        tensor.grad = _as_sparse(gradient) if is_sparse else gradient
    step = type(optimizer).step
    # torch's wrapper runs hooks and the profiler, which take longer than a small step does.
    (step.__wrapped__ if getattr(step, "hooked", False) else step)(optimizer)


def _as_sparse(gradient: Any) -> Any:
    """With every row present, even one of zeros."""
    import torch

    return torch.sparse_coo_tensor(torch.arange(len(gradient))[None], gradient, gradient.shape, check_invariants=False)


def _holders(optimizer: Any) -> list[dict[str, Any]]:
    """The dicts in which an optimizer keeps its settings and counters."""
    return [*optimizer.param_groups, *(layer.__dict__ for layer in layers(optimizer))]


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str) or inspect.isfunction(value)


def _plain_entries(optimizer: Any) -> set[tuple[int, str, str]]:
    entries = ((i, name, value) for i, holder in enumerate(_holders(optimizer)) for name, value in holder.items())
    return {(i, name, repr(value)) for i, name, value in entries if _is_plain(value)}
