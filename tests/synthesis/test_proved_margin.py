import json
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm

LOCAL = ("phase_margin", "overshoot", "noise_variance")


def heavy_ball_cycles(step, beta, m, L):
    """Goujaud, Taylor and Dieuleveut's condition for a cycle on some roots of unity."""
    u, c = m / L, np.cos(2 * np.pi / np.arange(3, 2000))
    linear = beta - c + u * (1 - beta * c)
    constant = 2 * u * (1 - c) * (1 + beta**2 - 2 * beta * c)
    return bool(((m * step) ** 2 - 2 * linear * m * step + constant <= 0).any())


def kinked(inner, outer, kink, factor=1.0):
    """Curvature `inner` within `kink` of the minimiser and `outer` beyond, with the gradient scaled by `factor`."""
    return cm.Objective(lambda x: factor * (outer * x + (inner - outer) * np.clip(x, -kink, kink)), minimizer=[0.0])


@pytest.fixture(scope="module")
def heavy_ball():
    return cm.design(1, 100, gain_margin=2, family="heavy-ball")


def test_heavy_ball_has_no_cycle_at_any_factor_up_to_its_margin(heavy_ball):
    step, beta = heavy_ball.method.parameters.values()
    assert heavy_ball.gain_margin >= 2
    for factor in np.linspace(1, heavy_ball.gain_margin, 200):
        assert not heavy_ball_cycles(factor * step, beta, 1, 100)


def test_the_margin_of_the_poles_is_kept_apart_since_a_cycle_lies_inside_it(heavy_ball):
    step, beta = heavy_ball.method.parameters.values()
    assert heavy_ball.local_gain_margin == pytest.approx(2 * (1 + beta) / (100 * step))
    assert heavy_ball_cycles(0.99 * heavy_ball.local_gain_margin * step, beta, 1, 100)


def test_real_runs_at_the_margin_converge_where_a_tuning_with_that_local_margin_cycles(heavy_ball):
    rival = cm.HeavyBall(0.0157, 0.65)
    assert 2 * (1 + rival.beta) / (100 * rival.step_size) > 2
    trap = cm.certify(rival.replace(step_size=1.9 * rival.step_size), 1, 100).counterexample
    assert trap.run().errors[-1] > 0.1 * trap.run().errors[0]
    ours = heavy_ball.method.replace(step_size=1.9 * heavy_ball.method.step_size)
    errors = cm.simulate(ours, trap.problem, trap.x0, steps=3000).errors
    assert errors[-1] < 1e-6 * errors[0]


def test_no_cell_of_a_grid_with_a_proved_margin_is_faster(heavy_ball):
    grid = [cm.HeavyBall(s, beta) for s in np.geomspace(0.004, 0.016, 12) for beta in np.linspace(0.1, 0.9, 9)]
    rates = [cm.certify(cell, 1, 100).rate for cell in grid if cm.certify(cell, 1, 200, tolerance=1).proof]
    assert heavy_ball.rate <= min(rates)


@pytest.mark.parametrize(
    "demands",
    [
        {"gain_margin": 1},
        {"gain_margin": 1, "delay": 1},
        {"gain_margin": 3},
        {"gain_margin": 1.5, "family": "torch"},
        {"gain_margin": 1.5, "family": "heavy-ball", "delay": 1},
    ],
    ids=str,
)
def test_the_reported_margin_has_a_checked_proof_and_real_runs_bear_it_out(demands):
    design = cm.design(1, 10, **demands)
    proof, delay = design.margin_certificate, demands.get("delay", 0)
    assert design.gain_margin >= demands["gain_margin"]
    assert (proof.method, proof.m, proof.delay, proof.function_class) == (design.method, 1, delay, "smooth")
    assert Fraction(proof.L) >= 10 * Fraction(design.gain_margin)
    assert proof.check()
    factor = 1 + 0.8 * (design.gain_margin - 1)
    for inner, outer in ((1, 10), (10, 1)):
        run = cm.simulate(design.method, kinked(inner, outer, 0.1, factor), [1.0], steps=3000, delay=delay)
        assert run.errors[-1] < 1e-6


def test_runs_that_take_turns_keep_the_margin_and_the_pace_of_one_run():
    alone, in_turn = (cm.design(1, 100, gain_margin=2, delay=delay) for delay in (0, 1))
    assert in_turn.gain_margin >= 2
    assert 1 - in_turn.rate**2 == pytest.approx(1 - alone.rate, rel=1e-2)


def test_descents_proved_margin_is_its_textbook_limit():
    design = cm.design(1, 10, gain_margin=1, family="gradient-descent")
    limit = 2 / (10 * design.method.step_size)
    assert limit / 1.001 <= design.gain_margin < limit


def test_an_overshoot_that_a_function_of_the_class_exceeds_is_labelled_local():
    design = cm.design(1, 100, overshoot=5)
    runs = [cm.simulate(design.method, kinked(1, 100, kink), [1.0], steps=400) for kink in np.geomspace(0.003, 0.9, 30)]
    assert design.overshoot <= 5 < max(-100 * run.x.min() for run in runs)
    assert design.to_dict()["scope"] == {"rate": "proved", "gain_margin": "proved"} | dict.fromkeys(LOCAL, "local")
    assert "overshoot local" in repr(design)
    assert "overshoot local" in design._repr_html_()


def test_on_quadratics_every_figure_is_exact_and_needs_no_proof():
    design = cm.design(1, 100, "quadratic", gain_margin=2, family="heavy-ball")
    assert set(design.scope.values()) == {"exact"}
    assert (design.gain_margin, design.margin_certificate) == (pytest.approx(2), None)


def test_a_front_of_gain_margins_holds_no_cycle():
    front = cm.pareto_front(1, 25, "gain_margin", values=[1.5], family="heavy-ball")
    assert front.values[-1] >= 1.5
    for margin, design in zip(front.values, front.designs, strict=True):
        step, beta = design.method.parameters.values()
        assert not any(heavy_ball_cycles(factor * step, beta, 1, 25) for factor in np.linspace(1, margin, 50))
    assert front.plot().get_xlabel() == "proved gain margin (factor)"
    plt.close("all")


def test_a_front_of_a_local_figure_says_so_everywhere(cli):
    front = cm.pareto_front(1, 10, "overshoot", values=[10], family="gradient-descent")
    assert front.to_dict()["scope"] == {"rate": "proved", "overshoot": "local"}
    assert "overshoot local" in repr(front)
    assert front.plot().get_xlabel() == "local overshoot (%)"
    plt.close("all")
    _, out, _ = cli("design", "--m", 1, "--L", 10, "--family", "gradient-descent", "--pareto", "overshoot")
    assert "at each local overshoot" in out


def test_the_command_names_the_local_demand_and_writes_the_margins_proof(cli, tmp_path):
    demands = ["--family", "gradient-descent", "--gain-margin", 3, "--overshoot", 5]
    status, out, _ = cli("design", "--m", 1, "--L", 10, *demands, "--out", tmp_path)
    assert (status, "(overshoot only locally)" in out) == (0, True)
    assert json.loads((tmp_path / "design.json").read_text())["scope"]["overshoot"] == "local"
    assert cm.load_certificate(tmp_path / "margin-certificate.json").L >= 30
