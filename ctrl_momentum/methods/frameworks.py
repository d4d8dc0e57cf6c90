"""Read the PyTorch optimizers whose rules are known, and write a tuning as PyTorch, Keras or optax arguments."""

import contextlib
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.methods.adaptive import Adam, AdamW, RMSprop
from ctrl_momentum.methods.base import Method, single, unchecked
from ctrl_momentum.methods.calling import Oracle, bind
from ctrl_momentum.methods.equivalence import momentum_form
from ctrl_momentum.methods.groups import ParameterGroups
from ctrl_momentum.methods.sgd import KerasSGD, OptaxSGD, TorchSGD

_SGD: dict[str, Any] = {"torch": TorchSGD, "keras": KerasSGD, "optax": OptaxSGD}
FRAMEWORKS = tuple(_SGD)
# Keras's own default. Its epsilon acts up to 32 times as strongly in the first steps, which at this size is still
# far below any gradient that matters.
_KERAS_EPSILON = 1e-7
# Rules with the same transfer function can differ only in how they start, which shows within a few steps.
_STEPS_COMPARED = 8


def from_groups(optimizer: Any, groups: list[dict[str, Any]]) -> Method:
    """The rule of an optimizer that `is_modelled`, were these its groups."""
    methods = tuple(read_group(optimizer, group) for group in groups)
    if len(set(methods)) == 1:
        return methods[0]
    members = [[tensor for tensor in group["params"] if tensor.requires_grad] for group in groups]
    sizes = tuple(sum(tensor.numel() for tensor in tensors) for tensors in members)
    return ParameterGroups(methods, sizes, members=tuple(frozenset(map(id, tensors)) for tensors in members))


def read_group(optimizer: Any, group: dict[str, Any]) -> Method:
    """The rule of one group of an optimizer that `is_modelled`. Its rate may be zero, as a warm-up's is at first."""
    rate = float(group["lr"])
    return unchecked(_TORCH_READERS[type(optimizer).__name__]({**group, "lr": rate or 1.0}), lr=rate)


def is_modelled(optimizer: Any) -> bool:
    """Whether a torch optimizer's rule is one of this package's. A subclass may have changed it."""
    kind = type(optimizer)
    if not kind.__module__.startswith("torch.optim") or kind.__name__ not in _TORCH_READERS:
        return False
    return not any(group.get(name) for group in optimizer.param_groups for name in ("maximize", "amsgrad", "centered"))


def _floats(group: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: float(group[name]) for name in ("lr", "weight_decay", *names)}


def _read_adam(group: dict[str, Any], decoupled: bool = False) -> Method:
    beta1, beta2 = map(float, group["betas"])
    kind = AdamW if decoupled or group.get("decoupled_weight_decay") else Adam
    return kind(beta1=beta1, beta2=beta2, **_floats(group, "eps"))


_TORCH_READERS: dict[str, Any] = {
    "SGD": lambda group: TorchSGD(nesterov=group["nesterov"], **_floats(group, "momentum", "dampening")),
    "Adam": _read_adam,
    "AdamW": lambda group: _read_adam(group, decoupled=True),
    "RMSprop": lambda group: RMSprop(**_floats(group, "alpha", "eps", "momentum")),
}


def framework_arguments(method: Method, framework: str) -> dict[str, Any]:
    """Keyword arguments that make the SGD (or Adam) of "torch", "keras" or "optax" run `method`.

    Its gradient is then taken at the same points as `method`'s. Where no arguments can do that, it is refused.

    Examples
    --------
    >>> cm.framework_arguments(cm.Nesterov(0.1, 0.9), "keras")
    {'learning_rate': 0.1, 'momentum': 0.9, 'nesterov': True}
    """
    one_of("framework", framework, FRAMEWORKS)
    if isinstance(single(method), Adam):
        return _adam_arguments(method, framework)
    decay = method.parameters.get("weight_decay", 0.0)
    if decay and isinstance(method, KerasSGD) != (framework == "keras") and method.parameters["momentum"]:
        raise InputError(
            f"weight_decay = {decay:g} cannot be carried to {framework}: Keras applies it outside the "
            "momentum, torch and optax inside. Put it in the loss as an l2 term"
        )
    if isinstance(method, TorchSGD) and framework == "torch":
        arguments = {**method.parameters, "nesterov": method.nesterov and method.momentum > 0}
    else:
        arguments = _sgd_arguments(method, framework, decay)
    momentum = arguments["momentum"]
    if momentum < 0 or decay < 0 or (momentum > 1 and framework == "keras"):
        allowed = "from 0 to 1" if framework == "keras" else "of 0 or more"
        raise InputError(
            f"{framework}'s SGD takes a momentum {allowed} and no negative weight decay, but {method} needs "
            f"{momentum:g} and {decay:g}"
        )
    if not _runs_alike(method, _SGD[framework](**arguments)):
        raise InputError(
            f"no setting of {framework}'s SGD makes the same run as {method}, which starts its momentum or applies "
            "its weight decay in another way"
        )
    return {name: value for name, value in arguments.items() if value}


