"""Which of a rule's parameters become symbols, and what they are called."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import sympy

from ctrl_momentum.checks import InputError, number
from ctrl_momentum.methods.base import Method, single, split_method

Z, CURVATURE = sympy.symbols("z curvature")
_USUAL_MOMENTUM = 0.9
# The sizes that a symbol of the user's may stand for: a rate, a step, a curvature or a condition number.
_TRIED_VALUES = (0.9, 0.1, 0.01, 3.0, 10.0, 100.0, 1000.0)
_NOT_REAL = (int, bool, str, "int", "bool", "str")


def chosen_parameters(kind: type[Method], method: Any, held: dict[str, Any]) -> tuple[dict[str, Any], dict[str, float]]:
    """What stands for each parameter; and the value that each real one has in the instance, or usually."""
    own = _own_values(kind) if method is kind else single(method).parameters
    split_method(kind, {**dict.fromkeys(kind.parameter_names()), **held})
    parameters, values = {}, {}
    for name in kind.parameter_names():
        if name in held:
            parameters[name] = _held(kind, name, held[name])
        elif name not in own:
            raise InputError(
                f"{name} of {kind.__name__} is no real number, so it gets no symbol; give it as {name}=..."
            )
        elif _is_real(kind, name, own[name]) and (method is kind or not _is_switched_off(kind, name, own[name])):
            parameters[name] = symbol_for(name)
        else:
            parameters[name] = own[name]
        if _is_real(kind, name, own.get(name)):
            values[name] = own[name]
    return parameters, values


def typical_values(
    symbols: list[sympy.Symbol], parameters: dict[str, Any], usual: dict[sympy.Symbol, float]
) -> dict[sympy.Symbol, float]:
    """A value for each symbol, which decides among a formula's roots and branches.

    A user's symbol, such as κ, gets the one that brings the parameters written in it nearest to their usual ones.
    """
    values = {symbol: usual.get(symbol, 0.5 - place / 32) for place, symbol in enumerate(symbols)}
    goals = [
        (formula, usual[symbol_for(name)])
        for name, formula in parameters.items()
        if isinstance(formula, sympy.Expr) and symbol_for(name) in usual
    ]

    def miss(symbol: sympy.Symbol, value: float) -> float:
        gaps = [(formula.subs(values | {symbol: value}) - goal) for formula, goal in goals]
        return float(sum(map(abs, gaps))) if all(gap.is_real for gap in gaps) else math.inf

    for symbol in symbols:
        if symbol not in usual:
            values[symbol] = min((values[symbol], *_TRIED_VALUES), key=functools.partial(miss, symbol))
    return values


def symbol_for(name: str) -> sympy.Symbol:
    """A parameter's symbol. One that is called z or curvature gets an underscore, since those are the loop's."""
    return sympy.Symbol(name + "_" * (name in (Z.name, CURVATURE.name)))


def _own_values(kind: type[Method]) -> dict[str, Any]:
    """For a class: each parameter's default and, for a real one that has none, a usual value."""
    values = {}
    for position, name in enumerate(kind.parameter_names()):
        field = kind.__dataclass_fields__[name]
        if field.default is not dataclasses.MISSING:
            values[name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            values[name] = field.default_factory()
        elif not kind.takes_tuple(name) and field.type not in _NOT_REAL:
            values[name] = _USUAL_MOMENTUM if name == kind.momentum_name() else 0.25 + position / 16
    return values


def _is_real(kind: type[Method], name: str, value: Any) -> bool:
    """Whether this is a coefficient, and no count or switch. A float's default may be written as 0 or 1."""
    is_declared = kind.__dataclass_fields__[name].type in (float, "float")
    return isinstance(value, float) or (is_declared and type(value) is int)


def _is_switched_off(kind: type[Method], name: str, value: float) -> bool:
    return value == 0 == kind.__dataclass_fields__[name].default


def _held(kind: type[Method], name: str, value: Any) -> Any:
    if isinstance(value, tuple | list | np.ndarray):
        if not kind.takes_tuple(name):
            raise InputError(f"{name} is an array; give one number or one SymPy expression")
        return tuple(value)
    if isinstance(value, sympy.Basic):
        if (
            not isinstance(value, sympy.Expr)
            or value.has(sympy.I)
            or {"z", "curvature"} & set(map(str, value.free_symbols))
        ):
            raise InputError(f"{name} is {value}; give a real expression in symbols other than z and curvature")
        return value
    if kind.__dataclass_fields__[name].type in (float, "float"):
        if isinstance(value, str):
            raise InputError(f"{name} is the text {value!r}; give a number, or a symbol as sympy.Symbol({value!r})")
        value = number(name, value)
        if name == kind.step_name() and value <= 0:
            raise InputError(f"{name} is {value:g}; it must be positive")
    return value
