"""The check of an identified model."""

from matplotlib.axes import Axes

from ctrl_momentum.checks import InputError
from ctrl_momentum.identification.result import Identification
from ctrl_momentum.plots.canvas import RED, drawing
from ctrl_momentum.plots.naming import traits_of
from ctrl_momentum.plots.overlay import join


@drawing.register
def _identification(model: Identification, ax: Axes, label: str | None = None) -> None:
    if model.measured is None or model.predicted is None:
        raise InputError(" ".join([*model.explanation, "So there is no step response to draw."]))
    traits = traits_of(model.optimizer, noise=model.noise, curvature=float(f"{model.curvature:.3g}"))
    layer = join(ax, "the check of a model", "Does the model predict the real loop?", traits, label)
    layer.summary, layer.answer = f"fit {model.fit:.3f}" + ", rejected" * (not model.trusted), f"Fit {model.fit:.3f}"
    real, linear = "the real optimizer, mean", "the linear model"
    layer.plot(ax, model.measured, lw=3.5, alpha=0.5, label=real, role=real)
    layer.plot(
        ax, model.predicted, "--", color=RED, label=linear if model.trusted else "the model, rejected", role=linear
    )
    ax.set(xlabel="steps since the minimiser moved", ylabel="share of the way")
    ax.grid(alpha=0.3)
    layer.finish()
