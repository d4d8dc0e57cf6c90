"""What the scripts share: a figure, a number beside the theory's, and saving and showing."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ctrl_momentum as cm
from ctrl_momentum.cli.encoding import spell_missing_characters
from ctrl_momentum.plots.canvas import CYCLE, grown
from ctrl_momentum.plots.lettering import legend, title
from ctrl_momentum.plots.ticks import plain_log_ticks

OUTPUT = Path(os.environ.get("CTRL_MOMENTUM_OUTPUT", "output"))


def own_colours() -> Any:
    """A context in which new axes take the package's colours."""
    return plt.rc_context({"axes.prop_cycle": plt.cycler(color=CYCLE)})


def panels(count: int = 1, width: float = 5.8, height: float = 4.8) -> tuple[Figure, Any]:
    """A figure with `count` axes in a row, which grows with the font."""
    with own_colours():
        return plt.subplots(1, count, figsize=grown((width * count, height)), layout="constrained")


def caption(ax: Axes, question: str, subject: str = "", **settings: Any) -> None:
    """Letter a script's own panel as the package does: its `settings`, a title that fits, and the legend below."""
    ax.set(**settings)
    for axis in (ax.xaxis, ax.yaxis):
        plain_log_ticks(axis)
    if ax.get_legend() is None:
        legend(ax)
    title(ax, question, subject)


def beside(label: str, measured: float, theory: float, within: float = 1e-6) -> None:
    """Print a measured number beside the theory's, and whether they match to the relative tolerance."""
    matches = math.isclose(measured, theory, rel_tol=within, abs_tol=0 if theory else within)
    print(f"{label:<58} {measured:>13.7g}   theory {theory:<13.7g} {'ok' if matches else 'DIFFERS'}")


def dataset(name: str, standardize: bool = True) -> tuple[Any, Any]:
    """The features and the target of one of scikit-learn's data sets."""
    try:
        from sklearn import datasets
    except ImportError:
        sys.exit('This script needs scikit-learn: pip install ".[examples]"')
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return (X - X.mean(axis=0)) / X.std(axis=0) if standardize else X, y


def save(simulation: Callable[[], Figure]) -> None:
    """Run a script's simulation, and save its figure under the script's name."""
    spell_missing_characters()
    print(f"\n{simulation.__doc__}")
    try:
        print("Saved", cm.save_figure(simulation(), OUTPUT / f"{Path(simulation.__code__.co_filename).stem}.png"))
    except cm.InputError as error:
        sys.exit(f"error: {error}")


def present(simulation: Callable[[], Figure]) -> None:
    """As `save`, and then show the figure if there is a screen."""
    save(simulation)
    if plt.gcf().canvas.required_interactive_framework:
        plt.show()
