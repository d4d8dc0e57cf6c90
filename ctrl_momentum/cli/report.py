"""`ctrl-momentum report`."""

from pathlib import Path

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Json, MethodOptions, Out, ProblemOptions, RunOptions
from ctrl_momentum.cli.terminal import show, show_verbatim, working


def report(chosen: MethodOptions, source: ProblemOptions, run: RunOptions, out: Out = None, json: Json = False) -> None:
    """Judge one optimizer on one problem: rate, margins, and the model against a real run."""
    chosen.parameters()
    with working("Analysing"):
        problem = source.build(chosen)
        found = cm.assess(run.tune(chosen, problem), problem, **run.arguments())
    present(found, out, json)


def present(found: "cm.Assessment", out: Path | None, json: bool) -> None:
    """Print an assessment, and write its files."""
    from ctrl_momentum.reports.table import table_rows
    from ctrl_momentum.results import to_json

    with working("Running the optimizer"):
        page = out and cm.write_report(found, out)
        text, rows = (to_json(found), []) if json else ("", table_rows(found))
        sentences = found.explanation
    if json:
        print(text)
        return
    show(sentences[0], bool(found.stable), rows, [*sentences[1:], *found.notes])
    if isinstance(found, cm.Diagnosis) and found.frameworks:
        show_verbatim("\n".join(["", *found.frameworks.values()]))
    if page:
        show_verbatim(f"Wrote {page}")
