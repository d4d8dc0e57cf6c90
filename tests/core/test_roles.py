"""Rules whose parameters have other names or shapes, and loops' exact zeros."""

from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm

BOWL = cm.Quadratic([0.5, 1.0, 2.0])
MIXING = np.array([[0.5, 0.25, 0.25], [0.25, 0.5, 0.25], [0.25, 0.25, 0.5]])


@dataclass(frozen=True)
class Greek(cm.Method):
    alpha: "float"
    mu: "float" = 0.5
    states = ("x", "z")

    def update(self, state, gradient):
        z = gradient(state[0]) + self.mu * state[1]
        return state[0] - self.alpha * z, z


@dataclass(frozen=True)
class Named(Greek):
    roles = {"step_size": "alpha", "momentum": "mu"}  # noqa: RUF012


def test_a_step_under_another_name_has_a_limit_once_its_role_is_declared():
    with pytest.raises(cm.InputError, match=r'roles = \{"step_size": "alpha"}'):
        cm.max_step_size(Greek(0.1), BOWL)
    assert any("roles" in sentence for sentence in cm.assess(Greek(0.1), BOWL).explanation)
    assert cm.assess(Named(0.1), BOWL).max_step_size == pytest.approx(2 * 1.5 / 2)
    with pytest.raises(cm.InputError, match="must be positive"):
        Named(-1)


@dataclass(frozen=True)
class Mixed(cm.Method):
    step_size: float
    W: np.ndarray
    states = ("x", "previous", "heard")

    def update(self, state, gradient):
        x, previous, heard = state
        return heard + 0.2 * (x - previous) - self.step_size * gradient(x), x, self.W @ x


def test_a_rule_that_mixes_coordinates_runs():
    x = previous = np.array([1.0, 2.0, 4.0])
    run, heard = cm.simulate(Mixed(0.1, MIXING), BOWL, x, steps=5), MIXING @ x
    for _ in range(5):
        x, previous, heard = heard + 0.2 * (x - previous) - 0.1 * BOWL.gradient(x), x, MIXING @ x
    assert run.final == pytest.approx(x)
    swept = cm.sweep(Mixed, BOWL, "final_error", x0=[1, 2, 4], steps=5, step_size=[0.1, 0.2], W=MIXING)
    assert swept.values[0] == pytest.approx(np.linalg.norm(x))
    assert cm.assess(Mixed(0.1, MIXING), BOWL).verdict == "not modelled"


@pytest.mark.parametrize("delay", [0, 40])
@pytest.mark.parametrize("beta", [0.3, 0.77, 0.9])
def test_heavy_balls_zero_and_transfer_function_are_exact(beta, delay):
    loop = cm.feedback_loop(cm.HeavyBall(0.1, beta), 2.0, delay)
    assert loop.zeros.tolist() == loop.transfer_function.zeros().tolist() == [0]
    z = np.exp(0.3j)
    assert loop.transfer_function(z) == pytest.approx(0.2 * z / ((z - 1) * (z - beta) * z**delay))
