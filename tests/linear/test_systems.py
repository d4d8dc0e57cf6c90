import control
import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles
from tests.rules import LINEAR, FourState, four_state_controller

UNDAMPENED = [method for method in LINEAR if not method.parameters.get("dampening")]


@pytest.mark.parametrize("delay", [0, 1, 4])
@pytest.mark.parametrize("method", UNDAMPENED, ids=str)
def test_python_controls_initial_response_is_the_real_run(method, delay):
    loop = cm.feedback_loop(method, 0.37, delay)
    run = cm.simulate(method, cm.Quadratic([0.37]), x0=[3], steps=150, delay=delay)
    response = control.initial_response(loop.closed, np.arange(151), loop.initial_state(3))
    assert loop.stable
    assert np.abs(response.outputs - run.x[:, 0]).max() < 1e-10 * 3
    assert np.abs(loop.poles).max() == pytest.approx(loop.rate, abs=1e-9)


def test_the_open_loop_is_the_formula_and_feedback_closes_it_on_the_query_point():
    loop = cm.feedback_loop(cm.Nesterov(0.05, 0.6), 2.0, delay=2)
    assert loop.open.dt == loop.closed.dt == 1
    assert loop.open(np.exp(0.7j)) == pytest.approx(oracles.family_response(0.1, 0.6, 0.6, 2, 0.7))
    run = cm.simulate(loop.method, cm.Quadratic([2]), x0=[1], steps=30, delay=2)
    query = control.initial_response(control.feedback(loop.open), np.arange(30), loop.initial_state(1)).outputs
    assert query == pytest.approx(run.query[:, 0])


@pytest.mark.parametrize("delay", [0, 20])
def test_nesterovs_zero_shows_and_a_delay_invents_none(delay):
    assert cm.feedback_loop(cm.Nesterov(1e-6, 0.6), delay=delay).zeros == pytest.approx([0.6 / 1.6])
    assert len(cm.feedback_loop(cm.GradientDescent(0.1), delay=delay).zeros) == 0


def test_python_control_counts_no_encirclement_of_a_stable_loop():
    for beta in np.linspace(0.01, 0.99, 15):
        assert control.nyquist_response(cm.feedback_loop(cm.HeavyBall(0.5, beta)).open, warn_nyquist=False).count == 0


def test_damping_is_that_of_the_matching_continuous_pole():
    pole = np.exp(0.5 * (-0.3 + 1j * np.sqrt(1 - 0.09)))
    assert cm.feedback_loop(cm.HeavyBall(abs(1 - pole) ** 2, abs(pole) ** 2)).damping == pytest.approx([0.3, 0.3])
    assert cm.feedback_loop(cm.HeavyBall(0.01, 0.81)).damping == pytest.approx([1, 1])
    assert cm.feedback_loop(cm.HeavyBall(0.5, 0), curvature=0).damping == pytest.approx([0, 1])


def test_the_lectures_matrix_reproduces_the_run_for_a_whole_hessian():
    H, x0, method = np.array([[2, 0.5], [0.5, 1]]), np.array([1, -2]), cm.HeavyBall(0.3, 0.5)
    scalar = cm.state_space(method, 2)
    assert scalar.state_labels == ["x", "z"]
    assert pytest.approx(np.array([[1, -0.3], [2, 0.5 - 0.6]])) == scalar.A
    response = control.initial_response(cm.state_space(method, H), np.arange(41), np.r_[x0, H @ x0])
    assert pytest.approx(cm.simulate(method, cm.Quadratic(H), x0, 40).x, abs=1e-12) == response.outputs[:2].T


def test_a_four_state_rule_has_the_margins_and_rate_of_its_transfer_function():
    def rate_at(factor):
        top = 0.2 * factor * np.polymul(np.polyadd([0.7, 0, 0], 0.4 * np.poly([1, 0.3])), [1.2, -0.2])
        return np.abs(np.roots(np.polyadd(np.poly([1, 0.5, 0.3, 0]), top))).max()

    loop = cm.feedback_loop(FourState(0.1), 2.0)
    expected = oracles.grid_margins(lambda w: 2 * four_state_controller(np.exp(1j * w), 0.1), rate_at)
    assert (loop.margins.gain, loop.margins.phase, loop.margins.delay) == pytest.approx(expected, rel=1e-8)
    assert loop.rate == pytest.approx(rate_at(1))


def test_the_pole_map_follows_the_quadratic_formula_and_marks_critical_damping():
    betas = np.linspace(0, 0.99, 34)
    found = cm.pole_map(cm.HeavyBall, curvature=2.0, step_size=0.02, beta=betas)
    assert found.poles.prod(axis=1) == pytest.approx(betas)
    assert found.poles.sum(axis=1) == pytest.approx(1 + betas - 0.04)
    assert (*found.critical_values, *found.critical_poles) == pytest.approx((0.64, 0.8))


def test_the_root_locus_leaves_the_axis_at_critical_damping():
    found = cm.pole_map(cm.Nesterov(1, 0.6), curvature=np.linspace(0.01, 0.9, 20))
    assert found.critical_values == pytest.approx([(0.4 / 1.6) ** 2])
    assert found.zeros == pytest.approx(np.full((20, 1), 0.6 / 1.6))


def test_a_pole_map_needs_exactly_one_array():
    with pytest.raises(cm.InputError, match="exactly one"):
        cm.pole_map(cm.HeavyBall, step_size=[1, 2], beta=[0, 0.5])
    with pytest.raises(cm.InputError, match="no parameter momentum"):
        cm.pole_map(cm.HeavyBall, step_size=1, momentum=[0, 0.5])


