"""Poles and zeros as one parameter moves."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, overload

import numpy as np

from ctrl_momentum.checks import Array, InputError, curvatures_of, finite, whole
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.loop import MAX_DELAY
from ctrl_momentum.methods.base import Method, split_method
from ctrl_momentum.methods.cells import cell_of, grid_shape
from ctrl_momentum.methods.realization import Realization, is_single_loop
from ctrl_momentum.methods.tracing import IN_THE_LIMIT, trace_all
from ctrl_momentum.methods.transfer import transfer, zeros_of
from ctrl_momentum.methods.visible import may_hide, visible_phases
from ctrl_momentum.results import Result, result

MAX_ENTRIES = 10**8
# A figure has this many colours to tell maps apart by.
MAX_COMPARED = 7
# A double pole splits by about 1e-8, so only a larger imaginary part is an oscillation.
_SPLIT = 1e-7
#: Rows of the map, and the steps of the rule that stands for them.
_Rules = list[tuple[Array, list[Realization]]]


@result
class PoleMap(Result):
    """Closed-loop poles and open-loop zeros, one row for each of the `values` of `parameter`.

    `critical_values` are the values at which two real poles meet on the positive axis, and `critical_poles`
    where they meet. Rows of `zeros` are padded with NaN, and so are those of `poles` where a value hides a mode.
    """

    method: str
    parameter: str
    values: Array
    fixed: dict[str, Any]
    poles: Array
    _loops: Callable[[Array], tuple[_Rules, Array]]
    shown = ("method", "parameter", "values", "fixed", "critical_values")
    stored = ("poles", "zeros", "rates")

    @property
    def critical_values(self) -> Array:
        return self._critical[0]

    @property
    def critical_poles(self) -> Array:
        return self._critical[1]

    @cached_property
    def _critical(self) -> tuple[Array, Array]:
        rules, _ = self._loops(self.values[:1])
        if len(rules[0][1]) > 1 or np.iscomplexobj(self.fixed.get("curvature", 0)):
            # Only in a real loop that is the same at every step does ringing set in where two poles meet.
            return np.empty(0), np.empty(0)
        return _meetings(lambda value: self._loops(np.array([value]))[1][0], self.values, self.poles)

    @property
    def rates(self) -> Array:
        """The local rate at each value."""
        return np.nanmax(np.abs(self.poles), axis=1)

    @cached_property
    def zeros(self) -> Array:
        rules, _ = self._loops(self.values)
        return _in_rows([(rows, _zeros(rule, len(rows))) for rows, rule in rules], len(self.values))

    @cached_property
    def open_poles(self) -> Array:
        """The rule's own poles at each value, where the branches of a root locus begin. A delay adds more at 0."""
        rules, _ = self._loops(self.values)
        return _poles(rules, np.zeros(len(self.values)), 0)

    def poles_at(self, values: Any) -> Array:
        """The poles at other values of the parameter, a row for each."""
        return self._loops(np.atleast_1d(finite(self.parameter, values)))[1]


@result
class PoleMaps(Result):
    """The `maps` of several methods or curvatures, method by method. It is a sequence of them, and `plot` draws all.

    Examples
    --------
    >>> maps = cm.pole_map(cm.HeavyBall, curvature=[0.01, 0.25], step_size=1.0, beta=np.linspace(0, 0.99, 50))
    >>> [each.critical_values.round(2) for each in maps]
    [array([0.81]), array([0.25])]
    """

    maps: tuple[PoleMap, ...]
    shown = ("parameter", "methods", "curvatures", "critical_values")
    stored = ("maps",)

    @property
    def parameter(self) -> str:
        return self.maps[0].parameter

    @property
    def methods(self) -> list[str]:
        return [each.method for each in self.maps]

    @property
    def curvatures(self) -> list[complex | None]:
        """The curvature of each map, or None where it is the parameter."""
        return [each.fixed.get("curvature") for each in self.maps]

    @property
    def critical_values(self) -> list[Array]:
        return [each.critical_values for each in self.maps]

    def __len__(self) -> int:
        return len(self.maps)

    def __iter__(self) -> Iterator[PoleMap]:
        return iter(self.maps)

    def __getitem__(self, index: int) -> PoleMap:
        return self.maps[index]


_Kind = type[Method] | Method


@overload
def pole_map(method: _Kind, curvature: complex = 1.0, delay: int = 0, **parameters: Any) -> PoleMap: ...
@overload
def pole_map(method: _Kind, curvature: Array, delay: int = 0) -> PoleMap: ...
@overload
def pole_map(
    method: _Kind | Sequence[_Kind], curvature: Any = 1.0, delay: int = 0, **parameters: Any
) -> PoleMap | PoleMaps: ...
def pole_map(
    method: _Kind | Sequence[_Kind], curvature: Any = 1.0, delay: int = 0, **parameters: Any
) -> PoleMap | PoleMaps:
    """Follow the poles as one parameter takes an array of values. For the root locus, make it `curvature`.

    Several methods, or several curvatures beside another array, give `PoleMaps`: a map for each, in one figure.
    `plot(zoom="critical")` closes in on critical damping, and `plot(zoom=(centre, radius))` on any point.

    Parameters
    ----------
    method
        A class, or a method whose parameters fill in those not given. Or a list of those.

    Examples
    --------
    >>> betas = np.linspace(0, 0.99, 50)
    >>> cm.pole_map(cm.HeavyBall, curvature=1.0, step_size=0.01, beta=betas).critical_values
    array([0.81])
    >>> len(cm.pole_map([cm.HeavyBall, cm.Nesterov], curvature=[0.01, 0.1], step_size=0.9, beta=betas))
    4
    """
    is_list = isinstance(method, list | tuple)
    methods: list[Any] = list(method) if isinstance(method, list | tuple) else [method]
    curvatures = curvatures_of("curvature", curvature)
    is_compared = curvatures.ndim == 1 and any(_arrays(*split_method(each, parameters)) for each in methods)
    if not (is_list or is_compared):
        return _one_map(methods[0], curvatures, delay, parameters)
    pairs = list(itertools.product(methods, curvatures if is_compared else [curvatures]))
    if not 0 < len(pairs) <= MAX_COMPARED:
        raise InputError(
            f"these methods and curvatures make {len(pairs)} maps, and a figure holds from 1 to {MAX_COMPARED}. "
            "For the root loci of several settings, give a list of methods, and no array but the curvature"
        )
    maps = tuple(_one_map(each, at, delay, parameters) for each, at in pairs)
    if len(names := {each.parameter for each in maps}) > 1:
        raise InputError(f"the methods have arrays for {' and '.join(sorted(names))}; vary the same parameter in each")
    return PoleMaps(maps)


