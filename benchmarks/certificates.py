"""AutoLyap's 17 algorithms as rules, and their certified rates beside AutoLyap's.

Both sides have the same class, solver, history and tolerance. Our time includes the exact check.
"""

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from autolyap import IterationIndependent, SolverOptions, algorithms
from autolyap import problemclass as classes

import ctrl_momentum as cm
from benchmarks import published_rules as rules
from benchmarks.timing import RACE, header, race, row
from ctrl_momentum.methods.calling import Oracle, bind

TOLERANCE = 2e-5
M, SECOND_TERM = 0.1, (0.0, 2.0)
#: The slope of each term in the run that shows a rule to be AutoLyap's algorithm.
SLOPES = {"first": 0.7, "second": 0.4, "nonsmooth": 0.3}
COMPARED_STEPS = 8
#: A map's side; the cells that AutoLyap is timed on; and the share of 1 − local rate at which a map asks for a proof.
SIDE, SAMPLE, MAP_GAP = 30, 60, 1e-6
#: The rule, AutoLyap's algorithm, κ, and the greatest step size and momentum.
MAPS = [
    (cm.HeavyBall, algorithms.HeavyBallMethod, 25, 3.9, 0.95),
    (cm.HeavyBall, algorithms.HeavyBallMethod, 4, 2.5, 0.8),
    (cm.HeavyBall, algorithms.HeavyBallMethod, 300, 3.0, 0.99),
    (cm.Nesterov, algorithms.GradientNesterovMomentum, 10, 2.0, 0.95),
    (cm.Nesterov, algorithms.GradientNesterovMomentum, 100, 1.5, 0.9),
]


@dataclass(frozen=True)
class Pair:
    """One algorithm on both sides. `terms` names AutoLyap's components, in order."""

    algorithm: Any
    rule: cm.Method
    terms: tuple[str, ...] = ("first",)
    options: dict[str, Any] = field(default_factory=dict)
    #: The first states for x_0 = 1, where they are not all ones and the rule's own start.
    their_start: tuple[float, ...] | None = None
    our_start: tuple[float, ...] | None = None
    m: float = M

    @property
    def name(self) -> str:
        return type(self.algorithm).__name__

    @property
    def problem(self) -> Any:
        """The class, in AutoLyap's terms."""
        if self.options.get("function_class") == "monotone":
            first = [classes.StronglyMonotone(self.m), classes.LipschitzOperator(1)]
            components = {"first": first, "nonsmooth": classes.MaximallyMonotone()}
        else:
            second = classes.SmoothConvex(SECOND_TERM[1])
            first = classes.SmoothStronglyConvex(self.m, 1)
            components = {"first": first, "second": second, "nonsmooth": classes.Convex()}
        return classes.InclusionProblem([components[term] for term in self.terms])


def pairs() -> list[Pair]:
    nesterov, polyak = cm.Nesterov.standard(M, 1), cm.HeavyBall.optimal(M, 1)
    monotone, split = {"function_class": "monotone"}, ("first", "nonsmooth")
    horizon = COMPARED_STEPS - 1
    three = ("second", "first", "nonsmooth"), {"second_term": SECOND_TERM}
    return [
        Pair(algorithms.GradientMethod(1.0), cm.GradientDescent(1)),
        Pair(algorithms.HeavyBallMethod(polyak.step_size, polyak.beta), polyak),
        Pair(algorithms.GradientNesterovMomentum(1.0, 0.4), cm.Nesterov(1.0, 0.4)),
        Pair(algorithms.NesterovConstant(M, 1), nesterov),
        Pair(algorithms.TripleMomentum(M, 1), cm.TripleMomentum.optimal(M, 1)),
        Pair(algorithms.ProximalPoint(2.0), cm.ProximalPoint(2.0)),
        Pair(algorithms.ForwardMethod(0.1), cm.GradientDescent(0.1), options=monotone),
        Pair(algorithms.Extragradient(0.5, 0.5), cm.Extragradient(0.5), options=monotone),
        Pair(algorithms.TsengFBF(0.5, 1.0), rules.ForwardBackwardForward(0.5), split, monotone),
        Pair(algorithms.MalitskyTamFRB(0.4), rules.ForwardReflectedBackward(0.4), split, monotone),
        Pair(algorithms.DouglasRachford(1.0, 1.0), cm.DouglasRachford(1.0), split, monotone, our_start=(1, 1)),
        Pair(algorithms.ChambollePock(2.0, 0.4, 1.0), rules.ChambollePock(2.0, 0.4), split, their_start=(1, 0)),
        Pair(algorithms.DavisYin(1.0, 1.0), rules.DavisYin(1.0), *three),
        Pair(algorithms.AcceleratedProximalPoint(1.0, "function"), rules.AcceleratedProximalPoint(1.0)),
        Pair(algorithms.NesterovFastGradientMethod(1.0), rules.FastGradient(1.0)),
        Pair(
            algorithms.OptimizedGradientMethod(1.0, horizon),
            rules.OptimizedGradient(1.0, horizon),
        ),
        Pair(algorithms.ITEM(M, 1), rules.InformationTheoreticExact(M, 1)),
    ]


def their_points(pair: Pair) -> list[float]:
    """Where AutoLyap's matrices first meet the first term in each step, with every term linear."""
    algorithm, points = pair.algorithm, []
    terms = [term for term, calls in zip(pair.terms, algorithm.m_bar_is, strict=True) for _ in range(calls)]
    slopes = np.diag([SLOPES[term] for term in terms])
    state = np.array(pair.their_start or [1.0] * algorithm.n)
    for k in range(COMPARED_STEPS):
        A, B, C, D = algorithm.get_ABCD(k)
        y = np.linalg.solve(np.eye(len(D)) - D @ slopes, C @ state)
        state = A @ state + B @ slopes @ y
        points.append(y[terms.index("first")])
    return points


