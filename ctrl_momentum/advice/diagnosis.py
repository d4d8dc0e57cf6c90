"""A diagnosis: why a run rings or blows up, and what to set."""

from collections.abc import Iterator
from functools import cached_property

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.pasting import lines_to_paste, stock_factor
from ctrl_momentum.advice.recommendation import recommend
from ctrl_momentum.advice.scaling import Scaling, scaling_of
from ctrl_momentum.advice.trial import TRIAL_GOAL, Trial
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import readable, result


@result
class Diagnosis(Assessment):
    """An `Assessment`, and advice."""

    shown = (*Assessment.shown, "recommended")  # type: ignore[assignment]
    stored = (*Assessment.stored, "trial", "frameworks", "scaling")  # type: ignore[assignment]

    @cached_property
    def trial(self) -> Trial | None:
        """The recommended method's real run from this start."""
        return recommend(self.case)

    @property
    def recommended(self) -> Method | None:
        """A tuning with a gain margin of at least 1.25 at the start and at the minimiser, within the mini-batch
        limit, that worked in a real run. None at a saddle, or if nothing worked."""
        return self.trial.method if self.trial else None

    @property
    def frameworks(self) -> dict[str, str]:
        """The line that makes the recommended run in each framework: on data, with the stock loss that it names."""
        # No framework's optimizer takes a proximal step.
        return lines_to_paste(self.recommended, self.problem) if self.recommended and not self.problem.term else {}

    @cached_property
    def scaling(self) -> Scaling | None:
        """The gain from standardising the features, where that is the real trouble."""
        return scaling_of(self.terrain)

    @cached_property
    def explanation(self) -> list[str]:  # type: ignore[override]
        """The verdict's reasons, and then the advice."""
        return [*self._words.explanation, *self._advice()]

    def _advice(self) -> Iterator[str]:
        if scaling := self.scaling:
            yield (
                f"Feature scaling is the real trouble: the columns run from {scaling.narrowest!r} up to "
                f"{scaling.widest!r} in size. Standardising takes the condition number from "
                f"{scaling.condition_number:.3g} to {scaling.standardised:.3g}, for about {scaling.speed_up:.3g} "
                "times fewer steps with tuned momentum."
            )
        if self.terrain.turning:
            yield "No setting is recommended for complex curvature; sweep() maps the rate of any rule on it."
            return
        if (trial := self.trial) is None:
            yield "No setting is recommended, because none was shown to work from this start."
            return
        if trial.shrinkage <= TRIAL_GOAL:
            yield f"Recommended: {trial.method}. In a real run, the gradient fell 1e8-fold in {trial.steps:,} steps."
        else:
            rate = f" Its local rate is {readable(trial.rate)}." if self.terrain.spectrum.settled else ""
            yield (
                f"Recommended: {trial.method}. In a real run of {trial.steps:,} steps it lowered the loss, and "
                f"left the gradient at {trial.shrinkage:.2g} of its size.{rate}"
            )
        if self.source.schedule is not None or self.source.drift is not None:
            yield "That run had a constant step and a minimiser at rest."
        if not self.frameworks:
            return
        if stock_factor(self.problem) != 1:
            yield "The frameworks' mean squared error is twice this loss, so their lines have half that step."
        if getattr(self.problem, "standardized", False):
            yield "The lines are for the standardised features, so standardise yours too."
