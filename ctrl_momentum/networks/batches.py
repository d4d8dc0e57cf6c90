"""What is in a batch: which parts go to the model, and which to the loss."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")


class Batch(NamedTuple):
    """`loss(model(*arguments, **keywords), targets)`, on this many `rows`."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    targets: Any
    rows: int


class Reading(NamedTuple):
    """One way to `split` a batch into arguments, keywords and targets, and that way in words."""

    words: str
    split: Callable[[Any], tuple[tuple[Any, ...], dict[str, Any], Any]]

    def __call__(self, raw: Any) -> Batch:
        parts = self.split(raw)
        # Targets have the rows first even where a sequence model's inputs have time first.
        shaped = [tensor for tensor in tensors_in(parts[::-1]) if tensor.ndim]
        return Batch(*parts, rows=len(shaped[0]) if shaped else 1)


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` applied to each tensor in it, however they are nested."""
    import torch

    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (tuple, list):
        return type(value)([map_tensors(function, item) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_tensors(function, item) for item in value)
    if isinstance(value, Mapping):
        mapped = {name: map_tensors(function, item) for name, item in value.items()}
        if type(value) is dict or not hasattr(value, "update"):
            return mapped
        alike: Any = copy.copy(value)
        for name, item in mapped.items():
            alike[name] = item
        return alike
    return value


def tensors_in(value: Any) -> list[Any]:
    import torch

    if isinstance(value, torch.Tensor):
        return [value]
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple | list) else ()
    return [tensor for item in items for tensor in tensors_in(item)]


class Given(NamedTuple):
    """A batch whose inputs and targets the user has already told apart."""

    inputs: Any
    targets: Any


def readings(raw: Any, model: Any) -> Iterator[Reading]:
    """The usual ways to read a batch of this form, the likeliest first."""
    if isinstance(raw, Given):
        yield from _with_targets(raw.inputs, "", lambda batch: batch.inputs, "targets", lambda batch: batch.targets)
    elif isinstance(raw, Mapping):
        yield from _of_mapping(raw, model)
    elif not isinstance(raw, tuple | list):
        yield Reading("loss(model(batch), batch)", lambda batch: ((batch,), {}, batch))
    elif len(raw) <= 2:
        last = len(raw) - 1
        yield from _with_targets(raw[0], "[0]", lambda batch: batch[0], f"batch[{last}]", lambda batch: batch[last])
    else:
        yield Reading("loss(model(*batch[:-1]), batch[-1])", lambda batch: (tuple(batch[:-1]), {}, batch[-1]))
        yield Reading("loss(model(batch[0]), batch[1:])", lambda batch: ((batch[0],), {}, tuple(batch[1:])))
        yield Reading("loss(model(batch[0], *batch[2:]), batch[1])", lambda b: ((b[0], *b[2:]), {}, b[1]))
        yield Reading("loss(model(batch[0]), batch[1])", lambda batch: ((batch[0],), {}, batch[1]))


def _with_targets(
    example: Any, place: str, inputs: Callable[[Any], Any], target_words: str, targets: Callable[[Any], Any]
) -> list[Reading]:
    name = f"batch{place}" if place else "inputs"
    whole = Reading(f"loss(model({name}), {target_words})", lambda b: ((inputs(b),), {}, targets(b)))
    spread = Reading(f"loss(model(*{name}), {target_words})", lambda b: (tuple(inputs(b)), {}, targets(b)))
    named = Reading(f"loss(model(**{name}), {target_words})", lambda b: ((), dict(inputs(b)), targets(b)))
    if isinstance(example, Mapping):
        return [named, whole]
    return [spread, whole] if isinstance(example, tuple) else [whole, spread] if isinstance(example, list) else [whole]


def _of_mapping(raw: Mapping[str, Any], model: Any) -> Iterator[Reading]:
    try:
        accepted = inspect.signature(model.forward).parameters
    except ValueError:
        accepted = {}  # type: ignore[assignment]
    target = next((key for key in _TARGET_KEYS if key in raw), None)
    rest = [key for key in raw if key != target and tensors_in(raw[key])]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    # A model that names the targets, as Hugging Face's do, computes its loss from them.
    named = [key for key in raw if key in accepted or (takes_any and key in rest)]
    for key in dict.fromkeys([target, None]):
        yield from _keyed(named, rest, key)
    if target is None and len(rest) == 2:
        yield from _keyed([], rest[:1], rest[1])


def _keyed(named: list[str], rest: list[str], target: str | None) -> Iterator[Reading]:
    def targets(batch: Any) -> Any:
        return batch if target is None else batch[target]

    def reading(inputs: str, split: Callable[[Any], tuple[tuple[Any, ...], dict[str, Any]]]) -> Reading:
        target_words = "batch" if target is None else f"batch[{target!r}]"
        return Reading(f"loss(model({inputs}), {target_words})", lambda batch: (*split(batch), targets(batch)))

    if named:
        yield reading(
            ", ".join(f"{key}=batch[{key!r}]" for key in named), lambda b: ((), {key: b[key] for key in named})
        )
    for keys in [rest, rest[:1]][: len(rest)]:
        words = ", ".join(f"batch[{key!r}]" for key in keys)
        yield reading(words, lambda b, keys=keys: (tuple(b[key] for key in keys), {}))  # type: ignore[misc]
    yield reading("batch", lambda b: ((b,), {}))
