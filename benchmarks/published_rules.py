"""AutoLyap's algorithms that are not built in, written as a user would write them."""

import math
from dataclasses import dataclass

import ctrl_momentum as cm


@dataclass(frozen=True)
class ForwardBackwardForward(cm.Method):
    """Tseng's method: a proximal gradient step, corrected by the change in the field."""

    step_size: float

    def update(self, state, gradient, prox):
        (x,) = state
        slope = gradient(x)
        ahead = prox(x - self.step_size * slope, self.step_size)
        return (ahead - self.step_size * (gradient(ahead) - slope),)


@dataclass(frozen=True)
class ForwardReflectedBackward(cm.Method):
    """Malitsky and Tam's method: optimistic gradient with a proximal step."""

    step_size: float
    states = ("x", "previous")

    def update(self, state, gradient, prox):
        x, previous = state
        reflected = 2 * gradient(x) - gradient(previous)
        return prox(x - self.step_size * reflected, self.step_size), x


@dataclass(frozen=True)
class ChambollePock(cm.Method):
    """The primal-dual method. Moreau's identity gives the dual step from the nonsmooth term's own prox."""

    step_size: float
    dual_step: float
    states = ("x", "dual")

    def update(self, state, resolvent, prox):
        x, dual = state
        moved = resolvent(x - self.step_size * dual, self.step_size)
        pushed = dual + self.dual_step * (2 * moved - x)
        return moved, pushed - self.dual_step * prox(pushed / self.dual_step, 1 / self.dual_step)


@dataclass(frozen=True)
class DavisYin(cm.Method):
    """Douglas–Rachford with a gradient step in between. The resolvent is that of `certify`'s second term."""

    step_size: float
    states = ("x", "z")

    def update(self, state, gradient, resolvent, prox):
        _, z = state
        first = resolvent(z, self.step_size)
        x = prox(2 * first - z - self.step_size * gradient(first), self.step_size)
        return x, z + x - first

    def start(self, x0):
        return x0, x0


@dataclass(frozen=True)
class AcceleratedProximalPoint(cm.Method):
    """Kim's method: the implicit step with momentum, and a correction from the step before."""

    step_size: float
    states = ("x", "ahead", "previous_ahead")

    def update(self, state, resolvent, k):
        x, ahead, previous_ahead = state
        moved = resolvent(ahead, self.step_size)
        return moved, moved + k / (k + 2) * (moved - 2 * x + previous_ahead), ahead


def nesterov_weight(k):
    weight = 1.0
    for _ in range(k):
        weight = (1 + math.sqrt(1 + 4 * weight**2)) / 2
    return weight


@dataclass(frozen=True)
class FastGradient(cm.Method):
    """Nesterov's method of 1983."""

    step_size: float
    states = ("x", "previous")

    def update(self, state, gradient, k):
        x, previous = state
        ahead = x + (nesterov_weight(k) - 1) / nesterov_weight(k + 1) * (x - previous)
        return ahead - self.step_size * gradient(ahead), x


@dataclass(frozen=True)
class OptimizedGradient(cm.Method):
    """Kim and Fessler's method, for a run of so many `steps`."""

    step_size: float
    steps: int
    states = ("x", "landing")

    def update(self, state, gradient, k):
        x, previous = state
        weight = nesterov_weight(k)
        following = (1 + math.sqrt(1 + (8 if k + 1 == self.steps else 4) * weight**2)) / 2
        landing = x - self.step_size * gradient(x)
        return landing + ((weight - 1) * (landing - previous) + weight * (landing - x)) / following, landing


@dataclass(frozen=True)
class InformationTheoreticExact(cm.Method):
    """Taylor and Drori's method, which tends to triple momentum."""

    m: float
    L: float
    states = ("x", "z")

    def update(self, state, gradient, k):
        (x, z), q, after = state, self.m / self.L, 0.0
        for _ in range(k + 1):
            now = after
            after = ((1 + q) * now + 2 + 2 * math.sqrt((1 + now) * (1 + q * now))) / (1 - q) ** 2
        y = z + now / ((1 - q) * after) * (x - z)
        stride = ((1 - q) ** 2 * after - (1 + q) * now) / (2 * (1 + q + q * now))
        move = gradient(y) / self.L
        return y - move, z + stride * (q * (y - z) - move)

    def start(self, x0):
        return x0, x0
