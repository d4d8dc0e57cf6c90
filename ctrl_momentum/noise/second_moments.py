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

from ctrl_momentum.checks import Array, InputError, number
from ctrl_momentum.linear import systems
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.prediction import fixed_point, in_turn
from ctrl_momentum.linear.spectral import local_rate, stable_step_limit
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.methods.tracing import trace, trace_phases
from ctrl_momentum.noise.sampling import MAX_SAMPLED_UNKNOWNS, Sampling, sampling_of
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.regression import checked_batch_size
from ctrl_momentum.problems.spectrum import Product
from ctrl_momentum.results import Result, result

MAX_MODES = 20_000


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
    loop = feedback_loop(method, delay=delay)
    batch_size = checked_batch_size(as_problem(problem), batch_size, replace)
    point = fixed_point(method, problem, x0)
    limit = MAX_SAMPLED_UNKNOWNS if batch_size else MAX_MODES
    basis = problem.eigenbasis(point) if len(point) <= limit else None
    if basis is None or not len(basis[0]):
        raise InputError(
            f"the noise model needs every eigenvector, at least one curved and at most {limit:,}, but {problem} "
            "does not give them; simulate() still runs it"
        )
    sampling = sampling_of(problem, point, basis, batch_size, replace) if batch_size else None
    return NoiseModel(method, batch_size, number("noise", noise, least=0), loop.delay, point, *basis, sampling)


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
    shown = ("method", "batch_size", "noise", "delay", "stable", "rate", "floor")

    @cached_property
    def rate(self) -> float:
        """The per-step factor on the root-mean-square distance, above the floor."""
        mean = self._mean_rate
        if self.sampling is None:
            return mean
        from scipy.optimize import brentq

        def excess(log_gap: float) -> float:
            return math.log(self._loop_gain(mean + math.exp(log_gap)) + 1e-300)

        low, high = math.log(1e-7), math.log(max(1.0, mean))
        if excess(low) <= 0:
            return mean
        while excess(high) > 0:
            high += 2
        return mean + math.exp(brentq(excess, low, high, xtol=1e-9))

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
        count, forcing = len(self.curvatures), np.full(len(self.curvatures), self.noise**2)
        if (sampling := self.sampling) is not None:
            from scipy.sparse.linalg import gmres

            gains, source = self._pair_gains(1.0), sampling.at(np.zeros(count)) + np.diag(forcing)
            operator = _on_matrices(lambda W: W - sampling.of_covariance(gains * W), count)
            forcing = np.diag(gmres(operator, source.ravel(), rtol=1e-11, restart=40)[0].reshape(count, count))
        loop = self._loop
        variances = [FeedbackLoop(self.method, c, self.delay, loop.rule).noise_variance for c in self.curvatures]
        return forcing * variances

    @cached_property
    def max_step_size(self) -> float:
        """The largest step that is stable in mean square, with the other parameters kept."""
        limit = stable_step_limit(self.method, self.curvatures, self.delay)
        if self.sampling is None or limit == 0:
            return limit
        from scipy.optimize import brentq

        def excess(log_step: float) -> float:
            method = with_step(self.method, math.exp(log_step))
            return math.log(dataclasses.replace(self, method=method)._loop_gain(1.0) + 1e-300)

        high = math.log(limit) - 1e-7
        if excess(high) <= 0:
            return limit
        low = next((high - drop for drop in (2, 5, 10, 20) if excess(high - drop) < 0), None)
        return 0.0 if low is None else math.exp(brentq(excess, low, high, xtol=1e-9))

    def mean_square(self, x0: Array, steps: int) -> Array:
        """The expected squared distance from the fixed point at each step of a run from rest at `x0`."""
        count, sampling = len(self.curvatures), self.sampling
        rules = trace_phases(self.method)
        phases = [(systems.closed_matrix(rule, self.curvatures, self.delay), rule) for rule in rules]
        _, B, C = (matrix.ravel() for matrix in systems.with_delay(rules[-1], self.delay))
        mean = self._first_offsets(x0)
        # With batches, entry [i, j] is the covariance of modes i and j. Added noise leaves modes independent.
        spread = np.zeros((count, count if sampling else 1, len(B), len(B)))
        own = np.arange(count), np.arange(count) if sampling else 0
        totals = np.empty(steps + 1)
        with np.errstate(all="ignore"):
            for k, (A, rule) in zip(range(steps + 1), in_turn(self.method, phases), strict=False):
                totals[k] = mean[:, 0] @ mean[:, 0] + spread[own][:, 0, 0].sum()
                forcing = np.zeros(spread.shape[:2])
                if sampling:
                    forcing += sampling.at(mean @ C, spread @ C @ C)
                forcing[own] += self.noise**2
                # The first gradient fills the whole delay line.
                entry = np.r_[rule.B[:, 0], np.ones(self.delay)] if k == 0 or not self.delay else B
                spread = A[:, None] @ spread @ (A[None] if sampling else A[:, None]).swapaxes(-1, -2)
                spread += forcing[..., None, None] * np.outer(entry, entry)
                mean = (A @ mean[..., None])[..., 0]
        return totals

    def _first_offsets(self, x0: Array) -> Array:
        """Each mode's state at rest at `x0`, with its delay line, less its state at the fixed point."""
        rule = trace(self.method)
        state = np.column_stack([self.project(part) for part in self.method.start(x0)])
        # Under weight decay the gradient is not zero at the fixed point, and other states may balance it.
        others = np.column_stack([(rule.A - np.eye(rule.order))[:, 1:], rule.B])
        levels = np.linalg.lstsq(others, np.eye(rule.order)[0] - rule.A[:, 0])[0][:-1]
        state -= np.outer(self.project(self.point), np.r_[1, levels])
        return np.hstack([state, np.repeat(self.curvatures[:, None] * (state @ rule.C.T), self.delay, axis=1)])

    @cached_property
    def _loop(self) -> FeedbackLoop:
        return feedback_loop(self.method, delay=self.delay)

    @cached_property
    def _mean_rate(self) -> float:
        return local_rate(self.method, self.curvatures, self.delay)

    def _pair_gains(self, rate: float) -> Array:
        """Σ_k g_i(k)·g_j(k)/rate^(2k + 2), where g_i is mode i's response from the gradient to the query point.

        The sum over k is mode j's transfer function, evaluated at mode i's matrix.
        """
        a, n, _ = self._loop.coefficients
        _, B, C = systems.with_delay(self._loop.rule, self.delay)
        M = systems.closed_matrix(self._loop.rule, self.curvatures, self.delay) / rate**2
        powers = np.array([np.linalg.matrix_power(M, k) for k in range(len(a))])
        fed = np.linalg.matrix_power(M, self.delay) @ np.tensordot(n[1:], powers[:-1], 1)
        own, slope, forced = np.tensordot(a, powers, 1), M @ fed, -fed @ B
        scale = self.curvatures[:, None, None]
        rows = [C @ np.linalg.solve(own[i] + scale * slope[i], forced[i]) for i in range(len(M))]
        return np.reshape(rows, (len(M), len(M))) / rate**2

    def _loop_gain(self, rate: float) -> float:
        """The gain round the loop from spread, through batch noise, back to spread. It is 1 at the true rate."""
        from scipy.sparse.linalg import eigs

        gains, count, sampling = self._pair_gains(rate), len(self.curvatures), self.sampling
        assert sampling is not None
        operator = _on_matrices(lambda Y: gains * sampling.of_covariance((Y + Y.T) / 2), count)
        start = operator @ np.eye(count).ravel()
        if count < 4 or not start.any():
            return float(np.abs(np.linalg.eigvals(operator @ np.eye(count**2))).max()) if start.any() else 0.0
        return float(abs(eigs(operator, 1, v0=start, ncv=8, tol=1e-9, return_eigenvectors=False)[0]))


def _on_matrices(function: Callable[[Array], Array], size: int) -> Any:
    from scipy.sparse.linalg import LinearOperator

    return LinearOperator((size**2,) * 2, matvec=lambda v: function(v.reshape(size, size)).ravel(), dtype=float)
