"""What the commands print. Users' text goes out as plain text, never as markup."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any


def console(stderr: bool = False) -> Any:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def working(message: str) -> AbstractContextManager[Any]:
    """A spinner on standard error, where that is a terminal."""
    errors = console(stderr=True)
    spinner = "line" if errors.options.ascii_only else "dots"
    return errors.status(message, spinner=spinner) if errors.is_terminal else nullcontext()


def show(headline: str, good: bool, rows: Iterable[tuple[str, str]], sentences: Iterable[str] = ()) -> None:
    """A headline, a table and remarks."""
    from rich.table import Table

    out = console()
    out.print(headline, soft_wrap=not out.is_terminal, style="bold blue" if good else "bold red")
    table = Table(show_header=False, box=None, padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    out.print("", table, "", sep="\n")
    show_sentences(sentences)


def show_columns(headings: Iterable[str], rows: Iterable[tuple[str, ...]], footnotes: list[str]) -> None:
    """A table with headings, and its footnotes."""
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    console().print(table)
    show_sentences([*(f"  {footnote}" for footnote in footnotes), ""])


def show_sentences(sentences: Iterable[str]) -> None:
    out = console()
    for sentence in sentences:
        out.print(sentence, soft_wrap=not out.is_terminal)


def show_verbatim(text: str) -> None:
    """Text to copy, such as code or a path, which must not be wrapped."""
    console().print(text, soft_wrap=True)


def show_result(
    result: Any, headline: str, good: bool, sentences: Iterable[str], json: bool, skip: tuple[str, ...] = ()
) -> None:
    """A result as JSON, or as a table of what its repr shows."""
    from ctrl_momentum.results import readable, to_json

    if json:
        print(to_json(result))
        return
    values = {name: getattr(result, name) for name in result.shown if name not in skip}
    rows = [
        (name.replace("_", " "), readable(value))
        for name, value in values.items()
        if readable(value) not in ("None", "nan")
    ]
    show(headline, good, rows, sentences)


def write_result(
    out: Path | None, name: str, result: Any, json: bool, certificates: dict[str, Any] | None = None
) -> None:
    """With --out, write a result's figure and numbers, and each of its certificates that has a proof, by name."""
    if out is None:
        return
    from ctrl_momentum.files.output import write_files
    from ctrl_momentum.plots.canvas import render
    from ctrl_momentum.results import to_json

    files = {out / f"{name}.png": render(result.plot), out / f"{name}.json": to_json(result).encode()}
    for stem, certificate in (certificates or {}).items():
        if certificate and certificate.proof:
            files[out / f"{stem}.json"] = certificate.to_bytes()
    write_files(files)
    if not json:
        show_verbatim(f"Wrote {', '.join(map(str, files))}")
