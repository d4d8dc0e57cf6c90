"""Every function takes the conditions that `simulate` takes, and means the same by them."""

import gc
import multiprocessing
import weakref
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from tests.rules import Extragradient, LocalSteps, Lookahead

RNG = np.random.default_rng(0)
DATA = cm.LeastSquares(RNG.normal(size=(30, 3)), RNG.normal(size=30))
METHOD, STEPS = cm.TorchSGD(0.1, 0.5, dampening=0.2), 60
EXACT = {
    "schedule": {"schedule": cm.warmup(cm.cosine_decay(0.3, 80), 10)},
    "two schedules": {"schedule": {"lr": [0.3, 0.2, 0.1], "momentum": lambda k: 0.6 * (k > 4)}},
    "drift": {"drift": [0.01, 0, -0.02], "delay": 1},
    "shaking": {"drift": np.sin},
    "state": {"state0": RNG.normal(size=(2, 3)), "delay": 2, "in_flight": RNG.normal(size=(2, 3))},
}
NOISY = {"batches": {"batch_size": 5, "replace": False, "seed": 3}, "noise": {"noise": 0.3, "seed": 4}}


@pytest.mark.parametrize("name", EXACT)
def test_compare_and_assess_make_simulates_run_and_predict_it(name):
    expected = cm.simulate(METHOD, DATA, steps=STEPS, **EXACT[name]).x
    for given in (EXACT[name], {"conditions": cm.Conditions(**EXACT[name])}):
        compared = cm.compare(METHOD, DATA, steps=STEPS, **given)
        assert np.array_equal(compared.actual, expected)
        assert compared.predicted == pytest.approx(expected, abs=1e-12)
        assert compared.agrees
        for judge in (cm.assess, cm.diagnose):
            judged = judge(METHOD, DATA, steps=STEPS, **given)
            assert np.array_equal(judged.run.x, expected)
            assert judged.to_dict()["stable"]


@pytest.mark.parametrize("noisy", [{}, *NOISY.values()], ids=["exact", *NOISY])
@pytest.mark.parametrize("name", EXACT)
def test_a_sweep_cell_is_simulates_run(name, noisy):
    named, decays = EXACT[name] | noisy, [0.0, 0.1, 30.0]
    runs = [cm.simulate(METHOD.replace(weight_decay=decay), DATA, steps=STEPS, **named) for decay in decays]
    expected = [np.inf if run.diverged else run.errors[-1] for run in runs]
    for given in (named, {"conditions": cm.Conditions(**named)}):
        assert cm.sweep(METHOD, DATA, "final_error", steps=STEPS, weight_decay=decays, **given).values == pytest.approx(
            expected
        )


@pytest.mark.parametrize("noisy", NOISY)
@pytest.mark.parametrize(
    ("method", "named"),
    [*((METHOD, named) for named in EXACT.values()), (Extragradient(0.2), {"delay": 1}), (Lookahead(0.2, 3), {})],
    ids=[*EXACT, "two calls", "a period"],
)
def test_the_mean_square_of_noisy_runs_is_predicted(method, named, noisy):
    compared = cm.compare(method, DATA, steps=30, runs=1500, **named, **NOISY[noisy])
    assert (np.abs(compared.predicted - compared.actual) <= 4.5 * compared.standard_error + 1e-12).all()
    assert compared.standard_error[-1] < 0.05 * compared.actual[-1]


@pytest.mark.parametrize(
    ("method", "squared_factor"),
    [
        (Extragradient(0.05), np.mean([(1 - 0.05 * b * (1 - 0.05 * a)) ** 2 for a in (1, 9) for b in (1, 9)])),
        (cm.CyclicHeavyBall(0.1, 0.0, (1.0, 0.5)), np.sqrt((0.9**2 + 0.1**2) * (0.95**2 + 0.55**2) / 4)),
    ],
    ids=str,
)
def test_the_mean_square_rate_counts_every_pair_of_batches(method, squared_factor):
    model = cm.noise_model(method, cm.LeastSquares([[1.0], [3.0]], [0, 0]), batch_size=1)
    assert model.rate**2 == pytest.approx(squared_factor, rel=1e-8)


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize("method", [Extragradient(0.1), Lookahead(0.15, 3), LocalSteps(0.02)], ids=str)
def test_the_floor_under_batches_is_where_the_mean_square_ends(method, delay):
    compared = cm.compare(method, DATA, steps=600, delay=delay, batch_size=6, noise=0.1)
    assert compared.predicted_floor == pytest.approx(compared.predicted[-3:].mean(), rel=1e-7)
    assert compared.predicted_floor == pytest.approx(compared.observed_floor, abs=4 * compared.floor_error)
    assert compared.observed_rate == pytest.approx(compared.predicted_rate, abs=2 * compared.uncertainty)


def test_the_rate_after_a_warm_up_is_observed_and_adams_model_has_the_schedules_step():
    compared = cm.compare(cm.GradientDescent(1.0), cm.Quadratic([0.1]), schedule=cm.warmup(0.5, 100))
    assert (compared.predicted_rate, compared.observed_rate) == pytest.approx((0.95, 0.95))
    assert cm.frozen_model(cm.simulate(cm.Adam(), DATA, schedule=[0.1, 0.2, 0.05])).method.lr == 0.2


def test_a_scheduled_run_that_leaves_the_model_disagrees():
    assert not cm.compare(cm.GradientDescent(1), cm.Rosenbrock(), schedule=cm.cosine_decay(1e-3, 200)).agrees


