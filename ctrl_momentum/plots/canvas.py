"""What all figures share: dispatch by result type, colours, sizes that follow the font, and saving."""

import functools
import inspect
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.files.output import write_files

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
CYCLE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "black")
GREY = "#777777"
UNSTABLE = "#e4e4e4"
SIZE = (6.4, 4.8)
_SIZE_AS_MADE = "_ctrl_momentum_size"
_SYMBOLS = {"beta": "momentum β", "gamma": "look-ahead γ", "curvature": "curvature λ", "delay": "delay (steps)"}


@functools.singledispatch
def drawing(result: Any, ax: Axes, **options: Any) -> None:
    """Draw `result` on `ax`. Each result type registers its own."""
    raise InputError(f"{type(result).__name__} has no figure; print it, or plot the result that it came from")


@functools.singledispatch
def figure_size(result: Any, **options: Any) -> tuple[float, float]:
    """The inches that `result` wants at the default font. One with several panels registers its own."""
    return SIZE


def draw(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw on `ax`, or on a new pyplot figure, and return the axes."""
    _check_options(result, options)
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=grown(figure_size(result, **options)), layout="constrained").add_subplot()
        setattr(ax.figure, _SIZE_AS_MADE, tuple(ax.figure.bbox.size))
    drawing(result, ax, **options)
    return ax


def _check_options(result: Any, options: dict[str, Any]) -> None:
    known = list(inspect.signature(drawing.dispatch(type(result))).parameters)[2:]
    if "options" not in known and (unknown := [name for name in options if name not in known]):
        choices = f"it takes {', '.join(known)}" if known else "it takes none"
        raise InputError(f"the figure of a {type(result).__name__} has no option {unknown[0]!r}; {choices}")


def widen_own_figure(ax: Axes) -> None:
    """Give the figure a slide's shape, if `draw` made it and its size has not been changed since."""
    figure: Any = ax.figure
    if getattr(figure, _SIZE_AS_MADE, None) == tuple(figure.bbox.size):
        figure.set_figwidth(max(figure.get_figwidth(), 16 / 9 * figure.get_figheight()))


def grown(size: tuple[float, float]) -> tuple[float, float]:
    """A figure's size for the present font. It grows half as fast, so that at 20 points a figure fills a slide."""
    factor = max((1 + mpl.rcParams["font.size"] / mpl.rcParamsDefault["font.size"]) / 2, 1)
    return size[0] * factor, size[1] * factor


def bounded(values: Any) -> Any:
    """Gaps in place of values so large that matplotlib would overflow."""
    return np.where(np.abs(values) < 1e150, values, np.nan)


def weight() -> float:
    """The factor on the widths of lines and the sizes of markers, which follow the user's line width."""
    return float(mpl.rcParams["lines.linewidth"] / mpl.rcParamsDefault["lines.linewidth"])


def points(size: Any) -> float:
    """A font size, such as "small", in points."""
    return FontProperties(size=size).get_size_in_points()


def literal(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def axis_label(name: str) -> str:
    return _SYMBOLS.get(name, literal(name.replace("_", " ")))


def is_geometric(values: Any) -> bool:
    """Whether the values crowd towards zero enough to want a logarithmic axis."""
    return bool(values.min() > 0 and values.max() > 30 * values.min() and np.median(values) < values.max() / 4)


def render(paint: Callable[[Axes], Any], size: tuple[float, float] = SIZE, dpi: int = 130) -> bytes:
    """A PNG of what `paint` draws, made without pyplot, so that it needs no screen and leaves no open figure."""
    figure = Figure(figsize=grown(size), dpi=dpi, layout="constrained")
    canvas, stream = FigureCanvasAgg(figure), io.BytesIO()
    paint(figure.add_subplot())
    # savefig would draw it twice, the first time only for the layout.
    canvas.print_png(stream)
    return stream.getvalue()


def pixels(frames: Callable[[list[Axes]], Iterator[None]], size: tuple[float, float]) -> Iterator[Any]:
    """An image each time that `frames`, given two axes side by side, yields. The first one fixes the layout."""
    figure = Figure(figsize=grown(size), dpi=80, layout=ConstrainedLayoutEngine(w_pad=0.15))
    canvas = FigureCanvasAgg(figure)
    for _ in frames(list(figure.subplots(1, 2))):
        canvas.draw()
        figure.set_layout_engine("none")
        yield np.array(canvas.buffer_rgba())


def save_figure(figure: Any, path: str | os.PathLike[str], dpi: int = 130) -> Path:
    """Save a figure, or the figure of some axes, as PNG, SVG or PDF. A file of the user's own is never replaced."""
    file = Path(path)
    kind = one_of("the file's ending", file.suffix.lower(), (".png", ".svg", ".pdf"))[1:]
    stream = io.BytesIO()
    figure.figure.savefig(stream, format=kind, dpi=dpi)
    write_files({file: stream.getvalue()})
    return file
