import itertools
import math
from dataclasses import dataclass

import control
import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm
from tests import oracles
from tests.rules import Clipped, Extragradient, Fista, ProximalPoint, Untraceable, one_state

UNIT = cm.Quadratic([1.0])
HESSIAN = np.array([[2, 1, 0], [1, 2, 0.5], [0, 0.5, 3.0]])


def momentum_with(change):
    """Heavy ball (0.1, 0.5), on a gradient that is first passed through `change`."""

    @dataclass(frozen=True)
    class Changed(cm.Method):
        states = ("x", "z")

        def update(self, state, gradient):
            x, z = state
            z = 0.5 * z + change(gradient(x))
            x -= 0.1 * z
            return x, z

    return Changed()


def worst_of(curvatures, h=0.1, beta=0.5, gamma=0):
    margins = np.array([oracles.family_margins(h * curvature, beta, gamma, 0) for curvature in curvatures]).min(axis=0)
    return [max(oracles.family_rate(h * curvature, beta, gamma, 0) for curvature in curvatures), *margins[:2]]


def figures_of(seen):
    return [seen.rate, seen.margins.gain, seen.margins.phase]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ((0.1, 0.9, 0), (0.948683, 38, 18.1949, 0, 60.37, 71)),
        ((1, 0.5, 0), (0.707107, 3, 27.1763, 0, 50, 11)),
        ((1e-4, 0.9, 0), (0.998991, 38000, 89.4557, 1561, 0, 3884)),
        ((0.5, 0.9, 0.9), (0.670820, 2.71429, 33.8952, 0, 20.24, 10)),
        ((1.5, 0, 0), (0.5, 1.33333, 41.4096, 0, 50, 6)),
        ((0.026, 0.3, 0), (0.962221, 100, 88.0252, 41, 0, 103)),
        ((0.01, 0.81, 0), (0.9, 362, 76.3028, 26, 0, 55)),
        ((1, 0, 0), (0, 2, 60, 0, 0, 1)),
    ],
)
def test_the_reference_loops(setting, expected):
    seen = cm.measure(Untraceable(*setting), UNIT)
    assert figures_of(seen) == pytest.approx(expected[:3], rel=3e-6)
    assert (seen.max_delay, round(seen.overshoot, 2), seen.settling_steps) == expected[3:]


@pytest.mark.parametrize("seed", range(6))
def test_on_random_loops_an_untraceable_rule_shows_the_predicted_figures(seed):
    assert not cm.is_linear(Untraceable(0.1))
    # The benchmarks go on to 1 − ρ = 1e-4.
    quick = (loop for loop in oracles.random_loops(1000, seed) if oracles.family_rate(*loop) < 1 - 2e-3)
    for h, beta, gamma, delay in itertools.islice(quick, 25):
        seen = cm.measure(Untraceable(h, beta, gamma), UNIT, delay)
        gain, phase, spare_steps = oracles.family_margins(h, beta, gamma, delay)
        rate = oracles.family_rate(h, beta, gamma, delay)
        assert [1 - seen.rate, *figures_of(seen)[1:]] == pytest.approx([1 - rate, gain, phase], rel=1e-5)
        assert seen.max_delay == int(spare_steps)
        step = oracles.family_step(h, beta, gamma, delay, 20_000)
        assert seen.settling_steps == np.flatnonzero(np.abs(step - 1) >= 0.02)[-1] + 1
        assert abs(seen.overshoot - 100 * (step.max() - 1)) <= seen.uncertainty["overshoot"]
        shaken = seen.frequency_response
        assert shaken.complex == pytest.approx(oracles.family_response(h, beta, gamma, delay, shaken.omega), rel=1e-5)


def test_it_finds_every_pole_of_a_delayed_loop():
    poles = cm.measure(Untraceable(0.05, 0.6), UNIT, delay=3).poles
    expected = np.roots(np.trim_zeros(oracles.family_polynomial(0.05, 0.6, 0, 3), "b"))
    assert np.sort_complex(poles.round(7)) == pytest.approx(np.sort_complex(expected.round(7)))


