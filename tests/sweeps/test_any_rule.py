"""Noise, batches, schedules, terms and rules that are not linear: each cell of a compiled sweep equals `simulate`."""

import itertools
import math
import multiprocessing
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.compiled import kernel
from ctrl_momentum.runs import compiled_runs, feed, simulation, taping
from ctrl_momentum.sweeps import actual, api, costs, execution
from tests.processes import run_python
from tests.sweeps.users_rules import COMPILED, DRIVEN, Shaped

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(45, 5)), RNG.normal(size=45)
X0 = np.array([1.0, -2.0, 0.5, 3.0, -1.0])
DIAGONAL = cm.Quadratic([0.1, 0.3, 0.5, 0.8, 1.0])
SQUARES, LOGISTIC = cm.LeastSquares(X, Y, l2=0.1), cm.LogisticRegression(X, Y > 0, l2=0.3)
# Past two checks for divergence, and no multiple of the steps between them.
STEPS, TOLERANCE = 70, 0.3


@pytest.fixture
def in_kernel(compiled, monkeypatch):
    """Take the NumPy loop away from sweeps, so that only the kernel can make them."""
    monkeypatch.setattr(actual, "measure_rows", None)


def simulated(method, problem, metric, x0=X0, **conditions):
    if metric == "final_error":
        run = cm.simulate(method, problem, x0, STEPS, **conditions)
        return math.inf if run.diverged else run.errors[-1]
    run = cm.simulate(method, problem, x0, STEPS + 1, **conditions)
    moved = np.broadcast_to(run.drifted, run.x.shape)[: len(run.query)]
    within = np.linalg.norm(problem.stationarity(run.query - moved), axis=1) <= TOLERANCE
    return np.argmax(within) if within.any() else math.inf


def assert_equals_simulate(method, problem, axes, metrics=("final_error",), rel=1e-9, **conditions):
    """Return the last metric's values."""
    # BLAS adds a product's terms in another order, which moves the round-off about a minimiser.
    floor = 1e-15 if hasattr(problem.smooth, "X") else 0
    settings = {"x0": X0, "seed": 3, **conditions}
    for metric in metrics:
        values = cm.sweep(method, problem, metric, steps=STEPS, tol=TOLERANCE, **axes, **settings).values
        cells = [method.replace(**dict(zip(axes, cell, strict=True))) for cell in itertools.product(*axes.values())]
        expected = [simulated(cell, problem, metric, **settings) for cell in cells]
        assert values.ravel().tolist() == pytest.approx(expected, rel=rel, abs=floor), metric
    return values


