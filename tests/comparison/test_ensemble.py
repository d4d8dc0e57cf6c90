from dataclasses import replace

import numpy as np
import pytest

import ctrl_momentum as cm
from tests.rules import LINEAR


@pytest.mark.parametrize("method", LINEAR, ids=str)
def test_predicted_noise_variance_is_within_the_monte_carlo_interval(method):
    # Each of many equal coordinates is an independent run.
    final = cm.simulate(method, cm.Quadratic(np.full(40_000, 1.5)), steps=150, noise=1, seed=1, keep=0).final
    squares = final**2
    interval = 3.2905 * squares.std() / np.sqrt(len(squares))
    assert abs(squares.mean() - cm.feedback_loop(method, 1.5).noise_variance) < interval


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 32},
        {"batch_size": 8, "delay": 2, "noise": 3.0},
        {"batch_size": 300, "replace": False, "runs": 30},
        {"noise": 2.0},
        {"noise": 2.0, "delay": 3},
    ],
    ids=str,
)
def test_real_runs_follow_the_mean_square_model(options):
    rng = np.random.default_rng(0)
    problem = cm.LeastSquares(rng.normal(size=(400, 4)) * [1, 0.7, 1.5, 1], rng.normal(size=400) * 5, l2=0.1)
    found = cm.compare(cm.TorchSGD(0.02, 0.6, 0.2, weight_decay=0.2), problem, x0=[3] * 4, steps=600, **options)
    assert found.agrees, found
    assert found.predicted[-1] == pytest.approx(found.predicted_floor, rel=1e-6)
    assert abs(found.observed_floor - found.predicted_floor) < 3.3 * found.floor_error < 0.3 * found.predicted_floor
    assert (np.abs(found.actual - found.predicted)[1:12] < 4 * found.standard_error[1:12]).all()


def test_the_observed_mean_square_rate_is_not_the_full_batch_one(diabetes):
    found = cm.compare(cm.HeavyBall(0.3, 0.9), diabetes, batch_size=32)
    assert abs(found.observed_rate - found.predicted_rate) < found.uncertainty < found.predicted_rate - 0.9**0.5


def test_runs_that_cannot_follow_the_model_do_not_agree():
    found = cm.compare(cm.HeavyBall(0.01, 0.9), cm.DoubleWell(), x0=[1.2], noise=0.1)
    assert not found.agrees
    assert "only near the minimiser" in found.reason


def test_an_objective_gets_an_ensemble_too():
    assert cm.compare(cm.GradientDescent(0.2), cm.Objective(lambda x: 2 * x), x0=[1], noise=1, runs=50).agrees


def test_a_model_that_is_a_fifth_off_does_not_agree():
    found = cm.compare(cm.GradientDescent(0.5), cm.Quadratic([1]), noise=1.0, steps=200)
    assert found.agrees
    assert not replace(found, predicted=1.2 * found.predicted).agrees


def test_runs_that_grow_at_the_predicted_rate_agree_although_rare_ones_carry_the_mean(diabetes):
    found = cm.compare(cm.HeavyBall(0.3, 0.95), diabetes, batch_size=8)
    assert (found.predicted_rate > 1, found.agrees, found.rows[0].agrees) == (True, True, True)
