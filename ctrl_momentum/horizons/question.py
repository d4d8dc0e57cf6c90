"""Which worst case is asked for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import InputError, NotLinearError, curvature_range, number, one_of, positive, whole
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.calling import Oracle, State
from ctrl_momentum.methods.realization import Port
from ctrl_momentum.methods.schedules import Schedule, stepper
from ctrl_momentum.methods.tracing import trace_step

MEASURES = {"value": "f(x) − f*", "distance": "|x − x*|", "gradient": "|∇f(x)|"}
INITIAL_CONDITIONS = {"distance": "|x₀ − x*| ≤ 1", "value": "f(x₀) − f* ≤ 1", "first-call": "|y₀ − x*| ≤ 1"}
#: Each call adds a row and a column to the solver's matrix, and the time grows as about their fifth power.
#: A monotone field's inequalities are dense, so they take as long at half the size.
MAX_CALLS = {"smooth": 100, "sector": 100, "monotone": 50}
#: Starts that tell a linear `start` from one that adds a constant, clips, or mixes coordinates.
_PROBES = np.array([1.0, 0.0, -1e6, 1e-6])


@dataclass(frozen=True, eq=False)
class Terms:
    """The arguments of `worst_case`, which describes them."""

    method: Method
    m: float
    L: float
    steps: int
    function_class: str
    measure: str
    initial: str
    relative_noise: float
    schedule: Schedule | None


@dataclass(frozen=True, eq=False)
class Question(Terms):
    """Terms that have been checked, and what follows from them."""

    def __post_init__(self) -> None:
        single(self.method)
        one_of("function_class", self.function_class, MAX_CALLS)
        object.__setattr__(self, "m", number("m", self.m, least=0))
        object.__setattr__(self, "L", math.inf if np.array_equal(self.L, math.inf) else positive("L", self.L))
        object.__setattr__(self, "steps", whole("steps", self.steps, least=1, most=max(MAX_CALLS.values())))
        object.__setattr__(self, "relative_noise", number("relative_noise", self.relative_noise, least=0))
        if self.m > self.L:
            curvature_range(self.m, self.L)
        one_of("measure", self.measure, MEASURES)
        one_of("initial", self.initial, INITIAL_CONDITIONS)
        self._check_class()
        self._check_calls()

    def _check_class(self) -> None:
        for name in ("measure", "initial"):
            if getattr(self, name) == "value" and self.function_class in ("sector", "monotone"):
                raise InputError(
                    f"{name} is 'value', but the {self.function_class} class bounds only gradients, not values; "
                    f"give {name}='distance'"
                )
        if math.isinf(self.L) and self.function_class == "sector":
            raise InputError("L is inf, which the sector class does not take; give a finite L")

    def _check_calls(self) -> None:
        name, kinds = type(self.method).__name__, {call.kind for call in self.calls}
        if not kinds - {"prox"}:
            raise NotLinearError(f"{name} calls neither gradient nor resolvent in {self.steps} steps")
        if (shortest := min(call.length for call in self.calls)) < 0:
            raise InputError(f"{name} takes an implicit step of length {shortest:g}; a length cannot be negative")
        if self.relative_noise and "gradient" not in kinds:
            raise InputError(f"relative_noise is an error in gradient(), which {name} does not call; leave it out")
        if self.has_prox and self.function_class == "sector":
            raise InputError(
                f"{name} calls prox, which moves the minimiser that a sector is about; use function_class='smooth'"
            )

    @cached_property
    def calls(self) -> list[Port]:
        """All that the rule asks in these steps. Tracing refuses a rule that is not linear."""
        calls: list[Port] = []
        limit = MAX_CALLS[self.function_class]
        for k in range(self.steps):
            calls += trace_step(self.method, k, self.schedule, prox_port=True).ports
            noisy = sum(call.kind == "gradient" for call in calls) if self.relative_noise else 0
            if len(calls) + noisy > limit:
                raise InputError(
                    f"steps is {self.steps}, but the limit on the {self.function_class} class is {limit} calls in all"
                    f"{', and a noisy one counts twice' if noisy else ''}; give {k} steps or fewer"
                )
        return calls

    @cached_property
    def has_prox(self) -> bool:
        """Whether the problem has a nonsmooth term, which is so whenever the rule asks for its step."""
        return any(call.kind == "prox" for call in self.calls)

    @cached_property
    def unit(self) -> float:
        """A typical curvature. The solver sees gradients and values in this unit."""
        if math.isfinite(self.L):
            return self.L
        return self.m + 1 / (max(call.length for call in self.calls) or 1.0)

    @cached_property
    def _start_levels(self) -> list[float]:
        """Each state's multiple of x₀ at the start."""
        state = [np.broadcast_to(part, _PROBES.shape) for part in self.method.start(_PROBES.copy())]
        if not all(np.allclose(part, part[0] * _PROBES, rtol=1e-12, atol=0) for part in state):
            raise NotLinearError(f"{type(self.method).__name__}.start must give each state as a multiple of x0")
        return [float(part[0]) for part in state]

    def run(self, oracle: Oracle, x0: object) -> State:
        """The rule's state after all the steps, on whatever signals `x0` and the oracle are made of."""
        step = stepper(self.method, oracle, self.schedule)
        state: State = tuple(x0 * level for level in self._start_levels)  # type: ignore[operator]
        for k in range(self.steps):
            state = tuple(step(state, k))
        return state
