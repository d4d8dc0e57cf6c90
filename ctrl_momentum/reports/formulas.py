"""The formulas of an assessed rule, for the page and for the terminal."""

from typing import TYPE_CHECKING

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.checks import InputError

if TYPE_CHECKING:
    from ctrl_momentum.algebra.api import Formulas


def formulas_of(assessment: Assessment) -> tuple["Formulas | None", list[str]]:
    """The rule's formulas under the assessment's delay, with sentences on what they mean; or None, and the reason."""
    case = assessment.case
    if case.refusal and not case.coupling:
        return None, [f"There are no formulas: {case.refusal}."]
    from ctrl_momentum.algebra.api import formulas_with

    try:
        formulas = formulas_with(case.held, None, case.delay, {})
    except InputError as error:
        return None, [f"There are no formulas: {error}."]
    left_out = {
        "They are for the full batch: mini-batches lower the limit of stability.": case.batch_size,
        "They take the parameters as constant, and leave the schedule out.": case.source.schedule is not None,
        "They leave the nonsmooth term out.": case.problem.term is not None,
        "A game has complex curvatures, at which only the matrix, controller and polynomial hold.": (
            case.has_side_by_side and case.survey.spectrum.is_game
        ),
    }
    return formulas, [formulas.caption, *(sentence for sentence, applies in left_out.items() if applies)]
