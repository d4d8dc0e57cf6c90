"""Lines of a table that are no observations: totals, averages and footnotes."""

import re

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.files.cells import is_text, looks_numeric
from ctrl_momentum.files.table import Table

_TOTAL = r"(?:grand |sub-?)?totals?|totale?s?|totaal|sums?|summe|somme|gesamt\w*"
_STATISTIC = r"mean|average|avg\.?|median|min(?:imum)?|max(?:imum)?|std\.?|st\.? ?dev\.?|sd|count|mittelwert|moyenne"
_SUMMARY = re.compile(rf"({_TOTAL}|{_STATISTIC})( ?\(.*\))?:?", re.I)
_LONGEST_FOOTER = 30
# With fewer rows than this above it, a row could be their sum by chance.
_FEWEST_SUMMED = 4
# A total is often rounded more than its parts. A mean is matched to this share of the spread.
_SUM_TOLERANCE, _MEAN_TOLERANCE = 1e-3, 0.01


def without_footer(table: Table) -> Table:
    """The table less its last lines, as far as they are labelled as summaries or are only a remark."""
    summaries: list[int] = []
    remarks = []
    if not any(map(table.holds_text, table.cells.columns)):
        return table
    for line in table.cells.index[:0:-1][:_LONGEST_FOOTER]:
        row = {column: str(cell).strip() for column, cell in table.cells.loc[line].dropna().items()}
        labels = [column for column in list(row)[:2] if _SUMMARY.fullmatch(row[column])]
        # pandas' describe() has its quartiles above its maximum.
        labels += [0] * bool(summaries and row.get(0) in ("25%", "50%", "75%"))
        # "Average" on many rows is a grade.
        if any((table.cells[column] == table.cells.at[line, column]).sum() == 1 for column in labels):
            summaries.append(line)
        elif _is_remark(table, row):
            remarks.append(line)
        else:
            break
    return table.without(summaries, "totals or other summaries").without(remarks, "a remark under the table")


def _is_remark(table: Table, row: dict[int, str]) -> bool:
    first = next(iter(row.values()), "")
    if not is_text(first) or first.lower() in ("true", "false"):
        return False
    is_alone = len(row) == 1 and len(table.names) > 1
    is_sentence = re.match(r"(sources?|notes?|quelle|generated|exported)\b.*[: ]|[*#©]", first, re.I)
    return is_alone or bool(is_sentence and sum(map(looks_numeric, row.values())) < len(table.names) / 2)


def without_totals(table: Table) -> Table:
    """The table less the rows that the arithmetic shows to be totals: subtotals, or a first or last row."""
    texts = [i for i in range(len(table.names)) if table.holds_text(i) and table.is_text(i)]
    columns = [table.parsed(i)[0] for i in range(len(table.names)) if i not in texts and not table.is_index(i)]
    if not columns:
        return table
    is_labelled = np.zeros(len(table.cells), dtype=bool)
    for column in texts:
        is_labelled |= table.words(column).str.contains(rf"(?i)\b(?:{_TOTAL})\b").fillna(False).to_numpy(dtype=bool)
    is_total = _subtotals(np.column_stack(columns), is_labelled) if is_labelled.any() else is_labelled
    if len(columns) > 1 and len(is_total) > _FEWEST_SUMMED:
        _mark_unlabelled(columns, is_total)
    return table.without(table.cells.index[is_total], "totals or averages of other rows")


def _subtotals(values: Array, is_labelled: Array) -> Array:
    """The labelled rows in which half the numbers are sums: of the rows since the last such row, or of all."""
    is_total, first = np.zeros(len(values), dtype=bool), 0
    overall = np.nansum(values[~is_labelled], axis=0)
    for place in np.flatnonzero(is_labelled).tolist():
        row = values[place]
        candidates = [overall] + [np.nansum(values[first:place], axis=0)] * int(place - first > 1)
        matches = max((np.isclose(row, sums, rtol=_SUM_TOLERANCE, atol=0) & (sums != 0)).sum() for sums in candidates)
        is_total[place] = matches > 0 and 2 * matches >= np.isfinite(row).sum()
        first = place + 1
    return is_total


def _mark_unlabelled(columns: list[Array], is_total: Array) -> None:
    """Mark a first or last row in which every number is its column's sum or mean. Both may stand at the foot."""
    count = len(is_total)
    for places in ([count - 2, count - 1], [count - 1], [0]):
        others = ~is_total
        others[places] = False
        if others.sum() >= _FEWEST_SUMMED and all(_summarises(columns, place, others) for place in places):
            is_total[places] = True


def _summarises(columns: list[Array], place: int, others: Array) -> bool:
    filled = [values for values in columns if np.isfinite(values[place])]

    def is_sum(values: Array) -> bool:
        return bool(np.isclose(values[place], np.nansum(values[others]), rtol=_SUM_TOLERANCE, atol=0))

    def is_mean(values: Array) -> bool:
        known = values[others & np.isfinite(values)]
        return len(known) > 0 and bool(abs(values[place] - known.mean()) <= _MEAN_TOLERANCE * known.std())

    # A row of zeros is the sum and the mean of any centred data.
    return sum(values[place] != 0 for values in filled) > 1 and (all(map(is_sum, filled)) or all(map(is_mean, filled)))
