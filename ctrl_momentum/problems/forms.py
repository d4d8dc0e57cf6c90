"""The forms of gradient that the compiled kernel can evaluate. A problem offers one as its `gradient_form`.

Their functions are run on lanes as they stand, so they may use only the operations of `compiled/lanes.py`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ctrl_momentum.checks import Array


class Pairwise(NamedTuple):
    """`slopes(x, y, a, b)` is the gradient along two neighbouring coordinates x and y, whose constants are a and b."""

    slopes: Callable[..., tuple[Any, Any]]
    constants: Array


class Affine(NamedTuple):
    """The gradient is matrix·x − offset, with a dense matrix."""

    matrix: Array
    offset: Array


class RowMean(NamedTuple):
    """The gradient is X'·residuals(X·w, y)/rows + l2·w, with a dense X."""

    X: Array
    y: Array
    residuals: Callable[[Any, Any], Any]
    l2: float


class Softmax(NamedTuple):
    """The same for the cross-entropy of a softmax. w has a row for each class, and y holds the classes' numbers."""

    X: Array
    y: Array
    classes: int
    l2: float


RowsForm = RowMean | Softmax
GradientForm = Pairwise | Affine | RowsForm
