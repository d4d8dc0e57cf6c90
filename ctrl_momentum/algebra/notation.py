"""Write a formula as plain text, LaTeX or MathML.

SymPy's own printers put z² − (1 + β − sλ)z in an order of their own, and read meaning into names: `local` would
become a calligraphic "lo". Here one walk over the expression serves all three, and a name is only ever text.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import sympy

from ctrl_momentum.algebra.rule import CURVATURE, Z
from ctrl_momentum.algebra.tidy import is_decimal, is_negative, rank

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi rho sigma tau phi chi psi omega"
_LETTERS = {name: unicodedata.lookup(f"GREEK SMALL LETTER {name.upper()}") for name in _GREEK.split()}
_COMMANDS = {letter: f"\\{name} " for name, letter in {**_LETTERS, "lambda": "λ"}.items()}
_RELATIONS = {"<": "<", ">": ">", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
_LATEX_SIGNS = {"−": "-", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "·": r"\cdot"}
_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", **{sign: f"\\{sign}" for sign in "{}$&#%"}}
MATH = '<math displaystyle="true">'
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Notation(NamedTuple):
    """How one language writes each part of a formula."""

    letter: Callable[[str], str]
    word: Callable[[str], str]
    number: Callable[[str], str]
    sign: Callable[[str], str]
    power: Callable[[str, str], str]
    matrix: Callable[[list[list[str]]], str]
    subscript: str
    fraction: str
    root: str
    brackets: str
    size: str
    phrase: Callable[[str], str]
    #: Whether a fraction's parts and a root's argument need brackets.
    is_inline: bool = False


def _latex_text(text: str) -> str:
    """An underscore stands outside the text, the one place where both LaTeX and MathJax take its escape."""
    parts = ("".join(_LATEX_ESCAPES.get(character, character) for character in part) for part in text.split("_"))
    return r"\_".join(rf"\text{{{part}}}" if part else "" for part in parts)


def _latex_matrix(rows: list[list[str]]) -> str:
    return r"\begin{bmatrix}" + r" \\ ".join(" & ".join(row) for row in rows) + r"\end{bmatrix}"


def _mathml_matrix(rows: list[list[str]]) -> str:
    cells = "".join(f"<mtr>{''.join(f'<mtd>{entry}</mtd>' for entry in row)}</mtr>" for row in rows)
    # A bracket stretches only in a font for mathematics, which many readers lack, so these are drawn.
    return f'<mtable style="border: solid; border-width: 0 .08em; border-radius: .5em">{cells}</mtable>'


def _mathml_phrase(text: str) -> str:
    """A browser breaks no line within an element, so each item of a list gets its own."""
    if text == ", ":
        return f'<mtext>,</mtext><mspace width=".7em"></mspace></math> {MATH}'
    return f"<mtext>{html.escape(text).replace(' ', '&#160;')}</mtext>"


TEXT = Notation(
    letter=str,
    word=str,
    number=str,
    sign=lambda sign: sign if sign == "·" else f" {sign} ",
    power=lambda base, power: (
        base + (power.translate(_SUPERSCRIPTS) if len(power) == 1 and power.isdigit() else f"^({power})")
    ),
    matrix=lambda rows: f"[{', '.join('[' + ', '.join(row) + ']' for row in rows)}]",
    subscript="{}_{}",
    fraction="{}/{}",
    root="√{}",
    brackets="({})",
    size="|{}|",
    phrase=str,
    is_inline=True,
)
LATEX = Notation(
    letter=lambda letter: _COMMANDS.get(letter, letter),
    word=_latex_text,
    number=str,
    sign=lambda sign: f" {_LATEX_SIGNS.get(sign, sign)} ",
    power="{}^{{{}}}".format,
    matrix=_latex_matrix,
    subscript="{}_{{{}}}",
    fraction=r"\frac{{{}}}{{{}}}",
    root=r"\sqrt{{{}}}",
    brackets=r"\left({}\right)",
    size=r"\left|{}\right|",
    phrase=lambda text: r",\quad " if text == ", " else _latex_text(text),
)
MATHML = Notation(
    letter=lambda letter: f"<mi>{html.escape(letter)}</mi>",
    word=lambda word: f"<mtext>{html.escape(word)}</mtext>",
    number="<mn>{}</mn>".format,
    sign=lambda sign: f"<mo>{html.escape(sign)}</mo>",
    power="<msup><mrow>{}</mrow><mrow>{}</mrow></msup>".format,
    matrix=_mathml_matrix,
    subscript="<msub>{}{}</msub>",
    fraction="<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>",
    root="<msqrt>{}</msqrt>",
    brackets="<mrow><mo>(</mo>{}<mo>)</mo></mrow>",
    size='<mrow><mo lspace="0" rspace="0">|</mo>{}<mo lspace="0" rspace="0">|</mo></mrow>',
    phrase=_mathml_phrase,
)


def letters(symbols: Iterable[sympy.Symbol], step: Any, momentum: Any) -> dict[sympy.Symbol, str]:
    """The blackboard's letter for each symbol that has one, unless another symbol has a better claim to it."""
    ordered = sorted(symbols, key=str)
    wishes = [
        (Z, "z"),
        (CURVATURE, "λ"),
        *((symbol, symbol.name) for symbol in ordered if len(symbol.name) == 1 and symbol.name.isalpha()),
        *((symbol, _LETTERS[symbol.name]) for symbol in ordered if symbol.name in _LETTERS),
        *((symbol, letter) for symbol, letter in ((step, "s"), (momentum, "β")) if symbol in ordered),
        *(
            (symbol, _LETTERS.get(parts[1], parts[1]) + parts[2])
            for symbol in ordered
            if (parts := re.fullmatch(rf"([A-Za-z]|{'|'.join(_LETTERS)})_?([0-9]+)", symbol.name))
        ),
    ]
    chosen: dict[sympy.Symbol, str] = {}
    for symbol, letter in wishes:
        if letter not in chosen.values():
            chosen.setdefault(symbol, letter)
    return chosen


