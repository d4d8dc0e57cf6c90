"""`from_torch` and `from_optax`: any real optimizer as a method."""

import functools
import inspect
from typing import Any

import numpy as np

from ctrl_momentum.adapters.optax_engine import OptaxEngine, is_transformation
from ctrl_momentum.adapters.torch_copies import is_optimizer
from ctrl_momentum.adapters.torch_engine import TorchEngine, require_no_closure
from ctrl_momentum.checks import InputError, import_extra, positive
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.black_box import black_box, trial_moves
from ctrl_momentum.methods.frameworks import from_groups, is_modelled
from ctrl_momentum.methods.sgd import OptaxSGD


def from_torch(optimizer: Any) -> Method:
    """A torch optimizer as a method, with its present settings.

    torch's own SGD, Adam, AdamW and RMSprop give their exact rules, or `ParameterGroups` of them. Any other class
    that steps without a closure gives a `BlackBox`, whose parameters are its constructor's, with `betas` as beta1,
    beta2 and so on. Where its groups differ, `lr` is the greatest rate, and the others keep their ratio to it.

    What the optimizer has already gathered is not read: a run starts at rest. Nor are its hooks or a scheduler, but a
    warm-up that stands at zero gives the rate it is bound for.
    """
    if not is_optimizer(optimizer):
        raise InputError(f"optimizer is {optimizer!r:.60}; give a torch optimizer, or write a Method subclass")
    require_no_closure(optimizer)
    groups = optimizer.param_groups
    if all(group.get("lr") == 0 for group in groups):
        groups = [{**group, "lr": positive("lr", group.get("initial_lr", 0.0))} for group in groups]
    if is_modelled(optimizer):
        return from_groups(optimizer, groups)
    engine = TorchEngine(optimizer, [group.get("lr") for group in groups])
    engine.check()
    return black_box(engine)


def from_optax(transformation: Any, params: Any = None, **settings: Any) -> Method:
    """An optax transformation as a `BlackBox`. JAX's global precision is left as it is.

    Parameters
    ----------
    transformation
        A transformation, whose one parameter is then `scale`, a factor on its updates. Or a function that makes one
        from `settings`, as in `from_optax(optax.lion, learning_rate=0.01)`; its arguments are then the parameters,
        which can be swept and scheduled. `optax.sgd`, given so, is the exact `OptaxSGD`.
    params
        A tree of arrays, for a transformation that treats its leaves or their shapes differently. A problem's
        coordinates fill the leaves in order. By default, they are one vector.
    """
    optax = import_extra("optax", "optax")
    if is_transformation(transformation):
        if settings:
            raise InputError(
                f"{', '.join(settings)} cannot be set on a finished transformation; give the function that makes it, "
                "as in from_optax(optax.lion, learning_rate=0.01)"
            )
        engine = OptaxEngine("Optax", functools.partial(_scaled, transformation), {"scale": 1.0}, params)
    else:
        settings = _with_defaults(transformation, settings)
        name = getattr(transformation, "__name__", "")
        engine = OptaxEngine(name if name.isidentifier() else "Optax", transformation, settings, params)
    if transformation is optax.sgd and _is_plain_sgd(settings):
        return OptaxSGD(settings["learning_rate"], settings["momentum"], settings["nesterov"])
    sample, size = engine.sample()
    trial_moves(sample, engine.parameters, np.ones((2, size)))
    return black_box(engine)


def as_method(optimizer: Any) -> Method:
    """A method as it is, or a framework's optimizer as one."""
    if is_optimizer(optimizer):
        return from_torch(optimizer)
    return from_optax(optimizer) if is_transformation(optimizer) else single(optimizer)


def _scaled(transformation: Any, scale: float) -> Any:
    import optax

    return optax.chain(transformation, optax.scale(scale))


def _with_defaults(factory: Any, settings: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(factory).bind(**settings)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"transformation is {factory!r:.60} ({error}); give an optax transformation, or a function that makes one "
            "and its arguments, as in from_optax(optax.lion, learning_rate=0.01)"
        ) from None
    arguments = bound.signature.parameters.values()
    defaults = {argument.name: argument.default for argument in arguments if argument.default is not argument.empty}
    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()}
    if type(given.get("learning_rate")) is int:
        given["learning_rate"] = float(given["learning_rate"])
    return given | {name: value for name, value in defaults.items() if name not in given}


def _is_plain_sgd(settings: dict[str, Any]) -> bool:
    return not (callable(settings["learning_rate"]) or callable(settings["momentum"]) or settings["accumulator_dtype"])
