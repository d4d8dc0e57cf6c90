"""Training logs: the loss at each logged step, or a trajectory."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files import records
from ctrl_momentum.files.arrays import is_array_file, read_dense_array
from ctrl_momentum.files.log_columns import is_counter, is_held_out, loss_column, signals, steps_of
from ctrl_momentum.files.opening import ending, read_text, reading
from ctrl_momentum.files.table import Table, fold, listed, stretches
from ctrl_momentum.files.tables import BINARY_ENDINGS, read_table, table_in


@dataclass(frozen=True, eq=False)
class Log:
    """Losses, or else iterates, at ascending `steps`. A NaN among the `values` was written as one."""

    values: Array
    steps: Array
    is_loss: bool
    notes: tuple[str, ...] = ()

    @property
    def every(self) -> float:
        """The usual number of steps from one row to the next."""
        return float(np.median(np.diff(self.steps))) if len(self.steps) > 1 else 1.0


def read_log(path: str | os.PathLike[str], column: str | None = None, decimal: str | None = None) -> Log:
    """The training loss in a table, JSON, JSON lines, lines of text, TensorBoard events, or a .npy, .npz or .mat file.

    `path` may be the folder of one TensorBoard run. `column` names the loss if need be.
    """
    events = sorted(filter(records.is_event_file, Path(path).expanduser().glob("*")))
    with reading(events[0] if events else path) as file:
        if is_array_file(file):
            array, notes = read_dense_array(file)
            array = np.squeeze(array)
            if array.ndim != 1:
                raise InputError(f"it has shape {array.shape}; a loss has one value a step, so read it as a trajectory")
            return Log(array, np.arange(len(array)), is_loss=True, notes=tuple(notes))
        table = records.events_table(events or [file]) if records.is_event_file(file) else _table(file, column, decimal)
        table = _training_rows(_wide(table))
        place = loss_column(table) if column is None else table.find(column)
        values = table.numbers(place, infinite=True)
        if values is None or not (present := ~np.isnan(values) | table.written_nan(place)).any():
            raise InputError(f"column {table.names[place]!r} holds no numbers; name the loss with --column")
        table.notes.append(f"Read the loss from column {table.names[place]!r}.")
        return _in_order(table, _unmasked(table, values), present, is_loss=True)


def read_trajectory(path: str | os.PathLike[str], decimal: str | None = None) -> Log:
    """Iterates, one row for each step, from a table, or a .npy, .npz or .mat file."""
    with reading(path) as file:
        if is_array_file(file):
            array, notes = read_dense_array(file)
            array = np.atleast_1d(array)
            return Log(array, np.arange(len(array)), is_loss=False, notes=tuple(notes))
        table = read_table(file, decimal)
        columns = {i: table.numbers(i, infinite=True) for i in signals(table) if "loss" not in fold(table.names[i])}
        kept = {i: values for i, values in columns.items() if values is not None}
        if not kept:
            raise InputError("it has no columns of coordinates; if it holds a loss, read it as a log")
        table.notes.append(f"Read the coordinates from {listed(table.names[i] for i in kept)}.")
        present = np.all([~np.isnan(values) | table.written_nan(i) for i, values in kept.items()], axis=0)
        if not present.any():
            raise InputError("every row has a missing value")
        return _in_order(table, np.column_stack(list(kept.values())), present, is_loss=False)


def _table(file: Path, column: str | None, decimal: str | None) -> Table:
    def is_wanted(name: str) -> bool:
        return fold(name) in ("loss", "trainloss", fold(column or "loss")) or (len(name) > 2 and is_counter(name))

    if ending(file) in BINARY_ENDINGS:
        return read_table(file, decimal, is_wanted)
    text = read_text(file)
    if table := records.json_table(text):
        return table
    if ending(file) == ".json":
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not valid JSON ({error}); mend it there, or save it again") from None
        raise InputError("it holds no list of logged values")
    if table := records.pairs_table(text, column, decimal):
        return table
    try:
        return table_in(text, decimal, is_wanted)
    except InputError as error:
        if ending(file) in (".csv", ".tsv"):
            raise
        wanted = repr(column) if column else "a loss"
        raise InputError(f"no lines give {wanted} and its value, and as a table {error}; see --column") from None


def _named(table: Table, *names: str) -> int | None:
    return next((i for i, name in enumerate(table.names) if fold(name) in names), None)


def _wide(table: Table) -> Table:
    """A column for each metric, where MLflow and others write its name beside each value."""
    tag, value = _named(table, "tag", "key", "metric", "metricname", "name"), _named(table, "value", "metricvalue")
    if tag is None or value is None or not table.is_text(tag):
        return table
    tags, counters = table.words(tag).fillna(""), [i for i, name in enumerate(table.names) if is_counter(name)]
    cells = table.cells[counters].set_axis(range(len(counters)), axis=1)
    for place, name in enumerate(tags.unique(), len(counters)):
        cells[place] = table.cells[value].where(tags == name)
    return Table([*(table.names[i] for i in counters), *tags.unique()], cells, table.decimal, notes=table.notes)


def _training_rows(table: Table) -> Table:
    """The table less the rows that a column marks as validation."""
    phase = _named(table, "phase", "split", "mode", "stage", "set")
    if phase is None or not table.is_text(phase):
        return table
    held_out = table.words(phase).fillna("").map(is_held_out).to_numpy(dtype=bool)
    return table if held_out.all() else table.without(table.cells.index[held_out], "validation or test rows")


def _unmasked(table: Table, losses: Array) -> Array:
    """Hugging Face's Trainer logs a NaN loss as 0. Its gradient norm, which it leaves NaN, tells."""
    norm = _named(table, "gradnorm", "train/gradnorm")
    if norm is None:
        return losses
    masked = (losses == 0) & ~np.isfinite(table.parsed(norm)[0]) & table.written_nan(norm).any()
    if masked.any():
        table.notes.append("Took a loss of 0 beside a gradient norm of NaN as NaN, which Hugging Face logs so.")
    return np.where(masked, np.nan, losses)


def _in_order(table: Table, values: Array, present: Array, is_loss: bool) -> Log:
    notes, lines = table.notes, table.cells.index
    steps, values = steps_of(table, present), values[present]
    if len(steps) > 1 and np.isnan(steps[-1]) and not np.isfinite(values[-1]).all():
        # A trainer's last words, such as "Loss is nan, stopping", give no step.
        steps = np.r_[steps[:-1], np.nanmax(steps, initial=0) + 1]
    timed = np.isfinite(steps)
    if (blank := int(np.argmax(present[::-1]))) > 2:
        notes.append(f"The last {blank:,} rows have no loss. If NaN was saved as a blank, as pandas does, it blew up.")
    if len(passed := lines.difference(lines[present][timed])):
        notes.append(f"Passed over line {stretches(passed, 6)}, with no value or no step.")
    steps, values = steps[timed], values[timed]
    if (np.diff(steps) < 0).sum() > len(steps) / 4:
        notes.append("The rows were not in order, so they were sorted by step.")
        order = np.argsort(steps, kind="stable")
        steps, values = steps[order], values[order]
    # After a restart from a checkpoint, what was logged beyond that checkpoint no longer counts.
    stands = steps < np.r_[np.minimum.accumulate(steps[:0:-1])[::-1], np.inf]
    if not stands.all():
        notes.append(f"Where steps were logged again, kept the later rows, in place of {(~stands).sum():,} earlier.")
    return Log(values[stands], steps[stands], is_loss, tuple(notes))