def test_a_long_delay_keeps_the_angle_of_its_slowest_pole():
    seen = cm.measure(Untraceable(0.02, -0.9), UNIT, delay=50)
    roots = np.roots(oracles.family_polynomial(0.02, -0.9, 0, 50))
    assert seen.poles[0] == pytest.approx(max(roots[roots.imag > 0], key=abs))


def test_an_unstable_loop_has_a_gain_margin_under_one_and_a_frequency_response():
    seen = cm.measure(Untraceable(5, 0.5), UNIT)
    assert figures_of(seen) == pytest.approx([oracles.family_rate(5, 0.5, 0, 0), 0.6, math.nan], nan_ok=True)
    assert (seen.overshoot, seen.settling_steps, math.isnan(seen.max_delay)) == (math.inf, math.inf, True)
    shaken = seen.frequency_response
    assert isinstance(shaken, control.FrequencyResponseData)
    assert shaken.complex == pytest.approx(oracles.family_response(5, 0.5, 0, 0, shaken.omega))
    assert cm.measure(Untraceable(1e6), cm.Quadratic([0.1, 1])).rate == pytest.approx(999_999)
    assert cm.measure(Untraceable(0.1), cm.Quadratic([-1, 1])).margins.gain == 0


def test_the_least_phase_margin_is_found_between_the_ends_of_the_spectrum():
    curvatures = [1e-4, 0.01, 0.1, 1, 9]
    expected = worst_of(curvatures, beta=0.99, gamma=0.99)
    assert expected[2] < worst_of([1e-4, 9], beta=0.99, gamma=0.99)[2] - 1
    assert figures_of(cm.measure(Untraceable(0.1, 0.99, 0.99), cm.Quadratic(curvatures))) == pytest.approx(expected)


@pytest.mark.parametrize("change", [lambda g: np.array([1, 2, 0.25]) * g, lambda g: g - g.mean() / 2])
def test_a_rule_that_mixes_coordinates_is_measured_on_the_whole_problem(change):
    curvatures = np.linalg.eigvals(np.array([change(column) for column in HESSIAN])).real
    seen = cm.measure(momentum_with(change), cm.Quadratic(HESSIAN))
    assert figures_of(seen) == pytest.approx(worst_of(curvatures))
    assert seen.frequency_response is None


@pytest.mark.parametrize("change", [lambda g: g.item(), np.tanh, lambda g: g.astype(np.float32)])
def test_a_rule_may_take_one_number_bend_or_round(change):
    assert figures_of(cm.measure(momentum_with(change), UNIT)) == pytest.approx(worst_of([1]), rel=1e-5)


def test_a_norm_clip_does_not_couple_the_experiments():
    assert figures_of(cm.measure(Clipped(0.1), cm.Quadratic([1, 20]))) == pytest.approx(worst_of([1, 20]))


def test_a_nonlinear_problem_is_measured_at_its_minimiser():
    seen = cm.measure(Untraceable(0.1, 0.5), cm.Objective(lambda x: np.exp(x) - 3), x0=[0.0])
    assert figures_of(seen) == pytest.approx(worst_of([3]))
    assert "at the minimiser" in seen.scope


def test_weight_decay_is_measured_where_it_comes_to_rest():
    # exp(x) − (e + 1) + x vanishes at 1, where the curvature with the decay's is e + 1.
    problem = cm.Objective(lambda x: np.exp(x) - math.e - 1)
    seen = cm.measure(cm.TorchSGD(0.01, weight_decay=1), problem, x0=[0.0])
    assert seen.rate == pytest.approx(1 - 0.01 * (math.e + 1))
    assert cm.assess(cm.TorchSGD(0.01, weight_decay=1), problem, x0=[0.0]).predicted_rate == pytest.approx(seen.rate)


