import math

import control
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.linear.formulas.margins import next_crossings
from tests import oracles

TABLE = [
    # h, beta, gamma, rate, gain, phase, delay, overshoot, settling
    (0.1, 0.9, 0, 0.948683, 38, 18.1949, 1.0000, 60.37, 71),
    (1, 0.5, 0, 0.707107, 3, 27.1763, 0.4118, 50.00, 11),
    (1e-4, 0.9, 0, 0.998991, 38000, 89.4557, 1561.37, 0, 3884),
    (0.5, 0.9, 0.9, 0.670820, 2.71429, 33.8952, 0.6346, 20.24, 10),
    (1.5, 0, 0, 0.5, 1.33333, 41.4096, 0.4261, 50.00, 6),
    (0.026, 0.3, 0, 0.962221, 100, 88.0252, 41.3778, 0, 103),
    (0.01, 0.81, 0, 0.9, 362, 76.3028, 26.0323, 0, 55),
]


def family_loop(h, beta, gamma, delay=0):
    return cm.feedback_loop(cm.GeneralMomentum(h / 4, beta, gamma), curvature=4.0, delay=delay).formulas


@pytest.mark.parametrize("row", TABLE)
def test_reference_loops_have_their_published_figures(row):
    loop = family_loop(*row[:3])
    rate, gain, phase, delay, overshoot, settling = row[3:]
    assert loop.rate == pytest.approx(rate, abs=5e-7)
    assert loop.margins.gain == pytest.approx(gain, abs=5e-6)
    assert loop.margins.phase == pytest.approx(phase, abs=5e-5)
    assert loop.margins.delay == pytest.approx(delay, abs=5e-3 if delay > 1000 else 5e-5)
    assert loop.step_info().overshoot == pytest.approx(overshoot, abs=5e-3)
    assert loop.step_info().settling_steps == settling


@pytest.mark.parametrize("seed", range(4))
def test_margins_of_random_loops_equal_a_dense_scan_and_mean_what_they_say(seed):
    for h, beta, gamma, delay in oracles.random_loops(500, seed):
        loop = family_loop(h, beta, gamma, delay)
        found = loop.margins
        expected = oracles.family_margins(h, beta, gamma, delay)
        assert (found.gain, found.phase, found.delay) == pytest.approx(expected, rel=1e-6, nan_ok=True)
        assert loop.rate == pytest.approx(oracles.family_rate(h, beta, gamma, delay), rel=1e-9)
        assert loop.stable == (found.gain > 1)
        assert oracles.family_rate(0.99 * found.gain * h, beta, gamma, delay) < 1
        assert oracles.family_rate(1.01 * found.gain * h, beta, gamma, delay) > 1


