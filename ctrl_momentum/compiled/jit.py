"""Compile plain functions, and keep the machine code on disk."""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.extending import register_jitable

from ctrl_momentum.compiled import internals

#: Division by zero gives infinity or NaN, as in NumPy.
OPTIONS: dict[str, Any] = {"error_model": "numpy", **internals.NO_REFERENCE_COUNTS}
# The files whose code can end up in a kernel, besides the one that defines it.
_KERNEL_SOURCES = ("compiled/*.py", "linear/formulas/*.py", "problems/*.py")
_LOCK = threading.RLock()
_ALLOWED: set[Callable[..., Any]] = set()


def allow(functions: Iterable[Callable[..., Any]], inline: bool = False) -> None:
    """Let kernels call these plain Python functions, which stay plain Python for everyone else."""
    with _LOCK:
        for function in functions:
            if function not in _ALLOWED:
                _ALLOWED.add(function)
                register_jitable(forceinline=inline, **OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a named step of a kernel. It is compiled into its caller, so naming it costs no time."""
    allow([function], inline=True)
    return function


def functions_of(*modules: ModuleType) -> list[Callable[..., Any]]:
    """The functions that these modules define."""
    return [
        value
        for module in modules
        for value in vars(module).values()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]


def on_stack(function: Callable[[int], Any], dtype: Any) -> None:
    """Compile `function(size)` to an array of this NumPy type on the caller's stack."""
    with _LOCK:
        if function not in _ALLOWED:
            _ALLOWED.add(function)
            internals.allocate_on_stack(function, numba.from_dtype(dtype))


@functools.cache
def _package_digest() -> bytes:
    root = Path(__file__).parents[1]
    sources = sorted(path for pattern in _KERNEL_SOURCES for path in root.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def compile_kernel(function: Callable[..., Any], *variant: Any) -> Any:
    """`function` as machine code that releases the GIL, cached on disk under a name for this `variant`.

    numba checks only the kernel's own file for changes, and processes that add variants to one cache index can
    mix up its entries. A name made from the variant and the code that kernels call avoids both.
    """
    digest = hashlib.sha256(repr(variant).encode() + _package_digest()).hexdigest()[:16]
    internals.name_in_cache(function, f"{function.__name__}_{digest}")
    kernel = numba.njit(function, nogil=True, **OPTIONS)
    internals.cache_on_disk(kernel)
    return kernel


def interruptibly(stop: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel in a thread, since Ctrl-C cannot reach compiled code, and raise its `stop` flag on leaving."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(function, *arguments).result()
        finally:
            stop[0] = True
