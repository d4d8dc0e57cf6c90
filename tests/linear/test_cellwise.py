"""One formula on numbers, on arrays and as machine code; and when a map is compiled."""

import math

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.linear.cellwise import arithmetic, kernel, running
from ctrl_momentum.linear.cellwise.arithmetic import complex_of, floor, where
from ctrl_momentum.linear.cellwise.flow import repeat, when
from ctrl_momentum.linear.cellwise.rows import each, greatest, product, row_of, total
from ctrl_momentum.linear.cellwise.running import compiling_after, over_cells
from ctrl_momentum.sweeps import formula_costs, predicted
from tests import oracles

NEVER, AT_ONCE = math.inf, 0.0


def elementary(x, y):
    turned = arithmetic.complex_exp(complex_of(0.0 * x, y))
    logs = arithmetic.log(abs(x)), arithmetic.log1p(-1 / (1 + abs(y)))
    return *logs, floor(x), arithmetic.angle_of(complex_of(x, y)), turned.real, turned.imag


def test_machine_code_has_numpys_elementary_functions_to_round_off():
    rng = np.random.default_rng(0)
    x, y = rng.choice([-1, 1], (2, 5000)) * 10 ** rng.uniform([[-200], [-6]], [[200], [1.5]], (2, 5000))
    x[:2000] = y[:2000] * rng.uniform(-3, 3, 2000)
    with compiling_after(AT_ONCE):
        log, log1p, whole, angle, cosine, sine = over_cells(elementary, x, y)
    np.testing.assert_allclose(log, np.log(abs(x)), rtol=4e-15)
    np.testing.assert_allclose(log1p, np.log1p(-1 / (1 + abs(y))), rtol=1e-14)
    np.testing.assert_array_equal(whole, np.floor(x))
    np.testing.assert_allclose(angle, np.arctan2(y, x), rtol=1e-15)
    np.testing.assert_allclose(cosine + 1j * sine, np.exp(1j * y), rtol=1e-14)


def collatz_steps(start):
    def step(_, state):
        number, count = state
        is_even = floor(number / 2) == number / 2
        number = when(is_even, lambda number: number / 2, (number,), 3 * number + 1)
        return (number, count + 1), number > 1

    return repeat(step, (), (start, 0), start > 1, most=115)[1]


@pytest.mark.parametrize("patience", [NEVER, AT_ONCE])
def test_each_cell_loops_for_as_long_as_it_alone_needs(patience):
    # The steps that Collatz's map takes from these to 1, of which 118 is cut off at 115.
    starts, expected = [1.0, 2.0, 3.0, 27.0, 7.0, 97.0, 9.0], [0, 1, 7, 111, 16, 115, 19]
    assert [collatz_steps(start) for start in starts] == expected
    with compiling_after(patience):
        assert over_cells(collatz_steps, np.tile(starts, 1500)).tolist() == expected * 1500


def folds(length, x):
    row = each(lambda number: number * x, row_of([float(number) for number in range(1, length + 1)]))
    ranks = each(lambda value: total(lambda other: where(other < value, 1.0, 0.0), row), row)
    return total(lambda rank: rank, ranks), product(lambda value: value, row), greatest(lambda value: -value, row)


@pytest.mark.parametrize("patience", [NEVER, AT_ONCE])
@pytest.mark.parametrize("length", [2, 7])
def test_rows_fold_also_within_one_another(patience, length):
    x = np.linspace(0.5, 2, 3000)
    with compiling_after(patience):
        pairs, multiplied, least = over_cells(folds, length, x)
    assert (pairs == math.comb(length, 2)).all()
    assert multiplied == pytest.approx(math.factorial(length) * x**length)
    assert (least == -x).all()


def mixed(a, b, c):
    return a + 10 * b + 100 * c


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3, 5), (3, 2, 67), (2, 1, 1100), (40, 1, 1)])
def test_machine_code_broadcasts_as_numpy_does(shape, threads):
    rng = np.random.default_rng(0)
    for kept in rng.integers(2, size=(12, 3, 3)):
        a, b, c = (rng.random(np.where(axes, shape, 1)) for axes in kept)
        with compiling_after(AT_ONCE, threads):
            np.testing.assert_array_equal(over_cells(mixed, a, b, c), a + 10 * b + 100 * c, strict=True)


@pytest.fixture
def kernels(monkeypatch):
    """A list that gains an entry for each formula that is compiled, in a process that has seen no map."""
    made, make = [], kernel.Kernel
    monkeypatch.setattr(kernel, "Kernel", lambda *arguments: made.append(arguments) or make(*arguments))
    # Otherwise the outcome would rest on how long NumPy takes on a busy machine.
    monkeypatch.setattr(predicted, "COMPILING_TIME", NEVER)
    running._account_of.cache_clear()
    formula_costs._counter.cache_clear()
    return made


def margins_of(rows, columns):
    axes = {"step_size": np.linspace(0.01, 4, rows), "beta": np.linspace(0, 0.99, columns)}
    return cm.sweep(cm.HeavyBall, None, "phase_margin", **axes).values


def test_a_map_is_compiled_when_it_is_made_again_and_a_small_one_never(kernels):
    first = margins_of(70, 90)
    for _ in range(3):
        margins_of(7, 5)
    assert not kernels
    for _ in range(2):
        np.testing.assert_allclose(margins_of(70, 90), first, rtol=1e-12)
    assert len(kernels) == 1


def test_a_large_map_is_compiled_at_once(kernels):
    margins_of(256, 256)
    assert len(kernels) == 1


def test_a_formula_is_compiled_once_numpy_has_spent_long_enough_on_it(kernels):
    for expected in (0, 1, 1):
        with compiling_after(1e-9):
            over_cells(collatz_steps, np.arange(1.0, 3000))
        assert len(kernels) == expected


@pytest.mark.parametrize("worth_compiling", [0, np.inf])
@pytest.mark.parametrize("delay", [0, 9])
def test_every_cell_of_a_map_has_the_figures_of_an_oracle(monkeypatch, worth_compiling, delay):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", worth_compiling)
    axes = {"step_size": np.geomspace(1.1e-3, 3, 8), "beta": [0, 0.3, 0.9, 0.98]}
    metrics = "rate", "gain_margin", "phase_margin", "delay_margin", "overshoot", "settling_steps", "noise_variance"
    maps = np.array([cm.sweep(cm.Nesterov, None, metric, delay=delay, **axes).values for metric in metrics])
    for i, j in np.ndindex(maps.shape[1:]):
        step_size, beta = axes["step_size"][i], axes["beta"][j]
        loop, stepped = (step_size, beta, beta, delay), [np.inf] * 3
        if (rate := oracles.family_rate(*loop)) < 1:
            errors = oracles.family_step(*loop, int(30 / (1 - rate))) - 1
            settling = np.flatnonzero(abs(errors) >= 0.02)[-1] + 1
            stepped = [max(100 * errors.max(), 0), settling, (np.diff(errors) ** 2).sum()]
        assert maps[:, i, j] == pytest.approx([rate, *oracles.family_margins(*loop), *stepped], 1e-7, 1e-7, nan_ok=True)
