"""Derive (A, B, C) from an update rule by running it on linear forms."""

import numbers
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.methods.base import Method, advance

#: Coefficients by variable: a state's index, or GRADIENT. A value is a number or an array over a grid.
Row = dict[int, Any]
GRADIENT = -1
Matrices = tuple[Array, Array, Array]


class _Nonlinear(Exception):
    """Carries the name of the operation that a linear form cannot do."""


def _refuses(operation: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise _Nonlinear(operation)

    return refuse


class LinearForm:
    """A linear combination of the states and the gradient. Every other operation fails by name."""

    def __init__(self, row: Row) -> None:
        self.row = row

    def __add__(self, other: Any) -> "LinearForm":
        row = dict(self.row)
        for variable, weight in _form(other).row.items():
            row[variable] = row[variable] + weight if variable in row else weight
        return LinearForm(row)

    def __mul__(self, factor: Any) -> "LinearForm":
        if isinstance(factor, LinearForm):
            raise _Nonlinear("a product of two signals")
        return LinearForm({variable: times(weight, _like(weight, factor)) for variable, weight in self.row.items()})

    def __truediv__(self, divisor: Any) -> "LinearForm":
        if isinstance(divisor, LinearForm):
            raise _Nonlinear("division by a signal")
        return LinearForm({variable: weight / _like(weight, divisor) for variable, weight in self.row.items()})

    def __neg__(self) -> "LinearForm":
        return self * -1

    def __sub__(self, other: Any) -> "LinearForm":
        return self + -_form(other)

    def __rsub__(self, other: Any) -> "LinearForm":
        return -self + other

    def copy(self) -> "LinearForm":
        return self

    __radd__, __rmul__, __pos__ = __add__, __mul__, copy
    __rtruediv__ = _refuses("division by a signal")
    __pow__ = __rpow__ = _refuses("a power")
    __abs__ = _refuses("abs")
    __matmul__ = __rmatmul__ = _refuses("a matrix product")
    __mod__ = __floordiv__ = __round__ = _refuses("rounding")
    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuses("a comparison or branch")
    __float__ = __int__ = __array__ = _refuses("conversion of a signal to a number or array")
    __getitem__ = __setitem__ = __iter__ = __len__ = _refuses("indexing")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else _Nonlinear(name)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **options: Any) -> "LinearForm":
        if how != "__call__" or options or ufunc not in _LINEAR_UFUNCS:
            raise _Nonlinear("a comparison or branch" if ufunc in _COMPARISONS else ufunc.__name__)
        return _LINEAR_UFUNCS[ufunc](*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "LinearForm":
        if function not in (np.zeros_like, np.copy):
            raise _Nonlinear(function.__name__)
        return self if function is np.copy else LinearForm({})


def _like(weight: Any, number: Any) -> Any:
    """`number`, kept exact if `weight` is."""
    return Fraction(float(number)) if isinstance(weight, Fraction) else number


def _form(value: Any) -> LinearForm:
    if isinstance(value, LinearForm):
        return value
    if np.any(value):
        raise _Nonlinear("an added constant")
    return LinearForm({})


_LINEAR_UFUNCS: dict[np.ufunc, Callable[..., LinearForm]] = {
    np.add: lambda a, b: _form(a) + b,
    np.subtract: lambda a, b: _form(a) - b,
    np.multiply: lambda a, b: a * b if isinstance(a, LinearForm) else b * a,
    np.divide: lambda a, b: a / b if isinstance(a, LinearForm) else b.__rtruediv__(a),
    np.negative: operator.neg,
    np.positive: operator.pos,
}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def times(a: Any, b: Any) -> Any:
    """The product of two coefficients, which spares a grid a pass when one of them is a plain 1."""
    if isinstance(a, numbers.Real) and a == 1:
        return b
    return a if isinstance(b, numbers.Real) and b == 1 else a * b


@dataclass(frozen=True, eq=False)
class Realization:
    """A linear rule as state⁺ = A·state + B·gradient, with the gradient taken at C·state.

    The iterate is the first state. With array-valued parameters the matrices gain the grid's axes in front.
    """

    states: tuple[str, ...]
    rows: tuple[Row, ...]
    query: Row

    @classmethod
    def from_matrices(cls, states: tuple[str, ...], A: Array, B: Array, C: Array) -> "Realization":
        """The rule with these matrices, which may have a grid's axes in front."""

        def sparse(weights: Array) -> Row:
            entries = weights.tolist() if weights.ndim == 1 else np.moveaxis(weights, -1, 0)
            return {j: w for j, w in zip([*range(A.shape[-1]), GRADIENT], entries, strict=False) if np.any(w)}

        rows = np.moveaxis(np.concatenate([A, B], axis=-1), -2, 0)
        return cls(states, tuple(map(sparse, rows)), sparse(C[..., 0, :]))

    @property
    def order(self) -> int:
        return len(self.rows)

    @property
    def A(self) -> Array:
        return self._dense(self.rows, range(self.order))

    @property
    def B(self) -> Array:
        return self._dense(self.rows, [GRADIENT])

    @property
    def C(self) -> Array:
        return self._dense([self.query], range(self.order))

    def _dense(self, rows: Any, variables: Any) -> Array:
        grid = np.broadcast_shapes(*(np.shape(w) for row in (*self.rows, self.query) for w in row.values()))
        matrix = np.zeros((*grid, len(rows), len(variables)))
        for i, row in enumerate(rows):
            for j, variable in enumerate(variables):
                matrix[..., i, j] = row.get(variable, 0.0)
        return matrix


def trace(method: Method) -> Realization:
    """The state-space matrices of a linear, time-invariant rule.

    Raises
    ------
    NotLinearError
        If the rule is not linear, with the operation named, or changes from step to step.

    Examples
    --------
    >>> cm.trace(cm.HeavyBall(step_size=0.5, beta=0.5)).A
    array([[ 1.  , -0.25],
           [ 0.  ,  0.5 ]])
    """
    require_one_loop(method)
    return trace_phases(method)[-1]


def require_one_loop(method: Method) -> None:
    """Refuse a periodic rule."""
    if method.period > 1:
        raise NotLinearError(
            f"{type(method).__name__} changes over a period of {method.period} steps, so it has no single "
            "loop; local_rate() and compare() analyse it over one period"
        )


def trace_phases(method: Method) -> list[Realization]:
    """The matrices of each step of the lead-in and of one period."""
    name = type(method).__name__
    if method.refusal:
        raise NotLinearError(f"{name} has no linear time-invariant model: {method.refusal}")
    try:
        return [_trace_step(phase) for phase in method.phases()]
    except _Nonlinear as operation:
        raise NotLinearError(
            f"{name} is not a linear rule: its update uses {operation}. simulate() still runs it; "
            "for poles and margins, analyse the rule without that operation"
        ) from None


def is_linear(method: Method) -> bool:
    """Whether `trace` accepts the method."""
    try:
        trace(method)
    except NotLinearError:
        return False
    return True


def exact_matrices(method: Method) -> Matrices:
    """(A, B, C) in fractions: what the rule does to its signals, with no rounding."""
    require_one_loop(method)
    return exact_phases(method)[-1]


def exact_phases(method: Method) -> list[Matrices]:
    """As `exact_matrices`, for each step of the lead-in and of one period."""
    states = range(trace_phases(method)[-1].order)
    rules = [_trace_step(phase, Fraction(1)) for phase in method.phases()]

    def dense(rows: Any, variables: Any) -> Array:
        return np.array([[row.get(variable, Fraction(0)) for variable in variables] for row in rows], dtype=object)

    return [(dense(rule.rows, states), dense(rule.rows, [GRADIENT]), dense([rule.query], states)) for rule in rules]


def _trace_step(method: Method, one: Any = 1) -> Realization:
    queries: list[LinearForm] = []

    def gradient(point: Any) -> LinearForm:
        if queries:
            raise _Nonlinear("a second gradient in one step, which one loop cannot hold")
        queries.append(_form(point))
        return LinearForm({GRADIENT: one})

    state = advance(method, tuple(LinearForm({i: one}) for i in range(len(method.states))), gradient)
    if not queries:
        raise _Nonlinear("no gradient at all")
    return Realization(tuple(method.states), tuple(_form(value).row for value in state), queries[0].row)
