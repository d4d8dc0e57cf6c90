"""Point the user's functions at a copy of their model.

A loss or a hook often reaches the model, or a list that it logs to, through a closure or a global. deepcopy shares
functions, so the copy's loss would read the original's values and its hooks would write to the user's own lists.
"""

import contextlib
import copy
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ctrl_momentum.user_code import is_library_file

# Anything larger is data, which a loss or a hook only reads.
_MOST_ITEMS, _MOST_VALUES = 10_000, 10**7
# Deep enough for a hook, the object that it closes over, its dict, and a list in that.
_DEEPEST = 6


def rebound(value: Any, twins: dict[int, Any], depth: int = 0) -> Any:
    """`value` with each original that it reaches replaced by its entry in `twins`, and its other state copied.

    What is copied is added to `twins`, so that a hook and a loss that share a dict still do. Libraries' functions and
    objects, such as files, are shared.
    """
    import torch

    if id(value) in twins:
        return twins[id(value)]
    if depth > _DEEPEST or isinstance(value, int | float | str | type | types.ModuleType | None):
        return value

    def inner(item: Any) -> Any:
        return rebound(item, twins, depth + 1)

    if isinstance(value, types.FunctionType):
        return value if _is_library(value) and not value.__closure__ else _function(value, twins, inner)
    if isinstance(value, types.MethodType):
        return types.MethodType(inner(value.__func__), inner(value.__self__))
    if isinstance(value, functools.partial):
        return functools.partial(inner(value.func), *map(inner, value.args), **inner(value.keywords))
    if type(value) is tuple:
        return tuple(map(inner, value))
    if isinstance(value, torch.nn.Module):
        return _module(value, twins)
    if isinstance(value, torch.Tensor):
        is_small = value.numel() <= _MOST_VALUES
        return _remember(value, value.detach().clone() if is_small else value, twins)
    if isinstance(value, np.ndarray):
        return _remember(value, value.copy() if value.size <= _MOST_VALUES else value, twins)
    if isinstance(value, list | dict | set):
        twin = _remember(value, copy.copy(value), twins)
        if len(value) <= _MOST_ITEMS and not isinstance(value, set):
            for place in value if isinstance(value, dict) else range(len(value)):
                twin[place] = inner(value[place])
        return twin
    if not hasattr(value, "__dict__") or _is_library(type(value)) or isinstance(value, torch.utils.data.Dataset):
        return value
    twin = _remember(value, copy.copy(value), twins)
    vars(twin).update({name: inner(item) for name, item in vars(value).items()})
    return twin


def _remember(original: Any, twin: Any, twins: dict[int, Any]) -> Any:
    twins[id(original)] = twin
    # As deepcopy does, keep the original alive, or its id might be given to something else.
    twins.setdefault(id(twins), []).append(original)
    return twin


def _module(module: Any, twins: dict[int, Any]) -> Any:
    """Another network, such as a teacher or a running average. One that cannot be copied is shared."""
    try:
        twin = copy.deepcopy(module, dict(twins))
    except Exception:
        twin = module
    return _remember(module, twin, twins)


def _is_library(thing: Any) -> bool:
    """Whether a function or a class is a library's. A namespace holds only what the user put in it."""
    if isinstance(thing, types.FunctionType):
        return is_library_file(thing.__code__.co_filename)
    if thing is types.SimpleNamespace:
        return False
    file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    # Modules with no file are built in, but for a notebook's.
    return is_library_file(file) if file else thing.__module__ != "__main__"


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _function(function: types.FunctionType, twins: dict[int, Any], inner: Any) -> Any:
    is_library = _is_library(function)
    scope = function.__globals__ if is_library else dict(function.__globals__)
    cells = tuple(
        twins.get(id(cell)) or _remember(cell, types.CellType(), twins) for cell in function.__closure__ or ()
    )
    twin = _remember(function, types.FunctionType(function.__code__, scope, function.__name__, None, cells), twins)
    twin.__defaults__, twin.__kwdefaults__ = inner(function.__defaults__), inner(function.__kwdefaults__)
    vars(twin).update(vars(function))
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        # A variable that has not been assigned yet has an empty cell.
        with contextlib.suppress(ValueError):
            cell.cell_contents = inner(original.cell_contents)
    if not is_library:
        scope.update({name: inner(scope[name]) for name in set(_names(function.__code__)) if name in scope})
    return twin
