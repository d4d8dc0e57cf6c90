"""A user's own class as a family of methods: which of its parameters are tuned, and the member at given values."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import InputError, NotLinearError, one_of
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.tracing import trace_all, trace_step

#: Beyond this many numbers, a simplex seldom gets near the optimum.
MAX_TUNED = 8


class Knob(NamedTuple):
    """One number to tune: a parameter, or the entry at `place` in a tuple. `start` is None if not given."""

    name: str
    place: int | None
    start: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class OwnFamily:
    """The members of `kind` that have these `settings`, except for the `knobs`."""

    kind: type[Method]
    settings: dict[str, Any]
    knobs: tuple[Knob, ...]

    def __repr__(self) -> str:
        return self.kind.__name__

    def member(self, values: Iterable[float]) -> Method:
        """The rule with a value for each knob. It raises whatever the class does for values that it refuses."""
        settings = dict(self.settings)
        for (name, index, _), value in zip(self.knobs, map(float, values), strict=True):
            if index is None:
                settings[name] = value
            else:
                entries = [*settings[name][:index], value, *settings[name][index + 1 :]]
                settings[name] = np.array(entries) if isinstance(settings[name], np.ndarray) else tuple(entries)
        method = self.kind(**settings)
        with np.errstate(all="ignore"):
            _require_real_loop(method)
        return method


def own_family(family: Any, fixed: Mapping[str, Any] | None) -> OwnFamily:
    """From a class, or from an instance whose values are a start. The parameters in `fixed` are not tuned."""
    kind = family if isinstance(family, type) else type(family)
    if not issubclass(kind, Method):
        raise InputError(f"family is {family!r}; give a name such as 'heavy-ball', a Method class, or an instance")
    if not isinstance(fixed := {} if fixed is None else fixed, Mapping):
        raise InputError(f"fixed is {fixed!r}; give values by name, such as {{'beta': 0.9}}")
    names = kind.parameter_names()
    for name in fixed:
        one_of("a fixed parameter", name, names)
    settings = {**(_defaults(kind) if family is kind else single(family).parameters), **fixed}
    knobs = tuple(knob for name in names if name not in fixed for knob in _knobs(kind, name, settings))
    if not knobs:
        raise InputError(f"{kind.__name__} has no real parameter left to tune; certify() and feedback_loop() judge it")
    if len(knobs) > MAX_TUNED:
        raise InputError(f"{kind.__name__} has {len(knobs)} numbers to tune; the limit is {MAX_TUNED}, so fix some")
    return OwnFamily(kind, settings, knobs)


def _defaults(kind: type[Method]) -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(kind) if field.repr]
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    return made | {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}


def _knobs(kind: type[Method], name: str, settings: dict[str, Any]) -> list[Knob]:
    """The real numbers in one parameter. Whole numbers, flags and names are not tuned."""
    annotation = str(kind.__dataclass_fields__[name].type)
    has_role = name in (kind.step_name(), kind.momentum_name())
    is_float = has_role or ("float" in annotation and "Callable" not in annotation)
    if name not in settings:
        if kind.takes_tuple(name) or not (is_float or "Any" in annotation):
            raise InputError(
                f"{kind.__name__} needs {name}, which is not one real number; give it in fixed (--set on the "
                "command line), or give an instance as the family"
            )
        return [Knob(name, None, None)]

    def is_real(value: Any) -> bool:
        return isinstance(value, float) or (is_float and type(value) is int)

    if np.ndim(value := settings[name]) == 1:
        return [Knob(name, index, float(entry)) for index, entry in enumerate(value) if is_real(entry)]
    return [Knob(name, None, float(value))] if is_real(value) else []


def _require_real_loop(method: Method) -> None:
    """Refuse a rule with no rate, and values at which its formulas leave the real numbers."""
    if method.period is None:
        trace_step(method, 0)
        raise NotLinearError(
            f"{type(method).__name__} reads k and has no period, so it has no rate to design for. Declare period = n "
            "if it repeats; otherwise compare its settings with worst_case()"
        )
    for step in trace_all(method).cycle:
        weights = [weight for row in (*step.rows, *(port.argument for port in step.ports)) for weight in row.values()]
        if not all(isinstance(weight, numbers.Real) and math.isfinite(weight) for weight in weights):
            raise InputError(f"{method} has a coefficient that is not one finite real number")
        if not all(np.isreal(port.length) and port.length >= 0 for port in step.ports):
            raise InputError(f"{method} takes an implicit step of negative length")
