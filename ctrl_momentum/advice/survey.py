"""A problem's curvature at the two places that decide a run: its start and its minimiser."""

from functools import cached_property
from typing import Any, Self

from ctrl_momentum.checks import NoMinimizerError
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.spectrum import Spectrum

# A network's least positive curvature is not known, and is surely at least this far below its greatest.
_ASSUMED_CONDITION_NUMBER = 1000


class CurvatureSurvey:
    """A problem's curvature at a start and at its minimiser, where it has one. Each is found when first asked for."""

    def __init__(self, problem: Problem, x0: Any = None) -> None:
        self.problem = as_problem(problem)
        self.start = problem.point(x0)

    def completed(self) -> Self:
        """Itself, with both curvatures found now, so that any complaint about the problem comes at once."""
        _ = self.at_start, self.at_minimizer
        return self

    @cached_property
    def at_start(self) -> Spectrum:
        return self.problem.smooth.spectrum(self.start)

    @cached_property
    def _at_minimizer_or_why_not(self) -> tuple[Spectrum | None, str]:
        if self.problem.quadratic:
            return self.at_start, ""
        try:
            return self.problem.spectrum(self.problem.minimizer_from(self.start)), ""
        except NoMinimizerError as error:
            return None, str(error)

    @property
    def at_minimizer(self) -> Spectrum | None:
        return self._at_minimizer_or_why_not[0]

    @property
    def has_minimizer(self) -> bool:
        return self.at_minimizer is not None

    @property
    def why_no_minimizer(self) -> str:
        return self._at_minimizer_or_why_not[1]

    @property
    def spectrum(self) -> Spectrum:
        """The curvature at the minimiser, or at the start if there is none."""
        return self.at_minimizer or self.at_start

    @property
    def governing(self) -> Spectrum:
        """The curvature that rates and margins refer to. Away from a minimiser, negative curvature is no fault."""
        return self.spectrum if self.has_minimizer or self.spectrum.greatest <= 0 else self.spectrum.positive()

    @property
    def is_flat(self) -> bool:
        """Whether no direction is curved at all."""
        return not len(self.spectrum.curvatures)

    @property
    def turning(self) -> Spectrum | None:
        """The curvatures to tune for if any is complex. A constraint may hold those only at the minimiser."""
        if not self.spectrum.is_real:
            return self.spectrum
        return self.at_start if self.problem.term is not None and not self.at_start.is_real else None

    @property
    def is_saddle(self) -> bool:
        """Whether the point that stands for the minimiser is really a saddle or a maximum."""
        return self.has_minimizer and self.spectrum.negative > 0 and not self.spectrum.is_game

    @property
    def span(self) -> tuple[float, float]:
        """The least positive curvature at the minimiser, and the greatest at either place, with its uncertainty."""
        is_all_held = self.problem.term is not None and self.is_flat
        least = (self.at_start if is_all_held else self.spectrum).positive().least
        greatest = max(place.greatest + place.uncertainty[1] for place in (self.spectrum, self.at_start))
        greatest = max(greatest, getattr(self.problem.smooth, "steepest", 0.0))
        if self.spectrum.negative and not self.spectrum.complete:
            least = min(least, greatest / _ASSUMED_CONDITION_NUMBER)
        return least, greatest

    @cached_property
    def local_problems(self) -> list[Problem]:
        """For batch limits: the problem if it has a minimiser, and its linearisation at the start if it differs."""
        problem: Any = self.problem
        at_minimizer = [problem] if self.has_minimizer else []
        at_start = [] if problem.quadratic else [problem.linearised(self.start)]
        return at_minimizer + at_start
