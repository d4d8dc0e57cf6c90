"""The compiled loop for linear rules: state⁺ = A·state + B·gradients, for a group of cells at a time.

There is one kernel. It is specialised to a rule's pattern and to the form of the gradient. It always iterates on the
real gradient, in the problem's own coordinates. Each value is `Lanes`, with one lane for each cell of the group, and
the steps pass round `zero` to say how many lanes that is.

A step may call the gradient several times, and k always counts steps. A phase is one step's coefficients.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled import jit
from ctrl_momentum.compiled.gradients import Data, pairwise_gradient
from ctrl_momentum.compiled.numba_lanes import absolute, largest, load, pick, square_root, store, zeros
from ctrl_momentum.compiled.patterns import calls_of, load_rule, load_state, next_state, query_point, reload_if_periodic

#: The rows of a group's status: the size past which a cell diverges, and whether it has; its checks in a row at
#: round-off; the step at which it met the tolerance; and its last distance from the target.
LIMIT, DIVERGED, CALM, REACHED, DISTANCE = range(5)
STATUS_ROWS = 5
#: For `Task.tolerance` and `Task.settled`: no length is this small.
NEVER = -1.0
#: In the row `REACHED`: the cell diverged before it met the tolerance. It is still stepped along with its group, so
#: this is less than any step, and none replaces it.
DIVERGED_FIRST = -1.0
# An oscillating run may cross the minimiser just at one check.
_CALM_CHECKS = 2.0
# The inverse of the first is finite, and the square of the second is not denormal, which would be slow.
_LEAST_TOLERANCE, _LEAST_SQUARED = 1e-300, 1e-100
# A value past the first counts as infinite. The second leaves room to multiply by the limit of growth.
_GREATEST_FINITE, _GREATEST_SCALE = 1e308, 1e290


class Task(NamedTuple):
    """What to compute, and when a run may end early."""

    size: int
    steps: int
    delay: int
    #: Runs are checked after each this many steps, and at the end.
    check_every: int
    #: A run diverges past `growth_limit` times `scale`, or times its first iterate if that is greater.
    scale: float
    growth_limit: float
    #: States this small are flushed to zero, to stay clear of slow denormal numbers.
    tiny: float
    target: Array
    #: A run that stays this near the target has only round-off left.
    settled: float = NEVER
    #: The length of gradient whose first step is wanted.
    tolerance: float = NEVER
    #: The first cell's iterate and last query point are kept at each this many steps, or never for 0.
    keep: int = 0
    #: The phases that come before the period, and are used once. `launch` reads this from the rule.
    special_steps: int = 0


class Work(NamedTuple):
    """One thread's arrays, with the lanes last in all but the kept ones. `stop` may be set from outside."""

    state: Array
    query: Array
    gradient: Array
    #: As [call, slot, coordinate, lane].
    delay_lines: Array
    residuals: Array
    kept_iterates: Array
    kept_queries: Array
    stop: Array


@functools.cache
def kernel_for(pattern: str, order: int, evaluate: Callable[..., None], formula: Any, width: int) -> Any:
    """The compiled function for one pattern of rule, one form of gradient and one number of lanes."""
    is_pairwise = evaluate is pairwise_gradient

    def iterate(rules: Array, starts: Array, data: Data, task: Task, work: Work, statuses: Array) -> int:
        """Run each group of `rules` ([group, phase, coefficient, lane]). Return the last group's steps."""
        zero = zeros(width)
        watching = task.tolerance >= 0
        unobserved = not (task.delay or watching or task.keep)
        k = 0
        for group in range(len(statuses)):
            phases, status = rules[group], statuses[group]
            _start(starts[min(group, len(starts) - 1)], task, work, status, order, zero)
            k = 0
            # The gradient after the last step may be the first within the tolerance.
            while k < task.steps + watching and not work.stop[0]:
                rule = load_rule(pattern, phases[_phase_at(phases, task, k)], zero)
                end = _next_pause(task, k)
                if is_pairwise and unobserved:
                    k = _advance_in_registers(rule, phases, formula, data, task, work, k, end)
                else:
                    k = _advance_in_memory(
                        rule, phases, evaluate, formula, data, task, work, status, order, k, end, zero
                    )
                if k == 1:
                    _set_limit(task, work, status, order, zero)
                is_check = (k > 1 or task.steps == 1) and k <= task.steps
                if is_check and _all_have_ended(task, work, status, order, zero):
                    break
            _note_distance(task, work, status, order, zero)
        return k

    return jit.compile_kernel(iterate, pattern, evaluate.__name__, formula and formula.__qualname__, width)


