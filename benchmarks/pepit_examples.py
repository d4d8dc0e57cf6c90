"""Each of PEPit's examples: the same question put to `worst_case`, or why it cannot be."""

import importlib
import math
from pathlib import Path
from typing import Any, NamedTuple

import PEPit.examples

import ctrl_momentum as cm
from benchmarks import pepit_rules as rules

#: PEPit's folders, by a short name.
FOLDERS = {path.name.split("_")[0]: path for path in Path(PEPit.examples.__file__).parent.glob("[a-z]*/")}


class Example(NamedTuple):
    """PEPit's arguments, and ours. It squares norms, and `factor` is any other multiple in what it measures."""

    theirs: dict[str, Any]
    method: cm.Method
    ours: dict[str, Any]
    factor: float = 1.0

    def value(self) -> float:
        worst = cm.worst_case(self.method, **self.ours)
        return worst.value if worst.measure == "value" else (self.factor * worst.value) ** 2


def pepit_value(name: str, solver: str = "CLARABEL", **changes: Any) -> float:
    """What PEPit's own code gives for an example."""
    folder, file = name.split("/")
    module = importlib.import_module(f"PEPit.examples.{FOLDERS[folder].name}.{file}")
    (function,) = (value for key, value in vars(module).items() if key.startswith("wc_"))
    return function(**EXAMPLES[name].theirs | changes, solver=solver, verbose=-1)[0]


def all_names() -> list[str]:
    return sorted(f"{short}/{file.stem}" for short, folder in FOLDERS.items() for file in folder.glob("[a-z]*.py"))


_FIELD = {"L": math.inf, "function_class": "monotone", "measure": "gradient"}
_NOISY = {"m": 0.1, "relative_noise": 0.1, "initial": "value"}
_SILVER = {"m": 1 / 32, "measure": "distance", "schedule": rules.strongly_convex_silver_steps(1 / 32, 3)}
_DESCENT, _NOISY_DESCENT = cm.GradientDescent(1.0), cm.GradientDescent(2 / (1.1 + 0.09))
_CONVEX, _STRONGLY = {"mu": 0, "L": 1}, {"mu": 0.1, "L": 1}

