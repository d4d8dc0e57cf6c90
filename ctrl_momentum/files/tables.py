"""Read CSV, TSV, xlsx and Parquet files into a `Table`."""

import io
import itertools
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from ctrl_momentum.checks import InputError, one_of
from ctrl_momentum.files.cells import find_decimal, looks_numeric
from ctrl_momentum.files.layout import Layout, Rows, Wanted, find_layout, find_separator, split
from ctrl_momentum.files.opening import MAX_BYTES, ending, read_bytes, read_text
from ctrl_momentum.files.summaries import without_footer
from ctrl_momentum.files.table import Table, listed

MAX_WORKBOOK_BYTES = 500 * 1024**2
MAX_COLUMNS = 50_000
_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
_UNREAD = (".xls", ".ods", ".pkl", ".pickle", ".zip", ".feather", ".npy", ".npz", ".mat")
#: The endings of files that are not text.
BINARY_ENDINGS = (*_WORKBOOKS, *_PARQUET, *_UNREAD)
# The layout is judged on the first lines: fewer of them if they are long, but enough to outnumber a title.
_SAMPLE_LINES, _SAMPLE_BYTES, _FEWEST_LINES = 200, 1_000_000, 12
# Under this size, pandas is done before Arrow's threads have started.
_LARGE_BYTES = 4_000_000
_PLAIN_CELL = re.compile(r"-?\d+(\.\d*)?(e[+-]?\d+)?|true|false", re.I)
# pandas' own list would take the label "None" for a gap, and hide a log's "nan".
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "?"]


def read_table(file: Path, decimal: str | None = None, wanted: Wanted | None = None) -> Table:
    """The table in `file`. A name that is `wanted` helps to find the header. Call it inside `reading`."""
    kind = ending(file)
    if kind in (*_UNREAD, ".json"):
        raise InputError(f"{kind} files are not read as tables; save it as CSV, .xlsx or Parquet")
    if kind in _PARQUET:
        return _read_parquet(read_bytes(file))
    if kind in _WORKBOOKS:
        return _read_workbook(read_bytes(file), _checked(decimal), wanted)
    return table_in(read_text(file), decimal, wanted)


def _checked(decimal: str | None) -> str | None:
    return decimal if decimal is None else one_of("decimal", decimal, (".", ","))


def table_in(text: str, decimal: str | None = None, wanted: Wanted | None = None) -> Table:
    """The table in the text of a CSV or TSV file."""
    content = text.encode()
    lines = _first_lines(content)
    if not any(line.strip(" \t\n,;|") for line in lines):
        raise InputError("it holds no rows of numbers")
    separator = find_separator(lines)
    # NumPy's savetxt puts a # before its header.
    rows = split([line.removeprefix("# ") for line in lines], separator)
    layout = find_layout(rows, wanted)
    if layout.width > MAX_COLUMNS:
        raise InputError(f"it has {layout.width:,} columns; the limit is {MAX_COLUMNS:,}")
    body = rows[layout.first :]
    decimal = _checked(decimal) or find_decimal((cell for row in body for cell in row[:200]), separator)
    cells = _plain_numbers(content, separator, decimal, layout, body)
    if cells is None:
        cells = _any_cells(content, separator, decimal, layout, body)
    if '"' in text:
        _refuse_swallowed_rows(cells, separator, layout)
    return _tidy(rows, layout, cells, decimal, [])


def _plain_numbers(content: bytes, separator: str, decimal: str, layout: Layout, body: Rows) -> pd.DataFrame | None:
    """The cells of a large file that is nothing but full rows of numbers, which Arrow reads on every core; or None."""
    is_plain = all(len(row) == layout.width and all(map(_PLAIN_CELL.fullmatch, row)) for row in body[:_FEWEST_LINES])
    if len(content) < _LARGE_BYTES or len(separator) > 1 or decimal != "." or not is_plain:
        return None
    from pyarrow import ArrowInvalid, csv, py_buffer

    names = list(map(str, range(layout.width)))
    reading = csv.ReadOptions(skip_rows=layout.first, column_names=names, block_size=_LARGE_BYTES)
    parsing = csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    try:
        parsed = csv.read_csv(py_buffer(content), reading, parsing)
    except ArrowInvalid:
        return None
    if any(column.null_count or str(column.type) not in ("double", "int64", "bool") for column in parsed.columns):
        return None
    cells = parsed.to_pandas().set_axis(range(layout.width), axis=1)
    return None if cells.isna().any(axis=None) else cells


def _any_cells(content: bytes, separator: str, decimal: str, layout: Layout, body: Rows) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(content),
                sep=separator,
                decimal="." if decimal == separator else decimal,
                header=None,
                names=range(max([layout.width, *map(len, body)])),
                skiprows=layout.first,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=_GAPS,
            )
    except pd.errors.ParserError as error:
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise _stray_quote(int(unclosed[1]) + 1) from None
        raise


def _first_lines(content: bytes) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(io.TextIOWrapper(io.BytesIO(content), "utf-8"), _SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_BYTES and len(lines) >= _FEWEST_LINES:
            break
    return lines


def _text_columns(cells: pd.DataFrame) -> list[int]:
    return [column for column, dtype in cells.dtypes.items() if dtype.kind not in "fiub"]


def _stray_quote(line: int) -> InputError:
    return InputError(f'line {line} opens a quotation mark (") that runs on over the next rows; remove or close it')


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, layout: Layout) -> None:
    """A quoted cell may run over several lines. If those lines are whole rows, its quotation mark is a stray."""
    for column in _text_columns(cells):
        text = cells[column].astype("string").dropna()
        for place, cell in text[text.str.contains("[\r\n]")].items():
            marks = re.findall(separator if len(separator) > 1 else re.escape(separator), cell)
            pieces = split(cell.replace('"', "").splitlines(), separator)
            fills_rows = len(marks) >= (layout.width - 1) * len(re.findall("\r\n?|\n", cell))
            if fills_rows and any(looks_numeric(piece) for row in pieces for piece in row):
                raise _stray_quote(layout.first + place + 1)


