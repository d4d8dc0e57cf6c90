"""Matrices of rational numbers, as whole numbers over one denominator. `Fraction`s take many times as long."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array

#: A matrix is first tried with this many leading bits, which is far more than the floats of a proof carry.
_LEADING_BITS = 96


class Rational:
    """An array of exact numbers."""

    def __init__(self, numerators: Array, denominator: int = 1) -> None:
        self.numerators, self.denominator = numerators, denominator

    @classmethod
    def of(cls, values: Any) -> "Rational":
        """From floats, whole numbers or fractions, with no rounding."""
        array = np.asarray(values, dtype=object)
        ratios = [value.as_integer_ratio() for value in array.flat]
        common = math.lcm(*(bottom for _, bottom in ratios))
        numerators = np.array([top * (common // bottom) for top, bottom in ratios], dtype=object)
        return cls(numerators.reshape(array.shape), common)

    @classmethod
    def identity(cls, size: int) -> "Rational":
        return cls(np.eye(size, dtype=object))

    @classmethod
    def stack(cls, parts: Sequence["Rational"]) -> "Rational":
        """The rows of `parts`, one below the other."""
        common = math.lcm(*(part.denominator for part in parts))
        return cls(np.concatenate([part._over(common) for part in parts]), common)

    def _over(self, denominator: int) -> Array:
        factor = denominator // self.denominator
        return self.numerators if factor == 1 else self.numerators * factor

    def __len__(self) -> int:
        return len(self.numerators)

    def __getitem__(self, index: Any) -> "Rational":
        return Rational(self.numerators[index], self.denominator)

    def __add__(self, other: "Rational") -> "Rational":
        common = math.lcm(self.denominator, other.denominator)
        return Rational(self._over(common) + other._over(common), common)

    def __sub__(self, other: "Rational") -> "Rational":
        return self + Rational(-other.numerators, other.denominator)

    def __mul__(self, factor: Fraction) -> "Rational":
        return Rational(self.numerators * factor.numerator, self.denominator * factor.denominator)

    def __matmul__(self, other: "Rational") -> "Rational":
        return Rational(self.numerators @ other.numerators, self.denominator * other.denominator)

    @property
    def T(self) -> "Rational":
        return Rational(self.numerators.T, self.denominator)

    def reduced(self) -> "Rational":
        """The same numbers over their least denominator."""
        common = math.gcd(self.denominator, *self.numerators.flat)
        return Rational(self.numerators // common, self.denominator // common)

    def has_negative(self) -> bool:
        return bool((self.numerators < 0).any())

    def is_positive_definite(self) -> bool:
        """Whether the symmetric part is."""
        symmetric = self.numerators + self.numerators.T
        dropped_bits = max(np.abs(symmetric).max().bit_length() - _LEADING_BITS, 0)
        # Rounding moves each entry by less than 1, and so each eigenvalue by less than the matrix's size.
        lower_bound = (symmetric >> dropped_bits) - len(self) * np.eye(len(self), dtype=object)
        return _has_positive_minors(lower_bound) or _has_positive_minors(symmetric)


def _has_positive_minors(matrix: Array) -> bool:
    """Sylvester's criterion, by fraction-free elimination."""
    previous = 1
    while len(matrix):
        pivot = matrix[0, 0]
        if pivot <= 0:
            return False
        matrix = (matrix[1:, 1:] * pivot - matrix[1:, :1] * matrix[:1, 1:]) // previous
        previous = pivot
    return True
