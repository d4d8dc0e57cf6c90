"""Real runs on linear fields, which tell how to pose a question to the solver."""

import math

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.horizons.question import Question
from ctrl_momentum.methods.calling import Oracle

#: Points that differ by less than this share are one point, reached by two roads.
ROUND_OFF = 1e-11
#: A rule at rest stays this near to its start, even where momentum adds up its round-off.
_AT_REST = 1e-9
#: Enough curvatures to find a run's size to within a small factor.
_CURVATURES = 65
#: Past these sizes, a square or the product of two leaves the range of floats.
_LEAST_SIZE, _GREATEST_SIZE = 1e-60, 1e60


def _visited(question: Question, x0: Array, curvature: Array | float, tilt: float = 0.0) -> Array:
    """The point of each call, then the last iterate, where the gradient is curvature·x + tilt.

    The nonsmooth term has the slope −tilt, so the minimiser is at 0.
    """
    points = []

    def visit(point: Array) -> Array:
        points.append(point + np.zeros_like(x0))
        return points[-1].copy()

    oracle = Oracle(
        lambda y: curvature * visit(y) + tilt,
        lambda v, t: visit((v - t * tilt) / (1 + t * curvature)),
        lambda v, t: visit(v + t * tilt),
    )
    with np.errstate(all="ignore"):
        visit(question.run(oracle, x0)[0])
    return np.array(points)


def require_fair_rule(question: Question) -> None:
    """Refuse a rule whose run depends on where the origin is, or on anything but its states and k."""
    name = type(question.method).__name__
    once, again = (_visited(question, np.ones(1), question.unit / 3) for _ in range(2))
    if not np.array_equal(once, again, equal_nan=True):
        raise NotLinearError(f"two runs of {name} differ; keep what it remembers in its states, and draw nothing")
    at_rest = _visited(question, np.ones(1), 0.0)
    if not np.allclose(at_rest, 1, rtol=0, atol=_AT_REST):
        raise InputError(
            f"{name} leaves x0 though the gradient is zero, so its worst case depends on how far the minimiser is "
            "from the origin. Add any weight decay to m and L instead, and let start() give the state at rest"
        )


def feels_tilt(question: Question) -> bool:
    """Whether the smooth term's gradient at the minimiser, which the nonsmooth term balances, changes the run."""
    if not question.has_prox:
        return False
    moved = _visited(question, np.zeros(1), 0.0, question.unit)
    longest = max(call.length for call in question.calls) * question.unit
    return bool(question.relative_noise or np.abs(moved).max() > ROUND_OFF * longest)


def linear_sizes(question: Question) -> Array:
    """The greatest distance from the minimiser on linear fields: at the start, at each call, and at the end."""
    m, top = question.m, question.L if math.isfinite(question.L) else 2 * question.unit
    curvatures = np.linspace(m, top, _CURVATURES)
    if question.function_class == "monotone":
        curvatures = np.r_[curvatures, m + 1j * np.sqrt(curvatures - m) * np.sqrt(curvatures + m)]
    if noise := question.relative_noise:
        curvatures = np.r_[max(1 - noise, 0) * curvatures, (1 + noise) * curvatures]
    sizes = np.abs(_visited(question, np.ones_like(curvatures), curvatures)).max(axis=1)
    if not sizes.max() < _GREATEST_SIZE:
        raise InputError(
            f"on a quadratic, {question.method} goes over {_GREATEST_SIZE:g} times as far from the minimiser as it "
            "starts; give a smaller step size, or fewer steps"
        )
    return np.r_[1.0, np.maximum(sizes, _LEAST_SIZE)]
