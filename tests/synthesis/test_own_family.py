import math
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles
from tests.rules import RULE_FILE, Clipped, Extragradient, Fista, Lookahead, ProximalPoint

BARE = {"function_class": "quadratic", "gain_margin": 1}


@dataclass(frozen=True)
class Ball(cm.Method):
    step_size: float
    beta: float
    states = ("x", "previous")

    def update(self, state, gradient):
        x, previous = state
        return x - self.step_size * gradient(x) + self.beta * (x - previous), x


@dataclass(frozen=True)
class Friction(cm.Method):
    """Heavy ball under names that give nothing away, with a formula that has a range."""

    a: float
    b: float
    states = ("x", "v")

    def update(self, state, gradient):
        x, v = state
        v = math.sqrt(1 - self.b) * v - self.a * gradient(x)
        return x + v, v


@dataclass(frozen=True)
class LookFirst(cm.Method):
    lr: float
    mu: float
    states = ("x", "previous")

    def update(self, state, gradient):
        x, previous = state
        y = x + self.mu * (x - previous)
        return y - self.lr * gradient(y), x


@dataclass(frozen=True)
class TwoLengths(cm.Method):
    step_size: float
    ahead: float

    def update(self, state, gradient):
        (x,) = state
        return (x - self.step_size * gradient(x - self.ahead * gradient(x)),)


@dataclass(frozen=True)
class Alternating(cm.Method):
    steps: tuple[float, ...] = (1.0, 1.0)
    period = 2

    def update(self, state, gradient, k):
        (x,) = state
        return (x - self.steps[k] * gradient(x),)


def two_chebyshev_steps(kappa):
    return 1 / (2 * ((kappa + 1) / (kappa - 1)) ** 2 - 1)


@pytest.mark.parametrize(
    ("family", "m", "L", "rate"),
    [
        (Ball, 1, 100, 9 / 11),
        (Friction, 1e3, 1e7, 99 / 101),
        (LookFirst, 1e-6, 1e-4, 1 - 2 / math.sqrt(301)),
        (Extragradient, 1, 10, 1 - 10 / 121),
        (TwoLengths, 1, 100, two_chebyshev_steps(100)),
        (Alternating, 1, 10, math.sqrt(two_chebyshev_steps(10))),
    ],
)
def test_a_users_class_reaches_its_known_optimum(family, m, L, rate):
    best = cm.design(m, L, family=family, **BARE)
    assert type(best.method) is family
    assert (1 - best.rate) / (1 - rate) == pytest.approx(1, abs=1e-3)
    assert best.rate >= rate - 1e-9
    assert best.slowdown >= 1 - 1e-6


def test_a_users_heavy_ball_is_proved_as_fast_as_the_built_in_one():
    own, built_in = (cm.design(1, 10, family=family) for family in (Ball, "heavy-ball"))
    assert (own.certificate.check(), own.gain_margin >= 1.25) == (True, True)
    assert 1 - own.rate == pytest.approx(1 - built_in.rate, rel=2e-3)


def test_no_cell_of_a_grid_that_meets_the_demands_is_faster():
    best = cm.design(1, 10, "quadratic", gain_margin=2, overshoot=10, family=Ball)

    def rate_if_allowed(step, beta):
        gains = step * np.geomspace(1, 10, 5)
        if 2 * (1 + beta) / gains[-1] < 2 or any(oracles.family_step(h, beta, 0, 0, 60).max() > 1.1 for h in gains):
            return 1
        return max(oracles.family_rate(h, beta, 0, 0) for h in gains)

    grid = min(rate_if_allowed(s, beta) for s in np.linspace(0.02, 0.12, 26) for beta in np.linspace(0, 0.6, 25))
    assert rate_if_allowed(*best.method.parameters.values()) == pytest.approx(best.rate)
    assert grid - 0.01 < best.rate <= grid


