"""The transfer function of a traced rule, for one tuning or a whole grid."""

import functools
import numbers
import operator
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.forms import Row, times
from ctrl_momentum.methods.realization import GRADIENT, Port, Realization, is_single_loop

# Some fifty roundings of a polynomial's largest coefficient.
_ROUND_OFF = 1e-14


@dataclass(frozen=True, eq=False)
class Transfer:
    """The controller from −gradient, as polynomials in z with the highest power first.

    All three have one coefficient more than the rule has states, and `denominator` is monic.
    """

    denominator: list[Any]
    to_query: list[Any]
    to_iterate: list[Any]


# The look for hidden modes and each loop round a rule all need its polynomials.
_KNOWN = weakref.WeakKeyDictionary[Realization, Transfer]()


def transfer(rule: Realization) -> Transfer:
    """The polynomials of a single loop's `rule`. Nothing is cancelled, so the denominator holds every pole."""
    if (polynomials := _KNOWN.get(rule)) is None:
        polynomials = _KNOWN[rule] = _polynomials(rule)
    return polynomials


def zeros_of(numerator: Any) -> Array:
    """A numerator's roots. A coefficient that is only round-off is 0, so a zero at the origin is exactly there."""
    return np.roots(without_round_off(numerator))


def without_round_off(polynomial: Any) -> Array:
    coefficients = np.array(polynomial, dtype=float)
    return np.where(np.abs(coefficients) < _ROUND_OFF * np.abs(coefficients).max(), 0.0, coefficients)


def over_period(phases: list[Realization]) -> Realization:
    """One period as a single step, in which every call finds the same slope. The query is that of the first call."""
    if is_single_loop(phases):
        return phases[0]
    signals: dict[int, Row] = {state: {state: 1} for state in range(phases[0].order)}

    def from_start(row: Row) -> Row:
        """A row of the present step, in terms of the state at the start of the period and the one slope."""
        terms = [(weight, signals.get(variable, {GRADIENT: 1})) for variable, weight in row.items()]
        variables = {variable for _, signal in terms for variable in signal}
        return {j: _sum_of_products((weight, signal[j]) for weight, signal in terms if j in signal) for j in variables}

    queries: list[Row] = []
    for phase in phases:
        step = phase.in_slopes
        queries += [from_start(port.argument) for port in step.ports[:1]]
        signals = dict(enumerate([from_start(row) for row in step.rows]))
    return Realization(phases[0].states, tuple(signals.values()), (Port("gradient", queries[0]),))


def _polynomials(rule: Realization) -> Transfer:
    denominator = characteristic(rule.rows)
    pulse = {i: times(row[GRADIENT], -1) for i, row in enumerate(rule.rows) if GRADIENT in row}
    states = _powers(rule.rows, pulse, rule.order)

    def numerator(output: Row) -> list[Any]:
        return _product(denominator, [-output.get(GRADIENT, 0), *(_dot(output, state) for state in states)])

    to_query = numerator(rule.query)
    queries_iterate = rule.query.keys() == {0} and _is(rule.query[0], 1)
    return Transfer(denominator, to_query, to_query if queries_iterate else numerator({0: 1}))


def characteristic(rows: tuple[Row, ...]) -> list[Any]:
    """det(zI − A) by Berkowitz's recursion: it needs no division, so it broadcasts and keeps zeros exact."""
    polynomial: list[Any] = [1]
    for k, row in enumerate(rows):
        column = {i: rows[i][k] for i in range(k) if k in rows[i]} if row.keys() & range(k) else {}
        round_trips = [row.get(k, 0), *(_dot(row, state) for state in _powers(rows[:k], column, k))]
        polynomial = _product([*polynomial, 0], [1, *(-trip for trip in round_trips)])
    return polynomial


def _powers(rows: tuple[Row, ...], vector: Row, count: int) -> list[Row]:
    """The first `count` of v, Av, A²v and so on."""
    vectors = [vector]
    while len(vectors) < count:
        entries = (_dot(row, vectors[-1]) for row in rows)
        vectors.append({i: entry for i, entry in enumerate(entries) if not _is(entry, 0)})
    return vectors[:count]


def _product(a: list[Any], b: list[Any]) -> list[Any]:
    """The leading len(a) coefficients of the product of two polynomials."""
    return [_sum_of_products((a[i], b[k - i]) for i in range(k + 1)) for k in range(len(a))]


def _dot(row: Row, vector: Row) -> Any:
    return _sum_of_products((row[i], vector[i]) for i in row if i in vector)


def _sum_of_products(pairs: Iterable[tuple[Any, Any]]) -> Any:
    terms = [times(a, b) for a, b in pairs if not (_is(a, 0) or _is(b, 0))]
    return functools.reduce(operator.add, terms) if terms else 0


def _is(value: Any, constant: int) -> bool:
    return isinstance(value, numbers.Real) and value == constant
