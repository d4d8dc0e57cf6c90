"""What trainers write besides tables, read into a `Table`: JSON, JSON lines, lines of text and TensorBoard events."""

import collections
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ctrl_momentum.checks import InputError, import_extra
from ctrl_momentum.files.cells import find_decimal
from ctrl_momentum.files.log_columns import BARE_LOSS_NAMES, is_counter, is_held_out
from ctrl_momentum.files.table import Table, fold, stretches

#: Each record by its line, or by its place in the file.
Records = dict[int, dict[str, Any]]

_VALUE = r"[+\-−]?(?:(?:\d+(?:[.,]\d+)*|\.\d+)(?:e[+-]?\d+)?|(?:nan|inf(?:inity)?)\b)"
_PAIR = re.compile(
    r"(?<![\w./@-])(?:([a-z]++) )?(?!is )([a-z_][\w/.@-]*+)['\"]?(?:[ \t]*+[:=][ \t]*+| is | ++|(?=\[))"
    rf"(?:[\['\"#] *+|tensor\(\[?|np\.float\d\d\()?({_VALUE})",
    re.I,
)
# A word that heads what follows, as against one that is part of a name, as in "val acc" or "val_acc".
_PHASE = re.compile(
    r"\b(train(?:ing)?|val(?:id(?:at(?:e|ion|ing))?)?|test(?:ing)?|eval(?:uation)?)\b"
    r"(?= *[:|\[\]>)\t]| +[-\d]| (?:set|epoch|step|iter|phase|result))",
    re.I,
)
_HEADING = re.compile(r"\b(training|validation|validating|testing|evaluation)\W*$", re.I)
# How llm.c and nanoGPT's kin open a line: "s:10 trl:3.5" and "10 train 3.5".
_LEADING_STEP = re.compile(r"(?:s:)?(\d+) (?=trl:|train [\dn])")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Enough to reach past a preamble of settings, or of source code.
_SAMPLE_CHARACTERS = 300_000
_SAMPLE_RECORDS = 200


def _table(records: Records, notes: list[str], decimal: str = ".") -> Table:
    cells = pd.DataFrame(list(records.values()), index=list(records)).dropna(how="all")
    if cells.empty:
        raise InputError("it holds no logged numbers")
    return Table(list(cells.columns), cells.set_axis(range(cells.shape[1]), axis=1), decimal, notes=notes)


