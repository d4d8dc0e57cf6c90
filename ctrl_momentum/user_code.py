"""Tell the user's code, which may change at any time and which no worker has, from installed code."""

import contextlib
import dis
import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

PACKAGE_FOLDER = Path(__file__).resolve().parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@functools.cache
def is_library_file(file: str) -> bool:
    """Whether `file` is in this package, the standard library or an installed package. "<stdin>" is in none."""
    if file.startswith("<"):
        return False
    path = Path(os.path.realpath(file))
    is_installed = not _INSTALL_FOLDERS.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(PACKAGE_FOLDER) or path.is_relative_to(_STANDARD_LIBRARY)


def is_users_file(file: str) -> bool:
    """Whether `file` exists, and is no library's."""
    return not is_library_file(os.path.realpath(file)) and Path(file).exists()


def is_users_module(module: ModuleType) -> bool:
    """Whether `module` is the user's: a script, a notebook, or Python source that is not installed."""
    # Through `vars`, because a lazy module would import something for each attribute that it lacks.
    attributes = vars(module)
    if attributes.get("__name__") == "__main__":
        return True
    if file := attributes.get("__file__"):
        return file.endswith(".py") and is_users_file(file)
    # A folder with no __init__.py.
    return any(map(is_users_file, getattr(attributes.get("__spec__"), "submodule_search_locations", None) or ()))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The bytecode of `code`, then that of the functions and comprehensions in it."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def packages_imported_inside(function: FunctionType) -> Iterator[ModuleType]:
    """The user's top-level modules that the body of `function` imports from, loaded. Libraries are left unloaded."""
    steps = list(instructions(function.__code__))
    for i, step in enumerate(steps):
        if step.opname != "IMPORT_NAME":
            continue
        # The two values pushed before an import are its number of leading dots and the names after `import`.
        dots, names = steps[i - 2].argval, steps[i - 1].argval
        # The function may be prepared for an import that fails, or never reach it.
        with contextlib.suppress(ImportError):
            module = importlib.util.resolve_name("." * dots + step.argval, function.__globals__.get("__package__"))
            package = module.partition(".")[0]
            if _is_users_package(package):
                __import__(module, fromlist=names or ())
                yield sys.modules[package]


def _is_users_package(name: str) -> bool:
    if name in sys.modules:
        return is_users_module(sys.modules[name])
    spec = importlib.util.find_spec(name)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and is_users_file(place) for place in places)
