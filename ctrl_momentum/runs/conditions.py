"""The conditions of a run, as one value."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, cast

import numpy as np

from ctrl_momentum.checks import InputError, number, whole
from ctrl_momentum.methods.schedules import Schedule

MAX_DELAY = 100_000
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False, kw_only=True)
class Conditions:
    """What a run meets besides its method and problem.

    `simulate`, `compare`, `assess`, `diagnose` and `sweep` take it as `conditions`, and each of its fields by name.
    One that is given by name overrules the field.

    Attributes
    ----------
    delay
        Each call gets the answer to the same call `delay` steps before, or at step 0 while k < delay.
    noise
        The standard deviation of Gaussian noise added to each coordinate of each gradient.
    batch_size, replace
        Rows in each mini-batch, drawn afresh for every gradient, with or without replacement.
    schedule
        The step size at step k, as a function or a sequence; or a dict of such by parameter name.
    drift
        The minimiser's velocity per step, or a function of k that gives its offset.
    state0
        A full state to start from in place of `x0`, as one vector for each of `method.states`.
    in_flight
        The `delay` gradients that are already on their way at the start, oldest first.

    Examples
    --------
    >>> late = cm.Conditions(delay=1)
    >>> cm.simulate(cm.GradientDescent(0.5), cm.Quadratic([1]), steps=3, conditions=late).x.ravel()
    array([ 1.  ,  0.5 ,  0.  , -0.25])
    """

    delay: int = 0
    noise: float = 0.0
    batch_size: int | None = None
    replace: bool = True
    seed: int | np.random.Generator | None = None
    schedule: Schedule | None = None
    drift: Any = None
    state0: Any = None
    in_flight: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "delay", whole("delay", self.delay, most=MAX_DELAY))
        object.__setattr__(self, "noise", number("noise", self.noise, least=0))
        if self.seed is not None and not isinstance(self.seed, np.random.Generator):
            object.__setattr__(self, "seed", whole("seed", self.seed))

    @property
    def random(self) -> bool:
        """Whether there is noise, or there are mini-batches."""
        return bool(self.noise or self.batch_size)

    @property
    def only_delayed(self) -> bool:
        """Whether nothing but a delay sets the run apart from the rule's own on the problem's exact gradient."""
        return not self.random and self.schedule is None and self.drift is None and self.in_flight is None


#: Each condition by name, with the value that it has when it is not given.
DEFAULTS = {field.name: field.default for field in dataclasses.fields(Conditions)}


class FurtherConditions(TypedDict, total=False):
    """The conditions that most functions take by keyword only."""

    replace: bool
    schedule: Schedule | None
    drift: Any
    state0: Any
    in_flight: Any


def takes_conditions(function: Function) -> Function:
    """Spread the argument `conditions` over the function's own, where the call does not give those."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, conditions: Conditions | None = None, **named: Any) -> Any:
        if conditions is not None:
            if not isinstance(conditions, Conditions):
                raise InputError(f"conditions is a {type(conditions).__name__}; give Conditions(delay=..., noise=...)")
            given = signature.bind_partial(*arguments).arguments.keys() | named.keys()
            held = {name: getattr(conditions, name) for name in DEFAULTS if name not in given}
            named |= {name: value for name, value in held.items() if is_set(value, DEFAULTS[name])}
        return function(*arguments, **named)

    return cast(Function, call)


def every_condition(**named: Any) -> dict[str, Any]:
    """Those that are named, and the defaults of the rest."""
    if unknown := named.keys() - DEFAULTS.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the conditions are {', '.join(DEFAULTS)}")
    return DEFAULTS | named


def is_set(value: Any, usual: Any) -> bool:
    """Whether a condition, which may be an array or a function, has other than its `usual` value."""
    return value is not usual and not (isinstance(value, int | float) and value == usual)
