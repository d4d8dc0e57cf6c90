"""The line of Python that builds a torch optimizer with its groups."""

from typing import Any

from ctrl_momentum.adapters.torch_copies import constructor_arguments, layers


def optimizer_call(optimizer: Any, groups: list[dict[str, Any]], model: Any) -> str | None:
    """A call of its class in terms of `model`, less any default settings. None if the class takes no `lr`."""
    import torch

    kind = type(optimizer)
    defaults = {name: argument.default for name, argument in constructor_arguments(kind).items()}
    if wrapped := list(layers(optimizer))[1:]:
        inner, own = optimizer_call(wrapped[0], groups, model), vars(optimizer)
        changed = [name for name in list(defaults)[1:] if name in own and own[name] != defaults[name]]
        return inner and f"{kind.__name__}({', '.join([inner, *(f'{name}={own[name]!r}' for name in changed)])})"
    if "lr" not in defaults:
        return None
    names = [name for name in groups[0] if name != "params" and name in defaults]
    shared = [name for name in names if all(group[name] == groups[0][name] for group in groups)]
    arguments = [f"{name}={groups[0][name]!r}" for name in shared if name == "lr" or groups[0][name] != defaults[name]]

    def as_dict(group: dict[str, Any]) -> str:
        own = "".join(f", {name!r}: {group[name]!r}" for name in names if name not in shared)
        return f"{{'params': {_members(group['params'], model)}{own}}}"

    tensors = _members(groups[0]["params"], model) if len(groups) == 1 else f"[{', '.join(map(as_dict, groups))}]"
    prefix = "torch.optim." if getattr(torch.optim, kind.__name__, None) is kind else ""
    return f"{prefix}{kind.__name__}({', '.join([tensors, *arguments])})"


def _members(tensors: list[Any], model: Any) -> str:
    """An expression in `model` for a group's tensors."""
    wanted = {id(tensor) for tensor in tensors if tensor.requires_grad}
    for name, layer in model.named_modules():
        if wanted == {id(tensor) for tensor in layer.parameters() if tensor.requires_grad}:
            return f"model.get_submodule({name!r}).parameters()" if name else "model.parameters()"
    names = [name for name, tensor in model.named_parameters() if id(tensor) in wanted]
    expression = f"[p for name, p in model.named_parameters() if name in {names!r}]"
    return expression if len(names) == len(wanted) else f"{expression} + tensors_outside_the_model"
