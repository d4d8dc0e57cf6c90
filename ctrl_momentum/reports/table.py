"""The rows of an assessment's table."""

import math

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.advice.wording import loss_words
from ctrl_momentum.results import readable

#: A label, a value and what follows the value.
Figure = tuple[str, float, str]


def table_rows(found: Assessment) -> list[tuple[str, str]]:
    """A label and a value for each figure that applies. The label says if it holds only for the full batch."""
    rows = [("Method", str(found.method)), ("Problem", repr(found.problem))]
    if found.loss:
        rows.append(("Loss", f"{found.loss}: {loss_words(found.case)}"))
    settings = {"delay": found.delay, "batch size": found.batch_size, "noise": found.noise}
    if any(settings.values()):
        rows.append(("Gradient", ", ".join(f"{name} {value:g}" for name, value in settings.items() if value)))
    if not isinstance(found, NetworkAssessment) and found.prediction.time_scope:
        rows.append(("Figures hold", found.prediction.time_scope))
    figures = _network_figures(found) if isinstance(found, NetworkAssessment) else _loop_figures(found)
    if not isinstance(found, NetworkAssessment):
        rows.append(("Curvature", _curvatures(found)))
    return rows + [(label, readable(value) + unit) for label, value, unit in figures if not math.isnan(value)]


def _curvatures(found: Assessment) -> str:
    def with_error(end: float, error: float) -> str:
        # An error that is under the last digit shown is no news.
        return f"{end:.7g}" + (f" ± {error:.2g}" if error > 1e-7 * abs(end) else "")

    least, greatest = map(with_error, (found.curvature_min, found.curvature_max), found.curvature_uncertainty)
    spectrum = found.terrain.spectrum
    if not spectrum.is_real:
        return spectrum.span
    return f"{least if spectrum.settled or spectrum.complete else 'not known'} to {greatest}"


def _loop_figures(found: Assessment) -> list[Figure]:
    full = ", full batch" if found.batch_size else ""
    in_batches = f", batches of {found.batch_size}" if found.case.has_batch_model else full
    in_mean_square = f", in mean square{in_batches}" if found.batch_size and found.measurement.noise_model else full
    spectrum = found.terrain.spectrum
    figures = [
        ("Condition number", spectrum.condition_number if spectrum.settled else math.nan, ""),
        ("Local rate, predicted", found.predicted_rate, f" per step{in_mean_square}"),
        ("Observed rate", found.observed_rate, " per step"),
        (f"Certified rate{full}", found.certified_rate or math.nan, " per step, in the worst case"),
        (f"Gain margin{full}", found.gain_margin, "×"),
        (f"Phase margin{full}", found.phase_margin, "°"),
        (f"Delay margin{full}", found.delay_margin, " steps"),
        (f"Largest stable step{in_batches}", found.max_step_size, ""),
        ("Predicted floor", found.predicted_floor, " (mean squared distance)"),
        ("Observed floor", found.observed_floor, ""),
    ]
    loop = found.prediction.slowest_loop
    if loop and loop.stable:
        info = loop.step_info()
        figures += [
            (f"Slowest mode's overshoot{full}", info.overshoot, " %"),
            (f"Slowest mode's settling{full}", info.settling_steps, " steps"),
        ]
    return figures


def _network_figures(found: NetworkAssessment) -> list[Figure]:
    training, place = found.training, found.prediction.margin_place
    subject = training.trend_of.removeprefix("the ").capitalize()
    return [
        (f"{subject} at the start", training.trend.start, ""),
        (f"{subject} after {training.steps:,} steps", training.trend.end, ""),
        ("Held-out loss", training.held_out_loss, ""),
        ("Held-out accuracy", 100 * training.held_out_accuracy, " %"),
        ("Mini-batch margin, at the end", found.batch_margin, "×"),
        ("Greatest curvature, at the start", found.curvature_max, ""),
        (f"Gain margin, full batch, {place}", found.gain_margin, "×"),
        (f"Step limit, full batch, {place}", found.max_step_size, ""),
    ]
