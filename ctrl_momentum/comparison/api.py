"""`compare`: the model's prediction beside what the optimizer really does."""

from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError, whole
from ctrl_momentum.comparison.onset import linear_onset
from ctrl_momentum.comparison.single_run import Comparison
from ctrl_momentum.linear.active_set import coupled_rate, why_coupled
from ctrl_momentum.linear.certainty import slowest_known_mode
from ctrl_momentum.linear.loop import MAX_DELAY
from ctrl_momentum.linear.rest_point import fixed_point
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.schedules import length_of, plan, scheduled_names
from ctrl_momentum.methods.tracing import IN_THE_LIMIT, trace_step
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.runs.conditions import Conditions, FurtherConditions, every_condition, takes_conditions
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.source import GradientSource

if TYPE_CHECKING:
    from ctrl_momentum.comparison.ensemble import EnsembleComparison

# A run under a schedule has at least as many steps as `simulate` makes.
_SCHEDULED_STEPS = 200


def steps_to_show(rate: float, problem: Problem, dimension: int, decades: float = 13, kept: bool = True) -> int:
    """Enough steps for the error to fall by `decades`, within about a second and, if all are `kept`, 100 MB."""
    affordable = max(2e9 / (problem.gradient_work(dimension) + 10 * dimension), 100)
    most = min(5000 if problem.quadratic else 30_000, affordable, 1e7 / dimension if kept else np.inf)
    wanted = 2.3 * decades / np.fmax(abs(1 - rate), 1e-9)
    return int(max(min(max(wanted, 100 if problem.quadratic else 1000), most), 12))


@takes_conditions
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
    runs: int = 200,
    conditions: Conditions | None = None,
    **further: Unpack[FurtherConditions],
) -> "Comparison | EnsembleComparison":
    """Predict a run from the linear model, make the run with the rule itself, and say whether they agree.

    It takes every condition that `simulate` does. A nonlinear problem is linearised at its minimiser. With `noise`
    or `batch_size`, `runs` real runs are set against the mean-square model. By default, `steps` follows from the
    predicted rate, or from the schedule.

    Examples
    --------
    >>> found = cm.compare(cm.HeavyBall.optimal(0.01, 1), cm.Quadratic([0.01, 1]), x0=[1, 1])
    >>> round(found.predicted_rate, 5), round(found.observed_rate, 5), found.agrees
    (0.81818, 0.81818, True)
    """
    named = every_condition(delay=delay, noise=noise, batch_size=batch_size, seed=seed, **further)
    source = GradientSource(as_problem(problem), **named)
    start = source.first_point(single(method), x0)
    if source.random:
        return compare_noisy(method, source, start, steps, runs)
    return compare_exact(method, source, start, steps)


def compare_exact(method: Method, source: GradientSource, start: Array, steps: int | None) -> Comparison:
    """`compare` for a run with no noise."""
    problem, point = source.problem, rest_point(method, source, start)
    spectrum = problem.spectrum(point)
    steps = scheduled_steps(method, source) if steps is None else whole("steps", steps)
    rate, doubt, scope = _late_rate(method, source, point, spectrum, steps)
    # A rate is read from whole periods, and takes a hundred of them or so.
    least = min(100 * (method.period or 1), steps_to_show(1.0, problem, len(start)))
    usual = max(steps_to_show(rate, problem, len(start)), least)
    run = run_rule(method, source, source.state_from(method, start), usual if steps is None else steps)
    longer = min(5 * run.steps, steps_to_show(1.0, problem, len(start)))
    # Off quadratics, a run may wander for a long time before it comes near enough for the local rate to hold.
    if steps is None and not problem.quadratic and rate < 1 and run.steps < longer and not run.ended:
        run = run_rule(method, source, source.state_from(method, start), longer)
    if problem.term is not None and spectrum.flat:
        point = problem.minimizer_near(start, run.final)
        spectrum = problem.spectrum(point)
        rate, doubt, scope = _late_rate(method, source, point, spectrum, steps)
    return Comparison(run, point, spectrum, rate, doubt, scope, linear_onset(run, point))


def compare_noisy(
    method: Method, source: GradientSource, start: Array, steps: int | None, runs: int
) -> "EnsembleComparison":
    """`compare` for runs with noise or mini-batches."""
    from ctrl_momentum.comparison.ensemble import compare_ensemble
    from ctrl_momentum.noise.second_moments import noise_model_at

    model = noise_model_at(method, source, rest_point(method, source, start))
    runs = whole("runs", runs, least=2, most=1e8 / (len(start) * (source.batch_size or 1)))
    steps = scheduled_steps(method, source) if steps is None else steps
    if steps is None:
        work = len(start) * (runs * (source.batch_size or 1) + len(start) * getattr(source.problem, "samples", 0) / 20)
        rate = model.rate if model.is_steady else 0.99
        steps = int(np.clip(min(12 / max(abs(1 - rate), 1e-9), 5e8 / work), 200, 3000))
    return compare_ensemble(model, start, whole("steps", steps, least=4, most=1e7), runs)


def scheduled_steps(method: Method, source: GradientSource) -> int | None:
    """How long a run under the schedule is by default: to the end of its longest curve. None with no schedule."""
    curves = scheduled_names(method, source.schedule).values()
    return max((max(length_of(curve), _SCHEDULED_STEPS) for curve in curves), default=None)


def rest_point(method: Method, source: GradientSource, start: Array) -> Array:
    """The point to linearise about. A rule that is not linear is refused here."""
    trace_step(method, 0)
    source.problem.check_method(method)
    whole("delay", source.delay, most=MAX_DELAY)
    try:
        return fixed_point(method, source.problem, start)
    except NotLinearError:
        if method.period:
            raise
        # The rule has no limit, but each of its steps still has a model.
        return source.problem.minimizer_from(start)


def _late_rate(
    method: Method, source: GradientSource, point: Array, spectrum: Spectrum, steps: int | None
) -> tuple[float, str, str]:
    """The predicted rate at the end of the run, why it is not known, and the steps that it holds for."""
    scopes = [] if method.period else [IN_THE_LIMIT]
    if source.schedule is not None and steps:
        method = plan(method, source.schedule)(steps - 1)
        scopes.append(f"with the schedule held as at step {steps - 1}")
    try:
        if why_coupled(method, source.problem, point):
            rate, doubt = coupled_rate(method, cast(Composite, source.problem), point, source.delay), ""
        else:
            rate, _, doubt = slowest_known_mode(method, spectrum, source.delay)
    except NotLinearError as error:
        if method.period:
            raise
        return np.nan, str(error), ""
    return rate, doubt, ", ".join(scopes)
