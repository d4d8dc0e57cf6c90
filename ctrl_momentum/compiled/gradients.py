"""Each form of gradient in the kernel: how its arrays are laid out, and the loop that evaluates it.

Each loop reads the query point from `work.query`, and writes `work.gradient`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled import jit
from ctrl_momentum.compiled.numba_lanes import load, store
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.cache import ProblemCache
from ctrl_momentum.problems.forms import Affine, GradientForm, Pairwise

#: Rows of a matrix that the product keeps in registers. Matrices and vectors are padded to a multiple.
BLOCK = 4
#: Rows of data whose residuals stay in the first-level cache between the two products.
PANEL = 32
_NO_MATRIX = np.empty((0, 0, 0))


class Data(NamedTuple):
    """The problem, with matrices stored as blocks of rows: [block, column, row within the block]."""

    constants: Array
    matrix: Array = _NO_MATRIX
    transposed: Array = _NO_MATRIX
    l2: float = 0.0


class PackedGradient(NamedTuple):
    """One of the loops below, with the problem's own formula, if it has one, and the arrays that the loop reads."""

    evaluate: Callable[..., None]
    formula: Callable[..., Any] | None
    data: Data


_PACKED: ProblemCache[PackedGradient] = ProblemCache()


def packed_gradient(problem: Problem) -> PackedGradient:
    """The gradient of a problem that offers a form. It is packed once for all the tiles of a sweep."""
    packed = _PACKED.get(problem)
    if packed is None:
        form = problem.gradient_form
        assert form is not None
        packed = _pack(form)
        _PACKED.put(problem, packed)
    return packed


def _pack(form: GradientForm) -> PackedGradient:
    if isinstance(form, Pairwise):
        jit.allow([form.slopes], inline=True)
        constants = _padded(form.constants, whole_blocks(len(form.constants)))
        return PackedGradient(pairwise_gradient, form.slopes, Data(constants))
    if isinstance(form, Affine):
        size = len(form.offset)
        offset = _padded(form.offset, whole_blocks(size))
        return PackedGradient(_affine_gradient, None, Data(offset, _in_blocks(form.matrix, size)))
    jit.allow([form.residuals, *form.calls], inline=True)
    samples, size = form.X.shape
    rows = whole_blocks(samples)
    data = Data(_padded(form.y, rows), _in_blocks(form.X, size), _in_blocks(form.X.T / samples, rows), form.l2)
    return PackedGradient(_row_mean_gradient, form.residuals, data)


def whole_blocks(count: int) -> int:
    """`count`, rounded up to a multiple of `BLOCK`."""
    return -(-count // BLOCK) * BLOCK


def _padded(array: Array, *lengths: int) -> Array:
    padded = np.zeros(lengths)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _in_blocks(matrix: Array, columns: int) -> Array:
    rows = _padded(matrix, whole_blocks(len(matrix)), columns)
    return np.ascontiguousarray(rows.reshape(-1, BLOCK, columns).swapaxes(1, 2))


@jit.inlined
def _add_product(block: Array, right: Array, sums: Any) -> Any:
    """Add one block of rows times `right` to that block's sums."""
    a, b, c, d = sums
    for j in range(len(block)):
        y = load(right, j, a)
        a, b, c, d = a + y * block[j, 0], b + y * block[j, 1], c + y * block[j, 2], d + y * block[j, 3]
    return a, b, c, d


@jit.inlined
def _load_block(array: Array, row: int, zero: Any) -> Any:
    return load(array, row, zero), load(array, row + 1, zero), load(array, row + 2, zero), load(array, row + 3, zero)


@jit.inlined
def _store_block(array: Array, row: int, sums: Any) -> None:
    store(array, row, sums[0])
    store(array, row + 1, sums[1])
    store(array, row + 2, sums[2])
    store(array, row + 3, sums[3])


@jit.inlined
def pairwise_gradient(slopes: Any, data: Data, work: Any, size: int, zero: Any) -> None:
    for i in range(0, size, 2):
        x, y = load(work.query, i, zero), load(work.query, i + 1, zero)
        along_x, along_y = slopes(x, y, data.constants[i], data.constants[i + 1])
        store(work.gradient, i, along_x)
        store(work.gradient, i + 1, along_y)


@jit.inlined
def _affine_gradient(_: None, data: Data, work: Any, size: int, zero: Any) -> None:
    offset = data.constants
    for i in range(0, size, BLOCK):
        sums = zero - offset[i], zero - offset[i + 1], zero - offset[i + 2], zero - offset[i + 3]
        _store_block(work.gradient, i, _add_product(data.matrix[i // BLOCK], work.query, sums))


@jit.inlined
def _row_mean_gradient(residual: Any, data: Data, work: Any, size: int, zero: Any) -> None:
    gradient, targets = work.gradient, data.constants
    for i in range(len(gradient)):
        store(gradient, i, load(work.query, i, zero) * data.l2)
    for first in range(0, len(targets), PANEL):
        count = min(PANEL, len(targets) - first)
        for i in range(0, count, BLOCK):
            scores = _add_product(data.matrix[(first + i) // BLOCK], work.query, (zero, zero, zero, zero))
            _store_block(work.residuals, i, scores)
        for i in range(count):
            store(work.residuals, i, residual(load(work.residuals, i, zero), targets[first + i]))
        for i in range(0, size, BLOCK):
            panel = data.transposed[i // BLOCK][first : first + count]
            _store_block(gradient, i, _add_product(panel, work.residuals, _load_block(gradient, i, zero)))
