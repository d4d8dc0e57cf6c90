"""`symbolic`: a linear rule's formulas, each worked out when it is first asked for."""

from functools import cached_property
from typing import Any

import sympy

from ctrl_momentum.algebra.bounded import Ratio, TooLarge, value_at
from ctrl_momentum.algebra.damping import critical_curvature
from ctrl_momentum.algebra.jury import jury_conditions, solved
from ctrl_momentum.algebra.loop import SymbolicLoop
from ctrl_momentum.algebra.notation import LATEX, MATH, MATHML, TEXT, Notation, Writer, letters
from ctrl_momentum.algebra.rule import symbolic_rule
from ctrl_momentum.algebra.symbols import CURVATURE, Z
from ctrl_momentum.algebra.tidy import tidy, times_power
from ctrl_momentum.checks import InputError, one_of, whole
from ctrl_momentum.linear.exact_loop import mass_damper_spring
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, readable, result

#: The heading of each formula, in the order in which they are shown.
HEADINGS = {
    "matrix": "state matrix",
    "controller": "controller K(z)",
    "characteristic": "characteristic polynomial",
    "stability": "stable when",
    "critical_damping": "critical damping",
    "pid": "PID gains",
    "oscillator": "as an oscillator",
    "noise_variance": "noise variance",
}
# A controller has an entry for each pair of calls, and more than these do not fit across a page.
_MOST_PORTS = 4


def symbolic(method: Method | type[Method], /, **held: Any) -> "Formulas":
    """The formulas of a linear rule on one curvature, in SymPy.

    The symbols are named `z`, `curvature`, and after the real parameters. Switches, counts and tuples keep their
    values. So does an option that an instance leaves at its default of 0, such as weight decay.

    Parameters
    ----------
    method
        A class, or an instance.
    **held
        Parameters to hold at a number or a SymPy expression. `k=10` freezes a rule that changes with time at that
        step. By default a periodic rule is taken over its period, and any other in its limit as k grows. `delay=1`
        makes each gradient a step old. A parameter that is itself called k or delay comes first.

    Examples
    --------
    >>> formulas = cm.symbolic(cm.HeavyBall)
    >>> formulas.matrix.tolist()
    [[1, -step_size], [curvature, beta - curvature*step_size]]
    >>> print(formulas.text("stability"))
    |β| < 1, 0 < sλ < 2(1 + β)
    """
    fields = getattr(method, "__dataclass_fields__", ())
    step, delay = (None if name in fields else held.pop(name, None) for name in ("k", "delay"))
    k = None if step is None else whole("k", step)
    return formulas_with(method, k, 0 if delay is None else whole("delay", delay), held)


def formulas_with(method: Method | type[Method], k: int | None, delay: int, held: dict[str, Any]) -> "Formulas":
    """As `symbolic`, with no doubt whether a name is the rule's."""
    return Formulas(SymbolicLoop(symbolic_rule(method, k, held), k, delay))


