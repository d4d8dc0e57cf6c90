"""Try a student's answer by the check in the lesson's source, which the notebook does not hold."""

from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.checks import InputError
from ctrl_momentum.course.source import read_lessons
from ctrl_momentum.results import Result, result

# An answer that was rounded to three significant figures is within this share of the exact one.
_THREE_FIGURES = 5e-3


@result
class AnswerCheck(Result):
    """What a self-check says. `verdict` is "right", "wrong" or "unanswered", and a wrong answer gets a `hint`."""

    exercise: str
    verdict: str
    hint: str = ""

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return "exercise", "verdict", *["hint"] * bool(self.hint)


def check_answer(exercise: str, answer: Any) -> AnswerCheck:
    """Check the answer to an exercise of the course, such as "4.1", without giving the right one away.

    Examples
    --------
    >>> cm.check_answer("1.1", 7).verdict, cm.check_answer("1.1", ...).verdict
    ('wrong', 'unanswered')
    """
    checks = {
        number: cell for lesson in read_lessons() for number, cell in lesson.numbered_cells() if cell.kind == "check"
    }
    if not isinstance(exercise, str) or exercise not in checks:
        first, *_, last = checks
        raise InputError(f'there is no exercise {exercise!r}; give its number as text, from "{first}" to "{last}"')
    if answer is ...:
        return AnswerCheck(exercise, "unanswered")
    check = checks[exercise]
    if isinstance(answer, str):
        return AnswerCheck(exercise, "wrong", f"`{check.name}` is text. Leave out the quotation marks.")
    if isinstance(answer, np.ndarray) and answer.size == 1:
        answer = answer.item()
    # The checks are assertions, which `python -O` would otherwise drop.
    code = compile(check.source, f"<check of exercise {exercise}>", "exec", optimize=0)
    try:
        with np.errstate(all="ignore"):
            exec(code, {"cm": cm, "np": np, "close": close, "observed_rate": observed_rate, check.name: answer})
    except NotImplementedError:
        return AnswerCheck(exercise, "unanswered")
    except AssertionError as failure:
        return AnswerCheck(exercise, "wrong", str(failure))
    except Exception as error:
        hint = f"`{check.name}` fails, or is not the kind of thing that is asked for. {type(error).__name__}: {error}"
        return AnswerCheck(exercise, "wrong", hint)
    return AnswerCheck(exercise, "right")


def close(answer: Any, truth: Any, within: float = _THREE_FIGURES) -> bool:
    """Whether the answer has the truth's shape, and each number is within a share of the true one."""
    if answer is None:
        raise TypeError("got None; does your function return its result?")
    return np.shape(answer) == np.shape(truth) and np.allclose(answer, truth, rtol=within, atol=1e-12)


def observed_rate(method: cm.Method, curvatures: Any, delay: int = 0) -> float:
    """The slowest rate that real runs show, one on each of the curvatures."""
    runs = [cm.simulate(method, cm.Quadratic([each]), [1.0], steps=300, delay=delay) for each in np.ravel(curvatures)]
    # A run that lands on the minimiser at once shows no pole.
    return float(np.max([cm.estimate_rate(run.x) if run.x[2:].any() else 0.0 for run in runs]))
