"""A sweep as a job that can be cut into tiles and sent to any worker."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.spectral import is_range, local_rate, mode_rates, moving_modes
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import is_linear
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.runs.batched import measure_rows
from ctrl_momentum.runs.eligibility import gradient_work, kernel_work
from ctrl_momentum.runs.run import Goal
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.sweeps.predicted import curvatures_for, predict_grid

#: Settings of the gradient source, which a sweep takes beside the method's parameters.
SOURCE_DEFAULTS = {"curvature": 1.0, "delay": 0, "noise": 0.0, "batch_size": None, "seed": 0}
Tile = tuple[slice, ...]

# Rough costs in nanoseconds. They only size the tiles, and choose plain Python for what is too small to compile.
_TILE_TIME, _WORTH_COMPILING = 2e8, 3e7
_FEW_CELLS = 128
_MAX_TILE_CELLS, _MAX_TILE_VALUES = 1 << 17, 1 << 16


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

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def settings_at(self, index: tuple[int, ...]) -> dict[str, Any]:
        """Every setting of one cell, as plain values."""
        picked = {
            name: values[i : i + 1].tolist()[0] for (name, values), i in zip(self.axes.items(), index, strict=True)
        }
        return {**self.fixed, **picked}

    def method_of(self, settings: dict[str, Any]) -> Method:
        return self.kind(**{name: value for name, value in settings.items() if name not in SOURCE_DEFAULTS})

    def method_at(self, index: tuple[int, ...]) -> Method:
        return self.method_of(self.settings_at(index))

    def source_of(self, settings: dict[str, Any]) -> GradientSource:
        problem: Any = self.problem
        if settings["curvature"] != 1:
            problem = Quadratic(problem.matrix * settings["curvature"])
        return GradientSource(
            problem, settings["delay"], settings["noise"], settings["batch_size"], seed=settings["seed"]
        )

    @cached_property
    def _last(self) -> dict[str, Any]:
        return self.settings_at(tuple(length - 1 for length in self.shape))

    @cached_property
    def _sample(self) -> Method:
        return self.method_of(self._last)

    @property
    def _searches_each_cell(self) -> bool:
        """A periodic rule may be unstable on a band of a range that no fixed sample of curvatures meets."""
        return self.spectrum is not None and self._sample.period > 1 and is_range(self.spectrum)

    @cached_property
    def together(self) -> frozenset[str]:
        """The axes along which one call can take an array of values."""
        method = self._sample
        names = {name for name, values in self.axes.items() if values.dtype.kind == "f" and name not in SOURCE_DEFAULTS}
        if self.goal is None and self._last["batch_size"] is not None:
            return frozenset()
        if self._searches_each_cell:
            return frozenset()
        if not (method.rowwise or method.period > 1 or is_linear(method)):
            return frozenset()
        if names and not self.kind.__module__.startswith("ctrl_momentum."):
            try:
                # A user's rule may branch on a parameter, or pass it to `math`.
                probe = self.method_of({**self._last, **{name: np.full((2, 1), self._last[name]) for name in names}})
                probe.update(probe.start(np.ones(1)), np.ones_like)
            except (TypeError, ValueError):
                return frozenset()
        if self.goal is None and self.spectrum and self.spectrum.flat:
            names.discard("weight_decay")
        return frozenset(names | ({"curvature"} if self.goal is None else set()))

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """The time for one cell in compiled code, infinite if there is none for it; and otherwise."""
        order, delay = len(self._sample.states), int(np.max(self.axes.get("delay", self._last["delay"])))
        if self.spectrum is not None:
            curvatures, interval = curvatures_for(self.metric, order, delay, self.spectrum)
            loops = 1 if self.metric == "gain_margin" else len(curvatures) + 56 * interval
            roots = 10 if order + delay <= 2 else 20 * (order + delay) ** 2
            compiled = loops * (roots + 200 * (self.metric != "rate"))
            if self._last["batch_size"] is not None or self._searches_each_cell:
                return math.inf, 1e7
            return compiled, 1000.0 * compiled
        assert self.goal is not None
        size, steps = len(self.goal.x0), max(self.goal.steps, 1)
        work = kernel_work(self._sample, self.source_of(self._last), size) if self.together else math.inf
        # With a large matrix and few cells, the kernel's spare lanes cost more than it gains on BLAS.
        if gradient_work(self.problem, size) > max(100_000, 10 * size) and math.prod(self.shape) < _FEW_CELLS:
            work = math.inf
        plain = 0.05 * gradient_work(self.problem, size) + 2 * size * order
        if not (self.together and self.problem and self.problem.rowwise):
            plain += 3000
        return 0.02 * work * steps, plain * steps

    @cached_property
    def compiled(self) -> bool:
        """Whether compiled code can do this job, and the job is large enough to repay loading it."""
        overhead = 0 if self.goal is None else 5000 * self.goal.steps
        return self._costs[0] < math.inf and self._costs[1] * math.prod(self.shape) + overhead > _WORTH_COMPILING

    @property
    def seconds(self) -> float:
        """A rough estimate of the whole job's time on one core."""
        return 1e-9 * self._costs[not self.compiled] * math.prod(self.shape)

    @property
    def threadable(self) -> bool:
        """Whether threads help, and are safe: a user's own gradient may not be."""
        if self.compiled:
            return self.seconds > 5e-4
        built_in = self.problem is not None and self.problem.rowwise
        count = math.prod(self.shape)
        return bool(
            self.goal and self.together and built_in and count >= _FEW_CELLS and count * len(self.goal.x0) > 20_000
        )

    @property
    def _most_rows(self) -> float:
        """Runs in one NumPy state: what fits the cache, or more where a pass over a matrix should serve many."""
        assert self.goal is not None
        size = len(self.goal.x0)
        return max(_MAX_TILE_VALUES / size, min(_FEW_CELLS, gradient_work(self.problem, size) / size / 4))

    def tiles(self, pieces: int) -> list[Tile]:
        """Blocks of the grid that each take a fraction of a second, and about `pieces` of them at least."""
        room = min(_TILE_TIME / self._costs[not self.compiled], _MAX_TILE_CELLS, math.prod(self.shape) / pieces)
        if self.goal is not None:
            # The kernel advances 32 cells together, and NumPy needs as many to hide its overhead.
            room = max(room, 32)
            room = room if self.compiled else min(max(room, 256), self._most_rows)
        lengths = []
        for name, values in reversed(self.axes.items()):
            most = max(int(room), 1) if name in self.together else 1
            length = len(values) if most >= len(values) else most - most % 32 or most
            lengths.append(length)
            room /= length
        cuts = [
            [slice(i, min(i + step, size)) for i in range(0, size, step)]
            for size, step in zip(self.shape, lengths[::-1], strict=True)
        ]
        return list(itertools.product(*cuts))

    def compute(self, tile: Tile, stop: Array | None = None) -> Array:
        """The values of one tile. Setting `stop[0]` abandons it."""
        stop = np.zeros(1, dtype=bool) if stop is None else stop
        settings, shape = self.settings_at(tuple(part.start for part in tile)), tuple(p.stop - p.start for p in tile)
        grid, coordinates = shape if self.together else (), () if self.goal is None else (1,)
        for i, (name, values) in enumerate(self.axes.items()):
            if name in self.together:
                settings[name] = values[tile[i]].reshape(*(-1 if j == i else 1 for j in range(len(tile))), *coordinates)
        method = self.method_of(settings)
        if self.goal is None:
            return np.broadcast_to(self._predict(method, settings, grid, stop), shape)
        source = self.source_of(settings)
        if self.compiled and source.exact:
            from ctrl_momentum.runs.compiled_runs import measure_grid

            return measure_grid(method, source, grid, self.goal, stop)
        return measure_rows(method, source, grid, self.goal, stop).reshape(shape)

    def _predict(self, method: Method, settings: dict[str, Any], grid: tuple[int, ...], stop: Array) -> Any:
        assert self.spectrum is not None
        factor, delay, spectrum = settings["curvature"], settings["delay"], self.spectrum
        if settings["batch_size"] is not None:
            from ctrl_momentum.noise.second_moments import noise_model

            assert self.problem is not None
            return noise_model(method, self.problem, settings["batch_size"], delay=delay).rate
        if spectrum.flat:
            first = {name: np.ravel(value)[0] if name in self.together else value for name, value in settings.items()}
            spectrum = moving_modes(self.method_of(first), spectrum)
        if self._searches_each_cell:
            return local_rate(method, Spectrum(np.sort(factor * spectrum.curvatures), complete=False), delay)
        if method.period > 1:
            return np.max([mode_rates(method, factor * np.array(c), delay) for c in spectrum.samples()], axis=0)
        return predict_grid(method, grid, self.metric, spectrum, factor, delay, not self.compiled, stop)
