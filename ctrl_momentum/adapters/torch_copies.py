"""Copy a torch optimizer, quickly enough to do so at every step, and build one afresh for other tensors."""

import collections
import contextlib
import copy
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

_IMMUTABLE = frozenset({type(None), bool, int, float, complex, str, types.FunctionType, type})


def is_optimizer(value: Any) -> bool:
    """Wrappers such as Lookahead do not all inherit from torch's class."""
    return not isinstance(value, type) and hasattr(value, "param_groups") and hasattr(value, "step")


def copied(value: Any, twins: dict[int, Any]) -> Any:
    """A deep copy, with `twins` in place of the objects whose ids they are filed under.

    An optimizer leaves behind its hooks, and the `step` that a scheduler patches in. A model is shared.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if id(value) in twins:
        return twins[id(value)]
    torch = sys.modules["torch"]
    if kind is torch.Tensor:
        twin = twins[id(value)] = value.detach().clone() if value.requires_grad else value.clone()
    elif kind in (dict, collections.defaultdict, collections.OrderedDict):
        twin = twins[id(value)] = value.copy()
        for key, item in value.items():
            if type(key) is not str:
                del twin[key]
                twin[_key(key, twins)] = copied(item, twins)
            elif type(item) not in _IMMUTABLE:
                twin[key] = copied(item, twins)
    elif kind in (list, tuple):
        twin = twins[id(value)] = kind([copied(item, twins) for item in value])
    elif isinstance(value, torch.nn.Module):
        twin = value
    elif is_optimizer(value):
        twin = twins[id(value)] = object.__new__(kind)
        for name, item in vars(value).items():
            if name != "step":
                vars(twin)[name] = collections.OrderedDict() if name.endswith("_hooks") else copied(item, twins)
    else:
        twin = copy.deepcopy(value, twins)
    return twin


def _key(key: Any, twins: dict[int, Any]) -> Any:
    """Some optimizers file a tensor's state under its id."""
    return id(twins[key]) if type(key) is int and key in twins else copied(key, twins)


def layers(optimizer: Any) -> Iterator[Any]:
    """The optimizer, and any that it wraps."""
    yield optimizer
    for value in vars(optimizer).values():
        if is_optimizer(value):
            yield from layers(value)


def stateless(optimizer: Any, groups: list[list[Any]]) -> Any:
    """A copy with no state, whose groups hold these tensors."""
    twins: dict[int, Any] = {}
    for group, tensors in zip(optimizer.param_groups, groups, strict=True):
        twins[id(group["params"])] = tensors
        # Any other mention of a tensor must not keep it, or copy it.
        twins |= {id(tensor): tensors[0] for tensor in group["params"] if tensors}
    for layer in layers(optimizer):
        twins[id(getattr(layer, "state", twins))] = collections.defaultdict(dict)
    return copied(optimizer, twins)


def constructor_arguments(kind: type) -> dict[str, inspect.Parameter]:
    """The named arguments of a class. One that passes its arguments on takes those of its parents."""
    arguments: dict[str, inspect.Parameter] = {}
    for parent in kind.__mro__[:-1]:
        if "__init__" in vars(parent) and parent.__module__ != "torch.optim.optimizer":
            own = list(inspect.signature(vars(parent)["__init__"]).parameters.values())[1:]
            named = {item.name: item for item in own if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)}
            arguments |= {name: item for name, item in named.items() if name not in arguments}
            if not any(item.kind is item.VAR_KEYWORD for item in own):
                break
    return arguments


def constructed(optimizer: Any, groups: list[list[Any]]) -> Any:
    """A new optimizer of the same class for these tensors, or None if its arguments cannot be read back."""
    # Anyone's constructor may be here, and each refuses in its own way.
    with contextlib.suppress(Exception):
        return _constructed(optimizer, groups)
    return None


def rebuilt(optimizer: Any, groups: list[list[Any]]) -> Any:
    """By the constructor, since that may set up state for each tensor; or failing that, as a copy with no state."""
    return constructed(optimizer, groups) or stateless(optimizer, groups)


def attributes(optimizer: Any) -> Iterator[Any]:
    """All that an optimizer holds outside its groups, its defaults and its state."""
    waiting = [
        value
        for layer in layers(optimizer)
        for name, value in vars(layer).items()
        if name not in ("param_groups", "defaults", "state")
    ]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, dict | list | tuple):
            waiting += value.items() if isinstance(value, dict) else value


def _constructed(optimizer: Any, groups: list[list[Any]]) -> Any:
    names = list(constructor_arguments(type(optimizer)))[1:]
    known = {**getattr(optimizer, "defaults", {}), **vars(optimizer), **optimizer.param_groups[0]}
    options = {name: copied(known[name], {}) for name in names if name in known}
    wrapped = list(layers(optimizer))[1:]
    if wrapped:
        return type(optimizer)(rebuilt(wrapped[0], groups), **options)
    described = [
        {**{name: group[name] for name in options if name in group}, "params": tensors}
        for group, tensors in zip(optimizer.param_groups, groups, strict=True)
    ]
    return type(optimizer)(described, **options)
