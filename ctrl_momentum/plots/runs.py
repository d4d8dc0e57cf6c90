"""Figures against time, and paths over contours."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import Array, one_of
from ctrl_momentum.comparison.ensemble import EnsembleComparison
from ctrl_momentum.comparison.single_run import Comparison
from ctrl_momentum.comparison.tracking import Tracking
from ctrl_momentum.linear.measures import StepResponse
from ctrl_momentum.methods.base import Method
from ctrl_momentum.plots.canvas import BLUE, GREY, RED, drawing, legend, literal, next_colour, title
from ctrl_momentum.plots.measured import KINDS
from ctrl_momentum.plots.pid import draw_parts
from ctrl_momentum.problems.slices import plane
from ctrl_momentum.results import readable
from ctrl_momentum.runs.conditions import Conditions
from ctrl_momentum.runs.run import Run


def _log_axis(ax: Axes, label: str) -> None:
    """A log scale that stops 17 decades down, where float64 has nothing more to show."""
    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in ax.lines])
    values = values[np.isfinite(values) & (values > 0)]
    if len(values):
        top = min(values.max(), 1e16 * values[0])
        ax.set_ylim(max(values.min(), min(top, values[0]) * 1e-17) / 3, 3 * top)
        ax.set_yscale("log")
    ax.set(xlabel="step", ylabel=label)
    ax.grid(alpha=0.3)
    legend(ax)


def _bounded(values: Array) -> Array:
    return np.where(np.abs(values) < 1e150, values, np.nan)


@drawing.register
def _step(response: StepResponse, ax: Axes, label: str | None = None) -> None:
    info = response.info
    figures = "unstable" if info.overshoot == math.inf else "never settles"
    if info.settling_steps < math.inf:
        figures = f"overshoot {info.overshoot:.3g} %, settles in {info.settling_steps:,} steps"
        if not ax.lines:
            ax.axhspan(0.98 * info.final_value.real, 1.02 * info.final_value.real, color="#dddddd", zorder=0)
    marker = "." if len(response.x) <= 80 else ""
    name = literal(label) if label else f"λ = {response.curvature:.4g}"
    colour = next_colour(ax)
    ax.plot(response.steps, _bounded(response.x.real), marker=marker, color=colour, label=f"{name}: {figures}")
    if np.iscomplexobj(response.x):
        ax.plot(
            response.steps, _bounded(response.x.imag), "--", color=colour, label="the part at right angles to the jump"
        )
    if max(np.nanmax(np.abs(line.get_ydata())) for line in ax.lines) > 1e3:
        ax.set_ylim(-4, 6)
    ax.set(xlabel="step", ylabel="iterate")
    ax.grid(alpha=0.3)
    title(ax, "How does the iterate follow a jump of the minimiser?", "" if label else response.method)
    legend(ax, loc="lower right")


@drawing.register
def _run(run: Run, ax: Axes, kind: str | None = None, label: str | None = None, coordinate: int = 0) -> None:
    name = literal(label or run.method)
    has_contours = len(run.final) <= 2 and run.problem.has_value
    kind = one_of("kind", kind or ("path" if has_contours else "error"), ("path", "error", "gradient", "pid"))
    if kind == "pid":
        draw_parts(run, ax, coordinate, label)
    elif kind == "path":
        _path(run, ax, name)
    elif kind == "error":
        ax.plot(run.kept_steps, _bounded(run.errors), color=next_colour(ax), label=name)
        _log_axis(ax, "distance to the minimiser")
        title(ax, "How fast does the run converge?", run.problem)
    else:
        ax.plot(run.kept_steps, _bounded(run.gradient_norms), color=next_colour(ax), label=name)
        _log_axis(ax, "norm of the gradient")
        title(ax, "How fast does the gradient vanish?", run.problem)


def _path(run: Run, ax: Axes, name: str) -> None:
    view = plane(run.problem, run.x)
    first = not ax.lines
    if first:
        if view.heights.ndim == 1:
            ax.plot(view.axes[0], view.heights, color=GREY)
        elif len(view.levels):
            ax.contour(*view.axes, view.heights, levels=view.levels, colors="#bbbbbb", linewidths=0.7)
        ax.plot(*view.target, "*", color="black", ms=11, zorder=4)
        ax.set(xlim=view.limits[0], ylim=view.limits[1], xlabel=view.labels[0], ylabel=view.labels[1])
    path, colour = _bounded(view.path), next_colour(ax)
    ax.plot(*path.T, marker=".", ms=4, lw=0.9, color=colour, label=name)
    ax.plot(*path[0], "o", color=colour, mfc="white", zorder=4)
    title(ax, "What path does the optimizer take?", run.problem)
    legend(ax)


@drawing.register
def _comparison(comparison: Comparison, ax: Axes, kind: str = "error") -> None:
    if one_of("kind", kind, ("error", *KINDS)) in KINDS:
        drawing(comparison.side_by_side, ax, kind=kind)
        return
    steps, source = comparison.run.kept_steps, comparison.run.source
    real = _with_rate("real run", "observed rate", comparison.observed_rate)
    label = _with_rate("linear model", "local rate", comparison.predicted_rate) + f"\n{comparison.scope}" * bool(
        comparison.scope
    )
    ax.plot(steps, _bounded(comparison.actual_errors), color=BLUE, lw=2.5, alpha=0.7, label=real)
    ax.plot(steps, _bounded(comparison.predicted_errors), color=RED, ls="--", lw=1.2, label=label)
    _log_axis(ax, "distance to the minimiser")
    visible = np.flatnonzero(comparison.actual_errors > max(ax.get_ylim()[0], 1e-13 * np.abs(comparison.point).max()))
    if len(visible) and comparison.run.steps:
        ax.set_xlim(0, min(1.25 * visible[-1] + 5, steps[-1]))
    title(
        ax,
        f"Does the run follow the model? {'Yes' if comparison.agrees else 'No'}",
        _subject(comparison.method, source),
    )


def _with_rate(curve: str, kind: str, rate: float) -> str:
    return curve if math.isnan(rate) else f"{curve}, {kind} {readable(rate)}"


def _subject(method: Method, conditions: Conditions) -> str:
    return (
        f"{method}{', scheduled' * (conditions.schedule is not None)}{', with drift' * (conditions.drift is not None)}"
    )


@drawing.register
def _ensemble(ensemble: EnsembleComparison, ax: Axes) -> None:
    steps, actual, bar = (
        np.arange(len(ensemble.actual)),
        _bounded(ensemble.actual),
        2 * _bounded(ensemble.standard_error),
    )
    runs = ensemble.window_means.shape[1]
    ax.plot(steps, actual, color=BLUE, label=f"mean of {runs} real runs ± 2 standard errors")
    ax.plot(
        steps,
        _bounded(ensemble.predicted),
        color=RED,
        ls="--",
        label=_with_rate("model", "rate", ensemble.predicted_rate),
    )
    if 0 < ensemble.predicted_floor < math.inf:
        ax.axhline(
            ensemble.predicted_floor, color=GREY, ls=":", label=f"predicted floor {ensemble.predicted_floor:.4g}"
        )
    _log_axis(ax, "mean squared distance")
    ax.fill_between(steps, np.maximum(actual - bar, actual / 1e3), actual + bar, color=BLUE, alpha=0.25, lw=0)
    subject = _subject(ensemble.method, ensemble.model.source)
    title(ax, f"Do noisy runs follow the mean-square model? {'Yes' if ensemble.agrees else 'No'}", subject)


@drawing.register
def _tracking(tracking: Tracking, ax: Axes, label: Any = None) -> None:
    colour, name = next_colour(ax), literal(label or tracking.run.method)
    ax.plot(
        tracking.run.kept_steps,
        _bounded(tracking.run.errors),
        color=colour,
        label=f"{name}: type {tracking.system_type}",
    )
    if tracking.predicted_error < math.inf:
        ax.axhline(tracking.predicted_error, color=colour, ls="--", lw=0.9)
    ax.set(xlabel="step", ylabel="distance behind the minimiser")
    title(ax, "How far does it trail a moving minimiser?", "dashed: the predicted steady error")
    legend(ax)
