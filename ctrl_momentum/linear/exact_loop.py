"""A loop closed in the arithmetic of its own coefficients, fractions or formulas, so that nothing is rounded."""

from typing import Any, NamedTuple

from ctrl_momentum.checks import InputError
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.realization import GRADIENT, Port, Realization, answer
from ctrl_momentum.methods.transfer import transfer


class ExactLoop(NamedTuple):
    """One period, in terms of the state at its start and of a noise on each slope, numbered as answers are.

    Attributes
    ----------
    rows
        The state at its end.
    iterates
        The iterate before each step.
    points
        Where each call's slope is taken.
    """

    rows: tuple[Row, ...]
    iterates: list[Row]
    points: list[Row]

    def numerator(self, output: Row, call: int) -> list[Any]:
        """Over the characteristic polynomial, the transfer function to `output` from minus the noise on a call."""

        def with_one_noise(row: Row) -> Row:
            return {max(variable, GRADIENT): row[variable] for variable in row if variable >= 0 or variable == noise}

        noise = answer(call)
        ports = (Port("gradient", with_one_noise(output)),)
        return transfer(Realization((), tuple(map(with_one_noise, self.rows)), ports)).to_query


def exact_loop(phases: list[Realization], curvature: Any) -> ExactLoop:
    """Close every call round `curvature`. At 0 the loop stays open, and each noise is the whole slope."""
    state: tuple[Row, ...] = tuple({i: 1} for i in range(phases[0].order))
    iterates: list[Row] = []
    points: list[Row] = []
    for rule in phases:
        iterates.append(state[0])
        signals = dict(enumerate(state))
        for number, port in enumerate(rule.ports):
            inputs = {0: _substituted(port.argument, signals), 1: {answer(len(points)): 1}}
            gain, is_explicit = port.gain(curvature), port.kind == "gradient"
            returned = _substituted({0: gain, 1: 1 if is_explicit else -port.length * gain}, inputs)
            signals[answer(number)] = returned
            points.append(inputs[0] if is_explicit else returned)
        state = tuple(_substituted(row, signals) for row in rule.rows)
    return ExactLoop(state, iterates, points)


def with_delay_line(rule: Realization, delay: int) -> Realization:
    """The rule with the answers that are on their way as further states, the oldest first."""
    if not delay:
        return rule
    order, calls = rule.order, len(rule.ports)

    def delayed(row: Row) -> Row:
        return {variable if variable >= 0 else order + answer(variable): row[variable] for variable in row}

    line = [*range(order + calls, order + delay * calls), *map(answer, range(calls))]
    ports = tuple(port._replace(argument=delayed(port.argument)) for port in rule.ports)
    return Realization(rule.states, (*map(delayed, rule.rows), *({source: 1} for source in line)), ports)


def mass_damper_spring(polynomial: list[Any], period: int) -> tuple[Any, Any, Any]:
    """The m, c and k for which z² + a·z + b is m(z − 1)² + c(z² − 1)/2 + k·z: central differences of m·x″ + c·x′ + k·x.

    `polynomial` is monic, and has no root at 0.
    """
    if period > 1:
        raise InputError(f"one mass on a spring is the same at every step, and this rule has a period of {period}")
    if len(polynomial) > 3:
        raise InputError(f"one mass on a spring has two poles, and this loop has {len(polynomial) - 1}")
    one, a, b = [*polynomial, 0, 0][:3]
    return (one + b) / 2, one - b, one + a + b


def _substituted(row: Row, signals: dict[int, Row]) -> Row:
    total: Row = {}
    for signal, factor in row.items():
        for variable, weight in signals[signal].items():
            total[variable] = total.get(variable, 0) + factor * weight
    return {variable: weight for variable, weight in total.items() if weight}
