"""Run a formula over arrays of cells: by NumPy at once, or as machine code when compiling it repays."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ctrl_momentum.compiled.availability import llvm_is_available
from ctrl_momentum.linear.cellwise.arithmetic import Value
from ctrl_momentum.linear.cellwise.flow import in_line, taken
from ctrl_momentum.linear.cellwise.trees import leaves, mapped

# NumPy takes so many cells at a time, which keeps a formula's values in the processor's cache.
_CELLS_AT_ONCE = 8192
#: In seconds, about what compiling a formula takes, for a rule with a few states.
COMPILING_TIME = 0.15
# The arguments of `compiling_after`.
_POLICY = ContextVar("policy", default=(math.inf, 1))
_COMPILING = threading.Lock()


@contextlib.contextmanager
def compiling_after(seconds: float, threads: int = 1) -> Iterator[None]:
    """Compile each formula on which NumPy has spent so long in this process, and run it on so many threads.

    Outside this, none is compiled.
    """
    token = _POLICY.set((seconds, threads))
    try:
        yield
    finally:
        _POLICY.reset(token)


class _Account:
    """One formula, on arguments of one form."""

    seconds = 0.0
    kernel: Any = None


@functools.lru_cache(256)
def _account_of(formula: Callable[..., Any], form: Any) -> _Account:
    return _Account()


def over_cells(formula: Callable[..., Any], *arguments: Any) -> Any:
    """`formula(*arguments)`, a tree of floats, for arguments whose arrays broadcast against one another.

    Integers and plain truths among the arguments are part of their form, and a formula may branch on them.
    """
    inputs: dict[int, tuple[str, Value]] = {}
    form, (patience, threads) = _form_of(arguments, inputs), _POLICY.get()
    values = [value for _, value in inputs.values()]
    shapes = {value.shape for value in values if isinstance(value, np.ndarray)}
    if not shapes - {()}:
        is_plain = all(type(value) is float for value in values)
        return formula(*(arguments if is_plain else in_line(arguments, ())))
    shape, account = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes), _account_of(formula, form)

    def on_inputs(given: list[Value]) -> Any:
        by_identity = dict(zip(inputs, given, strict=True))
        return formula(*mapped(lambda leaf: by_identity.get(id(leaf), leaf), arguments))

    if account.seconds >= patience and llvm_is_available():
        from ctrl_momentum.linear.cellwise.kernel import Kernel

        with _COMPILING:
            account.kernel = account.kernel or Kernel(on_inputs, len(values))
    if account.kernel and patience < math.inf:
        return account.kernel(values, shape, threads)
    began = time.thread_time()
    results = _by_numpy(on_inputs, values, shape)
    account.seconds += time.thread_time() - began
    return results


def _form_of(tree: Any, inputs: dict[int, tuple[str, Value]]) -> Any:
    """The tree with a name in the place of each input. Those that are new go into `inputs`, by their identity."""
    if isinstance(tree, int):
        return tree
    if isinstance(tree, (tuple, list)):
        return tuple([_form_of(branch, inputs) for branch in tree])
    return inputs.setdefault(id(tree), (f"input {len(inputs)}", tree))[0]


def _by_numpy(formula: Callable[[list[Value]], Any], values: list[Value], shape: tuple[int, ...]) -> Any:
    flat, cells, results = in_line(values, shape), math.prod(shape), None
    for first in range(0, cells, _CELLS_AT_ONCE):
        part = slice(first, first + _CELLS_AT_ONCE)
        found = formula(taken(flat, part))
        results = mapped(lambda _: np.empty(cells), found) if results is None else results
        for whole, piece in zip(leaves(results), leaves(found), strict=True):
            whole[part] = piece
    return mapped(lambda whole: whole.reshape(shape), results)
