"""A sweep as a heat map, or as a curve if it has one axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from ctrl_momentum.checks import Array
from ctrl_momentum.plots.canvas import BLUE, RED, axis_label, drawing, is_geometric, legend, legend_below, title
from ctrl_momentum.results import readable
from ctrl_momentum.sweeps.metrics import METRICS
from ctrl_momentum.sweeps.result import Sweep

_MAX_PIXELS = 700


def _positions(values: Array) -> Array:
    return values.astype(float) if values.dtype.kind in "fiu" else np.arange(len(values), dtype=float)


@drawing.register
def _sweep(sweep: Sweep, ax: Axes) -> None:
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
    cut = "".join(f", {name} {readable(best.settings[name])}" for name in names if name not in shown)
    title(ax, f"Where is the {sweep.metric.replace('_', ' ')} best?", f"{sweep.method} on {sweep.problem}{cut}")
    positive = values[np.isfinite(values) & (values > 0)]
    logarithmic = metric.logarithmic and len(positive) > 0
    if len(shown) == 1:
        ax.plot(places[0], np.where(np.isfinite(values), values, np.nan), ".-" if len(values) < 60 else "-", color=BLUE)
        ax.plot(marker[0], best.value, **star)
        ax.set(ylabel=metric.label, yscale="log" if logarithmic else "linear")
        legend(ax)
    else:
        rates = sweep.predicted_rates
        rates = None if rates is None else rates[np.ix_(*picks)].reshape(values.shape)
        _colour(ax, sweep, places, values, rates, logarithmic)
        ax.plot(*marker, **star)
        legend_below(ax)
    for name, place, axis in zip(shown, places, "xy", strict=False):
        ax.set(**{f"{axis}label": axis_label(name)})
        if sweep.axes[name].dtype.kind not in "fiu":
            ax.set(**{f"{axis}ticks": place, f"{axis}ticklabels": [axis_label(str(v)) for v in sweep.axes[name]]})
        elif is_geometric(place):
            ax.set(**{f"{axis}scale": "log", f"{axis}lim": (place[0], place[-1])})


def _colour(ax: Axes, sweep: Sweep, places: list[Array], values: Array, rates: Array | None, logarithmic: bool) -> None:
    metric = METRICS[sweep.metric]
    hidden = ~np.isfinite(values) | (metric.predicted and rates is not None and rates >= 1)
    visible = values[~hidden & (values > 0 if logarithmic else True)]
    low, high = (visible.min(), np.quantile(visible, 0.98)) if len(visible) else (0.5, 1.0)
    if sweep.metric == "final_error":
        high = min(high, 100 * np.median(visible[visible > high * 1e-16])) if len(visible) else high
        low = max(low, 1e-18 * high)
    ax.set_facecolor("#e4e4e4")
    mesh = ax.pcolormesh(
        *places,
        np.ma.masked_array(np.clip(values, low, None), hidden).T,
        norm=(LogNorm if logarithmic else Normalize)(low, max(high, low + 1e-9 * abs(low))),
        cmap="viridis" if metric.larger_is_better else "viridis_r",
        rasterized=True,
    )
    ax.figure.colorbar(mesh, ax=ax, label=metric.label, extend="max")
    if hidden.any():
        ax.fill([], [], color="#e4e4e4", label="unstable" if metric.predicted else "diverged or not reached")
    if rates is not None and rates.min() < 1 < rates.max():
        ax.contour(*places, np.minimum(rates, 10).T, levels=[1], colors=RED, linewidths=1.4)
        ax.plot([], [], color=RED, label="predicted stability limit")
