"""Whether the features' sizes are the real trouble."""

import math

import numpy as np

from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.problems.regression import Regression
from ctrl_momentum.problems.spectrum import dense_spectrum
from ctrl_momentum.results import Result, result


@result
class Scaling(Result):
    """What standardising the features would do to the condition number at zero, and so to the number of steps."""

    condition_number: float
    standardised: float
    widest: str
    narrowest: str
    shown = ("condition_number", "standardised", "speed_up", "widest", "narrowest")

    @property
    def speed_up(self) -> float:
        """With well-tuned momentum, the steps go as the root of the condition number."""
        return math.sqrt(self.condition_number / self.standardised)


def scaling_of(survey: CurvatureSurvey) -> Scaling | None:
    """The gain from standardising a problem's features, if it is at least twofold."""
    problem = survey.problem
    if not isinstance(problem, Regression) or len(survey.start) > problem.dense_limit or problem.is_sparse:
        return None
    zero = problem.start
    before = survey.at_start if problem.quadratic or not survey.start.any() else problem.spectrum(zero)
    if not before.condition_number > 4:
        return None
    # At zero every row has the same weight: for softmax, 1/classes on each direction that is not flat.
    weight = 1 / problem.outputs if problem.outputs > 1 else float(np.ravel(problem.row_curvatures(zero))[0])
    ridge, mean = problem.l2 * np.eye(problem.features), problem.X.mean(axis=0)
    moments = problem.X.T @ problem.X / problem.samples
    # A constant column is an intercept, and stays one.
    constant = np.diag(moments) - mean**2 <= 1e-12 * mean**2
    mean[constant] = 0
    moments = np.where(constant[:, None] ^ constant, 0.0, moments - np.outer(mean, mean))
    size = np.sqrt(np.where(np.diag(moments) > 0, np.diag(moments), 1.0))
    hessian = weight * moments / np.outer(size, size) + ridge
    after = dense_spectrum(hessian, problem.flatness).condition_number
    if problem.outputs > 1 and problem.l2:
        # A shift of every class's score is curved by the penalty alone.
        after = float(np.linalg.eigvalsh(hessian)[-1] / problem.l2)
    names = problem.feature_names or tuple(f"column {i}" for i in range(len(size)))
    sizes = np.where(problem.feature_sizes > 0, problem.feature_sizes, np.nan)
    scaling = Scaling(before.condition_number, after, names[np.nanargmax(sizes)], names[np.nanargmin(sizes)])
    return scaling if scaling.speed_up >= 2 else None
