"""A rule and a class for each kind of proof."""

import functools
from dataclasses import dataclass

import ctrl_momentum as cm
from benchmarks.published_rules import ChambollePock, DavisYin, ForwardBackwardForward, ForwardReflectedBackward

M, L = 0.1, 1.0
MONOTONE = {"function_class": "monotone"}


@dataclass(frozen=True)
class ProximalMomentum(cm.Method):
    step_size: float
    beta: float
    states = ("x", "previous")

    def update(self, state, gradient, prox):
        x, previous = state
        ahead = (1 + self.beta) * x - self.beta * previous
        return prox(ahead - self.step_size * gradient(ahead), self.step_size), x


@dataclass(frozen=True)
class Lookahead(cm.Method):
    """In floats, 0.1 and 1 − 0.1 do not add up to 1."""

    step_size: float
    period: int = 3
    decay: float = 0.0
    states = ("x", "slow")

    def update(self, state, gradient, k):
        x, slow = state
        x = x - self.step_size * (gradient(x) + self.decay * x)
        if k == self.period - 1:
            x = slow = (1 - 0.1) * x + 0.1 * slow
        return x, slow


CASES = {
    "smooth": (cm.Nesterov.standard(M, L), {}),
    "sector, two calls": (cm.Extragradient(0.15), {"function_class": "sector"}),
    "two calls": (cm.Extragradient(0.7), {}),
    "period": (cm.CyclicHeavyBall(1.5, 0.2), {}),
    "period with a reset": (Lookahead(1.5), {}),
    "resolvent": (cm.ProximalPoint(2.0), {}),
    "prox": (ProximalMomentum(1.0, 0.5), {}),
    "resolvent and prox": (cm.DouglasRachford(2.0), {}),
    "primal-dual": (ChambollePock(2.0, 0.4), {}),
    "second term": (DavisYin(1.0), {"second_term": (0.0, 2.0)}),
    "monotone": (cm.OptimisticGradient(0.4), MONOTONE),
    "monotone, two calls": (cm.Extragradient(0.5), MONOTONE),
    "monotone, prox": (ForwardBackwardForward(0.5), MONOTONE),
    "monotone, repeated call": (ForwardReflectedBackward(0.4), MONOTONE),
    "monotone, resolvent and prox": (cm.DouglasRachford(1.0), MONOTONE),
    "noise": (cm.Nesterov.standard(M, L), {"relative_noise": 0.2}),
    "monotone, noise": (cm.Extragradient(0.5), {"relative_noise": 0.05, **MONOTONE}),
}


@functools.cache
def certified(name):
    method, options = CASES[name]
    return cm.certify(method, M, L, **options)
