"""`ctrl-momentum lessons`."""

from pathlib import Path
from typing import Annotated

import typer

import ctrl_momentum as cm
from ctrl_momentum.cli.options import option
from ctrl_momentum.cli.terminal import show_verbatim


def lessons(
    folder: Annotated[Path, typer.Argument(help="The folder to write to.", metavar="DIR")],
    instructor: Annotated[bool, option("Write the notebooks with answers and teaching notes.", "--instructor")] = False,
    lab: Annotated[
        str | None, option("Link to the lab at this address. [default: http://127.0.0.1:5006/]", metavar="URL")
    ] = None,
) -> None:
    """Write the course as Jupyter notebooks. One that you have worked in is never replaced."""
    address = {} if lab is None else {"lab": lab}
    notebooks = cm.write_lessons(folder, instructor, **address)
    lines = [f"Kept {name}, which holds your work; move it to get a fresh one" for name in notebooks.kept]
    count = len(notebooks.written)
    show_verbatim("\n".join([*lines, f"Wrote {count} notebook{'s' * (count != 1)} to {folder}"]))
