"""A rule with symbols for its parameters, put through the tracer."""

import contextlib
import dataclasses
import numbers
from typing import Any, NamedTuple

import numpy as np
import sympy

from ctrl_momentum.algebra.bounded import TooLarge
from ctrl_momentum.algebra.parameter import NeedsNumber, Parameter, exact
from ctrl_momentum.algebra.symbols import chosen_parameters, symbol_for, typical_values
from ctrl_momentum.checks import InputError
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import LATE_STEP, Method, single
from ctrl_momentum.methods.calling import is_built_in
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import trace_all, trace_step

#: The largest rule that is taken. Past these, no formula of the loop fits on a page.
MOST_STATES, MOST_CALLS, MOST_SYMBOLS = 8, 12, 10
_STEP = sympy.Dummy("k", positive=True)
# A sample is moved by a few of this share of itself, off any special value such as 0 or another parameter's.
_NUDGE = 2.0**-12
# The numerical limit of a rule that changes with time is no closer than this to the exact one.
_SAME = 1e-6


class SymbolicRule(NamedTuple):
    """The steps of one period, with SymPy expressions as weights.

    Attributes
    ----------
    parameters
        What stands for each parameter: a symbol, or what it was held at.
    assumptions
        The conditions on the symbols under which the rule takes these steps.
    sample, example
        A number for each symbol, of no special value, and the method that has those numbers.
    """

    phases: list[Realization]
    parameters: dict[str, Any]
    assumptions: tuple[Any, ...]
    sample: dict[sympy.Symbol, float]
    example: Method


def symbolic_rule(method: Method | type[Method], k: int | None, held: dict[str, Any]) -> SymbolicRule:
    """Trace `method` with a symbol for each real parameter that is not `held`."""
    kind = method if isinstance(method, type) and issubclass(method, Method) else type(single(method))
    parameters, own = chosen_parameters(kind, method, held)
    values = {symbol_for(name): value for name, value in own.items()}
    rule = _traced(kind, method, k, parameters, values)
    # A tuning may sit just on a branch of its own, as a momentum of 0 can. There the formulas must be that branch's.
    missed = [claim for claim in rule.assumptions if method is not kind and claim.subs(values) == sympy.false]
    special = {name: own[name] for name in own if name not in held for claim in missed if claim.has(symbol_for(name))}
    return symbolic_rule(method, k, held | special) if special else rule


def map_weights(rule: Realization, convert: Any) -> Realization:
    def converted(row: Row) -> Row:
        return {variable: convert(weight) for variable, weight in row.items()}

    ports = (port._replace(argument=converted(port.argument), length=convert(port.length)) for port in rule.ports)
    return Realization(rule.states, tuple(map(converted, rule.rows)), tuple(ports))


def weights_of(phases: list[Realization]) -> list[Any]:
    weights: list[Any] = []
    for rule in phases:
        map_weights(rule, weights.append)
    return weights


def _traced(
    kind: type[Method], method: Any, k: int | None, parameters: dict[str, Any], values: dict[Any, float]
) -> SymbolicRule:
    parts = [part for value in parameters.values() for part in (value if isinstance(value, tuple) else [value])]
    symbols = sorted(set().union(*(part.free_symbols for part in parts if isinstance(part, sympy.Expr))), key=str)
    if len(symbols) > MOST_SYMBOLS:
        raise TooLarge(f"{kind.__name__} has {len(symbols)} symbols, and the limit is {MOST_SYMBOLS}")
    typical = typical_values(symbols, parameters, values)
    sample = {symbol: _nudged(typical[symbol], i) for i, symbol in enumerate(symbols)}

    def at_sample(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(at_sample, value))
        return float(value.subs(sample)) if isinstance(value, sympy.Expr) else value

    example = _built(kind, method, {name: at_sample(value) for name, value in parameters.items()})
    steps = _steps_of(example, k)

    def trace_with(changes: dict[Any, Any]) -> tuple[list[Realization], list[Any]]:
        assumed: list[Any] = []

        def handed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(handed, value))
            if isinstance(value, float | sympy.Expr):
                formula = sympy.nsimplify(value, rational=True) if isinstance(value, sympy.Expr) else exact(value)
                formula = formula.subs(changes)
                return Parameter(formula, at_sample(formula), assumed) if formula.free_symbols else at_sample(formula)
            return value

        rule = _built(kind, method, {name: handed(value) for name, value in parameters.items()})
        handed_steps = [Parameter(_STEP, LATE_STEP, assumed) if step is None else step for step in steps]
        phases = [
            map_weights(_trace(rule, step, assumed), lambda weight: _formula(weight, sample, assumed))
            for step in handed_steps
        ]
        return phases, [claim for claim in dict.fromkeys(assumed) if claim.free_symbols and not claim.has(_STEP)]

    phases, assumed = trace_with({})
    _require_same_steps(phases, sample, example, steps)

    def changes_nothing(claim: Any) -> bool:
        """Whether the claim only skips a term that would be 0 anyway, as `if self.weight_decay:` does."""
        if not (isinstance(claim, sympy.Ne) and claim.lhs.is_Symbol and claim.rhs == 0):
            return False
        try:
            at_zero = trace_with({claim.lhs: 0})[0]
        except (InputError, ArithmeticError):
            return False
        return _nonzero(at_zero, {}) == _nonzero(phases, {claim.lhs: 0})

    assumptions = tuple(claim for claim in assumed if not changes_nothing(claim))
    return SymbolicRule(phases, parameters, assumptions, sample, example)


