"""Figures of results. Importing a module here registers its drawings with `draw`."""

from ctrl_momentum.plots import diagram, frequency, guarantees, heat, horizons, maps, poles, runs, training
from ctrl_momentum.plots.canvas import draw

__all__ = ["diagram", "draw", "frequency", "guarantees", "heat", "horizons", "maps", "poles", "runs", "training"]
