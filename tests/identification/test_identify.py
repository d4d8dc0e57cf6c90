import functools
import json
import math
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from tests.real_loops import mean_step_response, predicted_step_response, torch_stepper

Z = np.exp(1j * np.geomspace(1e-3, np.pi, 40))


@dataclass(frozen=True)
class Lion(cm.Method):
    lr: float
    beta1: float = 0.9
    beta2: float = 0.99
    states = ("x", "mean")

    def update(self, state, gradient):
        x, mean = state
        g = gradient(x)
        x = x - self.lr * np.sign(self.beta1 * mean + (1 - self.beta1) * g)
        return x, self.beta2 * mean + (1 - self.beta2) * g


@dataclass(frozen=True)
class UndeclaredLookahead(cm.Method):
    step_size: float
    every: int
    states = ("x", "z", "slow")

    def start(self, x0):
        return x0, 0 * x0, x0

    def update(self, state, gradient, k):
        x, z, slow = state
        z = 0.8 * z + gradient(x)
        x = x - self.step_size * z
        if (k + 1) % self.every == 0:
            x = slow = (x + slow) / 2
        return x, z, slow


@dataclass(frozen=True)
class PenalisedBall(cm.Method):
    step_size: float
    beta: float
    decay: float
    states = ("x", "z")

    def update(self, state, gradient):
        x, z = state
        z = gradient(x) + self.decay * x + self.beta * z
        return x - self.step_size * z, z


class PenalisedLion(Lion):
    def update(self, state, gradient):
        return super().update(state, lambda x: gradient(x) + 3 * x)


class PenalisedLookahead(UndeclaredLookahead):
    def update(self, state, gradient, k):
        return super().update(state, lambda x: gradient(x) + 0.5 * x, k)


@dataclass(frozen=True)
class Sticky(cm.Method):
    """Stops for good at step 430."""

    step_size: float

    def update(self, state, gradient, k):
        return (state[0] - self.step_size * (k < 430) * gradient(state[0]),)


@pytest.mark.parametrize(("lr", "beta1", "noise"), [(1e-3, 0.9, 1.0), (0.05, 0.6, 1e-3), (1e-5, 0.97, 300.0)])
def test_adam_is_heavy_ball_with_its_step_divided_by_the_noise(lr, beta1, noise):
    expected = lr / noise * (1 - beta1) * Z / ((Z - 1) * (Z - beta1))
    assert cm.identify(cm.Adam(lr, beta1), noise).system(Z) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("beta1", "beta2", "noise"), [(0.9, 0.99, 1.0), (0.95, 0.98, 0.01), (0.5, 0.9, 20.0)])
def test_lion_is_its_filter_times_the_mean_slope_of_a_sign(beta1, beta2, noise):
    filtered = noise * math.sqrt((1 - beta1) ** 2 + beta1**2 * (1 - beta2) / (1 + beta2))
    expected = 1e-3 * math.sqrt(2 / math.pi) / filtered * (1 - beta1 + beta1 * (1 - beta2) / (Z - beta2)) / (Z - 1)
    assert cm.identify(Lion(1e-3, beta1, beta2), noise).system(Z) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_a_momentum_method_is_found_as_it_is(seed):
    method = cm.GeneralMomentum(*np.random.default_rng(seed).uniform([0.01, 0.3, 0], [1, 0.9, 0.9]))
    model, gains = cm.identify(method, steps=800), cm.pid_gains(method)
    assert model.pid == pytest.approx({"kp": gains.kp, "ki": gains.ki, "kd": gains.kd}, rel=1e-6)
    assert model.poles == pytest.approx([1, method.beta])
    assert cm.max_step_size(model.method, 1.0) == pytest.approx(2 * (1 + method.beta) / (1 + 2 * method.gamma))


def test_weight_decay_is_a_leak_of_the_integrator():
    assert cm.identify(cm.AdamW(0.01, weight_decay=0.1)).poles[0] == pytest.approx(0.999, abs=1e-9)
    coupled = cm.TorchSGD(0.01, 0.5, weight_decay=0.3)
    assert cm.identify(coupled).system(Z) == pytest.approx(cm.feedback_loop(coupled).open(Z), rel=1e-3)


@pytest.mark.parametrize("decay", [1e-3, 0.1, 1, 20])
def test_coupled_decay_moves_the_poles_and_leaves_the_pid_gains(decay):
    lr, beta = 0.01, 0.9
    bottom = [1, lr * decay - 1 - beta, beta]
    for method in (cm.TorchSGD(lr, beta, weight_decay=decay), PenalisedBall(lr, beta, decay)):
        model = cm.identify(method, steps=400)
        assert np.poly(model.poles) == pytest.approx(bottom)
        assert model.zeros == pytest.approx([0], abs=1e-9)
        assert model.pid == pytest.approx({"kp": -0.9, "ki": 0.1, "kd": 8.1})
        assert model.response(np.angle(Z)) == pytest.approx(lr * Z / np.polyval(bottom, Z), rel=1e-5)


