"""How the values of a tile are computed: by which route, and along which axes in one call."""

from enum import Enum, auto
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import rates
from ctrl_momentum.linear.measures import StepInfo
from ctrl_momentum.linear.spectral import is_range, local_rate, moving_modes
from ctrl_momentum.linear.worst import worst_loop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.realization import is_single_loop
from ctrl_momentum.methods.tracing import trace_all
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.spectrum import Spectrum, ascending
from ctrl_momentum.sweeps.actual import measure_tile
from ctrl_momentum.sweeps.job import Job, Tile, shape_of
from ctrl_momentum.sweeps.predicted import predict_grid


class Route(Enum):
    """The ways to a cell's value. `costs` has an estimate for each."""

    #: Actual runs, in the kernel or as the rows of a NumPy state.
    RUNS = auto()
    #: The formulas of one loop, compiled or as plain Python.
    FORMULAS = auto()
    #: From the closed matrices: the rate of any other linear rule, or at complex curvatures, at each of a list.
    MATRICES = auto()
    #: One `feedback_loop` after another: those rules' other figures, and their rate over a range.
    SEARCH = auto()
    #: The rate in mean square under mini-batches.
    MINI_BATCHES = auto()


def route_of(job: Job, settings: dict[str, Any], method: Method) -> Route:
    """The route for the cells with these settings and this method."""
    if job.spectrum is None:
        return Route.RUNS
    if settings["batch_size"] is not None:
        return Route.MINI_BATCHES
    is_single = is_single_loop(trace_all(method).cycle)
    if is_single and job.spectrum.is_real:
        return Route.FORMULAS
    return Route.MATRICES if job.metric == "rate" and not is_range(job.spectrum) else Route.SEARCH


def tile_values(job: Job, tile: Tile, together: frozenset[str], compiled: bool, stop: Array, threads: int) -> Array:
    """The values of one tile, which is one cell long on each axis that is not in `together`."""
    if job.goal is not None:
        return measure_tile(job, tile, together, compiled, stop, threads)
    shape = shape_of(tile)
    grid = shape if together else ()
    settings = job.settings_over(tile, together)
    method = job.method_of(settings)
    route = route_of(job, settings, method)
    if route is Route.MINI_BATCHES:
        return np.broadcast_to(_mini_batch_rate(job, method, settings), shape)

    factor, delay, spectrum = settings["curvature"], settings["delay"], _moving_spectrum(job, tile)
    values: Any
    if route is Route.SEARCH:
        scaled = Spectrum(ascending(factor * spectrum.curvatures), complete=spectrum.complete)
        values = _worst_figure(method, job.metric, scaled, delay)
    elif route is Route.MATRICES:
        phases = visible_phases(method)
        values = np.max([rates(phases, factor * np.array(c), delay) for c in spectrum.samples()], axis=0)
    else:
        values = predict_grid(method, grid, job.metric, spectrum, factor, delay, compiled, stop, threads)
    return np.broadcast_to(values, shape)


def _worst_figure(method: Method, metric: str, spectrum: Spectrum, delay: int) -> float:
    if metric == "rate":
        return local_rate(method, spectrum, delay)
    return worst_loop(feedback_loop(method, delay=delay), spectrum, metric).figure(metric)


def _mini_batch_rate(job: Job, method: Method, settings: dict[str, Any]) -> float:
    from ctrl_momentum.noise.second_moments import noise_model

    assert job.problem is not None
    return noise_model(
        method, job.problem, settings["batch_size"], delay=settings["delay"], replace=job.further.get("replace", True)
    ).rate


def _moving_spectrum(job: Job, tile: Tile) -> Spectrum:
    """The job's spectrum, with its flat directions if the tile's rule moves along them."""
    assert job.spectrum is not None
    # A move of the minimiser along a flat direction changes nothing, so there is no response to it.
    if not job.spectrum.flat or job.metric in StepInfo.shown:
        return job.spectrum
    return moving_modes(job.method_at(tuple(part.start for part in tile)), job.spectrum)
