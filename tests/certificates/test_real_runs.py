"""Certificates against real runs on 300 seeded members of each class, all stepped at once. Every solution is 0."""

import itertools

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.methods.calling import Oracle, bind
from tests.certificates.cases import CASES, L, M, ProximalMomentum, certified
from tests.random_rules import draw

MEMBERS, DIMENSION = 300, 4
SHAPE = (MEMBERS, DIMENSION)


def times(matrices, vectors):
    return np.einsum("nij,nj->ni", matrices, vectors)


def rotations(rng):
    return np.linalg.qr(rng.normal(size=(*SHAPE, DIMENSION)))[0]


def quarter_turns(rng):
    axes = rotations(rng)
    return axes @ np.kron(np.eye(DIMENSION // 2), [[0, -1], [1, 0]]) @ axes.mT


class Kinked:
    """Along turned axes, one slope on either side of 0. A field also turns, by as much as L allows."""

    def __init__(self, rng, m, L, at_solution, is_field):
        top = m + (L - m) * (rng.choice([0, 0.1, 0.5, 1], (MEMBERS, 1)) if is_field else 1)
        left, right = m + (top - m) * rng.uniform(-1, 2, (2, *SHAPE)).clip(0, 1)
        most_turn = np.sqrt(np.maximum((L - (top - m) / 2) ** 2 - ((top + m) / 2) ** 2, 0)) * np.ones((MEMBERS, 1))
        turn = most_turn * rng.uniform(-0.5, 1.5, (MEMBERS, 1)).clip(0, 1)
        self.axes, self.kink, self.at_solution = rotations(rng), (right - left) / 2, at_solution
        self.linear = self.axes * (left + right)[:, None] / 2 @ self.axes.mT + turn[..., None] * quarter_turns(rng)

    def rest(self, x):
        return times(self.axes, self.kink * np.abs(times(self.axes.mT, x))) + self.at_solution

    def gradient(self, x):
        return times(self.linear, x) + self.rest(x)

    def resolvent(self, v, length):
        """Newton's method, which ends once it has the right side of every kink."""
        x = v
        for _ in range(20):
            sides = np.sign(times(self.axes.mT, x))
            jacobian = self.linear + self.axes * (self.kink * sides)[:, None] @ self.axes.mT
            x = np.linalg.solve(np.eye(DIMENSION) + length * jacobian, (v - length * self.at_solution)[..., None])[
                ..., 0
            ]
            if np.abs(x + length * self.gradient(x) - v).max() < 1e-14 * max(
                np.abs(v).max(), np.abs(self.at_solution).max()
            ):
                return x
        raise AssertionError("no resolvent")


class Nonsmooth:
    """A slope of `low` below 0 and `high` above, in each coordinate: no term, an absolute value or a bound."""

    def __init__(self, rng):
        self.low, self.high = rng.choice([0, 0, 0, 1, np.inf], (2, *SHAPE)) * [[[-1]], [[1]]]
        self.at_solution = rng.choice([-1, 0, 1], SHAPE).clip(self.low, self.high)

    def prox(self, v, length):
        return v - v.clip(length * self.low, length * self.high)


def wavy(rng):
    """In the sector and far from convex: the secant slope swings between m and L as x nears 0."""
    pace, shift = rng.uniform(0, 8, SHAPE) * rng.integers(2, size=(MEMBERS, 1)), rng.uniform(0, 7, SHAPE)
    return lambda x: x * (M + (L - M) * (np.sin(pace * np.log(np.abs(x) + 1e-300) + shift) > 0))


def with_errors(gradient, share, rng):
    """Errors of the greatest size: at a steady angle to the gradient, or at one that jumps."""
    turns, steady = quarter_turns(rng), rng.integers(8, size=(MEMBERS, 1)) * np.pi / 4
    jumps = rng.random((MEMBERS, 1)) < 0.3

    def noisy(x):
        slope, angle = gradient(x), steady + jumps * rng.uniform(0, 7, (MEMBERS, 1))
        return slope + share * (np.cos(angle) * slope + np.sin(angle) * times(turns, slope))

    return noisy


def members(certificate, rng):
    is_field, nonsmooth = certificate.function_class == "monotone", Nonsmooth(rng)
    has_prox = "prox" in cm.trace(certificate.method, k=0).kinds
    second_slope = rng.normal(size=SHAPE) * bool(certificate.second_term)
    first = Kinked(rng, M, L, -nonsmooth.at_solution * has_prox - second_slope, is_field)
    second = Kinked(rng, *certificate.second_term, second_slope, is_field) if certificate.second_term else first
    gradient = wavy(rng) if certificate.function_class == "sector" else first.gradient
    return Oracle(with_errors(gradient, certificate.relative_noise, rng), second.resolvent, nonsmooth.prox)


@pytest.mark.parametrize("is_field", [False, True])
def test_the_members_are_in_their_class(is_field):
    rng = np.random.default_rng(0)
    gradient = Kinked(rng, M, L, 0, is_field).gradient
    for x, y in rng.normal(size=(30, 2, *SHAPE)):
        move, change = x - y, gradient(x) - gradient(y)
        assert ((change - M * move) * (move if is_field else L * move - change)).sum(axis=1).min() > -1e-12
        assert (L**2 * move**2 - change**2).sum(axis=1).min() > -1e-12


@pytest.mark.parametrize("name", CASES)
def test_no_member_of_the_class_is_slower_than_the_certificate(name):
    certificate, rng = certified(name), np.random.default_rng(1)
    method, rate = certificate.method, certificate.rate
    # Until the error nears the round-off of the slopes at the solution. Each third is whole periods.
    third = 6 * int(np.log(1e-11) / np.log(rate) / 18)
    step, x0 = bind(method, members(certificate, rng)), rng.normal(size=SHAPE)
    states = [(x0, x0) if isinstance(method, cm.DouglasRachford) else method.start(x0)]
    for k in range(3 * third):
        states.append(step(states[-1], k))
    path = np.array(states) / np.linalg.norm(x0, axis=1)[:, None]
    errors = np.linalg.norm(path[:, 0], axis=-1)

    has_bound = not np.isnan(certificate.constant)
    # With no bound, the iterate may hide an error in another state for a while. The moves of the whole state show it.
    sizes = errors if has_bound else np.linalg.norm(np.diff(path, axis=0), axis=(1, 3))
    middle, last = sizes[third : 2 * third].max(axis=0), sizes[2 * third :].max(axis=0)
    is_moving = last > 1e-12
    observed = ((last[is_moving] / middle[is_moving]) ** (1 / third)).max()
    assert observed <= rate
    # The members come near enough to the worst case to expose a rate that is too good.
    assert 1 - observed < 1.3 * (1 - rate)
    if has_bound:
        assert (errors <= certificate.bound(3 * third)[:, None] + 1e-13).all()


def test_random_rules_with_calls_periods_delays_and_hidden_states_keep_to_their_bounds():
    m, top, kinds = 0.3, 1.2, set()
    for rule in map(draw, range(60)):
        if rule.calls * rule.period > 4 or rule.calls * rule.delay > 4:
            continue
        certificate = cm.certify(rule.method, m, top, rule.delay, tolerance=0.01)
        slowest = max(map(rule.rate, np.linspace(m, top, 30)))
        if certificate.counterexample:
            assert certificate.counterexample.run().errors[-40:].max() > 0.1
        if certificate.proof:
            kinds.add((rule.calls > 1, rule.period > 1, rule.delay > 0))
            assert certificate.rate >= slowest * (1 - 1e-12)
            errors = np.abs(rule.run(lambda x: m * x + (top - m) * np.maximum(x, 0), np.array([1.0, -1.0]), 100))
            assert (errors <= certificate.constant * certificate.rate ** np.arange(101)[:, None]).all()
    assert len(kinds) >= 7


def test_a_delay_holds_back_the_gradient_and_not_the_proximal_step():
    method, delay, rng = ProximalMomentum(0.3, 0.2), 2, np.random.default_rng(2)
    certificate = cm.certify(method, M, L, delay)
    prompt, asked = members(certificate, rng), []

    def late(y):
        asked.append(prompt.gradient(y))
        return asked[max(len(asked) - 1 - delay, 0)]

    step, x0 = bind(method, prompt._replace(gradient=late)), rng.normal(size=SHAPE)
    state = method.start(x0)
    for k, bound in enumerate(certificate.bound(200)):
        assert (np.linalg.norm(state[0], axis=1) <= bound * np.linalg.norm(x0, axis=1)).all()
        state = step(state, k)
    assert certificate.local_rate == pytest.approx(cm.local_rate(method, [M, L], delay))


def test_nesterovs_bound_is_near_the_true_worst_case():
    # No bound can be under 0.201, the worst distance after ten steps that a performance estimation problem finds.
    certificate = cm.certify(cm.Nesterov.standard(1, 10), 1, 10)
    assert 0.201 <= certificate.bound(10)[10] < 2 * 0.201
    assert 0.201 <= certificate.constant * certificate.rate**10 < 10 * 0.201


def test_a_slower_rate_has_no_greater_constant():
    constants = [constant for constant, _ in certified("period")._envelopes]
    # Each is within an eighth of the least for its rate.
    assert all(slower < 1.125 * faster for faster, slower in itertools.pairwise(constants))


def test_the_bound_of_descent_is_nearly_its_contraction():
    bound = cm.certify(cm.ProximalGradient(0.1), 1, 10).bound(50) / 0.9 ** np.arange(51)
    assert 1 <= bound.min() <= bound.max() < 1.1


@pytest.mark.parametrize("name", ["resolvent and prox", "primal-dual", "second term"])
def test_a_rule_that_moves_off_the_solution_has_no_bound(name):
    certificate = certified(name)
    step = bind(certificate.method, members(certificate, np.random.default_rng(3)))
    assert np.abs(step(certificate.method.start(np.zeros(SHAPE)), 0)[0]).max() > 0.1
    assert np.isnan(certificate.bound(3)).all()
