"""A rule that is not linear on arrays is never taken for linear, whatever it does on the tracer's signals."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm


def clipped_if_an_array(g):
    return np.clip(g, -0.2, 0.2) if isinstance(g, np.ndarray) else g


def scaled_unless_that_fails(g):
    try:
        return g / math.sqrt(1 + g @ g)
    except BaseException:
        return g


@dataclass(frozen=True)
class Descent(cm.Method):
    step_size: float
    shape: object

    def update(self, state, gradient):
        return (state[0] - self.step_size * self.shape(gradient(state[0])),)


@pytest.mark.parametrize("shape", [clipped_if_an_array, scaled_unless_that_fails])
@pytest.mark.parametrize("analyse", [cm.feedback_loop, lambda rule: cm.certify(rule, 0.1, 1)], ids=["loop", "proof"])
def test_it_has_no_model_and_no_certificate(shape, analyse):
    with pytest.raises(cm.NotLinearError, match="not a linear rule"):
        analyse(Descent(1.0, shape))
    assert cm.feedback_loop(Descent(0.5, lambda g: g)).rate == 0.5
