"""An optimizer whose rule is not known here, stepped by its own framework."""

import copyreg
import dataclasses
import keyword
import math
from abc import ABC, ABCMeta, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.base import Gradient, Method, State

# `sweep` takes these for its own settings, so an optimizer's setting of the same name stays as it is.
_SWEEP_NAMES = ("curvature", "delay", "noise", "batch_size", "seed", "steps", "tol", "x0", "metric", "method")
# Past the first steps, in which RAdam and its kind follow another rule, and past a few of Lookahead's periods.
_PROBE_STEPS = 16
# A threshold on a norm acts only on gradients that are large enough, or small enough.
_PROBE_SCALES = (1.0, 1e9, 1e-9)
# Vectorised and scalar code round differently. Any real coupling is far larger.
_SAME_MOVES = 1e-7


@dataclass(frozen=True, eq=False)
class Memory:
    """All that a black box remembers after so many `steps`. It is never changed, so any step can be made again."""

    steps: int = 0
    content: Any = dataclasses.field(default=None, repr=False)


class Engine(ABC):
    """What makes a black box's steps."""

    #: The optimizer's name, and its parameters with their present values.
    name: str
    parameters: dict[str, Any]
    #: As `Method.roles`.
    roles: Mapping[str, str] = {}

    @abstractmethod
    def step(self, parameters: dict[str, Any], x: Array, gradient: Array, memory: Memory) -> tuple[Array, Any]:
        """The next iterate and the next memory's content, from flat vectors. Nothing that is given is changed."""

    @abstractmethod
    def sample(self) -> tuple["Engine", int]:
        """The same optimizer on a small tensor of each kind that it steps, and the coordinates that those hold."""

    def flattened(self) -> "Engine":
        """The same optimizer on one vector of any length."""
        return self

    def over(self, tensors: list[Any]) -> "Engine":
        """The same optimizer, laid out for a network's tensors in this order."""
        return self


class _MadeAtRunTime(ABCMeta):
    """The type of a black box's class, which pickle cannot find by name."""


class BlackBox(Method, metaclass=_MadeAtRunTime):
    """An optimizer of PyTorch or optax, stepped by its own code in double precision.

    `from_torch` and `from_optax` make one. It runs, sweeps and is measured like any rule, and `identify` gives its
    linear model. Its second state is the optimizer's own, which is no array.

    Examples
    --------
    >>> isinstance(cm.Adam(), cm.BlackBox)
    False
    """

    states = ("x", "memory")
    _engine: ClassVar[Engine]
    _refusal = (
        "it is stepped as a black box. identify() finds its equivalent linear controller under gradient noise, and "
        "measure() finds its rate and margins from real runs"
    )

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            if isinstance(value, np.ndarray):
                raise InputError(f"{name} is an array; a black box takes one value, so use sweep() for many")
        super().__post_init__()

    def start(self, x0: Array) -> State:
        return x0, Memory()

    def update(self, state: State, gradient: Gradient) -> State:
        x, memory = state
        engine = self._engine
        if x.ndim > 1:
            if not self.rowwise:
                raise InputError(f"{engine.name} mixes its coordinates, so give it one run at a time, not rows")
            engine = engine.flattened()
        slope = np.broadcast_to(gradient(x), x.shape)
        moved, content = engine.step(self.parameters, x.ravel(), slope.ravel(), memory)
        return moved.reshape(x.shape), Memory(memory.steps + 1, content)

    @cached_property
    def rowwise(self) -> bool:  # type: ignore[override]
        """Whether, in trial runs, a coordinate moves alike whatever its tensor's shape and its neighbours."""
        try:
            return self._moves_alike(self._engine.flattened(), *self._engine.sample())
        except InputError:
            return False

    def _moves_alike(self, flat: Engine, engine: Engine, size: int) -> bool:
        rng = np.random.default_rng(0)
        own = rng.standard_normal((_PROBE_STEPS, size))
        alone = trial_moves(engine, self.parameters, own)
        for scale in _PROBE_SCALES:
            crowd = np.hstack([scale * rng.standard_normal((_PROBE_STEPS, size + 1)), own])
            among_others = trial_moves(flat, self.parameters, crowd)[:, -size:]
            if not np.allclose(among_others, alone, rtol=_SAME_MOVES, atol=_SAME_MOVES * np.abs(alone).max()):
                return False
        return True

    def over(self, tensors: list[Any]) -> "BlackBox":
        """The same optimizer, laid out for these tensors in this order. One that it does not train stays as it is."""
        return _class_for(self._engine.over(tensors))(**self.parameters)


def trial_moves(engine: Engine, parameters: dict[str, Any], signals: Array) -> Array:
    """How far a run has moved after each step. The first of `signals` is its start, and the others its gradients."""
    x, memory, path = signals[0], Memory(), []
    for gradient in signals[1:]:
        x, content = engine.step(parameters, x, gradient, memory)
        memory = Memory(memory.steps + 1, content)
        path.append(x)
    return np.array(path) - signals[0]


def black_box(engine: Engine) -> BlackBox:
    """The method that `engine` steps. It has a class of its own, since a sweep reads the parameters from the class."""
    return _class_for(engine)()


def _class_for(engine: Engine) -> Any:
    fields = [(name, _annotation(value), value) for name, value in engine.parameters.items()]
    namespace = {"_engine": engine, "roles": engine.roles}
    kind = dataclasses.make_dataclass(engine.name, fields, bases=(BlackBox,), namespace=namespace, frozen=True)
    # This package's own rules are trusted to take arrays for parameters, and a library's are known by name alone.
    kind.__module__ = "<black box>"
    return kind


def _annotation(value: Any) -> Any:
    return type(value) if type(value) in (tuple, int, float) else object


def _recipe(kind: Any) -> Any:
    return "BlackBox" if kind is BlackBox else (_class_for, (kind._engine,))


copyreg.pickle(_MadeAtRunTime, _recipe)


def as_parameters(settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Those of an optimizer's settings that a method can hold as parameters."""
    return {name: value for name, value in settings if _is_free(name) and _is_simple(value)}


def _is_free(name: str) -> bool:
    is_taken = hasattr(BlackBox, name) or name in ("period", *_SWEEP_NAMES)
    return name.isidentifier() and not keyword.iskeyword(name) and not is_taken


def _is_simple(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_simple, value))
    return type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
