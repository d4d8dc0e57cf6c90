"""What all figures share: dispatch by result type, colours, lettering that follows the font size, and saving."""

import functools
import io
import math
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox, offset_copy

from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.files.output import write_files
from ctrl_momentum.plots.ticks import plain_log_ticks

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
CYCLE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "black")
GREY = "#777777"
UNSTABLE = "#e4e4e4"
SIZE = (6.4, 4.8)
# Lengths in ems. A character of matplotlib's font is this wide on average, in text with many digits.
_CHARACTER = 0.56
# The ticks and the label beside the axes take this much of a panel's width.
_MARGIN = 5.0
# A legend's sample, and the gaps on either side of it.
_SAMPLE, _SAMPLE_GAP, _COLUMN_GAP = 1.6, 0.5, 1.2
# A longer subject is cut short, since it would squeeze the axes.
_SUBJECT_LINES = 3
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
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=grown(figure_size(result, **options)), layout="constrained").add_subplot()
    drawing(result, ax, **options)
    return ax


def grown(size: tuple[float, float]) -> tuple[float, float]:
    """A figure's size for the present font. It grows half as fast, so that at 20 points a figure fills a slide."""
    factor = max((1 + mpl.rcParams["font.size"] / mpl.rcParamsDefault["font.size"]) / 2, 1)
    return size[0] * factor, size[1] * factor


def cells(ax: Axes, rows: int, columns: int, **options: Any) -> Any:
    """Divide the place of `ax` into a grid, move it to the first cell, and return the grid."""
    place = ax.get_subplotspec()
    if place is None:
        raise InputError("this figure has several panels, and these axes are in no grid; make them by plt.subplots")
    grid = place.subgridspec(rows, columns, **options)
    ax.set_subplotspec(grid[0])
    return grid


def stacked(ax: Axes, heights: tuple[float, ...]) -> list[Axes]:
    """Panels, one under another with the same x axis, in the place of `ax`, which is the first."""
    grid = cells(ax, len(heights), 1, height_ratios=heights)
    panels = [ax, *(ax.figure.add_subplot(grid[row], sharex=ax) for row in range(1, len(heights)))]
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.tick_params(which="both", labelbottom=panel is panels[-1])
    return panels


class _Footprint(Artist):
    """Nothing to see: the box that the lettering would take if the axes filled their cell.

    Axes with equal scales leave part of their cell empty. The layout takes that for room to spare, and its next pass
    pushes the title or the legend off the page.
    """

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        ax: Any = self.axes
        cell = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        labels = (ax.xaxis.label, ax.yaxis.label) * ax.axison
        parts = [part for part in (ax.title, *labels, ax.get_legend()) if part]
        lettered = Bbox.union([ax.bbox, *(part.get_window_extent(renderer) for part in parts)])
        left = cell.x0 - (ax.bbox.x0 - ax.yaxis.label.get_window_extent(renderer).x0) * ax.axison
        return Bbox([[left, cell.y0 + lettered.y0 - ax.bbox.y0], [cell.x1, cell.y1 + lettered.y1 - ax.bbox.y1]])


def equal_scales(ax: Axes) -> None:
    """So that a circle is round."""
    if ax.get_aspect() != 1:
        ax.set(aspect="equal", anchor="N")
        ax.add_artist(_Footprint()).set_clip_on(False)


def colour_bar(ax: Axes, shaded: Any, label: str, **options: Any) -> Any:
    """It stops short of the top, so that its last tick keeps clear of a wide title."""
    bar = ax.figure.colorbar(shaded, ax=ax, label=label, shrink=0.9, panchor=(0.5, 1.0), **options)
    plain_log_ticks(bar.ax.yaxis)
    return bar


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


def _font(setting: Any, usual: str) -> float:
    """The user's size for this kind of text, if they have chosen one."""
    chosen = mpl.rcParams[setting]
    return points(usual if chosen == mpl.rcParamsDefault[setting] else chosen)


def room(ax: Axes) -> float:
    """The width, in points, that text centred on `ax` may take. The layout has not yet run, so it is an estimate."""
    share, place, figure = ax.get_position(original=True).width, ax.get_subplotspec(), ax.figure
    width = 72 * figure.bbox.width / figure.dpi
    if place is None or figure.get_layout_engine() is None:
        return float(share * width + _MARGIN * points("medium") / 2)
    cell = place.get_topmost_subplotspec()
    columns = np.asarray(cell.get_gridspec().get_width_ratios())
    share = columns[cell.colspan].sum() / columns.sum()
    if cell is not place:
        share *= len(place.colspan) / place.get_gridspec().ncols
    return float(share * width - _MARGIN * points("medium"))


