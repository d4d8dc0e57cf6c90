"""Rules that read k, and what else an update may ask for."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.polynomial.chebyshev import Chebyshev

import ctrl_momentum as cm
from tests.rules import Fista, Lookahead, ProximalPoint, one_state

BOWL = cm.Quadratic([0.1, 1.0])


def test_a_class_that_defines_unroll_is_refused():
    with pytest.raises(cm.InputError, match=r"unroll.*gradient, k"):
        one_state(None, unroll=lambda self, planned: planned)


def test_growing_momentum_has_the_figures_of_its_limit_and_no_certificate():
    # With momentum 1 the poles are the roots of z² − 2(1 − h)z + 1 − h.
    assert cm.max_step_size(Fista(1.8), BOWL) == pytest.approx(4 / 3)
    loop = cm.feedback_loop(Fista(0.5))
    assert (loop.rate, loop.to_dict()["scope"]) == (pytest.approx(0.5**0.5), "in the limit as k grows")
    with pytest.raises(cm.NotLinearError, match="reads k"):
        cm.certify(Fista(1.8), 0.1, 1)
    judged = cm.assess(Fista(1.8), BOWL)
    assert (judged.verdict, judged.certified_rate) == ("unstable", None)
    assert "in the limit as k grows" in judged.headline


def test_a_stated_step_is_frozen_and_labelled():
    loop = cm.feedback_loop(Fista(0.5), k=3)
    assert np.sort_complex(loop.poles) == pytest.approx(np.sort_complex(np.roots([1, -0.75, 0.25])))
    assert "frozen at step 3" in repr(loop)


def test_a_time_varying_run_is_one_run_at_any_length_and_in_a_sweep():
    def by_hand(step, steps):
        x = previous = np.ones(2)
        for k in range(steps):
            y = x + k / (k + 3) * (x - previous)
            x, previous = y - step * BOWL.gradient(y), x
        return np.linalg.norm(x)

    assert all(cm.simulate(Fista(1.8), BOWL, steps=steps, keep=0).diverged for steps in (49_999, 50_000))
    errors = cm.sweep(Fista, BOWL, "final_error", steps=200, step_size=[0.1, 1.0, 1.8]).values
    assert errors == pytest.approx([by_hand(0.1, 200), by_hand(1.0, 200), math.inf])
    assert cm.compare(Fista(1.0), BOWL).agrees


def test_a_rule_that_changes_only_after_100_000_steps_gets_no_certificate():
    late = one_state(lambda x, gradient, k: x - (1e-4 if k < 100_000 else 2.5) * gradient(x))
    with pytest.raises(cm.NotLinearError, match="reads k"):
        cm.certify(late, 0.1, 1)
    assert cm.local_rate(late, BOWL) == pytest.approx(1.5)
    assert cm.simulate(late, BOWL, steps=100_200, keep=0).diverged


def test_a_rule_that_counts_its_steps_in_secret_gets_no_certificate():
    counter = itertools.count()
    secret = one_state(lambda x, gradient, k: x - (0.5 + 1e-4 * next(counter)) * gradient(x), period=1)
    with pytest.raises(cm.NotLinearError, match="from one call to the next"):
        cm.certify(secret, 0.1, 1)
    with pytest.raises(cm.NotLinearError, match="from one call to the next"):
        cm.feedback_loop(secret)


def test_a_random_step_late_in_the_period_is_not_frozen_into_a_model():
    rng = np.random.default_rng(0)
    jittery = one_state(lambda x, gradient, k: x - (rng.random() if k == 2 else 0.5) * gradient(x), period=3)
    with pytest.raises(cm.NotLinearError, match="from one call to the next"):
        cm.feedback_loop(jittery)


def test_an_average_of_all_iterates_has_no_step_limit_of_zero():
    @dataclass(frozen=True)
    class Averaged(cm.Method):
        step_size: float
        states = ("x", "y")

        def update(self, state, gradient, k):
            x, y = state
            y = y - self.step_size * gradient(y)
            return x + (y - x) / (k + 2), y

    with pytest.raises(cm.NotLinearError, match="average"):
        cm.max_step_size(Averaged(1.0), BOWL)
    assert [cm.assess(Averaged(step), BOWL).stable for step in (1.9, 2.1)] == [True, False]
    assert cm.compare(Averaged(1.0), BOWL).agrees


def test_a_declared_period_cannot_be_false():
    seen = []
    cm.simulate(one_state(lambda x, gradient, k: seen.append(k) or x, period=3), BOWL, steps=7)
    assert seen == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize(
    "step",
    [
        lambda k: 1 / (k + 1),
        lambda k: 0.99**k,
        lambda k: (0.5, 1.5)[k % 2],
        lambda k: 1.5 if k % 1000 == 0 else 0.5,
        lambda k: 1.5 if (k + 1) % 700 == 25 else 0.5,
        lambda k: ([0.5] * 500)[k],
        lambda k: 0.5 + 0 * sum(1 for _ in range(k)),
    ],
)
def test_a_rule_with_no_limit_has_no_rate_but_a_predicted_path(step):
    rule = one_state(lambda x, gradient, k: x - step(k) * gradient(x))
    with pytest.raises(cm.NotLinearError, match="k=100"):
        cm.local_rate(rule, BOWL)
    compared = cm.compare(rule, cm.Quadratic([0.7]), steps=30)
    assert compared.predicted[1:, 0] == pytest.approx(np.cumprod([1 - 0.7 * step(k) for k in range(30)]))
    assert compared.agrees
    assert math.isnan(compared.predicted_rate)


def test_chebyshev_iterated_by_hand_gives_the_chebyshev_polynomial():
    method, curvatures = cm.Chebyshev(1, 100), np.array([1, 7, 60, 100.0])
    state = method.start(np.ones(4))
    for k in range(10):
        state = method.update(state, lambda x: curvatures * x, k)
    polynomial = Chebyshev.basis(10, domain=[1, 100])
    assert state[0] == pytest.approx(polynomial(curvatures) / polynomial(0))
    assert cm.local_rate(method, curvatures) == pytest.approx(9 / 11)


def test_adam_iterated_by_hand_is_pytorchs(torch):
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    optimizer, method = torch.optim.Adam([x], lr=0.1), cm.Adam(0.1)
    state = method.start(np.ones(2))
    for k in range(20):
        x.grad = torch.tensor(BOWL.gradient(x.detach().numpy()))
        optimizer.step()
        state = method.update(state, BOWL.gradient, k)
    assert state[0] == pytest.approx(x.detach().numpy(), rel=1e-12)


def test_rmsprop_with_its_momentum_scheduled_through_zero_is_pytorchs(torch):
    x, momenta = torch.ones(2, dtype=torch.float64, requires_grad=True), [0.9, 0.9, 0.0, 0.0, 0.9, 0.9]
    optimizer = torch.optim.RMSprop([x], momentum=0.9)
    for momentum in momenta:
        optimizer.param_groups[0]["momentum"] = momentum
        x.grad = torch.tensor(BOWL.gradient(x.detach().numpy()))
        optimizer.step()
    run = cm.simulate(cm.RMSprop(), BOWL, steps=6, schedule={"momentum": momenta})
    assert run.final == pytest.approx(x.detach().numpy(), rel=1e-12)


def test_a_state_that_moves_only_late_in_the_period_or_never_starts_at_the_iterate():
    @dataclass(frozen=True)
    class Halpern(cm.Method):
        states = ("x", "anchor")

        def update(self, state, gradient, k):
            x, anchor = state
            return anchor / (k + 2) + (k + 1) / (k + 2) * (x - gradient(x)), anchor

    for method in (Lookahead(0.1, 6), Halpern(), Fista(1.0)):
        assert np.array(method.start(np.array([3.0, -1.0]))).tolist() == [[3, -1], [3, -1]]


def test_the_gradient_may_have_any_name_and_an_unknown_request_is_refused():
    @dataclass(frozen=True)
    class Short(cm.Method):
        def update(self, s, grad, /, half=0.5):
            return (s[0] - half * grad(s[0]),)

    @dataclass(frozen=True)
    class Newton(cm.Method):
        def update(self, state, gradient, hessian):
            return state

    assert cm.feedback_loop(Short()).rate == 0.5
    with pytest.raises(cm.InputError, match="asks for hessian"):
        Newton()


def test_the_implicit_step_solves_its_equation():
    soft = cm.Objective(lambda x: np.tanh(x - 1) + 0.1 * x)
    rng = np.random.default_rng(0)
    data = cm.LeastSquares(rng.normal(size=(9, 3)), rng.normal(size=9))
    spin = cm.Objective(lambda x: np.array([[0, 1, 0], [-1, 0, 2], [0, -2, 0.0]]) @ x, minimizer=np.zeros(3))
    for problem in (soft, data, spin, cm.Quadratic([0, 1, 5])):
        x = cm.simulate(ProximalPoint(3.0), problem, [4, -2, 1], steps=4).x
        assert x[1:] + 3 * problem.gradients(x[1:]) == pytest.approx(x[:-1], abs=1e-7)
    assert cm.compare(ProximalPoint(0.3), data).predicted == pytest.approx(cm.compare(ProximalPoint(0.3), data).actual)


def test_the_proximal_point_has_a_diagonal_in_d_and_no_step_limit():
    rule = cm.trace(ProximalPoint(3.0))
    assert (rule.A.item(), rule.B.item(), rule.C.item(), rule.D.item()) == (1, -3, 1, -3)
    loop = cm.feedback_loop(ProximalPoint(3.0), 2.0)
    assert (loop.rate, loop.margins.gain) == (pytest.approx(1 / 7), math.inf)
    assert cm.max_step_size(ProximalPoint(3.0), BOWL) == math.inf
    assert cm.tune(ProximalPoint, BOWL) == ProximalPoint(1.0)
    # Each answer comes back after three steps, seven times smaller.
    late = cm.compare(ProximalPoint(3.0), cm.Quadratic([2.0]), delay=2)
    assert (late.predicted_rate, late.agrees) == (pytest.approx(7 ** (-1 / 3)), True)


def test_a_prox_has_a_port_of_its_own():
    rule = cm.trace(Fista(0.5), k=3)
    assert rule.port_names == ("gradient", "prox")
    assert rule.C.tolist() == [[1.5, -0.5], [1.5, -0.5]]
    assert rule.D.tolist() == [[0, 0], [-0.5, -0.5]]
