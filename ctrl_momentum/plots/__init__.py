"""Figures of results. Importing a module here registers its drawings with `draw`."""

from ctrl_momentum.plots import (
    diagram,
    frequency,
    games,
    guarantees,
    heat,
    identification,
    maps,
    measured,
    poles,
    runs,
    training,
)
from ctrl_momentum.plots.canvas import draw

__all__ = [
    "diagram",
    "draw",
    "frequency",
    "games",
    "guarantees",
    "heat",
    "identification",
    "maps",
    "measured",
    "poles",
    "runs",
    "training",
]
