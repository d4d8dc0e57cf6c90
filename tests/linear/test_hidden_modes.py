import json
from dataclasses import dataclass

import control
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.sweeps import formula_costs

PREDICTED = ["rate", "gain_margin", "phase_margin", "delay_margin", "overshoot", "settling_steps", "noise_variance"]


@dataclass(frozen=True)
class Averaged(cm.Method):
    """Gradient descent that also keeps an average of its iterates."""

    step_size: float
    keep: float = 0.999
    states = ("x", "average")

    def update(self, state, gradient):
        x, average = state
        return x - self.step_size * gradient(x), self.keep * average + (1 - self.keep) * x


@dataclass(frozen=True)
class Tracking(cm.Method):
    """With w = 1, y − g never changes. It starts at `offset`·x0, so by default this is gradient descent."""

    step_size: float
    w: float = 1.0
    offset: float = 0.0
    states = ("x", "y", "g")

    def update(self, state, gradient):
        x, y, previous = state
        g = gradient(x)
        y = self.w * y + g - previous
        return self.w * x - self.step_size * y, y, g

    def start(self, x0):
        return x0, self.offset * x0, 0 * x0


@dataclass(frozen=True)
class Twins(cm.Method):
    """Gradient descent plus the difference of two averages of the iterate, which rest at x and never part."""

    step_size: float
    states = ("x", "one", "other")

    def update(self, state, gradient):
        x, one, other = state
        averages = (x + 0.999 * (one - x), x + 0.999 * (other - x))
        return x - self.step_size * gradient(x) + 0.3 * (one - other), *averages


@dataclass(frozen=True)
class Matrices(cm.Method):
    """Any periodic linear rule: for each step, the rows of [A, B]."""

    steps: tuple
    states = ("x", "a", "b", "c")

    @property
    def period(self):
        return len(self.steps)

    def update(self, state, gradient, k):
        signals = (*state, gradient(state[0]))
        return tuple(sum(w * signal for w, signal in zip(row, signals, strict=True)) for row in self.steps[k])

    def start(self, x0):
        return x0, 0 * x0, 0 * x0, 0 * x0


DESCENTS = [cm.QuasiHyperbolic(0.3, 0.999, 0), cm.QuasiHyperbolic(0.3, 1, 0), Averaged(0.3), Tracking(0.3), Twins(0.3)]


@pytest.mark.parametrize("method", [*DESCENTS, Averaged(0.3, 1.5)], ids=str)
def test_descent_in_disguise_has_the_figures_of_descent(method):
    loop = cm.feedback_loop(method, 2.0)
    assert loop.poles == pytest.approx([0.4])
    assert (loop.rate, loop.margins.gain) == pytest.approx((0.4, 2 / 0.6))
    assert loop.margins.phase == pytest.approx(90 - np.degrees(np.arcsin(0.3)))
    assert loop.noise_variance == pytest.approx(0.09 / (1 - 0.16))
    assert loop.step_info().settling_steps == 5
    assert cm.local_rate(method, [0.5, 2]) == pytest.approx(0.85)
    assert cm.max_step_size(method, [0.5, 2], delay=1) == pytest.approx(0.5)
    assert cm.momentum_form(method).parameters == pytest.approx({"step_size": 0.3, "beta": 0, "gamma": 0})
    assert cm.trace(method).order == len(method.states)


@pytest.mark.parametrize("method", DESCENTS, ids=str)
def test_the_model_of_a_rule_with_hidden_modes_follows_its_real_run(method):
    problem, loop = cm.Quadratic([2.0]), cm.feedback_loop(method, 2.0, delay=2)
    run = cm.simulate(method, problem, [1.0], 30, delay=2)
    model = control.initial_response(loop.closed, np.arange(31), loop.initial_state(1.0))
    assert model.outputs == pytest.approx(run.x[:, 0], abs=1e-12)
    squares = cm.noise_model(method, problem).mean_square(np.ones(1), 5)
    assert squares == pytest.approx(0.16 ** np.arange(6))
    assert cm.compare(method, cm.Quadratic([0.1, 1])).agrees


def test_a_mode_counts_however_faintly_it_is_felt_or_excited():
    assert cm.local_rate(cm.QuasiHyperbolic(0.3, 0.999, 1e-30), [1]) == pytest.approx(0.999)
    assert cm.local_rate(Tracking(0.3, offset=1e-30), [1]) == pytest.approx(1)


def test_a_mode_that_only_the_query_point_cancels_still_counts():
    assert cm.feedback_loop(cm.GeneralMomentum(0.5, 0.5, 1.0)).poles == pytest.approx([0.5, 0], abs=1e-12)


def test_heavy_ball_without_momentum_keeps_both_poles():
    assert cm.feedback_loop(cm.HeavyBall(0.5, 0)).poles == pytest.approx([0.5, 0])


def test_a_hidden_state_grows_only_if_its_pole_is_outside_the_circle():
    assert cm.feedback_loop(Averaged(0.3, 1.5)).hidden_poles == pytest.approx([1.5])
    assert hidden_state_grows(Averaged(0.3, 1.5))
    assert not any(map(hidden_state_grows, [*DESCENTS, cm.HeavyBall(0.1, 1.5)]))


def test_a_rule_that_ignores_a_steady_gradient_comes_to_rest_at_the_origin():
    method, problem = Tracking(0.1, w=0.5), cm.LeastSquares([[1.0]], [3.0])
    assert cm.simulate(method, problem, [1.0], 200).x[-1] == pytest.approx([0], abs=1e-12)
    assert cm.fixed_point(method, problem) == pytest.approx([0])
    assert cm.sweep(method, [1], "settling_steps", step_size=[0.1]).values == [np.inf]


