from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.experiments.behaviour import SMALL, behaviour_of
from ctrl_momentum.experiments.pieces import Pieces
from tests.rules import Extragradient, Untraceable, one_state

STEPS = 2500


def in_pieces(method, gain, delay, start=SMALL, minimizer=0.0):
    return Pieces(method, behaviour_of(method, 1), np.array([gain]), delay, 0).iterates(start, minimizer, STEPS)


@dataclass(frozen=True)
class Remembering(cm.Method):
    """Gradient descent, with a second state that the iterate does not feel."""

    step_size: float
    counts: bool
    states = ("x", "memory")

    def update(self, state, gradient):
        x, memory = state
        slope = gradient(x)
        return x - self.step_size * slope, memory + (1 if self.counts else slope**2)


@pytest.mark.parametrize("delay", [0, 1, 7, 25, 26, 300, 3000])
@pytest.mark.parametrize(
    "method", [Untraceable(0.002, 0.5, 0.3), cm.TorchSGD(0.002, 0.5, dampening=0.3), Extragradient(0.004)], ids=str
)
def test_the_pieces_are_the_run_that_is_made_step_by_step(method, delay):
    whole = cm.simulate(method, cm.Quadratic([0.7]), x0=[1.0], steps=STEPS, delay=delay).x[:, 0]
    assert in_pieces(method, 0.7, delay) / SMALL == pytest.approx(whole, rel=1e-9, abs=1e-12)


def test_a_periodic_rule_follows_a_jump_on_a_complex_curvature():
    method, jacobian = cm.CyclicHeavyBall(0.004, 0.5, (1, 0.3, 2)), [[0.7, -0.2], [0.2, 0.7]]
    whole = cm.simulate(method, cm.Game(jacobian), [0, 0], STEPS, delay=40, drift=lambda k: np.array([k >= 6, 0.0])).x
    assert in_pieces(method, 0.7 + 0.2j, 40, 0.0, SMALL) / SMALL == pytest.approx(whole @ [1, 1j], abs=1e-12)


@pytest.mark.parametrize(
    ("method", "gain"),
    [
        (Remembering(0.002, counts=True), 1.0),
        (Remembering(0.002, counts=False), 1.0),
        (cm.ClippedMomentum(1.0, 0.5), 3.1),
        (one_state(lambda x, gradient, k: x - 0.002 * gradient(x) * (k != 1500)), 1.0),
    ],
    ids=["a count", "a square", "a clip that comes to act", "k"],
)
def test_pieces_that_would_not_be_one_run_are_not_used(method, gain):
    assert in_pieces(method, gain, 0) is None


def test_a_rule_that_cannot_be_run_in_pieces_is_measured_all_the_same():
    seen = cm.measure(Remembering(0.005, counts=True), cm.Quadratic([1.0]))
    # Descent settles at ln 0.02 / ln(1 − h), and is stable while h < 2·sin(π / (4·delay + 2)).
    assert (seen.settling_steps, seen.max_delay) == (781, 313)


def test_calls_that_differ_from_step_to_step_do_not_share_one_delay_line():
    @dataclass(frozen=True)
    class SometimesTwice(cm.Method):
        states, period = ("x",), 2

        def update(self, state, gradient, k):
            (x,) = state
            return (x - 0.002 * gradient(x - 0.5 * gradient(x) if k else x),)

    assert in_pieces(SometimesTwice(), 1.0, delay=3) is None
