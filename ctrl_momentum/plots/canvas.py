"""What all figures share: dispatch by result type, colours, and saving."""

import functools
import io
import os
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.files.output import write_files

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
CYCLE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "black")
GREY = "#777777"
SIZE = (6.4, 4.8)
_SYMBOLS = {"beta": "momentum β", "gamma": "look-ahead γ", "curvature": "curvature λ", "delay": "delay (steps)"}


@functools.singledispatch
def drawing(result: Any, ax: Axes, **options: Any) -> None:
    """Draw `result` on `ax`. Each result type registers its own."""
    raise InputError(f"{type(result).__name__} has no figure; print it, or plot the result that it came from")


def draw(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw on `ax`, or on a new pyplot figure, and return the axes."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=SIZE, layout="constrained").add_subplot()
    drawing(result, ax, **options)
    return ax


def literal(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def axis_label(name: str) -> str:
    return _SYMBOLS.get(name, literal(name.replace("_", " ")))


def is_geometric(values: Any) -> bool:
    """Whether the values crowd towards zero enough to want a logarithmic axis."""
    return bool(values.min() > 0 and values.max() > 30 * values.min() and np.median(values) < values.max() / 4)


def title(ax: Axes, question: str, subject: Any = "") -> None:
    """The question that the figure answers, over a line that says of what."""
    lines = textwrap.wrap(literal(subject), 72, max_lines=2)
    ax.set_title("\n".join([question, *lines]), fontsize=10)


def next_colour(ax: Axes) -> str:
    """A colour that no labelled line on `ax` has yet."""
    curves = [handle for handle in ax.get_legend_handles_labels()[0] if handle.get_linestyle() != "None"]  # type: ignore[attr-defined]
    return CYCLE[len(curves) % len(CYCLE)]


def legend(ax: Axes, **options: Any) -> None:
    ax.legend(**{"fontsize": 8, "framealpha": 0.9, **options})


def legend_below(ax: Axes, columns: int = 3, drop: float = 0.13) -> None:
    legend(ax, loc="upper center", bbox_to_anchor=(0.5, -drop), ncols=columns, frameon=False)


def render(paint: Callable[[Axes], Any], size: tuple[float, float] = SIZE, dpi: int = 110) -> bytes:
    """A PNG of what `paint` draws, made without pyplot, so that it needs no screen and leaves no open figure."""
    figure = Figure(figsize=size, layout="constrained")
    paint(figure.add_subplot())
    return _encoded(figure, "png", dpi)


def pixels(frames: Callable[[list[Axes]], Iterator[None]], size: tuple[float, float]) -> Iterator[Any]:
    """An image each time that `frames`, given two axes side by side, yields. The first one fixes the layout."""
    figure = Figure(figsize=size, dpi=80, layout=ConstrainedLayoutEngine(w_pad=0.15))
    canvas = FigureCanvasAgg(figure)
    for _ in frames(list(figure.subplots(1, 2))):
        # A legend under square axes takes the layout a few passes to place.
        for _ in range(3 if figure.get_constrained_layout() else 1):
            canvas.draw()
        figure.set_layout_engine("none")
        yield np.array(canvas.buffer_rgba())


def _encoded(figure: Any, kind: str, dpi: int) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=kind, dpi=dpi)
    return stream.getvalue()


def save_figure(figure: Any, path: str | os.PathLike[str], dpi: int = 130) -> Path:
    """Save a figure, or the figure of some axes, as PNG, SVG or PDF. A file of the user's own is never replaced."""
    file = Path(path)
    kind = one_of("the file's ending", file.suffix.lower(), (".png", ".svg", ".pdf"))[1:]
    write_files({file: _encoded(figure.figure, kind, dpi)})
    return file
