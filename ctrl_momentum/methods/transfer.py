"""The transfer function of a traced rule, for one tuning or a whole grid."""

import functools
import numbers
import operator
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ctrl_momentum.methods.tracing import GRADIENT, Realization, Row, times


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
    """The polynomials of `rule`. Nothing is cancelled, so the denominator holds every pole."""
    if (polynomials := _KNOWN.get(rule)) is None:
        polynomials = _KNOWN[rule] = _polynomials(rule)
    return polynomials


def over_period(phases: list[Realization]) -> Realization:
    """One period as a single step, with the gradient held constant."""
    rule = phases[0]
    for phase in phases[1:]:
        before = {**dict(enumerate(rule.rows)), GRADIENT: {GRADIENT: 1}}
        columns = {j: {i: row[j] for i, row in before.items() if j in row} for j in before}
        rows = tuple({j: _dot(row, column) for j, column in columns.items()} for row in phase.rows)
        rule = Realization(rule.states, rows, rule.query)
    return rule


def _polynomials(rule: Realization) -> Transfer:
    denominator = _characteristic(rule.rows)
    pulse = {i: times(row[GRADIENT], -1) for i, row in enumerate(rule.rows) if GRADIENT in row}
    states = _powers(rule.rows, pulse, rule.order)

    def numerator(output: Row) -> list[Any]:
        return _product(denominator, [0, *(_dot(output, state) for state in states)])

    to_query = numerator(rule.query)
    queries_iterate = rule.query.keys() == {0} and _is(rule.query[0], 1)
    return Transfer(denominator, to_query, to_query if queries_iterate else numerator({0: 1}))


def _characteristic(rows: tuple[Row, ...]) -> list[Any]:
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
