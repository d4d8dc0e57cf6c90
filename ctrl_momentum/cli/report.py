"""`ctrl-momentum report`."""

from pathlib import Path
from typing import Annotated, Any

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Json, MethodOptions, Out, ProblemOptions, RunOptions, option
from ctrl_momentum.cli.terminal import show, show_columns, show_sentences, show_verbatim, working


def report(
    chosen: MethodOptions,
    source: ProblemOptions,
    run: RunOptions,
    formulas: Annotated[
        bool, option("Also print the rule's formulas. The page always has them.", "--formulas")
    ] = False,
    out: Out = None,
    json: Json = False,
) -> None:
    """Judge one optimizer on one problem: rate, margins, and the model against a real run."""
    chosen = chosen.suited_to(source)
    chosen.parameters()
    with working("Analysing"):
        problem = source.build(chosen)
        assessment = cm.assess(run.tune(chosen, problem), problem, **run.arguments())
    present(assessment, out, json, formulas)


def present(assessment: "cm.Assessment", out: Path | None, json: bool, with_formulas: bool = False) -> None:
    """Print an assessment, and write its files."""
    from ctrl_momentum.reports.formulas import formulas_of
    from ctrl_momentum.reports.table import HEADINGS, side_by_side_rows, table_rows
    from ctrl_momentum.results import to_json

    with working("Running the optimizer"):
        page = out and cm.write_report(assessment, out)
        formulas, remarks = formulas_of(assessment) if with_formulas else (None, [])
        if json:
            extra: dict[str, Any] = {"formulas": formulas, "formula_notes": remarks} if with_formulas else {}
            text = to_json(assessment, **extra)
        else:
            rows, (paired, footnotes) = table_rows(assessment), side_by_side_rows(assessment)
    if json:
        print(text)
        return
    headline, *sentences = assessment.explanation
    show(headline, bool(assessment.stable), rows)
    if paired:
        show_columns(HEADINGS, paired, footnotes)
    show_sentences([*sentences, *assessment.notes])
    if isinstance(assessment, cm.Diagnosis) and assessment.frameworks:
        show_verbatim("\n".join(["", *assessment.frameworks.values()]))
    if with_formulas:
        show_sentences(["", *remarks])
    if formulas:
        show_verbatim(formulas.table)
    if page:
        show_verbatim(f"Wrote {page}")
