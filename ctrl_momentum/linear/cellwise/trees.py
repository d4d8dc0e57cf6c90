"""Values nested in tuples, named tuples and lists."""

from collections.abc import Callable
from typing import Any


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """The same nesting, with `function` of each value and of those in its place in the other trees."""
    if not isinstance(tree, (tuple, list)):
        return function(tree, *others)
    if others:
        parts = [mapped(function, *branches) for branches in zip(tree, *others, strict=True)]
    else:
        parts = [mapped(function, branch) for branch in tree]
    return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)


def leaves(tree: Any) -> list[Any]:
    """The values, in the order in which `mapped` meets them."""
    if not isinstance(tree, (tuple, list)):
        return [tree]
    return [leaf for branch in tree for leaf in leaves(branch)]
