"""The user's own problem, and its form in a script or in an exported site."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ctrl_momentum as cm

MAX_UNKNOWNS = 1000
_MAX_DATA_VALUES = 2_000_000
# A script spells out a problem of up to this many numbers.
_MOST_SPELT_OUT = 5000
_FROM_MATRIX = ("Quadratic", "Game")
_FROM_DATA = ("LeastSquares", "MeanSquaredError", "LogisticRegression", "SoftmaxRegression")


@dataclass(frozen=True, eq=False)
class Given:
    """A problem, the Python that assigns it to `problem`, its name on the page and, if not its usual one, its start."""

    problem: cm.Problem
    code: str
    name: str
    start: Any = None

    def __post_init__(self) -> None:
        problem: Any = self.problem
        if problem.term is not None:
            raise cm.InputError(f"{problem} has a nonsmooth term, which the lab does not draw; use a report")
        values = problem.X.size if hasattr(problem, "X") and not problem.quadratic else 0
        if len(problem.point(self.start)) > MAX_UNKNOWNS or values > _MAX_DATA_VALUES:
            raise cm.InputError(
                f"{problem} is too large to run live (the limits are {MAX_UNKNOWNS:,} unknowns and, for the logistic "
                f"loss, {_MAX_DATA_VALUES:,} values); use report"
            )


def arguments_of(problem: Any) -> dict[str, Any] | None:
    """The dense arrays from which its class builds `problem` again, or None if it is not made of arrays."""
    kind = type(problem).__name__
    if getattr(cm, kind, None) is not type(problem) or kind not in (*_FROM_MATRIX, *_FROM_DATA):
        return None
    if kind in _FROM_DATA:
        arrays = {"X": problem.X, "y": problem.y, "l2": problem.l2}
    elif hasattr(problem.matrix, "matvec"):
        return None
    else:
        arrays = {"hessian" if kind == "Quadratic" else "jacobian": problem.matrix}
    return {name: value.toarray() if hasattr(value, "toarray") else np.asarray(value) for name, value in arrays.items()}


def spelt_out(problem: cm.Problem) -> str | None:
    """The Python that builds a small problem from its numbers alone."""
    arrays = arguments_of(problem)
    if arrays is None or sum(array.size for array in arrays.values()) > _MOST_SPELT_OUT:
        return None
    return f"problem = cm.{type(problem).__name__}({', '.join(repr(array.tolist()) for array in arrays.values())})"