def test_several_calls_an_implicit_step_and_a_game():
    game = cm.Objective(lambda x: np.array([[0.1, 1], [-1, 0.1]]) @ x, minimizer=[0, 0])
    assert cm.measure(Extragradient(0.5), game).rate == pytest.approx(0.834270, abs=1e-6)
    implicit = cm.measure(ProximalPoint(3), UNIT)
    assert (implicit.rate, implicit.margins.gain, implicit.max_delay) == (pytest.approx(0.25), math.inf, math.inf)


def test_a_narrow_range_of_unstable_gains_is_not_jumped_over():
    # A period has the trace (1.5 − h)(1.5 − h/2) − 1 and the determinant 1/4: a multiplier is −1 at h = 2 and 2.5.
    assert cm.measure(cm.CyclicHeavyBall(0.5, 0.5), UNIT).margins.gain == pytest.approx(4)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (cm.Adam(0.1), "not linear"),
        (cm.RestartedNesterov(1e-7, 0.9), "not linear"),
        (cm.SteepestDescent(), "line search"),
        (Fista(0.1), "changes with time"),
    ],
    ids=str,
)
def test_a_rule_with_no_poles_gets_no_margins(method, cause):
    seen = cm.measure(method, cm.Quadratic(HESSIAN))
    assert cause in seen.scope
    assert (len(seen.poles), seen.frequency_response) == (0, None)
    assert np.isnan([seen.margins.gain, seen.margins.phase, seen.max_delay]).all()


def test_adam_has_the_figures_of_a_real_jump():
    errors = cm.simulate(cm.Adam(0.1), UNIT, x0=[-1.0], steps=1000).x.ravel()
    seen = cm.measure(cm.Adam(0.1), UNIT)
    assert seen.overshoot == pytest.approx(100 * errors.max())
    assert seen.settling_steps == np.flatnonzero(np.abs(errors) >= 0.02)[-1] + 1


def test_a_rule_that_changes_with_time_can_be_measured_late():
    assert cm.measure(Fista(0.5), UNIT, k=2**60).margins.gain == pytest.approx(8 / 3)


def test_a_large_problem_is_measured_on_some_modes_and_says_so():
    many = cm.measure(Untraceable(0.1, 0.5), cm.Quadratic(np.linspace(0.01, 9, 100_000)))
    assert "governing modes of 100,000" in many.scope
    assert figures_of(many) == pytest.approx(worst_of([0.01, 9]))
    chain = scipy.sparse.diags_array([-1.0, 3, -1.0], offsets=[-1, 0, 1], shape=(4000, 4000))
    ends = cm.measure(Untraceable(0.1, 0.5), cm.Quadratic(chain))
    assert "only its ends are known" in ends.scope
    assert figures_of(ends) == pytest.approx(worst_of([1, 5]), rel=1e-3)


def test_an_experiment_is_made_only_when_asked_for():
    calls = []
    seen = cm.measure(momentum_with(lambda g: calls.append(1) or g), UNIT)
    counts = []
    for figure in ("rate", "rate", "max_delay"):
        getattr(seen, figure)
        counts.append(len(calls))
    assert counts[0] == counts[1] < counts[2]


def test_a_response_too_slow_to_run_is_not_made_up():
    seen = cm.measure(Untraceable(1e-7), UNIT)
    assert (1 - seen.rate, seen.margins.gain) == pytest.approx((1e-7, 2e7))
    assert np.isnan([seen.max_delay, seen.settling_steps, seen.overshoot]).all()


def test_bad_input_is_refused_by_name():
    for cause, arguments in {
        "delay": (Untraceable(0.1), UNIT, 501),
        "class": (cm.HeavyBall, UNIT),
        "wrap a Hessian": (Untraceable(0.1), [1.0]),
    }.items():
        with pytest.raises(cm.InputError, match=cause):
            cm.measure(*arguments)


