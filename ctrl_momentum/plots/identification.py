"""The check of an identified model."""

from matplotlib.axes import Axes

from ctrl_momentum.checks import InputError
from ctrl_momentum.identification.result import Identification
from ctrl_momentum.plots.canvas import BLUE, RED, drawing, legend, title


@drawing.register
def _identification(model: Identification, ax: Axes) -> None:
    if model.measured is None or model.predicted is None:
        raise InputError(" ".join([*model.explanation, "So there is no step response to draw."]))
    ax.plot(model.measured, color=BLUE, lw=3, alpha=0.6, label="the real optimizer, mean")
    ax.plot(model.predicted, "--", color=RED, label="the linear model" if model.trusted else "the model, rejected")
    ax.set(xlabel="steps since the minimiser moved", ylabel="share of the way")
    subject = f"{type(model.optimizer).__name__} at noise {model.noise:g} and λ = {model.curvature:.3g}"
    title(ax, "Does the model predict the real loop?", f"{subject}: fit {model.fit:.3f}")
    legend(ax, loc="lower right")
