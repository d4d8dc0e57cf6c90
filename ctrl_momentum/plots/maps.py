"""Figures over a method's parameters."""

from matplotlib.axes import Axes

from ctrl_momentum.limits import NoiseTradeoff, StabilityRegion, StepLimits
from ctrl_momentum.plots.canvas import RED, axis_label, drawing
from ctrl_momentum.plots.naming import traits_of, without
from ctrl_momentum.plots.overlay import join
from ctrl_momentum.plots.regions import stable_region


@drawing.register
def _region(region: StabilityRegion, ax: Axes, label: str | None = None) -> None:
    method, tighter = region.method, region.tighter
    step, momentum = str(method.step_name()), str(method.momentum_name())
    traits = without(traits_of(method, delay=region.delay), step, momentum)
    layer = join(ax, "the plane of step size and momentum", "Which settings are stable, and how fast?", traits, label)
    edge = "the loop's own limit" if tighter else "stability limit (grey is unstable)"
    shares = (0.85, 0.7, 0.5, 0.35, 0.2, 0.1, 0.04)
    stable_region(layer, region.step_sizes, region.momenta, region.rates.T, shares, "viridis_r", edge)
    setting, words = (getattr(method, step), getattr(method, momentum)), "this setting"
    layer.plot(ax, *setting, "o", color=RED, mec="white", ms=8, label=words, role=words, zorder=4)
    if tighter:
        shape, words = (tighter.values, tighter.limits, region.step_sizes[-1]), f"unstable {region.tighter_label}"
        colours = {"facecolor": "#ffffffb0", "edgecolor": RED}
        hatched = ax.fill_betweenx(*shape, **colours, hatch="//", label=words, zorder=1.9)  # type: ignore[arg-type]
        layer.while_alone.append(hatched)
        layer.plot(ax, tighter.limits, tighter.values, "--", color=RED, lw=1, role=f"limit {region.tighter_label}")
    ax.set(xlabel=axis_label(step), ylabel=axis_label(momentum))
    layer.finish()


@drawing.register
def _limits(limits: StepLimits, ax: Axes, label: str | None = None) -> None:
    varied = limits.parameter.replace("_", " ")
    traits = without(traits_of(limits.method), limits.method.step_name(), limits.parameter)
    question = f"How does the largest stable step depend on the {varied}?"
    layer = join(ax, f"step limits against the {varied}", question, traits, label)
    layer.plot(ax, limits.values, limits.limits, "o-")
    ax.set(xlabel=axis_label(limits.parameter), ylabel="largest stable step")
    if limits.limits.any():
        ax.set_yscale("log")
    if limits.parameter == "batch_size":
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:,g}")
    elif limits.parameter == "delay":
        ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    layer.finish()


@drawing.register
def _tradeoff(tradeoff: NoiseTradeoff, ax: Axes) -> None:
    remark = "each curve: from small steps to the stability limit"
    for method, rates, variances in zip(tradeoff.methods, tradeoff.rates, tradeoff.variances, strict=True):
        traits = without(traits_of(method, remark=remark), method.step_name())
        layer = join(ax, "noise against speed", "What does speed cost in noise?", traits)
        layer.plot(ax, 1 - rates, variances)
    ax.set(xscale="log", yscale="log", xlabel="speed, 1 − rate (per step)", ylabel="steady variance\nper unit of noise")
    ax.grid(alpha=0.3)
    layer.finish()