FAMILY = [cm.GradientDescent(5e-4), cm.HeavyBall(5e-4, 0.9), cm.Nesterov(5e-4, 0.9), cm.GeneralMomentum(5e-4, 0.8, 0.3)]


@pytest.mark.parametrize(
    "problem", [cm.Quadratic([30.0]), cm.Quadratic([[900, 30], [30, 50]]), cm.Rosenbrock()], ids=str
)
@pytest.mark.parametrize("method", FAMILY, ids=str)
def test_the_cascade_round_the_real_gradient_visits_the_query_points(method, problem):
    positions = cm.cascade(method).run(problem, steps=120)["position"]
    assert np.abs(positions[:-1] - cm.simulate(method, problem, steps=120).query).max() < 1e-10


def test_a_diverging_cascade_ends_without_an_error():
    assert 3 < len(cm.cascade(cm.HeavyBall(0.1, 0.9)).run(cm.Rosenbrock(), steps=50)["position"]) < 50


def test_each_loop_of_the_cascade_has_its_formula():
    loops, z = cm.cascade(cm.Nesterov(0.1, 0.8), curvature=3.0), np.exp(0.4j)
    opened = oracles.family_response(0.3, 0.8, 0.8, 0, 0.4)
    assert (loops.position_gain, loops.velocity_gain, loops.feedforward) == pytest.approx((0.5, 0.2, 0.16))
    assert loops.velocity_loop(z) == pytest.approx(0.2 * (1.8 * z - 0.8) / (z - 0.8))
    assert loops.position_loop(z) == pytest.approx(opened)
    assert loops.system(z) == pytest.approx(opened / (1 + opened))
    signals = loops.step_signals(20)
    assert np.diff(signals["position"]) == pytest.approx(signals["velocity"][:-1])


def test_critical_damping_makes_the_inner_loop_four_times_as_fast():
    assert cm.cascade(cm.HeavyBall((1 - 0.999**0.5) ** 2, 0.999)).separation == pytest.approx(4, rel=1e-3)


def test_pid_gains_reproduce_the_controller_and_give_the_method_back():
    for h, beta, gamma, _ in oracles.random_loops(40, seed=1):
        method, z = cm.GeneralMomentum(h, beta, gamma), np.exp(0.01j)
        g = cm.pid_gains(method)
        pid = g.kp + g.ki * z / (z - 1) + g.kd * (1 - beta) * (z - 1) / (z - beta)
        assert pid == pytest.approx(z * oracles.family_response(h, beta, gamma, 0, 0.01))
        assert cm.from_pid(g.kp, g.ki, g.kd).parameters == pytest.approx(method.parameters, abs=1e-9)
        assert cm.feedback_loop(cm.from_pid(g.kp, g.ki, g.kd, beta)).open_at(0.01) * z == pytest.approx(pid)


def test_descent_is_pure_integral_action():
    gains = cm.pid_gains(cm.GradientDescent(0.3))
    assert (gains.kp, gains.ki, gains.kd) == (0, 0.3, 0)


@pytest.mark.parametrize("convert", [control.tf, control.ss])
def test_a_lead_compensator_converges_on_logistic_regression_at_the_predicted_rate(cancer, convert):
    lead = control.tf([1, 2], [1, 6]).sample(0.1, method="tustin")
    system = convert(control.tf([1.0], [1, -1], 0.1) * lead)
    found = cm.compare(cm.from_controller(system), cancer, steps=8000)
    rates = [np.abs(control.feedback(c * system).poles()).max() for c in cancer.spectrum().curvatures]
    assert found.predicted_rate == pytest.approx(max(rates))
    assert found.agrees
    assert found.actual_errors[-1] < 1e-6


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        (control.tf([1], [1, -0.9], 1), "no integrator"),
        (control.tf([1, 0], [1, -1], 1), "feed-through"),
        (control.ss(1, 1, 1, 0.5, dt=1), "feed-through"),
        (control.tf([1], [1, 0]), "continuous"),
        (control.tf([1, -1], np.poly([1, 0.5]), 1), "cancels"),
        ([1, 2], "control.tf"),
    ],
)
def test_an_unusable_controller_is_refused_with_the_reason(system, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.from_controller(system)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("method", [cm.HeavyBall(1, 0), cm.Nesterov(1, 0), cm.QuasiHyperbolic(1, 0)], ids=str)
def test_a_placed_pole_is_a_pole(method, delay):
    for pole, other in ((0.9 + 0.1j, None), (0.95, 0.8)):
        poles = cm.feedback_loop(cm.place_poles(method, pole, 3.0, other, delay), 3.0, delay).poles
        assert max(np.abs(poles - wanted).min() for wanted in (pole, other or np.conj(pole))) < 1e-8
    with pytest.raises(cm.InputError, match="no positive step"):
        cm.place_poles(cm.GradientDescent(1), 1.2)


def test_the_cascades_signals_along_a_real_run_are_those_of_the_closed_loops():
    loops, run = cm.cascade(FAMILY[2]), cm.simulate(FAMILY[2], cm.Rosenbrock(), steps=21)
    closed = loops.run(cm.Rosenbrock(), steps=19)
    for name, values in loops.signals(cm.Rosenbrock(), run.query).items():
        assert values == pytest.approx(closed[name])


def test_a_complex_region_with_too_long_a_delay_is_refused():
    with pytest.raises(cm.InputError, match=r"502 states.*at most 128"):
        cm.complex_region(cm.HeavyBall(0.1, 0.5), [1 + 1j], delay=500)
