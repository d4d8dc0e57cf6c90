from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
import scipy.stats

import ctrl_momentum as cm
from ctrl_momentum.sweeps import formula_costs


@dataclass(frozen=True)
class Smoothed(cm.Method):
    """Descent on a gradient that passes through four moving averages. Its real run loses no digits."""

    step_size: float
    share: float
    states = ("x", "first", "second", "third", "fourth")

    def update(self, state, gradient):
        x, *averages = state
        signal = gradient(x)
        for i, average in enumerate(averages):
            signal = averages[i] = average + self.share * (signal - average)
        return x - self.step_size * signal, *averages


def smoothed_errors(step_size, share, delay, steps):
    x, averages, errors = -1.0, [0.0] * 4, []
    for k in range(steps):
        errors.append(x)
        signal = errors[k - delay] if k >= delay else 0.0
        for i in range(4):
            signal = averages[i] = averages[i] + share * (signal - averages[i])
        x -= step_size * signal
    return np.array(errors)


def figures(errors):
    rise = np.argmax(errors >= -0.1) - np.argmax(errors >= -0.9)
    return np.flatnonzero(np.abs(errors) >= 0.02)[-1] + 1, rise, max(100 * errors.max(), 0)


def repeated_pole(count, gap):
    """The closed loop gapⁿ/(z − 1 + gap)ⁿ, as nearly as rounded coefficients give it."""
    return cm.Compensator((0,) * (count - 1) + (1,), tuple(np.cumsum(np.poly([1 - gap] * count))[:-1]), gap**count)


@pytest.mark.parametrize("count", [4, 5, 6])
def test_a_cluster_of_slow_poles_has_the_step_figures_of_the_exact_rule(count):
    method, errors = repeated_pole(count, 0.003), []
    with mpmath.workdps(50):
        state = (mpmath.mpf(-1), *[mpmath.mpf(0)] * (count - 1))
        for _ in range(9000):
            errors.append(float(state[0]))
            state = method.update(state, lambda x: x)
    info = cm.feedback_loop(method).step_info()
    assert (info.settling_steps, info.rise_steps) == figures(np.array(errors))[:2]


@pytest.mark.parametrize(("count", "gap"), [(3, 2.0**-16), (4, 2.0**-12), (6, 2.0**-8), (9, 2.0**-5), (5, 0.5)])
def test_exactly_equal_poles_step_as_a_negative_binomial_distribution(count, gap):
    info = cm.feedback_loop(repeated_pole(count, gap)).step_info()
    assert info.settling_steps == count + scipy.stats.nbinom.ppf(0.98, count, gap)
    assert info.overshoot == pytest.approx(0, abs=1e-6)


def test_random_chains_of_slow_averages_have_the_step_figures_of_a_plain_loop():
    rng = np.random.default_rng(0)
    for _ in range(12):
        share, delay = 10 ** rng.uniform(-3.3, -1), int(rng.integers(3))
        step_size = share * rng.uniform(0.05, 0.2)
        settling, rise, overshoot = figures(smoothed_errors(step_size, share, delay, int(150 / share)))
        info = cm.feedback_loop(Smoothed(step_size, share), delay=delay).step_info()
        assert (info.settling_steps, info.rise_steps) == (settling, rise)
        assert info.overshoot == pytest.approx(overshoot, abs=1e-5)


@pytest.mark.parametrize("worth_compiling", [0, np.inf])
def test_sweep_cells_with_crowded_poles_have_the_step_figures_of_a_plain_loop(monkeypatch, worth_compiling):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", worth_compiling)
    axes = {"share": [5e-4, 0.3], "curvature": [1.0, 0.7], "step_size": [1e-4, 0.5]}
    settling, overshoot = (cm.sweep(Smoothed, None, name, **axes).values for name in ("settling_steps", "overshoot"))
    for i, j in np.ndindex(2, 2):
        expected = figures(smoothed_errors(1e-4 * axes["curvature"][j], axes["share"][i], 0, 150_000))
        assert settling[i, j, 0] == expected[0]
        assert overshoot[i, j, 0] == pytest.approx(expected[2], abs=1e-5)
    assert np.isinf(settling[0, :, 1]).all()


def test_crowded_poles_that_are_unstable_never_settle():
    assert np.abs(smoothed_errors(5e-4, 5e-4, 0, 100_000)).max() > 10
    assert cm.feedback_loop(Smoothed(5e-4, 5e-4)).step_info().settling_steps == np.inf


def test_a_cluster_that_floats_throw_out_of_the_circle_is_still_stable():
    loop = cm.feedback_loop(Smoothed(1e-5, 1e-4))
    # With z = 1 + 1e-4·u, the poles solve u(u + 1)⁴ + 0.1 = 0, which floats can do.
    slowest = np.roots([1, 4, 6, 4, 1, 0.1]).real.max()
    assert 1 - loop.rate == pytest.approx(-1e-4 * slowest, rel=1e-2)
    with pytest.raises(cm.InputError, match="too close together"):
        _ = loop.margins


def test_crowded_poles_have_the_noise_variance_of_a_plain_loop():
    # Noise on the gradient moves the iterate as the minimiser does, so this is the energy of the pulse response.
    expected = (np.diff(smoothed_errors(1e-4, 5e-4, 2, 200_000)) ** 2).sum()
    assert cm.feedback_loop(Smoothed(1e-4, 5e-4), delay=2).noise_variance == pytest.approx(expected, rel=1e-6)
    cells = cm.sweep(Smoothed, None, "noise_variance", step_size=[1e-4, 0.5], share=5e-4, delay=2).values
    assert cells == pytest.approx([expected, np.inf], rel=1e-6)