def _require_same_steps(phases: list[Realization], sample: dict[Any, float], example: Method, steps: list[Any]) -> None:
    """A rule can tell a symbol from a number, as `isinstance` does, and so take another path unseen."""
    for rule, step in zip(phases, steps, strict=True):
        by_symbols = map_weights(rule, lambda weight: complex(weight.subs(sample))).matrix
        by_numbers = (trace_all(example).cycle[0] if step is None else trace_step(example, step)).matrix
        if by_symbols.shape != by_numbers.shape or not np.allclose(by_symbols, by_numbers, rtol=_SAME, atol=_SAME):
            raise InputError(
                f"{type(example).__name__} takes another step with symbols than with numbers; hold the parameter "
                "whose type it tests at a number"
            )


def _nudged(value: float, position: int) -> float:
    """With few binary digits, so that what cancels for the symbols cancels exactly for the sample too."""
    mantissa, exponent = np.frexp(value or 2.0**-6)
    return float(np.ldexp(np.round(mantissa / _NUDGE) * _NUDGE - (2 * position + 1) * _NUDGE, exponent))


def _built(kind: type[Method], method: Any, parameters: dict[str, Any]) -> Method:
    """The rule with these parameters, and with whatever a user's `__post_init__` derives from them."""
    fields = dataclasses.fields(kind)
    others = {field.name: getattr(method, field.name) for field in fields if field.init and hasattr(method, field.name)}
    rule = object.__new__(kind)
    if not is_built_in(rule):
        # The checks are for numbers, and for a tuning that somebody chose, so one that fails is no verdict.
        vars(rule)["_checked"] = lambda name, value: value
        with contextlib.suppress(NeedsNumber, TypeError, ValueError, AssertionError):
            kind.__init__(rule, **others | parameters)
            return rule
        if derived := [field.name for field in fields if not field.init]:
            raise InputError(f"{kind.__name__} cannot work out {derived[0]} from symbols; make it a property")
    rule = object.__new__(kind)
    vars(rule).update(others | parameters)
    return rule


def _steps_of(example: Method, k: int | None) -> list[int | None]:
    """The steps to trace, with None for the limit. What the numerical model refuses is refused here in its words."""
    name = type(example).__name__
    if len(example.states) > MOST_STATES:
        raise TooLarge(f"{name} has {len(example.states)} states, and the limit is {MOST_STATES}")
    if k is None and (example.period or 1) > MOST_CALLS:
        raise TooLarge(f"{name} has a period of {example.period} steps, and the limit is {MOST_CALLS}")
    is_one_step = k is not None or example.period is None
    steps: list[Any] = [k] if is_one_step else [example._special_steps + step for step in range(example.period)]
    try:
        if (calls := sum(len(trace_step(example, step or 0).ports) for step in steps)) > MOST_CALLS:
            raise TooLarge(f"{name} makes {calls} calls in a period, and the limit is {MOST_CALLS}")
        feedback_loop(example, k=k)
    except (AttributeError, TypeError) as error:
        raise InputError(f"{name} cannot be built from trial values ({error}); give an instance of it") from None
    return steps


def _trace(rule: Method, k: Any, assumed: list[Any]) -> Realization:
    name = type(rule).__name__
    try:
        with np.errstate(all="ignore"):
            return trace_step(rule, k, one=Parameter(sympy.S.One, 1, assumed))
    except NeedsNumber as error:
        (formula,) = error.args
        if formula.has(_STEP):
            raise InputError(
                f"{name} needs k as a number, so its limit has no formula; give one step, as k=100"
            ) from None
        names = ", ".join(sorted(map(str, formula.free_symbols)))
        raise InputError(
            f"{name} needs {names} as a number, as `math` and `round` do. Write that with ** or NumPy's sqrt, exp and "
            f"log, or hold it at a number, as symbolic(rule, {names.split(',')[0]}=0.5) does"
        ) from None
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"{name} does something to a parameter that a symbol cannot do ({error}); hold that parameter at a number"
        ) from None


def _formula(weight: Any, sample: dict[Any, float], assumed: list[Any]) -> sympy.Expr:
    """A weight as an expression and, if it holds the step's number, in the limit."""
    if not isinstance(weight, Parameter | numbers.Real | np.bool_):
        raise InputError(f"the rule has the coefficient {weight!r}; a formula needs each to be one real number")
    formula = weight.formula if isinstance(weight, Parameter) else exact(weight)
    if not formula.has(_STEP):
        return formula
    for power in formula.atoms(sympy.Pow):
        is_geometric = not power.base.has(_STEP) and power.exp.diff(_STEP).is_positive and power.exp.is_polynomial()
        if is_geometric and abs(power.base.subs(sample)) < 1:
            assumed.append(sympy.Abs(power.base, evaluate=False) < 1)
            formula = formula.xreplace({power: sympy.S.Zero})
    limit = sympy.limit(formula, _STEP, sympy.oo)
    if limit.has(_STEP, sympy.oo, -sympy.oo, sympy.nan, sympy.AccumBounds):
        raise InputError("SymPy finds no limit of the rule's coefficients as k grows; give one step, as k=100")
    return limit


def _nonzero(phases: list[Realization], changes: dict[Any, Any]) -> list[Any]:
    """Each step's calls and weights, in a form that compares."""
    rules = [map_weights(rule, lambda weight: weight.subs(changes)) for rule in phases]
    rows = [row for rule in rules for row in (*rule.rows, *(port.argument for port in rule.ports))]
    calls = [(port.kind, port.length) for rule in rules for port in rule.ports]
    return [calls, *({variable: weight for variable, weight in row.items() if weight != 0} for row in rows)]
