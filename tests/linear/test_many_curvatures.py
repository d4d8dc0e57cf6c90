from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import brentq

import ctrl_momentum as cm
from ctrl_momentum.sweeps import formula_costs

# All but undamped, with two steps that differ by 0.2 %: parametric resonance from curvature 1.99993 to 2.00388.
RESONANT = cm.CyclicHeavyBall(1.0, 0.9999, (1.0, 0.998))


@dataclass(frozen=True)
class SquaredStep(cm.CyclicHeavyBall):
    """The step is the square of the true one, so that it is not simply a gain."""

    def update(self, state, gradient, k):
        return cm.CyclicHeavyBall(self.step_size**0.5, self.beta, self.pattern).update(state, gradient, k)


def cyclic_rates(method, curvatures, delay=0):
    """From x⁺ = x + β(x − x₋) − s·λ·(x, delayed), on a window of past iterates."""
    size = max(delay + 1, 2)
    cycle = np.eye(size)
    for factor in method.pattern:
        step = np.tile(np.eye(size, k=-1), (len(curvatures), 1, 1))
        step[:, 0, :2] = 1 + method.beta, -method.beta
        step[:, 0, delay] -= method.step_size * factor * np.asarray(curvatures)
        cycle = step @ cycle
    return np.abs(np.linalg.eigvals(cycle)).max(axis=1) ** (1 / len(method.pattern))


def filter_rates(method, curvatures, delay=0):
    own = np.r_[np.convolve([1, -1], method.denominator), np.zeros(delay)]
    fed = np.r_[np.zeros(delay + 1), method.numerator] * method.step_size
    companions = np.tile(np.eye(len(own) - 1, k=-1), (len(curvatures), 1, 1))
    companions[:, 0] = -(own + np.outer(curvatures, fed))[:, 1:]
    return np.abs(np.linalg.eigvals(companions)).max(axis=1)


def dipole(angle, pole_gap, zero_gap, detuning):
    """Descent behind a resonance that a zero nearly cancels, which spoils a narrow band of curvatures."""
    pole, zero = (1 - pole_gap) * np.exp(1j * angle), (1 - zero_gap) * np.exp(1j * angle * (1 + detuning))
    return cm.Compensator(*(tuple(np.poly([root, root.conjugate()]).real) for root in (zero, pole)))


def random_dipole(rng):
    gap = 10 ** rng.uniform(-3, -1.3)
    return dipole(10 ** rng.uniform(-1, 0.4), gap, gap * 10 ** rng.uniform(-0.5, 0.5), 3 * gap * rng.normal())


@pytest.fixture(scope="module")
def thin_band():
    """A rule, and the one curvature round which it is just unstable."""
    curvatures = np.linspace(0.02, 1.5, 2000)

    def slowest(detuning):
        return filter_rates(dipole(0.5, 0.01, 0.01, detuning), curvatures)

    detuning = brentq(lambda detuning: slowest(detuning).max() - 1 - 1e-8, 0, 0.1, xtol=1e-14)
    return dipole(0.5, 0.01, 0.01, detuning), curvatures[slowest(detuning).argmax()]


def test_one_resonant_eigenvalue_among_300_000_is_found():
    curvatures = np.r_[np.linspace(0.1, 1.99, 200_000), 2.002, np.linspace(2.01, 3, 100_000)]
    expected = cyclic_rates(RESONANT, [2.002])[0]
    assert expected > 1
    assert cm.local_rate(RESONANT, curvatures) == pytest.approx(expected, abs=1e-12)
    assert cm.local_rate(RESONANT, np.delete(curvatures, 200_000)) == pytest.approx(0.9999**0.5, abs=1e-12)


def test_a_band_of_resonance_within_a_range_is_found():
    expected, span = cyclic_rates(RESONANT, np.linspace(2, 2.004, 4001)).max(), cm.Spectrum.between(0.1, 3)
    assert cm.local_rate(RESONANT, span) == pytest.approx(expected, abs=1e-9)
    cells = cm.sweep(RESONANT, span, curvature=[0.5, 1]).values
    assert cells == pytest.approx([0.9999**0.5, expected], abs=1e-9)


