"""`sweep`: one metric over a grid."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, number, one_of, positive, whole
from ctrl_momentum.linear.active_set import require_loops
from ctrl_momentum.linear.loop import MAX_DELAY
from ctrl_momentum.linear.matrices import closed_size
from ctrl_momentum.linear.spectral import as_spectrum, settled_spectrum
from ctrl_momentum.methods.base import Method, split_method, unchecked
from ctrl_momentum.methods.schedules import overruled_names, peak_step, plan, scheduled_names
from ctrl_momentum.methods.tracing import IN_THE_LIMIT, trace_all
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.objective import Objective
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.regression import checked_batch_size
from ctrl_momentum.runs.conditions import DEFAULTS, Conditions, FurtherConditions, is_set, takes_conditions
from ctrl_momentum.runs.driver import MAX_STEPS
from ctrl_momentum.runs.run import Goal
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.sweeps.checkpoint import Checkpoint
from ctrl_momentum.sweeps.execution import PORTABLE_PIECES, pieces_here, run_here, run_on
from ctrl_momentum.sweeps.job import SOURCE_DEFAULTS, Job
from ctrl_momentum.sweeps.metrics import METRICS
from ctrl_momentum.sweeps.plan import plan_for
from ctrl_momentum.sweeps.result import Sweep
from ctrl_momentum.sweeps.tiles import cut_into_tiles

MAX_CELLS = 10**8
MAX_TILES = 10**6


@takes_conditions
def sweep(
    method: type[Method] | Method,
    problem: Any = None,
    metric: str = "rate",
    *,
    x0: Any = None,
    steps: int = 200,
    tol: float = 1e-6,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    conditions: Conditions | None = None,
    **settings: Any,
) -> Sweep:
    """Map one metric over every combination of the settings that are given as arrays.

    Parameters
    ----------
    method
        A class, or a method whose parameters fill in those not given.
    problem
        A problem; for predicted metrics also eigenvalues, or `Spectrum.between(m, L)`. By default, x²/2.
    metric
        Predicted, and the worst over the curvatures: "rate", "gain_margin", "phase_margin", "delay_margin",
        "overshoot", "settling_steps", "noise_variance". Actual: "final_error", the distance to the minimiser after
        `steps`, and "steps_to_tolerance", the updates made before the gradient at the query point first has a
        norm of at most `tol`, at which the run ends. Both are infinite for a run that diverges before its end.
    settings
        The method's parameters, and `curvature` (a factor on the Hessian), `delay`, `noise`, `batch_size` and
        `seed` (0 by default). The other `Conditions` are taken too, but not swept. Under a schedule, a predicted
        metric is that of its peak within `steps`. To sweep a parameter that is scheduled, use `relative`.
    executor
        A `concurrent.futures` executor or a Dask client. By default, every core of this machine.
    checkpoint
        A folder that keeps finished tiles until the sweep ends, so that the same call can go on after a crash.
    progress
        Called with the cells done and their total.

    Examples
    --------
    >>> found = cm.sweep(cm.HeavyBall, cm.Quadratic([1, 9]), step_size=[0.1, 0.25], beta=[0, 0.25, 0.5])
    >>> found.values.shape, found.best().method
    ((2, 3), HeavyBall(step_size=0.25, beta=0.25))
    """
    problem = Quadratic([1.0]) if problem is None else problem
    method = problem.arranged(method) if isinstance(problem, Problem) else method
    settings, further = _split_settings(method, settings)
    job = _job(method, problem, one_of("metric", metric, METRICS), settings, further, x0, steps, tol)
    values = _compute(job, executor, checkpoint, progress)
    fixed = {name: value for name, value in job.fixed.items() if value != SOURCE_DEFAULTS.get(name, ...)}
    if job.goal is not None:
        fixed |= {"steps": job.goal.steps} | ({} if job.goal.tolerance is None else {"tol": job.goal.tolerance})
    subject = repr(problem) if isinstance(problem, Problem) else f"curvature {as_spectrum(problem).span}"
    subject = ", ".join([subject, *_scope(job)])
    return Sweep(
        job.kind.__name__,
        subject,
        metric,
        job.axes,
        fixed,
        values,
        (dataclasses.replace(job, factors={}) if job.factors else job).method_at,
        functools.partial(_predicted_rates, job, problem),
    )


def _split_settings(method: Any, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that may be swept, and the further conditions. A method's own parameter keeps its name."""
    own = getattr(method, "__dataclass_fields__", {})
    names = [name for name in FurtherConditions.__annotations__ if name in settings and name not in own]
    further = {name: settings[name] for name in names if is_set(settings[name], DEFAULTS[name])}
    return {name: value for name, value in settings.items() if name not in names}, further


