"""Step any optax transformation, compiled and in double precision."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.black_box import Engine, Memory, as_parameters

# Factored optimizers treat a matrix as a vector unless both of its sides are this long.
_TRIAL_SIDE = 128
# A vector in a trial has this many coordinates.
_TRIAL_LENGTH = 5


def is_transformation(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "init") and hasattr(value, "update")


class OptaxEngine(Engine):
    """Steps `factory(**settings)`, on a vector or on a tree with the shapes of `params`."""

    def __init__(self, name: str, factory: Callable[..., Any], settings: dict[str, Any], params: Any) -> None:
        import jax

        self.name, self._factory, self._settings = name, factory, settings
        self.parameters = as_parameters(settings.items())
        self.roles = {"step_size": "scale"} if "scale" in self.parameters and len(settings) == 1 else {}
        if "b1" in self.parameters:
            self.roles = {"momentum": "b1"}
        self._shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), float), params)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_compiled", "_flat")}

    @cached_property
    def _flat(self) -> Engine:
        return self if self._shapes is None else OptaxEngine(self.name, self._factory, self._settings, None)

    def flattened(self) -> Engine:
        return self._flat

    def sample(self) -> tuple[Engine, int]:
        import jax

        if self._shapes is None:
            return self, _TRIAL_LENGTH
        small = jax.tree.map(lambda leaf: np.empty(_trial_shape(leaf.shape)), self._shapes)
        size = sum(leaf.size for leaf in jax.tree.leaves(small))
        return OptaxEngine(self.name, self._factory, self._settings, small), size

    def step(self, parameters: dict[str, Any], x: Array, gradient: Array, memory: Memory) -> tuple[Array, Any]:
        import jax

        # A real number that is passed to compiled code may change without compiling again.
        varying = {name: value for name, value in parameters.items() if value != self.parameters[name]}
        traced = {name: value for name, value in varying.items() if type(value) is float}
        with jax.enable_x64(True):
            try:
                try:
                    moved, content = self._run(varying, traced, x, gradient, memory.content)
                except jax.errors.JAXTypeError:
                    # The factory branches on one of those numbers.
                    moved, content = self._run(varying, {}, x, gradient, memory.content)
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{self.name} could not step from a gradient alone ({type(error).__name__}: {error}). If it needs "
                    "a tree of parameters, give one as params=; if it needs the loss, write it as a Method subclass"
                ) from error
            return np.array(moved), content

    def _run(self, varying: dict[str, Any], traced: dict[str, Any], x: Array, gradient: Array, content: Any) -> Any:
        fixed = tuple((name, value) for name, value in varying.items() if name not in traced)
        x, (start, step) = np.asarray(x, dtype=float), self._compiled
        content = start(fixed, traced, x) if content is None else content
        return step(fixed, traced, x, np.asarray(gradient, dtype=float), content)

    @cached_property
    def _compiled(self) -> list[Callable[..., Any]]:
        import jax

        return [jax.jit(function, static_argnums=0) for function in (self._traced_start, self._traced_step)]

    def _made(self, fixed: Any, traced: dict[str, Any]) -> Any:
        return self._factory(**{**self._settings, **dict(fixed), **traced})

    def _traced_start(self, fixed: Any, traced: dict[str, Any], x: Any) -> Any:
        """optax's state, and the slow weights of any lookahead."""
        import optax

        transformation, params = self._made(fixed, traced), self._as_tree(x)
        if _looks_ahead(transformation, params):
            return transformation.init(optax.LookaheadParams(params, params)), params
        return transformation.init(params), None

    def _traced_step(self, fixed: Any, traced: dict[str, Any], x: Any, gradient: Any, content: Any) -> Any:
        import jax
        import optax

        fast, (state, slow) = self._as_tree(x), content
        params = fast if slow is None else optax.LookaheadParams(fast, slow)
        updates, state = self._made(fixed, traced).update(self._as_tree(gradient), state, params)
        params = optax.apply_updates(params, updates)
        fast, slow = (params, None) if slow is None else params
        return jax.numpy.concatenate([leaf.ravel() for leaf in jax.tree.leaves(fast)]), (state, slow)

    def _as_tree(self, vector: Any) -> Any:
        import jax

        if self._shapes is None:
            return vector
        leaves, structure = jax.tree.flatten(self._shapes)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        if len(vector) != ends[-1]:
            raise InputError(f"x0 has {len(vector)} entries, but params holds {ends[-1]}")
        parts = jax.numpy.split(vector, ends[:-1])
        return structure.unflatten([part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)])


def _trial_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(max(side, 2), _TRIAL_SIDE) for side in shape)


def _looks_ahead(transformation: Any, params: Any) -> bool:
    """Whether there is a lookahead within, which keeps its slow weights among the parameters."""
    import jax
    import optax

    def is_lookahead(node: Any) -> bool:
        return isinstance(node, optax.LookaheadState)

    try:
        state = jax.eval_shape(transformation.init, optax.LookaheadParams(params, params))
    except (AttributeError, KeyError, TypeError, ValueError):
        # A mask or a label was written for the plain tree.
        return False
    return any(map(is_lookahead, jax.tree.leaves(state, is_leaf=is_lookahead)))
