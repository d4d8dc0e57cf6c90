"""The interface of an optimizer: named states and one update rule."""

import contextlib
import copy
import dataclasses
import functools
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, number, one_of, whole
from ctrl_momentum.methods.calling import Gradient, State, asked_by
from ctrl_momentum.methods.rest import state_at_rest
from ctrl_momentum.results import plain, readable

__all__ = ["Gradient", "Method", "State"]

#: By this step a rule that has a limit is at it: k/(k + 3) is 1 to the last bit. NumPy still takes it for an integer.
#: Most small numbers divide it, so a rule that resets every n steps does so there.
LATE_STEP = 2**9 * 3**4 * 5**6 * 7 * 11 * 13 * 17 * 19 * 23 * 29 * 31
#: The parameters that play each role, in a class that does not declare its `roles`.
USUAL_NAMES = {"step_size": ("step_size", "lr", "learning_rate"), "momentum": ("beta", "momentum", "beta1")}


class _UndeclaredPeriod:
    """1, or None for a rule that reads k. The class itself has none, so a subclass may make it a required field."""

    def __get__(self, method: "Method | None", kind: type["Method"]) -> int | None:
        if method is None:
            raise AttributeError("period")
        return None if asked_by(kind).k else 1


class Method(ABC):
    """Base of every optimizer.

    Subclass it as a frozen dataclass, name the `states` with the iterate first, and write `update` in
    ordinary arithmetic. Runs, poles, margins, sweeps and certificates all follow from that one rule.

    Attributes
    ----------
    states
        The names of the state's parts.
    period
        After how many steps the rule repeats. A rule that declares it is handed k modulo this. By default it is 1,
        or None for a rule that reads k: such a rule is time-varying, and gets no certificate.
    roles
        Which parameters are the step size and the momentum, where they do not have the usual names:
        `roles = {"step_size": "alpha", "momentum": "mu"}`.
    rowwise
        True when `update` treats each row of a (runs, n) state as a run of its own, so that a sweep may batch the
        rule even if it is not linear. A norm over the whole array would break that.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Optimistic(cm.Method):
    ...     step_size: float
    ...     states = ("x", "previous_gradient")
    ...
    ...     def update(self, state, gradient):
    ...         x, previous = state
    ...         g = gradient(x)
    ...         return x - self.step_size * (2 * g - previous), g
    >>> round(cm.feedback_loop(Optimistic(0.1)).margins.gain, 4)
    6.6667
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    states: ClassVar[tuple[str, ...]] = ("x",)
    period: Any = _UndeclaredPeriod()
    roles: ClassVar[Mapping[str, str]] = {}
    rowwise: ClassVar[bool] = False
    #: For a rule that is not linear: the reason, and the nearest thing that works.
    _refusal: ClassVar[str | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "unroll"):
            raise InputError(
                f"{cls.__name__} defines unroll, which is not called. Ask for the step's number instead, as in "
                "update(self, state, gradient, k), and declare period = n if the rule repeats"
            )

    @abstractmethod
    def update(self, state: State, *asked: Any, **by_name: Any) -> State:
        """Return the next state. After `state`, name any of `gradient`, `resolvent`, `prox` and `k` as arguments.

        `gradient(y)` is the gradient, as often as you like. `resolvent(v, t)` is the x with x + t·gradient(x) = v.
        `prox(v, t)` is the proximal step of the problem's nonsmooth term. `k` is the step's number, from 0.
        """

    def start(self, x0: Array) -> State:
        """The state at rest at `x0`: the one that a zero gradient leaves where it is."""
        return state_at_rest(self, x0)

    def stand_in(self, m: float, L: float) -> "Method | None":
        """For a rule with no linear model: the nearest one that has, on curvatures in [m, L]."""
        return None

    @property
    def _special_steps(self) -> int:
        """The steps before the period begins. Later ones are handed this plus their place in the period."""
        return 0

    def _scheduled(self, k: int, planned: Callable[[int], Self]) -> "Method":
        """The rule at step k of a schedule, given the parameters that it plans for this step and for any other."""
        return self

    @classmethod
    def parameter_names(cls) -> list[str]:
        """The names of the constructor's arguments."""
        if not dataclasses.is_dataclass(cls):
            raise InputError(f"{cls.__name__} is not a dataclass; put @dataclass(frozen=True) above it")
        return [field.name for field in dataclasses.fields(cls) if field.repr]

    @classmethod
    def takes_tuple(cls, name: str) -> bool:
        """Whether one value of this parameter is a tuple, so that a sequence is not an axis of a grid."""
        return _declared_types(cls).get(name) in (tuple, np.ndarray)

    @classmethod
    def step_name(cls) -> str | None:
        """The name of the step size among the parameters."""
        return _name_of(cls, "step_size")

    @classmethod
    def momentum_name(cls) -> str | None:
        """The name of the momentum among the parameters."""
        return _name_of(cls, "momentum")

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters by name."""
        return {name: getattr(self, name) for name in self.parameter_names()}

    def replace(self, **changes: Any) -> Self:
        """A copy with other parameters."""
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """The class name and the parameters, as plain values."""
        return {"name": type(self).__name__, **plain(self.parameters)}

    def __str__(self) -> str:
        values = (f"{name}={readable(value)}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({', '.join(values)})"

    def __post_init__(self) -> None:
        declared = _declared_types(type(self))
        for name, value in self.parameters.items():
            if name in declared or isinstance(value, float | complex | np.floating | np.ndarray):
                object.__setattr__(self, name, self._checked(name, value))
        if self.period is not None and (type(self.period) is not int or self.period < 1):
            object.__setattr__(self, "period", whole("period", self.period, least=1))
        if "x" in self.states[1:]:
            raise InputError(f"states is {self.states}; the iterate x must come first")

    def _checked(self, name: str, value: Any) -> Any:
        # The frameworks write None for no momentum and no weight decay.
        if value is None and self.__dataclass_fields__[name].default in (None, 0.0):
            return self.__dataclass_fields__[name].default
        declared = _declared_types(type(self)).get(name)
        if declared is tuple and isinstance(value, tuple | list) and float not in _types_in(_hints(type(self))[name]):
            # It may hold whole numbers or names.
            return value
        is_step = name in USUAL_NAMES["step_size"] or name == self.step_name()
        if type(value) is float and declared is not tuple and (value > 0 or not is_step):
            return number(name, value)
        array = finite(name, value)
        if is_step and array.min() <= 0:
            raise InputError(f"{name} is {array.min():g}; it must be positive")
        if declared is tuple:
            return tuple(np.atleast_1d(array).tolist())
        return array if array.ndim else float(array)


@functools.cache
def _name_of(kind: type[Method], role: str) -> str | None:
    names = kind.parameter_names()
    for declared in kind.roles:
        one_of(f"a role of {kind.__name__}", declared, USUAL_NAMES)
    if role in kind.roles:
        return one_of(f"the {role} of {kind.__name__}", kind.roles[role], names)
    return next((name for name in USUAL_NAMES[role] if name in names and name not in kind.roles.values()), None)


@functools.cache
def _declared_types(kind: type[Method]) -> dict[str, type]:
    """Which parameters are declared as a `tuple`, an `ndarray` or a `float`, by annotation or by their default."""
    fields, hints = [kind.__dataclass_fields__[name] for name in kind.parameter_names()], _hints(kind)
    declared: dict[str, type] = {}
    for field in fields:
        mentioned = _types_in(hints[field.name])
        has_role = field.name in (kind.step_name(), kind.momentum_name())
        if tuple in mentioned or isinstance(field.default, tuple):
            declared[field.name] = tuple
        elif float in mentioned:
            declared[field.name] = float
        elif np.ndarray in mentioned and not has_role:
            declared[field.name] = np.ndarray
    return declared


@functools.cache
def _hints(kind: type[Method]) -> dict[str, Any]:
    # An annotation may name a type that is imported only for the type checker.
    with contextlib.suppress(NameError):
        return typing.get_type_hints(kind)
    return {name: field.type for name, field in kind.__dataclass_fields__.items()}


def _types_in(hint: Any) -> list[Any]:
    """An annotation's type and, for a union or a container, those within it."""
    if typing.get_origin(hint) is Callable:
        return []
    return [typing.get_origin(hint) or hint, *(part for inner in typing.get_args(hint) for part in _types_in(inner))]


