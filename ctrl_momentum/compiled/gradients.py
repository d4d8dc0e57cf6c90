"""The loops of the gradients that need a whole point: a product with a matrix, and a mean over rows of data.

Each reads its problem from arguments whose names begin with `name`. Where a count is no multiple of the block, the
block's last row or column is done again, so that no array needs padding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.compiled.lanes import multiply_add
from ctrl_momentum.compiled.machine import Index, Memory, Routine
from ctrl_momentum.problems.forms import Affine, GradientForm, Pairwise

#: Rows of data whose residuals stay in the first-level cache between the two products.
PANEL = 32
# Sums that a product keeps in registers: with four registers to a value, these take half of them.
_BLOCK = 4


class Loop(NamedTuple):
    """What the kernel is compiled for, of a gradient: the class of its form, and the problem's own formula."""

    form: type
    formula: Any


def loop_of(form: GradientForm) -> Loop:
    if isinstance(form, Pairwise):
        return Loop(Pairwise, form.slopes)
    return Loop(type(form), None if isinstance(form, Affine) else form.residuals)


def arguments_of(form: GradientForm, name: str) -> dict[str, Any]:
    """The form's arrays and numbers, by the names that the loops ask for."""
    return {
        f"{name}.{field}": np.ascontiguousarray(value, dtype=float) if isinstance(value, np.ndarray) else value
        for field, value in form._asdict().items()
    }


def _block(first: Index, count: Index) -> list[Index]:
    return [(first + place).at_most(count - 1) for place in range(_BLOCK)]


def _add_products(
    routine: Routine, sums: list[Any], count: Index, factors: Callable[[Index], Any], right: Memory
) -> Any:
    """Each of `sums`, plus its own of `factors(j)` times row j of `right`, over all j."""
    totals = [routine.variable(first) for first in sums]
    with routine.loop(0, count) as j:
        lanes = right[j]
        for total, factor in zip(totals, factors(j), strict=True):
            total.value = multiply_add(lanes, factor, total.value)
    return [total.value for total in totals]


def write_affine(routine: Routine, name: str, point: Memory, gradient: Memory) -> None:
    size, matrix, offset = routine.count("size"), routine.table(f"{name}.matrix"), routine.table(f"{name}.offset")
    with routine.loop(0, size, _BLOCK) as first:
        block = _block(first, size)
        rows = [matrix + i * size for i in block]
        firsts = [-offset.shared(i) for i in block]
        sums = _add_products(routine, firsts, size, lambda j: [row.shared(j) for row in rows], point)
        for i, total in zip(block, sums, strict=True):
            gradient[i] = total


def write_row_mean(
    routine: Routine, name: str, formula: Any, batch: Memory | None, point: Memory, gradient: Memory, residuals: Memory
) -> None:
    """Over the rows whose numbers are in `batch`, or else over all."""
    size, count = routine.count("size"), routine.count(f"{name}.rows")
    features, targets = routine.table(f"{name}.X"), routine.table(f"{name}.y")
    share = 1 / routine.spread(count)
    with routine.loop(0, size) as i:
        gradient[i] = point[i] * routine.number(f"{name}.l2")
    with routine.loop(0, count, PANEL) as top:
        height = (count - top).at_most(PANEL)

        def sample(place: Index) -> Index:
            return top + place if batch is None else batch.integer(top + place)

        with routine.loop(0, height, _BLOCK) as first:
            block = _block(first, height)
            rows = [features + sample(place) * size for place in block]
            zeros = [routine.zero] * _BLOCK
            scores = _add_products(routine, zeros, size, lambda j: [row.shared(j) for row in rows], point)
            for place, score in zip(block, scores, strict=True):
                residuals[place] = score
        with routine.loop(0, height) as place:
            residuals[place] = formula(residuals[place], targets.shared(sample(place))) * share
        with routine.loop(0, size, _BLOCK) as first:
            columns = _block(first, size)

            def entries(place: Index) -> list[Any]:
                row = features + sample(place) * size
                return [row.shared(i) for i in columns]

            sums = _add_products(routine, [gradient[i] for i in columns], height, entries, residuals)
            for i, total in zip(columns, sums, strict=True):
                gradient[i] = total
