"""Rules with several calls a step, or a period."""

import math
from dataclasses import dataclass

import control
import numpy as np
import pytest

import ctrl_momentum as cm
from tests.rules import Extragradient, LocalSteps, Lookahead, ProximalPoint, one_state

BOWL = cm.Quadratic([0.1, 1.0])
HEUN = one_state(lambda x, g, k: x - 0.25 * (g(x) + g(x - 0.5 * g(x))), period=1)
SAM = one_state(lambda x, g, k: x - 0.5 * g(x + 0.5 * g(x)), period=1)
RULES = [Extragradient(0.5), LocalSteps(0.3), Lookahead(0.7, 5), cm.CyclicHeavyBall(1.0, 0.4), ProximalPoint(0.5)]


@pytest.mark.parametrize(
    ("method", "rate", "gain"),
    [
        (Extragradient(0.5), 1 - 0.5 + 0.25, 2),
        (HEUN, 1 - 0.5 + 0.125, 4),
        # The pole 1 − h − h² reaches −1 at h = 1.
        (SAM, 1 - 0.5 - 0.25, 2),
        # The multiplier (1 + (1 − h)⁵)/2 reaches −1 where (h − 1)⁵ = 3.
        (Lookahead(0.5, 5), ((1 + 0.5**5) / 2) ** 0.2, (1 + 3**0.2) / 0.5),
        # The poles of z² − (1 + β − H)z + β, with H = 1 − (1 − h)ⁿ, which is 0 again at h = 2.
        (LocalSteps(0.02, 0.5, 100), 0.5**0.5, 100),
    ],
    ids=str,
)
def test_the_gain_margin_is_the_factor_on_every_gradient(method, rate, gain):
    loop = cm.feedback_loop(method)
    assert (loop.rate, loop.margins.gain) == pytest.approx((rate, gain), rel=1e-9)


def test_extragradient_has_a_port_for_each_call():
    rule = cm.trace(Extragradient(0.5))
    assert rule.port_names == ("gradient_1", "gradient_2")
    assert (rule.B.tolist(), rule.C.tolist(), rule.D.tolist()) == ([[0, -0.5]], [[1], [1]], [[0, 0], [-0.5, 0]])


def test_the_phase_margin_of_many_local_steps_is_where_the_turned_loop_is_on_the_circle():
    turn = np.exp(1j * np.radians(cm.feedback_loop(LocalSteps(0.01, 0.5, 40)).margins.phase * np.linspace(0, 1, 30)))
    rates = [np.abs(np.roots([1, -(0.5 + (1 - 0.01 * gain) ** 40), 0.5])).max() for gain in turn]
    assert max(rates[:-1]) < 1
    assert rates[-1] == pytest.approx(1, abs=1e-9)


@dataclass(frozen=True)
class ImplicitMomentum(cm.Method):
    step_size: float
    beta: float
    states = ("x", "previous")

    def update(self, state, resolvent):
        x, previous = state
        return resolvent(x + self.beta * (x - previous), self.step_size), x


def test_real_runs_survive_the_delay_margin_where_calls_feed_each_other_strongly():
    rng, line, checked = np.random.default_rng(0), cm.Quadratic([1.0]), 0
    for step, beta, inner in zip(
        rng.uniform(0.05, 1.9, 40), rng.uniform(0, 0.9, 40), rng.integers(2, 6, 40), strict=True
    ):
        for method in (LocalSteps(step, beta, int(inner)), ImplicitMomentum(step, beta), Lookahead(step, int(inner))):
            margin = cm.feedback_loop(method).margins.delay
            for delay in range(int(min(margin, 6)) + 1) if margin >= 0 else ():
                assert not cm.simulate(method, line, steps=1500, delay=delay, keep=0).diverged, (method, delay)
                checked += delay > 0
    assert checked > 20


def test_a_rule_with_no_step_limit_has_a_map_of_its_stable_settings():
    assert (cm.stability_region(ImplicitMomentum(0.1, 0.5), BOWL).rates < 1).all()


def test_drift_and_delay_count_steps():
    drifting = cm.simulate(Extragradient(0.5), cm.Quadratic([1.0]), [0], steps=200, drift=0.01)
    # The minimiser is at 2, and a pole at 0.75 trails a ramp by 1/(1 − 0.75) steps.
    assert drifting.final == pytest.approx([2 - 0.04])
    late = cm.simulate(Extragradient(0.5), cm.Quadratic([1.0]), steps=4, delay=1)
    # The second call asks at 0.5, 0.25, 0.125 and 0.125, and each answer arrives a step later.
    assert late.x.ravel() == pytest.approx([1, 0.75, 0.5, 0.375, 0.3125])


