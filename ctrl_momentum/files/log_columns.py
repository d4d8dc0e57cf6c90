"""Which column of a training log is the training loss, and which counts the steps."""

import functools
import re

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.table import Table, listed

_HELD_OUT = {
    *("val", "valid", "validation", "validate", "validating", "dev", "heldout"),
    *("test", "testing", "eval", "evaluation"),
}
# Words beside "loss" that still leave it the whole training loss, and words that make it something else.
_PLAIN = {
    *("train", "training", "trn", "tr", "step", "batch", "epoch", "iter"),
    *("total", "avg", "average", "mean", "metrics"),
}
#: What some trainers call the training loss, with no "loss" in it.
BARE_LOSS_NAMES = ("train", "trl")
_NOT_A_LOSS = {"min", "max", "scale", "scaler", "std", "best", "weight"}
_OWNERS = {"train", "trainer", "training", "num", "n", "total", "current", "optimizer"}
# Counters, the likeliest to count the optimizer's steps first. Weights & Biases' `_step` counts calls to its logger.
_COUNTERS = (
    *("global step", "global steps", "step", "steps", "iteration", "iterations", "iter", "iters", "it", "itr"),
    *("update", "updates", "_step", "batch", "batch idx", "epoch", "epochs"),
)
_TIMES = {"wall time", "walltime", "time", "timestamp", "runtime"}
# A counter that stands still on more rows than this leaves, as an epoch does, is no clock.
_LEAST_MOVING = 0.7


@functools.lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    """The words of a name. Weights & Biases puts the run's name and a dash before it."""
    own = name.rpartition(" - ")[2]
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]+", own))


@functools.lru_cache(4096)
def is_held_out(name: str) -> bool:
    return not _HELD_OUT.isdisjoint(_words(name))


def _counter_name(name: str) -> str:
    return name if name == "_step" else " ".join(word for word in _words(name) if word not in _OWNERS)


@functools.lru_cache(4096)
def is_counter(name: str) -> bool:
    return _counter_name(name) in _COUNTERS


def signals(table: Table) -> list[int]:
    """The columns that are neither clocks nor an index."""
    return [
        column
        for column, name in enumerate(table.names)
        if not (is_counter(name) or _counter_name(name) in _TIMES or table.is_index(column))
    ]


def loss_column(table: Table) -> int:
    """The plainest name for a training loss; among such, the column with the most rows."""
    words = {column: set(_words(table.names[column])) for column in signals(table)}
    usable = [column for column in words if not words[column] & _NOT_A_LOSS and table.cells[column].notna().any()]
    training = [column for column in usable if not words[column] & _HELD_OUT]
    losses = [column for column in training if "loss" in table.names[column].lower()]
    losses = [column for column in losses if not re.match("val|test|eval", table.names[column].lower())]
    plain = [column for column in losses if words[column] - _PLAIN in ({"loss"}, {"losses"}, {"trainloss"})]

    def merit(column: int) -> tuple[int, ...]:
        preferred = ({"total"}, {"train", "training"}, {"step", "batch", "iter"})
        return table.cells[column].count(), *(bool(words[column] & marks) for marks in preferred)

    best = [column for column in plain if merit(column) == max(map(merit, plain))]
    numeric = [column for column in training if not table.is_text(column)]
    for choices in (
        best,
        losses,
        [column for column in training if table.names[column].lower() in ("value", *BARE_LOSS_NAMES)],
        numeric,
    ):
        if len(choices) == 1 and (choices is best or choices is losses or not losses):
            return choices[0]
    names = [table.names[column] for column in best or losses] or table.names
    raise InputError(f"it is not clear which column is the loss; name one of {listed(names, 12)} with --column")


def steps_of(table: Table, present: Array) -> Array:
    """The step of each row that is `present`, and NaN where it is not known. A note says how they were counted."""
    named = [(_COUNTERS.index(_counter_name(name)), i) for i, name in enumerate(table.names) if is_counter(name)]
    counts = {column: table.parsed(column)[0][present] for _, column in sorted(named)}
    epochs = next((count for column, count in counts.items() if "epoch" in _words(table.names[column])), None)
    for column, count in counts.items():
        is_epoch, name = "epoch" in _words(table.names[column]), table.names[column]
        known = count[np.isfinite(count)]
        is_moving = np.count_nonzero(np.diff(known)) >= _LEAST_MOVING * (len(known) - 1)
        if 2 * len(known) <= len(count) or not is_moving or (known % 1).any():
            continue
        if is_epoch:
            table.notes.append("Counted each epoch as one step, which it is only with the full batch.")
        elif _starts_afresh(count, epochs):
            table.notes.append(f"Column {name!r} starts again in each epoch, so its counts were added up.")
            moves = np.diff(count)
            return count[0] + np.r_[0, np.cumsum(np.where(moves > 0, moves, np.median(moves[moves > 0])))]
        return count
    if table.has_header and len(table.names) > 1:
        table.notes.append("No column counts the steps, so each row was taken as one.")
    return np.arange(present.sum(), dtype=float)


def _starts_afresh(count: Array, epochs: Array | None) -> bool:
    """Whether the counter goes back with each new epoch, and not because the run was resumed from a checkpoint."""
    returns = np.flatnonzero(np.diff(count) < 0) + 1
    if not len(returns) or not np.isfinite(count).all():
        return False
    if epochs is not None:
        return bool((epochs[returns] > epochs[returns - 1]).all())
    return 1 < len(returns) < len(count) / 2 and np.ptp(count[returns]) == 0 and np.ptp(count[returns - 1]) == 0
