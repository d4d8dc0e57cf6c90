import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps import formula_costs
from tests import oracles
from tests.rules import LINEAR, Clipped

ONE_POINT = {
    "rate": lambda loop: loop.rate,
    "gain_margin": lambda loop: loop.margins.gain,
    "phase_margin": lambda loop: loop.margins.phase,
    "delay_margin": lambda loop: loop.margins.delay,
    "overshoot": lambda loop: loop.step_info().overshoot,
    "settling_steps": lambda loop: loop.step_info().settling_steps,
    "noise_variance": lambda loop: loop.noise_variance,
}


def worst(metric, method, curvatures, delay=0):
    values = [ONE_POINT[metric](cm.feedback_loop(method, c, delay)) for c in curvatures]
    return np.min(values) if metric.endswith("margin") else np.max(values)


@pytest.mark.parametrize("metric", ONE_POINT)
def test_every_method_and_metric_equals_the_one_point_api(metric):
    rng, curvatures = np.random.default_rng(0), [0.05, 0.4, 1.0]
    for method in LINEAR:
        name = method.step_name()
        for delay in (0, 3):
            limit = cm.max_step_size(method, curvatures, delay)
            steps = limit * np.r_[10 ** rng.uniform(-4, 0.3, 4), 1 - 1e-5, 1 + 1e-5]
            found = cm.sweep(method, cm.Quadratic(curvatures), metric, delay=delay, **{name: steps})
            expected = [worst(metric, method.replace(**{name: s}), curvatures, delay) for s in steps]
            assert found.values == pytest.approx(expected, rel=1e-6, abs=1e-9, nan_ok=True), (method, delay)


@pytest.mark.parametrize("metric", ONE_POINT)
def test_double_poles_equal_the_one_point_api(compiled, metric):
    for rate in (0.3, 0.9, 0.9999):
        steps = [(1 - rate) ** 2, (1 + rate) ** 2]
        expected = [worst(metric, cm.HeavyBall(s, rate**2), [1]) for s in steps]
        assert cm.sweep(cm.HeavyBall, None, metric, step_size=steps, beta=rate**2).values == pytest.approx(
            expected, rel=1e-6
        )


def test_a_large_map_equals_the_closed_forms():
    s, beta = np.linspace(0.01, 4, 700), np.linspace(0, 0.99, 500)
    root = np.sqrt((1 + beta - s[:, None]) ** 2 - 4 * beta + 0j)
    rates = (np.abs(1 + beta - s[:, None]) + root) / 2
    assert np.abs(cm.sweep(cm.HeavyBall, step_size=s, beta=beta).values - np.abs(rates)).max() < 1e-7
    margins = cm.sweep(cm.Nesterov, None, "gain_margin", beta=beta, step_size=s).values
    assert np.allclose(margins, (2 * (1 + beta) / (1 + 2 * beta))[:, None] / s, rtol=1e-10)


def test_axes_come_in_the_order_given_and_include_curvature_delay_and_switches():
    found = cm.sweep(cm.TorchSGD, delay=[0, 2], nesterov=[False, True], curvature=[0.1, 0.2, 0.3], lr=0.5, momentum=0.6)
    assert list(found.axes) == ["delay", "nesterov", "curvature"]
    for i, j, k in np.ndindex(2, 2, 3):
        assert found.values[i, j, k] == pytest.approx(oracles.family_rate(0.05 * (k + 1), 0.6, 0.6 * j, 2 * i))


def test_the_worst_overshoot_over_a_range_may_lie_inside_it(compiled):
    inside = 0
    for beta, s in np.random.default_rng(1).uniform([0.5, 0.3], [0.99, 2.5], (25, 2)):
        dense = cm.sweep(cm.HeavyBall(s, beta), None, "overshoot", curvature=np.linspace(0.01, 1, 20_000)).values
        found = cm.sweep(cm.HeavyBall(s, beta), cm.Spectrum.between(0.01, 1), "overshoot", beta=[beta]).values[0]
        assert found == pytest.approx(dense.max(), rel=2e-4)
        inside += dense.max() > 1.01 * max(dense[0], dense[-1])
    assert inside > 3


