"""A place for what other layers derive from a problem, outside the problem itself."""

import weakref
from typing import Generic, TypeVar

from ctrl_momentum.problems.base import Problem

Value = TypeVar("Value")


class ProblemCache(Generic[Value]):
    """A value for each problem, for as long as the problem lives. The value must not refer to the problem.

    An attribute would travel in the problem's pickle and change a checkpoint's fingerprint. A `WeakKeyDictionary`
    would refuse a user's problem that is a dataclass, which has no hash.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Problem], Value]] = {}

    def get(self, problem: Problem) -> Value | None:
        entry = self._entries.get(id(problem))
        return None if entry is None else entry[1]

    def put(self, problem: Problem, value: Value) -> None:
        key, entries = id(problem), self._entries
        entries[key] = weakref.ref(problem, lambda _: entries.pop(key, None)), value
