"""Call a rule's `update` with what it asks for by name. Runs, the tracer and the start all step through here."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ctrl_momentum.checks import InputError

if TYPE_CHECKING:
    from ctrl_momentum.methods.base import Method

State = tuple[Any, ...]
Gradient = Callable[[Any], Any]
Implicit = Callable[[Any, Any], Any]
#: One step of a rule: from a state and the step's number to the next state.
Step = Callable[[State, int], State]


def unmoved(point: Any, length: Any) -> Any:
    """The implicit or proximal step of a function that is zero."""
    return point


class Oracle(NamedTuple):
    """What answers a rule's calls."""

    gradient: Gradient
    resolvent: Implicit = unmoved
    prox: Implicit = unmoved


class Asked(NamedTuple):
    """What an `update` takes after the state."""

    gradient_first: bool
    named: tuple[str, ...]
    k: bool


@functools.cache
def asked_by(kind: type["Method"]) -> Asked:
    """Read from the signature. The argument after the state is the gradient, unless its name says otherwise."""
    known = (*Oracle._fields, "k")
    arguments = list(inspect.signature(kind.update).parameters.values())
    if any(argument.kind is argument.VAR_POSITIONAL for argument in arguments[:3]):
        return Asked(True, (), False)
    after_state = arguments[1:] if isinstance(inspect.getattr_static(kind, "update"), staticmethod) else arguments[2:]
    gradient_first = bool(after_state) and (
        after_state[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD and after_state[0].name not in known[1:]
    )
    others = after_state[gradient_first:]
    for argument in others:
        if argument.name not in known and argument.default is argument.empty and argument.kind != argument.VAR_KEYWORD:
            raise InputError(f"{kind.__name__}.update asks for {argument.name}; it may ask for {', '.join(known)}")
        if argument.name == "k" and argument.default not in (argument.empty, None, 0, 1):
            raise InputError(
                f"{kind.__name__}.update has k={argument.default!r}, but k is the step's number; rename that constant"
            )
    names = [argument.name for argument in others]
    return Asked(gradient_first, tuple(name for name in names if name in Oracle._fields), "k" in names)


def bind(method: "Method", oracle: Oracle, resumed: bool = False) -> Step:
    """`method.update` with its calls answered by `oracle`. A run that is `resumed` is past any special first steps."""
    asked, gradient = asked_by(type(method)), oracle.gradient
    update = method.update if is_built_in(method) or len(method.states) == 1 else _on_separate_states(method.update)
    if asked == (True, (), False):
        return lambda state, k: update(state, gradient)
    positional = (gradient,) * asked.gradient_first
    named = {name: getattr(oracle, name) for name in asked.named}
    if not asked.k:
        return lambda state, k: update(state, *positional, **named)
    period, special = method.period, method._special_steps
    if period == 1 and not special and asked == (True, (), True):
        return lambda state, k: update(state, gradient, k=0)
    skipped = special if resumed else 0

    def step(state: State, k: int) -> State:
        k += skipped
        # A rule with a period sees nothing of k but its place in that period, so the declaration cannot be false.
        if period and k >= special:
            k = special + (k - special) % period
        return update(state, *positional, **named, k=k)

    return step


def is_built_in(method: "Method") -> bool:
    """Whether the rule is this package's own, and so is known to be pure and to change no array in place."""
    return type(method).__module__.startswith("ctrl_momentum.")


def _on_separate_states(update: Callable[..., State]) -> Callable[..., State]:
    """A rule may return one array as two states. A later x -= … must then change only one of them."""

    def separately(state: State, *asked: Any, **named: Any) -> State:
        if len(set(map(id, state))) < len(state):
            state = tuple(part.copy() for part in state)
        return update(state, *asked, **named)

    return separately


def checked(method: "Method", state: Any) -> State:
    """What an update returned, if that is one value for each named state."""
    if not isinstance(state, tuple | list) or len(state) != len(method.states):
        raise InputError(
            f"{type(method).__name__}.update must return a tuple with one value for each of {method.states}"
        )
    return tuple(state)