@jit.inlined
def _paired_size(task: Task) -> int:
    """Coordinates advance in pairs, so an odd number of them gets a spare one."""
    return task.size + (task.size & 1)


@jit.inlined
def _start(start: Array, task: Task, work: Work, status: Array, order: int, zero: Any) -> None:
    is_shared = start.shape[1] == 1
    for i in range(_paired_size(task) * order):
        store(work.state, i, zero + start[i, 0] if is_shared else load(start, i, zero))
    store(status, REACHED, zero + math.inf)


@jit.inlined
def _next_pause(task: Task, k: int) -> int:
    """The first step is taken alone, since it may have its own coefficients and it sets the limit of divergence."""
    if k == 0:
        return 1
    return min(task.check_every if k == 1 else k + task.check_every, task.steps)


@jit.inlined
def _phase_at(phases: Array, task: Task, k: int) -> int:
    special = task.special_steps
    period = len(phases) - special
    # Beside a cheap gradient, a division is worth sparing.
    if period == 1 or k < special:
        return min(k, special)
    return special + (k - special) % period


@jit.inlined
def _store_state(work: Work, coordinate: int, state: Any) -> None:
    for j in range(len(state)):
        store(work.state, coordinate * len(state) + j, state[j])


@jit.inlined
def _store_flushed(task: Task, work: Work, coordinate: int, state: Any) -> None:
    for j in range(len(state)):
        store(work.state, coordinate * len(state) + j, pick(absolute(state[j]), task.tiny, 0.0, state[j]))


@jit.inlined
def _advance_in_registers(
    rule: Any, phases: Array, slopes: Any, data: Data, task: Task, work: Work, k: int, end: int
) -> int:
    """Go from step k to `end` one pair of coordinates at a time, which needs no memory between the steps."""
    calls = calls_of(rule)
    for i in range(0, _paired_size(task), 2):
        x_state, y_state = load_state(rule, work.state, i), load_state(rule, work.state, i + 1)
        x_constant, y_constant = data.constants[i], data.constants[i + 1]
        # One flat loop: LLVM does not unroll the steps round an inner loop over calls, even a single call.
        for calls_made in range(k * calls, end * calls):
            step, call = calls_made // calls, calls_made % calls
            rule = reload_if_periodic(rule, phases[_phase_at(phases, task, step)])
            x, y = query_point(rule, x_state, call), query_point(rule, y_state, call)
            along_x, along_y = slopes(x, y, x_constant, y_constant)
            x_state = next_state(rule, x_state, along_x, call)
            y_state = next_state(rule, y_state, along_y, call)
        _store_flushed(task, work, i, x_state)
        _store_flushed(task, work, i + 1, y_state)
    return end


