import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm
from ctrl_momentum.runs import simulation
from tests.rules import LINEAR, Clipped, FourState

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(45, 5)), RNG.normal(size=45)
DIAGONAL = cm.Quadratic([0.1, 0.5, 1.0])
PROBLEMS = {
    "diagonal": DIAGONAL,
    "dense": cm.Quadratic(X.T @ X / 70),
    "sparse": cm.Quadratic(scipy.sparse.csr_array(X.T @ X / 70)),
    "least squares": cm.LeastSquares(X, Y, l2=0.1),
    "wide": cm.LeastSquares(X.T / 3, Y[:5], l2=0.05),
    "logistic": cm.LogisticRegression(X, Y > 0, l2=0.3),
    "objective": cm.Objective(lambda x: np.tanh(x - 1) + 0.1 * (x - 1), minimizer=[1, 1]),
}


def one_point(method, problem, x0, steps, tol=None, **source):
    run = cm.simulate(method, problem, x0, steps + (tol is not None), **source)
    if tol is None:
        return math.inf if run.diverged else run.errors[-1]
    within = [k for k, query in enumerate(run.query) if np.linalg.norm(problem.gradient(query)) <= tol]
    return within[0] if within else math.inf


def check(method, problem, steps_sizes, x0=None, steps=75, **source):
    name = method.step_name()
    for metric, tol in (("final_error", None), ("steps_to_tolerance", 1e-3)):
        found = cm.sweep(method, problem, metric, x0=x0, steps=steps, tol=1e-3, **{name: steps_sizes}, **source)
        expected = [one_point(method.replace(**{name: s}), problem, x0, steps, tol, **source) for s in steps_sizes]
        assert found.values == pytest.approx(expected, rel=1e-6, abs=1e-12), metric


SIZES = np.geomspace(0.01, 8, 37)


@pytest.mark.parametrize("method", LINEAR, ids=str)
def test_every_linear_method_equals_simulate(compiled, method):
    for delay in (0, 2):
        check(method, DIAGONAL, SIZES, delay=delay)


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_kind_of_problem_equals_simulate(compiled, name):
    problem = PROBLEMS[name]
    for delay in (0, 3):
        check(
            cm.Nesterov(1, 0.5),
            problem,
            SIZES[SIZES < 0.4] if name in ("logistic", "objective") else SIZES,
            np.full(problem.dimension, 0.5),
            delay=delay,
        )


@pytest.mark.parametrize(
    ("problem", "top"), [(cm.Rosenbrock(), 1e-3), (cm.DoubleWell(), 0.03), (cm.CycleTrap(), 0.05)], ids=str
)
def test_landscapes_equal_simulate(compiled, problem, top):
    check(cm.HeavyBall(1, 0.6), problem, np.r_[np.linspace(top / 10, top, 9), 100 * top], steps=200)


@pytest.mark.parametrize("steps", [0, 1, 2, 32, 33, 3000])
def test_any_number_of_steps_equals_simulate(compiled, steps):
    check(cm.HeavyBall(1, 0.6), PROBLEMS["least squares"], SIZES[::4], steps=steps)
    check(cm.HeavyBall(1, 0.6), DIAGONAL, SIZES[::4], steps=steps)
    check(cm.RestartedNesterov(1, 0.6), DIAGONAL, SIZES[::4], steps=steps)


@pytest.mark.parametrize("method", [cm.Adam(), cm.RMSprop(), cm.CyclicHeavyBall(1, 0.5), Clipped(1)], ids=str)
def test_rows_of_one_numpy_state_equal_simulate(method):
    check(method, PROBLEMS["least squares"], np.geomspace(0.001, 0.02, 6), x0=np.full(5, 3.0), delay=1)


def test_time_varying_cells_keep_their_own_coefficients_when_others_drop_out():
    bounds = [0.01, 0.2, 1.0, 3.0]
    found = cm.sweep(cm.Chebyshev, DIAGONAL, "final_error", m=0.005, L=bounds, steps=100)
    assert found.values == pytest.approx([one_point(cm.Chebyshev(0.005, L), DIAGONAL, None, 100) for L in bounds])
    assert found.values[0] == math.inf