def _scope(job: Job) -> list[str]:
    """What the values hold for, beyond the problem and the fixed settings."""
    if job.goal is not None:
        return [f"with {name}" if name != "replace" else "without replacement" for name in job.further]
    scope = [] if job.sample_method.period else [IN_THE_LIMIT]
    return scope + ["at the schedule's peak"] * ("schedule" in job.further)


def _job(
    method: Any,
    problem: Any,
    metric: str,
    settings: dict[str, Any],
    further: dict[str, Any],
    x0: Any,
    steps: int,
    tol: float,
) -> Job:
    kind, parameters = split_method(method, {k: v for k, v in settings.items() if k not in SOURCE_DEFAULTS})
    given = {**settings, **parameters}
    swept = [name for name in settings if np.ndim(given[name]) and not (name in parameters and kind.takes_tuple(name))]
    axes = {name: _axis(name, given[name], kind) for name in swept}
    count = math.prod(map(len, axes.values()))
    if count > MAX_CELLS:
        shape = " x ".join(f"{len(values):,}" for values in axes.values())
        raise InputError(f"the grid is {shape} = {count:,} cells; the limit is {MAX_CELLS:,}, so use fewer points")
    if not axes:
        raise InputError("nothing is swept; give at least one setting as an array, such as beta=[0, 0.5, 0.9]")
    fixed = {name: value for name, value in {**SOURCE_DEFAULTS, **given}.items() if name not in axes}
    fixed = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in fixed.items()}
    if "curvature" in fixed:
        fixed["curvature"] = number("curvature", fixed["curvature"])
    if "delay" in fixed:
        fixed["delay"] = whole("delay", fixed["delay"])
    job = Job(kind, metric, axes, fixed, None, None, None, further)
    for name in overruled_names(kind, further.get("schedule")):
        if name in axes:
            raise InputError(
                f"{name} is swept, but the schedule sets it at every step; sweep another parameter, or give factors "
                "on it as relative(schedule)"
            )
    ends = [job.settings_at(tuple(int(pick(v)) for v in axes.values())) for pick in (_least, _greatest)]
    methods = [job.method_of(end) for end in ends]
    if METRICS[metric].predicted:
        if isinstance(problem, Objective) and x0 is not None:
            problem = problem.spectrum(problem.minimizer_from(problem.point(x0)))
        return _predicted_job(_held_at_peak(job, steps), problem, methods[1], ends[1])
    start = GradientSource(as_problem(problem), state0=further.get("state0")).first_point(methods[1], x0)
    if ("curvature" in axes or fixed["curvature"] != 1) and not isinstance(problem, Quadratic):
        raise InputError(f"curvature scales a Quadratic for an actual metric, but the problem is {problem}")
    if metric == "final_error":
        if problem.term is not None and problem.spectrum(problem.minimizer_from(start)).flat:
            raise InputError(f"{problem} has many minimisers, and each cell may reach another; use steps_to_tolerance")
        goal = Goal(start, whole("steps", steps, most=MAX_STEPS), problem.minimizer_from(start))
    else:
        goal = Goal(start, whole("steps", steps, most=MAX_STEPS), 0 * start, positive("tol", tol))
    job = dataclasses.replace(job, problem=problem, goal=goal)
    for end in ends:
        job.source_of(end)
    return job


def _least(values: Array) -> Any:
    return np.argmin(values) if values.dtype != object else 0


def _greatest(values: Array) -> Any:
    return np.argmax(values) if values.dtype != object else len(values) - 1


def _axis(name: str, values: Any, kind: type[Method]) -> Array:
    if np.ndim(values) != 1:
        raise InputError(f"{name} has shape {np.shape(values)}; give a 1-D array for each axis, not a mesh")
    if name in ("delay", "seed", "batch_size"):
        return np.array(
            [None if v is None and name == "batch_size" else whole(name, _if_nearly_whole(v)) for v in values]
        )
    array = np.array(values)
    counts = name not in SOURCE_DEFAULTS and kind.__dataclass_fields__[name].type in (int, "int")
    return array if array.dtype.kind in "bU" or counts else finite(name, array)