def test_a_delay_on_calls_that_come_and_go_runs_and_has_no_model():
    sometimes = one_state(lambda x, g, k: x - 0.1 * (g(x) + (g(x) if k == 0 else 0)), period=3)
    # At step 3 the second call's latest answer is still that of step 0.
    expected = [1, 0.8, 0.7, 0.62, 0.62 - 0.07 - 0.1]
    assert cm.simulate(sometimes, cm.Quadratic([1.0]), steps=4, delay=1).x.ravel() == pytest.approx(expected)
    assert cm.feedback_loop(sometimes).rate == pytest.approx((0.8 * 0.9 * 0.9) ** (1 / 3))
    with pytest.raises(cm.NotLinearError, match="differ from step to step"):
        cm.feedback_loop(sometimes, delay=1)


def test_a_call_that_the_iterate_never_feels_changes_no_figure():
    @dataclass(frozen=True)
    class Watching(cm.Method):
        step_size: float
        states = ("x", "probe")

        def update(self, state, gradient):
            x, probe = state
            return x - self.step_size * gradient(x), 5 * gradient(probe)

    assert cm.feedback_loop(Watching(0.5)).poles == pytest.approx([0.5])
    assert cm.sweep(Watching, step_size=[0.25, 0.5]).values == pytest.approx([0.75, 0.5])


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("method", RULES, ids=str)
def test_python_control_finds_the_same_poles_and_response(method, delay):
    loop, period = cm.feedback_loop(method, 0.4, delay), method.period
    closed_by_hand = control.feedback(loop.open, np.eye(loop.open.ninputs))
    for system in (loop.closed, closed_by_hand):
        assert np.abs(system.poles()).max() == pytest.approx(loop.rate**period)
    response = control.step_response(loop.closed, period * np.arange(11)).outputs
    assert loop.step_response(10 * period).x[::period] == pytest.approx(response)
    free = control.initial_response(loop.closed, period * np.arange(11), loop.initial_state(1.0)).outputs
    assert cm.simulate(method, cm.Quadratic([0.4]), [1], 10 * period, delay).x[::period, 0] == pytest.approx(free)


@pytest.mark.parametrize("method", RULES, ids=str)
def test_noise_variance_is_that_of_a_long_run(method):
    run = cm.simulate(method, cm.Quadratic(np.full(400, 0.6)), np.zeros(400), 1100, noise=1.0, seed=0)
    assert cm.feedback_loop(method, 0.6).noise_variance == pytest.approx(run.x[101:].var(), rel=0.02)


def test_a_slow_response_is_found_without_stepping_through_it():
    pole = 1 - 1e-7 + 1e-14
    info = cm.feedback_loop(Extragradient(1e-7)).step_info()
    assert info.settling_steps == pytest.approx(math.log(0.02) / math.log(pole), abs=1)
    assert (info.overshoot, info.final_value) == (0, 1)


@pytest.mark.parametrize("metric", ["rate", "gain_margin", "phase_margin", "overshoot", "noise_variance"])
@pytest.mark.parametrize("method", RULES[:3], ids=str)
def test_a_sweep_cell_is_the_worst_of_its_loops(method, metric):
    steps = [0.2, 0.8]
    worst = min if metric.endswith("margin") else max
    loops = [[cm.feedback_loop(method.replace(step_size=step), c) for c in (0.1, 1.0)] for step in steps]
    read = {
        "gain_margin": lambda loop: loop.margins.gain,
        "phase_margin": lambda loop: loop.margins.phase,
        "overshoot": lambda loop: loop.step_info().overshoot,
    }.get(metric, lambda loop: getattr(loop, metric))
    assert cm.sweep(method, BOWL, metric, step_size=steps).values == pytest.approx(
        [worst(map(read, row)) for row in loops]
    )


def test_the_worst_margins_of_a_range_are_no_better_than_any_within_it():
    method = LocalSteps(0.15, 0.6, 4)
    worst = cm.worst_margins(method, cm.Spectrum.between(0.05, 3))
    each = [cm.feedback_loop(method, curvature).margins for curvature in np.linspace(0.05, 3, 60)]
    for name in ("gain", "phase", "delay"):
        least = min(getattr(margins, name) for margins in each)
        assert 0.98 * least < getattr(worst, name) <= least * (1 + 1e-6)


@pytest.mark.parametrize("method", RULES, ids=str)
def test_a_report_has_margins_and_agrees_with_the_run(method, tmp_path):
    judged = cm.assess(method, BOWL)
    assert (judged.stable, judged.agrees) == (True, True)
    assert judged.certified_rate is None or judged.certified_rate >= judged.predicted_rate
    assert judged.gain_margin == pytest.approx(cm.feedback_loop(method).margins.gain)
    cm.write_report(judged, tmp_path)
    assert {"root-locus.png", "step.png"} <= {path.name for path in tmp_path.iterdir()}


def test_weight_decay_outside_the_inner_steps_moves_the_fixed_point_as_the_run_does():
    decayed = one_state(lambda x, g, k: 0.9 * x - 0.3 * g(x - 0.3 * g(x)), period=1)
    problem = cm.LogisticRegression([[1.0, 0.2], [0.5, 1.0], [-1.0, 0.3], [0.4, 0.4]], [1, 0, 0, 1], l2=0.1)
    assert cm.fixed_point(decayed, problem) == pytest.approx(cm.simulate(decayed, problem, steps=500).final, rel=1e-9)
