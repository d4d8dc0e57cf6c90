"""A sweep as a heat map, or as a curve if it has one axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from ctrl_momentum.checks import Array
from ctrl_momentum.plots.canvas import GREY, RED, UNSTABLE, axis_label, drawing, is_geometric, weight
from ctrl_momentum.plots.layout import colour_bar
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import Layer, join, occupy
from ctrl_momentum.results import readable
from ctrl_momentum.sweeps.metrics import METRICS
from ctrl_momentum.sweeps.result import Sweep

_MAX_PIXELS = 700


def _positions(values: Array) -> Array:
    return values.astype(float) if values.dtype.kind in "fiu" else np.arange(len(values), dtype=float)


@drawing.register
def _sweep(sweep: Sweep, ax: Axes, label: str | None = None) -> None:
    metric, best, names = METRICS[sweep.metric], sweep.best(), list(sweep.axes)
    shown = [name for name in names if len(sweep.axes[name]) > 1][:2] or names[:1]
    # Further axes are cut at the best cell.
    picks = [np.array([i]) for i in best.index]
    for name in shown:
        order = np.argsort(_positions(sweep.axes[name]))
        picks[names.index(name)] = order[:: -(-len(order) // _MAX_PIXELS)]
    places = [_positions(sweep.axes[name])[picks[names.index(name)]] for name in shown]
    values = sweep.values[np.ix_(*picks)].reshape([len(place) for place in places])
    marker = [_positions(sweep.axes[name])[best.index[names.index(name)]] for name in shown]
    star: dict[str, Any] = {
        "marker": "*",
        "color": RED,
        "mec": "white",
        "ms": 14,
        "ls": "",
        "label": f"best: {readable(best.value)}",
    }
    cut = {name: best.settings[name] for name in names if name not in shown}
    traits = traits_of(sweep.method, **{**sweep.fixed, "problem": sweep.problem, **cut})
    question = f"Where is the {sweep.metric.replace('_', ' ')} best?"
    positive = values[np.isfinite(values) & (values > 0)]
    logarithmic = metric.logarithmic and len(positive) > 0
    if len(shown) == 1:
        layer = join(ax, f"the {metric.label} against the {axis_label(shown[0])}", question, traits, label)
        layer.summary, layer.shows_summary = f"best {readable(best.value)}" if best.works else "none works", False
        layer.plot(ax, places[0], np.where(np.isfinite(values), values, np.nan), ".-" if len(values) < 60 else "-")
        if best.works:
            layer.plot(ax, marker[0], best.value, role="best", **star)
        ax.set(ylabel=metric.label, yscale="log" if logarithmic else "linear")
        if sweep.metric == "rate" and ax.dataLim.y0 < 1 <= ax.dataLim.y1:
            _mark_limit(ax, layer)
    else:
        layer = occupy(ax, "a heat map", question, traits)
        rates = sweep.predicted_rates
        rates = None if rates is None else rates[np.ix_(*picks)].reshape(values.shape)
        _colour(ax, sweep, places, values, rates, logarithmic)
        if best.works:
            layer.plot(ax, *marker, **star)
    layer.answer = "" if best.works else "No setting here works"
    for name, place, axis in zip(shown, places, "xy", strict=False):
        ax.set(**{f"{axis}label": axis_label(name)})
        if sweep.axes[name].dtype.kind not in "fiu":
            ax.set(**{f"{axis}ticks": place, f"{axis}ticklabels": [axis_label(str(v)) for v in sweep.axes[name]]})
        elif is_geometric(place):
            ax.set(**{f"{axis}scale": "log"})
            layer.widen(ax, **{axis: (place[0], place[-1])})
    layer.finish()


def _mark_limit(ax: Axes, layer: Layer) -> None:
    """A line at a rate of 1, in a view that the stable rates fill: unstable ones may be far greater."""
    if "limit" not in layer.sheet.kept:
        layer.sheet.kept["limit"] = ax.axhline(1, color=GREY, ls="--", lw=weight(), label="stability limit")
    gap = 1 - ax.dataLim.y0
    layer.widen(ax, y=(1 - 1.1 * gap, 1 + 0.3 * gap))


def _colour(ax: Axes, sweep: Sweep, places: list[Array], values: Array, rates: Array | None, logarithmic: bool) -> None:
    metric = METRICS[sweep.metric]
    hidden = ~np.isfinite(values) | (metric.predicted and rates is not None and rates >= 1)
    visible = values[~hidden & (values > 0 if logarithmic else True)]
    low, high = (visible.min(), np.quantile(visible, 0.98)) if len(visible) else (0.5, 1.0)
    if sweep.metric == "final_error":
        high = min(high, 100 * np.median(visible[visible > high * 1e-16])) if len(visible) else high
        low = max(low, 1e-18 * high)
    ax.set_facecolor(UNSTABLE)
    mesh = ax.pcolormesh(
        *places,
        np.ma.masked_array(np.clip(values, low, None), hidden).T,
        norm=(LogNorm if logarithmic else Normalize)(low, max(high, low + 1e-9 * abs(low))),
        cmap="viridis" if metric.larger_is_better else "viridis_r",
        rasterized=True,
    )
    colour_bar(ax, mesh, metric.label, extend="max")
    if hidden.any():
        ax.fill([], [], color=UNSTABLE, label="unstable" if metric.predicted else "diverged or not reached")
    if rates is not None and rates.min() < 1 < rates.max():
        ax.contour(*places, np.minimum(rates, 10).T, levels=[1], colors=RED, linewidths=1.4 * weight())
        has_batches = "batch_size" in sweep.axes or sweep.fixed.get("batch_size")
        ax.plot(
            [], [], color=RED, label="stability limit of the full batch" if has_batches else "predicted stability limit"
        )
