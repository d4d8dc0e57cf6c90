import math

import control
import numpy as np
import pytest
import scipy.stats

import ctrl_momentum as cm
from tests import oracles


def figures(x):
    outside = np.flatnonzero(np.abs(x - 1) >= 0.02)
    return max(100 * (x.max() - 1), 0), outside[-1] + 1, np.argmax(x >= 0.9) - np.argmax(x >= 0.1)


def test_step_figures_of_random_loops_equal_brute_force():
    checked = 0
    for h, beta, gamma, delay in oracles.random_loops(700, seed=1):
        rate = oracles.family_rate(h, beta, gamma, delay)
        if rate < 1 - 5e-5:
            overshoot, settling, rise = figures(oracles.family_step(h, beta, gamma, delay, int(30 / (1 - rate))))
            info = cm.feedback_loop(cm.GeneralMomentum(h, beta, gamma), delay=delay).formulas.step_info()
            assert (info.settling_steps, info.rise_steps) == (settling, rise)
            assert info.overshoot == pytest.approx(overshoot, rel=1e-7, abs=1e-7)
            checked += 1
    assert checked > 300


@pytest.mark.parametrize("h", [1.0, 2.0, 3.0, 0.38197, 0.3, 3.9997])
def test_a_lightly_damped_mode_that_is_never_sampled_at_its_crests_is_searched_exactly(h):
    overshoot, settling, _ = figures(oracles.family_step(h, 0.9999, 0, 0, 400_000))
    info = cm.feedback_loop(cm.HeavyBall(h, 0.9999)).step_info()
    assert info.settling_steps == settling
    assert info.overshoot == pytest.approx(overshoot, rel=1e-8)


