"""The methods of PEPit's examples that are not built in, written as a user would write them. All are for L = 1."""

import math
from dataclasses import dataclass

import ctrl_momentum as cm

SILVER = 1 + math.sqrt(2)


def theta(k, last=None):
    """Nesterov's sequence, from 1 at k = 0. Kim and Fessler's has a longer `last` term."""
    if k == 0:
        return 1.0
    return (1 + math.sqrt(1 + (8 if k == last else 4) * theta(k - 1) ** 2)) / 2


def silver_steps(count):
    """Altschuler and Parrilo's steps for convex functions."""
    return [1 + SILVER ** (math.log2(math.gcd(k, 2**k)) - 1) for k in range(1, count + 1)]


def strongly_convex_silver_steps(m, doublings):
    """Their 2^doublings steps for a least curvature of m."""

    def length(t):
        return (1 + t / m) / (1 + t)

    inner, z = [], m
    for _ in range(doublings):
        growth = 1 - z + math.hypot(1, 1 - z)
        inner, z = [*inner, length(z / growth), *inner], z * growth
    return [*inner, length(z)]


@dataclass(frozen=True)
class Accelerated(cm.Method):
    """Nesterov's method with his own sequence, or with the `simple` momentum (k − 1)/(k + 2)."""

    simple: bool
    states = ("x", "previous")

    def update(self, state, gradient, k):
        x, previous = state
        momentum = 0 if k == 0 else (k - 1) / (k + 2) if self.simple else (theta(k - 1) - 1) / theta(k)
        y = x + momentum * (x - previous)
        return y - gradient(y), x

    def start(self, x0):
        return x0, x0


@dataclass(frozen=True)
class AcceleratedProximal(Accelerated):
    def update(self, state, gradient, prox, k):
        stepped, x = super().update(state, gradient, k)
        return prox(stepped, 1.0), x


@dataclass(frozen=True)
class Optimized(cm.Method):
    """Kim and Fessler's method for a known `horizon`, which makes the value small or, in reverse, the gradient."""

    horizon: int
    for_gradient: bool = False
    states = ("x", "stepped")
    start = Accelerated.start

    def update(self, state, gradient, k):
        x, before = state
        now, then = (theta(self.horizon - j if self.for_gradient else j, self.horizon) for j in (k, k + 1))
        boost = (2 * then - 1) / (2 * now - 1) if self.for_gradient else now / then
        stepped = x - gradient(x)
        return stepped + boost * ((1 - 1 / now) * (stepped - before) + stepped - x), stepped


@dataclass(frozen=True)
class InformationTheoretic(cm.Method):
    """Taylor and Drori's exact method."""

    m: float
    states = ("x", "stepped")
    start = Accelerated.start

    def update(self, state, gradient, k):
        (x, stepped), m, after = state, self.m, 0.0
        for _ in range(k + 1):
            before = after
            after = ((1 + m) * before + 2 + 2 * math.sqrt((1 + before) * (1 + m * before))) / (1 - m) ** 2
        y = x + before / ((1 - m) * after) * (stepped - x)
        length = ((1 - m) ** 2 * after - (1 + m) * before) / (2 + 2 * m + 2 * m * before)
        slope = gradient(y)
        return x + length * (m * (y - x) - slope), y - slope


@dataclass(frozen=True)
class ExtrapolatedTriple(cm.Method):
    """Triple momentum with its authors' output, which runs ahead of the inner iterate."""

    m: float
    states = ("x", "inner", "previous")

    def update(self, state, gradient):
        _, inner, previous = state
        step, beta, gamma = cm.TripleMomentum.optimal(self.m, 1).parameters.values()
        after = inner + beta * (inner - previous) - step * gradient(inner + gamma * (inner - previous))
        return inner + (after - inner) / (1 - (1 - math.sqrt(self.m)) ** 2), after, inner

    def start(self, x0):
        return x0, x0, x0


# A nonexpansive map is 2·resolvent − identity for some monotone field. So |w − T(w)|/2 is that field at w's resolvent,
# which these two rules make their iterate, one step late.


@dataclass(frozen=True)
class Halpern(cm.Method):
    states = ("x", "w", "anchor")
    start = ExtrapolatedTriple.start

    def update(self, state, resolvent, k):
        _, w, anchor = state
        x = resolvent(w, 1.0)
        return x, (anchor + (k + 1) * (2 * x - w)) / (k + 2), anchor


@dataclass(frozen=True)
class KrasnoselskiiMann(cm.Method):
    weight: float
    states = ("x", "w")
    start = Accelerated.start

    def update(self, state, resolvent):
        _, w = state
        x = resolvent(w, 1.0)
        return x, w + 2 * self.weight * (x - w)


@dataclass(frozen=True)
class AcceleratedResolvent(cm.Method):
    """Park and Ryu's proximal point method for m-strongly monotone fields. At m = 0 it is Kim's."""

    step_size: float
    m: float
    states = ("x", "y", "previous_y")
    start = ExtrapolatedTriple.start

    def update(self, state, resolvent, k):
        x, y, previous_y = state
        gain = 1 + 2 * self.m
        before, now, then = (sum(gain ** (2 * i) for i in range(k + j)) for j in range(3))
        after = resolvent(y, self.step_size)
        push = (now - 1) * (after - x) - 2 * self.m * now * (y - after) + gain * before * (previous_y - x)
        return after, after + push / then, y
