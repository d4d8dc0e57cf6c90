"""`ctrl-momentum diagnose`."""

from pathlib import Path
from typing import Annotated

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Json, MethodOptions, Out, ProblemOptions, RunOptions, option
from ctrl_momentum.cli.report import present
from ctrl_momentum.cli.terminal import show_result, working, write_result


def diagnose(
    chosen: MethodOptions,
    source: ProblemOptions,
    run: RunOptions,
    log: Annotated[
        Path | None,
        option("A training log: CSV, JSON, JSON lines, text or TensorBoard events.", metavar="FILE"),
    ] = None,
    column: Annotated[str | None, option("The loss's column in --log.", metavar="NAME")] = None,
    trajectory: Annotated[Path | None, option("Saved iterates, one row for each step.", metavar="FILE")] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Say why a run rings or blows up, and recommend settings that are shown to work."""
    chosen = chosen.suited_to(source)
    parameters = chosen.parameters()
    inputs = [*source.given, *(name for name, file in (("--log", log), ("--trajectory", trajectory)) if file)]
    if len(inputs) != 1:
        got = " and ".join(inputs) or "none"
        raise cm.InputError(
            f"give one of --data, --hessian, --jacobian, --eigenvalues, --log and --trajectory; got {got}"
        )
    if source.given:
        with working("Analysing"):
            problem = source.build(chosen)
            diagnosis = cm.diagnose(run.tune(chosen, problem), problem, **run.arguments())
        present(diagnosis, out, json)
        return
    from ctrl_momentum.methods.base import split_method

    if source.has_term:
        raise cm.InputError("--l1 and --bounds are not used with a log; leave them out")
    if run.delay:
        raise cm.InputError("--delay is not used with a log; leave it out")
    # A log says nothing of the problem, so no setting can be tuned: either all are given, or none.
    method = chosen.kind(**split_method(chosen.kind, parameters)[1]) if parameters else None
    record = cm.read_log(log, column, source.decimal) if log else cm.read_trajectory(str(trajectory), source.decimal)
    told = cm.diagnose_log(record, method)
    show_result(told, told.explanation[0], bool(told.stable), [*told.explanation[1:], *told.notes], json)
    write_result(out, "log", told, json)