def test_a_thin_unstable_band_within_a_range_shows_in_every_metric(thin_band, monkeypatch):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", np.inf)
    method, span = thin_band[0], cm.Spectrum.between(0.02, 1.5)

    def cell(metric):
        return cm.sweep(method, span, metric, step_size=[1.0]).values[0]

    assert cm.local_rate(method, span) > 1
    assert cell("rate") > 1
    assert cell("gain_margin") == pytest.approx(cm.worst_margins(method, span).gain)
    assert cell("gain_margin") < 1
    assert np.isnan([cell("phase_margin"), cell("delay_margin"), cm.worst_margins(method, span).phase]).all()
    assert cell("overshoot") == cell("settling_steps") == cell("noise_variance") == np.inf


def test_compiled_sweeps_find_the_thin_unstable_band_too(thin_band, monkeypatch):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", 0)
    method, span = thin_band[0], cm.Spectrum.between(0.02, 1.5)
    assert cm.sweep(method, span, "rate", step_size=[1.0]).values > 1
    assert cm.sweep(method, span, "gain_margin", step_size=[1.0]).values < 1


def test_one_eigenvalue_in_a_thin_unstable_band_is_found(thin_band):
    method, worst = thin_band
    others = np.linspace(0.02, 1.5, 300_000)
    curvatures = np.r_[others[np.abs(others - worst) > 0.01], worst]
    assert cm.local_rate(method, curvatures) == pytest.approx(1 + 1e-8, abs=1e-11)
    assert cm.worst_margins(method, curvatures).gain < 1


def test_the_rate_of_random_rules_is_that_of_their_slowest_eigenvalue():
    rng = np.random.default_rng(0)
    for _ in range(25):
        delay = int(rng.choice([0, 1, 6]))
        pattern = tuple(1 - 10 ** rng.uniform(-3, -0.1) * rng.random(rng.integers(2, 6)))
        cyclic = cm.CyclicHeavyBall(1.0, 1 - 10 ** rng.uniform(-3, 0), pattern)
        curvatures = rng.uniform(0.05, 1, 700) * rng.uniform(0.1, 3) / (1 + 2 * delay)
        for method, rates in (cyclic, cyclic_rates), (random_dipole(rng), filter_rates):
            expected = rates(method, curvatures, delay).max()
            assert cm.local_rate(method, curvatures, delay) == pytest.approx(expected, abs=1e-9)
            span = cm.Spectrum.between(curvatures.min(), curvatures.max())
            assert cm.local_rate(method, span, delay) >= expected - 1e-9


def scanned_margins(method, delay, low, high):
    """The least spare phase and delay over the frequencies at which a curvature of the range crosses over."""

    def response(omega):
        z = np.exp(1j * omega)
        return np.polyval(method.numerator, z) / np.polyval(method.denominator, z) / (z - 1) / z**delay

    grid = np.geomspace(1e-3, np.pi, 100_000)
    gains = np.abs(response(grid))
    omega = list(grid[(low * gains <= 1) & (high * gains >= 1)])
    for end in low, high:
        for i in np.flatnonzero(np.diff(end * gains > 1)):
            omega.append(brentq(lambda at, end=end: end * abs(response(at)) - 1, grid[i], grid[i + 1]))
    spare = np.angle(-response(np.array(omega)))
    return np.array([np.degrees(np.abs(spare).min()), (spare % (2 * np.pi) / omega).min()])


