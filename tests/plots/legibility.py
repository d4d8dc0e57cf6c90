"""Find text that is cut off, or that lies on other text or on another panel, from where matplotlib draws it."""

import itertools
from unittest import mock

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

# Boxes of text include their line spacing, so they may share this many pixels without touching.
SLACK = 1.5


def all_axes(figure):
    """With the colour bars, which are insets."""
    return [each for ax in figure.axes for each in (ax, *ax.child_axes)]


def drawn_texts(figure):
    texts, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            texts[text] = Text.get_window_extent(text, renderer).padded(-SLACK)

    with mock.patch.object(Text, "draw", record):
        FigureCanvasAgg(figure).draw()
    return texts


def flaws(figure):
    texts, page = drawn_texts(figure), figure.bbox
    report = [
        f"cut off: {text.get_text()!r}"
        for text, box in texts.items()
        if not (page.contains(box.x0, box.y0) and page.contains(box.x1, box.y1))
    ]
    for (one, box), (other, its) in itertools.combinations(texts.items(), 2):
        if box.overlaps(its):
            report.append(f"overlap: {one.get_text()!r} and {other.get_text()!r}")
    for ax in all_axes(figure):
        if ax.get_legend() and ax.get_legend().get_window_extent().x0 < -SLACK:
            report.append("cut off: a legend's samples")
        report += [
            f"on a panel: {text.get_text()!r}"
            for text, box in texts.items()
            if ax.axison and text not in ax.texts and box.overlaps(ax.bbox)
        ]
        if (
            ax.axison
            and min(ax.bbox.height, ax.bbox.width if ax.get_label() != "<colorbar>" else 1e9) < 0.08 * page.height
        ):
            report.append(f"squeezed: {ax.get_ylabel()!r}")
    return report
