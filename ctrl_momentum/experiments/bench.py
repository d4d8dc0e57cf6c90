"""Small runs of the real rule about a minimiser, many at once, and the poles that they show."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.behaviour import LARGEST, SMALL, SPECIAL_STEPS, Behaviour
from ctrl_momentum.experiments.observed import CAUTION, main_channels, pencil
from ctrl_momentum.experiments.pieces import LEAST_STEPS, Pieces
from ctrl_momentum.experiments.twins import Twins
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import EPSILON
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.source import Answers, GradientSource, Watch

# A record has so many samples, and more for each pole that the delay adds. A third of them span the pencil.
_SAMPLES, _SAMPLES_PER_POLE = 40, 6
# A record of the whole problem has so many more for each unknown, since each brings poles of its own.
_SAMPLES_PER_UNKNOWN, _FEW_UNKNOWNS = 16, 12
# The pencil holds about this many of the delay's poles. With more, the record begins once the fastest have died away,
# which takes a few trips round the delay, and it is thinned to that many samples a trip.
_MOST_DELAY_POLES, _TRIPS_SKIPPED = 20, 3
# The pencil needs this many samples. A run that blows up sooner is judged by its growth.
_LEAST_SAMPLES = 8
# The size of a run is looked at after each this many steps.
_CHECK_EVERY = 16
# The two halves of a double pole are nearer than this share of its distance from the circle.
_SPLIT = 1e-4
# A move of so many roundings is more than round-off that has added up.
_CLEAR_MOVE = 1e3
# Under these sizes, double and single precision lose digits.
_LEAST_DOUBLE, _LEAST_SINGLE = 1e-290, 1e-44


#: The Jacobian of the proximal step of each length.
Passed = Callable[[float], Array]


class Reading(NamedTuple):
    """A measured value, and how far off it may be."""

    value: float
    uncertainty: float


NO_READING = Reading(math.nan, math.nan)


class Poles(NamedTuple):
    """The poles of one run, per step, with the one that is surest to be slowest first; and their residuals."""

    values: Array
    residuals: Array

    @property
    def rate(self) -> float:
        return float(abs(self.values[0]))

    @property
    def is_double(self) -> bool:
        return bool((np.abs(self.values[1:] - self.values[0]) < _SPLIT * abs(1 - self.rate)).any())


class _Plant(Problem):
    """The gradient near a minimiser at 0: `gains` on each coordinate, or one gain on the Jacobian.

    A complex gain acts on a pair of coordinates, and so rotates the gradients of two copies of the run.
    """

    quadratic = rowwise = True

    def __init__(self, gains: Array, jacobian: Array | None, passed: Passed | None) -> None:
        self._gains, self._matrix, self._passed = gains, jacobian, passed
        self._inverse = cache(lambda length: np.linalg.inv(np.eye(len(jacobian)) + length * gains * jacobian))  # type: ignore[arg-type]

    def prox(self, point: Array, length: float) -> Array:
        return point if self._passed is None or not length else _on_each_copy(self._passed(length), point)

    def gradient(self, x: Array) -> Array:
        point = np.ascontiguousarray(x, float) if self._matrix is None else _on_each_copy(self._matrix, x)
        return (self._gains * point.view(self._gains.dtype)).view(float)

    def resolvent(self, point: Array, length: Any) -> Array:
        pushed = np.ascontiguousarray(point, float).view(self._gains.dtype)
        if self._matrix is None:
            return (pushed / (1 + length * self._gains)).view(float)
        return (self._inverse(length) @ pushed).view(float)


def _on_each_copy(matrix: Array, point: Array) -> Array:
    """A real matrix times a point that may hold two copies' coordinates in pairs."""
    return (matrix @ np.reshape(point, (len(matrix), -1))).ravel()


