"""Settings that keep a safe distance from instability."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import InputError, NoMinimizerError, one_of
from ctrl_momentum.limits import max_step_size, noise_gain
from ctrl_momentum.linear.spectral import mode_rates, stable_step_limit
from ctrl_momentum.methods.base import Method, split_method, with_step
from ctrl_momentum.methods.catalog import METHODS
from ctrl_momentum.methods.momentum import HeavyBall, best_quadratic_rate
from ctrl_momentum.methods.tracing import is_linear
from ctrl_momentum.noise.sampling import MAX_SAMPLED_UNKNOWNS
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.regression import checked_batch_size
from ctrl_momentum.problems.spectrum import Spectrum

SAFE_MARGIN = 1.25
# The noise floor grows as 1/(1 − step/limit), so mini-batch steps stay further back.
BATCH_MARGIN = 2.0
#: A run is noise-limited when its floor leaves more than this share of the loss that there was to gain.
FLOOR_SHARE = 0.05
# Softmax's mini-batch model takes some thousands of passes of rows × unknowns² multiplications.
_MOST_SOFTMAX_WORK = 3e7


class Terrain:
    """A problem's curvature at a start and at its minimiser, where it has one."""

    def __init__(self, problem: Problem, x0: Any = None) -> None:
        self.problem, self.start = as_problem(problem), problem.point(x0)

    def surveyed(self) -> "Terrain":
        """Itself, with both curvatures found now, so that any complaint about the problem comes at once."""
        _ = self.at_start, self.at_minimizer
        return self

    @cached_property
    def at_start(self) -> Spectrum:
        return self.problem.spectrum(self.start)

    @cached_property
    def _at_rest(self) -> tuple[Spectrum | None, str]:
        if self.problem.quadratic:
            return self.at_start, ""
        try:
            return self.problem.spectrum(self.problem.minimizer_from(self.start)), ""
        except NoMinimizerError as error:
            return None, str(error)

    @property
    def at_minimizer(self) -> Spectrum | None:
        return self._at_rest[0]

    @property
    def no_minimizer(self) -> str:
        """Why there is no minimiser, or "" if there is one."""
        return self._at_rest[1]

    @property
    def spectrum(self) -> Spectrum:
        """The curvature at the minimiser, or at the start if there is none."""
        return self.at_minimizer or self.at_start

    @property
    def governing(self) -> Spectrum:
        """The curvature that rates and margins refer to. Away from a minimiser, negative curvature is no fault."""
        return self.spectrum if self.at_minimizer or self.spectrum.greatest <= 0 else self.spectrum.positive()

    @property
    def span(self) -> tuple[float, float]:
        """The least positive curvature at the minimiser, and the greatest at either place, with its uncertainty."""
        curved = self.spectrum.positive()
        greatest = max(found.greatest + found.uncertainty[1] for found in (self.spectrum, self.at_start))
        greatest = max(greatest, getattr(self.problem, "steepest", 0.0))
        # A network's least positive curvature is not known, and is surely far below its greatest.
        unknown = self.spectrum.negative and not self.spectrum.complete
        return min(curved.least, greatest / 1000) if unknown else curved.least, greatest

    def batch_limit(self, method: Method, delay: int, batch_size: int | None) -> float:
        """The largest step that is stable in mean square, at the start and at the minimiser. It is an estimate
        unless the problem `models_batches`."""
        if (size := checked_batch_size(self.problem, batch_size)) is None:
            return np.inf
        if not self.models_batches:
            return self._rough_batch_limit(method, delay, size)
        return min(max_step_size(method, place, delay, batch_size) for place in self._sampled)

    @property
    def models_batches(self) -> bool:
        """Whether the exact mean-square model of mini-batches can be solved in seconds."""
        problem: Any = self.problem
        work = problem.samples * len(self.start) ** 2 if getattr(problem, "outputs", 1) > 1 else 0
        return len(self.start) <= MAX_SAMPLED_UNKNOWNS and work <= _MOST_SOFTMAX_WORK

    def _rough_batch_limit(self, method: Method, delay: int, batch_size: int) -> float:
        """A row's own curvature, shared out over its batch, is noise that the loop amplifies by its noise gain."""
        problem: Any = self.problem
        weights = 0.5 if problem.outputs > 1 else problem.row_curvatures(self.start)
        own = weights * (problem.X * problem.X).sum(axis=1)
        limit = stable_step_limit(method, self.span, delay)
        if not 0 < limit < np.inf:
            return limit
        noise = own @ own / own.sum() / batch_size * noise_gain(with_step(method, limit), self.span[1])
        return limit / (1 + noise)

    @cached_property
    def _sampled(self) -> list[Problem]:
        """The problem, where it has a minimiser; and its linearisation at the start, where that differs."""
        problem: Any = self.problem
        places = [] if self.at_minimizer is None else [problem]
        if not problem.quadratic:
            places.append(problem.linearised(self.start))
        return places

    def safe_step(self, method: Method, delay: int, batch_size: int | None) -> float:
        """The largest step that keeps the safe margins, and a noise floor well below the start."""
        limit = stable_step_limit(method, self.span, delay)
        step = min(limit / SAFE_MARGIN, self.batch_limit(method, delay, batch_size) / BATCH_MARGIN) * (1 - 1e-9)
        if batch_size is None or self.at_minimizer is None or not step or not self.models_batches:
            return step
        from ctrl_momentum.noise.second_moments import noise_model

        model = noise_model(with_step(method, step), self.problem, batch_size, delay=delay, x0=self.start)
        # The floor falls at least in proportion to the step.
        return step * float(np.clip(0.9 * FLOOR_SHARE / (self.floor_share(model) + 1e-300), 1e-3, 1))

    def floor_share(self, model: Any) -> float:
        """A noise model's floor on the loss, as a share of what there is to gain from the start."""
        return model.loss_floor / (model.excess_loss(self.start) + 1e-300)