def test_the_rate_against_batch_size_is_the_mean_square_one(diabetes):
    found = cm.sweep(cm.HeavyBall(0.130331, 0.9), diabetes, batch_size=[8, 64])
    assert found.values[0] == pytest.approx(1, abs=1e-5)
    assert found.values[1] < 1


def test_a_periodic_method_has_a_rate():
    method = cm.CyclicHeavyBall.optimal(1, 100, gap=0.8)
    assert cm.sweep(method, [1, 5, 95, 100], beta=[method.beta]).values == pytest.approx([0.718462], abs=1e-6)


def test_flat_directions_count_only_under_weight_decay():
    found = cm.sweep(cm.TorchSGD, [0, 1], lr=[0.5], weight_decay=[0, 0.1])
    assert found.values[0] == pytest.approx([0.5, 0.95])


def test_unstable_cells_rank_worst():
    found = cm.sweep(cm.GradientDescent, None, "phase_margin", step_size=[3, 1, 0.5])
    assert math.isnan(found.values[0])
    assert found.best().method == cm.GradientDescent(0.5)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        (cm.HeavyBall, {"step_size": np.ones(20_000), "beta": np.zeros(20_000)}, "400,000,000 cells"),
        (cm.HeavyBall, {"step_size": [0, 1], "beta": 0.5}, "step_size is 0"),
        (cm.HeavyBall, {"step_size": [1, 2]}, "needs beta"),
        (cm.HeavyBall, {"step_size": 1, "beta": 0.5}, "nothing is swept"),
        (cm.HeavyBall, {"step_size": np.ones((2, 2)), "beta": 0.5}, "1-D"),
        (cm.HeavyBall(1, 0.5), {"seed": [1, 2]}, "does not depend on seed"),
        (cm.HeavyBall(1, 0.5), {"beta": [0, 0.5], "metric": "speed"}, "choose from"),
        (Clipped, {"step_size": [1, 2]}, "norm"),
    ],
)
def test_bad_grids_are_refused_at_once(method, settings, message):
    with pytest.raises(cm.InputError, match=message):
        cm.sweep(method, **settings)


def test_with_more_than_two_poles_the_slowest_curvature_may_lie_inside():
    method, curvatures = cm.Compensator((1, -1.6, 0.66), (1, -2, 1)), np.geomspace(0.001, 0.5, 12)
    rates = [np.abs(np.roots(np.poly([1, 1, 1]) + c * np.r_[0, method.numerator])).max() for c in curvatures]
    assert 0 < np.argmax(rates) < 11
    assert cm.sweep(method, curvatures, step_size=[1]).values == pytest.approx([max(rates)])


@pytest.mark.parametrize("sizes", [[1, None], [None, 1]])
def test_mini_batches_and_the_full_batch_share_an_axis_in_either_order(sizes):
    steps, curvatures = np.array([0.05, 0.1]), np.array([[1.0], [9.0]])
    rates = cm.sweep(cm.GradientDescent, cm.LeastSquares([[1.0], [3.0]], [0, 0]), batch_size=sizes, step_size=steps)
    expected = {None: 1 - 5 * steps, 1: np.sqrt(((1 - curvatures * steps) ** 2).mean(axis=0))}
    assert rates.values == pytest.approx(np.array([expected[size] for size in sizes]))


def test_an_axis_of_weight_decay_from_zero_mixes_cells_with_and_without_an_integrator():
    decays = [0, 0.02, 0.3]
    rates = cm.sweep(cm.TorchSGD(0.05, 0.6), weight_decay=decays, delay=4).values
    for rate, decay in zip(rates, decays, strict=True):
        polynomial = np.polyadd([1, 0.05 * decay - 1.6, 0.6, 0, 0, 0, 0], [0.05, 0])
        assert rate == pytest.approx(np.abs(np.roots(polynomial)).max(), rel=1e-12)


