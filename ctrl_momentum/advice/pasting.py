"""The lines to paste into a framework, each right for the model and the stock loss that it is shown with."""

import contextlib
from typing import Any

from ctrl_momentum.checks import InputError
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.frameworks import FRAMEWORKS, framework_arguments, framework_call, framework_calls
from ctrl_momentum.methods.sgd import KerasSGD, OptaxSGD, TorchSGD
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.regression import Regression

_SQUARED_ERROR = {
    "torch": "torch.nn.MSELoss()",
    "keras": "keras.losses.MeanSquaredError()",
    "optax": "optax.squared_error(scores, y).mean()",
}
_STOCK_LOSSES = {
    "least-squares": _SQUARED_ERROR,
    "mse": _SQUARED_ERROR,
    "logistic": {
        "torch": "torch.nn.BCEWithLogitsLoss()",
        "keras": "keras.losses.BinaryCrossentropy(from_logits=True)",
        "optax": "optax.sigmoid_binary_cross_entropy(scores, y).mean()",
    },
    "softmax": {
        "torch": "torch.nn.CrossEntropyLoss()",
        "keras": "keras.losses.SparseCategoricalCrossentropy(from_logits=True)",
        "optax": "optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()",
    },
}


def belongs_to_framework(kind: type[Method]) -> bool:
    """Whether this is a framework's own optimizer, whose users have that framework's loss."""
    return issubclass(kind, TorchSGD | KerasSGD | OptaxSGD | Preconditioned)


def stock_factor(problem: Problem) -> float:
    """The frameworks' stock loss over this problem's."""
    return 2.0 if getattr(problem, "loss_name", None) == "least-squares" else 1.0


def lines_to_paste(method: Method, problem: Problem) -> dict[str, str]:
    """For each framework, the optimizer that makes the same run as the SGD `method` makes on `problem`.

    On data, that is with the framework's stock loss, and a comment names it. The l2 penalty becomes weight decay.
    """
    if not isinstance(problem, Regression) or getattr(problem, "loss_name", None) not in _STOCK_LOSSES:
        return framework_calls(method)
    settings, factor = framework_arguments(method, "torch"), stock_factor(problem)
    decay = float(f"{factor * (problem.l2 + settings.get('weight_decay', 0.0)):.12g}")
    stock = TorchSGD(**{**settings, "lr": settings["lr"] / factor, "weight_decay": decay})
    lines = {}
    for framework in FRAMEWORKS:
        # Keras's weight decay bypasses the momentum, so there the penalty goes on the layer.
        optimizer = stock.replace(weight_decay=0.0) if framework == "keras" else stock
        with contextlib.suppress(InputError):
            loss, model = _STOCK_LOSSES[problem.loss_name][framework], _model(problem, framework, decay)
            lines[framework] = f"{framework_call(optimizer, framework)}  # with {loss} on {model}"
    return lines


def _model(problem: Any, framework: str, decay: float) -> str:
    """The layer matters as much as the loss: a bias that the problem lacks has a curvature of its own."""
    has_bias = problem.intercept
    if framework == "optax":
        return "scores = X @ w" + " + b" * has_bias
    if framework == "torch":
        return f"torch.nn.Linear({problem.features - has_bias}, {problem.outputs}, bias={has_bias})"
    parts = ("kernel", "bias")[: 1 + has_bias] if decay else ()
    penalties = "".join(f", {part}_regularizer=keras.regularizers.L2({decay / 2!r})" for part in parts)
    return f"keras.layers.Dense({problem.outputs}, use_bias={has_bias}{penalties})"
