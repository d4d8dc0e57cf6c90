"""Along which axes of a grid one call of the rule can take an array of values."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.tape import Untraceable
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import Oracle, bind, is_built_in
from ctrl_momentum.methods.cells import read_only
from ctrl_momentum.methods.many_steps import ROUND_OFF
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.runs.taping import Taping
from ctrl_momentum.sweeps.job import SOURCE_DEFAULTS, Job

# Of a rule with no period, so many steps are tried with arrays for its parameters.
_STEPS_PROBED = 4


def predicted_together(job: Job) -> frozenset[str]:
    assert job.spectrum is not None
    names = _parameter_axes(job)
    if not _takes_arrays(job, names, np.ones(1)):
        return frozenset()
    # Weight decay decides whether the flat directions count, and a tile has one spectrum.
    return (names | {"curvature"}) - ({"weight_decay"} if job.spectrum.flat else set())


def runs_together(job: Job) -> frozenset[str]:
    """The axes for the kernel. NumPy can take them too if the job's rule `acts_by_rows`."""
    assert job.goal is not None
    names = _parameter_axes(job)
    is_understood = job.sample_method.rowwise or job.first_step_is_elementwise is not None
    return names if is_understood and _takes_arrays(job, names, job.goal.x0) else frozenset()


def _parameter_axes(job: Job) -> frozenset[str]:
    return frozenset(
        name for name, values in job.axes.items() if values.dtype.kind == "f" and name not in SOURCE_DEFAULTS
    )


def _takes_arrays(job: Job, names: frozenset[str], x0: Array) -> bool:
    """A user's rule may branch on a parameter, pass it to `math`, change it in place, or sum its powers."""
    if not names or is_built_in(job.sample_method):
        return True
    cells = [_cell_at(job, names, share) for share in (0, 0.5, 1)]
    singles = [job.method_of(cell) for cell in cells]
    columns = {name: read_only(np.array([[cell[name]] for cell in cells])) for name in names}
    try:
        many = job.method_of(job.sample_settings | columns)
        steps = range(many.period or _STEPS_PROBED)[: job.goal.updates if job.goal else None]
        if not _tapes(singles[-1], steps[:1], len(x0), ()):
            return _runs_on_arrays(many, steps, x0)
        starts = np.array([single.start(x0) for single in singles], dtype=float)
        if job.goal is not None and not (many.rowwise or job.first_step_is_elementwise):
            # The default start runs the rule, which would mix the cells. So they all take one cell's.
            given = starts[0]
        else:
            given = np.stack(np.broadcast_arrays(*many.start(x0)), axis=-2)
        return np.allclose(given, starts, rtol=ROUND_OFF, atol=0) and _tapes(many, steps, len(x0), (len(cells),))
    except (TypeError, ValueError, IndexError):
        return False


def _cell_at(job: Job, names: frozenset[str], share: float) -> dict[str, Any]:
    """The sample's settings, but this share of the way along each of the axes named."""
    settings = job.settings_at(tuple(int(share * (length - 1)) for length in job.shape))
    return job.sample_settings | {name: settings[name] for name in names}


def _tapes(method: Method, steps: range, size: int, grid: tuple[int, ...]) -> bool:
    """Whether these steps have tapes, which give what each cell of the grid does on its own."""
    taping = Taping(method, GradientSource(Quadratic([1.0])), size, grid, rule_alone=True)
    try:
        for k in steps:
            taping.step(k)
    except Untraceable:
        return False
    return True


def _runs_on_arrays(method: Method, steps: range, x0: Array) -> bool:
    """For a rule that no tape can hold, there is nothing to compare. It passes if it raises no error."""
    state, step = method.start(x0), bind(method, Oracle(np.ones_like))
    for k in steps:
        step(state, k)
    return True
