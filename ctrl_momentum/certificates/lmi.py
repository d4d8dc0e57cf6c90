"""Search for the proof of the best rate, with Clarabel. `proof.py` explains the inequalities and the notation.

A solver's "optimal" and "infeasible" both mislead on these problems. So each solve maximises a slack, which is
then measured again from the returned numbers, and only guides the search.

A signal is a row of coefficients on X and the new u. A form is the matrix of a product of two signals.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import clarabel
import numpy as np
import scipy.sparse

from ctrl_momentum.certificates.proof import Proof
from ctrl_momentum.checks import Array

#: Each doubling of the Gramian's sum doubles its horizon, and 2^60 steps outlast any rate below 1 that a float holds.
_MAX_DOUBLINGS = 60
#: The sum stops once the power of A is this small, since the next terms go as its square.
_DIED_OUT = 1e-9
#: A direction that the gradient hardly reaches keeps this much spread, so that the coordinates stay invertible.
_LEAST_SPREAD = 1e-9

#: Near the best rate the slack is tiny, and its sign must still be right.
_SOLVER_TOLERANCE = 1e-10
#: The slack's size only steers the search, so three digits will do.
_SOLVER_RELATIVE_GAP = 1e-3

#: The slowest rate tried is this near to 1, as a share of 1 − local rate. A slower proof would be of no use.
_LEAST_GAP_SHARE = 1e-6
#: Enough for bisection alone, at every other solve, to close the bracket to a billionth.
_MAX_SOLVES = 60
#: Newton's method has usually finished by this solve. After it, every other step bisects.
_NEWTON_SOLVES = 8
#: The slack has a kink at zero, and is nearly straight on the feasible side. So the first step goes this many
#: times as far as Newton's, to land well on that side.
_FIRST_STRIDE = 3
#: Later steps aim past the predicted crossing by this share of the tolerance, or of the step if that failed.
_AIM_PAST = 0.3
#: A feasible rate this near its predicted crossing, as a share of the tolerance, ends the search. The remainder
#: allows for the error of the prediction.
_NEAR_ENOUGH = 0.7


class Attempt(NamedTuple):
    """One solve. A positive slack makes its `unknowns` worth checking.

    `crossing` is the rate at which the slack would be zero, going by its slope.
    """

    rate: float
    slack: float
    crossing: float
    unknowns: Array


class _Interpolation(NamedTuple):
    """Each inequality q(i, j) as a form and as weights on the φ, both multiplied by `scale` to be of unit size."""

    forms: Array
    weights: Array
    scale: Array


class _Columns(NamedTuple):
    """Where each unknown lies. All but the slack are named as in `Proof`."""

    lyapunov: slice
    values: slice
    positivity: slice
    decrease: slice
    slack: slice


class _Rows(NamedTuple):
    """Where each condition lies, in the order of the cones."""

    normalisation: slice
    multipliers: slice
    positivity_weights: slice
    decrease_weights: slice
    positivity_form: slice
    decrease_form: slice

    @property
    def weights(self) -> slice:
        """The weights on the φ in both conditions."""
        return slice(self.positivity_weights.start, self.decrease_weights.stop)


class Search:
    """The inequalities for the rule (A, B, C), whose loop must be stable at curvature m.

    They are the rows of (fixed + rate²·scaled)·unknowns, each group of which must lie in its cone.
    """

    def __init__(self, A: Array, B: Array, C: Array, m: float, L: float, memory: int) -> None:
        order = len(A)
        self.memory = memory
        self.size = order + memory

        # With the gradient written as m·y + (L − m)·u, the loop is closed at m and driven by u.
        closed = A + m * B @ C
        from_balanced = _balancing(closed, L * B)
        self.basis = np.eye(self.size)
        self.basis[:order, :order] = np.linalg.inv(from_balanced)
        to_balanced = self.basis[:order, :order]
        balanced = to_balanced @ closed @ from_balanced, to_balanced @ B * (L - m), C @ from_balanced

        X, next_X, u, w = _signals(*balanced, memory)
        self.entries = np.triu_indices(self.size)
        self.past = _interpolation(u[:-1], w[:-1])
        self.recent = _interpolation(u, w)
        self.columns, self.rows = self._layout()
        self.fixed, self.scaled = self._conditions(self._entry_forms(X), self._entry_forms(next_X))
        self._prepare_solver()

    def _entry_forms(self, X: Array) -> Array:
        """The form that each entry in the upper triangle of the Lyapunov matrix multiplies."""
        i, j = self.entries
        return X[i, :, None] * X[j, None, :]

    def _layout(self) -> tuple[_Columns, _Rows]:
        past, recent = len(self.past.forms), len(self.recent.forms)
        entries, next_entries = _triangle_length(self.size), _triangle_length(self.size + 1)
        columns = _Columns(*_slices([entries, self.memory, past, recent, 1]))
        rows = _Rows(*_slices([1, past + recent, self.memory, self.memory + 1, entries, next_entries]))
        return columns, rows

    def _conditions(self, V: Array, next_V: Array) -> tuple[Array, Array]:
        """The matrices `fixed` and `scaled`, from the forms of the Lyapunov function now and a step later."""
        size, memory, rows, columns = self.size, self.memory, self.rows, self.columns
        fixed, scaled = np.zeros((2, rows.decrease_form.stop, columns.slack.stop))

        # No multiplier is negative.
        multipliers = slice(columns.positivity.start, columns.decrease.stop)
        fixed[rows.multipliers, multipliers] = np.eye(multipliers.stop - multipliers.start)

        # V − Σ positivity·q is positive. It does not involve the new u, which is the last coordinate.
        fixed[rows.positivity_weights, columns.values] = np.eye(memory)
        fixed[rows.positivity_weights, columns.positivity] = -self.past.weights.T
        fixed[rows.positivity_form, columns.lyapunov] = _packed(V[:, :size, :size])
        fixed[rows.positivity_form, columns.positivity] = -_packed(self.past.forms[:, :size, :size])

        # rate²·V − V⁺ − Σ decrease·q is positive. In V⁺, each value weighs the φ of one step later.
        scaled[rows.decrease_weights, columns.values] = np.eye(memory + 1, memory)
        fixed[rows.decrease_weights, columns.values] = -np.eye(memory + 1, memory, -1)
        fixed[rows.decrease_weights, columns.decrease] = -self.recent.weights.T
        scaled[rows.decrease_form, columns.lyapunov] = _packed(V)
        fixed[rows.decrease_form, columns.lyapunov] = -_packed(next_V)
        fixed[rows.decrease_form, columns.decrease] = -_packed(self.recent.forms)

        # Any multiple of a proof is a proof, so the positive part's trace and weights are made to add up to 1.
        trace = _packed_identity(size).T @ fixed[rows.positivity_form]
        fixed[rows.normalisation] = trace + fixed[rows.positivity_weights].sum(axis=0)

        # Every weight and every eigenvalue is at least the slack.
        fixed[rows.weights, columns.slack] = -1
        fixed[rows.positivity_form, columns.slack] = -_packed_identity(size)
        fixed[rows.decrease_form, columns.slack] = -_packed_identity(size + 1)
        return fixed, scaled

    def _prepare_solver(self) -> None:
        """All that no rate changes. Clarabel minimises cost·x such that offset − constraints·x lies in the cones."""
        height, width = self.fixed.shape
        self.no_quadratic_cost = scipy.sparse.csc_matrix((width, width))
        self.cost = -np.eye(1, width, self.columns.slack.start)[0]
        self.offset = -np.eye(1, height, self.rows.normalisation.start)[0]
        nonzero = (self.fixed != 0) | (self.scaled != 0)
        self.constraints = scipy.sparse.csc_matrix(nonzero.astype(float))
        self.nonzero_by_column = nonzero.T
        self.cones = [
            clarabel.ZeroConeT(1),
            clarabel.NonnegativeConeT(self.rows.weights.stop - self.rows.multipliers.start),
            clarabel.PSDTriangleConeT(self.size),
            clarabel.PSDTriangleConeT(self.size + 1),
        ]
        self.settings = clarabel.DefaultSettings()
        self.settings.verbose = False
        self.settings.max_threads = 1
        self.settings.tol_feas = _SOLVER_TOLERANCE
        self.settings.tol_gap_abs = _SOLVER_TOLERANCE
        self.settings.tol_gap_rel = _SOLVER_RELATIVE_GAP

    def solve(self, rate: float) -> Attempt:
        """The best slack at this rate, and where its slope, which the dual solution gives, says that it is zero."""
        conditions = self.fixed + rate**2 * self.scaled
        self.constraints.data[:] = -conditions.T[self.nonzero_by_column]
        solution = clarabel.DefaultSolver(
            self.no_quadratic_cost, self.cost, self.constraints, self.offset, self.cones, self.settings
        ).solve()
        unknowns = np.array(solution.x)
        slope = 2 * rate * np.array(solution.z) @ self.scaled @ unknowns
        if not (np.isfinite(unknowns).all() and np.isfinite(slope)):
            return Attempt(rate, -math.inf, math.nan, unknowns)
        claimed_slack = unknowns[self.columns.slack.start]
        crossing = rate - claimed_slack / slope if slope > 0 else math.nan

        # The solver can leave a multiplier just below zero, which the exact check would refuse.
        for multipliers in (self.columns.positivity, self.columns.decrease):
            unknowns[multipliers] = np.maximum(unknowns[multipliers], 0)
        unknowns[self.columns.slack] = 0
        return Attempt(rate, self._measured_slack(conditions @ unknowns), crossing, unknowns)

    def _measured_slack(self, conditions: Array) -> float:
        """The least weight or eigenvalue in the evaluated conditions."""
        return min(
            conditions[self.rows.weights].min(),
            _least_eigenvalue(conditions[self.rows.positivity_form], self.size),
            _least_eigenvalue(conditions[self.rows.decrease_form], self.size + 1),
        )

    def proof(self, attempt: Attempt) -> Proof:
        """The numbers of an attempt, as the exact check takes them."""
        entries, values, positivity, decrease, _ = (attempt.unknowns[part] for part in self.columns)
        half = np.zeros((self.size, self.size))
        half[self.entries] = entries / 2
        return Proof(
            basis=self.basis,
            lyapunov=half + half.T,
            values=values,
            positivity=_from_off_diagonal(positivity * self.past.scale, self.memory + 1),
            decrease=_from_off_diagonal(decrease * self.recent.scale, self.memory + 2),
        )

    def candidates(self, local_rate: float, tolerance: float) -> Iterator[Attempt]:
        """Attempts with a positive slack, best first. The best is within `tolerance` of 1 − rate of the optimum.

        The local rate is a free lower bound, and often the answer.
        """
        slowest = 1 - _LEAST_GAP_SHARE * (1 - local_rate)
        fastest = min(local_rate + tolerance * (1 - local_rate), slowest)
        first = self.solve(fastest)
        if first.slack > 0:
            yield first
        if fastest != slowest:
            yield from reversed(self._close_in(first, slowest, tolerance))

    def _close_in(self, first: Attempt, high: float, tolerance: float) -> list[Attempt]:
        """The feasible attempts on the way to the best rate between the first attempt's and `high`, slowest first.

        Newton's method on the slack needs a third of the solves of bisection, which is kept as a safeguard.
        """
        feasible: list[Attempt] = []
        low = first.rate
        rate = (low + high) / 2
        if first.crossing > low:
            rate = min(low + _FIRST_STRIDE * (first.crossing - low), rate)
        for count in range(_MAX_SOLVES):
            attempt = self.solve(rate)
            if attempt.slack > 0:
                feasible.append(attempt)
                high = rate
            else:
                low = rate
            precision = tolerance * (1 - high)
            if high - low <= precision or _is_nearly_best(attempt, precision):
                break
            rate = _newton_step(attempt, precision)
            is_bisections_turn = count > _NEWTON_SOLVES and count % 2
            if not feasible:
                # If even the slowest rate has no proof, one more solve settles the matter.
                rate = high
            elif is_bisections_turn or not low < rate < high:
                rate = (low + high) / 2
        return feasible


def _is_nearly_best(attempt: Attempt, precision: float) -> bool:
    return attempt.slack > 0 and 0 <= attempt.rate - attempt.crossing < _NEAR_ENOUGH * precision


def _newton_step(attempt: Attempt, precision: float) -> float:
    """The next rate to try: a little to the feasible side of the predicted crossing."""
    stride = precision if attempt.slack > 0 else max(precision, attempt.crossing - attempt.rate)
    return attempt.crossing + _AIM_PAST * stride


def _balancing(A: Array, B: Array) -> Array:
    """Coordinates in which the states that the gradient can reach form a ball.

    For momentum this amounts to a velocity, and a position scaled by 1/√κ. It works for any rule, and makes the
    search independent of the units of m and L.
    """
    gramian = _reachability_gramian(A, B)
    reach = np.sqrt(np.diag(gramian))
    reach[reach == 0] = 1
    spread, axes = np.linalg.eigh(gramian / np.outer(reach, reach))
    gap = 1 - np.abs(np.linalg.eigvals(A)).max()
    return reach[:, None] * axes * np.sqrt(gap * np.maximum(spread, _LEAST_SPREAD))


def _reachability_gramian(A: Array, B: Array) -> Array:
    """The sum of A^k·B·B'·A'^k over all k, by doubling."""
    gramian, power = B @ B.T, A
    for _ in range(_MAX_DOUBLINGS):
        gramian = gramian + power @ gramian @ power.T
        power = power @ power
        if np.abs(np.diag(power)).max() < _DIED_OUT:
            break
    return gramian + power @ gramian @ power.T


def _signals(A: Array, B: Array, C: Array, memory: int) -> tuple[Array, Array, Array, Array]:
    """X now and a step later, and the u and w of each remembered step and of the new one."""
    order = len(A)
    coordinates = np.eye(order + memory + 1)
    u = coordinates[order:]
    states = [coordinates[:order]]
    for drive in u:
        states.append(A @ states[-1] + B * drive)
    queries = np.vstack([C @ state for state in states[:-1]])
    X = coordinates[:-1]
    next_X = np.vstack([states[1], u[1:]])
    return X, next_X, u, queries - u


def _interpolation(u: Array, w: Array) -> _Interpolation:
    """q(i, j) for every ordered pair among these query points and the fixed point, which comes last."""
    points, width = u.shape
    fixed_point = np.zeros((1, width))
    u = np.vstack([u, fixed_point])
    w = np.vstack([w, fixed_point])
    phi = np.eye(points + 1, points)
    pairs = list(itertools.permutations(range(points + 1), 2))
    i, j = np.array(pairs, dtype=int).reshape(-1, 2).T
    forms = u[j, :, None] * (w[j] - w[i])[:, None, :]
    weights = phi[i] - phi[j]
    scale = 1 / np.maximum(np.abs(forms).max(axis=(1, 2), initial=0), 1)
    return _Interpolation(forms * scale[:, None, None], weights * scale[:, None], scale)


def _slices(lengths: list[int]) -> list[slice]:
    """Consecutive slices of these lengths."""
    ends = itertools.accumulate(lengths, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def _triangle_length(size: int) -> int:
    return size * (size + 1) // 2


@functools.cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """Clarabel's order of the upper triangle, and the factor that turns each packed entry back."""
    j, i = np.tril_indices(size)
    return i, j, np.where(i == j, 1, math.sqrt(0.5))


def _packed(forms: Array) -> Array:
    """The symmetric parts of forms, as columns of Clarabel's scaled upper triangle."""
    i, j, factor = _triangle(forms.shape[-1])
    return ((forms[:, i, j] + forms[:, j, i]) / (2 * factor)).T


def _packed_identity(size: int) -> Array:
    return _packed(np.eye(size)[None])


def _least_eigenvalue(packed: Array, size: int) -> float:
    i, j, factor = _triangle(size)
    lower_triangle = np.zeros((size, size))
    lower_triangle[j, i] = packed * factor
    return float(np.linalg.eigvalsh(lower_triangle)[0])


def _from_off_diagonal(entries: Array, size: int) -> Array:
    matrix = np.zeros((size, size))
    matrix[~np.eye(size, dtype=bool)] = entries
    return matrix