@dataclass(frozen=True, eq=False)
class Bench:
    """An elementwise rule runs one mode in each coordinate. Any other runs on the whole `jacobian`, as does one whose
    proximal step couples the modes."""

    method: Method
    behaviour: Behaviour
    delay: int
    first_step: int = 0
    jacobian: Array | None = None
    passed: Passed | None = None

    def in_pieces(self, gain: Array, delay: int, start: float, minimizer: float, steps: int) -> Array | None:
        """The iterates of one mode's long run, if it can be made in pieces."""
        pieces = Pieces(self.method, self.behaviour, gain, delay, self.first_step)
        return pieces.iterates(start, minimizer, steps) if self.jacobian is None else None

    def driver(
        self,
        gains: Array,
        start: Array,
        delay: int,
        minimizer: Callable[[int], Any] | None = None,
        watch: Watch | None = None,
    ) -> Driver:
        """A run from rest at `start`. The `minimizer` and the `watch` are given the steps made so far."""
        start = np.array(start, dtype=gains.dtype).view(float)
        needs_twins = np.iscomplexobj(gains) and not self.behaviour.elementwise
        method, first = Twins(self.method) if needs_twins else self.method, self.first_step
        drift = minimizer and (lambda k: minimizer(k - first))
        plant = _Plant(gains, self.jacobian, self.passed)
        source = GradientSource(plant, delay=delay, drift=drift)
        answers = Answers(source, len(start), watch=watch and (lambda k, *call: watch(k - first, *call)))
        answers.clock.k, answers.oracle = first, answers.oracle._replace(prox=plant.prox)
        return Driver(method, answers, method.start(start))

    def poles(self, gains: Any, further_delay: int = 0, effort: int = 1) -> Iterator[Poles]:
        """The poles of a run at each of these curvatures. `effort` multiplies the length of the runs."""
        gains = np.atleast_1d(gains if np.iscomplexobj(gains) else np.asarray(gains, float))
        delay, period = self.delay + further_delay, self.behaviour.period
        delay_poles = -(-delay * self.behaviour.calls // period)
        stride = max(delay_poles // _MOST_DELAY_POLES, 1)
        skipped = SPECIAL_STEPS + _TRIPS_SKIPPED * delay_poles * (delay_poles > _MOST_DELAY_POLES)
        kept = _SAMPLES + _SAMPLES_PER_POLE * delay_poles if stride == 1 else 2 * _SAMPLES
        samples = skipped + effort * kept * stride
        if self.jacobian is None:
            records = self._mode_records(gains, delay, samples)
        else:
            samples += effort * _SAMPLES_PER_UNKNOWN * min(len(self.jacobian), _SAMPLES)
            # The pencil cannot hold every pole of a large problem, so the fast ones are left to die away.
            skipped = max(skipped, samples // 2) if len(self.jacobian) > _FEW_UNKNOWNS else skipped
            records = (self._whole_record(gain, delay, samples) for gain in gains)
        return (self._poles_of(record, skipped, stride) for record in records)

    def _mode_records(self, gains: Array, delay: int, samples: int) -> Iterator[Array]:
        """A run that grows past the linear range could clip the others, so those are made again without it."""
        records: dict[int, Array] = {}
        for wanted in range(len(gains)):
            while wanted not in records:
                left = [index for index in range(wanted, len(gains)) if index not in records]
                record, is_past = self._record(gains[left], np.full(len(left), SMALL), delay, samples)
                finished = np.flatnonzero(is_past) if is_past.any() else range(len(left))
                records |= {left[column]: record[:, column, None] for column in finished}
            yield records.pop(wanted)

    def _whole_record(self, gain: Any, delay: int, samples: int) -> Array:
        assert self.jacobian is not None
        size = len(self.jacobian)
        start = SMALL * np.random.default_rng(0).uniform(-1, 1, size)
        return self._record(np.array([gain]), start, delay, samples)[0]

    def _record(self, gains: Array, start: Array, delay: int, samples: int) -> tuple[Array, Array]:
        """The iterates, once a period, until any leaves the linear range; and which did."""
        steepest = np.abs(gains) * (1 if self.jacobian is None else np.abs(self.jacobian).max())
        ceiling = np.maximum(LARGEST / np.maximum(steepest, 1), SMALL / EPSILON**0.5)
        record = self._pieced_record(gains, delay, samples)
        if record is None:
            record = self._stepped_record(gains, start, delay, samples, ceiling)
        is_past = ~(np.abs(record) < ceiling)
        if not is_past.any():
            return record, is_past[0]
        last = int(is_past.any(axis=1).argmax())
        return record[: last + 1], is_past[last]

    def _pieced_record(self, gains: Array, delay: int, samples: int) -> Array | None:
        period, columns = self.behaviour.period, []
        # Step by step, many modes cost little more than one. In pieces, each costs as the root of the run's length.
        if samples * period < LEAST_STEPS * len(gains) ** 2:
            return None
        for gain in gains[:, None]:
            if (iterates := self.in_pieces(gain, delay, SMALL, 0.0, samples * period)) is None:
                return None
            columns.append(iterates[::period])
        return np.column_stack(columns)

    def _stepped_record(self, gains: Array, start: Array, delay: int, samples: int, ceiling: Array) -> Array:
        period, driver = self.behaviour.period, self.driver(gains, start, delay)
        record = np.zeros((samples + 1, len(start)), dtype=gains.dtype)
        rows, first = record.view(float), self.first_step
        rows[0] = driver.state[0]

        def note(k: int, state: State) -> bool:
            sample, place = divmod(k - first, period)
            if place:
                return False
            rows[sample] = state[0]
            return not sample % _CHECK_EVERY and not (np.abs(record[sample]) < ceiling).all()

        driver.run(first + samples * period, note)
        return record

    def _poles_of(self, record: Array, skipped: int, stride: int) -> Poles:
        period, sizes = self.behaviour.period, np.abs(record).max(axis=1)
        if not np.isfinite(sizes[-1]):
            return Poles(np.array([complex(math.inf)]), np.array([math.inf]))
        least = _LEAST_DOUBLE if self.behaviour.round_off < EPSILON**0.75 else _LEAST_SINGLE
        if self.jacobian is not None:
            # A fast run has come to rest before the part of it that would be kept.
            moves = np.abs(np.diff(record, axis=0)).max(axis=1)
            moving = np.flatnonzero(moves > _CLEAR_MOVE * (self.behaviour.round_off * sizes[1:] + least))
            end = max(moving.max(initial=0), _SAMPLES) + 2
            record, sizes = record[:end], sizes[:end]
        skipped = min(skipped, len(record) // 2)
        # An oscillation passes through zero, where the round-off is still that of its neighbours.
        floors = (self.behaviour.round_off * np.maximum(sizes, np.r_[0, sizes[:-1]]) + least)[skipped:]
        if len(floors) < _LEAST_SAMPLES:
            return _pole_of_blow_up(record, period)
        stride = min(stride, max(len(floors) // (2 * _SAMPLES), 1))
        signal = record[skipped:]
        if self.jacobian is not None:
            # Flat directions and frozen weights stay where they start, which is no pole. The moves leave them out.
            signal, floors = np.diff(signal, axis=0), np.maximum(floors[1:], floors[:-1])
        signal = main_channels(signal, floors)
        values, residuals = pencil(signal[::stride], floors[::stride])
        if not len(values):
            # The run has stopped dead.
            return Poles(np.zeros(1, complex), np.zeros(1))
        order = np.lexsort((-values.imag, CAUTION * residuals - np.abs(values)))
        values = values[order] if stride == 1 else _per_sample(values[order], signal[:, -1], stride)
        return Poles(values ** (1 / period), residuals[order] / (period * stride))


def _pole_of_blow_up(record: Array, period: int) -> Poles:
    """From how the last sample of a short record has grown and turned. The one before it gives the residual."""
    sizes = np.abs(record).max(axis=1)
    directions = record / sizes[:, None]
    turns = np.angle((directions[1:] * directions[:-1].conj()).sum(axis=1))
    poles = (sizes[1:] / sizes[:-1] * np.exp(1j * turns))[-2:] ** (1 / period)
    return Poles(poles[-1:], np.array([abs(poles[-1] - poles[0]) if len(poles) > 1 else math.inf]))


def _per_sample(poles: Array, signal: Array, stride: int) -> Array:
    """The roots of a thinned record's poles that the record itself shows, by how each mode turns in one sample."""
    samples = np.arange(0, len(signal) - 1, stride)
    exponents = np.outer(np.arange(len(samples)), np.log(poles + _LEAST_DOUBLE))
    shapes = np.exp(exponents - exponents.real.max(axis=0))
    now, next_sample = np.linalg.lstsq(shapes, np.column_stack([signal[samples], signal[samples + 1]]))[0].T
    whole_turns = np.round((stride * (np.angle(next_sample) - np.angle(now)) - np.angle(poles)) / (2 * math.pi))
    return poles ** (1 / stride) * np.exp(2j * math.pi * whole_turns / stride)
