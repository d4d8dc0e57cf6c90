"""Each operation on lanes against NumPy's own, on ordinary numbers and on every kind of edge."""

import numpy as np
import pytest

from ctrl_momentum.compiled.lanes import OPERATIONS
from ctrl_momentum.compiled.machine import WIDTH, Routine

EDGES = [np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0, 1e-300, -1e300, 709.3, 710.0, -707.0, -800.0, 0.5, 19.0, -25.0, 3.0]
RANDOM = np.random.default_rng(0).normal(size=(3, 768)) * np.geomspace(1e-12, 300, 768)
#: Three rows of operands, in which each edge meets each other one.
OPERANDS = np.hstack([[np.repeat(EDGES, 16), np.tile(EDGES, 16), np.tile(EDGES[::-1], 16)], RANDOM])
ON_TRUTHS = (np.bitwise_and, np.bitwise_or, np.invert)
BY_SERIES = (np.exp, np.tanh)


def formula_of(operation):
    count = 3 if operation is np.where else operation.nin
    return lambda *rows: operation(*(row > 0 if operation in ON_TRUTHS else row for row in rows[:count]))


@pytest.fixture(scope="module", params=[1, WIDTH])
def results(request):
    routine, outputs = Routine(request.param), np.empty((len(OPERATIONS), OPERANDS.shape[1]))
    rows = OPERANDS.shape[1] // request.param
    with routine.loop(0, rows) as row:
        operands = [routine.table("operands")[row + rows * place] for place in range(3)]
        for place, operation in enumerate(OPERATIONS):
            routine.array("outputs")[row + rows * place] = formula_of(operation)(*operands)
    routine.compile()({"operands": OPERANDS, "outputs": outputs})
    return dict(zip(OPERATIONS, outputs, strict=True))


def test_lanes_give_the_same_bits_as_arrays(results):
    for operation in OPERATIONS.keys() - BY_SERIES:
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(results[operation], formula_of(operation)(*OPERANDS), operation.__name__)


def test_exp_and_tanh_are_right_to_round_off(results):
    for operation in BY_SERIES:
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(results[operation], operation(OPERANDS[0]), rtol=1e-15, atol=0)


def test_a_branch_on_lanes_or_an_index_is_refused():
    routine = Routine(2)
    for value in (routine.zero > 0, routine.count("n") > 0):
        with pytest.raises(TypeError, match="until the code runs"):
            bool(value)
