"""python-control is the source of a single loop's figures, and the formulas and an oracle bear it out."""

import control
import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles
from tests.rules import LINEAR, Extragradient


def figures_of(margins):
    return [margins.gain, margins.phase, margins.delay]


def step_figures(iterates):
    outside = np.flatnonzero(np.abs(iterates - 1) >= 0.02)
    return [max(100 * (iterates.max() - 1), 0), outside[-1] + 1]


@pytest.mark.parametrize("seed", range(8))
def test_on_random_loops_its_figures_equal_the_formulas_and_an_oracle(seed):
    stepped = 0
    for h, beta, gamma, delay in oracles.random_loops(250, seed):
        loop = cm.feedback_loop(cm.GeneralMomentum(h, beta, gamma), delay=delay)
        rate = oracles.family_rate(h, beta, gamma, delay)
        assert (loop.poles_source, loop.margins.source) == ("python-control",) * 2
        assert [abs(loop.poles[0]), loop.formulas.rate] == pytest.approx([rate] * 2, rel=1e-6)
        for expected in (figures_of(loop.formulas.margins), oracles.family_margins(h, beta, gamma, delay)):
            assert figures_of(loop.margins) == pytest.approx(expected, rel=1e-6, nan_ok=True)
        for own, source in ((loop, "python-control"), (loop.formulas, "formulas")):
            bode = own.frequency_response(points=7)
            assert bode.source == source
            np.testing.assert_allclose(
                bode.response, oracles.family_response(h, beta, gamma, delay, bode.frequency), 1e-6
            )
        if rate < 0.99:
            ours, theirs = loop.formulas.step_info(), loop.step_info()
            expected = step_figures(oracles.family_step(h, beta, gamma, delay, 4000))
            assert (ours.source, theirs.source) == ("formulas", "python-control")
            for info in (ours, theirs):
                assert [info.overshoot, info.settling_steps] == pytest.approx(expected, rel=1e-6, abs=1e-6)
            assert theirs.rise_steps == ours.rise_steps
            stepped += 1
    assert stepped > 30


@pytest.mark.parametrize("method", [*LINEAR, cm.Nesterov(0.3, 1.1), cm.HeavyBall(0.1, -0.5)], ids=str)
def test_every_rule_has_the_formulas_margins_stable_or_not(method):
    for curvature in (-1, 1e-4, 0.3, 4, 300):
        for delay in (0, 3, 25):
            loop = cm.feedback_loop(method, curvature, delay)
            theirs, ours = loop.margins, loop.formulas.margins
            expected = [*figures_of(ours), *ours.stable_factors]
            assert [*figures_of(theirs), *theirs.stable_factors] == pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.fixture
def tampered(monkeypatch):
    """python-control with every figure a little off, so that anything that comes from it is off too."""
    margins, info, poles = control.stability_margins, control.step_info, control.StateSpace.poles

    def other_margins(*arguments, **options):
        gains, phases, *rest = margins(*arguments, **options)
        return (gains * 1.01, phases + 1, *rest)

    monkeypatch.setattr(control, "stability_margins", other_margins)
    monkeypatch.setattr(control, "step_info", lambda *a, **k: info(*a, **k) | {"Overshoot": 7.0, "SettlingTime": 777})
    monkeypatch.setattr(control.StateSpace, "poles", lambda system: poles(system) / 2)


def test_the_reported_figures_come_from_python_control(tampered, cli_json):
    gain, phase, _ = oracles.family_margins(0.05, 0.8, 0, 1)
    expected = {
        "pole_modulus": oracles.family_rate(0.05, 0.8, 0, 1) / 2,
        "gain_margin": 1.01 * gain,
        "phase_margin": phase + 1,
        "overshoot": 7,
        "settling_steps": 777,
    }
    method, bowl = cm.HeavyBall(0.05, 0.8), cm.Quadratic([1.0])
    for result in (cm.compare(method, bowl, delay=1), cm.diagnose(method, bowl, delay=1)):
        table = result.table.loc[list(expected)]
        assert table.predicted.to_dict() == pytest.approx(expected)
        assert not table.agrees.any()
    printed = cli_json("report", "--eigenvalues=1", "--step-size=0.05", "--beta=0.8", "--delay=1")
    assert [printed["gain_margin"], printed["phase_margin"]] == pytest.approx([1.01 * gain, phase + 1])
    rows = {row["figure"]: row["predicted"] for row in printed["side_by_side"]["rows"]}
    assert {name: rows[name] for name in expected} == pytest.approx(expected)


