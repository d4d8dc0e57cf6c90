"""`ctrl-momentum lab`."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ctrl_momentum as cm
from ctrl_momentum.cli.options import MethodOptions, ProblemOptions, option
from ctrl_momentum.cli.rule_file import fault_in_rule
from ctrl_momentum.cli.terminal import show_verbatim, working

if TYPE_CHECKING:
    from ctrl_momentum.lab.frames import Lab
    from ctrl_momentum.lab.given import Given

_FILE_OPTIONS = ("data", "hessian", "jacobian")
_LOOPBACK = "127.0.0.1"


def lab(
    source: ProblemOptions,
    chosen: MethodOptions,
    port: Annotated[int, option("The port; 0 takes any free one. [default: 5006]", metavar="N")] = 5006,
    no_browser: Annotated[bool, option("Do not open the browser.", "--no-browser")] = False,
    host: Annotated[
        str,
        option(
            "Serve on this name or address of the machine, to anyone who can reach it. [default: loopback]",
            metavar="NAME",
        ),
    ] = _LOOPBACK,
    export: Annotated[Path | None, option("Write a static site, with any data given, and stop.", metavar="DIR")] = None,
    runtime: Annotated[
        Path | None, option("Pyodide's files and NumPy's wheel, for a site that needs no CDN.", metavar="DIR")
    ] = None,
) -> None:
    """Open the live lab: drag a pole, and watch the real optimizer change."""
    from ctrl_momentum.checks import whole

    if source.has_term:
        raise cm.InputError("the lab takes no --l1 or --bounds; `report` does")
    if runtime and not export:
        raise cm.InputError("--runtime applies only to --export; give both, or neither")
    port = whole("--port", port, most=65535)
    with working("Reading the problem"):
        given = _given(source) if source.given else None
        first = _lab_with(given, chosen)
    notes = given.problem.notes if given else ()
    if export:
        from ctrl_momentum.lab.export import export as write_site

        with working("Writing the site"):
            write_site(export, first, runtime)
        show_verbatim("\n".join([*notes, f"The lab is in {export}. Put that folder on any web server."]))
        return
    from ctrl_momentum.lab.server import serve

    def ready(url: str, address: str) -> None:
        lines = [*notes, f"The lab is at {url} (Ctrl-C stops it)"]
        # Many systems give the machine's own name a loopback address.
        if host != _LOOPBACK and address.startswith("127."):
            lines.append(f"Only this machine can reach {address}. For an audience, give --host its network address.")
        show_verbatim("\n".join(lines))

    serve(_following_edits(first, chosen), host, port, not no_browser, ready)


def _given(source: ProblemOptions) -> "Given":
    from ctrl_momentum.lab.given import Given

    problem = source.build()
    # The copied script is run from anywhere.
    paths = {name: path.resolve() for name in _FILE_OPTIONS if (path := getattr(source, name))}
    name = next((getattr(source, option).name for option in paths), "your eigenvalues")
    return Given(problem, f"problem = {dataclasses.replace(source, **paths).code}", name)


def _lab_with(given: "Given | None", chosen: MethodOptions) -> "Lab":
    from ctrl_momentum.lab.frames import Lab
    from ctrl_momentum.lab.rules import Rule

    plain = Lab(given)
    if chosen == MethodOptions():
        return plain
    problem = plain.study(plain.usual).scene.problem
    method = cm.tune(chosen.choice, problem, **chosen.parameters())
    if isinstance(chosen.choice, str):
        return Lab(given, Rule.of(method))
    path, _, name = str(chosen.method).rpartition(":")
    file = Path(path).resolve()
    definition = (
        f"import runpy, sys\nsys.path.append({str(file.parent)!r})\n"
        f"{type(method).__name__} = runpy.run_path({str(file)!r})[{name!r}]\n"
    )
    return Lab(given, Rule.of(method, definition, str(file)))


def _following_edits(first: "Lab", chosen: MethodOptions) -> "Callable[[], Lab]":
    """The lab with the rule as its file now has it. If that is broken, the last that worked stays, with the fault."""
    if not (first.own and first.own.file):
        return lambda: first
    file, last_working = Path(first.own.file), first

    def saved_at() -> int:
        try:
            return file.stat().st_mtime_ns
        except OSError:
            return 0

    @functools.lru_cache(1)
    def as_saved_at(time: int) -> "Lab":
        nonlocal last_working
        try:
            # A copy of the options has not yet loaded the class.
            edited = _lab_with(first.given, dataclasses.replace(chosen))
            fault = edited.frame()["fault"]
        except Exception as error:
            fault = fault_in_rule(error) or str(error)
        if fault:
            return dataclasses.replace(last_working, fault=f"{fault}\nThe views show the last rule that ran.")
        last_working = edited
        return edited

    began = saved_at()
    return lambda: first if (time := saved_at()) == began else as_saved_at(time)
