"""The expected squared distance at each step of a noisy run, for any linear rule."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.matrices import closed_step
from ctrl_momentum.linear.prediction import same_calls
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import MAX_CALLS
from ctrl_momentum.noise.sampling import Sampling


def mean_squares(
    rules: Iterator[Realization],
    curvatures: Array,
    sampling: Sampling | None,
    noise: float,
    delay: int,
    start: Array,
    centres: Callable[[int], tuple[Any, Any]],
    steps: int,
) -> Array:
    """Follow the state's mean and covariance along each eigenvector.

    `start` has each mode's first state in a row, and then any gradients in flight. `centres` gives, for each step, the
    point that distance is measured from, and the minimiser. They differ under weight decay.
    """
    count = len(curvatures)
    closed = lru_cache(MAX_CALLS)(lambda rule, delay: closed_step(rule, curvatures, delay))
    # With batches, entry [i, j] is the covariance of modes i and j. Added noise leaves modes independent.
    mean, spread = start, np.zeros((count, count if sampling else 1, start.shape[1], start.shape[1]))
    own = np.arange(count), np.arange(count) if sampling else 0

    def carried(rows: Array, noises: list[Array]) -> Array:
        """The covariance of what these rows make of the state and of each call's noise."""
        size, other = spread.shape[-1], rows[None] if sampling else rows[:, None]
        covariance = rows[:, None, :, :size] @ spread @ other[..., :size].swapaxes(-1, -2)
        for column, variance in enumerate(noises, size + 1):
            covariance += variance[..., None, None] * rows[:, None, :, column, None] * other[..., None, :, column]
        return covariance

    totals = np.empty(steps + 1)
    for k, rule in zip(range(steps + 1), same_calls(rules, delay), strict=False):
        point, minimizer = centres(k)
        totals[k] = ((mean[:, 0] - point) ** 2).sum() + spread[own][:, 0, 0].sum()
        line_is_empty = delay and mean.shape[1] == rule.order
        update, answers, arguments = closed(rule, 0 if line_is_empty else delay)
        if line_is_empty:
            # The first answers fill the whole delay line.
            update = np.concatenate([update, *[answers] * delay], axis=1)
        known = np.column_stack([mean, minimizer])[..., None]
        noises: list[Array] = []
        for call in range(len(rule.ports)):
            variance, argument = np.zeros(spread.shape[:2]), arguments[:, call : call + 1]
            if sampling:
                offset = (argument[..., : known.shape[1]] @ known).ravel() - point
                variance += sampling.at(offset, carried(argument, noises)[..., 0, 0])
            variance[own] += noise**2
            noises.append(variance)
        mean, spread = (update[..., : known.shape[1]] @ known)[..., 0], carried(update, noises)
    return totals
