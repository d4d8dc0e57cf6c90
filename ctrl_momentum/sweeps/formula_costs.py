"""Rough costs of a predicted sweep, in nanoseconds. They size tiles and choose what to compile, and decide no value."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.compiled.availability import llvm_is_available
from ctrl_momentum.linear.cellwise.running import COMPILING_TIME
from ctrl_momentum.sweeps.evaluation import Route
from ctrl_momentum.sweeps.job import Job
from ctrl_momentum.sweeps.predicted import ZOOM_LOOPS, curvatures_for, kernel_size

# A map that would take NumPy longer than this repays compiling at once.
_WORTH_COMPILING = 1e9 * COMPILING_TIME
# A map that has been asked for before, or has so many cells, is taken for one of a series of this length.
_MANY_CELLS, _SERIES = 50_000, 100
# In machine code, two poles have a closed form; more are iterated, each against every other.
_TWO_POLES, _PAIR_OF_POLES = 2, 6
# A walk along the frequencies, for each state; and the search of a step response.
_WALK, _STEP_FIGURE = 8, 40
# The frequencies that are looked at for the weakest margin of a range, as so many walks.
_WEAKEST_LOOPS = 100
# NumPy makes a pass over the cells for each operation, which takes about this many times as long.
_BY_NUMPY = 25
# LAPACK's eigenvalues, for each entry of a matrix.
_MATRIX_ENTRY = 100


def formula_pace(job: Job, route: Route) -> tuple[bool, float]:
    """Whether the time goes into machine code, and the time that a cell takes."""
    assert job.spectrum is not None
    order = len(job.sample_method.states)
    delay = int(np.max(job.axes.get("delay", job.sample_settings["delay"])))
    curvatures, is_range = curvatures_for(job.metric, order + delay, job.spectrum)
    if route is Route.MATRICES:
        return True, float(len(job.spectrum.samples()) * _MATRIX_ENTRY * (order + delay) ** 2)
    cell = _cell_time(job.metric, order, delay, len(curvatures), is_range)
    # Each delay has a kernel of its own.
    cells = job.cells / len(job.axes.get("delay", [delay]))
    is_repeated = next(_counter(job.kind.__qualname__, job.metric, delay, job.shape)) > 0
    maps = _SERIES if is_repeated or cells >= _MANY_CELLS else 1
    repays = _BY_NUMPY * cell * cells * maps > _WORTH_COMPILING * kernel_size(job.sample_method)
    if repays and not llvm_is_available():
        return False, _BY_NUMPY * cell
    # The time is the same for a map that NumPy makes first, so that its tiles are too, and a checkpoint goes on.
    return repays, cell


@functools.lru_cache(64)
def _counter(*kind_of_map: object) -> Iterator[int]:
    return itertools.count()


def _cell_time(metric: str, order: int, delay: int, curvatures: int, is_range: bool) -> float:
    """In machine code."""
    poles = _TWO_POLES if order + delay <= 2 else _PAIR_OF_POLES * (order + delay) ** 2
    crossings = _WALK * order * (4 if delay else 1)
    if metric == "gain_margin":
        return crossings
    slowest = (2 * poles + crossings) * (is_range and order + delay > 2)
    if metric == "rate":
        return curvatures * poles + slowest
    if metric.endswith("margin"):
        return (curvatures + _WEAKEST_LOOPS * is_range) * (_WALK * order + 2 * delay) + slowest
    one_loop = _TWO_POLES * (order + delay) if metric == "noise_variance" else poles + _STEP_FIGURE
    return (curvatures + ZOOM_LOOPS * is_range) * one_loop + slowest
