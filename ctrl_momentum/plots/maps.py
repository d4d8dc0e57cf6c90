"""Figures over a method's parameters."""

import numpy as np
from matplotlib.axes import Axes

from ctrl_momentum.limits import NoiseTradeoff, StabilityRegion, StepLimits
from ctrl_momentum.plots.canvas import RED, axis_label, drawing, legend, legend_below, literal, next_colour, title


@drawing.register
def _region(region: StabilityRegion, ax: Axes) -> None:
    method, rates = region.method, region.rates.T
    step, momentum = str(method.step_name()), str(method.momentum_name())
    grid = region.step_sizes, region.momenta
    ax.set_facecolor("#e4e4e4")
    if rates.min() < 1:
        gap = 1 - rates.min()
        levels = np.unique([1 - float(f"{share * gap:.2g}") for share in (0.85, 0.7, 0.5, 0.35, 0.2, 0.1, 0.04)])
        levels = np.unique(np.r_[min(1 - 1.02 * gap, levels[0]), levels, 1])
        filled = ax.contourf(*grid, rates, levels=levels, cmap="viridis_r")
        ax.contour(*grid, rates, levels=levels[1:-1], colors="white", linewidths=0.4)
        digits = int(np.clip(2 - np.log10(gap), 2, 10))
        ax.figure.colorbar(
            filled, ax=ax, label="local rate (lower is faster)", ticks=levels[1:], format=f"%.{digits + 1}f"
        )
        if rates.max() > 1:
            ax.contour(*grid, rates, levels=[1], colors="black", linewidths=1.3)
    ax.plot(getattr(method, step), getattr(method, momentum), "o", color=RED, mec="white", ms=8, label="this setting")
    if (tighter := region.tighter) is None:
        ax.plot([], [], color="black", label="stability limit (grey is unstable)")
    else:
        edge = tighter.values, tighter.limits, region.step_sizes[-1]
        label = f"unstable {region.tighter_label}"
        ax.fill_betweenx(*edge, facecolor="#ffffffb0", edgecolor=RED, hatch="//", label=label, zorder=1.9)
        ax.plot([], [], color="black", label="the loop's own limit")
        ax.set(xlim=(0, region.step_sizes[-1]), ylim=region.momenta[[0, -1]])
    ax.set(xlabel=axis_label(step), ylabel=axis_label(momentum))
    delay = f", delay {region.delay}" if region.delay else ""
    title(ax, "Which settings are stable, and how fast?", f"{type(method).__name__}{delay}")
    legend_below(ax)


@drawing.register
def _limits(limits: StepLimits, ax: Axes, label: str | None = None) -> None:
    ax.plot(limits.values, limits.limits, "o-", color=next_colour(ax), label=literal(label or limits.method))
    name = axis_label(limits.parameter)
    ax.set(xlabel=name, ylabel="largest stable step", yscale="log" if limits.limits.any() else "linear")
    if limits.parameter == "batch_size":
        ax.set_xscale("log", base=2)
    ax.grid(alpha=0.3)
    title(ax, f"How does the largest stable step depend on the {limits.parameter.replace('_', ' ')}?")
    legend(ax)


@drawing.register
def _tradeoff(tradeoff: NoiseTradeoff, ax: Axes) -> None:
    for method, rates, variances in zip(tradeoff.methods, tradeoff.rates, tradeoff.variances, strict=True):
        momentum = method.momentum_name()
        name = type(method).__name__ + (f", {momentum} {getattr(method, momentum):g}" if momentum else "")
        ax.plot(1 - rates, variances, color=next_colour(ax), label=name)
    ax.set(xscale="log", yscale="log", xlabel="speed, 1 − rate (per step)")
    ax.set(ylabel="steady variance per unit noise variance")
    ax.grid(alpha=0.3)
    title(ax, "What does speed cost in noise?", "each curve: from small steps to the stability limit")
    legend(ax)