def test_coupled_decay_is_told_from_decoupled_in_a_rule_that_is_not_linear_or_has_a_period():
    coupled, decoupled = (cm.identify(kind(0.01, weight_decay=5), steps=400) for kind in (cm.Adam, cm.AdamW))
    assert np.poly(coupled.poles) == pytest.approx([1, 0.001 * 5 - 1.9, 0.9], abs=5e-4)
    assert decoupled.poles == pytest.approx([0.95, 0.9], abs=5e-4)
    for model in (coupled, decoupled):
        assert model.pid == pytest.approx({"kp": -0.09, "ki": 0.01, "kd": 0.81}, rel=0.02)
    lion = cm.identify(PenalisedLion(1e-3))
    assert len(lion.poles) == 2
    assert lion.zeros == pytest.approx([0.9], abs=0.01)
    assert lion.method.coupled_decay == pytest.approx(3, rel=1e-3)
    lookahead, plain = cm.identify(PenalisedLookahead(0.05, 5), steps=400), UndeclaredLookahead(0.05, 5)
    over_period = np.column_stack([stepped(plain, state, 0.5, 5) for state in ([1, 0, 1], [0, 1, 0])])
    assert np.poly(lookahead.poles) == pytest.approx(np.poly(over_period[:2]))


def test_a_leak_compounds_over_a_period():
    class Shrinking(UndeclaredLookahead):
        def update(self, state, gradient, k):
            x, z, slow = super().update(state, gradient, k)
            return 0.999 * x, z, 0.999 * slow

    assert cm.identify(Shrinking(0.05, 5), steps=400).poles[0] == pytest.approx(0.999**5, abs=1e-9)


def stepped(method, state, curvature, steps):
    for k in range(steps):
        state = method.update(state, lambda x: curvature * x, k)
    return state


@pytest.mark.parametrize("every", [2, 5, 12])
def test_a_period_is_found_and_fitted(every):
    method, bowl = UndeclaredLookahead(0.05, every), cm.Quadratic([0.3, 4])
    model = cm.identify(method)
    assert model.period == model.method.period == model.system.dt == every
    assert cm.simulate(model.method, bowl, steps=60).x == pytest.approx(cm.simulate(method, bowl, steps=60).x, abs=1e-7)


@pytest.mark.parametrize("name", ["NAdam", "Adamax"])
def test_the_model_predicts_a_loop_that_torch_steps_at_another_curvature(name, torch):
    build = functools.partial(getattr(torch.optim, name), lr=0.01)
    model = cm.identify(build([torch.zeros(1)]), noise=0.5)
    curvature = 8 * model.curvature
    real = mean_step_response(functools.partial(torch_stepper, build), model, curvature, 0.05, 150, pairs=500)
    assert real.max() > 1.05
    assert np.abs(real - predicted_step_response(model, curvature, 150)).max() < 0.03


@pytest.mark.parametrize(
    ("method", "steps", "cause"),
    [(Sticky(0.1), 400, "misses"), (Sticky(0.1), 1000, "stopped moving"), (cm.HeavyBall(0.1, 3.0), 800, "overflow")],
)
def test_a_poor_fit_is_said_and_gives_no_model(method, steps, cause):
    model = cm.identify(method, steps=steps)
    assert not model.trusted
    assert cause in str(model)
    assert "method" not in json.loads(json.dumps(model.to_dict(), allow_nan=False))
    for name in ("method", "system", "poles", "zeros", "pid"):
        with pytest.raises(cm.NotLinearError, match=cause):
            getattr(model, name)


def test_a_fading_gain_is_given_at_the_last_step_with_its_drift(torch):
    model = cm.identify(torch.optim.Adagrad([torch.zeros(1)], lr=0.1), steps=900)
    assert model.pid["ki"] == pytest.approx(0.1 / 30, rel=0.02)
    assert model.drift == pytest.approx(0.5**0.5 - 1, abs=0.02)
    assert "changed by" in model.explanation[1]


def test_the_figure_shows_both_responses():
    model = cm.identify(cm.RMSprop(), steps=400)
    measured, predicted = (line.get_ydata() for line in model.plot().lines)
    plt.close("all")
    assert 1 - np.abs(measured - predicted).max() == model.fit


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        (cm.Adam(), {"noise": 0}, "noise is 0"),
        (cm.Adam(), {"steps": 10}, "at least 400"),
        (cm.Adam(), {"x0": [1, 2]}, "3,200 weights"),
        (cm.Adam(), {"x0": np.zeros(250_001), "steps": 8000}, "limit at 8,000 steps is 250,000"),
        (cm.Adam, {}, "is a class"),
        (cm.SteepestDescent(), {}, "line search"),
        (cm.ParameterGroups((cm.Adam(), cm.Adam(0.1)), (1, 1)), {}, "identify each"),
    ],
)
def test_bad_input_is_refused(method, options, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.identify(method, **options)
