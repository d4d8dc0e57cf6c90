"""Linear classifiers: the logistic loss for two classes, and softmax for more."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NoMinimizerError, finite
from ctrl_momentum.problems.forms import Softmax
from ctrl_momentum.problems.regression import Regression, dense
from ctrl_momentum.problems.separation import CERTAIN_MARGIN, one_sided_columns, separating_direction
from ctrl_momentum.problems.spectrum import Product

_CURE = "so the weights grow for ever; add an l2 penalty"
#: The model has a row of weights for each class. A target with more labels than this is an identifier or a number.
MAX_CLASSES = 1000


def _class_numbers(y: Array) -> tuple[Array, Array]:
    """The labels in sort order, and each row's place among them."""
    if y.dtype.kind in "fiub":
        finite("y", y)
    return np.unique(y.astype(str) if y.dtype == object else y, return_inverse=True)


class Classifier(Regression):
    """A loss that falls as each margin grows: the lead of a row's own class over another."""

    _no_minimizer = f"the classes are separable, {_CURE}"

    @abstractmethod
    def _margin_matrix(self) -> Any:
        """The matrix that takes the weights to the margins."""

    @abstractmethod
    def _margins(self, x: Array) -> Array: ...

    def newton_step(self, x: Array, pull: Array, decay: float = 0.0) -> Array:
        if not (self.l2 or decay) and (self._margins(x) > 0).all():
            raise NoMinimizerError(f"the classes are separable, {_CURE}")
        return super().newton_step(x, pull, decay)

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        if self.l2 or decay:
            return super().stationary_point(start, decay)
        margins = self._margin_matrix()
        self._refuse_separation(one_sided_columns(margins))
        # Where only part of the data is separable, Newton's method stops once that part's pull is lost in round-off.
        point = super().stationary_point(start)
        certain = margins @ point > CERTAIN_MARGIN
        if certain.any():
            if len(point) > self.dense_limit:
                raise NoMinimizerError(f"some rows are fitted with certainty, which suggests separation, {_CURE}")
            self._refuse_separation(separating_direction(margins, certain))
        return point

    def _refuse_separation(self, direction: Array) -> None:
        if not direction.any():
            return
        weights = np.abs(direction).reshape(self.outputs, -1).max(axis=0) * self.feature_sizes
        feature = int(np.argmax(weights[: self.features - self.intercept]))
        name = repr(self.feature_names[feature]) if self.feature_names else f"column {feature}"
        raise NoMinimizerError(f"at least part of the data is separable, chiefly by {name}, {_CURE}")


class LogisticRegression(Classifier):
    """Mean log-loss + l2·|w|²/2. The labels are any two values; the later in sort order is the positive class."""

    loss_name, loss_words = "logistic", "the mean binary cross-entropy"
    _form_holds = True

    @cached_property
    def curvature_bounds(self) -> tuple[float, float] | None:
        """Far out only the penalty curves the loss, and at zero every row curves it most."""
        steepest = self.spectrum(self.start)
        return (self.l2, steepest.greatest + steepest.uncertainty[1]) if self.l2 else None

    def _targets(self, y: Array) -> Array:
        labels, index = _class_numbers(y)
        if len(labels) != 2:
            raise InputError(f"y has {len(labels)} distinct values, starting {labels[:3].tolist()}; give two")
        return index.astype(float)

    @staticmethod
    def residuals(scores: Array, y: Array) -> Array:
        # Written on the margin, the residual of a well-fitted row keeps its digits however small it is.
        sign = 1 - 2 * y
        return sign * sigmoid(sign * scores)

    def row_curvatures(self, x: Array) -> Any:
        tail = np.exp(-np.abs(self.X @ x))
        return tail / (1 + tail) ** 2

    def value(self, x: Array) -> Any:
        return np.logaddexp(0, -self._margins(x)).mean(axis=-1) + self.l2 * (x * x).sum(axis=-1) / 2

    def _margins(self, x: Array) -> Array:
        return (2 * self.y - 1) * (x @ self.X.T)

    def _margin_matrix(self) -> Any:
        signed = self.X * (2 * self.y - 1)[:, None]
        return signed.tocsr() if self.is_sparse else signed


def sigmoid(t: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(0.0 - t, 700.0)))


