"""Derive a rule's matrices by running it on linear forms."""

import functools
import math
import time
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ctrl_momentum.checks import InputError, NotLinearError, whole
from ctrl_momentum.methods.base import LATE_STEP, Method
from ctrl_momentum.methods.calling import Oracle, checked, is_built_in, unmoved
from ctrl_momentum.methods.cells import grid_shape
from ctrl_momentum.methods.forms import REFUSED, SATURATE, LinearForm, Nonlinear, Saturates, as_form, refuse_saturation
from ctrl_momentum.methods.realization import Port, Realization, answer, is_single_loop
from ctrl_momentum.methods.schedules import Schedule, stepper

#: The label of the figures of a rule that reads k and has no period.
IN_THE_LIMIT = "in the limit as k grows"
#: The most calls in one period that linear analysis takes.
MAX_CALLS = 1000
# Coefficients have settled if they agree to this share at `LATE_STEP` and a thousand times sooner, as 1 + 1/√k does.
_SETTLED = 1e-7
# A rule may work its coefficients out by a loop over k. It is given up on when one step takes this many seconds.
_PATIENCE = 0.05


class Traced(NamedTuple):
    """A linear rule's steps: any special `first` ones, and then the `cycle` that repeats for ever.

    A time-varying rule has its limit as the cycle, and no first steps.
    """

    first: list[Realization]
    cycle: list[Realization]


def trace(method: Method, k: int | None = None) -> Realization:
    """The state-space matrices of a linear rule, with a port for each call. If it changes with time, at step `k`.

    Raises
    ------
    NotLinearError
        If the rule is not linear, with the operation named; or changes from step to step, and `k` is not given.

    Examples
    --------
    >>> cm.trace(cm.HeavyBall(step_size=0.5, beta=0.5)).A
    array([[ 1.  , -0.25],
           [ 0.  ,  0.5 ]])
    """
    if k is None and method.period != 1:
        trace_step(method, 0)
        raise NotLinearError(f"{_changes(method)}, so it has no one set of matrices; give the step, as k=0")
    rule = trace_step(method, method._special_steps if k is None else whole("k", k), prox_port=True)
    if k is None:
        _require_a_call(method, [rule])
    return rule


def is_linear(method: Method) -> bool:
    """Whether the rule is linear and the same at every step, so that `trace` accepts it."""
    try:
        trace(method)
    except NotLinearError:
        return False
    return True


def starts_linear(method: Method) -> bool:
    """Whether the rule's first step is linear."""
    try:
        _require_pure(method, 0, trace_step(method, 0))
    except NotLinearError:
        return False
    return True


def has_single_loop(method: Method) -> bool:
    """Whether the rule is linear, the same at every step, and calls the gradient once."""
    try:
        return method.period == 1 and is_single_loop(trace_all(method).cycle)
    except NotLinearError:
        return False


def require_single_loop(method: Method, purpose: str) -> None:
    """Refuse, for the sake of `purpose`, any rule but one that `has_single_loop`."""
    first = trace_step(method, method._special_steps)
    if method.period != 1:
        raise NotLinearError(f"{_changes(method)}, and {purpose} needs a rule that is the same at every step")
    _require_a_call(method, [first])
    if not is_single_loop([first]):
        raise NotLinearError(
            f"{type(method).__name__} calls {', '.join(first.port_names[:4])} in a step, and {purpose} needs a rule "
            "with one gradient call; feedback_loop() and compare() take it"
        )


def trace_saturated(method: Method) -> Realization:
    """The one step of a rule that is the same at every step, with a port for each clip, sign and tanh."""
    rule = trace_step(method, method._special_steps, saturation_ports=True)
    if method.period != 1:
        raise NotLinearError(f"{_changes(method)}, and a limit cycle needs a rule that is the same at every step")
    _require_a_call(method, [rule])
    _require_pure(method, method._special_steps, rule, saturation_ports=True)
    return rule


