"""Figures of real training."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.log_diagnosis import LogDiagnosis
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.plots.canvas import GREEN, GREY, RED, bounded, drawing
from ctrl_momentum.plots.naming import traits_of, without
from ctrl_momentum.plots.overlay import Layer, join
from ctrl_momentum.plots.ticks import plain_log_ticks
from ctrl_momentum.training.monitor import TrainingRecord

# A linear axis reaches this many times the usual sharpness. A dead network's is next to 0, so a log axis is cut too.
_MOST_LINEAR, _WIDEST_SPAN = 20, 1e12


@drawing.register
def _assessment(assessment: Assessment, ax: Axes, label: str | None = None) -> None:
    if compared := assessment.ensemble or assessment.comparison:
        compared.plot(ax, label=label)
    else:
        assessment.run.plot(ax, kind="gradient", label=label)


@drawing.register
def _network(assessment: NetworkAssessment, ax: Axes) -> None:
    trials = getattr(assessment, "trials", None)
    own, winner = (trials.own, trials.winner) if trials else (assessment.training, None)
    others = without(traits_of(assessment.method), assessment.method.step_name())
    for run in (own, *(trials.candidates if trials else ())):
        width = max(run.steps // 30, 1)
        means = np.convolve(bounded(run.losses), np.full(width, 1 / width), "valid")
        role = " (yours)" if run is own else " (recommended)" if run is winner else ""
        score = f"held-out {run.held_out_loss:.3g}" if run.works and len(run.held_out) else run.verdict
        traits = {"step_size": float(f"{run.step_size:.3g}"), "remark": assessment.headline}
        layer = join(ax, "training losses", "How does real training go?", {**others, **traits})
        layer.summary = score + role
        layer.plot(ax, np.arange(len(means)) + width / 2, means, lw=2.2 if role else 1)
    ax.set(xlabel="step", ylabel="training loss, running mean")
    _loss_axis(ax, ceiling=1e3 * own.losses[0])
    layer.finish()


def _loss_axis(ax: Axes, lines: list[Line2D] | None = None, ceiling: float = np.inf) -> None:
    """A log scale, where the values allow it and span enough to need it."""
    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in lines or ax.lines])
    known = values[np.isfinite(values)]
    if len(known) and known.min() > 0 and known.max() > 3 * known.min():
        ax.set(yscale="log", ylim=(known.min() / 1.3, 1.3 * np.fmin(known.max(), ceiling)))
    elif ax.get_yscale() == "log":
        ax.set_yscale("linear")
        ax.autoscale(axis="y")


@drawing.register
def _record(record: TrainingRecord, ax: Axes, label: str | None = None) -> None:
    name = "sharpness of P⁻¹H" if record.preconditioned else "sharpness"
    remark = record.explanation[0] if record.collapsed else "frozen-preconditioner model" * record.preconditioned
    layer = join(ax, "sharpness", "How near is training to the edge of stability?", {"remark": remark}, label)
    layer.plot(ax, record.steps, record.sharpness, ".-", label=f"{name}, full batch", role=name)
    if np.isfinite(record.batch_margin).any():
        words = "the same with the mini-batches' noise"
        layer.plot(ax, record.steps, record.limit / record.batch_margin, "x-", color=GREEN, label=words, role=words)
    if np.isfinite(record.limit).any():
        layer.plot(ax, record.steps, record.limit, "--", color=RED, label="stability limit", role="stability limit")
    layer.plot(ax, [], [], ":", color=GREY, label="loss (right axis)", role="loss (right axis)")
    ax.set(xlabel="step", ylabel="greatest curvature")
    _curvature_axis(ax, layer, record)
    if layer.is_alone:
        layer.sheet.kept["losses"] = ax.twinx()
    losses = layer.sheet.kept["losses"]
    layer.plot(losses, record.steps, bounded(record.loss), ":", color=GREY)
    losses.set(ylabel="loss")
    _loss_axis(losses)
    plain_log_ticks(losses.yaxis)
    layer.finish()


def _curvature_axis(ax: Axes, layer: Layer, record: TrainingRecord) -> None:
    """Linear from 0, unless that would flatten the sharpness: the limit grows without bound as a schedule ends."""
    known = layer.sheet.kept["sharpness"] = np.r_[layer.sheet.kept.get("sharpness", []), record.sharpness]
    positive, top = known[known > 0], ax.dataLim.y1
    if len(positive) and _MOST_LINEAR * np.median(positive) < top < np.inf:
        ax.set(yscale="log", ylim=(max(ax.dataLim.minposy, top / _WIDEST_SPAN) / 1.5, 1.5 * top))
    else:
        ax.set(yscale="linear", ylim=(0, 1.05 * top if 0 < top < np.inf else 1))


@drawing.register
def _log(diagnosis: LogDiagnosis, ax: Axes, label: str | None = None) -> None:
    facts, rows, has_pole = diagnosis.facts, diagnosis.fitted_rows, not np.isnan(diagnosis.observed_rate)
    steps, values, name = (
        diagnosis.steps[: len(diagnosis.sizes)],
        bounded(diagnosis.sizes),
        "loss" if diagnosis.is_loss else "move",
    )
    fitted_steps = rows.first_step + rows.every * np.arange(len(rows.values))
    if has_pole and diagnosis.modes and not diagnosis.is_loss:
        steps, values, name = fitted_steps, diagnosis.modes.signal[:, -1], "main coordinate"
    traits = traits_of(diagnosis.method, remark=diagnosis.explanation[0])
    layer = join(ax, f"a log's {name}", "What did the run do?", traits, label)
    layer.summary = diagnosis.verdict
    layer.plot(ax, steps, values, ".", ms=3, label="the log", rasterized=True)
    _loss_axis(ax, lines=[each.marks[0][0] for each in layer.sheet.layers])
    if has_pole and diagnosis.modes:
        words = "fitted modes"
        layer.plot(ax, fitted_steps, diagnosis.modes.fitted[:, -1], color=RED, lw=1, label=words, role=words)
    if facts.spikes:
        layer.plot(
            ax, facts.spikes, np.interp(facts.spikes, steps, values), "v", color=RED, label="spike", role="spike"
        )
    events = ((facts.levelled_at, "levelled off", GREEN, ":"), (facts.failed_at, "went wrong", RED, "--"))
    for step, words, colour, dashes in events:
        if step > steps[0]:
            layer.add(ax.axvline(step, color=colour, ls=dashes), words, words)
    ax.set(xlabel="step", ylabel=name)
    layer.finish()
