"""`compare`: the model's prediction beside what the optimizer really does."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import whole
from ctrl_momentum.comparison.single_run import Comparison, observe_run
from ctrl_momentum.linear.certainty import slowest_known_mode
from ctrl_momentum.linear.prediction import fixed_point
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.tracing import trace_phases
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.runs.driver import run_rule
from ctrl_momentum.runs.eligibility import gradient_work
from ctrl_momentum.runs.source import GradientSource

if TYPE_CHECKING:
    from ctrl_momentum.comparison.ensemble import EnsembleComparison


def steps_to_show(rate: float, problem: Problem, dimension: int, decades: float = 13, kept: bool = True) -> int:
    """Enough steps for the error to fall by `decades`, within about a second and, if all are `kept`, 100 MB."""
    affordable = max(2e9 / (gradient_work(problem, dimension) + 10 * dimension), 100)
    most = min(5000 if problem.quadratic else 30_000, affordable, 1e7 / dimension if kept else np.inf)
    wanted = 2.3 * decades / np.fmax(abs(1 - rate), 1e-9)
    return int(max(min(max(wanted, 100 if problem.quadratic else 1000), most), 12))


def compare(
    method: Method,
    problem: Problem,
    x0: Any = None,
    steps: int | None = None,
    delay: int = 0,
    noise: float = 0.0,
    batch_size: int | None = None,
    seed: int | None = 0,
    *,
    replace: bool = True,
    runs: int = 200,
) -> "Comparison | EnsembleComparison":
    """Predict a run from the linear model, make the run with the rule itself, and say whether they agree.

    A nonlinear problem is linearised at its minimiser. With `noise` or `batch_size`, `runs` real runs are set
    against the mean-square model. By default, `steps` follows from the predicted rate.

    Examples
    --------
    >>> found = cm.compare(cm.HeavyBall.optimal(0.01, 1), cm.Quadratic([0.01, 1]), x0=[1, 1])
    >>> round(found.predicted_rate, 5), round(found.observed_rate, 5), found.agrees
    (0.81818, 0.81818, True)
    """
    trace_phases(single(method))
    start = as_problem(problem).point(x0)
    source = GradientSource(problem, delay, noise, batch_size, replace, seed=seed)
    if source.random:
        from ctrl_momentum.comparison.ensemble import compare_ensemble
        from ctrl_momentum.noise.second_moments import noise_model

        model = noise_model(method, problem, batch_size, noise, delay, replace=replace, x0=start)
        runs = whole("runs", runs, least=2, most=1e8 / (len(start) * (source.batch_size or 1)))
        if steps is None:
            work = len(start) * (runs * (source.batch_size or 1) + len(start) * getattr(problem, "samples", 0) / 20)
            steps = int(np.clip(min(12 / max(abs(1 - model.rate), 1e-9), 5e8 / work), 200, 3000))
        return compare_ensemble(model, source, start, whole("steps", steps, least=4, most=1e7), runs)
    point = fixed_point(method, problem, start)
    spectrum = problem.spectrum(point)
    rate, _, doubt = slowest_known_mode(method, spectrum, delay)
    run = run_rule(
        method, source, method.start(start), steps_to_show(rate, problem, len(start)) if steps is None else steps
    )
    longer = min(5 * run.steps, steps_to_show(1.0, problem, len(start)))
    # Off quadratics, a run may wander for a long time before it comes near enough for the local rate to hold.
    if steps is None and not problem.quadratic and rate < 1 and run.steps < longer and not run.ended:
        run = run_rule(method, source, method.start(start), longer)
    return Comparison(run, point, spectrum, rate, observe_run(run, point), doubt)
