"""Rules with a period or several gradient calls: the kernel against a plain loop, and against the NumPy driver."""

import math
import pickle
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.runs import simulation
from ctrl_momentum.sweeps import actual, costs, formula_costs
from tests.processes import run_python, with_imports_refused
from tests.random_rules import Tabled, draw
from tests.rules import Extragradient, Lookahead

SEEDS = range(500)
# Past the first check for divergence, and not a multiple of the steps between checks.
STEPS = 40
X0 = np.array([1.0, -0.5])
# Loose enough for many of the random rules to meet within their steps.
TOLERANCE = 0.1
MOST_STATES = 5


def compile_every_run(patch):
    patch.setattr(simulation, "LONG_RUN", 0)
    patch.setattr(costs, "_WORTH_COMPILING", 0)
    patch.setattr(formula_costs, "_WORTH_COMPILING", 0)


def in_kernel(compute):
    """The result of `compute()` with the NumPy loops taken away, so that only the kernel can have made it."""
    with pytest.MonkeyPatch.context() as patch:
        compile_every_run(patch)
        patch.setattr(simulation, "run_rule", None)
        patch.setattr(actual, "measure_rows", None)
        return compute()


def in_driver(compute):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulation, "LONG_RUN", math.inf)
        patch.setattr(costs, "_WORTH_COMPILING", math.inf)
        patch.setattr(formula_costs, "_WORTH_COMPILING", math.inf)
        return compute()


@dataclass(frozen=True)
class Dense(Tabled):
    """Keeps its zero weights as terms, so that rules of one size share their tape and are compiled once."""

    def update(self, state, gradient, k):
        signals, table = list(state), self.tables[k]

        def mix(row):
            return sum(weight * signal for weight, signal in zip(row, signals, strict=False))

        for row in table[: -self.order]:
            signals.append(self.step_size * gradient(mix(row)))
        return tuple(mix(row) for row in table[-self.order :])


def padded(method):
    """The same rule with a period of at least 2 and spare states at zero, so that few kernels serve all rules."""
    spare = MOST_STATES - method.order
    tables = np.pad(method.tables * (2 if method.period == 1 else 1), [(0, 0), (0, spare), (0, 0)])
    tables = np.insert(tables, [method.order] * spare, 0.0, axis=2)
    return Dense(method.step_size, tuple(tuple(map(tuple, table)) for table in tables.tolist()), MOST_STATES)


def problem_of(rule):
    """The kernel takes only real curvatures. The second is steep enough for some of the rules to diverge."""
    return cm.Quadratic(abs(rule.curvature) * np.array([1.0, 4.0]))


def outcome_of(rule, method):
    """One run, and both measures of a batch whose last cell is that run."""
    problem, shared = problem_of(rule), {"x0": X0, "steps": STEPS, "delay": rule.delay}
    run = cm.simulate(method, problem, **shared)
    outcome = {"x": run.x, "query": run.query, "state": np.array(run.state), "diverged": run.diverged}
    for metric in ("final_error", "steps_to_tolerance"):
        batch = cm.sweep(method, problem, metric, tol=TOLERANCE, step_size=[0.01, method.step_size], **shared)
        outcome[metric] = batch.values
    return outcome


def assert_follows_the_plain_loop(outcome, rule):
    problem, points = problem_of(rule), []

    def gradient(point):
        points.append(point)
        return problem.gradient(point)

    # One step more shows the gradients after the last.
    x = rule.run(gradient, X0, STEPS + 1)[:-1]
    queries = np.reshape(points, (STEPS + 1, rule.calls, -1))
    within = (np.linalg.norm(problem.gradient(queries), axis=-1) <= TOLERANCE).any(axis=1)
    past_limit = np.abs(x).max(axis=1) > 1e10 * np.abs(x[:2]).max()
    diverged = past_limit[-1]
    steps = np.argmax(past_limit) if diverged else STEPS

    close = {"rel": 1e-7, "abs": 1e-12 * np.abs(x[: steps + 1]).max()}
    assert outcome["diverged"] == diverged
    assert outcome["x"] == pytest.approx(x[: steps + 1], **close)
    assert outcome["query"] == pytest.approx(queries[:steps, -1], **close)
    assert outcome["final_error"][-1] == pytest.approx(math.inf if diverged else np.linalg.norm(x[-1]), **close)
    assert outcome["steps_to_tolerance"][-1] == (np.argmax(within) if within.any() else math.inf)


