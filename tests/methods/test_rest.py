"""Shortcuts must give what the long way does."""

from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm


@dataclass(frozen=True)
class OnPreviousIterate(cm.HeavyBall):
    def update(self, state, gradient):
        x, previous = state
        return x + self.beta * (x - previous) - self.step_size * gradient(x), x


def test_a_subclass_of_heavy_ball_finds_its_own_rest():
    assert np.array(OnPreviousIterate(0.1, 0.5).start(np.array([2.0]))).ravel().tolist() == [2.0, 2.0]


@dataclass(frozen=True)
class WithFadingPush(cm.Method):
    """Descent with a pole at 0.9 that only the start can excite."""

    push: float
    states = ("x", "push")

    def update(self, state, gradient):
        x, push = state
        return x - 0.5 * gradient(x) + push, 0.9 * push

    def start(self, x0):
        return x0, self.push * x0


def test_rules_with_the_same_matrices_and_other_starts_have_their_own_modes():
    assert [cm.feedback_loop(WithFadingPush(push)).rate for push in (0.0, 1.0)] == pytest.approx([0.5, 0.9])