def test_a_black_box_has_the_figures_of_the_rule_inside_it(torch, optax):
    class Mine(torch.optim.SGD):
        def step(self):
            return super().step()

    inside_torch = Mine([torch.zeros(1)], lr=0.1, momentum=0.5)
    for optimizer in (inside_torch, optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(0.1, momentum=0.5))):
        seen = cm.measure(optimizer, cm.Quadratic([1, 4]))
        assert isinstance(seen.method, cm.BlackBox)
        assert figures_of(seen) == pytest.approx(worst_of([1, 4]))


@pytest.mark.parametrize(
    "update",
    [
        lambda x, gradient, k: x - 0.1 * (1 + x * x) * gradient(x),
        lambda x, gradient, k: x * np.exp(-0.1 * gradient(x)),
        lambda x, gradient, k: np.clip(x - 0.3 * gradient(x), -1, 1),
    ],
)
def test_a_step_that_depends_on_the_weights_is_not_measured_at_the_origin(update):
    seen = cm.measure(one_state(update), cm.Objective(lambda x: x - 5, minimizer=[5.0]))
    assert ("size of the weights" in seen.scope, math.isnan(seen.margins.gain)) == (True, True)


@pytest.mark.parametrize("drop", [100, 1000, 15_000])
def test_a_late_drop_of_the_step_is_noticed(drop):
    rule = one_state(lambda x, gradient, k: x - (0.1 if k < drop else 0.01) * gradient(x))
    assert "changes with time" in cm.measure(rule, UNIT).scope
    assert cm.measure(rule, UNIT, k=drop).margins.gain == pytest.approx(200)


@pytest.mark.parametrize("least", [1e-11, 1e-13, 1e-17])
def test_a_mode_too_slow_to_see_is_not_taken_for_an_unstable_one(least):
    assert cm.measure(Untraceable(1.0), cm.Quadratic([least, 1])).margins.gain == pytest.approx(2)


def test_a_frozen_weight_is_no_pole():
    seen = cm.measure(momentum_with(lambda g: np.array([0, 1]) * g), cm.Quadratic([0.1, 1]))
    assert figures_of(seen) == pytest.approx(worst_of([1]))


@pytest.mark.parametrize("size", [14, 40])
def test_a_fast_run_on_a_whole_problem_is_read_before_it_comes_to_rest(size):
    weights = np.r_[0, np.linspace(5, 7, size - 1)]
    rule = one_state(lambda x, gradient, k: x - 0.1 * weights * gradient(x))
    assert cm.measure(rule, cm.Quadratic(np.ones(size))).rate == pytest.approx(0.5, rel=0.02)


def test_douglas_rachford_has_no_gain_limit_although_its_poles_crowd_at_the_circle():
    # It converges on every convex problem, whatever the scale of the smooth part.
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 30)) * rng.uniform(0.3, 1.5, 30)
    lasso = cm.Composite(cm.LeastSquares(X, X.sum(axis=1) + 3 * rng.normal(size=200)), cm.L1(0.4))
    assert cm.measure(cm.DouglasRachford(1.0), lasso).margins.gain == math.inf


def test_a_period_past_the_limit_is_named():
    seen = cm.measure(cm.CyclicHeavyBall(0.1, 0.5, (1.0,) * 1001), UNIT)
    assert ("limit of 1,000" in seen.scope, math.isnan(seen.margins.gain)) == (True, True)


def test_each_curvature_is_measured_with_a_step_that_suits_it():
    # The second coordinate bends within 1e-4, and its slope is a millionth of the first's.
    class TwoScales(cm.Problem):
        dimension, rowwise, conservative, minimizer = 2, True, True, np.zeros(2)

        def gradient(self, x):
            return np.array([1, 1e-10]) * np.tanh(x * [1, 1e4])

    assert cm.measure(Untraceable(0.1), TwoScales()).curvatures == pytest.approx([1e-6, 1], rel=1e-6, abs=0)
