"""The line of Python that builds a torch optimizer with its groups."""

import inspect
from typing import Any


def optimizer_call(kind: type, groups: list[dict[str, Any]], model: Any) -> str:
    """A call of `kind`, in terms of `model`. Settings that are at their defaults are left out."""
    import torch

    defaults = {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}
    takes_any = any(item.kind is item.VAR_KEYWORD for item in inspect.signature(kind).parameters.values())
    if takes_any:
        # A subclass that passes its arguments on takes those of its parents.
        for parent in kind.__mro__[1:-2]:
            defaults = {name: item.default for name, item in inspect.signature(parent).parameters.items()} | defaults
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
