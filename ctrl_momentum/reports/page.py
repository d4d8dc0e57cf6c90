"""Write an assessment as one self-contained page, with its figures and numbers beside it."""

import base64
import os
from pathlib import Path

import jinja2

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.files.output import check_writable, write_files
from ctrl_momentum.plots.canvas import render
from ctrl_momentum.reports.figures import NAMES, panels
from ctrl_momentum.reports.formulas import formulas_of
from ctrl_momentum.reports.table import HEADINGS, side_by_side_rows, table_rows
from ctrl_momentum.results import to_json


def check_folder(folder: Path) -> None:
    """Refuse a folder in which a report would replace one of the user's files."""
    check_writable(folder / name for name in ("report.html", "report.json", *(f"{stem}.png" for stem in NAMES)))


def write_report(found: Assessment, folder: str | os.PathLike[str]) -> Path:
    """Write report.html, report.json and each figure as a PNG into `folder`, and return the page's path."""
    out = Path(folder)
    check_folder(out)
    images = [(panel, render(panel.paint, panel.size)) for panel in panels(found)]
    paired, footnotes = side_by_side_rows(found)
    formulas, formula_notes = formulas_of(found)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("ctrl_momentum.reports", "."), autoescape=True)
    page = templates.get_template("page.html").render(
        assessment=found,
        rows=table_rows(found),
        headings=HEADINGS,
        paired=paired,
        footnotes=footnotes,
        formulas=formulas,
        formula_notes=formula_notes,
        figures=[(panel, base64.b64encode(image).decode()) for panel, image in images],
    )
    files = {out / f"{panel.name}.png": image for panel, image in images}
    files |= {out / "report.html": page.encode(), out / "report.json": to_json(found).encode()}
    write_files(files, stale=(out / f"{stem}.png" for stem in NAMES))
    return out / "report.html"
