"""`ctrl-momentum certify` and `ctrl-momentum design`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import ctrl_momentum as cm
from ctrl_momentum.cli.options import Delay, Json, MethodOptions, Out, ProblemOptions, numbers, option
from ctrl_momentum.cli.terminal import show, show_result, show_verbatim, working, write_result
from ctrl_momentum.progress import progress_bar


@dataclass(frozen=True)
class RangeOptions:
    m: Annotated[float | None, option("The least curvature, in place of a problem.", "--m", "-m", metavar="M")] = None
    L: Annotated[float | None, option("The greatest curvature.", "--L", "-L", metavar="L")] = None

    def resolve(
        self, source: ProblemOptions, chosen: MethodOptions | None = None
    ) -> tuple[float, float, tuple[str, ...]]:
        """m and L, given or taken from the problem, and the notes on its file."""
        from ctrl_momentum.checks import curvature_range

        if (self.m is None) != (self.L is None) or (self.m is None) != bool(source.given):
            raise cm.InputError("give either --m and --L, or one of --eigenvalues, --hessian and --data")
        if self.m is not None:
            return *curvature_range(self.m, self.L), ()
        if source.jacobian:
            raise cm.InputError("a game has no range of curvature; give --m and --L of its class of fields")
        if source.has_term and chosen is None:
            raise cm.InputError("a design is for smooth functions; leave out --l1 and --bounds")
        problem = source.build(chosen)
        if source.has_term and chosen:
            problem.check_method(chosen.kind)
        if (bounds := problem.curvature_bounds) is None:
            raise cm.InputError(f"{problem} is not strongly convex, so it has no m; add --l2, or give --m and --L")
        return *bounds, problem.notes


def certify(
    chosen: MethodOptions,
    span: RangeOptions,
    source: ProblemOptions,
    function_class: Annotated[str, option("smooth (the default), sector or monotone.", metavar="NAME")] = "smooth",
    relative_noise: Annotated[float, option("The most error in a gradient, as a share of it.", metavar="SHARE")] = 0.0,
    second_term: Annotated[str | None, option("The m and L of a term for the resolvent.", metavar="M,L")] = None,
    delay: Delay = 0,
    memory: Annotated[int | None, option("The past steps that the proof may depend on.", metavar="N")] = None,
    check: Annotated[Path | None, option("Check a saved certificate; exit with 1 if it fails.", metavar="FILE")] = None,
    out: Out = None,
    json: Json = False,
) -> int:
    """Prove a method's rate on a whole class of functions, or find one on which it fails."""
    from ctrl_momentum.certificates.claim import MAX_SIZE
    from ctrl_momentum.checks import whole

    if check is not None:
        return _check(check, json)
    # Tuning for a long delay takes seconds.
    whole("delay", delay, most=MAX_SIZE)
    m, L, notes = span.resolve(source, chosen)
    options: dict[str, Any] = {"relative_noise": relative_noise}
    if second_term is not None:
        options["second_term"] = numbers("--second-term", second_term)
    with working("Looking for a proof"):
        method = cm.tune(chosen.choice, cm.Quadratic([m, L]), delay=delay, **chosen.parameters())
        certificate = cm.certify(method, m, L, delay, function_class.lower(), memory, **options)
    show_result(certificate, certificate.explanation, certificate.status == "certified", notes, json)
    write_result(out, "certify", certificate, json, {"certificate": certificate})
    return 0


def _check(file: Path, json: bool) -> int:
    from ctrl_momentum.certificates.certificate import read_certificate
    from ctrl_momentum.results import to_json

    claim = read_certificate(file)
    flaw = claim.flaw()
    if json:
        print(to_json(claim, omit=("status", "local_rate", "constant", "explanation"), valid=flaw is None, flaw=flaw))
    else:
        rule = str(claim.method or "the rule whose matrices are in the file")
        headline = f"The proof fails: {flaw}." if flaw else f"The proof holds. {claim.explanation}"
        show(headline, flaw is None, [("method", rule), ("delay", str(claim.delay))])
    return int(flaw is not None)


def design(
    span: RangeOptions,
    source: ProblemOptions,
    function_class: Annotated[str, option("smooth (the default) or quadratic.", metavar="NAME")] = "smooth",
    gain_margin: Annotated[float | None, option("The least on the whole class. [default: 1.25]", metavar="G")] = None,
    phase_margin: Annotated[float | None, option("The least local phase margin.", metavar="DEGREES")] = None,
    overshoot: Annotated[float | None, option("The most local overshoot.", metavar="PERCENT")] = None,
    noise_variance: Annotated[float | None, option("The most local variance per unit noise.", metavar="V")] = None,
    delay: Delay = 0,
    drift_order: Annotated[int, option("Track a minimiser that moves with this degree.", metavar="N")] = 0,
    family: Annotated[
        str,
        option("any, torch, keras, optax, heavy-ball, nesterov, gradient-descent or FILE.py:CLASS.", metavar="NAME"),
    ] = "any",
    assignments: Annotated[
        list[str] | None, option("Keep a parameter of FILE.py:CLASS at this value.", "--set", metavar="NAME=VALUE")
    ] = None,
    pareto: Annotated[
        str | None, option("Trade the rate against this demand, such as noise-variance.", metavar="NAME")
    ] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Find the fastest method that meets a control specification."""
    m, L, notes = span.resolve(source)
    levels = {
        "gain_margin": gain_margin,
        "phase_margin": phase_margin,
        "overshoot": overshoot,
        "noise_variance": noise_variance,
    }
    demands: dict[str, Any] = {name: value for name, value in levels.items() if value is not None}
    demands |= {
        "function_class": function_class.lower(),
        "delay": delay,
        "drift_order": drift_order,
        "family": family.lower(),
    }
    if family.rpartition(":")[0].endswith(".py"):
        own = MethodOptions(family, assignments=assignments)
        demands |= {"family": own.kind, "fixed": own.parameters()}
    elif assignments:
        raise cm.InputError(f"--set applies only to --family FILE.py:CLASS; leave it out with {family}")
    if pareto:
        with progress_bar("Designing") as progress:
            front = cm.pareto_front(m, L, pareto.lower().replace("-", "_"), progress=progress, **demands)
        methods = [f"{value:.4g}: {each.method}" for value, each in zip(front.values, front.designs, strict=True)]
        headline = f"The best rate found at each {front.scope[front.against]} {front.against}:"
        show_result(front, headline, True, [*methods, *notes], json)
        write_result(out, "pareto", front, json)
        return
    with working("Designing"):
        best = cm.design(m, L, **demands)
        proofs = {"certificate": best.certificate, "margin-certificate": best.margin_certificate}
    show_result(best, _headline(best), True, [*best.assumptions, *notes], json, skip=("assumptions",))
    if not json:
        show_verbatim("\n".join(["", best.code, *best.frameworks.values()]))
    write_result(out, "design", best, json, proofs)


def _headline(best: "cm.Design") -> str:
    local = [name.replace("_", " ") for name in best.specification.demands if best.scope[name] == "local"]
    caveat = f" ({' and '.join(local)} only locally)" if local else ""
    pace = "" if math.isnan(best.slowdown) else f", and takes {best.slowdown:.3g} times the steps of the limit"
    return f"This design meets every demand{caveat}{pace}."