WITHOUT_LLVM = """
import pickle, sys
import pytest
from tests.core.test_kernel import SEEDS, compile_every_run, draw, outcome_of

compile_every_run(pytest.MonkeyPatch())
pickle.dump([outcome_of(rule, rule.method) for rule in map(draw, SEEDS)], sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def without_llvm():
    """Each random rule's outcome, as it is drawn and with no padding, where LLVM cannot be imported."""
    status, out, err = run_python("-c", with_imports_refused("package == 'llvmlite'") + WITHOUT_LLVM)
    assert status == 0, err.decode()
    return pickle.loads(out)


def test_without_llvm_random_rules_follow_the_plain_loop(without_llvm):
    for seed, outcome in zip(SEEDS, without_llvm, strict=True):
        assert_follows_the_plain_loop(outcome, draw(seed))


def test_the_rules_cover_every_kind_and_every_ending(without_llvm):
    rules = [draw(seed) for seed in SEEDS]
    assert {(rule.calls, rule.period) for rule in rules} == set(product((1, 2, 3), (1, 2, 3, 4)))
    assert {(rule.calls, rule.delay) for rule in rules} == set(product((1, 2, 3), (0, 1, 2, 3)))
    assert {(rule.calls, rule.method.order - rule.order) for rule in rules} == set(product((1, 2, 3), (0, 1, 2)))
    assert {outcome["diverged"] for outcome in without_llvm} == {False, True}
    assert {math.isfinite(outcome["steps_to_tolerance"][-1]) for outcome in without_llvm} == {False, True}


@pytest.mark.parametrize("calls", [1, 2, 3])
def test_in_the_kernel_random_rules_follow_the_plain_loop_and_the_driver(calls, without_llvm):
    for seed in (seed for seed in SEEDS if draw(seed).calls == calls):
        rule, driven = draw(seed), without_llvm[seed]
        outcome = in_kernel(lambda rule=rule: outcome_of(rule, padded(rule.method)))
        assert_follows_the_plain_loop(outcome, rule)
        close = {"rel": 1e-7, "abs": 1e-12 * np.abs(driven["x"]).max()}
        spare_states = np.zeros((MOST_STATES - rule.method.order, len(X0)))
        assert outcome["state"] == pytest.approx(np.vstack([driven["state"], spare_states]), **close)
        assert outcome["final_error"] == pytest.approx(driven["final_error"], rel=1e-7, abs=1e-12)
        assert outcome["steps_to_tolerance"].tolist() == driven["steps_to_tolerance"].tolist()


def problems_by_form():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(37, 5)), rng.normal(size=37)
    return {
        "dense": cm.Quadratic(X.T @ X / len(X)),
        # With under half as many rows as unknowns, the gradient comes from the rows and not from a dense matrix.
        "least squares": cm.LeastSquares(X[:2], y[:2], l2=0.5),
        "logistic": cm.LogisticRegression(X, y > 0, l2=0.1),
    }


PROBLEMS = problems_by_form()
NAMED = [Extragradient(0.1), Lookahead(0.1, 5), cm.CyclicHeavyBall(0.1, 0.5, (1.0, 0.5, 0.25))]
# More cells than one group of the kernel holds, from slow to diverging.
STEP_SIZES = np.geomspace(0.01, 100, 35)


def assert_sweeps_agree(method, problem, metric, **settings):
    """Return the driver's values."""

    def values():
        return cm.sweep(method, problem, metric, **{"x0": np.ones(5), "step_size": STEP_SIZES, **settings}).values

    expected = in_driver(values)
    assert in_kernel(values) == pytest.approx(expected, rel=1e-7, abs=1e-12)
    return expected


