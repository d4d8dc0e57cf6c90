"""The one kernel for actual runs: it takes groups of cells through some steps, and finds what became of each cell.

It is written for a `Design`, from the rule's own tapes. Each value is `Lanes`, with a lane for each cell of a group.
Its runs end by the same tests as those of `runs/batched.py`.
"""

import functools
import math
from typing import Any

import numpy as np

from ctrl_momentum.compiled.layout import CALM, LIMIT, STEPS, VALUE, Design, Group
from ctrl_momentum.compiled.machine import Compiled, Index, Routine
from ctrl_momentum.compiled.steps import write_steps

# An oscillating run may cross the minimiser just at one check.
_CALM_CHECKS = 2
# Each kernel holds some hundreds of kilobytes of LLVM's.
_KERNELS_KEPT = 128


@functools.lru_cache(_KERNELS_KEPT)
def kernel_for(design: Design) -> Compiled:
    """Several threads may run it at once. Each takes the next group that no other has, until none is left."""
    routine = Routine(design.width)
    with routine.repeat() as leave_if:
        number = routine.array("next_group").take_next()
        leave_if(number >= routine.count("groups"))
        group = Group(routine, design, number)
        with routine.when(routine.count("first") == 0):
            _start(group)
        for table in design.gathered_by_step(False):
            group.gather(*table)
        _advance(group)
    return routine.compile()


def _start(group: Group) -> None:
    with group.routine.loop(0, group.size) as i:
        for number, (part, varies) in enumerate(zip(group.state, group.design.start, strict=True)):
            part[i] = group.read(f"start {number}", varies, None, i)
    group.status[VALUE] = math.nan
    group.status[CALM] = 0.0


def _advance(group: Group) -> None:
    """From step `first` to `end`, with a pause after the first step, for each check, and after the run's `steps`."""
    routine = group.routine
    end, steps, every = routine.count("end"), routine.count("steps"), group.design.check_every
    made = routine.variable(routine.count("first"))
    with routine.repeat() as leave_if:
        k = made.value
        leave_if((k >= end) | _all_have_ended(group))
        pause = (k == 0).choose(1, (k // every + 1) * every).at_most((k < steps).choose(steps, end)).at_most(end)
        write_steps(group, k, pause)
        made.value = pause
        group.status[STEPS] = routine.spread(pause)
        with routine.when(pause == 1):
            _set_limit(group)
        with routine.when((pause == steps) | (pause % every == 0)):
            _check(group)
    with routine.when((made.value >= steps + group.design.watches) | _all_have_ended(group)):
        known, otherwise = group.status[VALUE], math.inf if group.design.watches else _distance(group)
        routine.array("values")[group.number] = np.where(np.isnan(known), otherwise, known)


def _all_have_ended(group: Group) -> Index:
    return group.routine.every(~np.isnan(group.status[VALUE]) | (group.status[CALM] >= _CALM_CHECKS))


def _greatest(group: Group, offsets: bool = False) -> Any:
    """The size of the iterate's greatest coordinate, or of its greatest offset from the target."""
    routine = group.routine
    greatest = routine.variable(routine.zero)
    with routine.loop(0, group.size) as i:
        greatest.value = np.maximum(greatest.value, abs(_offset(group, i) if offsets else group.state[0][i]))
    return greatest.value


def _offset(group: Group, i: Index) -> Any:
    return group.state[0][i] - group.routine.table("target").shared(i)


def _set_limit(group: Group) -> None:
    routine, first = group.routine, _greatest(group)
    scale = np.maximum(np.where(np.isfinite(first), first, 0.0), routine.number("scale"))
    group.status[LIMIT] = routine.number("growth_limit") * np.minimum(scale, routine.number("greatest_scale"))


def _check(group: Group) -> None:
    """Note the cells that have diverged or reached round-off, and flush states that are nearly denormal, so slow."""
    routine, status = group.routine, group.status
    limit, settled, tiny = status[LIMIT], routine.number("settled"), routine.number("tiny")
    is_sound, is_calm = (routine.variable(routine.zero == 0) for _ in range(2))
    with routine.loop(0, group.size) as i:
        is_sound.value &= abs(group.state[0][i]) <= limit
        is_calm.value &= abs(_offset(group, i)) <= settled
        for part in group.state:
            part[i] = np.where(abs(part[i]) <= tiny, 0.0, part[i])
    status[VALUE] = np.where(np.isnan(status[VALUE]) & ~is_sound.value, math.inf, status[VALUE])
    status[CALM] = np.where(is_calm.value, status[CALM] + 1, 0.0)


def _distance(group: Group) -> Any:
    """The offsets are squared in units of the greatest, so that they neither overflow nor underflow."""
    routine, greatest = group.routine, _greatest(group, offsets=True)
    unit, squares = np.where(greatest > 0, greatest, 1.0), routine.variable(routine.zero)
    with routine.loop(0, group.size) as i:
        squares.value += np.square(_offset(group, i) / unit)
    return greatest * np.sqrt(squares.value)
