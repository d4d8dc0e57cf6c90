"""Axes and marks as the page draws them: SVG paths in a box of 1000 by 1000, and words at shares of that box."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

SIZE = 1000
# A point further than this many boxes away is drawn at that distance, since a browser is slow with long lines.
_REACH = 20
# A diverging run is followed until it is this many boxes from the middle.
_GONE = 3
_MOST_TICKS = 5

#: A path, and the names of its styles in lab.css.
Mark = tuple[str, str]


def number(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("-", "−")


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    logarithmic: bool = False
    #: By default, round numbers.
    ticks: tuple[float, ...] | None = None

    def share(self, values: Any) -> Any:
        """How far along the axis each value lies, from 0 to 1."""
        if self.logarithmic:
            return np.log(np.maximum(values, 1e-300) / self.low) / math.log(self.high / self.low)
        return (np.asarray(values) - self.low) / (self.high - self.low)

    def value(self, share: float) -> float:
        if self.logarithmic:
            return self.low * (self.high / self.low) ** share
        return self.low + share * (self.high - self.low)

    def until_gone(self, values: Any) -> int:
        """How many values of a diverging run to draw. The rest would only be stripes across the box."""
        return int(np.argmax(np.r_[np.abs(self.share(values) - 0.5) > _GONE, True])) + 1

    def _round_numbers(self) -> list[float]:
        if self.logarithmic:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: len(powers) // _MOST_TICKS + 1]]
        least = (self.high - self.low) / _MOST_TICKS
        unit = 10 ** math.floor(math.log10(least))
        gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor > least)
        return [i * gap for i in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]

    @cached_property
    def shown(self) -> dict[str, Any]:
        ticks = self._round_numbers() if self.ticks is None else self.ticks
        shares = np.round(100 * self.share(ticks), 1).tolist()
        return {"label": self.label, "ticks": [(at, number(tick, 3)) for at, tick in zip(shares, ticks, strict=True)]}


@dataclass(frozen=True)
class Box:
    """Two axes, which turn values into marks."""

    x: Axis
    y: Axis

    def places(self, x: Any, y: Any) -> Any:
        """The points that are numbers, as rows of the box's coordinates, which run rightwards and down."""
        shares = np.array([self.x.share(x), 1 - self.y.share(y)]).reshape(2, -1).T
        places = np.rint(SIZE * np.minimum(np.maximum(shares, -_REACH), _REACH))
        if math.isnan(places.sum()):
            places = places[~np.isnan(places).any(axis=1)]
        return places.astype(int)

    def point(self, across: float, down: float) -> complex:
        """The values, as x + iy, at these shares of the box."""
        return complex(self.x.value(across), self.y.value(1 - down))

    def shares(self, point: complex) -> tuple[float, float]:
        return float(self.x.share(point.real)), float(1 - self.y.share(point.imag))

    def _path(self, pattern: str, x: Any, y: Any, points_each: int = 1) -> str:
        places = self.places(x, y)
        return pattern * (len(places) // points_each) % tuple(places.ravel().tolist())

    def line(self, x: Any, y: Any, style: str) -> Mark:
        path = self._path("%d %d ", x, y)
        return path and f"M{path}", style

    def series(self, values: Any, style: str) -> Mark:
        return self.line(np.arange(len(values)), values, style)

    def level(self, value: float) -> Mark:
        return f"M0 {SIZE * (1 - self.y.share(value)):.0f}H{SIZE}", "guide"

    def segments(self, x: Any, y: Any, style: str) -> Mark:
        """A stroke between each pair of points."""
        return self._path("M%d %d %d %d", x, y, points_each=2), style

    def dots(self, x: Any, y: Any, style: str) -> Mark:
        return self._path("M%d %dh.1", x, y), f"dots {style}"

    def crosses(self, x: Any, y: Any, style: str) -> Mark:
        """For a square box only, where they keep their shape."""
        return self._path("M%d %dm-24-24 48 48m0-48-48 48", x, y), f"crosses {style}"


def contour_segments(x: Any, y: Any, heights: Any, levels: Any) -> tuple[Any, Any]:
    """The ends of the contours' strokes, in pairs, by marching squares. A row of `heights` has one y."""

    def round_each_cell(grid: Any) -> Any:
        return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)

    places, corners = round_each_cell(x + 1j * y[:, None]), round_each_cell(heights)
    above = corners > levels[:, None, None]
    # A contour crosses an even number of a cell's sides, so the crossings come out in pairs.
    level, cell, side = np.nonzero(above != np.roll(above, -1, axis=-1))
    first, second = (cell, side), (cell, (side + 1) % 4)
    share = (levels[level] - corners[first]) / (corners[second] - corners[first])
    ends = places[first] + share * (places[second] - places[first])
    return ends.real, ends.imag
