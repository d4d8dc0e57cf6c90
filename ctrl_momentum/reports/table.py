"""An assessment's two tables, as text: its facts, and each predicted figure beside the measured one."""

import math

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.advice.wording import loss_words
from ctrl_momentum.comparison.rows import Row
from ctrl_momentum.results import readable

#: A label, a value and what follows the value.
Figure = tuple[str, float, str]
HEADINGS = ("", "Predicted", "Measured", "Agrees", "Source")
_LABELS = {
    "rate": "Rate of the run (per step)",
    "floor": "Floor (mean squared distance)",
    "pole_modulus": "Slowest pole's modulus",
    "pole_angle": "Slowest pole's angle (rad)",
    "gain_margin": "Gain margin (×)",
    "phase_margin": "Phase margin (°)",
    "crossover": "Crossover (rad/step)",
    "max_delay": "Longest delay (steps)",
    "overshoot": "Slowest mode's overshoot (%)",
    "settling_steps": "Slowest mode's settling (steps)",
}
_AGREES = {True: "yes", False: "NO", None: "–"}


def side_by_side_rows(assessment: Assessment) -> tuple[list[tuple[str, ...]], list[str]]:
    """The cells under `HEADINGS`, and footnotes: what the figures hold for, and why any is missing or differs."""
    rows = assessment.side_by_side.rows
    remarks = [(f"{row.scope.capitalize()}." * bool(row.scope), row.note) for row in rows]
    footnotes = list(dict.fromkeys(remark for pair in remarks for remark in pair if remark))
    marks = ["".join(f"[{footnotes.index(remark) + 1}]" for remark in pair if remark) for pair in remarks]
    cells = [_cells(row, mark) for row, mark in zip(rows, marks, strict=True)]
    return cells, [f"[{number}] {footnote}" for number, footnote in enumerate(footnotes, 1)]


def _cells(row: Row, marks: str) -> tuple[str, ...]:
    label = f"{_LABELS[row.figure]} {marks}".strip()
    measured = _value(row.measured) + _error(row.measured, row.uncertainty)
    return label, _value(row.predicted), measured, _AGREES[row.agrees], row.source or "–"


def _value(value: float) -> str:
    return "–" if math.isnan(value) else readable(value)


def _error(value: float, error: float, digits: int = 6) -> str:
    """An error that is under the last digit shown is no news."""
    return f" ± {error:.2g}" if value and math.inf > error > 10.0**-digits * abs(value) else ""


def table_rows(assessment: Assessment) -> list[tuple[str, str]]:
    """A label and a value for each figure that applies. The label says if it holds only for the full batch."""
    rows = [("Method", str(assessment.method)), ("Problem", repr(assessment.problem))]
    if assessment.loss:
        rows.append(("Loss", f"{assessment.loss}: {loss_words(assessment.case)}"))
    settings = {"delay": assessment.delay, "batch size": assessment.batch_size, "noise": assessment.noise}
    if any(settings.values()):
        rows.append(("Gradient", ", ".join(f"{name} {value:g}" for name, value in settings.items() if value)))
    if not isinstance(assessment, NetworkAssessment) and assessment.prediction.time_scope:
        rows.append(("Figures hold", assessment.prediction.time_scope))
    figures = _network_figures(assessment) if isinstance(assessment, NetworkAssessment) else _loop_figures(assessment)
    if not isinstance(assessment, NetworkAssessment):
        rows.append(("Curvature", _curvatures(assessment)))
    return rows + [(label, readable(value) + unit) for label, value, unit in figures if not math.isnan(value)]


def _curvatures(assessment: Assessment) -> str:
    ends = zip((assessment.curvature_min, assessment.curvature_max), assessment.curvature_uncertainty, strict=True)
    least, greatest = (f"{end:.7g}{_error(end, error, digits=7)}" for end, error in ends)
    spectrum = assessment.terrain.spectrum
    if not spectrum.is_real:
        return spectrum.span
    return f"{least if spectrum.settled or spectrum.complete else 'not known'} to {greatest}"


def _loop_figures(assessment: Assessment) -> list[Figure]:
    full = ", full batch" if assessment.batch_size else ""
    in_batches = f", batches of {assessment.batch_size}" if assessment.case.has_batch_model else full
    spectrum = assessment.terrain.spectrum
    return [
        ("Condition number", spectrum.condition_number if spectrum.settled else math.nan, ""),
        (f"Certified rate{full}", assessment.certified_rate or math.nan, " per step, in the worst case"),
        (f"Delay margin{full}", assessment.delay_margin, " steps"),
        (f"Largest stable step{in_batches}", assessment.max_step_size, ""),
    ]


def _network_figures(assessment: NetworkAssessment) -> list[Figure]:
    training, place = assessment.training, assessment.prediction.margin_place
    subject = training.trend_of.removeprefix("the ").capitalize()
    return [
        (f"{subject} at the start", training.trend.start, ""),
        (f"{subject} after {training.steps:,} steps", training.trend.end, ""),
        ("Held-out loss", training.held_out_loss, ""),
        ("Held-out accuracy", 100 * training.held_out_accuracy, " %"),
        ("Mini-batch margin, at the end", assessment.batch_margin, "×"),
        ("Greatest curvature, at the start", assessment.curvature_max, ""),
        (f"Gain margin, full batch, {place}", assessment.gain_margin, "×"),
        (f"Step limit, full batch, {place}", assessment.max_step_size, ""),
    ]
