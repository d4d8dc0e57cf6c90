"""A traced rule's matrices with a delay, closed round a curvature, and over one period."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.methods.realization import Blocks, Realization

#: The most states of a closed loop, with those of its delay lines. Its poles then take a second or two.
MAX_STATES = 1100
# Eigenvalues are found to a few roundings, so one that is this near the unit circle counts as on it.
_ON_CIRCLE = 2e-15
# Closed matrices are made for this many entries at a time, 64 MB if they are complex.
_ENTRIES_AT_ONCE = 4_000_000

# Overflow and division by zero give infinite figures, which is the answer.
quietly = functools.partial(np.errstate, all="ignore")


def delays_alike(phases: list[Realization]) -> bool:
    """Whether every step makes the same calls, so that each has a same call some steps before."""
    return len({rule.kinds for rule in phases}) == 1


def closed_size(phases: list[Realization], delay: int) -> int:
    """The states of the closed loop. A delay that cannot be modelled is refused."""
    if delay and not delays_alike(phases):
        raise NotLinearError(
            "the rule's calls differ from step to step, so a delay has no linear model; simulate() still runs it"
        )
    size = phases[0].order + delay * len(phases[0].ports)
    if size > MAX_STATES:
        raise InputError(
            f"with a delay of {delay} on each call the loop has {size:,} states; the limit is {MAX_STATES:,}"
        )
    return size


def delayed(rule: Realization, delay: int) -> Blocks:
    """The rule with the answers that are on their way as further states.

    The oldest come first, which keeps a triangular A triangular. python-control miscounts Nyquist encirclements when
    the integrator's pole rounds to above 1, and a triangular matrix keeps it exact.
    """
    A, B, C, D = rule.blocks
    if not delay:
        return rule.blocks
    grid, order, calls = A.shape[:-2], rule.order, len(rule.ports)
    size = order + delay * calls
    update, arguments = np.zeros((*grid, size, size + calls)), np.zeros((*grid, calls, size + calls))
    update[..., :order, : order + calls] = np.concatenate([A, B], axis=-1)
    update[..., order:, order + calls :] = np.eye(delay * calls)
    arguments[..., : order + calls] = np.concatenate([C, D], axis=-1)
    return Blocks(update[..., :size], update[..., size:], arguments[..., :size], arguments[..., size:])


def with_delay(rule: Realization, delay: int) -> tuple[Array, Array, Array]:
    """A single loop's (A, B, C), from the gradient through its delay to the query point."""
    return delayed(rule, delay)[:3]


def lifted(phases: list[Realization], delay: int) -> Blocks:
    """One period as a single step, with a port for each call of each of its steps."""
    steps = [delayed(rule, delay) for rule in phases]
    size, calls = len(steps[0].A), sum(len(step.C) for step in steps)
    state, answers, arguments = np.eye(size, size + calls), np.eye(size + calls)[size:], []
    for A, B, C, D in steps:
        own, answers = answers[: len(C)], answers[len(C) :]
        arguments.append(C @ state + D @ own)
        state = A @ state + B @ own
    stacked = np.vstack(arguments)
    return Blocks(state[:, :size], state[:, size:], stacked[:, :size], stacked[:, size:])


class ClosedStep(NamedTuple):
    """One step closed round a curvature. Columns are the state, then the minimiser, then the noise on each call."""

    state: Array
    #: What each call returns, before any delay.
    answers: Array
    arguments: Array


def closed_step(rule: Realization, curvature: Any, delay: int, inputs: bool = True) -> ClosedStep:
    """For one curvature or an array of them. Without `inputs`, the columns are the state's alone."""
    A, B, C, D = delayed(rule, delay)
    size, calls = A.shape[-1], len(rule.ports)
    grid = np.broadcast_shapes(A.shape[:-2], np.shape(curvature), *(np.shape(port.length) for port in rule.ports))
    answers, arguments = np.zeros((2, *grid, calls, size + inputs * (1 + calls)), np.result_type(A, curvature))
    arguments[..., :size] = C
    for call, port in enumerate(rule.ports):
        if call and not delay:
            arguments[..., call, :] += (D[..., call, None, :call] @ answers[..., :call, :])[..., 0, :]
        gain = port.gain(np.asarray(curvature))
        answers[..., call, :] = gain[..., None] * arguments[..., call, :]
        if inputs:
            # Moving the minimiser by 1 is a noise of −curvature on the slope.
            per_noise = 1.0 if port.kind == "gradient" else -port.length * gain
            answers[..., call, size] -= per_noise * curvature
            answers[..., call, size + 1 + call] += per_noise
    state = B @ answers
    state[..., :size] += A
    return ClosedStep(state, answers, arguments)


def closed_matrix(rule: Realization, curvature: Any, delay: int) -> Array:
    """The closed loop's state matrix, for one curvature or an array of them."""
    if rule.kinds != ("gradient",):
        return closed_step(rule, curvature, delay, inputs=False).state
    A, B, C = with_delay(rule, delay)
    return A + np.asarray(curvature)[..., None, None] * (B @ C)


def cycle_matrix(phases: list[Realization], curvature: Any, delay: int) -> Array:
    """As `closed_matrix`, over one period. What overflows is kept finite, for the eigenvalue solver."""
    closed_size(phases, delay)
    with quietly():
        product = closed_matrix(phases[0], curvature, delay)
        for rule in phases[1:]:
            product = closed_matrix(rule, curvature, delay) @ product
        return product if np.isfinite(product).all() else np.nan_to_num(product, nan=1e300, posinf=1e300, neginf=-1e300)


def multipliers(phases: list[Realization], curvature: Any, delay: int) -> Array:
    """The closed loop's poles over one period, along the last axis."""
    entries = (closed_size(phases, delay) + len(phases[0].ports)) ** 2
    is_one_rule = all(rule.blocks.A.ndim == 2 for rule in phases)
    if is_one_rule and np.ndim(curvature) == 1 and (parts := len(curvature) * entries // _ENTRIES_AT_ONCE):
        pieces = np.array_split(curvature, min(parts + 1, len(curvature)))
        return np.concatenate([np.linalg.eigvals(cycle_matrix(phases, piece, delay)) for piece in pieces])
    return np.linalg.eigvals(cycle_matrix(phases, curvature, delay))


def rate_of(over_period: Array, period: int) -> Array:
    """The rate per step that these multipliers give."""
    with quietly():
        # fmin takes a NaN, which is overflow, for infinity.
        largest = np.fmin(np.abs(over_period).max(axis=-1), np.inf)
    return np.where(np.abs(largest - 1) < _ON_CIRCLE, 1.0, largest) ** (1 / period)


def rates(phases: list[Realization], curvature: Any, delay: int) -> Array:
    """The rate per step at one curvature, or at each of an array."""
    return rate_of(multipliers(phases, curvature, delay), len(phases))


def poles_per_step(over_period: Array, period: int) -> Array:
    """Multipliers as the poles of single steps: each one's principal root."""
    if period == 1:
        return over_period
    # The root of round-off would be a pole that one can see.
    is_round_off = np.abs(over_period) < _ON_CIRCLE * np.abs(over_period).max(axis=-1, keepdims=True)
    return np.where(is_round_off, 0j, over_period) ** (1 / period)
