"""`tune`: fill in the parameters of a method that the user has left open."""

import math
from typing import Any

from ctrl_momentum.advice.case import why_no_model
from ctrl_momentum.advice.game_tuning import with_game_step
from ctrl_momentum.advice.safety import SAFE_MARGIN, safe_candidates, safe_step
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.methods.base import Method, split_method, with_step
from ctrl_momentum.methods.catalog import METHODS
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.problems.base import Problem


def tune(
    method: str | type[Method],
    problem: Problem,
    x0: Any = None,
    delay: int = 0,
    batch_size: int | None = None,
    **fixed: Any,
) -> Method:
    """A method with the `fixed` parameters, and the rest tuned to `problem` with a gain margin of at least 1.25.

    Parameters
    ----------
    method
        A name from `METHODS`, or a class. Of a class's parameters, only the step size is tuned.

    Examples
    --------
    >>> method = cm.tune("heavy-ball", cm.Quadratic([0.01, 1]))
    >>> round(cm.worst_margins(method, [0.01, 1]).gain, 3)
    1.26
    """
    if isinstance(method, str):
        return _tune_by_name(one_of("method", method, METHODS), problem, x0, delay, batch_size, fixed)
    return _tune_step(method, problem, x0, delay, batch_size, fixed)


def _tune_by_name(
    name: str, problem: Problem, x0: Any, delay: int, batch_size: int | None, fixed: dict[str, Any]
) -> Method:
    """The catalogue's tuning, made safe for the delay and the batches."""
    tuning = METHODS[name]
    # Any range of curvature shows which class the tuning makes.
    kind = type(tuning(1.0, 2.0))
    fixed = _in_own_names(kind, fixed)
    if set(fixed) >= set(kind.parameter_names()):
        return _build(kind, fixed)
    survey = CurvatureSurvey(problem, x0)
    m, L = _curvature_range(survey)
    if survey.turning:
        # The tuning for one curvature has no momentum, which in a game would only add lag.
        return _for_a_game(kind(**split_method(tuning(L, L), fixed)[1]), survey, delay, fixed)
    tuned = kind(**split_method(tuning(m, SAFE_MARGIN * L), fixed)[1])
    step, momentum = kind.step_name(), kind.momentum_name()
    if step is None or step in fixed or not _has_step_limit(tuned, survey):
        return tuned
    # The catalogue's momentum is for prompt, exact gradients. With any others it is searched for too.
    if (delay or batch_size) and momentum and momentum not in fixed and has_single_loop(tuned):

        def family(size: float, beta: float) -> Method:
            return tuned.replace(**{step: size, momentum: beta})

        if candidates := safe_candidates(survey, delay, batch_size, family):
            return candidates[0].method
    safe = safe_step(survey, tuned, delay, batch_size)
    return with_step(tuned, min(getattr(tuned, step), safe)) if safe else tuned


def _tune_step(
    kind: type[Method], problem: Problem, x0: Any, delay: int, batch_size: int | None, fixed: dict[str, Any]
) -> Method:
    """The class with its largest safe step; or with 1/L, where no model says what is safe."""
    fixed, step = _in_own_names(kind, fixed), kind.step_name()
    if step is None or step in fixed:
        return _build(kind, fixed)
    survey = CurvatureSurvey(problem, x0)
    _, L = _curvature_range(survey)
    method = _build(kind, {**fixed, step: 1 / L})
    if survey.turning:
        return _for_a_game(method, survey, delay, fixed)
    if not _has_step_limit(method, survey):
        return method
    if safe := safe_step(survey, method, delay, batch_size):
        # An implicit rule may be safe at any step.
        return with_step(method, safe) if safe < math.inf else method
    raise InputError(f"no {step} makes {kind.__name__} stable here; give one to see how it fails")


def _for_a_game(method: Method, survey: CurvatureSurvey, delay: int, fixed: dict[str, Any]) -> Method:
    is_open = method.step_name() not in (None, *fixed) and not why_no_model(method)
    return with_game_step(method, survey.turning, delay) if is_open and survey.turning else method


def _in_own_names(kind: type[Method], parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with `step_size` and `beta` under the names that this class gives them."""
    renamed = dict(parameters)
    for usual, own in (("step_size", kind.step_name()), ("beta", kind.momentum_name())):
        if usual in renamed and own:
            renamed[own] = renamed.pop(usual)
    return renamed


def _build(kind: type[Method], parameters: dict[str, Any]) -> Method:
    return kind(**split_method(kind, parameters)[1])


def _curvature_range(survey: CurvatureSurvey) -> tuple[float, float]:
    """The curvatures to tune for. Where none is positive nothing converges, and only the scale matters."""
    if turning := survey.turning:
        return turning.least, turning.greatest
    if survey.spectrum.greatest > 0 or (survey.problem.term and survey.at_start.greatest > 0):
        return survey.span
    scale = abs(survey.spectrum.least) or 1.0
    return scale, scale


def _has_step_limit(method: Method, survey: CurvatureSurvey) -> bool:
    return survey.spectrum.greatest > 0 and not why_no_model(method)