def test_sweeps_and_the_formulas_do_not(tampered):
    method = cm.HeavyBall(0.05, 0.8)
    phase = oracles.family_margins(0.05, 0.8, 0, 0)[1]
    assert cm.feedback_loop(method).formulas.margins.phase == pytest.approx(phase)
    assert cm.assess(method, cm.Quadratic([1.0])).formulas.phase_margin == pytest.approx(phase)
    assert cm.sweep(method, cm.Quadratic([1.0]), "phase_margin", beta=[0.8, 0.9]).values[0] == pytest.approx(phase)


def test_past_its_reach_the_formulas_answer_and_say_so():
    slow, late = cm.feedback_loop(cm.GradientDescent(1e-6)), cm.feedback_loop(cm.GradientDescent(1e-3), delay=200)
    assert (slow.margins.source, slow.step_info().source) == ("python-control", "formulas")
    assert slow.step_info().settling_steps == np.ceil(np.log(0.02) / np.log1p(-1e-6))
    assert (late.poles_source, late.margins.source) == ("python-control", "formulas")
    assert late.margins.gain == pytest.approx(2 * np.sin(np.pi / 802) / 1e-3)
    assert cm.feedback_loop(Extragradient(0.5)).margins.source == "formulas"
    with pytest.raises(cm.InputError, match="201 states"):
        _ = late.w_plane


def test_a_users_own_margin_is_right_on_the_w_plane_system():
    for h, beta, gamma, delay in oracles.random_loops(200, seed=9, max_delay=4):
        loop = cm.feedback_loop(cm.GeneralMomentum(h, beta, gamma), delay=delay)
        if loop.stable:
            gain, phase, _, tangent = control.margin(loop.w_plane)
            assert [gain, phase] == pytest.approx(oracles.family_margins(h, beta, gamma, delay)[:2], rel=1e-6)
            assert abs(oracles.family_response(h, beta, gamma, delay, 2 * np.arctan(tangent))) == pytest.approx(1)


def test_the_longest_delay_is_the_last_before_the_first_unstable_one():
    for h, beta, gamma, delay in oracles.random_loops(300, seed=10, max_delay=3):
        longest = cm.feedback_loop(cm.GeneralMomentum(h, beta, gamma), delay=delay).max_delay
        if longest < 40:
            rates = [oracles.family_rate(h, beta, gamma, delay + more) for more in range(longest + 2)]
            assert max(rates[:-1]) < 1 < rates[-1]
    # One step of delay puts these poles exactly on the circle.
    assert cm.feedback_loop(cm.HeavyBall(0.1, 0.9)).max_delay == 0


@pytest.mark.parametrize(("h", "beta", "delay"), [(4e-5, 0.9, 0), (0.3, 0.999, 0), (1e-3, 0.95, 30)])
def test_it_steps_a_slow_loop_too(h, beta, delay):
    loop, iterates = (
        cm.feedback_loop(cm.HeavyBall(h, beta), delay=delay),
        oracles.family_step(h, beta, 0, delay, 90_000),
    )
    info, response = loop.step_info(), loop.step_response(9999)
    assert (info.source, response.source) == ("python-control",) * 2
    assert [info.overshoot, info.settling_steps] == pytest.approx(step_figures(iterates), abs=1e-6)
    assert response.x == pytest.approx(iterates[:10_000], abs=1e-9)
