"""The rows of an assessment's table."""

import math

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.advice.wording import loss_words
from ctrl_momentum.results import readable

#: A label, a value and what follows the value.
Figure = tuple[str, float, str]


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
    def with_error(end: float, error: float) -> str:
        # An error that is under the last digit shown is no news.
        return f"{end:.7g}" + (f" ± {error:.2g}" if error > 1e-7 * abs(end) else "")

    least, greatest = map(
        with_error, (assessment.curvature_min, assessment.curvature_max), assessment.curvature_uncertainty
    )
    spectrum = assessment.terrain.spectrum
    if not spectrum.is_real:
        return spectrum.span
    return f"{least if spectrum.settled or spectrum.complete else 'not known'} to {greatest}"


def _loop_figures(assessment: Assessment) -> list[Figure]:
    full = ", full batch" if assessment.batch_size else ""
    in_batches = f", batches of {assessment.batch_size}" if assessment.case.has_batch_model else full
    in_mean_square = (
        f", in mean square{in_batches}" if assessment.batch_size and assessment.measurement.noise_model else full
    )
    spectrum = assessment.terrain.spectrum
    figures = [
        ("Condition number", spectrum.condition_number if spectrum.settled else math.nan, ""),
        ("Local rate, predicted", assessment.predicted_rate, f" per step{in_mean_square}"),
        ("Observed rate", assessment.observed_rate, " per step"),
        (f"Certified rate{full}", assessment.certified_rate or math.nan, " per step, in the worst case"),
        (f"Gain margin{full}", assessment.gain_margin, "×"),
        (f"Phase margin{full}", assessment.phase_margin, "°"),
        (f"Delay margin{full}", assessment.delay_margin, " steps"),
        (f"Largest stable step{in_batches}", assessment.max_step_size, ""),
        ("Predicted floor", assessment.predicted_floor, " (mean squared distance)"),
        ("Observed floor", assessment.observed_floor, ""),
    ]
    loop = assessment.prediction.slowest_loop
    if loop and loop.stable:
        info = loop.step_info()
        figures += [
            (f"Slowest mode's overshoot{full}", info.overshoot, " %"),
            (f"Slowest mode's settling{full}", info.settling_steps, " steps"),
        ]
    return figures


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