def test_noise_batches_and_seeds_equal_simulate():
    problem = PROBLEMS["logistic"]
    check(cm.HeavyBall(1, 0.5), problem, SIZES[:12], noise=1e-4, seed=3)
    found = cm.sweep(
        cm.HeavyBall, problem, "final_error", seed=[1, 2], batch_size=[4, None], step_size=[0.1, 0.2], beta=0.5
    )
    for i, j, k in np.ndindex(2, 2, 2):
        expected = one_point(cm.HeavyBall(0.1 * (k + 1), 0.5), problem, None, 200, seed=i + 1, batch_size=[4, None][j])
        assert found.values[i, j, k] == pytest.approx(expected, abs=1e-12)


def test_a_two_dimensional_grid_of_a_users_rule_and_curvature(compiled):
    found = cm.sweep(
        FourState, None, "final_error", curvature=[1, 2], step_size=SIZES[:20], beta=[0.1, 0.5, 0.7], steps=40
    )
    for i, j, k in np.random.default_rng(0).integers([2, 20, 3], size=(15, 3)):
        expected = one_point(FourState(SIZES[j], [0.1, 0.5, 0.7][k]), cm.Quadratic([i + 1]), None, 40)
        assert found.values[i, j, k] == pytest.approx(expected)


def test_a_rule_that_branches_on_a_parameter_is_swept_cell_by_cell(compiled):
    @dataclass(frozen=True)
    class Capped(cm.Method):
        step_size: float

        def update(self, state, gradient):
            return (state[0] - min(self.step_size, 0.5) * gradient(state[0]),)

    assert cm.sweep(Capped, step_size=[0.1, 0.9]).values == pytest.approx([0.9, 0.5])
    assert cm.sweep(Capped, None, "final_error", step_size=[0.1, 0.9], steps=3).values == pytest.approx([0.729, 0.125])


def test_tiny_errors_keep_their_digits(compiled):
    found = cm.sweep(cm.GradientDescent, None, "final_error", step_size=[0.5, 0.9], steps=200)
    assert found.values == pytest.approx([0.5**200, 0.1**200], rel=1e-9, abs=0)


def test_the_compiled_sigmoid_holds_at_extreme_scores(compiled):
    problem = cm.LogisticRegression([[1.0], [1.0], [-2.0]], [0, 1, 1], l2=1e-3)
    for x0 in (-2000, -30, 1e-9, 5, 2000):
        found = cm.sweep(cm.GradientDescent, problem, "final_error", step_size=[0.5], x0=[x0], steps=3)
        assert found.values[0] == pytest.approx(one_point(cm.GradientDescent(0.5), problem, [x0], 3), rel=1e-14)


@pytest.mark.parametrize(
    ("method", "problem", "options"),
    [
        (cm.Nesterov(1e-4, 0.5), PROBLEMS["dense"], {"delay": 3, "keep": 7}),
        (cm.TorchSGD(1e-4, 0.9, 0.5), DIAGONAL, {}),
        (cm.HeavyBall(1e-5, 0.9), cm.Rosenbrock(), {"state0": [[-1, 1], [5, 0]]}),
        (cm.HeavyBall(3.801, 0.9), DIAGONAL, {}),
    ],
    ids=str,
)
def test_a_long_run_in_the_kernel_equals_the_rule(monkeypatch, method, problem, options):
    with monkeypatch.context() as patch:
        patch.setattr(simulation, "run_rule", None)
        fast = cm.simulate(method, problem, steps=simulation.LONG_RUN, **options)
    monkeypatch.setattr(simulation, "LONG_RUN", math.inf)
    slow = cm.simulate(method, problem, steps=50_000, **options)
    assert (fast.diverged, fast.steps) == (slow.diverged, slow.steps)
    for ours, rule in ((fast.x, slow.x), (fast.query, slow.query), (fast.state, slow.state)):
        assert np.allclose(ours, rule, rtol=1e-8, atol=1e-12)