@pytest.mark.parametrize("rate", [0.5, 0.99, 0.9999])
@pytest.mark.parametrize("sign", [1, -1])
def test_double_poles_have_the_right_step_figures(rate, sign):
    h, beta = (1 - sign * rate) ** 2, rate**2
    overshoot, settling, _ = figures(oracles.family_step(h, beta, 0, 0, int(40 / (1 - rate))))
    info = cm.feedback_loop(cm.HeavyBall(h, beta)).step_info()
    assert info.settling_steps == settling
    assert info.overshoot == pytest.approx(overshoot, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize(("h", "beta"), [(1e-8, 0.9), (1e-14, (1 - 1e-7) ** 2), (0.1, 1 - 2e-7), (1, 1 - 2e-7)])
def test_settling_is_exact_when_the_horizon_is_tens_of_millions_of_steps(h, beta):
    loop = cm.feedback_loop(cm.HeavyBall(h, beta))
    assert 1 - loop.rate == pytest.approx(1e-7, rel=1e-3)
    settling, error = loop.step_info().settling_steps, oracles.heavy_ball_error(h, beta)
    assert abs(error(settling - 1)) >= 0.02 * (1 - 1e-8)
    assert max(abs(error(k)) for k in range(settling, settling + 300)) < 0.02 * (1 + 1e-8)


def test_a_deadbeat_loop_settles_at_once():
    for method in (cm.GradientDescent(1), cm.HeavyBall(1, 0), cm.Nesterov(1, 0.5)):
        info = cm.feedback_loop(method).step_info()
        assert (info.overshoot, info.settling_steps) == (0, 1)


def test_the_step_response_lags_a_delayed_run_by_the_delay():
    method = cm.Nesterov(0.02, 0.6)
    response = cm.feedback_loop(method, delay=3).step_response(steps=53)
    run = cm.simulate(method, cm.LeastSquares([[1]], [1]), x0=[0], steps=50, delay=3)
    assert response.x[3:] == pytest.approx(run.x[:, 0], abs=1e-12)


def test_a_long_step_response_is_sampled_and_still_exact():
    response = cm.feedback_loop(cm.HeavyBall(1e-7, 0.9)).step_response()
    error = oracles.heavy_ball_error(1e-7, 0.9)
    assert len(response.x) <= 10_002
    assert response.x[1234] - 1 == pytest.approx(error(int(response.steps[1234])), rel=1e-8)


def test_weight_decay_lowers_the_final_value_and_overshoot_is_measured_from_there():
    loop = cm.feedback_loop(cm.TorchSGD(0.1, 0.9, weight_decay=1.0))
    overshoot, settling, _ = figures(oracles.family_step(0.2, 0.9, 0, 0, 1000))
    info = loop.step_info()
    assert (info.final_value, info.overshoot, info.settling_steps) == pytest.approx((0.5, overshoot, settling))


def test_noise_variances_equal_their_closed_forms():
    for h, beta, gamma, _ in oracles.random_loops(300, seed=4):
        for curvature in (h, h * 1e-7):
            loop = cm.feedback_loop(cm.GeneralMomentum(0.5, beta, gamma), 2 * curvature)
            if loop.stable:
                g = curvature
                spread = g * (1 - beta + gamma * g) * (2 + 2 * beta - (1 + 2 * gamma) * g) / 0.25
                assert loop.noise_variance == pytest.approx((1 + beta - gamma * g) / spread, rel=1e-8)
                expected = (1 + beta + (1 + 2 * gamma) * gamma * g) / spread
                assert loop.query_noise_variance == pytest.approx(expected, rel=1e-8)


def test_reference_noise_variances():
    nesterov = cm.feedback_loop(cm.Nesterov(0.1, 0.9))
    assert cm.feedback_loop(cm.HeavyBall(0.1, 0.9)).noise_variance == pytest.approx(0.513514, abs=5e-7)
    assert (nesterov.noise_variance, nesterov.query_noise_variance) == pytest.approx((0.270634, 0.321770), abs=5e-7)


@pytest.mark.parametrize("delay", [0, 1, 7])
def test_noise_variance_solves_the_lyapunov_equation_of_the_noise_transfer(delay):
    loop = cm.feedback_loop(cm.AggregatedMomentum(0.002, (0, 0.5, 0.8)), 2.0, delay)
    system = loop.noise_transfer
    assert loop.noise_variance == pytest.approx(control.dlyap(system.A, system.B @ system.B.T)[0, 0], rel=1e-9)


def test_the_period_is_that_of_the_slowest_pole():
    assert cm.feedback_loop(cm.HeavyBall(1.25, 0.25)).period == pytest.approx(4)
    assert cm.feedback_loop(cm.GradientDescent(1.5)).period == pytest.approx(2)
    assert cm.feedback_loop(cm.HeavyBall(1e6, 0.9)).period == pytest.approx(2)
    assert cm.feedback_loop(cm.HeavyBall(0.01, 0.81)).period == math.inf


@pytest.mark.parametrize(("count", "gap"), [(3, 0.01), (4, 0.01), (5, 0.02), (6, 0.04)])
def test_slow_multiple_poles_have_the_right_step_figures(count, gap):
    # The closed loop is gapⁿ/(z − 1 + gap)ⁿ, whose step response is a negative binomial distribution.
    rest = np.cumsum(np.poly([1 - gap] * count))[:-1]
    info = cm.feedback_loop(cm.Compensator((0,) * (count - 1) + (gap**count,), tuple(rest))).step_info()
    assert info.settling_steps == count + scipy.stats.nbinom.ppf(0.98, count, gap)
    assert info.overshoot == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("h", [1e-18, 1e-12, 1e-6, 0.7])
def test_the_overshoot_is_found_among_billions_of_crests(h):
    # All but undamped, the response swings by 1/cos(ω/2) about its final value.
    overshoot = cm.feedback_loop(cm.HeavyBall(h, 1 - 1e-12)).step_info().overshoot
    assert overshoot == pytest.approx(100 * np.exp(-np.pi * 5e-13 / h**0.5) / np.sqrt(1 - h / 4), rel=1e-6)


def test_a_pole_nearer_to_one_than_a_float_can_show_is_still_stable():
    loop = cm.feedback_loop(cm.HeavyBall(1e-20, 0.9))
    assert loop.stable
    assert loop.step_info().settling_steps == pytest.approx(math.log(50) * 1e19)
    assert cm.feedback_loop(cm.HeavyBall(1e-60, 0.9)).step_info().settling_steps == math.inf