def require_k(method: Method, reason: str) -> None:
    """Refuse a subclass whose own `update` leaves out the k that its parent's rule depends on."""
    if not asked_by(type(method)).k:
        raise InputError(f"{type(method).__name__}.update must take k and pass it on, since {reason}")


def unchecked(method: Method, **changes: Any) -> Method:
    """A copy with other parameters and no checks, since a warm-up may start from a zero step."""
    changed = copy.copy(method)
    for name, value in changes.items():
        object.__setattr__(changed, name, value)
    return changed


def grid_parameters(method: Method) -> dict[str, Array]:
    """The parameters that hold a value for each cell of a grid."""
    values = method.parameters.items()
    return {name: value for name, value in values if isinstance(value, np.ndarray) and not method.takes_tuple(name)}


def required_step_name(method: Method | type[Method]) -> str:
    """The name of the step size, or an error that says how to declare it."""
    if (name := method.step_name()) is None:
        kind = method if isinstance(method, type) else type(method)
        example = next(iter(kind.parameter_names()), "alpha")
        raise InputError(
            f"{kind.__name__} has no parameter named step_size, lr or learning_rate. If another is its step size, "
            f'say so in the class: roles = {{"step_size": "{example}"}}'
        )
    return name


def with_step(method: Method, size: Any) -> Method:
    """`method` with another step size, under whichever name it has for that."""
    return method.replace(**{required_step_name(method): size})


def single(method: Any) -> Method:
    """Return `method` if it is one optimizer with one value for each parameter."""
    if isinstance(method, type) and issubclass(method, Method):
        names = ", ".join(f"{name}=..." for name in method.parameter_names())
        raise InputError(f"{method.__name__} is a class; give it parameters: {method.__name__}({names})")
    if not isinstance(method, Method):
        raise InputError(f"method is a {type(method).__name__}; give a Method, such as HeavyBall(0.1, 0.9)")
    for name in grid_parameters(method):
        raise InputError(f"{name} is an array; give one number, or use sweep() or pole_map() for many")
    return method


def split_method(method: Any, parameters: dict[str, Any]) -> tuple[type[Method], dict[str, Any]]:
    """The class and the checked parameter names, from a class or from a method that fills in the rest."""
    kind = method if isinstance(method, type) else type(method)
    if not issubclass(kind, Method):
        raise InputError(f"method is {method!r}; give a Method class, such as HeavyBall, or an instance")
    names = kind.parameter_names()
    for name in parameters:
        if name not in names:
            raise InputError(f"{kind.__name__} has no parameter {name}; it has {', '.join(names) or 'none'}")
    settings = {**({} if method is kind else method.parameters), **parameters}
    for name in names:
        if name not in settings and kind.__dataclass_fields__[name].default is dataclasses.MISSING:
            raise InputError(f"{kind.__name__} needs {name}; give a number or an array")
    return kind, settings
