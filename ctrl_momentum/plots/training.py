"""Figures of real training."""

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.log_diagnosis import LogDiagnosis
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.checks import Array
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, RED, drawing, legend, legend_below, next_colour, title
from ctrl_momentum.training.monitor import TrainingRecord


@drawing.register
def _assessment(assessment: Assessment, ax: Axes) -> None:
    if compared := assessment.ensemble or assessment.comparison:
        compared.plot(ax)
    else:
        assessment.run.plot(ax, kind="gradient")


@drawing.register
def _network(assessment: NetworkAssessment, ax: Axes) -> None:
    trials = getattr(assessment, "trials", None)
    own, winner = (trials.own, trials.winner) if trials else (assessment.training, None)
    for run in (own, *(trials.candidates if trials else ())):
        width = max(run.steps // 30, 1)
        means = np.convolve(_finite(run.losses), np.full(width, 1 / width), "valid")
        role = " (yours)" if run is own else " (recommended)" if run is winner else ""
        score = f"held-out {run.held_out_loss:.3g}" if run.works and len(run.held_out) else run.verdict
        label = f"step {run.step_size:.3g}{role}: {score}"
        ax.plot(np.arange(len(means)) + width / 2, means, color=next_colour(ax), lw=2.2 if role else 1, label=label)
    ax.set(xlabel="step", ylabel="training loss, running mean")
    _loss_axis(ax, np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines]), 1e3 * own.losses[0])
    title(ax, "How does real training go?", assessment.headline)
    legend_below(ax, columns=2)


def _finite(values: Array) -> Array:
    return np.where(np.abs(values) < 1e150, values, np.nan)


def _loss_axis(ax: Axes, values: Array, ceiling: float = np.inf) -> None:
    """A log scale, where the values allow it and span enough to need it."""
    known = values[np.isfinite(values)]
    if len(known) and known.min() > 0 and known.max() > 3 * known.min():
        ax.set(yscale="log", ylim=(known.min() / 1.3, 1.3 * np.fmin(known.max(), ceiling)))


@drawing.register
def _record(record: TrainingRecord, ax: Axes) -> None:
    name = "sharpness of P⁻¹H" if record.preconditioned else "sharpness"
    ax.plot(record.steps, record.sharpness, ".-", color=BLUE, label=f"{name}, full batch")
    if np.isfinite(record.batch_margin).any():
        felt = record.limit / record.batch_margin
        ax.plot(record.steps, felt, ".-", color=GREEN, label="the same with the mini-batches' noise")
    if np.isfinite(record.limit).any():
        ax.plot(record.steps, record.limit, "--", color=RED, label="stability limit")
    ax.plot([], [], color=GREY, label="loss (right axis)")
    ax.set(xlabel="step", ylabel="greatest curvature", ylim=(0, None))
    losses = ax.twinx()
    losses.plot(record.steps, _finite(record.loss), color=GREY, lw=1)
    losses.set(ylabel="loss")
    _loss_axis(losses, _finite(record.loss))
    subject = record.explanation[0] if record.collapsed else "frozen-preconditioner model" * record.preconditioned
    title(ax, "How near is training to the edge of stability?", subject)
    legend_below(ax, columns=2)


@drawing.register
def _log(diagnosis: LogDiagnosis, ax: Axes) -> None:
    facts, rows, has_pole = diagnosis.facts, diagnosis.fitted_rows, not np.isnan(diagnosis.observed_rate)
    steps, values, name = (
        diagnosis.steps[: len(diagnosis.sizes)],
        _finite(diagnosis.sizes),
        "loss" if diagnosis.is_loss else "move",
    )
    fitted_steps = rows.first_step + rows.every * np.arange(len(rows.values))
    if has_pole and diagnosis.modes and not diagnosis.is_loss:
        steps, values, name = fitted_steps, diagnosis.modes.signal[:, -1], "main coordinate"
    ax.plot(steps, values, ".", color=BLUE, ms=3, label="the log", rasterized=True)
    if has_pole and diagnosis.modes:
        ax.plot(fitted_steps, diagnosis.modes.fitted[:, -1], color=RED, lw=1, label="fitted modes")
    if facts.spikes:
        ax.plot(facts.spikes, np.interp(facts.spikes, steps, values), "v", color=RED, label="spike")
    for step, label, colour in ((facts.levelled_at, "levelled off", GREEN), (facts.failed_at, "went wrong", RED)):
        if step > steps[0]:
            ax.axvline(step, color=colour, ls="--", lw=1, label=label)
    _loss_axis(ax, values)
    ax.set(xlabel="step", ylabel=name)
    title(ax, "What did the run do?", diagnosis.explanation[0])
    legend(ax)
