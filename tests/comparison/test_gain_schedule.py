import json
import math
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.methods.timeline import Timeline
from ctrl_momentum.methods.tracing import trace_step

BOWL = cm.Quadratic([0.01, 0.3, 1.0])
WARM = cm.warmup(cm.cosine_decay(1.0, 40), 10)


def reading_k(factor):
    @dataclass(frozen=True)
    class Rule(cm.Method):
        step_size: float = 1.0
        states = ("x", "z")

        def update(self, state, gradient, k):
            x, z = state
            z = gradient(x) + 0.9 * z
            return x - self.step_size * factor(k) * z, z

    return Rule()


@dataclass(frozen=True)
class Lookahead(cm.Method):
    step_size: float
    period = 3
    states = ("x", "slow")

    def update(self, state, gradient, k):
        x, slow = state
        return ((x + slow) / 2,) * 2 if k == 2 else (x - self.step_size * gradient(x), slow)


@pytest.mark.parametrize(("steps", "rise"), [(100, 0.3), (37, 0.25), (10, 0.85)])
def test_one_cycle_is_torch_s(steps, rise):
    torch = pytest.importorskip("torch")
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.SGD([x], lr=1.0, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2.0, total_steps=steps, pct_start=rise)
    schedule = {
        "lr": cm.one_cycle(2.0, steps, rise=rise),
        "momentum": cm.one_cycle(0.85, steps, start=0.95, end=0.95, rise=rise),
    }
    for k in range(steps):
        for name, curve in schedule.items():
            assert curve(k) == pytest.approx(optimizer.param_groups[0][name], rel=1e-9)
        x.grad = torch.tensor(BOWL.matrix) * x.detach()
        optimizer.step()
        scheduler.step()
    along = cm.gain_schedule(cm.TorchSGD(1.0, 0.9), BOWL, schedule, steps=steps)
    assert along.predicted[-1] == pytest.approx(x.tolist(), rel=1e-8)
    assert along.final_growth == pytest.approx(x.abs().max().item(), rel=1e-8)


def test_frozen_figures_along_one_cycle_are_heavy_ball_s_closed_forms():
    schedule = {"step_size": cm.one_cycle(3.0, 1000), "beta": cm.one_cycle(0.85, 1000, start=0.95, end=0.95)}
    along = cm.gain_schedule(cm.HeavyBall(1.0, 0.9), BOWL, schedule)
    frozen = along.frozen
    s, beta = (along.parameters[name][frozen.k] for name in schedule)
    roots = np.array([[np.roots([1, h * c - 1 - b, b]) for c in (0.01, 1)] for h, b in zip(s, beta, strict=True)])
    assert frozen.gain_margin == pytest.approx(2 * (1 + beta) / s)
    assert frozen.rate == pytest.approx(np.abs(roots).max(axis=(1, 2)))
    assert np.sort_complex(frozen.poles) == pytest.approx(np.sort_complex(roots), abs=1e-7)
    assert (frozen.weakest_step, frozen.complete, frozen.scope) == (299, False, "frozen in time")


def test_descent_s_frozen_phase_margin_and_the_steps_at_which_it_is_unstable():
    along = cm.gain_schedule(cm.TorchSGD(1.0), BOWL, cm.warmup(cm.cosine_decay(2.1, 3000), 1000))
    frozen, lr = along.frozen, along.parameters["lr"]
    assert frozen.unstable_steps[[0, -1]].tolist() == np.flatnonzero(lr > 2)[[0, -1]].tolist()
    h = lr[frozen.k]
    inside = (h > 0) & (h < 2)
    assert frozen.phase_margin[inside] == pytest.approx(np.degrees(np.arccos(h[inside] / 2)))
    assert frozen.rate[inside] == pytest.approx(np.maximum(1 - 0.01 * h, h - 1)[inside])
    assert (frozen.rate[0], frozen.gain_margin[0]) == (1, math.inf)


def test_one_bad_step_among_many_is_found():
    steps = np.linspace(0.5, 1, 5000)
    steps[1234] = 2.5
    assert cm.gain_schedule(cm.GradientDescent(1.0), BOWL, steps).frozen.unstable_steps.tolist() == [1234]


