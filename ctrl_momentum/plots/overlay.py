"""Several results on the same axes: each gets a colour and a name, and they share the title and the legend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ctrl_momentum.checks import InputError
from ctrl_momentum.plots.canvas import CYCLE, GREY, literal, weight
from ctrl_momentum.plots.lettering import legend, title
from ctrl_momentum.plots.naming import Traits, distinct_names, in_common
from ctrl_momentum.plots.ticks import plain_log_ticks

# The sheet is kept on its axes, so that it goes when they do.
_ATTRIBUTE = "_ctrl_momentum_sheet"


@dataclass
class Sheet:
    """What has been drawn on some axes. `view` says what they measure, and only results in that view can join."""

    view: str
    question: str
    panels: list[Axes]
    #: Clearing the axes replaces this text, which shows that the sheet is out of date.
    heading: Artist
    #: The colours of lines that the user drew first.
    reserved: list[str]
    layers: list["Layer"] = field(default_factory=list)
    legend_panel: int = -1
    #: What the view keeps from one result to the next, such as a colour bar.
    kept: dict[Any, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled figure leaves its sheet behind, since a user's problem may not pickle."""
        return type(None), ()


@dataclass
class Layer:
    """One result on a sheet.

    Alone, it has the colours and labels that it asks for. In company it has one colour, and one entry in the legend:
    its name and its `summary`. A grey key then says what the `role` of each style of line is.
    """

    sheet: Sheet
    traits: Traits
    label: str | None
    colour: str
    summary: str = ""
    #: Whether the summary labels the first line when alone, as it need not if other labels say the same.
    shows_summary: bool = True
    #: Follows the question in the title, when alone.
    answer: str = ""
    marks: list[tuple[Any, str, str]] = field(default_factory=list)
    #: Removed when a second result joins: fills that would hide it, for example.
    while_alone: list[Any] = field(default_factory=list)

    @property
    def is_alone(self) -> bool:
        return len(self.sheet.layers) == 1

    def plot(self, ax: Axes, *data: Any, label: str = "", role: str = "", **style: Any) -> Line2D:
        """As `ax.plot`, for one line. The first that a layer draws stands for it in the legend."""
        style = {name: value * weight() if name in ("lw", "ms", "mew") else value for name, value in style.items()}
        style.setdefault("color", self.colour)
        (line,) = ax.plot(*data, **style)
        self.add(line, label, role)
        return line

    def add(self, artist: Any, label: str = "", role: str = "") -> None:
        self.marks.append((artist, label, role))

    def widen(self, ax: Axes, x: Any = None, y: Any = None) -> None:
        """Set the limits to hold these spans, and those that earlier layers asked for."""
        for name, span in (("xlim", x), ("ylim", y)):
            if span is not None:
                asked = self.sheet.kept.setdefault((ax, name), [])
                asked += list(span)
                ax.set(**{name: (min(asked), max(asked))})

    def finish(self) -> None:
        """Name every layer afresh, since what differs may have changed, and write the title and the legend."""
        sheet = self.sheet
        traits = [layer.traits for layer in sheet.layers]
        if self.is_alone and self.marks:
            self._label_alone()
        elif not self.is_alone:
            for layer, name in zip(sheet.layers, distinct_names(traits), strict=True):
                layer._label_in_company(name)
        entries: dict[Any, tuple[Artist, str]] = {}
        own = {artist for layer in sheet.layers for artist, _, _ in layer.marks}
        for panel in sheet.panels:
            plain_log_ticks(panel.xaxis)
            plain_log_ticks(panel.yaxis)
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
                entries.setdefault(handle if handle in own else label, (handle, label))
        # The results come before the marks that they share.
        ordered = sorted(entries.values(), key=lambda entry: entry[0] not in own)
        keys = [] if self.is_alone else [(line, role) for line, role in _keys(sheet) if role not in entries]
        legend(sheet.panels[sheet.legend_panel], ordered + keys)
        # After the legend, which may take some of the title's room.
        title(sheet.panels[0], f"{sheet.question} {self.answer * self.is_alone}".strip(), in_common(traits))

    def _label_alone(self) -> None:
        (first, own, _), *others = self.marks
        first.set_label(_entry(self.label, own or self.summary * self.shows_summary))
        for artist, label, _ in others:
            artist.set_label(_entry(label))

    def _label_in_company(self, name: str) -> None:
        while self.while_alone:
            self.while_alone.pop().remove()
        for place, (artist, _, _) in enumerate(self.marks):
            artist.set_color(self.colour)
            artist.set_label("_" if place else _entry(self.label or name, self.summary))


def _entry(*words: str | None) -> str:
    """A legend's text. matplotlib leaves out a label that is an underscore."""
    return literal(": ".join(filter(None, words))) or "_"


def _keys(sheet: Sheet) -> list[tuple[Artist, str]]:
    keys: dict[str, Line2D] = {}
    for artist, _, role in (mark for layer in sheet.layers for mark in layer.marks):
        if role and role not in keys:
            keys[role] = Line2D([], [])
            keys[role].update_from(artist)
            keys[role].set_color(GREY)
    return [(line, role) for role, line in keys.items()]


def sheet_of(ax: Axes) -> Sheet | None:
    sheet: Sheet | None = getattr(ax, _ATTRIBUTE, None)
    return sheet if sheet and sheet.heading is sheet.panels[0].title else None


def join(
    ax: Axes,
    view: str,
    question: str,
    traits: Traits,
    label: Any = None,
    split: Callable[[Axes], list[Axes]] | None = None,
) -> Layer:
    """A new layer on `ax`. The first one sets the question, and `split` makes its panels."""
    sheet = sheet_of(ax)
    if sheet is None:
        reserved = [str(line.get_color()) for line in ax.lines]
        sheet = Sheet(view, question, split(ax) if split else [ax], ax.title, reserved)
        for panel in sheet.panels:
            setattr(panel, _ATTRIBUTE, sheet)
    elif sheet.view != view:
        raise InputError(f"these axes hold {sheet.view}, so {view} cannot go on them; give it axes of its own")
    taken = [layer.colour for layer in sheet.layers] + sheet.reserved
    layer = Layer(sheet, traits, None if label is None else str(label), min(CYCLE, key=taken.count))
    sheet.layers.append(layer)
    return layer


def occupy(ax: Axes, view: str, question: str, traits: Traits) -> Layer:
    """As `join`, for a figure that would hide any other."""
    if sheet := sheet_of(ax):
        raise InputError(f"these axes already hold {sheet.view}, which {view} would hide; give it axes of its own")
    return join(ax, view, question, traits)


def yes_or_no(is_so: Any) -> str:
    return "Yes" if is_so else "No"