def our_points(pair: Pair) -> list[float]:
    """As `their_points`, from the rule."""
    met: list[float] = []

    def gradient(y: Any) -> Any:
        met.append(y.item())
        return SLOPES["first"] * y

    def resolvent(v: Any, length: float) -> Any:
        if "second" in pair.terms:
            return v / (1 + length * SLOPES["second"])
        return gradient(v / (1 + length * SLOPES["first"])) / SLOPES["first"]

    step = bind(pair.rule, Oracle(gradient, resolvent, lambda v, length: v / (1 + length * SLOPES["nonsmooth"])))
    state = tuple(np.array(pair.our_start, dtype=float)[:, None]) if pair.our_start else pair.rule.start(np.ones(1))
    points = []
    for k in range(COMPARED_STEPS):
        met.clear()
        state = step(state, k)
        points.append(met[0])
    return points


def autolyap_arguments(pair: Pair, history: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """What AutoLyap's searches take for the distance to the solution."""
    P, *others = IterationIndependent.LinearConvergence.get_parameters_distance_to_solution(pair.algorithm, h=history)
    p, T, t = others if len(others) == 3 else (None, *others, None)
    solver = SolverOptions(backend="cvxpy", cvxpy_solver="CLARABEL")
    options = {"h": history, "S_equals_T": True, "s_equals_t": True, "remove_C3": True, "verbosity": 0}
    return (pair.problem, pair.algorithm, P, T, p, t), options | {"solver_options": solver}


def autolyap_rate(pair: Pair, history: int, width: float) -> float:
    arguments, options = autolyap_arguments(pair, history)
    with warnings.catch_warnings(action="ignore"):
        outcome = IterationIndependent.LinearConvergence.bisection_search_rho(*arguments, tol=width, **options)
    return outcome["rho"] ** 0.5


def autolyap_converges(pair: Pair, history: int) -> bool:
    """A map asks only whether there is a rate, so one solve will do, and none where a quadratic is unstable."""
    A, B, C, _ = pair.algorithm.get_ABCD(0)
    local_rate = np.abs(np.linalg.eigvals([A + pair.m * B @ C, A + B @ C])).max()
    if local_rate >= 1:
        return False
    arguments, options = autolyap_arguments(pair, history)
    with warnings.catch_warnings(action="ignore"):
        outcome = IterationIndependent.search_lyapunov(*arguments, rho=(1 - MAP_GAP * (1 - local_rate)) ** 2, **options)
    return outcome["status"] == "feasible"


def contest(pair: Pair) -> tuple[Any, Any]:
    """The call that gives our certificate, and the one that gives AutoLyap's rate."""
    ours = functools.partial(cm.certify, pair.rule, M, 1, tolerance=TOLERANCE, **pair.options)
    certificate = ours()
    # AutoLyap bisects on the squared rate, and its history leaves out the step that it always has.
    width = 2 * certificate.rate * TOLERANCE * (1 - certificate.rate)
    return ours, functools.partial(autolyap_rate, pair, certificate.memory - 1, width)


def is_no_looser(ours: cm.Certificate, theirs: float) -> bool:
    return ours.rate <= theirs + TOLERANCE * (1 - theirs)


def race_map(kind: type[cm.Method], algorithm: Any, kappa: float, top_step: float, top_beta: float) -> None:
    steps, betas = np.linspace(top_step / SIDE, top_step, SIDE), np.linspace(0, top_beta, SIDE)
    # Two cells from each row and each column.
    rows, columns = np.arange(SAMPLE) % SIDE, np.random.default_rng(0).permutation(SAMPLE) % SIDE
    sample = [
        Pair(algorithm(*cell), kind(*cell), m=1 / kappa) for cell in zip(steps[rows], betas[columns], strict=True)
    ]
    history = cm.certify(kind(1.0, 0.1), 1 / kappa, 1).memory - 1

    def agree(ours: cm.CertificateMap, theirs: list[bool]) -> bool:
        """At a large κ, AutoLyap misses proofs that pass the exact check. It must find none that we miss."""
        statuses = ours.status[rows, columns]
        alone = [cm.certify(pair.rule, pair.m, 1, tolerance=1).status for pair in sample]
        return statuses.tolist() == alone and (statuses[theirs] == "certified").all()

    race(
        f"{SIDE} × {SIDE} map of {kind.__name__}, κ = {kappa}",
        f"AutoLyap on {SAMPLE} cells",
        functools.partial(cm.certificate_map, kind, 1 / kappa, 1, step_size=steps, beta=betas),
        lambda: [autolyap_converges(pair, history) for pair in sample],
        agree,
        scale=SIDE**2 / SAMPLE,
        rounds=5,
    )


def main() -> None:
    header("AutoLyap's algorithm", "Our rule", "Class", "Our rate", "AutoLyap's", "On linear problems")
    contests = {}
    for pair in pairs():
        np.testing.assert_allclose(our_points(pair), their_points(pair), rtol=1e-9, atol=1e-12, err_msg=pair.name)
        if pair.rule.period is None:
            row(pair.name, pair.rule, "", "none: it changes with k", "not sought", "")
            continue
        ours, theirs = contests[pair.name] = contest(pair)
        certificate = ours()
        kind = " + ".join([certificate.function_class, *(term for term in pair.terms if term != "first")])
        row(
            pair.name,
            pair.rule,
            kind,
            *(f"{rate:.6f}" for rate in (certificate.rate, theirs(), certificate.local_rate)),
        )
    print()
    header(*RACE)
    for name, (ours, theirs) in contests.items():
        race(name, "AutoLyap", ours, theirs, is_no_looser)
    for setting in MAPS:
        race_map(*setting)
