"""Record what a rule does to its vectors, by running it on symbols.

Arithmetic among parameters, step numbers and constants is NumPy's as usual, whatever function it takes. Only where such
a value meets a symbol does it become a `TABLE` on the tape. So a tape says nothing of the values, and serves them all.
"""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ctrl_momentum.checks import Array

# Each branch on a norm doubles the paths to follow. This many in a row also ends a loop that runs until one is small.
_MOST_BRANCHES = 3
# A step with more operations than this takes longer to compile than a sweep is likely to last.
_MOST_NODES = 1000


class Untraceable(Exception):
    """The rule does something that a tape cannot hold, so only the driver can run it."""


class Special(IntEnum):
    """The operations that are not NumPy's own. Beside each is what its node's `number` counts."""

    STATE = auto()  # the parts of the state
    TABLE = auto()  # the tape's tables
    GRADIENT = auto()  # calls, here and in the next three
    BATCH_GRADIENT = auto()
    NOISE = auto()
    DELAY = auto()
    DRIFT = auto()  # nothing, here and in the rest
    # Factors on the noise and on the gradient, where a grid is repeated with several.
    NOISE_LEVEL = auto()
    CURVATURE = auto()
    # Over a run's coordinates.
    SUM = auto()
    MAX = auto()
    MIN = auto()


REDUCTIONS = (Special.SUM, Special.MAX, Special.MIN)


class Node(NamedTuple):
    """One operation on the results of earlier nodes, which `operands` gives by their places on the tape."""

    operation: Any
    operands: tuple[int, ...] = ()
    number: int = 0


class _Undecided(Exception):
    """The rule branches on this symbol, on a path that has not yet been told which way to go."""

    def __init__(self, condition: "Symbol") -> None:
        self.condition = condition


class Tape:
    """One step's operations, on vectors of `size` coordinates. It `copies` tables if the rule may change them."""

    def __init__(self, size: int, copies: bool) -> None:
        self.size, self.copies = size, copies
        self.nodes: dict[Node, int] = {}
        self.tables: list[Array] = []
        #: Whether the rule would do the same to each row of a state that held many runs.
        self.is_elementwise = True
        #: The ways that this path has taken at its branches so far, and those that it is yet to take.
        self.taken: tuple[bool, ...] = ()
        self._ahead: list[bool] = []
        self._tables_on_path = 0
        #: What ended the present path. A rule may catch that, and go on in a way that it would not with numbers.
        self._interruption: Exception | None = None
        self._table_numbers: dict[Any, int] = {}

    def refusal(self, operation: str) -> Untraceable:
        """The error to raise at an operation that no tape can hold."""
        self._interruption = Untraceable(operation)
        return self._interruption

    def record(self, operation: Any, *operands: Any, number: int = 0, shape: Any = None, is_truth: bool = False) -> Any:
        """The symbol for an operation's result. By default it is as large as its largest operand."""
        symbols = list(map(self.symbol, operands))
        if shape is None:
            shape = max([symbol.extent for symbol in symbols], default=(self.size,))
        return self.add(Node(operation, tuple([symbol.place for symbol in symbols]), number), shape, is_truth)

    def add(self, node: Node, extent: tuple[int, ...], is_truth: bool) -> "Symbol":
        if len(self.nodes) > _MOST_NODES:
            raise self.refusal("too many operations")
        return Symbol(self, self.nodes.setdefault(node, len(self.nodes)), extent, is_truth)

    def symbol(self, value: Any) -> "Symbol":
        """`value` if it is a symbol, and otherwise a new table that holds it."""
        if isinstance(value, Symbol):
            if value.tape is not self:
                raise self.refusal("a vector that was kept from an earlier step")
            return value
        values = np.asarray(value)
        if values.dtype.kind not in "fiub":
            raise self.refusal(f"a value of type {values.dtype}")
        # Paths that have come the same way share their tables, and so their nodes.
        self._tables_on_path += 1
        number = self._table_numbers.setdefault((self.taken, self._tables_on_path), len(self.tables))
        if number == len(self.tables):
            self.tables.append(values.astype(float, copy=self.copies))
        # A parameter's last axis has length 1, but in a single run it is a number.
        shape = () if values.shape[-1:] == (1,) else values.shape[-1:]
        return self.add(Node(Special.TABLE, (), number), shape, values.dtype.kind == "b")

    def vector(self, value: Any) -> "Symbol":
        """The symbol for a point."""
        if (symbol := self.symbol(value)).extent != (self.size,):
            raise self.refusal("a point that is no vector")
        return symbol

    def decide(self, condition: "Symbol") -> bool:
        self.is_elementwise = False
        if not self._ahead:
            self._interruption = self._interruption or _Undecided(condition)
            raise self._interruption
        self.taken += (self._ahead.pop(0),)
        return self.taken[-1]

    def follow(self, step: Callable[[], Sequence[Any]], ways: tuple[bool, ...] = ()) -> list["Symbol"]:
        """The results of `step`. Where it branches, as in `min(1, limit / norm)`, each run takes its own way's."""
        self.taken, self._ahead, self._tables_on_path, self._interruption = (), list(ways), 0, None
        try:
            results = [self.symbol(result) for result in step()]
            if self._interruption:
                raise self._interruption
            return results
        except _Undecided as branch:
            if len(ways) == _MOST_BRANCHES:
                raise self.refusal("too many branches") from None
            condition = branch.condition
        pairs = zip(self.follow(step, (*ways, True)), self.follow(step, (*ways, False)), strict=True)
        return [yes if yes.place == no.place else self._either(condition, yes, no) for yes, no in pairs]

    def _either(self, condition: "Symbol", yes: "Symbol", no: "Symbol") -> "Symbol":
        if yes.extent != no.extent:
            raise self.refusal("a result whose shape depends on a branch")
        return self.record(np.where, condition, yes, no)


