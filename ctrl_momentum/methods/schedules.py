"""Parameters that change over a run. Each framework's rule then applies them in its own way."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, number, one_of, whole
from ctrl_momentum.methods.base import Method, required_step_name, unchecked
from ctrl_momentum.methods.calling import Oracle, Step, bind

Curve = Callable[[int], float]
#: The step size at each step, or such values for any parameters by name. A sequence holds its last value.
Schedule = Curve | Sequence[float] | Array | Mapping[str, Curve | Sequence[float] | Array]


@dataclass(frozen=True)
class _Curve:
    """A formula of k that knows how many `steps` it lasts. Unlike a closure, it can be sent to a sweep's workers."""

    formula: Callable[..., float]
    arguments: tuple[Any, ...]
    steps: int

    def __call__(self, k: int) -> float:
        return self.formula(k, *self.arguments)


def warmup(target: float | Curve, steps: int, start: float = 0.0) -> Curve:
    """Rise in a straight line from `start` over `steps` steps, then follow `target` from its step 0.

    If `target` is `relative`, so is the result, and `start` is a factor too.

    Examples
    --------
    >>> [cm.warmup(1.0, steps=2)(k) for k in range(4)]
    [0.0, 0.5, 1.0, 1.0]
    """
    if isinstance(target, _Relative):
        return relative(warmup(target.factors, steps, start))
    if not callable(target):
        target = number("target", target)
    steps = whole("steps", steps, least=1)
    return _Curve(_warming, (target, steps, start), steps + length_of(target))


def _warming(k: int, target: float | Curve, steps: int, start: float) -> float:
    level = target(max(k - steps, 0)) if callable(target) else target
    return start + (level - start) * k / steps if k < steps else level


def cosine_decay(start: float, steps: int, end: float = 0.0) -> Curve:
    """Half a cosine from `start` to `end` over `steps` steps, then `end`."""
    steps = whole("steps", steps, least=1)
    return _Curve(_cosine, (start, steps, end), steps + 1)


def _cosine(k: float, start: float, steps: float, end: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(k / steps, 1))) / 2


def one_cycle(
    peak: float, steps: int, start: float | None = None, end: float | None = None, rise: float = 0.3
) -> Curve:
    """Half a cosine from `start` to `peak` over the share `rise` of the steps, and another from there to `end`.

    It is PyTorch's `OneCycleLR`, where `start` is `peak`/25 and `end` is `start`/10,000 by default. That class also
    takes the momentum the other way, which is `one_cycle(0.85, steps, start=0.95, end=0.95)`.

    Examples
    --------
    >>> [round(cm.one_cycle(1.0, steps=5, start=0.2, end=0.0, rise=0.6)(k), 3) for k in range(6)]
    [0.2, 0.6, 1.0, 0.5, 0.0, 0.0]
    """
    peak, steps = number("peak", peak), whole("steps", steps, least=2)
    start = peak / 25 if start is None else number("start", start)
    end = start / 1e4 if end is None else number("end", end)
    if not 0 < number("rise", rise) < 1:
        raise InputError(f"rise is {rise}; it is the share of the steps before the peak, so it must lie in (0, 1)")
    return _Curve(_cycling, (start, peak, end, rise * steps - 1, steps - 1), steps)


def _cycling(k: int, start: float, peak: float, end: float, peak_at: float, last: int) -> float:
    return _cosine(k, start, peak_at, peak) if k < peak_at else _cosine(k - peak_at, peak, last - peak_at, end)


def step_decay(start: float, every: int, factor: float = 0.1) -> Curve:
    """Multiply by `factor` after each `every` steps."""
    every = whole("every", every, least=1)
    return _Curve(_stepped, (start, every, factor), 2 * every)


