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


@dataclass(frozen=True)
class InPlace(cm.Method):
    """`old` is x itself, so the momentum is lost, and this is gradient descent."""

    states = ("x", "previous")

    def update(self, state, gradient):
        x, previous = state
        old = x
        x -= 2.2 * gradient(x) - 0.4 * (x - previous)
        return x, old


def test_a_rule_that_updates_in_place_is_analysed_as_it_runs():
    assert cm.simulate(InPlace(), cm.Quadratic([1.0]), steps=3).x.ravel() == pytest.approx((-1.2) ** np.arange(4))
    assert cm.feedback_loop(InPlace()).rate == pytest.approx(1.2)
    assert cm.certify(InPlace(), 0.8, 1).status == "counterexample"


def test_a_pull_towards_the_start_is_not_stable_by_round_off():
    @dataclass(frozen=True)
    class Anchored(cm.Method):
        states = ("x", "anchor")

        def start(self, x0):
            return x0, x0

        def update(self, state, gradient):
            x, anchor = state
            return x - gradient(x) + 0.1 * (anchor - x), anchor

    assert [cm.feedback_loop(Anchored(), curvature).rate for curvature in (0.1, 0.3, 0.7, 1)] == [1] * 4


def test_a_rule_with_slots_is_swept_and_scheduled():
    @dataclass(frozen=True, slots=True)
    class Slotted(cm.Method):
        step_size: float
        repeats: int = 2

        def update(self, state, gradient):
            return (state[0] - self.repeats * self.step_size * gradient(state[0]),)

    line = cm.Quadratic([1.0])
    assert cm.sweep(Slotted, line, "final_error", steps=2, step_size=[0.1, 0.25]).values == pytest.approx([0.64, 0.25])
    assert cm.simulate(Slotted(1), line, steps=2, schedule=[0.1, 0.25]).final == pytest.approx([0.4])


@pytest.mark.parametrize("parent", [cm.Adam(), cm.TorchSGD(0.1, 0.5, dampening=0.3)], ids=str)
def test_a_subclass_that_drops_the_k_that_its_parent_needs_is_refused(parent):
    class Forgetful(type(parent)):
        def update(self, state, gradient):
            return state

    with pytest.raises(cm.InputError, match="must take k"):
        Forgetful(**parent.parameters)


@pytest.mark.parametrize("delay", [0, 40])
@pytest.mark.parametrize("beta", [0.3, 0.77, 0.9])
def test_heavy_balls_zero_and_transfer_function_are_exact(beta, delay):
    loop = cm.feedback_loop(cm.HeavyBall(0.1, beta), 2.0, delay)
    assert loop.zeros.tolist() == loop.transfer_function.zeros().tolist() == [0]
    z = np.exp(0.3j)
    assert loop.transfer_function(z) == pytest.approx(0.2 * z / ((z - 1) * (z - beta) * z**delay))