@result
class Formulas(Result):
    """A linear rule's formulas. `symbolic` builds it.

    One that has no meaning for the rule, or is too large to read, raises an InputError that says so. Printing lists
    the others. A periodic rule's formulas take one period as their step.
    """

    _loop: SymbolicLoop
    shown = ("method", "scope", "assumptions", *HEADINGS)

    @property
    def method(self) -> str:
        """The rule's name, with what stands for each parameter."""
        rule = self._loop.rule
        parts = (name if str(value) == name else f"{name}={readable(value)}" for name, value in rule.parameters.items())
        return f"{type(rule.example).__name__}({', '.join(parts)})"

    @cached_property
    def scope(self) -> str:
        """The delay and, for a rule that changes with time, the steps that the formulas hold for; otherwise ""."""
        delay, steps = self._loop.delay, len(self._loop.rule.phases)
        time = f"over one period of {steps} steps" if steps > 1 else self._loop.numerical.scope
        return ", ".join(filter(None, [time, f"with a delay of {delay}" if delay else ""]))

    @property
    def symbols(self) -> dict[str, sympy.Symbol]:
        """Every symbol, by its name."""
        return {symbol.name: symbol for symbol in (Z, CURVATURE, *self._loop.rule.sample)}

    @property
    def assumptions(self) -> tuple[Any, ...]:
        """Where the rule branches on its parameters, the conditions of the branch that the formulas follow."""
        return self._loop.rule.assumptions

    @cached_property
    def closed_matrix(self) -> sympy.ImmutableMatrix:
        """The closed loop's matrix on the rule's own states, and then on any delayed answers, the oldest first."""
        return self._matrix(self._loop.matrix)

    @cached_property
    def matrix(self) -> sympy.ImmutableMatrix:
        """For momentum with the states x and z, the lecture's R in [x; z]⁺ = R·[x; z]; otherwise `closed_matrix`.

        As in `state_space`, R's z already holds the present gradient, so its first row is x⁺ = x − s·z.
        """
        phases = self._loop.rule.phases
        if len(phases) == 1 and phases[0].states == ("x", "z") and not self._loop.delay:
            (a, b), (c, d) = self._loop.matrix
            move = (a - 1) / c if c else None
            if move and not b - move * d and not self._loop.factored(move).has(CURVATURE):
                return self._matrix([[1, move], [c, d + c * move]])
        return self.closed_matrix

    @cached_property
    def controller(self) -> Any:
        """K(z), from minus the gradient to the point at which it is taken. The open loop is curvature·K(z)/z^delay.

        With several calls in a period it is a matrix, with a row and a column for each.
        """
        if (calls := sum(len(rule.ports) for rule in self._loop.rule.phases)) > _MOST_PORTS:
            raise TooLarge(f"the controller has {calls} rows and columns, and the limit is {_MOST_PORTS}")
        entries = self._matrix(self._loop.controller)
        return entries if calls > 1 else entries[0, 0]

    @cached_property
    def characteristic(self) -> sympy.Expr:
        """The polynomial, monic in z, whose roots are the closed loop's poles: those that a run can show."""
        self._loop.characteristic.short()
        rising = enumerate(reversed(self._loop.characteristic.coefficients()))
        terms = (times_power(self._loop.factored(coefficient), Z**power) for power, coefficient in rising)
        return self._loop.finished(sympy.Add(*terms))

    @cached_property
    def jury(self) -> tuple[Any, ...]:
        """Jury's inequalities: p(1) > 0, those on the inner coefficients, and (−1)ⁿ·p(−1) > 0, for each factor p."""
        return tuple(map(self._loop.finished, self._jury))

    @cached_property
    def _jury(self) -> list[Any]:
        return jury_conditions(self._loop)

    @cached_property
    def stability(self) -> Any:
        """The condition under which every pole is inside the unit circle, for a real curvature of either sign.

        It is `jury` as one condition, solved for curvature·step_size where nothing else matters.
        """
        ranges = solved(self._jury, self._gain)
        return sympy.And(*self.jury) if ranges is None else ranges

    @cached_property
    def critical_damping(self) -> sympy.Eq:
        """The equation of the least curvature at which two positive poles meet, and beyond which they ring."""
        return self._loop.finished(critical_curvature(self._loop, self._gain))

    @cached_property
    def pid(self) -> dict[str, sympy.Expr]:
        """kp, ki and kd in z·K(z) = kp + ki·z/(z − 1) + kd·(1 − pole)(z − 1)/(z − pole), as `pid_gains` has them."""
        loop = self._loop
        if len(loop.rule.phases) > 1 or loop.rule.phases[0].kinds != ("gradient",):
            raise InputError("PID gains need one explicit gradient call, the same at every step")
        whole_controller = loop.z * loop.controller[0][0]
        top, bottom = (part.coefficients() for part in (whole_controller * (loop.z - 1)).parts())
        if not value_at(top, 1):
            raise InputError("PID gains need an exact integrator; hold any weight decay at 0")
        if len(bottom) > 2 or not value_at(bottom, 1):
            raise InputError("PID gains need one integrator and at most one other pole, and this controller has more")
        ki = value_at(top, 1) / value_at(bottom, 1)
        pole = -bottom[1] / bottom[0] if len(bottom) == 2 else loop.zero
        residue = value_at(top, pole) / bottom[0] / (pole - 1) if len(bottom) == 2 else loop.zero
        kd = -residue / (1 - pole) / (1 - pole)
        at_infinity = top[0] / bottom[0] if len(top) > len(bottom) else loop.zero
        return self._named(kp=at_infinity - ki - kd * (1 - pole), ki=ki, kd=kd, pole=pole)

    @cached_property
    def oscillator(self) -> dict[str, sympy.Expr]:
        """The mass, damping and stiffness that `continuous` gives as numbers."""
        loop = self._loop
        mass, damping, stiffness = mass_damper_spring(loop.moving, len(loop.rule.phases))
        return self._named(mass=mass, damping=damping, stiffness=stiffness)

    @cached_property
    def noise_variance(self) -> sympy.Expr:
        """Where the loop is stable, the iterate's steady variance per unit variance of the noise on each gradient."""
        if self.stability is sympy.false:
            raise InputError("the loop is never stable, so its variance is not finite")
        return self._tidy(self._loop.noise_variance)

    def text(self, name: str) -> str:
        """One formula as a line of plain text, in the blackboard's letters."""
        return self._written(name, TEXT)

    def latex(self, name: str) -> str:
        r"""One formula as LaTeX, without the dollars. It needs amsmath."""
        return self._written(name, LATEX)

    def mathml(self, name: str) -> str:
        """One formula as `<math>` elements, which a browser sets without any script."""
        return f"{MATH}{self._written(name, MATHML)}</math>"

    @property
    def legend(self) -> str:
        """What the blackboard's letters stand for."""
        return ", ".join(f"{letter} is {symbol}" for symbol, letter in self._letters.items() if letter != symbol.name)

    @cached_property
    def refusals(self) -> dict[str, str]:
        """For each formula that the rule lacks, the reason."""
        reasons = {}
        for name in HEADINGS:
            try:
                getattr(self, name)
            except InputError as error:
                reasons[name] = str(error)
        return reasons

    @property
    def headings(self) -> dict[str, str]:
        """What is shown, by name."""
        return ({"assumptions": "where"} if self.assumptions else {}) | HEADINGS

    @property
    def table(self) -> str:
        """A line of plain text for each formula, or for the reason why it is absent."""
        width = max(map(len, self.headings.values()))
        cells = (f"none: {self.refusals[name]}" if name in self.refusals else self.text(name) for name in self.headings)
        return "\n".join(
            f"  {heading:<{width}}  {cell}" for heading, cell in zip(self.headings.values(), cells, strict=True)
        )

    @property
    def caption(self) -> str:
        """The rule, the scope and the legend, as a sentence."""
        return f"{', '.join(filter(None, [self.method, self.scope]))}: {self.legend}."

    def to_dict(self) -> dict[str, Any]:
        """Each formula as SymPy prints it and as LaTeX; None for one that is absent, with the reason in `refusals`."""
        formulas = {
            name: None if name in self.refusals else {"sympy": str(getattr(self, name)), "latex": self.latex(name)}
            for name in ("assumptions", *HEADINGS)
        }
        return {"method": self.method, "scope": self.scope, **formulas, "refusals": dict(self.refusals)}

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.table}"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """A notebook would prefer it to the LaTeX, which is what exports to slides and to PDF."""

    def _repr_latex_(self) -> str:
        present = {name: heading for name, heading in self.headings.items() if name not in self.refusals}
        subject = ", ".join(filter(None, [type(self._loop.rule.example).__name__, self.scope]))
        lines = [f"&{LATEX.phrase(subject)}"]
        lines += [f"{LATEX.phrase(heading)}\\quad &{self.latex(name)}" for name, heading in present.items()]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"

    def _written(self, name: str, notation: Notation) -> str:
        formula = getattr(self, one_of("the formula", name, (*HEADINGS, "closed_matrix", "jury", "assumptions")))
        is_unsolved = name == "stability" and formula == sympy.And(*self.jury) and isinstance(formula, sympy.And)
        # SymPy keeps the parts of a condition in an order of its own.
        return Writer(notation, self._letters).write(self.jury if is_unsolved else formula)

    @cached_property
    def _letters(self) -> dict[sympy.Symbol, str]:
        rule = self._loop.rule
        roles = (rule.parameters.get(name or "") for name in (rule.example.step_name(), rule.example.momentum_name()))
        return letters(rule.sample, *roles)

    @property
    def _gain(self) -> sympy.Expr:
        """The curvature, times the step size if that is in symbols."""
        step = self._loop.rule.parameters.get(self._loop.rule.example.step_name() or "")
        if isinstance(step, sympy.Expr) and step.free_symbols <= self._loop.symbols and step.is_rational_function():
            return CURVATURE * step if step.free_symbols else CURVATURE
        return CURVATURE

    def _tidy(self, value: Any) -> sympy.Expr:
        return self._loop.finished(tidy(self._loop.factored(value)))

    def _named(self, **values: Ratio) -> dict[str, sympy.Expr]:
        return {name: self._tidy(value) for name, value in values.items()}

    def _matrix(self, rows: list[list[Any]]) -> sympy.ImmutableMatrix:
        return sympy.ImmutableMatrix([list(map(self._tidy, row)) for row in rows])
