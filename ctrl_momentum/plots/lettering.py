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
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy

from ctrl_momentum.plots.canvas import literal, points
from ctrl_momentum.plots.layout import has_colour_bar, make_room, room

# Lengths in ems. A character of matplotlib's font is this wide on average, in text with many digits.
_CHARACTER = 0.56
# A colour bar moves the middle of a panel this far to the right of the middle of its axes.
_BAR = 1.5
# A legend's sample, and the gaps on either side of it.
_SAMPLE, _SAMPLE_GAP, _COLUMN_GAP = 1.6, 0.5, 1.2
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
    """The legend goes under the axes, where it hides nothing, in as many columns as fit."""
    if entries is None:
        entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    if not entries:
        return
    size = _font("legend.fontsize", "small")
    has_bar = has_colour_bar(ax)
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
        bbox_transform=offset_copy(ax.transAxes, ax.figure, _BAR * size * has_bar, -drop, units="points"),  # type: ignore[arg-type]
        ncols=_columns(labels, ems),
        fontsize=size,
        frameon=False,
        borderaxespad=0,
        labelspacing=0.3,
        handlelength=_SAMPLE,
        handletextpad=_SAMPLE_GAP,
        columnspacing=_COLUMN_GAP,
    )
    # The layout would push a colour bar out beyond the legend. The footprint keeps the legend's height for it.
    box.set_in_layout(not has_bar)
    if ax.figure.get_layout_engine() is None:
        make_room(ax, box.get_window_extent().height / ax.figure.bbox.height)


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