def _arrays(kind: type[Method], settings: dict[str, Any]) -> list[str]:
    return [k for k, v in settings.items() if np.ndim(v) and (k == "curvature" or not kind.takes_tuple(k))]


def _one_map(method: _Kind, curvature: Any, delay: int, parameters: dict[str, Any]) -> PoleMap:
    kind, settings = split_method(method, parameters)
    settings["curvature"], delay = curvatures_of("curvature", curvature), whole("delay", delay, most=MAX_DELAY)
    arrays = _arrays(kind, settings)
    if len(arrays) != 1 or np.ndim(settings[arrays[0]]) != 1:
        raise InputError(f"pole_map needs exactly one 1-D array among its parameters, got {arrays or 'none'}")
    name = arrays[0]
    values = finite(name, settings.pop(name))
    loops = partial(_loops, kind, settings, name, delay)
    _, poles = loops(values)
    fixed = {k: v.item() if k == "curvature" else v for k, v in settings.items()} | ({"delay": delay} if delay else {})
    label = kind.__name__ if kind(**_parameters(settings, name, values)).period else f"{kind.__name__}, {IN_THE_LIMIT}"
    return PoleMap(label, name, values, fixed, poles, loops)


def _parameters(settings: dict[str, Any], name: str, at: Array) -> dict[str, Any]:
    return {key: value for key, value in {**settings, name: at}.items() if key != "curvature"}


def _loops(kind: type[Method], settings: dict[str, Any], name: str, delay: int, at: Array) -> tuple[_Rules, Array]:
    gain = at if name == "curvature" else np.broadcast_to(settings["curvature"], at.shape)
    method = kind(**_parameters(settings, name, at))
    if len(at) * (len(method.states) + delay) ** 2 > MAX_ENTRIES:
        raise InputError(f"{len(at):,} values at delay {delay} are too many for one map; give fewer")
    rules = _visible_rules(method, np.arange(len(at)))
    return rules, _poles(rules, gain, delay)


def _poles(rules: _Rules, gain: Array, delay: int) -> Array:
    poles = [
        (rows, matrices.poles_per_step(matrices.multipliers(phases, gain[rows], delay), len(phases)))
        for rows, phases in rules
    ]
    return _in_rows(poles, len(gain))


def _visible_rules(method: Method, rows: Array) -> _Rules:
    """One rule for all rows, unless some may have fewer poles than others."""
    if not grid_shape(method):
        return [(rows, visible_phases(method))]
    phases = trace_all(method).cycle
    if may_hide(method, phases) is False:
        return [(rows, phases)]
    return [(rows[i : i + 1], visible_phases(cell_of(method, (i,)))) for i in rows]


def _in_rows(parts: list[tuple[Array, Array]], count: int) -> Array:
    table = np.full((count, max(roots.shape[1] for _, roots in parts)), np.nan, dtype=complex)
    for rows, roots in parts:
        table[rows, : roots.shape[1]] = roots
    return table


def _zeros(phases: list[Realization], count: int) -> Array:
    if not is_single_loop(phases):
        return np.empty((count, 0))
    rule = phases[0]
    numerators = np.column_stack([np.broadcast_to(c, count) for c in transfer(rule).to_query]).astype(float)
    distinct, rows = np.unique(numerators, axis=0, return_inverse=True)
    zeros = np.full((len(distinct), rule.order - 1), np.nan, dtype=complex)
    for row, numerator in zip(zeros, distinct, strict=True):
        roots = zeros_of(numerator)
        row[: len(roots)] = roots
    return zeros[rows.ravel()]


def _meetings(poles_at: Callable[[float], Array], values: Array, poles: Array) -> tuple[Array, Array]:
    def ringing(poles: Array) -> Any:
        return (poles.imag > _SPLIT).sum(axis=-1)

    counts, pairs = ringing(poles), []
    for i, j in itertools.pairwise(np.argsort(values)):
        if counts[i] != counts[j]:
            real, paired = (values[i], values[j]) if counts[i] < counts[j] else (values[j], values[i])
            for _ in range(45):
                middle = (real + paired) / 2
                real, paired = (real, middle) if ringing(poles_at(middle)) > min(counts[[i, j]]) else (middle, paired)
            upper = poles_at(paired)
            pole = min(upper[upper.imag > _SPLIT], key=np.imag)
            if pole.real > 1e-3:
                pairs.append((paired, pole.real))
    meetings = np.reshape(pairs, (-1, 2))
    return meetings[:, 0], meetings[:, 1]
