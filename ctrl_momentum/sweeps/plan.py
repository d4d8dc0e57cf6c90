"""What is decided once for a whole job: whether it is compiled, and so how long it takes."""

from dataclasses import dataclass

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.sweeps.actual import REPEATED
from ctrl_momentum.sweeps.costs import run_pace
from ctrl_momentum.sweeps.evaluation import Route, route_of, tile_values
from ctrl_momentum.sweeps.formula_costs import formula_pace
from ctrl_momentum.sweeps.job import Job, Tile
from ctrl_momentum.sweeps.together import predicted_together, runs_together

# In nanoseconds: one cell that needs an iterative solver or a search of its own.
_SEARCHED_CELL = 1e7


@dataclass(frozen=True, eq=False)
class Plan:
    """A job and how to compute it. This is what a worker is sent."""

    job: Job
    route: Route
    #: The axes along which one call can take an array of values.
    together: frozenset[str]
    #: Whether the time goes into machine code, which releases the GIL and which Ctrl-C cannot reach.
    compiled: bool
    cell_nanoseconds: float

    @property
    def seconds(self) -> float:
        """A rough estimate of the whole job's time on one core."""
        return 1e-9 * self.cell_nanoseconds * self.job.cells

    @property
    def shares_tiles(self) -> bool:
        """Whether several threads can work on one tile."""
        return self.compiled and self.route is not Route.MATRICES and bool(self.together)

    def compute(self, tile: Tile, stop: Array | None = None, threads: int = 1) -> Array:
        """The values of one tile. Setting `stop[0]` abandons it."""
        stop = np.zeros(1, dtype=bool) if stop is None else stop
        return tile_values(self.job, tile, self.together, self.compiled, stop, threads)


def plan_for(job: Job, is_portable: bool = False) -> Plan:
    """A plan that `is_portable` is for an executor or a checkpoint."""
    settings = job.sample_settings
    # Where only some cells have mini-batches, their route is the one that limits the plan.
    batch_size = next((size for size in job.axes.get("batch_size", ()) if size), settings["batch_size"])
    route = route_of(job, {**settings, "batch_size": batch_size}, job.sample_method)
    if route in (Route.SEARCH, Route.MINI_BATCHES):
        return Plan(job, route, frozenset(), False, _SEARCHED_CELL)
    if route is not Route.RUNS:
        return Plan(job, route, predicted_together(job), *formula_pace(job, route))
    together = runs_together(job)
    compiled, cell_nanoseconds = run_pace(job, together, is_portable)
    if compiled:
        return Plan(job, route, together | (REPEATED & job.axes.keys()), True, cell_nanoseconds)
    return Plan(job, route, together if together and job.acts_by_rows else frozenset(), False, cell_nanoseconds)