def _stepped(k: int, start: float, every: int, factor: float) -> float:
    return start * factor ** (k // every)


@dataclass(frozen=True, eq=False)
class _Relative:
    """The `factors` on a parameter's own value."""

    factors: Any


def relative(factors: Curve | Sequence[float] | Array) -> Any:
    """A schedule of factors on the method's own value, as PyTorch's `LambdaLR` is. `sweep` can then vary that value.

    Examples
    --------
    >>> halving = cm.relative(cm.step_decay(1.0, every=1, factor=0.5))
    >>> cm.sweep(cm.GradientDescent, None, "final_error", step_size=[0.5, 1.5], schedule=halving, steps=2).values
    array([0.375, 0.125])
    """
    if isinstance(factors, Mapping | _Relative):
        raise InputError('relative takes one function or sequence; for a dict, write {"lr": relative(...)}')
    return _Relative(factors)


def length_of(values: Any) -> int:
    """The steps in which a list or one of these curves shows all that it does; 1 for a function of unknown length."""
    if isinstance(values, _Relative):
        return length_of(values.factors)
    return values.steps if isinstance(values, _Curve) else int(np.size(values))


def scheduled_names(method: Method | type[Method], schedule: Schedule | None) -> dict[str, Any]:
    """The schedule as the values of each parameter that it sets."""
    if not isinstance(schedule, Mapping):
        return {} if schedule is None else {required_step_name(method): schedule}
    return {one_of("a scheduled parameter", name, method.parameter_names()): schedule[name] for name in schedule}


def overruled_names(method: Method | type[Method], schedule: Schedule | None) -> list[str]:
    """The parameters whose own value counts for nothing under the schedule."""
    return [name for name, values in scheduled_names(method, schedule).items() if not isinstance(values, _Relative)]


def _curves(method: Method, schedule: Schedule | None) -> Iterator[tuple[str, Any, Curve]]:
    """Each scheduled parameter is a scale times a function of the step, which refuses a value that cannot be."""
    for name, values in scheduled_names(method, schedule).items():
        scale, values = (getattr(method, name), values.factors) if isinstance(values, _Relative) else (1.0, values)
        yield name, scale, _checked_curve(name, values, least=0.0 if name == method.step_name() else -math.inf)


def plan(method: Method, schedule: Schedule | None) -> Callable[[int], Method]:
    """The method with its parameters as the schedule sets them, as a function of the step."""
    curves = list(_curves(method, schedule))
    return lambda k: unchecked(method, **{name: _scaled(scale, curve(k)) for name, scale, curve in curves})


def _scaled(scale: Any, factor: float) -> Any:
    # A framework's rule takes a path of its own at a plain zero, and so must a whole grid.
    return scale * factor if factor else 0.0


def scheduled_values(
    method: Method, schedule: Schedule | None, steps: range, shape: tuple[int, ...]
) -> dict[str, Array]:
    """Each scheduled parameter at each of `steps`, which lie along the first axis of this `shape`."""
    return {
        name: scale * np.fromiter(map(curve, steps), float, len(steps)).reshape(shape)
        for name, scale, curve in _curves(method, schedule)
    }


def peak_step(method: Method, schedule: Schedule, steps: int) -> int:
    """The last of so many steps at which the step size is greatest. There a schedule has least margin."""
    planned, name = plan(method, schedule), method.step_name()
    return max(reversed(range(max(steps, 1))), key=lambda k: getattr(planned(k), name) if name else 0)


def stepper(method: Method, oracle: Oracle, schedule: Schedule | None = None, resumed: bool = False) -> Step:
    """As `bind`, under a schedule."""
    if schedule is None:
        return bind(method, oracle, resumed)
    planned = plan(method, schedule)
    return lambda state, k: bind(planned(k)._scheduled(k, planned), oracle, resumed)(state, k)


def _checked_curve(name: str, values: Any, least: float) -> Curve:
    listed = [] if callable(values) else finite(f"the schedule of {name}", values).ravel().tolist()

    def curve(k: int) -> float:
        value = listed[min(k, len(listed) - 1)] if listed else values(k)
        is_plain = type(value) is float and least <= value < math.inf
        return value if is_plain else number(f"the scheduled {name} at step {k}", value, least)

    return curve
