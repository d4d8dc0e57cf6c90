import math

import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles


def tuning(kind, rng):
    rate = 1 - 10 ** rng.uniform(-3, -0.2)
    if kind == "double":
        return (1 - rng.choice([1, -1]) * rate) ** 2, rate**2, rate
    if kind == "oscillating":
        return 1 + rate**2 - 2 * rate * math.cos(rng.uniform(0.01, 3.1)), rate**2, rate
    other = rate * rng.uniform(0, 0.99)
    return (1 - rate) * (1 - other), rate * other, rate


@pytest.mark.parametrize("kind", ["overdamped", "oscillating", "double"])
def test_the_observed_rate_of_scalar_runs_is_the_true_one(kind):
    rng = np.random.default_rng(0)
    for _ in range(300):
        h, beta, rate = tuning(kind, rng)
        problem = cm.LeastSquares([[1.0]], [rng.choice([0.0, rng.normal()])])
        run = cm.simulate(cm.HeavyBall(h, beta), problem, x0=[rng.normal()], steps=rng.integers(60, 1500))
        assert cm.estimate_rate(run.x[:, 0]) == pytest.approx(rate, abs=1e-4)


def test_the_rate_of_delayed_and_unstable_runs_is_found():
    for h, beta, gamma, delay in oracles.random_loops(100, seed=3, max_delay=8):
        run = cm.simulate(cm.GeneralMomentum(h, beta, gamma), cm.Quadratic([1]), steps=600, delay=delay)
        if run.steps > 60:
            assert cm.estimate_rate(run.x) == pytest.approx(oracles.family_rate(h, beta, gamma, delay), abs=1e-4)


@pytest.mark.parametrize("step", [0.01, 0.1, 0.5])
def test_the_rate_is_found_from_raw_coordinates_of_real_data(diabetes, step):
    run = cm.simulate(cm.HeavyBall(step, 0.9), diabetes, steps=600)
    expected = max(oracles.family_rate(step * c, 0.9, 0, 0) for c in np.linalg.eigvalsh(np.corrcoef(diabetes.X.T)))
    assert cm.estimate_rate(run.x) == pytest.approx(expected, abs=1e-4)


def test_a_barely_excited_slow_mode_is_found_once_it_shows():
    k = np.arange(400)
    assert cm.estimate_rate(0.5**k + 1e-30 * 0.9**k) == pytest.approx(0.9, abs=1e-8)


def test_a_deadbeat_run_has_rate_zero():
    assert cm.estimate_rate([3.0] + [1.0] * 20) == pytest.approx(0, abs=1e-9)


def test_single_precision_iterates_are_read_to_their_own_round_off():
    k = np.arange(600)
    assert cm.estimate_rate(np.float32(2 + 0.95**k * np.cos(0.3 * k))) == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize("iterates", [np.ones(50), [1.0, 0.5]])
def test_data_that_show_nothing_give_nan(iterates):
    assert math.isnan(cm.estimate_rate(iterates))


def test_pure_noise_is_never_conclusive():
    for seed in range(30):
        assert not cm.observe(np.random.default_rng(seed).normal(size=300)).conclusive


def test_a_gap_in_the_iterates_is_named():
    with pytest.raises(cm.InputError, match=r"iterates\[2\] is nan"):
        cm.estimate_rate([1, 0.5, np.nan, 0.1, 0.05])
