import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles

QUADRATIC = {"function_class": "quadratic"}


def gap_share(rate, best):
    return (1 - rate) / (1 - best)


@pytest.mark.parametrize("kappa", [10, 100, 1e4])
def test_with_no_margin_the_design_reaches_each_limit(kappa):
    q = (kappa**0.5 - 1) / (kappa**0.5 + 1)
    assert gap_share(cm.design(1, kappa, gain_margin=1).rate, 1 - kappa**-0.5) == pytest.approx(1, abs=1e-3)
    for delay in (0, 1, 2, 5):
        found = cm.design(1, kappa, gain_margin=1, delay=delay, **QUADRATIC)
        assert gap_share(found.rate, q ** (1 / (delay + 1))) == pytest.approx(1, abs=1e-3)
        assert found.slowdown == pytest.approx(1, abs=1e-3)


def test_under_delay_a_real_run_takes_an_eighth_of_descents_steps():
    best, descent = (
        cm.design(1, 100, gain_margin=1, delay=2, family=f, **QUADRATIC) for f in ("any", "gradient-descent")
    )
    assert (best.rate, descent.rate) == pytest.approx((0.935298, 0.993874), abs=1e-6)
    assert "exactly 2" in best.assumptions[1]

    def steps(found):
        errors = cm.simulate(found.method, cm.Quadratic(np.linspace(1, 100, 25)), steps=4000, delay=2).errors
        return np.flatnonzero(errors > 1e-8 * errors[0])[-1] + 1

    assert steps(best) < steps(descent) / 8


def test_the_default_design_is_proved_keeps_its_margin_and_is_no_slower_than_detuned_triple_momentum():
    found = cm.design(1, 100)
    s, beta, gamma = found.method.parameters.values()
    assert found.certificate.check()
    assert 2 * (1 + beta) / (1 + 2 * gamma) / (100 * s) >= 1.25
    assert 0.9 < found.rate <= 1 - 125**-0.5
    scope = {}
    exec(found.code, scope)
    assert scope["method"] == found.method


def test_every_demand_holds_by_brute_force():
    found = cm.design(1, 100, gain_margin=2, phase_margin=40, overshoot=20, noise_variance=0.02, **QUADRATIC)
    s, beta, gamma = found.method.parameters.values()
    for h in s * np.geomspace(1, 100, 40):
        gain, phase, _ = oracles.family_margins(h, beta, gamma, 0)
        assert (gain >= 2, phase >= 40, oracles.family_step(h, beta, gamma, 0, 2000).max() <= 1.2) == (True,) * 3
        assert (
            s**2 * (1 + beta - gamma * h) / (h * (1 - beta + gamma * h) * (2 + 2 * beta - (1 + 2 * gamma) * h)) <= 0.02
        )
        assert oracles.family_rate(h, beta, gamma, 0) <= found.rate + 1e-7


def test_no_cell_of_a_grid_beats_the_design_within_torchs_family():
    found = cm.design(1, 100, phase_margin=30, family="torch", **QUADRATIC)
    assert "torch.optim.SGD" in found.frameworks["torch"]
    grid = {"step_size": np.geomspace(1e-4, 0.04, 150), "beta": np.linspace(0, 0.98, 150)}
    for kind in (cm.HeavyBall, cm.Nesterov):
        rate, gain, phase = (
            cm.sweep(kind, np.geomspace(1, 100, 9), name, **grid).values
            for name in ("rate", "gain_margin", "phase_margin")
        )
        assert found.rate <= rate[(gain >= 1.25) & (phase >= 30)].min()


@pytest.mark.parametrize("order", [1, 2])
def test_the_drift_controller_reaches_its_rate_and_tracks_a_polynomial(order):
    found = cm.design(1, 100, gain_margin=1, drift_order=order, **QUADRATIC)
    assert gap_share(found.rate, (9 / 11) ** (1 / (order + 1))) == pytest.approx(1, abs=1e-3)
    assert found.slowdown == pytest.approx(1, abs=1e-3)
    run = cm.simulate(found.method, cm.Quadratic([1, 30, 100]), steps=900, drift=lambda k: (k / 100) ** order)
    assert run.errors[-1] < 1e-6


def test_a_delayed_design_for_smooth_functions_is_proved():
    found = cm.design(1, 100, gain_margin=1, delay=1)
    assert gap_share(found.certificate.rate, 0.9**0.5) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("demands", "cause"),
    [
        ({"phase_margin": 120, "noise_variance": 1, "family": "heavy-ball"}, "phase_margin = 120 is in the way"),
        ({"drift_order": 1, "family": "torch"}, "drift_order is in the way"),
    ],
)
def test_a_specification_that_cannot_be_met_names_the_demand(demands, cause):
    with pytest.raises(cm.InfeasibleError, match=cause):
        cm.design(1, 100, **demands, **QUADRATIC)


def test_the_pareto_front_of_gain_margin_is_polyaks_tuning_for_a_wider_range():
    front = cm.pareto_front(1, 100, "gain_margin", values=[4, 2], family="heavy-ball", **QUADRATIC)
    root = np.sqrt([100, 199, 399])
    assert front.rates == pytest.approx((root - 1) / (root + 1), abs=1e-5)


def test_the_pareto_front_of_noise_trades_speed_for_a_lower_floor():
    front = cm.pareto_front(1, 100, values=[0.02, 0.005], family="heavy-ball", **QUADRATIC)
    assert (front.values[1:] <= [0.02, 0.005]).all()
    assert (np.diff(front.rates) > 0).all()


def test_a_front_of_too_many_levels_is_refused():
    with pytest.raises(cm.InputError, match="values is 101; the limit is 100"):
        cm.pareto_front(1, 100, values=np.linspace(1, 2, 101))


def test_the_command_prints_a_rule_and_writes_its_proof(cli, tmp_path):
    status, out, _ = cli(*["design", "--eigenvalues", "1,10", "--family", "nesterov", "--out"], tmp_path)
    assert (status, "nesterov=True" in out, "method = cm.Nesterov(" in out) == (0, True, True)
    assert cli("certify", "--check", tmp_path / "certificate.json")[0] == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("design --m 5 --L 1", "m = 5 is above L = 1"),
        ("design --m 1", "--L"),
        ("design --m 1 --L 2 --gain-margin 0.5", "at least 1"),
        ("design --eigenvalues=-1,2", "not strongly convex"),
        ("certify --m 1 --L 2 --method adam", "no linear"),
        ("certify --m 1 --L 2 --delay 1000", "the limit is 40"),
        ("certify --m 1 --L 2 --memory 99", "the limit"),
    ],
)
def test_bad_input_is_named(cli, command, cause):
    status, _, err = cli(*command.split())
    assert (status, cause in err) == (2, True)