def _tidy(rows: Rows, layout: Layout, cells: pd.DataFrame, decimal: str, notes: list[str]) -> Table:
    """The table with its columns named, and without the lines that are no rows of it."""
    cells.index += layout.first + 1
    skipped = [i + 1 for i in range(layout.first) if any(rows[i]) and i != layout.header]
    notes += [f"Passed over line {listed(skipped, 20)}, above the values."] if skipped else []
    texts = _text_columns(cells)
    for column in texts:
        cells[column] = cells[column].mask(cells[column].astype("string").str.strip().eq("").fillna(False))
    cells = cells.dropna(how="all")
    if cells.empty:
        raise InputError("it holds no rows of numbers")
    header = [] if layout.header is None else _aligned(rows[layout.header], layout, cells, notes)
    unnamed = "(column {})" if header else "{}"
    padded = itertools.zip_longest(range(layout.width), header[: layout.width])
    table = Table([name or unnamed.format(i + 1) for i, name in padded], cells, decimal, bool(header), notes)
    named = [column for column, name in enumerate(header) if name]
    if named and set(named) <= set(texts):
        repeats = (cells[named].astype(object) == np.array([header[column] for column in named], dtype=object)).all(
            axis=1
        )
        table = table.without(cells.index[repeats], "the header again")
    table = without_footer(table)
    beyond = table.cells.iloc[:, layout.width :].notna().any(axis=1)
    if beyond.any():
        raise InputError(f"line {beyond.idxmax()} has more than the table's {layout.width} cells; check its separators")
    return Table(table.names, table.cells.reindex(columns=range(layout.width)), decimal, bool(header), notes)


def _aligned(header: list[str], layout: Layout, cells: pd.DataFrame, notes: list[str]) -> list[str]:
    """The header with a cell over each column. R leaves out the one over its row names."""
    if len(header) >= layout.width:
        return header
    labels, is_filled = cells[0], cells[layout.width - 1].notna()
    are_labels = labels.is_unique and labels.dtype.kind != "f" and is_filled.mean() > 0.5
    if len(header) == layout.width - 1 and header[0] and are_labels:
        notes.append("The header is one cell short, so the first column was taken as the rows' names.")
        return ["", *header]
    raise InputError(
        f"line {is_filled.idxmax()} has more cells ({layout.width}) than the header on line {(layout.header or 0) + 1} "
        f"has names ({len(header)}); name every column, and check the separators"
    )


def _read_workbook(content: bytes, decimal: str | None, wanted: Wanted | None) -> Table:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError("it unpacks to over 500 MiB; save the sheet as CSV")
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("it is not an Excel workbook; save it as CSV or .xlsx")
    with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
        options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": _GAPS}
        sheets = ((name, pd.read_excel(book, name, **options)) for name in book.sheet_names)
        name, sheet = next(((n, s) for n, s in sheets if _holds_table(s, wanted)), (None, None))
        if sheet is None:
            raise InputError("no sheet holds rows of numbers")
        notes = [f"Read the sheet {name!r} of {len(book.sheet_names)}."] if len(book.sheet_names) > 1 else []
    sheet = sheet.dropna(axis=1, how="all")
    sheet.columns = range(sheet.shape[1])
    rows = _as_rows(sheet)
    layout = find_layout(rows, wanted)
    cells = sheet.iloc[layout.first :].reset_index(drop=True)
    typed = (cell.strip() for cell in cells.head(_SAMPLE_LINES).to_numpy().flat if isinstance(cell, str))
    return _tidy(rows, layout, cells.infer_objects(), decimal or find_decimal(typed, ","), notes)


def _as_rows(sheet: pd.DataFrame) -> Rows:
    return [
        ["" if pd.isna(cell) else str(cell).strip() for cell in row] for row in sheet.head(_SAMPLE_LINES).to_numpy()
    ]


def _holds_table(sheet: pd.DataFrame, wanted: Wanted | None) -> bool:
    rows = _as_rows(sheet)
    is_headed = wanted and any(any(map(wanted, row)) and sum(map(bool, row)) > 2 for row in rows)
    return bool(is_headed) or sum(any(map(looks_numeric, row)) for row in rows) >= min(max(len(sheet), 1), 2)


def _read_parquet(content: bytes) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        stored = parquet.ParquetFile(io.BytesIO(content))
        shape = stored.metadata.num_rows, stored.metadata.num_columns
        if not 0 < 8 * shape[0] * shape[1] <= 2 * MAX_BYTES or shape[1] > MAX_COLUMNS:
            raise InputError(f"it has {shape[0]:,} rows of {shape[1]:,} columns; from 1 to 5e8 cells can be read")
        frame = stored.read().to_pandas(ignore_metadata=True)
    except ArrowException as error:
        raise InputError(f"it is no readable Parquet file ({error})") from None
    # pandas stores an index that has no name under this one.
    names = [re.sub(r"__index_level_\d+__", "index", str(name)) for name in frame.columns]
    frame.columns, frame.index = range(len(names)), range(1, len(frame) + 1)
    return Table(names, frame)