def _rounded_down(value: float, digits: int) -> float:
    unit = 10.0 ** (np.floor(np.log10(value)) + 1 - digits)
    return float(f"{np.floor(value / unit * (1 + 1e-12)) * unit:.{digits}g}")


def safe_candidates(
    terrain: Terrain,
    delay: int = 0,
    batch_size: int | None = None,
    kind: Callable[[float, float], Method] = HeavyBall,
    most_momentum: float = 1.0,
) -> list[tuple[float, Method]]:
    """Safe tunings over a range of momenta, each with its best step and its local rate, fastest first."""
    m, L = terrain.span
    most = min(best_quadratic_rate(m, SAFE_MARGIN * L) ** 2, most_momentum)
    gaps = np.geomspace(1, 1 - most, 5 if batch_size else 13)
    found = []
    for beta in sorted({round(1 - _rounded_down(gap, 2), 14) for gap in gaps}):
        unit = kind(1 / L, beta)
        steps = terrain.safe_step(unit, delay, batch_size) * np.geomspace(1, 0.02, 24 if delay < 50 else 4)
        if steps[0] > 0:
            rates = mode_rates(with_step(unit, steps[:, None]), np.array([m, L]), delay).max(axis=1)
            # Among steps with one rate, as heavy ball has many of, the largest leaves the transient soonest.
            best = int(np.argmax(rates <= rates.min() + 1e-6 * (1 - rates.min())))
            found.append((float(rates[best]), kind(_rounded_down(steps[best], 3), beta)))
    return sorted(found, key=lambda pair: pair[0])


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
    tuning = METHODS[one_of("method", method, METHODS)] if isinstance(method, str) else None
    kind: Any = type(tuning(1.0, 2.0)) if tuning else method
    step, momentum = kind.step_name(), kind.momentum_name()
    fixed = dict(fixed)
    for usual, own in (("step_size", step), ("beta", momentum)):
        if usual in fixed and own:
            fixed[own] = fixed.pop(usual)
    if set(fixed) >= set(kind.parameter_names()) or (tuning is None and (step is None or step in fixed)):
        return kind(**split_method(kind, fixed)[1])
    terrain = Terrain(problem, x0)
    m, L = terrain.span if terrain.spectrum.greatest > 0 else (abs(terrain.spectrum.least) or 1.0,) * 2
    if tuning:
        base = tuning(m, SAFE_MARGIN * L)
        tuned = kind(**split_method(base, fixed)[1])
    else:
        tuned = kind(**split_method(kind, {**fixed, step: 1 / L})[1])
    if step is None or step in fixed or terrain.spectrum.greatest <= 0 or not (is_linear(tuned) or tuned.period > 1):
        return tuned
    if (delay or batch_size) and tuning and momentum and momentum not in fixed and tuned.period == 1:

        def build(size: float, beta: float) -> Method:
            return tuned.replace(**{step: size, momentum: beta})

        if candidates := safe_candidates(terrain, delay, batch_size, build):
            return candidates[0][1]
    safe = terrain.safe_step(tuned, delay, batch_size)
    if tuning and not safe:
        return tuned
    if not safe:
        raise InputError(f"no {step} makes {kind.__name__} stable here; give one to see how it fails")
    return with_step(tuned, min(getattr(tuned, step), safe) if tuning else safe)
