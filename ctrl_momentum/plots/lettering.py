"""Titles and legends that fit their panel, at any font size."""

import functools
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy

from ctrl_momentum.checks import Array
from ctrl_momentum.plots.canvas import literal, points, widen_own_figure
from ctrl_momentum.plots.layout import BAR_BOX, has_colour_bar, headroom, make_room, room, set_legend_width

# Lengths in ems. A character of matplotlib's font is this wide on average, in text with many digits.
_CHARACTER = 0.56
# A colour bar moves the middle of a panel this far to the right of the middle of its axes.
_BAR = 1.5
# A legend's sample, and the gaps on either side of it.
_SAMPLE, _SAMPLE_GAP, _COLUMN_GAP = 1.6, 0.5, 1.2
# From one row of a legend to the next; and a colour bar's ticks and label, with a gap after them.
_ROW, _BAR_LETTERING = 1.3, 5.5
# A legend is tall if it takes this share of the height that the axes could have.
_TALL = 0.2
# A longer subject is cut short, since it would squeeze the axes.
_SUBJECT_LINES = 3


def _font(setting: Any, usual: str) -> float:
    """The user's size for this kind of text, if they have chosen one."""
    chosen = mpl.rcParams[setting]
    return points(usual if chosen == mpl.rcParamsDefault[setting] else chosen)


def _wrapped(text: str, ems: float, most: int | None = None) -> list[str]:
    """Lines of about equal length that fit in `ems`, broken at commas where that is possible."""
    if re.search(r"(?<!\\)\$", text):
        # matplotlib cannot set mathematics that is broken over lines.
        return [text]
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
    """The legend goes where it hides nothing: under the axes in as many columns as fit, or beside square ones."""
    if entries is None:
        entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    if not entries:
        return
    size = _font("legend.fontsize", "small")
    set_legend_width(ax, 0)
    ems = room(ax) / size
    labels = [
        "\n".join(line for part in label.split("\n") for line in _wrapped(part, ems - _SAMPLE - _SAMPLE_GAP))
        for _, label in entries
    ]
    widths = np.array([max(map(_width, label.split("\n"))) + _SAMPLE + _SAMPLE_GAP for label in labels])
    place = _beside(ax, widths, size) or _under(ax, widths, size)
    box = ax.legend(
        [handle for handle, _ in entries],
        labels,
        fontsize=size,
        frameon=False,
        borderaxespad=0,
        labelspacing=_ROW - 1,
        handlelength=_SAMPLE,
        handletextpad=_SAMPLE_GAP,
        columnspacing=_COLUMN_GAP,
        **place,
    )
    # The layout would push a colour bar out beyond the legend. The footprint keeps the legend's room for it.
    box.set_in_layout(not has_colour_bar(ax))
    if ax.figure.get_layout_engine() is None:
        make_room(ax, box.get_window_extent().height / ax.figure.bbox.height)


def _under(ax: Axes, widths: Array, size: float) -> dict[str, Any]:
    ticks = mpl.rcParams["xtick.major.size"] + mpl.rcParams["xtick.major.pad"]
    ticks += 1.2 * _font("xtick.labelsize", "medium")
    drop = ticks + mpl.rcParams["axes.labelpad"] + 1.2 * _font("axes.labelsize", "medium")
    shifted = _shifted(ax, _BAR * size * has_colour_bar(ax), -drop)
    columns = _columns(widths, room(ax) / size)
    return {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": shifted, "ncols": columns}


def _beside(ax: Axes, widths: Array, size: float) -> dict[str, Any] | None:
    """The place to the right of square axes, if a legend under them would be tall and would leave them smaller."""

    def height_under() -> float:
        return _ROW * size * math.ceil(len(widths) / _columns(widths, room(ax) / size))

    is_square = ax.get_aspect() == 1 and ax.get_adjustable() == "box"
    if not is_square or ax.figure.get_layout_engine() is None or height_under() < _TALL * headroom(ax):
        return None
    widen_own_figure(ax)
    has_bar, width = has_colour_bar(ax), size * (widths.max() + _COLUMN_GAP)
    gap = points("medium") * (_BAR_LETTERING if has_bar else 1)
    edge = BAR_BOX[0] + BAR_BOX[2] if has_bar else 1
    if (room(ax) - gap - width) / edge <= headroom(ax) - height_under() or _ROW * size * len(widths) > headroom(ax):
        return None
    set_legend_width(ax, width)
    return {"loc": "upper left", "bbox_to_anchor": (edge, 1), "bbox_transform": _shifted(ax, gap, 0)}


def _shifted(ax: Axes, right: float, up: float) -> Any:
    """The axes' coordinates, moved by so many points."""
    return offset_copy(ax.transAxes, ax.figure, right, up, units="points")  # type: ignore[arg-type]


def _width(line: str) -> float:
    """In ems."""
    font = FontProperties()
    width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=is_math_text(line))
    return float(width / font.get_size_in_points())


def _columns(widths: Array, ems: float) -> int:
    """The fewest columns that give the fewest rows within `ems`, for entries of these `widths`."""
    for rows in range(1, len(widths)):
        count = math.ceil(len(widths) / rows)
        if sum(column.max() + _COLUMN_GAP for column in np.array_split(widths, count)) - _COLUMN_GAP <= ems:
            return count
    return 1