def _sgd_arguments(method: Method, framework: str, decay: float) -> dict[str, Any]:
    form = momentum_form(method.replace(weight_decay=0.0) if decay else method)
    nesterov = form.gamma != 0 and math.isclose(form.gamma, form.beta, rel_tol=1e-9)
    if form.beta < 0 or (form.gamma and not nesterov):
        raise InputError(
            f"{framework}'s SGD offers β ≥ 0 with γ = 0 or γ = β, but {type(method).__name__} has "
            f"β = {form.beta:.6g}, γ = {form.gamma:.6g}; design(family='torch') finds the best that it can run"
        )
    step = "lr" if framework == "torch" else "learning_rate"
    return {step: form.step_size, "momentum": form.beta, "nesterov": nesterov, "weight_decay": decay}


def _runs_alike(first: Method, second: Method) -> bool:
    """Whether two linear rules, started at rest and given the same gradients, ask for them at the same points."""

    def queries(method: Method) -> list[float]:
        asked: list[float] = []

        def gradient(point: Array) -> Array:
            asked.append(point.item())
            return np.cos([float(len(asked))]) / step

        state, update = method.start(np.ones(1)), bind(method, Oracle(gradient))
        for k in range(_STEPS_COMPARED):
            state = update(state, k)
        return asked

    step = getattr(second, str(second.step_name()))
    return bool(np.allclose(queries(first), queries(second), rtol=1e-8, atol=1e-8))


def _adam_arguments(adam: Any, framework: str) -> dict[str, Any]:
    if adam.weight_decay and not isinstance(adam, AdamW) and framework != "torch":
        raise InputError(f"{framework}'s Adam has no coupled weight decay; use AdamW, or an l2 term in the loss")
    if framework == "keras" and adam.eps > _KERAS_EPSILON:
        raise InputError(
            f"Keras adds its epsilon before the bias correction, so none makes the run of eps = {adam.eps:g}; "
            f"only up to {_KERAS_EPSILON:g} is the difference negligible"
        )
    arguments = {
        "torch": {"lr": adam.lr, "betas": (adam.beta1, adam.beta2), "eps": adam.eps},
        "keras": {"learning_rate": adam.lr, "beta_1": adam.beta1, "beta_2": adam.beta2, "epsilon": adam.eps},
        "optax": {"learning_rate": adam.lr, "b1": adam.beta1, "b2": adam.beta2, "eps": adam.eps},
    }[framework]
    if adam.weight_decay or isinstance(adam, AdamW):
        arguments["weight_decay"] = adam.weight_decay
    return arguments


def framework_calls(method: Method) -> dict[str, str]:
    """`framework_call` for each framework that can run `method`."""
    calls = {}
    for framework in FRAMEWORKS:
        with contextlib.suppress(InputError):
            calls[framework] = framework_call(method, framework)
    return calls


def framework_call(method: Method, framework: str) -> str:
    """The line of Python that builds `method` in a framework.

    Examples
    --------
    >>> cm.framework_call(cm.HeavyBall(0.1, 0.9), "torch")
    'torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)'
    """
    arguments = framework_arguments(method, framework)
    name = "AdamW" if isinstance(method, AdamW) else "Adam" if isinstance(method, Adam) else "SGD"
    chained = arguments.pop("weight_decay", 0.0) if (framework, name) == ("optax", "SGD") else 0.0
    listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    call = {
        "torch": f"torch.optim.{name}(model.parameters(), {listed})",
        "keras": f"keras.optimizers.{name}({listed})",
        "optax": f"optax.{name.lower()}({listed})",
    }[framework]
    return f"optax.chain(optax.add_decayed_weights({chained!r}), {call})" if chained else call
