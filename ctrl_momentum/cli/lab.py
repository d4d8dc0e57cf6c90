"""`ctrl-momentum lab`."""

from typing import Annotated

import ctrl_momentum as cm
from ctrl_momentum.cli.options import ProblemOptions, option
from ctrl_momentum.cli.terminal import show_verbatim, working


def lab(
    source: ProblemOptions,
    port: Annotated[int, option("The port; 0 takes any free one. [default: 5006]", metavar="N")] = 5006,
    no_browser: Annotated[bool, option("Do not open the browser.", "--no-browser")] = False,
    host: Annotated[
        str,
        option(
            "Serve on this name or address of the machine, to anyone who can reach it. [default: loopback]",
            metavar="NAME",
        ),
    ] = "127.0.0.1",
) -> None:
    """Open the live lab: drag a pole, and watch the real optimizer change."""
    from ctrl_momentum.checks import import_extra, whole

    if source.has_term or source.jacobian:
        raise cm.InputError("the lab takes no --l1, --bounds or --jacobian; `report` does")
    import_extra("bokeh", "lab")
    from ctrl_momentum.lab.scenes import Given
    from ctrl_momentum.lab.server import serve

    def ready(url: str) -> None:
        show_verbatim("\n".join([*(given.problem.notes if given else ()), f"The lab is at {url} (Ctrl-C stops it)"]))

    with working("Reading the problem"):
        given = Given(source.build(), source.code) if source.given else None
    serve(given, host, whole("--port", port, most=65535), not no_browser, ready)