def test_a_negative_curvature_is_stable_until_it_outweighs_the_weight_decay():
    method = cm.TorchSGD(0.5, weight_decay=0.2)
    margins = cm.sweep(method, [0.5, 1], "gain_margin", curvature=[-0.4, -0.05, 0, 1]).values
    assert margins == pytest.approx([0.2 / 0.4, 0.2 / 0.05, np.inf, 2 / 0.5 - 0.2])


def test_a_pole_nearer_to_one_than_the_recursion_can_tell_still_has_its_margins():
    steps = np.array([1e-20, 1e-17, 1e-13])
    assert cm.sweep(cm.Nesterov, None, "phase_margin", step_size=steps, beta=0.7, delay=3).values == pytest.approx(90)


@dataclass(frozen=True)
class SmoothedTwice(cm.Method):
    step_size: float
    beta: float
    states = ("x", "once", "twice")

    def update(self, state, gradient):
        x, once, twice = state
        once = self.beta * once + (1 - self.beta) * gradient(x)
        twice = self.beta * twice + (1 - self.beta) * once
        return x - self.step_size * twice, once, twice


@pytest.mark.parametrize("worth_compiling", [0, np.inf])
@pytest.mark.parametrize("delay", [0, 3])
def test_the_largest_pole_is_found_under_any_gain(monkeypatch, worth_compiling, delay):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", worth_compiling)
    steps = np.geomspace(1e24, 1e90, 34)
    rates = cm.sweep(SmoothedTwice, step_size=steps, beta=0.5, delay=delay).values
    # The poles that leave for infinity solve z^(delay + 1) = −s(1 − β)².
    assert rates == pytest.approx((steps / 4) ** (1 / (delay + 1)), rel=1e-5)
    assert (cm.sweep(SmoothedTwice, step_size=np.geomspace(1e2, 1e300, 150), beta=0.5, delay=delay).values > 1).all()


@pytest.mark.parametrize("worth_compiling", [0, np.inf])
@pytest.mark.parametrize("delay", [0, 1, 2, 4])
def test_the_largest_pole_is_found_beside_tiny_ones(monkeypatch, worth_compiling, delay):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", worth_compiling)
    steps, betas = np.geomspace(1e-19, 1e5, 73), [-0.999, 0.0, 1e-12, 1e-9, 1e-5]
    rates = cm.sweep(SmoothedTwice, step_size=steps, beta=betas, delay=delay).values
    for (i, step), (j, beta) in itertools.product(enumerate(steps), enumerate(betas)):
        own = np.append(np.poly([1, beta, beta]), [0] * delay)
        largest = np.abs(np.roots(np.polyadd(own, [step * (1 - beta) ** 2, 0, 0]))).max()
        # At step 1 all three poles lie near the origin, where the coefficients' round-off moves them by 1e-10.
        assert rates[i, j] == pytest.approx(largest, rel=1e-6, abs=1e-9), (step, beta)


@pytest.mark.parametrize(("metric", "expected"), [("overshoot", 0.0), ("settling_steps", 5.0)])
def test_a_flat_direction_has_no_step_response_under_weight_decay_either(metric, expected):
    # At curvature 1 the pole is 1 − 0.5·1.1 = 0.45, whose fifth power is the first under 2 %.
    figures = cm.sweep(cm.TorchSGD, cm.Quadratic([0.0, 1.0]), metric, lr=[0.5], weight_decay=0.1)
    assert figures.values == pytest.approx([expected])


def test_a_cell_that_takes_in_no_gradient_has_no_gain_margin():
    # At β = 0 this is plain descent, and at β = 1 the iterate never moves.
    margins = cm.sweep(SmoothedTwice, None, "gain_margin", step_size=0.1, beta=[0.0, 1.0])
    assert margins.values == pytest.approx([20, 0])
