"""The single tunings within a method whose parameters are arrays."""

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, grid_parameters, unchecked


def grid_shape(method: Method) -> tuple[int, ...]:
    """The shape that the parameters broadcast to; empty for a single tuning."""
    return np.broadcast_shapes(*(values.shape for values in grid_parameters(method).values()))


def read_only(values: Array) -> Array:
    """A view to hand a rule as a parameter. `lr *= 0.5` leaves a number as it was, and must not change an array."""
    view = values.view()
    view.flags.writeable = False
    return view


def cell_of(method: Method, cell: tuple[int, ...]) -> Method:
    """The tuning at one index of the grid, or of any larger grid that it broadcasts to."""

    def pick(values: Array) -> float:
        index = cell[len(cell) - values.ndim :]
        return float(values[tuple(i if length > 1 else 0 for i, length in zip(index, values.shape, strict=True))])

    return unchecked(method, **{name: pick(values) for name, values in grid_parameters(method).items()})