def test_an_instance_keeps_its_period_and_is_the_best_of_a_scan():
    best = cm.design(1, 10, "quadratic", gain_margin=1.5, family=Lookahead(0.01, period=3))
    steps, curvatures = np.linspace(1e-3, 0.3, 3000)[:, None], np.linspace(1, 10, 200)

    def rates(gain):
        return np.abs((1 + (1 - gain * steps * curvatures) ** 3) / 2).max(axis=1) ** (1 / 3)

    assert best.method.period == 3
    # It makes one call a step, like the methods that Polyak's rate is the limit of.
    assert best.limit == pytest.approx((10**0.5 - 1) / (10**0.5 + 1))
    assert best.rate == pytest.approx(rates(1)[rates(1.5) < 1].min(), abs=1e-4)


def test_a_fixed_parameter_stays_and_the_code_rebuilds_the_method():
    best = cm.design(1, 100, family=Ball, fixed={"beta": 0.0}, **BARE)
    assert (best.method.step_size, best.method.beta) == (pytest.approx(2 / 101, rel=1e-4), 0)
    scope = {"Ball": Ball}
    exec(best.code, scope)
    assert scope["method"] == best.method


def test_weight_decay_is_not_used_to_gain_speed():
    best = cm.design(1, 100, family=cm.TorchSGD, fixed={"dampening": 0.0}, **BARE)
    assert (best.method.weight_decay, best.rate) == (0, pytest.approx(9 / 11, abs=1e-4))


def test_a_value_that_the_class_insists_on_is_left_alone():
    start = cm.Compensator((1.0, 0.0), (1.0, -0.5))
    best = cm.design(1, 100, family=start, fixed={"numerator": start.numerator}, **BARE)
    assert best.method.denominator == (1, pytest.approx(-((9 / 11) ** 2), abs=1e-3))


def test_an_implicit_step_has_no_limit():
    best = cm.design(1, 100, family=ProximalPoint, **BARE)
    assert (best.limit, best.rate) == (0, pytest.approx(1 / (1 + best.method.step_size)))
    assert (best.rate < 1e-5, math.isnan(best.slowdown)) == (True, True)


def test_a_front_trades_the_step_for_the_margin():
    front = cm.pareto_front(1, 10, "gain_margin", [2, 4], family=Extragradient, function_class="quadratic")
    # It is stable while step·curvature < 1, and its slowest pole is 1 − h + h² at the least curvature.
    assert front.rates[1:] == pytest.approx([1 - h + h * h for h in (1 / 20, 1 / 40)], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": Clipped}, "not a linear rule"),
        ({"family": Fista}, "worst_case"),
        ({"family": Lookahead}, "needs period"),
        ({"family": int}, "a Method class"),
        ({"family": Ball, "fixed": {"gamma": 1}}, "choose from step_size, beta"),
        ({"family": Extragradient, "fixed": {"step_size": 1}}, "no real parameter left"),
        ({"family": Alternating((0.1,) * 9)}, "the limit is 8"),
        ({"family": "heavy-ball", "fixed": {"beta": 0.5}}, "needs a class"),
        ({"family": Ball, "drift_order": 1}, "lacks an integrator"),
        ({"family": cm.TorchSGD(0.1, weight_decay=0.1)}, "weight decay"),
        ({"family": Ball, "fixed": {"step_size": 0.15}, "gain_margin": 3}, "gain_margin = 3 is in the way"),
    ],
)
def test_what_cannot_be_tuned_is_refused(options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.design(1, 10, **BARE | options)


def test_the_command_tunes_a_class_in_a_file(cli, cli_json, users_folder):
    rule = f"{users_folder(Rule=RULE_FILE.format(top='', gain=4)) / 'Rule.py'}:Scaled"
    arguments = "design", "--m", 1, "--L", 9, "--gain-margin", 1, "--family", rule
    assert cli_json(*arguments)["method"] == {"name": "Scaled", "step_size": pytest.approx(0.05, rel=2e-3)}
    status, _, error = cli(*arguments, "--set", "step_size=0.1")
    assert (status, "no real parameter left" in error) == (2, True)


def test_a_rule_with_two_calls_is_designed_with_a_proof():
    design = cm.design(1, 10, family=Extragradient)
    # On quadratics the pole 1 − h + h² is the same at both ends for s = 1/(m + L), and no proof can beat that.
    assert 1 - 10 / 121 <= design.rate < 1
    assert design.certificate.check()
