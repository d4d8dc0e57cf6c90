"""The exact second moments of a linear method under mini-batches and added noise.

In the Hessian's eigenbasis the Lyapunov equation splits into one small equation for each pair of modes. Only
the batch noise couples the pairs, and it is applied as two products with the data. So the Kronecker matrix
is never formed, and the cost is rows × features².
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.prediction import steps_in_turn
from ctrl_momentum.linear.rest_point import fixed_point
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.linear.step_limit import stable_step_limit
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.noise.gains import iterate_gains, query_gains, require_gains
from ctrl_momentum.noise.sampling import MAX_SAMPLED_UNKNOWNS, Sampling, sampling_of
from ctrl_momentum.noise.transient import mean_squares
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.spectrum import Product
from ctrl_momentum.results import Result, result
from ctrl_momentum.roots import root_between
from ctrl_momentum.runs.source import GradientSource

MAX_MODES = 20_000
# ARPACK needs well more unknowns than the eight vectors that it keeps.
_FEWEST_FOR_ARPACK = 16
# Where there is no SciPy, as in a browser, the whole matrix serves for up to 12 unknowns.
_MOST_WITHOUT_SCIPY = 144


def noise_model(
    method: Method,
    problem: Problem,
    batch_size: int | None = None,
    noise: float = 0.0,
    delay: int = 0,
    *,
    replace: bool = True,
    x0: Any = None,
) -> "NoiseModel":
    """The mean-square behaviour of `method`: exact on quadratics, and linearised at the minimiser otherwise.

    The arguments are those of `simulate`. Flat directions are left out.

    Examples
    --------
    >>> problem = cm.LeastSquares([[1.0], [3.0]], [0.0, 0.0])
    >>> round(cm.noise_model(cm.GradientDescent(0.1), problem, batch_size=1).max_step_size * 41, 6)
    10.0
    """
    source = GradientSource(as_problem(problem), delay=delay, noise=noise, batch_size=batch_size, replace=replace)
    loop = feedback_loop(method, delay=delay)
    model = noise_model_at(method, source, fixed_point(method, problem, x0))
    if source.batch_size:
        require_gains(loop, len(model.curvatures))
    return model


def has_batch_gains(loop: FeedbackLoop, modes: int) -> bool:
    """Whether the steady state of this rule under mini-batches can be found."""
    try:
        require_gains(loop, modes)
    except NotLinearError:
        return False
    return True


def noise_model_at(method: Method, source: GradientSource, point: Array) -> "NoiseModel":
    """The model about `point`, for any linear rule. Its `mean_square` always holds, and the rest if it `is_steady`."""
    problem, batch_size = source.problem, source.batch_size
    if problem.term is not None:
        raise InputError(
            f"noise frees coordinates that {problem.term} holds, so it has no linear model; simulate() still runs it"
        )
    limit = MAX_SAMPLED_UNKNOWNS if batch_size else MAX_MODES
    basis = problem.eigenbasis(point) if len(point) <= limit else None
    if basis is None or not len(basis[0]):
        raise InputError(
            f"the noise model needs every eigenvector, at least one curved and at most {limit:,}, but {problem} "
            "does not give them; simulate() still runs it"
        )
    sampling = sampling_of(problem, point, basis, batch_size, source.replace) if batch_size else None
    return NoiseModel(method, batch_size, source.noise, source.delay, point, *basis, sampling, source)


@result
class NoiseModel(Result):
    """The mean-square model. `noise_model` builds it."""

    method: Method
    batch_size: int | None
    noise: float
    delay: int
    point: Array
    curvatures: Array
    project: Product
    sampling: Sampling | None
    source: GradientSource
    shown = ("method", "batch_size", "noise", "delay", "stable", "rate", "floor")

    @cached_property
    def is_steady(self) -> bool:
        """Whether there is a rate and a floor. Nothing may change with time, but for a period."""
        if self.source.schedule is not None or self.source.drift is not None or self.method.period is None:
            return False
        return self.sampling is None or has_batch_gains(self._loop, len(self.curvatures))

    @cached_property
    def rate(self) -> float:
        """The per-step factor on the root-mean-square distance, above the floor."""
        mean = self._mean_rate
        if self.sampling is None:
            return mean

        def excess(log_gap: float) -> float:
            return math.log(self._loop_gain(mean + math.exp(log_gap)) + 1e-300)

        low, high = math.log(1e-7), math.log(max(1.0, mean))
        if excess(low) <= 0:
            return mean
        while excess(high) > 0:
            high += 2
        return mean + math.exp(root_between(excess, low, high, xtol=1e-9))

    @cached_property
    def stable(self) -> bool:
        """Whether the mean squared distance stays bounded. A typical single run survives somewhat past this."""
        return self._mean_rate < 1 and (self.sampling is None or self._loop_gain(1.0) < 1)

    @property
    def floor(self) -> float:
        """The steady mean squared distance from the fixed point."""
        return float(self.mode_variances.sum())

    @property
    def loss_floor(self) -> float:
        """The steady expected excess of the loss."""
        return float(np.abs(self.curvatures) @ self.mode_variances / 2)

    def excess_loss(self, x: Array) -> float:
        """The model's loss at `x` above that at the fixed point."""
        return float(self.curvatures @ self.project(x - self.point) ** 2 / 2)

    @cached_property
    def mode_variances(self) -> Array:
        """The steady variance along each eigenvector."""
        if not self.stable:
            return np.full(len(self.curvatures), math.inf)
        if (sampling := self.sampling) is None:
            return self.noise**2 * np.array([self._loop.at(curvature).noise_variance for curvature in self.curvatures])
        count, gains = len(self.curvatures), query_gains(self._loop, self.curvatures, 1.0)
        at_rest = sampling.at(np.zeros(count)) + self.noise**2 * np.eye(count)

        def less_its_echo(noises: Array) -> Array:
            return noises - np.array([sampling.of_covariance(spread) for spread in _through(gains, noises)])

        operator, sources = _on_matrices(less_its_echo, gains.shape[1:]), np.tile(at_rest.ravel(), len(gains))
        if isinstance(operator, np.ndarray):
            noises = np.linalg.solve(operator, sources)
        else:
            from scipy.sparse.linalg import gmres

            noises = gmres(operator, sources, rtol=1e-11, restart=40)[0]
        return np.einsum("qii,qi->i", noises.reshape(gains.shape[1:]), iterate_gains(self._loop, self.curvatures))

    @cached_property
    def max_step_size(self) -> float:
        """The largest step that is stable in mean square, with the other parameters kept."""
        limit = stable_step_limit(self.method, self.curvatures, self.delay)
        if self.sampling is None or limit == 0:
            return limit

        def excess(log_step: float) -> float:
            method = with_step(self.method, math.exp(log_step))
            return math.log(dataclasses.replace(self, method=method)._loop_gain(1.0) + 1e-300)

        high = math.log(limit) - 1e-7
        if excess(high) <= 0:
            return limit
        low = next((high - drop for drop in (2, 5, 10, 20) if excess(high - drop) < 0), None)
        return 0.0 if low is None else math.exp(root_between(excess, low, high, xtol=1e-9))

    def mean_square(self, x0: Array, steps: int) -> Array:
        """The expected squared distance from the fixed point at each step of a run from rest at `x0`."""
        method, source, project = self.method, self.source, self.project
        waiting = source.waiting(len(x0))
        start = project(np.array([*source.state_from(method, x0), *([] if waiting is None else waiting)])).T
        point = project(self.point)
        # Under weight decay the gradient is not zero at the fixed point.
        minimizer = point - project(source.problem.gradient(self.point)) / self.curvatures

        def centres(k: int) -> tuple[Array, Array]:
            moved = 0.0 if source.drift is None else project(source.offset(len(x0))(k) + np.zeros(len(x0)))
            return point + moved, minimizer + moved

        rules = steps_in_turn(method, source.schedule, resumed=source.state0 is not None)
        with np.errstate(all="ignore"):
            return mean_squares(rules, self.curvatures, self.sampling, self.noise, self.delay, start, centres, steps)

    @cached_property
    def _loop(self) -> FeedbackLoop:
        return feedback_loop(self.method, delay=self.delay)

    @cached_property
    def _mean_rate(self) -> float:
        return local_rate(self.method, self.curvatures, self.delay)

    def _loop_gain(self, rate: float) -> float:
        """The gain round the loop from spread, through batch noise, back to spread. It is 1 at the true rate."""
        gains, sampling = query_gains(self._loop, self.curvatures, rate), self.sampling
        assert sampling is not None

        def echo(spreads: Array) -> Array:
            return _through(gains, np.array([sampling.of_covariance((Y + Y.T) / 2) for Y in spreads]))

        operator = _on_matrices(echo, gains.shape[1:])
        start = operator @ np.tile(np.eye(len(self.curvatures)).ravel(), len(gains))
        if not start.any():
            return 0.0
        if isinstance(operator, np.ndarray):
            return float(np.abs(np.linalg.eigvals(operator)).max())
        from scipy.sparse.linalg import eigs

        return float(abs(eigs(operator, 1, v0=start, ncv=8, tol=1e-9, return_eigenvectors=False)[0]))


def _through(gains: Array, noises: Array) -> Array:
    """The covariance of each call's query point, from that of each call's noise."""
    return (gains * noises).sum(axis=1)


def _on_matrices(function: Callable[[Array], Array], shape: tuple[int, ...]) -> Any:
    """A linear map of arrays of this shape: its matrix if that is small, and otherwise a SciPy operator."""
    size = math.prod(shape)
    if size >= _FEWEST_FOR_ARPACK:
        try:
            from scipy.sparse.linalg import LinearOperator
        except ImportError:
            if size > _MOST_WITHOUT_SCIPY:
                raise
        else:
            return LinearOperator((size, size), matvec=lambda v: function(v.reshape(shape)).ravel(), dtype=float)
    return np.array([function(unit.reshape(shape)).ravel() for unit in np.eye(size)]).T
