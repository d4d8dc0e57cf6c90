"""The loops of the gradients that need a whole point: a product with a matrix, and a mean over rows of data.

Each reads its problem from arguments whose names begin with `name`. Where a count is no multiple of the block, the
block's last row or column is done again, so that no array needs padding.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.compiled.lanes import multiply_add
from ctrl_momentum.compiled.machine import Index, Memory, Routine
from ctrl_momentum.problems.forms import GradientForm, Pairwise, RowMean, Softmax

# Rows of data whose residuals stay in the first-level cache between the two products.
_PANEL = 32
# Sums that a product keeps in registers: with four registers to a value, these take half of them.
_BLOCK = 4


class Loop(NamedTuple):
    """What the kernel is compiled for, of a gradient: the class of its form, and the problem's own formula."""

    form: type
    formula: Any


def loop_of(form: GradientForm) -> Loop:
    if isinstance(form, Pairwise):
        return Loop(Pairwise, form.slopes)
    return Loop(type(form), form.residuals if isinstance(form, RowMean) else None)


def arguments_of(form: GradientForm, name: str) -> dict[str, Any]:
    """The form's arrays and numbers, by the names that the loops ask for."""
    return {
        f"{name}.{field}": np.ascontiguousarray(value, dtype=float) if isinstance(value, np.ndarray) else value
        for field, value in form._asdict().items()
    }


def residual_rows(form: GradientForm) -> int:
    """The rows of memory that the form's loop needs for its residuals."""
    return _PANEL * (form.classes if isinstance(form, Softmax) else 1)


def _block(first: Index, count: Index) -> list[Index]:
    return [(first + place).at_most(count - 1) for place in range(_BLOCK)]


def _store(vector: Memory, block: list[Index], sums: list[Any]) -> None:
    for i, total in zip(block, sums, strict=True):
        vector[i] = total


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
        _store(gradient, block, sums)


def write_row_mean(
    routine: Routine, name: str, loop: Loop, batch: Memory | None, point: Memory, gradient: Memory, residuals: Memory
) -> None:
    """Over the rows whose numbers are in `batch`, or else over all. A model with one score counts as one class."""
    classes = routine.count(f"{name}.classes") if loop.form is Softmax else None
    count, size = routine.count(f"{name}.rows"), routine.count("size")
    features = size if classes is None else size // classes
    share = 1 / routine.spread(count)

    def each_class() -> Any:
        return contextlib.nullcontext(0) if classes is None else routine.loop(0, classes)

    with routine.loop(0, size) as i:
        gradient[i] = point[i] * routine.number(f"{name}.l2")
    with routine.loop(0, count, _PANEL) as top:
        panel = _Panel(routine, name, features, batch, top, (count - top).at_most(_PANEL))
        with each_class() as c:
            panel.write_scores(point.from_row(features * c), residuals.from_row(c * _PANEL))
        with routine.loop(0, panel.height) as place:
            target = routine.table(f"{name}.y").shared(panel.sample(place))
            if classes is None:
                residuals[place] = loop.formula(residuals[place], target) * share
            else:
                _write_softmax(routine, residuals.from_row(place), classes, target, share)
        with each_class() as c:
            panel.add_residuals(residuals.from_row(c * _PANEL), gradient.from_row(features * c))


class _Panel(NamedTuple):
    """So many rows of the data, or of a batch, from the `top` one."""

    routine: Routine
    name: str
    features: Index
    batch: Memory | None
    top: Index
    height: Index

    def sample(self, place: Index) -> Index:
        return self.top + place if self.batch is None else self.batch.integer(self.top + place)

    def _row(self, place: Index) -> Memory:
        return self.routine.table(f"{self.name}.X") + self.sample(place) * self.features

    def write_scores(self, weights: Memory, scores: Memory) -> None:
        routine = self.routine
        with routine.loop(0, self.height, _BLOCK) as first:
            block = _block(first, self.height)
            rows, zeros = list(map(self._row, block)), [routine.zero] * _BLOCK
            sums = _add_products(routine, zeros, self.features, lambda j: [row.shared(j) for row in rows], weights)
            _store(scores, block, sums)

    def add_residuals(self, residuals: Memory, gradient: Memory) -> None:
        """Add each row times its residual to the gradient."""
        with self.routine.loop(0, self.features, _BLOCK) as first:
            columns = _block(first, self.features)

            def entries(place: Index) -> list[Any]:
                return list(map(self._row(place).shared, columns))

            sums = _add_products(self.routine, [gradient[i] for i in columns], self.height, entries, residuals)
            _store(gradient, columns, sums)


def _write_softmax(routine: Routine, scores: Memory, classes: Index, target: Any, share: Any) -> None:
    """Turn one row's scores, which lie a panel apart, into `share` times what `SoftmaxRegression.residuals` gives."""
    greatest, total, others = (routine.variable(routine.zero + first) for first in (-math.inf, 0.0, 0.0))
    with routine.loop(0, classes) as c:
        greatest.value = np.maximum(greatest.value, scores[c * _PANEL])
    with routine.loop(0, classes) as c:
        scores[c * _PANEL] = power = np.exp(scores[c * _PANEL] - greatest.value)
        total.value += power
        others.value += np.where(routine.spread(c) == target, 0.0, power)
    scale = share / total.value
    with routine.loop(0, classes) as c:
        scores[c * _PANEL] = np.where(routine.spread(c) == target, -others.value, scores[c * _PANEL]) * scale
