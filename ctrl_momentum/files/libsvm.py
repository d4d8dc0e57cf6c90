"""LIBSVM's sparse format: a line for each row, with the target and then index:value pairs."""

import re
from typing import Any, NoReturn

import numpy as np

from ctrl_momentum.checks import Array, InputError

MAX_FEATURES = 20_000_000
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ROW = re.compile(rf"{_NUMBER}(?:\s++\d{{1,9}}:{_NUMBER})*+")
_ASIDE = re.compile(r"#.*|\bqid:\S+")
# Enough to reach past a title and rows with no feature.
_SAMPLE_CHARACTERS = 20_000


def is_libsvm(text: str) -> bool:
    """Whether most of the first lines are a label and index:value pairs. A time of day has a second colon or ends
    in a separator, and a table has other cells beside it."""
    lines = [line for line in _ASIDE.sub("", text[:_SAMPLE_CHARACTERS]).splitlines() if ":" in line]
    pairs = rf"\s*{_NUMBER}(,\d+)*(\s+\d+:[^\s:]*)+(\s+\d+)?\s*"
    return 2 * sum(bool(re.fullmatch(pairs, line)) for line in lines) > len(lines)


def read_libsvm(text: str) -> tuple[Any, Array, list[str], list[str]]:
    """The features as a sparse matrix, the targets, the features' names, which are their indices, and notes."""
    from scipy.sparse import csr_array

    numbered = [(number, line.strip()) for number, line in enumerate(_ASIDE.sub("", text).splitlines(), 1)]
    numbered = [(number, line) for number, line in numbered if line]
    top = next((place for place, (_, line) in enumerate(numbered) if re.match(rf"{_NUMBER}(\s|,|$)", line)), 0)
    notes = [f"Passed over line {number}, above the values." for number, _ in numbered[:top]]
    line_numbers, lines = zip(*numbered[top:], strict=True)
    for number, line in numbered[top:]:
        if not _ROW.fullmatch(line):
            _refuse(number, line)
    counts = np.array([line.count(":") for line in lines])
    numbers = np.fromstring(" ".join(lines).replace(":", " "), sep=" ")
    row_starts = np.r_[0, np.cumsum(counts)]
    target_places = 2 * row_starts[:-1] + np.arange(len(lines))
    indices, values = np.delete(numbers, target_places).reshape(-1, 2).T
    first, last = int(indices.min(initial=1)), int(indices.max(initial=1))
    if last > MAX_FEATURES:
        raise InputError(f"it has a feature numbered {last:,}; the limit is {MAX_FEATURES:,}")
    X = csr_array((values, (indices - first).astype(int), row_starts), shape=(len(lines), last + 1 - first), copy=True)
    X.sum_duplicates()
    if (repeats := np.diff(X.indptr) < counts).any():
        raise InputError(f"line {line_numbers[repeats.argmax()]} gives one index twice; keep one of the two")
    return X, numbers[target_places], list(map(str, range(first, last + 1))), notes


def _refuse(number: int, line: str) -> NoReturn:
    target, *pairs = line.split()
    odd = next((pair for pair in pairs if not re.fullmatch(rf"\d{{1,9}}:{_NUMBER}", pair)), target)
    raise InputError(
        f"line {number}: {odd[:40]!r} does not fit the LIBSVM format, which is one number and then index:value "
        "pairs, with a point as the decimal mark"
    )
