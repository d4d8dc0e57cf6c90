"""What every result can do: print, show in a notebook, turn into JSON values, and plot."""

import dataclasses
import html
import json
import math
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def result(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that keeps `Result`'s repr and compares by identity."""
    return dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)


class Result:
    """Base of all results.

    `shown` names the attributes that the repr and the notebook table list. `to_dict` holds those and
    the ones in `stored`.
    """

    shown: ClassVar[tuple[str, ...]] = ()
    stored: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: NaN and infinity become None, a complex number [real, imaginary]."""
        return {name: plain(getattr(self, name)) for name in (*self.shown, *self.stored)}

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw on the matplotlib axes `ax`, or on a new figure, and return the axes."""
        from ctrl_momentum.plots import draw

        return draw(self, ax, **options)

    def __repr__(self) -> str:
        width = max(map(len, self.shown))
        rows = (f"  {name:<{width}}  {readable(getattr(self, name))}" for name in self.shown)
        return "\n".join([type(self).__name__, *rows])

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', name)}{cell('td', html.escape(readable(getattr(self, name))))}</tr>"
            for name in self.shown
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"


def to_json(outcome: Result, omit: tuple[str, ...] = (), **extra: Any) -> str:
    """A result as JSON, with the format number."""
    values = {name: getattr(outcome, name) for name in (*outcome.shown, *outcome.stored) if name not in omit}
    return json.dumps(plain({"format": 1, **values, **extra}), indent=2, allow_nan=False)


def plain(value: Any) -> Any:
    """Convert `value` to what `json.dumps` accepts with `allow_nan=False`."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return plain([value.real, value.imag])
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else repr(value)


def readable(value: Any) -> str:
    """One line of text for `value`."""
    if isinstance(value, Result):
        return _pairs({name: getattr(value, name) for name in value.shown})
    if isinstance(value, dict):
        return _pairs(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return readable(value.tolist()) if value.size <= 8 else f"array of shape {value.shape}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(readable, value))}]"
    if isinstance(value, complex):
        return f"{value:.6g}" if value.imag else f"{value.real:.6g}"
    if isinstance(value, float):
        # Six digits would show a rate of 0.9999999 as 1, which reads as unstable.
        return f"{value:.15g}" if 1e-14 < abs(1 - value) < 1e-5 else f"{value:.6g}"
    return str(value)


def _pairs(values: "Mapping[str, Any]") -> str:
    return ", ".join(f"{name} {readable(value)}" for name, value in values.items())