def _if_nearly_whole(value: Any) -> Any:
    """`np.geomspace(1, 256, 9)` holds 7.999999999999999, and means 8."""
    is_near = isinstance(value, float) and math.isfinite(value) and math.isclose(value, round(value), rel_tol=1e-12)
    return round(value) if is_near else value


def _held_at_peak(job: Job, steps: int) -> Job:
    """The job with each scheduled parameter fixed as it is at the schedule's peak."""
    if (schedule := job.further.get("schedule")) is None:
        return job
    names, peak = scheduled_names(job.kind, schedule), peak_step(job.sample_method, schedule, whole("steps", steps))
    at_one = unchecked(job.sample_method, **{name: 1.0 for name in names if name in job.axes})
    held = plan(at_one, schedule)(peak)
    fixed = job.fixed | {name: getattr(held, name) for name in names if name not in job.axes}
    return dataclasses.replace(
        job, fixed=fixed, factors={name: getattr(held, name) for name in names if name in job.axes}
    )


def _predicted_job(job: Job, problem: Any, method: Method, greatest: dict[str, Any]) -> Job:
    require_loops(method, problem)
    closed_size(trace_all(method).cycle, whole("delay", greatest["delay"], most=MAX_DELAY))
    for name in ("noise", "seed"):
        if name in job.axes:
            raise InputError(f"{job.metric} does not depend on {name}; sweep it with an actual metric")
    if "batch_size" not in job.axes and greatest["batch_size"] is None:
        # The gain margin is set by the greatest curvature, which always converges.
        spectrum = as_spectrum(problem) if job.metric == "gain_margin" else settled_spectrum(problem)
        return dataclasses.replace(job, spectrum=spectrum)
    if job.metric != "rate" or "curvature" in job.axes or greatest["curvature"] != 1:
        raise InputError("with batch_size, only the rate (in mean square) is predicted, at the problem's own curvature")
    checked_batch_size(as_problem(problem), greatest["batch_size"])
    return dataclasses.replace(job, problem=problem, spectrum=problem.spectrum())


def _compute(job: Job, executor: Any, folder: Any, progress: Callable[[int, int], None] | None) -> Array:
    is_portable = executor is not None or folder is not None
    plan = plan_for(job, is_portable)
    apart = job.cells_apart(plan.together)
    if apart > MAX_TILES:
        raise InputError(f"this grid has {apart:,} cells that must be computed one by one; the limit is {MAX_TILES:,}")
    tiles = cut_into_tiles(plan, PORTABLE_PIECES if is_portable else pieces_here(plan))
    values, waiting, done = np.empty(job.shape), dict(enumerate(tiles)), 0
    store = None if folder is None else Checkpoint(Path(folder), job, tiles)

    def take(tile: int, computed: Array) -> None:
        nonlocal done
        values[waiting.pop(tile)] = computed
        done += computed.size

    def finished(tile: int, computed: Array) -> None:
        if store:
            store.save(tile, computed)
        take(tile, computed)
        if progress:
            progress(done, values.size)

    for tile, computed in store.load() if store else ():
        take(tile, computed)
    if progress:
        progress(done, values.size)
    if executor is None:
        run_here(plan, dict(waiting), finished)
    else:
        run_on(executor, plan, dict(waiting), finished)
    if store:
        store.discard()
    return values


def _predicted_rates(job: Job, problem: Any) -> Array | None:
    if job.goal is not None and "schedule" in job.further:
        return None
    random = ("noise", "batch_size", "seed")
    axes = {name: values for name, values in job.axes.items() if name not in random}
    fixed = {**job.fixed, **{name: SOURCE_DEFAULTS[name] for name in random}}
    try:
        require_loops(job.sample_method, problem)
        spectrum = job.spectrum or problem.spectrum(problem.minimizer_from(job.goal and job.goal.x0))
        plain = Job(job.kind, "rate", axes, fixed, None, spectrum, None)
        delay = whole("delay", np.max({**fixed, **axes}["delay"]), most=MAX_DELAY)
        closed_size(visible_phases(plain.method_at((0,) * len(axes))), delay)
    except InputError:
        return None
    spread = tuple(np.newaxis if name in random else slice(None) for name in job.axes)
    return np.broadcast_to(_compute(plain, None, None, None)[spread], job.shape)
