"""The block diagram of the double loop."""

import functools
from itertools import pairwise

from ctrl_momentum.lab.drawing import Axis, Box, Mark
from ctrl_momentum.lab.run_views import NO_CASCADE
from ctrl_momentum.lab.study import Study
from ctrl_momentum.lab.view import View

_BOX = Box(Axis("", -0.6, 20.6, ticks=()), Axis("", -3.6, 2.9, ticks=()))
# On the position loop's way back, since a stale gradient is that of an earlier position.
_DELAY_PLACE = (4.45, -2.6)
# The two strokes of an arrow's head, as multiples of its direction.
_BARBS = (-0.2 + 0.12j, -0.2 - 0.12j)
# A longer label is turned along its wire when the diagram stands upright.
_SHORT_LABEL = 2


def _words(x: float, y: float, text: str, style: str) -> tuple[float, float, str, str]:
    across, down = _BOX.shares(complex(x, y))
    return round(100 * across, 1), round(100 * down, 1), text, style


@functools.cache
def _wire(points: tuple[tuple[float, float], ...], loop: str) -> Mark:
    corners = [complex(*point) for point in points]
    tip, direction = corners[-1], corners[-1] - corners[-2]
    strokes = [*pairwise(corners), *((tip, tip + barb * direction / abs(direction)) for barb in _BARBS)]
    ends = [end for stroke in strokes for end in stroke]
    return _BOX.segments([end.real for end in ends], [end.imag for end in ends], f"{loop} thin")


def diagram(study: Study) -> View:
    if study.cascade is None:
        return View("The double loop", _BOX, note=NO_CASCADE, shape="empty")
    parts, delay = study.cascade.schematic, study.settings.delay
    boxes = parts.boxes + [(*_DELAY_PLACE, f"delay\n{delay} step{'s' * (delay > 1)}", "position")] * bool(delay)
    words = [_words(x, y, text, f"block {loop}") for x, y, text, loop in boxes]
    words += [_words(x, y, text, loop + " long" * (len(text) > _SHORT_LABEL)) for x, y, text, loop in parts.labels]
    wires = [_wire(tuple(points), loop) for points, loop in parts.wires]
    across, up = zip(*parts.junctions, strict=True)
    junctions = [_BOX.dots(across, up, style) for style in ("zero", "hole")]
    return View("The double loop", _BOX, wires + junctions, words=words, shape="diagram")
