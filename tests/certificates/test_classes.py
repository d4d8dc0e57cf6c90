"""Rates with a proximal step, on fields and with noise, against closed forms and AutoLyap's figures."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from tests.certificates.cases import CASES, MONOTONE, Lookahead, certified


def assert_proves(certificate, truth):
    """Never below the truth, and above it by no more than twice the default tolerance."""
    assert truth <= certificate.rate <= truth + 4e-5 * (1 - truth)


def rule(update, states=("x",), period=1):
    return dataclass(frozen=True)(type("Rule", (cm.Method,), {"update": update, "states": states, "period": period}))()


@pytest.mark.parametrize("function_class", ["smooth", "sector", "monotone"])
@pytest.mark.parametrize("step", [0.01, 0.5, 20])
def test_proximal_point(step, function_class):
    assert_proves(cm.certify(cm.ProximalPoint(step), 1, 10, function_class=function_class), 1 / (1 + step))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e7])
@pytest.mark.parametrize("step", [0.01, 0.1, 2 / 11, 0.195])
def test_proximal_gradient_at_any_scale(step, scale):
    certificate = cm.certify(cm.ProximalGradient(step / scale), scale, 10 * scale)
    assert_proves(certificate, max(abs(1 - step), abs(1 - 10 * step)))
    assert "plus any convex term" in certificate.explanation


@pytest.mark.parametrize(
    ("step", "averaging", "printed"), [(10**-0.5, 1, 0.519494), (0.5, 0.5, 0.833333), (0.1, 0.8, 0.854545)]
)
def test_douglas_rachford(step, averaging, printed):
    truth = 1 - averaging + averaging * max((10 * step - 1) / (10 * step + 1), (1 - step) / (1 + step))
    assert truth == pytest.approx(printed, abs=1e-6)
    assert_proves(cm.certify(cm.DouglasRachford(step, averaging), 1, 10), truth)


@pytest.mark.parametrize("kappa", [1e2, 1e4, 1e6])
def test_douglas_rachford_keeps_its_rate_when_badly_conditioned(kappa):
    assert_proves(cm.certify(cm.DouglasRachford(kappa**-0.5, 1), 1, kappa), (kappa**0.5 - 1) / (kappa**0.5 + 1))


@pytest.mark.parametrize(("m", "step"), [(0.001, 0.001), (0.1, 0.1), (0.1, 0.19), (0.5, 0.3), (0.9, 1.2)])
def test_descent_on_monotone_fields(m, step):
    assert_proves(cm.certify(cm.GradientDescent(step), m, 1, **MONOTONE), (1 - 2 * step * m + step**2) ** 0.5)


@pytest.mark.parametrize(
    ("m", "step", "autolyap", "linear"), [(0.1, 0.5, 0.952684, 0.9525), (0.2, 0.4, 0.926813, 0.9264)]
)
def test_extragradient_on_monotone_fields(m, step, autolyap, linear):
    certificate = cm.certify(cm.Extragradient(step), m, 1, **MONOTONE)
    assert (certificate.rate, certificate.local_rate) == pytest.approx((autolyap, linear), abs=2e-6)
    assert linear <= cm.certify(cm.Extragradient(step), m, 1, memory=2, **MONOTONE).rate < certificate.rate


@pytest.mark.parametrize(("step", "noise"), [(1, 0.1), (0.2, 0.1), (0.05, 0.7)])
def test_descent_with_relative_noise(step, noise):
    assert_proves(cm.certify(cm.GradientDescent(step), 0.1, 1, relative_noise=noise), 1 - step * 0.1 * (1 - noise))


def test_memory_beats_the_bound_for_one_noisy_step():
    # PEPit's 0.910045 is the contraction of the distance in one step, which is a proof with no memory.
    rates = [cm.certify(cm.GradientDescent(1), 0.1, 1, memory=n, relative_noise=0.1).rate for n in (0, None)]
    assert rates == pytest.approx([0.910045, 0.91], abs=2e-6)


def test_a_period_or_two_calls_of_descent_have_its_rate():
    assert_proves(cm.certify(cm.CyclicHeavyBall(0.1, 0, (1, 0.5, 0.2)), 1, 10), (0.9 * 0.95 * 0.98) ** (1 / 3))

    def twice(self, state, gradient):
        halfway = state[0] - 0.1 * gradient(state[0])
        return (halfway - 0.1 * gradient(halfway),)

    assert_proves(cm.certify(rule(twice), 1, 10), 0.81)


def test_asking_again_for_a_gradient_costs_no_rate():
    def again(self, state, gradient):
        x, previous = state
        return x - 0.4 * (2 * gradient(x) - gradient(previous)), x

    for options in ({}, MONOTONE):
        kept = cm.certify(cm.OptimisticGradient(0.4), 0.1, 1, memory=2, **options)
        asked = cm.certify(rule(again, ("x", "previous")), 0.1, 1, memory=2, **options)
        assert asked.rate == pytest.approx(kept.rate, abs=2e-6)


def test_a_mode_that_only_the_nonsmooth_term_excites_counts():
    def remembers_the_prox(self, state, gradient, prox):
        x, slow = state
        plain = x - 0.1 * gradient(x)
        moved = prox(plain, 0.1)
        return moved + 1e-3 * slow, 0.99 * slow + 1e-3 * (moved - plain)

    method = rule(remembers_the_prox, ("x", "slow"))
    certificate = cm.certify(method, 1, 10)
    assert (cm.local_rate(method, [1, 10]), certificate.rate) == pytest.approx((0.9, 0.99), abs=1e-3)
    assert "need not be the solution" in certificate.explanation


@pytest.mark.parametrize(
    ("method", "options", "kind"),
    [
        (cm.GradientDescent(0.21), MONOTONE, "unstable linear field"),
        (cm.OptimisticGradient(0.4), {"delay": 1, **MONOTONE}, "unstable linear field"),
        (cm.Extragradient(1.1), {}, "unstable quadratic"),
        (cm.Extragradient(0.9), {"delay": 2}, "unstable quadratic"),
        (cm.CyclicHeavyBall(4.0, 0.0), {}, "unstable quadratic"),
        (cm.ProximalGradient(2.1), {}, "unstable quadratic"),
        (cm.GradientDescent(2.1), {"relative_noise": 0.1}, "unstable quadratic"),
    ],
    ids=str,
)
def test_a_counterexample_is_in_the_class_and_its_run_fails(method, options, kind):
    example = cm.certify(method, 0.1, 1, **options).counterexample
    jacobian = np.array([example.problem.gradient(unit) for unit in np.eye(example.problem.dimension)])
    assert example.kind == kind
    assert np.linalg.eigvalsh(jacobian + jacobian.T).min() / 2 > 0.1 - 1e-12
    assert np.linalg.norm(jacobian, 2) < 1 + 1e-12
    assert example.run().errors[-1] > 100


def test_no_counterexample_is_claimed_where_only_the_noise_or_another_term_breaks_the_rule():
    noisy = cm.certify(cm.GradientDescent(1.9), 0.1, 1, relative_noise=0.1)
    assert (noisy.status, noisy.local_rate) == ("unknown", pytest.approx(1.9 * 1.1 - 1))
    overshooting = cm.certify(cm.DouglasRachford(1.0, averaging=1.2), 0.1, 1)
    assert (overshooting.status, cm.local_rate(overshooting.method, [0.1, 1]) < 1) == ("unknown", True)
    assert "No run that fails was built" in overshooting.explanation
    assert cm.certify(CASES["second term"][0].replace(step_size=9.0), 0.1, 1, second_term=(0, 0.01)).status == "unknown"


def two_lengths(self, state, gradient, prox):
    (x,) = state
    return (prox(x - 0.5 * gradient(prox(x - 0.5 * gradient(x), 0.1)), 0.5),)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        (cm.FISTA(1.0), {}, "reads k"),
        (cm.Chebyshev(0.1, 1), MONOTONE, "reads k"),
        (Lookahead(1.0, decay=1e-9), {}, "stand still at the solution"),
        (rule(two_lengths), {}, "stand still at the solution"),
        (Lookahead(1.0, period=41), {}, "the limit is 40"),
        (Lookahead(1.0, period=20), {"memory": 1, "relative_noise": 0.1}, "the limit for a certificate"),
        (cm.ProximalGradient(1.0), {"relative_noise": 0.1}, "no other term"),
        (cm.ProximalGradient(1.0), {"function_class": "sector"}, "no other term"),
        (cm.TorchSGD(0.5, weight_decay=0.1), {"relative_noise": 0.1}, "no weight decay"),
        (rule(lambda self, state, resolvent: (resolvent(state[0], -0.5),)), {}, "must be positive"),
        (cm.GradientDescent(1.0), {"relative_noise": 1}, "must be below 1"),
        (cm.GradientDescent(1.0), {"relative_noise": -0.1}, "at least 0"),
        (cm.GradientDescent(1.0), {"second_term": (0, 1)}, "both gradient and resolvent"),
        (cm.GradientDescent(1.0), {"second_term": (2, 1)}, "give its"),
    ],
)
def test_what_no_proof_covers_is_refused(method, options, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.certify(method, 0.1, 1, **options)


def test_a_map_takes_the_class_and_the_noise():
    steps, betas = np.array([0.1, 0.19, 0.21, 1.7, 1.9]), [0.0]
    on_fields = cm.certificate_map(cm.HeavyBall, 0.1, 1, step_size=steps, beta=betas, **MONOTONE)
    noisy = cm.certificate_map(cm.HeavyBall, 0.1, 1, step_size=steps, beta=betas, relative_noise=0.1)
    assert (on_fields.status[:, 0] == "certified").tolist() == (steps < 2 * 0.1).tolist()
    assert (noisy.status[:, 0] == "certified").tolist() == (steps * 1.1 < 2).tolist()


def test_the_command_takes_the_class_and_the_noise(cli, cli_json, tmp_path):
    descent = ["certify", "--method", "gradient-descent", "--m", "0.1", "--L", "1", "--step-size", "0.1"]
    assert cli_json(*descent, "--function-class", "monotone")["rate"] == pytest.approx(0.99**0.5, abs=1e-6)
    assert cli_json(*descent, "--relative-noise", "0.5", "--out", tmp_path)["rate"] == pytest.approx(0.995, abs=1e-6)
    assert cli_json("certify", "--check", tmp_path / "certificate.json")["relative_noise"] == 0.5
    assert "gradient and resolvent" in cli(*descent, "--second-term", "0,2")[2]


@pytest.mark.parametrize("name", ["sector, two calls", "second term", "monotone, noise"])
def test_the_figure_shows_the_proved_rate_above_the_linear_ones(name):
    certificate = certified(name)
    *linear, proved = (max(line.get_ydata()) for line in certificate.plot().lines)
    plt.close("all")
    assert (max(linear), proved) == pytest.approx((certificate.local_rate, certificate.rate), abs=1e-4)
