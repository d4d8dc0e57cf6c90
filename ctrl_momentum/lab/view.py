"""What a view is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ctrl_momentum.lab.drawing import Box, Mark


@dataclass
class View:
    """One plot.

    Attributes
    ----------
    backdrop, marks
        What does not depend on the method; and what does, which stays behind in grey when it is pinned.
    late, late_key
        What makes the slow marks; and what they depend on, if that is less than all the settings.
    key
        Styles, each with its meaning.
    handles
        The points that can be dragged, as x + iy.
    action
        "drag" or "click", if the view takes either.
    words
        Text within the box: its percentages across and down, itself, and its styles.
    """

    title: str
    box: Box
    backdrop: list[Mark] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    late: Callable[[], list[Mark]] | None = None
    late_key: str = ""
    key: list[tuple[str, str]] = field(default_factory=list)
    note: str = ""
    handles: list[complex] = field(default_factory=list)
    action: str = ""
    shape: str = "wide"
    words: list[tuple[float, float, str, str]] = field(default_factory=list)

    def shown(self, pinned: "View | None", complete: bool, state: str) -> dict[str, Any]:
        """As the page takes it. Its `late` marks are None until the frame is `complete`."""
        ghosts = pinned.marks if pinned and pinned.box == self.box else []
        late: list[Mark] | None = None if self.late else []
        note = self.note
        if complete and self.late:
            try:
                late = self.late()
            except ImportError:
                late, note = [], f"{note} Part of this view takes SciPy, which is not in the browser."
        return {
            "title": self.title,
            "shape": self.shape,
            "action": self.action,
            "x": self.box.x.shown,
            "y": self.box.y.shown,
            "marks": [*self.backdrop, *((path, f"{style} pinned") for path, style in ghosts), *self.marks],
            "late": late,
            "late_key": self.late_key or state,
            "key": self.key + [("pinned", "pinned")] * bool(ghosts),
            "note": note,
            "handles": [[round(100 * share, 2) for share in self.box.shares(point)] for point in self.handles],
            "words": self.words,
        }
