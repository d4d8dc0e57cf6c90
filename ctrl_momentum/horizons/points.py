"""Run a rule on PEPit's points, and collect the inequalities that PEPit puts between them.

The minimiser is the origin. The function is m·|x|²/2, which is known, plus a rest, which is what PEPit is asked about.
So the inequalities are sparse, and no small iterate is the difference of two large ones.
"""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import scipy.sparse

from ctrl_momentum.checks import Array, import_extra
from ctrl_momentum.horizons.probes import ROUND_OFF, feels_tilt
from ctrl_momentum.horizons.program import Program, triangle_place
from ctrl_momentum.horizons.question import Question
from ctrl_momentum.methods.calling import Oracle
from ctrl_momentum.methods.forms import LinearForm, as_form

_PEPIT_IN_USE = threading.Lock()
_COUNTING_CLASSES = ("PEP", "Point", "Expression", "Function", "Constraint", "PSDMatrix", "BlockPartition")


class Sample(NamedTuple):
    """What is known of a function at one of PEPit's points."""

    point: Any
    slope: Any
    value: Any


def pose(question: Question, sizes: Array) -> Program:
    """The question as a semidefinite program. `sizes` are as `linear_sizes`, and make its unknowns of order 1."""
    with _own_counters() as pepit:
        return _Run(pepit, question, sizes).program()


@contextlib.contextmanager
def _own_counters() -> Iterator[Any]:
    """PEPit numbers its objects on their classes. So calls take turns, and put back what a user's own problem had."""
    pepit = import_extra("PEPit", "pepit")
    with _PEPIT_IN_USE:
        kept = [
            (kind, name, value)
            for kind in (getattr(pepit, name) for name in _COUNTING_CLASSES)
            for name, value in vars(kind).items()
            if name == "counter" or name.startswith("list_of_")
        ]
        try:
            pepit.PEP()
            yield pepit
        finally:
            for kind, name, value in kept:
                setattr(kind, name, value)


