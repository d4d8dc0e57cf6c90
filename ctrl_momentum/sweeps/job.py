"""What a sweep asks for: a grid of settings, and the method and the gradient source at each cell."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import is_built_in
from ctrl_momentum.methods.cells import read_only
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.runs.run import Goal
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.runs.taping import is_elementwise

#: Settings of the gradient source, which a sweep takes beside the method's parameters.
SOURCE_DEFAULTS = {"curvature": 1.0, "delay": 0, "noise": 0.0, "batch_size": None, "seed": 0}
Tile = tuple[slice, ...]


def shape_of(tile: Tile) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in tile)


@dataclass(frozen=True, eq=False)
class Job:
    """`axes` and `fixed` together hold the method's parameters and `SOURCE_DEFAULTS`.

    A predicted metric has a `spectrum`, an actual one a `goal`. `problem` is set only where it is needed.
    """

    kind: type[Method]
    metric: str
    axes: dict[str, Array]
    fixed: dict[str, Any]
    problem: Problem | None
    spectrum: Spectrum | None
    goal: Goal | None
    #: The conditions that are given and cannot be swept, such as a schedule.
    further: dict[str, Any] = field(default_factory=dict)
    #: For a predicted metric: the factor that a relative schedule has, at its peak, on a parameter that is swept.
    factors: dict[str, float] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def cells_apart(self, together: Collection[str]) -> int:
        """How many calls the grid takes at least, if one call can take an array along the axes named."""
        return math.prod(len(values) for name, values in self.axes.items() if name not in together)

    def settings_at(self, index: tuple[int, ...]) -> dict[str, Any]:
        """Every setting of one cell, as plain values."""
        picked = {
            name: values[i : i + 1].tolist()[0] for (name, values), i in zip(self.axes.items(), index, strict=True)
        }
        return {**self.fixed, **picked}

    def settings_over(self, tile: Tile, together: Collection[str]) -> dict[str, Any]:
        """The settings of a tile's first cell, but with arrays that broadcast over the tile for the axes named."""
        settings = self.settings_at(tuple(part.start for part in tile))
        # In a run, a parameter multiplies a state whose last axis is the coordinates.
        coordinates = () if self.goal is None else (1,)
        for axis, (name, values) in enumerate(self.axes.items()):
            if name in together:
                along_axis = [-1 if other == axis else 1 for other in range(len(tile))]
                settings[name] = read_only(values[tile[axis]].reshape(*along_axis, *coordinates))
        return settings

    def method_of(self, settings: dict[str, Any]) -> Method:
        parameters = {name: value for name, value in settings.items() if name not in SOURCE_DEFAULTS}
        return self.kind(**parameters | {name: parameters[name] * factor for name, factor in self.factors.items()})

    def method_at(self, index: tuple[int, ...]) -> Method:
        return self.method_of(self.settings_at(index))

    def source_of(self, settings: dict[str, Any]) -> GradientSource:
        problem: Any = self.problem
        if settings["curvature"] != 1:
            problem = Quadratic(problem.matrix * settings["curvature"])
        conditions = {name: settings[name] for name in SOURCE_DEFAULTS if name != "curvature"}
        return GradientSource(problem, **conditions, **self.further)

    @cached_property
    def sample_settings(self) -> dict[str, Any]:
        """The last cell's settings, which stand for the grid's when a plan is made."""
        return self.settings_at(tuple(length - 1 for length in self.shape))

    @cached_property
    def sample_method(self) -> Method:
        return self.method_of(self.sample_settings)

    @cached_property
    def sample_source(self) -> GradientSource:
        return self.source_of(self.sample_settings)

    @cached_property
    def first_step_is_elementwise(self) -> bool | None:
        """False if a user's rule takes a norm or the like in its first step, and None if no tape can hold that."""
        return is_built_in(self.sample_method) or self._is_elementwise_for(1)

    @cached_property
    def acts_by_rows(self) -> bool:
        """Whether the rule treats each row of a state as a run of its own. One that reads k may stop at any step."""
        assert self.goal is not None
        return self.sample_method.rowwise or bool(self._is_elementwise_for(self.goal.updates))

    def _is_elementwise_for(self, steps: int) -> bool | None:
        assert self.goal is not None
        return is_elementwise(self.sample_method, self.sample_source, len(self.goal.x0), steps)
