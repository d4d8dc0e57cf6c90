"""What is decided once for a whole job: whether it is compiled, and so how long it takes."""

import math
from dataclasses import dataclass

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.availability import numba_is_available
from ctrl_momentum.sweeps.costs import estimate_costs
from ctrl_momentum.sweeps.evaluation import Route, axes_together, route_of, tile_values
from ctrl_momentum.sweeps.formula_costs import formula_pace
from ctrl_momentum.sweeps.job import Job, Tile

# Plain code that takes fewer nanoseconds than this is done before numba could load.
_WORTH_COMPILING = 3e7


@dataclass(frozen=True, eq=False)
class Plan:
    """A job and how to compute it. This is what a worker is sent."""

    job: Job
    #: The axes along which one call can take an array of values.
    together: frozenset[str]
    #: Whether the time goes into machine code, which releases the GIL and which Ctrl-C cannot reach.
    compiled: bool
    cell_nanoseconds: float

    @property
    def seconds(self) -> float:
        """A rough estimate of the whole job's time on one core."""
        return 1e-9 * self.cell_nanoseconds * self.job.cells

    def compute(self, tile: Tile, stop: Array | None = None) -> Array:
        """The values of one tile. Setting `stop[0]` abandons it."""
        stop = np.zeros(1, dtype=bool) if stop is None else stop
        return tile_values(self.job, tile, self.together, self.compiled, stop)


def plan_for(job: Job) -> Plan:
    settings = job.sample_settings
    # Where only some cells have mini-batches, their route is the one that limits the plan.
    batch_size = next((size for size in job.axes.get("batch_size", ()) if size), settings["batch_size"])
    route = route_of(job, {**settings, "batch_size": batch_size}, job.sample_method)
    together = axes_together(job, route)
    if route in (Route.FORMULAS, Route.MATRICES):
        return Plan(job, together, *formula_pace(job, route))
    costs = estimate_costs(job, route, together)
    repays = costs.compiled < math.inf and costs.plain * job.cells + costs.plain_overhead > _WORTH_COMPILING
    compiled = repays and numba_is_available()
    return Plan(job, together, compiled, costs.compiled if compiled else costs.plain)
