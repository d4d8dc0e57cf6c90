"""The table of numbers."""

import math
from collections.abc import Callable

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
    has_margins = complete or study.has_quick_margins
    return [
        _read(lambda: _shown(assessment.predicted_rate), complete or not study.is_noisy),
        _read(lambda: _shown(assessment.observed_rate), complete),
        _read(lambda: _certified(assessment.certificate), complete),
        _read(lambda: _shown(assessment.gain_margin, "×"), has_margins),
        _read(lambda: _shown(assessment.phase_margin, "°"), has_margins),
        _read(lambda: _shown(assessment.delay_margin, " steps"), has_margins),
        _read(lambda: _shown(float(assessment.run.errors[-1])), True),
    ]


def _read(figure: Callable[[], str], is_due: bool) -> str | None:
    try:
        return figure() if is_due else None
    except cm.NoMinimizerError:
        return "–"
    except ImportError:
        return LEFT_OUT


def _certified(certificate: cm.Certificate | None) -> str:
    if certificate is None:
        return "–"
    if certificate.rate:
        return _shown(certificate.rate)
    return "none: it can fail" if certificate.status == "counterexample" else "unknown"