_TRUTHS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal, np.isnan, np.isfinite}
_TRUTHS |= {np.isinf, np.signbit, np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_ON_TRUTHS_ALONE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert}
_AMONG_TRUTHS: dict[np.ufunc, np.ufunc] = {np.add: np.logical_or, np.multiply: np.logical_and}
_POWERS: dict[float, Callable[[Any], Any]] = {
    -1: np.reciprocal,
    -0.5: lambda a: 1 / np.sqrt(a),
    0.5: np.sqrt,
    1: np.positive,
    2: np.square,
    3: lambda a: a * a * a,
    4: lambda a: np.square(a * a),
}


def _operator(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., "Symbol"]:
    """The commonest operations skip NumPy's dispatch, which would be most of the time of a trace."""

    def apply(self: "Symbol", operand: Any) -> "Symbol":
        other = self.tape.symbol(operand)
        if self.is_truth and other.is_truth:
            return self._apply(ufunc, (self, other))
        places = (other.place, self.place) if is_reflected else (self.place, other.place)
        return self.tape.add(Node(ufunc, places), max(self.extent, other.extent), False)

    return apply


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """One run's vector, or a number that was reduced from one. Whatever else an array can do raises an error."""

    dtype = np.dtype(float)

    def __init__(self, tape: Tape, place: int, extent: tuple[int, ...], is_truth: bool) -> None:
        self.tape, self.place, self.extent, self.is_truth = tape, place, extent, is_truth

    __add__, __radd__ = _operator(np.add), _operator(np.add, is_reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, is_reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, is_reflected=True)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if how != "__call__" or options or ufunc.nout > 1:
            raise self.tape.refusal(f"{ufunc.__name__}.{how}")
        result = self._apply(ufunc, operands)
        if out is None:
            return result
        if not isinstance(out[0], Symbol):
            raise self.tape.refusal("writing to an array")
        return out[0]._become(result)

    def _apply(self, ufunc: np.ufunc, operands: tuple[Any, ...]) -> "Symbol":
        if ufunc is np.power and isinstance(operands[1], int | float) and operands[1] in _POWERS:
            return _POWERS[operands[1]](operands[0])
        if ufunc is np.matmul:
            return _dot(*operands)
        symbols = list(map(self.tape.symbol, operands))
        on_truths = symbols[0].is_truth and symbols[-1].is_truth
        ufunc = _AMONG_TRUTHS.get(ufunc, ufunc) if on_truths else ufunc
        gives_truth = ufunc in _TRUTHS
        # Among numbers, & and ~ work on the bits.
        if ufunc.signature or not (gives_truth or on_truths == (ufunc in _ON_TRUTHS_ALONE)):
            raise self.tape.refusal(ufunc.__name__)
        return self.tape.record(ufunc, *symbols, is_truth=on_truths or gives_truth)

    def _become(self, other: "Symbol") -> "Symbol":
        """As with an array, x -= … changes every name for x. A number is not changed, but replaced."""
        if not self.extent:
            return other
        self.place, self.is_truth = other.place, other.is_truth
        return self

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise self.tape.refusal(function.__name__)
        return _FUNCTIONS[function](*operands, **options)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise self.tape.refusal("conversion or indexing")

    __float__ = __int__ = __index__ = __round__ = __getitem__ = __setitem__ = __iter__ = __array__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else self.tape.refusal(name)

    def __bool__(self) -> bool:
        if self.extent > (1,):
            raise self.tape.refusal("a branch on a whole vector")
        return self.tape.decide(self)

    @property
    def shape(self) -> tuple[int, ...]:
        self.tape.is_elementwise = False
        return self.extent

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def copy(self) -> "Symbol":
        return Symbol(self.tape, self.place, self.extent, self.is_truth)

    def clip(self, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
        """With the arguments of both `ndarray.clip` and `np.clip`."""
        low, high = a_min if min is None else min, a_max if max is None else max
        raised: Any = self.copy() if low is None else np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def _reduced(self, operation: Special, axis: int | None, keepdims: bool) -> Any:
        if self.extent != (self.tape.size,) or axis not in (None, 0, -1):
            raise self.tape.refusal("a reduction that is not over the coordinates")
        self.tape.is_elementwise = False
        return self.tape.record(operation, self, shape=(1,) if keepdims else ())

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self._reduced(Special.SUM, axis, keepdims)

    def max(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self._reduced(Special.MAX, axis, keepdims)

    def min(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self._reduced(Special.MIN, axis, keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self.sum(axis, keepdims=keepdims) / self.tape.size

    def dot(self, other: Any) -> Any:
        return _dot(self, other)


def _tape_of(*operands: Any) -> Tape:
    return next(operand.tape for operand in operands if isinstance(operand, Symbol))


def _dot(one: Any, other: Any) -> Any:
    if not (isinstance(one, Symbol) and isinstance(other, Symbol) and one.extent == other.extent):
        raise _tape_of(one, other).refusal("a product with a matrix")
    return (one * other).sum()


def _norm(vector: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    if ord in (None, 2):
        return np.sqrt((vector * vector).sum(axis, keepdims=keepdims))
    if ord not in (1, np.inf):
        raise vector.tape.refusal(f"the norm of order {ord}")
    return (abs(vector).sum if ord == 1 else abs(vector).max)(axis, keepdims=keepdims)


def _where(condition: Any, yes: Any, no: Any) -> Any:
    tape = _tape_of(condition, yes, no)
    choices = tape.symbol(yes), tape.symbol(no)
    return tape.record(np.where, condition, *choices, is_truth=all(choice.is_truth for choice in choices))


def _full_like(like: Symbol, value: float) -> Any:
    return like.tape.record(np.positive, value, shape=like.extent)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: lambda values, *bounds, **named: Symbol.clip(values, *bounds, **named),
    np.sum: Symbol.sum,
    np.max: Symbol.max,
    np.amax: Symbol.max,
    np.min: Symbol.min,
    np.amin: Symbol.min,
    np.mean: Symbol.mean,
    np.dot: _dot,
    np.vdot: _dot,
    np.inner: _dot,
    np.linalg.norm: _norm,
    np.copy: Symbol.copy,
    np.zeros_like: lambda like: _full_like(like, 0.0),
    np.ones_like: lambda like: _full_like(like, 1.0),
    np.full_like: _full_like,
}