def _require_pure(method: Method, k: int, rule: Realization, **options: Any) -> None:
    """Refuse a rule that keeps a counter, or draws random numbers, outside its states. `rule` is its step k."""
    if is_built_in(method):
        return
    again = trace_step(method, k, **options)
    rows, rows_again = ((*step.rows, *(port.argument for port in step.ports)) for step in (rule, again))
    is_same = rule.kinds == again.kinds and all(
        row.keys() == other.keys() and all(np.array_equal(row[j], other[j], equal_nan=True) for j in row)
        for row, other in zip(rows, rows_again, strict=True)
    )
    if not is_same:
        raise NotLinearError(
            f"{type(method).__name__}.update changes from one call to the next; keep what it remembers in its states, "
            "and read the step's number from k"
        )


def _changes(method: Method) -> str:
    how = f"over a period of {method.period} steps" if method.period else "from step to step, since it reads k"
    return f"{type(method).__name__} changes {how}"


def trace_all(method: Method, exact: bool = False) -> Traced:
    """Every step that the rule can take, on a problem with no nonsmooth term. If `exact`, in fractions."""
    is_plain = is_built_in(method) and all(type(value) in (float, bool) for value in vars(method).values())
    first, cycle = (_remembered if is_plain else _trace_all)(method, exact)
    return Traced(list(first), list(cycle))


def _trace_all(method: Method, exact: bool) -> Traced:
    if method.period is None:
        limit = _limit(method)
        return Traced([], [trace_step(method, LATE_STEP, exact=True) if exact else limit])
    if method.period > MAX_CALLS:
        raise NotLinearError(f"the period is {method.period:,} steps; linear analysis takes up to {MAX_CALLS:,}")
    special = method._special_steps
    steps = [trace_step(method, k, exact=exact) for k in range(special + method.period)]
    _require_a_call(method, steps[special:])
    if not exact:
        for k, step in enumerate(steps):
            _require_pure(method, k, step)
    return Traced(steps[:special], steps[special:])


# One frame of the lab asks some sixteen times. A user's rule is not remembered, since what it reads may change.
_remembered = functools.lru_cache(maxsize=32)(_trace_all)


def trace_step(
    method: Method,
    k: int,
    schedule: Schedule | None = None,
    *,
    resumed: bool = False,
    exact: bool = False,
    prox_port: bool = False,
    saturation_ports: bool = False,
    one: Any = 1,
) -> Realization:
    """Step k. Without `prox_port`, a proximal step is the identity, as it is on a smooth problem.

    Without `saturation_ports`, a clip, a sign or a tanh is refused like any other operation that is not linear.
    Every weight starts as `one`, and so keeps its arithmetic.
    """
    name, one = type(method).__name__, Fraction(1) if exact else one
    if method._refusal:
        raise NotLinearError(f"{name} has no linear time-invariant model: {method._refusal}")
    ports: list[Port] = []

    def call(kind: str, point: Any, length: Any = 0, bounds: tuple[float, float] | None = None) -> LinearForm:
        if isinstance(length, LinearForm):
            raise Nonlinear(f"a signal as the length of a {kind} step")
        if len(ports) == MAX_CALLS:
            raise NotLinearError(f"{name} makes over {MAX_CALLS:,} calls in a step, the limit for linear analysis")
        ports.append(Port(kind, as_form(point).row, length, bounds))
        return LinearForm({answer(len(ports) - 1): one})

    def gradient(point: Any) -> LinearForm:
        return call("gradient", point)

    def saturate(kind: str, signal: LinearForm, bounds: tuple[float, float]) -> LinearForm:
        # A rule may write the same sign twice.
        if (port := Port(kind, signal.row, bounds=bounds)) in ports:
            return LinearForm({answer(ports.index(port)): one})
        return call(kind, signal, bounds=bounds)

    def line_search(*_: Any) -> None:
        raise Nonlinear("a line search")

    gradient.line_search = line_search  # type: ignore[attr-defined]
    prox = (lambda point, length: call("prox", point, length)) if prox_port else unmoved
    oracle = Oracle(gradient, lambda point, length: call("resolvent", point, length), prox)
    state = tuple(LinearForm({i: one}) for i in range(len(method.states)))
    outer = SATURATE.set(saturate if saturation_ports else refuse_saturation)
    refused: list[Nonlinear] = []
    outer_refused = REFUSED.set(refused)
    try:
        after = checked(method, stepper(method, oracle, schedule, resumed)(state, k))
        if refused:
            raise refused[0]
        return Realization(tuple(method.states), tuple(as_form(value).row for value in after), tuple(ports))
    except Nonlinear as operation:
        cycles = ", and limit_cycle() predicts how it cycles" * isinstance(operation, Saturates)
        raise NotLinearError(
            f"{name} is not a linear rule: its update uses {operation}. simulate() still runs it{cycles}; "
            "for poles and margins, analyse the rule without that operation"
        ) from None
    finally:
        SATURATE.reset(outer)
        REFUSED.reset(outer_refused)


