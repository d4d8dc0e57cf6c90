"""How exactly some numbers are known, judged by the digits that they were written with."""

from dataclasses import dataclass

import numpy as np

from ctrl_momentum.checks import Array

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# A few hundred values are sure to include one that uses every digit of its format.
_SAMPLE = 300
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Digits:
    """The significant digits of each distinct value in a sample, the decimals that hold them all, if few enough do,
    and whether they are all single-precision numbers."""

    significant: Array
    decimals: int | None
    single: bool

    @classmethod
    def of(cls, values: Array) -> "Digits":
        used = np.abs(values[values != 0]) if values.any() else np.ones(1)
        sample = np.unique(used[:: max(used.size // _SAMPLE, 1)]).astype(float)
        mantissas = [repr(value).split("e")[0].replace(".", "").strip("0") for value in sample.tolist()]
        with np.errstate(all="ignore"):
            decimals = next((d for d in range(_MOST_DECIMALS + 1) if (np.round(sample, d) == sample).all()), None)
            single = bool((sample == sample.astype(np.float32)).all())
        return cls(np.array(list(map(len, mantissas))), decimals, single)

    def errors(self, values: Array) -> Array:
        """How far rounding to these digits can have moved each value."""
        sizes = np.abs(values)
        with np.errstate(divide="ignore"):
            last_digit = 10.0 ** (np.floor(np.log10(sizes)) + 1 - self.significant.max())
        last_decimal = 0.0 if self.decimals is None else 10.0**-self.decimals
        return np.maximum(np.maximum(last_digit, last_decimal), self.single * SINGLE_EPSILON * sizes) / 2


def entry_errors(matrix: Array) -> Array | None:
    """The uncertainty of each entry of a matrix that was rounded; None if it is exact, or has full precision."""
    digits = Digits.of(matrix)
    typical, most = np.median(digits.significant), digits.significant.max()
    # Short numbers, whole ones and a few long ones are what people type, and mean exactly.
    if typical < 4 or digits.decimals == 0 or (typical < 6 and len(digits.significant) < 6):
        return None
    # Single precision, as it stands or printed in the fewest digits that identify it.
    sample = matrix.flat[:_SAMPLE]
    with np.errstate(over="ignore"):
        printed_single = most >= 8 and (sample.astype(np.float32).astype(str).astype(float) == sample).all()
    if digits.single or printed_single:
        # The sums that made each entry gathered a few round-offs, in proportion to its row and column.
        sizes = np.sqrt(np.abs(np.diag(matrix)))
        return 2 * SINGLE_EPSILON * np.maximum(np.outer(sizes, sizes), np.abs(matrix)) * (matrix != 0)
    # With fifteen digits or more, the eigenvalue solver's own round-off is the greater.
    return np.where(matrix == 0, 0.0, digits.errors(matrix)) if most < 15 else None