def _wrapped(text: str, ems: float, most: int | None = None) -> list[str]:
    """Lines of about equal length that fit in `ems`, broken at commas where that is possible."""
    width = max(int(ems / _CHARACTER), 12)
    phrases = re.split(r", (?![^(\[]*[)\]])", text)
    glued = ", ".join(each.replace(" ", "\0") if len(each) < width else each for each in phrases)
    wrap = functools.partial(textwrap.wrap, break_on_hyphens=False)
    count = len(wrap(glued, width))
    while count > 1 and (most is None or count <= most) and len(wrap(glued, width - 1)) == count:
        if width <= max(map(len, glued.split())):
            break
        width -= 1
    return [line.replace("\0", " ") for line in wrap(glued, width, max_lines=most, placeholder=" …")]


def title(ax: Axes, question: str, subject: Any = "") -> None:
    """The question that the figure answers, over a line that says of what. Both wrap to the panel."""
    size = _font("axes.titlesize", "medium")
    ems = room(ax) / size
    lines = _wrapped(question, ems) + _wrapped(literal(subject), ems, _SUBJECT_LINES)
    # Left to itself, matplotlib measures every tick to place a title. Only a common exponent can be in its way.
    ticks = ax.yaxis.get_major_formatter()
    ticks.set_locs(list(ax.yaxis.get_majorticklocs()))
    ax.set_title("\n".join(lines), fontsize=size, pad=0.65 * size, y=None if ticks.get_offset() else 1)


def extend_title(ax: Axes, remark: str) -> None:
    """Add a line to the title."""
    size = points(ax.title.get_fontsize())
    ax.title.set_text("\n".join([ax.get_title(), *_wrapped(literal(remark), room(ax) / size)]))


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]] | None = None) -> None:
    """The legend goes under the axes, where it hides nothing, in as many columns as fit."""
    if entries is None:
        entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    if not entries:
        return
    size = _font("legend.fontsize", "small")
    ems = room(ax) / size
    labels = [
        "\n".join(line for part in label.split("\n") for line in _wrapped(part, ems - _SAMPLE - _SAMPLE_GAP))
        for _, label in entries
    ]
    ticks = (
        mpl.rcParams["xtick.major.size"] + mpl.rcParams["xtick.major.pad"] + 1.2 * _font("xtick.labelsize", "medium")
    )
    drop = ticks + mpl.rcParams["axes.labelpad"] + 1.2 * _font("axes.labelsize", "medium")
    box = ax.legend(  # type: ignore[call-overload]
        [handle for handle, _ in entries],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.figure, y=-drop, units="points"),  # type: ignore[arg-type]
        ncols=_columns(labels, ems),
        fontsize=size,
        frameon=False,
        borderaxespad=0,
        labelspacing=0.3,
        handlelength=_SAMPLE,
        handletextpad=_SAMPLE_GAP,
        columnspacing=_COLUMN_GAP,
    )
    if ax.figure.get_layout_engine() is None:
        _make_room(ax, box.get_window_extent().height / ax.figure.bbox.height)


def _width(line: str) -> float:
    """In ems."""
    font = FontProperties()
    return float(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / font.get_size_in_points())


def _columns(labels: list[str], ems: float) -> int:
    """The fewest columns that give the fewest rows within `ems`."""
    widths = np.array([max(map(_width, label.split("\n"))) + _SAMPLE + _SAMPLE_GAP for label in labels])
    for rows in range(1, len(labels)):
        count = math.ceil(len(labels) / rows)
        if sum(column.max() + _COLUMN_GAP for column in np.array_split(widths, count)) - _COLUMN_GAP <= ems:
            return count
    return 1


def _make_room(ax: Axes, height: float) -> None:
    """In a figure with no layout engine, the axes give up the legend's height, as they give a colour bar its width."""
    if (place := ax.get_subplotspec()) is not None:
        cell = place.get_position(ax.figure)  # type: ignore[arg-type]
        height = min(height, cell.height / 2)
        ax.set_position((cell.x0, cell.y0 + height, cell.width, cell.height - height))
        ax.set_in_layout(True)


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
