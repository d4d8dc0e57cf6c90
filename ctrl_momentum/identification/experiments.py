"""The real runs behind an identification: in open loop under noise, and then in closed loop."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.source import Answers, GradientSource

# Rounds of making the noise Gaussian and then white. After these, its moments are a normal's to a part in 10,000.
_SHAPING_ROUNDS = 12
# Two runs whose distance has changed by less than this share differ only by round-off.
_UNCHANGED = 1e-9
# A pull towards zero that has not shown in this many steps, which outlast any usual period, is taken not to exist.
_STEPS_TO_SHOW_A_LEAK = 70
# A shift is followed until this share of it is left. Below that, a sign method's jitter hides it.
_FADED = 0.05
# The first offset of the gradient that is tried, as a share of the noise: small, but enough to turn some signs.
_PROBING_SHARE = 0.05
# An offset undoes a shift if it leaves this share of the loss, beyond round-off. A decoupled decay leaves far more.
_COUPLED, _ROUND_OFF = 1e-6, 1e-13
# A linear rule needs two of these steps, and an adaptive one four or five.
_SECANT_STEPS = 8

#: From the step's number and the point that is asked about to the gradient that the optimizer is given.
Feed = Callable[[int, Array], Array]


@functools.lru_cache(maxsize=2)
def _white_sequence(size: int) -> Array:
    """Gaussian values with a flat spectrum and no mean, twice over. Its shifts are as good as exactly orthogonal."""
    from scipy.special import ndtri

    quantiles, values = ndtri((np.arange(size) + 0.5) / size), np.random.default_rng(0).standard_normal(size)
    for _ in range(_SHAPING_ROUNDS):
        values[np.argsort(values)] = quantiles
        spectrum = np.fft.rfft(values)
        values = np.fft.irfft(np.r_[0, spectrum[1:] / np.abs(spectrum[1:])], size) * size**0.5
    return np.tile(values, 2)


class Noise:
    """Each step's noise is another shift of one white sequence, so that one FFT correlates a move with all of them."""

    def __init__(self, size: int, level: float) -> None:
        self.size, self.level, self._values = size, level, level * _white_sequence(size)
        self._shifts = np.random.default_rng(1).permutation(size)
        self._spectrum = np.fft.rfft(self._values[:size])

    def at(self, k: int) -> Array:
        shift = self._shifts[k % self.size]
        return self._values[shift : shift + self.size].copy()

    def weights(self, move: Array) -> Array:
        """The weight in `move` of each step's noise."""
        sums = np.fft.irfft(self._spectrum * np.fft.rfft(move).conj(), self.size)
        return sums[self._shifts] / (self.size * self.level**2)


class _Fed(Problem):
    """Answers each step's one call from a `feed`, and keeps the point that it was asked about."""

    def __init__(self, name: str, feed: Feed) -> None:
        self._name, self._feed = name, feed
        self.calls, self.query = 0, np.empty(0)

    def gradient(self, x: Array) -> Array:
        self.query, self.calls = np.array(x), self.calls + 1
        return self._feed(self.calls - 1, self.query)

    def refuse(self, *_: object) -> NoReturn:
        raise InputError(
            f"identify needs a rule with one gradient call a step and no line search or implicit step, which "
            f"{self._name} is not; simulate() still runs it"
        )

    line_search = refuse  # type: ignore[assignment]


class Trial:
    """A run of `method` that is fed its gradients, from `state` at step `k`."""

    def __init__(self, method: Method, feed: Feed, state: State, k: int = 0) -> None:
        self._fed = fed = _Fed(type(method).__name__, feed)
        answers = Answers(GradientSource(fed), len(state[0]))
        answers.oracle = answers.oracle._replace(resolvent=fed.refuse)
        fed.calls = answers.clock.k = k
        self._driver = Driver(method, answers, state)

    @property
    def state(self) -> State:
        return self._driver.state

    def next_query(self) -> Array:
        """Make a step, and return the point at which it took the gradient."""
        self._driver.run(self._driver.k + 1)
        if self._fed.calls != self._driver.k:
            self._fed.refuse()
        return self._fed.query


class Decay(NamedTuple):
    """Weight decay. Each step takes away the share `leak` of the point, or adds `coupled`·point to the gradient."""

    leak: float = 0.0
    coupled: float = 0.0


@dataclass(frozen=True, eq=False)
class OpenLoop:
    """What the query point does when the gradient is noise alone.

    Attributes
    ----------
    kernel
        Row i is for step `first + i`. Column j is the weight, in that step's move, of −gradient j steps earlier.
    scatter
        The standard error of one such weight.
    decay
        The weight decay. The moves are counted without it.
    move
        The root mean square of a move.
    distortion
        The share of that which is not linear in the noise.
    """

    kernel: Array
    first: int
    scatter: float
    decay: Decay
    move: float
    distortion: float
    state: State


