"""The step response of any linear loop, from its closed matrices."""

import math
from collections.abc import Callable

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas import response, tail

# The values that one look at the response takes in. A longer stretch is looked at in strides, and then more closely.
_VALUES_AT_ONCE = 2**18
# The response is followed until what is left of its error is under any level that a figure asks about.
_NEGLIGIBLE = response.LEAST_OVERSHOOT / 10
#: A rate that a float can tell from 1 is spent within 2⁶⁰ periods.
MOST_DOUBLINGS = 60


def over_one_period(steps: list[Array]) -> tuple[Array, Array]:
    """From each step's [state, minimiser] columns: the period's matrix on [state; minimiser], and the rows that give
    the iterate before each of its steps."""
    size = len(steps[0])
    product, iterates = np.eye(size + 1, dtype=np.result_type(*steps)), []
    for step in steps:
        iterates.append(product[0].copy())
        product[:size] = step[:, : size + 1] @ product
    return product, np.array(iterates)


def sampled_response(steps: list[Array], count: int, most_points: int) -> tuple[Array, Array]:
    """The steps from 0 to `count`, or at most so many of them at even intervals, and the iterate at each."""
    period, (matrix, iterates) = len(steps), over_one_period(steps)
    stride = -(-count // most_points)
    if stride > 1:
        periods = -(-stride // period)
        stride, matrix, iterates = periods * period, np.linalg.matrix_power(matrix, periods), iterates[:1]
    times = np.arange(-(-count // stride) + 1) * stride
    states = np.zeros((-(-len(times) // len(iterates)), len(matrix)), matrix.dtype)
    states[0, -1] = 1
    for k in range(1, len(states)):
        states[k] = matrix @ states[k - 1]
    return times, (states @ iterates.T).ravel()[: len(times)]


class LiftedStep:
    """The response of a stable loop. Where it settles to a ripple, its final value is the mean over a period."""

    def __init__(self, steps: list[Array], rate: float) -> None:
        whole, iterates = over_one_period(steps)
        self._matrix, self._iterates = whole[:-1, :-1], iterates[:, :-1]
        self._rest = np.linalg.solve(np.eye(len(self._matrix)) - self._matrix, whole[:-1, -1])
        self._levels = iterates @ np.r_[self._rest, 1]
        # That solve magnifies round-off by 1/(1 − rate), and an integrator's final value is exactly 1.
        if np.abs(self._levels - 1).max() < min(1e-13 / (1 - rate), 1e-3):
            self._levels = np.ones(len(steps))
        self.final_value = np.real_if_close(self._levels.mean()).item()

    def search(self, goal: int, level: float) -> tuple[float, float]:
        """As `response.search`. Of a complex error, the size counts for settling, and otherwise the real part."""

        def pick(errors: Array) -> int | None:
            values = np.abs(errors) if goal == tail.LAST else errors.real
            reached = np.flatnonzero(values >= level)
            if not len(reached):
                return None
            return int(values.argmax() if goal == tail.PEAK else reached[-1 if goal == tail.LAST else 0])

        if goal == tail.LAST and np.abs(self._levels / self.final_value - 1).max() >= level:
            return math.inf, level
        step, error = self._locate(pick)
        return step, error.real if goal == tail.PEAK and step >= 0 else level

    def _locate(self, pick: Callable[[Array], int | None]) -> tuple[float, complex]:
        """The step that `pick` chooses from the errors, or −1, and the error there."""
        period, horizon = len(self._levels), self._horizon()
        count = max(_VALUES_AT_ONCE // period, 64)
        steps, errors, stride = self._look(0, min(horizon, count), count)
        if horizon > count:
            later_steps, later_errors, stride = self._look(count, horizon, count)
            steps, errors = np.r_[steps, later_steps], np.r_[errors, later_errors]
        while (chosen := pick(errors)) is not None:
            at = int(steps[chosen]) // period
            if stride == 1 or at < count - 1:
                return float(steps[chosen]), errors[chosen]
            steps, errors, stride = self._look(max(at - stride, 0), at + stride + 1, count)
        return -1.0, 0.0

    def _horizon(self) -> int:
        scale = np.abs(self._iterates).sum(axis=1).max() / abs(self.final_value)
        power = self._matrix
        for doublings in range(MOST_DOUBLINGS):
            if scale * (np.abs(power) @ np.abs(self._rest)).max() < _NEGLIGIBLE:
                return 2**doublings + 1
            power = power @ power
        return 2**MOST_DOUBLINGS

    def _look(self, first: int, end: int, count: int) -> tuple[Array, Array, int]:
        """The steps and errors of about `count` of the periods from `first` to before `end`, and their stride."""
        # An odd stride sees both sides of a mode that alternates.
        stride = -(-(end - first) // count) | 1
        count = -(-(end - first) // stride)
        side = math.isqrt(count - 1) + 1
        leap = np.linalg.matrix_power(self._matrix, stride)
        # Period a·side + b is row b times state a, so a square of values takes only two sides of products.
        rows, states = [self._iterates], [np.linalg.matrix_power(self._matrix, first) @ -self._rest]
        long_leap = np.linalg.matrix_power(leap, side)
        for _ in range(side - 1):
            rows.append(rows[-1] @ leap)
            states.append(long_leap @ states[-1])
        offsets = (np.array(states) @ np.vstack(rows).T).reshape(side**2, -1)[:count]
        period = len(self._levels)
        steps = (first + stride * np.arange(count, dtype=float))[:, None] * period + np.arange(period)
        return steps.ravel(), (offsets / self.final_value + (self._levels / self.final_value - 1)).ravel(), stride