def test_a_schedule_is_judged_at_its_peak_and_by_its_run():
    bowl, descent = cm.Quadratic([1.0]), cm.GradientDescent(0.1)
    brief = cm.assess(descent, bowl, schedule=[0.5, 2.5, 0.5] + [0.5] * 30)
    assert (brief.verdict, brief.gain_margin, brief.scope) == (
        "at the edge",
        pytest.approx(0.8),
        "as scheduled at step 1",
    )
    assert cm.assess(descent, bowl, schedule=cm.warmup(2.01, 5)).verdict == "unstable"
    assert cm.sweep(descent, bowl, "gain_margin", schedule=[0.5, 2.5, 0.5], curvature=[1, 2]).values == pytest.approx(
        [0.8, 0.4]
    )


@pytest.mark.parametrize("harmless", [{"schedule": [0.7]}, {"schedule": cm.warmup(0.7, 5)}, {"drift": 1e-9}])
@pytest.mark.parametrize("noisy", [{"batch_size": 1}, {"noise": 3.0}], ids=str)
def test_a_schedule_that_ends_constant_leaves_the_verdict_as_it_is(harmless, noisy):
    plain, judged = (cm.assess(cm.GradientDescent(0.7), DATA, **noisy, **more) for more in ({}, harmless))
    assert judged.verdict == plain.verdict == ("unstable" if "batch_size" in noisy else "noise-limited")
    assert (judged.predicted_rate, judged.predicted_floor) == pytest.approx(
        (plain.predicted_rate, plain.predicted_floor)
    )


def test_a_schedule_that_ends_unstable_is_unstable():
    bowl = cm.Quadratic([0.3, 2.0])
    late = cm.assess(
        cm.HeavyBall(1, 0), bowl, steps=21, schedule={"step_size": [1.5] * 10 + [1.3], "beta": [0.9] * 20 + [0]}
    )
    assert (late.verdict, late.predicted_rate) == ("unstable", pytest.approx(1.6))
    assert cm.assess(cm.GradientDescent(1), bowl, schedule=cm.warmup(1.5, 1000)).verdict == "unstable"


def test_advice_under_added_noise_lowers_the_floor():
    bowl, starts = cm.Quadratic(np.tile([0.3, 1, 2], 100)), np.ones(300)
    advice = cm.diagnose(cm.GradientDescent(0.3), bowl, noise=3, x0=starts)
    run = cm.simulate(advice.recommended, bowl, starts, 3000, noise=3, seed=0)
    assert run.values[2000:].mean() < 0.05 * run.values[0]


def test_a_batch_of_all_the_rows_agrees_with_its_model():
    judged = cm.assess(cm.GradientDescent(0.3), DATA, batch_size=30, replace=False)
    assert judged.agrees
    assert judged.max_step_size == pytest.approx(2 / np.linalg.eigvalsh(DATA.X.T @ DATA.X / 30)[-1])


def test_a_scheduled_sweep_runs_in_other_processes():
    grid = {
        "metric": "final_error",
        "beta": [0.0, 0.5],
        "schedule": cm.warmup(cm.cosine_decay(0.3, 50), 5),
        "steps": 40,
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        swept = cm.sweep(cm.HeavyBall(1, 0), DATA, executor=pool, **grid)
    run = cm.simulate(cm.HeavyBall(1, 0.5), DATA, steps=40, schedule=grid["schedule"])
    assert swept.values[1] == pytest.approx(run.errors[-1])


def test_a_checkpoint_is_not_reused_under_another_schedule(tmp_path):
    def swept(step, progress=None):
        settings = {"steps": 3, "delay": [0, 1], "schedule": lambda k: step, "checkpoint": tmp_path}
        return cm.sweep(cm.GradientDescent(1), None, "final_error", progress=progress, **settings).values

    def stop_after_a_tile(done, _):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        swept(0.1, stop_after_a_tile)
    assert swept(0.5) == pytest.approx([0.125, 0.25])


def test_a_runs_arrays_are_freed_without_the_garbage_collector():
    gc.disable()
    try:
        iterates = weakref.ref(cm.simulate(METHOD, DATA, delay=1, noise=0.1).x.base)
        assert iterates() is None
    finally:
        gc.enable()


def test_a_swept_parameter_cannot_be_scheduled():
    with pytest.raises(cm.InputError, match="the schedule sets it"):
        cm.sweep(cm.GradientDescent, DATA, "final_error", step_size=[0.1, 0.2], schedule=[0.1])


def test_a_named_condition_overrules_the_value_and_a_misspelt_one_is_refused():
    assert cm.simulate(METHOD, DATA, delay=2, conditions=cm.Conditions(delay=1, noise=0.5)).source.delay == 2
    assert cm.compare(METHOD, DATA, None, 9, 0, conditions=cm.Conditions(delay=1)).run.source.delay == 0
    assert cm.assess(METHOD, DATA, seed=0, conditions=cm.Conditions(seed=5)).source.seed == 0
    with pytest.raises(TypeError, match="shedule"):
        cm.compare(METHOD, DATA, shedule=[0.1])


def test_a_rules_own_parameter_may_have_a_conditions_name():
    @dataclass(frozen=True)
    class Own(cm.Method):
        drift: float

        def update(self, state, gradient):
            return (state[0] - self.drift * gradient(state[0]),)

    assert cm.sweep(Own, drift=[0.25, 0.5]).values == pytest.approx([0.75, 0.5])
