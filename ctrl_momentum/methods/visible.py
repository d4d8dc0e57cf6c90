"""The rule that linear analysis sees: the traced one, less the modes that no run can show.

`minimal` decides that exactly, and slowly. A hidden pole is also a zero of the transfer function, so a quick look
at the polynomials spares nearly every rule, and nearly every cell of a grid, that work.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.cells import cell_of, grid_shape
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import GRADIENT, Blocks, Realization, answer, is_single_loop
from ctrl_momentum.methods.tracing import require_single_loop, trace_all
from ctrl_momentum.methods.transfer import over_period, transfer

# The error allowed for in a coefficient, as a share of its polynomial: some 500 roundings.
_NOISE = 1e-13
#: A pole on the unit circle is found this near it. One that is no farther out needs 1e11 steps to overflow.
ON_CIRCLE = 1e-9
# Off the real axis, where no rule has a pole at 1 by design.
_NO_SPECIAL_GAIN = 0.37 + 0.11j

Call = Callable[..., Any]


def visible_rule(method: Method, purpose: str) -> Realization:
    """The one step of a rule that has a single loop, as `purpose` needs."""
    require_single_loop(method, purpose)
    return visible_phases(method)[0]


def visible_phases(method: Method, call: Call = operator.call) -> list[Realization]:
    """The steps of one period, with only the modes that a run can show.

    The cells of a grid must have equally many states, so there a hidden pole moves to 0, where it changes nothing.
    `call(formula, *arguments)` does the arithmetic of the look at their polynomials, which a large map compiles.
    """
    phases = _reduced(method, trace_all(method).cycle, call)
    if method.period is None and _never_settles(phases[0]):
        raise NotLinearError(
            f"{type(method).__name__} keeps a mode that fades ever more slowly as k grows, as an average or an anchor "
            "does, so its limit has no rate or margins. Analyse the rule without that, or one step, as "
            "feedback_loop(method, k=100) does"
        )
    return phases


def _never_settles(rule: Realization) -> bool:
    """Whether the closed loop has a pole at 1 whatever the curvature. One of no special size stands for all."""
    A, B, C, D = rule.in_slopes.blocks
    curvature = _NO_SPECIAL_GAIN / np.maximum(np.abs(B).max(axis=(-2, -1), keepdims=True), np.finfo(float).tiny)
    closed = A + curvature * B @ np.linalg.solve(np.eye(D.shape[-1]) - curvature * D, C)
    return bool((np.abs(np.linalg.eigvals(closed) - 1) < ON_CIRCLE).any())


def _reduced(method: Method, phases: list[Realization], call: Call) -> list[Realization]:
    if may_hide(method, phases, call) is False:
        return phases
    if not (grid := grid_shape(method)):
        return _rounded(method)
    phases = _without_unread_states(phases)
    cells = np.argwhere(np.broadcast_to(_may_hide_a_pole(method, phases, call), grid))
    if not len(cells):
        return phases
    dense = [Blocks(*(np.array(np.broadcast_to(M, grid + M.shape[-2:])) for M in rule.blocks)) for rule in phases]
    for cell in map(tuple, cells):
        for blocks, rule in zip(dense, _rounded(cell_of(method, cell)), strict=True):
            for matrix, part in zip(blocks, rule.blocks, strict=True):
                matrix[cell] = 0
                matrix[cell][: part.shape[0], : part.shape[1]] = part
    return [rule.with_blocks(rule.states, blocks) for rule, blocks in zip(phases, dense, strict=True)]


def hidden_poles(method: Method) -> Array:
    """The poles, other than 0, of the modes that no run shows. A periodic rule's are taken over one period."""
    return minimal(method).hidden_poles if may_hide(method, trace_all(method).cycle) else np.empty(0)


def hidden_state_grows(method: Method) -> bool:
    """Whether a mode that the figures leave out is unstable, so that a real run may overflow all the same."""
    return bool(np.abs(hidden_poles(method)).max(initial=0) > 1 + ON_CIRCLE)


def may_hide(method: Method, phases: list[Realization], call: Call = operator.call) -> Any:
    """False if no pole but 0 is hidden in any cell. Otherwise true for each cell in which one may be."""
    if (
        phases[0].order > 1
        and not is_single_loop(phases)
        and not all(cells is True or np.all(cells) for cells in _read_states(phases))
    ):
        # A call that feeds only unread states closes a loop of its own, whose poles the open loop does not show.
        return True
    return _may_hide_a_pole(method, phases, call)


def _may_hide_a_pole(method: Method, phases: list[Realization], call: Call) -> Any:
    if phases[0].order == 1 or _is_plain_momentum(method, phases):
        return False
    polynomials = transfer(over_period(phases))
    doubtful = _may_share_root(polynomials.denominator, polynomials.to_iterate, call)
    return doubtful if _anywhere(doubtful) else False


