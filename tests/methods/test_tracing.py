from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from tests.rules import Clipped, FourState


def rule(update):
    @dataclass(frozen=True)
    class Rule(cm.Method):
        step_size: float = 0.1

        def update(self, state, gradient):
            return (update(state[0], gradient),)

    return Rule()


@pytest.mark.parametrize(
    ("update", "operation"),
    [
        (lambda x, g: x - np.sign(g(x)), "sign"),
        (lambda x, g: x - np.clip(g(x), -9, 9), "clip"),
        (lambda x, g: x - g(x).clip(-9, 9), "clip"),
        (lambda x, g: x - x * g(x), "product"),
        (lambda x, g: x - (g(x) if x > 0 else 0), "branch"),
        (lambda x, g: x - np.where(np.float64(0) < x, g(x), 0), "branch"),
        (lambda x, g: x - g(x) ** 3, "power"),
        (lambda x, g: x - g(x) / np.linalg.norm(x), "norm"),
        (lambda x, g: x - g(x) + 1, "constant"),
        (lambda x, g: x - abs(g(x)), "abs"),
    ],
)
def test_a_nonlinear_operation_is_refused_by_name_and_still_runs(update, operation):
    with pytest.raises(cm.NotLinearError, match=operation):
        cm.feedback_loop(rule(update))
    assert cm.simulate(rule(update), cm.Quadratic([0.1]), steps=3).x.shape == (4, 1)


@pytest.mark.parametrize(
    "saturate", [np.sign, np.tanh, lambda g: np.clip(g, -1, 1), lambda g: np.minimum(np.maximum(g, -1), 1)]
)
def test_a_saturation_is_refused_with_a_pointer_to_limit_cycle_even_after_that_has_traced_it(saturate):
    method = rule(lambda x, g: x - 3 * saturate(g(x)))
    assert cm.limit_cycle(method).period == 2
    assert not cm.is_linear(method)
    for analyse in (cm.trace, cm.feedback_loop, lambda method: cm.certify(method, 0.1, 1)):
        with pytest.raises(cm.NotLinearError, match=r"not a linear rule.*limit_cycle\(\)"):
            analyse(method)


@pytest.mark.parametrize(
    "update",
    [lambda x, g: x - abs(g(x)), lambda x, g: np.maximum(x, g(x)), lambda x, g: x - np.clip(g(x), -x, x)],
)
def test_no_other_operation_points_to_limit_cycle(update):
    for analyse in (cm.trace, cm.limit_cycle):
        with pytest.raises(cm.NotLinearError, match="not a linear rule") as refusal:
            analyse(rule(update))
        assert "limit_cycle" not in str(refusal.value)


def test_numpy_spellings_of_linear_operations_are_traced():
    def update(x, g):
        return np.subtract(x.copy(), np.float64(0.5) * g(+x) / 2) + sum([np.zeros_like(x), np.negative(x) * 0])

    found = cm.trace(rule(update))
    assert (found.A.item(), found.B.item(), found.C.item()) == (1, -0.25, 1)


@pytest.mark.parametrize("method", [cm.Adam(), cm.SteepestDescent()])
def test_a_built_in_rule_with_no_loop_names_what_works(method):
    with pytest.raises(cm.NotLinearError, match=r"frozen_model|optimal"):
        cm.feedback_loop(method)


def test_array_parameters_give_a_grid_of_matrices():
    A = cm.trace(cm.HeavyBall(np.array([[1.0], [2.0]]), np.array([0.1, 0.2, 0.3]))).A
    assert A.shape == (2, 3, 2, 2)
    assert A[1, 2] == pytest.approx(np.array([[1, -0.6], [0, 0.3]]))


@pytest.mark.parametrize("method", [FourState(0.1), Clipped(0.1)], ids=str)
def test_a_previous_iterate_starts_at_the_iterate(method):
    assert cm.simulate(method, cm.Quadratic([0.0]), x0=[7], steps=5).x == pytest.approx(7)


def test_a_rule_that_works_in_place_spoils_neither_the_start_nor_the_record():
    def in_place(x, gradient):
        g = gradient(x)
        g *= 0.1
        x -= g
        return x

    x0 = np.array([1.0])
    run = cm.simulate(rule(in_place), cm.Quadratic([1]), x0, steps=6, delay=2)
    reference = cm.simulate(cm.GradientDescent(0.1), cm.Quadratic([1]), x0, steps=6, delay=2)
    assert x0 == 1
    assert run.x == pytest.approx(reference.x)
    assert run.query == pytest.approx(reference.query)


def test_a_rule_that_returns_the_wrong_number_of_states_is_told_so():
    @dataclass(frozen=True)
    class Short(cm.Method):
        def update(self, state, gradient):
            return state[0] - gradient(state[0])

    with pytest.raises(cm.InputError, match="one value for each"):
        cm.simulate(Short(), cm.Quadratic([1]))
