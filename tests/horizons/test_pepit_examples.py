from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm

pytest.importorskip("PEPit")

from PEPit import PEP, functions, primitive_steps

from benchmarks.pepit_examples import EXAMPLES, pepit_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate:UserWarning")
# These run a long search for a worst case of low rank, or take many steps. The benchmark has them.
SLOW = ("low/", "fixed/halpern")


@pytest.mark.parametrize("name", [name for name in EXAMPLES if not name.startswith(SLOW)])
def test_a_rule_has_the_value_that_pepits_own_example_gives(name):
    assert EXAMPLES[name].value() == pytest.approx(pepit_value(name), rel=1e-5)


@dataclass(frozen=True)
class Tabulated(cm.Method):
    """Proximal momentum with its own step, momentum and look-ahead at each step."""

    table: np.ndarray
    states = ("x", "previous")

    def update(self, state, gradient, prox, k):
        x, previous = state
        step, beta, gamma = self.table[k].tolist()
        return prox(x + beta * (x - previous) - step * gradient(x + gamma * (x - previous)), step), x


@dataclass(frozen=True)
class SmoothTabulated(Tabulated):
    def update(self, state, gradient, k):
        return super().update(state, gradient, lambda point, length: point, k)


def by_hand(method, m, L, measure, initial, noise):
    """The same question in PEPit alone, with no change of variables."""
    problem = PEP()
    total = f = problem.declare_function(functions.SmoothStronglyConvexFunction, mu=m, L=L)
    calls = {"gradient": f.gradient}
    if noise:
        calls["gradient"] = lambda y: primitive_steps.inexact_gradient_step(y, f, 0, noise, "relative")[1]
    if type(method) is Tabulated:
        h = problem.declare_function(functions.ConvexFunction)
        total, calls["prox"] = f + h, lambda v, t: primitive_steps.proximal_step(v, h, t)[0]
    best, x0 = total.stationary_point(), problem.set_initial_point()
    state = x0, x0
    for k in range(len(method.table)):
        state = method.update(state, k=k, **calls)

    def measured(name, x):
        return total(x) - total(best) if name == "value" else (x - best) ** 2

    problem.set_initial_condition(measured(initial, x0) <= 1)
    problem.set_performance_metric(measured(measure, state[0]))
    return problem.solve(solver="CLARABEL", verbose=0) ** (1 if measure == "value" else 0.5)


@pytest.mark.parametrize("seed", range(16))
def test_a_random_rule_has_the_value_that_pepit_alone_gives(seed):
    rng = np.random.default_rng(seed)
    L, (measure, initial) = rng.uniform(0.5, 3), map(str, rng.choice(["value", "distance"], 2))
    m = L * rng.uniform(0.05, 0.5) * (initial == "value" or rng.random() < 0.5)
    kind, noise = [(Tabulated, 0), (SmoothTabulated, 0), (SmoothTabulated, 0.2)][seed % 3]
    method = kind(rng.uniform(0.1, 1, (rng.integers(1, 6), 3)) * [2 / L, 1, 1])
    worst = cm.worst_case(method, m, L, len(method.table), measure=measure, initial=initial, relative_noise=noise)
    assert worst.value == pytest.approx(by_hand(method, m, L, measure, initial, noise), rel=1e-5)