def open_loop(method: Method, x0: Array, noise: Noise, steps: int) -> OpenLoop:
    """Run for so many steps, and regress each move of the second half on the noise before it.

    For Gaussian noise, that regression is the mean response to a small signal (Stein's lemma), however nonlinear the
    rule is. So no signal need be added, and every step of every coordinate counts.
    """
    first, lags = steps // 2, steps // 4
    decay = _decay(method, x0, noise, lags)
    trial, rows, variances, squares = _in_noise(method, x0, noise, decay.coupled), [], [], []
    query = trial.next_query()
    for k in range(steps):
        state, before, query = trial.state, query, trial.next_query()
        if k >= first:
            move = query - (1 - decay.leak) * before
            weights = -noise.weights(move)
            # Noise that is yet to come has no true weight, so it shows the offset and the scatter of the others.
            unseen = weights[k + 1 :]
            rows.append(weights[k : k - lags : -1] - unseen.mean())
            variances.append(unseen.var())
            squares.append(move @ move / len(move))
    scatter, typical = np.mean(variances) ** 0.5, np.mean(squares) ** 0.5
    distortion = scatter * noise.level * noise.size**0.5 / typical
    if decay.coupled:
        # The check goes on from where the rule really is, with its decay at work.
        trial = _in_noise(method, x0, noise)
        _mean_queries(trial, steps)
        state = trial.state
    return OpenLoop(np.array(rows), first, scatter, decay, typical, distortion, state)


def _in_noise(method: Method, x0: Array, noise: Noise, undone: float = 0.0) -> Trial:
    """A run on noise alone, from which a coupled weight decay of `undone` is taken out again."""
    if undone:
        return Trial(method, lambda k, point: noise.at(k) - undone * point, method.start(x0.copy()))
    return Trial(method, lambda k, _: noise.at(k), method.start(x0.copy()))


def _decay(method: Method, x0: Array, noise: Noise, steps: int) -> Decay:
    """How two runs in the same noise forget that they started apart."""
    trial = _in_noise(method, x0, noise)
    means = _mean_queries(trial, _STEPS_TO_SHOW_A_LEAK)
    # As far as the noise moves a coordinate, which the rule therefore takes as small.
    shift = np.std(trial.state[0] - x0)
    if not 0 < shift < np.inf:
        return Decay()
    shifted = _in_noise(method, x0 + shift, noise)
    left = (_mean_queries(shifted, len(means)) - means) / shift
    if np.abs(left - 1).max() < _UNCHANGED:
        return Decay()

    def lost_despite(moved: list[int], weight: float) -> Array:
        parts = enumerate(zip(method.start(x0.copy()), method.start(x0 + shift), strict=True))
        state = tuple(after if i in moved else before for i, (before, after) in parts)
        offset = Trial(method, lambda k, _: noise.at(k) - weight * shift, state)
        return 1 - (_mean_queries(offset, len(means)) - means) / shift

    # A start at rest may fill a momentum with the decay's pull, which can look like a position by chance.
    positions = [i for i, part in enumerate(method.start(x0 + shift)) if _is_about(part, x0 + shift)]
    for moved in [positions, *[[0]] * (len(positions) > 1)]:
        if coupled := _coupling(functools.partial(lost_despite, moved), _PROBING_SHARE * noise.level / shift):
            return Decay(coupled=coupled)
    left = np.r_[left, (_mean_queries(shifted, steps - len(left)) - _mean_queries(trial, steps - len(left))) / shift]
    end = next((k for k, share in enumerate(left) if not share > _FADED), steps) - 1
    return Decay(leak=max(1 - (left[end] / left[end // 2]) ** (1 / (end - end // 2)), 0.0) if end > 0 else 0.0)


def _coupling(lost_despite: Callable[[float], Array], weight: float) -> float:
    """The weight of the point in the gradient, by the secant method from a first guess; or 0 if there is none.

    To a rule that adds weight·point to the gradient, a shift of the start is just an offset of the gradient. With that
    offset taken off, none of the shift is lost at any step, however nonlinear the rule is.
    """
    earlier_weight, earlier = 0.0, lost_despite(0.0)
    allowed = _COUPLED * np.abs(earlier).max() + _ROUND_OFF
    for _ in range(_SECANT_STEPS):
        lost = lost_despite(weight)
        if np.abs(lost).max() < allowed:
            return float(weight)
        slope = (lost - earlier) / (weight - earlier_weight)
        earlier_weight, earlier, weight = weight, lost, weight - (slope @ lost) / (slope @ slope)
        if not _COUPLED * abs(earlier_weight) < abs(weight - earlier_weight) < np.inf:
            break
    return 0.0


def _is_about(part: object, point: Array) -> bool:
    return isinstance(part, np.ndarray) and np.allclose(part, point, rtol=_UNCHANGED, atol=0)


def _mean_queries(trial: Trial, steps: int) -> Array:
    return np.array([trial.next_query().mean() for _ in range(steps)])


def step_response(
    method: Method, state: State, k: int, noise: Noise | None, curvature: float, height: float, steps: int
) -> Array:
    """The mean response of the query point, in the real closed loop, to a step of the minimiser at step `k`.

    Two runs go on from `state` in the same noise, with the minimiser moved up and down by `height`.
    """

    def mean_queries(moved: float) -> Array:
        minimizer = state[0] + moved
        copy = tuple(part.copy() if isinstance(part, np.ndarray) else part for part in state)
        trial = Trial(method, lambda k, point: curvature * (point - minimizer) + (noise.at(k) if noise else 0), copy, k)
        return _mean_queries(trial, steps)

    return (mean_queries(height) - mean_queries(-height)) / (2 * height)