def assert_runs_agree(method, problem, **settings):
    def run():
        return cm.simulate(method, problem, **settings)

    compiled, driven = in_kernel(run), in_driver(run)
    assert compiled.kept_steps.tolist() == driven.kept_steps.tolist()
    for part in ("x", "query", "state"):
        assert np.array(getattr(compiled, part)) == pytest.approx(np.array(getattr(driven, part)), rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("form", PROBLEMS)
@pytest.mark.parametrize("method", NAMED, ids=lambda method: type(method).__name__)
def test_named_rules_sweep_alike_on_every_form_of_gradient(method, form):
    for metric in ("final_error", "steps_to_tolerance"):
        values = assert_sweeps_agree(method, PROBLEMS[form], metric, steps=70, tol=1e-2, delay=[0, 2])
        assert set(np.isfinite(values).ravel()) == {False, True}


@pytest.mark.parametrize(("method", "form"), list(zip(NAMED, PROBLEMS, strict=True)), ids=list(PROBLEMS))
def test_named_rules_resume_and_keep_alike(method, form):
    state0 = np.random.default_rng(1).normal(size=(len(method.states), 5))
    assert_runs_agree(method, PROBLEMS[form], state0=state0, steps=101, delay=2, keep=7)


@pytest.mark.parametrize("steps", [0, 1, 2, 32, 33])
def test_the_last_call_after_the_last_step_can_meet_the_tolerance(steps):
    # A step of 1/2 halves the gradient between the two calls, and leaves 3/4 of it for the next step.
    tolerance = 0.6 * 0.75**steps
    settings = {"x0": [1.0], "steps": steps, "tol": tolerance, "step_size": [0.01, 0.5]}
    batch = in_kernel(lambda: cm.sweep(Extragradient, cm.Quadratic([1.0]), "steps_to_tolerance", **settings))
    assert batch.values.tolist() == [math.inf, steps]


@dataclass(frozen=True)
class Cycle(cm.Method):
    """Gradient descent with `calls[k]` calls at step k, each with `factors[k]` times the step size."""

    step_size: float
    calls: tuple[int, ...] = (1, 1)
    factors: tuple[float, ...] = (1.0, 0.5)

    @property
    def period(self):
        return len(self.calls)

    def update(self, state, gradient, k):
        (x,) = state
        for _ in range(self.calls[k]):
            x = x - self.step_size * self.factors[k] * gradient(x)
        return (x,)


@dataclass(frozen=True)
class CycleAfterFirstStep(Cycle):
    _special_steps = 1

    @property
    def period(self):
        return len(self.calls) - 1


def test_the_period_begins_after_a_special_first_step():
    method = CycleAfterFirstStep(0.01, (1, 1, 1), (3.0, 1.0, 0.5))
    settings = {"x0": [1.0], "steps": 42, "step_size": [0.01]}
    batch = in_kernel(lambda: cm.sweep(method, cm.Quadratic([1.0]), "final_error", **settings))
    assert batch.values == pytest.approx([0.97 * 0.99**21 * 0.995**20], rel=1e-12)


def test_a_cell_that_has_diverged_does_not_meet_the_tolerance_later():
    # At step size 1, x triples for 35 steps and then lands on the minimiser. The other cell keeps the group going.
    method = Cycle(1.0, (1,) * 36, (-2.0,) * 35 + (1.0,))
    settings = {"x0": [1.0], "steps": STEPS, "step_size": [1e-3, 1.0]}
    values = assert_sweeps_agree(method, cm.Quadratic([1.0]), "steps_to_tolerance", **settings)
    assert values.tolist() == [math.inf, math.inf]


@dataclass(frozen=True)
class ProximalPoint(cm.Method):
    step_size: float

    def update(self, state, resolvent):
        return (resolvent(state[0], self.step_size),)


LEFT_TO_THE_DRIVER = {
    "a resolvent": ProximalPoint(0.1),
    "unequal calls": Cycle(0.1, (1, 2)),
    "a step with no call": Cycle(0.1, (0, 1)),
    "other calls in the first step": CycleAfterFirstStep(0.1, (2, 1)),
    "a line search": cm.SteepestDescent(),
    "too many operations": Cycle(0.1, (400, 400)),
}


@pytest.mark.parametrize("reason", LEFT_TO_THE_DRIVER)
def test_other_rules_are_left_to_the_driver(reason, monkeypatch):
    compile_every_run(monkeypatch)
    monkeypatch.setattr(simulation, "run_rule", lambda *_: "the driver's run")
    assert cm.simulate(LEFT_TO_THE_DRIVER[reason], cm.Quadratic([1.0])) == "the driver's run"
