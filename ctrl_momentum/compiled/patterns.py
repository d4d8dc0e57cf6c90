"""A traced rule as the kernel takes it: a pattern that it is compiled for, and coefficients that it is handed.

The pattern says where the rule has zeros and ones, so that the kernel spends no arithmetic on them.

In the kernel, a coordinate's state is the rule's own states and then the answers to all but the last call of a step.
"""

import json
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from ctrl_momentum.compiled import numba_lanes as lanes
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.realization import Realization, answer

#: The place of a coefficient, or None for one; and what it multiplies, which is a state's number or an `answer`.
Term = tuple[int | None, Any]


class Pattern(NamedTuple):
    """Each call's query point and each part of the next state, as sums of terms."""

    queries: list[list[Term]]
    update: list[list[Term]]
    coefficients: int
    #: Whether the coefficients change at every step. If not, they stay in registers.
    is_periodic: bool

    @property
    def calls(self) -> int:
        return len(self.queries)

    @property
    def order(self) -> int:
        """The parts of a state in the kernel, with the answers that it holds."""
        return len(self.update) + self.calls - 1

    @property
    def text(self) -> str:
        """The pattern as a string, which is a constant that numba can specialise on."""
        return json.dumps(self)


def split_rule(phases: list[Realization], is_periodic: bool) -> tuple[Pattern, list[list[Any]]]:
    """The pattern that fits every phase, and each of its coefficients' values in each phase."""
    coefficients: list[list[Any]] = []

    def terms_of(rows: list[Row]) -> list[Term]:
        terms: list[Term] = []
        # A unit term goes first and the answers last, which makes the rest fused multiply-adds.
        signals = {signal for row in rows for signal in row}
        for signal in sorted(signals, key=lambda signal: (signal < 0, abs(signal))):
            values = [row.get(signal, 0) for row in rows]
            if all(isinstance(value, numbers.Integral) and value == 1 for value in values):
                terms.insert(0, (None, signal))
            else:
                terms.append((len(coefficients), signal))
                coefficients.append(values)
        return terms

    calls = range(len(phases[0].ports))
    queries = [terms_of([phase.ports[call].argument for phase in phases]) for call in calls]
    update = [terms_of([phase.rows[i] for phase in phases]) for i in range(phases[0].order)]
    return Pattern(queries, update, len(coefficients), is_periodic), coefficients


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


def _emit_sum(builder: Any, kind: Rule, terms: list[Term], rule: Any, state: Any, gradient: Any = None) -> Any:
    own_states, last_call = len(kind.pattern.update), kind.pattern.calls - 1
    held = {answer(call): own_states + call for call in range(last_call)}
    total = None
    for place, signal in terms:
        term = gradient if signal == answer(last_call) else builder.extract_value(state, held.get(signal, signal))
        if place is not None:
            term = builder.fmul(builder.extract_value(rule, place), term, flags=lanes.MAY_FUSE)
        total = term if total is None else builder.fadd(total, term, flags=lanes.MAY_FUSE)
    return state.type.element(None) if total is None else total


def _emit_for_call(builder: Any, kind: Rule, call: Any, emit: Callable[[int], Any]) -> Any:
    """Branch on `call`, which is known only as the kernel runs, to the code that `emit` writes for that number."""
    if kind.pattern.calls == 1:
        return emit(0)
    branches = [builder.append_basic_block() for _ in range(kind.pattern.calls)]
    joined = builder.append_basic_block()
    switch = builder.switch(call, branches[0])
    results = []
    for number, branch in enumerate(branches):
        switch.add_case(number, branch)
        builder.position_at_end(branch)
        results.append(emit(number))
        builder.branch(joined)
    builder.position_at_end(joined)
    chosen = builder.phi(results[0].type)
    for result, branch in zip(results, branches, strict=True):
        chosen.add_incoming(result, branch)
    return chosen


def _emit_rule(context: Any, builder: Any, kind: Rule, array_kind: Any, array: Any) -> Any:
    first = lanes.emit_first_row(context, builder, array_kind, array, kind.lanes)
    rows = [lanes.emit_load(builder, first, ir.IntType(32)(i)) for i in range(kind.pattern.coefficients)]
    return _emit_tuple(builder, kind.lanes, rows)


@intrinsic(prefer_literal=True)
def load_rule(context: Any, text: Any, coefficients: Any, like: Any) -> Any:
    """The rule whose pattern is the constant `text`, and whose coefficients are the rows of an array."""
    if not isinstance(text, types.StringLiteral):
        return None
    kind = Rule(text.literal_value, like.width)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_rule(context, builder, kind, coefficients, values[1])

    return kind(text, coefficients, like), generate


@intrinsic
def reload_if_periodic(context: Any, rule: Any, coefficients: Any) -> Any:
    """A periodic rule with these coefficients. Any other stays as it is, at no cost."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_rule(context, builder, rule, coefficients, values[1]) if rule.pattern.is_periodic else values[0]

    return rule(rule, coefficients), generate


@intrinsic
def calls_of(context: Any, rule: Any) -> Any:
    """The gradient calls in a step, as a constant, so that counting them costs nothing where there is one."""
    return types.intp(rule), lambda context, *_: context.get_constant(types.intp, rule.pattern.calls)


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
def query_point(context: Any, rule: Any, state: Any, call: Any) -> Any:
    """Where this call of a step takes the gradient, along one coordinate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        coefficients, parts, call = values

        def point_of(number: int) -> Any:
            return _emit_sum(builder, rule, rule.pattern.queries[number], coefficients, parts)

        return _emit_for_call(builder, rule, call, point_of)

    return rule.lanes(rule, state, types.intp), generate


@intrinsic
def next_state(context: Any, rule: Any, state: Any, gradient: Any, call: Any) -> Any:
    """One coordinate's state once `call` is answered. The last call takes the step; the others' answers are held."""
    pattern = rule.pattern

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        coefficients, parts, slope, call = values

        def state_after(number: int) -> Any:
            if number < pattern.calls - 1:
                return builder.insert_value(parts, slope, len(pattern.update) + number)
            own = [_emit_sum(builder, rule, terms, coefficients, parts, slope) for terms in pattern.update]
            no_answers = [rule.lanes.vector(None)] * (pattern.calls - 1)
            return _emit_tuple(builder, rule.lanes, own + no_answers)

        return _emit_for_call(builder, rule, call, state_after)

    return rule.state(rule, state, gradient, types.intp), generate
