"""A map's cells share proofs, and still get what `certify` gives each alone."""

import dataclasses
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

import ctrl_momentum as cm
from benchmarks.published_rules import DavisYin
from ctrl_momentum.certificates import api
from ctrl_momentum.certificates.checking.gains import covers, likeness, widened
from ctrl_momentum.certificates.claim import Claim
from ctrl_momentum.certificates.proving import checked_proof
from ctrl_momentum.certificates.steps import whole_steps
from tests.certificates.cases import MONOTONE, Lookahead, ProximalMomentum

STEPS, BETAS = np.array([2.3, 0.07, 3.7, 0.4, 0.9, 1.4, 1.9]), np.array([0, 0.55, 0.9])


@dataclass(frozen=True)
class Rounded(cm.Method):
    """Nesterov's method, whose look-ahead is a rounded product."""

    step_size: float
    beta: float
    states = ("x", "z")

    def update(self, state, gradient):
        x, z = state
        z = gradient(x - (self.step_size * self.beta) * z) + self.beta * z
        return x - self.step_size * z, z


@dataclass(frozen=True)
class Switching(cm.Method):
    """Past a step of 1, this is another rule."""

    step_size: float
    beta: float
    states = ("x", "z")

    def update(self, state, gradient):
        x, z = state
        z = gradient(x) + (self.beta if self.step_size < 1 else 1.01) * z
        return x - self.step_size * z, z


@dataclass(frozen=True)
class Relaxed(DavisYin):
    beta: float = 0.0


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (cm.HeavyBall(1, 0), {}),
        (cm.HeavyBall(1, 0), {"delay": 1, "memory": 2}),
        (cm.HeavyBall(1, 0), {"function_class": "sector"}),
        (cm.HeavyBall(1, 0), {"relative_noise": 0.2, "memory": 1}),
        (Rounded(1, 0), {}),
        (Rounded(1, 0), {"memory": 1, **MONOTONE}),
        (Switching(1, 0), {}),
        (ProximalMomentum(1, 0), {"memory": 1}),
        (cm.CyclicHeavyBall(1, 0), {"memory": 1}),
        (Relaxed(1), {"second_term": (0.0, 2.0), "memory": 1}),
    ],
    ids=str,
)
def test_each_cell_of_a_map_is_what_certify_gives(method, options):
    regions = cm.certificate_map(method, 0.04, 1, step_size=STEPS, beta=BETAS, **options)
    for (i, j), status in np.ndenumerate(regions.status):
        alone = cm.certify(method.replace(step_size=STEPS[i], beta=BETAS[j]), 0.04, 1, tolerance=1, **options)
        assert (status, regions.unstable[i, j]) == (alone.status, alone.local_rate >= 1), alone.method
    assert 0 < regions.counts["certified"] < regions.status.size


def test_the_axes_keep_their_order_and_a_long_line_is_cut_without_a_seam(monkeypatch):
    whole, done = cm.certificate_map(cm.HeavyBall, 0.04, 1, step_size=STEPS, beta=BETAS), []
    monkeypatch.setattr(api, "_LONGEST_LINE", 3)
    turned = cm.certificate_map(cm.HeavyBall, 0.04, 1, beta=BETAS, step_size=STEPS, progress=lambda *n: done.append(n))
    assert (turned.status.T.tolist(), turned.unstable.T.tolist()) == (whole.status.tolist(), whole.unstable.tolist())
    assert done == [(count, 21) for count in range(1, 22)]


@pytest.mark.parametrize(("kind", "delay"), [(cm.HeavyBall, 0), (Rounded, 0), (Rounded, 1)])
def test_cells_that_differ_only_in_gain_need_no_certificate_of_their_own(kind, delay, monkeypatch):
    monkeypatch.delattr(api, "certify")
    regions = cm.certificate_map(kind, 0.04, 1, delay, step_size=[0.003, 0.01, 0.07, 0.11, 9], beta=[0, 0.3])
    assert regions.status.T.tolist() == [["certified"] * 4 + ["counterexample"]] * 2


def test_a_map_takes_steps_of_any_size_and_refuses_what_certify_does():
    extreme = cm.certificate_map(cm.HeavyBall, 1, 4, step_size=[1e-250, 0.1, 1e90], beta=[0.1])
    assert extreme.status[1:, 0].tolist() == ["certified", "counterexample"]
    with pytest.raises(cm.InputError, match="no other term"):
        cm.certificate_map(ProximalMomentum, 1, 4, function_class="sector", step_size=[8, 9], beta=[0.1])


def test_a_cell_at_the_step_limit_is_unstable_although_it_also_cycles():
    regions = cm.certificate_map(cm.HeavyBall, 0.01, 1, step_size=[2.99, 3], beta=[0.5])
    assert (regions.counts["counterexample"], regions.unstable[:, 0].tolist()) == (2, [False, True])


def beside(base, other):
    return likeness(whole_steps(base), whole_steps(other))


def test_only_a_true_multiple_has_a_gain_and_no_miss():
    for base in (cm.HeavyBall(0.1, 0.3), cm.Extragradient(0.1), cm.DouglasRachford(0.1), Lookahead(0.1)):
        like = beside(base, base.replace(step_size=0.7))
        assert (like.gain, like.miss) == (Fraction(0.7) / Fraction(0.1), 0)
    assert beside(cm.HeavyBall(1, 0.25), cm.HeavyBall(2, 0.5)).miss == 1
    assert beside(Lookahead(1, decay=0.1), Lookahead(2, decay=0.1)).miss > 0.1
    assert 0 < beside(Rounded(0.1, 0.3), Rounded(0.7, 0.3)).miss < 1e-15
    assert beside(cm.HeavyBall(1, 0), cm.HeavyBall(1, 0.5)) is None
    assert beside(cm.Compensator((1,), (1,)), cm.Compensator((-1,), (1,))) is None
    (step,) = whole_steps(cm.ProximalGradient(1))
    longer = step._replace(calls=(step.calls[0], step.calls[1]._replace(length=Fraction(2))))
    assert likeness((step,), (longer,)).miss == 1


def test_a_shared_proof_covers_no_other_gain_and_no_other_rule():
    base, low, high = cm.HeavyBall(0.01, 0.9), Fraction(1), Fraction(4)
    claim = Claim(whole_steps(base), 0.1, 1.0)
    rate, proof = checked_proof(widened(claim, low, high), 2, 0.99, tolerance=1)
    others = [(0.01, 0.9), (0.04, 0.9), (0.02, 0.9 + 1e-12), (0.009, 0.9), (0.041, 0.9), (0.02, 1.001)]
    covered = [covers(proof, rate, claim, low, high, beside(base, cm.HeavyBall(*other))) for other in others]
    assert covered == [True] * 3 + [False] * 3


def test_a_widened_class_holds_the_exact_products():
    claim = dataclasses.replace(Claim(whole_steps(DavisYin(1)), 0.1, 0.7), second_term=(0.3, 1.1))
    for low, high in (map(Fraction, pair) for pair in np.sort(np.random.default_rng(0).uniform(0.1, 9, (20, 2)))):
        wide = widened(claim, low, high)
        for (m, L), (least, greatest) in [((0.1, 0.7), (wide.m, wide.L)), ((0.3, 1.1), wide.second_term)]:
            assert 1 - 1e-15 < Fraction(least) / (low * Fraction(m)) <= 1 <= Fraction(greatest) / (high * Fraction(L))
