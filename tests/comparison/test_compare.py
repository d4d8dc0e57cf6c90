import json
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm
from tests.rules import LINEAR

ROTATED = cm.LeastSquares(np.random.default_rng(0).normal(size=(30, 4)) * 0.6, np.arange(30) / 10)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("method", [*LINEAR, cm.CyclicHeavyBall(0.2, 0.4, (1, 0.3, 2))], ids=str)
def test_on_a_quadratic_the_prediction_is_the_run(method, delay):
    found = cm.compare(method, ROTATED, x0=[1, -2, 3, 0.5], delay=delay)
    assert found.predicted == pytest.approx(found.actual, abs=1e-10)
    assert found.agrees
    assert found.actual_errors[-1] < 1e-9
    json.dumps(found.to_dict(), allow_nan=False)


def test_real_data_shows_the_predicted_rate(diabetes):
    found = cm.compare(cm.HeavyBall(0.5, 0.9), diabetes)
    assert (found.predicted_rate, found.observed_rate) == pytest.approx((0.9**0.5,) * 2, abs=1e-6)


@pytest.mark.parametrize("method", [cm.HeavyBall(1, 0.5), cm.HeavyBall(1, 0.9), cm.Nesterov(0.3, 0.8)], ids=str)
def test_logistic_regression_ends_at_its_local_rate(cancer, method):
    assert cm.compare(method, cancer).agrees


def test_rosenbrock_ends_at_its_local_rate():
    found = cm.compare(cm.HeavyBall(1e-3, 0.9), cm.Rosenbrock())
    least = 501 - np.sqrt(501**2 - 400)
    assert found.predicted_rate == pytest.approx(max(np.roots([1, 1e-3 * least - 1.9, 0.9])))
    assert found.agrees


def test_an_objective_is_linearised_where_its_gradient_vanishes():
    found = cm.compare(cm.GradientDescent(0.1), cm.Objective(lambda x: np.sinh(2 * x - 2)), x0=[1.5])
    assert (found.predicted_rate, found.agrees) == (pytest.approx(0.8), True)


def test_an_unstable_run_shows_the_predicted_growth():
    found = cm.compare(cm.HeavyBall(3.921184, 0.669421), cm.Quadratic([0.01, 1]))
    assert found.run.diverged
    assert found.agrees


def test_the_model_is_wrong_about_polyaks_tuning_on_the_cycling_function():
    found = cm.compare(cm.HeavyBall(1 / 9, 4 / 9), cm.CycleTrap(), x0=[3.3], steps=300)
    assert (found.predicted_rate, found.observed_rate) == pytest.approx((2 / 3, 1), abs=1e-6)
    assert not found.agrees
    assert "circling" in found.reason


def test_a_run_into_the_other_well_does_not_agree_although_its_rate_is_the_same():
    found = cm.compare(cm.HeavyBall(0.01, 0.9), cm.DoubleWell(), x0=[1.2])
    assert found.observed_rate == pytest.approx(found.predicted_rate, abs=1e-4)
    assert not found.agrees
    assert "another stationary point" in found.reason


def test_an_unexcited_slow_mode_is_named_as_the_cause():
    found = cm.compare(cm.GradientDescent(0.5), cm.Quadratic([0.01, 1]), x0=[0, 1])
    assert not found.agrees
    assert "does not excite" in found.reason


@pytest.mark.parametrize(("x0", "steps"), [([0.0], 100), ([1.0], 2), ([1.0], 3)])
def test_a_run_that_says_too_little_does_not_agree(x0, steps):
    found = cm.compare(cm.HeavyBall(0.1, 0.9), cm.Quadratic([1]), x0=x0, steps=steps)
    assert not found.agrees
    assert "too little" in found.reason


def test_flat_directions_do_not_count_as_a_rate_of_one():
    X = np.random.default_rng(1).normal(size=(20, 2))
    found = cm.compare(cm.HeavyBall(0.1, 0.9), cm.LeastSquares(np.c_[X, X[:, 0]], X[:, 1] + 1), x0=[1, 2, 3])
    assert (found.predicted_rate, found.agrees) == (pytest.approx(0.9**0.5), True)
    assert found.actual_errors[-1] < 1e-9


