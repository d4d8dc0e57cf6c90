"""A run's noise, batches and drift as tables for the kernel, a stretch of steps at a time."""

import dataclasses
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.runs.source import GradientSource, random_draws

# The most values in the tables of one stretch: 16 MB.
_MOST_VALUES = 1 << 21


class Feed:
    """For one run or grid, or for a repeat of it at each of the `swept` seeds, noise levels and curvatures."""

    def __init__(self, source: GradientSource, size: int, swept: dict[str, Array]) -> None:
        self._source, self._size = source, size
        self.repeats = max(map(len, swept.values()), default=1)
        sources, numbers = [source], np.zeros(self.repeats, dtype=np.int64)
        if "seed" in swept and source.random:
            seeds, numbers = np.unique(swept["seed"], return_inverse=True)
            sources = [dataclasses.replace(source, seed=seed) for seed in seeds.tolist()]
        self._draws = list(map(random_draws, sources))
        self._fixed: dict[str, Any] = {
            "seed_numbers": numbers.astype(np.int64),
            "noise_level": swept.get("noise"),
            "curvature": swept.get("curvature"),
            "batch.rows": source.batch_size,
        }

    def most_steps(self, calls: int) -> float:
        """How many steps of so many calls one stretch may have."""
        source = self._source
        drawn = (source.batch_size or 0) + self._size * bool(source.noise)
        values = drawn * calls * len(self._draws) + self._size * (source.drift is not None)
        return _MOST_VALUES / values if values else math.inf

    def tables(self, steps: range, calls: int) -> dict[str, Any]:
        """For these steps, which follow those of the last call. Draws are as [seed, step and call, value]."""
        source, tables, rows = self._source, dict(self._fixed), len(steps) * calls
        if source.batch_size:
            tables["batches"] = np.array([draw((rows, source.batch_size)) for draw, _ in self._draws if draw])
        if source.noise:
            tables["noise"] = np.array([draw((rows, self._size)) for _, draw in self._draws if draw])
        if source.drift is not None:
            offset = source.offset(self._size)
            tables["drift"] = np.empty((len(steps), self._size))
            for row, k in enumerate(steps):
                tables["drift"][row] = offset(k)
        return tables
