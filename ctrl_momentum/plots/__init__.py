"""Figures of results. Importing a module here registers its drawings with `draw`."""

from ctrl_momentum.plots import (
    cycles,
    diagram,
    frequency,
    games,
    guarantees,
    heat,
    horizons,
    identification,
    maps,
    measured,
    oscillator,
    pid,
    poles,
    runs,
    schedules,
    steps,
    training,
)
from ctrl_momentum.plots.canvas import draw

__all__ = [
    "cycles",
    "diagram",
    "draw",
    "frequency",
    "games",
    "guarantees",
    "heat",
    "horizons",
    "identification",
    "maps",
    "measured",
    "oscillator",
    "pid",
    "poles",
    "runs",
    "schedules",
    "steps",
    "training",
]
