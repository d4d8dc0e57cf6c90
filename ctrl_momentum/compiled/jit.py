"""Compile plain functions, and keep the machine code on disk."""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import lower_builtin, register_jitable, type_callable
from numba.np.arrayobj import make_array, populate_array

from ctrl_momentum.compiled.cache import cache_on_disk

# With no runtime, arrays carry no reference counts, which would cost more than the small loops themselves.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_LOCK = threading.RLock()
_KNOWN: set[Any] = set()


def allow(functions: Iterable[Callable[..., Any]], inline: bool = False) -> None:
    """Let kernels call these plain Python functions, which stay plain Python for everyone else."""
    with _LOCK:
        for function in functions:
            if function not in _KNOWN:
                _KNOWN.add(function)
                register_jitable(forceinline=inline, **OPTIONS)(function)


def functions_of(*modules: Any) -> list[Callable[..., Any]]:
    """The functions that these modules define."""
    found = [(value, module) for module in modules for value in vars(module).values()]
    return [value for value, module in found if inspect.isfunction(value) and value.__module__ == module.__name__]


def on_stack(function: Callable[[int], Any], dtype: Any) -> None:
    """Compile `function(size)` to an array on the caller's stack."""
    _KNOWN.add(function)
    kind = types.Array(dtype, 1, "C")
    type_callable(function)(lambda context: lambda size: kind)

    @lower_builtin(function, types.Integer)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size, element = context.cast(builder, arguments[0], signature.args[0], types.intp), context.get_data_type(dtype)
        array, step = make_array(kind)(context, builder), cgutils.intp_t(context.get_abi_sizeof(element))
        populate_array(array, builder.alloca(element, size), [size], [step], step, meminfo=None)
        return array._getvalue()


@functools.cache
def _package_digest() -> bytes:
    root = Path(__file__).parents[1]
    sources = (
        path for part in ("compiled", "linear/formulas", "problems", "runs") for path in root.glob(f"{part}/*.py")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).digest()


def compile_kernel(function: Callable[..., Any], *variant: Any) -> Any:
    """`function` as machine code that releases the GIL, cached on disk under a name for this `variant`.

    numba checks only the kernel's own file for changes, and processes that add variants to one cache index can
    mix up its entries. A name made from the variant and the code that kernels call avoids both.
    """
    digest = hashlib.sha256(repr(variant).encode() + _package_digest()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{digest}"
    kernel = numba.njit(function, nogil=True, **OPTIONS)
    cache_on_disk(kernel)
    return kernel


def interruptibly(stop: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel in a thread, since Ctrl-C cannot reach compiled code, and raise its `stop` flag on leaving."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(function, *arguments).result()
        finally:
            stop[0] = True
