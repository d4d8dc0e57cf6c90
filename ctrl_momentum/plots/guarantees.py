"""Figures of certificates and designs."""

import dataclasses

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
from ctrl_momentum.plots.canvas import BLUE, GREEN, GREY, ORANGE, RED, UNSTABLE, axis_label, drawing
from ctrl_momentum.plots.frequency import mark_minus_one
from ctrl_momentum.plots.layout import equal_scales
from ctrl_momentum.plots.naming import Traits, traits_of, without
from ctrl_momentum.plots.overlay import Layer, join, occupy
from ctrl_momentum.plots.runs import error_layer, path_layer
from ctrl_momentum.results import readable
from ctrl_momentum.sweeps.metrics import METRICS
from ctrl_momentum.synthesis.result import Design, ParetoFront

_PROFILE_POINTS = 200
_RATES = "rates against the curvature"


@drawing.register
def _certificate(certificate: Certificate, ax: Axes, kind: str | None = None, label: str | None = None) -> None:
    if certificate.method is None:
        raise InputError("this file holds only a rule's matrices; certify the rule itself to draw it")
    claim = certificate._claim
    usual = "circle" if claim.function_class == "sector" and claim.is_single_loop else "rates"
    bounds = {name: getattr(certificate, name) for name in ("m", "L", "delay", "relative_noise")}
    traits = traits_of(certificate.method, **bounds, scope=f"{claim.function_class} class")
    if kind is None and certificate.counterexample:
        _counterexample(certificate.counterexample, ax, label)
    elif one_of("kind", kind or usual, ("circle", "rates")) == "circle":
        _circle_criterion(certificate, certificate.method, ax, traits, label)
    else:
        _rates(certificate, certificate.method, ax, traits, label)


def _rates(certificate: Certificate, method: Method, ax: Axes, traits: Traits, label: str | None) -> None:
    claim = certificate._claim
    question = f"How much slower than on {'quadratics' if claim.is_one_function else 'linear problems'} can it be?"
    is_field = not claim.is_one_function and claim.function_class == "monotone"
    layer = join(ax, "rates against the eigenvalue's angle" if is_field else _RATES, question, traits, label)
    if claim.is_one_function:
        _rate_curve(*rate_profile(method, claim.m, claim.L, claim.delay), "on a quadratic", layer)
    elif is_field:
        _field_profile(claim, ax, layer)
    else:
        curvatures = np.geomspace(claim.m, claim.L, _PROFILE_POINTS)
        _rate_curve(curvatures, linear_rates(claim, curvatures), "on the worst linear problem", layer)
    layer.summary = "no proof" if certificate.rate is None else f"proved {readable(certificate.rate)}"
    if certificate.rate is not None:
        words = "proved on the whole class"
        layer.add(ax.axhline(certificate.rate, color=RED, ls="--"), f"{words}: {readable(certificate.rate)}", words)
    layer.finish()


def _field_profile(claim: Claim, ax: Axes, layer: Layer) -> None:
    """The rates round the rim of the monotone class, where the slowest lie."""
    angles = np.linspace(0, np.arccos(claim.m / claim.L), _PROFILE_POINTS)
    rims = [(claim.m / np.cos(angles), "real part m", BLUE, "-"), (claim.L, "modulus L", GREEN, "-.")]
    for moduli, name, colour, dashes in rims:
        rates = linear_rates(claim, moduli * np.exp(1j * angles))
        marker = "o" if claim.m == claim.L else ""
        words = f"on a linear field, eigenvalue of {name}"
        layer.plot(ax, np.degrees(angles), rates, color=colour, ls=dashes, marker=marker, label=words, role=words)
    ax.set(xlabel="angle of the eigenvalue (degrees)", ylabel="rate (factor per step)")
    ax.grid(alpha=0.3)


def _rate_curve(curvatures: Array, rates: Array, words: str, layer: Layer) -> None:
    ax = layer.sheet.panels[0]
    layer.plot(ax, curvatures, rates, marker="" if np.ptp(curvatures) else "o", label=words, role=words)
    ax.set_xscale("log")
    ax.set(xlabel=axis_label("curvature"), ylabel="rate (factor per step)")
    ax.grid(alpha=0.3)


