"""The package's errors, and the checks on users' input that raise them."""

import importlib
import reprlib
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class InputError(ValueError):
    """Input that cannot be used. The message names the value and what would work."""


class NotLinearError(InputError):
    """Linear analysis was asked of a rule that is nonlinear or changes with time."""


class NoMinimizerError(InputError):
    """The problem has no minimiser that could be found."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def finite(name: str, value: Any) -> Array:
    """Return `value` as a non-empty float64 array of finite numbers."""
    try:
        if value is None or np.iscomplexobj(value):
            raise TypeError
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers, got {reprlib.repr(value)}") from None
    if array.size == 0:
        raise InputError(f"{name} is empty; give at least one number")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        place = f"{name}{index.tolist()}" if array.ndim else name
        raise InputError(f"{place} is {array[tuple(index)]}; only finite numbers work")
    return array


def number(name: str, value: Any, least: float = -np.inf) -> float:
    """Return `value` as one finite float, no less than `least`."""
    # A small sweep checks some tens of numbers, and an array for each would double its set-up.
    if type(value) in (float, int) and least <= value and abs(value) <= sys.float_info.max:
        return float(value)
    array = finite(name, value)
    if array.ndim:
        raise InputError(f"{name} must be one number, got an array of shape {array.shape}")
    if array < least:
        raise InputError(f"{name} is {value}; it must be at least {least:g}")
    return float(array)


def curvatures_of(name: str, value: Any) -> Array:
    """As `finite`, for values that may be complex. They are real if every imaginary part is 0."""
    if not np.iscomplexobj(value):
        return finite(name, value)
    real, imaginary = finite(name, np.real(value)), finite(name, np.imag(value))
    return real + 1j * imaginary if imaginary.any() else real


def positive(name: str, value: Any) -> float:
    """Return `value` as one float above zero."""
    if number(name, value) <= 0:
        raise InputError(f"{name} is {value}; it must be positive")
    return float(value)


def whole(name: str, value: Any, least: int = 0, most: float = np.inf) -> int:
    """Return `value` as an integer from `least` to `most`."""
    if not number(name, value, least).is_integer():
        raise InputError(f"{name} is {value}; it must be a whole number")
    if float(value) > most:
        raise InputError(f"{name} is {int(value):,}; the limit is {most:,.0f}")
    return int(value)


def curvature_range(m: Any, L: Any) -> tuple[float, float]:
    """Return the least and the greatest curvature, with 0 < m <= L."""
    m, L = positive("m", m), positive("L", L)
    if m > L:
        raise InputError(f"m = {m:g} is above L = {L:g}; m is the least curvature, so swap them")
    return m, L


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {reprlib.repr(value)}; choose from {', '.join(choices)}")
    return value


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}; install it from a clone of ctrl_momentum with: pip install ".[{extra}]"'
        ) from error
