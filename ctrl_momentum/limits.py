"""How large a step may be, and what a larger one costs in noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.linear.active_set import require_loops
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import closed_size
from ctrl_momentum.linear.spectral import as_spectrum, local_rate, mode_rates, spectrum_for
from ctrl_momentum.linear.step_limit import stable_step_limit
from ctrl_momentum.methods.base import Method, single, with_step
from ctrl_momentum.methods.tracing import trace_all
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result


def max_step_size(method: Method, problem: Any, delay: int = 0, batch_size: int | None = None) -> float:
    """The top of the stable range of steps that holds the present one; with mini-batches, stable in mean square.

    `problem` is linearised at its minimiser. Without mini-batches it may also be a list of eigenvalues.

    Examples
    --------
    >>> round(cm.max_step_size(cm.HeavyBall(1.0, beta=0.9), [0.5, 2.0]), 6)
    1.9
    """
    if batch_size is None:
        return stable_step_limit(method, problem, delay)
    from ctrl_momentum.noise.second_moments import noise_model

    return noise_model(method, problem, batch_size, delay=delay).max_step_size


def noise_gain(method: Method, limit: float) -> float:
    """Curvature times variance per unit of gradient noise, for a mode far below the stability `limit` on the
    curvature, where that no longer depends on the curvature. For heavy ball it is s/(2(1 − β))."""
    rule = method.replace(weight_decay=0.0) if "weight_decay" in method.parameters else method
    curvature = 1e-7 * limit
    return curvature * feedback_loop(rule, curvature).query_noise_variance


def rate_profile(method: Method, m: float, L: float, delay: int = 0) -> tuple[Array, Array]:
    """Curvatures from m to L, and the local rate at each."""
    curvatures = Spectrum.between(m, L).samples(200)
    return curvatures, mode_rates(method, curvatures, delay)


@result
class StepLimits(Result):
    """The largest stable step at each of the `values` of `parameter`."""

    method: Method
    parameter: str
    values: Array
    limits: Array
    shown = ("method", "parameter", "values", "limits")


def step_limits(method: Method, problem: Any, delay: Any = 0, batch_size: Any = None) -> StepLimits:
    """`max_step_size` against a sequence of delays, or of batch sizes."""
    settings = {"delay": delay, "batch_size": batch_size}
    varied = [name for name, value in settings.items() if np.ndim(value) == 1]
    if len(varied) != 1:
        raise InputError("give a sequence for exactly one of delay and batch_size")
    values = finite(varied[0], settings[varied[0]])
    limits = [max_step_size(method, problem, **{**settings, varied[0]: value}) for value in values]
    return StepLimits(method, varied[0], values, np.array(limits))


@result
class NoiseTradeoff(Result):
    """For each method (a row) and step size: the local rate, and the worst mode's steady noise variance."""

    methods: tuple[Method, ...]
    step_sizes: Array
    rates: Array
    variances: Array
    shown = ("methods", "step_sizes", "rates", "variances")


def noise_tradeoff(methods: Method | Sequence[Method], curvatures: Any, delay: int = 0) -> NoiseTradeoff:
    """Speed against noise floor, as each method's step grows from small to its stability limit."""
    methods = (methods,) if isinstance(methods, Method) else tuple(methods)
    for method in methods:
        require_loops(method, curvatures)
    spectrum = as_spectrum(curvatures)
    modes = spectrum.samples()
    modes = np.unique(modes[np.linspace(0, len(modes) - 1, 9).astype(int)])
    shares = np.r_[np.geomspace(1e-3, 0.5, 40, endpoint=False), 1 - np.geomspace(0.5, 5e-3, 15)]
    steps = np.outer([stable_step_limit(method, spectrum, delay) for method in methods], shares)
    rates, variances = np.full((2, *steps.shape), np.nan)
    for i, j in np.argwhere(steps > 0):
        tuned = with_step(methods[i], steps[i, j])
        rates[i, j] = local_rate(tuned, spectrum, delay)
        variances[i, j] = max(feedback_loop(tuned, mode, delay).noise_variance for mode in modes)
    return NoiseTradeoff(methods, steps, rates, variances)


@result
class StabilityRegion(Result):
    """The local rate over step sizes (rows) and momenta (columns), round one `method`.

    Where something that the rates leave out lowers the step's limit, `tighter` holds that limit against the momentum.
    """

    method: Method
    delay: int
    step_sizes: Array
    momenta: Array
    rates: Array
    tighter: StepLimits | None = None
    tighter_label: str = ""
    shown = ("method", "delay", "step_sizes", "momenta")
    stored = ("rates",)


def stability_region(
    method: Method, curvatures: Any = 1.0, delay: int = 0, *, tighter: StepLimits | None = None, label: str = ""
) -> StabilityRegion:
    """A quick map of the rate at the least and the greatest curvature, with axes chosen to show the whole region.

    `sweep` makes finer maps, of any metric and over every eigenvalue. A `tighter` limit
    against the momentum, such as that of mini-batches, is drawn over it with its `label`.
    """
    step, momentum = single(method).step_name(), method.momentum_name()
    if step is None or momentum is None:
        raise InputError(f"{type(method).__name__} has no step size and momentum to map; use sweep()")
    if not spectrum_for(method, curvatures).is_real:
        raise InputError("complex curvatures have no two extremes to map the rate at; use sweep() or complex_region()")
    spectrum = as_spectrum(curvatures).positive()
    size = closed_size(trace_all(method).cycle, delay)
    count = int(np.clip(400 / size, 12, 160))
    beta = getattr(method, momentum)
    limits = [stable_step_limit(method.replace(**{momentum: b}), spectrum, delay) for b in (0.0, 0.5, 0.95)]
    own = getattr(method, step)
    top = 1.1 * max(min(max(limits), 3 * max(limits[:2]), 2 * tighter.limits.max() if tighter else np.inf), own)
    # An implicit rule may have no limit to show.
    top = top if top < np.inf else 10 * own
    steps, momenta = np.linspace(top / count / 4, top, count), np.linspace(min(0, beta), max(0.999, beta), count)
    grid = method.replace(**{step: steps[:, None], momentum: momenta})
    rates = np.maximum(*(mode_rates(grid, np.array(end), delay) for end in (spectrum.least, spectrum.greatest)))
    return StabilityRegion(method, delay, steps, momenta, np.broadcast_to(rates, (count, count)), tighter, label)
