"""The figure of a finite-horizon worst case."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ctrl_momentum.horizons.api import WorstCase
from ctrl_momentum.horizons.question import INITIAL_CONDITIONS, MEASURES
from ctrl_momentum.plots.canvas import drawing
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import join


@drawing.register
def _worst_case(worst: WorstCase, ax: Axes, label: str | None = None) -> None:
    steps, values = worst.curve
    known = np.isfinite(values)
    scope = f"{worst.function_class} class, from {INITIAL_CONDITIONS[worst.initial]}"
    conditions = {"relative_noise": worst.relative_noise, "schedule": worst.schedule is not None}
    # A rule with a proximal step is judged on a wider class, which the shared title would hide.
    conditions |= {"nonsmooth_term": True} if worst._question.has_prox else {}
    traits = traits_of(worst.method, m=f"{worst.m:g}", L=worst.L, scope=scope, **conditions, steps=worst.steps)
    layer = join(ax, f"the worst {MEASURES[worst.measure]}", "How badly can it do in so many steps?", traits, label)
    layer.summary = "" if known.all() else f"no bound found at {(~known).sum()} horizons"
    layer.plot(ax, steps, np.where(known, values, np.nan), "o-")
    if known.any() and values[known].min() > 0:
        ax.set_yscale("log")
    ax.update_datalim([(0, 1), (worst.steps, 1)], updatey=False)
    ax.autoscale_view()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="steps", ylabel=f"worst {MEASURES[worst.measure]}")
    ax.grid(alpha=0.3)
    layer.finish()