def test_every_frozen_loop_is_stable_and_the_run_is_not():
    along = cm.gain_schedule(cm.HeavyBall(1.0, 0.9), cm.Quadratic([1.0]), [0.5, 3.0] * 100)
    low, high = (np.array([[1 - s, -0.9 * s], [1, 0.9]]) for s in (0.5, 3.0))
    assert along.frozen.rate == pytest.approx(0.9**0.5)
    assert along.final_growth == pytest.approx(abs(np.linalg.matrix_power(high @ low, 100)[0, 0]))
    assert along.frozen_growth[-1] == pytest.approx(0.9**100)
    assert (along.frozen.stable, along.frozen.complete, along.grows, along.run.diverged) == (True,) * 4
    assert "every loop is stable. Yet" in along.reason


def test_unstable_frozen_loops_can_make_a_stable_run():
    along = cm.gain_schedule(cm.CyclicHeavyBall.optimal(0.01, 1, gap=0.8), cm.Quadratic([0.01, 0.1, 0.91, 1]))
    assert (along.frozen.stable, along.grows, along.agrees) == (False, False, True)


@pytest.mark.parametrize(
    ("method", "schedule", "delay"),
    [
        (cm.Nesterov(1.0, 0.5), cm.warmup(0.2, 20), 3),
        (cm.KerasSGD(1.0, 0.9, nesterov=True, weight_decay=0.01), WARM, 0),
        (cm.TorchSGD(1.0, 0.9, dampening=0.5), {"momentum": cm.warmup(0.9, 30)}, 0),
        (cm.Extragradient(1.0), cm.warmup(0.3, 5), 1),
        (cm.ProximalPoint(1.0), cm.warmup(1.0, 5), 0),
        (cm.FISTA(1.0), None, 0),
        (Lookahead(1.0), WARM, 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_product_is_the_worst_of_real_runs_along_the_eigenvectors(method, schedule, delay):
    along = cm.gain_schedule(method, BOWL, schedule, steps=70, delay=delay)
    run = cm.simulate(method, BOWL, np.ones(3), 70, delay, schedule=schedule)
    assert along.growth == pytest.approx(np.abs(run.x).max(axis=1), rel=1e-9)
    assert along.predicted == pytest.approx(run.x, rel=1e-8)
    assert along.agrees


def test_a_rule_that_reads_k_is_frozen_at_each_step():
    frozen = cm.gain_schedule(cm.FISTA(0.5), BOWL, steps=60).frozen
    beta = frozen.k / (frozen.k + 3)
    assert frozen.gain_margin == pytest.approx(2 * (1 + beta) / (1 + 2 * beta) / 0.5)


def test_a_game_s_product_turns_as_well_as_shrinks():
    game = cm.Objective(lambda x: np.array([[0.1, 1], [-1, 0.1]]) @ x, minimizer=[0, 0])
    steps = np.linspace(0.01, 0.3, 40)
    along = cm.gain_schedule(cm.GradientDescent(1.0), game, steps, x0=[1, 0], steps=40)
    assert along.final_growth == pytest.approx(np.abs(1 - steps * (0.1 + 1j)).prod())
    assert along.frozen.unstable_steps[0] == np.argmax(steps > 0.198020)


@pytest.mark.parametrize(
    ("method", "schedule"),
    [
        (cm.TorchSGD(1.0, 0.9, dampening=0.5), {"lr": WARM, "momentum": [0.0] * 20 + [0.9] * 20 + [0.0, 0.5]}),
        (cm.TorchSGD(1.0), WARM),
        (cm.Chebyshev(0.01, 1), None),
        (cm.CyclicHeavyBall(1.0, 0.5), WARM),
        (Lookahead(1.0), WARM),
        (reading_k(lambda k: min(1, k / 100)), WARM),
        (reading_k(lambda k: 5 if k == 77 else 1), None),
        (reading_k(lambda k: 1 + math.cos(k)), None),
        (reading_k(lambda k: 1 / (1 + np.max(k))), None),
        (reading_k(lambda k: 1 / (1 + k**9)), None),
    ],
)
def test_steps_that_are_traced_together_are_those_traced_alone(method, schedule):
    for k, step in enumerate(Timeline(method, schedule, 300)):
        assert step.matrix == pytest.approx(trace_step(method, k, schedule).matrix, rel=1e-12, abs=0)


def test_a_long_schedule_is_traced_a_few_times_and_its_product_does_not_underflow():
    traced = []
    timeline = Timeline(reading_k(lambda k: traced.append(k) or min(1, k / 100)), None, 100_000)
    assert sum(1 for _ in timeline) == 100_000
    assert len(traced) < 50
    # The error falls to 2⁻⁴⁰⁰⁰, far below the least float, and comes back.
    along = cm.gain_schedule(cm.GradientDescent(1.0), cm.Quadratic([1.0]), [0.5] * 4000 + [3.0] * 4003)
    assert along.final_growth == pytest.approx(8)


def test_a_run_whose_round_off_is_amplified_leaves_the_path_and_is_told_why():
    rng = np.random.default_rng(0)
    problem = cm.LeastSquares(rng.normal(size=(30, 5)), rng.normal(size=30))
    unit = 1 / problem.spectrum().greatest
    along = cm.gain_schedule(cm.GradientDescent(1.0), problem, [0.9 * unit] * 320 + [3 * unit] * 70 + [unit] * 300)
    assert (along.grows, along.agrees) == (False, False)
    # The error doubles 70 times, and its least peak is at the end of the first 32 of those.
    assert along.rebound == pytest.approx(2**38)
    assert "amplifies its round-off" in along.reason


def test_off_a_quadratic_the_model_is_called_local():
    along = cm.gain_schedule(cm.HeavyBall(1.0, 0.9), cm.Rosenbrock(), cm.warmup(1e-3, 20))
    assert not along.agrees
    assert "only near the minimiser" in along.reason


def test_conditions_give_the_schedule_and_the_delay():
    conditions = cm.Conditions(delay=2, schedule=cm.warmup(0.1, 9))
    along = cm.gain_schedule(cm.GradientDescent(1.0), BOWL, conditions=conditions)
    assert along.frozen.least_gain_margin == pytest.approx(2 * math.sin(math.pi / 10) / 0.1)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        (cm.HeavyBall(1.0, 0.5), {"noise": 0.1}, "noise is given"),
        (cm.HeavyBall(1.0, 0.5), {"steps": 10**7}, "limit is 1,000,000"),
        (cm.HeavyBall(1.0, 0.5), {"delay": 101}, "limit is 100"),
        (cm.Lion(0.1), {}, "not a linear rule"),
        (Lookahead(1.0), {"delay": 1}, "calls differ"),
    ],
)
def test_what_the_model_does_not_hold_is_refused(method, options, words):
    with pytest.raises(cm.InputError, match=words):
        cm.gain_schedule(method, BOWL, WARM, **options)


@pytest.mark.parametrize("rise", [0, 1, 30])
def test_a_rise_that_is_no_share_is_refused(rise):
    with pytest.raises(cm.InputError, match="rise is"):
        cm.one_cycle(1.0, 100, rise=rise)


@pytest.mark.parametrize("kind", ["time", "poles"])
def test_the_result_and_its_figures_are_labelled_as_frozen(kind):
    along = cm.gain_schedule(cm.HeavyBall(1.0, 0.9), BOWL, WARM)
    assert json.loads(json.dumps(along.to_dict(), allow_nan=False))["frozen"]["scope"] == "frozen in time"
    ax = along.plot(kind=kind)
    ax.figure.canvas.draw()
    assert "frozen in time" in ax.get_title()
    plt.close(ax.figure)


def test_the_observed_growth_is_the_last_distance_over_the_first():
    along = cm.gain_schedule(cm.GradientDescent(1.0), cm.Quadratic([1.0]), [0.5, 0.75, 2.5], x0=[2.0], steps=3)
    assert along.observed_growth == pytest.approx(0.5 * 0.25 * 1.5)
