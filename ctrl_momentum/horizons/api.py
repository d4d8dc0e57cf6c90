"""`worst_case`: how badly can a rule do in a given number of steps?"""

import dataclasses
import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.horizons.points import pose
from ctrl_momentum.horizons.probes import feels_tilt, linear_sizes, require_fair_rule
from ctrl_momentum.horizons.program import Solution, solve
from ctrl_momentum.horizons.question import INITIAL_CONDITIONS, MEASURES, Question, Terms
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.schedules import Schedule
from ctrl_momentum.results import Result, readable, result

#: A value is given only if its estimated error is below this share of it.
ACCURACY = 1e-5
#: The solver resolves about eight digits of a square, so one solve shows sizes down to this share of those it assumed.
_RESOLVED = 1e-4
#: The most solves, each scaled by the sizes that the last one found.
_MOST_SOLVES = 5
#: How many of those must find no bound before that is believed.
_CONFIRMATIONS = 3
#: The most horizons on a curve, since each is a solve of its own.
_CURVE_POINTS = 10


@result
class WorstCase(Result, Terms):
    """The worst that a rule can do in so many steps. `plot` draws it against the steps.

    Attributes
    ----------
    value
        The worst of the `measure`: infinite if the `status` is "unbounded", and NaN if it is "inaccurate".
    error
        An estimate of the value's error, from the solver's residuals. It is no proof.
    tight
        Whether some member of the class comes as near as one likes to the value. Otherwise it is an upper bound.
    """

    value: float
    error: float
    _question: Question
    shown = ("method", "function_class", "m", "L", "steps", "status", "value", "error", "explanation")
    stored = ("measure", "initial", "relative_noise", "tight")

    @property
    def status(self) -> str:
        """One of "solved", "unbounded" and "inaccurate"."""
        return "solved" if math.isfinite(self.value) else "inaccurate" if math.isnan(self.value) else "unbounded"

    @property
    def tight(self) -> bool:
        # Points that are monotone and Lipschitz in pairs need not extend to a field that is both.
        return self.status == "solved" and not (self.function_class == "monotone" and math.isfinite(self.L))

    @property
    def explanation(self) -> str:
        """The result in a sentence or two."""
        question = self._question
        conditions = [
            f"After {self.steps} {'step' if self.steps == 1 else 'steps'} from {INITIAL_CONDITIONS[self.initial]}",
            *["under the schedule"] * (question.schedule is not None),
            *["with any convex term behind prox as part of f"] * question.has_prox,
            *[f"with gradients off by up to {100 * self.relative_noise:g} %"] * bool(self.relative_noise),
        ]
        opening = f"{', '.join(conditions)}, {MEASURES[self.measure]}"
        if self.status == "solved":
            return f"{opening} is at most {readable(self.value)}{'' if self.tight else ', which may not be attained'}."
        cause = _cause_of_no_bound(question)
        if self.status == "unbounded":
            return f"{opening} has no bound. {cause}"
        advice = f"It may have none. {cause}" if cause else "Try fewer steps."
        return f"{opening} has no bound that the solver could find to {ACCURACY:g} of itself. {advice}"

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """Up to ten horizons from 1 to `steps`, and the worst case at each. They are solved when first asked for."""
        spread = np.geomspace(1, self.steps, _CURVE_POINTS) if self.steps > _CURVE_POINTS else range(1, self.steps + 1)
        horizons = np.unique(np.round(spread).astype(int))
        earlier = [_solved(dataclasses.replace(self._question, steps=steps))[0] for steps in horizons[:-1]]
        return horizons, np.array([*earlier, self.value])


def worst_case(
    method: Method,
    m: float = 0.0,
    L: float = 1.0,
    steps: int = 10,
    *,
    function_class: str = "smooth",
    measure: str = "value",
    initial: str = "distance",
    relative_noise: float = 0.0,
    schedule: Schedule | None = None,
) -> WorstCase:
    """The worst f(x) − f* after so many steps from |x₀ − x*| ≤ 1, over a whole class of functions in any dimension.

    The rule must be linear, and may change with time. If it calls `prox`, f includes any convex nonsmooth term.
    It needs the extra `pepit`, and takes up to 100 calls in all, or 50 on the monotone class.

    Parameters
    ----------
    m, L
        The least and the greatest curvature. m may be 0, and L may be infinite.
    function_class
        "smooth", for convex functions; "sector", for gradients between m and L times the offset from the
        minimiser; or "monotone", for m-strongly monotone, L-Lipschitz fields. The last two have no values.
    measure
        What is taken at the last iterate: "value", "distance" or "gradient". The norms are not squared.
    initial
        What is at most 1: the start's "distance" or "value"; or "first-call", the distance of the point y₀ at which
        the first call is answered, which suits Douglas–Rachford.
    relative_noise
        Each gradient may be off by this share of its norm, in the worst direction.
    schedule
        As for `simulate`.

    Examples
    --------
    >>> round(1 / cm.worst_case(cm.GradientDescent(1.0), m=0, L=1, steps=10).value, 3)
    42.0
    """
    question = Question(method, m, L, steps, function_class, measure, initial, relative_noise, schedule)
    require_fair_rule(question)
    value, error = _solved(question)
    terms = {field.name: getattr(question, field.name) for field in dataclasses.fields(Terms)}
    return WorstCase(**terms, value=value, error=error, _question=question)


def _solved(question: Question) -> tuple[float, float]:
    """The value and its error. A run that goes many powers of ten further than on quadratics takes several solves."""
    sizes = least_sizes = linear_sizes(question)
    findings_of_no_bound = 0
    for earlier_solves in range(_MOST_SOLVES):
        solution = solve(pose(question, sizes), carefully=earlier_solves > 0)
        if not math.isfinite(solution.value):
            # A bound far above the assumed sizes looks like none, so the solver must say so at larger sizes too.
            findings_of_no_bound += math.isinf(solution.value)
            if findings_of_no_bound == _CONFIRMATIONS and _cause_of_no_bound(question):
                return math.inf, math.nan
            sizes = sizes * np.geomspace(1, 1 / _RESOLVED, len(sizes))
        elif solution.error <= ACCURACY * solution.value:
            return _in_users_units(question, solution)
        else:
            seen = np.sqrt(np.abs(solution.watched))
            sizes = np.fmax(seen, np.maximum(least_sizes, _RESOLVED * sizes))
    return math.nan, math.nan


def _in_users_units(question: Question, solution: Solution) -> tuple[float, float]:
    powers = {"distance": 0, "first-call": 0, "value": 1, "gradient": 2}
    power, share = powers[question.measure] - powers[question.initial], solution.error / (solution.value or 1)
    if question.measure == "value":
        value = solution.value * question.unit**power
        return value, share * value
    value = math.sqrt(solution.value) * question.unit ** (power / 2)
    return value, share * value / 2


def _cause_of_no_bound(question: Question) -> str:
    """What could make the worst case infinite, or "" if nothing can, so that a solver which says so is wrong."""
    if math.isinf(question.L) and any(call.kind == "gradient" for call in question.calls):
        return "With L infinite, a gradient can be of any size."
    if question.initial == "value" and not question.m and question.measure == "distance":
        return "With m = 0, a small value does not bound the distance."
    if feels_tilt(question):
        advice = "" if question.initial == "first-call" or question.relative_noise else '; try initial="first-call"'
        return f"The run depends on the smooth term's gradient at the minimiser, which can be of any size{advice}."
    if (question.has_prox or math.isinf(question.L)) and question.measure != "distance":
        return 'A nonsmooth term can be of any size away from where its own steps land; try measure="distance".'
    return ""
