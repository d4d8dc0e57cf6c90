import control
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import ctrl_momentum as cm
from tests import rules

TWO_POLES = [
    cm.GradientDescent(0.3),
    cm.Nesterov(0.1, 0.7),
    cm.QuasiHyperbolic(0.2, 0.8, 0.7),
    cm.PIDOptimizer(0.05, 0.7, 1.5),
    cm.KerasSGD(0.1, 0.6, nesterov=True, weight_decay=0.2),
    cm.Extragradient(0.2),
    cm.DouglasRachford(0.3),
    rules.LocalSteps(0.05),
]


def test_the_family_has_the_blackboards_mass_damper_and_spring():
    for s, beta, gamma, curvature in np.random.default_rng(0).uniform(0.01, 1, (50, 4)):
        ball, h = cm.continuous(cm.GeneralMomentum(s, beta, gamma), curvature), s * curvature
        known = [(1 + beta - gamma * h) / 2, 1 - beta + gamma * h, h]
        assert [ball.mass, ball.damping, ball.stiffness] == pytest.approx(known, rel=1e-12)
        assert ball.system.isctime(strict=True)
        assert np.poly(ball.system.A) * ball.mass == pytest.approx(known)
        assert control.dcgain(ball.system) == pytest.approx(1)


def test_a_tiny_stiffness_keeps_its_digits():
    assert cm.continuous(cm.Nesterov(1e-14, 0.9)).stiffness == pytest.approx(1e-14, rel=1e-14, abs=0)


@pytest.mark.parametrize("method", TWO_POLES, ids=str)
def test_a_real_run_obeys_the_equation_in_central_differences(method):
    ball = cm.continuous(method, 1.3)
    x = cm.simulate(method, cm.Quadratic([1.3]), x0=[1], steps=20).x[2:, 0]
    force = ball.mass * np.diff(x, 2) + ball.damping * (x[2:] - x[:-2]) / 2 + ball.stiffness * x[1:-1]
    assert np.abs(force).max() < 1e-14
    assert control.dcgain(ball.system) == pytest.approx(ball.response(2000).actual[-1])


@pytest.mark.parametrize("nesterov", [False, True])
def test_the_gap_to_the_real_run_is_of_second_order_in_the_time_step(nesterov):
    methods = (cm.TorchSGD(dt**2, np.exp(-dt / 2), nesterov=nesterov) for dt in (0.1, 0.01))
    coarse, fine = (cm.continuous(method).response().gap for method in methods)
    assert coarse / fine == pytest.approx(100, rel=0.2)


def test_the_oscillator_misses_the_step_limit():
    ball = cm.continuous(cm.HeavyBall(4, 0.9))
    assert (ball.stable, ball.rule_is_stable) == (True, False)


@pytest.mark.parametrize(
    ("method", "curvature", "cause"),
    [
        (cm.CyclicHeavyBall(0.1, 0.5), 1, "period of 2"),
        (cm.AggregatedMomentum(0.1), 1, "this loop has 3"),
        (cm.OptimisticGradient(1), 1, "mass is 0"),
        (cm.ProximalPoint(1), -1, "no solution"),
        (cm.HeavyBall(0.1, 0.9), 1j, "curvature"),
        (cm.HeavyBall, 1, "is a class"),
        (cm.Adam(), 1, "linear"),
    ],
)
def test_what_is_no_oscillator_is_refused_by_name(method, curvature, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.continuous(method, curvature)


@pytest.mark.parametrize(
    ("method", "curvature"),
    [(cm.HeavyBall(0.1, 0.9), 1), (cm.HeavyBall(0.1, 0.9), -50), (cm.GradientDescent(1), 1), (cm.FISTA(0.1), 0)],
)
def test_the_figure_has_both_planes_and_the_response_in_the_users_font(method, curvature):
    with plt.rc_context({"font.size": 20}):
        figure, ax = plt.subplots(figsize=(9.6, 7.2), layout="constrained")
        ball = cm.continuous(method, curvature)
        ball.plot(ax)
        figure.canvas.draw()
    plt.close(figure)
    _, s_plane, _ = figure.axes
    assert s_plane.lines[-2].get_xdata() == pytest.approx(ball.poles.real)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 16


def test_a_frozen_oscillator_is_set_against_the_rule_frozen_at_that_step():
    frozen = cm.continuous(cm.FISTA(0.1), k=1000).response(50)
    assert frozen.actual == pytest.approx(cm.continuous(cm.Nesterov(0.1, 1000 / 1003)).response(50).actual)
