"""All that this package uses of numba beyond its documented interface, and why. Any release may change these, so
pyproject.toml bounds numba: before raising the bound, run tests/compiled and tests/sweeps on the new release.

- `_nrt`: numba counts the references to each slice of an array, which costs more than the small loops that use it.
- Arrays on the stack: without those counts there is no `np.empty`, and numba documents no other way to allocate.
- An array's data pointer: numba has no vector type, so `lanes` loads and stores whole vectors itself.
- `__qualname__`: numba names a function's cache files and symbols after it, and takes no other name.
- The cache's classes: numba unpickles and runs whatever its files hold, so damage raises any error at all, or crashes
  the process. It has no hook for checking them, nor for a full disk.
"""

import contextlib
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array

NO_REFERENCE_COUNTS = {"_nrt": False}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def allocate_on_stack(function: Callable[[int], Any], dtype: Any) -> None:
    """Compile `function(size)` to an array of this numba type on the caller's stack."""
    kind = types.Array(dtype, 1, "C")
    type_callable(function)(lambda context: lambda size: kind)

    @lower_builtin(function, types.Integer)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = context.cast(builder, arguments[0], signature.args[0], types.intp)
        element = context.get_data_type(dtype)
        stride = cgutils.intp_t(context.get_abi_sizeof(element))
        array = context.make_array(kind)(context, builder)
        populate_array(array, builder.alloca(element, size), [size], [stride], stride, meminfo=None)
        return array._getvalue()


def data_pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """The address of the first element of an array whose numba type is `kind`."""
    return context.make_array(kind)(context, builder, array).data


def name_in_cache(function: Callable[..., Any], name: str) -> None:
    """Choose the name under which a function that is about to be compiled is kept."""
    function.__qualname__ = name


def _is_sound(path: str) -> bool:
    try:
        stored = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(stored[:-_CHECKSUM_BYTES]).digest() == stored[-_CHECKSUM_BYTES:]


class _CheckedFiles(IndexDataCacheFile):
    """Each file ends in a checksum, which pickle ignores. One that does not match counts as absent."""

    @contextlib.contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _is_sound(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_sound(self._data_path(name)) else None


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        # The kernel is compiled by now, and all that is lost is the time to compile it again.
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def cache_on_disk(kernel: Any) -> None:
    """Keep a jitted function's machine code between processes, if there is a folder to keep it in."""
    # numba raises RuntimeError when neither the install nor the user's cache folder is writable.
    with contextlib.suppress(RuntimeError):
        kernel._cache = _KernelCache(kernel.py_func)
