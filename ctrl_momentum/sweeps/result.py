"""The result of a sweep, and its file."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.output import write_files
from ctrl_momentum.results import Result, plain, result
from ctrl_momentum.sweeps.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1


@result
class Best(Result):
    """The best cell: its `value`, its place on each axis, and the method with those `settings`.

    `method` is None for a sweep loaded from a file. `works` is false if no cell is stable, or meets the tolerance, so
    that this one is only the least bad.
    """

    value: float
    settings: dict[str, Any]
    index: tuple[int, ...]
    method: Any
    works: bool
    shown = ("value", "works", "settings", "method")


@result
class Sweep(Result):
    """A metric's `values` over `axes`, one array axis for each, in the order given. `plot` draws a heat map."""

    method: str
    problem: str
    metric: str
    axes: dict[str, Array]
    fixed: dict[str, Any]
    values: Array
    _method_at: Callable[[tuple[int, ...]], Any] | None
    _rates: Callable[[], Array | None] | Array | None
    shown = ("method", "problem", "metric", "axes", "fixed", "values")

    @cached_property
    def predicted_rates(self) -> Array | None:
        """The full-batch local rate of each cell, or None if the method or problem has no linear model."""
        return self.values if self.metric == "rate" else self._rates() if callable(self._rates) else self._rates

    @property
    def badness(self) -> Array:
        """The values, turned so that less is better. Unstable cells are worst."""
        values = -self.values if METRICS[self.metric].larger_is_better else self.values
        return np.where(np.isnan(values), np.inf, values)

    def best(self) -> Best:
        """The cell with the best value."""
        index = tuple(map(int, np.unravel_index(np.argmin(self.badness), self.values.shape)))
        settings = {name: plain(values[i]) for (name, values), i in zip(self.axes.items(), index, strict=True)}
        value = float(self.values[index])
        works = {"rate": value < 1, "gain_margin": value > 1}.get(self.metric, self.badness[index] < np.inf)
        return Best(value, settings, index, self._method_at and self._method_at(index), bool(works))

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with one row for each cell: a column for each axis, then the metric."""
        import pandas as pd

        columns = dict(zip(self.axes, np.meshgrid(*self.axes.values(), indexing="ij"), strict=True))
        return pd.DataFrame({name: column.ravel() for name, column in {**columns, self.metric: self.values}.items()})

    def to_bytes(self) -> bytes:
        """The contents of the .npz file."""
        header = {name: plain(getattr(self, name)) for name in ("method", "problem", "metric", "axes", "fixed")}
        arrays: dict[str, Any] = {"format": FORMAT, "header": json.dumps(header), "values": self.values}
        if self.metric != "rate" and (rates := self.predicted_rates) is not None:
            arrays["predicted_rates"] = rates
        stream = io.BytesIO()
        np.savez(stream, **arrays)
        return stream.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .npz file, which `load_sweep` reads. A file of the user's own is never replaced."""
        write_files({Path(path): self.to_bytes()})


def load_sweep(path: str | os.PathLike[str]) -> Sweep:
    """A sweep that `Sweep.save` wrote. Loading runs no code."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        if arrays["format"] != FORMAT:
            raise InputError(
                f"its format is {arrays['format']}, and this version reads {FORMAT}; upgrade ctrl_momentum"
            )
        header, values, rates = json.loads(arrays["header"].item()), arrays["values"], arrays.get("predicted_rates")
        axes = {name: np.array(axis) for name, axis in header.pop("axes").items()}
        if header["metric"] not in METRICS or values.shape != tuple(map(len, axes.values())):
            raise InputError("its values do not match its axes and metric")
        return Sweep(**header, axes=axes, values=values, _method_at=None, _rates=rates)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a saved sweep: {error}") from None
