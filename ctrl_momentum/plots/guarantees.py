"""Figures of certificates and designs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Circle

from ctrl_momentum.certificates.api import CertificateMap
from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.certificates.claim import Claim
from ctrl_momentum.certificates.counterexamples import Counterexample
from ctrl_momentum.certificates.search.motion import linear_rates
from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.limits import rate_profile
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, ORANGE, RED, axis_label, drawing, legend, legend_below, title
from ctrl_momentum.results import readable
from ctrl_momentum.sweeps.metrics import METRICS
from ctrl_momentum.synthesis.result import Design, ParetoFront

_PROFILE_POINTS = 200


@drawing.register
def _certificate(certificate: Certificate, ax: Axes, kind: str | None = None) -> None:
    if certificate.method is None:
        raise InputError("this file holds only a rule's matrices; certify the rule itself to draw it")
    claim = certificate._claim
    usual = "circle" if claim.function_class == "sector" and claim.is_single_loop else "rates"
    if kind is None and certificate.counterexample:
        _counterexample(certificate.counterexample, ax)
    elif one_of("kind", kind or usual, ("circle", "rates")) == "circle":
        _circle_criterion(certificate, certificate.method, ax)
    else:
        _rates(certificate, certificate.method, ax)


def _rates(certificate: Certificate, method: Method, ax: Axes) -> None:
    claim = certificate._claim
    if claim.is_one_function:
        _profile(method, claim.m, claim.L, claim.delay, ax)
    elif claim.function_class == "monotone":
        _field_profile(claim, ax)
    else:
        curvatures = np.geomspace(claim.m, claim.L, _PROFILE_POINTS)
        _rate_curve(curvatures, linear_rates(claim, curvatures), "on the worst linear problem", ax)
    if certificate.rate is not None:
        ax.axhline(
            certificate.rate, color=RED, ls="--", label=f"proved on the whole class: {readable(certificate.rate)}"
        )
    title(
        ax, f"How much slower than on {'quadratics' if claim.is_one_function else 'linear problems'} can it be?", method
    )
    legend(ax)


def _field_profile(claim: Claim, ax: Axes) -> None:
    """The rates round the rim of the monotone class, where the slowest lie."""
    angles = np.linspace(0, np.arccos(claim.m / claim.L), _PROFILE_POINTS)
    rims = [(claim.m / np.cos(angles), "real part m", BLUE), (claim.L, "modulus L", GREEN)]
    for moduli, name, colour in rims:
        rates = linear_rates(claim, moduli * np.exp(1j * angles))
        marker = "o" if claim.m == claim.L else ""
        ax.plot(
            np.degrees(angles), rates, color=colour, marker=marker, label=f"on a linear field, eigenvalue of {name}"
        )
    ax.set(xlabel="angle of the eigenvalue (degrees)", ylabel="rate (factor per step)")
    ax.grid(alpha=0.3)


def _profile(method: Method, m: float, L: float, delay: int, ax: Axes) -> None:
    _rate_curve(*rate_profile(method, m, L, delay), "on a quadratic", ax)


def _rate_curve(curvatures: Array, rates: Array, label: str, ax: Axes) -> None:
    ax.semilogx(curvatures, rates, color=BLUE, marker="" if np.ptp(curvatures) else "o", label=label)
    ax.set(xlabel=axis_label("curvature"), ylabel="rate (factor per step)")
    ax.grid(alpha=0.3)


def _circle_criterion(certificate: Certificate, method: Method, ax: Axes) -> None:
    curve, kappa = (
        feedback_loop(method, certificate.L, certificate.delay).formulas.frequency_response(2000).response,
        certificate.L / certificate.m,
    )
    disc = Circle((-(kappa + 1) / 2, 0), (kappa - 1) / 2, color=ORANGE, alpha=0.45, lw=0, label="disc from −L/m to −1")
    ax.add_patch(disc)
    ax.plot(curve.real, curve.imag, color=BLUE, label="open loop at curvature L")
    ax.plot(curve.real, -curve.imag, color=BLUE, ls="--", lw=0.8)
    ax.plot([-1], [0], "+", color="black", ms=10)
    reach = min(kappa, 30)
    ax.set(
        xlim=(-1.15 * reach - 0.5, 0.2 * reach + 0.5), ylim=(-0.55 * reach - 0.5, 0.55 * reach + 0.5), aspect="equal"
    )
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.grid(alpha=0.3)
    title(ax, "Does the Nyquist curve keep out of the sector's disc?", method)
    legend_below(ax)


@drawing.register
def _counterexample(counterexample: Counterexample, ax: Axes) -> None:
    run = counterexample.run()
    if counterexample.orbit is None:
        run.plot(ax, kind="error", label="the real run")
    else:
        run.plot(ax, kind="path", label="the real run" + (", from rest" if counterexample.from_rest else ""))
        ax.plot(*counterexample.orbit.T, "o", color=RED, zorder=5, label=f"the cycle of period {counterexample.period}")
        ax.set_aspect("equal")
        legend_below(ax)
    title(ax, "On which function of the class does it fail?", counterexample.method)


@drawing.register
def _regions(regions: CertificateMap, ax: Axes) -> None:
    names = {"certified": BLUE, "cycles": ORANGE, "unknown": "#000000", "unstable on a linear problem": "#e4e4e4"}
    codes = np.select(
        [regions.unstable, regions.status == "certified", regions.status == "counterexample"], [3, 0, 1], 2
    )
    ax.pcolormesh(*regions.axes.values(), codes.T, cmap=ListedColormap(list(names.values())), vmin=-0.5, vmax=3.5)
    for name, colour in names.items():
        ax.fill([], [], color=colour, label=name)
    x, y = map(axis_label, regions.axes)
    ax.set(xlabel=x, ylabel=y)
    subject = [regions.method, f"κ = {regions.L / regions.m:.4g}"]
    if regions.function_class != "smooth":
        subject.append(f"{regions.function_class} class")
    if regions.relative_noise:
        subject.append(f"relative noise {regions.relative_noise:g}")
    title(ax, "Where is convergence proved, and where does it fail?", ", ".join(subject))
    legend_below(ax, columns=4)


@drawing.register
def _design(design: Design, ax: Axes) -> None:
    spec = design.specification
    _profile(design.method, spec.m, spec.L, spec.delay, ax)
    ax.axhline(design.rate, color=RED, ls="--", label=f"guaranteed: {readable(design.rate)}")
    ax.axhline(design.limit, color=GREY, ls=":", label=f"limit with no demands: {readable(design.limit)}")
    ax.ticklabel_format(axis="y", useOffset=False)
    gap = 1 - design.limit
    ax.set_ylim(min(ax.get_ylim()[0], design.limit - 0.1 * gap), design.rate + 0.1 * gap)
    title(ax, "How near is the design to the limit?", design.method)
    legend(ax)


@drawing.register
def _front(front: ParetoFront, ax: Axes) -> None:
    metric = METRICS[front.against]
    ax.plot(front.values, front.rates, "o-", color=BLUE, label="fastest design found")
    ax.axhline(front.designs[0].limit, color=GREY, ls=":", label="limit with no demands")
    # On quadratics every figure is exact, so there is nothing to tell apart.
    prefixes = {name: "" if scope == "exact" else f"{scope} " for name, scope in front.scope.items()}
    ax.set(xlabel=prefixes[front.against] + metric.label, ylabel=prefixes["rate"] + "rate (factor per step)")
    ax.set_xscale("log" if metric.logarithmic else "linear")
    ax.grid(alpha=0.3)
    title(ax, f"What does a better {prefixes[front.against]}{front.against.replace('_', ' ')} cost in speed?")
    legend(ax)