@jit.inlined
def _advance_in_memory(
    rule: Any,
    phases: Array,
    evaluate: Any,
    formula: Any,
    data: Data,
    task: Task,
    work: Work,
    status: Array,
    order: int,
    k: int,
    end: int,
    zero: Any,
) -> int:
    """Go from step k to `end` one call at a time. Return `end`, or `steps` + 1 if the watch for a tolerance is over."""
    size, watching = _paired_size(task), task.tolerance >= 0
    for i in range(size):
        state = load_state(rule, work.state, i)
        _store_flushed(task, work, i, state)
        store(work.query, i, query_point(rule, state, 0))
    call = 0
    while True:
        next_call = (call + 1) % calls_of(rule)
        ends_step = next_call == 0
        evaluate(formula, data, work, size, zero)
        if watching and (_all_within_tolerance(task, work, status, k, zero) or (ends_step and k == task.steps)):
            return task.steps + 1
        if task.keep and ends_step and k % task.keep == 0:
            _keep(task, work, order, k // task.keep)
        next_rule = reload_if_periodic(rule, phases[_phase_at(phases, task, k + ends_step)])
        _update(rule, call, next_rule, next_call, task, work, k, zero)
        rule, call = next_rule, next_call
        k += ends_step
        if ends_step and k >= end:
            return k


@jit.inlined
def _keep(task: Task, work: Work, order: int, row: int) -> None:
    for i in range(task.size):
        work.kept_iterates[row, i] = work.state[i * order, 0]
        work.kept_queries[row, i] = work.query[i, 0]


@jit.inlined
def _update(rule: Any, call: int, next_rule: Any, next_call: int, task: Task, work: Work, k: int, zero: Any) -> None:
    """Answer this call of step k with the gradient that is due, and find the query point of the next call."""
    line = work.delay_lines[call]
    oldest = line[k % task.delay if task.delay else 0]
    for i in range(_paired_size(task)):
        due = fresh = load(work.gradient, i, zero)
        if task.delay:
            # The first gradient stands in until the line is full.
            for slot in range(0 if k else task.delay):
                store(line[slot], i, fresh)
            due = load(oldest, i, zero)
            store(oldest, i, fresh)
        state = next_state(rule, load_state(rule, work.state, i), due, call)
        _store_state(work, i, state)
        store(work.query, i, query_point(next_rule, state, next_call))


@jit.inlined
def _all_within_tolerance(task: Task, work: Work, status: Array, k: int, zero: Any) -> bool:
    """Record k for cells whose gradient is within the tolerance for the first time. Return whether none is left."""
    unit = 1 / max(task.tolerance, _LEAST_TOLERANCE)
    squares = zero
    for i in range(task.size):
        part = np.maximum(absolute(load(work.gradient, i, zero) * unit), _LEAST_SQUARED)
        squares = squares + part * part
    reached = np.minimum(load(status, REACHED, zero), pick(squares, 1.0, k, math.inf))
    # The bound changes nothing, but without it LLVM makes this a masked store, which slows a cheap step by a tenth.
    store(status, REACHED, np.maximum(reached, DIVERGED_FIRST))
    return largest(reached) < math.inf


@jit.inlined
def _all_have_ended(task: Task, work: Work, status: Array, order: int, zero: Any) -> bool:
    """Flag cells that have diverged or reached round-off. Return whether every cell has."""
    limit, diverged = load(status, LIMIT, zero), load(status, DIVERGED, zero)
    error = zero
    for i in range(task.size):
        x = load(work.state, i * order, zero)
        diverged = pick(absolute(x), limit, diverged, 1.0)
        error = np.maximum(error, absolute(x - task.target[i]))
    calm = pick(error, task.settled, load(status, CALM, zero) + 1.0, 0.0)
    store(status, DIVERGED, diverged)
    store(status, CALM, calm)
    if task.tolerance >= 0:
        reached = load(status, REACHED, zero)
        if_diverged = pick(reached, task.steps, reached, DIVERGED_FIRST)
        store(status, REACHED, pick(diverged, 0.0, reached, if_diverged))
    checks_left = pick(diverged, 0.0, _CALM_CHECKS - calm, 0.0)
    return largest(checks_left) <= 0


@jit.inlined
def _set_limit(task: Task, work: Work, status: Array, order: int, zero: Any) -> None:
    scale = zero + task.scale
    for i in range(task.size):
        first = absolute(load(work.state, i * order, zero))
        scale = np.maximum(scale, pick(first, _GREATEST_FINITE, first, 0.0))
    store(status, LIMIT, np.minimum(scale, _GREATEST_SCALE) * task.growth_limit)


@jit.inlined
def _note_distance(task: Task, work: Work, status: Array, order: int, zero: Any) -> None:
    """The offsets are squared in units of the greatest, so that they neither overflow nor underflow."""
    greatest = zero + task.tiny
    for i in range(task.size):
        greatest = np.maximum(greatest, absolute(load(work.state, i * order, zero) - task.target[i]))
    unit = 1.0 / greatest
    squares = zero
    for i in range(task.size):
        part = (load(work.state, i * order, zero) - task.target[i]) * unit
        squares = squares + part * part
    store(status, DISTANCE, greatest * square_root(squares))