class _Run:
    """One run on unknown points. Slopes and values are in the question's `unit`."""

    def __init__(self, pepit: Any, question: Question, sizes: Array) -> None:
        self.pepit, self.question, self.sizes = pepit, question, sizes
        self.least = question.m / question.unit
        self.spread = 1 - self.least if math.isfinite(question.L) else 1.0
        if question.function_class == "monotone" and math.isfinite(question.L):
            self.spread = math.sqrt(1 - self.least**2)
        self.zero = pepit.Point(is_leaf=False, decomposition_dict={})
        minimiser = Sample(self.zero, self.zero, pepit.Expression(is_leaf=False, decomposition_dict={}))
        self.samples = {"rest": [minimiser], "nonsmooth": [minimiser]}
        self.tilt = float(sizes.max()) * pepit.Point() if feels_tilt(question) else self.zero
        self.constraints: list[Any] = []
        self.x0 = float(sizes[0]) * pepit.Point()
        #: The point and the slope at the start, at each call and at the end.
        self.visited = [(self.x0, self.zero)]

    def program(self) -> Program:
        question = self.question
        oracle = Oracle(self._gradient, self._resolvent, self._prox)
        last = self._point(question.run(oracle, LinearForm(self.x0.decomposition_dict))[0])
        last_size = float(self.sizes[-1])
        objective = self._measured(question.measure, last, last_size)
        self.visited.append((last, self.zero))
        self.constraints.append(self._initial() <= 1)
        inequalities = [constraint.expression for constraint in (*self.constraints, *self._class_constraints())]
        squared_sizes = [point**2 + slope**2 for point, slope in self.visited]
        return Program(self.pepit.Point.counter, *map(self._rows, ([objective], inequalities, squared_sizes)))

    # The rule sees each point as a linear form, which takes NumPy's numbers and x -= … as an array does.

    def _gradient(self, signal: Any) -> LinearForm:
        size = self._next_size()
        sample = self._at("rest", self._point(signal), size, reuse=math.isfinite(self.question.L))
        slope = self._slope(sample)
        self.visited.append((sample.point, slope))
        slope = slope + self.tilt
        if share := self.question.relative_noise:
            error = size * self.pepit.Point()
            self.constraints.append(error**2 <= slope**2)
            slope = slope + share * error
        return LinearForm(slope.decomposition_dict) * self.question.unit

    def _resolvent(self, signal: Any, length: float) -> LinearForm:
        return self._implicit("rest", signal, length, self.least, self.spread, self.tilt)

    def _prox(self, signal: Any, length: float) -> LinearForm:
        return self._implicit("nonsmooth", signal, length, 0.0, 1.0, -self.tilt)

    def _implicit(self, term: str, signal: Any, length: float, least: float, spread: float, tilt: Any) -> LinearForm:
        """The implicit step of a gradient that is least·x + spread·(the term's slope) + tilt."""
        argument, length, size = self._point(signal), float(length) * self.question.unit, self._next_size()
        # A long step moves a point no further than to the minimiser, so its slope is small.
        steepness = min(1, max(_length(argument) / size, 1) / length) if length else 1.0
        slope, value = self._unknowns(term, size, steepness)
        point = (argument - length * (tilt + spread * slope)) / (1 + length * least)
        self.samples[term].append(Sample(point, slope, value))
        self.visited.append((point, slope))
        return LinearForm(point.decomposition_dict)

    def _point(self, signal: Any) -> Any:
        weights = {leaf: float(weight) for leaf, weight in as_form(signal).row.items() if weight}
        return self.pepit.Point(is_leaf=False, decomposition_dict=weights)

    def _next_size(self) -> float:
        return float(self.sizes[len(self.visited)])

    def _unknowns(self, term: str, size: float, steepness: float = 1.0) -> tuple[Any, Any]:
        """A new slope and value. At m = L nothing is unknown."""
        if term == "rest" and not self.spread:
            return self.samples[term][0][1:]
        return steepness * size * self.pepit.Point(), steepness * size**2 * self.pepit.Expression()

    def _at(self, term: str, point: Any, size: float, reuse: bool = True) -> Sample:
        """The latest sample at this point, or a new one."""
        for sample in reversed(self.samples[term] if reuse else []):
            if _length(sample.point - point) <= ROUND_OFF * _length(point):
                return sample
        self.samples[term].append(Sample(point, *self._unknowns(term, size)))
        return self.samples[term][-1]

    def _slope(self, rest: Sample) -> Any:
        return self.least * rest.point + self.spread * rest.slope

    def _measured(self, measure: str, point: Any, size: float) -> Any:
        """The value above the least, or the square of the distance or of the gradient."""
        if measure == "distance":
            return point**2
        rest = self._at("rest", point, size)
        nonsmooth = self._at("nonsmooth", point, size) if self.question.has_prox else self.samples["nonsmooth"][0]
        if measure == "gradient":
            return (self._slope(rest) + nonsmooth.slope) ** 2
        return self.least / 2 * point**2 + self.spread * rest.value + nonsmooth.value

    def _initial(self) -> Any:
        if self.question.initial == "first-call":
            return self.visited[1][0] ** 2
        return self._measured(self.question.initial, self.x0, float(self.sizes[0]))

    def _class_constraints(self) -> list[Any]:
        from PEPit import functions, operators

        kind, rest = self.question.function_class, self.samples["rest"]
        nonsmooth = _between(functions.ConvexFunction(), self.samples["nonsmooth"])
        if not self.spread:
            return nonsmooth
        if kind == "sector":
            return [slope**2 <= slope * point for point, slope, _ in rest]
        if math.isinf(self.question.L):
            function = functions.ConvexFunction() if kind == "smooth" else operators.MonotoneOperator()
        elif kind == "smooth":
            function = functions.SmoothConvexFunction(L=1)
        else:
            function = operators.LipschitzStronglyMonotoneOperatorCheap(mu=self.least, L=1)
            rest = [sample._replace(slope=self._slope(sample)) for sample in rest]
        return nonsmooth + _between(function, rest)

    def _rows(self, expressions: list[Any]) -> scipy.sparse.csr_array:
        """Each expression's weights on the Gram matrix's triangle, then on the values, then on the number 1."""
        products = triangle_place(self.pepit.Point.counter, 0)
        constant = products + self.pepit.Expression.counter
        rows, columns, weights = [], [], []
        for row, expression in enumerate(expressions):
            for term, weight in expression.decomposition_dict.items():
                if type(term) is tuple:
                    columns.append(triangle_place(term[0].counter, term[1].counter))
                else:
                    columns.append(constant if type(term) is int else products + term.counter)
                rows.append(row)
                weights.append(weight)
        return scipy.sparse.csr_array((weights, (rows, columns)), shape=(len(expressions), constant + 1), dtype=float)


def _between(function: Any, samples: list[Sample]) -> list[Any]:
    """The constraints under which one of PEPit's functions passes through these samples."""
    for sample in samples:
        function.add_point(tuple(sample))
    function.set_class_constraints()
    return function.list_of_class_constraints


def _length(point: Any) -> float:
    return math.hypot(*point.decomposition_dict.values())
