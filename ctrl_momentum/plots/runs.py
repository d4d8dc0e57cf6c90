"""Figures against time, and paths over contours."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.comparison.ensemble import EnsembleComparison
from ctrl_momentum.comparison.single_run import Comparison
from ctrl_momentum.comparison.tracking import Tracking
from ctrl_momentum.plots.canvas import GREY, RED, bounded, drawing, weight
from ctrl_momentum.plots.measured import KINDS
from ctrl_momentum.plots.naming import conditions_traits, run_traits, traits_of, without
from ctrl_momentum.plots.overlay import Layer, Sheet, join, sheet_of, yes_or_no
from ctrl_momentum.plots.pid import draw_parts
from ctrl_momentum.problems.slices import plane
from ctrl_momentum.results import readable
from ctrl_momentum.runs.run import Run

_DISTANCE = "distance to the minimiser"
_MODEL = "linear model"
# A path of more steps is pale, since its zig-zags would be a solid block.
_LONG_PATH = 1000
# Where one axis spans this many times the other, a narrow valley could look wide.
_DISTORTED = 3


def _log_axis(ax: Axes, label: str) -> None:
    """A log scale that stops 17 decades down, where float64 has nothing more to show."""
    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in ax.lines])
    values = values[np.isfinite(values) & (values > 0)]
    if len(values):
        top = min(values.max(), 1e16 * values[0])
        ax.set_ylim(max(values.min(), min(top, values[0]) * 1e-17) / 3, 3 * top)
        ax.set_yscale("log")
    ax.set(xlabel="step", ylabel=label)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)


@drawing.register
def _run(run: Run, ax: Axes, kind: str | None = None, label: str | None = None, coordinate: int = 0) -> None:
    has_contours = len(run.final) <= 2 and run.problem.has_value
    kind = one_of("kind", kind or ("path" if has_contours else "error"), ("path", "error", "gradient", "pid"))
    if kind == "pid":
        draw_parts(run, ax, coordinate, label)
    elif kind == "path":
        path_layer(run, ax, "What path does the optimizer take?", label).finish()
    elif kind == "error":
        error_layer(run, ax, "How fast does the run converge?", label).finish()
    else:
        layer = join(ax, "the norm of the gradient", "How fast does the gradient vanish?", run_traits(run), label)
        layer.plot(ax, run.kept_steps, bounded(run.gradient_norms))
        _log_axis(ax, "norm of the gradient")
        layer.finish()


def error_layer(run: Run, ax: Axes, question: str, label: str | None) -> Layer:
    errors = bounded(run.errors)
    layer = join(ax, f"the {_DISTANCE}", question, run_traits(run), label)
    layer.plot(ax, run.kept_steps, errors)
    _log_axis(ax, _DISTANCE)
    if not ax.get_autoscalex_on():
        layer.widen(ax, x=(0, max(run.steps, 1)))
    return layer


def path_layer(run: Run, ax: Axes, question: str, label: str | None) -> Layer:
    sheet = sheet_of(ax)
    if sheet and "paths" in sheet.kept and not _share_a_function(first := sheet.kept["paths"][0][0], run):
        raise InputError(
            f"these axes hold the contours of another function, {first.problem}; "
            'give this path axes of its own, or overlay the runs with kind="error"'
        )
    layer = join(ax, "a path over contours", question, run_traits(run), label)
    line = layer.plot(ax, [], [], marker=".", ms=4, lw=0.9, alpha=1 if len(run.x) < _LONG_PATH else 0.35)
    start = layer.plot(ax, [], [], "o", mfc="white", zorder=4, label="start", role="start")
    layer.sheet.kept.setdefault("paths", []).append((run, line, start))
    _lay_paths(layer.sheet)
    return layer


def _share_a_function(one: Run, other: Run) -> bool:
    if one.problem is other.problem or len(one.final) != len(other.final):
        return one.problem is other.problem
    places = np.array([one.x[0], other.x[0], one.x[0] + 1])
    return np.allclose(one.problem.gradients(places), other.problem.gradients(places), atol=0, equal_nan=True)


def _lay_paths(sheet: Sheet) -> None:
    """One view, with its contours, for all the paths so far."""
    ax, paths = sheet.panels[0], sheet.kept["paths"]
    # The view's reach is set by the first start that it is given, so that is the one farthest from where runs end.
    middle = np.median([run.final for run, _, _ in paths if not run.diverged] or [paths[0][0].x[0]], axis=0)
    paths = sorted(paths, key=lambda path: -np.abs(path[0].x[0] - middle).max())
    view = plane(paths[0][0].problem, np.vstack([run.x for run, _, _ in paths]))
    ends = np.cumsum([len(run.x) for run, _, _ in paths])
    for (_, line, start), places in zip(paths, np.split(bounded(view.path), ends[:-1]), strict=True):
        line.set_data(*places.T)
        start.set_data(*places[:1].T)
    for artist in sheet.kept.get("ground", ()):
        artist.remove()
    ground: list[Any] = ax.plot(*view.target, "*", color="black", ms=11 * weight(), zorder=4, label="minimiser")
    if view.heights.ndim == 1:
        ground += ax.plot(view.axes[0], view.heights, color=GREY, zorder=1)
    elif len(view.levels):
        ground += [ax.contour(*view.axes, view.heights, levels=view.levels, colors="#bbbbbb", linewidths=0.7, zorder=1)]
    sheet.kept["ground"] = ground
    labels, spans = list(view.labels), np.ptp(view.limits, axis=1)
    if view.heights.ndim == 2 and spans.max() > _DISTORTED * spans.min():
        labels[spans.argmin()] += " (magnified)"
    ax.set(xlim=view.limits[0], ylim=view.limits[1], xlabel=labels[0], ylabel=labels[1])
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])


@drawing.register
def _comparison(comparison: Comparison, ax: Axes, kind: str = "error", label: str | None = None) -> None:
    if one_of("kind", kind, ("error", *KINDS)) in KINDS:
        drawing(comparison.side_by_side, ax, kind=kind, label=label)
        return
    steps = comparison.run.kept_steps
    layer = join(ax, f"the {_DISTANCE}", "Does the run follow the model?", run_traits(comparison.run), label)
    _judge(layer, comparison.agrees)
    real = _with_rate("real run", "observed rate", comparison.observed_rate)
    model = _with_rate(_MODEL, "local rate", comparison.predicted_rate)
    model += f"\n{comparison.scope}" * bool(comparison.scope)
    layer.plot(ax, steps, bounded(comparison.actual_errors), lw=3, alpha=0.6, label=real, role="real run")
    layer.plot(ax, steps, bounded(comparison.predicted_errors), "--", color=RED, lw=1.2, label=model, role=_MODEL)
    _log_axis(ax, _DISTANCE)
    visible = np.flatnonzero(comparison.actual_errors > max(ax.get_ylim()[0], 1e-13 * np.abs(comparison.point).max()))
    if len(visible) and comparison.run.steps:
        earlier = ax.dataLim.x1 if ax.get_autoscalex_on() and not layer.is_alone else 0
        layer.widen(ax, x=(0, max(earlier, min(1.25 * visible[-1] + 5, steps[-1]))))
    layer.finish()


def _judge(layer: Layer, agrees: bool) -> None:
    layer.answer, layer.summary = yes_or_no(agrees), "agrees" if agrees else "does not agree"


def _with_rate(curve: str, kind: str, rate: float) -> str:
    return curve if math.isnan(rate) else f"{curve}, {kind} {readable(rate)}"


@drawing.register
def _ensemble(ensemble: EnsembleComparison, ax: Axes, label: str | None = None) -> None:
    actual, bar = bounded(ensemble.actual), 2 * bounded(ensemble.standard_error)
    steps, runs = np.arange(len(actual)), ensemble.window_means.shape[1]
    traits = traits_of(ensemble.method, **conditions_traits(ensemble.model.source))
    layer = join(ax, "the mean squared distance", "Do noisy runs follow the mean-square model?", traits, label)
    _judge(layer, ensemble.agrees)
    layer.plot(ax, steps, actual, label=f"mean of {runs} real runs ± 2 standard errors", role="mean of real runs")
    model = _with_rate("model", "rate", ensemble.predicted_rate)
    layer.plot(ax, steps, bounded(ensemble.predicted), "--", color=RED, label=model, role="model")
    if 0 < (floor := ensemble.predicted_floor) < math.inf:
        layer.add(ax.axhline(floor, color=GREY, ls=":"), f"predicted floor {floor:.4g}", "predicted floor")
    _log_axis(ax, "mean squared distance")
    ax.fill_between(steps, np.maximum(actual - bar, actual / 1e3), actual + bar, color=layer.colour, alpha=0.25, lw=0)
    layer.finish()


@drawing.register
def _tracking(tracking: Tracking, ax: Axes, label: str | None = None) -> None:
    traits = without(run_traits(tracking.run), "drift")
    layer = join(ax, "the lag behind a minimiser", "How far does it trail a moving minimiser?", traits, label)
    layer.summary = f"type {tracking.system_type}"
    layer.plot(ax, tracking.run.kept_steps, bounded(tracking.run.errors))
    if tracking.predicted_error < math.inf:
        words = "predicted steady error"
        layer.add(ax.axhline(tracking.predicted_error, color=layer.colour, ls="--", lw=weight()), words, words)
    ax.set(xlabel="step", ylabel="distance behind")
    layer.finish()