EXAMPLES = {
    "unconstrained/gradient_descent": Example(
        {"L": 3, "gamma": 1 / 3, "n": 4}, cm.GradientDescent(1 / 3), {"L": 3, "steps": 4}
    ),
    "unconstrained/gradient_descent_silver_stepsize_convex": Example(
        {"L": 1, "n": 7}, _DESCENT, {"steps": 7, "schedule": rules.silver_steps(7)}
    ),
    "unconstrained/gradient_descent_silver_stepsize_strongly_convex": Example(
        {"L": 3.2, "mu": 0.1, "n": 8}, _DESCENT, dict(_SILVER, steps=8)
    ),
    "unconstrained/accelerated_gradient_convex": Example(dict(_CONVEX, n=6), rules.Accelerated(False), {"steps": 6}),
    "unconstrained/accelerated_gradient_convex_simplified": Example(
        dict(_CONVEX, n=6), rules.Accelerated(True), {"steps": 6}
    ),
    "unconstrained/heavy_ball_momentum": Example(
        dict(_STRONGLY, alpha=0.5, beta=0.475**0.5, n=2),
        cm.HeavyBall(0.5, 0.475**0.5),
        {"m": 0.1, "steps": 2, "initial": "value"},
    ),
    "unconstrained/inexact_accelerated_gradient": Example(
        {"L": 1, "epsilon": 0.1, "n": 5}, rules.Accelerated(True), {"steps": 5, "relative_noise": 0.1}
    ),
    "unconstrained/inexact_gradient_descent": Example(
        dict(_STRONGLY, epsilon=0.1, n=2), _NOISY_DESCENT, dict(_NOISY, steps=2)
    ),
    "unconstrained/information_theoretic_exact_method": Example(
        {"mu": 0.001, "L": 1, "n": 15},
        rules.InformationTheoretic(0.001),
        {"m": 0.001, "steps": 15, "measure": "distance"},
    ),
    "unconstrained/optimized_gradient": Example({"L": 1, "n": 4}, rules.Optimized(4), {"steps": 4}),
    "unconstrained/optimized_gradient_for_gradient": Example(
        {"L": 1, "n": 4}, rules.Optimized(4, for_gradient=True), {"steps": 4, "measure": "gradient", "initial": "value"}
    ),
    "unconstrained/proximal_point": Example({"gamma": 3, "n": 4}, cm.ProximalPoint(3.0), {"L": math.inf, "steps": 4}),
    "unconstrained/triple_momentum": Example(
        dict(_STRONGLY, n=4), rules.ExtrapolatedTriple(0.1), {"m": 0.1, "steps": 4}
    ),
    "composite/accelerated_proximal_gradient": Example(
        dict(_CONVEX, n=4), rules.AcceleratedProximal(False), {"steps": 4}
    ),
    "composite/accelerated_proximal_gradient_simplified": Example(
        dict(_CONVEX, n=4), rules.AcceleratedProximal(True), {"steps": 4}
    ),
    "composite/douglas_rachford_splitting": Example(
        {"L": 1, "alpha": 1, "theta": 1, "n": 9}, cm.DouglasRachford(1.0), {"steps": 9, "initial": "first-call"}
    ),
    "composite/proximal_gradient": Example(
        dict(_STRONGLY, gamma=1, n=2), cm.ProximalGradient(1.0), {"m": 0.1, "steps": 2, "measure": "distance"}
    ),
    "fixed/halpern_iteration": Example({"n": 25}, rules.Halpern(), dict(_FIELD, steps=26), factor=2),
    "fixed/krasnoselskii_mann_constant_step_sizes": Example(
        {"n": 3, "gamma": 0.75}, rules.KrasnoselskiiMann(0.75), dict(_FIELD, steps=4)
    ),
    "fixed/krasnoselskii_mann_increasing_step_sizes": Example(
        {"n": 3}, rules.KrasnoselskiiMann(0.5), dict(_FIELD, steps=4, schedule={"weight": lambda k: 1 - 1 / (k + 2)})
    ),
    "monotone/accelerated_proximal_point": Example(
        {"alpha": 2, "n": 10}, rules.AcceleratedResolvent(2.0, 0.0), dict(_FIELD, steps=10), factor=2
    ),
    "monotone/optimal_strongly_monotone_proximal_point": Example(
        {"n": 10, "mu": 0.05}, rules.AcceleratedResolvent(1.0, 0.05), dict(_FIELD, m=0.05, steps=10)
    ),
    "monotone/proximal_point": Example({"alpha": 2, "n": 10}, cm.ProximalPoint(2.0), dict(_FIELD, steps=10), factor=2),
    "low/halpern_iteration": Example({"n": 10}, rules.Halpern(), dict(_FIELD, steps=11), factor=2),
    # With more steps, Clarabel fails in PEPit's search for a worst case of low rank.
    "low/inexact_gradient": Example(dict(_STRONGLY, epsilon=0.1, n=2), _NOISY_DESCENT, dict(_NOISY, steps=2)),
    "low/optimized_gradient": Example({"L": 1, "n": 4}, rules.Optimized(4), {"steps": 4}),
    "low/proximal_point": Example({"alpha": 2.2, "n": 11}, cm.ProximalPoint(2.2), dict(_FIELD, steps=11), factor=2.2),
}

#: The other examples, by the first thing that is in the way, as patterns of their names.
NOT_POSED = {
    "the step depends on the run, by a line search or Polyak's rule, so the rule is not linear": (
        "adaptive/* */conjugate_gradient* */*exact_line_search"
    ),
    "it needs another call: a Bregman step, a linear minimisation, or a step with an error of its own kind": (
        "*/bregman_* */no_lips* */improved_interior* */frank_wolfe inexact/* */epsilon_sub* */difference_of_convex*"
    ),
    "it has several terms or blocks, or a loss that changes: sums, coordinates, two sets, three operators, online": (
        "stochastic/* online/* */cyclic_coordinate* */three_operator* */*_projections */dykstra */gradient_descent_lc"
    ),
    "it is in continuous time": "continuous/*",
    "it checks one step of a potential, or starts from a weighted sum of a value and a distance": (
        "potential/* */robust_momentum */accelerated_gradient_strongly_convex unconstrained/accelerated_proximal_point"
    ),
    "it compares two runs": "*/*_contraction monotone/douglas_rachford*",
    "it has another class: quadratic, quadratic growth, Lipschitz, nonconvex, contractive, or with no fixed point": (
        "*/*_quadratics */*_qg_* */subgradient_method* nonconvex/* low/gradient_descent */*contractive* */inconsistent*"
    ),
    "it measures the last move of a projected run": "*/optimistic_gradient* */past_extragradient",
    "it starts from the distance of a state that is not the iterate": "*/accelerated_douglas_rachford*",
}
