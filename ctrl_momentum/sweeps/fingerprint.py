"""A digest of a value and of all that its code can read, which is the same in every process.

A pickle would not do: it holds a function by its name alone, and varies with the hash seed and with object identity.
"""

import contextlib
import copyreg
import functools
import hashlib
import io
import sys
import threading
import uuid
import weakref
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from ctrl_momentum.user_code import instructions, is_users_module, packages_imported_inside

_PLAIN = (type(None), bool, int, float, complex, str, type(...))
# These cannot be pickled, but neither do they hold anything that a result depends on.
_INERT = (type(threading.Lock()), type(threading.RLock()), io.TextIOBase)
# What Python keeps in a class or a module for its own use, some of it only once it has been asked for.
_BOOKKEEPING = {
    *("__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__"),
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"),
    *("__classdictcell__", "__dict__", "__doc__", "__firstlineno__", "__slotnames__", "__weakref__", "_abc_impl"),
}


def fingerprint(value: Any, packages: Collection[str] = ()) -> bytes:
    """The digest of `value`.

    The user's functions, classes and modules, and those of `packages`, count with their code and all that it refers
    to. A library's count by name and version. A value that cannot be looked into gives a new digest every time.
    """
    digest, reader = hashlib.sha256(), _Reader(packages)
    # Each value is held beside its number, or a later one could be given its id.
    seen: dict[int, tuple[int, Any]] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if type(item) in _PLAIN:
            digest.update(f"{item!a},".encode())
        elif type(item) is bytes:
            digest.update(b"bytes" + hashlib.sha256(item).digest())
        elif type(item) is tuple:
            digest.update(f"tuple {len(item)},".encode())
            waiting.extend(item)
        elif id(item) in seen:
            digest.update(f"again {seen[id(item)][0]},".encode())
        else:
            # Whether two equal constants are one object depends on whether they came from a .pyc file.
            if not isinstance(item, CodeType | frozenset):
                seen[id(item)] = len(seen), item
            try:
                waiting.append((type(item).__name__, *reader.parts(item)))
            except Exception:
                # Any library's object may be here, and each refuses in its own way.
                return uuid.uuid4().bytes
    return digest.digest()


class _Reader:
    """Takes a value apart into the values that decide how it behaves."""

    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self._follows = functools.cache(self._is_followed)

    def _is_followed(self, name: str | None) -> bool:
        if name not in sys.modules:
            return True
        return name.partition(".")[0] in self._packages or is_users_module(sys.modules[name])

    def parts(self, item: Any) -> tuple[Any, ...]:
        if isinstance(item, ModuleType):
            return _attributes(item) if self._follows(item.__name__) else _release(item.__name__)
        if isinstance(item, type):
            if self._follows(item.__module__):
                return item.__qualname__, item.__bases__, _attributes(item)
            return item.__qualname__, _release(item.__module__)
        if isinstance(item, FunctionType):
            return self._function_parts(item)
        if isinstance(item, MethodType):
            return item.__func__, item.__self__
        if isinstance(item, CodeType):
            return item.co_code, item.co_consts, item.co_names, item.co_varnames, item.co_exceptiontable
        if type(item) is list:
            return tuple(item)
        if type(item) in (dict, MappingProxyType):
            return tuple(item.items())
        if type(item) in (set, frozenset):
            return tuple(sorted(item, key=repr))
        return _array_parts(item) or self._object_parts(item)

    def _function_parts(self, function: FunctionType) -> tuple[Any, ...]:
        code, scope = function.__code__, function.__globals__
        # A library's decorator holds the user's function in its closure.
        enclosed = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                enclosed.append(cell.cell_contents)
        if not self._follows(scope.get("__name__")):
            return function.__qualname__, _release(scope["__name__"]), *enclosed
        read = (*_globals_read(function), *packages_imported_inside(function))
        return code, function.__defaults__, function.__kwdefaults__, vars(function), read, *enclosed

    def _object_parts(self, item: Any) -> tuple[Any, ...]:
        kind = type(item)
        if isinstance(item, _INERT):
            return ()
        if isinstance(item, property):
            return (item.fget,)
        if isinstance(item, functools.cached_property):
            return (item.func,)
        if isinstance(item, weakref.ref):
            return (item(),)
        if not self._follows(kind.__module__) and hasattr(item, "__wrapped__"):
            # A static method, a cache or a compiled function, whose own state follows from what it wraps.
            return kind, item.__wrapped__
        reducer = copyreg.dispatch_table.get(kind)
        recipe: Any = reducer(item) if reducer else item.__reduce_ex__(4)
        if isinstance(recipe, str):
            return kind, recipe
        build, arguments, state, elements, pairs = (*recipe, None, None, None)[:5]
        if type(state) is dict:
            state = {name: value for name, value in state.items() if not self._is_derived(kind, name)} or None
        return kind, build, arguments, state, *(elements or ()), *(pairs or ())

    def _is_derived(self, kind: type, name: Any) -> bool:
        """Whether this attribute is a library's cached result, such as a spectrum, which one run has and one lacks."""
        attribute = getattr(kind, str(name), None)
        return isinstance(attribute, functools.cached_property) and not self._follows(attribute.func.__module__)


def _array_parts(item: Any) -> tuple[Any, ...]:
    """The content of a dense array, a sparse one or a tensor. Nothing for any other value."""
    if type(item) in (np.ndarray, np.memmap):
        if item.dtype.hasobject:
            return item.shape, *item.flat
        return item.shape, str(item.dtype), hashlib.sha256(np.ascontiguousarray(item).view(np.uint8).data).digest()
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(item):
        rows = item.tocsr(copy=True)
        rows.sum_duplicates()
        return rows.shape, rows.indptr, rows.indices, rows.data
    if (torch := sys.modules.get("torch")) and isinstance(item, torch.Tensor):
        # As bytes, because NumPy lacks some of torch's number types.
        content = item.detach().to_dense().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return tuple(item.shape), str(item.dtype), item.requires_grad, content
    return ()


def _attributes(owner: type | ModuleType) -> tuple[Any, ...]:
    """What a class or a module holds. The descriptors of slots hold nothing: their values are the instance's."""
    slots = vars(owner).get("__slots__", ())
    slots = {slots} if isinstance(slots, str) else set(slots)
    return tuple((name, value) for name, value in vars(owner).items() if name not in _BOOKKEEPING | slots)


def _release(module: str) -> tuple[str, str]:
    package = sys.modules.get(module.partition(".")[0])
    return module, str(vars(package).get("__version__")) if package else ""


def _globals_read(function: FunctionType) -> Iterator[Any]:
    scope = function.__globals__
    for step in instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
            yield step.argval, scope[step.argval]
        elif step.opname == "LOAD_GLOBAL" and step.argval in ("globals", "eval", "exec"):
            yield tuple((name, value) for name, value in scope.items() if name not in _BOOKKEEPING)
