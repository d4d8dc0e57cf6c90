"""A rule's state at rest: the one that a zero gradient leaves where it is."""

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.calling import Oracle, State, Step, bind, checked

if TYPE_CHECKING:
    from ctrl_momentum.methods.base import Method

# Where a rule with no period is looked at. Most round numbers divide 25,200, which catches a reset every n steps.
_STEPS_LOOKED_AT = (*range(8), 25_199, 25_200)
# A level this near to a whole number is that number, with the round-off of a least-squares solution.
_ROUND_OFF = 1e-12
# Enough for a moving average with a weight of 0.999 to reach round-off.
_MOST_SETTLING_STEPS = 40_000


def state_at_rest(method: "Method", x0: Array) -> State:
    """The state whose iterate is `x0`."""
    # The usual momentum methods say that their velocity rests at zero, since finding that out takes as long as a small
    # sweep. A subclass may have another rule, so it does not inherit that.
    if len(method.states) == 1 or "_rests_at_zero" in vars(type(method)):
        return (x0, *(np.zeros_like(x0) for _ in method.states[1:]))
    step = bind(method, Oracle(np.zeros_like))
    with np.errstate(all="ignore"):
        # A rule that mixes coordinates, as W @ x does, cannot be probed with one of them.
        with contextlib.suppress(ValueError, IndexError):
            return (x0, *(level * x0 for level in _levels(method, step)))
        return _settled(method, step, x0)


def _levels(method: "Method", step: Step) -> list[Any]:
    """Each further state's multiple of x at rest: 0 for a velocity, 1 for a previous iterate."""
    count = len(method.states)
    kept, *stirred = _column(method, step, 0, 0)
    if (
        method.period == 1
        and not np.count_nonzero(kept != 1)
        and not any(np.count_nonzero(abs(entry) > 0) for entry in stirred)
    ):
        return [0.0] * (count - 1)
    changes = [_change(method, step, 0)]
    # A rule may read its coefficients from a table that ends.
    with contextlib.suppress(LookupError, ArithmeticError, RecursionError):
        for k in range(1, method.period) if method.period else _STEPS_LOOKED_AT[1:]:
            changes.append(_change(method, step, k))
    changes = list(_without_even_axes(np.array(np.broadcast_arrays(*changes))))
    others = np.concatenate([change[..., 1:, :] for change in changes], axis=-2)
    inverse = np.linalg.pinv(others[..., 1:])
    levels = -inverse @ others[..., :1]
    if method.period != 1 or not np.any(others[..., 0]):
        # A state that nothing moves, such as an anchor, takes the level that keeps the iterate still.
        iterate = np.stack([change[..., 0, :] for change in changes], axis=-2)
        free = _without_round_off(np.eye(count - 1) - inverse @ others[..., 1:])
        levels -= np.linalg.pinv(iterate[..., 1:] @ free) @ (iterate[..., :1] + iterate[..., 1:] @ levels)
    return list(np.moveaxis(_without_round_off(levels[..., 0]), -1, 0))


def _without_even_axes(changes: Array) -> Array:
    """Cut each axis of a grid along which nothing differs to one cell, which spares an inverse for each of the rest."""
    for axis in range(1, changes.ndim - 2):
        first = changes.take([0], axis)
        if (changes == first).all():
            changes = first
    return changes


def _without_round_off(values: Array) -> Array:
    whole = np.round(values)
    return np.where(np.abs(values - whole) < _ROUND_OFF, whole, values)


def _column(method: "Method", step: Step, k: int, moved: int) -> list[Array]:
    """What a unit of one state adds to each state at the next step."""
    zero = np.zeros((len(method.states), 1))
    unit = zero.copy()
    unit[moved] = 1
    without, within = (checked(method, step(tuple(probe), k)) for probe in (zero, unit))
    return [after - before for after, before in zip(within, without, strict=True)]


def _change(method: "Method", step: Step, k: int) -> Array:
    """A − I at step k, with the axes of any array-valued parameters in front."""
    count = len(method.states)
    entries = np.broadcast_arrays(*(entry for moved in range(count) for entry in _column(method, step, k, moved)))
    transposed = np.stack(entries, axis=-1).reshape(*entries[0].shape, count, count)
    return np.nan_to_num(transposed.swapaxes(-1, -2)) - np.eye(count)


def _settled(method: "Method", step: Step, x0: Array) -> State:
    """Hold the iterate at `x0`, and step until a whole period leaves the other states as they were."""
    period = method.period or 1
    others = [np.zeros_like(x0) for _ in method.states[1:]]
    for first in range(0, _MOST_SETTLING_STEPS, period):
        before = np.array(others)
        for k in range(first, first + period):
            others = list(checked(method, step((x0.copy(), *others), k))[1:])
        if np.allclose(others, before, rtol=1e-15, atol=0):
            return (x0, *others)
    raise InputError(f"the states of {type(method).__name__} do not come to rest; give it a start(self, x0)")