class ClassScores(Regression):
    """A model with a score for each class. Its weights are `torch.nn.Linear`'s, flattened: class by class.

    Scores and residuals have the classes on their last axis but one, and the rows on their last.
    """

    def scores(self, x: Array, X: Any) -> Array:
        if X.ndim == 2:
            return (x.reshape(-1, self.features) @ X.T).reshape(*x.shape[:-1], self.outputs, -1)
        return x.reshape(*x.shape[:-1], self.outputs, -1) @ X.swapaxes(-1, -2)

    def _mean_gradient(self, x: Array, X: Any, y: Array) -> Array:
        residuals = self.residuals(self.scores(x, X), y)
        summed = (residuals.reshape(-1, len(y)) if X.ndim == 2 else residuals) @ X
        return summed.reshape(x.shape) / y.shape[-1]

    def weighted_gram(self, weights: Array) -> Array:
        """The mean over the rows of weights[i] ⊗ a_i·a_i', for a symmetric matrix over the classes at each row."""
        gram = np.empty((self.outputs, self.features) * 2)
        for first, second in zip(*np.triu_indices(self.outputs), strict=True):
            block = dense(self.X.T @ (self.X * weights[:, first, second, None])) / self.samples
            gram[first, :, second] = gram[second, :, first] = block
        return gram.reshape(self.outputs * self.features, -1)

    def hessian(self, x: Array) -> Array:
        return self.weighted_gram(self.row_curvatures(x)) + self.l2 * np.eye(len(x))

    def hessian_product(self, x: Array) -> Product:
        return self.linearised(x).gradient


class SoftmaxRegression(Classifier, ClassScores):
    """Mean cross-entropy of a softmax over the classes, + l2·|W|²/2. The classes are the labels in sort order.

    The unknowns are a row of weights for each class, as in `torch.nn.Linear`.

    Examples
    --------
    >>> problem = cm.SoftmaxRegression([[1.0], [2.0], [3.0]], ["low", "mid", "high"])
    >>> round(float(np.exp(problem.value(problem.start))), 6)
    3.0
    """

    loss_name, loss_words = "softmax", "the mean cross-entropy over the classes"
    _form_holds = True

    def _targets(self, y: Array) -> Array:
        labels, index = _class_numbers(y)
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise InputError(f"y has {len(labels):,} distinct values; softmax takes from 2 to {MAX_CLASSES:,} classes")
        self.outputs = len(labels)
        return index

    @cached_property
    def steepest(self) -> float:
        """A bound on the curvature anywhere. It is met where two classes compete, and not at zero, where all do."""
        return self.outputs / 2 * (self.spectrum(self.start).greatest - self.l2) + self.l2

    def _batch_form(self) -> Softmax | None:
        return None if self.is_sparse else Softmax(self.X, self.y, self.outputs, self.l2)

    def _is_own(self, y: Array) -> Array:
        return y[..., None, :] == np.arange(self.outputs)[:, None]

    def residuals(self, scores: Array, y: Array) -> Array:
        # The own class's residual is the sum of the others', which keeps its digits however small it is.
        own = self._is_own(y)
        others = np.where(own, 0.0, _softmax(scores))
        return others - own * others.sum(axis=-2, keepdims=True)

    def row_curvatures(self, x: Array) -> Any:
        return _softmax_slopes(_softmax(self.scores(x, self.X)))

    def linearised(self, x: Array) -> Regression:
        return _FrozenSoftmax(self.X, _softmax(self.scores(x, self.X)), self.l2)

    def value(self, x: Array) -> Any:
        scores = self.scores(x, self.X)
        losses = np.logaddexp.reduce(scores, axis=-2) - scores[..., self.y, np.arange(self.samples)]
        return losses.mean(axis=-1) + self.l2 * (x * x).sum(axis=-1) / 2

    def _margins(self, x: Array) -> Array:
        scores = self.scores(x, self.X)
        return (scores[self.y, np.arange(self.samples)] - scores)[~self._is_own(self.y)]

    def _margin_matrix(self) -> Any:
        from scipy.sparse import csr_array, hstack

        rival, row = np.nonzero(~self._is_own(self.y))
        rows = csr_array(self.X)[row]
        signs = [(self.y[row] == label) - (rival == label).astype(float) for label in range(self.outputs)]
        blocks = [csr_array(rows * sign[:, None]) for sign in signs]
        for block in blocks:
            block.eliminate_zeros()
        return hstack(blocks, format="csr")


class _FrozenSoftmax(ClassScores):
    """Softmax's loss to second order round these probabilities. Its targets are the rows' numbers."""

    quadratic = True

    def __init__(self, X: Any, probabilities: Array, l2: float) -> None:
        self.outputs, self._probabilities = len(probabilities), probabilities
        super().__init__(X, np.arange(X.shape[0]), l2)

    def _targets(self, y: Array) -> Array:
        return y

    def residuals(self, scores: Array, y: Array) -> Array:
        chances = np.moveaxis(self._probabilities[:, y], 0, -2)
        return chances * (scores - (chances * scores).sum(axis=-2, keepdims=True))

    def row_curvatures(self, x: Array) -> Any:
        return _softmax_slopes(self._probabilities)

    def linearised(self, x: Array) -> Regression:
        return self


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=-2, keepdims=True))
    return powers / powers.sum(axis=-2, keepdims=True)


def _softmax_slopes(probabilities: Array) -> Array:
    """diag(p) − p·p' for each row. The diagonal is the sum of the rest, so that a common shift is exactly flat."""
    chances, classes = probabilities.T, np.arange(len(probabilities))
    slopes = -chances[:, :, None] * chances[:, None]
    slopes[:, classes, classes] = 0.0
    slopes[:, classes, classes] = -slopes.sum(axis=-1)
    return slopes