def _flat(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The single values of a record, with nested names joined. NaN is spelt out, to tell it from a gap."""
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        elif isinstance(value, int | float | str):
            yield prefix + name, value if value == value else "nan"


def json_table(text: str) -> Table | None:
    """The records of a JSON document or of JSON lines; None if the text is neither."""
    with contextlib.suppress(ValueError, RecursionError):
        if rows := _rows_of(json.loads(text)):
            return _table({place: dict(_flat(row)) for place, row in enumerate(rows, 1)}, [])
    if not re.search(r'^\s*\{"', text[:_SAMPLE_CHARACTERS], re.M):
        return None
    records, others = {}, []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            records[number] = dict(_flat(json.loads(line.rstrip(" ,"))))
        except (ValueError, AttributeError, RecursionError):
            others += [number] * bool(line.strip())
    if len(records) <= len(others):
        return None
    return _table(records, [f"Passed over line {stretches(others)}, which is no JSON record."] if others else [])


def _rows_of(document: Any) -> list[Mapping[str, Any]]:
    """The history in a JSON document: Hugging Face's list of records, Keras's lists by name, or TensorBoard's rows."""
    if isinstance(document, Mapping):
        lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
        series = {name: value for name, value in lists.items() if not isinstance(value[0], Mapping | list)}
        nested = [_rows_of(value) for name, value in document.items() if name not in series]
        length = max(map(len, series.values()), default=0)
        by_name: Any = [
            {name: value[i] for name, value in series.items() if len(value) == length} for i in range(length)
        ]
        return max([*nested, by_name], key=len)
    if not isinstance(document, list):
        return []
    if all(isinstance(row, list) and len(row) in (2, 3) for row in document):
        return [dict(zip(("wall_time", "step", "value")[-len(row) :], row, strict=True)) for row in document]
    return [row if isinstance(row, Mapping) else {"value": row} for row in document]


def pairs_table(text: str, column: str | None, decimal: str | None) -> Table | None:
    """The `name value`, `name: value` and `name=value` pairs of each line; None unless a loss, or `column`, recurs."""
    if max(_recurring(text[:_SAMPLE_CHARACTERS], column), default=0) < 2 and not _ends_in_pairs(text, column):
        return None
    records: Records = {}
    counters: dict[str, str] = {}
    spellings: dict[str, str] = {}
    heading = ""
    for number, line in enumerate(re.split(r"\r\n?|\n", _COLOUR.sub("", text)), 1):
        pairs = _pairs(heading + line.replace("\u00a0", " "))
        # A phase may be announced on a line of its own, which then heads the next.
        if line.strip():
            announced = _HEADING.search(line)
            heading = f"{announced[1]}: " if announced else ""
        # Keras announces each epoch on a line of its own.
        if pairs and all(map(is_counter, pairs)):
            counters = pairs
        elif any(_is_wanted(name, column) for name in pairs):
            records[number] = counters | {spellings.setdefault(name.lower(), name): pairs[name] for name in pairs}
            counters = counters if is_held_out(next(iter(pairs))) else {}
    first = itertools.islice(records.values(), _SAMPLE_RECORDS)
    losses = [value for pairs in first for name, value in pairs.items() if _is_wanted(name, column)]
    return _table(records, [], decimal or find_decimal(losses, ","))


@functools.lru_cache(4096)
def _is_wanted(name: str, column: str | None) -> bool:
    if column is not None:
        return fold(name) == fold(column)
    return "loss" in name.lower() or name in BARE_LOSS_NAMES


def _recurring(text: str, column: str | None) -> list[int]:
    hint = re.compile("loss|train |trl" if column is None else re.escape(column.strip().rpartition(" ")[2]), re.I)
    lines = filter(hint.search, _COLOUR.sub("", text).splitlines())
    names = (name for line in lines for name in _pairs(line) if _is_wanted(name, column))
    return list(collections.Counter(names).values())


def _ends_in_pairs(text: str, column: str | None) -> bool:
    return max(_recurring(text[-_SAMPLE_CHARACTERS:], column), default=0) >= 2


def _pairs(line: str) -> dict[str, str]:
    """A loss keeps the word before it, as in "val loss", or is marked by the line's phase, as in "Test: loss"."""
    pairs: dict[str, str] = {}
    for match in _PAIR.finditer(line):
        before, name, value = match.groups()
        if "loss" in name.lower():
            name = f"{before} {name}" if before else name
            phases = _PHASE.findall(line, 0, match.start(2))
            if phases and is_held_out(phases[-1]) and not is_held_out(name) and "train" not in name.lower():
                name = f"heldout {name}"
        pairs.setdefault(name, value)
    if step := _LEADING_STEP.match(line):
        pairs.setdefault("step", step[1])
    return pairs


def is_event_file(file: Path) -> bool:
    return "tfevents" in file.name.lower()


def events_table(files: list[Path]) -> Table:
    """The scalars of one run's TensorBoard event files, with a column for each tag."""
    loading = import_extra("tensorboard.backend.event_processing.event_file_loader", "tensorboard")
    tensors = import_extra("tensorboard.util.tensor_util", "tensorboard")
    rows: list[dict[str, Any]] = []
    for file in files:
        for event in loading.LegacyEventFileLoader(str(file)).Load():
            for entry in event.summary.value:
                # PyTorch writes a plain number, and Keras a tensor with no axes.
                if entry.HasField("simple_value"):
                    value = entry.simple_value
                elif entry.metadata.plugin_data.plugin_name in ("scalars", "") and _is_number(entry.tensor):
                    value = tensors.make_ndarray(entry.tensor).item()
                else:
                    continue
                if not rows or rows[-1]["step"] != event.step or entry.tag in rows[-1]:
                    rows.append({"step": event.step})
                rows[-1].setdefault(entry.tag, value if value == value else "nan")
    return _table(dict(enumerate(rows, 1)), [])


def _is_number(tensor: Any) -> bool:
    # TensorFlow's codes for float32 and float64.
    return tensor.dtype in (1, 2) and not tensor.tensor_shape.dim
