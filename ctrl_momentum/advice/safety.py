"""Steps and momenta that keep a safe distance from instability, by the linear model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.advice.case import can_solve_batch_model, has_known_modes
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.checks import Array
from ctrl_momentum.limits import noise_gain
from ctrl_momentum.linear.spectral import mode_rates
from ctrl_momentum.linear.step_limit import stable_step_limit
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.methods.momentum import HeavyBall, best_quadratic_rate
from ctrl_momentum.noise.second_moments import NoiseModel, noise_model
from ctrl_momentum.problems.regression import checked_batch_size

#: The gain margin of every tuning: the curvature may be a quarter greater than it was measured to be.
SAFE_MARGIN = 1.25
# The noise floor grows as 1/(1 − step/limit), so mini-batch steps stay further back.
_BATCH_MARGIN = 2.0
# Round-off must not leave a margin just short of the one promised.
_JUST_INSIDE = 1 - 1e-9
#: A run is noise-limited when its floor leaves more than this share of the loss that there was to gain.
FLOOR_SHARE = 0.05
# A tuning aims a little under that, so that it is not itself called noise-limited.
_AIMED_FLOOR_SHARE = 0.9 * FLOOR_SHARE
# A start near the minimiser has almost nothing to gain, and would otherwise cut the step to nothing.
_DEEPEST_CUT = 1e-3
# No eigenvalue of softmax's Hessian in one row's scores is above a half.
_MOST_SOFTMAX_CURVATURE = 0.5
# With batches or noise each momentum costs a mean-square model, so fewer are tried.
_MOMENTA, _MOMENTA_WITH_BATCHES = 13, 5
# Each step's poles cost the cube of the delay, so fewer are tried at a long one.
_STEPS, _STEPS_AT_LONG_DELAY, _LONG_DELAY = 24, 4, 50
# With delay the fastest step is well below the safe one, so the search goes down to this share of it.
_LEAST_STEP_SHARE = 0.02
# Rates that differ by less than this share of 1 − rate differ only by round-off.
_SAME_RATE = 1e-6

#: Makes a method from a step size and a momentum.
Family = Callable[[float, float], Method]


class Candidate(NamedTuple):
    """A setting, and its local rate."""

    rate: float
    method: Method


def batch_limit(
    survey: CurvatureSurvey, method: Method, delay: int, batch_size: int | None, replace: bool = True
) -> float:
    """The largest step that is stable in mean square, at the start and at the minimiser. It is an estimate where
    the exact model is too dear."""
    if (rows := checked_batch_size(survey.problem, batch_size)) is None:
        return np.inf
    if not can_solve_batch_model(survey):
        return _estimated_batch_limit(survey, method, delay, rows)
    models = (
        noise_model(method, problem, batch_size, delay=delay, replace=replace) for problem in survey.local_problems
    )
    return min(model.max_step_size for model in models)


def _estimated_batch_limit(survey: CurvatureSurvey, method: Method, delay: int, batch_size: int) -> float:
    """A row's own curvature, shared out over its batch, is noise that the loop amplifies by its noise gain."""
    full_batch_limit = stable_step_limit(method, survey.span, delay)
    if not 0 < full_batch_limit < np.inf:
        return full_batch_limit
    problem: Any = survey.problem.smooth
    weights = _MOST_SOFTMAX_CURVATURE if problem.outputs > 1 else problem.row_curvatures(survey.start)
    row_curvatures = weights * (problem.X * problem.X).sum(axis=1)
    noise = row_curvatures @ row_curvatures / row_curvatures.sum() / batch_size
    amplification = noise_gain(with_step(method, full_batch_limit), survey.span[1])
    return full_batch_limit / (1 + noise * amplification)


def floor_share(model: NoiseModel, start: Array) -> float:
    """A noise model's floor on the loss, as a share of what there is to gain from `start`."""
    return model.loss_floor / (model.excess_loss(start) + 1e-300)


def safe_step(survey: CurvatureSurvey, method: Method, delay: int, batch_size: int | None, noise: float = 0.0) -> float:
    """The largest step that keeps the safe margins, and a noise floor well below the start."""
    for_full_batch = stable_step_limit(method, survey.span, delay) / SAFE_MARGIN
    for_batches = batch_limit(survey, method, delay, batch_size) / _BATCH_MARGIN
    step = min(for_full_batch, for_batches) * _JUST_INSIDE
    has_known_floor = can_solve_batch_model(survey) if batch_size else noise and has_known_modes(survey)
    if not (0 < step < np.inf and survey.has_minimizer and has_known_floor):
        return step
    model = noise_model(with_step(method, step), survey.problem, batch_size, noise, delay, x0=survey.start)
    # The floor falls at least in proportion to the step.
    cut = _AIMED_FLOOR_SHARE / (floor_share(model, survey.start) + 1e-300)
    return step * float(np.clip(cut, _DEEPEST_CUT, 1))


def safe_candidates(
    survey: CurvatureSurvey,
    delay: int = 0,
    batch_size: int | None = None,
    family: Family = HeavyBall,
    most_momentum: float = 1.0,
    noise: float = 0.0,
) -> list[Candidate]:
    """Safe tunings over a range of momenta, each with its best step, fastest first."""
    m, L = survey.span
    optimal_momentum = best_quadratic_rate(m, SAFE_MARGIN * L) ** 2
    momenta = _momenta_up_to(
        min(optimal_momentum, most_momentum), _MOMENTA_WITH_BATCHES if batch_size or noise else _MOMENTA
    )
    step_shares = np.geomspace(1, _LEAST_STEP_SHARE, _STEPS if delay < _LONG_DELAY else _STEPS_AT_LONG_DELAY)
    candidates = []
    for momentum in momenta:
        method = family(1 / L, momentum)
        steps = safe_step(survey, method, delay, batch_size, noise) * step_shares
        if steps[0] > 0:
            rates = mode_rates(with_step(method, steps[:, None]), np.array([m, L]), delay).max(axis=1)
            # Among steps with one rate, as heavy ball has many of, the largest leaves the transient soonest.
            best = int(np.argmax(rates <= rates.min() + _SAME_RATE * (1 - rates.min())))
            candidates.append(Candidate(float(rates[best]), family(_rounded_down(steps[best], digits=3), momentum)))
    return sorted(candidates, key=lambda candidate: candidate.rate)


def _momenta_up_to(most: float, count: int) -> list[float]:
    """Momenta that are short to type, evenly spaced in the logarithm of their memory, 1/(1 − β)."""
    gaps = np.geomspace(1, 1 - most, count)
    return sorted({round(1 - _rounded_down(gap, digits=2), 14) for gap in gaps})


def _rounded_down(value: float, digits: int) -> float:
    unit = 10.0 ** (np.floor(np.log10(value)) + 1 - digits)
    # The nudge keeps round-off from taking a whole unit off a value that is already round.
    units = np.floor(value / unit * (1 + 1e-12))
    return float(f"{units * unit:.{digits}g}")
