"""Rough costs of a predicted sweep, in nanoseconds. They size tiles and choose what to compile, and decide no value."""

import numpy as np

from ctrl_momentum.compiled.availability import numba_is_available
from ctrl_momentum.sweeps.evaluation import Route
from ctrl_momentum.sweeps.job import Job
from ctrl_momentum.sweeps.predicted import ZOOM_LOOPS, curvatures_for

# Plain code that takes less than this is done before numba could load.
_WORTH_COMPILING = 3e7
# In compiled code, two poles have a closed form; more are iterated, each against every other.
_TWO_POLES, _PAIR_OF_POLES = 10, 20
# A margin, a step figure or a variance, once the poles are known.
_FIGURE = 200
# The formulas are loops over single numbers, which Python runs about this many times more slowly.
_INTERPRETED = 1000.0


def formula_pace(job: Job, route: Route) -> tuple[bool, float]:
    """Whether to compile, and the time that a cell then takes."""
    assert job.spectrum is not None
    order = len(job.sample_method.states)
    delay = int(np.max(job.axes.get("delay", job.sample_settings["delay"])))
    curvatures, interval = curvatures_for(job.metric, order, delay, job.spectrum)
    # The gain margin's stable ranges are found once for all curvatures.
    loops = 1 if job.metric == "gain_margin" else len(curvatures) + ZOOM_LOOPS * interval
    poles = order + delay
    one_loop = _TWO_POLES if poles <= 2 else _PAIR_OF_POLES * poles**2
    if job.metric != "rate":
        one_loop += _FIGURE
    cell = loops * one_loop
    repays = _INTERPRETED * cell * job.cells > _WORTH_COMPILING
    # For matrices, the machine code is NumPy's own.
    compiled = repays and (route is Route.MATRICES or numba_is_available())
    return compiled, cell if compiled else _INTERPRETED * cell