BOTH = ("final_error", "steps_to_tolerance")
# More cells than a group has, and no multiple of that.
MOMENTUM = {"step_size": np.geomspace(0.01, 30, 12), "beta": [0.0, 0.3, 0.6]}
GENTLE = {"step_size": [0.02, 0.1, 0.3], "beta": [0.1, 0.5]}
ADAPTIVE = {"lr": [0.003, 0.05, 0.2], "beta1": [0.0, 0.5, 0.9]}
CONDITIONS = {
    "noise": (DIAGONAL, {"noise": 0.05}),
    "noise and delay": (SQUARES, {"noise": 0.05, "delay": 2}),
    "batches": (SQUARES, {"batch_size": 3}),
    "batches longer than a panel": (cm.MeanSquaredError(X, Y), {"batch_size": 37, "replace": False}),
    "batches of one, with noise": (cm.LeastSquares(X[:2], Y[:2], l2=0.5), {"batch_size": 1, "noise": 0.01}),
    "drift": (DIAGONAL, {"drift": np.linspace(-0.01, 0.02, 5)}),
    "drift as a function": (SQUARES, {"drift": lambda k: 0.1 * math.sin(k / 9), "batch_size": 30, "delay": 1}),
    "a warm-up from zero": (DIAGONAL, {"schedule": cm.relative(cm.warmup(cm.cosine_decay(1.0, 40), 20))}),
    "a list and a momentum": (
        SQUARES,
        {"schedule": {"step_size": cm.relative([1, 0.5]), "beta": cm.relative([0, 1.2])}},
    ),
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_every_condition_equals_simulate(in_kernel, name):
    problem, conditions = CONDITIONS[name]
    steps = assert_equals_simulate(cm.Nesterov(1, 0.5), problem, MOMENTUM, BOTH, **conditions)
    assert set(np.isfinite(steps).ravel()) == {False, True}


@pytest.mark.parametrize("worth_compiling", [0, math.inf])
def test_an_error_that_shrinks_to_almost_nothing_can_grow_again_under_a_schedule(monkeypatch, worth_compiling):
    monkeypatch.setattr(costs, "_WORTH_COMPILING", worth_compiling)
    # The error is 2^−960 after the first stretch, and each step of the second doubles it.
    schedule = cm.relative([1.0] * 960 + [6.0])
    errors = cm.sweep(cm.GradientDescent, None, "final_error", step_size=[0.5, 0.5], steps=1921, schedule=schedule)
    assert errors.values.tolist() == [2.0, 2.0]


def test_logistic_batches_equal_simulate(in_kernel):
    assert_equals_simulate(cm.HeavyBall(1, 0.5), LOGISTIC, GENTLE, BOTH, batch_size=6)


@pytest.mark.parametrize("batch_size", [None, 7])
def test_softmax_equals_simulate(in_kernel, batch_size):
    problem = cm.SoftmaxRegression(X, np.digitize(Y, [-0.5, 0.5]), l2=0.3)
    x0 = np.linspace(-400, 300, 15) if batch_size else np.linspace(-1, 2, 15)
    assert_equals_simulate(cm.HeavyBall(1, 0.5), problem, GENTLE, BOTH, x0=x0, batch_size=batch_size)


def assert_repeats_equal_simulate(method, problem, metric, axes, **fixed):
    values = cm.sweep(method, problem, metric, x0=X0, steps=STEPS, tol=TOLERANCE, **axes, **fixed).values
    for cell in np.random.default_rng(0).integers(values.shape, size=(25, len(axes))):
        settings = {"seed": 0} | {name: axis[i] for (name, axis), i in zip(axes.items(), cell, strict=True)}
        own = {name: settings.pop(name) for name in method.parameters if name in settings}
        scaled = cm.Quadratic(problem.matrix * settings.pop("curvature")) if "curvature" in axes else problem
        expected = simulated(method.replace(**own), scaled, metric, **settings, **fixed)
        assert values[tuple(cell)] == pytest.approx(expected, rel=1e-9), cell


# In no order, with a seed twice, and with more seeds than a tile has.
SEEDS = [5, 1, 5, 0, 9, 8, 7, 2, 3, 40, 4]
AMONG_PARAMETERS = {"noise": [0.1, 0.0, 0.02], "step_size": GENTLE["step_size"], "seed": SEEDS, "curvature": [2.0, 0.5]}


@pytest.mark.parametrize("metric", BOTH)
def test_swept_seeds_noises_and_curvatures_equal_simulate(in_kernel, short_launches, metric):
    assert_repeats_equal_simulate(
        cm.HeavyBall(1, 0.5), DIAGONAL, metric, AMONG_PARAMETERS | {"beta": np.linspace(0, 0.6, 13)}
    )


def test_swept_seeds_of_batches_equal_simulate(in_kernel):
    assert_repeats_equal_simulate(
        cm.Adam(0.1), SQUARES, "final_error", {"seed": SEEDS, "batch_size": [3, None]}, delay=1
    )


def test_swept_conditions_equal_simulate_where_the_kernel_gives_up_midway(compiled):
    assert_repeats_equal_simulate(
        Shaped(1, 0.5, DRIVEN["a median from step 40"]), DIAGONAL, "final_error", AMONG_PARAMETERS
    )
    late_logarithm = Shaped(1, 0.5, lambda g, rule, k: g if k < 40 else np.sign(g) * np.log1p(abs(g)))
    assert_repeats_equal_simulate(late_logarithm, DIAGONAL, "final_error", AMONG_PARAMETERS)


def test_each_of_two_calls_has_its_own_noise_batch_and_delay(in_kernel):
    axes = {"step_size": [0.01, 0.05, 0.1]}
    assert_equals_simulate(cm.Extragradient(1), SQUARES, axes, noise=0.1, batch_size=4, delay=2)
    assert_equals_simulate(cm.Extragradient(1), DIAGONAL, axes, noise=0.1)


BUILT_IN = [
    (cm.Adam(weight_decay=0.1), ADAPTIVE),
    (cm.AdamW(), {"beta2": [0.9, 0.999], "weight_decay": [0.0, 0.5], "lr": [0.01, 0.1]}),
    (cm.RMSprop(), {"lr": [0.01, 0.05], "momentum": [0.0, 0.5]}),
    (cm.Lion(1, weight_decay=0.1), ADAPTIVE),
    (cm.Signum(1), GENTLE),
    (cm.ClippedMomentum(0.2), {"limit": [0.1, 1.0], "beta": [0.1, 0.5]}),
    (cm.RestartedNesterov(1, 0.5), GENTLE),
    (cm.Chebyshev(0.1, 1), {"m": [0.05, 0.1], "L": [0.3, 1.0, 2.0]}),
    (cm.TorchSGD(1, 0.5, 0.3), {"lr": [0.1, 0.5], "momentum": [0.0, 0.7]}),
]


@pytest.mark.parametrize(("method", "axes"), BUILT_IN, ids=[type(method).__name__ for method, _ in BUILT_IN])
def test_every_built_in_rule_equals_simulate(in_kernel, method, axes):
    assert_equals_simulate(method, DIAGONAL, axes, noise=0.05)


def test_a_chaotic_run_equals_simulate_since_every_operation_rounds_alike(in_kernel):
    axes = {"step_size": np.linspace(0.0015, 0.003, 8), "beta": [0.3, 0.6]}
    errors = assert_equals_simulate(cm.HeavyBall(1, 0.5), cm.Rosenbrock(), axes, rel=1e-15, x0=None)
    assert np.isfinite(errors).sum() > 8


@pytest.mark.parametrize("momentum", [cm.one_cycle(0.5, 60, start=0.9, end=0.9), [0.0, 0.0, 0.5] * 24])
def test_torch_keeps_its_own_ways_under_a_schedule(in_kernel, momentum):
    schedule = {"lr": cm.relative(cm.one_cycle(1.0, 60)), "momentum": momentum}
    assert_equals_simulate(cm.TorchSGD(1, 0.5, 0.3), DIAGONAL, {"lr": [0.1, 0.5]}, schedule=schedule)


def shrink_the_whole(v, t):
    return v * max(0.0, 1 - 0.2 * t / np.linalg.norm(v))


TERMS = [cm.L1(0.05), cm.L1([0, 0.1, 0.02, 0.3, 0.01]), cm.Box(-0.05, [0.1, None, 1, 0.02, 0])]


@pytest.mark.parametrize("term", TERMS, ids=str)
def test_a_proximal_step_equals_simulate(in_kernel, term):
    problem = cm.Composite(SQUARES, term)
    assert_equals_simulate(cm.FISTA(1), problem, {"step_size": [0.01, 0.1, 0.3]}, BOTH, batch_size=16)
    schedule = cm.relative(cm.cosine_decay(1.0, 100))
    assert_equals_simulate(cm.ProjectedMomentum(1, 0.5), problem, GENTLE, noise=0.1, schedule=schedule)


def test_a_users_own_proximal_step_is_compiled_too(in_kernel):
    problem = cm.Composite(SQUARES, shrink_the_whole)
    assert_equals_simulate(cm.ProximalGradient(1), problem, {"step_size": [0.01, 0.1]}, noise=0.1)


@pytest.mark.parametrize("name", COMPILED)
def test_a_users_rule_in_the_kernel_equals_simulate(in_kernel, name):
    assert_equals_simulate(Shaped(1, 0.5, COMPILED[name]), DIAGONAL, GENTLE, noise=0.05)


@pytest.mark.parametrize("name", [*COMPILED, *DRIVEN])
def test_a_users_rule_in_numpy_equals_simulate(name):
    assert_equals_simulate(Shaped(1, 0.5, (COMPILED | DRIVEN)[name]), DIAGONAL, GENTLE)


@pytest.mark.parametrize("name", DRIVEN)
def test_what_no_tape_can_hold_goes_to_the_driver(compiled, name):
    assert_equals_simulate(Shaped(1, 0.5, DRIVEN[name]), DIAGONAL, GENTLE)


def test_norms_between_products_with_a_matrix_equal_simulate(in_kernel):
    assert_equals_simulate(Shaped(1, 0.5, COMPILED["nested branches"]), SQUARES, GENTLE, BOTH, batch_size=9, delay=1)


@dataclass(frozen=True)
class Anchored(cm.Method):
    """Its second state rests at a multiple of x that depends on β, and it takes a norm."""

    step_size: float
    beta: float
    states = ("x", "shadow")

    def update(self, state, gradient):
        x, shadow = state
        g = gradient(x)
        return x - self.step_size * (g / (1 + np.linalg.norm(g)) + shadow - self.beta * x), self.beta * x


def test_each_cell_starts_from_its_own_rest(in_kernel):
    assert_equals_simulate(Anchored(1, 0.5), DIAGONAL, GENTLE)


@dataclass(frozen=True)
class Remembering(cm.Method):
    """A state of truths, to which + means "or"."""

    step_size: float
    beta: float
    states = ("x", "was_positive")

    def update(self, state, gradient):
        g = gradient(state[0])
        return state[0] - self.step_size * g * (self.beta + (state[1] + (g > 0))), g > 0

    def start(self, x0):
        return x0, np.zeros_like(x0)


class RememberingByRows(Remembering):
    rowwise = True


@pytest.mark.parametrize("kind", [Remembering, RememberingByRows])
def test_a_state_of_truths_stays_one(compiled, kind):
    assert_equals_simulate(kind(1, 0.5), DIAGONAL, GENTLE)


def test_a_predicted_map_takes_a_rule_that_changes_a_parameter_in_place():
    @dataclass(frozen=True)
    class Half(cm.Method):
        lr: float

        def update(self, state, gradient):
            lr = self.lr
            lr *= 0.5
            return (state[0] - lr * gradient(state[0]),)

    assert cm.sweep(Half, lr=[0.1, 0.3]).values == pytest.approx([0.95, 0.85])


def test_whole_numbers_from_geomspace_are_an_axis():
    errors = cm.sweep(cm.HeavyBall(0.1, 0.5), SQUARES, "final_error", steps=2, batch_size=np.geomspace(1, 256, 9))
    assert errors.axes["batch_size"].tolist() == [2**power for power in range(9)]
    with pytest.raises(cm.InputError, match="whole number"):
        cm.sweep(cm.HeavyBall(0.1, 0.5), SQUARES, "final_error", batch_size=[1.0, 7.9])


@dataclass(frozen=True)
class Written(cm.Method):
    """A rule with two states, whose step is `write(x, other, step_size, gradient, k)`."""

    step_size: float
    write: object
    states = ("x", "other")

    def update(self, state, gradient, k):
        return self.write(*state, self.step_size, gradient, k)

    def start(self, x0):
        return x0, np.zeros_like(x0)


def ignores_every_other_answer(x, other, size, gradient, k):
    g = gradient(x)
    return x if k % 2 else x - size * g, other


def test_an_answer_that_the_rule_ignores_still_enters_its_delay_line(in_kernel):
    assert_equals_simulate(Written(1, ignores_every_other_answer), DIAGONAL, {"step_size": [0.1, 0.3]}, delay=1)


def calls_after_a_branch(x, other, size, gradient, k):
    return x - size * (gradient(x / 2) if x @ x > 1 else gradient(x)), other


def sums_a_state_that_is_a_number(x, other, size, gradient, k):
    g = gradient(x)
    return x - size * g / (1 + np.sum(other)), g @ g


def sums_what_a_branch_gives(x, other, size, gradient, k):
    g = gradient(x)
    return x - size * g / (1 + np.sum(other * other)), g if g @ g > 1 else g @ g


def calls_twice_from_step_40(x, other, size, gradient, k):
    return x - size * (gradient(x) if k < 40 else gradient(x - size * gradient(x))), other


@pytest.mark.parametrize(
    "write", [calls_after_a_branch, sums_a_state_that_is_a_number, sums_what_a_branch_gives, calls_twice_from_step_40]
)
def test_steps_that_a_tape_would_get_wrong_go_to_the_driver(compiled, write):
    assert_equals_simulate(Written(1, write), SQUARES, {"step_size": [0.1, 0.3]}, noise=0.1, delay=1)


@pytest.mark.parametrize(
    ("method", "conditions"),
    [
        (cm.TorchSGD(1, 0.5, 0.3), {"x0": None, "state0": [X0, X0[::-1]]}),
        (cm.TorchSGD(1, 0.5), {"delay": 1, "in_flight": [X0[::-1]]}),
    ],
    ids=["past a special first step", "gradients in flight"],
)
def test_a_resumed_sweep_equals_simulate(compiled, method, conditions):
    assert_equals_simulate(method, DIAGONAL, {"lr": [0.02, 0.1]}, **conditions)


def test_a_delay_that_is_too_long_for_the_kernel_goes_to_the_driver_wherever_it_is_on_the_axis(compiled, monkeypatch):
    delays, driven = [], actual.measure_rows
    monkeypatch.setattr(actual, "measure_rows", lambda *given: delays.append(given[1].delay) or driven(*given))
    errors = cm.sweep(cm.GradientDescent, DIAGONAL, "final_error", steps=1, step_size=[1.0], delay=[100_000, 0])
    assert delays == [100_000]
    assert errors.values == pytest.approx(np.linalg.norm(1 - DIAGONAL.matrix))


def test_a_run_that_is_at_the_minimiser_just_at_a_check_goes_on(in_kernel):
    # With step and momentum 1, heavy ball goes round 1, 1, 0, −1, −1, 0 for ever.
    method, state0 = cm.HeavyBall(1.0, 1.0), [[1.0], [-1.0]]
    assert cm.simulate(method, cm.Quadratic([1.0]), state0=state0, steps=33).x[-2:].ravel().tolist() == [0, -1]
    assert cm.sweep(method, None, "final_error", beta=[1.0, 1.0], state0=state0, steps=33).values.tolist() == [1, 1]


def test_a_predicted_map_does_not_sum_a_parameter_over_the_grid():
    rule = Shaped(1, 0.5, COMPILED["a sum of a parameter's powers"])
    rates = cm.sweep(rule, step_size=0.5, beta=[0.0, 0.1]).values
    assert rates == pytest.approx([0.5, np.abs(np.roots([1, 0.5 / 1.111 - 1.1, 0.1])).max()])


def test_a_rule_that_draws_its_own_random_numbers_is_not_frozen_on_a_tape(monkeypatch):
    monkeypatch.setattr(simulation, "LONG_RUN", 0)
    rng = np.random.default_rng(0)

    @dataclass(frozen=True)
    class Jittered(cm.Method):
        def update(self, state, gradient):
            return (state[0] - gradient(state[0]) + rng.normal(),)

    assert len(np.unique(cm.simulate(Jittered(), cm.Quadratic([1.0]), steps=20).x)) == 21


@pytest.fixture(params=["work", "draws", "tables"])
def short_launches(request, monkeypatch):
    """Cut each run into stretches of a few steps, by each of the three limits in turn."""
    limits = {
        "work": (compiled_runs, "_MOST_WORK", 6e4),
        "draws": (feed, "_MOST_VALUES", 200),
        "tables": (taping, "_MOST_VALUES", 250),
    }
    monkeypatch.setattr(*limits[request.param])


def test_a_run_in_several_launches_equals_simulate(in_kernel, short_launches):
    conditions = {"noise": 0.02, "batch_size": 4, "delay": 3, "drift": 0.001}
    schedule = cm.relative(cm.cosine_decay(1.0, 100))
    assert_equals_simulate(cm.Nesterov(1, 0.5), SQUARES, MOMENTUM, BOTH, schedule=schedule, **conditions)
    assert_equals_simulate(cm.CyclicHeavyBall(1, 0.5, (1, 0.5, 0.2)), DIAGONAL, MOMENTUM, noise=0.1)


def test_threads_that_share_a_tile_give_what_one_does(in_kernel, monkeypatch):
    def errors():
        axes = {"lr": np.linspace(0.01, 0.3, 50), "beta1": np.linspace(0, 0.9, 41)}
        return cm.sweep(cm.Adam, DIAGONAL, "final_error", noise=0.1, steps=STEPS, **axes).values

    monkeypatch.setattr(execution, "_WORTH_WAKING", math.inf)
    alone = errors()
    monkeypatch.setattr(execution, "_WORTH_WAKING", 0)
    monkeypatch.setattr(execution, "cores", lambda: 4)
    assert np.array_equal(errors(), alone)
    assert alone[-1, 7] == pytest.approx(
        simulated(cm.Adam(0.3, 0.1575), DIAGONAL, "final_error", None, noise=0.1, seed=0)
    )


@pytest.mark.parametrize(
    ("method", "problem", "conditions"),
    [
        (cm.Adam(0.01), SQUARES, {"batch_size": 5, "keep": 3}),
        (cm.FISTA(0.1), cm.Composite(DIAGONAL, cm.L1(0.01)), {"noise": 0.1, "delay": 1}),
        (Shaped(0.1, 0.5, COMPILED["clipping by norm"]), LOGISTIC, {"schedule": cm.step_decay(0.2, 30), "drift": 0.01}),
        (cm.HeavyBall(5.0, 0.5), DIAGONAL, {"noise": 0.1}),
    ],
    ids=["Adam", "FISTA", "a user's rule", "diverging"],
)
def test_a_compiled_run_equals_the_drivers(monkeypatch, short_launches, method, problem, conditions):
    driven = cm.simulate(method, problem, X0, 101, seed=1, **conditions)
    monkeypatch.setattr(simulation, "LONG_RUN", 0)
    monkeypatch.setattr(simulation, "run_rule", None)
    fast = cm.simulate(method, problem, X0, 101, seed=1, **conditions)
    assert (fast.diverged, fast.kept_steps.tolist()) == (driven.diverged, driven.kept_steps.tolist())
    for part in ("x", "query", "state"):
        np.testing.assert_allclose(getattr(fast, part), getattr(driven, part), rtol=1e-9, atol=1e-13)


def test_a_small_sweep_is_compiled_only_once_it_is_repeated(monkeypatch, tmp_path):
    plans = []
    monkeypatch.setattr(api, "run_here", lambda plan, *_: plans.append(plan.compiled))

    def sweep(steps=500, **options):
        cm.sweep(cm.HeavyBall, DIAGONAL, "final_error", steps=steps, **GENTLE, **options)

    sweep()
    sweep()
    sweep(steps=5)
    # A checkpoint's tiles must be the same in the process that goes on.
    sweep(checkpoint=tmp_path / "kept")
    costs._SEEN.clear()
    sweep(steps=500_000)
    assert plans == [False, True, False, False, True]


def test_other_values_and_sizes_reuse_the_machine_code(in_kernel):
    cm.sweep(cm.Lion, DIAGONAL, "final_error", noise=0.1, **ADAPTIVE)
    compiled_so_far = kernel.kernel_for.cache_info().misses
    cm.sweep(cm.Lion, cm.Quadratic([1, 2]), "final_error", noise=3, steps=9, beta2=0.5, lr=[1, 2], beta1=[0.1, 0.2])
    assert kernel.kernel_for.cache_info().misses == compiled_so_far


FORKED = """
import multiprocessing, numpy as np, ctrl_momentum as cm

def best(_):
    return cm.sweep(cm.HeavyBall, None, "final_error", steps=99_999, step_size=np.full(999, 1e-5), beta=0).values.min()

first = best(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(first, pool.apply(best, [0]))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods() or sys.platform == "darwin", reason="no fork")
def test_a_forked_child_sweeps_without_its_parents_threads():
    status, out, err = run_python("-W", "ignore::DeprecationWarning", "-c", FORKED)
    assert (status, err) == (0, b"")
    assert list(map(float, out.split())) == pytest.approx([(1 - 1e-5) ** 99_999] * 2)
