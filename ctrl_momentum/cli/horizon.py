"""`ctrl-momentum worst-case`."""

from typing import Annotated

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Json, MethodOptions, Out, option
from ctrl_momentum.cli.terminal import show_result, working, write_result


def worst_case(
    chosen: MethodOptions,
    m: Annotated[float, option("The least curvature. [default: 0]", "--m", "-m", metavar="M")] = 0.0,
    L: Annotated[float, option("The greatest curvature, or inf. [default: 1]", "--L", "-L", metavar="L")] = 1.0,
    steps: Annotated[int, option("The horizon. [default: 10]", metavar="N")] = 10,
    function_class: Annotated[str, option("smooth (the default), sector or monotone.", metavar="NAME")] = "smooth",
    measure: Annotated[str, option("value (the default), distance or gradient.", metavar="NAME")] = "value",
    initial: Annotated[str, option("distance (the default), value or first-call.", metavar="NAME")] = "distance",
    relative_noise: Annotated[float, option("The share by which a gradient may be off.", metavar="DELTA")] = 0.0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Find the worst that a method can do in a given number of steps."""
    with working("Solving"):
        worst = cm.worst_case(
            _method(chosen, m, L),
            m,
            L,
            steps,
            function_class=function_class.lower(),
            measure=measure.lower(),
            initial=initial.lower(),
            relative_noise=relative_noise,
        )
    show_result(worst, worst.explanation, worst.status == "solved", [], json, skip=("explanation",))
    write_result(out, "worst-case", worst, json)


def _method(chosen: MethodOptions, m: float, L: float) -> "cm.Method":
    """The method, tuned as for `certify` where the class has a condition number to tune to."""
    from ctrl_momentum.methods.base import split_method

    if 0 < m <= L < float("inf"):
        return cm.tune(chosen.choice, cm.Quadratic([m, L]), **chosen.parameters())
    parameters = chosen.parameters()
    try:
        kind, settings = split_method(chosen.kind, parameters)
    except cm.InputError:
        names = ", ".join(name for name in chosen.kind.parameter_names() if name not in parameters)
        raise cm.InputError(f"tuning needs 0 < m ≤ L < inf; give {names}, by --step-size, --beta or --set") from None
    return kind(**settings)
