"""`assess` and `diagnose`: judge a setting on a problem, and say what to set."""

from typing import Any, Unpack

from ctrl_momentum.adapters.api import from_torch
from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.diagnosis import Diagnosis
from ctrl_momentum.advice.network import judge_network
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.checks import InputError, positive
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.schedules import scheduled_names
from ctrl_momentum.networks.problem import TorchProblem
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.progress import Progress
from ctrl_momentum.runs.conditions import (
    DEFAULTS,
    Conditions,
    FurtherConditions,
    every_condition,
    is_set,
    takes_conditions,
)
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.training.schedulers import Schedule
from ctrl_momentum.training.settings import RuleSetting, Setting, TorchSetting


@takes_conditions
def assess(
    method: Method,
    problem: Problem,
    x0: Any = None,
    steps: int | None = None,
    delay: int = 0,
    noise: float = 0.0,
    batch_size: int | None = None,
    seed: int | None = 0,
    *,
    conditions: Conditions | None = None,
    **further: Unpack[FurtherConditions],
) -> Assessment:
    """Judge `method` on `problem`, by its linear model and by running it. The arguments are those of `simulate`.

    Examples
    --------
    >>> found = cm.assess(cm.HeavyBall(0.1, 0.9), cm.Quadratic([1.0]))
    >>> found.verdict, round(found.period, 1), round(found.max_step_size, 6)
    ('ringing', 19.5, 3.8)
    """
    named = every_condition(delay=delay, noise=noise, batch_size=batch_size, seed=seed, **further)
    if isinstance(problem, TorchProblem):
        network, source = _network_under(problem, named)
        return judge_network(_setting(method, network, source), network, source, x0, steps, False, None)
    return Assessment(single(method), *_surveyed(method, problem, x0, named), steps)


@takes_conditions
def diagnose(
    method: Any,
    problem: Problem,
    delay: int = 0,
    batch_size: int | None = None,
    *,
    x0: Any = None,
    steps: int | None = None,
    noise: float = 0.0,
    seed: int | None = 0,
    scheduler: Any = None,
    scheduler_every: int | None = None,
    clip_norm: float | None = None,
    progress: Progress | None = None,
    conditions: Conditions | None = None,
    **further: Unpack[FurtherConditions],
) -> Diagnosis:
    """Say what a method, or a `torch.optim` optimizer, does on `problem`, and recommend settings that work.

    On a `TorchProblem` it trains copies of the model for `steps` steps each (by default 300), once with the user's
    setting and about three times with other step sizes, and gives a `NetworkDiagnosis`.

    Parameters
    ----------
    scheduler, scheduler_every
        The torch optimizer's scheduler, if it is not the one that is found to drive it; and the batches between its
        steps. By default that is an epoch for those that PyTorch documents in epochs, and otherwise 1.
    clip_norm
        The norm that the training loop clips gradients to.
    progress
        Called with the training steps made and their budget. By default, progress shows on standard error.

    Examples
    --------
    >>> found = cm.diagnose(cm.HeavyBall(4.0, 0.9), cm.Quadratic([0.01, 1]))
    >>> found.stable, round(found.max_step_size, 6)
    (False, 3.8)
    >>> found.frameworks["torch"]
    'torch.optim.SGD(model.parameters(), lr=2.71, momentum=0.7)'
    """
    is_torch = hasattr(method, "param_groups")
    if (scheduler or scheduler_every or clip_norm) and not (is_torch and isinstance(problem, TorchProblem)):
        raise InputError("scheduler, scheduler_every and clip_norm need a torch optimizer and a TorchProblem")
    named = every_condition(delay=delay, noise=noise, batch_size=batch_size, seed=seed, **further)
    if isinstance(problem, TorchProblem):
        network, source = _network_under(problem, named)
        setting = _setting(method, network, source, scheduler, scheduler_every, clip_norm)
        diagnosis = judge_network(setting, network, source, x0, steps, True, progress)
        assert isinstance(diagnosis, Diagnosis)
        return diagnosis
    rule = from_torch(method) if is_torch else single(method)
    return Diagnosis(rule, *_surveyed(rule, problem, x0, named), steps)


def _surveyed(
    method: Method, problem: Problem, x0: Any, named: dict[str, Any]
) -> tuple[CurvatureSurvey, GradientSource]:
    source = GradientSource(as_problem(problem), **named)
    scheduled_names(method, source.schedule)
    problem.check_method(method)
    return CurvatureSurvey(problem, source.first_point(method, x0)).completed(), source


def _network_under(problem: TorchProblem, named: dict[str, Any]) -> tuple[TorchProblem, GradientSource]:
    """A network draws its own batches, and is trained from its own weights with its own scheduler."""
    for name in FurtherConditions.__annotations__:
        if is_set(named[name], DEFAULTS[name]):
            raise InputError(
                f"{name} does not apply to a network; for a schedule, give its torch optimizer a scheduler"
            )
    return problem.in_batches(named["batch_size"]), GradientSource(
        problem, delay=named["delay"], noise=named["noise"], seed=named["seed"]
    )


def _setting(
    method: Any,
    problem: TorchProblem,
    source: GradientSource,
    scheduler: Any = None,
    scheduler_every: int | None = None,
    clip_norm: float | None = None,
) -> Setting:
    """The user's optimizer itself; or its rule, where the gradients must be made late or noisy."""
    tensors = problem.tensors
    if hasattr(method, "param_groups"):
        schedule = Schedule.of(method, scheduler, scheduler_every, problem.feed.epoch)
        setting = TorchSetting(schedule, None if clip_norm is None else positive("clip_norm", clip_norm))
        problem = problem.restricted(setting.tensors)
        if not (source.delay or source.noise):
            return setting
        if schedule.scheduler or clip_norm:
            raise InputError("delay and noise cannot be added to a run with a scheduler or clipping; leave them out")
        method, tensors = setting.method(), problem.tensors
    return RuleSetting(problem.arranged(single(method)), tensors, source)
