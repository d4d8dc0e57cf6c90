"""Properties of 500 random rules, against a plain loop."""

import math

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps import costs, formula_costs
from tests.random_rules import draw

SEEDS = np.arange(500).reshape(10, -1)
STEPS = 40


def plane_field(curvature):
    """A field on the plane whose eigenvalues are this curvature and its conjugate."""
    if not curvature.imag:
        return cm.Quadratic([curvature, curvature])
    jacobian = np.array([[curvature.real, -curvature.imag], [curvature.imag, curvature.real]])
    return cm.Objective(lambda x: jacobian @ x, minimizer=[0, 0])


def test_the_rules_cover_every_kind():
    rules = [draw(seed) for seed in SEEDS.ravel()]
    assert {rule.method.order for rule in rules} == {1, 2, 3, 4, 5}
    assert {(rule.calls, rule.period) for rule in rules} == {(c, p) for c in (1, 2, 3) for p in (1, 2, 3, 4)}
    for kind in (
        lambda r: r.order < r.method.order,
        lambda r: r.delay,
        lambda r: r.curvature.imag,
        lambda r: r.rate() < 1,
    ):
        assert 100 < sum(bool(kind(rule)) for rule in rules) < 400


@pytest.mark.parametrize("seeds", SEEDS, ids=lambda seeds: seeds[0])
def test_the_predicted_rate_is_the_plain_loops(seeds):
    for rule in map(draw, seeds):
        loop = cm.feedback_loop(rule.method, rule.curvature, rule.delay)
        assert loop.rate == pytest.approx(rule.rate(), rel=1e-9)
        assert abs(loop.poles[0]) == pytest.approx(rule.rate(), rel=1e-9)
        assert cm.local_rate(rule.method, plane_field(rule.curvature), rule.delay) == pytest.approx(
            rule.rate(), rel=1e-8
        )


@pytest.mark.parametrize("seeds", SEEDS, ids=lambda seeds: seeds[0])
def test_one_run_a_batch_and_the_model_follow_the_plain_loop(seeds, monkeypatch):
    monkeypatch.setattr(costs, "_WORTH_COMPILING", math.inf)
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", math.inf)
    for rule in map(draw, seeds):
        problem, x0 = plane_field(rule.curvature), np.array([1.0, -0.5])
        expected = rule.run(problem.gradient, x0, STEPS)
        compared = cm.compare(rule.method, problem, x0, STEPS, rule.delay)
        if compared.run.diverged:
            assert np.abs(expected).max() > 1e10
            continue
        close = {"rel": 1e-7, "abs": 1e-12 * np.abs(expected).max()}
        assert compared.actual == pytest.approx(expected, **close)
        assert compared.predicted == pytest.approx(expected, **close)
        steps = [0.01, rule.method.step_size]
        batch = cm.sweep(rule.method, problem, "final_error", x0=x0, steps=STEPS, delay=rule.delay, step_size=steps)
        assert batch.values[1] == pytest.approx(np.linalg.norm(expected[-1]), **close)


@pytest.mark.parametrize("seeds", SEEDS[:, :12], ids=lambda seeds: seeds[0])
def test_margins_end_where_the_plain_loop_turns_unstable(seeds):
    stable = [rule for rule in map(draw, seeds) if rule.rate() < 1]
    assert stable
    for rule in stable:
        margins = cm.feedback_loop(rule.method, rule.curvature, rule.delay).margins
        inside = np.linspace(0, 1 - 1e-6, 25)
        assert all(rule.rate(rule.curvature * factor) < 1 for factor in margins.gain**inside)
        assert rule.rate(rule.curvature * margins.gain * (1 + 1e-6)) > 1
        turn = np.radians(min(margins.phase, 180))
        assert all(rule.rate(rule.curvature * np.exp(1j * share * turn)) < 1 for share in np.r_[inside, -inside])
        if margins.phase < math.inf:
            assert max(rule.rate(rule.curvature * np.exp(side * turn * (1 + 1e-6))) for side in (1j, -1j)) > 1
        if margins.delay < 20:
            rule.delay += int(margins.delay)
            assert rule.rate() < 1
            rule.delay += 1
            assert rule.rate() > 1 or rule.period == 1


@pytest.mark.parametrize("seeds", SEEDS[:, :12], ids=lambda seeds: seeds[0])
def test_step_figures_are_those_of_the_plain_loop(seeds):
    for rule in (draw(seed, delay=0, turn=0) for seed in seeds):
        if rule.rate() < 0.98:
            x = rule.run(lambda y, rule=rule: rule.curvature * (y - 1), np.zeros(1), 1200)[:, 0]
            loop = cm.feedback_loop(rule.method, rule.curvature)
            assert loop.step_response(50).x == pytest.approx(x[:51], abs=1e-10)
            assert loop.step_info().overshoot == pytest.approx(100 * (x.max() - 1), abs=1e-6)
            assert loop.step_info().settling_steps == np.flatnonzero(np.abs(x - 1) >= 0.02)[-1] + 1


def test_no_certified_rate_is_below_a_real_runs():
    m, L, certified = 0.3, 1.2, 0
    kinked = cm.Objective(lambda x: m * x + (L - m) * np.maximum(x, 0), minimizer=[0])
    for rule in (draw(seed, calls=1, period=1) for seed in range(40)):
        certificate = cm.certify(rule.method, m, L, rule.delay)
        if certificate.status == "certified":
            certified += 1
            assert certificate.rate >= max(map(rule.rate, np.linspace(m, L, 30))) * (1 - 1e-12)
            distances = np.abs(rule.run(kinked.gradient, np.ones(1), 150)[:, 0])
            assert (distances <= certificate.bound(150) * (1 + 1e-9)).all()
    assert certified > 20
