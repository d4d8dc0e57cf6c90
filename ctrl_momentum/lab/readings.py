"""The table of numbers."""

import contextlib
import math

import ctrl_momentum as cm
from ctrl_momentum.lab.study import Study

NAMES = (
    "Local rate",
    "Observed rate",
    "Certified rate",
    "Gain margin",
    "Phase margin",
    "Delay margin",
    "Final distance",
)
#: What stands for a figure that takes SciPy or the solver, where there is neither.
LEFT_OUT = "not in the browser"


def _shown(value: float, unit: str = "") -> str:
    return "–" if math.isnan(value) else "∞" if math.isinf(value) else f"{value:.4g}{unit}"


def labels(study: Study) -> list[str]:
    """With batches the rates are in mean square, and the other figures are not."""
    if "batch_size" not in study.options:
        return list(NAMES)
    rates = "mean square" if study.assessment.case.has_batch_model else "full batch"
    scopes = (rates, "with batches", *["full batch"] * 4, "one run")
    return [f"{name} ({scope})" for name, scope in zip(NAMES, scopes, strict=True)]


def readings(study: Study, complete: bool) -> list[str | None]:
    """A value for each name; None for a slow one, unless the frame is to be `complete`."""
    assessment = study.assessment
    rates: list[str | None] = [None, None]
    if complete or not study.is_noisy:
        try:
            rates = [_shown(assessment.predicted_rate), _shown(study.observed_rate)]
        except ImportError:
            rates = [LEFT_OUT, LEFT_OUT]
    distance = math.nan
    with contextlib.suppress(cm.NoMinimizerError):
        distance = float(assessment.run.errors[-1])
    return [
        *rates,
        _certified(assessment) if complete else None,
        _shown(assessment.gain_margin, "×"),
        _shown(assessment.phase_margin, "°"),
        _shown(assessment.delay_margin, " steps"),
        _shown(distance),
    ]


def _certified(assessment: cm.Assessment) -> str:
    try:
        certificate = assessment.certificate
    except ImportError:
        return LEFT_OUT
    if certificate is None:
        return "–"
    if certificate.rate:
        return _shown(certificate.rate)
    return "none: it can fail" if certificate.status == "counterexample" else "unknown"