def test_a_large_sparse_problem_is_compared_without_eigenvectors():
    diagonal = np.r_[0.1, np.linspace(1, 2, 3000)]
    hessian = scipy.sparse.diags([np.full(3000, 0.01), diagonal, np.full(3000, 0.01)], [-1, 0, 1])
    found = cm.compare(cm.GradientDescent(0.5), cm.Quadratic(hessian))
    assert (found.agrees, found.spectrum.vectors) == (True, None)


def test_a_nonlinear_rule_is_refused_with_the_nearest_thing_that_works():
    with pytest.raises(cm.NotLinearError, match="frozen_model"):
        cm.compare(cm.Adam(), ROTATED)


def test_the_frozen_model_of_adam_is_stable_below_38():
    run = cm.simulate(cm.Adam(0.01), ROTATED, steps=30)
    model = cm.frozen_model(run)
    sharpness = np.linalg.eigvals(ROTATED.X.T @ ROTATED.X / 30 / model.preconditioner[:, None]).real.max()
    assert model.max_step_size * sharpness == pytest.approx(38)
    assert "frozen" in model.label


@pytest.mark.parametrize("delay", [0, 3])
def test_a_ramp_is_trailed_by_the_velocity_over_the_integral_gain(delay):
    found = cm.track(cm.Nesterov(0.02, 0.5), cm.Quadratic([1, 2]), velocity=[0.1, -0.2], delay=delay)
    expected = np.array([0.1, -0.2]) * (0.5 / 0.02 / np.array([1, 2]) + 0.5)
    assert found.predicted_lag == pytest.approx(expected)
    assert found.actual_lag == pytest.approx(expected)
    assert (found.system_type, found.agrees) == (1, True)


def test_two_integrators_leave_no_lag_and_none_leaves_a_growing_one():
    double = cm.track(cm.Compensator((0.5, -0.4), (1, -1)), cm.Quadratic([1]), velocity=1.0)
    leaky = cm.track(cm.TorchSGD(0.1, weight_decay=0.1), cm.Quadratic([1]), velocity=1.0)
    assert (double.system_type, double.predicted_error, double.agrees) == (2, 0, True)
    assert double.actual_error < 1e-8
    assert (leaky.system_type, leaky.predicted_error, leaky.agrees) == (0, np.inf, True)


def test_under_decay_a_look_ahead_rule_rests_apart_from_its_query_point():
    @dataclass(frozen=True)
    class Leaky(cm.Method):
        states = ("x", "z")

        def update(self, state, gradient):
            z = 0.5 * state[1] + gradient(state[0] - 0.2 * state[1])
            return 0.9 * state[0] - 0.2 * z, z

    # At rest z = −x/2, the query point is 1.1·x, and its gradient 1.1·x − 1 is z/2.
    assert cm.fixed_point(Leaky(), cm.LeastSquares([[1]], [1])) == pytest.approx([1 / 1.35])


@pytest.mark.parametrize(("observed", "agrees"), [(0.9009, True), (0.9011, False)])
def test_rates_agree_within_a_hundredth_of_the_distance_from_one(observed, agrees):
    found = cm.compare(cm.GradientDescent(0.1), cm.Quadratic([1]))
    vars(found)["estimate"] = cm.RateEstimate(observed, 0.0)
    assert found.agrees == agrees


@pytest.mark.parametrize(("step", "beta"), [(1e-4, 0.0), (1e-4, 0.97), (1e-3, 0.5)])
def test_a_run_that_gathers_speed_on_its_way_in_shows_no_rate_above_one(step, beta):
    given = cm.HeavyBall(step, beta), cm.Rosenbrock(), [-1.2, 1], 150
    found = cm.compare(*given)
    assert found.actual_errors[-1] < found.actual_errors[-30] < found.actual_errors[0]
    assert np.isnan([found.observed_rate, cm.assess(*given).observed_rate, found.table.measured["rate"]]).all()
    assert (found.rate_row(None).agrees, "no steady rate" in found.reason) == (None, True)


def test_a_run_that_leaves_an_unstable_minimiser_shows_its_growth():
    # The curvature of exp(x) − x at its minimiser is 1, so the pole is 1 − 2.05.
    found = cm.compare(cm.GradientDescent(2.05), cm.Objective(np.expm1, minimizer=[0.0]), [1e-9], 150)
    assert (found.observed_rate, found.run.diverged) == (pytest.approx(1.05), False)
