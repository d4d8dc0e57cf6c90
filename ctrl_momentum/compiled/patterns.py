"""A traced rule as the kernel takes it: a pattern that it is compiled for, and coefficients that it is handed.

The pattern says where the rule has zeros and ones, so that the kernel spends no arithmetic on them.
"""

import json
import numbers
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from ctrl_momentum.compiled import lanes
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.realization import GRADIENT, Realization

#: The place of a coefficient, or None for one; and what it multiplies, which is a state's number or `GRADIENT`.
Term = tuple[int | None, Any]


class Pattern(NamedTuple):
    """The query point and each part of the next state, as sums of terms."""

    query: list[Term]
    update: list[list[Term]]
    coefficients: int

    @property
    def order(self) -> int:
        return len(self.update)

    @property
    def text(self) -> str:
        """The pattern as a string, which is a constant that numba can specialise on."""
        return json.dumps(self)


def split_rule(phases: list[Realization]) -> tuple[Pattern, list[list[Any]]]:
    """The pattern that fits every phase, and each of its coefficients' values in each phase."""
    coefficients: list[list[Any]] = []

    def terms_of(rows: list[Row]) -> list[Term]:
        terms: list[Term] = []
        # A unit term goes first and the gradient last, which makes the rest fused multiply-adds.
        signals = {signal for row in rows for signal in row}
        for signal in sorted(signals, key=lambda signal: (signal == GRADIENT, signal)):
            values = [row.get(signal, 0) for row in rows]
            if all(isinstance(value, numbers.Integral) and value == 1 for value in values):
                terms.insert(0, (None, signal))
            else:
                terms.append((len(coefficients), signal))
                coefficients.append(values)
        return terms

    query = terms_of([phase.query for phase in phases])
    update = [terms_of([phase.rows[i] for phase in phases]) for i in range(phases[0].order)]
    return Pattern(query, update, len(coefficients)), coefficients


class Rule(types.Type):
    """Inside the kernel: the coefficients of a group of cells, held in registers. The type carries the pattern."""

    def __init__(self, text: str, width: int) -> None:
        self.pattern = Pattern(*json.loads(text))
        self.lanes = lanes.Lanes(width)
        self.state = types.UniTuple(self.lanes, self.pattern.order)
        super().__init__(f"Rule{width}{text}")


@register_model(Rule)
class _RuleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Rule) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.lanes.vector, kind.pattern.coefficients))


def _emit_tuple(builder: Any, kind: lanes.Lanes, parts: list[Any]) -> Any:
    packed = ir.ArrayType(kind.vector, len(parts))(ir.Undefined)
    for i, part in enumerate(parts):
        packed = builder.insert_value(packed, part, i)
    return packed


def _emit_sum(builder: Any, terms: list[Term], rule: Any, state: Any, gradient: Any = None) -> Any:
    total = None
    for place, signal in terms:
        term = gradient if signal == GRADIENT else builder.extract_value(state, signal)
        if place is not None:
            term = builder.fmul(builder.extract_value(rule, place), term, flags=lanes.MAY_FUSE)
        total = term if total is None else builder.fadd(total, term, flags=lanes.MAY_FUSE)
    return state.type.element(None) if total is None else total


@intrinsic(prefer_literal=True)
def load_rule(context: Any, text: Any, coefficients: Any, like: Any) -> Any:
    """The rule whose pattern is the constant `text`, and whose coefficients are the rows of an array."""
    if not isinstance(text, types.StringLiteral):
        return None
    kind = Rule(text.literal_value, like.width)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = lanes.emit_first_row(context, builder, coefficients, values[1], like)
        rows = [lanes.emit_load(builder, first, ir.IntType(32)(i)) for i in range(kind.pattern.coefficients)]
        return _emit_tuple(builder, like, rows)

    return kind(text, coefficients, like), generate


@intrinsic
def load_state(context: Any, rule: Any, states: Any, coordinate: Any) -> Any:
    """One coordinate's state as a tuple, from an array that has each coordinate's parts in consecutive rows."""
    order = rule.pattern.order

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, array, index = values
        first = lanes.emit_first_row(context, builder, states, array, rule.lanes)
        own = builder.gep(first, [builder.mul(index, index.type(order))])
        return _emit_tuple(builder, rule.lanes, [lanes.emit_load(builder, own, index.type(j)) for j in range(order)])

    return rule.state(rule, states, types.intp), generate


@intrinsic
def query_point(context: Any, rule: Any, state: Any) -> Any:
    """Where the rule takes the gradient, along one coordinate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_sum(builder, rule.pattern.query, *values)

    return rule.lanes(rule, state), generate


@intrinsic
def next_state(context: Any, rule: Any, state: Any, gradient: Any) -> Any:
    """One coordinate's state after a step."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_tuple(builder, rule.lanes, [_emit_sum(builder, terms, *values) for terms in rule.pattern.update])

    return rule.state(rule, state, gradient), generate
