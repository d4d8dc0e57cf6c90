"""What works where packages are missing, as in a browser. Each case is set against a process that has them all."""

import json
import pickle

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps import api, costs, formula_costs
from tests.processes import run_python, with_imports_refused

WITHOUT_LLVM = {
    "hook": with_imports_refused("package == 'llvmlite'"),
    "no llvmlite": "import sys; sys.modules['llvmlite'] = None\n",
}
# sysconfig keeps its data in a module that is named after the platform.
ONLY_NUMPY = with_imports_refused(
    "package not in {*sys.stdlib_module_names, 'numpy', 'lazy_loader', 'ctrl_momentum'}"
    " and not package.startswith('_sysconfigdata')"
)
# python-control's figures differ from the formulas' by round-off, and have tests of their own.
BY_FORMULAS = "import sys; sys.modules['control'] = None\n"
PREAMBLE = """
import numpy as np
import ctrl_momentum as cm
from ctrl_momentum.sweeps.metrics import METRICS

rng = np.random.default_rng(0)
X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
method, bowl, values = cm.HeavyBall(0.1, 0.5), cm.Quadratic([1.0, 9.0]), {}
"""
# Each plan is watched, which shows that these sizes do compile where they can.
LARGE = """
from ctrl_momentum.sweeps import costs, execution, formula_costs

formula_costs._WORTH_COMPILING = 0
compute, compiled = execution.Plan.compute, set()

def watched(plan, *arguments):
    compiled.add(plan.compiled)
    return compute(plan, *arguments)

execution.Plan.compute, costs._WORTH_COMPILING = watched, 0
for metric in METRICS:
    side = {"rate": 48}.get(metric, 14)
    grid = {"step_size": np.linspace(0.01, 0.4, side), "beta": np.linspace(0.013, 0.9, side)}
    values[metric] = cm.sweep(cm.HeavyBall, bowl, metric, steps=60, **grid).values
logistic = cm.LogisticRegression(X, y > 0, l2=0.1)
values["logistic"] = cm.sweep(method, logistic, "final_error", step_size=np.geomspace(1e-4, 1e-3, 9), steps=7000).values
values["compiled"] = sorted(compiled)
values["long run"] = cm.simulate(cm.HeavyBall(1e-5, 0.9), cm.Rosenbrock(), steps=60_000, keep=1000).x
"""
SMALL = """
rules = cm.GradientDescent(0.01), cm.Nesterov(0.01, 0.5), cm.TorchSGD(0.01, 0.9), cm.Adam()
values["rules"] = [cm.simulate(rule, bowl).final for rule in rules]
for delay in (0, 1):
    loop = cm.feedback_loop(method, 2.0, delay)
    step = loop.step_info()
    values[f"loop {delay}"] = [
        loop.rate, loop.margins.gain, loop.margins.phase, step.overshoot, step.settling_steps, loop.noise_variance
    ]
    values[f"frequency response {delay}"] = loop.frequency_response().response
class TwoCalls(cm.Method):
    def update(self, state, gradient):
        return (state[0] - 0.1 * gradient(state[0] - 0.1 * gradient(state[0])),)
import dataclasses
for rule in (method, cm.CyclicHeavyBall(0.1, 0.5), cm.Chebyshev(1, 9), dataclasses.dataclass(TwoCalls)()):
    for curvature in (2.0, 2 + 0.1j):
        loop = cm.feedback_loop(rule, curvature)
        values[f"{rule} {curvature}"] = [repr(loop), repr(loop.step_info()), *map(str, loop.step_response(9).x)]
values["pole map"] = cm.pole_map(cm.HeavyBall, step_size=0.01, beta=[0, 0.9]).critical_values
slow = cm.HeavyBall(5e-4, 0.9)
for problem in (bowl, cm.Quadratic([[2, 1], [1, 2]]), cm.LeastSquares(X, y), cm.Rosenbrock()):
    values[f"{problem} {len(values)}"] = [
        cm.local_rate(slow, problem),
        cm.worst_margins(slow, problem).gain,
        cm.max_step_size(slow, problem),
        cm.simulate(slow, problem, delay=1, noise=0.1, seed=0).errors[-1],
        cm.compare(slow, problem).agrees,
        *(cm.sweep(slow, problem, metric, beta=[0.1, 0.5]).values[1] for metric in METRICS),
    ]
values["noisy comparison"] = cm.compare(method, bowl, noise=0.1, seed=0).agrees
values["batches"] = cm.simulate(method, cm.LeastSquares(X, y), batch_size=4, seed=0).final
values["threads"] = cm.sweep(method, bowl, "final_error", beta=np.linspace(0, 0.9, 20_000), noise=0.1, steps=5).values
"""


def values_of(code, before=""):
    ending = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(values))"
    status, out, err = run_python("-W", "error", "-c", "\n".join([before, PREAMBLE, code, ending]))
    assert (status, err.decode()) == (0, "")
    return pickle.loads(out)


def test_without_llvm_every_metric_and_a_long_run_have_the_compiled_values():
    fast, slow = values_of(LARGE), values_of(LARGE, WITHOUT_LLVM["hook"])
    assert (fast.pop("compiled"), slow.pop("compiled")) == ([True], [False])
    for name, expected in fast.items():
        np.testing.assert_allclose(slow[name], expected, rtol=1e-8, atol=1e-12, err_msg=name)


def test_without_llvm_a_design_is_the_same():
    code = 'values = cm.design(1, 30, "quadratic", phase_margin=35, family="heavy-ball").rate'
    assert values_of(code, WITHOUT_LLVM["hook"]) == pytest.approx(values_of(code), rel=1e-6)


@pytest.mark.parametrize("blocked", WITHOUT_LLVM)
def test_without_llvm_the_command_sweeps(blocked):
    command = "sweep --eigenvalues 1 --step-size 0.1:1.9:4000 --beta 0 --json"
    code = f"{WITHOUT_LLVM[blocked]}from ctrl_momentum.cli import main; main({command.split()})"
    status, out, err = run_python("-c", code)
    assert (status, err) == (0, b"")
    assert json.loads(out)["values"] == pytest.approx(np.abs(1 - np.linspace(0.1, 1.9, 4000)))


@pytest.mark.parametrize(("metric", "expected"), [("rate", [0.5, 0.1]), ("final_error", [0.125, 0.001])])
def test_a_worker_without_llvm_computes_a_compiled_plan(monkeypatch, metric, expected):
    monkeypatch.setattr(costs, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", 0)
    plans = []
    monkeypatch.setattr(api, "run_here", lambda plan, *_: plans.append(plan))
    cm.sweep(cm.GradientDescent, None, metric, step_size=[0.5, 0.9], steps=3)
    assert plans[0].compiled
    code = f"import pickle; values = pickle.loads({pickle.dumps(plans[0])!r}).compute((slice(0, 2),))"
    assert values_of(code, WITHOUT_LLVM["hook"]) == pytest.approx(expected)


def test_the_rules_their_figures_and_small_jobs_need_only_numpy():
    bare, full = values_of(SMALL, ONLY_NUMPY), values_of(SMALL, BY_FORMULAS)
    assert bare.keys() == full.keys()
    for name, expected in full.items():
        np.testing.assert_array_equal(bare[name], expected, err_msg=name)