def _require_a_call(method: Method, cycle: list[Realization]) -> None:
    calls = sum(kind in ("gradient", "resolvent") for rule in cycle for kind in rule.kinds)
    if not calls:
        raise NotLinearError(f"{type(method).__name__} uses no gradient at all, so it closes no loop")
    if calls > MAX_CALLS:
        raise NotLinearError(f"there are {calls:,} calls in a period; linear analysis takes up to {MAX_CALLS:,}")


class _Repeats(Exception):
    """The rule takes a remainder of k."""


class _FarStep(int):
    """A step's number that shows when a rule counts round and round, which no few samples of k could."""

    def __add__(self, other: Any) -> Any:
        return _FarStep(int(self) + other) if isinstance(other, int) else int(self) + other

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __mod__(self, other: Any) -> NoReturn:
        raise _Repeats

    __radd__ = __add__
    __divmod__ = __and__ = __mod__


def _limit(method: Method) -> Realization:
    """The step that a time-varying rule tends to."""
    name, advice = type(method).__name__, "analyse one step, as feedback_loop(method, k=100) does"
    try:
        with np.errstate(all="ignore"):
            if _slows_down(method):
                raise NotLinearError(f"a step of {name} takes longer as k grows, so its limit is not known; {advice}")
            limit, *others = (
                trace_step(method, k)
                for k in (LATE_STEP, LATE_STEP - 1, LATE_STEP + 1, LATE_STEP + 2, LATE_STEP // 1009)
            )
            trace_step(method, _FarStep(LATE_STEP))
    except _Repeats:
        raise NotLinearError(
            f"{name} takes a remainder of k, so it has no limit. Declare period = n; otherwise {advice}"
        ) from None
    except InputError:
        raise
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise NotLinearError(f"{name} fails at large k ({error}), so it has no limit; {advice}") from None
    if not all(_is_same_step(limit, other) for other in others):
        raise NotLinearError(
            f"{name} has no limit as k grows: its step fades away, or its coefficients never settle. If they repeat, "
            f"declare period = n; otherwise {advice}"
        )
    _require_a_call(method, [limit])
    if not np.any(limit.B):
        raise NotLinearError(f"the step of {name} fades to zero as k grows, so its limit closes no loop; {advice}")
    return limit


def _slows_down(method: Method) -> bool:
    """Whether a step at ever larger k comes to take too long, so that one at `LATE_STEP` would never end."""
    patience = _PATIENCE * (1 + math.prod(grid_shape(method)) / 1e4)
    steps = (0, *(16**power for power in range(15)))
    # A pause of the machine does not come twice in a row.
    return any(all(_seconds_to_trace(method, k) > patience for _ in range(2)) for k in steps)


def _seconds_to_trace(method: Method, k: int) -> float:
    began = time.perf_counter()
    trace_step(method, k)
    return time.perf_counter() - began


def _is_same_step(one: Realization, other: Realization) -> bool:
    if one.kinds != other.kinds:
        return False
    # The weights on the gradient have the units of a step size, so they are judged against the largest of them.
    step = np.abs(one.B).max(axis=(-2, -1), keepdims=True, initial=0)
    pairs = [(one.A, other.A, 1), (one.C, other.C, 1), (one.B, other.B, step), (one.D, other.D, step)]
    return all((np.abs(a - b) <= _SETTLED * np.maximum(np.abs(a), scale)).all() for a, b, scale in pairs)
