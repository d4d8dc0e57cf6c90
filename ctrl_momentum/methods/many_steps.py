"""Trace many steps of a rule at once, with arrays for k and for the scheduled parameters."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, unchecked
from ctrl_momentum.methods.schedules import Schedule, plan, scheduled_values

#: So few steps are traced one by one.
FEW_STEPS = 12
#: Between a trace of many steps and one of a single step: NumPy and `math` may round a power or a cosine differently.
ROUND_OFF = 1e-12
# A rule whose branches cut the steps into more sets than this is traced one step at a time.
_MOST_SETS = 200

Traced = TypeVar("Traced")


class ManySteps:
    """These `steps` of `method` under `schedule`. Arrays over them get `spare_axes` more, to broadcast with a grid."""

    def __init__(self, method: Method, schedule: Schedule | None, steps: range, spare_axes: int = 0) -> None:
        self.method, self.schedule, self.steps = method, schedule, steps
        self._along_steps = (-1, *[1] * spare_axes)
        #: The value of each scheduled parameter at each step.
        self.parameters = scheduled_values(method, schedule, steps, self._along_steps)

    def traced(
        self,
        together: Callable[[Array, Method, Any], Traced | None],
        one_by_one: Callable[[Array], Iterable[Traced]],
    ) -> Iterator[Traced]:
        """The traces of sets of steps that take the same path through the rule.

        `together(steps, method, k)` traces a set at once. It gives None, or raises, if the rule treats arrays unlike
        numbers, and the set then goes to `one_by_one(steps)`.
        """
        waiting = self._alike_steps()
        attempts = 0
        while waiting:
            steps, attempts = waiting.pop(), attempts + 1
            traced = None
            try:
                if len(steps) > FEW_STEPS and attempts <= _MOST_SETS:
                    with np.errstate(all="ignore"):
                        traced = together(steps, *self._at(steps))
            except _Branches as branch:
                if branch.taken.shape == steps.reshape(self._along_steps).shape:
                    waiting += [steps[branch.taken.ravel()], steps[~branch.taken.ravel()]]
                    continue
            except Exception:
                # Whatever is really wrong with the rule is raised again when it is traced with numbers.
                pass
            yield from one_by_one(steps) if traced is None else [traced]

    def _alike_steps(self) -> list[Array]:
        """Sets of steps with one place in the rule's period, and with the same parameters at zero.

        A framework's rule takes a path of its own at a zero, and at the step after one.
        """
        k = np.arange(self.steps.start, self.steps.stop)
        labels = place_in_period(self.method, k)
        for values in self.parameters.values():
            is_zero = np.count_nonzero(values.reshape(len(k), -1), axis=1) == 0
            labels = 4 * labels + 2 * is_zero + np.append(False, is_zero[:-1])
        return [k[labels == label] for label in np.unique(labels)]

    def _at(self, steps: Array) -> tuple[Method, Any]:
        """The rule and the k that stand for all these steps."""
        first, places = int(steps[0]), steps - self.steps.start
        parameters = self.parameters.items()
        changing = {name: values[places].view(_Many) for name, values in parameters if values[places[0]].any()}
        planned = plan(self.method, self.schedule)
        method = unchecked(planned(first), **changing)._scheduled(first, planned)
        return method, first if method.period else steps.reshape(self._along_steps).copy().view(_Many)


def place_in_period(method: Method, k: Array) -> Array:
    """For each step, the first that has the same place in the rule's period. With no period, they all share one."""
    special = method._special_steps
    return np.where(k < special, k, special + (k - special) % (method.period or 1))


class _Branches(Exception):
    """The rule asks a question whose answer is yes only at the steps that are `taken`."""

    def __init__(self, taken: Array) -> None:
        self.taken = taken


class _Many(np.ndarray):
    """A number at many steps. A rule may branch on it, as in `min(k / 100, 1)`; each branch is then traced apart."""

    def __bool__(self) -> bool:
        taken = np.asarray(self, dtype=bool)
        if taken.any() != taken.all():
            raise _Branches(taken)
        return bool(taken.any())