def test_real_runs_converge_just_inside_the_gain_margin_and_grow_just_outside():
    checked = 0
    for h, beta, gamma, delay in oracles.random_loops(400, seed=9):
        limit = h * family_loop(h, beta, gamma, delay).margins.gain
        horizons = [15 / abs(1 - oracles.family_rate(f * limit, beta, gamma, delay)) for f in (0.99, 1.01)]
        if max(horizons) < 1e5 and checked < 100:
            checked += 1
            for factor, horizon in zip((0.99, 1.01), horizons, strict=True):
                method = cm.GeneralMomentum(factor * limit, beta, gamma)
                run = cm.simulate(method, cm.Quadratic([1]), x0=[1], steps=int(horizon), delay=delay)
                late = np.abs(run.x[-len(run.x) // 10 :]).max()
                assert late < 1e-2 if factor < 1 else late > 1e2
    assert checked == 100


def test_a_whole_step_of_delay_within_the_delay_margin_is_stable_and_the_next_is_not():
    for h, beta, gamma, _ in oracles.random_loops(200, seed=5):
        spare = family_loop(h, beta, gamma).margins.delay
        if spare < 60:
            assert oracles.family_rate(h, beta, gamma, math.floor(spare)) < 1
            assert oracles.family_rate(h, beta, gamma, math.ceil(spare)) > 1


def test_an_unstable_loop_has_a_gain_margin_below_one_and_nothing_else():
    loop = family_loop(4, 0.9, 0)
    assert loop.margins.gain == pytest.approx(0.95)
    assert math.isnan(loop.margins.phase)
    assert math.isnan(loop.margins.delay)
    assert loop.step_info().settling_steps == loop.noise_variance == loop.sensitivity_peak == math.inf
    assert loop.to_dict()["margins"]["phase"] is None


@pytest.mark.parametrize(
    ("method", "curvature"),
    [
        (cm.HeavyBall(0.1, 1.0), 1),
        (cm.HeavyBall(0.1, 1.1), 1),
        (cm.HeavyBall(0.1, -3.0), 1),
        (cm.HeavyBall(0.1, 0.9), 0),
        (cm.HeavyBall(0.1, 0.9), -1),
        (cm.GradientDescent(0.1), -1),
    ],
)
@pytest.mark.parametrize("delay", [0, 3])
def test_a_loop_that_no_gain_stabilises_has_a_gain_margin_of_zero(method, curvature, delay):
    loop = cm.feedback_loop(method, curvature, delay)
    assert not loop.stable
    assert loop.margins.gain == 0


@pytest.mark.parametrize("method", [cm.GradientDescent(2), cm.HeavyBall(3.8, 0.9), cm.HeavyBall(3, 0.5)])
def test_a_pole_on_the_unit_circle_is_not_stable(method):
    loop = cm.feedback_loop(method)
    assert not loop.stable
    assert loop.margins.gain == pytest.approx(1)


def test_momentum_above_one_is_conditionally_stable_with_look_ahead():
    good, weak = family_loop(0.5, 1.2, 1.2), family_loop(0.1, 1.2, 1.2)
    assert good.rate == pytest.approx(0.775, abs=5e-4)
    # Jury's test: (β − 1)/γ < h < 2(1 + β)/(1 + 2γ).
    assert good.margins.stable_factors == pytest.approx((1 / 6 / 0.5, 4.4 / 3.4 / 0.5))
    assert not weak.stable
    assert weak.margins.gain == pytest.approx(0.6)


@pytest.mark.parametrize("delay", [0, 1, 2, 5, 20, 150])
def test_delayed_descent_is_stable_below_its_closed_form_limit(delay):
    loop = cm.feedback_loop(cm.GradientDescent(1.0), delay=delay)
    assert loop.margins.gain == pytest.approx(2 * math.sin(math.pi / (4 * delay + 2)), rel=1e-10)


def test_weight_decay_gives_a_margin_against_negative_curvature():
    loop = cm.feedback_loop(cm.TorchSGD(0.1, momentum=0.5, weight_decay=0.3), curvature=-0.1)
    assert loop.stable
    assert loop.margins.gain == pytest.approx(3)


def test_margins_of_random_compensators_equal_a_dense_scan():
    rng = np.random.default_rng(3)
    for _ in range(120):
        pair = rng.uniform(0.3, 0.97) * np.exp(1j * rng.uniform(0.1, 3))
        poles = np.r_[rng.uniform(-0.9, 0.99, rng.integers(0, 12)), pair, pair.conjugate()]
        zeros = rng.uniform(-1, 0.98, rng.integers(0, len(poles) + 1))
        size = 10 ** rng.uniform(-3, 0) * np.prod(1 - poles).real / np.prod(1 - zeros)
        top, bottom, delay = size * np.atleast_1d(np.poly(zeros)), np.poly([1, *poles]).real, rng.integers(0, 4)

        def response(omega, size=size, zeros=zeros, poles=poles, delay=delay):
            z = np.exp(1j * np.asarray(omega))
            ratio = np.prod(z[..., None] - zeros, axis=-1) / np.prod(z[..., None] - poles, axis=-1)
            return size * ratio / np.expm1(1j * omega) / z**delay

        def rate_at(factor, top=top, bottom=bottom, delay=delay):
            return np.abs(np.roots(np.polyadd(np.r_[bottom, np.zeros(delay)], factor * top))).max()

        found = cm.feedback_loop(cm.from_controller(control.tf(top, bottom, 1)), delay=delay).formulas.margins
        expected = oracles.grid_margins(response, rate_at)
        assert (found.gain, found.phase, found.delay) == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_the_sensitivity_peak_is_the_greatest_on_a_dense_grid():
    omega = np.unique(np.r_[np.geomspace(1e-6, np.pi, 200_000), np.linspace(0.01, np.pi, 200_000)])
    for h, beta, gamma, delay in oracles.random_loops(30, seed=2):
        loop = family_loop(h, beta, gamma, delay)
        if loop.rate < 0.999:
            expected = 1 / np.abs(1 + oracles.family_response(h, beta, gamma, delay, omega)).min()
            assert loop.sensitivity_peak == pytest.approx(expected, rel=1e-5)


def test_worst_margins_are_the_least_over_every_eigenvalue():
    curvatures = np.random.default_rng(0).uniform(0.001, 1, 300)
    each = np.array([oracles.family_margins(0.5 * c, 0.97, 0.97, 0) for c in curvatures])
    worst = cm.worst_margins(cm.Nesterov(0.5, 0.97), curvatures)
    assert (worst.gain, worst.phase, worst.delay) == pytest.approx(each.min(axis=0), rel=1e-8)


def test_a_narrow_stable_range_between_two_close_crossings_is_found_under_delay():
    loop = family_loop(0.025, 1.04, 6, delay=3)
    assert loop.stable
    for edge in loop.margins.stable_factors:
        assert oracles.family_rate(0.025 * edge, 1.04, 6, 3) == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("delay", [2, 5, 17])
def test_with_no_curvature_an_integrator_is_not_stable(delay):
    for method in cm.TorchSGD(0.0468, 0.8788, nesterov=True), cm.AggregatedMomentum(0.0016, (0.0, 0.992, 0.66)):
        loop = cm.feedback_loop(method, 0.0, delay)
        assert (loop.rate, loop.margins.gain, loop.step_info().settling_steps) == (1, 0, math.inf)


def test_with_a_long_delay_a_resonance_far_above_the_first_crossing_can_set_the_gain_margin():
    governs = 0
    for angle, gap, delay in (2.0, 1e-3, 40), (0.9, 3e-3, 61), (2.8, 1e-2, 25), (1.3, 0.2, 33):
        pole = (1 - gap) * np.exp(1j * angle)
        bottom = np.poly([pole, pole.conjugate()]).real
        method = cm.Compensator((0, 0, bottom.sum()), tuple(bottom), 1.0)

        def rate_at(curvature, bottom=bottom, delay=delay):
            own = np.r_[np.convolve([1, -1], bottom), np.zeros(delay)]
            return np.abs(np.roots(np.polyadd(own, [curvature * bottom.sum()]))).max()

        limit = cm.feedback_loop(method, 1e-6, delay).formulas.margins.gain * 1e-6
        assert max(rate_at(share * limit) for share in (0.1, 0.5, 0.9, 1 - 1e-6)) < 1 < rate_at(limit * (1 + 1e-6))
        governs += limit < 0.5 * 2 * math.sin(math.pi / (4 * delay + 2))
    assert governs >= 2


@pytest.mark.parametrize("delay", [60, 230])
def test_the_rate_at_a_long_delay_is_that_of_the_polynomial(delay):
    curvatures = [0.03, 1.0, 7.0]
    for h, beta, gamma in (1e-4, 0.9, 0.9), (3e-3, 0.5, 0.0):
        expected = max(oracles.family_rate(h * curvature, beta, gamma, delay) for curvature in curvatures)
        rate = cm.local_rate(cm.GeneralMomentum(h, beta, gamma), curvatures, delay)
        assert 1 - rate == pytest.approx(1 - expected, rel=1e-6)


def test_passing_over_crossings_loses_neither_the_next_nor_the_next_that_leads_in():
    rng, inward = np.random.default_rng(0), 0
    for _ in range(40):
        pole, zero = rng.uniform(0.85, 1.1, 2) * np.exp(1j * rng.uniform(0.3, 2.8, 2))
        top, bottom = (np.poly([root, root.conjugate()]).real for root in (zero, pole))
        delay = int(rng.integers(1, 25))

        def response(omega, top=top, bottom=bottom, delay=delay):
            z = np.exp(1j * omega)
            return np.polyval(top, z) / np.polyval(bottom, z) / np.expm1(1j * omega) / z**delay

        omega = np.array([*oracles.roots_on_grid(lambda omega: response(omega).imag), np.pi])
        sizes, leads_in = -1 / response(omega).real, np.angle(response(omega) / response(omega - 1e-7)) > 0
        controller = cm.feedback_loop(cm.Compensator(tuple(top), tuple(bottom)), delay=delay).controller
        for above in (0.0, 10 ** rng.uniform(-2, 0.5)):
            expected = [sizes[(sizes > above) & kind].min(initial=np.inf) for kind in (True, leads_in)]
            assert next_crossings(controller, 1.0, above) == pytest.approx(expected, rel=1e-7)
            inward += expected[1] < np.inf
    assert inward > 5