@pytest.mark.parametrize("metric", PREDICTED)
@pytest.mark.parametrize("worth_compiling", [0, np.inf])
def test_sweep_cells_with_hidden_modes_are_those_of_descent(monkeypatch, metric, worth_compiling):
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", worth_compiling)
    steps, curvatures = [0.1, 0.7, 1.9, 2.1], [0.5, 1]
    descent = cm.sweep(cm.GradientDescent, curvatures, metric, step_size=steps).values
    blends = cm.sweep(cm.QuasiHyperbolic, curvatures, metric, nu=[0, 0.5], step_size=steps, beta=1.01).values
    tracking = cm.sweep(Tracking, curvatures, metric, w=[1, 0.5], step_size=steps).values
    for values in blends[0], tracking[0], cm.sweep(Twins, curvatures, metric, step_size=steps).values:
        assert values == pytest.approx(descent, nan_ok=True)
    assert blends[1, 0] != pytest.approx(descent[0])


def test_a_pole_map_leaves_out_a_mode_only_where_it_is_hidden():
    poles = cm.pole_map(cm.QuasiHyperbolic(0.5, 0.9), nu=[0, 1])
    assert poles.poles[0] == pytest.approx([0.5, np.nan], nan_ok=True)
    assert poles.rates == pytest.approx([0.5, 0.9**0.5])
    assert cm.pole_map(Averaged(0.5), curvature=[1, 3]).poles.ravel() == pytest.approx([0.5, -0.5])


def test_random_rules_in_mixed_coordinates_have_the_rate_of_their_visible_block():
    rng = np.random.default_rng(0)
    for _ in range(60):
        period = int(rng.integers(1, 4))
        # States 0 and 1 show. Nothing feels state 2, and nothing excites state 3. Eighths keep the mixing exact.
        blocks = rng.integers(-8, 9, (period, 4, 5)) / 8
        blocks[:, [0, 1, 3], 2] = blocks[:, 3, :2] = blocks[:, 3, 4] = 0
        blocks[:, 2, 2], blocks[:, 3, 3] = 7, -9
        blocks[:, 0, 1], blocks[:, 1, 4] = 0.625, 0.375
        mixes = np.tile(np.eye(5), (period, 1, 1))
        mixes[:, 1:4, 1:4] += np.tril(rng.integers(-2, 3, (period, 3, 3)), -1)
        mixes[:, 1:4, 1:4] @= np.eye(3) + np.triu(rng.integers(-2, 3, (period, 3, 3)), 1)
        steps = np.roll(mixes, -1, axis=0)[:, :4, :4] @ blocks @ np.linalg.inv(mixes).round()
        cycle = np.eye(2)
        for block in blocks:
            cycle = (block[:2, :2] + 0.7 * np.outer(block[:2, 4], [1, 0])) @ cycle
        expected = np.abs(np.linalg.eigvals(cycle)).max() ** (1 / period)
        assert cm.local_rate(Matrices(tuple(steps.tolist())), [0.7]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", DESCENTS, ids=str)
def test_a_certificate_from_rest_has_the_rate_of_descent_and_bounds_the_run(method, tmp_path):
    certificate = cm.certify(method, 0.5, 2)
    assert certificate.rate == pytest.approx(0.85, abs=1e-4)
    assert "from rest" in certificate.explanation
    errors = cm.simulate(method, cm.Quadratic([0.5]), [1.0], 40).errors
    assert (errors <= certificate.bound(40) * (1 + 1e-9)).all()
    certificate.save(tmp_path / "proof.json")
    assert cm.load_certificate(tmp_path / "proof.json").rate == certificate.rate


def test_a_proof_for_the_visible_part_fails_once_the_mode_shows(tmp_path):
    claim = json.loads(cm.certify(cm.QuasiHyperbolic(0.3, 0.999, 0), 0.5, 2).to_bytes())
    claim["method"]["nu"] = 1e-30
    (tmp_path / "proof.json").write_text(json.dumps(claim))
    with pytest.raises(cm.InputError, match="proves nothing"):
        cm.load_certificate(tmp_path / "proof.json")


def test_a_saved_proof_for_the_whole_state_still_checks(tmp_path):
    # The proof for a rule that barely feels its average has slack enough for one that does not feel it.
    claim = json.loads(cm.certify(cm.QuasiHyperbolic(0.3, 0.9, 1e-30), 0.5, 2).to_bytes())
    claim["method"]["nu"] = 0.0
    (tmp_path / "proof.json").write_text(json.dumps(claim))
    certificate = cm.load_certificate(tmp_path / "proof.json")
    assert certificate.rate == pytest.approx(0.9, abs=1e-3)
    assert 1 <= certificate.constant < np.inf


def test_counterexamples_start_the_whole_state():
    unstable = cm.certify(Tracking(1.5), 0.5, 2).counterexample
    assert unstable.run(20).errors[-1] == pytest.approx(2.0**20)
    polyak = cm.HeavyBall.optimal(1, 25)
    cycle = cm.certify(cm.AggregatedMomentum(polyak.step_size, (polyak.beta,) * 2), 1, 25).counterexample
    vars(cycle)["_rest"] = None
    assert cycle.run(2 * cycle.period).x[:-1] == pytest.approx(np.tile(cycle.orbit, (2, 1)), abs=1e-9)