def _circle_criterion(certificate: Certificate, method: Method, ax: Axes, traits: Traits, label: str | None) -> None:
    curve = feedback_loop(method, certificate.L, certificate.delay).formulas.frequency_response(2000).response
    kappa = certificate.L / certificate.m
    layer = join(ax, "the circle criterion", "Does the Nyquist curve keep out of the sector's disc?", traits, label)
    layer.plot(ax, curve.real, curve.imag, label="open loop at curvature L")
    layer.plot(ax, curve.real, -curve.imag, "--", lw=0.8)
    disc = Circle((-(kappa + 1) / 2, 0), (kappa - 1) / 2, color=ORANGE, alpha=0.35, lw=0)
    layer.add(ax.add_patch(disc))
    ax.fill([], [], color=ORANGE, alpha=0.35, lw=0, label="disc from −L/m to −1")
    if not layer.is_alone:
        next(patch for patch in ax.patches if patch.get_label() == "disc from −L/m to −1").set_color(GREY)
    mark_minus_one(ax)
    reach = min(kappa, 30)
    layer.widen(ax, (-1.15 * reach - 0.5, 0.2 * reach + 0.5), (-0.55 * reach - 0.5, 0.55 * reach + 0.5))
    layer.finish()


@drawing.register
def _counterexample(counterexample: Counterexample, ax: Axes, label: str | None = None) -> None:
    run, question = counterexample.run(), "On which function of the class does it fail?"
    if counterexample.orbit is None:
        layer = error_layer(run, ax, question, label)
        layer.summary = "the real run"
    else:
        layer = path_layer(run, ax, question, label)
        layer.summary = "the real run" + ", from rest" * counterexample.from_rest
        words = f"the cycle of period {counterexample.period}"
        layer.plot(ax, *counterexample.orbit.T, "o", color=RED, zorder=5, label=words, role="the cycle")
        equal_scales(ax)
    del layer.traits["problem"]
    layer.finish()


@drawing.register
def _regions(regions: CertificateMap, ax: Axes) -> None:
    scope = f"{regions.function_class} class" * (regions.function_class != "smooth")
    traits = traits_of(regions.method, kappa=regions.L / regions.m, scope=scope, relative_noise=regions.relative_noise)
    layer = occupy(ax, "a map of proofs", "Where is convergence proved, and where does it fail?", traits)
    names = {"certified": BLUE, "cycles": ORANGE, "unknown": "#000000", "unstable on a linear problem": UNSTABLE}
    codes = np.select(
        [regions.unstable, regions.status == "certified", regions.status == "counterexample"], [3, 0, 1], 2
    )
    ax.pcolormesh(*regions.axes.values(), codes.T, cmap=ListedColormap(list(names.values())), vmin=-0.5, vmax=3.5)
    for name, colour in names.items():
        ax.fill([], [], color=colour, label=name)
    x, y = map(axis_label, regions.axes)
    ax.set(xlabel=x, ylabel=y)
    layer.finish()


@drawing.register
def _design(design: Design, ax: Axes, label: str | None = None) -> None:
    spec = design.specification
    # A design's parameters are its answer, and what was asked for is the better name.
    asked = {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)}
    demands = without(asked, "function_class", "family")
    traits = traits_of(type(design.method).__name__, scope=f"{spec.function_class} class", **demands)
    layer = join(ax, _RATES, "How near is the design to the limit?", traits, label)
    layer.summary = f"guaranteed {readable(design.rate)}"
    _rate_curve(*rate_profile(design.method, spec.m, spec.L, spec.delay), "on a quadratic", layer)
    layer.add(ax.axhline(design.rate, color=RED, ls="--"), f"guaranteed: {readable(design.rate)}", "guaranteed")
    words = "limit with no demands"
    layer.add(ax.axhline(design.limit, color=GREY, ls=":"), f"{words}: {readable(design.limit)}", words)
    ax.ticklabel_format(axis="y", useOffset=False)
    gap = 1 - design.limit
    layer.widen(ax, y=(min(ax.dataLim.y0, design.limit) - 0.1 * gap, design.rate + 0.1 * gap))
    layer.finish()


@drawing.register
def _front(front: ParetoFront, ax: Axes, label: str | None = None) -> None:
    metric, spec = METRICS[front.against], front.designs[0].specification
    # On quadratics every figure is exact, so there is nothing to tell apart.
    prefixes = {name: "" if scope == "exact" else f"{scope} " for name, scope in front.scope.items()}
    demand = prefixes[front.against] + front.against.replace("_", " ")
    traits = {
        "m": spec.m,
        "L": spec.L,
        "scope": f"{spec.function_class} class",
        "delay": spec.delay,
        "family": None if spec.family == "any" else spec.family,
    }
    layer = join(ax, f"the rate against the {demand}", f"What does a better {demand} cost in speed?", traits, label)
    layer.plot(ax, front.values, front.rates, "o-", label="fastest design found")
    words = "limit with no demands"
    layer.add(ax.axhline(front.designs[0].limit, color=GREY, ls=":"), words, words)
    ax.set(xlabel=prefixes[front.against] + metric.label, ylabel=prefixes["rate"] + "rate (factor per step)")
    ax.set_xscale("log" if metric.logarithmic else "linear")
    ax.grid(alpha=0.3)
    layer.finish()