class Writer(NamedTuple):
    """Writes formulas in one `notation`, with these `letters` for symbols. Any other symbol is written by its name."""

    notation: Notation
    letters: dict[sympy.Symbol, str]

    def write(self, formula: Any) -> str:
        """An expression, a matrix, a condition, a tuple of conditions, or a dictionary of named expressions."""
        notation = self.notation
        if isinstance(formula, dict):
            equals = notation.sign("=")
            return notation.phrase(", ").join(
                notation.word(name) + equals + self.write(formula[name]) for name in formula
            )
        if isinstance(formula, sympy.MatrixBase):
            return notation.matrix([list(map(self.write, row)) for row in formula.tolist()])
        if formula is sympy.true or formula is sympy.false or formula == ():
            return notation.word("never" if formula is sympy.false else "always")
        if isinstance(formula, sympy.Or):
            return notation.phrase(" or ").join(map(self.write, formula.args))
        if isinstance(formula, tuple | sympy.And):
            return self._conditions(formula if isinstance(formula, tuple) else formula.args)
        if formula.is_Relational:
            return self.write(formula.lhs) + notation.sign(_RELATIONS[formula.rel_op]) + self.write(formula.rhs)
        return self._sum(formula)

    def _conditions(self, conditions: tuple[Any, ...]) -> str:
        """Two bounds on one value make a chain, as 0 < sλ < 2 is."""
        lower = {claim.lhs: claim.rhs for claim in conditions if isinstance(claim, sympy.StrictGreaterThan)}
        upper = {claim.lhs for claim in conditions if isinstance(claim, sympy.StrictLessThan)}
        written = []
        for claim in conditions:
            if not (claim.is_Relational and claim.lhs in lower and claim.lhs in upper):
                written.append(self.write(claim))
            elif claim.rel_op != ">" or claim.rhs != lower[claim.lhs]:
                chained = self.write(lower[claim.lhs]) + self.notation.sign("<") if claim.rel_op == "<" else ""
                written.append(chained + self.write(claim))
        return self.notation.phrase(", ").join(written)

    def _sum(self, total: sympy.Expr) -> str:
        others = sorted(sympy.Add.make_args(total), key=rank)
        first = next((term for term in others if total.has(Z) or not is_negative(term)), others[0])
        others.remove(first)
        minus = self.notation.sign("−").strip() * is_negative(first)
        signed = (self.notation.sign("−" if is_negative(term) else "+") + self._term(term) for term in others)
        return minus + self._term(first) + "".join(signed)

    def _term(self, term: sympy.Expr) -> str:
        """Without its sign."""
        number, rest = term.as_coeff_Mul()
        parts = (sympy.Float(abs(number)), 1) if is_decimal(number) else sympy.fraction(abs(number))
        above, below = ([part] * (part != 1) for part in parts)
        for factor in sympy.Mul.make_args(rest):
            base, power = factor.as_base_exp()
            if power.is_Rational and power < 0:
                below.append(base**-power)
            elif factor != 1:
                above.append(factor)
        if not below:
            return self._product(above or [sympy.S.One])
        top, bottom = self._product(above or [sympy.S.One]), self._product(below)
        if not self.notation.is_inline:
            top, bottom = (
                self._sum(side[0]) if len(side) == 1 else text for side, text in ((above, top), (below, bottom))
            )
        elif len(below) > 1:
            bottom = self.notation.brackets.format(bottom)
        return self.notation.fraction.format(top, bottom)

    def _product(self, factors: list[sympy.Expr]) -> str:
        written, was_word = "", False
        for factor in sorted(factors, key=self._place):
            base = factor.as_base_exp()[0]
            is_word = (base.is_Symbol and len(self.letters.get(base, "")) != 1) or base.is_Function
            needs_dot = is_word or was_word or (base.is_Number and not factor.is_Pow)
            written += self.notation.sign("·") * bool(written and needs_dot) + self._factor(factor)
            was_word = is_word or (self.notation.is_inline and factor.is_Pow and not factor.exp.is_Integer)
        return written

    def _place(self, factor: sympy.Expr) -> tuple[Any, ...]:
        """Numbers, then the step size and the other parameters, the curvature, brackets, and z at the end."""
        base = factor.as_base_exp()[0]
        letter = self.letters.get(base, "")
        return (
            not factor.is_Number,
            base == Z,
            factor.has(Z),
            base.is_Add,
            base == CURVATURE,
            letter != "s",
            len(str(base)),
            str(base),
        )

    def _factor(self, factor: sympy.Expr) -> str:
        notation = self.notation
        if factor.is_Symbol:
            if (letter := self.letters.get(factor)) is None:
                return notation.word(factor.name)
            head, index = notation.letter(letter[0]), letter[1:]
            return notation.subscript.format(head, notation.number(index)) if index else head
        if factor.is_Integer and factor >= 0:
            return notation.number(str(factor))
        if factor.is_Float and factor >= 0:
            mantissa, _, exponent = f"{float(factor):.8g}".partition("e")
            scale = exponent and notation.sign("·") + notation.power(
                notation.number("10"), self._sum(sympy.Integer(exponent))
            )
            return notation.number(mantissa) + scale
        if isinstance(factor, sympy.Abs):
            return notation.size.format(self._sum(factor.args[0]))
        if factor.is_Pow and factor.exp == sympy.S.Half:
            return notation.root.format((self._factor if notation.is_inline else self._sum)(factor.base))
        if factor.is_Pow:
            base = self._factor(factor.base)
            return notation.power(notation.brackets.format(base) if factor.base.is_Pow else base, self._sum(factor.exp))
        if factor.is_Function:
            arguments = notation.sign(",").join(map(self._sum, factor.args))
            return notation.word(type(factor).__name__) + notation.brackets.format(arguments)
        if factor.is_Add or factor.is_Mul or factor.is_Rational or factor.is_Float:
            return notation.brackets.format(self._sum(factor))
        return notation.word(str(factor))
