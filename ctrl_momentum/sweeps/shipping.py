"""Pack a job, with the user's code in it, for Dask workers that have only the installed packages."""

import contextlib
import functools
import io
import marshal
import pickle
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.sweeps.job import Tile
from ctrl_momentum.sweeps.plan import Plan
from ctrl_momentum.user_code import is_users_module, packages_imported_inside

# cloudpickle has one list of the modules to send by value, for all threads.
_REGISTRY_LOCK = threading.Lock()
# A worker has one sys.modules for all jobs, which may each bring their own version of a module.
_MODULES_LOCK = threading.Lock()
_CachedFunction = type(functools.cache(len))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    """Also sends by value what cloudpickle cannot: modules that import each other, and cached functions."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        #: The user's modules that the functions so far will import when they run, by name.
        self.imported_later: dict[str, ModuleType] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__module__ in cloudpickle.list_registry_pickle_by_value():
            for package in packages_imported_inside(value):
                self._include(package)
        if isinstance(value, ModuleType) and is_users_module(value):
            contents = {name: item for name, item in vars(value).items() if name not in ("__builtins__", "__spec__")}
            return ModuleType, (value.__name__,), contents
        if isinstance(value, _CachedFunction) and value.__module__ in cloudpickle.list_registry_pickle_by_value():
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, CodeType):
            # cloudpickle drops the file's name, which an error on a worker needs in order to point at its line.
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)

    def _include(self, package: ModuleType) -> None:
        for name, module in sys.modules.copy().items():
            if name.partition(".")[0] == package.__name__:
                self.imported_later[name] = module


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    with _REGISTRY_LOCK, contextlib.ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in sys.modules.copy().items():
            under_own_name = isinstance(module, ModuleType) and vars(module).get("__name__") == name
            if under_own_name and name not in registered and is_users_module(module):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _by_value(plan: Plan) -> bytes:
    """The job, with the modules that its functions import as they run. Those may in turn import more."""
    modules: dict[str, ModuleType] = {}
    while True:
        stream = io.BytesIO()
        pickler = _Pickler(stream)
        with _users_modules_by_value():
            pickler.dump((plan, modules))
        if pickler.imported_later.keys() <= modules.keys():
            return stream.getvalue()
        modules |= pickler.imported_later


def _packed(plan: Plan) -> bytes:
    try:
        return _by_value(plan)
    except (TypeError, pickle.PicklingError):
        # The user's module holds something that cannot travel, such as a lock. The workers may have their own copy.
        try:
            return cloudpickle.dumps((plan, {}))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"the rule or the problem cannot be sent to a worker: {error}") from error


@contextlib.contextmanager
def _importable(modules: dict[str, ModuleType]) -> Iterator[None]:
    with _MODULES_LOCK:
        hidden = {name: sys.modules[name] for name in modules if name in sys.modules}
        sys.modules.update(modules)
        try:
            yield
        finally:
            for name in modules:
                del sys.modules[name]
            sys.modules.update(hidden)


class Parcel:
    """A job as bytes, which the scheduler passes on unopened and each worker opens once."""

    def __init__(self, plan: Plan) -> None:
        self._content = _packed(plan)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_content": self._content}

    @functools.cached_property
    def _opened(self) -> tuple[Plan, dict[str, ModuleType]]:
        try:
            return pickle.loads(self._content)
        except ImportError as error:
            raise InputError(
                f"a worker cannot import {error.name}; install it there. A module of your own is sent along, "
                "unless it holds something that cannot be pickled, such as a lock or an open file"
            ) from error

    def compute(self, tile: Tile) -> Array:
        plan, modules = self._opened
        with _importable(modules) if modules else contextlib.nullcontext():
            return plan.compute(tile)