def _is_plain_momentum(method: Method, phases: list[Realization]) -> bool:
    """Whether, in every cell, the one further state starts at 0, takes in the gradient and moves the iterate.

    Then both modes show. On a large map this takes far fewer passes than the look at the polynomials.
    """
    if not is_single_loop(phases) or phases[0].order > 2 or method._special_steps:
        return False
    iterate, velocity = phases[0].rows
    starts_at_zero = (
        0 not in velocity if type(method).start is Method.start else not _anywhere(method.start(np.ones(1))[1])
    )
    pole, taken_in = velocity.get(1, 0), velocity.get(GRADIENT, 0)
    if not starts_at_zero or _anywhere(abs(taken_in) <= _NOISE):
        return False
    # A weight that is only round-off beside the gradient's own may be 0 exactly. With the pole at 0, either will do.
    direct = abs(iterate.get(GRADIENT, 0))
    least = _NOISE * (direct.max() if isinstance(direct, np.ndarray) else direct) * abs(pole / taken_in)
    return not _anywhere((abs(iterate.get(1, 0)) <= least) & (pole != 0))


def _rounded(method: Method) -> list[Realization]:
    return [
        rule.with_blocks(rule.states, Blocks(*(matrix.astype(float) for matrix in rule.blocks)))
        for rule in minimal(method).phases
    ]


def _read_states(phases: list[Realization]) -> list[Any]:
    """For each state, the cells in which some chain of weights leads from it to the iterate."""
    order = phases[0].order
    read: list[Any] = [True] + [False] * (order - 1)
    for _ in range(order):
        for rule in phases:
            if all(cells is True for cells in read):
                return read
            matters = dict(enumerate(read))
            calls = [(answer(number), port.argument) for number, port in enumerate(rule.ports)]
            for target, row in [*enumerate(rule.rows), *reversed(calls)]:
                for variable, weight in row.items():
                    matters[variable] = matters.get(variable, False) | (matters.get(target, False) & (weight != 0))
            read = [matters[state] for state in range(order)]
    return read


def _without_unread_states(phases: list[Realization]) -> list[Realization]:
    """Hold each unread state at zero. That is the usual way to hide a mode, and this finds it for a whole grid."""
    read = _read_states(phases)

    def kept(row: Row, matters: Any) -> Row:
        return {variable: np.where(matters, weight, 0.0) for variable, weight in row.items()}

    return [Realization(rule.states, tuple(map(kept, rule.rows, read)), rule.ports) for rule in phases]


def _may_share_root(a: list[Any], n: list[Any], call: Call) -> Any:
    """Whether, within round-off, the polynomials have a common root other than 0."""
    while n and not _anywhere(n[0] != 0):
        n = n[1:]
    if not n:
        return True
    noise = _NOISE * _magnitude(n)
    doubtful, at_origin = False, True
    # Each cell's numerator ends at its last coefficient that is more than round-off.
    for length in range(len(n), 0, -1):
        ends_here = at_origin & (abs(n[length - 1]) > noise)
        if length > 1 and _anywhere(ends_here):
            doubtful = doubtful | (ends_here & (call(_remainder_vanishes, a, n[:length], noise) != 0))
        at_origin = at_origin ^ ends_here
        if not _anywhere(at_origin):
            break
    return doubtful | at_origin


def _remainder_vanishes(a: list[Any], n: list[Any], n_noise: Any) -> Any:
    """Euclid's algorithm, with a bound on each polynomial's error: whether a remainder may lose its leading term."""
    a_noise, vanishes = _NOISE * _magnitude(a), abs(n[0]) <= n_noise
    while len(n) > 1:
        # Where the answer is already yes, any divisor but 0 will do.
        lead = n[0] + vanishes * (1 + n_noise)
        tail = [coefficient / lead for coefficient in n[1:]]
        growth = 1 + _magnitude(tail)
        tail_noise = n_noise / abs(lead) * growth
        while len(a) >= len(n):
            a_noise = a_noise * growth + abs(a[0]) * tail_noise
            a = [*(own - a[0] * taken for own, taken in zip(a[1:], tail, strict=False)), *a[len(n) :]]
        a, n, a_noise, n_noise = n, a, n_noise, a_noise
        vanishes = vanishes | (abs(n[0]) <= n_noise)
    return vanishes


def _magnitude(polynomial: list[Any]) -> Any:
    return functools.reduce(operator.add, map(abs, polynomial))


def _anywhere(condition: Any) -> bool:
    """`np.any`, at a tenth of its cost for a single value."""
    return bool(condition.any() if isinstance(condition, np.ndarray) else condition)
