"""One figure, predicted and measured, and whether the two agree."""

import math

from ctrl_momentum.experiments.bench import Reading
from ctrl_momentum.results import Result, readable, result

# A measured figure agrees if it is within this share of the predicted one, or within its own uncertainty.
_TOLERANCE = 1e-3
# As for a rate, that uncertainty must be under a tenth of the figure.
_CONCLUSIVE_SHARE = 0.1


@result
class Row(Result):
    """One line of a table. `agrees` is None where a side is missing, and `note` then says why.

    Attributes
    ----------
    source
        Where the prediction comes from: "python-control", "formulas", or "" if there is none.
    curvature
        That of the mode that governs the figure, or NaN.
    scope
        What the figure holds for, if that is less than the run that was asked about.
    """

    figure: str
    predicted: float
    measured: float
    uncertainty: float
    agrees: bool | None
    source: str
    curvature: complex = math.nan
    scope: str = ""
    note: str = ""
    shown = ("figure", "predicted", "measured", "uncertainty", "agrees", "source", "curvature", "scope", "note")


def judged(predicted: float, reading: Reading, scale: float | None = None) -> tuple[bool | None, str]:
    """Whether a measurement bears a prediction out, and if not, why. A `scale` of 0 asks for the same whole number."""
    measured, uncertainty = reading
    if math.isnan(predicted) or math.isnan(measured):
        return None, ""
    if math.isinf(predicted) or math.isinf(measured):
        gap, size = 0.0 if predicted == measured else math.inf, 1.0
    else:
        gap, size = abs(predicted - measured), abs(predicted) if scale is None else scale
    if gap <= _TOLERANCE * size:
        return True, ""
    if gap > uncertainty:
        return False, f"The real optimizer shows {readable(measured)} where the model has {readable(predicted)}."
    # A whole number may be one out where the run passes exactly through its threshold.
    if uncertainty < _CONCLUSIVE_SHARE * size or (scale == 0 and uncertainty <= 1):
        return True, ""
    return None, f"The runs say too little to judge: {readable(measured)} ± {uncertainty:.2g}."
