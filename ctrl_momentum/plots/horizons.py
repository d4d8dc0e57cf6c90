"""The figure of a finite-horizon worst case."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ctrl_momentum.horizons.api import WorstCase
from ctrl_momentum.horizons.question import INITIAL_CONDITIONS, MEASURES
from ctrl_momentum.plots.canvas import drawing, legend, literal, next_colour, title


@drawing.register
def _worst_case(worst: WorstCase, ax: Axes, label: str | None = None) -> None:
    steps, values = worst.curve
    known = np.isfinite(values)
    name = literal(label or worst.method) + ("" if known.all() else f" (no bound found at {(~known).sum()} horizons)")
    ax.plot(steps, np.where(known, values, np.nan), "o-", color=next_colour(ax), label=name)
    if known.any() and values[known].min() > 0:
        ax.set_yscale("log")
    ax.update_datalim([(0, 1), (worst.steps, 1)], updatey=False)
    ax.autoscale_view()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="steps", ylabel=f"worst {MEASURES[worst.measure]}")
    ax.grid(alpha=0.3)
    subject = (
        f"{worst.function_class} class, m = {worst.m:g}, L = {worst.L:g}, from {INITIAL_CONDITIONS[worst.initial]}"
    )
    title(ax, "How badly can it do in so many steps?", subject)
    legend(ax)
