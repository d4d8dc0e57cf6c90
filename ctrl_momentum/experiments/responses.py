"""Move the minimiser of the real loop, by a jump or to and fro, and see how the run follows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.behaviour import SMALL
from ctrl_momentum.experiments.bench import NO_READING, Bench, Poles, Reading
from ctrl_momentum.methods.base import State

#: A response has settled once it stays this near to its final value, as a share.
SETTLING_BAND = 0.02
#: The longest step response that is run. That takes a few seconds if it cannot be made in pieces.
MOST_STEPS = 400_000
# A response is followed until it is this near to its final value, or the second if that has taken the steps after it.
_GONE, _NEARLY_GONE, _PATIENCE = 1e-7, 1e-3, 5000
# One that has not got there in so many windows of two time constants never will.
_MOST_WINDOWS = 20
# A response is off by about this many roundings.
_ROUNDINGS = 1e5
# The minimiser is shaken for so many time constants, within these numbers of steps. The rest of the start is fitted.
_SHAKEN_TIME_CONSTANTS, _LEAST_SHAKEN, _MOST_SHAKEN = 14, 100, 3000
# The fit uses this many of the steps.
_FITTED_STEPS = 120


class Jump(NamedTuple):
    """The iterate at each step after the minimiser jumps by 1, and its figures."""

    iterates: Array
    overshoot: Reading = NO_READING
    settling_steps: Reading = NO_READING


def figures_of_jump(iterates: Array, final: complex, unseen: float, blur: float) -> Jump:
    """`unseen` bounds the error after the last step, and `blur` is that of the iterates, both as shares of `final`."""
    errors = iterates / final - 1
    peak = float(errors.real.max())
    overshoot = Reading(100 * peak if peak > blur else 0.0, 100 * (blur + unseen * (peak < unseen)))
    earliest, settling, latest = (
        int(np.flatnonzero(np.abs(errors) >= band).max(initial=-1)) + 1
        for band in SETTLING_BAND + np.array([blur, 0, -blur])
    )
    return Jump(iterates, overshoot, Reading(settling, latest - earliest))


def _stretches(bench: Bench, curvature: complex, direction: Array, length: int, count: int) -> Iterator[Array]:
    """The iterates after the minimiser jumps along `direction`, as shares of that jump, `length` steps at a time."""
    gains, lead = np.array([curvature]), bench.behaviour.lead
    whole = bench.in_pieces(gains, bench.delay, 0.0, SMALL, lead + length * count)
    if whole is not None:
        yield from whole[lead + 1 :].reshape(count, length) / SMALL
        return
    target = np.array(SMALL * direction, dtype=gains.dtype).view(float)
    driver = bench.driver(gains, 0 * direction, bench.delay, lambda k: target if k >= lead else 0.0)
    # The delay line must hold the gradients from before the jump.
    driver.run(driver.k + lead)
    moved: list[Array] = []

    def note(_: int, state: State) -> None:
        moved.append(state[0].copy())

    for _ in range(count):
        moved.clear()
        driver.run(driver.k + length, note)
        yield np.array(moved, dtype=float).view(gains.dtype) @ direction / SMALL


def jump(bench: Bench, curvature: complex, rate: float, direction: Array, curvature_error: float) -> Jump:
    """Move the minimiser along `direction`, once the rule is steady. `rate` is the measured one."""
    # Over two time constants, the greatest error is a bound on all that follow.
    window = int(2 / abs(1 - rate + 1e-300)) + 2 * (bench.delay + bench.behaviour.lead) + 8
    if not rate < 1:
        never = Reading(math.inf, 0.0)
        return Jump(np.r_[0, next(_stretches(bench, curvature, direction, min(window, _PATIENCE), 1))], never, never)
    iterates, blur = np.zeros(1), _ROUNDINGS * bench.behaviour.round_off + curvature_error
    if 4 * window > MOST_STEPS:
        return Jump(iterates)
    count = math.ceil(min(_MOST_WINDOWS * window, MOST_STEPS) / (window // 2))
    for stretch in _stretches(bench, curvature, direction, window // 2, count):
        iterates = np.r_[iterates, stretch]
        # With weight decay the final value is not known, and only the end of the run tells it.
        ends = iterates[:: bench.behaviour.period] if bench.behaviour.leaks else [1.0]
        final = ends[-1] or math.nan
        unseen = float(np.abs(iterates[-window:] / final - 1).max())
        is_long = len(iterates) > _PATIENCE and not bench.behaviour.leaks
        if unseen < max(_NEARLY_GONE if is_long else _GONE, blur):
            return figures_of_jump(iterates, final, unseen, blur + unseen * bench.behaviour.leaks)
    return Jump(iterates)


def shake(bench: Bench, curvature: float, poles: Poles, frequencies: Array) -> tuple[Array, Array]:
    """The open loop's response at each frequency, and its uncertainty. The loop must be stable, with these `poles`.

    Two copies follow a minimiser that goes round a circle. With T the query point's response, the loop is T/(1 − T).
    """
    wanted = _SHAKEN_TIME_CONSTANTS / (1 - poles.rate)
    steps = int(np.clip(wanted, _LEAST_SHAKEN, _MOST_SHAKEN)) + 8 * bench.delay
    circles = np.exp(1j * np.outer(np.arange(steps), frequencies))
    minimizers, queries = (SMALL * circles).view(float), np.zeros_like(circles)

    def note(k: int, point: Array, _: Array) -> None:
        queries.view(float)[k] = point

    gains = np.full(len(frequencies), complex(curvature))
    driver = bench.driver(gains, np.zeros(len(gains)), bench.delay, minimizers.__getitem__, note)
    driver.run(driver.k + steps)

    def fitted_from(first: int) -> Array:
        # Uneven steps, so that no frequency looks like another.
        rows = np.unique(np.random.default_rng(0).integers(first, steps, _FITTED_STEPS))
        decays = poles.values ** (rows[:, None] - first)
        # A double pole also leaves k times its decay.
        transients = np.column_stack([decays, (rows - first) * decays[:, 0]]) if poles.is_double else decays
        signals = np.hstack([circles[rows], queries[rows] / SMALL])
        left = signals - transients @ np.linalg.lstsq(transients, signals)[0]
        shaken, followed = np.hsplit(left, 2)
        closed = (shaken.conj() * followed).sum(axis=0) / (np.abs(shaken) ** 2).sum(axis=0)
        return closed / (1 - closed)

    early, late = fitted_from(steps // 4), fitted_from(steps // 2)
    return late, np.abs(late - early)