def test_no_frequency_leaves_less_phase_or_delay_than_the_worst_margins_of_a_range():
    rng, checked = np.random.default_rng(1), 0
    for _ in range(60):
        method, delay = random_dipole(rng), int(rng.integers(3))
        low, high = 0.01, rng.uniform(0.2, 1.5) / (1 + delay)
        if filter_rates(method, np.linspace(low, high, 500), delay).max() < 1:
            expected = scanned_margins(method, delay, low, high)
            span = cm.Spectrum.between(low, high)
            margins = cm.worst_margins(method, span, delay)
            assert ([margins.phase, margins.delay] <= expected * (1 + 1e-7)).all()
            assert [margins.phase, margins.delay] == pytest.approx(expected, rel=1e-3)
            cell = cm.sweep(method, span, "phase_margin", step_size=[1.0], delay=delay).values[0]
            assert cell == pytest.approx(margins.phase)
            checked += 1
    assert checked > 20


def test_the_worst_margins_of_many_eigenvalues_are_the_least_of_each():
    rng, checked = np.random.default_rng(2), 0
    for _ in range(12):
        method, curvatures = random_dipole(rng), rng.uniform(0.01, 1, 100)
        each = [cm.feedback_loop(method, curvature).margins for curvature in curvatures]
        expected = np.min([[margins.gain, margins.phase, margins.delay] for margins in each], axis=0)
        worst = cm.worst_margins(method, curvatures)
        assert [worst.gain, worst.phase, worst.delay] == pytest.approx(expected, nan_ok=True)
        checked += worst.gain > 1
    assert checked > 4


def test_the_step_limit_of_a_periodic_rule_tops_the_range_that_holds_its_step():
    method, curvatures = cm.CyclicHeavyBall.optimal(0.01, 1, gap=0.8), [0.01, 0.1, 0.91, 1]

    def excess(step):
        return cyclic_rates(method.replace(step_size=step), curvatures).max() - 1

    assert cm.max_step_size(method, curvatures) == pytest.approx(brentq(excess, method.step_size, 15), rel=1e-9)
    assert cm.max_step_size(method.replace(step_size=1), curvatures) == pytest.approx(brentq(excess, 1, 3), rel=1e-9)
    squared = SquaredStep(method.step_size**2, method.beta, method.pattern)
    assert cm.max_step_size(squared, curvatures) == pytest.approx(brentq(excess, method.step_size, 15) ** 2, rel=1e-8)


@pytest.mark.parametrize("step", [0.01, 1.0, 2.002])
def test_the_step_limit_stops_at_a_thin_band_of_resonance(step):
    edge = brentq(lambda size: cyclic_rates(RESONANT, [size])[0] - 1, 1.9, 2.002, xtol=1e-14)
    assert cm.max_step_size(RESONANT.replace(step_size=step), [0.3, 1.0]) == pytest.approx(edge, rel=1e-9)


def test_the_step_limit_of_random_periodic_rules_with_delay_is_where_they_turn_unstable():
    rng = np.random.default_rng(3)
    for _ in range(20):
        method = cm.CyclicHeavyBall(1e-4, rng.uniform(0, 0.95), tuple(rng.uniform(0.1, 1, rng.integers(2, 5))))
        delay = int(rng.integers(8))
        limit = cm.max_step_size(method, [1.0], delay) / method.step_size
        assert cyclic_rates(method, np.linspace(1, limit * (1 - 1e-7), 300), delay).max() < 1
        assert cyclic_rates(method, [limit * (1 + 1e-7)], delay)[0] > 1


def test_each_of_many_cells_has_its_own_weakest_curvature():
    method, span = dipole(0.5, 0.02, 0.04, 0.02), cm.Spectrum.between(0.01, 1)
    steps = np.linspace(0.05, 0.6, 1500)
    margins = cm.sweep(method, span, "delay_margin", step_size=steps).values
    at_ends = cm.sweep(method, [0.01, 1], "delay_margin", step_size=steps).values
    inside = np.flatnonzero(margins < 0.99 * at_ends)
    assert inside[-1] > 1000
    for cell in inside[[0, len(inside) // 2, -1]]:
        assert margins[cell] == pytest.approx(scanned_margins(method, 0, 0.01 * steps[cell], steps[cell])[1], rel=1e-3)
