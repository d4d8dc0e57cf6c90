"""A case's predicted figures, paired with the measured ones."""

import math

from ctrl_momentum.advice.measurement import Measurement
from ctrl_momentum.advice.prediction import Prediction
from ctrl_momentum.comparison.rows import Row
from ctrl_momentum.comparison.side_by_side import SideBySide, measured_beside, predicted_rate
from ctrl_momentum.experiments.api import Measured, measure
from ctrl_momentum.linear.measures import FORMULAS


def side_by_side_of(prediction: Prediction, measurement: Measurement) -> SideBySide:
    case = prediction.case
    if not case.has_side_by_side:
        return SideBySide((), None, None, None)
    scopes = prediction.scope, "predicted for a linear stand-in" * bool(prediction.model and not case.has_own_model)
    return SideBySide(
        _rows_of_run(prediction, measurement),
        prediction.slowest_loop,
        prediction.weakest,
        _experiments(prediction, measurement),
        ", ".join(filter(None, scopes)),
    )


def _rows_of_run(prediction: Prediction, measurement: Measurement) -> tuple[Row, ...]:
    case, slowest = prediction.case, prediction.slowest_loop
    if not case.changes_with_time:
        if measurement.ensemble:
            return measurement.ensemble.rows
        if measurement.comparison and not case.source.random:
            return (measurement.comparison.rate_row(slowest),)
    if noise := measurement.noise_model:
        rate = Row("rate", noise.rate, measurement.rate, math.nan, None, FORMULAS, scope="in mean square")
        return rate, Row("floor", prediction.floor, measurement.floor, math.nan, None, FORMULAS)
    # The run is not the one that the prediction is for, so the two are shown and not judged.
    predicted, source = predicted_rate(slowest) if slowest else (math.nan, "")
    return (Row("rate", predicted, measurement.rate, math.nan, None, source, scope=prediction.scope),)


def _experiments(prediction: Prediction, measurement: Measurement) -> Measured | None:
    """Always on the user's own rule, never on a stand-in for it."""
    case, survey = prediction.case, prediction.case.survey
    if not survey.has_minimizer:
        return None
    if measurement.comparison and prediction.weakest:
        loops = prediction.slowest_loop, prediction.weakest
        return measured_beside(*loops, case.problem, measurement.comparison.point, prediction.model_spectrum)
    if measurement.comparison and case.coupling:
        return measurement.comparison.side_by_side.measured
    return measure(case.held, case.problem, case.delay, survey.start)
