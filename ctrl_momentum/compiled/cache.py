"""numba's cache of machine code, made safe against damaged files and full disks.

numba unpickles and runs whatever its files hold, so damage raises any error at all, or crashes the process. It has
no public hook for this, hence the private methods below.
"""

import contextlib
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_BYTES = hashlib.sha256().digest_size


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
